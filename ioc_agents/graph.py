"""Who may talk to whom."""

import itertools
import re
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from arm_core.errors import InputError, UnknownNameError
from arm_core.inputs import read_bytes, within

MAX_AGENTS = 256

Edge = tuple[int, int]

# A dash joins two numbers, as in `0-1`, unless it is a sign.
_WORD = re.compile(r"(?:(?<![\w-])-(?=\d))?(?:[\w.\ufffd]|(?<=\d[eE])[+-])+")
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's error, such as #REF!

SHAPES: dict[str, Callable[[int], Iterable[Edge]]] = {
    "ring": lambda agents: ((i, (i + 1) % agents) for i in range(agents)),
    "path": lambda agents: itertools.pairwise(range(agents)),
    "star": lambda agents: ((0, i) for i in range(agents)),
    "complete": lambda agents: itertools.combinations(range(agents), 2),
}


@dataclass(frozen=True)
class Graph:
    """A connected, undirected graph of agents, which are numbered from 0.

    Attributes:
        edges: Each edge once, with the lower number first, sorted.
    """

    agents: int
    edges: tuple[Edge, ...]

    @cached_property
    def neighbours(self) -> tuple[tuple[int, ...], ...]:
        """Each agent's neighbours, in rising order."""
        lists: list[list[int]] = [[] for _ in range(self.agents)]
        for low, high in self.edges:
            lists[low].append(high)
            lists[high].append(low)
        return tuple(map(tuple, lists))

    @cached_property
    def diameter(self) -> int:
        """The most hops that news needs from one agent to another."""
        return max(max(self.hops_from(agent).values()) for agent in range(self.agents))

    @cached_property
    def fingerprint(self) -> int:
        """A checksum, by which agents tell that they were given the same graph."""
        return zlib.crc32(repr(self.edges).encode())

    def hops_from(self, agent: int) -> dict[int, int]:
        """The distance to every agent that `agent` can reach."""
        hops, queue = {agent: 0}, [agent]
        for reached in queue:
            if len(hops) == self.agents:
                break
            for neighbour in self.neighbours[reached]:
                if neighbour not in hops:
                    hops[neighbour] = hops[reached] + 1
                    queue.append(neighbour)
        return hops


def make_graph(name_or_file: str | Path, agents: int) -> Graph:
    """A graph from one of `SHAPES`, or from a file with two agents' numbers on each line."""
    if not 1 <= agents <= MAX_AGENTS:
        raise InputError(f"cannot run {agents} agents; give a number from 1 to {MAX_AGENTS}")
    shape, path = SHAPES.get(str(name_or_file).strip().lower()), Path(name_or_file)
    if shape:
        return connect(agents, shape(agents))
    if not path.suffix and not path.is_file():
        raise UnknownNameError("graph", name_or_file, [*SHAPES, "or a file of edges"])
    with within(path):
        return connect(agents, _read_edges(path, agents))


def connect(agents: int, edges: Iterable[Edge]) -> Graph:
    """The graph of these edges, which must join all the agents."""
    graph = Graph(agents, tuple(sorted({(min(e), max(e)) for e in edges if e[0] != e[1]})))
    if apart := sorted(set(range(agents)) - set(graph.hops_from(0))):
        listed = ", ".join(map(str, apart[:10])) + (", ..." if len(apart) > 10 else "")
        raise InputError(
            f"the graph is disconnected: nothing leads from agent 0 to {listed}; "
            f"add an edge such as `0 {apart[0]}`, or give the right number of agents"
        )
    return graph


def _read_edges(path: Path, agents: int) -> list[Edge]:
    """Numbers may be set apart by any punctuation. `#` starts a comment; a heading is skipped."""
    edges: list[Edge] = []
    lines = read_bytes(path).decode("utf-8-sig", errors="replace").splitlines()
    for number, line in enumerate(lines, start=1):
        ends = [_whole_number(word) for word in _WORD.findall(_COMMENT.split(line)[0])]
        numbers = [end for end in ends if end is not None]
        if not ends or not (edges or numbers):
            continue
        with within(f"line {number}"):
            if not len(ends) == len(numbers) == 2:
                raise InputError(
                    f"expected two agents' numbers, like `0 1`, not {line.strip()[:40]!r}; "
                    "use UTF-8 text, and start comments with #"
                )
            for end in numbers:
                if not 0 <= end < agents:
                    raise InputError(
                        f"there is no agent {end}; number the {agents} agents "
                        f"from 0 to {agents - 1}, or give the right number of agents"
                    )
            edges.append((numbers[0], numbers[1]))
    return edges


def _whole_number(word: str) -> int | None:
    try:
        return int(float(word)) if float(word).is_integer() else None
    except ValueError:
        return None

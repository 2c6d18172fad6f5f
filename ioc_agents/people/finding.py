"""Finding the demonstrations in a recording that ran all the while.

The arm stops between demonstrations, but people also pause inside them, and as long. So the stops
are told apart by what the path does. Somebody who repeats a task keeps stopping in one place, the
hub, and each round from there has one more stop that parts the demonstration from the move back.
Without a hub the recording is a chain of reaches if it turns at its stops, or else one motion.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.ndimage import uniform_filter1d

from arm_core.arrays import Array
from arm_core.model.arm import Arm
from arm_core.model.motion import Motion
from ioc_agents.people.alignment import along_path

STEP = 0.02  # s: faster recordings are averaged down to this
SHORTEST_REST = 0.3  # s
RESTING = 0.08  # of the usual speed: anything slower is a rest
SMALLEST_MOVE = 0.01  # rad or m
NEAR = 0.25  # of a motion's size: places that close are one place, and paths that close are alike
SURE = 12.0  # the log odds against chance at which a hub needs no likeness of its rounds
HUBS = 24  # how many stops are tried as the hub


def find_demonstrations(
    arm: Arm, stretches: Sequence[Motion], growing: bool = False
) -> list[Motion]:
    """The demonstrations and the moves back between them, on the clock of their recordings.

    Args:
        stretches: Uncut recordings with their rests. Positions alone are read.
        growing: The last stretch is still being recorded, so a move under way is left out.
    """
    logs = [log for log in map(Stops, stretches) if log.moves]
    found: list[Motion] = []
    for index, log in enumerate(logs):
        others = logs[max(index - 2, 0) : index] + logs[index + 1 : index + 3]
        spans = _rounds(log, alone=not others) or _reaches(log, others)
        if growing and log.motion is stretches[-1] and not log.seconds[-1]:
            spans = [span for span in spans if span[1] < log.moves]
        found += [log.cut(*span, whole=len(spans) == 1 and not growing) for span in spans]
    return found


def without_rests(motions: Sequence[Motion]) -> list[Motion]:
    """Motions that are known to be one demonstration each, without the rests at their ends."""
    return [log.cut(0, log.moves, whole=True) for log in map(Stops, motions) if log.moves]


class Stops:
    """A stretch as m moves between m + 1 stops. An end in motion is a stop of no length.

    Attributes:
        time: (N,) of the thinned rows.
        position: (N, n), thinned.
        rests: (m + 1, 2): each stop's first and last row.
        size: The width of the whole path, in rad or m.
    """

    def __init__(self, motion: Motion) -> None:
        self.motion = motion
        block = int(np.clip(STEP / motion.step + 1e-6, 1, max(len(motion.time) // 50, 1)))
        rows = np.arange(0, len(motion.time), block)
        counts = np.diff(rows, append=len(motion.time))
        self.time = np.add.reduceat(motion.time, rows) / counts
        self.position = np.add.reduceat(motion.position, rows) / counts[:, None]
        self.size = _width(self.position)
        self.rests = self._find_rests(max(round(SHORTEST_REST / (block * motion.step)), 3))
        self.moves = len(self.rests) - 1
        self.seconds = np.diff(self.time[self.rests]).ravel()
        self.poses = self.position[self.rests.sum(axis=1) // 2]

    def path(self, first: int, last: int) -> Array:
        """The thinned rows from one stop to another."""
        return self.position[self.rests[first, 1] : self.rests[last, 0] + 1]

    def turns(self) -> Array:
        """(m + 1,) 1 − cos of the path's turn at each stop: 0 straight on, 2 back and at an end."""

        def heading(path: Array) -> Array:
            away = np.linalg.norm(path - path[0], axis=1)
            row = np.argmax(away >= min(0.04 * self.size, away.max()))
            return np.asarray((path[row] - path[0]) / away[row])

        inner = [
            1 + heading(self.path(k - 1, k)[::-1]) @ heading(self.path(k, k + 1))
            for k in range(1, self.moves)
        ]
        return np.array([2, *inner, 2])

    def cut(self, first: int, last: int, whole: bool) -> Motion:
        """The recording's own rows from one stop to another."""
        motion, label = self.motion, self.motion.label
        start, end = self.time[[self.rests[first, 1], self.rests[last, 0]]]
        if not self.seconds[first]:
            start = motion.time[0]
        # What starts in motion was cut by somebody, who meant its slow end to be part of it.
        meant = whole and not self.seconds[first] and self.seconds[last] < (end - start) / 2
        if meant or not self.seconds[last]:
            end = motion.time[-1]
        rows = slice(*motion.time.searchsorted([start - motion.step / 2, end + motion.step / 2]))
        if not whole:
            label = f"{label}{', ' * bool(label)}{start:.2f} to {end:.2f} s"
        return replace(Motion(motion.time[rows], motion.position[rows]), label=label)

    def _find_rests(self, window: int) -> np.ndarray:
        q, last = self.position - self.position[0], len(self.position) - 1
        rough = np.linalg.norm(np.diff(q, 4, axis=0), axis=1) / np.sqrt(70)
        noise = 1.5 * float(np.quantile(rough, 0.3)) if len(rough) > 10 else 0.0
        if self.size < max(SMALLEST_MOVE, 15 * noise):
            return np.array([[0, last]])
        # The RMS distance from their mean of the rows in the window that starts at each row.
        mean, square = (uniform_filter1d(x, window, 0, origin=-(window // 2)) for x in (q, q**2))
        spread = np.sqrt(np.maximum(square - mean**2, 0).sum(axis=1))[: max(last + 2 - window, 1)]
        ranked = np.sort(spread)
        travel = np.cumsum(np.maximum(ranked - max(2 * noise, RESTING * ranked[-1] / 4), 0))
        usual = ranked[travel.searchsorted(travel[-1] / 4)]  # a quarter of the way is slower
        still = spread < np.hypot(RESTING * usual, min(2 * noise, 0.3 * usual))
        runs = np.flatnonzero(np.diff(still, prepend=False, append=False)).reshape(-1, 2)
        rests = [[0, 0]]
        for first, end in [*(runs + np.array([0, window - 2])).clip(0, last), (last, last)]:
            if _width(q[min(rests[-1][1], first) : first + 1]) < 0.03 * self.size:
                rests[-1][1] = end  # a twitch does not end a rest
            else:
                rests.append([first, end])
        return np.array([self._core(first, end, window) for first, end in rests])

    def _core(self, first: int, last: int, window: int) -> tuple[int, int]:
        """A rest without the slow ends of the moves beside it."""
        if last - first < window - 1 and (first == 0 or last == len(self.time) - 1):
            return (0, 0) if first == 0 else (last, last)
        rows = self.position[first : last + 1]
        away = np.linalg.norm(rows - np.median(rows, axis=0), axis=1)
        inside = first + np.flatnonzero(away <= 2 * np.median(away) + 1e-4 * self.size)
        return (first and inside[0]), (last if last == len(self.time) - 1 else inside[-1])


Span = tuple[int, int]  # from one stop to another


def _rounds(log: Stops, alone: bool) -> list[Span]:
    """The moves of a task that is repeated; none if the recording shows no such thing."""
    if log.moves < 2:
        return []
    turns = log.turns()
    tried = np.unique(np.linspace(0, log.moves, HUBS // 2).astype(int).tolist() + list(range(12)))
    hubs = [_visits(log, turns, stop) for stop in tried[tried <= log.moves]]
    odds, visits = max(hubs, key=lambda hub: hub[0])
    if len(hubs[0][1]) >= len(visits) and hubs[0][0] > odds / 2:
        visits = hubs[0][1]  # where the recording starts, the demonstrations do
    if len(visits) < 2:
        return []
    spans = _part_rounds(log, turns, visits)
    if len(spans) == 2 and visits[0][0] == 0 and visits[-1][1] == log.moves and len(visits) == 2:
        return spans if alone else []  # there and back once; in several files, each is whole
    apart = [
        min(_apart(log.path(*span), log.path(*other)) for other in spans[i + 1 : i + 3])
        for i, span in enumerate(spans[: max(len(spans) - 2, len(spans) == 2)][:20])
    ]
    return spans if odds > SURE or (apart and np.median(apart) < NEAR) else []


def _visits(log: Stops, turns: Array, hub: int) -> tuple[float, list[Span]]:
    """The log odds against chance of the returns to one stop's pose, and the stops of each."""
    away = np.linalg.norm(log.position - log.poses[hub], axis=1)
    farthest = np.maximum.reduceat(away, log.rests[:-1, 1])
    reach = np.quantile(farthest, 0.75)
    distance = np.linalg.norm(log.poses - log.poses[hub], axis=1) / reach
    near = np.flatnonzero(distance < NEAR)
    outing = np.append(0, np.cumsum(farthest > 1.2 * NEAR * reach))[near]
    stays = np.split(near, np.flatnonzero(np.diff(outing)) + 1)
    nearest = np.array([stay[distance[stay].argmin()] for stay in stays])
    # Where the path turns at most visits, a stop that it runs straight through is a pause.
    sharpest = np.array([turns[stay].max() for stay in stays])
    real = sharpest > np.median(sharpest) / 4
    visits = []
    for stay, stop in zip(stays, nearest, strict=True):
        long = (log.seconds[stay] >= 0.6 * log.seconds[stop]) & (distance[stay] < 0.6 * NEAR)
        ends = stay[long | (stay == stop) | (stay == 0) | (stay == log.moves)]
        visits.append((int(ends[0]), int(ends[-1])))
    misses = np.sort(distance[nearest[real]])[1:].clip(0.02)
    odds = np.sum(-2 * np.log(misses)) - np.log(np.diff(nearest[real])).sum()
    return float(odds), [visit for visit, kept in zip(visits, real, strict=True) if kept]


def _part_rounds(log: Stops, turns: Array, visits: list[Span]) -> list[Span]:
    """Part each round at the stop that turns most, lasts longest, lies farthest and recurs."""
    edges = [0, *np.ravel(visits), log.moves]
    rounds = [(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b]
    at_hub = set(edges[1:-1])
    stops = [np.array([k for k in range(a, b + 1) if k not in at_hub], int) for a, b in rounds]
    away = np.linalg.norm(log.poses - np.median(log.poses[np.ravel(visits)], axis=0), axis=1)
    usual = max(np.median([log.seconds[a : b + 1].max() for a, b in visits]), SHORTEST_REST)
    lasting = np.log(np.clip(log.seconds / usual, 0.2, 1.5))
    lasting[[0, -1]] = 0
    best, evidence = [], []
    for i, own in enumerate(stops):
        others = [s for j in range(max(i - 3, 0), i + 4) if j != i for s in stops[j : j + 1]]
        gaps = [
            np.linalg.norm(log.poses[own, None] - log.poses[s], axis=2).min(axis=1)
            for s in others
            if len(s)
        ]
        miss = np.median(gaps, axis=0) / log.size if gaps else NEAR
        score = turns[own].clip(0, 1.2) + lasting[own] - np.log(np.clip(miss / NEAR, 0.2, 1))
        if set(rounds[i]) <= at_hub:
            evidence.append(score.max(initial=-1))
        score = score + 1.5 * away[own] / away[own].max(initial=1e-12)
        # Among equals, the one that leaves a single move back.
        equals = own[(score >= score.max(initial=-9) - 1) & (turns[own] > 0.5)]
        equals = equals[score[np.isin(own, equals)] >= score.max(initial=-9) - 0.6]
        if len(equals) > 1 and np.min(miss) < NEAR / 3:
            best.append(int(equals[-1 if visits[0][0] == 0 else 0]))
        else:
            best.append(int(own[score.argmax()]) if len(own) else rounds[i][0])
    if np.median(evidence) < 0.7:  # a closed path, which needs no move back
        return rounds
    return [
        s for (a, b), k in zip(rounds, best, strict=True) for s in ((a, k), (k, b)) if s[0] < s[1]
    ]


def _reaches(log: Stops, others: Sequence[Stops]) -> list[Span]:
    """Unrelated reaches, if the recording is a chain of them; else all of it."""
    whole, turns = (0, log.moves), log.turns()
    widths = np.array([_width(log.path(k, k + 1)) for k in range(log.moves)])
    cuts = {k for k in range(log.moves + 1) if turns[k] > 0.04}
    for k in np.flatnonzero(widths < 0.15 * np.quantile(widths, 0.75)):  # a correction
        beside = [stop for stop in (k, k + 1) if 0 < stop < log.moves]
        cuts.discard(min(beside, key=lambda stop: log.seconds[stop]))
    spans = list(pairwise(sorted(cuts)))
    if len(spans) < 3 or np.median([turns[a] for a, _ in spans[1:]]) < 0.5:
        return [whole]
    paths = [log.path(*span) for span in spans]
    straight = np.median([_apart(path, path[[0, -1]]) for path in paths]) < NEAR / 1.5
    shown_again = any(_apart(log.path(*whole), o.path(0, o.moves)) < NEAR for o in others)
    single = others and np.median([other.moves for other in others]) < 2
    return spans if straight and not shown_again and not (single and len(spans) < 5) else [whole]


def _width(path: Array) -> float:
    return float(np.linalg.norm(np.ptp(path, axis=0)))


def _apart(one: Array, other: Array) -> float:
    """The RMS distance of two paths at equal shares of their lengths, over their width."""
    squares = np.sum((along_path(one) - along_path(other)) ** 2, axis=1)
    return float(np.sqrt(squares.mean()) / max(_width(one), _width(other)))

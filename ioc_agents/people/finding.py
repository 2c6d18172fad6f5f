"""Finding the demonstrations in a recording that ran all the while.

The arm stops between demonstrations, but people also pause inside them, and as long. So a repeated
task is a hidden Markov model over the stops: start, pauses, goal, and back to the start. Starts and
goals recur in place, with like lengths of path between them, and the path tends to turn there.
A recording that repeats nothing is a chain of reaches if it turns at its stops, or else one motion.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, product

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.spatial import KDTree

from arm_core.arrays import Array
from arm_core.model.motion import Motion
from ioc_agents.people.alignment import along_path

STEP = 0.02  # s: faster recordings are averaged down to this
SHORTEST_REST = 0.3  # s
RESTING = 0.08  # of the usual speed: anything slower is a rest
SMALLEST_MOVE = 0.01  # rad or m
WINDING = 5.0  # a small path that is so many times as long as wide is the sway of a held arm
NEAR = 0.25  # of a motion's size: places that close are one place, and paths that close are alike
SAME_SPOT = 0.06  # of the recording's size
SHORT = 0.15  # of the recording's size: lengths under this hardly differ
MOST_PAUSES = 12  # in one demonstration of a repeated task
TRAINING_STOPS = 48  # what a repeated task is like is taken from so many
# Log odds against a pause in a move back, and against moves before the first or after the last.
PAUSE_ON_THE_WAY_BACK, UNEXPLAINED = 1.5, 2.0
SECOND_PLACE = 1.0  # the most log odds that a stop gets from lying in the wider of the two places


def find_demonstrations(stretches: Sequence[Motion], growing: bool = False) -> list[Motion]:
    """The demonstrations and the moves back between them, on the clock of their recordings.

    Args:
        stretches: Uncut recordings with their rests. Positions alone are read.
        growing: The last stretch is still being recorded, so a move under way is left out.
    """
    logs = [Stops(s, growing and s is stretches[-1]) for s in stretches]
    logs = [log for log in logs if log.moves]
    found: list[Motion] = []
    for index, log in enumerate(logs):
        others = logs[max(index - 2, 0) : index] + logs[index + 1 : index + 3]
        spans = _moves(log, others)
        found += [log.cut(*span, whole=len(spans) == 1 and not growing) for span in spans]
    return found


def without_rests(motions: Sequence[Motion]) -> list[Motion]:
    """Motions that are known to be one demonstration each, without the rests at their ends."""
    return [log.cut(0, log.moves, whole=True) for log in map(Stops, motions) if log.moves]


class Stops:
    """A stretch as m moves between m + 1 stops. An end in motion is a stop of no length.

    Args:
        growing: A move that is under way at the end is left out.

    Attributes:
        time: (N,) of the thinned rows.
        position: (N, n), thinned.
        rests: (m + 1, 2): each stop's first and last row.
        size: The width of the whole path, in rad or m.
    """

    def __init__(self, motion: Motion, growing: bool = False) -> None:
        self.motion = motion
        block = int(np.clip(STEP / motion.step + 1e-6, 1, max(len(motion.time) // 50, 1)))
        rows = np.arange(0, len(motion.time), block)
        counts = np.diff(rows, append=len(motion.time))
        self.time = np.add.reduceat(motion.time, rows) / counts
        self.position = np.add.reduceat(motion.position, rows) / counts[:, None]
        self.size = _width(self.position)
        self.rests = self._find_rests(max(round(SHORTEST_REST / (block * motion.step)), 3))
        if growing and self.rests[-1, 0] == len(self.time) - 1 and len(self.rests) > 1:
            self.rests = self.rests[:-1]
        self.moves = len(self.rests) - 1
        self.seconds = np.diff(self.time[self.rests]).ravel()
        self.poses = self.position[self.rests.sum(axis=1) // 2]

    def part(self, first: int, last: int) -> "Stops":
        """The same from one stop to another."""
        part = copy(self)
        part.rests, part.seconds, part.poses, part.turns = (
            each[first : last + 1] for each in (self.rests, self.seconds, self.poses, self.turns)
        )
        part.recurs = self.recurs[first : last + 1]
        part.moves, part.size = last - first, _width(self.path(first, last))
        part.travel = (self.travel[first : last + 1] - self.travel[first]) * self.size / part.size
        return part

    def path(self, first: int, last: int) -> Array:
        """The thinned rows from one stop to another."""
        return self.position[self.rests[first, 1] : self.rests[last, 0] + 1]

    @property
    def whole(self) -> Array:
        """The thinned rows from the first stop to the last."""
        return self.path(0, self.moves)

    @cached_property
    def travel(self) -> Array:
        """(m + 1,) the length of the path up to each stop, over `size`."""
        paths = (self.path(k, k + 1) for k in range(self.moves))
        lengths = (_length(np.vstack([p[:: len(p) // 40 + 1], p[-1]])) for p in paths)
        return np.cumsum([0, *lengths]) / self.size

    @cached_property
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

    @cached_property
    def recurs(self) -> np.ndarray:
        """(m + 1,) whether another stop is made in the same spot."""
        distances = KDTree(self.poses).query(self.poses, 2)[0]
        return np.asarray(distances[:, 1] < SAME_SPOT * self.size)

    def cut(self, first: int, last: int, whole: bool) -> Motion:
        """The recording's own rows from one stop to another."""
        motion, label = self.motion, self.motion.label
        start, end = self.time[[self.rests[first, 1], self.rests[last, 0]]]
        # What starts at once was cut by somebody, who meant its slow ends to be part of it.
        meant = whole and np.all(self.seconds[[0, -1]] < np.array([0.12, 0.5]) * (end - start))
        if meant or self.rests[first, 1] == 0:
            start = motion.time[0]
        if meant or self.rests[last, 0] == len(self.time) - 1:
            end = motion.time[-1]
        rows = slice(*motion.time.searchsorted([start - motion.step / 2, end + motion.step / 2]))
        if not whole:
            label = f"{label}{', ' * bool(label)}{start:.2f} to {end:.2f} s"
        return replace(Motion(motion.time[rows], motion.position[rows]), label=label)

    def _find_rests(self, window: int) -> np.ndarray:
        q, last = self.position - self.position[0], len(self.position) - 1
        rough = np.linalg.norm(np.diff(q, 4, axis=0), axis=1) / np.sqrt(70)
        noise = 1.5 * float(np.quantile(rough, 0.3)) if len(rough) > 10 else 0.0
        sways = self.size < 10 * SMALLEST_MOVE and _length(q[::window]) > WINDING * self.size
        if sways or self.size < max(SMALLEST_MOVE, 15 * noise):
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


@dataclass(frozen=True)
class _Round:
    """What a repeated task is like. Each pair is for the start and then the goal.

    Attributes:
        places: (2, n) poses.
        spreads: (2,) of those places, over the recording's size.
        lengths: (2,) logarithms of the path that leads there: the move back, the demonstration.
        rest: The usual seconds at those places.
    """

    places: Array
    spreads: Array
    lengths: Array
    rest: float


def _moves(log: Stops, others: Sequence[Stops] = ()) -> list[Span]:
    """All of a recording's moves. `others` are the recordings that were given beside it."""
    reaches = _reaches(log, others)
    return _rounds(log, others, chain=len(reaches) > 1) or reaches


def _rounds(log: Stops, others: Sequence[Stops], chain: bool) -> list[Span]:
    """The moves of a task that is repeated; none if the recording shows no such thing.

    Args:
        chain: It would also pass for unrelated reaches.
    """
    if log.moves < 2:
        return []
    task, shown = _likeliest_round(log)
    cuts = sorted({0, *np.ravel(shown).tolist(), log.moves})
    if len(shown) < 2:
        closed = np.linalg.norm(log.poses[0] - log.poses[-1]) < NEAR * log.size
        turning = int(np.argmax(log.turns[1:-1])) + 1
        # Among several files, each is whole.
        once = not others and not chain and closed and log.turns[turning] > 1
        return [(0, turning), (turning, log.moves)] if once else []
    paths = [log.path(*span) for span in shown[:20]]
    apart = np.median([_apart(*pair) for pair in pairwise(paths)])
    spread = task.spreads.min()
    if chain:  # then it takes more than chance, by which points in a plane lie close
        repeats = apart < NEAR / 3 or (spread < 0.08 and spread ** (2 * len(shown) - 2) < 1e-6)
    else:  # demonstrations from unlike starts still show by their common goal
        returns = sum(map(_width, paths)) > 1.2 * log.size and spread < 0.15
        returns = returns and np.median(log.turns[cuts[1:-1]]) > 0.5
        # Unlike moves that other recordings repeat far more closely are the steps of one task.
        steps = any(_apart(log.whole, other.whole) < min(NEAR, apart / 4) for other in others)
        repeats = apart < NEAR or (returns and not steps)
    if not repeats:
        return []
    # Where the arm stays away from the task's places for long, it is shown something else.
    misses = np.linalg.norm(log.poses[np.array(shown)] - task.places, axis=2) / log.size
    known = np.array(shown)[np.all(misses < 4 * task.spreads, axis=1)]
    for first, last in np.r_[0, known.ravel(), log.moves].reshape(-1, 2).tolist():
        away = log.travel[last] - log.travel[first] > 1.5 * np.exp(task.lengths).sum()
        if away and 2 < last - first < log.moves:
            inner = {first + stop for span in _moves(log.part(first, last)) for stop in span}
            if len(inner) > 2:
                cuts = sorted(inner.union(stop for stop in cuts if not first < stop < last))
    return list(pairwise(cuts))


def _likeliest_round(log: Stops) -> tuple[_Round, list[Span]]:
    """Any early span may be a demonstration. Each guess is refined by labelling and refitting."""
    count = min(log.moves + 1, TRAINING_STOPS)
    firsts = [*range(min(3, log.moves)), *range(count // 2, count // 2 + 4 * (count > 12))]
    guesses: list[tuple[float, _Round]] = []
    seen: set[tuple[Span, ...]] = set()
    for first, spread in product(firsts, (0.06, 0.2)):
        for last in range(first + 1, min(first + 7, count)):
            task = replace(_fit_round(log, [(first, last)]), spreads=np.full(2, spread))
            guesses.append((-np.inf, task))
            shown = _label(log, task, count)[1]
            while shown and tuple(shown) not in seen:
                seen.add(tuple(shown))
                task = _fit_round(log, shown)
                odds, shown = _label(log, task, count)
                guesses.append((odds, task))
    task = max(guesses, key=lambda guess: guess[0])[1]
    return task, _label(log, task, log.moves + 1)[1]


def _fit_round(log: Stops, shown: Sequence[Span]) -> _Round:
    """Medians over the demonstrations, drawn towards a wide spread while they are few."""
    stops = np.array(shown)
    places = np.median(log.poses[stops], axis=0)
    misses = np.linalg.norm(log.poses[stops] - places, axis=2) / log.size
    spreads = np.sqrt(np.median(misses**2, axis=0) + 0.03**2 + (0.2 / len(stops) ** 1.5) ** 2)
    backs = log.travel[stops[1:, 0]] - log.travel[stops[:-1, 1]]
    back = np.median(backs) if len(backs) else np.linalg.norm(places[1] - places[0]) / log.size
    lengths = np.log(np.array([back, np.median(np.diff(log.travel[stops]))]) + SHORT)
    return _Round(places, spreads, lengths, float(np.median(log.seconds[stops])))


def _label(log: Stops, task: _Round, count: int) -> tuple[float, list[Span]]:
    """The likeliest demonstrations among the first `count` stops, and their log odds (Viterbi).

    The odds of a stop are those of being a start or a goal, against being a pause.
    """
    misses = np.linalg.norm(log.poses[:count] - task.places[:, None], axis=2) / log.size
    spreads = task.spreads[:, None]
    odds = 2 * np.log(0.3 / spreads) - 2 * np.log1p((misses / spreads) ** 2 / 3)
    # A wide place says nothing against a stop that is made once, since pauses lie anywhere too.
    anywhere = 4 * np.log(np.minimum(spreads / 0.25, 1))
    odds = np.where(log.recurs[:count], odds, np.maximum(odds, anywhere))
    # A pause before the goal recurs as well, so a second place must be a plain start to count.
    close = np.linalg.norm(task.places[1] - task.places[0]) < NEAR * log.size
    if close or misses[0, 0] > 4 * task.spreads[0]:
        wider = task.spreads.argmax()
        odds[wider] = np.minimum(odds[wider], SECOND_PLACE)
    manner = 1.5 * np.log(np.clip(log.seconds / max(0.8 * task.rest, SHORTEST_REST), 0.1, 1.5))
    manner += np.interp(log.turns, [0, 1], [-1, 2])
    manner[[0, -1]] = 2  # a recording may start and end in motion
    odds += manner[:count] - 0.5
    stops, back = np.arange(count)[:, None], np.arange(MOST_PAUSES + 2)
    ratio = np.log(log.travel[stops] - log.travel[np.maximum(stops - back, 0)] + SHORT)
    steps = -3 * np.log1p(((ratio - task.lengths[:, None, None]) / 0.4) ** 2)
    steps[0] -= PAUSE_ON_THE_WAY_BACK * np.maximum(back - 1, 0)
    steps[0, :, 0] -= odds[0]  # a goal that is the next start, too, counts once
    steps[1, :, 0] = -np.inf
    # Lists, since there are few numbers at each stop.
    gains = (steps + odds[..., None]).tolist()
    starts: list[tuple[float, int]] = []  # the best odds up to each stop, and the cut before it
    goals: list[tuple[float, int]] = []
    for k in range(count):
        earlier = range(k - 1, max(k - len(back), -1), -1)
        goals.append(
            max(((starts[j][0] + gains[1][k][k - j], j) for j in earlier), default=(-1e9, 0))
        )
        first = odds[0, k] - (UNEXPLAINED + k) * bool(k), -1
        starts.append(max(first, *((goals[j][0] + gains[0][k][k - j], j) for j in (k, *earlier))))
    left = np.arange(count)[::-1]
    totals = np.array([starts, goals])[..., 0] - (UNEXPLAINED + left) * (left > 0)
    kind, stop = np.unravel_index(totals.argmax(), totals.shape)
    shown, goal = [], int(stop) if kind else starts[stop][1]
    while goal > 0:
        shown.append((goals[goal][1], goal))
        goal = starts[goals[goal][1]][1]
    return float(totals.max()), shown[::-1]


def _reaches(log: Stops, others: Sequence[Stops]) -> list[Span]:
    """Unrelated reaches, if the recording is a chain of them; else all of it."""
    if log.moves < 3:
        return [(0, log.moves)]
    whole, turns = (0, log.moves), log.turns
    widths = np.array([_width(log.path(k, k + 1)) for k in range(log.moves)])
    # A brief stop is a pause if the path goes on much as before, or only a correction follows.
    brief = log.seconds < 0.6 * np.median(log.seconds[turns > 0.5])
    small = widths < 0.15 * np.quantile(widths, 0.75)
    pause = (turns < 0.005) | brief & ((turns < 0.2) | np.append(small, 0).astype(bool))
    cuts = {0, *np.flatnonzero(~pause).tolist(), log.moves}
    spans = list(pairwise(sorted(cuts)))
    if len(spans) < 3 or log.travel[-1] < 1.35 or np.median(turns[sorted(cuts)[1:-1]]) < 0.5:
        return [whole]
    again = [
        _apart(log.whole, other.whole) < NEAR
        or np.linalg.norm(log.poses[-1] - other.poses[-1]) < NEAR * log.size
        for other in others
    ]
    bends = [_apart(path, path[[0, -1]]) for path in (log.path(*span) for span in spans[:40])]
    return (
        spans if np.quantile(bends, 0.7) < NEAR / 1.5 and sum(again) <= len(again) / 3 else [whole]
    )


def _width(path: Array) -> float:
    return float(np.linalg.norm(np.ptp(path, axis=0)))


def _length(path: Array) -> float:
    return float(np.linalg.norm(np.diff(path, axis=0), axis=1).sum())


def _apart(one: Array, other: Array) -> float:
    """The RMS distance of two paths at equal shares of their lengths, over their width."""
    squares = np.sum((along_path(one) - along_path(other)) ** 2, axis=1)
    return float(np.sqrt(squares.mean()) / max(_width(one), _width(other)))

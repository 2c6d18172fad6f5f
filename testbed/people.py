"""Recordings as people make them, put together from demonstrations that are known."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.spatial.distance import cdist

import arm_learning as al
from arm_core.arrays import Array

Random = np.random.Generator


def load(folder: Path) -> tuple[al.Task, list[al.Motion]]:
    """A folder with task.yaml and a CSV file for each demonstration: time, then each joint."""
    tables = [np.loadtxt(p, delimiter=",", skiprows=1) for p in sorted(folder.glob("*.csv"))]
    motions = [al.Motion(np.linspace(0, t[-1, 0] - t[0, 0], len(t)), t[:, 1:]) for t in tables]
    return al.load_task(folder / "task.yaml"), motions


def at_phases(motion: al.Motion, phases: Array) -> Array:
    """(len(phases), n) positions."""
    own = np.linspace(0, 1, len(motion.time))
    return np.asarray(make_interp_spline(own, motion.position, 1)(phases))


def reach(start: Array, goal: Array, seconds: float, bends: Array | None = None) -> al.Motion:
    """A minimum-jerk move at 100 Hz. Row k of `bends` adds k + 1 half waves along the way."""
    time = np.linspace(0, seconds, round(100 * seconds) + 1)
    s = time / seconds
    s = s**3 * (10 - 15 * s + 6 * s**2)
    position = start + np.outer(s, np.subtract(goal, start))
    for waves, bend in enumerate([] if bends is None else bends, 1):
        position += np.outer(np.sin(np.pi * waves * s), bend)
    return al.Motion(time, position)


def hesitant(motion: al.Motion, random: Random, pauses: int = 2) -> al.Motion:
    """The same path, 0.7 to 1.5 times as long, at speeds that vary, with pauses of 0.5 to 1.5 s."""
    phase = np.linspace(0, 1, 1001)
    slowness = np.exp(np.cos(np.pi * np.outer(phase, [1, 2, 3])) @ random.normal(0, 0.3, 3))
    clock = np.cumsum(slowness) - slowness[0]
    clock *= np.ptp(motion.time) * random.uniform(0.7, 1.5) / clock[-1]
    for place in random.uniform(0.15, 0.85, pauses):
        clock[phase > place] += random.uniform(0.5, 1.5)
    time = np.linspace(0, clock[-1], round(clock[-1] / motion.step) + 1)
    return al.Motion(time, at_phases(motion, np.interp(time, clock, phase)))


def session(
    motions: Sequence[al.Motion],
    random: Random,
    rate: float = 100,
    noise: float = 1e-4,
    retrace: bool = False,
) -> tuple[al.Motion, Array]:
    """One recording with rests of 1 to 2 s and the moves back, and each motion's (M, 2) times.

    Args:
        retrace: The way back follows the way there, in place of a straight line.
    """
    times, positions, spans = [np.zeros(1)], [motions[0].position[:1]], []

    def add(motion: al.Motion) -> None:
        times.append(times[-1][-1] + random.uniform(1, 2) + motion.time - motion.time[0])
        positions.append(motion.position)

    for motion, following in zip(motions, [*motions[1:], None], strict=True):
        add(motion)
        spans.append(times[-1][[0, -1]])
        if following and (following.position[0] != motion.position[-1]).any():
            back = reach(motion.position[-1], following.position[0], random.uniform(1.5, 3))
            if retrace:
                phase = reach(np.ones(1), np.zeros(1), back.time[-1]).position
                shift = (1 - phase) * (following.position[0] - motion.position[0])
                back = al.Motion(back.time, at_phases(motion, phase[:, 0].clip(0, 1)) + shift)
            add(back)
    add(al.Motion(np.zeros(1), positions[-1][-1:]))
    time = np.arange(0, times[-1][-1], 1 / rate)
    position = make_interp_spline(np.concatenate(times), np.vstack(positions), 1)(time)
    return al.Motion(time, position + random.normal(0, noise, position.shape)), np.array(spans)


def path_error(one: Array, other: Array) -> float:
    """The RMS distance of two (N, n) paths under dynamic time warping, whatever their timing."""
    squares = cdist(one, other, "sqeuclidean")
    total = np.cumsum(squares[0])
    for row in squares[1:]:
        entering = np.minimum(total, np.append(np.inf, total[:-1]) + row)  # a diagonal counts twice
        along = np.cumsum(row)
        total = along + np.minimum.accumulate(entering + row - along)
    return float(np.sqrt(total[-1] / (len(one) + len(other))))

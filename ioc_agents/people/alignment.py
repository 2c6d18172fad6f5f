"""Bringing demonstrations onto one clock: pauses are taken out, and what is left is warped."""

from functools import cache

import numpy as np

from arm_core.arrays import Array

FINE = np.linspace(0, 1, 257)  # the phases at which a demonstration is held
COARSE = FINE[::4]  # those at which it is matched to the others
STEPS = np.arange(1, 17)  # rows of FINE for one of COARSE: from a quarter to four times the speed
STIFFNESS = 5.0


def interpolate(at: Array, phase: Array, values: Array) -> Array:
    """Rows of (N, n) `values`, linearly between those at the rising (N,) `phase`."""
    place = np.interp(at, phase, np.arange(len(phase)))
    row = np.minimum(place.astype(int), len(phase) - 2)
    return np.asarray(values[row] + (place - row)[..., None] * (values[row + 1] - values[row]))


def progress(curve: Array) -> Array:
    """(N,) the share of an (N, n) path's length that lies behind each row."""
    length = np.append(0, np.cumsum(np.linalg.norm(np.diff(curve, axis=0), axis=1) + 1e-12))
    return np.asarray(length / length[-1])


def along_path(curve: Array) -> Array:
    """(len(COARSE), n): an (N, n) path at equal shares of its length, whatever its timing."""
    return interpolate(COARSE, progress(curve), curve)


def moved(template: Array, curve: Array) -> Array:
    """An (N, n) template, sheared along its path so that it has the ends of `curve`."""
    share = progress(template)[:, None]
    return np.asarray(
        template + (1 - share) * (curve[0] - template[0]) + share * (curve[-1] - template[-1])
    )


def warp(curve: Array, template: Array) -> Array:
    """Dynamic time warping with a price on changes of speed. Both curves are (len(FINE), n).

    Returns:
        The phase of `curve` that matches each phase of the template, rising from 0 to 1.
    """
    target = moved(template, curve)[::4]
    squares = np.sum(curve**2, 1) - 2 * target @ curve.T + np.sum(target**2, 1)[:, None]
    # Twice the speed costs as much as a miss by what the paths differ anyway.
    apart = np.mean(squares.min(axis=1)) + 1e-4 * np.var(curve, axis=0).sum()
    price = STIFFNESS * apart * np.log2(STEPS / 4)[::-1] ** 2
    total = np.full(len(STEPS) + len(FINE), np.inf)
    total[len(STEPS)] = 0
    before = np.lib.stride_tricks.sliding_window_view(total[:-1], len(STEPS))
    choices, rows = [], np.arange(len(FINE))
    for misses in squares[1:]:
        options = before + price
        choices.append(options.argmin(axis=1))
        total[len(STEPS) :] = options[rows, choices[-1]] + misses
    path = [len(FINE) - 1]
    for choice in choices[::-1]:
        path.append(path[-1] - len(STEPS) + choice[path[-1]])
    return np.asarray(_smoother() @ FINE[path[::-1]])


@cache
def _smoother() -> Array:
    """From COARSE to FINE. A spline with the samples as its control points keeps them rising."""
    from scipy.interpolate import BSpline

    edges = np.arange(-3, len(COARSE) + 3) * COARSE[1]
    mirrored = np.pad(np.eye(len(COARSE)), ((1, 1), (0, 0)), "reflect", reflect_type="odd")
    return np.asarray(BSpline(edges, mirrored, 3)(FINE))

"""Whether a recording is what it is declared to be: radians, seconds and joint torques.

Each channel is set against the others and against the arm. Where just one other reading fits, it is
taken, with a note. Where the cause could be either of two, the recording is refused.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
from scipy import ndimage

from arm_core.arrays import Array, Mask
from arm_core.errors import InputError
from arm_core.model import batch
from arm_core.model.arm import Arm
from arm_core.model.columns import DEGREE
from arm_core.model.noise import sure_noise
from arm_core.model.references import Reference
from arm_core.recordings.source import JointLog, Notes

# Arms rarely wind a joint further than this, and in degrees they nearly always pass it.
TWO_TURNS = 2 * math.tau
# Channels are compared on a few of the liveliest parts, as means over about this many seconds.
SAMPLE_PARTS, SAMPLE_ROWS, AVERAGING_TIME = 4, 2000, 0.2
# Misses, as shares of the torque: worth a note, and too large for any likely error of the URDF.
NOTABLE_MISS, HUGE_MISS = 0.15, 0.7


def is_in_degrees(log: JointLog, arm: Arm, reference: Reference | None) -> bool:
    """Whether angles of no declared unit are degrees. Corrupt rows have no say."""
    log = log.rows(slice(None, None, len(log) // SAMPLE_ROWS + 1))
    if np.abs(log.position[:, ~arm.prismatic]).max(initial=0) <= math.tau:
        return False
    middle = ndimage.median_filter(log.position, (min(41, len(log) // 3 | 1), 1), mode="mirror")
    off = np.abs(log.position - middle)
    log = log.without((off > math.pi + 10 * np.quantile(off, 0.9, axis=0)).any(axis=1))
    q = log.position
    size = np.abs(q).max(axis=0, initial=0) * ~arm.prismatic
    if size.max() <= math.tau:
        return False
    for misfit in _witnesses(log, arm, reference):
        radians, degrees = misfit(q), misfit(q * np.where(arm.prismatic, 1.0, DEGREE))
        if min(radians, degrees) < 0.5 and max(radians, degrees) > 4 * min(radians, degrees) + 0.3:
            return degrees < radians
    limited = np.isfinite(arm.upper_limit) & ~arm.prismatic
    bounded = _excess(q, arm).max() < 0.1 and np.ptp(q[:, limited], axis=0).any()
    if size.max() > TWO_TURNS and not bounded:
        raise InputError(
            f"joint '{arm.joints[size.argmax()]}' reaches {size.max():.4g}, which looks like "
            "degrees, but nothing settles it; name the unit in the task, as `columns: {units: "
            "{position: deg}}` or `rad`, or in a CSV title, as `shoulder/position [deg]`"
        )
    return False


def _witnesses(
    log: JointLog, arm: Arm, reference: Reference | None
) -> Iterator[Callable[[Array], float]]:
    """For each thing that is known of the arm, how badly some positions fit it; about 1 is bad."""

    def distance(one: Array, other: Array, quantile: float) -> float:
        apart = np.quantile(np.linalg.norm(one - other, axis=1), quantile)
        return float(apart / (np.median(np.linalg.norm(other, axis=1)) + 0.05))

    # One joint past its limits may have been wound up; two are not.
    yield lambda q: float(np.sort(np.maximum(_excess(q, arm), 0))[-2:][0] // math.tau)
    if reference is not None:
        yield lambda q: distance(q, reference.at(log.time)[0], 0.02)
    if log.effort is not None:
        effort = np.nan_to_num(log.effort)
        yield lambda q: distance(batch.torques(arm, q, 0 * q, 0 * q), effort, 0.5)


def note_limits(log: JointLog, arm: Arm, notes: Notes) -> None:
    """Say so if the arm stands where its URDF does not let it."""
    excess = _excess(log.position[:: len(log) // 20_000 + 1], arm)
    if excess.max() > 0.1:
        notes.add(
            f"joint '{arm.joints[excess.argmax()]}' passes its limits in the URDF; "
            "check that the URDF, the joint's zero and the unit are the recording's"
        )


def _excess(position: Array, arm: Arm) -> Array:
    """How far each joint gets past its limits."""
    low, high = position.min(axis=0), position.max(axis=0)
    return np.maximum(arm.lower_limit - low, high - arm.upper_limit)


def checked_velocity(logs: list[JointLog], in_degrees: bool, notes: Notes) -> list[JointLog]:
    """Even logs with velocity in the positions' unit, or without it if it contradicts them.

    Args:
        in_degrees: Whether positions and velocities were converted from degrees together.
    """
    moved, claimed = [], []
    for log in (sample := _liveliest(logs)):
        window = _window(log)
        moved.append(_averaged(np.diff(log.position, axis=0) / log.step, window))
        claimed.append(_averaged(_between(log.channels()["velocity"], 0.5), window))
    if not sample:
        return logs
    rate, velocity = np.vstack(moved), np.vstack(claimed)
    noise = sure_noise(sample[0].position) * _gain(_window(sample[0]), [1, -1]) / sample[0].step
    telling = (_rms(rate) > 5 * noise) & (
        np.ptp(np.vstack([s.position for s in sample]), axis=0) > 5e-3
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = np.sum(rate**2, axis=0) / np.sum(rate * velocity, axis=0)
    if not (wrong := telling & ~_about(ratio, 1.0, 2.0)).any():
        return logs
    for factor in (DEGREE, 1 / DEGREE) if in_degrees else (DEGREE,):
        if _about(ratio[wrong], factor).all():
            notes.add("velocities and positions were not both in degrees; now both are in radians")
            scale = np.where(wrong | ~telling, factor, 1.0)
            return [replace(log, velocity=scale * log.channels()["velocity"]) for log in logs]
    common = float(np.median(ratio[telling]))
    if _about(ratio[telling], common).all():
        raise InputError(
            f"the velocities are {1 / common:.3g} times what the positions give, so the time is "
            "not in seconds, or another unit is not SI; name it in the task, as `columns: {units: "
            "{time: ms}}`, or leave the velocities out with `columns: {velocity: none}`"
        )
    joint = int(np.argmax(wrong))
    fault = "is zero while it moves" if np.isinf(ratio[joint]) else "contradicts its positions"
    notes.add(
        f"the velocity of joint '{logs[0].joints[joint]}' {fault}, so velocities are not used"
    )
    return [replace(log, velocity=None) for log in logs]


def checked_effort(logs: list[JointLog], arm: Arm, declared: bool, notes: Notes) -> list[JointLog]:
    """Even logs with their effort on the right rows, or without it if it is plainly no torque.

    Args:
        declared: Whether the recording or the task says that the effort is a torque.
    """
    if not (sample := _liveliest(logs)):
        return logs
    parts = zip(*(_torques(log, arm) for log in sample), strict=True)
    own, following, euler, midpoint, gravity, noises = map(np.vstack, parts)
    needed = min(euler, midpoint, key=lambda needed: np.linalg.norm(own - needed))
    noise = noises.max(axis=0)

    def miss(expected: Array) -> float:
        excess = np.linalg.norm(np.maximum(_rms(own - expected) - 2 * noise, 0))
        return float(
            excess / max(np.linalg.norm(_rms(x)) + 1e-9 for x in (own, expected, noise[None]))
        )

    silent = ~own.any(axis=0) & (_rms(needed) > 4 * noise + 0.02 * _rms(needed).max() + 1e-6)
    if silent.any():
        cause = f"of joint '{arm.joints[silent.argmax()]}' is zero throughout"
    elif miss(needed - gravity) < NOTABLE_MISS < miss(needed) / 2:
        cause = "lacks the torque against gravity, as on robots that add it by themselves"
    else:
        cause = ""
    if cause:
        notes.add(f"the effort {cause}; it is not used")
        return [replace(log, effort=None) for log in logs]
    if miss(needed) > HUGE_MISS and not declared:
        factor = np.sum(own * needed) / (np.sum(needed**2) + 1e-300)
        raise InputError(
            f"the effort is {miss(needed):.0%} off the torque that the URDF's dynamics need (about "
            f"{factor:.2g} times it). If it is a motor current, use --no-effort, or `columns: "
            "{units: {effort: A}}` in the task. If it is a torque, the URDF's masses or friction "
            "are far off (run `identify`), or the angles are no radians; `effort: Nm` there insists"
        )
    loads = np.stack([midpoint, gravity], axis=-1)
    if sample[0].velocity is not None and (delay := _delay(own, following, euler, loads)):
        notes.add(
            "each effort is that of the step before its row, and was moved up by one row"
            if delay == 1
            else "the torque changes between rows, so each step's mean was interpolated"
        )
        return [_advanced(log, delay) for log in logs]
    if miss(needed) > NOTABLE_MISS:
        notes.add(
            f"the effort is {miss(needed):.0%} off the torque that the URDF's dynamics need; check "
            "the masses, friction and units, or, if it is motor current, learn with --no-effort"
        )
    return logs


def _torques(log: JointLog, arm: Arm) -> list[Array]:
    """Running means (N, n) of a log's torques.

    Returns:
        The effort of each step's first row, and of its last; the torque that the dynamics need at
        its start, and at its middle; gravity's part; and (n,) what noise puts between these.
    """
    window, q, v, u = _window(log), log.position, log.velocity, log.channels()["effort"][:-1]
    if v is None:
        jitter = sure_noise(q) * _gain(window, window, [1, -1], [0.5, 0, -0.5]) / log.step**2
        q, u = _averaged(q, window), _averaged(u, window)
        q, v, u = q[1:-1], (q[2:] - q[:-2]) / (2 * log.step), u[1:-1]
    else:
        jitter = sure_noise(v) * _gain(window, [1, -1]) / log.step
    a, middle = np.diff(v, axis=0) / log.step, _between(q, 0.5)
    states = (q[:-1], v[:-1], a), (middle, _between(v, 0.5), a), (middle, 0 * a, 0 * a)
    torques = u[:-1], u[1:], *(batch.torques(arm, *state)[:-1] for state in states)
    noise = np.abs(arm.mass_matrix(q[len(q) // 2])) @ jitter + sure_noise(u) * _gain(window)
    if log.velocity is None and log.step > 0.06:  # differences blur the torque over a step
        noise = noise + _rms(np.diff(u, axis=0)) / 2
    return [*(_averaged(torque, window) for torque in torques), noise]


def _delay(own: Array, following: Array, euler: Array, loads: Array) -> float:
    """The steps, from 0 to 1, by which the effort trails the mean torque of each row's step.

    A slightly wrong mass can look like a delay, and must stay for the fit to see. So a delay must
    explain most of the miss, and far more than multiples of `loads` (N, n, 2) do.
    """
    size, midpoint = np.linalg.norm, loads[..., 0]
    on_time, late = (min(size(euler - u), size(midpoint - u)) for u in (own, following))
    if on_time < 1e-9 or not (rise := following - own).any():
        return 0.0
    miss = midpoint - own
    delay = float(np.sum(miss * rise) / np.sum(rise**2))
    basis, columns = loads.transpose(1, 0, 2), miss.T[:, :, None]
    by_masses = size(columns - basis @ (np.linalg.pinv(basis) @ columns))
    if 0.2 < delay < 0.8 and size(miss - delay * rise) < min(late, by_masses / 2, on_time / 5):
        return delay
    return float(late < on_time / 5)


def _advanced(log: JointLog, delay: float) -> JointLog:
    """The log with each effort taken `delay` steps later. A whole step costs the last row."""
    effort = log.channels()["effort"]
    if delay == 1:
        return replace(log.rows(slice(0, -1)), effort=effort[1:])
    means = _between(effort, delay)
    return replace(
        log, effort=np.vstack([np.where(np.isnan(means), effort[:-1], means), effort[-1]])
    )


def _liveliest(logs: Sequence[JointLog]) -> list[JointLog]:
    parts = [
        log.rows(slice(first, first + SAMPLE_ROWS))
        for log in logs
        for first in range(0, len(log) - 7, SAMPLE_ROWS)
    ]

    def liveliness(part: JointLog) -> float:
        return float(np.ptp(part.position[:: len(part) // 30 + 1], axis=0).sum())

    return sorted(parts, key=liveliness, reverse=True)[:SAMPLE_PARTS]


def _window(log: JointLog) -> Array:
    window = np.hanning(int(np.clip(AVERAGING_TIME / log.step, 1, len(log) // 6)) + 2)[1:-1]
    return window / window.sum()


def _averaged(values: Array, window: Array) -> Array:
    return np.column_stack([np.convolve(column, window, "valid") for column in values.T])


def _gain(*filters: Array | list[float]) -> float:
    """The factor on white noise of these filters in a row."""
    return float(np.linalg.norm(reduce(np.convolve, filters)))


def _between(values: Array, share: float) -> Array:
    return values[:-1] + share * np.diff(values, axis=0)


def _rms(values: Array) -> Array:
    level: Array = np.sqrt(np.mean(values**2, axis=0))
    return level


def _about(ratio: Array, value: float, spread: float = 1.4) -> Mask:
    return (value / spread < ratio) & (ratio < value * spread)

"""The torque that a real arm takes, as a function that is linear in its parameters.

    τ = Y(q, v, a)·π + rotor·a + friction + offset

Y is Pinocchio's regressor and π the bodies' inertias. Friction is a sum of fixed shapes, each with
a coefficient of zero or more, so it always takes energy away. A geared wrist often has a motor that
turns with its last two joints, whose inertia and friction then act on both.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.linalg.lapack import dtbtrs
from scipy.signal import butter, sosfiltfilt

from arm_core.arrays import Array
from arm_core.model import batch
from arm_core.model.arm import Arm
from arm_core.model.motion import Motion
from arm_core.model.noise import noise_level

# Torques are compared below this many Hz, where an arm is rigid; noisy positions lower it.
BANDWIDTH = 6.0
LOWEST_BANDWIDTH = 1.5
# Each signal is first smoothed at this many times the bandwidth, which leaves the band as it is.
MARGIN = 2.5
# The variance that noise may add to the accelerations. Inertias come out low by this share.
ACCELERATION_NOISE = 1e-3

# How far a joint moves, in rad or m, while its dry friction turns round (Dahl's model).
PRESLIDING = 1e-4
# The speeds over which smooth dry friction may build up, besides the task's own.
FRICTION_SPEEDS = (0.02, 0.06, 0.2, 0.6, 2.0)
# The columns of a joint. Those from DAMPING on are friction; SPEED is DRY's slope by log(speed).
ROTOR, OFFSET, DAMPING, DRY, SPEED, STICKING, LOADED = range(7)
JOINT_TERMS = 8 + len(FRICTION_SPEEDS)
# The last two joints' shares in a common motor; each has an inertia and three of friction.
WRIST_MOTORS = np.array([[1.0, 1.0], [1.0, -1.0]])
MOTOR_TERMS = 4
WRIST_TERMS = MOTOR_TERMS * len(WRIST_MOTORS)


@lru_cache(maxsize=16)
def _butterworth(cutoff: float) -> Array:
    return np.asarray(butter(4, cutoff, fs=1, output="sos"))


def low_pass(values: Array, cutoff: float, step: float) -> Array:
    """A fourth-order Butterworth filter along the rows, forwards and backwards."""
    if cutoff * step >= 0.45:
        return values
    # About half of a regressor's columns are zero, since a joint does not carry earlier links.
    used, result = values.any(axis=0), np.zeros(values.shape)
    padding = min(len(values) - 1, round(2 / cutoff / step))
    if used.any():
        sections = _butterworth(cutoff * step)
        result[:, used] = sosfiltfilt(sections, values[:, used], axis=0, padlen=padding)
    return result


class Smoothed:
    """Evenly spaced columns as a smooth function of time, without what is above `cutoff` Hz."""

    def __init__(self, time: Array, values: Array, cutoff: float) -> None:
        step = (time[-1] - time[0]) / (len(time) - 1)
        stride = max(1, int(1 / (10 * cutoff * step)))
        # Each end is continued along its own cubic, so that it keeps its acceleration.
        edge = min(len(time), max(6, round(0.6 / cutoff / step)))
        rows, pad = np.arange(edge), 4 * edge
        onwards = np.vander(np.arange(-pad, 0) / edge, min(4, edge)) @ np.linalg.pinv(
            np.vander(rows / edge, min(4, edge))
        )
        padded = np.vstack([onwards @ values[rows], values, (onwards @ values[-1 - rows])[::-1]])
        times = time[0] + step * np.arange(-pad, len(time) + pad)
        self.at = make_interp_spline(times[::stride], low_pass(padded, cutoff, step)[::stride], k=5)


def bandwidth(motion: Motion) -> float:
    """The highest frequency, in Hz, up to which the positions give clean accelerations."""
    cutoff = min(BANDWIDTH, 0.2 / motion.step)
    if len(motion.time) < 32:
        return cutoff
    noise = np.square(noise_level(motion.position)).sum()
    slow = low_pass(motion.position, min(cutoff, LOWEST_BANDWIDTH), motion.step)
    signal = np.square(np.diff(slow, 2, axis=0) / motion.step**2).mean(axis=0).sum()
    # White noise of variance σ² gives accelerations below f the variance σ²·2·step·(2π)⁴·f⁵/5.
    per_hertz = noise * 2 * motion.step * (2 * np.pi) ** 4 / 5
    clean = (ACCELERATION_NOISE * signal / max(per_hertz, 1e-300)) ** 0.2
    return float(min(cutoff, max(LOWEST_BANDWIDTH, clean)))


@dataclass(frozen=True, eq=False)
class Kinematics:
    """Positions, velocities and accelerations (N, n) at evenly spaced times (N,)."""

    time: Array
    q: Array
    v: Array
    a: Array

    @classmethod
    def along(cls, path: Smoothed, time: Array) -> "Kinematics":
        """The path and its derivatives at these times."""
        return cls(time, *(path.at(time, order) for order in range(3)))


def sticking(q: Array) -> Array:
    """Dahl's state, from −1 to 1, along positions (N, n). At rest it keeps the last direction."""
    moves = np.diff(q, axis=0, prepend=q[:1]).T
    kept = np.exp(-np.abs(moves) / PRESLIDING)
    # z[k] − kept[k]·z[k − 1] = (1 − kept[k])·sign is one bidiagonal system for all the joints.
    pull, kept[:, 0] = (1 - kept) * np.sign(moves), 0
    band = np.array([np.ones(kept.size), -np.roll(kept.ravel(), -1)])
    return np.asarray(dtbtrs(band, pull.ravel(), uplo="L")[0].reshape(moves.shape).T)


def joint_columns(rows: Kinematics, load: Array, friction_velocity: float) -> Array:
    """(N, n, JOINT_TERMS): what each joint's own coefficients multiply.

    Args:
        load: (N, n), the rigid bodies' torque, with which a gear's friction grows.
    """
    v, state = rows.v, sticking(rows.q)
    smooth = [np.tanh(v / speed) for speed in FRICTION_SPEEDS]
    dry = np.tanh(v / friction_velocity)
    first = [rows.a, np.ones_like(v), v, dry, (dry**2 - 1) * v / friction_velocity, state]
    return np.stack([*first, state * np.abs(load), _root(v), *smooth], axis=-1)


def wrist_columns(rows: Kinematics) -> Array:
    """(N, n, WRIST_TERMS): the torques of motors that turn with both of the last two joints."""
    count, n = rows.q.shape
    if n < 5:  # a shorter arm has no such wrist
        return np.zeros((count, n, WRIST_TERMS))
    shares = np.pad(WRIST_MOTORS, ((0, 0), (n - 2, 0)))
    q, v, a = (values @ shares.T for values in (rows.q, rows.v, rows.a))
    own = np.stack([a, v, sticking(q), _root(v)], axis=-1)
    return (shares.T[:, :, None] * own[:, None]).reshape(count, n, WRIST_TERMS)


def _root(v: Array) -> Array:
    return np.asarray(np.sign(v) * np.sqrt(np.abs(v)))


def tool_body(arm: Arm) -> int:
    """The row of `arm.inertias` that carries a payload: the end of the last chain that turns."""
    model = arm.model
    turning = [name for name, slides in zip(arm.joints, arm.prismatic, strict=True) if not slides]
    # Sliding joints at the very end are fingers, unless the arm has few others.
    bodies = map(model.getJointId, turning if len(turning) >= 5 else arm.joints)
    return int(max(bodies, key=lambda body: len(model.supports[body]))) - 1


@dataclass(frozen=True, eq=False)
class TorqueModel:
    """The parameters of the equation above.

    Attributes:
        bodies: An arm with the inertias, and no friction or rotors.
        joints: (n, JOINT_TERMS) coefficients of `joint_columns`.
        wrist: (WRIST_TERMS,) coefficients of `wrist_columns`.
        gains: (n,) N·m for each unit of the logged effort; 1 where that is a torque.
        lag: Seconds by which the logged effort is late.
        weighed: (10,) the inertia of a payload that the arm carried in some logs only.
    """

    bodies: Arm
    joints: Array
    wrist: Array
    gains: Array
    lag: float
    weighed: Array

    def carrying(self, loaded: bool) -> "TorqueModel":
        """The model with the weighed payload at the tool, if `loaded`."""
        if not loaded:
            return self
        inertias = self.bodies.inertias
        inertias[tool_body(self.bodies)] += self.weighed
        return replace(self, bodies=self.bodies.with_parameters(inertias=inertias))

    def load(self, rows: Kinematics) -> Array:
        """The rigid bodies' torque, (N, n)."""
        return batch.torques(self.bodies, rows.q, rows.v, rows.a)

    def torque(self, rows: Kinematics) -> Array:
        """The whole torque, (N, n), without the lag."""
        load = self.load(rows)
        own = joint_columns(rows, load, self.bodies.friction_velocity)
        return load + np.einsum("pjk,jk->pj", own, self.joints) + wrist_columns(rows) @ self.wrist

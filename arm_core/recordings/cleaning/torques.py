"""Recorded torques beside those that the arm's dynamics call for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from arm_core.arrays import Array, Mask
from arm_core.model import batch
from arm_core.model.arm import Arm
from arm_core.recordings.cleaning.signals import between, block_means, rms, sure_noise
from arm_core.recordings.joint_log import JointLog

# Samples are averaged over this many seconds before they are differentiated.
BLOCK_TIME = 0.025
# Torques are compared as means over about this many seconds, in which noise averages out.
AVERAGING_TIME = 0.3


class Scheme(NamedTuple):
    """Where an integrator takes its dynamics, in steps from a row.

    Attributes:
        state: That of the state, where velocities are measured.
        position: That of the position, where accelerations are second differences of positions.
        torque: That of the torque, likewise.
    """

    state: float
    position: float
    torque: float


# RK4, Euler and semi-implicit Euler.
SCHEMES = (Scheme(0.5, 1.0, 0.5), Scheme(0.0, 0.0, 0.0), Scheme(0.0, 1.0, 1.0))


@dataclass(frozen=True, eq=False)
class Comparison:
    """Averaged torques, (N, n): recorded, needed by the dynamics, and needed against gravity.

    Attributes:
        recorded_noise: (n,) the noise in the first; `needed_noise` likewise.
    """

    recorded: Array
    needed: Array
    gravity: Array
    recorded_noise: Array
    needed_noise: Array

    @property
    def noise(self) -> Array:
        """What noise alone puts between the recorded and the needed torque."""
        return self.recorded_noise + self.needed_noise

    def divided(self, factors: Array) -> "Comparison":
        """The same, with each joint's recorded torque divided by a factor."""
        noise = self.recorded_noise / np.abs(factors)
        return replace(self, recorded=self.recorded / factors, recorded_noise=noise)

    @property
    def factors(self) -> Array:
        """For each joint, the factor on the needed torque that comes nearest to the recorded."""
        overlap = np.mean(self.recorded * self.needed, axis=0)
        factors: Array = overlap / np.maximum(rms(self.needed) ** 2, 1e-300)
        return factors

    def miss(self, expected: Array, noise: float = 2.0, joints: Mask | bool = True) -> float:
        """How far the recorded torque is from `expected`, less `noise` levels, over the needed."""
        excess = np.maximum(rms(self.recorded - expected) - noise * self.noise, 0) * joints
        size = np.linalg.norm(rms(self.needed)) + np.linalg.norm(self.noise)
        return float(np.linalg.norm(excess) / max(float(size), 1e-9))


def compare(logs: Sequence[JointLog], arm: Arm) -> Comparison | None:
    """Set evenly spaced logs against inverse dynamics, under the integrator that suits them."""
    logs = [log for log in logs if log.effort is not None and len(log) > 4]
    if not logs:
        return None
    options = []
    for scheme in SCHEMES:
        parts = [_averaged(log, arm, scheme) for log in logs]
        recorded, needed, gravity, *noise = (np.vstack(x) for x in zip(*parts, strict=True))
        options.append(Comparison(recorded, needed, gravity, *(x.max(axis=0) for x in noise)))
    return min(options, key=lambda c: float(np.sum((c.recorded - c.factors * c.needed) ** 2)))


def _averaged(log: JointLog, arm: Arm, scheme: Scheme) -> tuple[Array, ...]:
    """The fields of a `Comparison`, for one log."""
    assert log.effort is not None
    size = int(np.clip(BLOCK_TIME / log.step, 1, len(log) // 5))
    step = size * log.step
    q = block_means(log.position, size)
    held = log.effort[:-1]
    recorded = block_means(held[size // 2 :], size)
    if log.velocity is None:
        v = np.diff(q, axis=0) / step
        q, recorded = between(q, scheme.position), between(recorded, scheme.torque)
        jitter, order = sure_noise(log.position) / step**2, 2
    else:
        q, v = between(q, scheme.state), block_means(log.velocity, size)
        jitter, order = sure_noise(log.velocity) / step, 1
    v, a = between(v, scheme.state), np.diff(v, axis=0) / step
    q, v, a, recorded = (x[: min(len(a), len(recorded))] for x in (q, v, a, recorded))
    window = np.hanning(int(np.clip(AVERAGING_TIME / step, 1, len(a) // 3 + 1)) + 2)[1:-1]
    window /= window.sum()
    gain = np.linalg.norm(np.diff(np.pad(window, order), n=order))
    needed_noise = np.abs(arm.mass_matrix(q[len(q) // 2])) @ jitter * gain / np.sqrt(size)
    recorded_noise = sure_noise(held) * np.linalg.norm(window) / np.sqrt(size)
    torques = (recorded, batch.torques(arm, q, v, a), batch.torques(arm, q, 0 * v, 0 * a))
    u, needed, gravity = (sliding_window_view(x, len(window), axis=0) @ window for x in torques)
    return u, needed, gravity, recorded_noise, needed_noise

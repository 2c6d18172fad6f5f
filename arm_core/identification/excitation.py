"""A motion that shows an arm's dynamics: sums of sines, within limits and clear of the scene."""

import numpy as np

from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.model import batch
from arm_core.model.arm import Arm
from arm_core.model.kinematics import link_positions
from arm_core.model.limits import Bounds, limit_excess
from arm_core.model.references import Spline
from arm_core.model.scene import Scene

# Each joint's five frequencies lie one in each of these bands, in Hz.
BANDS = (0.05, 0.1, 0.2, 0.35, 0.6, 1.0)
# The farthest from the start, in rad and in m, and the highest speed, per second.
FARTHEST, FASTEST = (0.8, 0.2), (1.5, 0.4)
# The seconds over which the motion swells and dies away, and between its rows.
RAMP, STEP = 2.0, 0.01
# A tool that starts this many metres above the base stays so, unless the task has obstacles.
ABOVE = 0.1
CANDIDATES, TRIED = 24, 6
SHRINK, SMALLEST = 0.8, 0.1


def excitation(arm: Arm, start: Array, duration: float, bounds: Bounds, scene: Scene) -> Spline:
    """The most informative of a seeded set of motions that start and end at rest at `start`, (n,).

    Args:
        bounds: The limits to keep.
    """
    time = np.linspace(0, duration, round(duration / STEP) + 1)
    scene.check_poses(start[None], np.zeros(1))
    random = np.random.default_rng(0)
    shapes = [_shape(arm, start, time, bounds, random) for _ in range(CANDIDATES)]
    shapes.sort(key=lambda shape: -_information(arm, start, shape))
    # Most arms stand on a table, which few tasks list as an obstacle.
    table = -np.inf if scene.obstacles or _lowest(arm, start[None]) < ABOVE else ABOVE
    size = 1.0
    while size > SMALLEST:
        for q, v, _ in shapes[:TRIED]:
            path = Spline(time, start + size * q, size * v)
            above = _lowest(arm, path.position[::5]) >= table
            if above and limit_excess(arm, path, bounds).max() <= 0 and _is_clear(scene, path):
                return path
        size *= SHRINK
    raise InputError(
        "start: the arm has no room to move there within its limits and the obstacles; "
        "choose a pose in the open, in which its weight leaves torque to spare"
    )


def _shape(
    arm: Arm, start: Array, time: Array, bounds: Bounds, random: np.random.Generator
) -> Array:
    """Offsets from the start, velocities and accelerations, (3, N, n)."""
    rates = 2 * np.pi * random.uniform(BANDS[:-1], BANDS[1:], (arm.dof, len(BANDS) - 1))
    phases = random.uniform(0, 2 * np.pi, rates.shape)
    sines = np.sin(rates * time[:, None, None] + phases)
    kind = arm.prismatic.astype(int)
    reach = np.take(FARTHEST, kind)
    low = np.maximum(0.95 * (bounds.lower - start), -reach)
    high = np.minimum(0.95 * (bounds.upper - start), reach)
    fastest = np.minimum(0.95 * bounds.velocity, np.take(FASTEST, kind))
    # The sines have equal speeds; a joint with little room needs the quick ones to be larger.
    waves = np.zeros(sines.shape[:2])
    for power in (1, 0, -1):
        slow = np.abs(np.gradient(waves, time, axis=0)).max(axis=0) < fastest / 2
        trial = (sines / rates**power).sum(axis=-1)
        waves[:, slow] = (trial * (high - low) / 2 / np.abs(trial).max(axis=0))[:, slow]
    rise = np.clip(np.minimum(time, time[-1] - time) / min(RAMP, time[-1] / 2), 0, 1)[:, None]
    q = rise**3 * (10 - 15 * rise + 6 * rise**2) * (waves + (high + low) / 2)
    v = np.gradient(q, time, axis=0)
    v[[0, -1]] = 0
    slower = np.minimum(1, fastest / np.abs(v).max(axis=0))
    return np.asarray(slower * np.array([q, v, np.gradient(v, time, axis=0)]))


def _information(arm: Arm, start: Array, shape: Array) -> float:
    """log det of the information on the bodies' inertias, with a unit prior."""
    q, v, a = shape[:, :: max(1, shape.shape[1] // 150)]
    regressor = np.concatenate(batch.regressors(arm, start + q, v, a))
    return float(np.linalg.slogdet(regressor.T @ regressor + np.eye(regressor.shape[1]))[1])


def _lowest(arm: Arm, poses: Array) -> float:
    """The least height, in m, of the tool's origin."""
    return float(link_positions(arm, None, poses)[:, 2].min())


def _is_clear(scene: Scene, path: Spline) -> bool:
    try:
        scene.check(path)
    except InputError:
        return False
    return True

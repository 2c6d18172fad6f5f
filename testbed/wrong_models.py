"""Real arms and sensors that differ from the task's model, and optimal motions on them.

The errors are drawn from plain ranges, and know nothing of the estimator's prior.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pinocchio as pin
from scipy.signal import lfilter

import arm_learning as al
from arm_core.model import batch
from arm_core.model.motion import Motion
from arm_core.model.uncertainty import default_uncertainty, layout
from arm_core.optimal.planner import plan
from arm_core.task_file import make_task

ERRORS = ("masses", "rotors", "friction", "payload", "geometry", "offsets", "filters", "colour")
NOISE = (1e-4, 5e-3, 0.05)  # rad, rad/s, N·m
STEP, DURATION, MOTIONS = 0.01, 1.5, 4


@dataclass(frozen=True)
class Case:
    """A task, the link that holds a payload, and the largest errors in SI units."""

    entries: dict
    tool: str
    payload: float
    rotors: tuple[float, ...]
    friction: tuple[float, ...]


def _entries(robot, goal, torque, position, velocity):
    cost = [{"feature": "torque_error", "shared": np.isscalar(torque), "weight": torque}]
    cost += [{"feature": "position", "weight": position}]
    cost += [{"feature": "velocity", "weight": velocity}]
    return {"robot": robot, "reference": {"goal": goal}, "step": STEP, "cost": cost}


CASES = {
    "two_link": Case(
        _entries("two_link", [1.0, 0.5], [1, 2], [60, 30], [6, 4]), "tip", 0.3, (0.3, 0.2), (1, 0.6)
    ),
    "ur5": Case(
        _entries(
            "ur5",
            [0.3, -1.2, 1.0, -0.5, 0.6, 0.2],
            1,
            [600, 800, 400, 60, 40, 30],
            [40, 60, 30, 4, 3, 2],
        ),
        "tool0",
        2.0,
        (0.8, 0.8, 0.8, 0.15, 0.15, 0.15),
        (4, 4, 4, 0.8, 0.8, 0.8),
    ),
}


@cache
def _excitation(robot):
    task = make_task(CASES[robot].entries)
    return al.excite(task, task.reference.at(0.0)[0]).motion


class RealArm:
    """One draw of the errors named in `errors`.

    Attributes:
        nominal: The task as its user would write it.
        task: The same on the real arm.
    """

    def __init__(self, robot: str, errors: Collection[str], seed: int) -> None:
        case, self.random = CASES[robot], np.random.default_rng(seed)
        self.robot, self.nominal = robot, make_task(case.entries)
        arm, n = self.nominal.arm, self.nominal.arm.dof

        def draw(error, low, high, size=None):
            return self.random.uniform(low, high, size) * (error in errors)

        inertias = arm.inertias * (1 + draw("masses", -0.1, 0.1, (n, 1)))
        centre = arm.model.frames[arm.frame_id(case.tool)].placement.act(
            draw("payload", -0.05, 0.05, 3)
        )
        load = draw("payload", 0.2, 1) * case.payload
        inertias[-1] += pin.Inertia(load, centre, 0.002 * load * np.eye(3)).toDynamicParameters()
        placements = [
            pin.SE3(
                place.rotation @ pin.exp3(draw("geometry", -0.005, 0.005, 3)),
                place.translation * (1 + draw("geometry", -0.02, 0.02)),
            )
            for place in arm.placements
        ]
        real = arm.with_parameters(
            inertias=inertias,
            placements=placements,
            rotor_inertia=draw("rotors", 0.2, 1, n) * case.rotors,
            damping=draw("friction", 0.2, 1, n) * case.friction,
            dry_friction=draw("friction", 0.2, 1, n) * case.friction,
            friction_velocity=draw("friction", 0.2, 1),
        )
        real.velocity_limit, real.torque_limit = np.full((2, n), np.inf)
        self.task = replace(self.nominal, arm=real)
        self.offsets = draw("offsets", -1, 1, n) * case.friction
        self.lags = draw("filters", 0.004, 0.02, 2)
        self.correlations = draw("colour", 0.5, 0.9, 3)

    def demonstrations(self) -> list[Motion]:
        """Optimal returns to the goal, as the sensors record them."""
        goal = self.task.reference.at(0.0)[0]
        starts = goal + self.random.uniform(-0.6, 0.6, (MOTIONS, len(goal)))
        motions = (plan(self.task, np.append(q, 0 * q), DURATION).motion for q in starts)
        return [self.record(motion) for motion in motions]

    def identify(self):
        """What `identify` finds in a log of the excitation through the same sensors."""
        motion = _excitation(self.robot)
        q, v = ((rows[1:] + rows[:-1]) / 2 for rows in (motion.position, motion.velocity))
        effort = batch.torques(self.task.arm, q, v, np.diff(motion.velocity, axis=0) / motion.step)
        log = Motion(motion.time[:-1], motion.position[:-1], motion.velocity[:-1], effort)
        return al.identify(self.nominal, [self.record(log)])

    def identified_task(self, folder):
        """The task that `identify` writes there."""
        return al.load_task(al.save(self.identify(), folder) / "task.yaml")

    def known_task(self, folder):
        """What a perfect `identify` would write there. Like the real one, it gives no filters."""
        arm, path = self.task.arm, Path(folder) / "uncertainty.json"
        blocks, prior = layout(arm), default_uncertainty(arm)
        known = np.arange(blocks["lag"].start)
        mean = np.append(np.zeros(blocks["torque_offset"].start), self.offsets)
        path.write_text(prior.replaced(known, 1e-8 * np.eye(len(known)), mean).dumps(arm))
        return replace(self.nominal.with_entries(model_uncertainty=path), arm=arm)

    def record(self, motion: Motion) -> Motion:
        """A motion through the filters, with offsets and noise."""
        q, v, u = motion.position, motion.velocity, motion.effort + self.offsets
        channels = [q]
        for values, lag in zip((v, u), self.lags, strict=True):
            kept = np.exp(-motion.step / lag) if lag else 0.0
            channels.append(values[0] + lfilter([1 - kept], [1, -kept], values - values[0], axis=0))
        for index, (level, kept) in enumerate(zip(NOISE, self.correlations, strict=True)):
            white = self.random.normal(size=(len(q) + 100, q.shape[1])) * np.sqrt(1 - kept**2)
            channels[index] = (
                channels[index] + level * lfilter([1], [1, -kept], white, axis=0)[100:]
            )
        return Motion(motion.time, *channels)


def positions_alone(motions: list[Motion]) -> list[Motion]:
    """The motions without their velocities and torques."""
    return [replace(motion, velocity=None, effort=None) for motion in motions]

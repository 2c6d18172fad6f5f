"""The controller and the simulated arm in one loop, without ROS."""

import logging
import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from adp_controller.controller import Controller
from adp_controller.law import DivergenceError
from arm_core import inputs
from arm_core.arrays import Array, Mask
from arm_core.errors import ArmLearningError, InputError
from arm_core.files import Place
from arm_core.model.motion import Motion
from arm_core.model.references import Reference
from arm_core.model.task import Task
from arm_core.optimal.planner import Plan
from arm_core.progress import progress_bar
from arm_core.recordings.motion_csv import write_motion
from arm_core.task_file import as_task
from arm_learning import saving
from arm_learning.planning import tracking_task
from arm_learning.values import Numbers, parse_duration, parse_start
from arm_sim.plant import Plant

MAX_TICKS = 10_000_000
TOLERANCE = 1e-4  # by which a limit may be passed: rad or m, or that share of a speed limit


@dataclass(frozen=True)
class World:
    """How the simulated arm differs from the controller's model.

    Attributes:
        velocity_noise: Standard deviation of the measured velocities.
        delay: Ticks by which each torque acts late.
        loss: The share of states that never reach the controller.
    """

    mass_scale: float = 1.0
    velocity_noise: float = 0.0
    delay: int = 0
    loss: float = 0.0
    seed: int = 0


class Run(NamedTuple):
    """A row for each tick: the true state, the torque that acted, and what the controller said."""

    time: Array
    position: Array
    velocity: Array
    torque: Array
    disturbance: Array
    demonstration: NDArray[np.int64]
    falling_back: Mask
    reference: Reference

    @property
    def motion(self) -> Motion:
        """The whole run."""
        return Motion(self.time, self.position, self.velocity, self.torque, self.reference)

    def demonstrations(self) -> list[Motion]:
        """Each numbered return, with the torque that the model felt."""
        felt = self.torque + self.disturbance
        motions = []
        for number in range(1, self.demonstration.max() + 1):
            rows = self.demonstration == number
            columns = (column[rows] for column in (self.time, self.position, self.velocity, felt))
            time, q, v, effort = columns
            motions.append(Motion(time, q, v, effort, self.reference, f"demonstration {number}"))
        return motions


def simulate(task: Task, q: Array, v: Array, duration: float, rate: float = 500.0) -> Motion:
    """Run the task's controller on an arm that is just as the model says."""
    with inputs.within("rate"):
        rate = inputs.bounded(rate, 50, 10_000)
    _count_ticks(duration, rate)
    controller = Controller(task, rate, max_delay=0)
    run = run_closed_loop(controller, q, v, duration)
    if controller.divergence:
        raise DivergenceError(controller.divergence)
    return run.motion


def _count_ticks(duration: float, rate: float) -> int:
    ticks = max(1, math.ceil(duration * rate - 1e-6))
    if ticks > MAX_TICKS:
        raise InputError(
            f"duration: {duration:g} s at {rate:g} Hz is over the limit of {MAX_TICKS:,} ticks; "
            "shorten it, or lower the rate"
        )
    return ticks


def run_closed_loop(
    controller: Controller, q: Array, v: Array, duration: float, world: World | None = None
) -> Run:
    """Run from time 0 and the state (q, v), for `duration` seconds."""
    world, arm, period = world or World(), controller.arm, controller.period
    time = period * np.arange(_count_ticks(duration, 1 / period) + 1.0)
    position, velocity, torque, disturbance = np.empty((4, len(time), arm.dof))
    demonstration, falling_back = np.zeros(len(time), int), np.zeros(len(time), bool)
    random = np.random.default_rng(world.seed)
    plant = Plant(arm.with_mass_scale(world.mass_scale), q, v)
    plant.command(plant.arm.gravity(plant.position))
    on_the_way = deque([plant.torque] * world.delay)
    controller.reset(0.0, q, v)
    for row, now in enumerate(progress_bar("Simulating", " ticks", over=time.tolist())):
        position[row], velocity[row] = q, v = plant.position, plant.velocity
        if not math.isfinite(sum(v.tolist())):
            raise ArmLearningError(f"the simulation blew up at {now:.3f} s; try a higher rate")
        if world.velocity_noise:
            v = v + world.velocity_noise * random.standard_normal(arm.dof)
        if not (row and world.loss and random.random() < world.loss):
            command = controller.tick(now, q, v)
        on_the_way.append(command)
        plant.command(on_the_way.popleft())
        torque[row], disturbance[row] = plant.torque, controller.disturbance
        demonstration[row], falling_back[row] = controller.demonstration, controller.falling_back
        plant.step(period)
    states = (position, velocity, torque, disturbance)
    return Run(time, *states, demonstration, falling_back, controller.reference)


@dataclass(frozen=True, eq=False)
class Tracked:
    """A run of the controller on the simulated arm."""

    task: Task
    motion: Motion

    @property
    def errors(self) -> Array:
        """Position minus reference, (N, n)."""
        return self.motion.position - self.task.reference.at(self.motion.time)[0]

    @property
    def passed_limits(self) -> list[str]:
        """A phrase for each position or speed limit that the arm passed, with its worst moment."""
        arm, motion, phrases = self.task.arm, self.motion, []
        assert motion.velocity is not None
        speed = np.abs(motion.velocity)
        for quantity, values, excess in (
            ("lower position", motion.position, arm.lower_limit - motion.position),
            ("upper position", motion.position, motion.position - arm.upper_limit),
            ("speed", speed, speed / arm.velocity_limit - 1),
        ):
            for joint in np.flatnonzero(excess.max(axis=0) > TOLERANCE):
                row = excess[:, joint].argmax()
                phrases.append(
                    f"the {quantity} limit of '{arm.joints[joint]}' "
                    f"({values[row, joint]:.4g} at {motion.time[row]:.3g} s)"
                )
        return phrases


def track(
    what: Task | Place | Plan,
    start: Numbers | None = None,
    duration: float | str | None = None,
    *,
    rate: float = 500.0,
) -> Tracked:
    """Simulate the controller from time 0, on a task's reference or on a plan.

    Args:
        start: (n,) joint positions, or (2n,) with velocities. By default on the reference.
        duration: Seconds. By default until the reference ends, or for one period of it.
        rate: The controller's ticks per second.
    """
    task = tracking_task(what, "plan.csv") if isinstance(what, Plan) else as_task(what)
    reference = task.reference
    q, v = reference.at(0.0)[:2] if start is None else parse_start(start, task.arm)
    if duration is None and not (duration := reference.end or reference.period):
        raise InputError("duration: the reference has no end and no period; give the seconds")
    run = Tracked(task, simulate(task, q, v, parse_duration(duration), rate))
    if passed := run.passed_limits:
        logging.getLogger(__name__).warning("The arm passed %s.", " and ".join(passed))
    return run


@saving.save.register
def _save(run: Tracked, path: Place) -> None:
    write_motion(path, run.motion, run.task.arm.joints)

"""Identifying an arm from logs, planning the motion for such a log, and saving what was found."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from arm_core import inputs
from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.files import Place
from arm_core.identification import torque_model
from arm_core.identification.bodies import corrected_urdf
from arm_core.identification.fit import Fit, fit_arm
from arm_core.identification.regression import Log
from arm_core.identification.torque_model import Kinematics, Smoothed
from arm_core.model import batch
from arm_core.model.motion import Motion, checked_motion
from arm_core.model.task import LONGEST_LAG, Task
from arm_core.optimal.planner import Plan, plan_bounds
from arm_core.recordings.recording import Range, read_stretches
from arm_core.task_file import as_task
from arm_learning import saving
from arm_learning.recorded_tasks import task_for_recordings
from arm_learning.report import words
from arm_learning.report.page import Link, Verdict, unit
from arm_learning.results.result import NotIdentifiedError
from arm_learning.values import Numbers, parse_start

EFFORTS = ("torque", "current")
UNCERTAINTY = "uncertainty.json"
# A shorter stretch, in seconds or in rows, is all edge to the filters.
SHORTEST_STRETCH, FEWEST_ROWS = 1.0, 20
# The share of the held-out torque's variation that a model may leave unexplained.
POOR_FIT = 0.25


@dataclass(frozen=True, eq=False)
class Identified:
    """An arm's dynamics, as its logs show them.

    Attributes:
        task: What was asked, with the arm of the URDF.
        fit: The parameters, their uncertainty, and the torques on held-out time.
        notes: What the readers had to say about the logs.
        sources: The files that it came from, which saving it must not replace.
    """

    task: Task
    fit: Fit
    notes: Sequence[str] = ()
    sources: Sequence[Path] = ()

    def torque(self, motion: Motion) -> Array:
        """(N, n): the torque in N·m that the motion would take, as a log would show it.

        It is computed from the positions. Divide by `gains` for a motor current.
        """
        checked_motion(motion, self.task.arm.dof)
        cutoff = torque_model.MARGIN * torque_model.bandwidth(motion)
        path = Smoothed(motion.time, motion.position, cutoff)
        return self.fit.model.torque(Kinematics.along(path, motion.time - self.fit.model.lag))

    @property
    def gains(self) -> Array:
        """(n,) N·m for each unit of the logged effort; 1 where that is a torque."""
        return self.fit.model.gains

    @property
    def errors(self) -> dict[str, Array]:
        """Each joint's RMS torque error in N·m on held-out time: `identified`, and the `urdf`'s."""
        measured, predicted, nominal = self._held_out()
        models = {"identified": predicted, "urdf": nominal}
        return {name: np.sqrt(np.mean((measured - u) ** 2, axis=0)) for name, u in models.items()}

    @property
    def status(self) -> str:
        """`identified`, or `poor_fit` if no arm like the URDF's takes these torques."""
        logged = self.fit.variation
        missed = np.linalg.norm(self.errors["identified"]) > POOR_FIT * np.linalg.norm(logged)
        return "poor_fit" if missed or self.fit.implausible else "identified"

    @property
    def reason(self) -> str:
        """The verdict in a sentence."""
        if self.status == "poor_fit":
            return (
                "No arm like the URDF's takes these efforts. Check that they are the joints' whole "
                "torques, gravity included, that the URDF's root stands as the arm's base does, "
                "and that nothing touched the arm."
            )
        ours, nominal = (np.sqrt(np.mean(error**2)) for error in self.errors.values())
        return (
            f"On time that was held out, the identified arm's torque is off by {ours:.3g} N·m, "
            f"where the URDF's is off by {nominal:.3g}."
        )

    @property
    def exit_status(self) -> int:
        """What the command returns."""
        return 0 if self.status == "identified" else NotIdentifiedError.exit_status

    def summary(self) -> dict[str, Any]:
        """The content of result.json."""
        fit, joints = self.fit, self.task.arm.joints

        def by_joint(values: Array) -> dict[str, float]:
            return dict(zip(joints, values.tolist(), strict=True))

        return {
            "status": self.status,
            "reason": self.reason,
            "joints": joints,
            "held_out_error": {name: by_joint(error) for name, error in self.errors.items()},
            "written_error": fit.written_error,
            "effort": EFFORTS[fit.currents],
            "gains": by_joint(self.gains),
            "gain_deviations": by_joint(self.gains * fit.gain_deviations),
            "payload": dict(zip(("mass", "deviation"), fit.payload, strict=True)),
            "lag": fit.model.lag,
            "velocity_lag": fit.velocity_lag,
            "parameters": {name: entry._asdict() for name, entry in fit.parameters.items()},
            "undetermined": fit.undetermined,
            "notes": self.notes,
        }

    def _held_out(self) -> list[Array]:
        parts = [(part.measured, part.predicted, part.nominal) for part in self.fit.held_out]
        return [np.concatenate(column) for column in zip(*parts, strict=True)]


def identify(
    task: Task | Place,
    logs: Place | Iterable[Place | Motion],
    *,
    effort: str | None = None,
    loaded: Iterable[Place | Motion] = (),
    payload: float | str | None = None,
    topic: str | None = None,
    ranges: Sequence[Range] | None = None,
) -> Identified:
    """Fit the arm's inertias, rotor inertia, friction, offsets and payload, with the URDF as prior.

    Args:
        task: Only its robot is used.
        logs: Bags, CSV files or motions in memory, with positions and efforts.
        effort: `torque` or `current`. By default its unit or its size tells, or else you are asked.
        loaded: Further logs, in which the arm carried a weighed payload. They fix the gains.
        payload: That payload's mass in kg.
        topic: A bag's topic, where several would do.
        ranges: The (start, end) seconds to use of each file; by default all.
    """
    groups = [[logs] if isinstance(logs, Place) else list(logs), list(loaded)]
    paths = [Path(item) for group in groups for item in group if isinstance(item, Place)]
    given, task = task, task_for_recordings(task, paths, topic)
    if not groups[0]:
        raise InputError("there is nothing to identify from; give at least one log")
    if bool(groups[1]) != (payload is not None):
        raise InputError("give the logs with a weighed payload and its mass together")
    with inputs.within("payload"):
        weighed = 0.0 if payload is None else inputs.bounded(payload, 1e-3, 1e4)
    currents = None if effort is None else inputs.choice(effort, "effort", EFFORTS) == "current"
    notes: list[str] = []
    stretches, removed = [], 0.0
    for carrying, group in enumerate(groups):
        motions = [checked_motion(m, task.arm.dof) for m in group if isinstance(m, Motion)]
        if files := [item for item in group if isinstance(item, Place)]:
            read = read_stretches(files, task, topic, ranges)
            motions, notes = motions + read.motions, notes + read.notes
            removed = task.velocity_lag * read.ticks
            currents = True if currents is None and read.currents else currents
        stretches += [Log(motion, bool(carrying)) for motion in motions if _is_usable(motion)]
    sources = [Path(item).absolute() for item in (given, *paths) if isinstance(item, Place)]
    fit = fit_arm(task.arm, stretches, currents, weighed)
    if fit.velocity_lag is not None:
        fit = replace(fit, velocity_lag=fit.velocity_lag + removed)
    return Identified(task, fit, notes, [*sources, *filter(None, [task.arm.source])])


def excite(
    task: Task | Place, start: Numbers, duration: float | str = 20.0, headroom: float | str = 0.4
) -> Plan:
    """A motion to log for `identify`, within the arm's limits and clear of the task's obstacles.

    Args:
        start: (n,) the pose in rad or m around which it moves, and where it starts and ends.
        duration: Seconds.
        headroom: The share of each limit to leave unused, since the URDF is not yet to be trusted.
    """
    import arm_learning.planning  # noqa: F401  (lets `save` write a plan)
    from arm_core.identification.excitation import excitation
    from arm_core.model.scene import scene_of

    task = as_task(task)
    arm = task.arm
    q, v = parse_start(start, arm)
    if v.any():
        raise InputError("start: the motion starts at rest; give positions alone")
    with inputs.within("duration"):
        duration = inputs.bounded(duration, 5, 600)
    with inputs.within("headroom"):
        bounds = plan_bounds(arm, np.append(q, v), inputs.bounded(headroom, 0, 0.9))
    path = excitation(arm, q, duration, bounds, scene_of(task))
    effort = batch.torques(arm, *path.at(path.time + (path.time[1] - path.time[0]) / 2))
    effort[-1] = np.nan
    return Plan(task, Motion(path.time, path.position, path.velocity, effort), np.nan, (), q)


def _is_usable(motion: Motion) -> bool:
    if motion.effort is None or not np.isfinite(motion.effort[:-1]).all():
        raise InputError(
            f"{motion.label or 'a motion'}: it has no effort for every joint, and identifying "
            "needs torques or motor currents; log the driver's `effort`"
        )
    return len(motion.time) >= FEWEST_ROWS and float(np.ptp(motion.time)) >= SHORTEST_STRETCH


def terminal_text(result: Identified, folder: Path) -> str:
    """What the command prints of a result that it saved in `folder`."""
    fit, arm, errors = result.fit, result.fit.arm, result.errors
    force, inertia = (unit(arm.prismatic, *both) for both in (("N·m", "N"), ("kg·m²", "kg")))
    columns = {
        f"error, {force}": errors["identified"],
        "URDF's error": errors["urdf"],
        f"rotor, {inertia}": arm.rotor_inertia,
        "damping": arm.damping,
        f"friction, {force}": arm.dry_friction,
        **({f"{force} per unit": result.gains} if fit.currents else {}),
    }
    cells = zip(arm.joints, *columns.values(), strict=True)
    table = words.columns(["joint", *columns], [[j, *map("{:.3g}".format, r)] for j, *r in cells])
    return f"{table}\n\n{words.verdict_text(_verdict(result, folder), folder)}"


def _verdict(result: Identified, folder: Path) -> Verdict:
    fit, about = result.fit, words.subject("Identified dynamics", result.task.arm)
    if result.status != "identified":
        sentence, _, advice = result.reason.partition(" Check")
        return Verdict(result.status, about, sentence, remarks=[f"Check{advice}"])
    remarks: list[str | Link] = ["The payload is {:.2f} ± {:.2f} kg.".format(*fit.payload)]
    if fit.written_error is not None:
        error = np.sqrt(np.mean(fit.written_error**2))
        remarks.append(
            f"With only the friction that a URDF can state, and no offsets, it is {error:.3g}."
        )
        remarks.reverse()
    if fit.currents:
        remarks.append(
            "The effort was taken as a motor current. Its gains, and so all masses, are known "
            f"to {fit.gain_deviations.min():.0%} at best; see --loaded."
        )
    left = f"{len(fit.undetermined)} of {len(fit.parameters)}"
    remarks.append(Link(f"The logs leave {left} parameters undetermined.", "parameters"))
    if guessed := np.array(fit.arm.joints)[~fit.known_rotors].tolist():
        remarks.append(f"They do not show the rotor inertia of {', '.join(guessed)}.")
    typed = words.command("learn", folder / "task.yaml", "recording.csv")
    purpose = "Use its task from now on, as in"
    return Verdict(result.status, about, result.reason, purpose, typed, remarks)


@saving.save.register
def _save(result: Identified, path: Place) -> Path:
    from arm_learning.report.identification import report_html

    folder, task, extra = Path(path), result.task, {}
    if good := result.status == "identified":
        arm = result.fit.arm
        extra[saving.ROBOT] = corrected_urdf(arm, folder)
        extra[UNCERTAINTY] = result.fit.uncertainty.dumps(arm)
        rotors = np.where(result.fit.known_rotors, arm.rotor_inertia, task.stated_rotor_inertia)
        task = replace(task, arm=arm).with_entries(
            robot=folder.resolve() / saving.ROBOT,
            xacro_args=None,
            rotor_inertia=[None if np.isnan(value) else value for value in rotors.tolist()],
            friction_velocity=arm.friction_velocity,
            model_uncertainty=folder.resolve() / UNCERTAINTY,
        )
        if (lag := result.fit.velocity_lag) is not None:  # a longer one is no driver's filter
            task = task.with_entries(
                velocity_lag=round(lag, 4) if 1e-4 < lag < LONGEST_LAG else None
            )
    remark = f"{'Identified by arm-learning' if good else 'The arm is unchanged'}. {result.reason}"
    return saving.write_folder(
        folder,
        result.summary(),
        task,
        remark,
        report_html(
            _verdict(result, Path()), result.summary(), result.fit.held_out, task.arm.prismatic
        ),
        good=good,
        inputs=result.sources,
        extra=extra,
    )

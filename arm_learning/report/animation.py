"""The data behind the animation, and behind the charts of errors and torques."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from arm_core.arrays import Array
from arm_core.model import batch
from arm_core.model.arm import Arm
from arm_core.model.motion import Motion
from arm_learning.report.page import (
    Figure,
    chart,
    joint_lines,
    keep_peaks,
    resample,
    rounded,
    spread,
    unit,
)
from arm_learning.report.skeleton import Skeleton

MOST_CLIPS = 12
FRAME_RATE = 20
MOST_POINTS = 20_000  # of the skeleton, over all frames of all clips
CHART_VALUES = 24_000  # in one kind of chart, over all clips


def animation(arm: Arm, motions: Sequence[Motion], worst: Sequence[int]) -> dict[str, Any]:
    """The skeleton, and a clip for each of a few motions. Those with a `reference` show it.

    Args:
        worst: The motions that come first, whichever else are left out.
    """
    skeleton = Skeleton(arm)
    order = [*worst[: MOST_CLIPS // 2], *spread(len(motions), MOST_CLIPS).tolist()]
    chosen = [motions[index] for index in dict.fromkeys(order)][:MOST_CLIPS]
    clips = [_clip(skeleton, motion, len(chosen)) for motion in chosen]
    positions = [resample(motion.position, 20) for motion in chosen] or [np.zeros((1, arm.dof))]
    poses = skeleton.poses(np.concatenate(positions))
    figure = {"bones": skeleton.bones, "tips": skeleton.tips, "reach": float(np.abs(poses).max())}
    return {"skeleton": {**figure, **skeleton.view(poses)}, "clips": clips, "motions": len(motions)}


def _clip(skeleton: Skeleton, motion: Motion, clips: int) -> dict[str, Any]:
    arm = skeleton.arm
    longest = MOST_POINTS / (clips * (len(skeleton.bones) + 1) * FRAME_RATE)
    rows = max(int(np.searchsorted(motion.time, motion.time[0] + longest, side="right")), 2)
    time, position = motion.time[:rows], motion.position[:rows]
    duration = time[-1] - time[0]
    frames = int(duration * FRAME_RATE) + 2
    values = min(CHART_VALUES // (clips * arm.dof), 1200)
    cut = f" (the first {duration:.3g} s)" if rows < len(motion.time) else ""
    clip = {
        "label": motion.label + cut,
        "cut": bool(cut),
        "start": float(time[0]),
        "end": float(time[-1]),
        "arm": rounded(skeleton.poses(resample(position, frames))),
    }
    ends, angle = (time[0], time[-1]), unit(arm.prismatic, "rad", "m")
    if motion.reference is None:
        clip["errors"] = _chart(arm, "Position", angle, ends, keep_peaks(position, values))
    else:
        wanted = motion.reference.at(time)[0]
        clip["reference"] = rounded(skeleton.poses(resample(wanted, frames)))
        errors = keep_peaks(position - wanted, values)
        clip["errors"] = _chart(arm, "Position minus reference", angle, ends, errors, stretch=True)
    title, effort = "Torque", motion.effort
    if effort is None:
        title = "Torque, not recorded: estimated from the positions"
        effort = _torques(arm, resample(position, frames), duration)
    effort = keep_peaks(effort[:rows], values)
    clip["torques"] = _chart(arm, title, unit(arm.prismatic, "N·m", "N"), ends, effort)
    return clip


def _chart(
    arm: Arm, title: str, units: str, ends: Any, rows: Array, stretch: bool = False
) -> Figure:
    """With `stretch`, a large start does not hide the small errors after it."""
    size = np.abs(rows).max(axis=1)
    usual = float(np.quantile(size, 0.85)) if stretch else np.inf
    if not 1e-4 * size.max() < usual < size.max() / 15:
        return chart(title, units, joint_lines(arm.joints, ends, rows))
    series = joint_lines(arm.joints, ends, rows, digits=5)
    return chart(f"{title}, stretched near zero", units, series, knee=usual / 2)


def _torques(arm: Arm, position: Array, duration: float) -> Array:
    step = duration / (len(position) - 1)
    velocity = np.gradient(position, step, axis=0)
    return batch.torques(arm, position, velocity, np.gradient(velocity, step, axis=0))

"""The data behind the animation, and behind the charts of errors and torques."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from arm_core.arrays import Array
from arm_core.model import batch
from arm_core.model.arm import Arm
from arm_core.model.motion import Motion
from arm_learning.report.skeleton import Skeleton
from arm_learning.report.thinning import keep_peaks, resample, rounded, spread

MOST_CLIPS = 12
FRAME_RATE = 20
MOST_POINTS = 20_000  # of the skeleton, over all frames of all clips
CHART_VALUES = 24_000  # in one kind of chart, over all clips


def animation(arm: Arm, motions: Sequence[Motion]) -> dict[str, Any]:
    """The skeleton, and a clip for each of a few motions. Those with a `reference` show it."""
    skeleton = Skeleton(arm)
    chosen = [motions[index] for index in spread(len(motions), MOST_CLIPS)]
    clips = [_clip(skeleton, motion, len(chosen)) for motion in chosen]
    positions = [resample(motion.position, 20) for motion in chosen] or [np.zeros((1, arm.dof))]
    poses = skeleton.poses(np.concatenate(positions))
    figure = {"bones": skeleton.bones, "tips": skeleton.tips, "reach": float(np.abs(poses).max())}
    return {"skeleton": {**figure, **skeleton.view(poses)}, "clips": clips}


def unit(arm: Arm, turning: str, sliding: str) -> str:
    """The unit of a quantity that the arm's joints have, of either kind or of both."""
    return " or ".join(dict.fromkeys(sliding if slides else turning for slides in arm.prismatic))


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
    if motion.reference is None:
        clip["errors"] = _chart(f"Position ({unit(arm, 'rad', 'm')})", position, values)
    else:
        wanted = motion.reference.at(time)[0]
        clip["reference"] = rounded(skeleton.poses(resample(wanted, frames)))
        title = f"Position minus reference ({unit(arm, 'rad', 'm')})"
        clip["errors"] = _chart(title, position - wanted, values, may_stretch=True)
    title = f"Torque ({unit(arm, 'N·m', 'N')})"
    if motion.effort is None:
        title += ", not recorded: estimated from the positions"
        clip["torques"] = _chart(title, _torques(arm, resample(position, frames), duration), values)
    else:
        clip["torques"] = _chart(title, motion.effort[:rows], values)
    return clip


def _chart(title: str, rows: Array, values: int, may_stretch: bool = False) -> dict[str, Any]:
    size = np.abs(rows).max(axis=1)
    usual = float(np.quantile(size, 0.85)) if may_stretch else np.inf
    stretched = 1e-4 * size.max() < usual < size.max() / 15
    return {
        "title": title + (", stretched near zero" if stretched else ""),
        "rows": rounded(keep_peaks(rows, values).T, 5 if stretched else 4),
        "knee": usual / 2 if stretched else None,
    }


def _torques(arm: Arm, position: Array, duration: float) -> Array:
    step = duration / (len(position) - 1)
    velocity = np.gradient(position, step, axis=0)
    return batch.torques(arm, position, velocity, np.gradient(velocity, step, axis=0))

"""Whether recorded effort is joint torque."""

from collections.abc import Sequence

import numpy as np

from arm_core.arrays import Mask
from arm_core.model.arm import Arm
from arm_core.recordings.cleaning.channels import drop_channel
from arm_core.recordings.cleaning.delay import advanced, effort_delay
from arm_core.recordings.cleaning.signals import rms
from arm_core.recordings.cleaning.torques import Comparison, compare
from arm_core.recordings.joint_log import JointLog
from arm_core.recordings.notes import Notes

# Misses, as shares of the needed torque: none to speak of, worth a note, and beyond any model.
SMALL_MISS, NOTABLE_MISS, HUGE_MISS = 0.03, 0.15, 0.6
# A cause explains a miss if it leaves less than this share of it.
EXPLAINED = 0.3
EXACT = 0.005
# A factor inside these bounds may as well be a wrong mass. Fitting without the effort would then
# hide the fault and give wrong weights, so the effort stays and the fit shows the misfit.
PLAUSIBLE_FACTORS = (0.3, 3.3)
# Wrong masses rarely give neighbouring joints factors further apart than this.
PLAUSIBLE_SPREAD = 2.2


def checked_effort(
    logs: Sequence[JointLog], sample: Sequence[JointLog], arm: Arm, notes: Notes
) -> list[JointLog]:
    """The logs with their effort on the right rows, or without it if it is no joint torque.

    Args:
        sample: The parts of `logs` to judge by.
    """
    if (comparison := compare(sample, arm)) is None:
        return list(logs)
    if cause := _fault(comparison, arm):
        notes.add(f"the effort {cause}; it is not used")
        return drop_channel(logs, "effort")
    if delay := effort_delay(sample, arm):
        notes.add(
            "each effort is that of the step before its row, and was moved up by one row"
            if delay == 1
            else "the torque changes between rows, so each step's mean was interpolated"
        )
        return [advanced(log, delay) for log in logs]
    if (miss := comparison.miss(comparison.needed)) > NOTABLE_MISS:
        notes.add(
            f"the effort is {miss:.0%} off the torque that the URDF's dynamics need; check the "
            "masses and friction, or, if it is motor current, learn with --no-effort"
        )
    return list(logs)


def _fault(torques: Comparison, arm: Arm) -> str | None:
    size = rms(torques.needed)
    loaded = size > np.maximum(4 * torques.noise, max(0.02 * size.max(), 1e-6))
    silent = ~torques.recorded.any(axis=0)
    if silent.all() and size.any():
        return "is zero throughout"
    if (silent & loaded).any():
        return f"of joint '{arm.joints[np.argmax(silent & loaded)]}' is zero throughout"
    if loaded.any() and torques.miss(torques.needed) > SMALL_MISS:
        return _cause(torques, loaded)
    return None


def _cause(torques: Comparison, loaded: Mask) -> str | None:
    """What the effort is instead of joint torque, judged by the `loaded` joints."""
    recorded, needed = torques.recorded, torques.needed
    miss = torques.miss(needed)
    weightless = needed - torques.gravity
    scaled = np.where(loaded, torques.factors, 1.0) * needed
    rivals = np.linalg.norm(recorded - weightless) <= 2 * np.linalg.norm(recorded - scaled)
    if torques.miss(weightless) < EXPLAINED * miss and rivals:
        return "lacks the torque against gravity, as on robots that add it by themselves"

    factors = torques.factors[loaded]
    implausible = factors.min() < PLAUSIBLE_FACTORS[0] or factors.max() > PLAUSIBLE_FACTORS[1]
    spread = factors.max() > PLAUSIBLE_SPREAD * factors.min()
    # Wrong masses change the torque's shape too, so only a factor that leaves nothing counts.
    rescaled = torques.divided(np.where(loaded & (torques.factors != 0), torques.factors, 1.0))
    if (implausible or spread) and rescaled.miss(needed, joints=loaded) < EXACT:
        listed = ", ".join(f"{factor:.3g}" for factor in factors)
        return f"is the needed torque times {listed}, like a motor current or another unit"

    aligned = np.sum(recorded * needed) >= 0.5 * np.linalg.norm(recorded) * np.linalg.norm(needed)
    if miss > HUGE_MISS and not aligned:
        return "bears no relation to the torque that the URDF's dynamics need"
    return None

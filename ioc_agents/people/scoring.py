"""How well a primitive predicts a demonstration that it has not seen."""

from dataclasses import dataclass

import numpy as np

from arm_core.arrays import Array
from arm_core.model.kinematics import link_positions
from arm_core.model.primitive import INNER, Primitive


@dataclass(frozen=True)
class Score:
    """Each demonstration, predicted from the others and from its own start, goal and duration.

    Errors are RMS at equal phase, pauses left out, and then means over the demonstrations.

    Attributes:
        error: Of a joint, in rad or m.
        mean_error: The same for replaying the others' mean.
        tool_error: Of the tool's position, in m.
        tool_mean_error: The same for replaying the others' mean.
        coverage: The share that lay in the 95% band; None from two demonstrations.
    """

    error: float
    mean_error: float
    tool_error: float
    tool_mean_error: float
    coverage: float | None


def held_out_errors(primitive: Primitive, curve: Array, mean: Array) -> Array:
    """A `Score`'s five numbers for one (N, n) curve at even phases, and the others' mean."""
    predicted = primitive.predict(curve[0], curve[-1], np.linspace(0, 1, len(curve)))
    motions = curve, predicted.position, mean
    tool, *others = (link_positions(primitive.arm, None, q[1::2]) for q in motions)
    inside = 0.0
    if predicted.lower is not None and predicted.upper is not None:
        inside = float(np.mean(((predicted.lower <= curve) & (curve <= predicted.upper))[INNER]))
    joints = [np.mean((q - curve) ** 2) for q in (predicted.position, mean)]
    at_tool = [np.sum((path - tool) ** 2, axis=1).mean() for path in others]
    return np.append(np.sqrt([*joints, *at_tool]), inside)

"""Segments as finite floats, for a message."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from arm_core.arrays import Array
from arm_core.recordings.tracking import LoggedReference
from ioc_agents.segments import Segment

_NAN, _INFINITY = 1e300, 2e300  # stand-ins, since a message must be finite
_ARRAYS = ("time", "measured", "completed", "noise", "ramp", "limits")


def pack_segments(segments: Sequence[Segment]) -> Array:
    """Each segment's length, and then its fields. Its reference is sampled at every half step."""
    parts = [np.empty(0)]
    for segment in segments:
        packed = np.zeros(1, _layout(segment.length, segment.ramp.shape[1]))
        for name in (*_ARRAYS, "length", "motion", "step", "saturated"):
            packed[name] = getattr(segment, name)
        if segment.reference:
            packed["has_reference"] = True
            packed["reference"] = segment.reference.at(_half_steps(segment.time))
        parts.append(packed.view(float))
    return np.nan_to_num(np.concatenate(parts), nan=_NAN, posinf=_INFINITY, neginf=-_INFINITY)


def unpack_segments(values: Array, joints: int) -> list[Segment] | None:
    """The segments, or None if the sizes do not add up."""
    special = [values == _NAN, values == _INFINITY, values == -_INFINITY]
    rest, segments = np.select(special, [np.nan, np.inf, -np.inf], values), []
    while len(rest):
        if not 1 <= rest[0] <= len(rest):
            return None
        layout = _layout(int(rest[0]), joints)
        if (size := layout.itemsize // 8) > len(rest):
            return None
        packed, rest = rest[:size].view(layout)[0], rest[size:]
        reference = LoggedReference(_half_steps(packed["time"]), *packed["reference"])
        segments.append(
            Segment(
                label="",
                motion=int(packed["motion"]),
                reference=reference if packed["has_reference"] else None,
                step=float(packed["step"]),
                saturated=packed["saturated"] != 0,
                **{name: packed[name] for name in _ARRAYS},
            )
        )
    return segments


def _layout(length: int, joints: int) -> np.dtype[Any]:
    shapes = {
        "length": (),
        "motion": (),
        "step": (),
        "has_reference": (),
        "reference": (3, 2 * length + 1, joints),
        "time": (length + 1,),
        "measured": (length + 1, 3 * joints),
        "completed": (length + 1, 3 * joints),
        "noise": (3 * joints,),
        "ramp": (length, joints),
        "saturated": (length, joints),
        "limits": (2, joints),
    }
    return np.dtype([(name, float, shape) for name, shape in shapes.items()])


def _half_steps(time: Array) -> Array:
    return np.linspace(time[0], time[-1], 2 * len(time) - 1)

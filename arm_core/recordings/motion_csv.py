"""Writing a motion as CSV."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from arm_core.files import refuse_to_overwrite_recording, write_files
from arm_core.model.motion import CHANNELS, Motion

# A spreadsheet runs a cell that starts like this as a formula, unless an apostrophe comes first.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def write_motion(path: str | Path, motion: Motion, joints: Sequence[str]) -> None:
    """Write a new file, whole or not at all, with digits enough to read back every bit."""
    refuse_to_overwrite_recording(path)
    header, columns = ["time"], [motion.time]
    for channel in CHANNELS:
        if (values := getattr(motion, channel)) is not None:
            header += [f"{_as_text(joint)}/{channel}" for joint in joints]
            columns.append(values)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(header)
    np.savetxt(text, np.column_stack(columns), fmt="%.17g", delimiter=",")
    write_files({Path(path): text.getvalue()})


def _as_text(name: str) -> str:
    return f"'{name}" if name.startswith(FORMULA_STARTS) else name

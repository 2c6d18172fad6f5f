"""The lines that a view draws: the arm as a stick figure, and the paths of its tool."""

from collections.abc import Iterable

import numpy as np

from arm_core.arrays import Array
from arm_core.model.references import Reference
from arm_core.model.task import Task
from arm_learning.report.skeleton import Skeleton

# Red, green and blue of each kind of line, and of obstacles.
COLOURS = {
    "arm": (42, 111, 219),
    "reference": (232, 131, 12),
    "demonstrations": (46, 160, 67),
    "trail": (150, 150, 150),
    "obstacles": (200, 60, 60),
}
POINTS = 300  # of a path
FLOOR_SIZE = (4.0, 4.0, 0.002)  # m: a floor is drawn as this box


class Sketch:
    """Line segments (N, 2, 3), in metres in the frame of the URDF's root."""

    def __init__(self, task: Task) -> None:
        self._task, self._skeleton = task, Skeleton(task.arm)

    def arm(self, q: Array) -> Array:
        """The links at the pose (n,)."""
        return self._skeleton.poses(q[None])[0][np.array(self._skeleton.bones)]

    def paths(self, motions: Iterable[Array]) -> Array:
        """The tool's path along each motion's positions (N, n)."""
        segments = [np.empty((0, 2, 3))]
        for positions in motions:
            rows = np.linspace(0, len(positions) - 1, min(len(positions), POINTS)).astype(int)
            tip = self._skeleton.poses(positions[rows])[:, self._skeleton.tips[0]]
            segments.append(np.stack([tip[:-1], tip[1:]], axis=1))
        return np.concatenate(segments)

    def reference(self, reference: Reference | None = None) -> Array:
        """A reference's path; by default the task's, or its learned motion. A goal is a pose."""
        if not reference and (primitive := self._task.primitive):
            return self.paths([primitive.basis(np.linspace(0, 1, POINTS)) @ primitive.mean])
        if not (reference := reference or next(iter(self._task.references), None)):
            return self.paths([])
        positions = reference.at(reference.survey_times(POINTS))[0]
        return (
            self.paths([positions]) if np.ptp(positions, axis=0).any() else self.arm(positions[0])
        )

"""A stick figure of any arm, from Pinocchio's frames, and the side to look at it from."""

import numpy as np
import pinocchio as pin

from arm_core.arrays import Array
from arm_core.model.arm import Arm

SHORTEST_TIP = 0.02  # m


class Skeleton:
    """The base, each joint, and a tip beyond each last joint.

    Attributes:
        bones: Pairs of indices of points that a link joins.
        tips: The indices of the tips.
    """

    def __init__(self, arm: Arm) -> None:
        self.arm = arm
        parents = list(arm.model.parents)
        joints = range(1, len(parents))
        self._ends = {joint: self._tip(joint) for joint in joints if joint not in parents}
        self.tips = list(range(len(parents), len(parents) + len(self._ends)))
        self.bones = [(parents[joint], joint) for joint in joints]
        self.bones += zip(self._ends, self.tips, strict=True)

    def poses(self, positions: Array) -> Array:
        """The points (N, points, 3), in metres, for rows of joint positions."""
        model, data = self.arm.model, self.arm.data
        poses = []
        for q in positions:
            pin.forwardKinematics(model, data, self.arm.configuration(q))
            placements = data.oMi.tolist()
            tips = [placements[joint].act(offset) for joint, offset in self._ends.items()]
            poses.append(np.array([placement.translation for placement in placements] + tips))
        return np.array(poses)

    def view(self, poses: Array) -> dict[str, float | bool]:
        """The camera's yaw and pitch: square on to a planar arm, else from beside and above."""
        any_pose = np.sin(1.0 + np.arange(self.arm.dof))
        motions = pin.computeJointJacobians(
            self.arm.model, self.arm.data, self.arm.configuration(any_pose)
        ).reshape(6, -1)
        slides, turns = motions[:3], motions[3:]
        normal = turns[:, np.argmax(np.linalg.norm(turns, axis=0))]
        off_plane = np.abs(np.cross(normal, turns.T)).max() + np.abs(normal @ slides).max()
        if normal.any() and off_plane < 1e-6:
            x, y, z = normal if normal @ [0.1, -1, 10] > 0 else -normal
            yaw = np.arctan2(y, x) if z < 0.999 else -np.pi / 2
            return {"planar": True, "yaw": float(yaw), "pitch": float(np.arcsin(min(z, 1.0)))}
        x, y, _ = poses.mean(axis=(0, 1))
        return {"planar": False, "yaw": float(np.arctan2(y, x) - 1.1), "pitch": 0.35}

    def _tip(self, joint: int) -> Array:
        """The link's farthest frame; or, if it has none, twice as far as its centre of mass."""
        model = self.arm.model
        offsets = [f.placement.translation.copy() for f in model.frames if f.parentJoint == joint]
        farthest: Array = max(offsets, key=lambda offset: offset @ offset)
        if np.linalg.norm(farthest) >= SHORTEST_TIP:
            return farthest
        return np.array(2 * model.inertias[joint].lever)

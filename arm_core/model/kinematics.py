"""Where a link is, and which joint positions put it somewhere."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pinocchio as pin

from arm_core import inputs
from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.model import batch
from arm_core.model.arm import Arm
from arm_core.model.limits import Bounds
from arm_core.model.scene import Scene, random_poses

RESTARTS = 40
LEVER = 0.1  # metres of position error that weigh as much as a radian of orientation error
REACHED = 2e-4  # metres; an arm with few joints cannot meet rounded numbers exactly
_TOOL_NAMES = ("tcp", "tool0", "tool", "tip", "end_effector(_link)?", "ee(_link)?", "flange")


@dataclass(frozen=True, eq=False)
class Pose:
    """Where a link is to be, in the frame of the URDF's root.

    Attributes:
        position: (3,) metres, of the link's origin.
        rpy: (3,) its roll, pitch and yaw in radians, as in a URDF. By default it is free.
        link: By default the arm's tool.
    """

    position: Sequence[float] | Array
    rpy: Sequence[float] | Array | None = None
    link: str | None = None


def tool_link(arm: Arm) -> str:
    """The link that is named like a tool, or else the one farthest out along the arm."""
    model = arm.model
    links = [f for f in model.frames if f.type == pin.FrameType.BODY and f.parentJoint]
    links.sort(
        key=lambda f: (
            -len(model.supports[f.parentJoint]),
            -np.linalg.norm(f.placement.translation),
        )
    )
    named = (f for name in _TOOL_NAMES for f in links if re.search(f"(^|_){name}$", f.name.lower()))
    return str(next(named, links[0]).name)


def link_positions(arm: Arm, link: str | None, q: Array) -> Array:
    """(N, 3) metres: the origin of a link, by default the tool, at (N, n) poses."""
    return batch.frame_motion(arm, arm.frame_id(link or tool_link(arm)), q, 0 * q)[:, 0]


def tool_errors(arm: Arm, aims: Array) -> Callable[[Array], tuple[Array, Array]]:
    """From (N, n) poses to the tool's errors from where (N, n) `aims` put it, and their Jacobians.

    An error is (6,) in metres: of position, and of orientation times `LEVER`.
    """
    frame = arm.frame_id(tool_link(arm))
    wanted = [_placed(arm, frame, q)[0] for q in aims]

    def errors(poses: Array) -> tuple[Array, Array]:
        placed, jacobians = zip(*(_placed(arm, frame, q) for q in poses), strict=True)
        pairs = zip(placed, wanted, strict=True)
        left = [_left_to_go(now, aim.translation, aim.rotation) for now, aim in pairs]
        return -np.array(left), np.array(jacobians)

    return errors


def _placed(arm: Arm, frame: int, q: Array) -> tuple[pin.SE3, Array]:
    """A frame's placement, and its Jacobian (6, n) with turning times `LEVER`."""
    pin.computeJointJacobians(arm.model, arm.data, arm.configuration(q))
    placed = pin.updateFramePlacement(arm.model, arm.data, frame).copy()
    jacobian = pin.getFrameJacobian(arm.model, arm.data, frame, pin.LOCAL_WORLD_ALIGNED)
    jacobian = arm.generalised(jacobian.reshape(6, -1))
    jacobian[3:] *= LEVER
    return placed, jacobian


def _left_to_go(placed: pin.SE3, position: Array, rotation: Array) -> Array:
    turn = pin.log3(rotation @ placed.rotation.T)
    return np.concatenate([position - placed.translation, LEVER * turn])


def reach(scene: Scene, pose: Pose, near: Array, bounds: Bounds, scales: Array) -> Array:
    """(n,) joint positions that put a link at `pose`, within the bounds and clear of the scene.

    Args:
        near: (n,) the pose to stay near, by Σ (q − near)² / scales.
    """
    arm = scene.arm
    target = _Target(arm, pose, bounds, scales / scales.max())
    misses: list[Array] = []
    blocked: list[Array] = []
    found: list[Array] = []
    for index, first in enumerate(_first_guesses(arm, near)):
        # Pulled all the way to `near`, every restart would end in the same obstacle.
        q = target.solve(first, first if blocked else near)
        misses.append(target.error(q)[0])
        if np.linalg.norm(misses[-1]) < REACHED:
            distances = scene.distances(q)
            (found if (distances >= scene.required).all() else blocked).append(q)
        if found and (index == 0 or len(found) == 5):
            break
    if found:
        return min(found, key=lambda q: float(((q - near) ** 2 / scales).sum()))
    if blocked:
        with inputs.within(f"link '{target.link}' gets there only in collision"):
            scene.check_poses(blocked[0][None], np.zeros(1))
    miss = min(misses, key=lambda error: float(error @ error))
    turn = f" and {np.linalg.norm(miss[3:]) / LEVER:.2g} rad" if len(miss) > 3 else ""
    raise InputError(
        f"it is out of reach: within the joints' limits, link '{target.link}' stays "
        f"{np.linalg.norm(miss[:3]):.3g} m{turn} from it. Give metres in the frame of the URDF's "
        f"root{', or leave the orientation free' if turn else ''}"
    )


def _first_guesses(arm: Arm, near: Array) -> Iterator[Array]:
    """`near`, and then ever farther from it."""
    anywhere = random_poses(arm, RESTARTS, np.random.default_rng(0), near)
    for share, pose in zip(np.linspace(0, 2, RESTARTS), anywhere, strict=True):
        yield near + min(share, 1.0) * (pose - near)


class _Target:
    """Damped least squares towards one pose of one link."""

    def __init__(self, arm: Arm, pose: Pose, bounds: Bounds, scales: Array) -> None:
        self.arm, self.bounds, self.scales = arm, bounds, scales
        self.link = pose.link or tool_link(arm)
        self.frame = arm.frame_id(self.link)
        with inputs.within("position"):
            self.position = np.clip(inputs.vector(pose.position, ("x", "y", "z")), -1e9, 1e9)
        with inputs.within("rpy"):
            angles = None if pose.rpy is None else inputs.vector(pose.rpy, ("roll", "pitch", "yaw"))
        self.rotation = None if angles is None else pin.rpy.rpyToMatrix(angles)

    def error(self, q: Array) -> tuple[Array, Array]:
        """What is left to go, (3,) or (6,), and its Jacobian's negative."""
        placed, jacobian = _placed(self.arm, self.frame, q)
        if self.rotation is None:
            return self.position - placed.translation, jacobian[:3]
        return _left_to_go(placed, self.position, self.rotation), jacobian

    def solve(self, q: Array, near: Array) -> Array:
        """From q. The first steps also slide towards `near`, as far as the link does not move."""
        lower, upper = self.bounds.lower, self.bounds.upper
        q = np.clip(q, lower, upper)
        for iteration in range(40):
            error, jacobian = self.error(q)
            sliding = iteration < 12
            if error @ error < 1e-22 and not sliding:
                break
            scales, pull = self.scales, 0.5 * sliding * (near - q)
            damping = (0.1 * error @ error + 1e-10) * np.eye(len(error))
            for _ in range(2):  # again, without the joints that push against a limit
                gain = scales[:, None] * jacobian.T
                step = pull + gain @ np.linalg.solve(
                    jacobian @ gain + damping, error - jacobian @ pull
                )
                free = np.where(step > 0, q < upper, q > lower)
                if free.all():
                    break
                scales, pull = scales * free, pull * free
            q = np.clip(q + step / max(np.abs(step).max() / 0.5, 1), lower, upper)
        return q

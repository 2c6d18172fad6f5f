"""Cost features. A feature is a vector of residuals r, and its cost is Σ weight_i·r_i²."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.model import batch
from arm_core.model.arm import Arm
from arm_core.model.batch import acceleration_curvature, frame_jacobians, frame_motion


@dataclass(frozen=True, eq=False)
class Points:
    """N instants of an arm and its reference, in SI units. Every array but `time` is (N, n).

    Attributes:
        time: (N,) seconds on the reference's clock, or (1,) if it is the same for all.
    """

    position: Array
    velocity: Array
    torque: Array
    reference_position: Array
    reference_velocity: Array
    reference_acceleration: Array
    reference_torque: Array
    time: Array = field(default_factory=lambda: np.zeros(1))


FEATURES: dict[str, type["Feature"]] = {}


class Feature(ABC):
    """Subclass this with a `name` and a `residual`, and task files can use that name.

    Derivatives are with respect to [position, velocity, torque]. They come from finite differences
    unless a subclass gives them.
    """

    name: ClassVar[str]
    needs_frame: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            FEATURES[cls.name] = cls

    def __init__(self, arm: Arm, frame: str | None = None) -> None:
        if self.needs_frame and frame is None:
            raise InputError(f"feature '{self.name}' needs a link's name; add `frame: <link>`")
        if frame is not None and not self.needs_frame:
            raise InputError(f"feature '{self.name}' takes no frame; remove `frame: {frame}`")
        self.arm = arm
        self.frame = frame

    @property
    def components(self) -> tuple[str, ...]:
        """A label for each residual."""
        return self.arm.joints

    @abstractmethod
    def residual(self, points: Points) -> Array:
        """The residuals, (N, components)."""

    def jacobian(self, points: Points) -> Array:
        """∂r, (N, components, 3n), or (components, 3n) if it is the same everywhere."""
        return _differences(self.residual, points, 1e-5)

    def curvature(self, points: Points, multipliers: Array) -> Array | float:
        """Σ multiplier_i·∂²r_i, (N, 3n, 3n), for multipliers (N, components)."""
        return _differences(lambda p: (multipliers[:, None] @ self.jacobian(p))[:, 0], points, 1e-4)


def _differences(function: Callable[[Points], Array], points: Points, step: float) -> Array:
    columns = []
    for name in ("position", "velocity", "torque"):
        value = getattr(points, name)
        for shift in step * np.eye(value.shape[1]):
            up, down = (function(replace(points, **{name: value + s})) for s in (shift, -shift))
            columns.append((up - down) / (2 * step))
    return np.stack(columns, axis=-1)


class Linear(Feature):
    """One of position (block 0), velocity (1) and torque (2), less something fixed."""

    block: ClassVar[int]

    def jacobian(self, points: Points) -> Array:
        return np.eye(self.arm.dof, 3 * self.arm.dof, self.block * self.arm.dof)

    def curvature(self, points: Points, multipliers: Array) -> float:
        return 0.0


class Torque(Linear):
    """The total torque u."""

    name, block = "torque", 2

    def residual(self, points: Points) -> Array:
        return points.torque


class TorqueError(Linear):
    """μ = u − u_d."""

    name, block = "torque_error", 2

    def residual(self, points: Points) -> Array:
        return points.torque - points.reference_torque


class Position(Linear):
    """q − q_d."""

    name, block = "position", 0

    def residual(self, points: Points) -> Array:
        return points.position - points.reference_position


class Velocity(Linear):
    """v − v_d."""

    name, block = "velocity", 1

    def residual(self, points: Points) -> Array:
        return points.velocity - points.reference_velocity


class Acceleration(Feature):
    """a − a_d, where a is what the torque gives."""

    name = "acceleration"

    def residual(self, points: Points) -> Array:
        a = batch.accelerations(self.arm, points.position, points.velocity, points.torque)
        return a - points.reference_acceleration

    def jacobian(self, points: Points) -> Array:
        return batch.linearise(self.arm, points.position, points.velocity, points.torque)[1]

    def curvature(self, points: Points, multipliers: Array) -> Array:
        q, v, u = points.position, points.velocity, points.torque
        return acceleration_curvature(self.arm, q, v, u, multipliers)


class Power(Feature):
    """Each joint's mechanical power u·v, in watts."""

    name = "power"

    def residual(self, points: Points) -> Array:
        return points.torque * points.velocity

    def jacobian(self, points: Points) -> Array:
        factors = np.hstack([0 * points.position, points.torque, points.velocity])
        return np.tile(np.eye(self.arm.dof), 3) * factors[:, None]


class _OfFrame(Feature):
    """A link's origin, or its time derivative, in world axes and against the reference's."""

    needs_frame = True
    order: ClassVar[int]

    def __init__(self, arm: Arm, frame: str | None = None) -> None:
        super().__init__(arm, frame)
        self.index = arm.frame_id(str(frame))

    @property
    def components(self) -> tuple[str, ...]:
        return ("x", "y", "z")

    def residual(self, points: Points) -> Array:
        q, v = points.reference_position, points.reference_velocity
        actual = frame_motion(self.arm, self.index, points.position, points.velocity)
        return (actual - frame_motion(self.arm, self.index, q, v))[:, self.order]

    def jacobian(self, points: Points) -> Array:
        both = frame_jacobians(self.arm, self.index, points.position, points.velocity)
        return both[:, self.order]


class FramePosition(_OfFrame):
    """p(q) − p(q_d), in metres."""

    name, order = "frame_position", 0


class FrameVelocity(_OfFrame):
    """J(q)·v − J(q_d)·v_d, in m/s."""

    name, order = "frame_velocity", 1

"""Cost features. A feature is a vector of residuals r, and its cost is Σ weight_i·r_i²."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from arm_model.arm import Arm
from arm_model.arrays import Array


@dataclass(frozen=True, eq=False)
class Points:
    """N instants of an arm and its reference; every array is (N, n)."""

    position: Array
    velocity: Array
    torque: Array
    reference_position: Array
    reference_velocity: Array
    reference_acceleration: Array
    reference_torque: Array


FEATURES: dict[str, type["Feature"]] = {}


class Feature(ABC):
    """Subclass this with a `name` and a `residual`, and task files can use that name."""

    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            FEATURES[cls.name] = cls

    def __init__(self, arm: Arm, frame: str | None = None) -> None:
        self.arm = arm
        self.frame = frame

    @property
    def components(self) -> tuple[str, ...]:
        """A label for each residual."""
        return self.arm.joints

    @abstractmethod
    def residual(self, points: Points) -> Array:
        """The residuals, (N, components)."""


class Torque(Feature):
    """The total torque u."""

    name = "torque"

    def residual(self, points: Points) -> Array:
        return points.torque


class TorqueError(Feature):
    """μ = u − u_d."""

    name = "torque_error"

    def residual(self, points: Points) -> Array:
        return points.torque - points.reference_torque


class Position(Feature):
    """q − q_d."""

    name = "position"

    def residual(self, points: Points) -> Array:
        return points.position - points.reference_position


class Velocity(Feature):
    """v − v_d."""

    name = "velocity"

    def residual(self, points: Points) -> Array:
        return points.velocity - points.reference_velocity

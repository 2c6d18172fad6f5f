"""A fixed-base arm with Pinocchio dynamics: M(q)·a + h(q, v) + friction(v) = u."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pinocchio as pin

from arm_core.arrays import Array
from arm_core.errors import InputError, UnknownNameError
from arm_core.inputs import vector, within
from arm_core.model.urdf import BUILT_IN, BUILT_IN_JOINTS, build_model, read_description


class Arm:
    """Dynamics and limits, in SI units, with every vector in the order of `joints`.

    Friction is damping·v + friction·tanh(v / friction_velocity), from the URDF's <dynamics>.
    A limit that the URDF omits or sets to zero is infinite. Not safe to share between threads.

    Args:
        urdf: The description's text.
        joints: The joints that move; by default all that are movable and mimic no other.
        friction_velocity: The speed over which dry friction builds up.
        rotor_inertia: Each motor's inertia as the joint feels it, which a URDF cannot state.
        mass_scale: A factor on every link's mass and inertia, for a plant that is off its model.
    """

    def __init__(
        self,
        urdf: str,
        joints: Sequence[str] | None = None,
        friction_velocity: float = 1.0,
        rotor_inertia: Any = 0.0,
        mass_scale: float = 1.0,
    ) -> None:
        self.urdf = urdf
        self.friction_velocity = friction_velocity
        self.model, names, continuous = build_model(urdf, joints)
        model = self.model
        for i, body in enumerate(model.inertias):
            model.inertias[i] = pin.Inertia(
                mass_scale * body.mass, body.lever, mass_scale * body.inertia
            )
        self.joints = tuple(names)
        self.dof = len(names)
        self.continuous = np.array([name in continuous for name in names])
        self.prismatic = np.array(
            ["ModelP" in model.joints[model.getJointId(name)].shortname() for name in names]
        )

        order = np.array([model.joints[model.getJointId(name)].idx_v for name in names])
        same = np.array_equal(order, np.arange(self.dof))
        # Indices between our order and Pinocchio's. A slice, where they agree, costs no copy.
        self.to_model: Any = slice(None) if same else np.argsort(order)
        self.from_model: Any = slice(None) if same else order
        self._square: Any = slice(None) if same else np.ix_(order, order)

        with within("rotor_inertia"):
            self.rotor_inertia = vector(rotor_inertia, names, broadcast=True)
            if self.rotor_inertia.min() < 0:
                raise InputError("an inertia is negative; give zero or more")
        model.armature = self.rotor_inertia[self.to_model]
        self.data = model.createData()

        unlimited = model.lowerPositionLimit[order] >= model.upperPositionLimit[order]
        self.lower_limit: Array = np.where(unlimited, -np.inf, model.lowerPositionLimit[order])
        self.upper_limit: Array = np.where(unlimited, np.inf, model.upperPositionLimit[order])
        self.velocity_limit = _infinite_if_zero(model.velocityLimit[order])
        self.torque_limit = _infinite_if_zero(model.effortLimit[order])
        self.damping: Array = model.damping[order]
        self.dry_friction: Array = model.friction[order]
        self.has_friction = bool(self.damping.any() or self.dry_friction.any())
        self.fingerprint = self._digest()

    @classmethod
    def load(
        cls,
        robot: str | Path,
        joints: Sequence[str] | None = None,
        xacro_args: Mapping[str, str] | None = None,
        **physics: Any,
    ) -> "Arm":
        """Load a built-in robot by name, or a URDF or xacro file."""
        path = BUILT_IN.get(str(robot), Path(robot))
        if not path.suffix and not path.exists():
            raise UnknownNameError("built-in robot", path.name, BUILT_IN)
        with within(path):
            urdf = read_description(path, xacro_args)
            return cls(urdf, joints or BUILT_IN_JOINTS.get(str(robot)), **physics)

    def with_mass_scale(self, scale: float) -> "Arm":
        """The same arm with `scale` times the URDF's masses."""
        return Arm(self.urdf, self.joints, self.friction_velocity, self.rotor_inertia, scale)

    def friction(self, v: Array) -> Array:
        """The torque that friction takes, at one velocity or at rows of them."""
        return self.damping * v + self.dry_friction * np.tanh(v / self.friction_velocity)

    def friction_slope(self, v: Array) -> Array:
        """The diagonal of ∂friction/∂v."""
        slope = (1 - np.tanh(v / self.friction_velocity) ** 2) / self.friction_velocity
        return self.damping + self.dry_friction * slope

    def friction_rate(self, q: Array) -> float:
        """A bound on how fast friction damps any motion, in 1/s. It limits an explicit step."""
        slopes = np.diag(self.friction_slope(np.zeros(self.dof)))
        return float(np.trace(np.linalg.solve(self.mass_matrix(q), slopes)))

    def inverse_dynamics(self, q: Array, v: Array, a: Array) -> Array:
        """The torque that gives acceleration `a`."""
        i = self.to_model
        torque: Array = pin.rnea(self.model, self.data, q[i], v[i], a[i])[self.from_model]
        return torque + self.friction(v) if self.has_friction else torque.copy()

    def acceleration(self, q: Array, v: Array, u: Array) -> Array:
        """The acceleration that torque `u` gives."""
        i = self.to_model
        net = u - self.friction(v) if self.has_friction else u
        return np.array(pin.aba(self.model, self.data, q[i], v[i], net[i])[self.from_model])

    def linearise(self, q: Array, v: Array, u: Array) -> tuple[Array, Array, Array, Array]:
        """The acceleration a, and ∂a/∂q, ∂a/∂v and ∂a/∂u = M⁻¹."""
        i, square = self.to_model, self._square
        net = u - self.friction(v) if self.has_friction else u
        by_q, by_v, by_u = pin.computeABADerivatives(self.model, self.data, q[i], v[i], net[i])
        by_q, by_v, by_u = by_q[square].copy(), by_v[square].copy(), by_u[square].copy()
        if self.has_friction:
            by_v -= by_u * self.friction_slope(v)
        return self.data.ddq[self.from_model].copy(), by_q, by_v, by_u

    def mass_matrix(self, q: Array) -> Array:
        """M(q)."""
        return np.array(pin.crba(self.model, self.data, q[self.to_model])[self._square])

    def gravity(self, q: Array) -> Array:
        """The torque that holds the arm still at `q`."""
        torque = pin.computeGeneralizedGravity(self.model, self.data, q[self.to_model])
        return np.array(torque[self.from_model])

    def frame_id(self, name: str) -> int:
        """Pinocchio's index of a link's frame."""
        links = [frame.name for frame in self.model.frames if frame.type == pin.FrameType.BODY]
        if name not in links:
            raise UnknownNameError("frame", name, links)
        return int(self.model.getFrameId(name, pin.FrameType.BODY))

    def _digest(self) -> str:
        """Of the numbers, not the text, which differs between computers in its mesh paths."""
        model = self.model
        numbers = [
            *(body.toDynamicParameters() for body in model.inertias),
            *(frame.placement.homogeneous for frame in model.frames),
            *(placement.homogeneous for placement in model.jointPlacements),
            pin.computeJointJacobians(model, self.data, np.ones(self.dof)),
            (self.lower_limit, self.upper_limit, self.velocity_limit, self.torque_limit),
            (self.damping, self.dry_friction, self.rotor_inertia),
            self.friction_velocity,
        ]
        rounded = np.concatenate([np.ravel(part) for part in numbers]).round(10) + 0.0
        return hashlib.sha256(
            repr((self.joints, model.parents.tolist())).encode() + rounded.tobytes()
        ).hexdigest()


def _infinite_if_zero(limit: Array) -> Array:
    return np.where(limit > 0, limit, np.inf)

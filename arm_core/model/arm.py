"""A fixed-base arm with Pinocchio dynamics: M(q)·a + h(q, v) + friction(v) = u."""

import copy
import hashlib
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pinocchio as pin

from arm_core.arrays import Array
from arm_core.errors import InputError, UnknownNameError
from arm_core.inputs import vector, within
from arm_core.model.urdf import (
    BUILT_IN,
    BUILT_IN_JOINTS,
    build_geometry,
    build_mechanism,
    read_description,
)

STICTION_SPEED = 0.05  # rad/s


class Arm:
    """Dynamics and limits, in SI units, with every vector in the order of `joints`.

    Friction is damping·v + friction·tanh(v / friction_velocity), from the URDF's <dynamics>.
    A limit that the URDF omits or sets to zero is infinite. Not safe to share between threads.

    Mimic joints follow their leaders, so `model` may have more joints than the arm. Go to its
    coordinates with `configuration` and `tangent`, and back with `generalised`.

    Args:
        urdf: The description's text.
        joints: The joints that are driven; by default all that are movable and mimic no other.
        friction_velocity: The speed over which dry friction builds up, in rad/s.
        rotor_inertia: (n,) or one for all, in kg·m². Each motor's inertia as the joint feels it,
            which a URDF cannot state.
        source: The description's file, near which its meshes are looked for.

    Attributes:
        coupling: (model.nv, n), the model's velocities per joint velocity; None without mimics.
    """

    def __init__(
        self,
        urdf: str,
        joints: Sequence[str] | None = None,
        friction_velocity: float = 1.0,
        rotor_inertia: Any = 0.0,
        source: Path | None = None,
    ) -> None:
        self.urdf, self.source = urdf, source
        mechanism = build_mechanism(urdf, joints)
        self.model = model = mechanism.model
        self.joints = names = tuple(mechanism.joints)
        self.dof = len(names)
        self.continuous = np.array([name in mechanism.continuous for name in names])
        moving = [model.joints[model.getJointId(name)] for name in names]
        self.prismatic = np.array(["ModelP" in joint.shortname() for joint in moving])

        self._order = order = np.array([joint.idx_v for joint in moving])
        same = np.array_equal(order, np.arange(self.dof))
        # Indices between our order and Pinocchio's. A slice, where they agree, costs no copy.
        self._to_model: Any = slice(None) if same else np.argsort(order)
        self._from_model: Any = slice(None) if same else order
        ratios, self._offset = np.eye(model.nv)[:, order], np.zeros(model.nv)
        for name, mimic in mechanism.mimics.items():
            row = model.joints[model.getJointId(name)].idx_v
            ratios[row, names.index(mimic.leader)], self._offset[row] = (
                mimic.multiplier,
                mimic.offset,
            )
        self.coupling: Array | None = ratios if mechanism.mimics else None

        self.lower_limit, self.upper_limit, self.velocity_limit = self._limits(ratios)
        self.torque_limit = _infinite_if_zero(model.effortLimit[order])
        with within("rotor_inertia"):
            rotor_inertia = vector(rotor_inertia, names, broadcast=True)
            if rotor_inertia.min() < 0:
                raise InputError("an inertia is negative; give zero or more")
        damping, dry_friction = model.damping @ ratios**2, model.friction @ np.abs(ratios)
        self._set(rotor_inertia, damping, dry_friction, friction_velocity)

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
        with within(path):
            if not path.suffix and not os.path.exists(path):
                raise UnknownNameError("built-in robot", path.name, BUILT_IN)
            urdf = read_description(path, xacro_args)
            joints = joints or BUILT_IN_JOINTS.get(str(robot))
            return cls(urdf, joints, source=path.absolute(), **physics)

    @property
    def inertias(self) -> Array:
        """(bodies, 10): Pinocchio's mass, mass times centre, and inertia about the joint."""
        return np.array([body.toDynamicParameters() for body in list(self.model.inertias)[1:]])

    @property
    def placements(self) -> list[pin.SE3]:
        """Each body's joint in its parent's frame."""
        return [placement.copy() for placement in list(self.model.jointPlacements)[1:]]

    def with_parameters(
        self,
        *,
        inertias: Array | None = None,
        placements: Sequence[pin.SE3] | None = None,
        rotor_inertia: Array | None = None,
        damping: Array | None = None,
        dry_friction: Array | None = None,
        friction_velocity: float | None = None,
    ) -> "Arm":
        """A copy in which these replace the attributes of the same names. `urdf` stays as it is."""
        arm = copy.copy(self)
        vars(arm).pop("fingerprint", None)
        arm.model = pin.Model(self.model)
        for index, row in enumerate(() if inertias is None else inertias, start=1):
            body = pin.Inertia.FromDynamicParameters(row) if row[0] else pin.Inertia.Zero()
            arm.model.inertias[index] = body
        for index, placement in enumerate(placements or (), start=1):
            arm.model.jointPlacements[index] = placement
        arm._set(
            self.rotor_inertia if rotor_inertia is None else rotor_inertia,
            self.damping if damping is None else damping,
            self.dry_friction if dry_friction is None else dry_friction,
            friction_velocity or self.friction_velocity,
        )
        return arm

    def with_mass_scale(self, scale: float) -> "Arm":
        """The same arm with `scale` times each link's mass and inertia."""
        return self.with_parameters(inertias=None if scale == 1 else scale * self.inertias)

    def geometry(self, kind: str) -> pin.GeometryModel:
        """The URDF's `collision` or `visual` shapes. Missing meshes raise an `InputError`."""
        return build_geometry(self.urdf, self.source and self.source.parent, self.model, kind)

    def configuration(self, q: Array) -> Array:
        """Positions (..., n) as the model's, (..., model.nq)."""
        return q[..., self._to_model] if self.coupling is None else self.tangent(q) + self._offset

    def tangent(self, v: Array) -> Array:
        """Velocities or accelerations (..., n) as the model's, (..., model.nv)."""
        return v[..., self._to_model] if self.coupling is None else v @ self.coupling.T

    def generalised(self, values: Array) -> Array:
        """The model's torques, or a Jacobian's columns, (..., model.nv) as ours, (..., n)."""
        return values[..., self._from_model] if self.coupling is None else values @ self.coupling

    @property
    def sticks(self) -> bool:
        """Whether the dry friction is so sharp that it can only stand for one that sticks."""
        return bool(self.friction_velocity <= STICTION_SPEED and self.dry_friction.any())

    def friction(self, v: Array) -> Array:
        """The torque that friction takes, at one velocity or at rows of them."""
        return self.damping * v + self.dry_friction * np.tanh(v / self.friction_velocity)

    def friction_slope(self, v: Array) -> Array:
        """The diagonal of ∂friction/∂v."""
        slope = (1 - np.tanh(v / self.friction_velocity) ** 2) / self.friction_velocity
        return self.damping + self.dry_friction * slope

    def inverse_dynamics(self, q: Array, v: Array, a: Array) -> Array:
        """The torque that gives acceleration `a`."""
        state = self.configuration(q), self.tangent(v), self.tangent(a)
        torque = self.generalised(pin.rnea(self.model, self.data, *state))
        return torque + self.friction(v) if self.has_friction else torque.copy()

    def acceleration(self, q: Array, v: Array, u: Array) -> Array:
        """The acceleration that torque `u` gives."""
        if self.coupling is not None:
            net = u - self.inverse_dynamics(q, v, np.zeros(self.dof))
            return np.asarray(np.linalg.solve(self.mass_matrix(q), net))
        i = self._to_model
        net = u - self.friction(v) if self.has_friction else u
        return np.array(pin.aba(self.model, self.data, q[i], v[i], net[i])[self._from_model])

    def linearise(self, q: Array, v: Array, u: Array) -> tuple[Array, Array, Array, Array]:
        """The acceleration a, and ∂a/∂q, ∂a/∂v and ∂a/∂u = M⁻¹."""
        if self.coupling is None:
            i = self._to_model
            net = u - self.friction(v) if self.has_friction else u
            blocks = pin.computeABADerivatives(self.model, self.data, q[i], v[i], net[i])
            by_q, by_v, by_u = map(self._square, blocks)
            a = self.data.ddq[self._from_model].copy()
        else:
            a, by_u = (
                self.acceleration(q, v, u),
                np.array(np.linalg.inv(self.mass_matrix(q)), float),
            )
            state = self.configuration(q), self.tangent(v), self.tangent(a)
            blocks = pin.computeRNEADerivatives(self.model, self.data, *state)
            by_q, by_v = (-by_u @ self._square(block) for block in blocks[:2])
        if self.has_friction:
            by_v -= by_u * self.friction_slope(v)
        return a, by_q, by_v, by_u

    def mass_matrix(self, q: Array) -> Array:
        """M(q)."""
        return self._square(pin.crba(self.model, self.data, self.configuration(q)))

    def gravity(self, q: Array) -> Array:
        """The torque that holds the arm still at `q`."""
        torque = pin.computeGeneralizedGravity(self.model, self.data, self.configuration(q))
        return np.array(self.generalised(torque))

    def require_inertia(self) -> None:
        """Refuse a singular mass matrix, and name the link that causes it."""
        values, vectors = np.linalg.eigh(self.mass_matrix(np.sin(1.0 + np.arange(self.dof))))
        if values[0] > 1e-12 * max(values[-1], 1.0):
            return
        joint = self.joints[int(np.argmax(np.abs(vectors[:, 0])))]
        raise InputError(
            f"link '{self.link_of(self.model.getJointId(joint))}', which joint '{joint}' moves, "
            "has no inertia about it. Give the link an <inertial>, give the task a "
            "`rotor_inertia`, or lock the joint by leaving it out of `joints`"
        )

    def link_of(self, body: int) -> str:
        """The link that the model's joint number `body` moves directly."""
        links = (frame for frame in self.model.frames if frame.type == pin.FrameType.BODY)
        return str(next(link.name for link in links if link.parentJoint == body))

    def frame_id(self, name: str) -> int:
        """Pinocchio's index of a link's frame."""
        links = [frame.name for frame in self.model.frames if frame.type == pin.FrameType.BODY]
        if name not in links:
            raise UnknownNameError("frame", name, links)
        return int(self.model.getFrameId(name, pin.FrameType.BODY))

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the numbers, since the text's mesh paths differ between computers."""
        model = self.model
        numbers = [
            *(body.toDynamicParameters() for body in model.inertias),
            *(frame.placement.homogeneous for frame in model.frames),
            *(placement.homogeneous for placement in model.jointPlacements),
            pin.computeJointJacobians(model, self.data, self.configuration(np.ones(self.dof))),
            (self.lower_limit, self.upper_limit, self.velocity_limit, self.torque_limit),
            (self.damping, self.dry_friction, self.rotor_inertia),
            self.friction_velocity,
        ]
        rounded = np.concatenate([np.ravel(part) for part in numbers]).round(10) + 0.0
        return hashlib.sha256(
            repr((self.joints, model.parents.tolist())).encode() + rounded.tobytes()
        ).hexdigest()

    def _set(
        self, rotor_inertia: Array, damping: Array, dry_friction: Array, friction_velocity: float
    ) -> None:
        self.rotor_inertia, self.damping, self.dry_friction = rotor_inertia, damping, dry_friction
        self.friction_velocity = friction_velocity
        self.has_friction = bool(damping.any() or dry_friction.any())
        self.model.armature = rotor_inertia @ np.eye(self.model.nv)[self._order]
        self.data = self.model.createData()

    def _square(self, matrix: Array) -> Array:
        """A matrix over the model's joints as a new one over ours."""
        return np.array(self.generalised(self.generalised(matrix).T).T)

    def _limits(self, ratios: Array) -> tuple[Array, Array, Array]:
        """Lowest and highest position, and speed. A mimic's limits bind its leader too."""
        model = self.model
        ends = np.array([model.lowerPositionLimit, model.upperPositionLimit])
        ends[:, ends[0] >= ends[1]] = [[-np.inf], [np.inf]]
        speeds = _infinite_if_zero(model.velocityLimit)
        (lower, upper), speed = ends[:, self._order], speeds[self._order]
        for row, joint in zip(*np.nonzero(ratios), strict=True):
            low, high = np.sort((ends[:, row] - self._offset[row]) / ratios[row, joint])
            # Grippers' files often give a mimic a range of the wrong sign, which would leave none.
            if max(low, lower[joint]) < min(high, upper[joint]):
                lower[joint], upper[joint] = max(low, lower[joint]), min(high, upper[joint])
            speed[joint] = min(speed[joint], speeds[row] / abs(ratios[row, joint]))
        return lower, upper, speed


def _infinite_if_zero(limit: Array) -> Array:
    return np.where(limit > 0, limit, np.inf)

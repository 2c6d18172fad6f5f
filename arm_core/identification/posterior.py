"""The likeliest torque model, given a Gaussian prior around the URDF, and its covariance.

The unknowns x are scaled so that the prior is the standard normal: x = 0 is the URDF.
"""

import copy
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from arm_core.arrays import Array
from arm_core.identification import bodies
from arm_core.identification import torque_model as terms
from arm_core.identification.torque_model import JOINT_TERMS, WRIST_TERMS, TorqueModel, tool_body
from arm_core.least_squares import solve_above, triangular_factor
from arm_core.model.arm import Arm
from arm_core.model.rotors import known_rotor_inertia
from arm_core.model.uncertainty import USUAL_SPEED

# Standard deviations of the prior. Masses, rotors, gains and friction's speed are logarithmic.
MASS, SHAPE = 0.2, 0.25
PAYLOAD_MASS, PAYLOAD_SHAPE, WEIGHING = 2.0, 0.7, 0.002
KNOWN_ROTOR, UNKNOWN_ROTOR = 1.0, 2.5
GAIN, COMMON_GAIN = 0.5, 1.0
LAG, SPEED = 0.02, 1.0
# These are shares of a joint's usual torque.
FRICTION, OFFSET, WRIST = 0.3, 0.2, 0.3
# The payload that is expected: its share of the arm's mass, and its size in m.
PAYLOAD_SHARE, PAYLOAD_SIZE = 0.005, 0.07

# How many times wider the links' prior may get, where the logs show that the URDF is far off.
LOOSEST = 6.0
MOST_STEPS = 60


class Prior:
    """The map from x to a `TorqueModel`.

    Args:
        usual: (n,) the size of each joint's torque, in N·m.
        gain: About how many N·m a unit of a logged current is; None if the effort is torque.
        weighed: The mass in kg that the arm carried in some of the logs, or 0.

    Attributes:
        lowest: (p,) the least x: friction is never negative.
        is_plain: Whether friction has only the form that a URDF and a task can state.
    """

    def __init__(self, arm: Arm, usual: Array, gain: float | None, weighed: float) -> None:
        n, self._locked = arm.dof, bodies.locked_inertias(arm)
        self._bare = arm.with_parameters(
            rotor_inertia=np.zeros(n), damping=np.zeros(n), dry_friction=np.zeros(n)
        )
        own, self._tool = arm.inertias - self._locked, tool_body(arm)
        masses = (PAYLOAD_SHARE * arm.inertias[:, 0].sum() + 1e-6, weighed + 1e-9)
        payload = np.diag([PAYLOAD_SIZE] * 3 + [1.0])
        payload[:3, 3] = _flange(arm, self._tool)
        self._factors = np.array([*bodies.factors(own), *(payload * np.sqrt(m) for m in masses)])
        shapes = np.tile([MASS] + [SHAPE] * 9, (len(self._factors), 1))
        shapes[-2:], shapes[-2:, 0] = PAYLOAD_SHAPE, (PAYLOAD_MASS, WEIGHING)

        rotors = np.where(arm.rotor_inertia > 0, arm.rotor_inertia, known_rotor_inertia(arm))
        felt = np.diag(self._bare.mass_matrix(np.zeros(n)))
        mean, spread = np.zeros((n, JOINT_TERMS)), np.outer(FRICTION * usual, np.ones(JOINT_TERMS))
        mean[:, terms.ROTOR] = np.log(np.where(rotors > 0, rotors, 0.1 * felt + 0.01 * usual))
        mean[:, terms.DAMPING], mean[:, terms.DRY] = arm.damping, arm.dry_friction
        spread[:, terms.ROTOR] = np.where(rotors > 0, KNOWN_ROTOR, UNKNOWN_ROTOR)
        spread[:, terms.OFFSET], spread[:, terms.LOADED] = OFFSET * usual, FRICTION / 2
        # An upright slide feels its load's weight as an offset, which belongs in the URDF's mass.
        spread[arm.prismatic, terms.OFFSET] /= 50
        wrist = np.resize([0.1, 1, 1, 1], WRIST_TERMS) * WRIST * usual[-2:].min()
        gains = np.array([GAIN] * n + [COMMON_GAIN]) * (gain is not None)

        parts = (shapes.ravel(), spread.ravel(), wrist, [LAG], [0.0], gains)
        self._ends = np.cumsum([len(part) for part in parts])[:-1]
        self._spread, self._looseness = np.concatenate(parts), LOOSEST
        self._spread[: self._locked.size] *= LOOSEST  # a tight start can end in a false minimum
        self._mean, self.lowest = np.zeros(len(self._spread)), np.full(len(self._spread), -np.inf)
        self._split(self._mean)[1][:], self._mean[-1] = mean, np.log(gain or 1.0)
        _, joints, motors, *_ = self._split(self.lowest)
        joints[:, terms.DAMPING :], motors[:] = (-mean / spread)[:, terms.DAMPING :], 0
        self._split(self._spread)[1][:, terms.SPEED], self.is_plain = 0, False

    def plain(self, x: Array, damping: Array, dry: Array, speed: float) -> tuple["Prior", Array]:
        """The prior with only damping·v + dry·tanh(v / speed), and x with that friction.

        The speed is an unknown too, to first order around this one. Its prior stays at the usual
        speed: where there is little dry friction, noise would lead it to pass for stiction.
        """
        plain, x = copy.copy(self), x.copy()
        plain._bare = self._bare.with_parameters(friction_velocity=speed)
        plain._mean, plain._spread, plain.is_plain = self._mean.copy(), self._spread.copy(), True
        for values in (x, plain._spread):
            _, joints, wrist, _, shift, _ = self._split(values)
            joints[:, terms.SPEED :] = wrist[:] = shift[:] = 0
        shift[:], kept = SPEED, slice(terms.DAMPING, terms.SPEED)
        self._split(plain._mean)[4][:] = usual = np.log(USUAL_SPEED / speed)
        self._split(x)[4][:] = -usual / SPEED
        own, mean, spread = (self._split(a)[1][:, kept] for a in (x, self._mean, self._spread))
        own[:] = (np.column_stack([damping, dry]) - mean) / spread
        return plain, x

    def speed_slopes(self) -> Array:
        """(p,) the derivative by x of the logarithm of a plain friction's speed."""
        return self._spread * (np.arange(len(self._spread)) == self._ends[3])

    def model(self, x: Array) -> TorqueModel:
        """The model at x."""
        linear, gains = self.linear(x)
        inertias, weighed, joints, wrist, lag = self.split_linear(linear)
        arm = self._bare.with_parameters(inertias=inertias)
        return TorqueModel(arm, joints, wrist, gains, float(lag[0]), weighed)

    def split_linear(self, linear: Array) -> list[Array]:
        """Views of the inertias, the weighed payload, the joints' and wrist's terms, the lag."""
        sizes = np.cumsum([self._locked.size, 10, self._bare.dof * JOINT_TERMS, WRIST_TERMS])
        inertias, weighed, joints, wrist, lag = np.split(linear, sizes)
        inertias, joints = (
            part.reshape(-1, size, *linear.shape[1:])
            for part, size in ((inertias, 10), (joints, JOINT_TERMS))
        )
        return [inertias, weighed, joints, wrist, lag]

    def linear(self, x: Array) -> tuple[Array, Array]:
        """All that the torque is linear in, in the order of `split_linear`, and the gains."""
        shapes, joints, wrist, lag, speed, gains = self._split(self._mean + self._spread * x)
        joints[:, terms.SPEED] = joints[:, terms.DRY] * speed
        inertias = self._with_payload(bodies.inertias(self._factors, shapes))
        inertias[:-1] += self._locked
        joints[:, terms.ROTOR] = np.exp(joints[:, terms.ROTOR])
        linear = np.concatenate([inertias.ravel(), joints.ravel(), wrist, lag])
        return linear, np.exp(gains[:-1] + gains[-1])

    def slopes(self, x: Array) -> tuple[Array, Array]:
        """The derivatives by x of `linear`'s first result, and of the gains' logarithms."""
        shapes, joints, wrist, lag, speed, gains = self._split(self._mean + self._spread * x)
        inertias = block_diag(*bodies.inertia_slopes(self._factors, shapes))
        inertias = self._with_payload(inertias.reshape(len(shapes), 10, -1))
        scales = np.ones_like(joints)
        scales[:, terms.ROTOR] = np.exp(joints[:, terms.ROTOR])
        n = len(joints)
        both = block_diag(
            inertias.reshape(-1, shapes.size),
            np.diag(np.concatenate([scales.ravel(), np.ones(len(wrist) + len(lag))])),
            np.column_stack([np.zeros(n), np.eye(n), np.ones(n)]),
        )
        by_joint = self.split_linear(both[:-n])[2]
        by_joint[:, terms.SPEED] = speed * by_joint[:, terms.DRY]
        by_joint[:, terms.SPEED, self._ends[3]] = joints[:, terms.DRY]
        return both[:-n] * self._spread, both[-len(gains) + 1 :] * self._spread

    def loosen(self, x: Array, root: Array) -> Array:
        """Scale the links' prior to what the logs show (MacKay's rule), and return x in its scale.

        Args:
            root: Of x's covariance.
        """
        links = slice(self._locked.size)
        determined = np.sum(1 - np.square(root[links]).sum(axis=1))
        wanted = self._looseness * np.sqrt(x[links] @ x[links] / max(determined, 1))
        factor = float(np.clip(wanted, 1, LOOSEST)) / self._looseness
        self._looseness *= factor
        self._spread[links] *= factor
        return np.concatenate([x[links] / factor, x[links.stop :]])

    def distance(self, x: Array) -> float:
        """The root mean square of x, over the links or the gains, whichever is more."""
        parts = self._looseness * x[: self._locked.size], self._split(x)[-1][:-1]
        return max(float(np.sqrt(np.mean(part**2))) for part in parts)

    def payload(self, x: Array, root: Array) -> tuple[float, float]:
        """The payload's mass and its standard deviation, if x has the covariance root·rootᵀ."""
        index = self._locked.size
        mass = np.exp(PAYLOAD_MASS * x[index]) * self._factors[-2, 3, 3] ** 2
        return float(mass), float(mass * PAYLOAD_MASS * np.linalg.norm(root[index]))

    def _split(self, values: Array) -> list[Array]:
        shapes, joints, *rest = np.split(values, self._ends)
        return [shapes.reshape(-1, 10), joints.reshape(-1, JOINT_TERMS), *rest]

    def _with_payload(self, rows: Array) -> Array:
        """Add the row of the payload, which is the last but one, to the tool's."""
        rows[self._tool] += rows[-2]
        return np.delete(rows, -2, axis=0)


def _flange(arm: Arm, body: int) -> Array:
    frames = [f.placement.translation for f in arm.model.frames if f.parentJoint == body + 1]
    return np.array(max([*frames, 2 * arm.model.inertias[body + 1].lever], key=np.linalg.norm))


@dataclass(frozen=True, eq=False)
class Posterior:
    """The prior, and the joints' equations.

    Attributes:
        factors: (n, rows, columns) from `regression.fold`.
        noise: (n,) each joint's error for one independent sample, in the unit of its effort.
    """

    prior: Prior
    factors: Array
    noise: Array

    def maximum(self, x: Array) -> Array:
        """The likeliest x, by Levenberg-Marquardt steps from this one that keep `prior.lowest`."""
        # Only what enters through a logarithm, all of which is free, needs the damping.
        free = np.eye(len(x), len(x) + 1)[np.isinf(self.prior.lowest)]
        cost, damping = self.cost(x), 1.0
        for _ in range(MOST_STEPS):
            residual, jacobian, _ = self._linearised(x)
            system = np.block([[jacobian, residual[:, None]], [np.eye(len(x)), x[:, None]]])
            system = triangular_factor(system)
            while damping < 1e12:
                damped = np.vstack([system, np.sqrt(damping) * free])
                trial = x + solve_above(damped, self.prior.lowest - x)
                if (new := self.cost(trial)) <= cost:
                    break
                damping *= 10
            else:
                break
            x, gained, cost, damping = trial, cost - new, new, damping / 5
            if gained < 0.01:  # the cost is a χ², so this is a tenth of a standard deviation
                break
        return x

    def spread(self, x: Array, placements: Array) -> tuple[Array, Array]:
        """Roots of the covariance of x's error: from noise and prior, and from what is not fitted.

        That is the URDF's geometry and, in the last column, the bend of `Piece.design`. An error in
        either moves x. A root R has R·Rᵀ for its covariance.

        Args:
            placements: A root of the covariance of the joints' placements.
        """
        _, jacobian, by_placement = self._linearised(x)
        factor = triangular_factor(np.vstack([jacobian, np.eye(len(x))]))
        root = solve_triangular(factor, np.eye(len(x)))
        return root, -root @ ((jacobian @ root).T @ by_placement) @ block_diag(placements, 1.0)

    def information(self, x: Array) -> float:
        """The logarithm of the determinant of x's precision."""
        jacobian = self._linearised(x)[1]
        return float(np.linalg.slogdet(jacobian.T @ jacobian + np.eye(len(x)))[1])

    def cost(self, x: Array) -> float:
        """The χ² of the equations and the prior."""
        with np.errstate(all="ignore"):
            linear, gains = self.prior.linear(x)
            torque, effort = self._sides(linear)
            residual = (torque / gains[:, None] + effort - self.factors[..., -1]) / self.noise[
                :, None
            ]
            return float(np.square(residual).sum() + x @ x)

    def _sides(self, linear: Array) -> tuple[Array, Array]:
        """The modelled torque and the lag's part, (n, rows, ...), of `linear` or of its slopes."""
        inertias, weighed, joints, wrist, lag = self.prior.split_linear(linear)
        first = np.concatenate([*inertias, weighed])
        own = np.array([np.concatenate([first, joint, wrist]) for joint in joints])
        torque = self.factors[..., : own.shape[1]] @ own.reshape(*own.shape[:2], -1)
        shape = (*torque.shape[:2], *linear.shape[1:])
        return torque.reshape(shape), (self.factors[..., -2:-1] * lag.ravel()).reshape(shape)

    def _linearised(self, x: Array) -> tuple[Array, Array, Array]:
        """The weighted residual, and its Jacobians by x and by the placements and the bend.

        It is in the effort's unit. In N·m, smaller gains would make every error smaller.
        """
        (linear, gains), (slopes, gain_slopes) = self.prior.linear(x), self.prior.slopes(x)
        (torque, late), (torque_slopes, late_slopes) = self._sides(linear), self._sides(slopes)
        gains, weights = gains[:, None, None], 1 / self.noise[:, None, None]
        residual = torque[..., None] / gains + (late - self.factors[..., -1])[..., None]
        jacobian = (torque_slopes - torque[..., None] * gain_slopes[:, None]) / gains + late_slopes
        placements = (
            self.factors[..., -3 - 6 * len(self.prior.split_linear(linear)[0]) : -2] / gains
        )
        return (
            (weights * residual).ravel(),
            np.concatenate(weights * jacobian),
            np.concatenate(weights * placements),
        )

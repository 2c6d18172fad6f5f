"""Carrying an arm's weight, so that a person can guide it and let go of it anywhere."""

import numpy as np
import pinocchio as pin

from adp_controller.profile import Limits
from adp_controller.safety.stop import DAMPING, MASS_ERROR, STIFFNESS
from arm_core.arrays import Array
from arm_core.model.arm import Arm

# Dry friction holds against this share of each link's weight, and this acceleration in rad/s².
WEIGHT_SHARE, LEAST_DECELERATION = 0.14, 0.5
# The spring with which a joint sticks, per unit of inertia. Its damping ratio is 0.7.
STICKING = 2 * STIFFNESS
# The longest period, in seconds, that allows it. Being bounded, it needs less margin than a stop.
QUICK_PERIOD = 0.005
# Viscous damping per unit of inertia, in 1/s.
DRAG = 4.0
# The arm is pushed back beyond this share of its speed limit, and within this distance (in rad or
# m, and at most a tenth of its range) of where the envelope would stop it.
SPEED_SHARE, CUSHION = 0.5, 0.15
# Seconds for which it first holds still, to feel how far the model's gravity is off.
WEIGHING_TIME = 0.5


class FloatingLaw:
    """The model's gravity, light damping, soft walls, and just enough dry friction.

    No damping keeps an arm with wrong masses from sinking, but dry friction does, if it exceeds the
    error. A hand has to overcome only that much. Everything but gravity takes energy out, so the
    law cannot drive the arm.

    Attributes:
        load: (n,) the torque beyond the model's gravity that held the arm as it was weighed.
        complaint: Why the arm must not float, once it has been weighed; or "".
    """

    def __init__(self, arm: Arm, limits: Limits, position: Array) -> None:
        self._arm, self._limits = arm, limits
        self._pace = min(1.0, QUICK_PERIOD / limits.period)
        self._inertias, self._still = arm.inertias, np.zeros(arm.model.nv)
        depth = limits.margin + np.minimum(CUSHION, 0.1 * (arm.upper_limit - arm.lower_limit))
        self._walls = arm.lower_limit + depth, arm.upper_limit - depth
        self._lowest = self._highest = self._anchor = self._last = position
        self._sliding: Array = np.zeros(arm.dof)
        self._share: float | None = None
        self._start: float | None = None
        self.load = np.zeros(arm.dof)
        self.complaint = ""

    @property
    def ready(self) -> bool:
        """Whether the arm has been weighed, and floats."""
        return self._share is not None

    def __call__(self, stamp: float, position: Array, velocity: Array) -> Array:
        """The total torque (n,) for a state."""
        mass = self._arm.mass_matrix(position)
        inverse = np.asarray(np.linalg.inv(mass), float)
        weights, least = self._link_weights(position), LEAST_DECELERATION * mass.diagonal()
        bound = self._limits.torque if self._share is None else self._share * weights + least
        friction = self._dry_friction(position, velocity, inverse, bound)
        if self._share is None:
            self._weigh(stamp, friction, weights, least)
        # Each joint's inertia with the others free, which is the least that it can show.
        inertia = 1 / inverse.diagonal()
        braking = DRAG * velocity + DAMPING * self._pace * self._excess_speed(position, velocity)
        return np.asarray(self._arm.gravity(position) + friction - inertia * braking)

    def _link_weights(self, position: Array) -> Array:
        """(n,) the sum of the magnitudes of the torques that each link's weight takes."""
        arm = self._arm
        regressor = pin.computeJointTorqueRegressor(
            arm.model, arm.data, arm.configuration(position), self._still, self._still
        )
        by_link = np.einsum("jlp,lp->lj", regressor.reshape(arm.model.nv, -1, 10), self._inertias)
        return np.asarray(np.abs(arm.generalised(by_link)).sum(axis=0))

    def _dry_friction(self, q: Array, v: Array, inverse: Array, bound: Array) -> Array:
        """The torques within ±`bound` that come nearest to holding each joint at its anchor.

        That is a box-constrained least squares problem in the kinetic energy's metric. It is solved
        by active sets, from those of the last tick. A joint that slides against its friction takes
        its anchor along.
        """
        step, self._last = q - self._last, q
        self._anchor = self._anchor + step * (self._sliding * step < 0)
        wanted = self._pace * (STICKING * self._pace * (self._anchor - q) - DAMPING * v)
        for _ in range(len(q)):
            stuck, torque = self._sliding == 0, self._sliding * bound
            rest = (wanted - inverse @ torque)[stuck]
            torque[stuck] = np.linalg.solve(inverse[stuck][:, stuck], rest)
            trial = torque + (wanted - inverse @ torque) / inverse.diagonal()
            before, self._sliding = self._sliding, np.sign(trial) * (np.abs(trial) > bound)
            if (before == self._sliding).all():
                break
        return np.asarray(np.minimum(np.maximum(torque, -bound), bound))

    def _weigh(self, stamp: float, holding: Array, weights: Array, least: Array) -> None:
        """Raise the friction if the masses are further off than usual, or refuse to float."""
        self._start = stamp if self._start is None else self._start
        self.load += 10 * self._limits.period / WEIGHING_TIME * (holding - self.load)
        if stamp - self._start < WEIGHING_TIME / self._pace:
            return
        error = (np.abs(self.load) - least) / np.maximum(weights, 1e-9)
        joint = int(error.argmax())
        if error[joint] <= MASS_ERROR:
            self._share = max(WEIGHT_SHARE, 1.3 * error[joint])
        else:
            self.complaint = (
                f"joint '{self._arm.joints[joint]}' needs {self.load[joint]:.3g} more than the "
                "model's gravity, so the arm would not stay where it is let go. Keep hands off "
                "for the first second; check `adds_gravity`, and that the URDF has the tool's mass"
            )

    def _excess_speed(self, position: Array, velocity: Array) -> Array:
        """The velocity beyond what is allowed, which falls to zero at a wall and reverses behind.

        A wall that the arm starts behind does not push it out, but follows it out.
        """
        self._lowest = np.minimum(self._walls[0], np.maximum(self._lowest, position))
        self._highest = np.maximum(self._walls[1], np.minimum(self._highest, position))
        rate, most = STIFFNESS * self._pace / DAMPING, SPEED_SHARE * self._limits.velocity
        slowest = np.maximum(rate * (self._lowest - position), -most)
        fastest = np.minimum(rate * (self._highest - position), most)
        return np.asarray(velocity - np.minimum(np.maximum(velocity, slowest), fastest))

"""Bringing the arm to rest and holding it, with or without states."""

import numpy as np

from adp_controller.profile import Limits
from arm_core.arrays import Array
from arm_core.model.arm import Arm

SHORTEST_BRAKING, SETTLING_TIME = 0.1, 0.2
# Gains per unit of inertia, so that they suit a heavy shoulder and a light wrist alike. The loop
# is critically damped. It has no integrator: one would hunt against friction, and wind up.
DAMPING, STIFFNESS = 40.0, 400.0
# The held pose gives way beyond this stretch, in rad or m, so that it never stores much energy.
SLACK = 0.2
# The longest period, in seconds, that allows those gains.
QUICK_PERIOD = 0.004
# The true rotor inertia may be this many times the model's, or as little as half.
HEAVIEST_ROTOR = 3.0
# The share of gravity that an error in the masses may explain.
MASS_ERROR = 0.35
# At rest, a spring that pulls with over this share of a torque limit is let off, gathering
# speed at this many rad/s², so that an arm that needs it shows that while it is still slow.
WOUND_UP, EASING = 0.02, 0.15
PREDICTION_STEP = 0.006
REST_DRIFT, REST_TIME = 0.003, 0.3


def loop_pace(limits: Limits) -> float:
    """The share of its full bandwidth that the stop uses: a slow loop or torque rate adds lag."""
    slew = np.min(limits.torque_rate / np.minimum(limits.torque, 1e6))
    return float(min(1.0, QUICK_PERIOD / limits.period, max(slew / 10, 0.3)))


def braking(arm: Arm, limits: Limits, position: Array, velocity: Array) -> tuple[float, Array]:
    """How the arm can be stopped, even if its rotors are `HEAVIEST_ROTOR` times the model's.

    Returns:
        The seconds that all joints take together, with half of the torque that gravity leaves
        free; and the velocity (n,) that such rotors would keep, for the feedback to take out.
    """
    mass, extra = arm.mass_matrix(position), (HEAVIEST_ROTOR - 1) * arm.rotor_inertia
    known, unknown = mass @ velocity, extra * velocity
    momentum = np.maximum(np.abs(known), np.abs(known + unknown))
    free = _free_torque(limits, arm.gravity(position))
    needed = np.maximum(2 * momentum / free, np.sqrt(4 * momentum / limits.torque_rate))
    kept = np.linalg.solve(mass + np.diag(extra), unknown)
    return max(SHORTEST_BRAKING, float(needed.max())), np.asarray(kept, float)


def _free_torque(limits: Limits, gravity: Array) -> Array:
    return np.maximum(limits.torque - np.abs(gravity), 0.1 * limits.torque)


class DampedStop:
    """Brakes along a straight line in joint space, then holds the pose where that ends.

    It needs no trained policy. A joint without a reading is followed in the model instead, under
    the torques that were really sent. With no readings at all the arm is thus braked open loop,
    and left with the torque that holds the predicted pose.

    An arm that is blocked, or that another controller has moved, would be pulled at for ever. So
    at rest the spring is let off, until the arm gives way and shows that it needs the torque.

    Args:
        position: The last trusted position.
        velocity: The last trusted velocity.
        disturbance: The estimated torque from outside the model. Only as much of it is trusted as
            an error in the masses could explain; the rest may be an obstacle.
    """

    def __init__(
        self, arm: Arm, limits: Limits, position: Array, velocity: Array, disturbance: Array
    ) -> None:
        self._arm = arm
        self._limits = limits
        self.position, self._velocity = position, self._plausible(velocity)
        self._blind = np.zeros(arm.dof, dtype=bool)
        explained = MASS_ERROR * np.abs(arm.gravity(position))
        self._bias = -np.clip(disturbance, -explained, explained)
        self._range = (
            np.minimum(arm.lower_limit + limits.margin, position),
            np.maximum(arm.upper_limit - limits.margin, position),
        )
        self._braking = False
        self._rested = 0.0
        self._rest_pose = position
        self.holding_torque: Array = arm.gravity(position) + self._bias
        self._pace = loop_pace(limits)
        self._easing = 0.0  # the speed at which the spring is being let off
        self._gave_way_at = np.full(arm.dof, np.inf)

    @property
    def at_rest(self) -> bool:
        """Whether the arm has stood still for `REST_TIME`."""
        return self._rested >= REST_TIME

    def torque(self, position: Array, velocity: Array, applied: Array, elapsed: float) -> Array:
        """The next total torque.

        Args:
            position: The reading, NaN for a joint that has none.
            velocity: Likewise.
            applied: The torque that acted since the last call or, at first, the last trusted state.
            elapsed: For how many seconds it acted.
        """
        q, v = self._estimate(position, velocity, applied, elapsed)
        if self._braking:
            self._move_target(q, elapsed)
        else:
            self._braking, self._settling = True, SETTLING_TIME / self._pace
            self._remaining = braking(self._arm, self._limits, q, v)[0]
            self._target, self._deceleration = q, v / self._remaining
        self._target = np.clip(np.clip(self._target, *self._range), q - SLACK, q + SLACK)

        pace, error = self._pace, self._target - q
        mass, gravity = self._arm.mass_matrix(q), self._arm.gravity(q)
        acceleration = (
            STIFFNESS * pace**2 * error
            + DAMPING * pace * (self._deceleration * self._remaining - v)
            - self._deceleration * (self._remaining > 0)
        )
        feedback = mass @ acceleration
        # Scaling all joints alike keeps the direction of the acceleration when one saturates.
        free = _free_torque(self._limits, gravity)
        torque: Array = gravity + self._bias + feedback / max(1.0, (np.abs(feedback) / free).max())
        self._watch_rest(q, torque, elapsed)
        self._ease(q, STIFFNESS * pace**2 * mass @ error, elapsed)
        return torque

    def _plausible(self, velocity: Array) -> Array:
        return np.clip(velocity, -2 * self._limits.velocity, 2 * self._limits.velocity)

    def _estimate(
        self, position: Array, velocity: Array, applied: Array, elapsed: float
    ) -> tuple[Array, Array]:
        blind = np.isnan(position)
        q, v = position, velocity
        if blind.any():
            q, v = self._predict(applied - self._bias, elapsed)
            q, v = np.where(blind, q, position), np.where(blind, v, velocity)
        if (self._blind & ~blind).any():
            self._braking = False  # readings are back: brake afresh from where the arm really is
        self.position, self._velocity, self._blind = q, self._plausible(v), blind
        return self.position, self._velocity

    def _predict(self, torque: Array, elapsed: float) -> tuple[Array, Array]:
        """Friction is implicit: on a light joint it is too stiff for an explicit step this long."""
        arm, q, v = self._arm, self.position, self._velocity
        steps = int(elapsed / PREDICTION_STEP) + 1
        step = elapsed / steps
        for _ in range(steps):
            inertia = arm.mass_matrix(q) + step * np.diag(arm.friction_slope(0 * v))
            change = step * np.linalg.solve(inertia, torque - arm.inverse_dynamics(q, v, 0 * v))
            q, v = q + step * (v + change / 2), self._plausible(v + change)
        return q, v

    def _move_target(self, position: Array, elapsed: float) -> None:
        left = max(self._remaining - elapsed, 0.0)
        self._target = self._target + self._deceleration * (self._remaining**2 - left**2) / 2
        # Friction leaves joints a little off the line. They are held there, not dragged back.
        if self._settling > 0 == left:
            self._settling -= elapsed
            if self._settling <= 0:
                self._target = position
        self._remaining = left

    def _ease(self, position: Array, spring: Array, elapsed: float) -> None:
        if self._easing and not self.at_rest:
            self._gave_way_at = position
        wound_up = (
            self.at_rest
            and not self._blind.any()
            and (np.abs(spring) > WOUND_UP * self._limits.torque).any()
            and np.abs(position - self._gave_way_at).max() > 10 * REST_DRIFT
        )
        self._easing = self._easing + EASING * self._pace * elapsed if wound_up else 0.0
        if wound_up:
            stretch = self._target - position
            share = self._easing * elapsed / np.abs(stretch).max()
            self._target = self._target - min(1.0, share) * stretch

    def _watch_rest(self, position: Array, torque: Array, elapsed: float) -> None:
        self._rested += elapsed
        if self._remaining > 0 or np.abs(position - self._rest_pose).max() > REST_DRIFT:
            self._rested, self._rest_pose = 0.0, position
        share = min(1.0, 5 * elapsed / REST_TIME)
        self.holding_torque = self.holding_torque + share * (torque - self.holding_torque)

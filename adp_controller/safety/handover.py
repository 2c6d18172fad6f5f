"""The two ends of a run: whether the driver takes our torques, and who has the arm after us."""

import logging
import math
import subprocess
from collections.abc import Sequence

import numpy as np

from adp_controller.safety.stop import STIFFNESS, DampedStop
from adp_controller.safety.supervisor import Supervisor
from arm_core.arrays import Array

logger = logging.getLogger(__name__)

# The probe's torque grows for this many seconds, to this share of its joint's limit.
PROBE_TIME, PROBE_SHARE = 0.35, 0.15
# A motion in rad or m that shows a response, beyond twice the sensors' noise.
RESPONSE, LARGEST_NOISE = 0.001, 0.005
INACTIVE = "check that the driver's effort controller is active, and that the brakes are open"

# Seconds that the arm gets to come to rest, and that the profile's `handover` gets to finish.
REST_TIMEOUT, HANDOVER_TIMEOUT = 4.0, 10.0
# A further Ctrl-C counts only this many seconds after the question, and after the last Ctrl-C.
SECOND_THOUGHT = 1.0
# Seconds without states after which there is no arm left to hold.
DRIVER_GONE = 3.0
AWAITING_SUPPORT = "holding the arm until it is supported"


class Probe:
    """Holds the arm, and leans on its weakest joint harder and harder until something moves.

    A loaded but inactive effort controller takes commands and answers questions like an active one,
    so only the arm can tell. No integrator runs meanwhile.

    Attributes:
        answered: Whether the arm has moved.
        complaint: Why it is taken not to follow our torques, or "".
        resolution: The least motion that is not noise, in rad or m.
    """

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        arm, limits, start = supervisor.arm, supervisor.limits, supervisor.states.position
        load = arm.gravity(start) - supervisor.output.torque
        self._hold = DampedStop(arm, limits, start, 0 * start, load)
        inertia = arm.mass_matrix(start).diagonal()
        self._joint = joint = int(np.lexsort((inertia, limits.torque))[0])
        inwards = arm.upper_limit[joint] - start[joint] >= start[joint] - arm.lower_limit[joint]
        self._direction = np.eye(arm.dof)[joint] * (1 if inwards else -1)
        self._friction = PROBE_SHARE * limits.torque[joint] + 1.5 * arm.dry_friction[joint]
        self._stiffness = STIFFNESS * inertia[joint]
        self._start = self._last = start
        self._time = 0.0
        self.answered, self.complaint, self.resolution = False, "", RESPONSE

    def __call__(self, stamp: float, position: Array, velocity: Array) -> Array:
        """The total torque (n,) for a state."""
        supervisor, period = self._supervisor, self._supervisor.limits.period
        noise = min(np.abs(position - self._last - velocity * period).max(), LARGEST_NOISE)
        self.resolution = max(self.resolution, RESPONSE + 2 * noise)
        self._last, self._time = position, self._time + period
        self.answered = bool(np.abs(position - self._start).max() > self.resolution)
        least = self._stiffness * self.resolution / 2
        most = self._friction + 4 * least
        lean = least * (most / least) ** min(self._time / PROBE_TIME, 1.0)
        if self._time > 1.3 * PROBE_TIME and not self.answered:
            joint = supervisor.arm.joints[self._joint]
            self.complaint = (
                f"a torque of {most:.2g} on '{joint}' moved nothing; {INACTIVE}. "
                "If that joint's friction is as high, state it in the URDF"
            )
        holding = self._hold.torque(position, velocity, supervisor.output.torque, period)
        return np.asarray(holding + lean * self._direction)


class Handover:
    """Keeps the last node that commands from exiting, until something else has the arm.

    That is the controller that the profile's command switches to, or else a person who says so. A
    driver that is left alone holds a constant torque, under which a top-heavy arm sinks.

    Args:
        command: The profile's `handover`.
        namespace: What stands for `{namespace}` in it.
        service: The name of the service that calls `release`.

    Attributes:
        asked_at: When the user was asked to support the arm, on the monotonic clock.
    """

    def __init__(
        self, supervisor: Supervisor, command: Sequence[str], namespace: str, service: str
    ) -> None:
        self._supervisor, self._service = supervisor, service
        self._command = [word.replace("{namespace}", namespace.rstrip("/")) for word in command]
        self._process: subprocess.Popen[bytes] | None = None
        self._began = self.asked_at = math.inf
        self._interrupted = -math.inf
        self._released = False

    @property
    def waiting(self) -> bool:
        """Whether the user has been asked."""
        return self.asked_at < math.inf

    def release(self) -> bool:
        """The user says that the arm is supported. Return whether that was the question."""
        self._released = self.waiting
        return self._released

    def interrupt(self, now: float) -> None:
        """Take a further Ctrl-C, which is an answer unless it came in the haste of the first."""
        if now - max(self.asked_at, self._interrupted) > SECOND_THOUGHT:
            self.release()
        self._interrupted = now

    def done(self, now: float) -> bool:
        """Call this again and again while the arm is held. True once the node may exit."""
        stop, self._began = self._supervisor.stop, min(self._began, now)
        if self._released or (self.waiting and self._supervisor.silence > DRIVER_GONE):
            if self._process:
                self._process.kill()
            logger.warning(
                "Exiting: no handover took place, so the arm has only a constant torque."
            )
            return True
        if not (self._process or self.waiting):
            if stop and not stop.at_rest and now - self._began < REST_TIMEOUT:
                return False
            if self._command:
                self._began = now
                ordinary = ["chrt", "--other", "0", *self._command]
                self._process = subprocess.Popen(ordinary, start_new_session=True)
        if self._process and self._process.poll() == 0:
            return True
        running = self._process and self._process.returncode is None
        if not self.waiting and not (running and now - self._began < HANDOVER_TIMEOUT):
            self.asked_at = now
            logger.warning(
                "Still holding the arm, since %s. Support or brake it. Then type `release`, "
                "press Ctrl-C again, or run: ros2 service call %s std_srvs/srv/Trigger",
                "the handover failed" if self._process else "the profile has no `handover`",
                self._service,
            )
        return False

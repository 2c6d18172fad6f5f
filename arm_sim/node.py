"""The simulator's node. It looks like a ros2_control driver with a forward effort controller."""

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray, String

from arm_core import inputs, topics
from arm_core.ros import qos
from arm_core.ros.node import declare, run
from arm_core.task_file import load_task
from arm_sim.hand import Hand
from arm_sim.parameters import PARAMETERS
from arm_sim.plant import Plant

# Stamps start here because, by convention, a stamp of zero is no stamp.
FIRST_STAMP_NS = 10**9
IDLE_PERIOD = 0.1
HAND_PERIOD = 0.01  # seconds between states while a hand has the arm
HAND_SPEED = 3.0  # times the clock, in lockstep


class SimulatorNode(Node):
    """Until the first command, brakes hold the arm and its state is repeated.

    In lockstep each command then moves the arm by one period, so that results do not depend on the
    machine's load. In real time a timer does, under the last torque received. A simulated
    hand may have the arm first, and commands do not count until it has let go.
    """

    def __init__(self) -> None:
        super().__init__("arm_sim")
        self._settings = settings = declare(self, PARAMETERS)
        task = load_task(settings.task)
        arm = task.arm.with_mass_scale(settings.mass_scale)
        position, velocity = task.reference.at(0.0)[:2]
        if settings.start:
            with inputs.within("parameter 'start'"):
                start = inputs.vector(settings.start.split(","), arm.joints * 2)
            position, velocity = np.split(start, 2)
        self._plant = Plant(arm, position, velocity)
        self._plant.command(arm.gravity(position))
        self._state = JointState(name=arm.joints)
        self._steps = 0
        self._commanded = self._heard = False
        self._listeners = settings.listeners
        self._hand: Hand | None = None

        self._states = self.create_publisher(JointState, topics.JOINT_STATES, qos.LOSSLESS)
        self._description = self.create_publisher(String, topics.ROBOT_DESCRIPTION, qos.LATCHED)
        self._description.publish(String(data=arm.urdf))
        self.create_subscription(Float64MultiArray, topics.COMMANDS, self._on_command, qos.COMMANDS)
        self.create_timer(1 / settings.rate if settings.realtime else IDLE_PERIOD, self._on_timer)
        if settings.guided:
            self._hand = Hand(arm, position, settings.guided, settings.seed)
            period = HAND_PERIOD / (1 if settings.realtime else HAND_SPEED)
            self._guiding = self.create_timer(period, self._guide)

    def _guide(self) -> None:
        hand, plant, rate = self._hand, self._plant, self._settings.rate
        self._heard |= self._states.get_subscription_count() >= self._listeners
        if hand and self._heard:
            for _ in range(max(round(HAND_PERIOD * rate), 1)):
                plant.command(hand.torque(self._steps / rate, plant.position, plant.velocity))
                plant.step(1 / rate)
                self._steps += 1
            self._publish()
            if self._steps / rate > hand.duration:
                self._hand = None
                self._listeners += 1  # silent until a controller takes over
                self._guiding.cancel()

    def _on_command(self, message: Float64MultiArray) -> None:
        if self._hand:
            return
        torque = np.array(message.data)
        if torque.shape != self._plant.torque.shape or not np.isfinite(torque).all():
            self.get_logger().error(f"dropped the command {torque}", throttle_duration_sec=1.0)
            return
        self._plant.command(torque)
        self._commanded = True
        if not self._settings.realtime:
            self._step()

    def _on_timer(self) -> None:
        if self._commanded:
            if self._settings.realtime:
                self._step()
        elif not self._hand and self._states.get_subscription_count() >= self._listeners:
            self._publish()

    def _step(self) -> None:
        self._plant.step(1 / self._settings.rate)
        self._steps += 1
        self._publish()

    def _publish(self) -> None:
        state, plant = self._state, self._plant
        stamp = FIRST_STAMP_NS + round(self._steps * 1e9 / self._settings.rate)
        state.header.stamp.sec, state.header.stamp.nanosec = divmod(stamp, 10**9)
        state.position = plant.position.tolist()
        state.velocity = plant.velocity.tolist()
        state.effort = plant.torque.tolist()
        self._states.publish(state)


def main() -> int:
    """Run the simulator."""
    return run(lambda: [SimulatorNode()])

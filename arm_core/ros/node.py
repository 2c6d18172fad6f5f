"""What every node does: start as a process, declare parameters, load its task, take messages."""

import fcntl
import os
import signal
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import rclpy
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.exceptions import ParameterException
from rclpy.executors import Executor, SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import String

from arm_core import inputs, topics
from arm_core.errors import ArmLearningError, InputError
from arm_core.model.task import DescriptionNeededError, Task
from arm_core.ros import qos
from arm_core.ros.discovery import refuse_other_distribution, udp_only
from arm_core.ros.parameters import Parameter
from arm_core.ros.process import STOP_SIGNALS
from arm_core.task_file import load_task


class Stoppable:
    """Mixin for a node that ends by itself, or has work to finish when asked to stop."""

    exit_status: int | None = None

    def on_stop_request(self) -> None:
        """Called once on a signal. The node spins on until it sets `exit_status`."""
        self.exit_status = 0

    def on_interrupt(self) -> None:
        """Called for each Ctrl-C after that."""

    def fail(self, error: ArmLearningError) -> None:
        """End with a message. Raising it in a callback would make rclpy print a traceback."""
        print(error, file=sys.stderr, flush=True)
        self.exit_status = error.exit_status


def run(
    make_nodes: Callable[[], Sequence[Node]],
    argv: Sequence[str] | None = None,
    shared_memory: bool = True,
) -> int:
    """Spin nodes until a `Stoppable` one sets its exit status, or, if none is, until a signal.

    We take the signals ourselves: rclpy's handler would end the context before a last safe command
    could go out. Every node's `destroy_node` runs at the end, also after an error.

    Args:
        shared_memory: False for a process that must neither block another nor be blocked.
    """
    try:
        refuse_other_distribution()
    except InputError as error:
        print(error, file=sys.stderr)
        return error.exit_status
    from rclpy.experimental import EventsExecutor  # which a distribution refused above may lack

    signals: list[int] = []
    with nullcontext() if shared_memory else udp_only():
        rclpy.init(args=list(argv or sys.argv), signal_handler_options=SignalHandlerOptions.NO)
        anchor = _join()
    executor = EventsExecutor()
    for number in STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    nodes: Sequence[Node] = ()
    try:
        nodes = make_nodes()
        anchor.destroy_node()
        for number in STOP_SIGNALS:
            signal.signal(number, lambda number, _: signals.append(number))
        for node in nodes:
            executor.add_node(node)
        return _spin(executor, [node for node in nodes if isinstance(node, Stoppable)], signals)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except ArmLearningError as error:
        print(error, file=sys.stderr)
        return error.exit_status
    finally:
        if os.sched_getscheduler(0) == os.SCHED_FIFO:  # tidying up must not starve the guard
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
        for node in nodes:
            executor.remove_node(node)
            node.destroy_node()
        executor.shutdown()
        rclpy.try_shutdown()


def _join() -> Node:
    """Join DDS in turn with our other processes. The node keeps us joined while others come and go.

    Fast DDS picks a shared-memory port as a process's first node starts, and frees it as the last
    one ends. When many processes do so at once, one can be left with a port that hears nothing.
    """
    folder = os.open(tempfile.gettempdir(), os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        return Node(
            "_starting",
            use_global_arguments=False,
            enable_rosout=False,
            start_parameter_services=False,
        )
    finally:
        os.close(folder)


def _spin(executor: Executor, stoppable: list[Stoppable], signals: list[int]) -> int:
    asked = False
    while True:
        executor.spin_once(timeout_sec=0.05)  # EventsExecutor.spin never dispatches
        if signals:
            if not stoppable:
                return 0
            interrupt = signals.pop(0) == signal.SIGINT
            for node in stoppable:
                if not asked:
                    node.on_stop_request()
                elif interrupt:
                    node.on_interrupt()
            asked = True
        for node in stoppable:
            if node.exit_status is not None:
                return node.exit_status


def declare(node: Node, parameters: Iterable[Parameter]) -> SimpleNamespace:
    """Declare `parameters` and return their values. A bad one is refused with its name."""
    values = {}
    for parameter in parameters:
        with inputs.within(f"parameter '{parameter.name}'"):
            values[parameter.name] = _declare(node, parameter)
    return SimpleNamespace(**values)


def _declare(node: Node, parameter: Parameter) -> Any:
    descriptor = ParameterDescriptor(description=parameter.description, read_only=True)
    if parameter.choices:
        descriptor.additional_constraints = f"one of: {', '.join(parameter.choices)}"
    if parameter.limits and isinstance(parameter.default, int):
        low, high = map(int, parameter.limits)
        descriptor.integer_range = [IntegerRange(from_value=low, to_value=high, step=1)]
    elif parameter.limits:
        least, most = map(float, parameter.limits)
        descriptor.floating_point_range = [FloatingPointRange(from_value=least, to_value=most)]
    try:
        value = node.declare_parameter(parameter.name, parameter.default, descriptor).value
    except ParameterException as error:
        raise InputError(str(error)) from error
    return inputs.choice(value, "value", parameter.choices) if parameter.choices else value


def node_task(node: Node, path: str | Path) -> Task:
    """Load a task. If its robot is `robot_description`, wait for that topic first."""
    try:
        return load_task(path)
    except DescriptionNeededError:
        return load_task(path, _wait_for_description(node))


def companion(parent: Node, job: str) -> Node:
    """A bare node in `parent`'s namespace, for work that its executor must not see."""
    return Node(
        f"{parent.get_name()}_{job}",
        namespace=parent.get_namespace(),
        use_global_arguments=False,
        enable_rosout=False,
        start_parameter_services=False,
    )


def _wait_for_description(node: Node) -> str:
    received: list[String] = []
    topic = node.resolve_topic_name(topics.ROBOT_DESCRIPTION)
    listener = rclpy.create_node(f"_{node.get_name()}_description", use_global_arguments=False)
    listener.create_subscription(String, topic, received.append, qos.LATCHED)
    executor = SingleThreadedExecutor()
    executor.add_node(listener)
    while not received:
        node.get_logger().info(f"waiting for the URDF on {topic}", throttle_duration_sec=10.0)
        executor.spin_once(timeout_sec=0.2)
    executor.shutdown()
    listener.destroy_node()
    return str(received[0].data)


def waiting_messages(subscription: Any) -> Iterator[tuple[bytes, dict[str, Any]]]:
    """Each message's bytes, and what the middleware says of it. No executor may spin its node."""
    with subscription.handle:
        for _ in range(subscription.qos_profile.depth):
            if (taken := subscription.handle.take_message(subscription.msg_type, True)) is None:
                return
            yield taken

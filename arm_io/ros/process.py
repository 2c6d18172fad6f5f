"""Running nodes as a process."""

import fcntl
import os
import signal
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import nullcontext

import rclpy
from rclpy.experimental import EventsExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from arm_io.ros.transport import udp_only
from arm_io.stopping import STOP_SIGNALS
from arm_model.errors import ArmLearningError


class Stoppable:
    """Mixin for a node that ends by itself, or has work to finish when asked to stop."""

    exit_status: int | None = None

    def on_stop_request(self) -> None:
        """Called once on a signal. The node spins on until it sets `exit_status`."""
        self.exit_status = 0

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
        return 0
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


def _spin(executor: EventsExecutor, stoppable: list[Stoppable], signals: list[int]) -> int:
    asked = False
    while True:
        executor.spin_once(timeout_sec=0.05)  # EventsExecutor.spin never dispatches
        if signals and not asked:
            asked = True
            if not stoppable:
                return 0
            for node in stoppable:
                node.on_stop_request()
        for node in stoppable:
            if node.exit_status is not None:
                return node.exit_status

"""Running nodes as processes where `ros2 launch` is not installed."""

import ctypes
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from arm_core.ros import install
from arm_core.ros.discovery import refuse_other_distribution
from arm_core.ros.process import STOP_SIGNALS
from arm_learning.system.description import EXIT_TIMEOUT, NodeSpec, Role

PR_SET_PDEATHSIG = 1

Running = list[tuple[NodeSpec, subprocess.Popen[bytes]]]


def run_nodes(nodes: Sequence[NodeSpec], namespace: str, environment: Mapping[str, str]) -> int:
    """Run until the leading node exits, and return its status. No process outlives the call.

    A signal is the normal end too, if the leading node then exits with a result: 0 or 3.

    Raises:
        ArmLearningError: If a required node dies.
        KeyboardInterrupt: On Ctrl-C or SIGTERM, once all nodes have shut down in order.
    """
    refuse_other_distribution()
    signals: list[int] = []

    def note(number: int, _: FrameType | None) -> None:
        signals.append(number)

    handlers = {number: signal.signal(number, note) for number in STOP_SIGNALS}
    running: Running = []
    with tempfile.TemporaryDirectory(prefix="arm_learning_") as folder:
        try:
            for node in nodes:
                running.append((node, _start(node, namespace, environment, Path(folder))))
            _watch(running, signals)
        finally:
            _stop(running, signals)
            for number, handler in handlers.items():
                signal.signal(number, handler)
    for node, process in running:
        if node.role is Role.LEADING and not node.failure(process.returncode):
            return process.returncode
    raise KeyboardInterrupt


@contextmanager
def beside(nodes: Sequence[NodeSpec], namespace: str) -> Iterator[None]:
    """Run nodes while the caller does its own work."""
    with tempfile.TemporaryDirectory(prefix="arm_learning_") as folder:
        running = [(node, _start(node, namespace, os.environ, Path(folder))) for node in nodes]
        try:
            yield
        finally:
            _stop(running, [])


def _start(
    node: NodeSpec, namespace: str, environment: Mapping[str, str], folder: Path
) -> subprocess.Popen[bytes]:
    file = folder / f"{node.label}.yaml"
    content = {"/**": {"ros__parameters": node.parameters}}
    # JSON is YAML in which text stays text.
    file.write_text(json.dumps(content, ensure_ascii=False), "utf-8")
    arguments = ["--ros-args", "-r", f"__ns:=/{namespace.strip('/')}"]
    arguments += [word for rule in node.remappings.items() for word in ("-r", ":=".join(rule))]
    arguments += ["--params-file", str(file)]
    libc = ctypes.CDLL(None)
    return subprocess.Popen(
        [sys.executable, str(install.executable(node.executable)), *arguments],
        env={**environment, **node.environment},
        stdin=None if node.keyboard else subprocess.DEVNULL,
        # A session of its own keeps Ctrl-C for us, and the death signal covers our own SIGKILL.
        start_new_session=True,
        preexec_fn=lambda: libc.prctl(PR_SET_PDEATHSIG, signal.SIGTERM),
    )


def _watch(running: Running, signals: list[int]) -> None:
    """Return on a signal, or when the leading node is done."""
    watched = list(running)
    while not signals:
        for node, process in list(watched):
            if (status := process.poll()) is None:
                continue
            if error := node.failure(status):
                raise error
            if node.role is Role.LEADING:
                return
            print(f"The {node.exited(status)}; the others go on until Ctrl-C.", file=sys.stderr)
            watched.remove((node, process))
        time.sleep(0.05)


def _stop(running: Running, signals: list[int]) -> None:
    """Stop nodes stage by stage, so that the recorder sees the arm come to rest."""
    for stage in sorted({node.exit_stage for node, _ in running}):
        leaving = [(node, process) for node, process in running if node.exit_stage == stage]
        signals.clear()
        for _, process in leaving:
            process.terminate()
        deadline = time.monotonic() + EXIT_TIMEOUT
        while leaving := [(node, process) for node, process in leaving if process.poll() is None]:
            interrupt = bool(signals) and signals.pop() == signal.SIGINT
            for node, process in leaving:
                if node.patient and interrupt:
                    process.send_signal(signal.SIGINT)
                elif not node.patient and time.monotonic() > deadline:
                    process.kill()
            time.sleep(0.02)

"""Running nodes as processes where `ros2 launch` is not installed."""

import ctypes
import json
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import FrameType

from arm_core.errors import ArmLearningError
from arm_core.ros import install
from arm_core.ros.stopping import STOP_SIGNALS
from arm_learning.system.description import EXIT_TIMEOUT, NodeSpec, Role

PR_SET_PDEATHSIG = 1

Running = list[tuple[NodeSpec, subprocess.Popen[bytes]]]


def run_nodes(nodes: Sequence[NodeSpec], namespace: str, environment: Mapping[str, str]) -> int:
    """Run until the leading node exits, and return its status. No process outlives the call.

    Raises:
        ArmLearningError: If a required node dies.
        KeyboardInterrupt: On Ctrl-C or SIGTERM, once all nodes have shut down in order.
    """
    signals: list[int] = []

    def note(number: int, _: FrameType | None) -> None:
        signals.append(number)

    handlers = {number: signal.signal(number, note) for number in STOP_SIGNALS}
    running: Running = []
    with tempfile.TemporaryDirectory(prefix="arm_learning_") as folder:
        try:
            for node in nodes:
                running.append((node, _start(node, namespace, environment, Path(folder))))
            return _watch(running, signals)
        finally:
            _stop(running)
            for number, handler in handlers.items():
                signal.signal(number, handler)


def _start(
    node: NodeSpec, namespace: str, environment: Mapping[str, str], folder: Path
) -> subprocess.Popen[bytes]:
    file = folder / f"{node.label}.yaml"
    content = {"/**": {"ros__parameters": node.parameters}}
    # JSON is YAML in which text stays text.
    file.write_text(json.dumps(content, ensure_ascii=False), "utf-8")
    arguments = ["--ros-args", "-r", f"__ns:=/{namespace.strip('/')}", "--params-file", str(file)]
    libc = ctypes.CDLL(None)
    return subprocess.Popen(
        [sys.executable, str(install.executable(node.executable)), *arguments],
        env={**environment, **node.environment},
        stdin=None if node.executable == "console" else subprocess.DEVNULL,
        # A session of its own keeps Ctrl-C for us, and the death signal covers our own SIGKILL.
        start_new_session=True,
        preexec_fn=lambda: libc.prctl(PR_SET_PDEATHSIG, signal.SIGTERM),
    )


def _watch(running: Running, signals: list[int]) -> int:
    watched = list(running)
    while not signals:
        for node, process in list(watched):
            status = process.poll()
            if status is None:
                continue
            if node.role is Role.LEADING and status in (0, 3):
                return status
            how = (
                f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            )
            if node.role is not Role.OPTIONAL or status == 2:
                error = ArmLearningError(f"node '{node.label}' {how}, which ends the run")
                error.exit_status = 2 if status == 2 else 1
                raise error
            print(f"Node '{node.label}' {how}; the others go on until Ctrl-C.", file=sys.stderr)
            watched.remove((node, process))
        time.sleep(0.05)
    raise KeyboardInterrupt


def _stop(running: Running) -> None:
    """Stop nodes stage by stage, so that the recorder sees the arm come to rest."""
    for stage in sorted({node.exit_stage for node, _ in running}):
        processes = [process for node, process in running if node.exit_stage == stage]
        for process in processes:
            process.terminate()
        deadline = time.monotonic() + EXIT_TIMEOUT
        for process in processes:
            try:
                process.wait(max(0.0, deadline - time.monotonic()))
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

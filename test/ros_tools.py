"""A probe node and child processes, for tests on real DDS."""

import contextlib
import ctypes
import os
import secrets
import signal
import subprocess
import sys
import time
from pathlib import Path

COMMAND = [sys.executable, "-m", "arm_learning"]
LIBC, PR_SET_PDEATHSIG = ctypes.CDLL(None), 1


def descendants(pid):
    """The ids of a process's children, by the name of their parameter file."""
    found = {}
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        with contextlib.suppress(OSError, IndexError):
            words = Path(f"/proc/{child}/cmdline").read_text().rstrip("\0").split("\0")
            found[Path(words[-1]).stem] = int(child)
    return found


def alive(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


class Probe:
    """A node in the test's process, in a namespace of its own, and what it has started."""

    def __init__(self, folder):
        import rclpy
        from diagnostic_msgs.msg import DiagnosticArray
        from rclpy.executors import SingleThreadedExecutor

        self.folder = folder
        self.namespace = f"test_{secrets.token_hex(4)}"
        self.context = rclpy.Context()
        rclpy.init(context=self.context)
        self.node = rclpy.create_node("probe", namespace=self.namespace, context=self.context)
        self.executor = SingleThreadedExecutor(context=self.context)
        self.executor.add_node(self.node)
        self.processes, self.status, self.reports = [], {}, []
        self.unexpected = {}  # by node: its message and when that first came, unless it was awaited
        self.node.create_subscription(DiagnosticArray, "diagnostics", self._on_diagnostics, 50)

    def _on_diagnostics(self, array):
        for status in array.status:
            if status.message != self.message(status.name):
                self.unexpected[status.name] = (status.message, time.monotonic())
            values = {pair.key: pair.value for pair in status.values}
            self.status[status.name] = {"message": status.message, "level": status.level, **values}
            self.reports.append(f"{status.name}: {status.message}")

    def message(self, node="adp_controller"):
        return self.status.get(node, {}).get("message", "")

    def start(self, *command, **options):
        """Start a process. Its `output()` is what it has printed."""
        log = self.folder / f"process_{len(self.processes)}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                list(map(str, command)),
                stdout=file,
                stderr=file,
                cwd=self.folder,
                start_new_session=True,
                preexec_fn=lambda: LIBC.prctl(PR_SET_PDEATHSIG, signal.SIGKILL),
                **{"stdin": subprocess.DEVNULL, **options},
            )
        process.output = log.read_text
        self.processes.append(process)
        return process

    def start_node(self, executable, script=None, **parameters):
        """Start one of the package's nodes, or a `script` that stands in for its executable."""
        from arm_core.ros import install

        program = ["-c", script] if script else [install.executable(executable)]
        settings = [word for item in parameters.items() for word in ("-p", "{}:={}".format(*item))]
        remap = ["-r", f"__ns:=/{self.namespace}"]
        return self.start(sys.executable, *program, "--ros-args", *remap, *settings)

    def until(self, condition, timeout=60, explain=str):
        deadline = time.monotonic() + timeout
        while not (result := condition()):
            __tracebackhide__ = True
            assert time.monotonic() < deadline, (
                f"timed out; {explain()} {self.status}\n{self.outputs()}"
            )
            self.executor.spin_once(timeout_sec=0.02)
        return result

    def until_reported(self, text, node="adp_controller", timeout=60):
        self.until(lambda: text in self.message(node), timeout)
        self.unexpected.pop(node, None)

    def observe(self, seconds):
        """Let the system run for a while, to see what it does."""
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > end, seconds + 5)

    def outputs(self):
        return "\n".join(process.output()[-3000:] for process in self.processes)

    def collect(self, kind, topic, qos=5000):
        messages = []
        self.node.create_subscription(kind, topic, messages.append, qos)
        return messages

    def publisher(self, kind, topic, subscribers=1):
        publisher = self.node.create_publisher(kind, topic, 10)
        self.until(lambda: publisher.get_subscription_count() >= subscribers)
        return publisher

    def call(self, kind, service, request=None):
        client = self.node.create_client(kind, service)
        self.until(client.service_is_ready)
        future = client.call_async(request or kind.Request())
        self.until(future.done, 20)
        self.node.destroy_client(client)
        return future.result()

    def close(self):
        for process in reversed(self.processes):
            if process.poll() is None:
                for child in descendants(process.pid).values():
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(child, signal.SIGKILL)
                process.kill()
                process.wait()
        self.executor.shutdown()
        self.node.destroy_node()
        self.context.shutdown()

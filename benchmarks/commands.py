"""Each command from start to exit, beside the same call in a running Python program."""

import json
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import numpy as np

import arm_learning as al
from arm_core.recordings.motion_csv import write_motion
from arm_core.ros import install
from benchmarks.common import median_seconds, print_table

GOALS = {
    "two_link": [1.57, 0],
    "panda": [0, -0.5, 0, -2, 0, 1.6, 0.8],
}
WEIGHTS = {"torque_error": 1, "position": 100, "velocity": 10}
DURATION = 2
USUAL_MOTIONS = 4
DRIVER = Path(__file__).parents[1] / "test" / "position_driver.py"


def python(*words: object) -> float:
    """Seconds that a Python process takes. An exit status other than 0 is an error."""
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True, timeout=900)
    return time.perf_counter() - start


@cache
def floor() -> float:
    """Seconds for a program that loads the libraries that any such tool needs, and does nothing."""
    return median_seconds(partial(python, "-c", "import numpy, scipy.linalg, pinocchio"), 9)


def row(job: str, arm: str, words: list, call=None) -> tuple:
    """The command's time, and that of the API's `call`."""
    whole = python("-m", "arm_learning", *words)
    inside = f"{median_seconds(call, repeats=1):.2g}" if call else ""
    return job, arm, f"{whole:.2f}", f"{whole / floor():.1f}", inside


def noisy_recordings(task: Path, starts: np.ndarray, random: np.random.Generator) -> list[str]:
    files = [f"{task.stem}_{index}.csv" for index in range(len(starts))]
    for file, start in zip(files, starts, strict=True):
        plan = al.plan(task, start, DURATION)
        for channel in (plan.motion.position, plan.motion.velocity, plan.motion.effort):
            channel += random.normal(0, 1e-4, channel.shape)
        al.save(plan, file)
    return files


def arm_rows(robot: str):
    goal, random = np.array(GOALS[robot], dtype=float), np.random.default_rng(0)
    cost = [{"feature": name, "weight": weight} for name, weight in WEIGHTS.items()]
    task = Path(f"{robot}.yaml")
    task.write_text(json.dumps({"robot": robot, "reference": {"goal": GOALS[robot]}, "cost": cost}))
    starts = goal + random.uniform(-0.3, 0.3, (10 * USUAL_MOTIONS, len(goal)))
    files = noisy_recordings(task, starts, random)
    al.learn(task, files[:1])  # loads its modules

    def motion(command: str, seconds: int) -> list:
        start, out = ",".join(map(str, starts[0])), f"{robot}_{command}_{seconds}.csv"
        return [command, task, f"--start={start}", "--duration", seconds, "--out", out]

    for seconds in (DURATION, 10 * DURATION):
        call = partial(al.plan, task, starts[0], seconds)
        yield row(f"plan {seconds} s", robot, motion("plan", seconds), call)

    yield row("inspect", robot, ["inspect", files[0]])
    for count, agents in ((USUAL_MOTIONS, None), (len(files), None), (USUAL_MOTIONS, 4)):
        team = ["--agents", agents] if agents else []
        yield row(
            f"learn {count} motions" + (f", {agents} agents" if agents else ""),
            robot,
            ["learn", task, *files[:count], *team, "--out", f"{robot}_learned"],
            partial(al.learn, task, files[:count], agents=agents),
        )

    al.track(task, starts[0], 0.1)
    for seconds in (5, 50):
        call = partial(al.track, task, starts[0], seconds)
        yield row(f"track {seconds} s", robot, motion("track", seconds), call)


def people_rows(robot: str):
    """One log at 100 Hz, in which a curved stroke is shown again and again with moves back."""
    task, home = Path(f"{robot}_bare.yaml"), np.array(GOALS[robot], dtype=float)
    task.write_text(f"robot: {robot}")
    random, joints = np.random.default_rng(1), al.load_task(task).arm.joints
    along = (1 - np.cos(np.linspace(0, np.pi, 250)))[:, None] / 2
    reach, arc = random.uniform(0.2, 0.5, (2, len(home))) * [[1], [-1]]
    for count in (10, 100):
        parts = []
        for _ in range(count):
            there = along * reach * random.normal(1, 0.05) + np.sin(
                np.pi * along
            ) * arc * random.normal(1, 0.1)
            parts += [0 * there[:120], there, there[[-1] * 120], (1 - along) * there[-1]]
        position = home + np.vstack([*parts, parts[0]])
        position += random.normal(0, 1e-4, position.shape)
        log = f"{robot}_shown_{count}.csv"
        write_motion(log, al.Motion(np.arange(len(position)) / 100, position), joints)
        words = ["learn", task, log, "--out", f"{robot}_taught"]
        yield row(f"learn {count} demonstrations", robot, words, partial(al.learn, task, log))
    start, learned = ",".join(map(str, home)), f"{robot}_taught/task.yaml"
    for seconds in (3, 30):
        words = ["plan", learned, f"--start={start}", "--duration", seconds]
        call = partial(al.plan, learned, home, seconds)
        yield row(
            f"plan {seconds} s as shown",
            robot,
            [*words, "--out", f"{robot}_as_shown_{seconds}.csv"],
            call,
        )


def identification_rows(robot: str):
    task, start = f"{robot}_bare.yaml", ",".join(map(str, GOALS[robot]))
    for seconds in (20, 200):
        log = f"{robot}_excitation_{seconds}.csv"
        words = ["identify", task, "--excitation", log, f"--start={start}", "--duration", seconds]
        yield row(
            f"excitation of {seconds} s", robot, words, partial(al.excite, task, start, seconds)
        )
        words = ["identify", task, log, "--out", f"{robot}_identified"]
        yield row(f"identify {seconds} s", robot, words, partial(al.identify, task, log))


def recording_row() -> tuple:
    namespace = f"/benchmark_{secrets.token_hex(4)}"
    simulator = [sys.executable, install.executable("arm_sim"), "--ros-args"]
    simulator += ["-r", f"__ns:={namespace}", "-p", "task:=two_link.yaml"]
    with subprocess.Popen(simulator) as process:
        try:
            words = ["record", "--duration", 1, "--namespace", namespace, "--out", "second"]
            return row("record 1 s", "two_link", words)
        finally:
            process.terminate()


def until(job: str, arm: str, words: list, text: str) -> tuple:
    """The time until a command that waits for its user has printed `text`."""
    start, command = time.perf_counter(), [sys.executable, "-u", "-m", "arm_learning"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([*command, *map(str, words)], text=True, **pipes) as process:
        if not any(text in line for line in process.stdout):
            raise RuntimeError(f"{job}: it ended without saying '{text}'")
        whole = time.perf_counter() - start
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    return job, arm, f"{whole:.2f}", f"{whole / floor():.1f}", ""


def waiting_rows():
    """On the Panda, over a floor, with the tests' MuJoCo driver that takes positions."""
    task, namespace = Path("cell.yaml"), f"/benchmark_{secrets.token_hex(4)}"
    task.write_text("robot: panda\nobstacles: [{floor: -0.1}]")
    arm, where = al.load_task(task).arm, ["--namespace", namespace]
    settings = {"urdf": str(arm.source), "joints": arm.joints, "start": GOALS["panda"]}
    settings |= {"namespace": namespace, "log": "driver_log.json"}
    Path("driver.json").write_text(json.dumps(settings))
    with subprocess.Popen([sys.executable, DRIVER, "driver.json"]) as driver:
        try:
            for seconds in (3, 30):
                words = ["execute", f"panda_as_shown_{seconds}.csv", "--task", task, *where]
                words += ["--controller", "arm_controller"]
                yield until(f"execute {seconds} s, until it asks", "panda", words, "type `go`")
            words = ["teach", "--task", task, *where, "--out", "listened"]
            yield until("teach, until it listens", "panda", words, "Listening")
        finally:
            driver.terminate()
    for count in (10, 100):
        words = ["view", task, f"panda_shown_{count}.csv"]
        yield until(f"view {count} demonstrations, until it serves", "panda", words, "Watch at")


def rows():
    yield "Python, importing numpy, scipy and Pinocchio", "", f"{floor():.2f}", "1.0", ""
    yield row("--help", "", ["--help"])
    for robot in GOALS:
        yield from arm_rows(robot)
        yield from people_rows(robot)
        yield from identification_rows(robot)
    yield row("demo", "two_link", ["demo", "--out", "demo"])
    yield row("demo --teach", "two_link", ["demo", "--teach", "--out", "taught"])
    yield row("inspect the demo's bag", "two_link", ["inspect", "demo/bag"])
    yield row("learn the demo's bag", "two_link", ["learn", "demo/task.yaml", "demo/bag"])
    yield recording_row()
    yield from waiting_rows()
    yield row("reproduce ioc", "", ["reproduce", "ioc", "--out", "ioc"])
    yield row(
        "reproduce tracking", "two_link_horizontal", ["reproduce", "tracking", "--out", "adp"]
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST")
        header = ["Job", "Arm", "Command", "Over the imports alone", "Python API"]
        print_table("Seconds", header, rows())


if __name__ == "__main__":
    main()

"""`identify` on real logs, beside weighted least squares on base parameters; and its speed.

`python -m benchmarks.identification ROBOT.urdf LOG.csv` runs the comparison on a log of your own.
"""

import importlib.util
import itertools
import sys
import time
import tracemalloc
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy.linalg import qr

import arm_learning as al
from arm_core.identification.torque_model import Smoothed, low_pass, sticking
from arm_core.model import batch
from arm_core.recordings.recording import read_stretches

DATA = Path(__file__).parents[2] / "shared" / "data" / "robots"
TRAINING, CUTOFF = 0.6, 6.0


def part(motion, rows):
    return al.Motion(motion.time[rows], motion.position[rows], None, motion.effort[rows])


def kinematics(motion):
    path = Smoothed(motion.time, motion.position, 2.5 * CUTOFF)
    return [path.at(motion.time, order) for order in range(3)]


def drive_columns(motion, drives, width):
    """Each drive's inertia, viscous and Coulomb friction, and offset. Width 0 is our Dahl state."""
    q, v, a = (values @ drives.T for values in kinematics(motion))
    own = np.stack([a, v, np.tanh(v / width) if width else sticking(q), np.ones_like(v)], axis=-1)
    return (drives.T[:, :, None] * own[:, None]).reshape(*motion.position.shape, -1)


def filtered(columns, motion):
    stride = max(1, round(0.04 / motion.step))
    return low_pass(columns, CUTOFF, motion.step)[2 * stride : -2 * stride : stride]


def weighted_least_squares(arm, training, testing, wrist, width):
    """Gautier's method: base parameters by QR, and each joint weighted by its own residual."""
    drives = np.vstack([np.eye(arm.dof), wrist])
    design, unseen = (
        np.dstack([batch.regressors(arm, *kinematics(m)), drive_columns(m, drives, width)])
        for m in (training, testing)
    )
    design, effort = filtered(design, training), filtered(training.effort, training)
    triangle, order = qr(np.concatenate(design), mode="r", pivoting=True)
    base = order[: np.sum(np.abs(np.diag(triangle)) > 1e-8 * abs(triangle[0, 0]))]
    design, weights = design[..., base], np.ones(arm.dof)
    for _ in range(2):
        weighted = np.concatenate(design * weights[:, None]), (effort * weights).ravel()
        parameters = np.linalg.lstsq(*weighted, rcond=None)[0]
        weights = 1 / np.std(effort - design @ parameters, axis=0)
    return unseen[..., base] @ parameters


def figaroh(arm, training, testing, wrist):
    """Its regressor, base parameters and weighted least squares, on the same filtered signals."""
    from figaroh.identification.identification_tools import weigthed_least_squares
    from figaroh.tools.qrdecomposition import get_baseIndex
    from figaroh.tools.regressor import build_regressor_basic

    robot, n = SimpleNamespace(model=arm.model, data=arm.data), arm.dof
    terms = dict.fromkeys(("has_friction", "has_actuator_inertia", "has_joint_offset"), True)

    def regressor(motion):
        own = build_regressor_basic(robot, *kinematics(motion), {**terms, "act_idxv": range(n)})
        own = own.reshape(n, len(motion.time), -1).swapaxes(0, 1)
        return np.dstack([own, drive_columns(motion, wrist, 1e-9)]) if len(wrist) else own

    design = np.concatenate(filtered(regressor(training), training).swapaxes(0, 1))
    effort = filtered(training.effort, training).T.ravel()
    base = list(get_baseIndex(design, [str(column) for column in range(design.shape[1])]))
    design, ends = design[:, base], {"idx_tau_stop": len(effort) // n * np.arange(1, n + 1)}
    first = np.linalg.lstsq(design, effort, rcond=None)[0]
    parameters = weigthed_least_squares(robot, first, design, effort, design @ first, ends)
    return regressor(testing)[..., base] @ parameters


def compare(task, motion):
    """Each method's RMS error over all joints below 6 Hz, on the log's end and where the arm
    moves in it; and its seconds.

    A peer gets the best of its settings, chosen on that same end.
    """
    arm, split = task.arm, round(TRAINING * len(motion.time))
    training, testing = part(motion, slice(split)), part(motion, slice(split, None))
    wrists = np.empty((0, arm.dof)), np.eye(arm.dof)[-2:].sum(axis=0, keepdims=True)

    moving = np.abs(kinematics(testing)[1]).max(axis=1) > 0.02

    def ours():
        model = al.identify(task, [training])
        return model.torque(testing) / model.gains

    def least_squares(widths):
        settings = itertools.product(wrists, widths)
        return [partial(weighted_least_squares, arm, training, testing, *s) for s in settings]

    def score(method):
        begun = time.process_time()
        error = low_pass(method() - testing.effort, CUTOFF, motion.step)
        seconds = time.process_time() - begun
        return np.sqrt(np.mean(error**2)), np.sqrt(np.mean(error[moving] ** 2)), seconds

    methods = {
        "identify": [ours],
        "weighted least squares": least_squares((0.001, 0.01, 0.1, 0.3)),
        "the same with our Dahl friction": least_squares((0,)),
    }
    if importlib.util.find_spec("figaroh"):
        methods["figaroh"] = [partial(figaroh, arm, training, testing, wrist) for wrist in wrists]
    return {name: min(map(score, settings)) for name, settings in methods.items()}


def growth():
    """Time and memory for a UR5's log at 500 Hz."""
    task = al.make_task({"robot": "ur5"})
    random = np.random.default_rng(0)
    rates = random.uniform(0.5, 4, 6)
    print("\n| Log, s | Seconds | Peak MB beyond the log |\n|---|---|---|")
    for duration in (36, 360, 3600):
        times = np.arange(0, duration, 0.002)
        sine, cosine = np.sin(rates * times[:, None]), np.cos(rates * times[:, None])
        effort = batch.torques(task.arm, sine, rates * cosine, -(rates**2) * sine)
        motion = al.Motion(times, sine, None, effort + random.normal(0, 0.2, effort.shape))
        tracemalloc.start()
        begun = time.process_time()
        al.identify(task, [motion])
        seconds, peak = time.process_time() - begun, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"| {duration} | {seconds:.2g} | {peak / 1e6:.0f} |")


def main(robot=DATA / "tx40.urdf", log=DATA / "tx40.csv"):
    if Path(log).exists():
        task = al.make_task({"robot": str(robot)})
        motion = max(read_stretches(log, task).motions, key=lambda motion: len(motion.time))
        results = compare(task, motion)
        print(f"| {Path(log).name} | Held-out RMS | While moving | Seconds |\n|---|---|---|---|")
        for name, row in results.items():
            print("| {} | {:.2f} | {:.2f} | {:.2f} |".format(name, *row))
    if len(sys.argv) == 1:
        growth()


if __name__ == "__main__":
    al.identify  # noqa: B018  (imports are not timed)
    main(*sys.argv[1:])

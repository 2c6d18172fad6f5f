"""The whole loop on MuJoCo arms that are not their URDFs: excite, identify, track, learn."""

import sys
import tempfile

import numpy as np

import arm_learning as al
from adp_controller.controller import Controller
from adp_controller.excitation import Excitation
from testbed.real_arms import POSES, RealArm, identified_task, stated_task, tracking_error

DEMONSTRATIONS = 10


def learned(real, task):
    """The verdict, the share of weights that the intervals cover, and the worst weight's error."""
    excitation = Excitation(DEMONSTRATIONS, 0.05, real.seed)
    controller = Controller(task, excitation=excitation, velocity_lag=task.velocity_lag)
    result = al.learn(task, real.drive(controller, 4 + 3.5 * DEMONSTRATIONS).demonstrations())
    truth = task.cost.weights[1:]
    low, high = np.array(list(result.intervals.values()))[1:].T
    weights = np.array(list(result.weights.values()))[1:]
    return (
        result.status,
        np.mean((low <= truth) & (truth <= high)),
        np.abs(weights / truth - 1).max(),
    )


def main(seeds=3, *robots):
    print(
        "| Arm | Seed | URDF, mrad | Identified, mrad | Ratio | `learn` | Covered | Worst weight |"
    )
    print("|---" * 8 + "|")
    folder = tempfile.TemporaryDirectory()
    for robot in robots or POSES:
        for seed in range(int(seeds)):
            real = RealArm(robot, seed)
            task = stated_task(real)
            found = identified_task(real, task, folder.name)
            before, after = (1e3 * tracking_error(real, each) for each in (task, found))
            print(
                f"| {robot} | {seed} | {before:.2f} | {after:.2f} | {before / after:.1f} |", end=""
            )
            print(" {} | {:.0%} | {:.0%} |".format(*learned(real, found)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

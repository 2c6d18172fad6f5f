"""The whole loop on MuJoCo arms that are not their URDFs: excite, identify, track, learn."""

import sys
import tempfile

import numpy as np

import arm_learning as al
from adp_controller.controller import Controller
from adp_controller.excitation import Excitation
from testbed.real_arms import POSES, RealArm

COST = [
    {"feature": "torque_error", "shared": True, "weight": 1},
    {"feature": "position", "weight": 400},
    {"feature": "velocity", "weight": 20},
]
DEMONSTRATIONS = 10


def stated_task(real):
    """What a user starts with: the URDF, and rotor inertias that are half too high."""
    n = len(real.joints)
    wave = {
        "offset": POSES[real.robot],
        "amplitude": 0.3,
        "frequency": [1.0, 2.0] * (n // 2) + [1.0] * (n % 2),
    }
    rotors = (1.5 * real.rotors).tolist()
    return al.make_task(
        {
            "robot": real.robot,
            "rotor_inertia": rotors,
            "reference": {"sinusoid": wave},
            "cost": COST,
        }
    )


def identified_task(real, task, folder):
    exciting = al.tracking_task(al.excite(task, POSES[real.robot]), "excitation.csv")
    run = real.drive(Controller(exciting), 20)
    log = al.Motion(run.time, run.position, run.velocity, run.torque)
    return al.load_task(al.save(al.identify(task, [log]), folder) / "task.yaml")


def tracking_error(real, task):
    """RMS over the joints and one period, in rad."""
    run = real.drive(Controller(task), 4 + 2 * np.pi)
    error = run.position - task.reference.at(run.time)[0]
    return np.sqrt(np.mean(error[run.time > 4] ** 2))


def learned(real, task):
    """The verdict, the share of weights that the intervals cover, and the worst weight's error."""
    controller = Controller(task, excitation=Excitation(DEMONSTRATIONS, 0.05, real.seed))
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
    for robot in robots or ("two_link", "ur5"):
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

"""Excite, identify and learn over ROS, on a MuJoCo driver that is not our model."""

import numpy as np
import pytest
from hardware_rig import REAL_TIME, Rig

import arm_learning as al

pytest.importorskip("mujoco")
from testbed.real_arms import POSES, RealArm, stated_task

pytestmark = [*REAL_TIME, pytest.mark.slow]


def run_on(probe, real, task, seconds, *options):
    """Run `hardware` with this task, and return its rig once it has ended."""
    arm = {"robot": real.robot, "joints": list(real.joints), "start": POSES[real.robot]}
    physics = {"mass_scale": 1, "friction": 0, "rotor_inertia": real.rotors[::-1].tolist()}
    profile = {"torque_limit": 87, "velocity_limit": 3} if real.robot == "two_link" else {}
    (probe.folder / "real.urdf").write_text(real.urdf)
    probe.status.clear()
    rig = Rig(
        probe,
        {**arm, "sinusoid": None, "profile": profile},
        urdf=probe.folder / "real.urdf",
        task=task.describe(),
        physics=physics,
    )
    rig.out = probe.folder / f"out_{len(probe.processes)}"
    rig.run_until_moving(*options).run_ticks(seconds, timeout=120)
    rig.interrupt()
    return rig.finish()


@pytest.mark.parametrize("robot", ["two_link", "ur5"])
def test_the_loop_closes(probe, robot):
    real = RealArm(robot, seed=5)
    task = stated_task(real)
    excitation, path = al.excite(task, POSES[robot]), probe.folder / "excitation.csv"
    al.save(excitation, path)
    rig = run_on(probe, real, al.tracking_task(excitation, path), 20)
    folder = al.save(al.identify(task, rig.out / "bag"), probe.folder / "identified")
    found = al.load_task(folder / "task.yaml")
    assert found.arm.dry_friction == pytest.approx(real.friction, rel=0.25)
    assert found.velocity_lag == pytest.approx(0.001, abs=2e-4)

    rig = run_on(probe, real, found, 34, "--excitation", 10)
    result = al.learn(found, rig.out / "bag")
    low, high = np.array(list(result.intervals.values())).T
    assert result.status == "identified", result.estimate.reason
    assert np.all((low <= task.cost.weights) & (task.cost.weights <= high)), result.intervals

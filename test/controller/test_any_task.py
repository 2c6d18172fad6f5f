"""Real arms with light wrists, and every kind of cost that `learn` can write."""

import numpy as np
import pytest
from control_helpers import SLIDER, errors, on_reference, rms

from adp_controller.controller import Controller
from arm_core.errors import InputError
from arm_core.model.arm import Arm
from arm_core.model.integrators import stable_step
from arm_core.model.motion import Motion
from arm_core.optimal.steps import advance
from arm_core.recordings.motion_csv import write_motion
from arm_core.task_file import make_task
from arm_learning.tracking import World, run_closed_loop
from testbed.control_tasks import COST, tracking_task

LATE_AND_HEAVY = World(mass_scale=1.2, delay=2, loss=0.05)


def settles_in_an_imperfect_world(robot, **entries):
    arm = Arm.load(robot, xacro_args=entries.get("xacro_args"))
    low, high = np.maximum(arm.lower_limit, -1), np.minimum(arm.upper_limit, 2)
    wave = {"offset": (low + high) / 2, "amplitude": (high - low) / 10, "frequency": 2}
    task = tracking_task(str(robot), reference={"sinusoid": wave}, **entries)
    start = on_reference(task, (high - low) / 100)
    run = run_closed_loop(Controller(task), *start, 6, LATE_AND_HEAVY)
    assert rms(run, 5) < 0.01 and not run.falling_back[-500:].any()
    chatter = np.abs(np.diff(run.torque[-500:], axis=0)).max(axis=0)
    assert (chatter < 0.01 * arm.torque_limit).all()


@pytest.mark.parametrize("name", ["fer_from_xacro", "gen3_2f85", "ur5e_from_xacro"])
def test_public_arms_settle_with_delay_loss_and_extra_mass(public_data, name):
    settles_in_an_imperfect_world(public_data / "urdf" / f"{name}.urdf")


@pytest.mark.slow
def test_a_public_xacro_settles_too(public_data):
    path = public_data / "urdf" / "ur_description" / "urdf" / "ur.urdf.xacro"
    settles_in_an_imperfect_world(path, xacro_args={"ur_type": "ur5e"})


def test_the_panda_settles_too():
    settles_in_an_imperfect_world("panda")


@pytest.mark.parametrize(("factor", "stable"), [(1, True), (1.5, False)])
def test_the_stable_step_is_near_the_edge_of_rk4s_stability(factor, stable):
    arm, q, v = Arm.load("two_link_horizontal"), np.array([0.3, 1.0]), np.array([0, 1e-9])
    step = factor * stable_step(arm, q)
    for _ in range(20):
        q, v = advance(arm.acceleration, q, v, np.zeros(2), step)
    assert (np.abs(v).max() < 1e-9) == stable


def test_a_light_wrist_with_heavy_damping_settles():
    wrist = """<link name="tool"><inertial><mass value="0.1"/>
        <inertia ixx="1e-4" iyy="1e-4" izz="1e-4" ixy="0" ixz="0" iyz="0"/></inertial></link>
      <joint name="twist" type="continuous"><parent link="cart"/><child link="tool"/>
        <axis xyz="0 0 1"/><dynamics damping="0.3"/></joint></robot>"""
    content = {"robot": "robot_description", "reference": {"goal": [0.3, 1]}, "cost": COST}
    task = make_task(content, urdf=SLIDER.replace("</robot>", wrist))
    run = run_closed_loop(Controller(task), *on_reference(task, 0.05), 4, LATE_AND_HEAVY)
    assert rms(run, 3.5) < 0.002 and not run.falling_back.any()


def term(feature, weight, **entries):
    return {"feature": feature, "weight": weight, **entries}


COSTS = {
    "total torque": [term("torque", 1, shared=True), term("position", 100, shared=True)],
    "zero weights": [term("torque", [1, 0]), term("position", [0, 20]), term("velocity", 0)],
    "torque alone": [term("torque_error", 1)],
    "acceleration": [term("acceleration", 1), term("position", 50), term("power", 0.1)],
    "task space": [
        term("torque", 1),
        term("frame_position", 100, frame="tip"),
        term("frame_velocity", 5, frame="tip"),
    ],
}


@pytest.mark.parametrize("cost", COSTS.values(), ids=COSTS)
def test_any_cost_gives_a_controller_that_converges(cost):
    task = tracking_task("two_link", reference={"goal": [1, 0.8]}, cost=cost, integrator="euler")
    run = run_closed_loop(Controller(task), *on_reference(task, 0.1), 5)
    assert np.abs(errors(run, 4.5)).max() < 0.01 and not run.falling_back.any()


def recorded_task(folder):
    time = np.linspace(0, 2, 41)
    position = np.outer(0.3 * (1 - np.cos(np.pi * time)), [1, -1])
    write_motion(folder / "plan.csv", Motion(time, position), ["shoulder", "elbow"])
    content = {"robot": "two_link", "reference": {"recording": "plan.csv"}, "cost": COST}
    return make_task(content, folder)


def test_a_recording_is_tracked(tmp_path):
    task = recorded_task(tmp_path)
    assert rms(run_closed_loop(Controller(task), *on_reference(task), 3), 0) < 1e-3


def test_a_recording_that_stays_past_a_limit_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"reference: .* beyond its limits"):
        Controller(recorded_task(tmp_path), torque_limit=8)


def test_a_reference_beyond_the_limits_is_refused_by_name():
    with pytest.raises(InputError, match="panda_joint4"):
        Controller(tracking_task("panda", reference={"goal": [0, 0, 0, 0.5, 0, 1, 0]}))


def test_a_cost_of_zeros_is_refused():
    with pytest.raises(InputError, match="every weight is zero"):
        Controller(tracking_task("two_link", cost=[term("position", 0)]))

"""Joints that do not affect each other, as on a SCARA or a gantry, leave a scale open."""

import numpy as np
import pytest

import arm_learning as al
from arm_core.model.arm import Arm
from arm_core.model.coupling import coupled_joints
from testbed.estimation_cases import covered, learn, observe, truth

LINK = """<link name="{0}"><inertial><origin xyz="{2} 0 0"/><mass value="{1}"/>
<inertia ixx="0.01" iyy="0.03" izz="0.03" ixy="0" ixz="0" iyz="0"/></inertial></link>"""
JOINT = """<joint name="{0}" type="{1}"><parent link="{2}"/><child link="{0}_link"/>
<origin xyz="0.3 0 0" rpy="{3} 0 0"/><axis xyz="0 0 1"/>
<limit lower="-3" upper="3" effort="500" velocity="50"/></joint>"""
STARTS = [[0.2, 1.3, 0.2], [0.8, 0.6, -0.1]]


def scara(folder, tilt=0.0, shared=False):
    """The quill leans by `tilt` rad."""
    parts = [
        LINK.format("inner_link", 4, 0.15) + JOINT.format("inner", "revolute", "base", 0),
        LINK.format("outer_link", 3, 0.12) + JOINT.format("outer", "revolute", "inner_link", 0),
        LINK.format("quill_link", 1, 0) + JOINT.format("quill", "prismatic", "outer_link", tilt),
    ]
    urdf = folder / "scara.urdf"
    urdf.write_text(f'<robot name="scara"><link name="base"/>{"".join(parts)}</robot>')
    cost = [
        {"feature": "torque_error", "shared": shared, "weight": 1 if shared else [1, 2, 0.1]},
        {"feature": "position", "weight": [400, 200, 500]},
        {"feature": "velocity", "weight": [6, 3, 20]},
    ]
    entries = {"robot": str(urdf), "reference": {"goal": [0.5, 1, 0.08]}, "cost": cost}
    task = al.make_task({**entries, "model_uncertainty": None if shared else 0})
    return task, [al.plan(task, start, 1.5).motion for start in STARTS]


@pytest.mark.parametrize("robot", ["two_link", "two_link_horizontal", "ur5", "panda"])
def test_the_joints_of_usual_arms_all_affect_each_other(robot):
    assert coupled_joints(Arm.load(robot)).all()


@pytest.mark.parametrize("noise", [0.0, 1e-5])
@pytest.mark.parametrize("agents", [None, 2])
def test_a_quill_s_weights_cannot_be_compared_with_the_others(tmp_path, noise, agents):
    task, motions = scara(tmp_path, tilt=np.pi - 3.1416)
    result = al.learn(task, observe(motions, 0, noise), agents=agents)
    assert result.status == "unidentifiable"
    assert "position/quill" in result.estimate.reason and "shared" in result.estimate.reason
    assert result.intervals["position/quill"] == [0, np.inf]
    assert result.weights["position/outer"] == pytest.approx(200, rel=0.01)


@pytest.mark.parametrize("noise", [0.0, 1e-9, 1e-6, 1e-4])
@pytest.mark.parametrize("tilt", [3e-4, 3e-3, 0.03])
def test_a_quill_that_hardly_couples_gets_no_wrong_weights(tmp_path, tilt, noise):
    task, motions = scara(tmp_path, tilt)
    result = learn(task, observe(motions, 0, noise))
    assert result.status != "poor_fit"
    if result.status == "identified":
        close = np.isclose(result.weights, truth(task), rtol=0.02)[1:]
        assert (covered(result, truth(task)) | close).all()


def test_a_shared_torque_weight_identifies_the_rest(tmp_path):
    task, motions = scara(tmp_path, shared=True)
    result = learn(task, motions)
    assert result.status == "identified"
    assert result.weights == pytest.approx(truth(task), rel=1e-6)

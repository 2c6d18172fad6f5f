"""The controller as it runs on hardware, in simulated time and without ROS."""

import numpy as np
import pytest
from hardware_rig import COST, TWO_LINK

from adp_controller.excitation import Excitation
from adp_controller.profile import parse_profile
from adp_controller.session import Session
from arm_core.task_file import make_task
from arm_sim.plant import Plant

PROFILE = {"joints": TWO_LINK["joints"], "rate": 500, "adds_gravity": False, "effort": "torque"}


def run(anticipate=True, blocked_from=np.inf):
    """The torques, and the session, after an approach and one displacement."""
    reference = {"sinusoid": TWO_LINK["sinusoid"]}
    task = make_task({"robot": "two_link", "reference": reference, "cost": COST})
    limits = {"torque_rate_limit": 1000, "tracking_error_limit": 1, "torque_limit": [60, 30]}
    session = Session(task, parse_profile(PROFILE | limits), Excitation(1, 0.05), on_hardware=True)
    if not anticipate:
        session.controller.law.anticipate = lambda *_: None
    plant, torques = Plant(task.arm, TWO_LINK["start"], [0, 0]), []
    for tick in range(3000):
        now = tick / 500
        command = session.supervisor.answer(now, now, plant.position, plant.velocity, now)
        if tick == 250:
            assert session.refusal(now) == ""
            session.activate()
        if command is not None:
            torques.append(command)
            if session.tracking:
                session.review(now)
            plant.command(command)
            plant.step(0.002)
        if now <= blocked_from:
            pose = plant.position
        else:
            plant.position, plant.velocity = pose, np.zeros(2)
    return np.array(torques), session


def test_taking_the_nonlinear_terms_ahead_barely_changes_the_torque():
    (early, session), (exact, _) = run(), run(anticipate=False)
    assert session.controller.demonstrations == 1
    assert 0 < np.abs(early - exact).max() < 0.02


def test_a_blocked_arm_is_noticed_even_within_its_tracking_error_bound():
    torques, session = run(blocked_from=2.5)
    assert "is blocked or pushed" in session.supervisor.fault
    assert torques[-1] == pytest.approx(torques[-200], abs=1e-3)

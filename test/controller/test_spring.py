"""The law that training starts from, far from the reference."""

from dataclasses import replace

import numpy as np

from adp_controller.law import targets
from adp_controller.rollout.design import Design
from adp_controller.rollout.network import Network
from adp_controller.rollout.policy import Policy
from adp_controller.rollout.rehearsal import Rehearsal
from adp_controller.rollout.sampling import Starts, working_range
from adp_controller.rollout.schedule import whole_schedule
from adp_controller.rollout.simulation import simulate
from testbed.control_tasks import large_starts, tracking_task


def untrained(task):
    design = Design.for_delay(task.arm, task.cost, 0.002, task.arm.torque_limit, 0)
    schedule = whole_schedule(design, task.reference)
    return Policy.untrained(design, schedule, working_range(task.arm, task.reference))


def test_an_untrained_panda_returns_from_large_errors_without_tumbling():
    task = tracking_task("panda")
    policy = Rehearsal.of(untrained(task), task.reference).policy
    error = (large_starts(task, 60) - task.reference.at(0.0)[:2]).reshape(60, -1)
    steps = simulate(policy, task.reference, Starts(np.zeros(60), error), 160)
    positions = np.abs([step.path[2, :, :7] for step in steps])
    assert positions.max() < 2 and positions[-1].max() < 0.1


def test_far_terms_fade_at_speeds_that_training_never_saw():
    task, centres = tracking_task("two_link", reference={"goal": [1, 0.8]}), np.zeros(2)
    plain = untrained(task)
    direct, output = plain.far.weights
    trained = replace(plain, far=Network([direct + 1, output]), top_speed=5.0)
    target, error = (
        targets(task.arm, task.reference, centres),
        np.array([[1, 1, 1, 0], [1, 1, 30, 0]]),
    )
    slow, fast = np.abs(trained.decide(centres, target, 1.0 * error).trained).max(axis=1)
    assert fast < 0.01 * slow

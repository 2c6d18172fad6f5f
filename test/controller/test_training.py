"""The actor's far terms: what they gain, and how they are trained without anybody waiting."""

import time

import numpy as np
import pytest

from adp_controller.controller import Controller
from adp_controller.rollout import training
from adp_controller.rollout.network import Network
from adp_controller.rollout.rollouts import Starts, simulate
from arm_core.optimal.planner import plan
from arm_core.optimal.steps import motion_cost
from testbed.control_tasks import large_starts, pushed, tracking_task

TASK = tracking_task("two_link")


@pytest.fixture(scope="module")
def trained():
    controller = Controller(TASK, max_delay=0)
    controller.train()
    return controller


def test_trained_terms_make_the_return_from_an_unforeseen_push_nearly_optimal(trained):
    untrained = Controller(TASK, max_delay=0)
    for start in large_starts(TASK, 2):
        after, before = (motion_cost(TASK, pushed(c, *start, 7)) for c in (trained, untrained))
        assert after < 1.003 * plan(TASK, start.ravel(), 7).cost < before


@pytest.mark.parametrize("size", [1e-3, 0.3, 1.0, 1.2])
def test_a_tick_does_what_training_simulated(trained, size):
    error = size * np.array([1.0, -0.7, 0.4, 0.9])
    q, v, _ = TASK.reference.at(0.0)
    torque = pushed(trained, q + error[:2], v + error[2:], 0.002).effort[0]
    (step,) = simulate(trained.law.actor, TASK.reference, Starts(np.zeros(1), error[None]), 1)
    np.testing.assert_allclose(torque, (step.target.torque + step.decision.feedback)[0], atol=1e-4)


def test_far_terms_fade_at_speeds_that_training_never_saw(trained):
    slow, fast = trained.law.actor.far_share(np.array([[1.0, 1, 1, 0], [1, 1, 30, 0]]))
    assert slow > 0.99 and fast < 0.01


@pytest.mark.parametrize(("robot", "train"), [("panda", False), ("two_link", True)])
def test_the_actor_alone_returns_from_many_large_errors_without_tumbling(trained, robot, train):
    controller = trained if train else Controller(tracking_task(robot), max_delay=0)
    task, count = controller.task, 500 if train else 60
    actor = training.coarse_actor(controller.law.actor, task.reference, 0.025)
    error = (large_starts(task, count) - task.reference.at(0.0)[:2]).reshape(count, -1)
    steps = simulate(actor, task.reference, Starts(np.zeros(count), error), 320 if train else 160)
    shares = np.abs([step.path[2, :, : task.arm.dof] for step in steps]) / actor.box[: task.arm.dof]
    assert shares.max() < 2.5 and shares[-1].max() < 0.1


def test_terms_that_do_harm_are_not_used(trained, monkeypatch):
    far = trained.law.actor.far
    direct, *others = far.network.weights
    spoiled = far._replace(network=Network([direct + 3, *others]))
    monkeypatch.setattr(training, "_train", lambda *_: spoiled)
    controller = Controller(TASK, max_delay=0)
    controller.train()
    assert controller.law.actor.far is None


def test_training_in_the_background_hands_the_same_terms_to_a_running_controller(
    trained, monkeypatch
):
    # At idle priority it would wait for the other tests.
    monkeypatch.setattr(training.os, "sched_setscheduler", lambda *_: None)
    running = Controller(TASK, max_delay=0)
    running.train_in_background()
    for now in np.arange(0, 600, 0.5):
        running.tick(now, *TASK.reference.at(now)[:2])
        if running.law.actor.far:
            break
        time.sleep(0.1)
    ours, theirs = (c.law.actor.far.network.weights for c in (running, trained))
    np.testing.assert_array_equal(np.concatenate(ours, None), np.concatenate(theirs, None))

"""Training is seeded, and a cached policy is used only if it is whole and its own."""

from dataclasses import replace

import numpy as np
import pytest
from control_helpers import SLIDER

from adp_controller.controller import Controller
from adp_controller.rollout import provision
from adp_controller.rollout.network import Network
from arm_core.task_file import make_task
from testbed.control_tasks import COST, tracking_task

CONTENT = {"robot": "robot_description", "reference": {"goal": [0.3]}, "cost": COST}
SLIDING = make_task(CONTENT, urdf=SLIDER)


@pytest.fixture
def folder(brief_training, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "arm_learning"


def weights(task=SLIDING, **settings):
    policy = Controller(task, **settings).law.policy
    return np.concatenate([policy.near.weights, *policy.far.weights], axis=None)


def test_training_shows_progress_once_and_then_the_cache_serves(folder, capsys):
    trained = weights()
    assert "Training" in capsys.readouterr().err
    np.testing.assert_array_equal(weights(), trained)
    assert not capsys.readouterr().err


def test_a_damaged_or_stale_file_is_trained_again_to_the_same_weights(folder, caplog):
    weights(seed=1)
    (other,) = folder.iterdir()
    trained = weights()
    (path,) = set(folder.iterdir()) - {other}
    whole = path.read_bytes()
    at = whole.index(trained.flat[0].tobytes())
    flipped = whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
    for content in (b"", whole[:999], flipped, other.read_bytes()):
        path.write_bytes(content)
        caplog.clear()
        np.testing.assert_array_equal(weights(), trained)
        assert "stale or damaged" in caplog.text


def test_whatever_a_policy_depends_on_gives_it_another_file(folder):
    changes = [
        {},
        {"seed": 1},
        {"rate": 400},
        {"max_delay": 0},
        {"torque_limit": 50},
        {"task": SLIDING.with_weights(np.array([1.0, 20, 2]))},
        {"task": SLIDING.with_goals(np.array([0.2]))},
        {"task": replace(SLIDING, arm=SLIDING.arm.with_mass_scale(1.1))},
    ]
    for change in changes:
        weights(**change)
    assert len(list(folder.iterdir())) == len(changes)


def test_a_cache_that_cannot_be_written_is_no_obstacle(folder, caplog):
    folder.touch()
    assert np.isfinite(weights()).all() and "not cached" in caplog.text


def test_validation_shrinks_the_region_of_a_badly_trained_policy(folder, monkeypatch, caplog):
    def spoil(rehearsal, random, progress):
        direct, output = rehearsal.policy.far.weights
        return rehearsal.with_terms(far=Network([direct + 30, output]))

    monkeypatch.setattr(provision, "train", spoil)
    law = Controller(tracking_task("two_link")).law
    assert (law.region.entry < 0.5 * law.policy.box).all() and "passed validation in" in caplog.text

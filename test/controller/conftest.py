"""Fixtures of the controller's tests."""

import pytest

from adp_controller.rollout import training, validation


@pytest.fixture
def brief_training(monkeypatch, tmp_path_factory):
    """A twentieth of the training, in a cache of its own, for tests that are not about cost."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "brief"))
    effort = training.Effort(near_rollouts=40, rollouts=40, steps=60, widths=[16])
    monkeypatch.setattr(training, "SMALL_ARM", effort)
    monkeypatch.setattr(training, "LARGE_ARM", effort)
    monkeypatch.setattr(training, "NEAR_RADII", (0.3,))
    monkeypatch.setattr(training, "FAR_RADII", (0.7,))
    monkeypatch.setattr(validation, "STARTS", 30)
    monkeypatch.setattr(validation, "CHECKED_TICKS", 100)

"""From motions to segments: thinning, splitting, limits and refusals."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from arm_core.errors import InputError
from arm_core.model.motion import Motion
from arm_core.optimal.steps import Horizon
from arm_sim.plant import Plant
from ioc_agents.segments import MAX_STEPS, make_segments
from testbed.estimation_cases import covered, learn, observe, truth, two_link


@pytest.fixture(scope="module")
def fast(solve):
    reference = {"sinusoid": {"offset": [1.5, 0], "amplitude": 0.3, "frequency": [2, 3]}}
    task = two_link(integrator="rk4", reference=reference)
    return task, solve(task, [[1.2, 0.6], [2.0, -0.3]], 1500, 0.001)


def test_thinning_to_100_hz_keeps_the_weights(fast):
    task, motions = fast
    assert [segment.step for segment in make_segments(task, motions)] == pytest.approx([0.01] * 2)
    result = learn(task, motions)
    assert result.status == "identified"
    assert result.weights == pytest.approx(truth(task), rel=1e-5)


@pytest.mark.parametrize("channels", [("position", "velocity", "effort"), ("position",)])
def test_thinned_noisy_motions_are_covered(fast, channels):
    task, motions = fast
    results = [learn(task, observe(motions, seed, 1e-4, channels)) for seed in range(5)]
    assert {result.status for result in results} == {"identified"}
    assert np.mean([covered(result, truth(task)) for result in results]) >= 0.8


def test_a_transient_that_thinning_would_lose_is_kept(solve):
    task = two_link(integrator="rk4").with_weights(np.array([1e-3, 200, 100, 100, 30]))
    motions = solve(task, [[1.5, 0.05]], 500, 0.002)
    assert make_segments(task, motions)[0].step == pytest.approx(0.002)
    assert learn(task, motions).weights == pytest.approx(truth(task), rel=1e-7)


def test_discrete_time_data_is_never_thinned(fast):
    assert make_segments(two_link(), fast[1])[0].length == 1500


def test_a_torque_that_settles_is_no_plateau(task):
    time = 0.01 * np.arange(200)
    ramp, settling = np.outer(time, [1, 1]), np.outer(1 - np.exp(-60 * time), [20, -5])
    (segment,) = make_segments(task, observe([Motion(time, ramp, 0 * ramp + 1, settling)], 0, 0.05))
    assert not segment.at_limit.any()


def test_limits_that_the_torques_pass_are_ignored(motions):
    task = two_link()
    task.arm.torque_limit[:] = 1.0
    for channels in (("position", "effort"), ("position",)):
        assert learn(task, observe(motions, 0, 1e-3, channels)).status == "identified"


@given(count=st.integers(1, 20))
def test_splitting_keeps_every_step(task, motions, count):
    pieces = [piece for whole in make_segments(task, motions) for piece in whole.split(count)]
    assert len(pieces) == 4 * count
    assert sum(piece.length for piece in pieces) == 240
    assert min(piece.length for piece in pieces) >= 3
    assert len({piece.label for piece in pieces}) == len(pieces)


def test_goals_must_match_the_motions(motions):
    with pytest.raises(InputError, match="2 goals for 4 motions"):
        make_segments(two_link(reference={"goals": [[0, 0], [1, 1]]}), motions)


def test_too_many_steps_are_refused(task, motions):
    long = replace(motions[0], time=np.arange(MAX_STEPS + 1.0))
    with pytest.raises(InputError, match="over the limit"):
        make_segments(task, [long])


def test_friction_too_stiff_for_one_step_of_rk4_takes_substeps(tmp_path):
    urdf = two_link().arm.urdf.replace("<limit", '<dynamics damping="300"/><limit')
    (tmp_path / "damped.urdf").write_text(urdf)
    task = two_link(robot=str(tmp_path / "damped.urdf"), integrator="rk4")
    z = np.array([[0.3, 0.5, 0.1, -0.2, 20, 5]])
    plant = Plant(task.arm, z[0, :2], z[0, 2:4])
    plant.command(z[0, 4:])
    plant.step(0.05)
    horizon = Horizon(task, task.reference, np.zeros(1), 0.05)
    steps = horizon.linearise(z)
    assert steps.following[0] == pytest.approx([*plant.position, *plant.velocity], abs=1e-5)
    nudged = horizon.linearise(z + 1e-6)
    assert nudged.following - steps.following == pytest.approx(1e-6 * steps.jacobian.sum(2), 1e-3)
    assert nudged.features - steps.features == pytest.approx(1e-6 * steps.gradients.sum(1), 1e-3)

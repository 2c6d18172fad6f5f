"""By default the model is uncertain, and the intervals allow for that."""

import json
from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pinocchio as pin
import pytest

import arm_learning as al
from arm_core.errors import InputError
from arm_core.model import batch, uncertainty
from arm_core.optimal.planner import plan
from arm_core.optimal.steps import Horizon, Knots
from ioc_agents.estimator.model import model_of
from ioc_agents.segments import make_segments
from testbed import estimation_cases as cases
from testbed.estimation_cases import half_widths_off, learn, observe, truth, two_link
from testbed.wrong_models import CASES, ERRORS, NOISE, RealArm, positions_alone

WAVE = {"sinusoid": {"amplitude": 0.3, "frequency": 2}}
ARMS = {
    "two_link": {"robot": "two_link"},
    "shuffled": {"robot": "ur5", "joints": ["elbow_joint", "shoulder_pan_joint", "wrist_1_joint"]},
}


@pytest.fixture(scope="module")
def real():
    arm = RealArm("two_link", ERRORS, 0)
    return arm, arm.demonstrations()


@pytest.mark.parametrize("arm", ARMS)
def test_a_few_unknowns_stand_for_all_parameters(arm):
    task = two_link(**ARMS[arm], reference=WAVE, cost=[{"feature": "torque"}])
    task = task.with_entries(model_uncertainty=None)
    model, random, prior = model_of(task), np.random.default_rng(0), task.uncertainty
    motion = random.uniform(-1, 1, (60, 3 * task.arm.dof))
    change = 1e-4 * random.multivariate_normal(0 * prior.mean, prior.covariance)
    moved, still = (
        batch.torques(uncertainty.changed(task.arm, prior.mean + c), *np.hsplit(motion, 3))
        for c in (change, 0 * change)
    )
    slopes = model.torque_slopes(np.zeros(model.size), motion, Knots(60, 1))[..., :-1]
    slopes, wanted = slopes.reshape(-1, model.dynamic), (moved - still).ravel()
    left = wanted - slopes @ np.linalg.lstsq(slopes, wanted, rcond=None)[0]
    assert model.size < len(change) and np.abs(left).max() < 1e-4 * np.abs(wanted).max()


@pytest.mark.parametrize("arm", ARMS)
def test_the_unknowns_columns_against_differences(arm):
    cost = [{"feature": name} for name in ("torque_error", "position", "power", "acceleration")]
    cost += [{"feature": "frame_position", "frame": "tip" if arm == "two_link" else "tool0"}]
    task = two_link(**ARMS[arm], reference=WAVE, cost=cost, model_uncertainty=0.12)
    model, n, random = model_of(task), task.arm.dof, np.random.default_rng(0)
    z, weights = random.normal(size=(4, 3 * n)), random.uniform(0.1, 1, len(task.cost.names))
    costates, unknowns = random.normal(size=(4, 2 * n)), np.zeros(model.size)
    unknowns[model.blocks["dry_friction"]] = 0.3

    def at(unknowns):
        changed = model.task_at(task, unknowns)
        steps = Horizon(changed, task.reference, np.arange(4.0), 0.01).linearise(z)
        return steps, steps.gradients @ weights + (costates[:, None] @ steps.jacobian)[:, 0]

    steps, gradient = at(unknowns)
    hessian = steps.hessian(weights) + steps.curvature(weights, costates)
    # Away from an optimum, the torque's multiplier is what its stationarity would need.
    points = steps.horizon.points(steps.stages)
    errors = points.torque - points.reference_torque
    direct = 2 * (weights[:n] * errors + weights[2 * n : 3 * n] * z[:, 2 * n :] * z[:, n:-n] ** 2)
    multipliers = gradient[:, 2 * n :] - direct
    defects, gradients = model.columns(unknowns, steps, weights, hessian, multipliers, Knots(4, 1))
    for index, shift in enumerate(1e-6 * np.eye(model.dynamic, model.size)):
        (up, up_gradient), (down, down_gradient) = at(unknowns + shift), at(unknowns - shift)
        for ours, difference in (
            (defects, up.following - down.following),
            (gradients, up_gradient - down_gradient),
        ):
            slope = difference / 2e-6
            assert np.abs(ours[..., index] - slope).max() < 2e-3 * np.abs(slope).max() + 1e-5


def test_all_errors_at_once_are_covered(real):
    arm, motions = real
    result = learn(arm.nominal, motions)
    assert result.status == "identified" and result.settled
    assert half_widths_off(result, truth(arm.task)).max() < 1
    assert result.weights == pytest.approx(truth(arm.task), rel=0.1)


def add_load(real, mass):
    arm = real.task.arm
    inertias, tip = arm.inertias, arm.model.frames[arm.frame_id("tip")].placement.translation
    inertias[-1] += pin.Inertia(mass, tip, 1e-3 * mass * np.eye(3)).toDynamicParameters()
    real.task = replace(real.task, arm=arm.with_parameters(inertias=inertias))


def test_a_load_that_changed_since_identify_is_refused(tmp_path):
    real = RealArm("two_link", ERRORS, 1)
    task = real.identified_task(tmp_path)
    assert learn(task, positions_alone(real.demonstrations())).status == "identified"
    add_load(real, 0.1)
    result = learn(task, positions_alone(real.demonstrations()))
    assert result.status == "poor_fit" and "identify it again" in result.reason


@pytest.mark.parametrize("mass", [1, 2])
def test_an_arm_far_outside_the_prior_needs_torques(mass):
    real = RealArm("two_link", ERRORS, 0)
    add_load(real, mass)
    motions = real.demonstrations()
    result = learn(real.nominal, positions_alone(motions))
    assert result.status == "poor_fit" and "far from the URDF" in result.reason
    result = learn(real.nominal, motions)
    assert result.status == "identified" and half_widths_off(result, truth(real.task)).max() < 1


@pytest.mark.parametrize(("seed", "shown"), [(3003, list), (3010, positions_alone)])
def test_steps_that_swing_with_the_frictions_speed_settle(seed, shown):
    real = RealArm("two_link", ["friction"], seed)
    result = learn(real.nominal, shown(real.demonstrations()))
    assert result.status == "identified" and result.settled
    assert half_widths_off(result, truth(real.task)).max() < 1


def test_negative_friction_is_no_way_to_explain_positions():
    real = RealArm("ur5", ERRORS, 9001)
    result = learn(real.nominal, positions_alone(real.demonstrations()))
    model = model_of(real.nominal)
    arm = model.task_at(real.nominal, result.point[-model.size :]).arm
    assert min(*arm.damping, *arm.dry_friction) > -1e-9
    assert result.status == "identified" and half_widths_off(result, truth(real.task)).max() < 1


@pytest.mark.slow
def test_a_wrist_that_the_fit_has_shrunk_to_nothing_is_not_identified():
    real = RealArm("ur5", ERRORS, 9034)
    result = learn(real.nominal, positions_alone(real.demonstrations()))
    assert result.status != "identified" or half_widths_off(result, truth(real.task)).max() < 1


def test_positions_cannot_tell_a_joint_without_cost_from_a_light_one():
    entries = CASES["two_link"].entries
    weights = {"position": [60, 0], "velocity": [6, 0]}
    cost = [{"feature": "torque_error", "shared": True, "weight": 1}]
    cost += [{"feature": name, "weight": weight} for name, weight in weights.items()]
    real = RealArm("two_link", (), 0)
    real.task = al.make_task({**entries, "cost": cost})
    motions = real.demonstrations()
    assert learn(real.task, motions).status == "identified"
    result = learn(real.task, positions_alone(motions))
    assert result.status == "unidentifiable" and "position/elbow" in result.reason


def test_slight_smooth_friction_does_not_pass_for_stiction(tmp_path):
    real = RealArm("two_link", ERRORS, 10042)
    motions, task = real.demonstrations(), real.identified_task(tmp_path)
    assert not task.arm.sticks and learn(task, motions).status == "identified"


def test_a_light_wrist_that_is_sampled_coarsely_is_covered():
    entries = {**CASES["ur5"].entries, "step": 0.002}
    entries["cost"] = [
        {"feature": "torque_error", "weight": [1, 1, 1, 5, 5, 20]},
        *entries["cost"][1:],
    ]
    task = al.make_task(entries)
    starts = entries["reference"]["goal"] + np.random.default_rng(0).uniform(-0.3, 0.3, (4, 6))
    fine = [plan(task, np.append(q, 0 * q), 1.5).motion for q in starts]
    rows = ((m.time, m.position, m.velocity, m.effort) for m in fine)
    coarse = [al.Motion(*(x[::20] for x in parts)) for parts in rows]
    for seed, channels in product(range(2), (cases.CHANNELS, ("position",))):
        result = learn(task, observe(coarse, seed, NOISE, channels))
        assert result.status == "identified" and half_widths_off(result, truth(task)).max() < 1


@pytest.mark.parametrize("share", [0.95, 0.8])
@pytest.mark.parametrize("limit", ["velocity_limit", "torque_limit"])
def test_a_limit_that_the_urdf_lacks_gives_no_wrong_weight(limit, share):
    task = al.make_task(CASES["two_link"].entries)
    starts = np.random.default_rng(0).uniform([0.2, -0.3], [1.8, 1.3], (4, 2))

    def plans(arm):
        return [plan(replace(task, arm=arm), np.append(q, 0 * q), 2.5).motion for q in starts]

    free = [m.velocity if limit == "velocity_limit" else m.effort[:-1] for m in plans(task.arm)]
    limited = task.arm.with_parameters()
    setattr(limited, limit, share * np.abs(np.vstack(free)).max(axis=0))
    offset = np.array([0.8, -0.5])
    shown = [replace(m, effort=m.effort + offset) for m in plans(limited)]
    for channels in (cases.CHANNELS, ("position",)):
        result = learn(task, observe(shown, 0, NOISE, channels))
        assert result.status != "identified" or half_widths_off(result, truth(task)).max() < 1


@pytest.mark.parametrize("force", [0.3, 3.0])
def test_a_touch_that_nobody_measured_gives_no_wrong_weight(force):
    real = RealArm("two_link", (), 0)
    push = force * np.outer(np.exp(-(((0.01 * np.arange(151) - 0.7) / 0.1) ** 2)), [1, 0.5])
    result = learn(
        real.nominal, [replace(m, effort=m.effort - push) for m in real.demonstrations()]
    )
    assert result.status != "identified" or half_widths_off(result, truth(real.task)).max() < 1


@pytest.mark.parametrize(("made", "assumed"), list(permutations(["rk4", "semi_implicit_euler"])))
def test_a_wrong_integrator_under_noise_is_refused_or_covered(solve, made, assumed):
    task = two_link(integrator=assumed, model_uncertainty=None)
    for step in (0.01, 0.05):
        motions = solve(two_link(integrator=made), cases.TWO_LINK_STARTS, 60, step)
        result = learn(task, observe(motions, 0, 1e-3, ("position",)))
        assert result.status != "identified" or cases.covered(result, truth(task)).all()


def test_positions_cannot_tell_the_scale_of_the_masses_and_the_result_says_so(motions, tmp_path):
    task = two_link(model_uncertainty=None)
    light = replace(task, arm=task.arm.with_mass_scale(0.9))
    shown = observe(motions[:2], 0, 1e-4, ("position",))
    result = al.learn(light, shown)
    assert result.status == "identified"
    assert 0.3 < half_widths_off(result.estimate, truth(task)).max() < 1
    exact = learn(light.with_entries(model_uncertainty=0), shown)
    assert half_widths_off(exact, truth(task)).max() > 10
    written = json.loads((al.save(result, tmp_path) / "result.json").read_text())
    assert written["model_shares"]["model"]["position/elbow"] > 0.99
    assert written["model_shares"]["sensors"]["position/elbow"] < 0.01
    assert "arm-learning identify" in written["advice"] and "torques" in written["advice"]


@pytest.mark.parametrize("channels", [cases.CHANNELS, ("position",)])
@pytest.mark.parametrize("integrator", ["euler", "rk4"])
def test_exact_data_gives_exact_weights(solve, integrator, channels):
    task = two_link(model_uncertainty=None, integrator=integrator)
    result = learn(task, observe(solve(task, cases.TWO_LINK_STARTS[:1], 60, 0.05), 0, 0, channels))
    assert result.status == "identified"
    assert result.weights == pytest.approx(truth(task), rel=1e-8)


def test_published_positions_give_their_weights(public_data):
    folder = public_data / "pdp_arm"
    tables = [np.genfromtxt(p, delimiter=",", skip_header=1) for p in sorted(folder.glob("*.csv"))]
    motions = [al.Motion(table[:, 0], *np.hsplit(table[:, 1:], 3)) for table in tables]
    result = learn(al.load_task(folder / "task.yaml"), positions_alone(motions))
    assert result.status == "identified"
    assert result.weights == pytest.approx([1, 100, 100, 50, 50], rel=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["geometry", "mass20", "rotor"])
def test_recordings_of_other_arms_are_covered(public_data, fault):
    folder = public_data.parent / "faults" / "wrong_model" / f"{fault}_positions"
    result = al.learn(folder / "task.yaml", sorted(folder.glob("motion*.csv")))
    assert result.status == ("identified" if fault == "geometry" else "unidentifiable")
    assert cases.covered(result.estimate, np.array([1, 2, 60, 30, 6, 4])).all()


def test_agents_share_the_model_and_end_on_the_central_answer(motions):
    task = two_link(model_uncertainty=None)
    heavy, shown = replace(task, arm=task.arm.with_mass_scale(1.1)), observe(motions[:3], 0)
    alone, together = al.learn(heavy, shown), al.learn(heavy, shown, agents=3)
    assert together.status == alone.status == "identified"
    assert together.estimate.weights == pytest.approx(alone.estimate.weights, rel=1e-6)
    assert together.estimate.intervals == pytest.approx(alone.estimate.intervals, rel=1e-4)
    assert half_widths_off(alone.estimate, truth(task)).max() < 1.5


def test_a_file_of_uncertainty_is_read_back_or_refused_by_its_fault(task, tmp_path):
    path, known = tmp_path / "uncertainty.json", uncertainty.default_uncertainty(task.arm, 0.01)
    path.write_text(text := known.dumps(task.arm))
    assert two_link(model_uncertainty=str(path)).uncertainty.fingerprint == known.fingerprint
    negative = replace(known, covariance=-known.covariance).dumps(task.arm)
    for content, message in (
        (text[:100], "not a model's uncertainty"),
        (text.replace("elbow", "knee"), "other joints"),
        (negative, "no mean and covariance"),
    ):
        path.write_text(content)
        with pytest.raises(InputError, match=message):
            two_link(model_uncertainty=str(path))


def test_a_short_flat_top_under_filtered_noise_is_no_torque_limit():
    top = [58.48, 58.54, 58.49, 58.52, 58.11, 57.2, 56.0]
    effort = np.outer(np.append(top, 56 - 0.6 * np.arange(1, 80)), [1, 0.3])
    effort[7:] += np.random.default_rng(0).normal(0, 0.03, (79, 2))
    time = 0.01 * np.arange(len(effort))
    motion = al.Motion(time, np.outer(time, [1, 1]), np.ones_like(effort), effort)
    for spread, found in ((0, True), (None, False)):
        (segment,) = make_segments(two_link(model_uncertainty=spread), [motion])
        assert segment.at_limit.any() == found


def test_one_step_is_too_little_data_and_no_poor_fit(motions):
    whole = observe(motions[:1], 0)[0]
    step = al.Motion(
        *(rows[:2] for rows in (whole.time, whole.position, whole.velocity, whole.effort))
    )
    assert learn(two_link(model_uncertainty=None), [step]).status == "unidentifiable"


def test_saturated_torques_are_allowed_for(solve):
    task = two_link(model_uncertainty=None)
    motions = solve(task, [[0.3, 0.5], [2.6, -0.8], [0.8, -1.2], [2.2, 1]], 60, 0.05, [12, 4])
    result = learn(task, observe(motions, 0))
    assert result.status == "identified", result.reason
    assert half_widths_off(result, truth(task)).max() < 2

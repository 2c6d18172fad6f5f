"""Plans are optimal, obey the dynamics, and keep to the limits."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from results_helpers import COST, PANDA_READY, SINUSOID, UPRIGHT, panda, two_link

import arm_learning as al
from adp_controller.feasibility import check_task
from arm_core.errors import InputError
from arm_core.model import batch
from arm_core.model.integrators import INTEGRATORS
from arm_core.optimal import interior_point, planner, problem
from arm_core.optimal.interior_point import BandSystem, RiccatiSystem
from arm_core.optimal.steps import advance

EVERY_FEATURE = [
    *COST,
    {"feature": "torque_error", "weight": [0.5, 0.2]},
    {"feature": "acceleration", "weight": 0.3},
    {"feature": "power", "weight": 0.05},
    {"feature": "frame_position", "frame": "tip", "weight": 40},
    {"feature": "frame_velocity", "frame": "tip", "weight": 2},
]
WAYPOINTS = {"waypoints": [{"time": 0, "position": [1, 0]}, {"time": 1, "position": [1.6, 0.5]}]}


def limited(content, torque_limit):
    task = al.make_task(content)
    task.arm.torque_limit[:] = torque_limit
    return task


def assert_obeys(plan):
    arm, motion = plan.task.arm, plan.motion
    q, v, u = motion.position, motion.velocity, motion.effort[:-1]
    dynamics = partial(batch.accelerations, arm)
    following = advance(dynamics, q[:-1], v[:-1], u, motion.step, plan.task.integrator)
    np.testing.assert_allclose(following, [q[1:], v[1:]], atol=1e-8, rtol=0)
    assert np.all(np.abs(u) <= arm.torque_limit)
    assert not v[-1].any()
    assert np.all(np.abs(arm.gravity(q[-1])) <= arm.torque_limit + 1e-6)
    assert np.all(np.abs(v) <= arm.velocity_limit)
    assert np.all((arm.lower_limit <= q) & (q <= arm.upper_limit))


@pytest.mark.parametrize(
    ("reference", "limit"),
    [({"goal": UPRIGHT}, np.inf), ({"goal": UPRIGHT}, [8, 3]), (SINUSOID, 12), (WAYPOINTS, 200)],
)
def test_every_feature_gives_the_optimum_of_an_outside_solver(reference, limit):
    pytest.importorskip("casadi")
    from testbed.outside_solver import solve

    task = limited(two_link(cost=EVERY_FEATURE, reference=reference, step=0.02), limit)
    start = task.reference.at(0.0)[0] + [-0.4, 0.5]
    (expected,) = solve(task, [start], 75, 0.02, limit)
    plan = planner.plan(task, np.append(start, [0, 0]), 1.5)
    np.testing.assert_allclose(plan.motion.position, expected.position, atol=1e-6)
    np.testing.assert_allclose(plan.motion.effort, expected.effort, atol=1e-4)
    assert bool(plan.limits) == (np.max(limit) < 100)


@pytest.mark.parametrize("reference", [{"goal": UPRIGHT}, SINUSOID])
def test_a_plan_is_an_outside_solvers_optimum_among_those_that_end_at_rest(reference):
    pytest.importorskip("casadi")
    from testbed.outside_solver import Problem

    task = limited(two_link(reference=reference, step=0.02), 25)
    start = task.reference.at(0.0)[0] + [-0.4, 0.5]
    expected = Problem(task, 40, 0.02).solve(start, task.reference, 25, rest=True)[0]
    motion = al.plan(task, start, 0.8).motion
    np.testing.assert_allclose(motion.position, expected.position, atol=1e-6)
    np.testing.assert_allclose(motion.effort, expected.effort, atol=1e-4)


@pytest.mark.parametrize("integrator", INTEGRATORS[1:])
def test_euler_plans_minimise_the_sum_over_samples_with_the_final_state(integrator):
    task = al.make_task(two_link(integrator=integrator, step=0.05))
    plan = planner.plan(task, np.array([1.2, 0.4, 0.3, -0.2]), 0.5)

    def total(torques):
        q, v, cost = plan.motion.position[0], plan.motion.velocity[0], (torques**2).sum()
        for u in [*torques, torques[0]]:
            cost += (q - UPRIGHT) ** 2 @ [200, 80] + v**2 @ [10, 4]
            q, v = advance(task.arm.acceleration, q, v, u, 0.05, integrator)
        return cost

    best = plan.motion.effort[:-1]
    assert plan.cost == pytest.approx(total(best), rel=1e-10)
    for shift in 1e-4 * np.eye(best.size).reshape(-1, *best.shape):
        assert abs(total(best + shift) - total(best - shift)) / 2e-4 < 1e-6
        assert total(best + shift) > plan.cost


@pytest.mark.parametrize("integrator", INTEGRATORS)
def test_learning_from_plans_gives_every_features_weight_back(integrator):
    cost = [{**term, "shared": True, "weight": np.max(term["weight"])} for term in EVERY_FEATURE]
    task = al.make_task(two_link(cost=cost, reference=SINUSOID, integrator=integrator, step=0.02))
    motions = [al.plan(task, start, 1.5).motion for start in ([1, 0.6], [0, -0.5], [0.8, 1])]
    result = al.learn(task, motions)
    assert result.status == "identified"
    np.testing.assert_allclose(result.estimate.weights, task.cost.weights, rtol=1e-6)


@given(
    st.lists(st.floats(-3, 3), min_size=4, max_size=4),
    st.sampled_from(INTEGRATORS),
    st.sampled_from([200, 30, 16]),
)
def test_any_start_of_the_vertical_arm_gets_a_plan_within_the_limits(error, integrator, limit):
    task = limited(two_link(integrator=integrator, step=0.04), [limit, limit / 2])
    start = np.add([*UPRIGHT, 0, 0], error)
    plan = al.plan(task, start, 2.5)
    assert_obeys(plan)
    check_task(al.tracking_task(plan, "plan.csv"), task.arm.torque_limit)
    assert [*plan.motion.position[0], *plan.motion.velocity[0]] == list(start)


def test_an_arm_too_weak_to_lift_itself_swings_up():
    plan = al.plan(limited(two_link(step=0.02), [12, 6]), [-np.pi / 2, 0], 6)
    assert_obeys(plan)
    np.testing.assert_allclose(plan.motion.position[-1], UPRIGHT, atol=0.05)


def test_the_arm_hangs_where_that_costs_less_than_reaching_the_goal():
    pytest.importorskip("casadi")
    from testbed.outside_solver import solve

    cost = [COST[0], {"feature": "position", "weight": 3}, {"feature": "velocity", "weight": 1}]
    task = al.make_task(two_link(cost=cost, step=0.05))
    (reaching,) = solve(task, [[-0.9, 0.3]], 100, 0.05)
    assert reaching.position[-1, 0] > 1
    assert al.plan(task, [-0.9, 0.3], 5).motion.position[-1, 0] < -1


def test_seven_joints_keep_to_their_speed_limits_and_say_so(caplog):
    cost = [{"feature": "torque_error", "weight": 0.01}, {"feature": "position", "weight": 100}]
    plan = al.plan(al.make_task(panda(cost=cost)), np.add(PANDA_READY, 0.7), 1)
    assert_obeys(plan)
    assert "the speed limit of panda_joint1" in caplog.text
    np.testing.assert_allclose(plan.motion.position[-1], PANDA_READY, atol=0.02)


def test_headroom_leaves_a_share_of_each_limit_unused():
    task = limited(two_link(), [30, 10])
    task.arm.velocity_limit[:] = 1.5
    motion = al.plan(task, [0, 1], 2, headroom=0.25).motion
    assert np.abs(motion.effort[:-1, 0]).max() == pytest.approx(22.5)
    assert np.abs(motion.velocity).max() == pytest.approx(1.125)


def test_a_position_limit_in_the_way_is_not_crossed():
    task = al.make_task(two_link())
    task.arm.upper_limit[1] = 0.6
    plan = al.plan(task, [*UPRIGHT, 0, 6], 1)
    assert_obeys(plan)
    assert plan.limits == ("the position limit of elbow",)


def test_a_start_that_cannot_stop_before_a_limit_gets_no_plan():
    task = limited(two_link(step=0.05), 5)
    task.arm.upper_limit[1] = 0.05
    with pytest.raises(InputError, match=r"no optimal motion within the arm's limits"):
        al.plan(task, [*UPRIGHT, 0, 6], 1)


def test_a_duration_too_short_to_stop_in_says_what_would_do():
    task = limited(two_link(), 30)
    with pytest.raises(InputError, match=r"must come to rest; (.*) s would do") as refusal:
        al.plan(task, [*UPRIGHT, 2, 2], 0.05)
    assert_obeys(al.plan(task, [*UPRIGHT, 2, 2], str(refusal.value).split()[-4]))


def test_position_and_speed_keep_their_limits_between_coarse_rows():
    task = al.make_task(two_link(step=0.1))
    task.arm.upper_limit[1], task.arm.velocity_limit[0] = 0.6, 1.0
    follow = al.tracking_task(al.plan(task, [0.5, 0, 0, 6], 2), "plan.csv")
    q, v, _ = follow.reference.at(np.linspace(0, 2, 2001))
    assert 0.55 < q[:, 1].max() <= 0.6
    assert 0.9 < np.abs(v[:, 0]).max() <= 1


def test_a_search_that_did_not_converge_gets_no_plan(monkeypatch):
    optimise = planner.optimise
    monkeypatch.setattr(planner, "optimise", lambda start, enough, _: optimise(start, enough, 1))
    with pytest.raises(InputError, match="no optimal motion"):
        al.plan(al.make_task(two_link()), [0, 1], 2)


@pytest.mark.parametrize("duration", [0.001, 0.01, 0.025, 1])
def test_an_arm_at_its_goal_stays_for_any_duration(duration):
    motion = al.plan(al.make_task(two_link()), UPRIGHT, duration).motion
    assert duration - 1e-9 <= motion.time[-1] < duration + 0.01
    np.testing.assert_allclose(motion.position - UPRIGHT, 0, atol=1e-9)


def test_the_scale_of_the_weights_does_not_matter():
    task = al.make_task(two_link())
    plans = [al.plan(task.with_weights(s * task.cost.weights), [1, 1], 1) for s in (1e-9, 1e9)]
    np.testing.assert_allclose(plans[0].motion.position, plans[1].motion.position, atol=1e-8)


@pytest.mark.parametrize("step", [None, 0.05])
def test_strong_friction_shortens_the_step(step):
    task = al.make_task(two_link(step=step))
    task.arm.damping[:], task.arm.has_friction = 300, True
    plan = al.plan(task, [1.3, 0.2], 0.5)
    assert plan.task.step < 0.01
    assert_obeys(plan)
    finer = al.plan(replace(task, step=0.0005), [1.3, 0.2], 0.5)
    assert plan.cost == pytest.approx(finer.cost, rel=1e-3)  # braking takes one step


def test_friction_too_stiff_for_any_step_is_refused():
    task = al.make_task(two_link())
    task.arm.damping[:], task.arm.has_friction = 1e6, True
    with pytest.raises(InputError, match="rotor_inertia"):
        al.plan(task, UPRIGHT, 1)


@given(st.integers(0, 1000), st.integers(1, 3), st.integers(2, 5), st.booleans())
def test_the_banded_system_is_the_dense_one(seed, n, count, rest):
    random = np.random.default_rng(seed)
    factors = random.normal(size=(count + 1, 3 * n, 3 * n))
    hessian, diagonal = factors + factors.swapaxes(1, 2), random.uniform(0, 6, (count + 1, 3 * n))
    jacobian = random.normal(size=(count + 1, 2 * n, 3 * n))
    gradient, defects = (
        random.normal(size=(count + 1, 3 * n)),
        random.normal(size=(count + 2, 2 * n)),
    )
    if not rest:
        jacobian[-1] = defects[-1] = 0
    system = BandSystem(hessian, diagonal, jacobian)
    rows, costates = system.solve(gradient, defects)

    from scipy.linalg import block_diag, null_space

    dense = block_diag(*hessian) + np.diag(diagonal.ravel())
    constraints = -np.kron(np.eye(count + 2, count + 1), np.eye(2 * n, 3 * n))
    constraints[2 * n :] += block_diag(*jacobian)
    np.testing.assert_allclose(constraints @ rows.ravel(), -defects.ravel(), atol=1e-8)
    balance = dense @ rows.ravel() + constraints.T @ costates.ravel()
    np.testing.assert_allclose(balance, -gradient.ravel(), atol=1e-7)
    free = null_space(constraints)
    assert system.may_be_convex == (np.linalg.det(free.T @ dense @ free) > 0)


@given(st.integers(0, 1000), st.integers(1, 3), st.integers(0, 4), st.integers(5, 9))
def test_a_sweep_between_two_bands_is_the_one_band(seed, n, first, stop):
    random = np.random.default_rng(seed)
    factors = random.normal(size=(12, 3 * n, 3 * n))
    parts = (
        factors @ factors.swapaxes(1, 2),
        random.uniform(0.1, 6, (12, 3 * n)),
        random.normal(size=(12, 2 * n, 3 * n)),
    )
    sides = random.normal(size=(12, 3 * n)), random.normal(size=(13, 2 * n))
    swept = RiccatiSystem(*parts, first, stop)
    assert swept.may_be_convex
    for found, expected in zip(swept.solve(*sides), BandSystem(*parts).solve(*sides), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6 * np.abs(expected).max())


def test_a_long_plan_in_blocks_is_the_same_plan(monkeypatch):
    task = limited(two_link(), [30, 10])
    task.arm.velocity_limit[:] = 1.5
    whole = al.plan(task, [0, 1], 4)
    monkeypatch.setattr(problem, "BLOCK", 400)
    for module in (problem, interior_point):
        monkeypatch.setattr(module, "SMALL", 0)
    np.testing.assert_allclose(
        al.plan(task, [0, 1], 4).motion.effort, whole.motion.effort, atol=1e-4
    )

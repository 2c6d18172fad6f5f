"""The critic's quadratic part against SciPy, and the pieces of training against differences."""

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import BSpline

from adp_controller.law import targets
from adp_controller.rollout.actor import Actor
from adp_controller.rollout.network import OUTLIER, Network
from adp_controller.rollout.problem import Design, finish
from adp_controller.rollout.returns import DEGREE, _splines
from adp_controller.rollout.rollouts import Starts, improvements, simulate
from adp_controller.rollout.schedule import RiccatiMap, discretise, flows, whole_schedule
from arm_core.model import batch
from arm_core.model.limits import Bounds
from testbed.control_tasks import tracking_task

TICK = 0.002


def design_of(task, tick=TICK, max_delay=0):
    arm = task.arm
    bounds = Bounds(arm.lower_limit, arm.upper_limit, arm.velocity_limit, arm.torque_limit)
    return Design.for_delay(arm, task.cost, tick, bounds, max_delay)


def exact_tick(jacobian, cost, tick):
    """By Van Loan's block exponential."""
    n = len(jacobian)
    rate = np.vstack([np.eye(n, 3 * n, n), jacobian, np.zeros((n, 3 * n))])
    block = scipy.linalg.expm(tick * np.block([[-rate.T, cost], [0 * rate, rate]]))
    flow = block[3 * n :, 3 * n :]
    return flow[: 2 * n], flow.T @ block[: 3 * n, 3 * n :]


@given(st.integers(1, 4), st.integers(0, 10**6))
def test_the_steady_value_solves_the_sampled_riccati_equation(n, seed):
    random = np.random.default_rng(seed)
    jacobian = random.normal(size=(n, 3 * n)) + 4 * np.eye(n, 3 * n, 2 * n)
    root = random.normal(size=(3 * n, 3 * n))
    cost = root @ root.T + np.eye(3 * n)
    f, c = exact_tick(jacobian, cost, TICK)
    x, u = slice(0, 2 * n), slice(2 * n, None)
    expected = scipy.linalg.solve_discrete_are(f[:, x], f[:, u], c[x, x], c[u, u], s=c[x, u])
    ours = discretise(*flows(jacobian, TICK), cost, TICK)
    value = finish(RiccatiMap.of_tick(*ours).steady_value())
    assert np.abs(value - expected).max() < 1e-6 * np.abs(expected).max()


WAYPOINTS = {"waypoints": [{"time": 0, "position": [0, 0]}, {"time": 2, "position": [1, -1]}]}


@pytest.mark.parametrize("reference", [None, WAYPOINTS, {"goal": [1.5, 0.2]}])
def test_the_gain_is_that_of_a_recursion_over_every_tick(reference):
    task = tracking_task("two_link", reference=reference)
    centres = TICK * (np.arange(5000) + 0.5)
    q, v, _, u = targets(task.arm, task.reference, centres)
    jacobians = batch.linearise(task.arm, q, v, u)[1]
    cost = np.diag([10.0, 10, 2, 2, 1, 1])
    ticks = zip(*discretise(*flows(jacobians, TICK), cost, TICK), strict=True)
    value, gains = np.eye(4), []
    for f, c in reversed(list(ticks)):
        total = c + f.T @ (value + value.T) @ f / 2
        gains.append(np.linalg.solve(total[4:, 4:], total[4:, :4]))
        value = total[:4, :4] - total[4:, :4].T @ gains[-1]
    schedule = whole_schedule(design_of(task), task.reference)
    found = schedule.knots.rows(schedule.optimal, centres[:1200])
    assert np.abs(found - gains[::-1][:1200]).max() < 1e-3 * np.abs(found).max()


def test_only_the_ratios_of_weights_matter():
    task = tracking_task("two_link")
    small, large = (
        whole_schedule(design_of(task.with_weights(s * task.cost.weights)), task.reference).gain
        for s in (1e-9, 1e9)
    )
    np.testing.assert_allclose(small, large, rtol=1e-8, atol=1e-9)


def test_allowing_for_delay_leaves_a_heavy_arm_its_optimal_gain():
    task = tracking_task("two_link")
    exact, tolerant = (whole_schedule(design_of(task, TICK, d), task.reference) for d in (0, 3))
    np.testing.assert_allclose(tolerant.optimal, exact.optimal, atol=1e-9)


def test_the_costate_sweep_predicts_the_cost_that_the_optimal_gain_saves():
    task = tracking_task("two_link")
    design = design_of(task, 0.02)
    schedule = whole_schedule(design, task.reference)
    starts = Starts(np.array([0.3, 2.0]), 1e-4 * np.array([[1, -1, 2, 0], [0, 1, 0, -1]]))
    best, worse = (
        Actor.of(design, schedule._replace(gain=scale * schedule.gain), np.ones(4))
        for scale in (1, 1.5)
    )
    runs = [list(simulate(policy, task.reference, starts, 400)) for policy in (best, worse)]
    least, more = (sum(step.cost for step in steps) for steps in runs)
    saved = sum(saving for _, saving in improvements(worse, runs[1], starts.time + 8))
    np.testing.assert_allclose(saved, more - least, rtol=0.02)


def test_the_networks_gradients_match_finite_differences():
    random = np.random.default_rng(0)
    shapes = [(5, 2), (3, 2), (5, 4), (4,), (4, 3), (3,)]
    network = Network([random.normal(size=shape) for shape in shapes])
    inputs, miss = random.normal(size=(7, 5)), random.normal(0, OUTLIER, (7, 2))
    gradients = network.gradients(inputs, network.torque(inputs) - miss)
    pull = miss.clip(-OUTLIER, OUTLIER)
    for index, gradient in enumerate(gradients):
        step = 1e-6 * random.normal(size=gradient.shape)
        up, down = (
            Network([w + sign * step if i == index else w for i, w in enumerate(network.weights)])
            for sign in (1, -1)
        )
        change = (pull * (up.torque(inputs) - down.torque(inputs))).sum() / 2
        assert change == pytest.approx((gradient * step).sum(), rel=1e-5)


@given(st.lists(st.floats(1e-3, 1), min_size=3, max_size=12))
def test_a_returns_splines_are_scipys(pieces):
    breaks = np.cumsum([0, *pieces])
    knots, times = np.pad(breaks, DEGREE, "edge"), np.append(breaks, breaks[1:] - 4e-4)
    theirs = BSpline(knots, np.eye(len(pieces) + DEGREE), DEGREE)
    expected = np.stack([theirs(times, order) for order in range(3)], axis=1)
    np.testing.assert_allclose(_splines(knots, times), expected, rtol=1e-9, atol=1e-7)

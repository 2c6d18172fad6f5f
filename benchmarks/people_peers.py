"""DMP and ProMP from `movement_primitives`, and the splits on which all methods are compared.

Every method sees demonstrations at `PHASES`, and predicts another from its start and goal.
"""

import itertools
from collections.abc import Callable, Iterator

import numpy as np
from movement_primitives.dmp import DMP
from movement_primitives.dmp._dmp import DMP_STEP_FUNCTIONS, dmp_open_loop
from movement_primitives.promp import ProMP

from arm_core.arrays import Array

PHASES = np.linspace(0, 1, 101)
SPLITS = ("Leave one out", "Far starts", "3 shown", "2 shown")
USUAL_DMP = "DMP, gain 25, 30 weights"
Predictor = Callable[[Array, Array], Array]


def splits(curves: Array, kind: str) -> Iterator[tuple[list[int], list[int]]]:
    """Which of (M, 101, n) demonstrations are shown, and which are predicted."""
    count = len(curves)
    if kind == "Leave one out":
        for left in range(count):
            yield [i for i in range(count) if i != left], [left]
    elif kind == "Far starts":  # one half of the ends is shown, the opposite extreme predicted
        ends = curves[:, [0, -1]].reshape(count, -1)
        for scores in np.linalg.svd(ends - ends.mean(axis=0), full_matrices=False)[0].T[:2]:
            for order in (np.argsort(scores).tolist(), np.argsort(-scores).tolist()):
                yield sorted(order[: (count + 1) // 2]), order[-1:]
    else:
        random = np.random.default_rng(0)
        for _ in range(6):
            order = random.permutation(count).tolist()
            yield sorted(order[: int(kind[0])]), order[int(kind[0]) :]


def peers(curves: Array) -> Iterator[tuple[str, Predictor]]:
    """Each setting of each peer, fitted to (M, 101, n) demonstrations."""
    mean = curves.mean(axis=0)
    yield "mean", lambda start, goal: mean
    for gain, weights in itertools.product((4, 6, 9, 13, 18, 25), (15, 30)):
        yield f"DMP, gain {gain}, {weights} weights", _dmp(mean, gain, weights)
    for weights in (8, 14, 24):
        model = ProMP(1, weights)
        rows = np.array([model.trajectory_from_weights(PHASES, w)[:, 0] for w in np.eye(weights)])
        samples = (curves.swapaxes(1, 2) @ np.linalg.pinv(rows)).reshape(len(curves), -1)
        for coupled, ridge in itertools.product((False, True), (1e-3, 1e-2, 0.1, 1)):
            name = f"ProMP, {weights} weights, ridge {ridge}{', coupled' * coupled}"
            yield name, _promp(samples, rows, coupled, ridge)


def _dmp(mean: Array, gain: float, weights: int) -> Predictor:
    """It imitates the mean, which is the least-squares fit to all demonstrations."""
    model = DMP(mean.shape[1], 1.0, 0.01, weights, 0.01, 0.0, False, float(gain), gain / 4)
    model.imitate(PHASES, mean, allow_final_velocity=True)
    speed = (mean[1] - mean[0]) / PHASES[1]

    terms = model.alpha_y, model.beta_y, model.forcing_term
    # `DMP.open_loop` starts at rest, which is unfair to it where the demonstrations do not.
    options = {"int_dt": 0.01, "step_function": DMP_STEP_FUNCTIONS["rk4-cython"], "start_yd": speed}

    def run(start: Array, goal: Array) -> Array:
        _, position = dmp_open_loop(1.0, 0.0, 0.01, start, goal, *terms, **options)
        return np.asarray(position[: len(PHASES)])

    # A DMP is linear in its start and its goal, so three runs give it for all.
    base = run(mean[0], mean[-1])
    by_start, by_goal = run(mean[0] + 1, mean[-1]) - base, run(mean[0], mean[-1] + 1) - base
    return lambda start, goal: base + by_start * (start - mean[0]) + by_goal * (goal - mean[-1])


def _promp(samples: Array, rows: Array, coupled: bool, ridge: float) -> Predictor:
    """The weights' sample covariance with a ridge: `imitate` has no setting to tune it by."""
    weights = len(rows)
    joints = samples.shape[1] // weights
    covariance = np.cov(samples.T)
    if not coupled:
        covariance *= np.kron(np.eye(joints), np.ones((weights, weights)))
    covariance += ridge * np.median(np.diag(covariance)) * np.eye(len(covariance))
    model = ProMP(joints, weights).from_weight_distribution(samples.mean(axis=0), covariance)
    exact = 1e-12 * np.eye(joints)

    def predict(start: Array, goal: Array) -> Array:
        fixed = model.condition_position(start, exact, 0.0).condition_position(goal, exact, 1.0)
        return np.asarray(fixed.weight_mean.reshape(joints, weights) @ rows).T

    return predict


def peer_errors(curves: Array, kind: str) -> dict[str, float]:
    """Each setting's RMS joint error, averaged over the predicted demonstrations."""
    errors: dict[str, list[float]] = {}
    for shown, hidden in splits(curves, kind):
        for name, predict in peers(curves[shown]):
            misses = [predict(curve[0], curve[-1]) - curve for curve in curves[hidden]]
            errors.setdefault(name, []).extend(np.sqrt(np.mean(np.square(misses), axis=(1, 2))))
    return {name: float(np.mean(values)) for name, values in errors.items()}

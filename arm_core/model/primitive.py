"""The cost that is learned from people: a spline reference, and the price of straying from it.

With phase s = t / duration, each joint is q(s) = B(s)·c, a clamped quintic B-spline. With r the
reference, e = q − r, primes for d/ds, and three hat functions h_m that peak at 0, ½ and 1:

    cost = Σ_joints [Σ_m ∫ h_m·(w_pm·e² + w_vm·e′² + w_am·e″²) ds + w_0·e′(0)² + w_1·e′(1)²] / λ

A demonstration is a draw from p(motion | start, goal) ∝ exp(−cost / 2).
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np

from arm_core import inputs
from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.inputs import within
from arm_core.model.arm import Arm

DEGREE = 5
SIZES = (16, 24, 32, 48)  # coefficients of each joint's spline: the first that draws the motion
SIZE = SIZES[0]
ENDS = [0, -1]
INNER = slice(1, -1)
WEIGHTS = {"position": 3, "velocity": 3, "acceleration": 3, "end_velocity": 2}
DEFAULT_WEIGHTS = np.array([0, 100, 0, 60, 0, 600, 0.5, 1, 1, 30, 30])
NEAR = 0.1  # of a joint's travel: so far from the ends shown is never far
TREND_RANGE = 8.0  # the squared distance of the ends, over their variance, at which a trend halves
GAIN_DOUBT = 0.2  # the error of G, where start or goal lie beyond those shown
FREEDOM = 4  # degrees of freedom that each demonstration adds to a band's width


def knots(size: int = SIZE) -> Array:
    """The (size + 6,) knots of a clamped quintic spline on [0, 1]."""
    return np.pad(np.linspace(0, 1, size - DEGREE + 1), DEGREE, mode="edge")


def basis(phase: Array, derivative: int = 0, size: int = SIZE) -> Array:
    """B(s), or its derivative by phase: (N, size) for (N,) phases from 0 to 1."""
    return np.asarray(_splines(size)(phase, derivative))


@cache
def _splines(size: int) -> Any:
    from scipy.interpolate import BSpline

    return BSpline(knots(size), np.eye(size), DEGREE)


@cache
def feature_matrices(size: int = SIZE) -> Array:
    """(11, size, size): the matrix A_k of each weight, whose feature is δᵀ·A_k·δ."""
    edges = np.union1d(knots(size), [0.5])
    nodes, shares = np.polynomial.legendre.leggauss(DEGREE + 1)  # exact on each piece
    half = np.diff(edges)[:, None] / 2
    phase, shares = (edges[:-1, None] + half * (nodes + 1)).ravel(), (half * shares).ravel()
    hats = np.maximum(1 - 2 * np.abs(phase - np.array([[0], [0.5], [1]])), 0) * shares
    rows = [basis(phase, derivative, size) for derivative in range(3)]
    slopes = basis(np.array([0.0, 1.0]), 1, size)
    return np.array(
        [(b.T * hat) @ b for b in rows for hat in hats] + [np.outer(b, b) for b in slopes]
    )


def condition(precision: Array) -> tuple[Array, Array]:
    """What fixing the ends leaves of a spline's law.

    Returns:
        G, (K, 2): how the likeliest coefficients follow the start and the goal.
        Σ, (K, K): their covariance at a scale of 1, which is zero on the ends.
    """
    covariance = np.zeros_like(precision)
    covariance[INNER, INNER] = np.linalg.inv(precision[INNER, INNER])
    gain = -covariance @ precision[:, ENDS]
    gain[ENDS, [0, 1]] = 1
    return gain, covariance


@dataclass(frozen=True, eq=False)
class Prediction:
    """The likeliest demonstration, with no limits and with free speeds at its ends.

    Attributes:
        time: (N,) seconds from 0.
        position: (N, n) rad or m.
        lower: (N, n), the lower edge of the 95% band; None after a single demonstration.
        upper: (N, n), its upper edge.
        warnings: A sentence for a start, and one for a goal, far outside those shown.
    """

    time: Array
    position: Array
    lower: Array | None
    upper: Array | None
    warnings: list[str]


@dataclass(frozen=True, eq=False)
class Primitive:
    """A learned reference and cost. K is the number of coefficients, n that of the joints.

    Attributes:
        mean: (K, n) coefficients of the reference.
        weights: (11,), in the order of `WEIGHTS`. They predict motions, and are not the person's.
        scales: (n,) λ, in rad² or m². All are positive.
        duration: The demonstrations' usual seconds.
        count: How many demonstrations it came from.
        shown: (2, 2, n): the lowest and the highest start, then the lowest and the highest goal.
        timing: The spread of people's timing about the reference's, in phase, at even phases.
        roughness: The RMS of what the splines left of the demonstrations, in rad or m.
        directions: (d, 2, n): the main ways in which the starts and goals shown differed, over
            the RMS of those differences.
        trends: (d, K, n): how the reference changed along each direction.
    """

    arm: Arm
    mean: Array
    weights: Array
    scales: Array
    duration: float
    count: int
    shown: Array
    timing: Array = field(default_factory=lambda: np.zeros(2))
    roughness: float = 0.0
    directions: Array = field(default_factory=lambda: np.zeros(0))
    trends: Array = field(default_factory=lambda: np.zeros(0))

    @cached_property
    def precision(self) -> Array:
        """P, (K, K): coefficients c cost Σ_j (c − mean)_jᵀ·P·(c − mean)_j / scales_j."""
        return np.tensordot(self.weights, feature_matrices(len(self.mean)), 1)

    @property
    def gain(self) -> Array:
        """G, (K, 2): how each joint's coefficients follow its start and its goal."""
        return self._conditioned[0]

    @property
    def knots(self) -> Array:
        """(K + 6,) phases."""
        return knots(len(self.mean))

    def basis(self, phase: Array, derivative: int = 0) -> Array:
        """(N, K). Times coefficients, over duration ** derivative, it gives q, v or a."""
        return basis(phase, derivative, len(self.mean))

    def usual_goal(self, start: Array) -> Array:
        """(n,) the mean goal shown, with continuous joints on the turn that `start` is on."""
        return np.asarray(self.mean[-1] + self.turns(start))

    def coefficients(self, start: Array, goal: Array) -> Array:
        """(K, n) of the cheapest motion between two (n,) poses, which are its first and last row.

        Any other motion c between them costs Σ_j (c − this)_jᵀ·P·(c − this)_j / scales_j more.
        """
        mean = self.mean + self.turns(start)
        moved = np.array([start, goal]) - mean[ENDS]
        result: Array = mean + self.gain @ moved
        if len(self.trends):
            # A trend holds among the ends that were shown, and fades beyond them.
            along = np.tensordot(self.directions, moved, 2)
            result += np.tensordot(along, self.trends, 1) / (1 + (along @ along / TREND_RANGE) ** 2)
        result[ENDS] = start, goal
        return result

    def predict(self, start: Array, goal: Array, time: Array) -> Prediction:
        """The likeliest demonstration between two (n,) poses, at (N,) times from 0 to its end."""
        phase, coefficients = time / time[-1], self.coefficients(start, goal)
        position, warnings = self.basis(phase) @ coefficients, self.warnings(start, goal)
        if self.count < 2:
            return Prediction(time, position, None, None, warnings)
        half = self._band(phase, coefficients)
        return Prediction(time, position, position - half, position + half, warnings)

    def _band(self, phase: Array, coefficients: Array) -> Array:
        """(N, n) half widths. People differ in path and in timing, and the gain G is not exact."""
        from scipy.special import stdtrit

        rows, (gain, covariance) = self.basis(phase), self._conditioned
        shape = np.sum(rows @ covariance * rows, axis=1)
        late = np.interp(phase, np.linspace(0, 1, len(self.timing)), self.timing)
        shifts = np.clip(phase + np.sqrt(3) * np.outer([-1, 1], late), 0, 1)
        slips = (self.basis(shifts) - rows) @ coefficients
        variance = np.outer(shape, self.scales) + np.mean(slips**2, axis=0) / 3 + self.roughness**2
        moved = coefficients[ENDS] - self.mean[ENDS] - self.turns(coefficients[0])
        low, high = (self.shown - self.mean[ENDS, None]).swapaxes(0, 1)
        beyond = np.maximum(np.maximum(low - moved, moved - high), 0) ** 2
        beyond = (beyond + beyond.mean(axis=1, keepdims=True)) / 2
        share = np.abs(rows @ gain).clip(0, 1)
        doubt = GAIN_DOUBT**2 * (4 * share * (1 - share)) @ beyond
        quantile = stdtrit(FREEDOM * (self.count - 1), 0.975)
        return np.asarray(quantile * np.sqrt(variance * (1 + 1 / self.count) + doubt))

    def warnings(self, start: Array, goal: Array) -> list[str]:
        """A sentence for each of two (n,) poses that lies far outside those shown.

        Far is further from their range than that range is wide, and than `NEAR` of the travel.
        """
        least = NEAR * np.ptp(self.mean, axis=0).max()
        sentences = []
        poses = np.array([start, goal]) - self.turns(start)
        for name, pose, (low, high) in zip(("start", "goal"), poses, self.shown, strict=True):
            outside = np.maximum(low - pose, pose - high)
            excess = outside - np.maximum(high - low, least)
            if excess[j := excess.argmax()] > 0:
                unit = "m" if self.arm.prismatic[j] else "rad"
                sentences.append(
                    f"the {name} is far outside those shown: {self.arm.joints[j]} is "
                    f"{outside[j]:.2f} {unit} beyond their {low[j]:.2f} to {high[j]:.2f}. "
                    "The motion is extrapolated; check it, or show one more from there"
                )
        return sentences

    def describe(self) -> dict[str, Any]:
        """The task file's `primitive` entry."""
        parts = np.split(self.weights, np.cumsum(list(WEIGHTS.values()))[:-1])
        return {
            "demonstrations": self.count,
            "duration": float(self.duration),
            "weights": {name: part.tolist() for name, part in zip(WEIGHTS, parts, strict=True)},
            "scales": self.scales.tolist(),
            "starts": self.shown[0].tolist(),
            "goals": self.shown[1].tolist(),
            "reference": dict(zip(self.arm.joints, self.mean.T.tolist(), strict=True)),
            "timing": self.timing.tolist(),
            "roughness": float(self.roughness),
            "trends": [
                {"ends": direction.tolist(), "reference": trend.T.tolist()}
                for direction, trend in zip(self.directions, self.trends, strict=True)
            ],
        }

    @cached_property
    def _conditioned(self) -> tuple[Array, Array]:
        return condition(self.precision)

    def turns(self, start: Array) -> Array:
        """(n,) rad: the whole turns of continuous joints from the starts shown to this one."""
        turns = np.round((start - self.mean[0]) / (2 * np.pi))
        return np.asarray(2 * np.pi * turns * self.arm.continuous)


def parse_primitive(entry: Any, arm: Arm) -> Primitive:
    """Check a task file's `primitive` entry, which `Primitive.describe` wrote."""
    keys = ("demonstrations", "duration", "weights", "scales", "starts", "goals", "reference")
    given = inputs.mapping(entry, (*keys, "timing", "roughness", "trends"), required=keys)
    given = {"timing": [0, 0], "roughness": 0, "trends": [], **given}

    def numbers(key: str, *shape: int, low: float = -1e12, source: Any = given) -> Array:
        with within(key):
            values = np.array(source[key], dtype=object)
            if values.shape != shape:
                wanted = " lists of ".join(map(str, shape)) + " numbers" if shape else "one number"
                raise InputError(f"expected {wanted}; run `learn` again to write it anew")
            return np.reshape([inputs.bounded(v, low, 1e12) for v in values.flat], shape)

    with within("reference"):
        reference = given["reference"]
        if not isinstance(reference, dict) or set(reference) != set(arm.joints):
            raise InputError(
                f"it was learned for other joints than {', '.join(arm.joints)}; run `learn` again"
            )
        size = _length(reference[arm.joints[0]], SIZES)
        mean = np.array([numbers(joint, size, source=reference) for joint in arm.joints]).T
    with within("weights"):
        parts = inputs.mapping(given["weights"], WEIGHTS, required=WEIGHTS)
        weights = np.concatenate([numbers(k, n, low=0, source=parts) for k, n in WEIGHTS.items()])
    with within("trends"):
        listed = given["trends"] if isinstance(given["trends"], list) else [None]
        trends = [inputs.mapping(t, ("ends", "reference"), ("ends", "reference")) for t in listed]
        directions = np.array([numbers("ends", 2, arm.dof, source=t) for t in trends])
        changes = np.array([numbers("reference", arm.dof, size, source=t).T for t in trends])
    primitive = Primitive(
        arm,
        mean,
        weights,
        numbers("scales", arm.dof, low=1e-30),
        float(numbers("duration", low=1e-3)),
        int(numbers("demonstrations", low=1)),
        np.array([numbers(key, 2, arm.dof) for key in ("starts", "goals")]),
        numbers("timing", _length(given["timing"], range(2, 1000)), low=0),
        float(numbers("roughness", low=0)),
        directions,
        changes,
    )
    levels = np.linalg.eigvalsh(primitive.precision[INNER, INNER])
    if levels[0] <= 1e-13 * levels[-1]:
        raise InputError("weights: they leave part of the motion free; run `learn` again")
    return primitive


def _length(value: Any, valid: Sequence[int]) -> int:
    return len(value) if isinstance(value, list) and len(value) in valid else valid[0]

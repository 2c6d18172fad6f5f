"""Intervals relative to the first weight, and the judgement on them."""

from dataclasses import dataclass

import numpy as np

from arm_core.arrays import Array, Mask
from ioc_agents.estimator.result import IDENTIFIED, POOR_FIT, UNIDENTIFIABLE, Estimate
from ioc_agents.estimator.stack import Stack
from ioc_agents.estimator.summary import WORST_MISFIT

_FINEST = 1e-9  # of a weight: rounding and finite differences leave about this much
_SLIGHT_MISFIT = 0.01
EXACT = 1e-6  # the relative error that still counts as none
_WIDEST_ALLOWANCE = 0.4  # of a weight; past it, the allowance itself is not to be trusted
_LOOSEST_SCALE = 0.7  # of the first weight: how much the masses' unknown scale may add to a half
_NEGLIGIBLE_SHARE = 0.1
# The chances below which an arm is not the one that was identified, and not one like the URDF's.
_NOT_THE_SAME, _NOT_ALIKE = 1e-3, 0.02
_SHARE = "one torque weight for all joints (shared: true)"
_IDENTIFY = "measure the arm with arm-learning identify and learn with the task that it writes"
_SOURCES = {
    "masses": "the links' masses",
    "rotor_inertia": "the rotors' inertia",
    "friction": "friction",
    "geometry": "the arm's geometry",
    "sensors": "the sensors' offsets and filters",
}
CHECK = "Check the features, the reference, the integrator and the URDF."
PEOPLE = (
    "If a person made these motions, use a task that names only the robot: "
    "learn then finds the cost from the demonstrations."
)


@dataclass(frozen=True, eq=False)
class Spread:
    """Weights over the first, and how well the data fixes them.

    Attributes:
        open_by_noise: The weights that the data leaves open even if the model is right.
        open_by_misfit: Those that it leaves open once the misfit is allowed for.
        apart: Those that no data can compare with the first.
        widths: The half-widths of the point itself.
        open_with_exact_model: Those of `open_by_noise` that no knowledge of the arm would settle.
        shares: As `Estimate.model_shares`, and
        advice: as `Estimate.advice`.
    """

    weights: Array
    intervals: Array
    open_by_noise: Mask
    open_by_misfit: Mask
    apart: Mask
    widths: Array
    open_with_exact_model: Mask
    shares: dict[str, Array]
    advice: str


def spread_of(stack: Stack, point: Array) -> Spread:
    """Carry the point's uncertainty over to the ratios that users see."""
    count, size = stack.count, len(point)
    first = max(point[0], 1e-12 * stack.neutral[0])
    weights = np.concatenate([[1.0], point[1:count] / first])
    ratios = np.eye(size, count)
    ratios[0] -= weights
    # The less a joint costs, the more it serves the others. So the data tells the inverse of its
    # share of the cost, and a share that may be half as large may as well be many times larger.
    # A shared torque weight anchors that share only if the size of the joint's torques is known.
    adrift = stack.model and not (stack.model.measured or stack.summaries["sensed"].any())
    alone = stack.joints & (stack.joints.sum(axis=1) == 1)[:, None]
    joints = alone if adrift else stack.joints
    single, by_joint = alone & ~joints[0], np.eye(size, count) @ (joints * stack.energy[:, None])
    functions = np.hstack([np.eye(size), ratios / first, by_joint])
    ratio = slice(size, size + count)
    by_noise, widths = stack.half_widths(point, functions)
    shares = stack.model_shares(functions)
    by_noise_alone = by_noise * np.sqrt(np.maximum(1 - shares.get("model", 0.0), 0))

    by_misfit = np.hypot(by_noise, np.sqrt(widths**2 - by_noise**2) / _WIDEST_ALLOWANCE)

    of_model = float(np.sqrt(max(by_noise[0] ** 2 - by_noise_alone[0] ** 2, 0)))

    def with_its_joint(half: Array) -> Array:
        """For a weight of one joint, the relative half-width of that joint's share."""
        return np.asarray(np.max(single * half[ratio.stop :] / (point @ by_joint + 1e-100), axis=1))

    def left_open(half: Array, by_model: float = of_model) -> Mask:
        """A weight is open if it may be zero or twice itself, unless either way it costs little."""
        known = (half[:count] < 0.5 * point[:count]) * point[:count] * stack.energy
        little = _NEGLIGIBLE_SHARE * np.clip(3 * known[1:].sum(), 1e-4, 1)
        enough = np.maximum(point[:count], little * stack.typical)
        anchored = half[0] <= np.hypot(0.5 * first, min(by_model, _LOOSEST_SCALE * first))
        loose = ~(np.maximum(half[:count], anchored * first * half[ratio]) <= enough)
        loose |= with_its_joint(half) > 0.5
        loose[0] = not anchored
        return np.concatenate([loose, half[count : stack.costs] > 1])

    # Fieller's interval for a ratio, which leans away from zero as the first weight loosens.
    looseness = (widths[0] / first) ** 2
    intervals = np.tile([0.0, np.inf], (count, 1))
    if not left_open(by_noise)[0] and looseness < 1:
        own = (widths[:count] / first) ** 2
        lean = (widths[ratio] ** 2 - own + weights**2 * looseness) / (2 * weights + 1e-100)
        lean = np.clip(lean, -widths[ratio] * looseness**0.5, widths[ratio] * looseness**0.5)
        reach = np.sqrt(lean**2 + (1 - looseness) * widths[ratio] ** 2)
        ends = weights[:, None] + (lean[:, None] + reach[:, None] * [-1, 1]) / (1 - looseness)
        ends[:, 1] = np.maximum(ends[:, 1], weights / np.maximum(1 - with_its_joint(widths), 1e-9))
        intervals = np.maximum(ends + _FINEST * weights[:, None] * [-1, 1], 0)
    apart = stack.groups != stack.groups[0]
    intervals[left_open(by_noise)[:count] | apart] = 0.0, np.inf
    intervals[0] = 1.0
    of_interval = (by_noise / (widths + 1e-300))[ratio] ** 2
    shares = {key: np.clip(share[ratio] * of_interval, 0, 1) for key, share in shares.items()}
    widest = np.argmax(widths[ratio] / (point + 0.1 * stack.neutral)[:count])
    advice = _advice(stack, {key: s[widest] for key, s in shares.items()}, 1 - of_interval[widest])
    return Spread(
        weights,
        intervals,
        left_open(by_noise),
        left_open(by_misfit),
        apart,
        widths[:size],
        left_open(by_noise_alone, 0.0),
        shares,
        advice,
    )


def judge(names: list[str], spread: Spread, misfit: float, discounted: float) -> tuple[str, str]:
    """The status, and its reason: one sentence on what is wrong, then what to do.

    Args:
        names: One for each weight and for each entry of a shared goal.
        misfit: That of the typical segment, or zero if noise may explain it.
        discounted: The share of the moving segments that were left out.
    """
    if misfit > WORST_MISFIT:
        return poor_fit(
            f"The nearest optimal motions miss the recorded ones by {misfit:.0%} of their size, "
            f"so no weights of these features explain them. {CHECK}"
        )
    if discounted >= 0.5:
        return poor_fit(
            f"{discounted:.0%} of the segments fit no cost that the others fit. "
            "Learn from the motions of one demonstrator and one task at a time."
        )
    if spread.apart.any():
        return UNIDENTIFIABLE, (
            f"No motion can weigh {_listed(names[: len(spread.apart)], spread.apart)} against "
            f"{names[0]}, because their joints do not affect each other. Give the cost {_SHARE}."
        )
    if spread.open_by_noise.any() and misfit < _SLIGHT_MISFIT:
        if spread.open_with_exact_model.any():
            return UNIDENTIFIABLE, unidentifiable_reason(names, spread.open_with_exact_model)
        return UNIDENTIFIABLE, (
            f"The arm is not known well enough to tell {_listed(names, spread.open_by_noise)} "
            f"from these motions. {spread.advice}"
        )
    if 0 < misfit < EXACT and spread.open_by_misfit.any():
        return UNIDENTIFIABLE, unidentifiable_reason(names, spread.open_by_misfit)
    if misfit > 0 and spread.open_by_misfit.any():
        return poor_fit(
            f"The motions miss their optimum by {100 * misfit:.2g}% of their size, which is too "
            f"much to tell {_listed(names, spread.open_by_misfit)}. {CHECK} "
            f"Joints that hardly affect the others need {_SHARE}."
        )
    return IDENTIFIED, ""


def judge_model(stack: Stack, point: Array) -> tuple[str, str] | None:
    """The status and reason if the arm is implausible: weights are only as true as the prior.

    Measured torques overrule the default prior, which is wide, so there an arm may be far from it.
    """
    chance, measured = stack.model_chance(point), stack.model and stack.model.measured
    if measured and chance < _NOT_THE_SAME:
        return POOR_FIT, (
            "These motions are optimal only on another arm than the one that was identified. "
            "If its load or its friction has changed, identify it again; else check the features."
        )
    if measured or chance >= _NOT_ALIKE or stack.summaries["sensed"].any():
        return None
    return poor_fit(
        "These motions are optimal only on an arm that is far from the URDF. "
        f"Record torques too, or {_IDENTIFY}."
    )


def poor_fit(reason: str) -> tuple[str, str]:
    """That status, with a reason that also names the other way to learn."""
    return POOR_FIT, f"{reason} {PEOPLE}"


def unidentifiable_reason(names: list[str], left_open: Mask) -> str:
    """Name the weights that the data does not determine, and the cure."""
    if left_open[1:].any():
        return (
            f"The motions do not determine {_listed(names, left_open)}. "
            "Record more varied motions, or remove or share features that act alike. "
            f"A joint that hardly affects the others needs {_SHARE}."
        )
    return (
        f"The first weight, {names[0]}, cannot be told from zero, and the others are given "
        "relative to it. Put a feature that certainly counts first in the cost."
    )


def _advice(stack: Stack, shares: dict[str, float], by_misfit: float) -> str:
    """What would narrow an interval most, given the shares of its square."""
    if by_misfit > 0.5:
        return (
            "Most of the uncertainty is there because the motions are not quite optimal. "
            "Record returns from smaller errors, and check the features."
        )
    if not stack.model or shares["model"] < 0.5:
        return "Most of the uncertainty is the sensors' noise. Record more motions."
    source = _SOURCES[max(_SOURCES, key=shares.__getitem__)]
    cause = f"Most of the uncertainty is the model's, above all {source}."
    cures = ["identify the arm from a longer log"] if stack.model.measured else [_IDENTIFY]
    cures.append("record more motions" if stack.summaries["sensed"].any() else "record torques too")
    return f"{cause} To narrow it, {', or '.join(cures)}."


def _listed(names: list[str], chosen: Mask) -> str:
    return ", ".join(name for name, wanted in zip(names, chosen, strict=True) if wanted)


def judge_equations(
    names: list[str], weights: Array, undetermined: Mask, exact: bool, converged: bool
) -> Estimate:
    """The verdict on a solution of R·w = 0, which is all that the paper's protocols find.

    Args:
        weights: (r,), with the first at 1. They may be negative.
        undetermined: (r,), the weights that the equations leave free.
        exact: Whether all equations hold.
    """
    status, reason = IDENTIFIED, ""
    if not converged:
        status = UNIDENTIFIABLE
        reason = "The agents have not converged, so nothing is known of the cost yet. Use gossip."
    elif not exact or (not undetermined.any() and weights.min() < -EXACT * weights.max()):
        status, reason = poor_fit("This protocol needs data that is exactly optimal. Use gossip.")
    elif undetermined.any():
        status, reason = UNIDENTIFIABLE, unidentifiable_reason(names, undetermined)
    weights = np.maximum(weights, 0)
    margin = EXACT * weights.max() if status == IDENTIFIED else np.inf
    intervals = np.maximum(weights[:, None] + [-margin, margin], 0)
    intervals[0] = 1.0
    return Estimate(names, weights, intervals, status, reason)

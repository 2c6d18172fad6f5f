"""The fit, its test on held-out time, and the nearest arm that a URDF and a task can state."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar, nnls

from arm_core.arrays import Array, Mask
from arm_core.errors import InputError
from arm_core.identification import torque_model as terms
from arm_core.identification.posterior import Posterior, Prior
from arm_core.identification.regression import PIECE, Log, Piece, fold, velocity_lag
from arm_core.identification.torque_model import Kinematics, TorqueModel
from arm_core.model import batch
from arm_core.model.arm import Arm
from arm_core.model.uncertainty import Uncertainty, default_uncertainty, layout, parameter_names

HELD_OUT = 0.3
# A fit that only prepares the next one takes this many pieces.
FIRST_PIECES = 4
# In rad or m. A log in which no joint moves farther is of an arm at rest.
LEAST_MOTION = 0.01
SHORTEST = 2.0
# No model is closer than this share of a joint's usual torque.
BEST_FIT = 3e-4
# Estimates from different real logs differ by this many of their standard deviations.
WIDENING = 1.3
# The URDF's torque over the logged effort. A torque is within the first range, though the masses
# are wrong; amperes and thousandths of a rated current are outside the second.
AS_TORQUE, AS_CURRENT = (0.1, 3.0), (0.03, 5.0)
# Bodies this many standard deviations from the prior, as a root mean square, are no real arm's.
# A UR10e is at 2, and a Panda whose log leaves out gravity at 4.8.
IMPLAUSIBLE = 3.5
# The range of `friction_velocity`. A lower one would make every simulation stiff.
FRICTION_VELOCITIES = (0.02, 3.0)
# The χ² for each joint that friction's further shapes must gain, or else they only fit noise.
EVIDENCE = 6.0
# The Hz below which a slow motion and a smooth friction lie, and the fewest samples of them.
SLOW_BAND, FEWEST_SLOW = 2.0, 100


class Parameter(NamedTuple):
    """What the URDF or the task stated, what was found, and its standard deviation, in SI."""

    stated: float
    value: float
    deviation: float


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The end of one log, predicted by a fit that did not see it. Torques are (N, n), in N·m."""

    label: str
    time: Array
    measured: Array
    predicted: Array
    nominal: Array


@dataclass(frozen=True, eq=False)
class Fit:
    """What the logs tell of an arm.

    Attributes:
        model: With every term, fitted to all of the logs.
        arm: Its nearest arm with the friction that a URDF and a task can state.
        known_rotors: (n,) whether the logs gave each rotor's inertia; else `arm` has the task's.
        uncertainty: Around `arm`.
        parameters: Those of `arm`, and the torque's offsets, by name.
        undetermined: The parameters that the logs left at least half as uncertain as before.
        currents: Whether the effort was taken as a motor current.
        gain_deviations: (n,) relative standard deviations of `model.gains`.
        payload: The mass at the tool beyond the URDF's, and its standard deviation, in kg.
        variation: (n,) the standard deviation of each joint's logged torque, in N·m.
        implausible: Whether the bodies had to go farther from the URDF's than any real arm's are.
        written_error: (n,) the RMS error of `arm` alone at the held-out times, which it has seen.
        velocity_lag: Seconds by which the logged velocities are late, if there are any.
    """

    model: TorqueModel
    arm: Arm
    known_rotors: Mask
    uncertainty: Uncertainty
    parameters: dict[str, Parameter]
    undetermined: list[str]
    currents: bool
    gain_deviations: Array
    payload: tuple[float, float]
    held_out: list[HeldOut]
    variation: Array
    implausible: bool
    written_error: Array | None = None
    velocity_lag: float | None = None


def fit_arm(arm: Arm, logs: Sequence[Log], currents: bool | None, weighed: float = 0.0) -> Fit:
    """Identify `arm`.

    Args:
        currents: Whether the effort is a motor current; None to tell that from its size.
        weighed: The mass in kg that the arm carried in the logs that are `loaded`.
    """
    if sum(len(log.time) * log.step for log in logs) < SHORTEST:
        raise InputError(f"the logs are under {SHORTEST:g} s long; record the arm for longer")
    everything = [(log, 0, len(log.time)) for log in logs]
    training = [(log, 0, round((1 - HELD_OUT) * last)) for log, _, last in everything]
    testing = [(log, first, len(log.time)) for log, _, first in training if first < len(log.time)]
    rows, effort = _survey(logs)
    if np.ptp(rows.q, axis=0).max() < LEAST_MOTION:
        raise InputError("the arm does not move in the logs; record it along an excitation motion")
    if not np.ptp(effort, axis=0).all():
        name = arm.joints[int(np.ptp(effort, axis=0).argmin())]
        raise InputError(f"joint '{name}' has no effort in the logs; leave it out of `joints`")
    gain = _rough_gain(arm, rows, effort, currents)
    usual = (gain or 1.0) * _rms(effort)
    prior = Prior(arm, np.maximum(usual, 0.02 * usual.max()), gain, weighed)

    x = np.zeros(len(prior.lowest))
    some = _some_pieces(training)
    factors, noise = _factors(some, prior.model(x), False), 0.3 * _rms(effort)
    for _ in range(5):
        posterior = Posterior(prior, factors, noise)
        x = posterior.maximum(x)
        x = prior.loosen(x, posterior.spread(x, np.zeros((6 * len(arm.inertias), 0)))[0])
        noise = _noise(some, prior.model(x))
    factors = _factors(_pieces(training), prior.model(x), True)
    x = Posterior(prior, factors, noise).maximum(x)
    held_out = [_held_out(arm, prior.model(x), part) for part in testing]

    factors = _factors(_pieces(testing), prior.model(x), True, factors)
    for _ in range(2):
        posterior = Posterior(prior, factors, _noise(_pieces(everything), prior.model(x)))
        x = posterior.maximum(x)
    posterior, x = _plain_if_enough(arm, posterior, x, rows, [*training, *testing])
    if posterior.prior.is_plain:
        posterior, x = _slow_if_surer(arm, posterior, x, rows, logs)
    fit = _summarise(arm, posterior, x, rows, effort, gain is not None, held_out)
    plain = (_held_out(fit.arm, fit.model, part) for part in testing if not part[0].loaded)
    errors = [part.measured - part.nominal for part in plain]
    return replace(fit, written_error=_rms(np.concatenate(errors)), velocity_lag=velocity_lag(logs))


Part = tuple[Log, int, int]


def _plain_if_enough(
    arm: Arm, general: Posterior, x: Array, rows: Kinematics, parts: Sequence[Part]
) -> tuple[Posterior, Array]:
    """The fit with a URDF's friction alone if that explains the logs as well, else the given one.

    Shapes that are not there can only err upwards, since none may be negative. They would take
    their share from the true friction, and bias its speed and its dry part low.
    """
    model = general.prior.model(x)
    if np.any(_PlainFriction(arm, model, rows).missed > general.noise * model.gains):
        return general, x
    plain, y = _plain_fit(arm, general, x, rows, parts)
    return (plain, y) if plain.cost(y) < general.cost(x) + EVIDENCE * arm.dof else (general, x)


def _slow_if_surer(
    arm: Arm, wide: Posterior, x: Array, rows: Kinematics, logs: Sequence[Log]
) -> tuple[Posterior, Array]:
    """The plain fit to the logs' slow band if that leaves less uncertain, else the given one.

    Above the motion's band there is only noise, which biases the lag and with it the friction.
    """
    slow = [Log(log.motion, log.loaded, SLOW_BAND) for log in logs]
    parts = [(log, 0, len(log.time)) for log in slow if len(log.time) >= FEWEST_SLOW]
    if not parts:
        return wide, x
    narrow, y = wide, x
    for _ in range(2):
        noise = _noise(_pieces(parts), narrow.prior.model(y))
        narrow, y = _plain_fit(arm, replace(narrow, noise=noise), y, rows, parts)
    return (narrow, y) if narrow.information(y) > wide.information(x) else (wide, x)


def _plain_fit(
    arm: Arm, posterior: Posterior, x: Array, rows: Kinematics, parts: Sequence[Part]
) -> tuple[Posterior, Array]:
    """Fit a plain friction. Its columns depend on its speed, so they are made anew each time."""
    some = _some_pieces(parts)
    for last in (False, False, True):
        friction = _PlainFriction(arm, posterior.prior.model(x), rows)
        prior, x = posterior.prior.plain(x, friction.damping, friction.dry, friction.speed)
        factors = _factors(_pieces(parts) if last else some, prior.model(x), last)
        posterior = Posterior(prior, factors, posterior.noise)
        x = posterior.maximum(x)
    return posterior, x


def _pieces(parts: Sequence[Part]) -> Iterator[Piece]:
    for log, first, last in parts:
        yield from log.pieces(first, last)


def _some_pieces(parts: Sequence[Part]) -> list[Piece]:
    cut = [
        (log, k, min(k + PIECE, end)) for log, first, end in parts for k in range(first, end, PIECE)
    ]
    return list(_pieces(cut[:: -(-len(cut) // FIRST_PIECES)]))


def _factors(
    pieces: Iterable[Piece], model: TorqueModel, geometry: bool, to: Array | None = None
) -> Array:
    for piece in pieces:
        to = fold(to, piece.design(model, geometry))
    assert to is not None
    return to


def _rms(rows: Array) -> Array:
    return np.asarray(np.sqrt(np.mean(np.square(rows), axis=0)))


def _survey(logs: Sequence[Log], most: int = 20_000) -> tuple[Kinematics, Array]:
    """Samples from all over the logs, and the efforts at them."""
    stride = 1 + sum(len(log.time) for log in logs) // most
    parts = []
    for log in logs:
        rows = Kinematics.along(log.path, log.time[::stride])
        parts.append((rows.time, rows.q, rows.v, rows.a, log.effort.at(rows.time)))
    *columns, effort = map(np.concatenate, zip(*parts, strict=True))
    return Kinematics(*columns), effort


def _rough_gain(arm: Arm, rows: Kinematics, effort: Array, currents: bool | None) -> float | None:
    """The N·m in a unit of effort, from the URDF's torque; None if the effort is a torque."""
    torque = batch.torques(arm, rows.q, rows.v, rows.a) - arm.friction(rows.v)
    slopes, precisions = np.zeros((2, arm.dof))
    for joint in range(arm.dof):
        v = rows.v[:, joint]
        friction = np.column_stack([v, np.tanh(v / FRICTION_VELOCITIES[0])])
        both = np.column_stack([torque[:, joint], effort[:, joint]])
        rigid, rest = (both - friction @ np.linalg.lstsq(friction, both, rcond=None)[0]).T
        slopes[joint], precisions[joint] = rigid @ rest / (rigid @ rigid + 1e-30), rigid @ rigid
        if slopes[joint] * np.linalg.norm(rigid) < -0.9 * np.linalg.norm(rest) and (
            _rms(rigid) > 0.1 * _rms(torque).max()
        ):
            raise InputError(
                f"the effort of joint '{arm.joints[joint]}' has the opposite sign to the torque "
                "that its motion takes; check the joint's axis, and which way gravity points"
            )
    gain = precisions.sum() / max(abs(slopes) @ precisions, 1e-30)
    if currents is None and not AS_TORQUE[0] < gain < AS_TORQUE[1]:
        if AS_CURRENT[0] < gain < AS_CURRENT[1]:
            raise InputError(
                f"the URDF calls for {gain:.2g} times the logged effort. If its masses are that "
                "far off, say `--effort torque`; if that is a motor current, `--effort current`. "
                "If the driver leaves out gravity, log the whole torque instead"
            )
        currents = True
    return float(gain) if currents else None


def _noise(pieces: Iterable[Piece], model: TorqueModel) -> Array:
    """Each joint's error, times the root of the number of samples over which it persists."""
    parts = [(*piece.efforts(model), piece.weights()) for piece in pieces]
    measured, predicted, weights = map(np.concatenate, zip(*parts, strict=True))
    error = (measured - predicted) * weights / _rms(weights)
    spectrum = np.abs(np.fft.rfft(error, 2 * len(error), axis=0)) ** 2
    covariance = np.fft.irfft(spectrum, axis=0)[: len(error)] / len(error)
    first_lobe = covariance * np.cumprod(covariance > 0, axis=0)
    variance = 2 * first_lobe.sum(axis=0) - covariance[0]
    return np.asarray(np.sqrt(variance + 10 * (BEST_FIT * _rms(measured)) ** 2) / model.gains)


def _held_out(arm: Arm, model: TorqueModel, part: Part) -> HeldOut:
    log, first, last = part
    columns = []
    for piece in log.pieces(first, last):
        nominal = piece.thinned(batch.torques(arm, piece.rows.q, piece.rows.v, piece.rows.a))
        columns.append((*piece.efforts(model), piece.filtered(nominal)))
    return HeldOut(
        log.label, log.time[first:last], *map(np.concatenate, zip(*columns, strict=True))
    )


def _summarise(
    nominal: Arm,
    posterior: Posterior,
    x: Array,
    rows: Kinematics,
    effort: Array,
    currents: bool,
    held_out: list[HeldOut],
) -> Fit:
    """Carry the fit and its covariance over to the parameters that `learn` has."""
    prior, n, blocks = posterior.prior, nominal.dof, layout(nominal)
    model, default = prior.model(x), default_uncertainty(nominal)
    friction = _PlainFriction(nominal, model, rows)
    slopes, gain_slopes = prior.slopes(x)
    inertias, _, joints, wrist, _ = prior.split_linear(slopes)
    # A wrist's common motor adds its inertia to both of its joints.
    in_wrist = np.outer(
        np.arange(n) >= n - 2, np.arange(terms.WRIST_TERMS) % terms.MOTOR_TERMS == 0
    ) * (n >= 5)
    by_x = np.zeros((len(default.mean), len(x)))
    by_x[blocks["inertia"]] = np.concatenate(inertias)
    by_x[blocks["rotor_inertia"]] = joints[:, terms.ROTOR] + in_wrist @ wrist
    drag = slice(blocks["damping"].start, blocks["friction_velocity"].stop)
    by_x[drag] = (
        np.vstack([joints[:, terms.DAMPING], joints[:, terms.DRY], prior.speed_slopes()])
        if prior.is_plain
        else friction.slopes(joints, wrist)
    )
    by_x[blocks["torque_offset"]] = joints[:, terms.OFFSET]

    placements = np.diag(np.sqrt(np.diag(default.covariance)[blocks["placement"]]))
    own, from_geometry = posterior.spread(x, placements)
    root = np.hstack([WIDENING * by_x @ own, by_x @ from_geometry])
    root[blocks["placement"], len(x) : -1] = placements
    covariance = root @ root.T
    covariance[drag, drag] += np.diag(friction.variances(np.diag(default.covariance)[drag]))
    # The lag includes how this log's efforts were stamped, so `learn` finds its own.
    fitted = np.arange(blocks["lag"].start)
    mean = np.zeros(len(fitted))
    mean[blocks["torque_offset"]] = model.joints[:, terms.OFFSET]

    rotors = model.joints[:, terms.ROTOR] + in_wrist @ model.wrist
    known = _inertia_is_known(model, rotors, root)
    arm = model.bodies.with_parameters(
        rotor_inertia=np.where(known, rotors, nominal.rotor_inertia),
        damping=friction.damping,
        dry_friction=friction.dry,
        friction_velocity=friction.speed,
    )
    mean[blocks["rotor_inertia"]] = rotors - arm.rotor_inertia
    names = np.array(parameter_names(nominal))
    shown = np.delete(fitted, blocks["placement"])
    deviations = np.sqrt(np.diag(covariance))[shown]
    deviations[-n - 1] *= arm.friction_velocity  # that one was of a logarithm
    offsets = mean[blocks["torque_offset"]]
    table = np.column_stack([_values(nominal, 0 * offsets), _values(arm, offsets), deviations])
    before, after = np.linalg.norm(by_x, axis=1), np.linalg.norm(by_x @ own, axis=1)
    before[drag] = np.sqrt(np.diag(default.covariance)[drag])
    after[drag] = np.sqrt(np.diag(covariance)[drag])
    return Fit(
        model,
        arm,
        known,
        default.replaced(fitted, covariance[np.ix_(fitted, fitted)], mean),
        {
            name: Parameter(*row)
            for name, row in zip(names[shown].tolist(), table.tolist(), strict=True)
        },
        names[shown][(after > 0.5 * before)[shown]].tolist(),
        currents,
        WIDENING * np.linalg.norm(gain_slopes @ own, axis=1),
        prior.payload(x, WIDENING * own),
        held_out,
        model.gains * effort.std(axis=0),
        prior.distance(x) > IMPLAUSIBLE,
    )


def _values(arm: Arm, offsets: Array) -> Array:
    drives = (arm.rotor_inertia, arm.damping, arm.dry_friction, [arm.friction_velocity])
    return np.concatenate([*arm.inertias, *drives, offsets])


def _inertia_is_known(model: TorqueModel, rotors: Array, root: Array) -> Mask:
    """Whether the inertia that each joint feels is known to a quarter.

    A real arm's stop relies on the task's rotor inertia, so a guess is never written there.
    """
    arm, blocks, still = model.bodies, layout(model.bodies), np.zeros((model.bodies.dof,) * 2)
    pushed, held = (batch.regressors(arm, still, still, a) for a in (np.eye(arm.dof), still))
    slopes = np.einsum("jjk->jk", pushed - held)
    error = slopes @ root[blocks["inertia"]] + root[blocks["rotor_inertia"]]
    known: Mask = np.linalg.norm(error, axis=1) < (slopes @ arm.inertias.ravel() + rotors) / 4
    return known


class _PlainFriction:
    """damping·v + dry·tanh(v / speed), nearest to a model's friction over the logged motion."""

    # The weight of the URDF's own friction, in samples: it stays where a joint did not move.
    RIDGE = 1e-3

    def __init__(self, nominal: Arm, model: TorqueModel, rows: Kinematics) -> None:
        own = terms.joint_columns(rows, model.load(rows), model.bodies.friction_velocity)
        wrist = terms.wrist_columns(rows)
        own[..., : terms.DAMPING] = wrist[..., :: terms.MOTOR_TERMS] = 0
        self._own, self._wrist, self._v = own, wrist, rows.v
        self._friction = np.einsum("pjk,jk->pj", own, model.joints) + wrist @ model.wrist
        self._nominal = np.column_stack([nominal.damping, nominal.dry_friction])
        self._scales = _rms(self._friction) + 1e-9
        low, high = np.log(FRICTION_VELOCITIES)
        best = minimize_scalar(lambda s: self._fit(np.exp(s))[1], bounds=(low, high))
        self.speed = float(np.exp(best.x))
        self.damping, self.dry = self._fit(self.speed)[0].T
        plain = self.damping * rows.v + self.dry * np.tanh(rows.v / self.speed)
        self.missed = _rms(self._friction - plain)

    def slopes(self, joints: Array, wrist: Array) -> Array:
        """Of damping, dry and log(speed), (2n + 1, p), given those of the model's coefficients."""
        n, basis = len(self.dry), self._basis(self.speed)
        by_speed = -self.dry * (1 - basis[..., 1] ** 2) * self._v / self.speed
        normal, right = 0.1 * np.eye(2 * n + 1), np.zeros((2 * n + 1, joints.shape[-1]))
        for j, scale in enumerate(self._scales):
            design, places = np.column_stack([basis[:, j], by_speed[:, j]]), [j, n + j, 2 * n]
            normal[j, j] = normal[n + j, n + j] = self.RIDGE / scale**2
            normal[np.ix_(places, places)] += design.T @ design / scale**2
            right[places] += (
                design.T @ self._own[:, j] @ joints[j] + design.T @ self._wrist[:, j] @ wrist
            ) / scale**2
        return np.asarray(np.linalg.solve(normal, right))

    def variances(self, unknown: Array) -> Array:
        """(2n + 1,) for what the plain form misses, and for what a joint's motion never showed.

        Args:
            unknown: (2n + 1,) the variances where nothing is known.
        """
        basis, missed = self._basis(self.speed), self.missed
        relative = _rms(missed / self._scales)
        misfit = np.hstack([missed / np.maximum(_rms(self._v), 0.1), missed, relative])
        unseen = self.RIDGE / (np.square(basis).sum(axis=0).T + self.RIDGE)
        return np.asarray(misfit**2 + np.append(unseen, 0) * unknown)

    def _basis(self, speed: float) -> Array:
        return np.stack([self._v, np.tanh(self._v / speed)], axis=-1)

    def _fit(self, speed: float) -> tuple[Array, float]:
        ridge, basis = np.sqrt(self.RIDGE), self._basis(speed).swapaxes(0, 1)
        fits = [
            nnls(np.vstack([design, ridge * np.eye(2)]), np.append(friction, ridge * stated))
            for design, friction, stated in zip(basis, self._friction.T, self._nominal, strict=True)
        ]
        errors = np.array([error for _, error in fits]) / self._scales
        return np.array([values for values, _ in fits]), float(errors @ errors)

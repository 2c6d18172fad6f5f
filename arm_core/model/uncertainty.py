"""How far a real arm and its sensors may be from the task's model: a Gaussian over a change θ.

θ is added to the arm's physical parameters, in the blocks of `layout`:

| Block | Entries |
|---|---|
| `inertia` | Ten for each body, as in `Arm.inertias` |
| `rotor_inertia`, `damping`, `dry_friction` | One for each joint |
| `friction_velocity` | Its logarithm |
| `placement` | Six for each body: a shift in m and a rotation vector, in its joint's frame |
| `torque_offset` | What each torque sensor adds, in N·m |
| `lag` | Time constants of the velocity's and the torque's filter in s, then their s² terms |
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pinocchio as pin

from arm_core import inputs
from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.model import batch
from arm_core.model.arm import Arm

DEFAULT_SPREAD = 0.12
FORMAT = 1
_INERTIA = ("mass", "mx", "my", "mz", "ixx", "ixy", "iyy", "ixz", "iyz", "izz")
_PLACEMENT = ("x", "y", "z", "rx", "ry", "rz")
_LAG = ("velocity", "torque", "velocity_squared", "torque_squared")
USUAL_SPEED = 0.35  # rad/s, over which dry friction builds up
_THINNEST = 0.03  # m: no real link is a point or a line, whatever its URDF says


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """A Gaussian over θ.

    Attributes:
        mean: (p,). Zero, but for what a URDF and a task cannot state, such as torque offsets.
        covariance: (p, p).
        measured: Whether it comes from identifying the arm.
    """

    mean: Array
    covariance: Array
    measured: bool = False

    @property
    def fingerprint(self) -> str:
        """A digest that is the same on every computer."""
        numbers = np.concatenate([self.mean, np.diag(self.covariance)])
        return hashlib.sha256(" ".join(f"{x + 0.0:.4e}" for x in numbers).encode()).hexdigest()[:16]

    def replaced(
        self, indices: Sequence[int] | Array, covariance: Array, mean: Array | None = None
    ) -> "Uncertainty":
        """The same, with what a measurement found for these entries of θ."""
        chosen = np.asarray(indices, dtype=int)
        means, covariances = self.mean.copy(), self.covariance.copy()
        covariances[chosen] = covariances[:, chosen] = 0.0
        covariances[np.ix_(chosen, chosen)] = covariance
        means[chosen] = 0.0 if mean is None else mean
        return Uncertainty(means, covariances, measured=True)

    def dumps(self, arm: Arm) -> str:
        """The JSON text of the file that a task's `model_uncertainty` can name."""
        content = {"format": FORMAT, "names": parameter_names(arm), "mean": self.mean.tolist()}
        return json.dumps({**content, "covariance": self.covariance.tolist()})


def layout(arm: Arm) -> dict[str, slice]:
    """Where each block stands in θ."""
    sizes = {block: len(names) for block, names in _blocks(arm).items()}
    ends = np.cumsum(list(sizes.values())).tolist()
    return {block: slice(end - sizes[block], end) for block, end in zip(sizes, ends, strict=True)}


def parameter_names(arm: Arm) -> list[str]:
    """A name for each entry of θ. A body goes by the joint that moves it."""
    return [name for names in _blocks(arm).values() for name in names]


def _blocks(arm: Arm) -> dict[str, list[str]]:
    bodies = list(arm.model.names)[1:]

    def by_joint(block: str) -> list[str]:
        return [f"{joint}/{block}" for joint in arm.joints]

    return {
        "inertia": [f"{body}/{part}" for body in bodies for part in _INERTIA],
        **{block: by_joint(block) for block in ("rotor_inertia", "damping", "dry_friction")},
        "friction_velocity": ["friction_velocity"],
        "placement": [f"{body}/{part}" for body in bodies for part in _PLACEMENT],
        "torque_offset": by_joint("torque_offset"),
        "lag": [f"lag/{part}" for part in _LAG],
    }


def changed(arm: Arm, change: Array) -> Arm:
    """The arm with θ = `change`, (p,). The sensors' entries play no part."""
    part = {block: change[place] for block, place in layout(arm).items()}
    inertias = arm.inertias + part["inertia"].reshape(-1, 10)
    # Pinocchio stores a centre of mass, which a body of no mass at all does not have.
    inertias[(inertias[:, 0] == 0) & inertias.any(axis=1), 0] = 1e-7
    shifts = part["placement"].reshape(-1, 6)
    return arm.with_parameters(
        inertias=inertias,
        placements=[
            placement * pin.SE3(pin.exp3(shift[3:]), shift[:3]) if shift.any() else placement
            for placement, shift in zip(arm.placements, shifts, strict=True)
        ],
        rotor_inertia=arm.rotor_inertia + part["rotor_inertia"],
        damping=arm.damping + part["damping"],
        dry_friction=arm.dry_friction + part["dry_friction"],
        friction_velocity=arm.friction_velocity * float(np.exp(part["friction_velocity"][0])),
    )


def placement_slopes(arm: Arm, q: Array, v: Array, a: Array) -> Array:
    """∂(inverse dynamics)/∂placement, (N, n, 6·bodies), at rows (N, n) of a motion."""
    shifts = 1e-4 * np.eye(len(parameter_names(arm)))[layout(arm)["placement"]]
    up, down = (
        np.stack([batch.torques(changed(arm, sign * shift), q, v, a) for shift in shifts], axis=2)
        for sign in (1, -1)
    )
    return (up - down) / 2e-4


def default_uncertainty(arm: Arm, spread: float = DEFAULT_SPREAD) -> Uncertainty:
    """What to expect of an arm that nobody has identified.

    Args:
        spread: The relative standard deviation of each mass. All others are in proportion to it.
    """
    from scipy.linalg import block_diag

    n, inertias = arm.dof, arm.inertias
    lengths = np.linalg.norm([placement.translation for placement in arm.placements], axis=1)
    tips = _tips(arm)
    reach = lengths[1:].sum() + max(np.linalg.norm(tip) for tip in tips.values()) + _THINNEST
    mass = inertias[:, 0].sum()
    # What a joint's drive is built for. Its friction, rotor and offset grow with that.
    rating = np.minimum(arm.torque_limit, 9.81 * mass * np.where(arm.prismatic, 1.0, reach))

    # Half of a mass's variance is its own, and half is a density that all links share.
    links = block_diag(*(_body_root(body) for body in list(arm.model.inertias)[1:]))
    loads = np.zeros((len(inertias), 10, 10))
    for body, tip in tips.items():
        load = np.clip(_capacity(arm, body, tip), 0.1 * mass, 0.7 * mass)
        loads[body - 1] = _moment_changes(tip, load, 0.08 * reach * np.eye(3))
    inertia = np.hstack([links, block_diag(*loads), np.sqrt(0.5) * inertias.reshape(-1, 1)])

    felt = np.diag(arm.mass_matrix(np.sin(1.0 + np.arange(n))))
    shifts = np.repeat([0.1 * lengths + 0.005 * reach, np.full(len(lengths), 0.04)], 3, axis=0)
    deviations = [
        np.hypot(felt, 0.03 * rating),
        2 * np.abs(arm.damping) + 0.25 * rating,
        2 * np.abs(arm.dry_friction) + 0.25 * rating,
        [8.0],
        shifts.T.ravel(),
        0.2 * rating,
        [0.15, 0.15, 0.001, 0.001],
    ]
    covariance = block_diag(inertia @ inertia.T, np.diag(np.concatenate(deviations) ** 2))
    mean = np.zeros(len(covariance))
    if not arm.dry_friction.any():  # then the task's speed was never meant for anything
        mean[layout(arm)["friction_velocity"]] = np.log(USUAL_SPEED / arm.friction_velocity)
    return Uncertainty(mean, spread**2 * covariance)


def _tips(arm: Arm) -> dict[int, Array]:
    """For each body that ends a chain, where a load would hang: its farthest frame or its end."""
    model = arm.model
    tips = {}
    for body in sorted(set(range(1, model.njoints)) - set(model.parents)):
        frames = [f.placement.translation for f in model.frames if f.parentJoint == body]
        tips[body] = max([*frames, 2 * model.inertias[body].lever], key=np.linalg.norm).copy()
    return tips


def _body_root(body: pin.Inertia) -> Array:
    """(10, 10): independent changes of a body's mass, centre and shape, per unit of spread."""
    mass = max(body.mass, 1e-3)
    moments = (np.trace(body.inertia) / 2 * np.eye(3) - body.inertia) / mass
    values, axes = np.linalg.eigh(moments)
    extent = axes * np.sqrt(np.maximum(values, _THINNEST**2))
    root = _moment_changes(body.lever, mass, extent) * np.repeat([0.5**0.5, 0.4, 1.5], [1, 3, 6])
    root[:, 0] = 0.5**0.5 * body.toDynamicParameters()
    return root


def _capacity(arm: Arm, body: int, tip: Array) -> float:
    """The mass at a body's `tip` that the joints can hold still in any pose, in kg."""
    q = np.random.default_rng(0).uniform(-np.pi, np.pi, (50, arm.dof)) * ~arm.prismatic
    regressors = batch.regressors(arm, q, 0 * q, 0 * q)
    per_kilogram = regressors[..., 10 * body - 10 : 10 * body - 6] @ np.append(1.0, tip)
    spare = arm.torque_limit - np.abs(regressors @ arm.inertias.ravel())
    return float(np.min(spare / (np.abs(per_kilogram) + 1e-9)))


def _moment_changes(centre: Array, mass: float, extent: Array) -> Array:
    """The dynamic parameters of L·E·Lᵀ, where L·Lᵀ is a body's pseudo-inertia.

    E runs through the symmetric unit matrices: the mass, three for the centre, six for the shape.
    """
    factor = np.sqrt(mass) * np.block([[extent, centre[:, None]], [np.zeros(3), 1.0]])
    columns = []
    for i, j in zip(*np.tril_indices(4), strict=True):
        unit = np.zeros((4, 4))
        unit[i, j] = unit[j, i] = 1.0
        pseudo = factor @ unit @ factor.T
        inertia = np.trace(pseudo[:3, :3]) * np.eye(3) - pseudo[:3, :3]
        columns.append([pseudo[3, 3], *pseudo[3, :3], *inertia[np.tril_indices(3)]])
    return np.array(columns[::-1]).T


def parse_uncertainty(entry: Any, arm: Arm) -> Uncertainty | None:
    """Read a task's `model_uncertainty`. None stands for a model and sensors that are exact.

    Args:
        entry: None for the default, a spread, or the path of the file that `identify` wrote.
    """
    if not isinstance(entry, Path):
        spread = DEFAULT_SPREAD if entry is None else inputs.bounded(entry, 0, 1)
        return default_uncertainty(arm, spread) if spread else None
    cure = "run `arm-learning identify` again, or give a number such as 0.12"
    with inputs.within(entry):
        try:
            content = json.loads(inputs.read_bytes(entry))
            version, names = content["format"], content["names"]
            mean, covariance = (np.array(content[key], float) for key in ("mean", "covariance"))
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            raise InputError(f"it is not a model's uncertainty; {cure}") from error
        if version != FORMAT:
            raise InputError(f"this release reads format {FORMAT}; upgrade arm-learning")
        if names != parameter_names(arm):
            raise InputError(f"it was made for other joints than the task's; {cure}")
        if mean.shape != (len(names),) or not _is_covariance(covariance, mean):
            raise InputError(f"its numbers are no mean and covariance; {cure}")
    return Uncertainty(mean, covariance, measured=True)


def _is_covariance(matrix: Array, mean: Array) -> bool:
    if matrix.shape != 2 * mean.shape or not np.isfinite(np.vstack([matrix, mean])).all():
        return False
    scale = np.sqrt(np.abs(np.diag(matrix))) + 1e-100
    scaled = matrix / scale / scale[:, None]
    return bool(np.allclose(scaled, scaled.T, atol=1e-6) and np.linalg.eigvalsh(scaled)[0] > -1e-6)

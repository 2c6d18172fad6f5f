"""Every derivative of the features and of a step, against finite differences."""

from functools import partial

import numpy as np
import pytest

from arm_core.errors import InputError
from arm_core.model import batch
from arm_core.model.integrators import INTEGRATORS
from arm_core.optimal.steps import Horizon, advance
from arm_core.task_file import make_task

JOINT_FEATURES = ("torque", "torque_error", "position", "velocity", "acceleration", "power")
ARMS = {
    "friction": ({"robot": "two_link_horizontal"}, "tip"),
    "one_joint": ({"robot": "two_link", "joints": ["elbow"]}, "tip"),
    "shuffled": (
        {"robot": "ur5", "joints": ["elbow_joint", "shoulder_pan_joint", "shoulder_lift_joint"]},
        "tool0",
    ),
}


def horizon_with_every_feature(arm, integrator):
    entries, frame = ARMS[arm]
    cost = [{"feature": name, "shared": name == "velocity"} for name in JOINT_FEATURES]
    cost += [{"feature": name, "frame": frame} for name in ("frame_position", "frame_velocity")]
    reference = {"sinusoid": {"amplitude": 0.3, "frequency": 2}}
    task = make_task({**entries, "reference": reference, "integrator": integrator, "cost": cost})
    return Horizon(task, task.reference, np.array([0.0, 0.7]), 0.01)


def differences(function, z):
    shifts = 1e-5 * np.eye(z.shape[1])
    return np.stack([function(z + s) - function(z - s) for s in shifts], axis=-1) / 2e-5


def assert_near(actual, expected, tolerance):
    assert np.abs(actual - expected).max() <= tolerance * np.abs(expected).max()


@pytest.mark.parametrize("integrator", INTEGRATORS)
@pytest.mark.parametrize("arm", ARMS)
@pytest.mark.parametrize("seed", range(3))
def test_a_step_and_its_derivatives(arm, integrator, seed):
    horizon = horizon_with_every_feature(arm, integrator)
    model, rng = horizon.task.arm, np.random.default_rng(seed)
    z, costates = rng.normal(size=(2, 3 * model.dof)), rng.normal(size=(2, 2 * model.dof)) * 30
    weights = rng.uniform(0.1, 1, len(horizon.task.cost.names))
    steps = horizon.linearise(z)

    def hamiltonian_gradient(z):
        moved = horizon.linearise(z)
        return moved.gradients @ weights + (costates[:, None] @ moved.jacobian)[:, 0]

    plant = advance(partial(batch.accelerations, model), *np.hsplit(z, 3), 0.01, integrator)
    assert_near(steps.following, np.hstack(plant), 1e-14)
    assert_near(steps.jacobian, differences(lambda z: horizon.linearise(z).following, z), 1e-8)
    features = differences(lambda z: horizon.linearise(z).features, z)
    assert_near(steps.gradients, features.swapaxes(1, 2), 1e-7)
    hessian = steps.hessian(weights) + steps.curvature(weights, costates)
    # For RK4 the curvature is sampled once. With stiff friction a rare point is 3.1% off.
    tolerance = 3e-2 if integrator == "rk4" else 1e-5
    assert_near(hessian, differences(hamiltonian_gradient, z), tolerance)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ({"feature": "frame_position"}, "add `frame"),
        ({"feature": "position", "frame": "tip"}, "takes no frame"),
        ({"feature": "frame_velocity", "frame": "tipp"}, "Did you mean 'tip'"),
    ],
)
def test_a_missing_needless_or_unknown_frame_is_refused(term, message):
    with pytest.raises(InputError, match=message):
        make_task({"robot": "two_link", "reference": {"goal": [0, 0]}, "cost": [term]})

"""On an arm with stiction, a controller's returns give its weights."""

import numpy as np
import pytest

import arm_learning as al
from adp_controller.controller import Controller
from adp_controller.excitation import Excitation
from arm_core.model.uncertainty import default_uncertainty
from ioc_agents.segments import make_segments, pack_segments, unpack_segments
from testbed.estimation_cases import half_widths_off, learn, truth


@pytest.fixture(scope="module")
def driven(tmp_path_factory):
    """A task with all that `identify` could find of a MuJoCo arm, and returns on that arm."""
    pytest.importorskip("mujoco")
    from testbed.real_arms import RealArm

    real, folder = RealArm("two_link", 0), tmp_path_factory.mktemp("stiction")
    (folder / "robot.urdf").write_text(real.urdf)
    weights = {"torque_error": 1, "position": 400, "velocity": 20}
    entries = {
        "robot": str(folder / "robot.urdf"),
        "rotor_inertia": real.rotors.tolist(),
        "friction_velocity": 0.02,
        "reference": {"sinusoid": {"offset": [1, 0.3], "amplitude": 0.3, "frequency": [1, 2]}},
        "cost": [{"feature": name, "weight": weight} for name, weight in weights.items()],
    }
    arm = al.make_task(entries).arm
    (folder / "known.json").write_text(default_uncertainty(arm, 0.002).dumps(arm))
    task = al.make_task({**entries, "model_uncertainty": str(folder / "known.json")})
    controller = Controller(task, excitation=Excitation(4, 0.05, 0))
    return task, real.drive(controller, 11).demonstrations()


def test_only_stretches_in_which_all_joints_slide_are_used(driven):
    task, motions = driven
    segments = make_segments(task, motions)
    assert min(np.abs(motion.velocity).min() for motion in motions) < 1e-3
    assert min(np.abs(segment.measured[:, 2:4]).min() for segment in segments) > 0.05
    assert all(segment.disturbed for segment in unpack_segments(pack_segments(segments), 2))


def test_the_controllers_weights_are_identified_and_covered(driven):
    task, motions = driven
    result = learn(task, motions)
    assert result.status == "identified", result.reason
    assert half_widths_off(result, truth(task)).max() < 1
    assert result.weights == pytest.approx(truth(task), rel=0.05)
    assert np.all(np.diff(result.intervals)[:, 0] / 2 < 0.25 * truth(task))

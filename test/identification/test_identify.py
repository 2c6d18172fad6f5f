"""`identify`, on logs that MuJoCo's inverse dynamics made of arms that are not their URDFs."""

import json
import subprocess
import sys
import xml.etree.ElementTree as ET
from dataclasses import replace
from functools import cache

import numpy as np
import pinocchio as pin
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import make_interp_spline

import arm_learning as al
from arm_core.identification import bodies
from arm_core.identification.torque_model import low_pass, sticking
from arm_core.model.limits import check_reference
from arm_core.model.scene import scene_of
from arm_core.model.uncertainty import layout, parameter_names
from arm_core.model.urdf import BUILT_IN
from arm_core.recordings.motion_csv import write_motion
from arm_learning.cli.main import main
from testbed import wrong_models

mujoco = pytest.importorskip("mujoco")
from testbed import real_arms as loop  # noqa: E402
from testbed.real_arms import POSES, RealArm  # noqa: E402


@cache
def task_of(robot):
    return al.make_task({"robot": robot})


@cache
def excitation(robot):
    return al.excite(task_of(robot), POSES[robot]).motion


def log_of(real, noise=0.05, gains=1.0):
    motion = excitation(real.robot)
    effort = real.torques(motion)
    effort += noise * np.random.default_rng(real.seed).standard_normal(effort.shape)
    return al.Motion(motion.time, motion.position, None, effort / gains)


def other_motion(robot):
    time = np.arange(0, 6, 0.01)
    rates = np.linspace(1, 2.5, len(POSES[robot]))
    return al.Motion(time, POSES[robot] + 0.4 * np.sin(rates * time[:, None]))


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.mark.parametrize("robot", ["two_link", "ur5", "panda"])
def test_the_torque_of_an_unseen_motion_is_predicted(robot):
    real = RealArm(robot, seed=1)
    model, motion = al.identify(task_of(robot), [log_of(real)]), other_motion(robot)
    error = low_pass(model.torque(motion) - real.torques(motion), 6, motion.step)
    assert model.status == "identified"
    assert rms(error) < 0.05 * rms(model.errors["urdf"])
    assert model.fit.arm.dry_friction == pytest.approx(real.friction, rel=0.15, abs=0.05)


def test_the_covariance_covers_the_true_arms():
    errors = []
    for seed in range(8):
        real = RealArm("two_link", seed, friction_velocity=0.3)
        fit = al.identify(task_of("two_link"), [log_of(real, noise=0.2)]).fit
        found = [fit.parameters[name] for name in real.parameters]
        errors += [
            (p.value - x) / p.deviation
            for p, x in zip(found, real.parameters.values(), strict=True)
        ]
    assert np.mean(np.abs(errors) < 2) > 0.92
    assert 0.3 < np.std(errors) < 1.2


def test_smooth_friction_under_noise_and_filters_is_not_biased():
    real = wrong_models.RealArm("ur5", wrong_models.ERRORS, 10_000)
    fit = real.identify().fit
    deviations = np.sqrt(np.diag(fit.uncertainty.covariance))
    for name in ("damping", "dry_friction"):
        error = getattr(fit.arm, name) - getattr(real.task.arm, name)
        assert rms(error / deviations[layout(fit.arm)[name]]) < 1.3


def test_the_files_serve_every_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    real, arm = RealArm("panda", seed=2), task_of("panda").arm
    (tmp_path / "t.yaml").write_text("robot: panda\nobstacles: [{floor: -0.1}]")
    write_motion("log.csv", log_of(real), arm.joints)
    assert main(["identify", "t.yaml", "log.csv", "--out", "out"]) == 0
    assert "The payload is" in capsys.readouterr().out
    task, summary = (
        al.load_task("out/task.yaml"),
        json.loads((tmp_path / "out/result.json").read_text()),
    )
    assert abs(summary["payload"]["mass"] - 0.8) < 2 * summary["payload"]["deviation"] < 1.2
    assert task.uncertainty.measured and task.entries["obstacles"]
    values = [summary["parameters"][name]["value"] for name in parameter_names(arm)[:70]]
    assert task.arm.inertias.ravel() == pytest.approx(values, abs=1e-9)
    # The base only turns about the vertical, so its mass does nothing.
    assert "panda_joint1/mass" in summary["undetermined"]
    assert "panda_joint2/dry_friction" not in summary["undetermined"]
    assert "panda_joint1/mass" in (tmp_path / "out/report.html").read_text()

    before, after = ET.fromstring(arm.urdf), ET.parse("out/robot.urdf").getroot()
    for kept in ("link", "joint", "joint/limit", "joint/origin", ".//mesh"):
        assert [e.attrib for e in before.findall(kept)] == [e.attrib for e in after.findall(kept)]
    assert after.find("link[@name='panda_leftfinger']/inertial") is not None
    assert after.find("link[@name='panda_hand']/inertial") is None
    for body in list(task.arm.model.inertias)[1:]:
        small, middle, large = np.linalg.eigvalsh(body.inertia)
        assert body.mass > 0 and small > 0 and small + middle > large
    # Identifying again from its own output would replace an input.
    assert main(["identify", "out/task.yaml", "log.csv", "--out", "out"]) == 2


@pytest.mark.parametrize("late", [0.0, 0.008])
def test_late_velocities_are_measured_and_written(tmp_path, late):
    log = log_of(RealArm("two_link", 0))
    velocity = make_interp_spline(log.time, log.position, k=5)(log.time - late, 1)
    velocity += np.random.default_rng(0).normal(0, 2e-3, velocity.shape)
    found = al.identify(task_of("two_link"), [replace(log, velocity=velocity)])
    written = al.load_task(al.save(found, tmp_path) / "task.yaml")
    assert written.velocity_lag == pytest.approx(late, abs=2e-4)


def test_identifying_cuts_the_tracking_error_fivefold_on_six_joints(tmp_path):
    real = RealArm("ur5", seed=3)
    task = loop.stated_task(real)
    found = loop.identified_task(real, task, tmp_path)
    assert found.velocity_lag == pytest.approx(0.001)  # half of MuJoCo's semi-implicit step
    assert loop.tracking_error(real, task) > 5 * loop.tracking_error(real, found)


def test_a_load_on_an_upright_slide_goes_into_its_mass(tmp_path):
    slide = """<robot name="lift"><link name="base"/><link name="carriage"><inertial>
      <mass value="{}"/><inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/>
      </inertial></link><joint name="z" type="prismatic"><parent link="base"/>
      <child link="carriage"/><axis xyz="0 0 1"/><dynamics damping="1"/>
      <limit lower="0" upper="0.2" effort="100" velocity="0.5"/></joint></robot>"""
    stated, real = (
        al.make_task({"robot": "robot_description"}, urdf=slide.format(m)) for m in (1.3, 1.9)
    )
    log = al.excite(real, [0.05]).motion
    assert np.abs(log.velocity).max() > 0.14
    found = al.load_task(al.save(al.identify(stated, [log]), tmp_path) / "task.yaml")
    assert found.arm.gravity(np.zeros(1)) == pytest.approx(1.9 * 9.81, rel=0.005)


def test_a_relative_mesh_is_still_found(tmp_path):
    (tmp_path / "a.stl").touch()
    mesh = '</inertial><visual><geometry><mesh filename="a.stl"/></geometry></visual>'
    (tmp_path / "a.urdf").write_text(BUILT_IN["two_link"].read_text().replace("</inertial>", mesh))
    text = bodies.corrected_urdf(al.Arm.load(tmp_path / "a.urdf"), tmp_path / "out")
    assert f"file://{tmp_path}/a.stl" in text


def test_currents_get_gains_and_a_weighed_load_fixes_them():
    gains, task = np.array([12, 13, 11, 9, 9.5, 10]), task_of("ur5")
    logs = [log_of(RealArm("ur5", 3, extra=mass), gains=gains) for mass in (0, 2.5)]
    alone = al.identify(task, logs[:1])
    assert alone.fit.currents
    assert np.all(np.abs(np.log(alone.gains / gains)) < 2.5 * alone.fit.gain_deviations)
    weighed = al.identify(task, logs[:1], loaded=logs[1:], payload=2.5)
    assert weighed.gains[1:3] == pytest.approx(gains[1:3], rel=0.02)


def test_masses_four_times_off_are_asked_about():
    log = log_of(RealArm("two_link", 0, payload=0), gains=4.0)
    with pytest.raises(al.InputError, match="--effort torque"):
        al.identify(task_of("two_link"), [log])
    assert not al.identify(task_of("two_link"), [log], effort="torque").fit.currents


@pytest.mark.parametrize("kind", ["torque", "current"])
def test_efforts_without_gravity_are_a_poor_fit(tmp_path, kind):
    log, arm = log_of(RealArm("panda", 0)), task_of("panda").arm
    effort = log.effort - [arm.gravity(q) for q in log.position]
    result = al.identify(
        task_of("panda"), [al.Motion(log.time, log.position, None, effort)], effort=kind
    )
    al.save(result, tmp_path)
    assert (result.status, result.exit_status) == ("poor_fit", 3)
    assert not (tmp_path / "robot.urdf").exists()


def test_a_joint_that_never_moved_gets_no_rotor_inertia(tmp_path):
    real, motion = RealArm("ur5", 4), excitation("ur5")
    position = motion.position.copy()
    position[:, 5] = 0
    still = al.Motion(motion.time, position)
    effort = real.torques(still) + np.random.default_rng(0).normal(0, 0.05, position.shape)
    result = al.identify(task_of("ur5"), [al.Motion(motion.time, position, None, effort)])
    fit, task = result.fit, al.load_task(al.save(result, tmp_path) / "task.yaml")
    assert np.isnan(task.stated_rotor_inertia).tolist() == [False] * 5 + [True]
    assert {"wrist_3_joint/damping", "wrist_3_joint/rotor_inertia"} <= {*fit.undetermined}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t, q, u: (t, q, None, None), "no effort"),
        (lambda t, q, u: (t, q, None, u * [1, 0]), "'elbow' has no effort"),
        (lambda t, q, u: (t, 0 * q, None, u), "does not move"),
        (lambda t, q, u: (t[:50], q[:50], None, u[:50]), "under 2 s"),
        (lambda t, q, u: (t, q, None, u * [-1, 1]), "'shoulder' has the opposite sign"),
    ],
)
def test_a_log_that_cannot_tell_is_refused(change, message):
    log = log_of(RealArm("two_link", 0))
    with pytest.raises(al.InputError, match=message):
        al.identify(task_of("two_link"), [al.Motion(*change(log.time, log.position, log.effort))])


def test_the_excitation_keeps_limits_and_obstacles(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.yaml").write_text(
        "robot: ur5\nobstacles: [{sphere: {position: [0.3, 0.5, 0.5], radius: 0.1}}]"
    )
    start = "--start=" + ",".join(map(str, POSES["ur5"]))
    assert (
        main(["identify", "t.yaml", "--excitation", "e.csv", start, "--tracking-task", "f.yaml"])
        == 0
    )
    task = al.load_task("f.yaml")
    check_reference(task.arm, task.reference)
    assert scene_of(task).check(task.reference)[0].distance >= 0.01
    q, v, _ = task.reference.at(np.array([0, task.reference.end]))
    assert q == pytest.approx(np.array([POSES["ur5"]] * 2)) and not v.any()
    assert np.ptp(task.reference.at(np.arange(20.0))[0], axis=0).min() > 0.3


def test_a_new_process_writes_the_excitation_with_no_tracking_task(tmp_path):
    (tmp_path / "t.yaml").write_text("robot: two_link")
    words = ["identify", "t.yaml", "--excitation", "e.csv", "--start=1.57,0", "--duration", "5"]
    subprocess.run([sys.executable, "-m", "arm_learning", *words], cwd=tmp_path, check=True)
    rows = np.genfromtxt(tmp_path / "e.csv", delimiter=",", skip_header=1)
    assert rows[-1, :3] == pytest.approx([5, 1.57, 0])


@given(st.integers(0, 2**32 - 1))
def test_any_coordinates_give_physical_bodies(seed):
    factors = bodies.factors(task_of("ur5").arm.inertias)
    coordinates = np.random.default_rng(seed).normal(0, 1.5, (6, 10))
    for row in bodies.inertias(factors, coordinates):
        small, middle, large = np.linalg.eigvalsh(pin.Inertia.FromDynamicParameters(row).inertia)
        assert row[0] > 0 and small + middle > large * (1 - 1e-9)
    up, down = (
        bodies.inertias(factors, coordinates + s * np.eye(10)[:, None]) for s in (1e-6, -1e-6)
    )
    expected = np.moveaxis(up - down, 0, -1) / 2e-6
    assert bodies.inertia_slopes(factors, coordinates) == pytest.approx(
        expected, abs=1e-7 * abs(expected).max()
    )


@given(st.lists(st.floats(-3e-4, 3e-4), min_size=2, max_size=30))
def test_sticking_is_dahls_state(moves):
    state, expected = 0.0, [0.0]
    for move in moves:
        state = np.sign(move) + (state - np.sign(move)) * np.exp(-abs(move) / 1e-4)
        expected.append(state)
    q = np.cumsum([0, *moves])[:, None] * [1, -1]
    assert sticking(q) == pytest.approx(np.outer(expected, [1, -1]), abs=1e-9)


def test_the_real_tx40(public_data):
    task = al.make_task({"robot": "robots/tx40.urdf"}, public_data)
    rows = np.loadtxt(public_data / "robots/tx40.csv", delimiter=",", skiprows=1)
    model = al.identify(task, public_data / "robots/tx40.csv", ranges=[(0, 5.4)])
    unseen = rows[rows[:, 0] >= 5.4]
    error = model.torque(al.Motion(unseen[:, 0], unseen[:, 1:7])) - unseen[:, 7:]
    assert rms(low_pass(error, 6, 0.001)) <= 1.05

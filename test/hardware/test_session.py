"""Tracking and floating as they run on hardware, on MuJoCo's physics in simulated time."""

import time
from collections import deque

import numpy as np
import pytest
from hardware_rig import COST, PANDA, TWO_LINK

from adp_controller.excitation import Excitation
from adp_controller.profile import hardware_task, parse_profile
from adp_controller.session import FloatingSession, Session
from arm_core.errors import InputError
from arm_core.task_file import make_task

STARTS = {
    "two_link": TWO_LINK["start"],
    "ur5": [0.2, -0.7, 1.0, -1.0, 0.5, 0.2],
    "panda": PANDA["start"],
}
PROFILE = {"rate": 500, "adds_gravity": False, "effort": "none", "torque_rate_limit": 1000}
TRACKING = {"reference": {"sinusoid": TWO_LINK["sinusoid"]}, "cost": COST}


class Bench:
    """An activated session and a MuJoCo arm, which gets its commands two ticks late."""

    def __init__(self, robot, task=None, profile=None, rotors=1.0, noise=0.0, **physics):
        driver = pytest.importorskip("mujoco_driver")
        task = make_task({"robot": robot, **(task or {})})
        profile = parse_profile({**PROFILE, "joints": list(task.arm.joints), **(profile or {})})
        task = hardware_task(task, profile)
        self.arm = arm = task.arm
        self.session = (
            FloatingSession(task, profile)
            if task.from_people
            else Session(task, profile, Excitation(0), on_hardware=True)
        )
        self.supervisor, self.period = self.session.supervisor, 1 / profile.rate
        physics |= {
            "adds_gravity": profile.adds_gravity,
            "rotor_inertia": rotors * arm.rotor_inertia,
        }
        self.plant = driver.MujocoArm(arm.urdf, arm.joints, STARTS[robot], self.period, **physics)
        self.time, self.late, self.commands = 0.0, deque(), []
        self.noise, self.random = noise, np.random.default_rng(0)
        self.run(0.5)
        assert self.session.refusal(self.time) == ""
        self.session.activate()

    def run(self, seconds, hand=lambda q, v: 0.0, inactive=False):
        """Return the positions. An inactive effort controller leaves the arm where it is."""
        positions, plant = [], self.plant
        for _ in range(round(seconds / self.period)):
            self.time += self.period
            q, v = plant.position, plant.velocity
            positions.append(q)
            seen = [q, v] + [[1], [20]] * self.random.normal(0, self.noise, (2, len(q)))
            command = self.supervisor.answer(self.time, self.time, *seen, self.time)
            if self.session.active:
                self.session.review(self.time)
            if command is not None:
                self.commands.append(command)
                self.late.append(command)
            if len(self.late) > 2:
                plant.step(self.late.popleft(), hand(q, v), q if inactive else None)
        return np.array(positions)

    def unexplained(self):
        """The largest torque beyond the model's gravity, as a share of its limit."""
        excess = self.supervisor.output.torque - self.arm.gravity(self.plant.position)
        return np.abs(excess / self.supervisor.limits.torque).max()

    def guide(self, goal, seconds=1.5):
        """A hand, as a spring and damper, leads the arm there. Return its largest torques."""
        start, began, torques = self.plant.position, self.time, []

        def hand(q, v):
            share = min((self.time - began) / seconds, 1)
            path = start + (goal - start) * share**2 * (3 - 2 * share)
            torques.append(self.arm.mass_matrix(q) @ (100 * (path - q) - 12 * v))
            return torques[-1]

        self.run(seconds + 0.3, hand)
        return np.abs(torques).max(axis=0)


def travel(positions):
    return np.abs(positions - positions[0]).max()


def test_hardware_takes_rotor_inertias_from_the_task_or_a_known_arm_or_refuses(tmp_path):
    def rotors(robot, simulated=False, **entries):
        task = make_task({"robot": robot, **entries})
        profile = parse_profile({**PROFILE, "joints": list(task.arm.joints)})
        return hardware_task(task, profile, simulated).arm.rotor_inertia.tolist()

    other = tmp_path / "other.urdf"
    other.write_text(make_task({"robot": "two_link"}).arm.urdf.replace("elbow", "knee"))
    assert rotors("ur5") == [0.1] * 6
    assert rotors("ur5", rotor_inertia=0, simulated=True) == [0] * 6
    assert rotors(str(other), rotor_inertia=0.3) == [0.3, 0.3]
    with pytest.raises(InputError, match=r"'rotor_inertia' is missing.*data sheet.*identify"):
        rotors(str(other))
    with pytest.raises(InputError, match="simulator"):
        rotors("ur5", simulated=True)


@pytest.mark.parametrize("noise", [0, 3e-4])
@pytest.mark.parametrize("robot", STARTS)
def test_an_inactive_effort_controller_is_noticed_before_anything_winds_up(robot, noise):
    bench = Bench(robot, TRACKING if robot == "two_link" else {}, noise=noise)
    bench.run(0.6, inactive=True)
    assert "effort controller is active" in bench.supervisor.fault
    assert bench.session.ticks == 0
    beyond = np.abs(bench.commands - bench.arm.gravity(bench.plant.position))
    assert (beyond < 0.2 * bench.supervisor.limits.torque).all()
    if not noise:
        assert bench.unexplained() < 1e-3
    assert travel(bench.run(1)) < 0.03  # now it is switched on


@pytest.mark.parametrize("friction", [0, 1.4])
@pytest.mark.parametrize("robot", STARTS)
def test_an_active_one_passes_with_a_motion_too_small_to_see(robot, friction):
    bench = Bench(robot, profile={"adds_gravity": True}, friction=friction)
    assert travel(bench.run(0.5)) < 0.005
    assert bench.session.engaged


@pytest.mark.parametrize("rotors", [0.5, 3])
def test_tracking_bears_a_wrong_rotor_inertia(rotors):
    sinusoid = {"offset": STARTS["ur5"], "amplitude": 0.2, "frequency": 2}
    bench = Bench(
        "ur5", {**TRACKING, "reference": {"sinusoid": sinusoid}}, None, rotors, friction=0
    )
    bench.run(3)
    assert bench.session.engaged
    assert bench.plant.position == pytest.approx(bench.session.controller.tracked[0], abs=0.005)
    assert np.abs(np.diff(bench.commands[-300:], axis=0)).max() < 0.1


def test_an_arm_that_is_taken_from_us_is_left_with_no_wound_up_torque():
    bench = Bench("two_link", TRACKING, {"tracking_error_limit": 1, "torque_limit": [60, 30]})
    bench.run(2)
    bench.run(2.5, inactive=True)
    assert "is blocked or pushed" in bench.supervisor.fault
    assert "effort controller is active" in bench.supervisor.fault
    assert bench.unexplained() < 0.05
    bench.plant.data.qpos[:] += 0.02  # the other controller moves it
    for _ in range(20):
        bench.run(0.02, inactive=True)
        bench.plant.data.qpos[:] += 0.02
    assert bench.unexplained() > 0.5
    bench.run(2.2, inactive=True)
    assert bench.unexplained() < 0.07
    assert travel(bench.run(1)) < 0.02


def test_neither_the_reference_nor_the_way_onto_it_may_hit_an_obstacle():
    def task(goal, position):
        obstacles = [{"sphere": {"position": position, "radius": 0.05}}]
        return {"reference": {"goal": goal}, "cost": COST, "obstacles": obstacles}

    with pytest.raises(InputError, match=r"reference: link 'forearm' hits obstacle 1"):
        Bench("two_link", task([0, 0], [1.5, 0, 0]))
    bench = Bench("two_link", task([0.9, 0], [1.5, 0, 0]))
    for _ in range(40):
        positions = bench.run(0.01)
        time.sleep(0.002)  # the check runs in a thread, by the real clock
    assert "is not clear: link 'forearm'" in bench.supervisor.fault
    assert np.abs(positions - STARTS["two_link"]).max() < 0.02


UNEVEN = {robot: 1 + 0.1 * (-1) ** np.arange(len(start) + 1) for robot, start in STARTS.items()}


@pytest.mark.parametrize(
    "settings",
    [
        {"mass_scale": 1.1, "rotors": 3},
        {"mass_scale": 0.9, "rotors": 0.5, "noise": 1e-4},
        {"mass_scale": UNEVEN, "profile": {"rate": 125}},
    ],
    ids=["heavy", "light", "uneven"],
)
@pytest.mark.parametrize("robot", STARTS)
def test_a_floating_arm_is_easily_led_and_stays_where_it_is_let_go(robot, settings):
    if settings["mass_scale"] is UNEVEN:
        settings = {**settings, "mass_scale": UNEVEN[robot]}
    bench = Bench(robot, friction=0, **settings)
    assert travel(bench.run(1.3)) < 0.05
    assert bench.session.state == "floating"
    start = np.array(STARTS[robot])
    for goal in (start + 0.5 * (-1) ** np.arange(len(start)), start + 0.4):
        torques = bench.guide(goal, 2)
        assert np.abs(bench.plant.position - goal).max() < 0.15
        assert (torques < 0.15 * bench.arm.torque_limit).all()
        assert travel(bench.run(1.5)) < 0.05
    assert bench.session.engaged


def test_a_floating_arm_is_kept_from_its_limits_and_stops_if_it_is_forced():
    bench = Bench("panda", friction=0)
    bench.run(1)
    push = np.eye(7)[6]
    leaning = bench.run(3, lambda q, v: 1.5 * push)
    assert bench.session.engaged
    assert 0.05 < bench.arm.upper_limit[6] - leaning[:, 6].max() < 0.2
    forced = bench.run(
        1.5, lambda q, v: min(2 * (bench.time - 4), 6) * 2 * push * bench.session.active
    )
    assert "'panda_joint7' nears its position limit" in bench.supervisor.fault
    assert forced[:, 6].max() < bench.arm.upper_limit[6]


@pytest.mark.parametrize(("mass_scale", "floats"), [(1.25, True), (1.6, False)])
def test_an_arm_that_is_far_too_heavy_is_held_and_not_let_sink(mass_scale, floats):
    bench = Bench("ur5", mass_scale=mass_scale, friction=0)
    assert travel(bench.run(2.5)) < 0.15
    assert np.abs(bench.plant.velocity).max() < 0.01
    assert bench.session.engaged == floats
    assert floats or "would not stay where it is let go" in bench.supervisor.fault


def test_the_state_says_when_a_reference_has_ended():
    there = np.add(STARTS["two_link"], 0.1).tolist()
    points = [{"time": 0, "position": STARTS["two_link"]}, {"time": 1, "position": there}]
    limits = {"torque_limit": 87, "velocity_limit": 3}
    bench = Bench("two_link", {"reference": {"waypoints": points}, "cost": COST}, limits)
    bench.run(2)
    assert bench.session.state == "tracking"
    bench.run(1.5)
    assert bench.session.state == "tracking: the reference has ended"

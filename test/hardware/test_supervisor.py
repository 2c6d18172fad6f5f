"""The safety logic in simulated time, on MuJoCo's physics and without ROS."""

from collections import deque

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adp_controller.profile import parse_profile
from adp_controller.safety.envelope import Envelope
from adp_controller.safety.supervisor import Supervisor
from arm_core.model.arm import Arm
from arm_core.model.rotors import known_rotor_inertia
from arm_sim.plant import Plant

POSES = {
    "two_link": [0.3, 0.5],
    "ur5": [0.2, -1.2, 1.0, -1.0, 0.5, 0.2],
    "panda": [0.0, -0.5, 0.0, -2.0, 0.0, 1.6, 0.8],
}


def supervisor_of(arm, **entries):
    profile = {"joints": list(arm.joints), "rate": 500, "adds_gravity": False, "effort": "torque"}
    return Supervisor(arm, parse_profile({**profile, "torque_rate_limit": 1000, **entries}))


class Loop:
    """An arm that moves at `speed` when it is told to stop, with commands two ticks late."""

    def __init__(
        self, robot, speed=1.0, mass_scale=1.2, rate=500, rotors=1.0, friction=0.2, **entries
    ):
        physics = pytest.importorskip("mujoco_driver")
        arm = robot if isinstance(robot, Arm) else Arm.load(robot)
        self.arm = arm = arm.with_parameters(rotor_inertia=known_rotor_inertia(arm))
        self.period, self.time = 1 / rate, 0.0
        self.supervisor = supervisor_of(arm, rate=rate, **entries)
        pose = next(pose for pose in POSES.values() if len(pose) == arm.dof)
        own = entries.get("adds_gravity", False)
        self.plant = physics.MujocoArm(
            arm.urdf,
            arm.joints,
            pose,
            self.period,
            mass_scale,
            friction,
            own,
            rotors * arm.rotor_inertia,
        )
        self.plant.data.qvel[:] = speed
        self.start = self.plant.position
        gravity = 0 * self.start if own else mass_scale * arm.gravity(self.start)
        self.supervisor.answer(0.0, 0.0, self.start, self.plant.velocity, 0.0)
        self.supervisor.disturbance = 0 * gravity if own else arm.gravity(self.start) - gravity
        self.supervisor.take_over(gravity, "test")
        self.commands, self.late = [gravity], deque([gravity] * 2)
        self.positions = []

    def run(self, seconds, reading=lambda q, v: (q, v), **physics):
        for _ in range(round(seconds / self.period)):
            self.time += self.period
            state = reading(self.plant.position, self.plant.velocity)
            if state is None:
                command = self.supervisor.wait(self.period, self.time)
            else:
                command = self.supervisor.answer(self.time, self.time, *state, self.time)
            self.commands.append(self.commands[-1] if command is None else command)
            self.late.append(self.commands[-1])
            self.plant.step(self.late.popleft(), **physics)
            self.positions.append(self.plant.position)

    def check(self, travel, speed=0.02):
        limits = self.supervisor.limits
        assert np.abs(self.plant.position - self.start).max() < travel
        assert np.abs(self.plant.velocity).max() < speed
        assert (np.abs(self.commands) <= limits.torque).all()
        assert (np.abs(np.diff(self.commands, axis=0)) <= limits.torque_rate * self.period).all()


@pytest.mark.parametrize("robot", POSES)
@pytest.mark.parametrize(
    "settings",
    [{}, {"mass_scale": 0.8}, {"adds_gravity": True}, {"rate": 125}, {"torque_rate_limit": 200}],
    ids=str,
)
def test_a_moving_arm_is_stopped_and_held(robot, settings):
    loop = Loop(robot, **settings)
    loop.run(4)
    loop.check(travel=0.4)
    assert loop.supervisor.stop.at_rest


def assert_stops_within_the_envelope(arm, rotors, **settings):
    """Without friction, which would help. It may use a tenth of the envelope's margin."""
    random = np.random.default_rng(0)
    for speed in (np.ones(arm.dof), 2 * np.eye(arm.dof)[-1], random.uniform(-1.5, 1.5, arm.dof)):
        loop = Loop(arm, speed, mass_scale=1.1, rotors=rotors, friction=0, **settings)
        low, high = Envelope(loop.arm, loop.supervisor.limits).stopping_range(loop.start, speed)
        loop.run(1.5)
        beyond = np.maximum(
            np.minimum(low, loop.start) - loop.positions,
            loop.positions - np.maximum(high, loop.start),
        )
        assert beyond.max() < 0.005
        loop.check(travel=0.5)


@pytest.mark.parametrize("settings", [{}, {"rate": 125}], ids=str)
@pytest.mark.parametrize("rotors", [0.5, 1, 3])
@pytest.mark.parametrize("robot", ["ur5", "panda"])
def test_the_stop_and_the_envelope_bear_a_wrong_rotor_inertia(robot, rotors, settings):
    assert_stops_within_the_envelope(Arm.load(robot), rotors, **settings)


@pytest.mark.parametrize("rotors", [0.5, 3])
@pytest.mark.parametrize("name", ["ur5e", "fer"])
def test_so_they_do_on_the_vendors_files_whose_last_link_weighs_nothing(public_data, name, rotors):
    joints = [f"fer_joint{i}" for i in range(1, 8)] if name == "fer" else None
    arm = Arm.load(public_data / "urdf" / f"{name}_from_xacro.urdf", joints)
    assert_stops_within_the_envelope(arm, rotors)


def test_a_load_that_the_model_lacks_is_not_let_sink():
    loop = Loop("two_link", speed=0.0, mass_scale=2.5, friction=0)
    loop.run(3)
    loop.start = loop.plant.position
    loop.run(2)
    loop.check(travel=0.001)


@pytest.mark.parametrize("robot", POSES)
def test_without_states_the_arm_is_braked_open_loop(robot):
    loop = Loop(robot, mass_scale=1.0)
    loop.run(0.5, lambda q, v: None)
    assert np.abs(loop.plant.velocity[:2]).max() < 0.3  # the joints that carry the energy
    loop.run(3)
    loop.check(travel=0.6)


def test_one_dead_encoder_leaves_the_other_joints_held():
    loop = Loop("panda", speed=0.5)
    dead = np.array([0, 0, 0, 0, 0, 0, np.nan])
    loop.run(3, lambda q, v: (q + dead, v))
    loop.check(travel=0.3)


def test_an_encoder_jump_does_not_move_the_arm():
    loop = Loop("two_link", speed=0.0)
    loop.run(1)
    loop.run(2, lambda q, v: (q + np.array([1.0, 0]), v))
    loop.check(travel=0.02)


def test_a_held_arm_that_is_pushed_aside_does_not_wind_up():
    loop = Loop("two_link", speed=0.0)
    loop.run(3, wall=loop.start + 0.02)
    assert np.abs(loop.commands[-1]).max() < 90
    loop.run(3)
    loop.check(travel=0.1)


def test_the_parking_torque_keeps_the_arm_still():
    loop = Loop("two_link")
    loop.run(4)
    torque, pose = loop.supervisor.park(loop.time + 1), loop.plant.position
    for _ in range(500):
        loop.plant.step(torque)
    assert np.abs(loop.plant.position - pose).max() < 0.05


ANY = st.floats(allow_nan=True, allow_infinity=True)
PAIR = st.lists(st.one_of(st.floats(-3, 3), ANY), min_size=2, max_size=2).map(np.array)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(
    st.booleans(),
    st.lists(
        st.tuples(st.floats(-0.2, 0.2), PAIR, PAIR, st.lists(ANY, max_size=3), st.booleans()),
        min_size=5,
        max_size=30,
    ),
)
def test_no_input_gives_a_command_past_the_limits(adds_gravity, events):
    supervisor = supervisor_of(Arm.load("two_link"), adds_gravity=adds_gravity, torque_limit=40)
    supervisor.answer(0.0, 0.0, np.zeros(2), np.zeros(2), 0.0)
    last, stamp = np.zeros(2), 0.0
    for tick, (gap, q, v, torque, silent) in enumerate(events, start=1):
        if not supervisor.fault:
            supervisor.track(lambda *_, torque=torque: np.array(torque))
        stamp += gap
        now = tick * 0.002
        command = supervisor.wait(0.03, now) if silent else supervisor.answer(stamp, now, q, v, now)
        if command is not None:
            assert command.shape == (2,)
            assert np.abs(command).max() <= 40
            assert np.abs(command - last).max() <= 2
            last = command


def test_a_wrapped_continuous_joint_is_no_jump():
    supervisor = supervisor_of(Arm.load("two_link"))
    for tick, angle in enumerate(np.linspace(3, 10, 2000)):
        wrapped = np.array([(angle + np.pi) % (2 * np.pi) - np.pi, 0])
        supervisor.answer(tick * 0.002, tick * 0.002, wrapped, np.array([1.75, 0]), tick * 0.002)
        assert not supervisor.states.problem
    assert supervisor.states.position[0] == pytest.approx(10)


def test_stiff_friction_upsets_neither_the_simulator_nor_the_blind_stop():
    arm = Arm(Arm.load("two_link_horizontal").urdf.replace('damping="1.1"', 'damping="2000"'))
    plant, supervisor = Plant(arm, np.zeros(2), np.ones(2)), supervisor_of(arm)
    supervisor.answer(0.0, 0.0, plant.position, plant.velocity, 0.0)
    supervisor.hold()
    for tick in range(1, 200):
        command = supervisor.wait(0.005, tick * 0.005)
        plant.command(plant.torque if command is None else command)
        plant.step(0.005)
    assert np.abs(plant.velocity).max() < 0.02

"""Arms from URDF and xacro, against the papers' equations and against MuJoCo."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from arm_core.errors import InputError
from arm_core.model import batch
from arm_core.model.arm import Arm
from arm_core.optimal.steps import advance

INERTIAL = """<inertial><origin xyz="0.2 0.05 0.1"/><mass value="1.5"/>
  <inertia ixx="0.02" iyy="0.03" izz="0.04" ixy="0.001" ixz="0" iyz="0"/></inertial>"""
# Joints of every kind, listed in another order than the chain's, with a mesh that does not exist.
MIXED = f"""<robot name="mixed">
  <link name="base"><visual><geometry><mesh filename="package://gone/a.stl"/></geometry></visual></link>
  <link name="a">{INERTIAL}</link><link name="b">{INERTIAL}</link><link name="c">{INERTIAL}</link>
  <link name="finger">{INERTIAL}</link>
  <joint name="spin" type="continuous"><parent link="b"/><child link="c"/>
    <origin xyz="0.3 0 0"/><axis xyz="0.6 0 0.8"/><dynamics damping="0.4" friction="0.3"/></joint>
  <joint name="lift" type="prismatic"><parent link="base"/><child link="a"/><axis xyz="0 0 1"/>
    <limit lower="0" upper="1" effort="300" velocity="1"/></joint>
  <joint name="bend" type="revolute"><parent link="a"/><child link="b"/><axis xyz="0 1 0"/>
    <limit lower="-2" upper="2" effort="40" velocity="3"/></joint>
  <joint name="grip" type="revolute"><parent link="c"/><child link="finger"/><axis xyz="0 1 0"/>
    <limit lower="-2.5" upper="3" effort="1" velocity="3"/><mimic joint="bend"/></joint>
</robot>"""
ARMS = {
    "mixed": Arm(MIXED, rotor_inertia=[0.1, 0.2, 0.3]),
    **{name: Arm.load(name) for name in ("two_link", "two_link_horizontal", "ur5", "panda")},
}
SEEDS = st.integers(0, 2**32 - 1)


def test_joints_keep_the_urdf_order_and_their_limits():
    arm = ARMS["mixed"]
    assert arm.joints == ("spin", "lift", "bend")
    assert arm.continuous.tolist() == [True, False, False]
    assert arm.prismatic.tolist() == [False, True, False]
    assert arm.torque_limit.tolist() == [np.inf, 300, 40]
    assert arm.upper_limit.tolist() == [np.inf, 1, 2]
    assert arm.gravity(np.zeros(3))[1] == pytest.approx(4 * 1.5 * 9.81)


@given(SEEDS)
def test_the_horizontal_arm_is_the_tracking_papers(seed):
    q, v, a = np.random.default_rng(seed).uniform(-4, 4, (3, 2))
    p1, p2, p3, cos, sin = 3.473, 0.196, 0.242, np.cos(q[1]), np.sin(q[1])
    mass = np.array([[p1 + 2 * p3 * cos, p2 + p3 * cos], [p2 + p3 * cos, p2]])
    coriolis = p3 * sin * np.array([-2 * v[0] * v[1] - v[1] ** 2, v[0] ** 2])
    friction = [5.3, 1.1] * v + [8.45, 2.35] * np.tanh(v)
    expected = mass @ a + coriolis + friction
    assert ARMS["two_link_horizontal"].inverse_dynamics(q, v, a) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["two_link", "ur5", "panda"])
def test_accelerations_match_mujoco(name):
    driver = pytest.importorskip("mujoco_driver")
    arm = ARMS[name]
    q, v, u = np.random.default_rng(0).uniform(-0.05, 0.05, (3, arm.dof)) * [[1], [20], [100]]
    q += np.clip(0.7, arm.lower_limit + 0.2, arm.upper_limit - 0.2)
    other = driver.MujocoArm(arm.urdf, arm.joints, q, 1e-7, mass_scale=1, friction=0)
    other.data.qvel[other.index] = v
    other.step(u)
    assert (other.velocity - v) / 1e-7 == pytest.approx(arm.acceleration(q, v, u), rel=1e-3)


@given(st.sampled_from(sorted(ARMS)), SEEDS)
def test_derivatives_match_finite_differences(name, seed):
    arm = ARMS[name]
    point = np.random.default_rng(seed).uniform(-2, 2, 3 * arm.dof)
    shifts = 1e-6 * np.eye(len(point))
    ahead, behind = (
        batch.accelerations(arm, *np.split(point + sign * shifts, 3, axis=1)) for sign in (1, -1)
    )
    expected = pytest.approx((ahead - behind).T / 2e-6, rel=1e-5, abs=1e-5)
    assert np.hstack(arm.linearise(*np.split(point, 3))[1:]) == expected
    assert batch.linearise(arm, *np.split(point[None], 3, axis=1))[1][0] == expected


@given(st.sampled_from(sorted(ARMS)), SEEDS)
def test_forward_and_inverse_dynamics_agree(name, seed):
    arm = ARMS[name]
    q, v, u = np.random.default_rng(seed).uniform(-2, 2, (3, arm.dof))
    a = arm.acceleration(q, v, u)
    assert arm.inverse_dynamics(q, v, a) == pytest.approx(u)
    assert batch.torques(arm, q[None], v[None], a[None])[0] == pytest.approx(u)
    assert arm.mass_matrix(q) @ a + arm.inverse_dynamics(q, v, 0 * a) == pytest.approx(u)


@pytest.mark.parametrize(
    ("integrator", "order"), [("rk4", 4), ("euler", 1), ("semi_implicit_euler", 1)]
)
def test_integrators_converge_at_their_order(integrator, order):
    def end(steps, integrator):
        q, v = np.array([0.3, 0.2]), np.zeros(2)
        for _ in range(steps):
            q, v = advance(ARMS["two_link"].acceleration, q, v, np.ones(2), 0.4 / steps, integrator)
        return np.concatenate([q, v])

    errors = [np.linalg.norm(end(steps, integrator) - end(400, "rk4")) for steps in (20, 40)]
    assert np.log2(errors[0] / errors[1]) == pytest.approx(order, abs=0.2)


def test_the_fingerprint_follows_the_physics_and_not_the_text():
    same = Arm(MIXED.replace("gone/a.stl", "elsewhere/a.stl"))
    changes = [("1.5", "1.6"), ("0.6 0 0.8", "0.8 0 0.6"), ('"40"', '"41"'), ('"0.4"', '"0.5"')]
    assert same.fingerprint == Arm(MIXED).fingerprint
    assert all(Arm(MIXED.replace(*change)).fingerprint != same.fingerprint for change in changes)


def test_a_copy_with_other_parameters_is_the_arm_of_that_urdf():
    arm = ARMS["mixed"]
    text = MIXED.replace('"1.5"', '"2.5"').replace('"0.4"', '"0.9"').replace("0.3 0 0", "0.4 0 0")
    other = Arm(text, rotor_inertia=0.5)
    before, names = arm.fingerprint, ("inertias", "placements", "rotor_inertia", "damping")
    changed = arm.with_parameters(**{name: getattr(other, name) for name in names})
    q, v, u = np.random.default_rng(0).normal(size=(3, 3))
    assert changed.acceleration(q, v, u) == pytest.approx(other.acceleration(q, v, u))
    assert changed.fingerprint != before == arm.with_parameters().fingerprint


# The forearm stays level, as a parallel link keeps it. Its mimic comes first in Pinocchio's order.
PALLETISER = """<robot name="palletiser"><link name="base"/>
  <link name="upper"><inertial><origin xyz="0.5 0 0"/><mass value="3"/>
    <inertia ixx="0.1" iyy="0.2" izz="0.2" ixy="0" ixz="0" iyz="0"/></inertial></link>
  <link name="level"><inertial><origin xyz="0.6 0 0"/><mass value="4"/>
    <inertia ixx="0.1" iyy="0.3" izz="0.3" ixy="0" ixz="0" iyz="0"/></inertial></link>
  <joint name="lift" type="revolute"><parent link="base"/><child link="upper"/><axis xyz="0 -1 0"/>
    <limit lower="-2" upper="2" effort="200" velocity="3"/>
    <safety_controller k_velocity="1" soft_lower_limit="-1.8" soft_upper_limit="1.8"/></joint>
  <joint name="keep" type="revolute"><parent link="upper"/><child link="level"/>
    <origin xyz="1 0 0"/><axis xyz="0 -1 0"/><limit lower="-1" upper="3" effort="0" velocity="2"/>
    <mimic joint="lift" multiplier="-1" offset="0.1"/></joint>
</robot>"""


@given(st.floats(-1, 1), st.floats(-2, 2), st.floats(-5, 5))
def test_a_mimic_joint_moves_with_its_leader(q, v, a):
    inertia, moment = 0.2 + 3 * 0.5**2 + 4 * 1**2, 9.81 * (3 * 0.5 + 4 * 1)
    torque = Arm(PALLETISER).inverse_dynamics(*np.array([[q], [v], [a]]))
    assert torque == pytest.approx([inertia * a + moment * np.cos(q)])


def test_soft_limits_and_a_mimics_limits_bind():
    arm = Arm(PALLETISER)
    assert (*arm.lower_limit, *arm.upper_limit, *arm.velocity_limit) == (-1.8, 1.1, 2)
    unset = PALLETISER.replace('"-1.8"', '"0"').replace('"1.8"', '"0"')
    assert Arm(unset).lower_limit == [-2]


def test_a_locked_joint_and_its_mimic_stay_where_their_limits_put_them():
    text = MIXED.replace('lower="-2"', 'lower="0.5"').replace(
        'lower="0" upper="1"', 'lower="0.2" upper="1"'
    )
    whole, locked = Arm(text), Arm(text, ["spin"])
    a = np.array([1.0, 0, 0])
    expected = whole.inverse_dynamics(np.array([0.7, 0.2, 0.5]), 0 * a, a)[:1]
    assert locked.inverse_dynamics(np.array([0.7]), 0 * a[:1], a[:1]) == pytest.approx(expected)


def test_a_point_mass_is_valid_with_rotor_inertia():
    point = PALLETISER.replace('<mimic joint="lift" multiplier="-1" offset="0.1"/>', "")
    point = point.replace("0.6 0 0", "0 0 0").replace(
        'ixx="0.1" iyy="0.3" izz="0.3"', 'ixx="0" iyy="0" izz="0"'
    )
    with pytest.raises(InputError, match=r"link 'level'.*rotor_inertia"):
        Arm(point).require_inertia()
    arm = Arm(point, rotor_inertia=0.1)
    arm.require_inertia()
    assert arm.mass_matrix(np.zeros(2))[1, 1] == pytest.approx(0.1)


def test_a_link_may_have_a_joints_name():
    named = Arm(MIXED.replace('"c"', '"spin"').replace('"a"', '"lift"'), ["spin", "bend"])
    assert named.gravity(np.ones(2)) == pytest.approx(Arm(MIXED, named.joints).gravity(np.ones(2)))


def test_xacro_is_expanded_with_its_arguments(tmp_path):
    header = '<robot name="x" xmlns:xacro="http://www.ros.org/wiki/xacro">'
    text = MIXED.replace('<robot name="mixed">', f'{header}<xacro:property name="two" value="2"/>')
    path = tmp_path / "arm.urdf.xacro"
    path.write_text(text.replace('effort="40"', 'effort="${two * $(arg torque)}"'))
    assert Arm.load(path, xacro_args={"torque": "7"}).torque_limit[2] == 14
    with pytest.raises(InputError, match=r"torque.*xacro_args"):
        Arm.load(path)


@pytest.mark.parametrize(
    ("file", "options", "dof"),
    [
        ("gen3_2f85.urdf", {"joints": [f"gen3_joint_{i}" for i in range(1, 8)]}, 7),
        ("gen3_2f85.urdf", {}, 8),
        ("fer_from_xacro.urdf", {}, 8),
        ("ur5e_from_xacro.urdf", {}, 6),
        ("ur_description/urdf/ur.urdf.xacro", {"xacro_args": {"ur_type": "ur10e"}}, 6),
        ("ur_description/urdf/ur_mocked.urdf.xacro", {"xacro_args": {"ur_type": "ur3"}}, 6),
    ],
)
def test_public_arms_load(public_data, file, options, dof):
    arm = Arm.load(public_data / "urdf" / file, **options)
    assert arm.dof == dof
    assert np.linalg.eigvalsh(arm.mass_matrix(np.ones(dof)))[0] > 0


@pytest.mark.parametrize(
    ("urdf", "joints", "message"),
    [
        (MIXED.replace(f'"finger">{INERTIAL}', '"finger">'), ["bend", "grip"], "link 'finger'"),
        (MIXED, ["bent"], "unknown joint 'bent'. Did you mean 'bend'"),
        (MIXED, ["bend", "bend"], "'bend' is listed twice"),
        (MIXED.replace("prismatic", "floating"), None, "'lift' has type 'floating'"),
        (MIXED.replace('value="1.5"', 'value="1,5"'), None, "1,5"),
        (MIXED.replace('value="1.5"', 'value="-1.5"', 1), None, "link 'a'.*negative"),
        (MIXED.replace('child link="c"', 'child link="z"'), None, r"\[z\]"),
        (MIXED.replace('"0.4"', '"-0.4"'), None, "'spin' has a negative damping"),
        (MIXED[:-20], None, "not valid XML"),
        ("<sdf/>", None, "<sdf>"),
        (MIXED.replace('ixy="0.001"', 'ixy="0.03"', 1), None, "link 'a' has an impossible inertia"),
        (MIXED.replace('iyy="0.03"', 'iyy="-0.03"', 1), None, "link 'a' has an impossible inertia"),
        (MIXED.replace('izz="0.04"', 'izz="-0.0001"', 1), None, "link 'a' has an impossible"),
        (MIXED.replace('child link="finger"', 'child link="b"'), None, "'b' is the child of 2"),
        (MIXED.replace('mimic joint="bend"', 'mimic joint="grip"'), None, "'grip' mimics itself"),
        (f"<robot>{'<a>' * 50_000}{'</a>' * 50_000}</robot>", None, "nested over 64 deep"),
    ],
    ids=lambda value: "urdf" if str(value).startswith("<") else str(value),
)
def test_a_bad_description_is_refused_by_name(urdf, joints, message):
    with pytest.raises(InputError, match=message):
        Arm(urdf, joints).require_inertia()

"""Descriptions are data unless they are named .xacro, and find their packages without ROS."""

import pytest

import arm_learning as al
from arm_core.model.urdf import BUILT_IN

URDF = BUILT_IN["two_link"].read_text()
XACRO = 'xmlns:xacro="http://www.ros.org/wiki/xacro" name="two_link"'
TRIANGLES = ["0 0 0,0 1 0,1 0 0", "0 0 0,1 0 0,0 0 1", "0 0 0,0 0 1,0 1 0", "1 0 0,0 1 0,0 0 1"]
STL = "solid a\n{}endsolid a\n".format(
    "".join(
        "facet normal 0 0 0\nouter loop\nvertex {}\nendloop\nendfacet\n".format(
            corners.replace(",", "\nvertex ")
        )
        for corners in TRIANGLES
    )
)


def program(witness):
    """A description whose expansion would copy a file's content into a link's name."""
    witness.write_text("ran")
    name = f"base_${{xacro.load_yaml('{witness}')}}"
    link = f'<link name="{name}"/>'
    fixed = f'<joint name="x" type="fixed"><parent link="base"/><child link="{name}"/></joint>'
    return URDF.replace('name="two_link"', XACRO).replace("</robot>", f"{link}{fixed}</robot>")


def links(task):
    return [frame.name for frame in task.arm.model.frames]


def test_only_a_file_named_xacro_is_run(tmp_path):
    text = program(tmp_path / "witness.yaml")
    for name in ("arm.urdf", "arm.xacro"):
        (tmp_path / name).write_text(text)
    (tmp_path / "link.urdf").symlink_to("arm.xacro")
    assert "base_ran" in links(al.make_task({"robot": "arm.xacro"}, tmp_path))
    assert "base_ran" not in links(al.make_task({"robot": "arm.urdf"}, tmp_path))
    assert "base_ran" not in links(al.make_task({"robot": "link.urdf"}, tmp_path))
    assert "base_ran" not in links(al.make_task({"robot": "robot_description"}, urdf=text))


def test_macros_in_a_urdf_are_refused_with_the_cure(tmp_path):
    text = URDF.replace('name="two_link"', XACRO).replace("</robot>", "<xacro:wrist/></robot>")
    (tmp_path / "arm.urdf").write_text(text)
    with pytest.raises(al.InputError, match=r"is a program.*ends in \.xacro"):
        al.make_task({"robot": "arm.urdf"}, tmp_path)


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """An arm whose limit and mesh are in another package, in a folder of another name."""
    monkeypatch.delenv("AMENT_PREFIX_PATH", raising=False)
    mesh = '<collision><geometry><mesh filename="package://common/a.stl"/></geometry></collision>'
    include = '<xacro:include filename="$(find common)/c.xacro"/>'
    arm = URDF.replace('name="two_link">', f"{XACRO}>{include}").replace('"200"', '"${most}"', 1)
    common = f'<robot {XACRO}><xacro:property name="most" value="77"/></robot>'
    for name, text in {
        "vendor/common-main/package.xml": "<package><name>common</name></package>",
        "vendor/common-main/c.xacro": common,
        "vendor/common-main/a.stl": STL,
        "support/package.xml": "<package><name>support</name></package>",
        "support/arm.urdf.xacro": arm.replace("</inertial>", f"</inertial>{mesh}", 1),
    }.items():
        (tmp_path / "src" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "src" / name).write_text(text)
    return tmp_path


@pytest.mark.parametrize(
    "robot", ["src/support/arm.urdf.xacro", "package://support/arm.urdf.xacro"]
)
def test_packages_of_the_workspace_are_found(workspace, robot):
    arm = al.make_task({"robot": robot}, workspace).arm
    assert arm.torque_limit[0] == 77
    assert arm.geometry("collision").ngeoms == 1


def test_a_sourced_package_is_found(tmp_path, monkeypatch):
    (tmp_path / "opt/share/support").mkdir(parents=True)
    (tmp_path / "opt/share/support/arm.urdf").write_text(URDF)
    with pytest.raises(al.InputError, match="cannot find the package 'support'"):
        al.make_task({"robot": "package://support/arm.urdf"})
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path / "opt"))
    assert al.make_task({"robot": "package://support/arm.urdf"}).arm.dof == 2


def test_a_missing_mesh_is_named(workspace):
    (workspace / "src/vendor/common-main/a.stl").unlink()
    arm = al.make_task({"robot": "src/support/arm.urdf.xacro"}, workspace).arm
    with pytest.raises(al.InputError, match=r"package://common/a\.stl of link 'upper_arm'"):
        arm.geometry("collision")


def test_public_arms_with_odd_links_load(public_data):
    goal = {"reference": {"goal": [0] * 6}, "cost": [{"feature": "torque"}]}
    assert al.make_task({"robot": "so100.urdf", **goal}, public_data / "robots").arm.dof == 6
    tx40 = {"robot": "tx40.urdf", "rotor_inertia": 0.01, **goal}
    assert al.make_task(tx40, public_data / "robots").arm.dof == 6

"""Task files as people type them."""

import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from arm_core.errors import InputError
from arm_core.files import write_files
from arm_core.model.urdf import BUILT_IN
from arm_core.task_file import load_task, make_task, task_text

CLEAN = """\
robot: two_link
reference:
  goal: [1.5, 0]
cost:
  - {feature: torque, shared: true, weight: 0.001}
  - {feature: position, weight: [10, 10]}
"""


def load(tmp_path, content):
    path = tmp_path / "task.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_task(path)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.upper(),
        CLEAN.replace("0.001", "1e-3"),
        CLEAN.replace("[10, 10]", "10"),
        CLEAN.replace("true", "yes"),
        CLEAN.replace("[1.5, 0]", '["1.5", "0"]'),
        "# My task\n---\n\n" + CLEAN + "\njoints:\n",
    ],
    ids=range(9),
)
def test_other_spellings_give_the_same_task(tmp_path, content):
    clean, other = load(tmp_path, CLEAN), load(tmp_path, content)
    assert other.fingerprint == clean.fingerprint
    assert other.cost.weights.tolist() == [0.001, 10, 10]
    assert other.cost.names == ["torque", "position/shoulder", "position/elbow"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("reference", "refrence", "unknown key 'refrence'. Did you mean 'reference'"),
        ("weight: [", "wieght: [", "term 2: unknown key 'wieght'"),
        ("position", "postion", "Did you mean 'position'"),
        ("[10, 10]", "[10, 10, 10]", "weight of 'position': has 3 values but needs 2"),
        ("[10, 10]", "[10, -1]", "weight of 'position': -1 is negative"),
        ("[10, 10]", "[10, .nan]", "not a finite number"),
        ("[1.5, 0]", "[1,5, 0]", "goal: has 3 values"),
        ("[1.5, 0]", "[pi/2, 0]", "'pi/2' is not a finite number"),
        ("two_link", "twolink", "Did you mean 'two_link'"),
        ("two_link", "gone.urdf", "gone.urdf: cannot read"),
        ("cost:", "joints: [wrist]\ncost:", "unknown joint 'wrist'"),
        ("cost:", "robot: ur5\ncost:", "duplicate key"),
        ("cost:", "format: 2\ncost:", "upgrade"),
        ("cost:", "  sinusoid: {}\ncost:", "exactly one of"),
        (
            "goal: [1.5, 0]",
            "waypoints: [{time: 1, position: [0, 0]}, {time: 1, position: [1, 1]}]",
            "waypoint 2: time",
        ),
        ("  goal", "\tgoal", "line 3"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, old, new, message):
    with pytest.raises(InputError, match=rf"task\.yaml: .*{message}"):
        load(tmp_path, CLEAN.replace(old, new))


def test_a_written_task_reads_back_from_another_folder(tmp_path):
    shutil.copy(BUILT_IN["two_link"], tmp_path / "my arm.urdf")
    task = load(
        tmp_path, CLEAN.replace("two_link", "my arm.urdf") + "rotor_inertia: 0.1\nstep: 0.05"
    )
    out = tmp_path / "out" / "task.yaml"
    write_files({out: task_text(task, out.parent)})
    again = load_task(out)
    assert (again.fingerprint, again.step) == (task.fingerprint, 0.05)
    assert again.cost.weights.tolist() == task.cost.weights.tolist()
    assert "weight" not in task_text(task.with_weights(None))


def test_an_oversized_file_is_refused_unread(tmp_path):
    with pytest.raises(InputError, match="over the limit"):
        load(tmp_path, b"#" * 2**25)


JUNK = st.recursive(
    st.one_of(st.none(), st.booleans(), st.floats(), st.integers(), st.text(max_size=5)),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(
                ["goal", "goals", "sinusoid", "waypoints", "feature", "weight", "time"]
            ),
            inner,
            max_size=2,
        )
    ),
)


@given(
    st.sampled_from(
        ["robot", "joints", "reference", "cost", "step", "xacro_args", "rotor_inertia"]
    ),
    JUNK,
)
def test_junk_gives_a_task_or_a_message(key, junk):
    content = {"robot": "two_link", "reference": {"goal": [0, 0]}, "cost": [{"feature": "torque"}]}
    try:
        assert make_task({**content, key: junk}).arm.dof == 2
    except InputError as error:
        assert key.rstrip("s") in str(error)


def test_a_failed_write_leaves_nothing_behind(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot write"):
        write_files({tmp_path / "first": "1", tmp_path / "file" / "second": "2"})
    assert [path.name for path in tmp_path.iterdir()] == ["file"]

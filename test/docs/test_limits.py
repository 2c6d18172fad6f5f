"""Input past a limit that the manual states is refused before any work. Readers have their own."""

import json

import pytest

from arm_learning.cli.main import main

TASK = {
    "robot": "two_link",
    "reference": {"goal": [1, 0]},
    "cost": [{"feature": "torque", "weight": 1}],
}
LINK = """<link name="l{1}"><inertial><mass value="1"/>
<inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/></inertial></link>
<joint name="j{1}" type="continuous"><parent link="l{0}"/><child link="l{1}"/></joint>"""


@pytest.mark.parametrize(
    ("entries", "options", "message"),
    [
        ({"robot": "long.urdf"}, [], "33 movable joints; choose 1 to 32"),
        ({"cost": TASK["cost"] * 33}, [], "1 to 32 terms"),
        ({}, ["--duration", "20001"], "over the limit of 10,000,000 ticks"),
        ({}, ["--rate", "10001"], "from 50 to 10000"),
    ],
)
def test_too_much_is_refused(tmp_path, monkeypatch, capsys, entries, options, message):
    monkeypatch.chdir(tmp_path)
    chain = "".join(LINK.format(i, i + 1) for i in range(33))
    (tmp_path / "long.urdf").write_text(f'<robot name="long"><link name="l0"/>{chain}</robot>')
    (tmp_path / "task.yaml").write_text(json.dumps({**TASK, **entries}))
    command = ["track", "task.yaml", "--start=0,0", "--duration", "1", "--out", "run.csv"]
    assert main([*command, *options]) == 2
    printed = capsys.readouterr().err
    assert message in printed
    assert "Training" not in printed

"""No command destroys what it did not write, and bad input ends at once."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import arm_learning as al
from arm_core.files import write_files, write_results
from arm_learning.cli.main import main

TASK = """robot: two_link
model_uncertainty: 0
step: 0.05
reference: {goal: [1.0, 0.5]}
cost:
  - {feature: torque_error, weight: [1, 2]}
  - {feature: position, weight: [30, 20]}
  - {feature: velocity, weight: [3, 4]}
"""
PLAN = ["plan", "given.yaml", "--start=0.6,0.9", "--duration", "2", "--out"]
LEARN = ["learn", "given.yaml", "a.csv", "--out", "out"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("given.yaml").write_text(TASK)


@pytest.fixture
def learned():
    assert main([*PLAN, "a.csv"]) == main(LEARN) == 0
    return contents()


def contents():
    return {path: path.read_bytes() for path in Path("out").iterdir() if path.is_file()}


@pytest.mark.parametrize("command", ["track", "plan"])
@pytest.mark.parametrize("name", ["given.yaml", "notes.json", "page.html"])
def test_a_motion_replaces_no_file(command, name):
    Path(name).write_text(TASK)
    assert main([command, *PLAN[1:], name]) == 2
    assert Path(name).read_text() == TASK


@pytest.mark.parametrize("name", ["report.html", "task.yaml", "result.json"])
def test_learn_replaces_only_its_own_unchanged_files(learned, name, capsys):
    assert main(LEARN) == 0
    for text in (learned[Path("out", name)].replace(b"1", b"2", 1), b"{}"):
        Path("out", name).write_bytes(text)
        before = contents()
        assert main(LEARN) == 2
        assert f"{name}: arm-learning did not write it" in capsys.readouterr().err
        assert contents() == before


def test_a_failed_run_goes_beside_a_good_result(learned, capsys):
    Path("given.yaml").write_text(TASK.replace("[1.0, 0.5]", "[-2, 2]"))
    assert main(LEARN) == 3
    assert contents() == learned
    assert json.loads(Path("out/failed/result.json").read_text())["status"] != "identified"
    assert "out/failed/report.html" in capsys.readouterr().out


def test_saving_a_task_keeps_a_hand_written_one():
    task = al.load_task("given.yaml")
    with pytest.raises(al.InputError, match="did not write it"):
        al.save(task, "given.yaml")
    al.save(task, "copy.yaml")
    al.save(task.with_weights(2 * task.cost.weights), "copy.yaml")
    assert al.load_task("copy.yaml").cost.weights[0] == 2


@given(st.binary(min_size=1), st.sampled_from([".yaml", ".html", ".png"]), st.integers(0))
def test_any_result_is_known_again_until_a_byte_changes(tmp_path_factory, data, suffix, place):
    path = tmp_path_factory.mktemp("results") / f"a{suffix}"
    write_results({path: data})
    write_results({path: data})
    changed = bytearray(path.read_bytes())
    changed[place % len(changed)] ^= 1
    path.write_bytes(changed)
    with pytest.raises(al.InputError):
        write_results({path: data})


def test_links_and_pipes_are_written_through():
    Path("link").symlink_to("elsewhere/file")
    os.mkfifo("pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append(Path("pipe").read_text()))
    reader.start()
    write_files({Path("link"): "a", Path("pipe"): "b"})
    reader.join()
    assert (Path("elsewhere/file").read_text(), received) == ("a", ["b"])
    assert Path("link").is_symlink() and Path("pipe").is_fifo()


ALIASES = "".join(f", &a{i + 1} [{f'*a{i}, ' * 10}]" for i in range(9))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TASK.replace("0.05", "2026-13-45"), "step: '2026-13-45' is not a finite number"),
        (TASK.replace("two_link", f"[&a0 x{ALIASES}]"), "aliases"),
        (TASK.replace("two_link", "&a [*a]"), "not valid YAML"),
        (TASK.replace("two_link", "[" * 2000), "not valid YAML"),
        (TASK.replace("0.05", "!!float x"), "not valid YAML"),
        (TASK.replace("two_link", "a" * 5000 + ".urdf"), "too long"),
        (TASK.replace("two_link", "/dev/zero"), "over the limit"),
    ],
    ids=["date", "aliases", "loop", "deep", "tag", "long", "endless"],
)
def test_a_bad_task_is_refused(text, message, capsys):
    Path("given.yaml").write_text(text)
    assert main([*PLAN, "a.csv"]) == 2
    assert message in capsys.readouterr().err


LONG = "a" * 5000


@pytest.mark.parametrize(
    "words",
    [
        [*PLAN, LONG],
        ["plan", LONG, *PLAN[2:], "a.csv"],
        ["track", *PLAN[1:], LONG],
        ["learn", "given.yaml", LONG],
        ["inspect", LONG],
    ],
    ids=["plan's output", "task", "run", "recording", "inspected"],
)
def test_an_over_long_path_is_refused(words, capsys):
    assert main(words) == 2
    assert "too long" in capsys.readouterr().err


def test_a_closed_pipe_ends_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "arm_learning", *PLAN, "a.csv"]
    run = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert (run.returncode, run.stderr) == (141, "")

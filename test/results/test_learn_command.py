"""`arm-learning learn`: its answer, its exit status and its three files."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from results_helpers import (
    COST,
    STARTS,
    UPRIGHT,
    WEIGHTS,
    command,
    read_result,
    two_link,
    write_demonstrations,
    write_task,
)

from arm_core.model.urdf import BUILT_IN
from arm_core.task_file import load_task

CONTENT = two_link(integrator="euler")
PUBLISHED = [1, 100, 100, 50, 50]


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    return write_demonstrations(tmp_path_factory.mktemp("data"), {**CONTENT, "step": 0.05})


@pytest.fixture
def learn(tmp_path, recordings):
    def run(*options, content=CONTENT, out=tmp_path / "out"):
        task = write_task(tmp_path / "given.yaml", content)
        return command("learn", task, *recordings, *options, "--out", out)

    return run


@pytest.mark.parametrize("options", [[], ["--agents", 4]])
def test_published_demonstrations_give_their_weights(public_data, tmp_path, options):
    folder = public_data / "pdp_arm"
    files = sorted(folder.glob("demo*.csv"))
    assert command("learn", folder / "task.yaml", *files, *options, "--out", tmp_path) == 0
    np.testing.assert_allclose(list(read_result(tmp_path)["weights"].values()), PUBLISHED, 1e-6)


def test_the_result_has_weights_intervals_and_segments(learn, tmp_path, capsys):
    assert learn() == 0
    result = read_result(tmp_path / "out")
    assert (result["format"], result["status"]) == (1, "identified")
    assert result["weights"] == pytest.approx(WEIGHTS, rel=1e-6)
    for name, (low, high) in result["intervals"].items():
        assert low <= result["weights"][name] <= high
    assert [segment["label"] for segment in result["segments"]][:2] == ["demo0.csv", "demo1.csv"]
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "result.json",
        "task.yaml",
        "report.html",
    }
    assert "position/elbow" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("agents", "graph", "protocol"),
    [
        (4, "ring", "gossip"),
        (7, "star", "gossip"),
        (3, "path", "projection"),
        (1, "ring", "gossip"),
    ],
)
def test_every_agent_ends_on_the_weights(learn, tmp_path, capsys, agents, graph, protocol):
    assert learn("--agents", agents, "--graph", graph, "--protocol", protocol) == 0
    result = read_result(tmp_path / "out")
    assert len(result["agents"]) == agents
    for agent in result["agents"]:
        assert agent["weights"] == pytest.approx(WEIGHTS, rel=1e-6)
    assert [segment["owner"] for segment in result["segments"]] == [i % agents for i in range(4)]
    assert capsys.readouterr().out.count("cannot tell alone") == max(agents - 4, 0)


def test_weights_in_the_task_file_change_nothing(learn, tmp_path):
    for name, weight in (("none", {}), ("wrong", {"weight": 123})):
        cost = [{k: v for k, v in term.items() if k != "weight"} | weight for term in COST]
        assert learn(content={**CONTENT, "cost": cost}, out=tmp_path / name) == 0
    for file in ("result.json", "task.yaml", "report.html"):
        assert (tmp_path / "none" / file).read_bytes() == (tmp_path / "wrong" / file).read_bytes()


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"cost": [*COST, COST[1]]}, "unidentifiable"),
        ({"robot": "two_link_horizontal"}, "poor_fit"),
    ],
)
def test_doubtful_weights_cannot_drive_an_arm(learn, tmp_path, capsys, change, status):
    assert learn(content={**CONTENT, **change}) == 3
    result = read_result(tmp_path / "out")
    assert result["status"] == status
    assert result["reason"][:30] in capsys.readouterr().out
    for name in ("plan", "track"):
        options = ("--start=1,0", "--duration", 1, "--out", tmp_path / "motion.csv")
        assert command(name, tmp_path / "out" / "task.yaml", *options) == 2
        assert "has no weight" in capsys.readouterr().err


def test_the_written_task_works_from_any_directory(learn, tmp_path, monkeypatch):
    shutil.copy(BUILT_IN["two_link"], tmp_path / "arm.urdf")
    monkeypatch.chdir(tmp_path)
    assert learn(content={**CONTENT, "robot": "arm.urdf"}, out=Path("a/b")) == 0
    monkeypatch.chdir("/")
    task = load_task((tmp_path / "a/b").rename(tmp_path / "moved") / "task.yaml")
    assert (task.step, task.integrator) == (0.05, "euler")
    np.testing.assert_allclose(task.cost.weights, list(WEIGHTS.values()), rtol=1e-6)


def test_the_written_task_holds_the_learned_goal(learn, tmp_path):
    assert learn(content={**CONTENT, "reference": {"goal": "unknown"}}) == 0
    task = load_task(tmp_path / "out" / "task.yaml")
    np.testing.assert_allclose(task.reference.at(0.0)[0], UPRIGHT, atol=1e-6)
    assert read_result(tmp_path / "out")["goal"] == pytest.approx(UPRIGHT, abs=1e-6)


def test_without_a_folder_the_result_goes_to_learned(recordings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert command("learn", write_task(tmp_path / "task.yaml", CONTENT), *recordings) == 0
    assert read_result(tmp_path / "learned")["status"] == "identified"


def test_effort_can_be_left_out(learn, tmp_path):
    assert learn("--no-effort") == 0
    assert "Torque, not recorded" in (tmp_path / "out" / "report.html").read_text()
    assert read_result(tmp_path / "out")["weights"] == pytest.approx(WEIGHTS, rel=1e-6)


def test_ranges_choose_the_segments(learn, tmp_path):
    assert learn("--range", "0:0.5", "0.5:1", "--range", "1:1.25") == 0
    steps = [segment["steps"] for segment in read_result(tmp_path / "out")["segments"]]
    assert steps == [10, 10, 5] * len(STARTS)


def test_an_earlier_result_is_replaced_unless_it_is_an_input(learn, recordings, tmp_path, capsys):
    assert learn() == learn() == 0
    out = tmp_path / "out"
    (tmp_path / "link").symlink_to(out)
    before = {path: path.read_bytes() for path in out.iterdir()}
    for folder in (out, tmp_path / "link"):
        assert command("learn", out / "task.yaml", recordings[0], "--out", folder) == 2
        assert "would replace this input" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in out.iterdir()} == before


@pytest.mark.parametrize("obstacle", ["out", "out/task.yaml", "out/report.html/file", "out/a.mcap"])
def test_nothing_is_written_where_something_else_lies(learn, tmp_path, obstacle):
    path = tmp_path / obstacle
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("mine")
    assert learn() == 2
    assert path.read_text() == "mine"
    assert not (tmp_path / "out" / "result.json").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--agents", 0], "from 1 to"),
        (["--agents", 2, "--graph", "rign"], "Did you mean 'ring'"),
        (["--agents", 2, "--protocol", "gosip"], "Did you mean 'gossip'"),
        (["--graph", "ring"], "--agents"),
        (["--range", "5"], "START:END"),
        (["missing.csv"], "missing.csv"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(learn, tmp_path, capsys, options, cause):
    assert learn(*options) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_motions_that_are_held_to_a_speed_limit_give_their_weights(tmp_path):
    urdf = tmp_path / "slow.urdf"
    text = Path(BUILT_IN["two_link"]).read_text()
    urdf.write_text(text.replace('velocity="20"', 'velocity="0.8"'))
    content = {**CONTENT, "robot": str(urdf), "step": 0.05}
    files = write_demonstrations(tmp_path, content)
    task = write_task(tmp_path / "slow.yaml", content)
    assert command("learn", task, *files, "--out", tmp_path / "out") == 0
    result = read_result(tmp_path / "out")
    assert result["weights"] == pytest.approx(WEIGHTS, rel=1e-6)
    assert "speed limit" in "".join(result["notes"])

"""report.html, in a real browser."""

import csv
import re
import shlex
import shutil
import subprocess
import xml.etree.ElementTree as ET
from dataclasses import replace

import numpy as np
import pinocchio as pin
import pytest
from hypothesis import given
from hypothesis import strategies as st
from results_helpers import COST, PANDA_READY, SINUSOID, STARTS, noisy, panda, two_link

import arm_learning as al
from arm_core.model.arm import Arm
from arm_core.model.urdf import BUILT_IN
from arm_learning.cli.main import main
from arm_learning.report.page import keep_peaks
from arm_learning.report.skeleton import Skeleton
from arm_learning.report.weights import report_html
from arm_learning.report.words import terminal_text
from arm_learning.results.result import AgentOutcome, Team
from ioc_agents.graph import make_graph

UR5 = [0.0, -1.4, 1.2, -1.4, -1.2, 0.0]
WEIGHTS = {"torque_error": 1, "position": 400, "velocity": 20}
MARKUP = "</script><b id=bold>$data&amp;<!--"


def planned(content, starts, duration=1.5):
    task = al.make_task({**content, "step": 0.03})
    motions = [al.plan(task, start, duration).motion for start in starts]
    return [replace(noisy(m, 1e-4, i), label=f"motion {i}") for i, m in enumerate(motions)]


@pytest.fixture(scope="module")
def results():
    content = two_link(reference=SINUSOID)
    task, motions = al.make_task(content), planned(content, STARTS)
    seven = planned(panda(), np.add(PANDA_READY, [[0.2], [-0.15]]), 1)
    rest = al.Motion(np.arange(50) / 50, np.zeros((50, 2)))
    guided = [
        replace(m, velocity=None, effort=None, reference=None) for m in planned(two_link(), STARTS)
    ]
    return {
        "team": replace(al.learn(task, motions, agents=5), true_weights=2 * task.cost.weights),
        "seven joints": al.learn(al.make_task(panda()), seven),
        "twice": al.learn(al.make_task({**content, "cost": [*COST, COST[1]]}), motions),
        "wrong arm": al.learn(al.make_task({**content, "robot": "two_link_horizontal"}), motions),
        "resting": al.learn(al.make_task(two_link()), [rest], agents=1),
        "hand-guided": al.learn(al.make_task(two_link(reference={"goals": "unknown"})), guided),
    }


@pytest.fixture
def show(browser, tmp_path):
    """Opens a result's report, which must raise no error and ask for no other file."""
    page, complaints, requests = browser.new_page(offline=True), [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))
    address = (tmp_path / "report.html").as_uri()

    def open_report(result, width=1200):
        al.save(result, tmp_path)
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(address)
        page.wait_for_selector(".picture path", state="attached")
        return page

    yield open_report
    page.close()
    assert not complaints
    assert set(requests) == {address}


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("team", "identified"),
        ("seven joints", "identified"),
        ("twice", "unidentifiable"),
        ("wrong arm", "poor_fit"),
        ("resting", "unidentifiable"),
        ("hand-guided", "identified"),
    ],
)
def test_the_verdict_comes_first_and_the_page_fits_a_phone(results, show, name, status):
    page, result = show(results[name], width=390), results[name]
    assert result.status == page.get_attribute("main > :first-child", "class") == status
    opening = page.inner_text("h1")
    assert opening.startswith(
        "The cost is identified" if status == "identified" else result.estimate.reason[:20]
    )
    assert opening.count(". ") == 0
    assert_nothing_is_cut(page, 390)
    assert not any(word in page.inner_html("main") for word in ("NaN", "nan%", "Infinity", "inf<"))
    for text in (page.inner_text("main"), terminal_text(result)):
        assert not re.search(r"`|\bopen\b|\b([\d.]+) to \1(?![\d.])", text)


def assert_nothing_is_cut(page, width):
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    cut = """[...document.querySelectorAll('.scroll, section, header, figure')]
        .filter(node => node.scrollWidth > node.clientWidth + 1)
        .map(node => node.outerHTML.slice(0, 80))"""
    assert page.evaluate(cut) == []


@pytest.fixture(scope="module")
def bumped():
    """Sixteen motions of six joints, of which the twelfth has a bump of 0.03 rad on one wrist."""
    cost = [{"feature": f, "shared": True, "weight": w} for f, w in WEIGHTS.items()]
    content = {"robot": "ur5", "reference": {"goal": UR5}, "cost": cost, "model_uncertainty": 0}
    motions = planned(content, UR5 + np.random.default_rng(0).uniform(-0.3, 0.3, (16, 6)), 1)
    position = motions[11].position.copy()
    position[:, 4] += 0.03 * np.exp(-(((motions[11].time - 0.5) / 0.1) ** 2))
    motions[11] = replace(motions[11], position=position)
    return al.learn(al.make_task(content), motions)


def test_the_first_screen_finds_a_bump(bumped, show):
    page = show(bumped)
    named = page.locator("header a").first
    assert re.match(
        r"motion 11 fits far worse.*: wrist_2_joint is 0.0[23]", named.inner_text().strip()
    )
    assert "motion 11 fits far worse" in terminal_text(bumped)
    picture = page.locator("#outliers .picture").first
    assert picture.bounding_box()["y"] + picture.bounding_box()["height"] < 800
    heights = "node => [...node.querySelectorAll('path')].map(path => path.getBBox().height)"
    worst, other = (page.locator("#fits .picture").nth(i).evaluate(heights) for i in (0, 8))
    assert np.argmax(worst) == 4 and max(worst) > 10 * max(other)
    assert page.locator("#fits figure").count() == 16
    assert page.input_value("#clip") == "motion 11"
    assert "room for 12 of the 16 motions" in page.inner_text("#arm")


def test_charts_are_read_by_pointer_and_keyboard_and_tables_sort_and_link(bumped, show):
    page = show(bumped)
    figure = page.locator("#outliers figure").first
    figure.locator(".picture").hover()
    pointed = figure.locator("output").inner_text()
    assert re.match(r"time \(s\) 0\.\d+: .*wrist_2_joint 0\.0[12]\d* rad", pointed)
    figure.locator(".picture").press("Home")
    assert figure.locator("output").inner_text().startswith("time (s) 0: ")
    page.click("#segments th >> text=segment")
    assert page.locator("#segments td a").all_inner_texts()[:3] == [
        "motion 0",
        "motion 1",
        "motion 2",
    ]
    page.click("#segments td a >> text=motion 3")
    assert page.inner_text("figure:target figcaption span") == "motion 3"
    page.select_option("#clip", "motion 11")
    page.evaluate("Object.assign(find('#scrub'), {value: 0.99}).oninput(); find('#play').click()")
    page.wait_for_function("find('#scrub').value < 0.9")
    assert page.input_value("#clip") == "motion 11"


def test_each_figure_downloads_as_svg_and_csv(results, show):
    result = results["team"]
    page = show(replace(result, segments=[replace(s, label="=1+1") for s in result.segments]))

    def saved(figure, kind):
        with page.expect_download() as download:
            page.locator(figure).first.get_by_role("button", name=kind).click()
        return download.value.path().read_text()

    for figure in ("#stage", "#weights figure", "#fits figure", "#graph", "#convergence"):
        picture = ET.fromstring(saved(figure, "SVG"))
        assert "var(" not in ET.tostring(picture, encoding="unicode")
        assert any(shape.get("stroke", "").startswith("rgb") for shape in picture.iter())
        rows = list(csv.reader(saved(figure, "CSV").splitlines()))
        assert len(rows) > 4 and len({len(row) for row in rows}) == 1
    assert rows[0] == ["series", "round", "%"] and min(float(row[2]) for row in rows[1:]) == 1e-4
    assert {"agent 0", "agent 4"} <= set(picture.itertext())
    assert page.evaluate("csv([['=1+1', -1]])") == '"\'=1+1",-1\n'


def test_a_print_on_a4_has_every_fit_and_legend(bumped, show, tmp_path):
    page = show(bumped)
    page.pdf(path=tmp_path / "report.pdf", format="A4")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 718, "height": 1000})
    assert_nothing_is_cut(page, 718)
    assert page.locator("#weights .bar").first.is_visible()
    if shutil.which("pdftotext"):
        text = subprocess.check_output(["pdftotext", tmp_path / "report.pdf", "-"], text=True)
        assert all(f"motion {i}" in text for i in range(16))
        assert text.count("wrist_3_joint") >= 16 + 2


def test_the_reports_on_people_and_on_dynamics_fit_a_phone(show):
    task, time = al.make_task({"robot": "two_link"}), np.linspace(0, 2, 101)
    arc = np.column_stack([1 - np.cos(np.pi * time / 2), np.sin(np.pi * time / 2) ** 2])
    shown = [al.Motion(time, size * arc, label=MARKUP) for size in (0.9, 1, 1.05, 1.1)]
    page = show(al.learn(task, shown), width=390)
    assert_nothing_is_cut(page, 390)
    assert page.locator("#motion .picture .area").count() == 2 and not page.locator("#bold").count()
    assert page.locator("#tool .picture .thin").count() == 4
    assert " mm" in page.inner_text("#score") and "Replaying the mean" in page.inner_text("#score")
    page = show(al.identify(task, [al.excite(task, [1, 0.3], 8).motion]), width=390)
    assert_nothing_is_cut(page, 390)
    assert page.locator("#torques .picture path").count() == 6


def test_the_next_command_runs_as_it_is_printed(results, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = al.save(results["hand-guided"], "my result")
    typed = terminal_text(results["hand-guided"], folder).splitlines()[-1]
    assert main(shlex.split(typed)[1:]) == 0
    assert (tmp_path / "plan.csv").exists()


@pytest.mark.parametrize("name", ["team", "seven joints"])
def test_the_arm_moves_until_it_is_paused(results, show, name):
    page = show(results[name])
    links = "[...document.querySelectorAll('#stage .link')].map(link => link.outerHTML).join()"
    page.wait_for_function(f"before => {links} !== before", arg=page.evaluate(links))
    page.click("#play")
    paused = page.evaluate(links)
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert page.evaluate(links) == paused
    page.select_option("#clip", "motion 1")
    assert page.evaluate(links) != paused
    assert page.get_attribute("#stage .ghost", "d")
    for chart in ("#errors", "#torques"):
        assert page.locator(f"{chart} .picture path").count() == results[name].task.arm.dof


def test_the_page_shows_truth_fits_segments_and_agents(results, show):
    page = show(results["team"])
    cells = [
        cell.strip() for cell in page.locator("#weights tbody tr:nth-child(2) td").all_inner_texts()
    ]
    assert (cells[0], cells[-2]) == ("position/shoulder", "200")
    assert float(cells[1]) == pytest.approx(200, rel=0.01)
    lines = page.locator("#convergence .picture path")
    assert lines.count() == page.locator("#graph .picture circle").count() == 5
    assert len({line.get_attribute("style") for line in lines.all()}) == 5
    assert page.locator("#graph .picture .unidentifiable").count() == 1
    residuals = page.inner_html("#fits .gallery")
    page.click("#fits .switch >> text=torque")
    assert page.inner_html("#fits .gallery") != residuals
    assert (
        page.locator("#fits .picture .wide").count()
        == page.locator("#fits .picture .line").count()
        == 8
    )
    row = page.locator("#segments tr", has_text="motion 2").locator("td").all_inner_texts()
    assert [cell.strip() for cell in row[:4]] == ["motion 2", "agent 2", "1.5 s", "4 of 4"]


def test_names_stay_text(show, tmp_path):
    escaped = MARKUP.replace("&", "&amp;").replace("<", "&lt;")
    urdf = BUILT_IN["two_link"].read_text()
    for name in ("elbow", "two_link"):
        urdf = urdf.replace(f'name="{name}"', f'name="{escaped}"')
    (tmp_path / "arm.urdf").write_text(urdf)
    content = two_link(robot=str(tmp_path / "arm.urdf"))
    motions = [replace(motion, label=MARKUP) for motion in planned(content, STARTS[:2])]
    page = show(replace(al.learn(al.make_task(content), motions), notes=[MARKUP]))
    assert page.locator("#bold").count() == 0
    for part in ("header", "#weights", "#clip", "#traces", "#fits", "#segments", "#notes"):
        assert MARKUP in page.text_content(part)


def test_an_hour_of_data_and_200_agents_make_a_small_page(results, show):
    result, copies = results["seven joints"], 1800
    estimate = result.estimate
    estimate = replace(
        estimate, segments=estimate.segments * copies, fitted=estimate.fitted * copies
    )
    time = np.arange(360_000) / 100
    hour = al.Motion(time, np.add(PANDA_READY, 0.3 * np.sin(time)[:, None]), label="an hour")
    history = np.column_stack([time[:5000], np.outer(1 + np.exp(-time[:5000]), estimate.weights)])
    agents = [AgentOutcome(estimate, estimate, history)] * 200
    team = Team(agents, make_graph("complete", 200).edges, np.arange(2 * copies) % 200)
    segments, motions = list(result.segments) * copies, [hour] + list(result.motions) * copies
    large = replace(result, estimate=estimate, segments=segments, motions=motions, team=team)
    assert len(report_html(large).encode()) < 2e6
    assert len(terminal_text(large).splitlines()) < 50
    page = show(large)
    assert page.locator("#fits figure").count() > 40
    assert "of the 3,600" in page.inner_text("#fits") and "500 of 3600" in page.inner_text(
        "#segments"
    )


def test_the_terminal_sets_true_weights_beside_learned_ones(results):
    lines = terminal_text(results["team"]).splitlines()
    assert lines[0].split()[:4] == ["weight", "learned", "95%", "interval"]
    assert (lines[0].split()[-2], lines[2].split()[0], lines[2].split()[-2]) == (
        "true",
        "position/shoulder",
        "200",
    )
    assert sum("can tell alone" in line for line in lines) == 4


def test_the_skeleton_ends_at_the_arms_last_frame():
    arm = Arm.load("panda", joints=[f"panda_joint{i}" for i in (3, 1, 2, 7, 4, 6, 5)])
    skeleton, q = Skeleton(arm), np.linspace(-1, 1, 7)
    (pose,) = skeleton.poses(q[None])
    pin.framesForwardKinematics(arm.model, arm.data, arm.configuration(q))
    hand = arm.data.oMf[arm.frame_id("panda_hand_tcp")].translation
    np.testing.assert_allclose(pose[skeleton.tips], [hand], atol=1e-12)
    assert not skeleton.view(pose[None])["planar"]


@pytest.mark.parametrize(("robot", "pitch"), [("two_link", 0), ("two_link_horizontal", np.pi / 2)])
def test_a_planar_arm_is_seen_square_on(robot, pitch):
    skeleton = Skeleton(Arm.load(robot))
    view = skeleton.view(skeleton.poses(np.zeros((1, 2))))
    assert view == pytest.approx({"planar": True, "yaw": -np.pi / 2, "pitch": pitch})


@given(st.integers(1, 3000), st.integers(2, 200))
def test_thinning_keeps_the_peaks(length, count):
    rows = np.random.default_rng(length).normal(size=(length, 2))
    thinned = keep_peaks(rows, count)
    assert len(thinned) <= count
    np.testing.assert_array_equal([thinned.min(0), thinned.max(0)], [rows.min(0), rows.max(0)])

"""report.html, in a real browser."""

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
from arm_learning.report.page import report_html
from arm_learning.report.skeleton import Skeleton
from arm_learning.report.thinning import keep_peaks
from arm_learning.results.result import AgentOutcome, Team
from arm_learning.results.terminal import terminal_text
from arm_learning.results.words import HEADLINES
from ioc_agents.graph import make_graph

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
        page.wait_for_selector("#stage .link", state="attached")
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
    page = show(results[name], width=360)
    opening = page.inner_text("main > :first-child")
    assert HEADLINES[status] in opening
    assert results[name].estimate.reason in opening
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert not any(word in page.inner_html("main") for word in ("NaN", "nan", "Infinity", "inf<"))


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
        assert page.locator(f"{chart} path").count() == results[name].task.arm.dof


def test_the_page_shows_truth_fits_segments_and_agents(results, show):
    page = show(results["team"])
    cells = page.locator("#weights tbody tr:nth-child(2) td").all_inner_texts()
    assert (cells[0], cells[3]) == ("position/shoulder", "200")
    assert float(cells[1]) == pytest.approx(200, rel=0.01)
    page.wait_for_selector("#convergence path", state="attached")
    assert page.locator("#convergence path").count() == page.locator("#graph circle").count() == 5
    assert page.locator("#graph .unidentifiable").count() == 1
    assert page.locator("#fits .band").count() == page.locator("#fits .line").count() == 8
    positions = page.inner_html("#fits .gallery")
    page.click("#channels >> text=torque")
    assert page.inner_html("#fits .gallery") != positions
    row = page.locator("#segments tbody tr:nth-child(3) td").all_inner_texts()
    assert row[:4] == ["motion 2", "agent 2", "1.5 s", "4 of 4"]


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
    page.click("#fits .more button")
    assert page.locator("#fits figure").count() > 40


def test_the_terminal_sets_true_weights_beside_learned_ones(results):
    lines = terminal_text(results["team"]).splitlines()
    assert lines[0].split() == ["weight", "learned", "95%", "interval", "true", "error"]
    assert lines[2].split()[::5] == ["position/shoulder", "200"]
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

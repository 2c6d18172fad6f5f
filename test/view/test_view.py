"""The view, in a real browser: replayed without ROS, and live."""

import io
import re
import signal
import subprocess
import time
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from matplotlib.image import imread
from ros_tools import COMMAND

import arm_learning as al
from arm_core.recordings.motion_csv import write_motion

OBSTACLES = "obstacles: [{sphere: {position: [-0.5, 0, 0.4], radius: 0.15}}]"
URL = r"http://127\.0\.0\.1:(\d+)"


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 800, "height": 600})
    page.hosts = set()
    page.on("request", lambda request: page.hosts.add(urlsplit(request.url).hostname))
    page.set_default_timeout(90_000)
    yield page
    page.close()


def write_task(folder, mesh):
    """Two links, each with a violet mesh, beside a sphere."""
    visual = f"""</inertial><visual><geometry><mesh filename="{mesh}"/></geometry>
      <material name="violet"><color rgba="0.5 0 1 1"/></material></visual>"""
    (folder / "a.urdf").write_text(al.Arm.load("two_link").urdf.replace("</inertial>", visual))
    (folder / "t.yaml").write_text(f"robot: a.urdf\n{OBSTACLES}")


def wait_for_field(page, text):
    fields = "[...document.querySelectorAll('textarea, input')]"
    page.wait_for_function(
        f"text => {fields}.some(f => f.value.includes(text))", arg=text, polling=200
    )


def listening_addresses(port):
    rows = (line.split() for name in ("tcp", "tcp6") for line in _lines(f"/proc/net/{name}"))
    return {
        row[1].split(":")[0] for row in rows if row[1].endswith(f":{port:04X}") and row[3] == "0A"
    }


def _lines(path):
    return Path(path).read_text().splitlines() if Path(path).exists() else []


def test_a_plan_is_replayed_with_meshes_and_obstacles(page, tmp_path):
    trimesh = pytest.importorskip("trimesh")
    trimesh.creation.box([0.8, 0.2, 0.2]).export(tmp_path / "link.stl")
    write_task(tmp_path, "link.stl")
    times = np.linspace(0, 2, 101)
    position = np.column_stack([np.full(101, 1.25), 0.2 * times**2])
    name = "{alert(1)}<b id=bold>.csv"
    write_motion(tmp_path / name, al.Motion(times, position), ("shoulder", "elbow"))
    command = [*COMMAND, "view", "t.yaml", name, "--port", "18080"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(URL, process.stdout.readline())
            assert listening_addresses(int(address[1])) == {"0100007F"}
            page.goto(address[0])
            wait_for_field(page, "1.250, ")
            wait_for_field(page, name)
            page.get_by_role("checkbox").first.uncheck()
            for _ in range(20):
                red, green, blue = imread(io.BytesIO(page.screenshot()))[160:, :460, :3].T
                obstacle, arm = red > blue + 0.1, (blue > green + 0.2) & (red > green + 0.05)
                if obstacle.sum() > 200 and arm.sum() > 100:
                    break
                time.sleep(0.5)
            assert obstacle.sum() > 200 and arm.sum() > 100
            assert page.hosts <= {"127.0.0.1", None} and not page.query_selector("#bold")
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0


@pytest.mark.ros
def test_the_live_viewer_shows_states_and_estimates_and_commands_nothing(page, probe):
    from arm_learning.msg import Estimate
    from sensor_msgs.msg import JointState
    from visualization_msgs.msg import Marker, MarkerArray

    from arm_core.ros import qos

    write_task(probe.folder, "gone.stl")
    viewer = probe.start_node("viewer", task="t.yaml", agents=2, port=18180)
    markers, states = (
        probe.collect(MarkerArray, "markers", 1),
        probe.publisher(JointState, "joint_states"),
    )
    for agent in range(2):
        estimate = Estimate(
            agent=agent, names=["a", "b"], weights=[1.0, 7.5 + agent], status="identified"
        )
        probe.node.create_publisher(Estimate, f"agent_{agent}/estimate", qos.LATCHED).publish(
            estimate
        )

    def drawn():
        states.publish(
            JointState(name=["elbow", "other", "shoulder"], position=[0.0, 9.0, np.pi / 2])
        )
        return {marker.ns: marker for marker in markers[-1].markers} if markers else {}

    probe.until(lambda: "arm" in drawn(), explain=probe.outputs)
    tip, obstacle = drawn()["arm"].points[-1], drawn()["obstacles"]
    assert np.linalg.norm([tip.x, tip.y]) < 1e-9 and tip.z == pytest.approx(2)
    assert (obstacle.type, obstacle.scale.x, obstacle.header.frame_id) == (
        Marker.SPHERE,
        0.3,
        "base",
    )
    published = probe.node.get_publisher_names_and_types_by_node("viewer", f"/{probe.namespace}")
    assert {name.rpartition("/")[2] for name, _ in published} <= {
        "markers",
        "rosout",
        "parameter_events",
    }

    page.goto(re.search(URL, viewer.output())[0])
    wait_for_field(page, "1.571, 0.000")
    wait_for_field(page, "b 7.5")
    page.get_by_text("agent 1").wait_for()
    assert "gone.stl" in viewer.output()
    viewer.terminate()
    viewer.wait(20)

"""The view in a browser, served by viser to this computer alone."""

import contextlib
import io
import logging
import time
from collections.abc import Mapping, Sequence

import coal
import numpy as np
import pinocchio as pin
import viser
from pinocchio.visualize.viser_visualizer import ViserVisualizer

from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.model.motion import Motion
from arm_core.model.scene import parse_obstacles
from arm_core.model.task import Task
from arm_learning.view.sketch import COLOURS, FLOOR_SIZE, Sketch

HOST, PORT = "127.0.0.1", 8080
FRAME = 1 / 30  # seconds
# One for each agent in the chart, in turn.
AGENT_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
SMALLEST_GAP = 0.001  # per cent: a smaller gap between agents is not drawn as progress

_log = logging.getLogger(__name__)


class _LocalServer(viser.ViserServer):
    def request_share_url(self, verbose: bool = True) -> None:
        """Any page could ask for this, which would open the view to the internet."""


class BrowserView:
    """The arm among its obstacles, with lines and a panel. Users' names go only into text fields.

    Args:
        port: The first to try; if it is taken, the next free one is used.
    """

    def __init__(self, task: Task, port: int = PORT) -> None:
        self._arm, self.sketch = task.arm, Sketch(task)
        with contextlib.redirect_stdout(io.StringIO()):  # viser's banner
            self._server = server = _LocalServer(HOST, port, "arm_learning", verbose=False)
        self.url = f"http://{HOST}:{server.get_port()}"
        server.gui.configure_theme(show_share_button=False, show_logo=False)
        self._pose = server.gui.add_text("Position", "no state yet", disabled=True, multiline=True)
        self._chart: viser.GuiUplotHandle | None = None
        self._estimate: viser.GuiTextHandle | None = None

        try:
            shapes = task.arm.geometry("visual")
        except InputError as error:
            _log.warning("The arm is drawn as lines: %s", error)
            shapes = pin.GeometryModel()
        self._has_shapes = any(shape.parentJoint for shape in shapes.geometryObjects)
        self._robot = ViserVisualizer(task.arm.model, pin.GeometryModel(), shapes)
        self._robot.initViewer(server)
        self._robot.loadViewerModel()
        colour = np.append(np.divide(COLOURS["obstacles"], 255), 0.6).tolist()
        for number, obstacle in enumerate(parse_obstacles(task.entries)[0], start=1):
            shape = coal.Box(*FLOOR_SIZE) if obstacle.kind == "floor" else obstacle.shape()
            placed = pin.GeometryObject(str(number), 0, 0, obstacle.placement, shape)
            self._robot.loadViewerGeometryObject(placed, "obstacles", colour)
            handle = self._robot.frames[f"obstacles/{number}"]
            handle.position = obstacle.position
            handle.wxyz = np.roll(pin.Quaternion(obstacle.placement.rotation).coeffs(), 1)

        links = self.sketch.arm(np.zeros(task.arm.dof))
        reach = float(np.linalg.norm(np.diff(links, axis=1), axis=-1).sum())
        server.scene.configure_default_lights(cast_shadow=False)  # which costs a laptop a core
        server.scene.add_grid("grid", 2 * reach, 2 * reach)
        server.initial_camera.position = reach * np.array([0.9, -1.3, 0.8])
        server.initial_camera.look_at = (0, 0, 0.3 * reach)
        self.draw("reference", self.sketch.reference())

    def draw(self, name: str, segments: Array) -> None:
        """Replace the lines of one of `COLOURS`' kinds with segments (N, 2, 3)."""
        width = 8.0 if name == "arm" else 2.5
        self._server.scene.add_line_segments(
            name, segments, COLOURS[name], thickness=width, thickness_units="screen"
        )

    def move(self, q: Array) -> None:
        """Show the arm at the pose (n,)."""
        with self._server.atomic():
            self._robot.display(self._arm.configuration(q))
            if not self._has_shapes:
                self.draw("arm", self.sketch.arm(q))
            self._pose.value = ", ".join(f"{value:.3f}" for value in q)

    def show_estimates(self, text: str, histories: Mapping[int, Array]) -> None:
        """Chart each agent's distance from the newest weights of the first.

        Args:
            histories: By agent, rows [seconds, *weights], with the same seconds for all.
        """
        gui, agents = self._server.gui, sorted(histories)
        rows = np.array([histories[agent] for agent in agents])
        newest = rows[0, -1, 1:]
        gaps = np.linalg.norm(rows[..., 1:] - newest, axis=-1) / (np.linalg.norm(newest) or 1)
        data = (rows[0, :, 0], *np.maximum(100 * np.nan_to_num(gaps, nan=1.0), SMALLEST_GAP))
        self._estimate = self._estimate or gui.add_text("Agents", "", disabled=True, multiline=True)
        self._estimate.value = text
        if self._chart and len(self._chart.data) == len(data):
            self._chart.data = data
            return
        if self._chart:
            self._chart.remove()
        lines = [
            viser.uplot.Series(label=f"agent {i}", stroke=AGENT_COLOURS[i % len(AGENT_COLOURS)])
            for i in agents
        ]
        self._chart = gui.add_uplot(
            data,
            (viser.uplot.Series(label="seconds"), *lines),
            title="Distance from the newest weights, %",
            scales={"x": {"time": False}, "y": {"distr": 3}},
            aspect=1.4,
        )

    def replay(self, motions: Sequence[Motion]) -> None:
        """Play motions over and over, with controls to choose, pause and scrub, until Ctrl-C."""
        gui = self._server.gui
        named = {f"{i}: {motion.label}": motion for i, motion in enumerate(motions, start=1)}
        self.draw("demonstrations", self.sketch.paths(motion.position for motion in motions))
        choice, playing = gui.add_dropdown("Motion", list(named)), gui.add_checkbox("Play", True)
        share = gui.add_slider("Progress", 0.0, 1.0, 0.001, 0.0)
        while True:
            motion, begun = named[choice.value], time.monotonic()
            self.move(motion.position[round(share.value * (len(motion.time) - 1))])
            time.sleep(FRAME)
            if playing.value:
                share.value = (share.value + (time.monotonic() - begun) / np.ptp(motion.time)) % 1

    def close(self) -> None:
        """Stop serving."""
        with contextlib.redirect_stdout(io.StringIO()):
            self._server.stop()

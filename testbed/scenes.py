"""Seeded scenes with obstacles in an arm's way, and MuJoCo as the judge of collisions."""

import xml.etree.ElementTree as ET

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from arm_core.model.kinematics import link_positions
from arm_core.model.urdf import find_mesh

HOME = {"ur5": [0, -1.3, 1.4, -1.6, -1.57, 0], "panda": [0, -0.3, 0, -2, 0, 1.8, 0.8]}


class Judge:
    """MuJoCo's own reading of the URDF's collision shapes, the SRDF and a task's `obstacles`."""

    SIGHT = 0.03  # metres up to which it measures the distance to an obstacle

    def __init__(self, arm, obstacles):
        root = ET.fromstring(arm.urdf)
        for link in root.findall("link"):
            link[:] = [child for child in link if child.tag != "visual"]
        for mesh in root.iter("mesh"):
            mesh.set("filename", str(find_mesh(mesh, arm.source.parent)))
        options = {"fusestatic": "false", "strippath": "false", "balanceinertia": "true"}
        ET.SubElement(ET.SubElement(root, "mujoco"), "compiler", options)
        spec = mujoco.MjSpec.from_string(ET.tostring(root, encoding="unicode"))
        for srdf in arm.source.parent.glob(f"../srdf/{root.get('name')}.srdf"):
            for pair in ET.parse(srdf).findall("disable_collisions"):
                spec.add_exclude(bodyname1=pair.get("link1"), bodyname2=pair.get("link2"))
        for obstacle in obstacles:
            spec.worldbody.add_geom(margin=self.SIGHT, **_geom(obstacle))
        self.model = spec.compile()
        self.data = mujoco.MjData(self.model)
        self.joints = [self.model.joint(name).qposadr[0] for name in arm.joints]

    def distance(self, q):
        """To the nearest obstacle, up to `SIGHT`. It is negative in any collision."""
        self.data.qpos[self.joints] = q
        mujoco.mj_kinematics(self.model, self.data)
        mujoco.mj_collision(self.model, self.data)
        return self.data.contact.dist.min() if self.data.ncon else self.SIGHT

    def least(self, poses, spacing=0.003):
        """The same along straight lines between poses, every `spacing` rad."""
        return min(map(self.distance, evenly(poses, spacing=spacing)))


def _geom(obstacle):
    ((kind, given),) = obstacle.items()
    kinds = mujoco.mjtGeom
    if kind == "floor":
        return {"type": kinds.mjGEOM_PLANE, "size": [9, 9, 1], "pos": [0, 0, given]}
    size = [given.get("radius"), given.get("length", 0) / 2, 0]
    return {
        "type": getattr(kinds, f"mjGEOM_{kind.upper()}"),
        "size": np.divide(given["size"], 2) if kind == "box" else size,
        "pos": given["position"],
        "quat": np.roll(Rotation.from_euler("xyz", given.get("rpy", [0, 0, 0])).as_quat(), 1),
    }


def evenly(points, count=None, spacing=None):
    """Points at equal distances along straight lines between the given ones."""
    points = np.asarray(points)
    along = np.cumsum(np.linalg.norm(np.diff(points, axis=0, prepend=points[:1]), axis=1))
    places = np.linspace(0, along[-1], count or int(along[-1] / spacing) + 2)
    return np.column_stack([np.interp(places, along, column) for column in points.T])


def random_obstacle(random, position):
    """A ball, a block, a thin plate or a pole."""
    placed = {"position": list(map(float, position))}
    turned = {**placed, "rpy": random.uniform(-np.pi, np.pi, 3).tolist()}
    return [
        {"sphere": {**placed, "radius": random.uniform(0.04, 0.12)}},
        {"box": {**turned, "size": random.uniform(0.06, 0.2, 3).tolist()}},
        {"box": {**turned, "size": [0.01, *random.uniform(0.15, 0.4, 2).tolist()]}},
        {"cylinder": {**turned, "radius": random.uniform(0.01, 0.05), "length": 0.5}},
    ][random.integers(4)]


def obstruct(arm, poses, random, clutter):
    """A floor, an obstacle on the tool's path, and `clutter` more near it, which spare its ends.

    Returns None if none was found that does.
    """
    tool = evenly(link_positions(arm, None, poses), 100)
    obstacles = [{"floor": 0.0}]
    for _ in range(10 * (1 + clutter)):
        spread = 0.01 if len(obstacles) == 1 else 0.2
        added = random_obstacle(random, tool[random.integers(20, 80)] + random.normal(0, spread, 3))
        judge = Judge(arm, [*obstacles, added])
        if min(map(judge.distance, poses[[0, -1]])) > 0.015:
            obstacles.append(added)
        if len(obstacles) == 2 + clutter:
            return obstacles if judge.least(poses, 0.02) < 0 else None
    return None


def random_reach(robot, arm, random):
    """(100, n): a straight line in joint space between two poses that are far apart."""
    judge = Judge(arm, [{"floor": 0.0}])
    while True:
        ends = HOME[robot] + random.uniform(-1.3, 1.3, (2, arm.dof))
        ends = np.clip(ends, arm.lower_limit + 0.05, arm.upper_limit - 0.05)
        far = np.linalg.norm(np.subtract(*link_positions(arm, None, ends))) > 0.5
        if far and min(map(judge.distance, ends)) > 0.02:
            return np.linspace(*ends, 100)

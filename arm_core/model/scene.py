"""The task's obstacles and the arm's own shapes: their distances, and whether a motion is clear.

Meshes count as their convex hulls. A pair's distance changes no faster than Σ lever_j·|Δq_j|, where
lever_j bounds how far joint j moves one shape against the other. So a distance that was measured at
one pose vouches for a stretch of the motion, and nothing is missed between samples.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, product
from typing import TYPE_CHECKING, Any, NamedTuple

import coal
import numpy as np
import pinocchio as pin

from arm_core import inputs
from arm_core.arrays import Array, Mask
from arm_core.errors import InputError
from arm_core.inputs import within
from arm_core.model.arm import Arm
from arm_core.model.references import Reference
from arm_core.model.urdf import parse_xml

if TYPE_CHECKING:
    from arm_core.model.task import Task

CLEARANCE = 0.01
MAX_OBSTACLES = 1000
RESOLUTION = 1e-4  # metres to which a distance is vouched for
TOUCHING = 1e-3  # metres
NEARLY = np.array([0.97, 0.9])  # of the least gap found, to obstacles and to links, is vouched for
CHORD = 0.005  # seconds over which a reference counts as straight

_SIZES = {"sphere": ("radius",), "box": ("size",), "cylinder": ("radius", "length")}


@dataclass(frozen=True)
class Obstacle:
    """A shape in the frame of the URDF's root, in metres and radians.

    Attributes:
        kind: `sphere`, `box`, `cylinder` (along its z axis) or `floor` (all below `position`).
        size: The radius; the three edges; the radius and the length; or nothing.
        position: Of its centre.
    """

    kind: str
    size: tuple[float, ...]
    position: tuple[float, ...]
    rpy: tuple[float, ...] = (0.0, 0.0, 0.0)

    @property
    def placement(self) -> pin.SE3:
        """Its frame."""
        return pin.SE3(pin.rpy.rpyToMatrix(*self.rpy), np.array(self.position))

    def shape(self) -> Any:
        """As coal has it."""
        if self.kind == "floor":
            return coal.Halfspace(np.array([0.0, 0.0, 1.0]), 0.0)
        return getattr(coal, self.kind.title())(*self.size)


def parse_obstacles(entries: Mapping[str, Any]) -> tuple[tuple[Obstacle, ...], float]:
    """Check a task file's `obstacles` and `clearance`, given all of its entries."""
    with within("clearance"):
        clearance = inputs.bounded(entries.get("clearance", CLEARANCE), 0, 10)
    listed, obstacles = entries.get("obstacles", []), []
    with within("obstacles"):
        if not isinstance(listed, list) or len(listed) > MAX_OBSTACLES:
            raise InputError(f"expected a list of up to {MAX_OBSTACLES}, like `- {{floor: 0}}`")
        for number, entry in enumerate(listed, start=1):
            with within(f"obstacle {number}"):
                obstacles.append(_parse_obstacle(entry))
    return tuple(obstacles), clearance


def _parse_obstacle(entry: Any) -> Obstacle:
    given = inputs.mapping(entry, (*_SIZES, "floor"))
    if len(given) != 1:
        raise InputError(f"give exactly one of: {', '.join(_SIZES)}, floor")
    ((kind, value),) = given.items()
    with within(kind):
        if kind == "floor":
            return Obstacle(kind, (), (0.0, 0.0, inputs.bounded(value, -1e3, 1e3)))
        required = ("position", *_SIZES[kind])
        fields = {"rpy": (0, 0, 0), **inputs.mapping(value, (*required, "rpy"), required)}

        def numbers(key: str, lowest: float) -> tuple[float, ...]:
            with within(key):
                labels = [key] if key in ("radius", "length") else ["x", "y", "z"]
                values = inputs.vector(fields[key], labels).tolist()
                return tuple(inputs.bounded(number, lowest, 1e3) for number in values)

        size = sum((numbers(key, 1e-6) for key in _SIZES[kind]), ())
        return Obstacle(kind, size, numbers("position", -1e3), numbers("rpy", -1e3))


class Gap(NamedTuple):
    """The `distance` in metres between a `link` and an obstacle or `other` link, at a `time`."""

    distance: float
    link: str
    other: str
    time: float


def scene_of(task: "Task") -> "Scene":
    """The task's arm among its obstacles. It is built once, and threads may share it."""
    return _cached_scene(task.arm, *parse_obstacles(task.entries))


class Scene:
    """The P pairs of shapes that must stay apart: a link and an obstacle, or two links.

    Attributes:
        names: Each pair's link, and its obstacle or other link.
        required: (P,) the distance that each must keep: the clearance, or 0 between links.
        own: (P,) whether both shapes are the arm's.
        unchecked: Why links are not checked against each other, or "".
    """

    def __init__(self, arm: Arm, obstacles: tuple[Obstacle, ...], clearance: float) -> None:
        self.arm, self.obstacles, self.clearance = arm, obstacles, clearance
        self._geometry = geometry = pin.GeometryModel()
        self.unchecked, solid, shapes = "", [], []
        try:
            shapes = solid = [_convex(s) for s in arm.geometry("collision").geometryObjects]
            if obstacles:
                shapes = solid + _visual_stand_ins(arm)
        except InputError as error:
            if obstacles:
                raise InputError(f"obstacles: they need the arm's shapes: {error}") from error
            self.unchecked = str(error)
        model = arm.model
        labels = [model.frames[shape.parentFrame].name for shape in shapes]
        bodies = [shape.parentJoint for shape in shapes] + [0] * len(obstacles)
        moving = [index for index, body in enumerate(bodies) if body]
        if obstacles and not moving:
            raise InputError(
                "obstacles: no moving link of the robot has a shape, so nothing can be kept clear "
                "of them; give the URDF's links a <collision>"
            )
        for shape in shapes:
            geometry.addGeometryObject(shape)
        for number, obstacle in enumerate(obstacles, start=1):
            labels.append(f"obstacle {number} ({obstacle.kind})")
            placed = pin.GeometryObject(labels[-1], 0, 0, obstacle.placement, obstacle.shape())
            geometry.addGeometryObject(placed)
        pairs = _link_pairs(arm, bodies[: len(solid)], labels)
        pairs += product(moving, range(len(shapes), len(labels)))
        self._set_pairs(pairs)
        first, second = np.array(pairs, dtype=int).reshape(-1, 2).T
        levers = np.zeros((len(labels), model.nv))
        for index in moving:
            levers[index] = _levers(model, shapes[index])
        # +1 for the joints that move only a pair's second shape, and −1 for only its first.
        sides = np.sign(levers[second]) - np.sign(levers[first])
        own = second < len(shapes)
        kept = ~self._inevitable(own, sides.max(axis=1) - sides.min(axis=1) == 2)
        first, second, self._sides, self.own = first[kept], second[kept], sides[kept], own[kept]
        self._set_pairs(list(zip(first.tolist(), second.tolist(), strict=True)))
        self._levers = (levers[first] + levers[second]) * np.abs(self._sides)
        self.required: Array = np.where(self.own, 0.0, clearance)
        self.names = [
            (f"link '{labels[a]}'", f"link '{labels[b]}'" if b < len(shapes) else labels[b])
            for a, b in zip(first, second, strict=True)
        ]
        if not self.own.any() and not self.unchecked:
            self.unchecked = "the URDF has no <collision> shapes that could meet"

    def check(self, reference: Reference, leaving: bool = False, spare: Any = 0.0) -> list[Gap]:
        """Raise an `InputError` that names link, obstacle and time, unless the motion is clear.

        Args:
            leaving: The motion starts where the arm happens to stand. What is too near there may
                stay so, but may come no nearer.
            spare: Metres to keep on top of those required; one number, or (P,).

        Returns:
            The least gap to an obstacle, then that between links, where there are such pairs.
        """
        if not self.names:
            return []
        times = reference.check_times()
        count = min(math.ceil(np.ptp(times) / CHORD), 1_000_000)
        times = np.union1d(times, np.linspace(times[0], times[-1], count + 1))
        blocks = np.array_split(times, len(times) // 500 + 1)
        poses = np.vstack([reference.at(block)[0].copy() for block in blocks])
        required = self.required + spare
        if leaving:
            required = np.minimum(required, self.distances(poses[0]) - TOUCHING)
        return self.check_poses(poses, times, required)

    def check_poses(self, poses: Array, times: Array, required: Array | None = None) -> list[Gap]:
        """`check` for straight lines between (N, n) poses at (N,) times."""
        required = self.required if required is None else required
        least: dict[bool, Gap] = {}
        for place, pair, distance in self._sweep(poses, required, closest=True):
            time = float(np.interp(place, np.arange(len(times)), times))
            gap = least[bool(self.own[pair])] = Gap(distance, *self.names[pair], time)
            if distance < required[pair]:
                when = f" at {time:.3g} s" if times[-1] else ""
                raise InputError(f"{self.describe(gap)}{when}")
        return [least[kind] for kind in sorted(least)]

    def describe(self, gap: Gap) -> str:
        """A gap that is too small, in words."""
        if gap.distance <= 0:
            return f"{gap.link} hits {gap.other}"
        return f"{gap.link} comes within the clearance ({1e3 * self.clearance:g} mm) of {gap.other}"

    def is_clear(self, poses: Array, required: Array) -> bool:
        """Whether straight lines between (N, n) poses keep the (P,) distances."""
        return next(self._sweep(poses, required, closest=False), None) is None

    def distances(self, q: Array) -> Array:
        """(P,) metres at a pose; minus the depth where shapes overlap."""
        return _Probe(self).measure(self.arm.configuration(q), np.arange(len(self.names)))

    def near(self, poses: Array, limit: Array) -> tuple[Any, Any, Array, Array]:
        """Every pair that is nearer than its (P,) limit, at each of (N, n) successive poses.

        Returns:
            For each find: the pose's index, the pair's, the distance, and its gradient (n,).
        """
        probe, found, vectors = _Probe(self), [], []
        poses = np.ascontiguousarray(self.arm.configuration(poses))
        drops = np.abs(np.diff(poses, axis=0, prepend=poses[:1])) @ self._levers.T
        room, jacobians = np.full(len(limit), -1.0), np.zeros((len(poses), 6, poses.shape[1]))
        for row, (q, drop) in enumerate(zip(poses, drops, strict=True)):
            room -= drop
            if not len(due := np.flatnonzero(room < 0)):
                continue
            room[due] = probe.measure(q, due) - limit[due]
            jacobians[row].flat = pin.computeJointJacobians(self.arm.model, probe.data)
            for pair in due[room[due] < 0].tolist():
                result = probe.shapes.distanceResults[pair]
                found.append((row, pair, result.min_distance))
                vectors.append((result.normal.copy(), result.getNearestPoint1()))
        rows, pairs, distances = np.reshape(found, (-1, 3)).T
        rows, pairs = rows.astype(int), pairs.astype(int)
        normals, points = np.reshape(vectors, (-1, 2, 3)).swapaxes(0, 1)
        wrenches = np.hstack([normals, np.cross(points, normals)])
        slopes = np.einsum("fi,fij->fj", wrenches, jacobians[rows]) * self._sides[pairs]
        return rows, pairs, distances, self.arm.generalised(slopes)

    def _sweep(
        self, poses: Array, required: Array, closest: bool
    ) -> Iterator[tuple[float, int, float]]:
        """Yield (fractional row, pair, distance) where a pair is nearer than required.

        With `closest`, also wherever one is the nearest so far, of obstacles or of links.
        """
        probe, poses = _Probe(self), self.arm.configuration(np.vstack([poses, poses[-1]]))
        travel = np.cumsum(np.abs(np.diff(poses, axis=0, prepend=poses[:1])), axis=0)
        groups = self.own.astype(int)
        least, floor = np.full(2, np.inf if closest else -np.inf), required - RESOLUTION
        measured, bound = np.zeros((2, len(required)))
        due, row, share = np.arange(len(required)), 0, 0.0
        while len(required):
            q = poses[row] + share * (poses[row + 1] - poses[row])
            measured[due] = bound[due] = distances = probe.measure(q, due)
            for index in np.flatnonzero(distances < np.maximum(required[due], least[groups[due]])):
                pair, distance = int(due[index]), float(distances[index])
                if distance < max(required[pair], least[groups[pair]]):
                    yield row + share, pair, distance
                    least[groups[pair]] = distance
                    floor = np.maximum(required, (NEARLY * least)[groups]) - RESOLUTION
            if row + 2 == len(poses):
                return
            here = travel[row] + share * (travel[row + 1] - travel[row])
            drops = (travel[row + 1 : min(row + 65, len(poses) - 1)] - here) @ self._levers.T
            room = np.maximum(bound - floor, RESOLUTION)
            whole = int((drops <= room).all(axis=1).sum())
            if whole:
                row, share, drop = row + whole, 0.0, drops[whole - 1]
            else:
                part = 1 / (drops[0] / room).max()
                share, drop = share + part * (1 - share), part * drops[0]
            bound -= drop
            due = np.flatnonzero(bound - floor <= (measured - floor) / 2)

    def _set_pairs(self, pairs: list[tuple[int, int]]) -> None:
        self._geometry.removeAllCollisionPairs()
        for first, second in pairs:
            self._geometry.collisionPairs.append(pin.CollisionPair(first, second))

    def _inevitable(self, own: Mask, siblings: Mask) -> Mask:
        """Pairs that no motion can help.

        These are links that touch at nearly every pose, fingers that touch when closed, and a link
        whose distance to an obstacle never changes, like a turret's to the floor.
        """
        arm, probe = self.arm, _Probe(self)
        poses = arm.configuration(random_poses(arm, 40, np.random.default_rng(0)))
        closed = arm.configuration(np.clip(0.0, arm.lower_limit, arm.upper_limit))
        first = probe.measure(closed, np.arange(len(own)))
        exceptions = np.zeros(len(own))
        for q in poses:
            due = np.flatnonzero(exceptions < 3)
            distances = probe.measure(q, due)
            changed = (np.abs(distances - first[due]) > TOUCHING) | (distances < -5 * TOUCHING)
            exceptions[due] += np.where(own[due], distances > TOUCHING, changed)
        return np.asarray((exceptions < np.where(own, 3, 1)) | (siblings & (first < TOUCHING)))


_cached_scene = lru_cache(maxsize=4)(Scene)


def random_poses(arm: Arm, count: int, random: np.random.Generator, near: Any = 0.0) -> Array:
    """(count, n) poses within the limits, and within half a turn of the pose `near`."""
    near = np.clip(near, arm.lower_limit, arm.upper_limit)
    low, high = np.maximum(arm.lower_limit, near - np.pi), np.minimum(arm.upper_limit, near + np.pi)
    return random.uniform(low, high, (count, arm.dof))


class _Probe:
    """One query's working memory."""

    def __init__(self, scene: Scene) -> None:
        self.model, self.geometry = scene.arm.model, scene._geometry
        self.data, self.shapes = self.model.createData(), pin.GeometryData(self.geometry)

    def measure(self, q: Array, pairs: Any) -> Array:
        geometry, shapes, distance = self.geometry, self.shapes, pin.computeDistance
        pin.updateGeometryPlacements(self.model, self.data, geometry, shapes, q)
        return np.array([distance(geometry, shapes, pair).min_distance for pair in pairs.tolist()])


def _convex(shape: pin.GeometryObject) -> pin.GeometryObject:
    shape = pin.GeometryObject(shape)
    if isinstance(mesh := shape.geometry, coal.BVHModelBase):
        points = mesh.vertices().reshape(-1, 3)
        if np.linalg.matrix_rank(points - points[0], tol=1e-6) == 3:  # a sheet has no hull
            mesh.buildConvexHull(False, "Qt")
            shape.geometry = mesh.convex
    shape.geometry.computeLocalAABB()
    return shape


def _visual_stand_ins(arm: Arm) -> list[pin.GeometryObject]:
    """The <visual> shapes of the moving links that have no <collision>."""
    model = arm.model
    bare = {
        arm.frame_id(link.get("name", ""))
        for link in parse_xml(arm.urdf).findall("link")
        if link.find("visual") is not None and link.find("collision") is None
    }
    if not (bare := {frame for frame in bare if model.frames[frame].parentJoint}):
        return []
    return [_convex(s) for s in arm.geometry("visual").geometryObjects if s.parentFrame in bare]


def _link_pairs(arm: Arm, bodies: list[int], links: list[str]) -> list[tuple[int, int]]:
    """All pairs of shapes, but those of one body, of neighbours, and those that the SRDF allows."""
    below = {
        body: next((b for b in list(arm.model.supports[body])[-2::-1] if b in bodies), None)
        for body in bodies
    }
    allowed = _allowed_contacts(arm) if bodies else set()
    return [
        (a, b)
        for a, b in combinations(range(len(bodies)), 2)
        if bodies[a] not in (bodies[b], below[bodies[b]])
        and bodies[b] != below[bodies[a]]
        and frozenset((links[a], links[b])) not in allowed
    ]


def _allowed_contacts(arm: Arm) -> set[frozenset[str | None]]:
    """The <disable_collisions> of this robot's SRDF, beside its URDF or in its package."""
    if (source := arm.source) is None:
        return set()
    places = (".", "../srdf", "../config", "../../*_moveit_config/config")
    paths = [path for place in places for path in sorted(source.parent.glob(f"{place}/*.srdf"))]
    robot = parse_xml(arm.urdf).get("name")
    for path in sorted(paths, key=lambda path: (path.stem != source.stem, len(path.stem))):
        with within(path):
            root = parse_xml(inputs.read_bytes(path))
        if path.stem == source.stem or root.get("name") == robot:
            entries = root.findall("disable_collisions")
            return {frozenset((entry.get("link1"), entry.get("link2"))) for entry in entries}
    return set()


def _levers(model: pin.Model, shape: pin.GeometryObject) -> Array:
    """(nv,) the most metres that any point of a shape moves, per unit of each joint."""
    solid, levers = shape.geometry, np.zeros(model.nv)
    reach = np.linalg.norm(shape.placement.act(solid.aabb_center)) + solid.aabb_radius
    for index in list(model.supports[shape.parentJoint])[:0:-1]:
        joint = model.joints[index]
        sliding = "ModelP" in joint.shortname()
        levers[joint.idx_v] = 1.0 if sliding else reach
        reach += np.linalg.norm(model.jointPlacements[index].translation)
        if sliding:
            ends = model.lowerPositionLimit[joint.idx_q], model.upperPositionLimit[joint.idx_q]
            reach += min(np.abs(ends).max(), 10.0) if ends[0] < ends[1] else 10.0
    return levers

"""Plans around obstacles, judged by MuJoCo, beside OMPL's RRT-Connect and an avoiding DMP."""

import argparse
import logging
import time
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
import pinocchio as pin
from movement_primitives.dmp import DMP, CouplingTermObstacleAvoidance3D
from ompl import base, geometric, util
from scipy.spatial.distance import cdist

import arm_learning as al
from arm_core.model.arm import Arm
from arm_core.model.kinematics import Pose, link_positions, reach, tool_link
from arm_core.model.scene import CLEARANCE, scene_of
from arm_core.optimal.planner import plan_bounds
from benchmarks.common import print_table
from testbed.scenes import HOME, Judge, evenly, obstruct, random_reach

PEOPLE = Path(__file__).parents[2] / "shared/data/people/robotasks"
COST = {"torque_error": 1, "position": 100, "velocity": 30}
DURATION, PATIENCE = 4.0, 5.0  # seconds: of an explicit cost's plan, and of OMPL's search
STRENGTHS = (100, 300, 1000, 3000, 10000, 30000)  # of the DMP's avoidance term; 1000 is its default


@cache
def tool_frame(arm: Arm) -> int:
    """Its index."""
    return arm.frame_id(tool_link(arm))


def frames(arm: Arm, poses: np.ndarray) -> list[pin.SE3]:
    """The tool's."""
    tool = tool_frame(arm)
    return [
        pin.framesForwardKinematics(arm.model, arm.data, arm.configuration(q))
        or arm.data.oMf[tool].copy()
        for q in poses
    ]


def follow(arm: Arm, targets: list[pin.SE3], q: np.ndarray) -> np.ndarray:
    """Poses that take the tool through the targets from q, by damped inverse kinematics."""
    tool, poses = tool_frame(arm), []
    for target in targets:
        for _ in range(3):
            jacobian = pin.computeFrameJacobian(arm.model, arm.data, arm.configuration(q), tool)
            jacobian, error = (
                arm.generalised(jacobian),
                pin.log6(frames(arm, [q])[0].actInv(target)),
            )
            step = jacobian.T @ np.linalg.solve(
                jacobian @ jacobian.T + 1e-3 * np.eye(6), error.vector
            )
            q = np.clip(
                q + step / max(np.abs(step).max() / 0.2, 1), arm.lower_limit, arm.upper_limit
            )
        poses.append(q)
    return np.array(poses)


@cache
def demonstrated(robot: str, folder: Path) -> tuple[al.Task, np.ndarray]:
    """The task learned from people, and their mean motion. The UR5's tool repeats the Panda's."""
    task, panda = al.make_task({"robot": robot}), al.make_task({"robot": "panda"}).arm
    motions, first = [], np.array(HOME[robot], float)
    scene = scene_of(task.with_entries(obstacles=[{"floor": 0}]))
    for path in sorted(folder.glob("demo*.csv")):
        rows = np.loadtxt(path, delimiter=",", skiprows=1)
        poses = rows[:, 1:8]
        if robot != "panda":
            targets = frames(panda, poses)
            pose = Pose(targets[0].translation, pin.rpy.matrixToRpy(targets[0].rotation))
            first = reach(scene, pose, first, plan_bounds(task.arm, np.zeros(12), 0), np.ones(6))
            poses = follow(task.arm, targets, first)
        motions.append(al.Motion(np.linspace(0, rows[-1, 0], len(rows)), poses))
    learned = al.learn(task, motions)
    return learned.learned_task, evenly_timed(learned.predict().position)


def evenly_timed(poses: np.ndarray) -> np.ndarray:
    """101 of them."""
    return poses[np.linspace(0, len(poses) - 1, 101).round().astype(int)]


def rrt_connect(arm: Arm, judge: Judge, poses: np.ndarray) -> np.ndarray | None:
    """With OMPL's own simplification, which shortcuts and smooths. MuJoCo checks its states."""
    space, bounds = base.RealVectorStateSpace(arm.dof), base.RealVectorBounds(arm.dof)
    for joint in range(arm.dof):
        bounds.setLow(joint, max(arm.lower_limit[joint], poses[:, joint].min() - np.pi))
        bounds.setHigh(joint, min(arm.upper_limit[joint], poses[:, joint].max() + np.pi))
    space.setBounds(bounds)
    setup, ends = geometric.SimpleSetup(space), [space.allocState(), space.allocState()]
    setup.setStateValidityChecker(
        lambda state: bool(judge.distance(state[0 : arm.dof]) > CLEARANCE)
    )
    information = setup.getSpaceInformation()
    information.setStateValidityCheckingResolution(0.02 / space.getMaximumExtent())
    for state, pose in zip(ends, poses[[0, -1]], strict=True):
        state[0 : arm.dof] = pose.tolist()
    setup.setStartAndGoalStates(*ends)
    setup.setPlanner(geometric.RRTConnect(information))
    setup.solve(PATIENCE)
    if not setup.haveExactSolutionPath():
        return None
    setup.simplifySolution()
    return np.array([state[0 : arm.dof] for state in setup.getSolutionPath().getStates()])


def avoiding_dmp(arm: Arm, judge: Judge, poses: np.ndarray, obstacle: dict) -> np.ndarray | None:
    """A DMP of the tool's position. For each scene it gets the weakest term that clears it."""
    targets, phase = frames(arm, poses), np.linspace(0, 1, len(poses))
    places = np.array([target.translation for target in targets])
    dmp = DMP(3, 1.0, 0.01, 30, 0.005)
    dmp.imitate(phase, places)
    dmp.configure(start_y=places[0], goal_y=places[-1])
    centre = np.array(next(iter(obstacle.values()))["position"])
    for strength in STRENGTHS:
        term = CouplingTermObstacleAvoidance3D(centre, strength)
        path = dmp.open_loop(coupling_term=term)[1]
        if np.isfinite(path).all() and np.linalg.norm(path[-1] - places[-1]) < 0.05:
            moved = [pin.SE3(old.rotation, new) for old, new in zip(targets, path, strict=False)]
            if judge.least(way := follow(arm, moved, poses[0]), 0.02) > 0:
                return way
    return None


def ours(task: al.Task, poses: np.ndarray) -> np.ndarray | None:
    """Through the Python API. Building the scene is timed too."""
    try:
        plan = al.plan(task, poses[0], None if task.primitive else DURATION, goal=poses[-1])
    except al.InputError:
        return None
    return plan.motion.position if plan.error < 0.1 else None


def path_distance(arm: Arm, first: np.ndarray, second: np.ndarray) -> float:
    """The mean millimetres between two motions' tool paths, matched by dynamic time warping."""
    tools = (link_positions(arm, None, evenly(poses, 300)) for poses in (first, second))
    distances = cdist(*(evenly(tool, 100) for tool in tools))
    total = np.full((101, 101), np.inf)
    total[0, 0] = 0
    for (i, j), distance in np.ndenumerate(distances):  # a diagonal step counts twice
        total[i + 1, j + 1] = distance + min(
            total[i, j] + distance, total[i, j + 1], total[i + 1, j]
        )
    return 1e3 * total[-1, -1] / 200


def trials(robot: str, people: bool, scenes: int) -> Iterator[dict[str, tuple]]:
    """Each solver's (seconds, least distance, path distance) on scenes that one of them solves."""
    cost = [{"feature": name, "weight": weight} for name, weight in COST.items()]
    task = al.make_task({"robot": robot, "reference": {"goal": HOME[robot]}, "cost": cost})
    folders = sorted(PEOPLE.iterdir()) if people else []
    for seed in range(20 * scenes):
        random = np.random.default_rng(seed)
        if people:
            task, poses = demonstrated(robot, folders[seed % len(folders)])
        else:
            poses = random_reach(robot, task.arm, random)
        if not (obstacles := obstruct(task.arm, poses, random, seed % 2 if people else 3)):
            continue
        judge, results = Judge(task.arm, obstacles), {}
        solvers: dict[str, Callable[[], np.ndarray | None]] = {
            "ours": partial(ours, task.with_entries(obstacles=obstacles), poses),
            "RRT-Connect": partial(rrt_connect, task.arm, judge, poses),
        }
        if people:
            solvers["DMP"] = partial(avoiding_dmp, task.arm, judge, poses, obstacles[1])
        for name, solver in solvers.items():
            before = time.process_time()
            way = solver()
            results[name] = (time.process_time() - before, np.nan, np.nan)
            if way is not None:
                strayed = path_distance(task.arm, poses, way) if people else np.nan
                results[name] = (results[name][0], judge.least(way), strayed)
        if any(least > 0 for _, least, _ in results.values()):
            yield results
            if not (scenes := scenes - 1):
                return


def rows(people: bool, scenes: int) -> Iterator[list[object]]:
    """Distances are compared on the scenes that both solved."""
    for robot in HOME:
        results = list(trials(robot, people, scenes))
        own = np.array([result["ours"] for result in results])[:, 2]
        for name in results[0]:
            seconds, least, strayed = np.array([result[name] for result in results]).T
            both = (least > 0) & np.isfinite(own)
            row = [robot, name, int((least > 0).sum()), int((least <= 0).sum())]
            row += [
                f"{1e3 * np.nanmin(least):.1f}",
                f"{np.median(seconds):.2f}",
                f"{seconds.max():.1f}",
            ]
            if people:
                row += [
                    f"{strayed[both].mean():.0f}",
                    f"{own[both].mean() / strayed[both].mean():.2f}",
                ]
            yield row


def main() -> None:
    """Print the tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=100)
    scenes = parser.parse_args().scenes
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore", RuntimeWarning)  # a peer may solve no scene at all
    util.noOutputHandler()
    util.RNG.setSeed(1)
    header = ["arm", "planner", "solved", "in collision", "least gap, mm", "median, s", "worst, s"]
    if PEOPLE.is_dir():
        distances = ["from the path shown, mm", "ours over that"]
        print_table("A cost learned from people", header + distances, rows(True, scenes))
    print_table("An explicit cost", header, rows(False, scenes))


if __name__ == "__main__":
    main()

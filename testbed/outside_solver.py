"""Optimal motions from CasADi and IPOPT. Dynamics, integrators and features are written afresh
here, so that only the URDF's numbers are shared with the estimator."""

import casadi as ca
import numpy as np
from scipy.sparse.linalg import splu

from arm_core.model.motion import Motion
from arm_core.model.task import Task

_AXES = {"X": [1, 0, 0], "Y": [0, 1, 0], "Z": [0, 0, 1]}


def _placements(model, q):
    """Each revolute joint's axis, and its rotation and origin in the world."""
    axes, rotations, origins = [None], [ca.SX.eye(3)], [ca.SX.zeros(3)]
    for i in range(1, model.njoints):
        joint, parent, placed = model.joints[i], model.parents[i], model.jointPlacements[i]
        axis = _AXES.get(joint.shortname()[-1]) or joint.extract().axis
        cross = ca.sparsify(ca.skew(ca.DM(axis)))
        turn = ca.SX.eye(3) + ca.sin(q[i - 1]) * cross + (1 - ca.cos(q[i - 1])) * cross @ cross
        origins.append(origins[parent] + rotations[parent] @ ca.DM(placed.translation))
        rotations.append(rotations[parent] @ ca.sparsify(ca.DM(placed.rotation), 1e-14) @ turn)
        axes.append(rotations[i] @ ca.DM(axis))
    return axes, rotations, origins


def _dynamics(arm):
    """Inverse and forward dynamics of a serial arm, by Newton and Euler in world axes."""
    model, n = arm.model, arm.dof
    q, v, a, u = (ca.SX.sym(name, n) for name in "qvau")
    axes, rotations, origins = _placements(model, q)
    spin, spin_rate, push = ca.SX.zeros(3), ca.SX.zeros(3), ca.SX(-model.gravity.linear)
    loads = []

    def carried(lever):
        return push + ca.cross(spin_rate, lever) + ca.cross(spin, ca.cross(spin, lever))

    for i in range(1, n + 1):
        push = carried(origins[i] - origins[i - 1])
        spin_rate = spin_rate + axes[i] * a[i - 1] + ca.cross(spin, axes[i]) * v[i - 1]
        spin = spin + axes[i] * v[i - 1]
        body, turn = model.inertias[i], rotations[i]
        lever, inertia = turn @ ca.DM(body.lever), turn @ ca.DM(body.inertia) @ turn.T
        force = body.mass * carried(lever)
        moment = inertia @ spin_rate + ca.cross(spin, inertia @ spin)
        loads.append((force, moment + ca.cross(origins[i] + lever, force)))
    forces, moments = ([sum(load[k] for load in loads[i:]) for i in range(n)] for k in (0, 1))
    torque = ca.vertcat(*(
        ca.dot(axis, moment - ca.cross(origin, force))
        for axis, origin, force, moment in zip(axes[1:], origins[1:], forces, moments, strict=True)
    ))  # fmt: skip
    torque += arm.damping * v + arm.dry_friction * ca.tanh(v / arm.friction_velocity)
    acceleration = ca.solve(ca.jacobian(torque, a), u - ca.substitute(torque, a, ca.SX.zeros(n)))
    return (
        ca.Function("inverse", [q, v, a], [torque]),
        ca.Function("forward", [q, v, u], [acceleration], {"cse": True}),
    )


def _frame(arm, name, q, v):
    frame = arm.model.frames[arm.model.getFrameId(name)]
    angles = ca.SX.sym("angles", arm.dof)
    _, rotations, origins = _placements(arm.model, angles)
    at = origins[frame.parentJoint] + rotations[frame.parentJoint] @ frame.placement.translation
    return ca.substitute(ca.horzcat(at, ca.jtimes(at, angles, v)), angles, q)


def _stage(task, extra):
    """The rate of [q, v] and the features, given [q, v], u and the reference's [q, v, a]."""
    arm, n = task.arm, task.arm.dof
    inverse, forward = _dynamics(arm)
    q, v, u, q_d, v_d, a_d = (ca.SX.sym(name, n) for name in ("q", "v", "u", "qd", "vd", "ad"))
    a = forward(q, v, u)
    residuals = {
        "torque": u,
        "torque_error": u - inverse(q_d, v_d, a_d),
        "position": q - q_d,
        "velocity": v - v_d,
        "acceleration": a - a_d,
        "power": u * v,
        **{name: formula(q, v, u) for name, formula in extra.items()},
    }
    features = []
    for term in task.cost.terms:
        if frame := term.feature.frame:
            both = _frame(arm, frame, q, v) - _frame(arm, frame, q_d, v_d)
            residuals.update(frame_position=both[:, 0], frame_velocity=both[:, 1])
        squares = residuals[term.feature.name] ** 2
        features.append(ca.sum1(squares) if term.shared else squares)
    inputs = [ca.vertcat(q, v), u, ca.vertcat(q_d, v_d, a_d)]
    return ca.Function("stage", inputs, [ca.vertcat(v, a), ca.vertcat(*features)])


def _step(task, h, extra):
    n, stage = task.arm.dof, _stage(task, extra)
    x, u, targets = ca.MX.sym("x", 2 * n), ca.MX.sym("u", n), ca.MX.sym("targets", 3 * n, 3)
    k1, features = stage(x, u, targets[:, 0])
    following = x + h * k1
    if task.integrator == "semi_implicit_euler":
        following += ca.vertcat(h * h * k1[n:], np.zeros(n))
    if task.integrator == "rk4":
        k2, f2 = stage(x + h / 2 * k1, u, targets[:, 1])
        k3, f3 = stage(x + h / 2 * k2, u, targets[:, 1])
        k4, f4 = stage(x + h * k3, u, targets[:, 2])
        following = x + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        features = (features + 2 * f2 + 2 * f3 + f4) / 6
    return ca.Function("step", [x, u, targets], [following, features]).expand()


class Problem:
    """A task's optimal control problem over `length` steps, with no cost on the last state.

    Args:
        extra: Residuals of further features by name, as CasADi functions of (q, v, u).
    """

    def __init__(self, task: Task, length, step, extra=None):
        n = task.arm.dof
        self.task, self.step, self.time = task, step, step * np.arange(length + 1)
        self.z = z = ca.MX.sym("z", 3 * n, length + 1)
        self.targets = ca.MX.sym("targets", 3 * n, 3 * length)
        steps = _step(task, step, extra or {}).map(length)
        following, features = steps(z[: 2 * n, :-1], z[2 * n :, :-1], self.targets)
        self.features, self.defects = ca.sum2(features), ca.vec(following - z[: 2 * n, 1:])
        cost = ca.dot(task.cost.weights, self.features)
        problem = {"x": ca.vec(z), "p": ca.vec(self.targets), "f": cost, "g": self.defects}
        settings = {"print_level": 0, "sb": "yes", "tol": 1e-12, "bound_relax_factor": 0}
        self.solver = ca.nlpsol("solver", "ipopt", problem, {"print_time": 0, "ipopt": settings})

    def solve(self, start, reference, limit=np.inf, rest=False) -> tuple[Motion, dict]:
        """The optimum from rest at `start` with torques within ±`limit`, and IPOPT's answer."""
        arm, time = self.task.arm, self.time
        high = np.full((len(time), 3, arm.dof), np.inf)
        high[:, 2] = limit
        low, guess = -high, np.zeros_like(high)
        low[0, :2] = high[0, :2] = start, np.zeros(arm.dof)
        low[-1, 2] = high[-1, 2] = 0
        if rest:  # at the end too
            low[-1, 1] = high[-1, 1] = 0
        path = reference.at(time)[0]
        guess[:, 0] = path + np.outer(np.exp(-2 * time), start - path[0])
        guess[:, 2] = [arm.gravity(pose) for pose in guess[:, 0]]
        given = np.hstack(reference.at((time[:-1, None] + [0, self.step / 2, self.step]).ravel()))
        bounds = {"lbx": low.ravel(), "ubx": high.ravel(), "lbg": 0, "ubg": 0}
        found = self.solver(x0=guess.ravel(), p=given.ravel(), **bounds)
        if not self.solver.stats()["success"]:
            raise RuntimeError(f"IPOPT ended with {self.solver.stats()['return_status']}")
        q, v, u = np.hsplit(np.array(found["x"]).reshape(len(time), -1), 3)
        u[-1] = np.nan
        return Motion(time, q, v, u), {**found, "targets": given.T}

    def sensitivities(self, answer):
        """∂[q, v, u]/∂[first state, last costate, weights] at an optimum, (rows, 3n, 4n + r)."""
        z, n = self.z, self.task.arm.dof
        multipliers = ca.MX.sym("multipliers", self.defects.numel() + 3 * n)
        given = ca.MX.sym("given", 4 * n + self.features.numel())
        equations = ca.vertcat(self.defects, z[: 2 * n, 0] - given[: 2 * n], z[2 * n :, -1])
        cost = ca.dot(given[4 * n :], self.features) + ca.dot(given[2 * n : 4 * n], z[: 2 * n, -1])
        slope = ca.gradient(cost + ca.dot(multipliers, equations), z)
        conditions = ca.vertcat(ca.vec(slope), equations)
        unknowns = ca.vertcat(ca.vec(z), multipliers)
        jacobians = [ca.jacobian(conditions, unknowns), ca.jacobian(conditions, given)]
        by_unknown, by_given = ca.Function("slopes", [unknowns, given, self.targets], jacobians)(
            ca.vertcat(answer["x"], answer["lam_g"], np.zeros(3 * n)),
            np.concatenate([np.zeros(4 * n), self.task.cost.weights]),
            answer["targets"],
        )
        slopes = -splu(by_unknown.sparse()).solve(by_given.full())
        return slopes[: z.numel()].reshape(len(self.time), 3 * n, -1)


def solve(task: Task, starts, length, step, limit=np.inf, extra=None) -> list[Motion]:
    """The optimal motion from rest at each of `starts`. See `Problem`."""
    problem = Problem(task, length, step, extra)
    return [
        problem.solve(start, task.references[index if task.goal_per_motion else 0], limit)[0]
        for index, start in enumerate(np.array(starts, dtype=float))
    ]

"""Policy iteration on model rollouts, from small errors outwards."""

import numpy as np
from tqdm import tqdm

from adp_controller.rollout.costates import improvements
from adp_controller.rollout.fitting import Fit
from adp_controller.rollout.policy import Decision
from adp_controller.rollout.rehearsal import Rehearsal
from adp_controller.rollout.sampling import WIDEST, Starts, draw_starts, working_range
from adp_controller.rollout.simulation import Step, simulate, value
from arm_model.arrays import Array

RADII = (0.2, 0.35, 0.5, 0.65, 0.8, 0.95, 1.1, *[WIDEST] * 4)
ROLLOUTS = 160
SHARES = (1.0, 0.5, 0.2)
STRIDE = 3
POWER = 1.0
OUTLIER = 5


def train(rehearsal: Rehearsal, random: np.random.Generator, progress: tqdm) -> Array:
    """The trained weights. A round's step is taken only if it lowers that round's cost."""
    policy = rehearsal.policy
    box = working_range(policy.design.arm, rehearsal.reference)
    fit = Fit(policy)
    for radius in RADII:
        sizes = radius * random.uniform(0.1, 1.8, (ROLLOUTS, 1)).clip(max=1)
        starts = draw_starts(random, policy.schedule.knots, sizes * box)
        steps, to_go = _roll_out(rehearsal, starts)
        fit.forget()
        _learn(fit, rehearsal, starts, steps, to_go)
        old, new = rehearsal.policy.weights, fit.weights()
        for share in SHARES:
            candidate = rehearsal.with_weights(old + share * (new - old))
            gain = np.log(_roll_out(candidate, starts)[1][0] / to_go[0]).mean()
            if gain < 0:
                rehearsal = candidate
                break
        if progress is None:
            print(radius, share, gain)
        else:
            progress.update()
    return rehearsal.policy.weights


def _roll_out(rehearsal: Rehearsal, starts: Starts) -> tuple[list[Step], Array]:
    """The steps, and the cost to go from each, (steps, N)."""
    policy = rehearsal.policy
    steps = list(simulate(policy, rehearsal.reference, starts, rehearsal.steps))
    final = steps[-1].path[2, :, : starts.error.shape[1]]
    rest = value(policy, starts.time + len(steps) * policy.design.tick, final)
    return steps, rest + np.cumsum([step.cost for step in steps[::-1]], axis=0)[::-1]


def _learn(fit: Fit, rehearsal: Rehearsal, starts: Starts, steps: list[Step], to_go: Array) -> None:
    """Weigh each sample against its own cost, and trust it less if it is far from optimal."""
    end = starts.time + len(steps) * rehearsal.policy.design.tick
    found = list(improvements(rehearsal.policy, steps, end))[::-1]
    saving = np.cumsum([row[1] for row in found[::-1]], axis=0)[::-1] / to_go
    kept = np.unique((0.8 * len(steps) * np.linspace(0, 1, 20) ** 1.5).astype(int))
    scale = to_go[kept] + 1e-3 * np.median(to_go[0])
    importance = (scale / np.median(to_go[0])) ** (1 - POWER) / scale
    importance /= 1 + saving[kept] / (OUTLIER * np.median(saving[0]) + 1e-12)
    decision = Decision(*map(np.concatenate, zip(*(steps[i].decision for i in kept), strict=True)))
    fit.add(decision, np.concatenate([found[i][0] for i in kept]), importance.ravel())

"""The estimator's error and coverage beside the baselines and the Cramér-Rao bound."""

import numpy as np

from arm_core.task_file import make_task
from arm_learning.report.words import overall_error
from benchmarks.common import print_table
from ioc_agents.segments import make_segments
from testbed import estimation_baselines as baselines
from testbed import estimation_cases as cases
from testbed.outside_solver import Problem

NOISE = 1e-3
SEEDS = 100
BILEVEL_SEEDS = 20
MEASURED = {
    "everything": cases.CHANNELS,
    "positions, torques": ("position", "effort"),
    "positions": ("position",),
}
ARMS = {
    "two_link": (cases.TWO_LINK, cases.TWO_LINK_STARTS, 60, 0.05),
    "ur5": (cases.UR5, cases.UR5_STARTS, 40, 0.04),
}
BASELINES = {
    "Inverse KKT": baselines.inverse_kkt,
    "Recovery matrix": baselines.recovery_matrix,
    "Projected KKT": baselines.projected_kkt,
    "Bilevel": baselines.bilevel,
}


class Bound:
    """The best that an unbiased estimator can do, from CasADi's derivatives alone."""

    def __init__(self, task, sensitivities, channels):
        n, self.true = task.arm.dof, task.cost.weights
        columns = np.repeat([name in channels for name in cases.CHANNELS], n)
        self.seen = np.tile(columns, (len(sensitivities[0]), 1))
        self.seen[-1, 2 * n :] = False
        effects = []
        for slopes in sensitivities:
            ends, by_weight = np.hsplit(slopes[self.seen], [4 * n])
            ends = ends / np.linalg.norm(ends, axis=0).clip(1e-12)
            effects.append(by_weight - ends @ np.linalg.lstsq(ends, by_weight, rcond=1e-10)[0])
        # From the noise to the error, which lies across the true weights.
        across = np.linalg.svd(self.true[None])[2][1:].T
        self.gain = across @ np.linalg.pinv(np.vstack(effects) @ across) / np.linalg.norm(self.true)

    def expected(self, noise):
        """The Cramér-Rao bound on the RMS error."""
        return noise * float(np.linalg.norm(self.gain))

    def attained(self, exact, observed):
        """The error of an estimator at that bound, on these very draws of the noise."""
        draws = [(_table(b) - _table(a))[self.seen] for a, b in zip(exact, observed, strict=True)]
        return float(np.linalg.norm(self.gain @ np.concatenate(draws)))


def _table(motion):
    columns = (getattr(motion, name) for name in cases.CHANNELS)
    return np.hstack([0 * motion.position if column is None else column for column in columns])


def demonstrate(entries, starts, length, step):
    """The task, IPOPT's optimal motions, and their sensitivities."""
    task = make_task(entries)
    problem = Problem(task, length, step)
    motions, answers = zip(
        *(problem.solve(np.array(s), task.reference) for s in starts), strict=True
    )
    return task, list(motions), [problem.sensitivities(answer) for answer in answers]


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def compare(task, motions, sensitivities, channels):
    """One row of each table."""
    true, bound = cases.truth(task), Bound(task, sensitivities, channels)
    draws = [cases.observe(motions, seed, NOISE, channels) for seed in range(SEEDS)]
    results = [cases.learn(task, draw) for draw in draws]
    ours = rms([overall_error(result.weights, true) for result in results])
    segments = [make_segments(task, draw) for draw in draws]
    theirs = []
    for method in BASELINES.values():
        chosen = segments[: BILEVEL_SEEDS if method is baselines.bilevel else SEEDS]
        theirs.append(rms([overall_error(method(task, parts), true) for parts in chosen]))
    quality = (
        f"{ours / bound.expected(NOISE):.2f}",
        f"{ours / rms([bound.attained(motions, draw) for draw in draws]):.2f}",
        f"{ours / theirs[0]:.3f}",
        f"{np.mean([cases.covered(result, true) for result in results]):.1%}",
        f"{rms([np.abs(result.weights / true - 1).max() for result in results]):.2%}",
        sum(result.status == "identified" for result in results),
    )
    return [f"{value:.1e}" for value in (*theirs, ours, bound.expected(NOISE))], quality


def main():
    rows = {}
    for arm, case in ARMS.items():
        demonstrated = demonstrate(*case)
        for name, channels in MEASURED.items():
            rows[arm, name] = compare(*demonstrated, channels)
    print_table(
        "RMS error of the weights",
        ("Arm", "Measured", *BASELINES, "Maximum likelihood", "Cramér-Rao bound"),
        [(*key, *errors) for key, (errors, _) in rows.items()],
    )
    header = ("Over the bound", "Over the bound, same draws", "Over inverse KKT", "Coverage")
    print_table(
        "Maximum likelihood",
        ("Arm", "Measured", *header, "Worst weight", f"Identified of {SEEDS}"),
        [(*key, *quality) for key, (_, quality) in rows.items()],
    )


if __name__ == "__main__":
    main()

"""Learning from people: prediction beside DMP and ProMP, alignment, finding, and speed.

    python -m benchmarks.people [--data FOLDER] [prediction] [alignment] [finding] [speed]

FOLDER holds FAMILY/TASK/, each with task.yaml and a CSV file for each demonstration.
"""

import argparse
import logging
import time
import tracemalloc
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from unittest.mock import patch

import numpy as np
from movement_primitives.dmp import DMP
from movement_primitives.promp import ProMP
from scipy.stats import gmean

import arm_learning as al
from arm_core.arrays import Array
from benchmarks.common import print_table
from benchmarks.people_peers import PHASES, SPLITS, USUAL_DMP, peer_errors, splits
from ioc_agents.people import Demonstration, estimator, fit, prepare
from ioc_agents.people.alignment import FINE
from testbed.people import at_phases, hesitant, load, path_error, reach, session

DATA = Path(__file__).parents[2] / "shared/data/people"
Families = dict[str, list[tuple[al.Task, list[al.Motion]]]]
Rows = Iterator[Sequence[object]]


def _ours(task: al.Task, motions: list[al.Motion], curves: Array, kind: str) -> tuple[float, float]:
    """The RMS joint error and the band's coverage, averaged over the predicted demonstrations."""
    errors, inside = [], []
    for shown, hidden in splits(curves, kind):
        primitive = al.learn(task, [motions[i] for i in shown]).fit.primitive
        for curve in curves[hidden]:
            predicted = primitive.predict(curve[0], curve[-1], PHASES)
            errors.append(np.sqrt(np.mean((predicted.position - curve) ** 2)))
            if predicted.lower is not None:
                inside.append(
                    np.mean(((predicted.lower <= curve) & (curve <= predicted.upper))[1:-1])
                )
    return float(np.mean(errors)), float(np.mean(inside))


def prediction(families: Families) -> None:
    """Our error over each peer's. A peer's setting is the best for that family and that split."""

    def rows() -> Rows:
        for kind in SPLITS:
            table = []
            for family, tasks in families.items():
                ours, theirs = [], defaultdict(list)
                for task, motions in tasks:
                    curves = np.array([at_phases(motion, PHASES) for motion in motions])
                    ours.append(_ours(task, motions, curves, kind))
                    for name, error in peer_errors(curves, kind).items():
                        theirs[name].append(error)
                errors, coverage = np.transpose(ours)
                peers = {name: gmean(values) for name, values in theirs.items()}
                dmp, promp = (min(e for n, e in peers.items() if n[0] == k) for k in "DP")
                ratios = gmean(errors) / np.array([peers["mean"], peers[USUAL_DMP], dmp, promp])
                table.append([*ratios, ratios[2:].max(), coverage.mean()])
                yield kind, family, *np.round(table[-1], 2)
            *means, _ = gmean(table)
            yield kind, "**all**", *np.round([*means, np.mean(table, axis=0)[-1]], 3)

    header = "Mean", "Usual DMP", "Best DMP", "Best ProMP", "Best of both", "Band covers"
    print_table("Held-out error over that of", ("Split", "Family", *header), rows())


def alignment(families: Families) -> None:
    """Path errors after pauses and changes of speed, against a demonstration that was left out."""

    def errors(task: al.Task, motions: list[al.Motion], left: int) -> list[float]:
        others, hidden = motions[:left] + motions[left + 1 :], at_phases(motions[left], FINE)
        random = np.random.default_rng(left)
        changed = [hesitant(motion, random) for motion in others]
        unmarked = [
            Demonstration(i, m.time, m.position, np.zeros((0, 2), int))
            for i, m in enumerate(changed)
        ]
        # Without warps, grouping and fumbles stay as they are.
        with patch.object(estimator, "warp", lambda curve, template: FINE):
            fits = [fit(task.arm, unmarked)]
            fits.append(fit(task.arm, [prepare(m, i) for i, m in enumerate(changed)]))
        fits += [al.learn(task, shown).fit for shown in (changed, others)]
        paths = [f.primitive.predict(hidden[0], hidden[-1], FINE).position for f in fits]
        return [path_error(path, hidden) for path in paths]

    def rows() -> Rows:
        table = []
        for family, tasks in families.items():
            each = [np.mean([errors(t, m, k) for k in range(0, len(m), 2)], 0) for t, m in tasks]
            table.append(1e3 * gmean(each))
            yield family, *table[-1].round(1)
        yield "**all**", *gmean(table).round(1)

    header = "Family", "Not aligned", "Pauses taken out", "Aligned", "Aligned, as recorded"
    print_table("Path error (DTW) in mrad", header, rows())


def finding(families: Families) -> None:
    """All of a task's demonstrations in one recording, with rests and the moves back."""
    cases = {
        "100 Hz, no pauses": (0, 100, 1e-4, False),
        "10 Hz, two pauses each": (2, 10, 1e-4, False),
        "1 kHz, 1 mrad of noise, two pauses each, retraced": (2, 1000, 1e-3, True),
    }

    def rows() -> Rows:
        for name, (pauses, rate, noise, retrace) in cases.items():
            counts = np.zeros(3, int)
            for seed, (task, motions) in enumerate(t for ts in families.values() for t in ts):
                random = np.random.default_rng(seed)
                changed = [hesitant(motion, random, pauses) for motion in motions]
                recording, spans = session(changed, random, rate, noise, retrace)
                result = al.learn(task, [recording])
                width, right = np.linalg.norm(np.ptp(recording.position, axis=0)), set()
                for found in (result.demonstrations[i] for i in result.fit.used):
                    k = int(np.abs(spans.mean(axis=1) - found.time.mean()).argmin())
                    misses = found.position[[0, -1]] - motions[k].position[[0, -1]]
                    right |= {k} if np.linalg.norm(misses, axis=1).max() < 0.1 * width else set()
                counts += len(motions), len(right), len(result.fit.used) - len(right)
            yield name, *counts

    print_table("Finding", ("Recording", "Shown", "Used, ends within 10%", "Others used"), rows())


def speed(families: Families) -> None:
    """CPU time and peak memory on seven joints, 3 s at 100 Hz each."""
    task, random = al.make_task({"robot": "panda"}), np.random.default_rng(0)
    start, goal = np.array([[0, -0.5, 0, -2, 0, 1.5, 0.5], [0.8, 0.2, 0.3, -1.6, 0.3, 2, 1]])
    motions = [
        reach(*random.normal([start, goal], 0.03), 3, random.normal(0.2, 0.02, (3, 7)))
        for _ in range(1000)
    ]

    def measured(work: Callable[[], object]) -> tuple[float, float]:
        before = time.process_time()
        work()
        seconds = time.process_time() - before
        tracemalloc.start()
        work()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return round(seconds, 3), round(peak / 1e6, 1)

    def rows() -> Rows:
        learned = al.learn(task, motions[:10]).learned_task
        al.plan(learned, start)
        yield "plan", *measured(lambda: al.plan(learned, start + 0.05, goal=goal - 0.05))
        curves, phases = [at_phases(motion, PHASES) for motion in motions[:10]], [PHASES] * 10
        mean = np.mean(curves, axis=0)
        yield "DMP.imitate, the mean of 10", *measured(lambda: DMP(7).imitate(PHASES, mean))
        yield "ProMP.imitate, 10", *measured(lambda: ProMP(7).imitate(phases, curves, n_iter=50))
        for count in (10, 100, 1000):
            some, whole = motions[:count], session(motions[:count], random)[0]
            yield f"learn {count}, one by one", *measured(lambda m=some: al.learn(task, m))
            yield f"learn {count}, in one recording", *measured(lambda m=whole: al.learn(task, [m]))

    print_table("Speed", ("Job", "CPU seconds", "Peak MB"), rows())


def main() -> None:
    """Run the parts that are named, or all."""
    parts = {part.__name__: part for part in (prediction, alignment, finding, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    families: Families = defaultdict(list)
    for file in sorted(arguments.data.glob("*/*/task.yaml")):
        families[file.parts[-3]].append(load(file.parent))
    for name in arguments.parts or (parts if families else ["speed"]):
        parts[name](families)


if __name__ == "__main__":
    main()

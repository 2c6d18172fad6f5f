"""Whether intervals hold on arms and sensors that differ from the task's model."""

import argparse
import logging
import tempfile
import time

import numpy as np

from benchmarks.common import print_table
from testbed import estimation_cases as cases
from testbed.wrong_models import CASES, ERRORS, RealArm, positions_alone

KINDS = {**{error: [error] for error in ERRORS}, "all": ERRORS, "all, identified": ERRORS}
# Each kind has seeds of its own, so that no two share their starts and noise. The last is the
# floor that the sensors' noise sets for the one before, and so shares them.
FIRST_SEEDS = {kind: 1000 * number for number, kind in enumerate(KINDS, 1)}
KINDS["all, known"], FIRST_SEEDS["all, known"] = ERRORS, FIRST_SEEDS["all, identified"]
UNSEEN_BY_POSITIONS = ("offsets", "filters")


def runs(robot, kind, seed):
    """By what was measured: the estimate, the true weights and the CPU seconds."""
    real = RealArm(robot, KINDS[kind], seed)
    motions, task, found = real.demonstrations(), real.nominal, {}
    folder = tempfile.TemporaryDirectory()
    if kind.endswith("identified"):
        task = real.identified_task(folder.name)
    elif kind.endswith("known"):
        task = real.known_task(folder.name)
    for measured, given in (("everything", motions), ("positions", positions_alone(motions))):
        if measured == "everything" or kind not in UNSEEN_BY_POSITIONS:
            started = time.process_time()
            result = cases.learn(task, given)
            found[measured] = result, cases.truth(task), time.process_time() - started
    return found


def figures(results):
    believed = [(result, true) for result, true, _ in results if result.status == "identified"]
    poor = sum(result.status == "poor_fit" for result, _, _ in results)
    counts = (len(results), len(believed), poor)
    seconds = f"{np.median([taken for _, _, taken in results]):.1f}"
    if not believed:
        return *counts, "", "", "", "", seconds
    misses = np.array([cases.half_widths_off(result, true) for result, true in believed])
    worst = [np.abs(result.weights / true - 1).max() for result, true in believed]
    widths = [np.max(np.diff(result.intervals)[:, 0] / true) / 2 for result, true in believed]
    quality = (f"{np.mean(misses <= 1):.1%}", f"{misses.max():.2f}", f"{np.median(worst):.1%}")
    return *counts, *quality, f"±{np.median(widths):.1%}", seconds


def rows(robots, kinds, seeds):
    for robot in robots:
        for kind in kinds:
            found = [runs(robot, kind, FIRST_SEEDS[kind] + seed) for seed in range(seeds)]
            for measured in found[0]:
                yield robot, kind, measured, *figures([each[measured] for each in found])


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--robots", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    options = parser.parse_args(arguments)
    logging.disable(logging.WARNING)
    header = ("Arm", "Error", "Measured", "Seeds", "Identified", "Poor fit", "Coverage")
    header += ("Farthest, half-widths", "Worst weight", "Widest interval", "Seconds")
    print_table("A wrong model", header, rows(options.robots, options.kinds, options.seeds))


if __name__ == "__main__":
    main(None)

"""Whether intervals hold when the demonstrator is the default controller, only nearly optimal."""

import logging

import numpy as np

from adp_controller.controller import Controller
from arm_learning.results.words import overall_error
from benchmarks.common import print_table
from testbed import estimation_cases as cases
from testbed.estimation_cases import returns, tracking_task

ARMS = ("two_link", "two_link_horizontal")
ERRORS = (0.02, 0.05, 0.2, 0.6)
SEEDS = 8


def rows():
    for robot in ARMS:
        task = tracking_task(robot)
        controller, true = Controller(task), cases.truth(task)
        for size in ERRORS:
            results = [cases.learn(task, returns(controller, size, seed)) for seed in range(SEEDS)]
            believed = [result for result in results if result.status == "identified"]
            coverage = [cases.covered(result, true) for result in believed]
            widths = [np.max(np.diff(result.intervals)[:, 0] / true) / 2 for result in believed]
            yield (
                robot,
                size,
                f"{np.median([overall_error(result.weights, true) for result in results]):.2%}",
                f"{np.median([np.abs(r.weights / true - 1).max() for r in results]):.1%}",
                len(believed),
                sum(result.status == "poor_fit" for result in results),
                f"{np.mean(coverage):.0%}" if believed else "",
                f"±{np.median(widths):.0%}" if believed else "",
            )


def main():
    logging.disable(logging.WARNING)
    header = ("Arm", "Error at the start", "Median error", "Worst weight", "Identified", "Poor fit")
    print_table(
        f"The default controller, {SEEDS} seeds", (*header, "Coverage", "Widest interval"), rows()
    )


if __name__ == "__main__":
    main()

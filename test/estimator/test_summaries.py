"""The two halves give the central answer, however segments are shared out and timed."""

import numpy as np
import pytest

from ioc_agents.estimator import MAX_PASSES, LocalFit, combine, estimate, row_width
from ioc_agents.segments import make_segments
from testbed.estimation_cases import observe


@pytest.fixture(scope="module")
def segments(task, motions):
    return make_segments(task, observe(motions, 0))


def test_no_rows_determine_nothing(task):
    assert combine(task, LocalFit(task, []).summarise()).status == "unidentifiable"


def test_the_first_summary_settles_exact_data_and_no_other(task, motions, segments):
    exact = combine(task, LocalFit(task, make_segments(task, motions)).summarise())
    noisy = combine(task, LocalFit(task, segments).summarise())
    assert (exact.status, exact.settled) == ("identified", True)
    assert (noisy.status, noisy.settled) == ("unidentifiable", False)


@pytest.mark.parametrize("seed", range(3))
def test_stale_rows_converge_to_the_central_answer(task, segments, seed):
    fits = [LocalFit(task, [segment]) for segment in segments]
    rows = np.vstack([fit.summarise() for fit in fits])
    assert rows.shape == (4, row_width(task))
    for speaker in np.random.default_rng(seed).integers(0, 4, 200):
        result = combine(task, rows)
        if result.settled:
            break
        rows[speaker] = fits[speaker].summarise(result.point)
    assert result.settled
    assert result.weights == pytest.approx(estimate(task, segments).weights, rel=1e-6)


def test_a_repeated_summary_forgets_where_it_came_from(task, segments):
    point, results = task.cost.weights, []
    for earlier in (point, point * [2, 1, 0.5, 1, 3]):
        fit = LocalFit(task, segments[:1])
        rows = [fit.summarise(at) for at in (earlier, *[point] * 6)]
        results.append(combine(task, rows[-1]))
    assert results[0].intervals == pytest.approx(results[1].intervals, rel=1e-8)


def test_a_fit_that_is_still_moving_when_its_passes_end_is_not_believed(task, segments):
    found = estimate(task, segments)
    aside, other = found.weights + [[0.2], [-0.2]] * (found.intervals[:, 1] - found.weights)
    fit, statuses = LocalFit(task, segments), []
    for turn in range(MAX_PASSES):
        statuses.append(combine(task, fit.summarise(aside if turn % 2 else other)).status)
    assert statuses[-2:] == ["identified", "poor_fit"]


def test_the_tasks_weights_play_no_part(task, segments):
    misleading = task.with_weights(np.array([5.0, 0, 1, 100, 2]))
    assert np.array_equal(estimate(task, segments).weights, estimate(misleading, segments).weights)

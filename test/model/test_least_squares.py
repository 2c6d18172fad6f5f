"""The shared least-squares solvers, against SciPy's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import lsq_linear

from arm_core.least_squares import solve_above, triangular_factor


@given(st.integers(0, 40), st.integers(1, 20), st.integers(0, 99))
def test_a_factor_states_the_same_problem(rows, columns, seed):
    matrix = np.random.default_rng(seed).normal(size=(rows, columns))
    factor = triangular_factor(matrix)
    assert factor.shape == (min(rows, columns), columns) and not np.tril(factor, -1).any()
    assert factor.T @ factor == pytest.approx(matrix.T @ matrix, abs=1e-11)


@given(st.lists(st.booleans(), min_size=1, max_size=12), st.integers(0, 99))
def test_the_best_solution_above_its_bounds(bounded, seed):
    random = np.random.default_rng(seed)
    equations = random.normal(size=(len(bounded) + 5, len(bounded) + 1))
    lowest = np.where(bounded, random.normal(size=len(bounded)), -np.inf)
    wanted = lsq_linear(equations[:, :-1], -equations[:, -1], (lowest, np.inf), "bvls", 1e-14).x
    assert solve_above(equations, lowest) == pytest.approx(wanted, abs=1e-8)

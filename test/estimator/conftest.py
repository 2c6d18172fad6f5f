"""Optimal motions from the outside solver."""

import pytest

from testbed import estimation_cases as cases


@pytest.fixture(scope="session")
def solve():
    pytest.importorskip("casadi")
    from testbed.outside_solver import solve

    return solve


@pytest.fixture(scope="session")
def task():
    return cases.two_link()


@pytest.fixture(scope="session")
def motions(solve, task):
    return solve(task, cases.TWO_LINK_STARTS, 60, 0.05)

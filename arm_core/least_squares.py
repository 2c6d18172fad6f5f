"""Linear least squares on equations (m, k + 1), whose product with [x, 1] is to be small."""

import numpy as np
from scipy.linalg.lapack import dgeqrt

from arm_core.arrays import Array


def triangular_factor(matrix: Array) -> Array:
    """The R of a QR decomposition: the same least-squares problem in no more rows than columns."""
    if not (size := min(matrix.shape)):
        return matrix[:0]
    return np.triu(dgeqrt(min(size, 16), matrix)[0][:size])  # on tall ones, twice numpy's speed


def solve_above(equations: Array, lowest: Array) -> Array:
    """The best x that is nowhere below `lowest`, (k,), which is −∞ for an entry that is free."""
    from scipy.optimize import nnls

    bounded = np.isfinite(lowest)
    order, free = np.argsort(bounded, kind="stable"), np.count_nonzero(~bounded)
    factor = triangular_factor(equations[:, [*order, -1]])[: len(lowest)]
    if not np.isfinite(factor).all():
        raise FloatingPointError("the equations are not finite")
    x, corner = np.array(lowest, float), factor[free:, free:-1]
    if bounded.any():
        right = -factor[free:, -1] - corner @ x[bounded]
        x[bounded] += nnls(corner, right, maxiter=30 * len(corner))[0]
    right = -factor[:free, free:] @ np.append(x[bounded], 1.0)
    x[~bounded] = np.linalg.solve(factor[:free, :free], right)
    return x

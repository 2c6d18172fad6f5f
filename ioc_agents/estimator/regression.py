"""Fit a linear family of extremals to a segment's channels, and eliminate its own unknowns."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dgeqrt, dtrtri

from arm_core.arrays import Array
from ioc_agents.estimator.noise import Channels, Residuals

_RIDGE = 1e-7  # keeps boundary values that have no effect at all in place


@dataclass(frozen=True, eq=False)
class Regression:
    """The fit of k local unknowns, with p shared ones left open.

    Attributes:
        response: (k, p + 1); the best local unknowns are response @ [shared unknowns, 1].
        variances: (k,), theirs when the shared ones are known.
        factor: (p + 1, p + 1) triangular; χ² = ‖factor @ [shared unknowns, 1]‖².
        noise: The level by which each measured channel was whitened.
    """

    response: Array
    variances: Array
    factor: Array
    noise: Array
    residuals: Residuals


def regress(
    channels: Channels, misses: Array, prior: Array, local: int, noise: Array
) -> Regression:
    """Minimise the whitened misses @ [local unknowns, shared unknowns, 1].

    Args:
        misses: (measured channels, rows, k + p + 1). It is overwritten.
        prior: Further equations, already whitened, for local unknowns that no channel shows.
        local: k.
        noise: The levels to start from.
    """
    misses[~channels.present] = 0.0
    modes, offset = misses[:, :, :local], misses[:, :, -1]
    noise, residuals = channels.weigh(modes, offset, prior[:, :local], noise)
    misses /= noise[:, None, None]

    count, width = offset.size, misses.shape[2]
    stack = np.zeros((count + len(prior) + width, width), order="F")
    stack[:count], stack[count:-width] = misses.reshape(count, width), prior
    own = stack[:, :local]
    own[-local:] = np.diag(_RIDGE * np.sqrt(np.einsum("ij,ij->j", own, own)) + 1e-100)
    triangle = np.triu(dgeqrt(min(width, 16), stack, overwrite_a=True)[0][:width])
    root = dtrtri(triangle[:local, :local])[0]
    response = -root @ triangle[:local, local:]
    return Regression(response, np.sum(root**2, axis=1), triangle[local:, local:], noise, residuals)

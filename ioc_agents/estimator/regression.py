"""Fit a linear family of extremals to a segment's channels, each with a noise level of its own."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dgeqrt, dtrtri

from arm_model.arrays import Array
from ioc_agents.saturation import Mask

_RIDGE = 1e-7  # keeps boundary values that have no effect at all in place
_NOISE_UPDATES = 2
_BLOCK = 4  # residuals are slow as far as they survive averaging over this many rows


@dataclass(frozen=True, eq=False)
class Regression:
    """The fit of k local unknowns, with p shared ones left open.

    Attributes:
        response: (k, p + 1); the best local unknowns are response @ [shared unknowns, 1].
        variances: (k,), theirs when the shared ones are known.
        factor: (p + 1, p + 1) triangular; χ² = ‖factor @ [shared unknowns, 1]‖².
        noise: (channels,).
        squares: (channels,), the sums of squared residuals.
        freedom, slow_freedom, slow_excess: See `summary.layout`.
    """

    response: Array
    variances: Array
    factor: Array
    noise: Array
    squares: Array
    freedom: float
    slow_freedom: float
    slow_excess: float


class Channels:
    """The 3n columns of a segment.

    Args:
        present: (channels, rows), whether each value was measured.
        size: (channels,), how much each channel's kind of signal varies.
        guess: (channels,), a rough noise level.
        least: (channels,), the noise that rounding alone gives.
    """

    def __init__(self, present: Mask, size: Array, guess: Array, least: Array) -> None:
        self.measured = present.any(axis=1)
        self.present = present[self.measured]
        self.size, self.least = size[self.measured], least[self.measured]
        self.counts = self.present.sum(axis=1)
        self.guess = self._bounded(guess[self.measured])
        whole = present.shape[1] // _BLOCK
        blocks = self.present[:, : whole * _BLOCK].reshape(len(self.present), whole, 1, _BLOCK)
        self._blocks = blocks / np.sqrt(np.maximum(blocks.sum(axis=3, keepdims=True), 1))

    def fit(self, misses: Array, prior: Array, local: int, noise: Array) -> Regression:
        """Minimise the whitened misses @ [local unknowns, shared unknowns, 1].

        Args:
            misses: (measured channels, rows, k + p + 1). It is overwritten.
            prior: Further equations, already whitened, for local unknowns that no channel shows.
            local: k.
            noise: The levels to start from.
        """
        misses[~self.present] = 0.0
        noise, leverage = self._estimate_noise(misses, prior[:, :local], noise)
        misses /= noise[:, None, None]
        triangle = _triangle(misses.reshape(-1, misses.shape[2]), prior, local)
        root = dtrtri(triangle[:local, :local])[0]
        response = -root @ triangle[:local, local:]
        residuals = misses[:, :, -1] + misses[:, :, :local] @ response[:, -1]

        freedom = max(self.counts.sum() - leverage, 0.0)
        slow_modes = self._slow_part(misses[:, :, :local]) @ root
        slow_freedom = max(np.count_nonzero(self._blocks.any(axis=3)) - np.sum(slow_modes**2), 0.0)
        slow, total = np.sum(self._slow_part(residuals[:, :, None]) ** 2), np.sum(residuals**2)
        fast_level = (total - slow) / max(freedom - slow_freedom, 1e-3)
        return Regression(
            response=response,
            variances=np.sum(root**2, axis=1),
            factor=triangle[local:, local:],
            noise=noise,
            squares=np.sum(residuals**2, axis=1) * noise**2,
            freedom=freedom,
            slow_freedom=slow_freedom,
            slow_excess=slow - fast_level * slow_freedom,
        )

    def _estimate_noise(self, misses: Array, prior: Array, noise: Array) -> tuple[Array, float]:
        """Restricted maximum likelihood: the levels, and the degrees of freedom that the fit uses."""
        own, offset = misses[:, :, : prior.shape[1]], misses[:, :, -1]
        grams, products = own.swapaxes(1, 2) @ own, (offset[:, None] @ own)[:, 0]
        for _ in range(_NOISE_UPDATES):
            precision = noise**-2.0
            gram = grams.T @ precision + prior.T @ prior
            inverse = np.linalg.inv(gram + np.diag(np.diag(gram) * 1e-13 + 1e-200))
            squares = np.sum((offset - own @ (inverse @ (precision @ products))) ** 2, axis=1)
            leverage = (grams * inverse).sum(axis=(1, 2)) * precision
            noise = self._levels(squares, np.maximum(self.counts - leverage, 1e-3))
        return noise, float(leverage.sum())

    def _levels(self, squares: Array, freedom: Array) -> Array:
        """Each channel's own residual, drawn towards the guessed ratios if it has few rows."""
        own = np.log(squares / freedom + self.least**2) - 2 * np.log(self.guess)
        common = own @ freedom / freedom.sum()
        pull = np.tanh((common - own) / 3) * 3 * np.minimum(1, 4 / freedom) ** 2
        variances = self.guess**2 * np.exp(own + pull)
        return self._bounded(np.sqrt(variances * np.sum(squares / variances) / freedom.sum()))

    def _bounded(self, noise: Array) -> Array:
        """No channel is trusted beyond rounding, or out of all proportion to the others."""
        return np.maximum(np.maximum(noise, self.least), 1e-4 * self.size * max(noise / self.size))

    def _slow_part(self, values: Array) -> Array:
        """An orthonormal projection of (channels, rows, k) on the means of whole blocks of rows."""
        channels, blocks = self._blocks.shape[:2]
        blocked = values[:, : blocks * _BLOCK].reshape(channels, blocks, _BLOCK, values.shape[2])
        return (self._blocks @ blocked)[:, :, 0]


def _triangle(equations: Array, prior: Array, local: int) -> Array:
    """The QR factor of both sets of equations, with a ridge on the first `local` unknowns."""
    width = equations.shape[1]
    stack = np.zeros((len(equations) + len(prior) + width, width), order="F")
    stack[: len(equations)], stack[len(equations) : -width] = equations, prior
    own = stack[:, :local]
    own[-local:] = np.diag(_RIDGE * np.sqrt(np.einsum("ij,ij->j", own, own)) + 1e-100)
    return np.triu(dgeqrt(min(width, 16), stack, overwrite_a=True)[0][:width])

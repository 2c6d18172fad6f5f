"""Fit a linear family of extremals to a segment's channels, each with a noise level of its own."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dgeqrf, dtrtri

from arm_model.arrays import Array

_RIDGE = 1e-7  # keeps boundary values that no channel shows, such as the last torque, in place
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
        present: (channels, rows), 1 where a value was measured and 0 elsewhere.
        size: (channels,), how much each channel's kind of signal varies.
        guess: (channels,), a rough noise level.
        least: (channels,), the noise that rounding alone gives.
    """

    def __init__(self, present: Array, size: Array, guess: Array, least: Array) -> None:
        self.measured = present.any(axis=1)
        self.present = present[self.measured]
        self.size, self.least = size[self.measured], least[self.measured]
        self.counts = self.present.sum(axis=1)
        self.guess = self._bounded(guess[self.measured])

    def fit(self, columns: Array, local: int, noise: Array) -> Regression:
        """Minimise the whitened columns @ [local unknowns, shared unknowns, 1].

        Args:
            columns: (measured channels, rows, k + p + 1).
            local: k.
            noise: The levels to start from.
        """
        columns = columns * self.present[:, :, None]
        own, offset = columns[:, :, :local], columns[:, :, -1]
        grams = own.swapaxes(1, 2) @ columns[:, :, [*range(local), -1]]
        for _ in range(_NOISE_UPDATES):
            gram = (grams / noise[:, None, None] ** 2).sum(axis=0)
            inverse = np.linalg.inv(gram[:, :-1] + np.diag(np.diag(gram) * 1e-13 + 1e-200))
            squares = np.sum((offset - own @ (inverse @ gram[:, -1])) ** 2, axis=1)
            leverage = (grams[:, :, :-1] * inverse).sum(axis=(1, 2)) / noise**2
            noise = self._levels(squares, np.maximum(self.counts - leverage, 1e-3))

        whitened = columns / noise[:, None, None]
        width = columns.shape[2]
        ridge = np.eye(width, width) * _RIDGE
        ridge[:, :local] *= np.sqrt(np.einsum("cii,c->i", grams[:, :, :-1], noise**-2.0)) + 1e-90
        ridge[local:] = 0.0
        triangle = np.triu(dgeqrf(np.vstack([whitened.reshape(-1, width), ridge]))[0][:width])
        root = dtrtri(triangle[:local, :local])[0]
        response = -root @ triangle[:local, local:]

        residuals = whitened[:, :, -1] + whitened[:, :, :local] @ response[:, -1]
        freedom = max(self.counts.sum() - np.sum(leverage), 0.0)
        slow_present = self._block_sums(self.present)
        scale = 1 / np.sqrt(np.maximum(slow_present, 1))
        slow_modes = (self._block_sums(whitened[:, :, :local]) * scale[:, :, None]) @ root
        slow_freedom = max(np.count_nonzero(slow_present) - np.sum(slow_modes**2), 0.0)
        slow, total = np.sum((self._block_sums(residuals) * scale) ** 2), np.sum(residuals**2)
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

    def _levels(self, squares: Array, freedom: Array) -> Array:
        """Each channel's own residual, drawn towards the guessed ratios as far as it has few rows."""
        own = np.log(squares / freedom + self.least**2) - 2 * np.log(self.guess)
        common = own @ freedom / freedom.sum()
        pull = np.tanh((common - own) / 3) * 3 * np.minimum(1, 4 / freedom) ** 2
        variances = self.guess**2 * np.exp(own + pull)
        return self._bounded(np.sqrt(variances * np.sum(squares / variances) / freedom.sum()))

    def _bounded(self, noise: Array) -> Array:
        """No channel is trusted beyond rounding, or out of all proportion to the others."""
        return np.maximum(np.maximum(noise, self.least), 1e-4 * self.size * max(noise / self.size))

    @staticmethod
    def _block_sums(values: Array) -> Array:
        return np.add.reduceat(values, np.arange(0, values.shape[1], _BLOCK), axis=1)

"""Fit a linear family of extremals to a segment's channels, with a noise level for each.

Noise is white, while whatever the model lacks varies slowly. The means of short blocks of rows
tell the two apart.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from arm_core.arrays import Array, Mask
from arm_core.least_squares import triangular_factor

_BLOCK = 4
_UPDATES = 2
_COARSE = 3e-6  # noise over signal, of a whole segment
_CORRELATIONS = np.linspace(0, 0.96, 49)
_ROWS_TO_SEE_COLOUR = 24
_ABSORBED = 3  # of a channel's slowest waves, by the boundary values
_DOUBT = 4.0  # the log odds against misfit, beforehand
_SPARE = 3.5
_SIGNIFICANCE = 5.0  # standard deviations, in one channel of one segment


@dataclass(frozen=True, eq=False)
class Residuals:
    """Each channel's sum of squares and degrees of freedom, in all and in the slow part."""

    squares: Array
    freedom: Array
    slow_squares: Array
    slow_freedom: Array

    @property
    def white_level(self) -> Array:
        """The variance of the fast part, or of everything if there are too few rows for that."""
        fast_freedom = np.maximum(self.freedom - self.slow_freedom, 0)
        fast = np.maximum(self.squares - self.slow_squares, 0)
        return (fast + 0.1 * self.squares / self.freedom) / (fast_freedom + 0.1)

    @property
    def excess(self) -> Array:
        """The slow squares beyond what white noise would give."""
        return self.slow_squares - self.white_level * self.slow_freedom

    @property
    def excess_variance(self) -> Array:
        """How much `excess` varies under white noise alone."""
        fast_freedom = np.maximum(self.freedom - self.slow_freedom, 0.1)
        spread = 2 * (self.slow_freedom + 1) * self.freedom / fast_freedom
        return spread * self.white_level**2 * (1 + 4 / fast_freedom) ** 2


def _correlation(power: Array) -> tuple[float, float]:
    """An AR(1) coefficient c, from squared cosine coefficients (rows, k).

    Returns:
        Its posterior mean, and the variance of log(1 − c), with which the slow noise goes.
    """
    rows, count = power.shape
    grid, cosines = _CORRELATIONS[:, None], np.cos(np.pi * np.arange(rows) / rows)
    precisions = 1 + grid**2 - 2 * grid * cosines

    def whittle(precision: Array, band: slice) -> Array:
        levels = np.log(precision[:, band] @ power[band] / len(power[band])).sum(axis=1)
        return (count * np.log(precision[:, band]).sum(axis=1) - len(power[band]) * levels) / 2

    slow, fast = slice(_ABSORBED, _ABSORBED + rows // 16), slice(_ABSORBED + rows // 16, None)
    noise = whittle(precisions, slice(_ABSORBED, None))
    misfit = whittle(precisions, fast) + whittle(precisions[-1:], slow) - _DOUBT - count
    smooth = whittle(precisions[_CORRELATIONS > 0.7] ** 2, slice(_ABSORBED, None))
    odds = np.logaddexp(noise, misfit) + np.log(np.where(_CORRELATIONS, 1, len(grid)))
    odds = np.exp(np.append(odds, smooth - _DOUBT) - max(odds.max(), smooth.max() - _DOUBT))
    odds, slowness = odds[: len(grid)] / odds.sum(), -np.log1p(-_CORRELATIONS)
    mean, doubt = odds @ _CORRELATIONS, odds @ slowness**2 - (odds @ slowness) ** 2
    return float(np.clip(3 * mean - 0.1, 0, mean)), doubt  # a slight one is not worth its cost


class Channels:
    """The 3n columns of a segment.

    Args:
        present: (3n, rows), whether each value was measured.
        size: (3n,), how much each channel's kind of signal varies.
        guess: (3n,), a rough noise level.
        least: (3n,), the noise that rounding alone gives.
        weights: How many weights there are, each of which can absorb one residual.
    """

    def __init__(
        self, present: Mask, size: Array, guess: Array, least: Array, weights: int
    ) -> None:
        self.weights = weights
        self.measured = present.any(axis=1)
        self.present = present[self.measured]
        self.size, self.least = size[self.measured], least[self.measured]
        self.guess = self._bounded(guess[self.measured])
        whole = present.shape[1] // _BLOCK
        blocks = self.present[:, : whole * _BLOCK].reshape(len(self.present), whole, 1, _BLOCK)
        self._blocks = blocks / np.sqrt(np.maximum(blocks.sum(axis=3, keepdims=True), 1))
        self._follows = self.present & np.pad(self.present, ((0, 0), (1, 0)))[:, :-1]
        self._counts = self.present.sum(axis=1), blocks.any(axis=3).sum(axis=(1, 2))

    def correlations(self, residuals: Array) -> tuple[Array, float]:
        """Each measured channel's correlation from one row to the next, and the largest doubt.

        All joints of one kind share it. It is the mean of its posterior, given the spectrum of the
        residuals (rows, 3n). Misfit must not pass for noise, so a spectrum may also have any excess
        at its slow end, or fall faster than any such noise, which then counts as white.
        """
        from scipy.fft import dct

        result, doubts = np.zeros((3, residuals.shape[1] // 3)), [0.0]
        for kind, values in zip(result, np.hsplit(residuals[1:-1], 3), strict=True):
            values = np.nan_to_num(values[:, np.isfinite(values).any(axis=0)])
            if values.size and len(values) >= _ROWS_TO_SEE_COLOUR:
                kind[:], doubt = _correlation(dct(values, axis=0, norm="ortho") ** 2 + 1e-300)
                doubts.append(doubt)
        return result.ravel()[self.measured], max(doubts)

    def whiten(self, misses: Array, correlations: Array) -> None:
        """Take from each row of (measured channels, rows, k) what the row before foretells."""
        misses[~self.present] = 0.0
        for channel in np.flatnonzero(correlations):
            values, follows, kept = misses[channel], self._follows[channel], correlations[channel]
            values[1:] -= kept * follows[1:, None] * values[:-1]
            values[~follows] *= np.sqrt(1 - kept**2)

    def weigh(
        self, modes: Array, offset: Array, prior: Array, noise: Array
    ) -> tuple[Array, Residuals]:
        """Restricted maximum likelihood for the levels, when offset + modes @ unknowns is noise.

        Args:
            modes: (measured channels, rows, unknowns).
            offset: (measured channels, rows).
            prior: Further equations for the unknowns, already whitened.
            noise: The levels to start from.
        """
        modes = np.ascontiguousarray(modes)
        slow_modes = self._slow_part(modes)
        grams, slow_grams = (part.swapaxes(1, 2) @ part for part in (modes, slow_modes))
        products = (offset[:, None] @ modes)[:, 0]
        for _ in range(_UPDATES):
            precision = noise**-2.0
            gram = grams.T @ precision + prior.T @ prior
            inverse = np.linalg.inv(gram + np.diag(np.diag(gram) * 1e-13 + 1e-200))
            left = offset - modes @ (inverse @ (precision @ products))
            used, slow_used = ((g * inverse).sum(axis=(1, 2)) for g in (grams, slow_grams))
            residuals = Residuals(
                np.sum(left**2, axis=1),
                np.maximum(self._counts[0] - used * precision, 1e-3),
                np.sum(self._slow_part(left[:, :, None]) ** 2, axis=(1, 2)),
                np.maximum(self._counts[1] - slow_used * precision, 0),
            )
            noise = self._levels(residuals)
        return noise, residuals

    def _levels(self, residuals: Residuals) -> Array:
        """Each channel's own residual, drawn towards the guessed ratios if it has few rows.

        Misfit in one channel counts against all, in proportion to their size. Otherwise the fit
        would lean on whichever channel the misfit happens to spare.
        """
        squares, freedom = residuals.squares, residuals.freedom
        own = np.log(squares / freedom + self.least**2) - 2 * np.log(self.guess)
        common = own @ freedom / freedom.sum()
        pull = np.tanh((common - own) / 3) * 3 * np.minimum(1, 4 / freedom) ** 2
        variances = self.guess**2 * np.exp(own + pull)
        # A few rows can be met exactly by chance, or by the weights. That is no proof of precision.
        pooled = np.sum(squares / self.guess**2) / freedom.sum()
        variances = np.maximum(variances, pooled * self.guess**2 * np.exp(-((freedom / 3) ** 2)))
        variances *= np.sum(squares / variances) / freedom.sum()
        if freedom.sum() < self.weights + _SPARE:
            variances = np.maximum(variances, self.guess**2)
        misfit = residuals.excess - _SIGNIFICANCE * np.sqrt(residuals.excess_variance)
        shared = np.sum(np.maximum(misfit, 0) / freedom / self.size**2)
        return self._bounded(np.sqrt(np.hypot(variances, shared * self.size**2)))

    def _bounded(self, noise: Array) -> Array:
        """No channel is trusted beyond rounding, or out of all proportion to the others."""
        return np.maximum(np.maximum(noise, self.least), 1e-4 * self.size * max(noise / self.size))

    def _slow_part(self, values: Array) -> Array:
        """An orthonormal projection of (channels, rows, k) on the means of whole blocks of rows."""
        channels, blocks = self._blocks.shape[:2]
        blocked = values[:, : blocks * _BLOCK].reshape(channels, blocks, _BLOCK, values.shape[2])
        return (self._blocks @ blocked)[:, :, 0]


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
        prior: Further equations, already whitened.
        local: k.
        noise: The levels to start from.
    """
    modes, offset = misses[:, :, :local], misses[:, :, -1]
    noise, residuals = channels.weigh(modes, offset, prior[:, :local], noise)
    misses *= 1 / noise[:, None, None]

    count, width = offset.size, misses.shape[2]
    rows = misses.reshape(count, width)
    # The normal equations take a third of the time, but resolve only half as many digits.
    if not (by_reflections := np.min(noise / channels.size) < _COARSE * np.sqrt(count)):
        gram = rows.T @ rows + prior.T @ prior
        triangle, by_reflections = dpotrf(gram + np.diag(_RIDGE**2 * np.diag(gram) + 1e-200))
    if by_reflections:
        stack = np.zeros((count + len(prior) + width, width))
        stack[:count], stack[count:-width] = rows, prior
        own = stack[:, :local]
        own[-local:] = np.diag(_RIDGE * np.sqrt(np.einsum("ij,ij->j", own, own)) + 1e-100)
        triangle = triangular_factor(stack)
    root = dtrtri(triangle[:local, :local])[0]
    response = -root @ triangle[:local, local:]
    return Regression(response, np.sum(root**2, axis=1), triangle[local:, local:], noise, residuals)

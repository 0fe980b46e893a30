"""The log-likelihood as a quadratic in one function's values, with the rest of the model fixed.

The function is a covariate's curve on a grid, or the change of its effect on the breaks in time.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ....core.arrays import FloatArray
from .draft import Draft
from .likelihood import Block, Local, hat_integrals, shape_information, times_bands
from .model import ONE, locate

_FLAT = 1e-6
"""The prior precision of the constant."""


class Contrast(NamedTuple):
    """A weighted sum of features."""

    features: range
    weights: FloatArray


class Posterior(NamedTuple):
    """Of a function that is a constant plus some base functions with normal priors."""

    evidence: float
    """Twice the log of the marginal likelihood, but for a constant."""
    mean: FloatArray
    weighted: FloatArray
    """[base, point]: the base functions times the information."""
    solved: FloatArray
    """[base, point]: the covariance of their coefficients times the base functions."""

    def residuals(self, functions: FloatArray) -> FloatArray:
        """The part of each function that the base does not explain."""
        return functions - functions @ self.weighted.T @ self.solved


class Quadratic(NamedTuple):
    """The log-likelihood of a function with the values f is f'b - f'Gf / 2, with G tridiagonal."""

    linear: FloatArray
    bands: FloatArray
    """The diagonal of G, and then the diagonal beside it."""

    @classmethod
    def around(cls, values: FloatArray, derivatives: FloatArray, dispersion: float) -> Self:
        """`derivatives` are those at `values`, as from `grid_derivatives`."""
        score, bands = np.split(derivatives / dispersion, [len(values)])
        return cls(score + times_bands(values[None], bands)[0], bands)

    @property
    def events(self) -> FloatArray:
        """The number that is expected at each point."""
        return self.times_information(np.ones((1, len(self.linear))))[0]

    def times_information(self, functions: FloatArray) -> FloatArray:
        return times_bands(functions, self.bands)

    def posterior(self, base: FloatArray, precisions: FloatArray) -> Posterior:
        base = np.vstack([np.ones(len(self.linear)), base])
        precisions, weighted = np.append(_FLAT, precisions), self.times_information(base)
        precision = weighted @ base.T + np.diag(precisions)
        solved = np.linalg.solve(precision, base)
        mean = base @ self.linear @ solved
        evidence = mean @ self.linear - np.linalg.slogdet(precision)[1] + np.log(precisions).sum()
        return Posterior(float(evidence), mean, weighted, solved)


def grid_derivatives(
    draft: Draft, grids: Sequence[tuple[int, FloatArray]], contrasts: Sequence[Contrast]
) -> list[FloatArray]:
    """For each function, the score at the present fit and then the bands of the information.

    Curves come first, each given by a design column and a grid. Changes with time follow, each
    given by the contrast that it multiplies.
    """
    if not grids and not contrasts:
        return []
    breaks = len(draft.time.breaks)

    def sums(block: Block, local: Local) -> FloatArray:
        residuals = local.score.sum(axis=0)
        weights = shape_information(block.basis.shapes[:1], block, local)[ONE, ONE]
        parts = []
        for column, grid in grids:
            cell, share = locate(grid, block.follow_up.x[:, column])
            size, rest = len(grid), 1 - share
            for lower, upper in (
                (rest * residuals, share * residuals),
                (rest**2 * weights, share**2 * weights),
            ):
                parts.append(np.bincount(cell, lower, size) + np.bincount(cell + 1, upper, size))
            parts.append(np.bincount(cell, rest * share * weights, size - 1))
        values = _values(contrasts, block)
        return np.concatenate([*parts, *_by_break(values, values**2, block, local, breaks)])

    sizes = [len(grid) for _, grid in grids] + [breaks] * len(contrasts)
    totals = draft.likelihood.total(draft.fit.coefficients, sums)
    return np.split(totals, np.cumsum([3 * size - 1 for size in sizes])[:-1])


def derivatives_within_times(draft: Draft, contrasts: Sequence[Contrast]) -> FloatArray:
    """As `grid_derivatives` for changes with time, but the baseline is free to follow them.

    An abrupt change in one group's hazard is one in the average hazard too, and a baseline that is
    held smooth would hide part of it. So as in Cox's model, each contrast is measured from its
    mean m among the events expected at that break.
    """
    breaks = len(draft.time.breaks)

    def sums(block: Block, local: Local) -> FloatArray:
        values = _values(contrasts, block)
        powers = np.vstack([np.ones(values.shape[1]), values, values**2])
        return _by_break(powers, powers, block, local, breaks)

    totals = draft.likelihood.total(draft.fit.coefficients, sums)
    scores, bands = np.split(totals, [breaks], axis=1)
    count = len(contrasts)
    zeroth, first, second = np.split(bands, [1, 1 + count])
    means = hat_integrals(first.T).T / np.maximum(hat_integrals(zeroth.T).T, 1e-300)
    left, right = np.hstack([means, means[:, :-1]]), np.hstack([means, means[:, 1:]])
    centred = second - (left + right) * first + left * right * zeroth
    return np.hstack([scores[1 : 1 + count] - means * scores[0], centred])


def _values(contrasts: Sequence[Contrast], block: Block) -> FloatArray:
    """[contrast, row]."""
    rows = [each.weights @ block.features[each.features] for each in contrasts]
    return np.reshape(rows, (len(contrasts), len(block.follow_up)))


def _by_break(
    on_score: FloatArray, on_bands: FloatArray, block: Block, local: Local, breaks: int
) -> FloatArray:
    """[sum, 3 `breaks` - 1]: the rows' scores and then their bands, summed with these weights."""
    bands = on_bands @ local.bands.T
    # An interval's information is put on the two diagonals, as if its event were exact.
    spread = local.outer * local.outer.sum(axis=0)
    bands[:, : len(spread)] += on_bands[:, block.vague] @ spread.T
    sums, reach = np.zeros((len(bands), 3, breaks)), len(spread)
    sums[:, 0, :reach], sums[:, 1, :reach] = on_score @ local.score.T, bands[:, :reach]
    sums[:, 2, : reach - 1] = bands[:, reach:]
    return sums.reshape(len(sums), 3 * breaks)[:, :-1]

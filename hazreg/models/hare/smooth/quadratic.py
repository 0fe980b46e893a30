"""The log-likelihood as a quadratic in one function's values, with the rest of the model fixed.

The function is a covariate's curve on a grid, or the change of its effect on the breaks in time.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from ....core.arrays import FloatArray
from .draft import Draft
from .likelihood import Block, Local, shape_information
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


class Sums(NamedTuple):
    """The derivatives of the log-likelihood by a function's values, at the present fit."""

    score: FloatArray
    information: FloatArray


class Quadratic(NamedTuple):
    """The log-likelihood of a function with the values f is f'b - f'Gf / 2."""

    linear: FloatArray
    information: FloatArray

    @classmethod
    def around(cls, values: FloatArray, sums: Sums, dispersion: float) -> Self:
        information = sums.information / dispersion
        return cls(sums.score / dispersion + values @ information, information)

    @property
    def events(self) -> FloatArray:
        """The number that is expected at each point."""
        return self.information.sum(axis=0)

    def posterior(self, base: FloatArray, precisions: FloatArray) -> Posterior:
        base = np.vstack([np.ones(len(self.linear)), base])
        precisions, weighted = np.append(_FLAT, precisions), base @ self.information
        precision = weighted @ base.T + np.diag(precisions)
        solved = np.linalg.solve(precision, base)
        mean = base @ self.linear @ solved
        evidence = mean @ self.linear - np.linalg.slogdet(precision)[1] + np.log(precisions).sum()
        return Posterior(float(evidence), mean, weighted, solved)


def grid_derivatives(
    draft: Draft, grids: Sequence[tuple[int, FloatArray]], contrasts: Sequence[Contrast]
) -> Iterator[Sums]:
    """For each function, with a tridiagonal information.

    Curves come first, each given by a design column and a grid. Changes with time follow, each
    given by the contrast that it multiplies.
    """
    if not grids and not contrasts:
        return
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
        bands = values**2 @ local.bands.T
        # An interval's information is put on the two diagonals, as if its event were exact.
        spread = local.outer * local.outer.sum(axis=0)
        bands[:, : len(spread)] += values[:, block.vague] ** 2 @ spread.T
        in_time, reach = np.zeros((len(values), 3, breaks)), len(spread)
        in_time[:, 0, :reach], in_time[:, 1, :reach] = values @ local.score.T, bands[:, :reach]
        in_time[:, 2, : reach - 1] = bands[:, reach:]
        return np.concatenate([*parts, *(each.ravel()[:-1] for each in in_time)])

    totals, end = draft.likelihood.total(draft.fit.coefficients, sums), 0
    for size in [len(grid) for _, grid in grids] + [breaks] * len(contrasts):
        start, end = end, end + 3 * size - 1
        yield Sums(totals[start : start + size], _tridiagonal(totals[start + size : end]))


def derivatives_within_times(draft: Draft, contrasts: Sequence[Contrast]) -> Iterator[Sums]:
    """For changes with time, with all their information, and a baseline that is free to follow.

    An abrupt change in one group's hazard is one in the average hazard too, and a baseline that is
    held smooth would hide part of it. So as in Cox's model, each contrast is measured from its
    mean among the events expected at that break.
    """
    breaks = len(draft.time.breaks)

    def sums(block: Block, local: Local) -> FloatArray:
        """[power, break, 1 + break]: the score beside the information."""
        values, reach = _values(contrasts, block), len(local.score)
        powers = np.vstack([np.ones(values.shape[1]), values, values**2])
        totals = np.zeros((len(powers), breaks, 1 + breaks))
        for total, power in zip(totals, powers, strict=True):
            of_intervals = local.outer * power[block.vague] @ local.outer.T
            total[:reach, 0] = local.score @ power
            total[:reach, 1 : 1 + reach] = _tridiagonal(local.bands @ power) + of_intervals
        return totals

    zeroth, *others = draft.likelihood.total(draft.fit.coefficients, sums)
    for first, second in zip(others[: len(contrasts)], others[len(contrasts) :], strict=True):
        means = first[:, 1:].sum(axis=1) / np.maximum(zeroth[:, 1:].sum(axis=1), 1e-300)
        centred = second[:, 1:] - np.add.outer(means, means) * first[:, 1:]
        # Within intervals the observed information can be negative.
        values, axes = np.linalg.eigh(centred + np.outer(means, means) * zeroth[:, 1:])
        yield Sums(first[:, 0] - means * zeroth[:, 0], axes * np.maximum(values, 0.0) @ axes.T)


def _values(contrasts: Sequence[Contrast], block: Block) -> FloatArray:
    """[contrast, row]."""
    rows = [each.weights @ block.features[each.features] for each in contrasts]
    return np.reshape(rows, (len(contrasts), len(block.follow_up)))


def _tridiagonal(bands: FloatArray) -> FloatArray:
    """From the diagonal, and then the diagonal beside it."""
    size = (len(bands) + 1) // 2
    flat = np.zeros(size**2)
    flat[:: size + 1] = bands[:size]
    flat[1 :: size + 1] = flat[size :: size + 1] = bands[size:]
    return flat.reshape(size, size)

"""From the design matrix to a network's inputs."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ...core.arrays import FloatArray
from ...core.shapes import require
from ...numerics.compiled import kernel
from ...numerics.weighting import quantile_positions

SCALINGS = ("rank", "standard")
_LEVELS = np.r_[0, special.ndtr(np.linspace(-3, 3, 63)), 1]


@dataclass(frozen=True, eq=False)
class Scaling:
    """Each column becomes the normal score of its rank, if there are knots, and is standardised.

    That removes skew, limits outliers, and leaves a normal column as it is.
    """

    centre: FloatArray
    spread: FloatArray
    """Zero for a constant column, which the network then always sees as 0."""
    knots: tuple[FloatArray, ...] = ()
    """A grid of each column's quantiles. Scores are linear between them, and flat beyond."""
    scores: tuple[FloatArray, ...] = ()

    def __post_init__(self) -> None:
        for knots, scores in zip(self.knots, self.scores, strict=True):
            require(knots.size > 0 and knots.shape == scores.shape == (knots.size,), self, "knots")

    def apply(self, x: FloatArray) -> FloatArray:
        inputs = np.zeros(x.shape, order="F")
        for j in np.flatnonzero(self.spread):
            column = inputs[:, j]
            column[:] = x[:, j]
            if self.knots:
                _interpolate(column, self.knots[j], self.scores[j])
            column -= self.centre[j]
            column /= self.spread[j]
        return inputs


@kernel
def _interpolate(values: FloatArray, knots: FloatArray, scores: FloatArray) -> None:
    """`np.interp` in place. Counting a few knots beats bisecting them, which mispredicts."""
    slopes = np.zeros(len(knots))
    for k in range(len(knots) - 1):
        slopes[k] = (scores[k + 1] - scores[k]) / (knots[k + 1] - knots[k])
    for i in range(len(values)):
        value, passed = min(max(values[i], knots[0]), knots[-1]), 0
        for k in range(len(knots)):
            passed += knots[k] <= value
        k = max(passed - 1, 0)
        values[i] = slopes[k] * (value - knots[k]) + scores[k]


def learn_scaling(x: FloatArray, weights: FloatArray, scaling: str) -> Scaling:
    centre, spread = np.zeros(x.shape[1]), np.zeros(x.shape[1])
    knots, scores = [], []
    for j, column in enumerate(x.T):
        values, shares = _distribution(column, weights)
        if scaling == "rank":
            grid = np.unique(quantile_positions(shares, _LEVELS))
            knots.append(values[grid])
            mid_ranks = (np.cumsum(shares) - shares / 2)[grid]
            scores.append(special.ndtri(np.clip(mid_ranks, 1e-9, 1 - 1e-9)))
            values = np.interp(values, knots[-1], scores[-1])
        centre[j] = shares @ values
        # Values that differ only by rounding error are constant.
        width = values[-1] - values[0]
        if np.ptp(column) > 1e-14 * abs(column[0]):
            spread[j] = width * np.sqrt(shares @ ((values - centre[j]) / width) ** 2)
    return Scaling(centre, spread, tuple(knots), tuple(scores))


def _distribution(values: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    distinct, positions = np.unique(values, return_inverse=True)
    totals = np.bincount(positions, weights)
    return distinct, totals / totals.sum()

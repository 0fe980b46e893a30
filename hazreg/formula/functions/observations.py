"""The values that a formula learns from. A row with a frequency weight counts that many times."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ...core.arrays import BoolArray, FloatArray

_PLOTTING_POSITIONS = {4: (0, 1), 5: (0.5, 0.5), 6: (0, 0), 8: (1 / 3, 1 / 3), 9: (3 / 8, 3 / 8)}
"""The a and b of (k - a) / (n + 1 - a - b), for the quantile types that interpolate."""
_ROUNDING = 4 * np.finfo(np.float64).eps


@dataclass(frozen=True, eq=False)
class Observations:
    """Each statistic is that of `numbers` repeated `counts` times, which are never written out."""

    numbers: FloatArray
    counts: FloatArray | None = None

    def where(self, chosen: BoolArray) -> Self:
        """The `chosen` values, less those that count for nothing."""
        if self.counts is None:
            return type(self)(self.numbers[chosen])
        chosen = chosen & (self.counts > 0)
        return type(self)(self.numbers[chosen], self.counts[chosen])

    @property
    def size(self) -> float:
        return len(self.numbers) if self.counts is None else float(self.counts.sum())

    def total(self, values: FloatArray) -> float:
        """The sum of `values`, which has one for each of `numbers`."""
        return np.sum(values if self.counts is None else values * self.counts)

    def mean(self) -> float:
        """Exact for a constant column, whose rounding error would otherwise be scaled up to 1."""
        numbers = self.numbers
        return float(np.clip(self.total(numbers) / self.size, numbers.min(), numbers.max()))

    def variance(self, ddof: int = 1) -> float:
        return self.total((self.numbers - self.mean()) ** 2) / np.float64(self.size - ddof)

    def median(self) -> float:
        return float(self.quantiles([0.5])[0])

    def quantiles(self, probabilities: Any, kind: int = 7) -> FloatArray:
        """The nine kinds of Hyndman and Fan (1996).

        They are rounded as R rounds them, since rows are compared with them.
        """
        p, n = np.asarray(probabilities, dtype=np.float64), self.size
        if kind == 7:
            share, rank = np.modf(1 + (n - 1) * p)
        elif kind in _PLOTTING_POSITIONS:
            a, b = _PLOTTING_POSITIONS[kind]
            place = a + p * (n + 1 - a - b)
            rank = np.floor(place * (1 + _ROUNDING))
            share = np.where(np.abs(place - rank) < _ROUNDING, 0, place - rank)
        else:
            place = n * p - (0.5 if kind == 3 else 0)
            rank = np.floor(place * (1 + _ROUNDING))
            if kind == 3:
                share = np.where(place != rank, 1.0, rank % 2)
            else:
                share = np.where(place > rank, 1.0, 0.5 if kind == 2 else 0.0)
        low, high = self._order_statistics(np.clip([rank, rank + 1], 1, n))
        between = np.where(share == 1, high, (1 - share) * low + share * high)
        return np.where((low == high) | (share == 0), low, between)

    def _order_statistics(self, ranks: FloatArray) -> FloatArray:
        if self.counts is None:
            return np.sort(self.numbers)[ranks.astype(np.int64) - 1]
        order = np.argsort(self.numbers)
        return self.numbers[order[np.searchsorted(np.cumsum(self.counts[order]), ranks)]]

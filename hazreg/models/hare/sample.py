"""The training rows as the search needs them: sorted by time, centred, and cut into blocks."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Sequence

import numpy as np

from ...core.arrays import FloatArray
from ...core.errors import HazregError
from ...core.surv import Surv
from ...data.continuation import head_counts
from ...data.outliers import refuse_outlier
from ...numerics.weighting import are_counts
from .kernels import BLOCK, ENTRY, EVENT_WEIGHT, FIRST_COVARIATE, LANES, ONES, STOP, WEIGHT
from .terms import TIME

_OUTLIER = 1e6  # Beyond it, rounding error hides the hinges that would contain an outlier.
_SPREAD_LIMIT = 1e50  # A product's information holds the fourth power of a spread.


class OrderStatistics:
    """Sorted values, in which a row that stands for several subjects fills several positions."""

    def __init__(self, values: FloatArray, counts: FloatArray | None) -> None:
        self._values: Sequence[float] = values.data
        self._ends: Sequence[int] = range(1, len(values) + 1)
        if counts is not None:
            # The nudge keeps rounding error from deciding where a half goes.
            self._ends = np.floor(np.cumsum(counts) + 0.500001).astype(np.int64).data
        self.size = self._ends[-1]
        self.at = self._values.__getitem__ if counts is None else self._value_at

    def _value_at(self, position: int) -> float:
        return self._values[bisect_right(self._ends, position)]

    def span(self, value: float) -> tuple[int, int]:
        """The first and last positions that hold `value`."""
        below, through = bisect_left(self._values, value), bisect_right(self._values, value)
        return self._ends[below - 1] if below else 0, self._ends[through - 1] - 1 if through else -1


class Sample:
    """Arrays indexed by variable have time last, so that `TIME`, which is -1, indexes them too."""

    def __init__(
        self,
        x: FloatArray,
        y: Surv,
        weights: FloatArray | None,
        uncentred: Collection[int] = (),
    ) -> None:
        n, self.n_covariates = x.shape
        by_time = np.argsort(y.time)
        self.y = y.take(by_time)
        self.by_time = by_time
        self.x = np.take(x.T, by_time, axis=1)
        """A row per covariate, in the user's units."""
        self.weights = None if weights is None else weights[by_time]
        self.heads = head_counts(self.x, self.y, self.weights)
        """How many subjects each row adds, or None for one each."""
        self.weight_scale = 1.0
        if self.weights is not None and self.heads is not None and not are_counts(weights):
            # Sampling weights have no scale of their own, so they get Kish's effective size.
            scale = self.weight_scale = float(self.heads.sum() / (self.heads @ self.weights))
            self.weights, self.heads = self.weights * scale, self.heads * scale
        self.size = float(n if self.heads is None else self.heads.sum())

        ordered = np.sort(self.x, axis=1)
        first_entry = 0.0 if y.entry is None else y.entry.min()
        self.lowest = np.append(ordered[:, 0], first_entry)
        self.highest = np.append(ordered[:, -1], self.y.time[-1])
        self.binary = ((ordered == ordered[:, :1]) | (ordered == ordered[:, -1:])).all(axis=1)
        # The median, unlike the mean, cannot be dragged from the bulk of the values by an outlier.
        self.centres = np.append(ordered[:, n // 2], 0.0)
        self.centres[list(uncentred)] = 0.0
        self._quartile_gaps = ordered[:, 3 * n // 4] - ordered[:, n // 4]
        del ordered

        self.n_padded = -(-n // LANES) * LANES
        self.blocks = self._blocks()
        self._order_statistics: dict[int, OrderStatistics] = {}
        self.sort_orders = np.empty((self.n_covariates, n), np.uint32)
        """The rows in order of each covariate, once its order statistics have been asked for."""

    def check_scales(self, names: Sequence[str]) -> None:
        spreads = (self.highest - self.lowest).tolist()
        if spreads[TIME] == 0:
            raise HazregError("Every time is 0, so there is no follow-up to fit a hazard to.")
        if not self.y.time[self.y.event].any():
            raise HazregError(
                "Every event is at time 0, where a hazard cannot describe it. Check the times, or "
                "use logistic regression."
            )
        for name, spread in zip(names, spreads, strict=True):
            if spread and not 1 / _SPREAD_LIMIT < spread < _SPREAD_LIMIT:
                raise HazregError(
                    f"The values of {name!r} spread over {spread:.3g}, and HARE works from "
                    f"{1 / _SPREAD_LIMIT:g} to {_SPREAD_LIMIT:g}. Change its unit."
                )
        suspects = (spreads[:TIME] > _OUTLIER * self._quartile_gaps) & ~self.binary
        for column in np.flatnonzero(suspects).tolist():
            refuse_outlier(names[column], self.x[column], _OUTLIER, "would rest on one row")

    def order_statistics(self, variable: int) -> OrderStatistics:
        """Of the event times, or of all values of a covariate."""
        if variable not in self._order_statistics:
            if variable == TIME:
                rows, values, counts = np.flatnonzero(self.y.event), self.y.time, self.weights
            else:
                values, counts = self.x[variable], self.heads
                self.sort_orders[variable] = rows = np.argsort(values)
            self._order_statistics[variable] = OrderStatistics(
                values[rows], None if counts is None else counts[rows]
            )
        return self._order_statistics[variable]

    def _blocks(self) -> FloatArray:
        n, lines = len(self.y), FIRST_COVARIATE + self.n_covariates
        count = -(-n // BLOCK)
        memory = np.empty(count * lines * BLOCK + 8)
        skip = -(memory.ctypes.data // 8) % 8  # Start on a cache line.
        blocks = memory[skip : skip + count * lines * BLOCK].reshape(count, lines, BLOCK)
        flat = np.empty((lines, count * BLOCK))
        flat[ENTRY, :n] = 0.0 if self.y.entry is None else self.y.entry
        flat[STOP, :n] = self.y.time
        flat[WEIGHT, :n] = 1.0 if self.weights is None else self.weights
        flat[EVENT_WEIGHT, :n] = flat[WEIGHT, :n] * self.y.event
        flat[ONES] = 1.0
        np.subtract(self.x, self.centres[:TIME, None], out=flat[FIRST_COVARIATE:, :n])
        flat[:, n:] = flat[:, n - 1 : n]
        flat[WEIGHT : EVENT_WEIGHT + 1, n:] = 0.0
        blocks[...] = flat.reshape(lines, count, BLOCK).transpose(1, 0, 2)
        return blocks

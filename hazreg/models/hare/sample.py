"""The training rows as the search needs them: sorted by time, centred, and cut into blocks."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Sequence

import numpy as np

from ...core.arrays import FloatArray
from ...data.outliers import refuse_outlier
from .grouping import Grouping
from .integral_kernels import BLOCK, ENTRY, EVENT_WEIGHT, FIRST_COVARIATE, LANES, ONES, STOP, WEIGHT
from .observed import Observations, check_spreads
from .terms import TIME

_OUTLIER = 1e6  # Beyond it, rounding error hides the hinges that would contain an outlier.
_SPREAD_LIMIT = 1e50  # A product's information holds the fourth power of a spread.


class OrderStatistics:
    """Sorted values, in which a row that stands for several subjects fills several positions."""

    def __init__(self, values: FloatArray, counts: FloatArray | None) -> None:
        self._values: Sequence[float] = values.data
        self._ends: Sequence[int] = range(1, len(values) + 1)
        if counts is not None:
            self._ends = np.cumsum(counts).astype(np.int64).data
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
        self, observed: Observations, grouping: Grouping, uncentred: Collection[int] = ()
    ) -> None:
        x, y, units = observed.x, observed.outcome.y, observed.units
        n, self.n_covariates = x.shape
        self.grouping, self.units = grouping, units
        self.by_time = by_time = np.argsort(y.time)
        self.y, self.lower = y.take(by_time), observed.outcome.lower[by_time]
        self.x = np.take(x.T, by_time, axis=1)
        """A row per covariate, in the user's units."""
        self.weight_scale = _information_per_weight(observed) if units.is_sampling else 1.0
        self.weights = None if units.weights is None else units.weights[by_time] * self.weight_scale
        self.counts = self.weights if units.is_frequency else None
        """How many observed rows each row stands for, or None for one each."""
        self.exposure = self.y.time if self.y.entry is None else self.y.time - self.y.entry
        self.exposure = self.exposure if self.weights is None else self.exposure * self.weights
        self.needs_sandwich = units.needs_sandwich(y)

        ordered = np.sort(self.x, axis=1)
        first_entry = 0.0 if y.entry is None else y.entry.min()
        self.lowest = np.append(ordered[:, 0], first_entry)
        self.highest = np.append(ordered[:, -1], self.y.time[-1])
        self.binary = ((ordered == ordered[:, :1]) | (ordered == ordered[:, -1:])).all(axis=1)
        # The median, unlike the mean, cannot be dragged from the bulk of the values by an outlier.
        self.centres = np.append(ordered[:, n // 2], 0.0)
        grouped = [column for own in grouping.columns.values() for column in own]
        self.centres[[*uncentred, *grouped]] = 0.0
        self.overlapping = {
            variable
            for variable, own in grouping.columns.items()
            if np.count_nonzero(self.x[list(own)], axis=0).max() > 1
        }
        """Variables with several columns that, unlike dummies, are not zero in turn."""
        self._quartile_gaps = ordered[:, 3 * n // 4] - ordered[:, n // 4]
        del ordered

        self.n_padded = -(-n // LANES) * LANES
        self.blocks, self.intervals = self._blocks()
        self._order_statistics: dict[int, OrderStatistics] = {}
        self.sort_orders = np.empty((self.n_covariates, n), np.uint32)
        """The rows in order of each covariate, once its order statistics have been asked for."""

    def check_scales(self, names: Sequence[str]) -> None:
        spreads = self.highest - self.lowest
        check_spreads(names, spreads, _SPREAD_LIMIT, "HARE")
        suspects = (spreads[:TIME] > _OUTLIER * self._quartile_gaps) & ~self.binary
        for column in np.flatnonzero(suspects).tolist():
            refuse_outlier(names[column], self.x[column], _OUTLIER, "would rest on one row")

    def has_levels(self, variable: int) -> bool:
        grouping = self.grouping
        return (
            variable in grouping.factors if variable in grouping.columns else self.binary[variable]
        )

    def order_statistics(self, variable: int) -> OrderStatistics:
        """Of the event times, or of all values of a covariate."""
        if variable not in self._order_statistics:
            if variable == TIME:
                rows, values = np.flatnonzero(self.y.event), self.y.time
            else:
                values = self.x[variable]
                self.sort_orders[variable] = rows = np.argsort(values)
            self._order_statistics[variable] = OrderStatistics(
                values[rows], None if self.counts is None else self.counts[rows]
            )
        return self._order_statistics[variable]

    def _blocks(self) -> tuple[FloatArray, FloatArray]:
        y, n = self.y, len(self.y)
        weights = 1.0 if self.weights is None else self.weights
        inexact = self.lower < y.time
        flat = np.empty((FIRST_COVARIATE + self.n_covariates, -(-n // BLOCK) * BLOCK))
        flat[ENTRY, :n] = 0.0 if y.entry is None else y.entry
        flat[STOP, :n], flat[WEIGHT, :n] = self.lower, weights
        flat[EVENT_WEIGHT, :n] = weights * (y.event & ~inexact)
        flat[ONES] = 1.0
        np.subtract(self.x, self.centres[:TIME, None], out=flat[FIRST_COVARIATE:, :n])
        blocks = _in_blocks(flat, n)
        if not inexact.any():
            return blocks, np.empty((0, ONES, BLOCK))
        flat[ENTRY, :n], flat[STOP, :n] = self.lower, y.time
        flat[WEIGHT, :n], flat[EVENT_WEIGHT, :n] = 1.0, weights * inexact
        return blocks, _in_blocks(flat[:ONES], n)


def _in_blocks(flat: FloatArray, n: int) -> FloatArray:
    """Pad the lines after `n` rows with rows of no weight, and cut them into blocks."""
    flat[:, n:] = flat[:, n - 1 : n]
    flat[WEIGHT : EVENT_WEIGHT + 1, n:] = 0.0
    memory = np.empty(flat.size + 8)
    skip = -(memory.ctypes.data // 8) % 8  # Start on a cache line.
    blocks = memory[skip : skip + flat.size].reshape(-1, len(flat), BLOCK)
    blocks[...] = flat.reshape(len(flat), -1, BLOCK).transpose(1, 0, 2)
    return blocks


def _information_per_weight(observed: Observations) -> float:
    """The multiple of sampling weights under which a useless term's chi-squared has mean 1.

    Such a term's score is a sum of w z M over subjects, with M the martingale residual. So its
    variance is to its information as the sum of w^2 M^2 is to that of w M^2. Where weights do not
    depend on the outcome, this scales them to Kish's effective sample size.
    """
    y, units = observed.outcome.y, observed.units
    weights = units.weights_or_ones / units.weights_or_ones.max()
    exposure = y.time if y.entry is None else y.time - y.entry
    residuals = y.event - exposure * (weights @ y.event / (weights @ exposure))
    if units.subject is not None:
        residuals = np.bincount(units.subject, residuals)
        weights = np.bincount(units.subject, weights) / np.bincount(units.subject)
    squares = residuals**2 + 1e-12  # A single subject has no residual.
    return float(weights @ squares / (weights**2 @ squares) / units.weights_or_ones.max())

"""What all predictions share: labelled rows, NaN rows, checked times, and work in blocks."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core.arrays import BoolArray, FloatArray
from ..core.errors import HazregError, warn
from ..core.keywords import explain_attribute
from .distributions import Distributions
from .states import StateDistributions

Kind = TypeVar("Kind", Distributions, StateDistributions)
MAX_CELLS = 500_000_000
"""The largest subjects-by-times table that is built: 4 GB."""
_BLOCK_CELLS = 1 << 17


@dataclass(frozen=True, eq=False, repr=False)
class Batch(Generic[Kind]):
    """A prediction for each row of the data that was given to `predict`."""

    distributions: Kind
    """Those of the complete rows."""
    index: pd.Index
    complete: BoolArray
    follow_up: tuple[float, float] | None = None
    """That of the training rows, if times far beyond it are to give a warning."""

    @classmethod
    def of(cls, distributions: Kind) -> Self:
        """The curves of `distributions`, numbered from 0 and with none missing."""
        count = len(distributions)
        return cls(distributions, pd.RangeIndex(count), np.ones(count, dtype=bool))

    def __len__(self) -> int:
        return len(self.index)

    def __repr__(self) -> str:
        missing = len(self) - len(self.distributions)
        note = f", {missing} with missing covariates" if missing else ""
        return f"<{type(self).__name__} of {len(self)} subject{'s' * (len(self) != 1)}{note}>"

    if not TYPE_CHECKING:  # To a type checker, `__getattr__` would make every name valid.
        __getattr__ = explain_attribute

    def __getitem__(self, rows: Any) -> Self:
        """The curves of some rows, by position, slice or mask."""
        if isinstance(rows, str):
            raise HazregError(f"Curves go by position. Use curves[curves.index == {rows!r}].")
        positions = np.atleast_1d(np.arange(len(self))[rows])
        complete = self.complete[positions]
        subjects = (np.cumsum(self.complete) - 1)[positions[complete]]
        taken = self.distributions.take(subjects)
        return replace(self, distributions=taken, index=self.index[positions], complete=complete)

    def _in_blocks(self, compute: Callable[[Kind, slice], FloatArray], columns: int) -> FloatArray:
        self._check_size(columns)
        subjects = len(self.distributions)
        values = np.empty((len(self), columns))
        values[~self.complete] = np.nan
        positions = None if subjects == len(self) else np.flatnonzero(self.complete)
        cells = max(_BLOCK_CELLS, 2 * self.distributions.setup_cost)
        step = max(1, cells // max(columns, self.distributions.width))
        for start in range(0, subjects if columns else 0, step):
            rows = slice(start, start + step)
            block = self.distributions if subjects <= step else self.distributions.take(rows)
            values[rows if positions is None else positions[rows]] = compute(block, rows)
        return values

    def _check_size(self, columns: int) -> None:
        if len(self) * columns > MAX_CELLS:
            raise HazregError(
                f"{len(self):,} subjects by {columns:,} columns is more than the limit of "
                f"{MAX_CELLS:,} values. Ask for fewer times, or for some of the subjects at a "
                "time with curves[start:stop]."
            )

    def _at_times(
        self,
        compute: Callable[[Kind, FloatArray], FloatArray],
        times: ArrayLike,
        name: str = "time",
    ) -> pd.DataFrame:
        grid = as_times(times, "times" if name == "time" else name)
        warn_if_late(grid, self.follow_up)
        values = self._in_blocks(lambda block, _: compute(block, grid[None, :]), len(grid))
        return pd.DataFrame(values, self.index, pd.Index(grid, name=name), copy=False)

    def _with_limits(
        self, compute: Callable[[Kind, FloatArray], FloatArray], times: ArrayLike
    ) -> pd.DataFrame:
        """`compute` gives the estimates, their errors and their two limits side by side."""
        grid = as_times(times)
        warn_if_late(grid, self.follow_up)
        values = self._in_blocks(lambda block, _: compute(block, grid[None, :]), 4 * len(grid))
        parts = ["estimate", "se", "lower", "upper"]
        columns = pd.MultiIndex.from_product([parts, grid], names=[None, "time"])
        return pd.DataFrame(values, self.index, columns, copy=False)


def warn_if_late(times: FloatArray, follow_up: tuple[float, float] | None) -> None:
    """Warn if a time lies past the end of `follow_up` by more than half its length."""
    if follow_up is not None and len(times):
        first, last = follow_up
        if times.max() > last + (last - first) / 2:
            warn(
                f"The time {times.max():g} is far beyond the follow-up of the training data, which "
                f"ran from {first:g} to {last:g}. Check its unit: the data say nothing about then."
            )


def as_times(times: ArrayLike, name: str = "times") -> FloatArray:
    """One or more times as a flat array, checked to be finite and not negative."""
    return as_numbers(name, times, math.inf)


def as_numbers(name: str, values: ArrayLike, high: float, allow_nan: bool = False) -> FloatArray:
    try:
        given = np.asarray(values)
        if given.dtype.kind in "mM":  # These would silently become counts of nanoseconds.
            raise TypeError
        numbers = np.atleast_1d(given.astype(np.float64))
    except (TypeError, ValueError):
        raise HazregError(f"{name} must be numbers, not {values!r:.80}.") from None
    if numbers.ndim != 1:
        raise HazregError(f"{name} must be a number or a flat list, not of shape {numbers.shape}.")
    good = np.isfinite(numbers) & (numbers >= 0) & (numbers <= high)
    if allow_nan:
        good |= np.isnan(numbers)
    if not good.all():
        bounds = "finite and not negative" if math.isinf(high) else f"from 0 to {high:g}"
        raise HazregError(f"{name} must be {bounds}, but holds {numbers[~good][0]:g}.")
    return numbers

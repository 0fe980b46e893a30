"""The outcome: follow-up times, whether each ended in an event, and entry times."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .arrays import BoolArray, FloatArray
from .errors import HazregError, listing

TIE_TOLERANCE = float(np.sqrt(np.finfo(np.float64).eps))
_TIE_RATIO = 1e-9  # Above the error of a day found as the difference of two dates in years.


@dataclass(frozen=True, eq=False)
class Surv:
    """Row i is at risk on (entry[i], time[i]]. Without entry times it is at risk from 0."""

    time: FloatArray
    event: BoolArray
    entry: FloatArray | None = None

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: Any) -> "Surv":
        entry = None if self.entry is None else self.entry[rows]
        return Surv(self.time[rows], self.event[rows], entry)


def make_surv(
    time: Any,
    event: Any = None,
    entry: Any = None,
    *,
    event_code: int | None = None,
    names: tuple[str, str, str] = ("time", "event", "entry"),
    index: pd.Index | None = None,
) -> Surv:
    """A checked outcome, in arrays of its own.

    `time` ends each row's follow-up and `entry` starts it. `event` is coded 0/1, 1/2 or as
    booleans; without it every row is an event. `event_code` (1 or 2) insists on one coding.
    Messages call the three arguments by `names`, and the rows by `index`.
    """
    stop = _times(time, names[0], None, index)
    happened = np.ones(len(stop), dtype=bool)
    if event is not None:
        status = _numbers(event, names[1], len(stop), index)
        code = event_code or read_event_code(status, names[1])
        happened = status == code
        if not (known := happened | (status == code - 1)).all():
            raise HazregError(
                f"{names[1]} was coded {code - 1} (censored) and {code} (event) when the model "
                f"was fitted, but here it is {status[~known][0]:g} in "
                f"{name_rows(~known, index)}. Recode it in the same way."
            )
    if entry is None:
        return Surv(stop, happened)
    start = _times(entry, names[2], len(stop), index)
    if (empty := start >= stop).any():
        raise HazregError(
            f"{names[2]} must be less than {names[0]}, but is not in {name_rows(empty, index)}. "
            "Correct those rows or leave them out."
        )
    return Surv(stop, happened, start)


def find_event_code(status: FloatArray) -> int | None:
    """The value that means an event: 1 for 0/1, 2 for 1/2, None for neither. NaN is ignored."""
    for code in (1, 2):
        if ((status == code) | (status == code - 1) | np.isnan(status)).all():
            return code
    return None


def read_event_code(status: FloatArray, name: str) -> int:
    """`find_event_code`, which refuses a status that is ambiguous."""
    code = find_event_code(status)
    if code is None:
        found = np.unique(status[~np.isnan(status)])
        cure = (
            f"For competing risks write `factor({name})`, whose first level means censored. "
            f"For one cause, say which value is the event, as in `{name} == {found[-1]:g}`."
            if len(found) <= 10
            else "Are the time and the status in the right order?"
        )
        raise HazregError(
            f"The status, {name!r}, is ambiguous: it has the values "
            f"{listing(int(v) if v.is_integer() else v for v in found.tolist())}, but must "
            f"be 0/1, 1/2 or boolean. {cure}"
        )
    return code


def name_rows(which: BoolArray, index: pd.Index | None = None) -> str:
    """The first few rows of a mask, for a message: ``rows 3, 8 and 20 more``."""
    positions = np.flatnonzero(which)
    shown = listing((positions[:5] if index is None else index[positions[:5]]).tolist())
    more = f" and {len(positions) - 5:,} more" if len(positions) > 5 else ""
    return f"row{'s' * (len(positions) > 1)} {shown}{more}"


def _numbers(values: Any, name: str, length: int | None, index: pd.Index | None) -> FloatArray:
    try:
        if isinstance(values, pd.Series | pd.api.extensions.ExtensionArray):
            plain = values.dtype.kind in "mM" or values.dtype in (np.float64, np.int64, np.bool_)
            values = values.to_numpy() if plain else values.to_numpy(float, na_value=np.nan)
        if np.asarray(values).dtype.kind in "mMc":
            raise TypeError(f"its type is {np.asarray(values).dtype}")
        numbers = np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise HazregError(f"{name} must hold numbers: {error}.") from None
    if numbers.ndim != 1 or (length is not None and len(numbers) != length):
        expected = "one value per row" if length is None else f"{length} values, one per time"
        raise HazregError(f"{name} must have {expected}, but its shape is {numbers.shape}.")
    if not (finite := np.isfinite(numbers)).all():
        fault = "missing" if np.isnan(numbers[~finite][0]) else "infinite"
        raise HazregError(
            f"{name} is {fault} in {name_rows(~finite, index)}. "
            "Correct those rows or leave them out."
        )
    return numbers


def _times(values: Any, name: str, length: int | None, index: pd.Index | None) -> FloatArray:
    times = _numbers(values, name, length, index)
    if (negative := times < 0).any():
        raise HazregError(
            f"Times cannot be negative, but {name} is {times[negative][0]:g} in "
            f"{name_rows(negative, index)}. Correct those rows, or measure from an earlier origin."
        )
    times += 0.0  # -0.0 becomes 0.0, so that times also sort by their bits.
    return times


def tie_sorted_times(times: FloatArray) -> FloatArray:
    """Ascending `times`, with each run that differs only by rounding set to its smallest value.

    As under R's ``timefix``, neighbours are tied if their gap is at most 1.5e-8 of the mean
    distinct time. Unlike there, no gap is small in itself, so the unit of time changes nothing;
    and the mean counts for at most ten medians, so one huge time cannot tie the rest.
    The same array comes back if nothing changes.
    """
    gaps = np.diff(times)
    rises = gaps > 0
    if not (rises & (gaps <= TIE_TOLERANCE * times[-1:])).any():
        return times
    distinct = times[np.concatenate([[True], rises])]
    scale = min(distinct.mean(), 10 * distinct[(len(distinct) - 1) // 2])
    apart = gaps > TIE_TOLERANCE * scale
    return times if np.array_equal(apart, rises) else _first_of_runs(times, apart)


def tie_sorted_in_proportion(times: FloatArray) -> FloatArray:
    """`tie_sorted_times` for models of a density, to which tiny times can be far apart."""
    gaps = np.diff(times)
    apart = gaps > _TIE_RATIO * times[1:]
    if np.count_nonzero(apart) == np.count_nonzero(gaps):
        return times
    return _first_of_runs(times, apart)


def _first_of_runs(times: FloatArray, apart: BoolArray) -> FloatArray:
    """Few times move, so only those are visited."""
    close = np.flatnonzero((times[1:] > times[:-1]) & ~apart)
    lower, upper = times[close], times[close + 1]
    lower[1:][lower[1:] == upper[:-1]] = -np.inf  # These continue the run before them.
    counts = np.searchsorted(times, upper, "right") - close - 1
    moved = np.arange(counts.sum()) + (close + 1 + counts - counts.cumsum()).repeat(counts)
    firsts = times.copy()
    firsts[moved] = np.maximum.accumulate(lower).repeat(counts)
    return firsts


def _hashed(times: FloatArray) -> NDArray[np.uint16]:
    """The lowest bits of each time, which tell most unrounded times apart."""
    return times.view(np.uint64).astype(np.uint16)


def tie_close_times(
    surv: Surv, rule: Callable[[FloatArray], FloatArray] = tie_sorted_times
) -> Surv:
    """`surv` with its entry and exit times tied together by `rule`."""
    times = surv.time if surv.entry is None else np.concatenate([surv.time, surv.entry])
    ascending = np.sort(times)
    tied = rule(ascending)
    if tied is ascending:
        return surv
    # Few times move, and hashing those is much cheaper than sorting the rows.
    moved = tied != ascending
    old, first = np.unique(ascending[moved], return_index=True)
    marked = np.zeros(1 << 16, dtype=bool)
    marked[_hashed(old)] = True
    suspects = np.flatnonzero(marked.take(_hashed(times)))
    place, times = pd.Index(old).get_indexer(times[suspects]), times.copy()
    times[suspects[place >= 0]] = tied[moved][first][place[place >= 0]]
    if surv.entry is None:
        return Surv(times, surv.event)
    time, entry = times[: len(surv)], times[len(surv) :]
    if (empty := entry >= time).any():
        raise HazregError(
            f"The interval from {float(surv.entry[empty][0])!r} to {float(surv.time[empty][0])!r} "
            "has no length beyond rounding error. Correct that row or leave it out."
        )
    return Surv(time, surv.event, entry)

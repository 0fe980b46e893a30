"""The outcome: follow-up times, whether each ended in an event, and entry times."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .arrays import BoolArray, FloatArray
from .errors import HazregError, listing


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

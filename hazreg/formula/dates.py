"""Dates as days since 1970. One that has no time zone is read on the clock of one that has."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import FloatArray
from ..core.errors import HazregError
from .values import Value, as_text

DAY = np.timedelta64(1, "D")
DATES_IN_UTC = "(dates in UTC)"
"""In what a model of format 1 or 2 learnt: it ignored zones, and as.Date() kept the time of day."""


def read_dates(column: pd.Series) -> Value:
    moments = pd.DatetimeIndex(pd.to_datetime(column, utc=True)).tz_localize(None)
    first = column.iloc[moments.notna().argmax()] if len(column) else None
    return Value("date", _days(moments.to_numpy()), zone=getattr(first, "tzinfo", None))


def as_dates(x: Value) -> Value:
    """Dates as they are, and text such as "2020-01-31" or "2020-01-31 12:00" as dates."""
    if x.kind == "date":
        return x
    text = as_text(x)
    try:
        if not all(label[4:5] == "-" for label in text.labels):
            raise ValueError
        moments = pd.to_datetime([*text.labels, None], format="ISO8601")
    except ValueError:
        raise HazregError(f"{x.name} must hold dates written like '2020-01-31'.") from None
    return replace(read_dates(moments.to_series().iloc[text.data]), per_row=x.per_row)


def on_one_clock(first: Value, second: Value) -> tuple[Value, Value]:
    """Two dates, ready to be compared or subtracted."""
    if first.zone is not None and second.zone is not None:
        return first, second
    return local_time(first), local_time(second)


def local_time(x: Value) -> Value:
    """What a clock in the zone of `x` shows."""
    if x.zone is None:
        return x
    moments = pd.DatetimeIndex(np.round(x.data * 86_400_000).astype("datetime64[ms]"), tz="UTC")
    return replace(
        x, data=_days(moments.tz_convert(x.zone).tz_localize(None).to_numpy()), zone=None
    )


def _days(moments: Any) -> FloatArray:
    return (moments - np.datetime64(0, "D")) / DAY

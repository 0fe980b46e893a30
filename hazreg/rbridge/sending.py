"""What the cross-checks send to R: the outcome, and a few subjects and times to compare at."""

from typing import Any

import numpy as np

from ..core.arrays import FloatArray, IntArray
from ..core.surv import Surv
from ..formula import Rows


def outcome_arguments(y: Surv) -> dict[str, Any]:
    """The arguments `time`, `event` and `entry` of an R function. No entry times is NULL."""
    return {"time": y.time, "event": y.event, "entry": y.entry}


def offset_and_strata(rows: Rows, sent: IntArray) -> dict[str, Any]:
    """The arguments `offset` and `strata`, for the rows that are `sent`. Either may be NULL."""
    parts = {"offset": rows.offset, "strata": rows.strata}
    return {name: None if values is None else values[sent] for name, values in parts.items()}


def evenly_spaced(count: int, most: int) -> IntArray:
    """Up to `most` different positions among `count`, from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).astype(np.int64)


def spread_event_times(y: Surv, most: int) -> FloatArray:
    """Up to `most` different event times, at evenly spaced quantiles."""
    return np.unique(np.quantile(y.time[y.event], np.linspace(0, 1, most), method="lower"))

"""Follow-up in its unsplit form, for models that sample or count rows."""

from typing import NamedTuple

import numpy as np

from ..core.arrays import FloatArray, IntArray
from ..core.surv import Surv
from .units import SamplingUnits


class Episodes(NamedTuple):
    """Stretches of one subject's follow-up, in which the covariates and the weight are constant."""

    x: FloatArray
    y: Surv
    units: SamplingUnits
    last_row: IntArray
    """The position of the row that ends each episode."""
    of_row: IntArray
    """The episode that each row is part of."""


def join_episodes(x: FloatArray, y: Surv, units: SamplingUnits) -> Episodes:
    """Join each row to the next one of its subject, if that continues it and nothing has changed.

    With a subject identifier, episodes come in the order of subjects and then of time.
    """
    if units.subject is None or y.entry is None:
        rows = np.arange(len(y))
        return Episodes(x, y, units, rows, rows)
    row, following = units.continuations(y)
    same = np.ones(len(row), dtype=bool)
    for column in (*x.T, units.weights_or_ones):
        same &= column[row] == column[following]
    starts = np.ones(len(y), dtype=bool)
    starts[following[same]] = False
    order = np.lexsort((y.time, units.subject))
    starts = starts[order]
    first, last = order[starts], order[np.roll(starts, -1)]
    of_row = np.empty(len(y), dtype=np.int64)
    of_row[order] = np.cumsum(starts) - 1
    joined = Surv(y.time[last], y.event[last], y.entry[first])
    return Episodes(x.T[:, last].T, joined, units.take(last), last, of_row)

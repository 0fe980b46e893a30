"""Frequency weights as repeated rows, which is the only way to state them to R's survival."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError
from ...data.units import SamplingUnits

_MAX_ROWS = 10_000_000


class Repeated(NamedTuple):
    rows: IntArray
    """The training row of each row that R is given."""
    weights: FloatArray | None
    """Sampling weights, with a mean of 1."""
    groups: IntArray
    """The independent unit of each."""


def repeat_rows(units: SamplingUnits) -> Repeated:
    groups = np.arange(units.size) if units.groups is None else units.groups
    if not units.is_frequency:
        weights = units.scaled_weights if units.is_sampling else None
        return Repeated(np.arange(units.size), weights, groups)
    if (total := units.repeats.sum()) > _MAX_ROWS:
        raise HazregError(
            f"R is given frequency weights as repeated rows. These make {total:,.0f} rows, and "
            f"the limit is {_MAX_ROWS:,}."
        )
    counts = units.repeats.astype(np.int64)
    rows = np.repeat(np.arange(units.size), counts)
    if units.cluster is not None:
        return Repeated(rows, None, groups[rows])
    copy = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
    return Repeated(rows, None, groups[rows] * counts.max() + copy)

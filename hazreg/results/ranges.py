"""The range of each numeric covariate in training, and the warning for values far beyond it."""

from typing import Any

import numpy as np

from ..core.errors import warn
from ..formula import Design, Rows
from ..formula.columns import conform
from ..formula.table import Table

Ranges = dict[str, tuple[float, float]]
FAR = 0.5
"""A value is far outside a range if it lies this share of the range's width beyond an end."""
_MOST_NAMED = 3


def input_ranges(design: Design, rows: Rows, data: Any = None) -> Ranges:
    """Of each numeric column that enters as a number. `rows` are training rows, or from `data`."""
    if not len(rows):
        return {}
    names = {
        name: None
        for variable in design.variables.values()
        if variable.levels is None
        for name in variable.inputs
        if design.input_kinds.get(name) == "number"
    }
    ends = zip(rows.x.min(axis=0).tolist(), rows.x.max(axis=0).tolist(), strict=True)
    ranges = {name: both for name, both in zip(design.columns, ends, strict=True) if name in names}
    if transformed := [name for name in names if name not in ranges]:
        table = Table(rows.source if data is None else data)
        for name in transformed:
            values = conform(table.value(name), "number").numbers()
            values = values if data is None else values[rows.in_table]
            if len(finite := values[np.isfinite(values)]):
                ranges[name] = float(finite.min()), float(finite.max())
    return ranges


def warn_if_far(fitted: Ranges, new: Ranges) -> None:
    """One warning for all the columns whose `new` values lie far outside the `fitted` ranges."""
    far = []
    for name, (low, high) in fitted.items():
        least, most = new.get(name, (low, high))
        margin = FAR * (high - low)
        if margin > 0 and (most > high + margin or least < low - margin):
            value = most if most > high + margin else least
            far.append(
                f"{name} is {value:g}, but ran from {low:g} to {high:g} in the training data"
            )
    if far:
        more = f"; and likewise {len(far) - _MOST_NAMED} more columns" * (len(far) > _MOST_NAMED)
        warn(
            f"{'; '.join(far[:_MOST_NAMED])}{more}. The data say little about such rows. "
            "Check the values and their units."
        )

"""The term ``tcut()``: bands of a quantity that advances with follow-up, such as age."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...core.arrays import FloatArray
from ...core.errors import HazregError
from ...formula.dates import as_dates, local_time
from ...formula.evaluate import Scope
from ...formula.functions.registry import match_arguments
from ...formula.syntax import Call, Node, number_text
from ...formula.table import Table


class TimeScale(NamedTuple):
    node: Node | None
    """The quantity, or None if it is the same for everyone."""
    at_zero: FloatArray
    """Its value at time 0 in each row, in the units of follow-up, as are the `breaks`."""
    breaks: FloatArray
    labels: list[str]


def read_time_scale(call: Call, table: Table) -> TimeScale:
    given, _ = match_arguments(("x", "breaks", "labels", "scale"), call.keywords, call.parts)
    if not {"x", "breaks"} <= given.keys():
        raise HazregError(f"{call.text} needs a value at time 0 and breaks: tcut(age, c(50, 60)).")
    scope = Scope(table, {})
    x, breaks = scope.value(given["x"]), scope.value(given["breaks"])
    if x.kind == "date":
        at_zero, points = local_time(x).data, as_dates(breaks).data
    else:
        at_zero, points = x.numbers() if x.per_row else np.array([x.scalar()]), breaks.vector()
    if breaks.per_row or len(points) < 2 or not (np.diff(points) > 0).all():
        raise HazregError(f"The breaks of {call.text} must be two or more increasing values.")
    scale = scope.value(given["scale"]).scalar() if "scale" in given else 1.0
    if scale <= 0:
        raise HazregError(f"The scale of {call.text} must be greater than 0.")
    shown = [
        str(np.datetime64(int(point), "D")) if x.kind == "date" else number_text(point, 6)
        for point in points
    ]
    labels = [f"{low}+" if high == "Inf" else f"{low} to {high}" for low, high in pairwise(shown)]
    if "labels" in given:
        labels = scope.value(given["labels"]).texts()
    if not len(set(labels)) == len(labels) == len(points) - 1:
        raise HazregError(
            f"{call.text} needs {len(points) - 1} different labels, one for each band."
        )
    at_zero = np.broadcast_to(at_zero * scale, len(table))
    return TimeScale(given["x"] if x.per_row else None, at_zero, points * scale, labels)

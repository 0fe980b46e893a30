"""Reading all groups' curves at once: at given times, and by quantile.

Each function gives a row for each of `groups`, by default all. Its times or probabilities are one
row for all, or a row for each.
"""

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ...curves.step import FLAT_TOLERANCE, earliest_tied, latest_tied, middle_of_stretch
from ...numerics.compiled import kernel
from ...numerics.product_limit import ProductLimit
from ...numerics.searching import search_strata


def value_at(
    steps: ProductLimit,
    values: FloatArray,
    times: FloatArray,
    initial: float | FloatArray,
    groups: IntArray | None = None,
) -> FloatArray:
    """The `values` at the last step up to each time, or else `initial`, which may be by group."""
    times, every = np.atleast_2d(times), _all_groups(steps)
    if groups is not None and len(times) == 1 and len(every) < len(groups):
        return value_at(steps, values, times, initial)[groups]
    groups = every if groups is None else groups
    passed = search_strata(steps.time, steps.starts, groups, latest_tied(times))
    before = np.broadcast_to(initial, len(every))[groups, None]
    return np.where(passed > steps.starts[groups, None], values[passed - 1], before)


def first_from(steps: ProductLimit, times: FloatArray) -> IntArray:
    """Each group's first step at or after each time; failing that, the next group's first."""
    earlier = np.nextafter(earliest_tied(np.atleast_2d(times)), -np.inf)
    return search_strata(steps.time, steps.starts, _all_groups(steps), earlier)


def quantiles(
    steps: ProductLimit,
    curve: FloatArray,
    probabilities: FloatArray,
    groups: IntArray | None = None,
) -> FloatArray:
    """The times at which a curve, or a limit of it, first falls to 1 - p."""
    p, every = np.atleast_2d(probabilities), _all_groups(steps)
    if groups is not None and len(p) == 1 and len(every) < len(groups):
        return quantiles(steps, curve, p)[groups]
    groups = every if groups is None else groups
    rising, stops = _negated_lowest(curve, steps.starts), steps.starts[groups + 1, None]
    places = []
    for level in (1 - p + FLAT_TOLERANCE, 1 - p - FLAT_TOLERANCE):
        place = search_strata(rising, steps.starts, groups, np.nextafter(-level, -np.inf))
        places.append(np.where(place < stops, place, len(curve)))
    return middle_of_stretch(steps.time, places[0], places[1], p, steps.time[stops - 1])


def _all_groups(steps: ProductLimit) -> IntArray:
    return np.arange(len(steps.starts) - 1)


@kernel
def _negated_lowest(curve: FloatArray, starts: IntArray) -> FloatArray:
    """Minus the least value so far in each group, from 1, passing over NaN."""
    rising = np.empty(len(curve))
    for group in range(len(starts) - 1):
        lowest = 1.0
        for step in range(starts[group], starts[group + 1]):
            lowest = curve[step] if curve[step] < lowest else lowest
            rising[step] = -lowest
    return rising

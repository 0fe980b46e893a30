"""`np.searchsorted` within each stratum of an array that holds them end to end."""

import numpy as np

from ..core.arrays import FloatArray, IntArray
from .compiled import kernel

_BATCH = 64


def search_strata(
    values: FloatArray, starts: IntArray, strata: IntArray, limits: FloatArray
) -> IntArray:
    """The first place above each of `limits` among the `values` of each of `strata`.

    Those of stratum s ascend from ``starts[s]``. `limits` has a row for each, or one for all.
    """
    limits = np.array(limits, order="C")
    if len(limits) == 1 and len(starts) <= len(strata):
        return _search_runs(values, starts[:-1], starts[1:], limits)[strata]
    return _search_runs(values, starts[strata], starts[strata + 1], limits)


@kernel
def _search_runs(
    values: FloatArray, starts: IntArray, stops: IntArray, limits: FloatArray
) -> IntArray:
    """A batch is bisected in step, so that its waits for memory overlap."""
    found = np.empty((len(starts), limits.shape[1]), dtype=np.int64)
    low, count, limit = np.empty(_BATCH, np.int64), np.empty(_BATCH, np.int64), np.empty(_BATCH)
    for first in range(0, len(starts), _BATCH):
        size = min(_BATCH, len(starts) - first)
        for j in range(limits.shape[1]):
            longest = 0
            for b in range(size):
                i = first + b
                low[b], count[b] = starts[i], stops[i] - starts[i]
                limit[b], longest = limits[i if len(limits) > 1 else 0, j], max(longest, count[b])
            while longest > 1:
                longest -= longest >> 1
                for b in range(size):
                    half = count[b] >> 1
                    place = np.uint64(min(low[b] + half, len(values) - 1))
                    low[b] += half * (values[place] <= limit[b])
                    count[b] -= half
            for b in range(size):
                found[first + b, j] = low[b] + (count[b] > 0 and values[low[b]] <= limit[b])
    return found

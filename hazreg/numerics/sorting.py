"""Ordering times faster than `np.argsort`, which is several times slower than `np.sort`.

The bits of a positive float, read as an integer, ascend with it. With the lowest of them replaced
by the row's number, one sort of integers orders all rows but those whose times nearly agree.
Whole numbers, such as days, need only be counted.
"""

import numpy as np

from ..core.arrays import FloatArray, IntArray
from .compiled import interruptible, kernel

_MOST_COUNTED = 1 << 14  # With more values, a counting sort's writes miss the cache.


def sort_times(times: FloatArray) -> tuple[IntArray, FloatArray]:
    """The rows in order of `times`, and the times in that order."""
    times = np.ascontiguousarray(times, dtype=np.float64)
    if _are_small_and_whole(times):
        return counting_sort(np.arange(len(times)), times, times.astype(np.int64))[:2]
    mask = (1 << len(times).bit_length()) - 1
    rows, ascending = np.empty(len(times), dtype=np.int64), np.empty(len(times))
    _pack(times.view(np.int64), mask, rows)
    rows.sort()
    if _unpack(times, mask, rows, ascending):
        return rows, ascending
    rows = np.argsort(times)
    return rows, times[rows]


@interruptible
@kernel
def counting_sort(
    rows: IntArray, time: FloatArray, codes: IntArray
) -> tuple[IntArray, FloatArray, IntArray]:
    """`rows` and their `time` in stable order of ``codes[rows]``, and where each code starts."""
    last, in_order = -1, np.empty(len(rows), np.uint32)
    for i in range(len(rows)):
        in_order[i] = codes[np.uint64(rows[i])]
        last = max(last, codes[i])
    sizes = np.zeros((4, last + 2), np.int64)  # Four tallies, so that none waits for itself.
    for i in range(len(rows)):
        sizes[i & 3, np.uint64(in_order[i] + 1)] += 1
    starts = np.cumsum(sizes[0] + sizes[1] + sizes[2] + sizes[3])
    free, sorted_rows, sorted_time = starts.copy(), np.empty_like(rows), np.empty_like(time)
    for i in range(len(rows)):
        code, row, when = in_order[i], rows[i], time[i]
        place = np.uint64(free[code])
        free[code] += 1
        sorted_rows[place], sorted_time[place] = row, when
    return sorted_rows, sorted_time, starts


@kernel
def _are_small_and_whole(times: FloatArray) -> bool:
    limit = min(len(times) // 4, _MOST_COUNTED)
    for start in range(0, len(times), 256):
        whole = True
        for time in times[start : start + 256]:
            whole &= (time == np.floor(time)) & (time >= 0) & (time < limit)
        if not whole:
            return False
    return True


@kernel
def _pack(bits: IntArray, mask: int, keys: IntArray) -> None:
    for i in range(len(bits)):
        ordered = bits[i] ^ ((bits[i] >> 63) & 0x7FFFFFFFFFFFFFFF)  # Negative floats descend.
        keys[i] = (ordered & ~mask) | i


@kernel
def _unpack(times: FloatArray, mask: int, rows: IntArray, ascending: FloatArray) -> bool:
    """Finish by insertion. False if that would take more than linear time."""
    for i in range(len(rows)):
        rows[i] &= mask
        ascending[i] = times[np.uint64(rows[i])]
    moves = 0
    for i in range(1, len(rows)):
        k = i
        while k > 0 and ascending[k - 1] > ascending[k]:
            ascending[k - 1], ascending[k] = ascending[k], ascending[k - 1]
            rows[k - 1], rows[k] = rows[k], rows[k - 1]
            k -= 1
        moves += i - k
        if moves > len(rows):
            return False
    return True

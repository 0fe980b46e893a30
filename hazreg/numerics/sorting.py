"""Ordering times faster than `np.argsort`, which is several times slower than `np.sort`.

The bits of a positive float, read as an integer, ascend with it. With the lowest of them replaced
by the row's number, one sort of integers orders all rows but those whose times nearly agree.
"""

import numpy as np

from ..core.arrays import FloatArray, IntArray
from .compiled import kernel


def sort_times(times: FloatArray) -> tuple[IntArray, FloatArray]:
    """The rows in order of `times`, and the times in that order."""
    times = np.ascontiguousarray(times, dtype=np.float64)
    mask = (1 << len(times).bit_length()) - 1
    rows, ascending = np.empty(len(times), dtype=np.int64), np.empty(len(times))
    _pack(times.view(np.int64), mask, rows)
    rows.sort()
    if _unpack(times, mask, rows, ascending):
        return rows, ascending
    rows = np.argsort(times)
    return rows, times[rows]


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

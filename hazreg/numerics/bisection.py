"""Many roots at once, by bisection."""

from collections.abc import Callable

import numpy as np

from ..core.arrays import BoolArray, FloatArray


def bisect(
    is_before: Callable[[FloatArray], BoolArray], low: FloatArray, high: FloatArray, steps: int
) -> tuple[FloatArray, FloatArray]:
    """Each bracket, halved `steps` times around the point at which `is_before` turns false."""
    for _ in range(steps):
        middle = (low + high) / 2
        before = is_before(middle)
        low, high = np.where(before, middle, low), np.where(before, high, middle)
    return low, high

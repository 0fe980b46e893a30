"""Checks that arrays fit together. Kernels check no bounds, and arrays may come from a file."""

from collections.abc import Mapping

import numpy as np

from .arrays import IntArray
from .errors import HazregError


def check_shapes(owner: object, shapes: Mapping[str, str], **sizes: int) -> None:
    """Require that fields of `owner` have `shapes`, such as "kp", unless they are None.

    Each letter stands for one size throughout, which `sizes` may fix.
    """
    for name, letters in shapes.items():
        value = getattr(owner, name)
        if value is not None:
            shape = (len(value),) if isinstance(value, tuple) else value.shape
            expected = tuple(map(sizes.setdefault, letters, shape))
            require(len(shape) == len(letters) and shape == expected, owner, name)


def check_starts(owner: object, starts: IntArray, total: int, least: int = 0) -> None:
    """Require that `starts` cut `total` items into parts of at least `least`."""
    valid = starts.ndim == 1 and len(starts) > 1 and starts[-1] == total
    valid = valid and starts[0] == starts.min() == 0 and np.diff(starts).min() >= least
    require(valid, owner, "starts")


def require(condition: object, owner: object, name: str) -> None:
    if not condition:
        raise HazregError(f"{type(owner).__name__}.{name} does not fit the rest of the model.")

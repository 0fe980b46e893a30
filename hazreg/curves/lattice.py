"""A costly, smooth function of the linear predictor, read off its values on a lattice.

The lattice does not depend on the subjects. Lagrange's polynomial through the eight nearest points
is exact to about twelve digits.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..core.arrays import FloatArray, IntArray

_STENCIL, _PER_WIDTH = np.arange(-3, 5), 32


class Lattice(NamedTuple):
    members: IntArray
    """For each point, a subject in its stratum."""
    shifts: FloatArray
    """What takes the linear predictor of that subject to the point."""
    interpolation: sparse.csr_array
    """From a row of values per point to one per subject."""


def lattice_for(
    linear: FloatArray,
    strata: IntArray,
    width: float,
    nodes: FloatArray | None = None,
    weights: FloatArray | float = 1.0,
) -> Lattice | None:
    """For a function that changes over a `width`, or None if some predictor is too far out.

    With `nodes`, it gives the mean by `weights` over each subject's `linear` plus its row of them.
    """
    step = width / _PER_WIDTH
    if not (len(linear) and np.abs(linear).max() < 1e6 * step):
        return None
    below, part = np.divmod((linear[:, None] + (0.0 if nodes is None else nodes)) / step, 1.0)
    count = strata.max() + 1
    cells, cell = np.unique(below * count + strata[:, None], return_inverse=True)
    points, point = np.unique(cells[:, None] + _STENCIL * count, return_inverse=True)
    lagrange = [
        math.prod(((part - k) / (j - k) for k in _STENCIL if k != j), start=weights)
        for j in _STENCIL
    ]
    shares = np.stack(lagrange, axis=-1)
    columns = point.reshape(len(cells), -1)[cell.ravel()].ravel()
    starts = np.arange(len(linear) + 1) * shares[0].size
    interpolation = sparse.csr_array((shares.ravel(), columns, starts), (len(linear), len(points)))

    position, stratum = np.divmod(points, count)
    member = np.zeros(count, np.int64)
    member[strata] = np.arange(len(linear))
    members = member[stratum.astype(np.int64)]
    return Lattice(members, position * step - linear[members], interpolation)

"""A costly, smooth function of the linear predictor, read off its values on a lattice.

The lattice does not depend on the subjects. Lagrange's polynomial through the eight nearest points
is usually exact to twelve digits. An area that lies in a far tail can change too steeply for it.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..core.arrays import FloatArray, IntArray

_STENCIL, _PER_WIDTH = np.arange(-3, 5), 32
_ROUGH = 1e-6
"""For the seventh difference over the value. The error is about 0.001 times the eighth."""


class Lattice(NamedTuple):
    members: IntArray
    """For each point, a subject in its stratum."""
    shifts: FloatArray
    """What takes the linear predictor of that subject to the point."""
    interpolation: sparse.csr_array
    """From a row of values per point to one per subject."""
    stencils: IntArray
    """The points of each polynomial."""

    def read(self, values: FloatArray) -> FloatArray | None:
        """Each subject's row, from a row per point, or None if the values are not smooth enough."""
        roughness = np.zeros_like(values)
        differences = np.diff(values[self.stencils], len(_STENCIL) - 1, axis=1)[:, 0]
        for side in self.stencils.T[np.isin(_STENCIL, (0, 1))]:  # A subject lies between these.
            roughness[side] = np.maximum(roughness[side], np.abs(differences))
        found = self.interpolation @ values
        return found if (abs(self.interpolation) @ roughness <= _ROUGH * found).all() else None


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
    stencils = point.reshape(len(cells), -1)
    columns = stencils[cell.ravel()].ravel()
    starts = np.arange(len(linear) + 1) * shares[0].size
    interpolation = sparse.csr_array((shares.ravel(), columns, starts), (len(linear), len(points)))

    position, stratum = np.divmod(points, count)
    member = np.zeros(count, np.int64)
    member[strata] = np.arange(len(linear))
    members = member[stratum.astype(np.int64)]
    return Lattice(members, position * step - linear[members], interpolation, stencils)

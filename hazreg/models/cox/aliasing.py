"""Which contrasts the data determine, when some columns are collinear with others.

A collinear column j is sum_k B[k, j] x[k] among those at risk, so its coefficient can be moved onto
the others without changing the likelihood. A contrast c is the same after any such move only if
c[j] = sum_k c[k] B[k, j].
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...arrays import BoolArray, FloatArray
from ...shapes import check_shapes
from .likelihood import PartialLikelihood

_NEGLIGIBLE = 1e-5  # Columns count as collinear up to about this share of their size.


@dataclass(frozen=True, eq=False)
class Aliasing:
    known: BoolArray
    sizes: FloatArray
    """Of the columns. B is in these units, so that its rounding error can be told."""
    mixtures: FloatArray
    """B."""

    def __post_init__(self) -> None:
        k = int(self.known.sum())
        shapes = {"known": "p", "sizes": "p", "mixtures": "km"}
        check_shapes(self, shapes, k=k, m=len(self.known) - k)

    @classmethod
    def of(cls, likelihood: PartialLikelihood, known: BoolArray) -> Self:
        sizes = np.sqrt(np.mean(likelihood.x**2, axis=0))
        sizes[sizes == 0] = 1.0
        information = likelihood.information(likelihood.at(np.zeros(len(known))))
        rows = (information / np.outer(sizes, sizes))[known]
        mixtures = np.linalg.solve(rows[:, known], rows[:, ~known])
        return cls(known, sizes, np.where(np.abs(mixtures) > _NEGLIGIBLE, mixtures, 0.0))

    def determines(self, contrasts: FloatArray) -> BoolArray:
        """For each row of `contrasts`."""
        scaled = contrasts / self.sizes
        own, others = scaled[:, ~self.known], scaled[:, self.known]
        allowed = _NEGLIGIBLE * (np.abs(own) + np.abs(others) @ np.abs(self.mixtures))
        return (np.abs(own - others @ self.mixtures) <= allowed).all(axis=1)

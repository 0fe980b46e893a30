"""Which contrasts the data determine, when some columns are collinear with others.

A collinear column j is sum_k B[k, j] x[k] among those at risk, so its coefficient can be moved onto
the others without changing the likelihood. A contrast c is the same after any such move only if
c[j] = sum_k c[k] B[k, j].
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ...core.arrays import BoolArray, FloatArray, IntArray
from ...core.shapes import check_shapes
from .likelihood import PartialLikelihood

_NEGLIGIBLE = 1e-5  # Columns count as collinear up to about this share of their size.


@dataclass(frozen=True, eq=False)
class Aliasing:
    known: BoolArray
    sizes: FloatArray
    """Of the columns. B is in these units, so that its rounding error can be told."""
    mixtures: FloatArray
    """B."""
    constants: FloatArray
    """By stratum, what is left of each collinear column. The baseline hazard has taken it up."""

    def __post_init__(self) -> None:
        k = int(self.known.sum())
        shapes = {"known": "p", "sizes": "p", "mixtures": "km", "constants": "sm"}
        check_shapes(self, shapes, k=k, m=len(self.known) - k)

    @classmethod
    def of(cls, likelihood: PartialLikelihood, known: BoolArray, penalty: Any = 0.0) -> Self:
        sizes = np.sqrt(np.mean(likelihood.x**2, axis=0))
        sizes[sizes == 0] = 1.0
        information = likelihood.information(likelihood.at(np.zeros(len(known)))) + penalty
        rows = (information / np.outer(sizes, sizes))[known]
        mixtures = np.linalg.solve(rows[:, known], rows[:, ~known])
        mixtures[np.abs(mixtures) <= _NEGLIGIBLE] = 0.0
        # The longest followed in each stratum, who is at risk if anyone is.
        last = (
            likelihood.x[likelihood.sets.order.stratum_starts[1:] - 1] + likelihood.centres
        ) / sizes
        return cls(known, sizes, mixtures, last[:, ~known] - last[:, known] @ mixtures)

    def determines(self, x: FloatArray, strata: IntArray | None = None) -> BoolArray:
        """Each contrast in `x`, or if their `strata` are given, the curve of each row."""
        scaled, constants = x / self.sizes, 0.0 if strata is None else self.constants[strata]
        own, others = scaled[:, ~self.known], scaled[:, self.known]
        size = np.abs(own) + np.abs(others) @ np.abs(self.mixtures)
        if strata is not None:  # Its constant is a sum of terms of about the columns' sizes, 1.
            size += self.mixtures.any(axis=0)
        allowed = _NEGLIGIBLE * size
        return (np.abs(own - others @ self.mixtures - constants) <= allowed).all(axis=1)

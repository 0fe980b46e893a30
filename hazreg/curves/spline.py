"""Distributions whose log-hazard is a polynomial between breaks, and constant after the last."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..arrays import FloatArray, IntArray
from . import spline_kernels
from .distributions import Distributions


@dataclass(frozen=True, eq=False)
class SplineHazards(Distributions):
    """Subject i has the log-hazard sum over a of loadings[i, a] * shape_a(t)."""

    breaks: FloatArray
    """Ascending from 0."""
    polynomials: FloatArray
    """[piece, power, a]: shape_a in powers 0 to 3 of the time since the piece's break."""
    loadings: FloatArray

    @classmethod
    def interpolating(
        cls,
        breaks: FloatArray,
        shapes: Callable[[FloatArray], FloatArray],
        degree: int,
        loadings: FloatArray,
    ) -> Self:
        """From a function that gives the shapes, on a new last axis, at any times."""
        nodes, widths = np.linspace(0, 1, degree + 1), np.diff(breaks)[:, None]
        values = shapes(breaks[:-1, None] + widths * nodes)
        on_unit_interval = np.linalg.solve(np.vander(nodes, increasing=True), values)
        polynomials = np.zeros((len(breaks), 4, loadings.shape[1]))
        polynomials[:-1, : degree + 1] = (
            on_unit_interval / (widths ** np.arange(degree + 1))[..., None]
        )
        polynomials[-1, 0] = shapes(breaks[-1:])[0]
        return cls(breaks, polynomials, loadings)

    def __len__(self) -> int:
        return len(self.loadings)

    def take(self, subjects: slice | IntArray) -> Self:
        return replace(self, loadings=self.loadings[subjects])

    @property
    def width(self) -> int:
        return len(self.breaks)

    def hazard(self, times: FloatArray) -> FloatArray:
        return self._evaluate(spline_kernels.hazard, times)

    def cumhaz(self, times: FloatArray) -> FloatArray:
        return self._evaluate(spline_kernels.cumhaz, times)

    def quantile(self, probabilities: FloatArray) -> FloatArray:
        with np.errstate(divide="ignore"):
            return self._evaluate(spline_kernels.time_to_cumhaz, -np.log1p(-probabilities))

    def rmst(self, horizons: FloatArray) -> FloatArray:
        return self._evaluate(spline_kernels.area, horizons)

    def mean(self) -> FloatArray:
        return self.rmst(np.array([[np.inf]]))[:, 0]

    def _evaluate(self, kernel: Callable[..., None], arguments: FloatArray) -> FloatArray:
        flat = self.polynomials.reshape(-1, self.loadings.shape[1])
        # Not a matrix product, whose rounding would depend on how many subjects are asked for.
        pieces = np.einsum("ia,ka->ik", self.loadings, flat, order="C")
        out = np.empty((len(self), arguments.shape[1]))
        arguments = np.array(arguments, dtype=np.float64, order="C")
        kernel(self.breaks, pieces.reshape(len(self), len(self.breaks), 4), arguments, out)
        return out

"""Distributions whose log-hazard is a polynomial between breaks, and constant after the last."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..core.arrays import FloatArray, IntArray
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
    starts: FloatArray | None = None
    """A column of times that the subjects are known to have reached. There is no hazard before."""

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
        starts = None if self.starts is None else self.starts[subjects]
        return replace(self, loadings=self.loadings[subjects], starts=starts)

    def given(self, starts: FloatArray) -> Self:
        """Exact however large the hazard is before `starts`, where it may only be extrapolated."""
        return replace(self, starts=np.maximum(starts, 0.0 if self.starts is None else self.starts))

    @property
    def width(self) -> int:
        return len(self.breaks)

    def hazard(self, times: FloatArray) -> FloatArray:
        hazard = self._evaluate(spline_kernels.hazard, times)
        return hazard if self.starts is None else np.where(times >= self.starts, hazard, 0.0)

    def cumhaz(self, times: FloatArray) -> FloatArray:
        return self._evaluate(spline_kernels.cumhaz, times)

    def quantile(self, probabilities: FloatArray) -> FloatArray:
        with np.errstate(divide="ignore"):
            return self._evaluate(spline_kernels.time_to_cumhaz, -np.log1p(-probabilities))

    def rmst(self, horizons: FloatArray) -> FloatArray:
        if self.starts is None:
            return self._evaluate(spline_kernels.area, horizons)
        later = self._evaluate(spline_kernels.area, np.maximum(horizons, self.starts))
        return np.minimum(horizons, self.starts) + later

    def mean(self) -> FloatArray:
        return self.rmst(np.array([[np.inf]]))[:, 0]

    def _evaluate(self, kernel: Callable[..., None], arguments: FloatArray) -> FloatArray:
        flat = self.polynomials.reshape(-1, self.loadings.shape[1])
        # Not a matrix product, whose rounding would depend on how many subjects are asked for.
        pieces = np.einsum("ia,ka->ik", self.loadings, flat, order="C")
        out = np.empty((len(self), arguments.shape[1]))
        arguments = np.array(arguments, dtype=np.float64, order="C")
        pieces, breaks = pieces.reshape(len(self), len(self.breaks), 4), self.breaks[None, :]
        if self.starts is not None:  # Pieces begin at the start, so earlier ones have no width.
            breaks = np.maximum(breaks, self.starts)
            _move_origin(pieces, breaks - self.breaks)
        kernel(breaks, pieces, arguments, out)
        return out


def _move_origin(cubics: FloatArray, by: FloatArray) -> None:
    """Turn the coefficients of p(u) into those of p(u + by), by Horner's scheme."""
    for lowest in range(3):
        for power in range(2, lowest - 1, -1):
            cubics[..., power] += by * cubics[..., power + 1]

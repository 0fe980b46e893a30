"""A fitted log-hazard, as plain arrays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ...core.shapes import check_shapes, require
from ...curves.spline import SplineHazards
from .integral_kernels import hinge
from .terms import LINEAR, TIME, Term

NO_FACTOR = -2


def rounding_at(knot: float, lowest: float, highest: float) -> float:
    """How far a cubic hinge is rounded on each side: halfway to the nearer end of the data."""
    return max(min(knot - lowest, highest - knot), 0.0) / 2


def term_arrays(terms: Sequence[Term]) -> tuple[IntArray, FloatArray]:
    """The variables and the knots of each term's two factors."""
    factors = np.array([[*term, *[(NO_FACTOR, LINEAR)] * (2 - len(term))] for term in terms])
    return factors[:, :, 0].astype(np.int64), factors[:, :, 1].copy()


def arrays_to_terms(variables: IntArray, knots: FloatArray) -> list[Term]:
    pairs = zip(variables.tolist(), knots.tolist(), strict=True)
    return [tuple(f for f in zip(*pair, strict=True) if f[0] != NO_FACTOR) for pair in pairs]


@dataclass(frozen=True, eq=False)
class LogHazard:
    """A sum of terms times coefficients. Arrays indexed by variable have time last."""

    degree: int
    variables: IntArray
    knots: FloatArray
    lowest: FloatArray
    highest: FloatArray
    centres: FloatArray
    coefficients: FloatArray
    """With linear factors measured from `centres`, which keeps large origins from cancelling."""
    straight_tails: bool = False
    """Whether effects go on beyond a covariate's range. Otherwise it is held at the edge."""

    @staticmethod
    def upgrade(fields: dict[str, Any], version: int) -> None:
        if version < 3:
            fields["straight_tails"] = True

    def __post_init__(self) -> None:
        shapes = {"variables": "tf", "knots": "tf", "coefficients": "t"}
        check_shapes(self, shapes | dict.fromkeys(("lowest", "highest", "centres"), "v"), f=2)
        require(self.degree in (1, 3), self, "degree")

    @cached_property
    def terms(self) -> list[Term]:
        return arrays_to_terms(self.variables, self.knots)

    def to_user_units(self) -> FloatArray:
        """The matrix that turns `coefficients` into those of uncentred covariates."""
        terms = self.terms
        place = {term: j for j, term in enumerate(terms)}
        matrix = np.eye(len(terms))
        for j, term in enumerate(terms):
            for parent, multiple in centring_parents(term, self.centres.tolist()):
                matrix[place[parent], j] = multiple
        return matrix

    def term_values(self, x: FloatArray, times: FloatArray) -> FloatArray:
        """A column per term, for each row of `x` at its own time."""
        values = np.ones((len(x), len(self.coefficients)), order="F")
        for j, term in enumerate(self.terms):
            for variable, knot in term:
                values[:, j] *= self._factor(
                    variable, knot, times if variable == TIME else x[:, variable]
                )
        return values

    def distributions(self, x: FloatArray) -> SplineHazards:
        knots = np.unique(self.knots[self.variables == TIME]).tolist()
        loadings = np.zeros((len(knots) + 1, len(x)))
        for term, coefficient in zip(self.terms, self.coefficients.tolist(), strict=True):
            row, value = 0, coefficient
            for variable, knot in term:
                if variable == TIME:
                    row = 1 + knots.index(knot)
                else:
                    value = value * self._factor(variable, knot, x[:, variable])
            loadings[row] += value
        corners = {k + side * self._rounding(TIME, k) for k in knots for side in (-1, 0, 1)}
        breaks = np.array(sorted({0.0, *(corner for corner in corners if corner > 0)}))

        def shapes(times: FloatArray) -> FloatArray:
            return np.stack(
                [np.ones_like(times), *(self._factor(TIME, k, times) for k in knots)], -1
            )

        return SplineHazards.interpolating(breaks, shapes, self.degree, loadings.T.copy())

    def _rounding(self, variable: int, knot: float) -> float:
        if self.degree == 1:
            return 0.0
        return rounding_at(knot, float(self.lowest[variable]), float(self.highest[variable]))

    def _factor(self, variable: int, knot: float, values: FloatArray) -> FloatArray:
        if variable != TIME and not self.straight_tails:
            values = values.clip(self.lowest[variable], self.highest[variable])
        if knot == LINEAR:
            return values - self.centres[variable]
        distance = knot - values if variable == TIME else values - knot
        rounding = self._rounding(variable, knot)
        return hinge.py_func(distance, rounding) if rounding else np.maximum(distance, 0.0)  # type: ignore[attr-defined]


def centring_parents(term: Term, centres: Sequence[float]) -> list[tuple[Term, float]]:
    """The other terms, with their multiples, that appear on multiplying out a centred term."""
    centred = [factor for factor in term if factor[1] == LINEAR and centres[factor[0]]]
    return [
        (tuple(f for f in term if f not in gone), math.prod(-centres[v] for v, _ in gone))
        for count in (1, 2)
        for gone in combinations(centred, count)
    ]

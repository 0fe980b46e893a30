"""Each independent unit's influence on a proportional hazards fit: the infinitesimal jackknife.

Fits to different transitions number the units alike, so that their influences can be added up.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ...core.arrays import BoolArray, FloatArray, IntArray
from ...core.errors import HazregError
from ...formula import Rows
from .likelihood import PartialLikelihood, State

CELLS = 1 << 21
"""Influences are found for as many estimates at a time as fill this many cells."""


class Units(NamedTuple):
    """The independent unit of each row, among `size` of them."""

    of_coefficients: IntArray
    of_baseline: IntArray
    """The influences in a stratum add up to 0, so one that is a single cluster uses subjects."""
    size: int

    @classmethod
    def of(cls, rows: Rows) -> Self:
        units = rows.units
        subjects = units.subject_codes
        groups = own = subjects if units.cluster is None else units.cluster
        if units.cluster is not None and rows.strata is not None:
            some = np.empty(rows.strata.max() + 1, dtype=np.int64)
            some[rows.strata] = groups
            mixed = np.bincount(rows.strata, some[rows.strata] != groups) > 0
            own = np.where(mixed[rows.strata], groups, groups.max() + 1 + subjects)
        return cls(groups, own, int(max(groups.max(), own.max())) + 1)

    def among(self, rows: BoolArray) -> "Units":
        return Units(self.of_coefficients[rows], self.of_baseline[rows], self.size)


@dataclass(frozen=True, eq=False)
class HazardInfluence:
    """Influences have a row per unit, T, such that T'T is the covariance. All is done on demand."""

    build: Callable[[], PartialLikelihood]
    coefficients: FloatArray
    naive_covariance: FloatArray
    units: Units

    @cached_property
    def likelihood(self) -> PartialLikelihood:
        return self.build()

    @cached_property
    def state(self) -> State:
        return self.likelihood.at(np.nan_to_num(self.coefficients))

    @cached_property
    def on_coefficients(self) -> FloatArray:
        weights = self.likelihood.units.influence_weights
        scores = self._sums(
            self.likelihood.x, self.state.means, weights, self.units.of_coefficients
        )
        return scores @ np.nan_to_num(self.naive_covariance)

    def on_hazard(self, factors: FloatArray) -> FloatArray:
        """On sums of the increments at the strata's centres, with a column of `factors` each.

        `factors` has a row per term. A row raises an increment by its event, and lowers it while
        at risk, as it does the score of a covariate that is 1 / total risk above the mean.
        """
        state, declared = self.state, self.likelihood.units
        weights, groups = declared.influence_weights, self.units.of_baseline
        if declared.is_frequency:
            weights = np.where(groups == self.units.of_coefficients, weights, np.sqrt(weights))
        zeros = np.zeros((len(weights), factors.shape[1]))
        means = np.divide(factors, -state.totals[:, None], order="C")
        slopes = state.means.T @ (factors * state.increments[:, None])
        return self._sums(zeros, means, weights, groups) - self.on_coefficients @ slopes

    def _sums(
        self, x: FloatArray, means: FloatArray, weights: FloatArray, groups: IntArray
    ) -> FloatArray:
        at = self.state.relative_risk, self.state.expected, self.state.increments
        sums = self.likelihood.sets.score_sums(x, *at, means, weights, groups)
        missing = self.units.size - len(sums)
        return np.pad(sums, ((0, missing), (0, 0))) if missing else sums


def no_bands_once_saved() -> HazregError:
    return HazregError(
        "A saved model has no confidence bands, because they need the training rows. Fit it to "
        "the data again with fit.refit(data)."
    )

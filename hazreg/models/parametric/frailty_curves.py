"""The curves of a location-scale model with a frailty: given its effects, or averaged over them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError
from ...curves import Distributions
from ...curves.averaged import Averaged
from ...curves.conditional import conditional
from ...inference.frailty import require_same_group
from ...numerics.bisection import bisect
from .curves import DeltaMethod, FamilyDistributions
from .families import Family


@dataclass(frozen=True, eq=False, kw_only=True)
class FrailtyFamilyDistributions(FamilyDistributions):
    """Its offset holds the effects, and its covariance a last row for their own errors."""

    levels: IntArray
    response: FloatArray | None
    """The derivatives of each row's effect by the parameters, and then its posterior error."""

    def take(self, subjects: slice | IntArray) -> Self:
        response = None if self.response is None else self.response[subjects]
        return replace(super().take(subjects), levels=self.levels[subjects], response=response)

    def log_hazard_ratio(self, reference: Self, times: FloatArray) -> FloatArray:
        require_same_group(self.levels, reference.levels)
        return super().log_hazard_ratio(reference, times)

    @property
    def known_response(self) -> FloatArray:
        if self.response is None:
            raise HazregError(
                "A saved model has no intervals for the groups of its frailty, because what they "
                "need would reveal patients' covariates. Fit it again with fit.refit(data)."
            )
        return self.response

    @np.errstate(all="ignore")
    def log_survival_gradient(self, times: FloatArray) -> FloatArray:
        at = self._standardised(self._clock(times))
        by_location = -np.exp(self.law.log_hazard(at.value)) * at.by_l
        plain = np.vstack([super().log_survival_gradient(times), np.zeros(len(self))])
        return plain + (by_location * self.known_response).T


@dataclass(frozen=True, eq=False)
class AveragedFamily(DeltaMethod, Averaged[FrailtyFamilyDistributions]):
    family: Family
    covariance: FloatArray
    start: float
    """The first entry. The effects have their distribution among those who are alive then."""
    variance_response: FloatArray
    """As the base's `response`, for the logarithm of the frailty's variance."""

    def moved(self, base: FrailtyFamilyDistributions, shifts: FloatArray) -> Distributions:
        own = _shifted(base, shifts)
        return conditional(own, np.full((len(own), 1), self.start)) if self.start else own

    @property
    def places(self) -> tuple[FloatArray, IntArray]:
        strata = np.zeros(len(self), np.int64) if self.base.strata is None else self.base.strata
        return self.base.linear(np.zeros(len(self)))[:, 0], strata

    def hazard(self, times: FloatArray) -> FloatArray:
        return self.mixture.hazard(times)

    def quantile(self, probabilities: FloatArray) -> FloatArray:
        if self.family.log_time:
            return self.mixture.quantile(probabilities)
        low, high = (self.mixture.components[k].quantile(probabilities) for k in (0, -1))
        return bisect(lambda middle: self.survival(middle) > 1 - probabilities, low, high, 60)[1]

    @np.errstate(invalid="ignore")
    def log_survival_se(self, times: FloatArray, since: FloatArray | None = None) -> FloatArray:
        gap = self.cumhaz(times) - self.base.cumhaz(times)
        if since is not None:
            gap = np.where(times > since, gap - self.cumhaz(since) + self.base.cumhaz(since), 0.0)
        given = self.base.log_survival_se(times, since)
        return self.effects.band_error(super().log_survival_se(times, since), given, gap)

    @np.errstate(all="ignore")
    def quantile_with_error(
        self, shares: FloatArray, start: float
    ) -> tuple[FloatArray, FloatArray]:
        times, averaged = super().quantile_with_error(shares, start)
        own, given = self.base.quantile_with_error(shares, start)
        gap = self.family.clock(times) - self.family.clock(own)
        return times, self.effects.band_error(averaged, given, gap)

    @cached_property
    def _with_responses(self) -> list[FrailtyFamilyDistributions]:
        """The curves at each node, where those of a new group move with the variance."""
        effects, new, step = self.effects, self.base.levels[:, None] < 0, 1e-5
        wider = replace(effects, variances=effects.variances * math.exp(step))
        slopes = (wider.nodes - effects.nodes) * new / step
        known = self.base.known_response
        return [
            replace(
                _shifted(self.base, shifts),
                response=known + np.outer(slope, self.variance_response),
            )
            for shifts, slope in zip(effects.nodes.T, slopes.T, strict=True)
        ]

    def log_survival_gradient(self, times: FloatArray) -> FloatArray:
        times, first = np.broadcast_to(times, (len(self), 1)), np.full((1, 1), self.start)
        total = np.zeros((len(self.covariance), len(self)))
        shares = self.mixture.weights_among_survivors(times).T
        for share, part in zip(shares, self._with_responses, strict=True):
            gradient = part.log_survival_gradient(np.maximum(times, first) if self.start else times)
            gradient -= part.log_survival_gradient(first) if self.start else 0.0
            total += share * np.where(share > 0, gradient, 0.0)
        return total


def _shifted(base: FrailtyFamilyDistributions, shifts: FloatArray) -> FrailtyFamilyDistributions:
    return replace(base, offset=shifts if base.offset is None else base.offset + shifts)

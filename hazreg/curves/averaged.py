"""Curves averaged over a random effect on their linear predictor, such as a frailty.

Survival is not linear in the effect, so the curve at its mean is not the mean of the curves. With a
gamma frailty of variance 1, a survival of 0.14 at the mean is one of 0.33 among all groups.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, Self, TypeVar

import numpy as np
from scipy import special

from ..core.arrays import BoolArray, FloatArray, IntArray
from .distributions import Distributions
from .lattice import lattice_for
from .mixture import Mixture
from .step import FLAT_TOLERANCE, StepDistributions, middle_of_stretch

Base = TypeVar("Base", bound=Distributions)
_REACH, _MOST_NODES = 5.6, 100


@dataclass(frozen=True, eq=False)
class Effects:
    """Each subject's effect: its centre, plus a "gaussian" term or the logarithm of a "gamma" one.

    The means of those are 0 and 1. They are integrated by the trapezoid rule in normal scores.
    """

    law: str
    centres: FloatArray
    variances: FloatArray
    known: BoolArray
    """Whether the subject's group has data, so that its band is for that group's own curve."""
    largest_variance: float
    """Of any subject, so that no subject's nodes depend on the others."""
    width: float
    """The change in the effect over which survival can fall steeply."""

    def take(self, subjects: slice | IntArray) -> Self:
        centres, variances = self.centres[subjects], self.variances[subjects]
        return replace(self, centres=centres, variances=variances, known=self.known[subjects])

    def band_error(self, averaged: FloatArray, given: FloatArray, gap: FloatArray) -> FloatArray:
        """The error of log survival: that of the `averaged` curve, or for a known group its own.

        A group's own curve is covered by the band `given` its estimated effect, whose centre is a
        `gap` away. Two of these errors either side hold that band.
        """
        return np.where(self.known[:, None], given + np.abs(gap) / 2, averaged)

    @cached_property
    def scores(self) -> FloatArray:
        variance = self.largest_variance
        spread = math.sqrt(variance * (1 + variance) if self.law == "gamma" else variance)
        count = math.ceil(min(max(_REACH * spread / (0.7 * self.width), 7), _MOST_NODES))
        return np.linspace(-_REACH, _REACH, 2 * count + 1)

    @property
    def weights(self) -> FloatArray:
        return special.softmax(-(self.scores**2) / 2)

    @cached_property
    def nodes(self) -> FloatArray:
        """A row per subject, and a column for each of the `weights`."""
        if self.law != "gamma":
            return self.centres[:, None] + np.sqrt(self.variances)[:, None] * self.scores
        variances, which = np.unique(np.clip(self.variances, 1e-12, 1e12), return_inverse=True)
        quantiles = special.gammaincinv(1 / variances[:, None], special.ndtr(self.scores))
        logs = np.log(np.maximum(quantiles * variances[:, None], 1e-100))
        return self.centres[:, None] + logs[which]


@dataclass(frozen=True, eq=False)
class Averaged(Distributions, Generic[Base]):
    """Hazard ratios stay those of the `base`, between subjects with the same effect."""

    base: Base
    effects: Effects

    @abstractmethod
    def moved(self, base: Base, shifts: FloatArray) -> Distributions:
        """Some of the subjects, with `shifts` added to their linear predictors."""

    @property
    @abstractmethod
    def places(self) -> tuple[FloatArray, IntArray] | None:
        """Each subject's linear predictor and stratum, if its curve depends on nothing else."""

    def __len__(self) -> int:
        return len(self.base)

    def take(self, subjects: slice | IntArray) -> Self:
        return replace(self, base=self.base.take(subjects), effects=self.effects.take(subjects))

    @property
    def width(self) -> int:
        return max(self.base.width, len(self.effects.scores))

    @property
    def setup_cost(self) -> int:
        return self.base.setup_cost

    @cached_property
    def mixture(self) -> Mixture:
        nodes = self.effects.nodes
        parts = tuple(self.moved(self.base, shifts) for shifts in nodes.T)
        return Mixture(parts, np.broadcast_to(self.effects.weights, nodes.shape))

    def log_hazard_ratio(self, reference: Self, times: FloatArray) -> FloatArray:
        return self.base.log_hazard_ratio(reference.base, times)

    def survival(self, times: FloatArray) -> FloatArray:
        return self.mixture.survival(times)

    def cumhaz(self, times: FloatArray) -> FloatArray:
        return self.mixture.cumhaz(times)

    def rmst(self, horizons: FloatArray) -> FloatArray:
        """An area is costly, and smooth in the linear predictor, so is read off a lattice."""
        effects, places = self.effects, self.places if len(horizons) == 1 else None
        lattice = places and lattice_for(*places, effects.width, effects.nodes, effects.weights)
        if lattice:
            points = self.moved(self.base.take(lattice.members), lattice.shifts)
            if (areas := lattice.read(points.rmst(horizons))) is not None:
                return np.minimum(areas, horizons)
        return self.mixture.rmst(horizons)

    def mean(self) -> FloatArray:
        return self.mixture.mean()


Steps = TypeVar("Steps", bound=StepDistributions)


class AveragedSteps(Averaged[Steps], StepDistributions):
    """The effect multiplies the cumulative hazard by its exponential."""

    @property
    def jump_times(self) -> FloatArray:
        return self.base.jump_times

    @property
    def follow_up_end(self) -> float | FloatArray:
        return self.base.follow_up_end

    def cumhaz_steps(self) -> FloatArray:
        return self.cumhaz(np.minimum(self.jump_times, self._ends_as_column()))

    def quantile(self, probabilities: FloatArray) -> FloatArray:
        times, ends = self.jump_times, self._ends_as_column()
        counts = []
        for level in (1 - probabilities + FLAT_TOLERANCE, 1 - probabilities - FLAT_TOLERANCE):
            low, size = np.zeros((len(self), probabilities.shape[1]), np.int64), len(times)
            while size > 0:
                half = size // 2
                low += (size - half) * (self.survival(np.minimum(times[low + half], ends)) > level)
                size = half
            counts.append(low)
        return middle_of_stretch(times, counts[0], counts[1], probabilities, ends)

    def log_survival_se(self, times: FloatArray) -> FloatArray:
        """For a new group, the base's times the mean multiplier of the survivors' hazards."""
        error, cumhaz = self.base.log_survival_se(times), self.cumhaz(times)
        multiplier = np.zeros(cumhaz.shape)
        parts = zip(
            self.effects.weights, self.effects.nodes.T, self.mixture.components, strict=True
        )
        with np.errstate(invalid="ignore"):
            for weight, shifts, part in parts:
                multiplier += weight * np.exp(shifts[:, None] + cumhaz - part.cumhaz(times))
            gap = cumhaz - self.base.cumhaz(times)
            return self.effects.band_error(error * multiplier, error, gap)

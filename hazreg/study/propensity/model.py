"""The propensity model: scores, the weights that follow from them, and how those would change."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ...core.arrays import BoolArray, FloatArray
from ...core.errors import HazregError
from ...data.estimated import WeightModel
from ...numerics.newton import Maximum
from ...numerics.weighting import weighted_quantiles
from ..logistic import Logistic, log_probabilities

_EXACT = 1e-12


@dataclass(frozen=True, eq=False)
class PropensityModel(WeightModel):
    """A subject's weight is h / p: p is the chance of their own level, and h picks the population.

    h is 1 for everyone, the chance of the `focal` level for those who got it, and for the overlap
    1 / sum(1 / p_k) (Li and Li, 2019).
    """

    likelihood: Logistic
    overlap: bool
    focal: int | None
    stabilize: bool
    trim: float
    start: FloatArray | None = None

    def __len__(self) -> int:
        return len(self.likelihood.level)

    @cached_property
    def maximum(self) -> Maximum:
        return self.likelihood.fit(_EXACT * len(self), self.start)

    @cached_property
    def scores(self) -> FloatArray:
        """Each level's probability: a row per level, and a column per subject."""
        coefficients = self.maximum.coefficients + self.maximum.step
        return np.exp(log_probabilities(self.likelihood.x, coefficients).clip(-300))

    @cached_property
    def tilt(self) -> FloatArray:
        """h, by subject."""
        if self.overlap:
            return 1 / (1 / self.scores).sum(axis=0)
        return np.ones(len(self)) if self.focal is None else self.scores[self.focal]

    @cached_property
    def weights(self) -> FloatArray:
        """Without any sampling weights."""
        return np.minimum(self._untrimmed, self._cap)

    @property
    def trimmed(self) -> BoolArray:
        return self._untrimmed > self._cap

    @property
    def separated(self) -> BoolArray:
        """Those with no chance of some level. Each Newton step still moves their log odds by 1."""
        x = self.likelihood.x
        return (np.abs(self.maximum.step.reshape(-1, len(x)) @ x) > 0.3).any(axis=0)

    @property
    def sampling(self) -> FloatArray:
        own = self.likelihood.weights
        return np.ones(len(self)) if own is None else own

    def reweighted(self, counts: FloatArray) -> FloatArray:
        drawn, whole, factors = np.flatnonzero(counts), self.likelihood, np.zeros(len(self))
        if not np.bincount(whole.level[drawn], minlength=whole.n_levels).all():
            raise HazregError("A resample holds nobody with one of the treatments.")
        again = self._of(drawn, (counts * self.sampling)[drawn])
        factors[drawn] = again.weights / self.weights[drawn]
        return factors

    def influence_through_weights(self, slopes: FloatArray) -> FloatArray:
        x, whitener = self.likelihood.x, self.maximum.whitener
        own = self.likelihood.level == np.arange(len(self.scores))[:, None]
        # By the linear predictor of level k, log p changes by own_k - p_k, and log h by t_k - p_k.
        if self.overlap:
            target = self.tilt / self.scores
        else:
            target = self.scores if self.focal is None else np.eye(len(own))[:, [self.focal]]
        changes = (target - own) * ~self.trimmed
        by_parameter = np.concatenate([x @ (slopes * each[:, None]) for each in changes[1:]])
        per_score = np.split(whitener.T @ (whitener @ by_parameter), len(own) - 1)
        residuals = ((own - self.scores) * self.sampling)[1:, :, None]
        return np.sum([r * (x.T @ part) for r, part in zip(residuals, per_score, strict=True)], 0)

    def _of(self, subjects: np.ndarray, weights: FloatArray) -> Self:
        whole = self.likelihood
        part = replace(
            whole, x=whole.x.take(subjects, axis=1), level=whole.level[subjects], weights=weights
        )
        return replace(
            self, likelihood=part, start=None if self.separated.any() else self.maximum.coefficients
        )

    @cached_property
    def _untrimmed(self) -> FloatArray:
        level = self.likelihood.level
        weights = self.tilt / self.scores[level, np.arange(len(self))]
        if self.stabilize:
            weights *= (np.bincount(level, self.sampling) / self.sampling.sum())[level]
        return weights

    @cached_property
    def _cap(self) -> float:
        if not self.trim:
            return np.inf
        return float(weighted_quantiles(self._untrimmed, self.sampling, [1 - self.trim])[0])

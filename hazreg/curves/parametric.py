"""Weibull, log-normal and log-logistic distributions.

In each, z = shape * log(t / scale) has a fixed law. For the log-normal, the scale is exp(meanlog)
and the shape is 1 / sdlog.
"""

import functools
import math
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy import special

from ..core.arrays import FloatArray, IntArray
from ..numerics.laws import Extreme, Law, Logistic, Normal
from .distributions import Distributions


@dataclass(frozen=True, eq=False)
class Parametric(Distributions):
    """Subjects that share a shape, and have a scale each."""

    shape: float
    log_scale: FloatArray
    law: ClassVar[Law]

    def __len__(self) -> int:
        return len(self.log_scale)

    def take(self, subjects: slice | IntArray) -> Self:
        return type(self)(self.shape, self.log_scale[subjects])

    @np.errstate(divide="ignore", over="ignore")
    def quantile(self, probabilities: FloatArray) -> FloatArray:
        times = np.exp(self.log_scale[:, None] + self.law.quantile(probabilities) / self.shape)
        return np.where(probabilities < 1, times, np.nan)

    @np.errstate(over="ignore")
    def cumhaz(self, times: FloatArray) -> FloatArray:
        return 0.0 - self.law.log_survival(self._z(times))

    @np.errstate(over="ignore")
    def mean(self) -> FloatArray:
        return np.exp(self.log_scale + self.law.log_moment(np.array(1 / self.shape)))

    @np.errstate(divide="ignore")
    def _z(self, times: FloatArray) -> FloatArray:
        return self.shape * (np.log(times) - self.log_scale[:, None])

    def _log_slope(self, times: FloatArray) -> FloatArray:
        """The log of the derivative of exp(z) in t. It is right at t = 0 too."""
        power = special.xlogy(self.shape - 1, times)
        return math.log(self.shape) + power - self.shape * self.log_scale[:, None]


class Weibull(Parametric):
    """S = exp(-exp(z))."""

    law = Extreme()

    @np.errstate(over="ignore")
    def hazard(self, times: FloatArray) -> FloatArray:
        return np.exp(self._log_slope(times))

    @np.errstate(divide="ignore")
    def rmst(self, horizons: FloatArray) -> FloatArray:
        # E min(T, t) = t S(t) + E[T; T < t]
        cumhaz, order = self.cumhaz(horizons), 1 + 1 / self.shape
        share = np.log(special.gammainc(order, cumhaz))
        earlier = np.exp(self.log_scale[:, None] + math.lgamma(order) + share)
        return horizons * np.exp(-cumhaz) + earlier


class LogNormal(Parametric):
    """z is standard normal."""

    law = Normal()

    def hazard(self, times: FloatArray) -> FloatArray:
        inverse_mills = math.sqrt(2 / math.pi) / special.erfcx(self._z(times) / math.sqrt(2))
        return inverse_mills * self.shape / np.where(times > 0, times, 1.0)

    def rmst(self, horizons: FloatArray) -> FloatArray:
        z, spread = self._z(horizons), 1 / self.shape
        earlier = np.exp(self.log_scale[:, None] + spread**2 / 2 + special.log_ndtr(z - spread))
        return horizons * special.ndtr(-z) + earlier


class LogLogistic(Parametric):
    """S = 1 / (1 + exp(z)). The mean is infinite unless the shape is above 1."""

    law = Logistic()

    @np.errstate(over="ignore")
    def hazard(self, times: FloatArray) -> FloatArray:
        return np.exp(self._log_slope(times) - self.cumhaz(times))

    def rmst(self, horizons: FloatArray) -> FloatArray:
        # S is 1 / (1 + y) with y = exp(z) before the median, and y / (1 + y) with y = exp(-z)
        # after it. Powers of y integrate in closed form, for every shape.
        z, a = self._z(horizons), 1 / self.shape
        y, past = np.exp(np.minimum(z, 0.0)), np.maximum(z, 0.0)
        before, after = np.zeros(z.shape), np.zeros(z.shape)
        growth = max(a - 1, 0.0) * past  # Factored out of `after`, which could overflow.
        for power, coefficient in reversed(list(enumerate(_reciprocal_polynomial()))):
            before = before * y + coefficient * a / (a + power)
            rate = (a - 1 - power) * past
            size = np.exp(np.maximum(rate, 0.0) - growth)
            after += coefficient * size * special.exprel(-abs(rate))
        log_scale = self.log_scale[:, None]
        late = np.exp(np.where(z > 0, log_scale + growth, 0.0)) * a * past * after
        return np.exp(log_scale + a * np.minimum(z, 0.0)) * before + late


FAMILIES: dict[str, type[Parametric]] = {
    "weibull": Weibull,
    "lognormal": LogNormal,
    "loglogistic": LogLogistic,
}


@functools.cache
def _reciprocal_polynomial(terms: int = 21) -> FloatArray:
    """Coefficients of a polynomial within rounding error of 1 / (1 + y) on [0, 1].

    It is (1 - P(y) / P(-1)) / (1 + y), with P the Chebyshev polynomial of that interval.
    """
    chebyshev = np.polynomial.Chebyshev.basis(terms, domain=(0, 1))
    sizes = np.abs(chebyshev.convert(kind=np.polynomial.Polynomial).coef, dtype=np.float64)
    tails = np.cumsum(sizes[::-1])[::-1]
    return tails[1:] / tails[0] * (-1.0) ** np.arange(terms)

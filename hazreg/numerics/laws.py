"""The fixed distributions of a standardised time z, of which parametric families are made.

Each gives logarithms, and stays accurate far into both tails.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from ..core.arrays import FloatArray

_LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)
_NEARLY_NORMAL, _SADDLEPOINT = 1e-6, 0.003


@dataclass(frozen=True)
class Law(ABC):
    shape: float = 0.0
    """The parameter of a law that has one, on a scale without bounds if it is estimated."""
    estimated: ClassVar[bool] = False

    @abstractmethod
    def log_density(self, z: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """With its first and second derivatives."""

    @abstractmethod
    def log_survival(self, z: FloatArray) -> FloatArray: ...

    @abstractmethod
    def quantile(self, probabilities: FloatArray) -> FloatArray: ...

    @abstractmethod
    def log_moment(self, power: FloatArray) -> FloatArray:
        """The logarithm of the mean of exp(power z), which may be infinite."""

    def log_survival_derivatives(self, z: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The log survival, with its first and second derivatives."""
        value, (density, slope, _) = self.log_survival(z), self.log_density(z)
        hazard = np.exp(density - value)
        return value, -hazard, np.where(hazard == 0, 0.0, -hazard * (slope + hazard))

    def log_cdf(self, z: FloatArray) -> FloatArray:
        """This default is for symmetric laws."""
        return self.log_survival(-z)

    def log_hazard(self, z: FloatArray) -> FloatArray:
        return self.log_density(z)[0] - self.log_survival(z)

    @property
    def mean(self) -> float:
        return 0.0


class Extreme(Law):
    """The least extreme value: S = exp(-exp(z)), so that exp(z) is exponential."""

    def log_density(self, z: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        cumhaz = np.exp(z)
        return z - cumhaz, 1 - cumhaz, -cumhaz

    def log_survival(self, z: FloatArray) -> FloatArray:
        return -np.exp(z)

    def log_survival_derivatives(self, z: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        return (self.log_survival(z),) * 3

    def log_cdf(self, z: FloatArray) -> FloatArray:
        return np.where(z < -40, z, np.log(-np.expm1(-np.exp(np.maximum(z, -40)))))

    def log_hazard(self, z: FloatArray) -> FloatArray:
        return z

    def quantile(self, probabilities: FloatArray) -> FloatArray:
        return np.log(-np.log1p(-probabilities))

    def log_moment(self, power: FloatArray) -> FloatArray:
        return special.gammaln(1 + power)

    @property
    def mean(self) -> float:
        return -np.euler_gamma


class Logistic(Law):
    """S = 1 / (1 + exp(z))."""

    def log_density(self, z: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        size = np.abs(z)
        odds = np.exp(-size)
        slope = np.copysign((1 - odds) / (1 + odds), -z)
        return -size - 2 * np.log1p(odds), slope, -2 * odds / (1 + odds) ** 2

    def log_survival(self, z: FloatArray) -> FloatArray:
        return special.log_expit(-z)

    def log_hazard(self, z: FloatArray) -> FloatArray:
        return special.log_expit(z)

    def quantile(self, probabilities: FloatArray) -> FloatArray:
        return special.logit(probabilities)

    def log_moment(self, power: FloatArray) -> FloatArray:
        return np.where(power < 1, -np.log(np.sinc(np.where(power < 1, power, 0.0))), np.inf)


class Normal(Law):
    def log_density(self, z: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        return -0.5 * z * z - _LOG_ROOT_2PI, -z, np.full(z.shape, -1.0)

    def log_survival(self, z: FloatArray) -> FloatArray:
        return special.log_ndtr(-z)

    def log_hazard(self, z: FloatArray) -> FloatArray:
        mills = special.erfcx(np.maximum(z, 0.0) / math.sqrt(2))
        return np.where(z > 0, 0.5 * math.log(2 / math.pi) - np.log(mills), super().log_hazard(z))

    def quantile(self, probabilities: FloatArray) -> FloatArray:
        return special.ndtri(probabilities)

    def log_moment(self, power: FloatArray) -> FloatArray:
        return power**2 / 2


class StudentT(Law):
    """`shape` is the degrees of freedom."""

    def log_density(self, z: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        df, spread = self.shape, self.shape + z * z
        constant = -special.betaln(df / 2, 0.5) - 0.5 * math.log(df)
        value = constant - (df + 1) / 2 * np.log1p(z * z / df)
        return value, -(df + 1) * z / spread, -(df + 1) * (df - z * z) / spread**2

    def log_survival(self, z: FloatArray) -> FloatArray:
        tail = special.stdtr(self.shape, -np.abs(z))
        return np.where(z > 0, np.log(tail), np.log1p(-tail))

    def quantile(self, probabilities: FloatArray) -> FloatArray:
        return special.stdtrit(self.shape, probabilities)

    def log_moment(self, power: FloatArray) -> FloatArray:
        return np.full(power.shape, np.inf)


class LogGamma(Law):
    """exp(z) has the gamma distribution with the shape exp(`shape`) and a rate of 1."""

    estimated = True

    def log_density(self, z: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        order, size = np.exp(self.shape), np.exp(z)
        return order * z - size - special.gammaln(order), order - size, -size

    def log_survival(self, z: FloatArray) -> FloatArray:
        return _log_gamma_tail(np.exp(self.shape), z - self.shape, upper=True)

    def log_cdf(self, z: FloatArray) -> FloatArray:
        return _log_gamma_tail(np.exp(self.shape), z - self.shape, upper=False)

    def quantile(self, probabilities: FloatArray) -> FloatArray:
        return _log_gamma_quantile(math.exp(self.shape), probabilities, upper=False)

    def log_moment(self, power: FloatArray) -> FloatArray:
        order = math.exp(self.shape)
        return special.gammaln(order + power) - math.lgamma(order)


class Prentice(Law):
    """The log-gamma law as Prentice (1974) standardised it. `shape` is Q.

    exp(Q z) / Q^2 is gamma with the shape 1 / Q^2. Q = 1 is `Extreme`, and the limit at 0 `Normal`.
    """

    estimated = True

    def log_density(self, z: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        u = self.shape * z
        value = -z * z * _exp_remainder(u) - _LOG_ROOT_2PI - _stirling_error(self.shape**2)
        return value, -z * special.exprel(u), -np.exp(u)

    def log_survival(self, z: FloatArray) -> FloatArray:
        return self._log_tail(z, upper=True)

    def log_cdf(self, z: FloatArray) -> FloatArray:
        return self._log_tail(z, upper=False)

    def quantile(self, probabilities: FloatArray) -> FloatArray:
        q = self.shape
        if abs(q) < _NEARLY_NORMAL:
            return special.ndtri(probabilities)
        return (_log_gamma_quantile(q**-2, probabilities, upper=q < 0) + math.log(q * q)) / q

    def log_moment(self, power: FloatArray) -> FloatArray:
        q = self.shape
        if abs(q) < _NEARLY_NORMAL:
            return power**2 / 2
        # By Stirling's formula, since the two gamma functions nearly cancel for a small Q.
        grown = np.where(q * power > -1, q * power, 0.0)
        errors = [_stirling_error(q * q / (1 + each)) for each in grown.tolist()]
        value = ((1 + grown) / q**2 - 0.5) * np.log1p(grown) - grown / q**2
        return np.where(q * power > -1, value + errors - _stirling_error(q * q), np.inf)

    def _log_tail(self, z: FloatArray, upper: bool) -> FloatArray:
        q = self.shape
        if abs(q) < _SADDLEPOINT:
            # Barndorff-Nielsen's r*, whose error is of order Q^3. SciPy's series would stop short.
            u = np.clip(q * z, -300, 300)
            stretch, tiny = np.sqrt(2 * _exp_remainder(u)), np.abs(u) < 1e-4
            skew = np.log(special.exprel(u) / stretch) / np.where(tiny, 1.0, u)
            score = z * stretch + q * np.where(tiny, 1 / 3 + u / 36, skew) / stretch
            return special.log_ndtr(-score if upper else score)
        return _log_gamma_tail(q**-2, q * z, upper=upper == (q > 0))


LAWS: dict[str, type[Law]] = {
    "extreme": Extreme,
    "logistic": Logistic,
    "normal": Normal,
    "t": StudentT,
    "loggamma": LogGamma,
    "prentice": Prentice,
}


def _exp_remainder(u: FloatArray) -> FloatArray:
    """(exp(u) - 1 - u) / u^2."""
    small = np.abs(u) < 0.01
    series = 1 / 2 + u * (1 / 6 + u * (1 / 24 + u * (1 / 120 + u * (1 / 720 + u / 5040))))
    return np.where(small, series, (np.expm1(u) - u) / np.where(small, 1.0, u * u))


def _stirling_error(inverse: float) -> float:
    """log gamma(a) less Stirling's approximation, where `inverse` is 1 / a."""
    if inverse < 0.02:
        return inverse * (1 / 12 - inverse**2 * (1 / 360 - inverse**2 / 1260))
    order = 1 / inverse
    return float(special.gammaln(order) - (order - 0.5) * np.log(order) + order - _LOG_ROOT_2PI)


def _log_gamma_tail(order: float, relative: FloatArray, upper: bool) -> FloatArray:
    """Of a gamma variable, at its mean times exp(`relative`)."""
    size, log_size = order * np.exp(relative), relative + np.log(order)
    logarithm = np.log((special.gammaincc if upper else special.gammainc)(order, size))
    lost = (logarithm < -600) | (log_size < -600)
    if not lost.any():
        return logarithm
    # Where the tail or the variable underflows, the first term of the tail's series is enough.
    front = order * log_size - size - special.gammaln(order)
    below = front - np.log(order) - np.log1p(-size / (order + 1))
    above = np.where(np.isinf(size), -np.inf, front - np.log(size - order + 1))
    own, other = (above, below) if upper else (below, above)
    return np.where(
        lost, np.where((relative > 0) == upper, own, np.log(-np.expm1(other))), logarithm
    )


def _log_gamma_quantile(order: float, probabilities: FloatArray, upper: bool) -> FloatArray:
    size = (special.gammainccinv if upper else special.gammaincinv)(order, probabilities)
    log_below = np.log1p(-probabilities) if upper else np.log(probabilities)
    return np.where(size > 1e-250, np.log(size), (log_below + math.lgamma(order + 1)) / order)

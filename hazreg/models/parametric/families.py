"""How each family standardises time: z as a function of the time, the covariates and parameters.

The parameters are linear coefficients, then any that bend time (a log scale for each stratum, or
Gompertz's shape), then the law's own shape if it is estimated.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import special

from ...core.arrays import FloatArray
from ...core.shapes import require
from ...numerics.bisection import bisect
from ...numerics.laws import LAWS, Law

Numbers = FloatArray | float

_SUBDIVISIONS = 64
"""Of each interval between knots. Bounds on the slope there are tight to about 1 / its square."""


class Expansion(NamedTuple):
    """A value for each row, with its derivatives by the linear predictor l and the bend b."""

    value: FloatArray
    by_l: Numbers = 0.0
    by_b: Numbers = 0.0
    by_ll: Numbers = 0.0
    by_lb: Numbers = 0.0
    by_bb: Numbers = 0.0


@dataclass(frozen=True, kw_only=True)
class Family(ABC):
    law_name: str
    law_shape: float = 0.0
    """The law's shape, if it is fixed."""
    intercept: bool = True
    n_bends: int = 0
    """How many bends are estimated."""
    fixed_bend: float = 0.0
    log_time: bool = True
    """Whether times are positive, and enter by their logarithm."""
    columns_vary: ClassVar[bool] = False
    """Whether the `columns` depend on the time."""

    def __post_init__(self) -> None:
        require(self.law_name in LAWS and self.n_bends >= 0, self, "law_name")

    @property
    def n_shapes(self) -> int:
        return int(LAWS[self.law_name].estimated)

    def split(self, parameters: FloatArray) -> tuple[FloatArray, FloatArray, Law]:
        """The linear coefficients, the bends and the law."""
        linear = len(parameters) - self.n_bends - self.n_shapes
        bends = parameters[linear:][: self.n_bends] if self.n_bends else np.array([self.fixed_bend])
        shape = float(parameters[-1]) if self.n_shapes else self.law_shape
        return parameters[:linear], bends, LAWS[self.law_name](shape)

    def clock(self, times: FloatArray) -> FloatArray:
        """The scale on which the other methods take times."""
        return np.log(times) if self.log_time else times

    def columns(self, x: FloatArray, clock: FloatArray) -> FloatArray:
        """What the linear coefficients multiply."""
        return np.concatenate([np.ones((1, len(x))), x.T]).T if self.intercept else x

    def slope_columns(self, x: FloatArray, clock: FloatArray) -> FloatArray | None:
        """The derivative of `columns` by the clock, if they depend on it."""
        return None

    @abstractmethod
    def standardise(self, linear: FloatArray, bend: Numbers, clock: FloatArray) -> Expansion:
        """z."""

    @abstractmethod
    def log_slope(self, slope: Numbers, bend: Numbers, clock: FloatArray) -> Expansion:
        """The logarithm of z's derivative by the clock. `slope` is that of the linear predictor."""

    @abstractmethod
    def clock_at(
        self, z: FloatArray, x: FloatArray, coefficients: FloatArray, offset: Numbers, bend: Numbers
    ) -> FloatArray:
        """When each row's standardised time reaches each of its `z`, or infinity if never."""


@dataclass(frozen=True, kw_only=True)
class LocationScale(Family):
    """z = (clock - sign * linear) / scale. The bend is the logarithm of the scale."""

    sign: float = 1.0
    """-1 if the linear predictor is the logarithm of a rate."""

    def standardise(self, linear: FloatArray, bend: Numbers, clock: FloatArray) -> Expansion:
        precision = np.exp(-bend)
        z, by_l = (clock - self.sign * linear) * precision, -self.sign * precision
        return Expansion(z, by_l, -z, by_lb=-by_l, by_bb=z)

    def log_slope(self, slope: Numbers, bend: Numbers, clock: FloatArray) -> Expansion:
        return Expansion(np.broadcast_to(-bend, clock.shape), by_b=-1.0)

    def clock_at(
        self, z: FloatArray, x: FloatArray, coefficients: FloatArray, offset: Numbers, bend: Numbers
    ) -> FloatArray:
        linear = self.columns(x, np.zeros(len(x))) @ coefficients + offset
        return self.sign * linear[:, None] + z * np.reshape(np.exp(bend), (-1, 1))


@dataclass(frozen=True, kw_only=True)
class Gompertz(Family):
    """The hazard is exp(linear + bend t), and z is the log cumulative hazard."""

    def standardise(self, linear: FloatArray, bend: Numbers, clock: FloatArray) -> Expansion:
        times = np.exp(clock)
        value, first, second = _log_exprel(bend * times)
        return Expansion(linear + clock + value, 1.0, first * times, by_bb=second * times**2)

    def log_slope(self, slope: Numbers, bend: Numbers, clock: FloatArray) -> Expansion:
        times = np.exp(clock)
        value, first, second = _log_exprel(-bend * times)
        return Expansion(-value, by_b=first * times, by_bb=-second * times**2)

    def clock_at(
        self, z: FloatArray, x: FloatArray, coefficients: FloatArray, offset: Numbers, bend: Numbers
    ) -> FloatArray:
        plain = z - (self.columns(x, np.zeros(len(x))) @ coefficients + offset)[:, None]
        # The time is log(1 + shape exp(plain)) / shape, and that product may overflow.
        shape = np.reshape(bend, (-1, 1))
        size = plain + np.log(np.abs(shape))
        grown = np.where(shape > 0, np.logaddexp(0, size), -np.log1p(-np.exp(np.minimum(size, 0))))
        return np.where(size < -40, plain, np.log(grown / np.abs(shape)))


@dataclass(frozen=True, kw_only=True)
class RoystonParmar(Family):
    """z is a natural cubic spline in log time, plus the linear predictor.

    The columns are the spline's, then the covariates, then for each `varying` covariate its
    products with the spline's columns 1 to `n_varying`.
    """

    knots: tuple[float, ...]
    """In log time, with the two boundary knots."""
    varying: tuple[int, ...] = ()
    n_varying: int = 0
    columns_vary: ClassVar[bool] = True

    def columns(self, x: FloatArray, clock: FloatArray) -> FloatArray:
        return self._with_covariates(self._basis(clock, derivative=False), x, x)

    def slope_columns(self, x: FloatArray, clock: FloatArray) -> FloatArray:
        return self._with_covariates(self._basis(clock, derivative=True), np.zeros(x.shape), x)

    def standardise(self, linear: FloatArray, bend: Numbers, clock: FloatArray) -> Expansion:
        return Expansion(linear, 1.0)

    def log_slope(self, slope: Numbers, bend: Numbers, clock: FloatArray) -> Expansion:
        positive = np.maximum(slope, 0.0)
        return Expansion(np.log(positive), 1 / positive, by_ll=-1 / positive**2)

    def clock_at(
        self, z: FloatArray, x: FloatArray, coefficients: FloatArray, offset: Numbers, bend: Numbers
    ) -> FloatArray:
        spline = self.spline(x, coefficients, offset)
        shape = (len(x), z.shape[1])
        first, last = (np.full((len(x), 1), end) for end in (self.knots[0], self.knots[-1]))
        low, high = np.broadcast_to(first, shape), np.broadcast_to(last, shape)
        low, high = bisect(lambda middle: spline(middle, False) < z, low, high, 48)
        # Beyond the boundary knots the spline is a line.
        early, late = (
            end + (z - spline(end, False)) / np.maximum(spline(end, True), 0.0)
            for end in (first, last)
        )
        return np.where(
            z < spline(first, False), early, np.where(z > spline(last, False), late, high)
        )

    def spline(
        self, x: FloatArray, coefficients: FloatArray, offset: Numbers
    ) -> Callable[[FloatArray, bool], FloatArray]:
        """Each row's z, or its derivative, as a function of a shared or own row of log times.

        Beyond the covariates that were fitted, z may fall with time. Such a row's spline is
        tilted about the middle knot, by just enough that it does not.
        """
        own = self._own_coefficients(x, coefficients)
        own[:, 0] += offset
        if self.varying:
            tilt = np.maximum(-self.least_slopes(x, coefficients), 0.0)
            own[:, :2] += np.outer(tilt, [-np.median(self.knots), 1.0])
        return lambda clock, derivative: (self._basis(clock, derivative) @ own[:, :, None])[..., 0]

    def least_slopes(self, x: FloatArray, coefficients: FloatArray) -> FloatArray:
        """The minimum over all times of each row's slope. If it is negative, survival rises."""
        own = self._own_coefficients(x if self.varying else x[:1], coefficients)
        a, b, c = (points @ own.T for points in self._control_points(np.array(self.knots)))
        dips = (b < a) & (b < c)
        vertex = (a * c - b * b) / np.where(dips, a + c - 2 * b, 1.0)
        return np.broadcast_to(np.where(dips, vertex, np.minimum(a, c)).min(axis=0), len(x))

    def slope_bounds(self, x: FloatArray) -> FloatArray:
        """Combinations of the coefficients which, if all are positive, keep `x`'s slopes so."""
        count = len(self.knots)
        steps = np.arange((count - 1) * _SUBDIVISIONS + 1) / _SUBDIVISIONS
        a, b, c = self._control_points(np.interp(steps, np.arange(count), self.knots))
        points = np.vstack([a[0], b, c[-1]])  # The other ends lie between two of these.
        each = x.repeat(len(points), axis=0)
        return self._with_covariates(np.tile(points, (len(x), 1)), np.zeros(each.shape), each)

    def _control_points(self, edges: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Between `edges` a slope is a parabola, which lies among its three Bernstein ordinates."""
        ends, middles = (self._basis(at, True) for at in (edges, (edges[:-1] + edges[1:]) / 2))
        return ends[:-1], 2 * middles - (ends[:-1] + ends[1:]) / 2, ends[1:]

    def _own_coefficients(self, x: FloatArray, coefficients: FloatArray) -> FloatArray:
        """Those of each row's spline, with its covariates taken in."""
        spline, covariates, products = np.split(
            coefficients, np.cumsum([len(self.knots), x.shape[1]])
        )
        own = np.tile(spline, (len(x), 1))
        own[:, 0] += x @ covariates
        by_column = products.reshape(self.n_varying, len(self.varying)).T
        own[:, 1 : 1 + self.n_varying] += x[:, self.varying] @ by_column
        return own

    def _with_covariates(self, basis: FloatArray, main: FloatArray, x: FloatArray) -> FloatArray:
        products = [basis[:, [k]] * x[:, self.varying] for k in range(1, 1 + self.n_varying)]
        return np.hstack([basis, main, *products])

    def _basis(self, clock: FloatArray, derivative: bool) -> FloatArray:
        """Royston and Parmar's (2002), along a new last axis."""
        first, *inner, last = self.knots
        within = np.clip(clock, first, last)

        def power(knot: float, degree: int) -> FloatArray:
            excess = np.maximum(within - knot, 0.0)
            return 3 * excess * excess if degree == 2 else excess * excess * excess

        parts = [np.zeros(clock.shape), np.ones(clock.shape)]
        parts = parts if derivative else [parts[1], clock]
        for knot in inner:
            share = (last - knot) / (last - first)
            slope = power(knot, 2) - share * power(first, 2)
            value = power(knot, 3) - share * power(first, 3) + slope * (clock - within)
            parts.append(slope if derivative else value)
        return np.stack(parts, axis=-1)


def _log_exprel(u: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """log((exp(u) - 1) / u), with its first two derivatives."""
    small, size = np.abs(u) < 0.05, np.maximum(np.abs(u), 0.05)
    value = np.maximum(u, 0.0) + np.log(special.exprel(-np.abs(u)))
    falling = 1 / size - np.exp(-size) / -np.expm1(-size)
    even = 1 / size**2 - 0.25 / np.sinh(np.minimum(size, 600) / 2) ** 2
    square = u * u
    series = 0.5 + u * (1 / 12 - square * (1 / 720 - square / 30240))
    first = np.where(small, series, np.where(u < 0, falling, 1 - falling))
    return value, first, np.where(small, 1 / 12 - square * (1 / 240 - square / 6048), even)

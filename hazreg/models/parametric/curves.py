"""The survival distributions of a fitted family, with their errors by the delta method."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from ...core.arrays import FloatArray, IntArray
from ...curves import Distributions
from ...curves.conditional import conditional
from ...curves.lattice import Lattice, lattice_for
from ...numerics.laws import Law
from .families import Expansion, Family, LocationScale, Numbers, RoystonParmar
from .likelihood import SHAPE_STEP, Points

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)
_SHARES = special.expit(np.r_[-27, -18, -12, np.arange(-8, 9, 2), 11, 15, 21, 30])
_BEFORE = np.array([0.0, 1, 2.5, 4.5, 7, 10, 14, 19, 25, 32])
_TAIL = np.linspace(0, 1, 9)[1:-1]
_EARLIEST = 1e-300
_FAR = 600.0
_FEW_SUBJECTS = 100


class DeltaMethod(Distributions):
    """Errors from the derivatives of log survival, and the `covariance` of the parameters."""

    family: Family
    covariance: FloatArray

    @abstractmethod
    def log_survival_gradient(self, times: FloatArray) -> FloatArray:
        """The derivatives at a column of `times`, with a row per parameter."""

    @property
    def conf_type(self) -> str:
        """Near a survival of 1 it is the log cumulative hazard that is close to normal."""
        return "log-log"

    def conditional_log_survival_se(self, times: FloatArray, starts: FloatArray) -> FloatArray:
        return self.log_survival_se(times, starts)

    def log_survival_se(self, times: FloatArray, since: FloatArray | None = None) -> FloatArray:
        """Of the survival from 0, or from a column of times `since`."""
        start = 0.0 if since is None else self.log_survival_gradient(since)
        errors = np.empty((len(self), times.shape[1]))
        for j in range(times.shape[1]):
            gradient = self.log_survival_gradient(times[:, [j]]) - start
            errors[:, j] = np.sqrt(np.abs(np.sum(gradient * (self.covariance @ gradient), axis=0)))
        if since is None and not self.family.log_time:
            return errors
        return np.where(times > (0.0 if since is None else since), errors, 0.0)

    @np.errstate(all="ignore")
    def quantile_with_error(
        self, shares: FloatArray, start: float
    ) -> tuple[FloatArray, FloatArray]:
        """Quantiles among those alive at `start`, and their errors on the scale of the clock."""
        since = np.full((len(self), 1), start) if start else None
        times = (self if since is None else conditional(self, since)).quantile(shares[None, :])
        slope = self.hazard(times) * (times if self.family.log_time else 1.0)
        return times, self.log_survival_se(times, since) / slope


@dataclass(frozen=True, eq=False)
class FamilyDistributions(DeltaMethod):
    family: Family
    parameters: FloatArray
    covariance: FloatArray
    x: FloatArray
    offset: FloatArray | None = None
    strata: IntArray | None = None

    def __len__(self) -> int:
        return len(self.x)

    def take(self, subjects: slice | IntArray) -> Self:
        offset, strata = (None if a is None else a[subjects] for a in (self.offset, self.strata))
        return replace(self, x=self.x[subjects], offset=offset, strata=strata)  # type: ignore[arg-type]

    @property
    def width(self) -> int:
        return len(self.parameters) + len(_SHARES) + len(_BEFORE)

    @property
    def law(self) -> Law:
        return self.family.split(self.parameters)[2]

    @np.errstate(all="ignore")
    def cumhaz(self, times: FloatArray) -> FloatArray:
        cumhaz = 0.0 - self.law.log_survival(self._standardised(self._clock(times)).value)
        return np.where(times > 0, cumhaz, 0.0) if self.family.log_time else cumhaz

    @np.errstate(all="ignore")
    def hazard(self, times: FloatArray) -> FloatArray:
        clock = self._clock(times)
        log = self.law.log_hazard(self._standardised(clock).value) + self._log_slope(clock)
        return np.exp(log - clock if self.family.log_time else log)

    @np.errstate(all="ignore")
    def quantile(self, probabilities: FloatArray) -> FloatArray:
        clock = self._clock_at(probabilities)
        times = np.exp(clock) if self.family.log_time else clock
        times = np.where(probabilities == 0, 0.0 if self.family.log_time else -np.inf, times)
        return np.where((probabilities < 1) & (times < np.inf), times, np.nan)

    def rmst(self, horizons: FloatArray) -> FloatArray:
        lattice = self._lattice() if len(horizons) == 1 and len(self) > _FEW_SUBJECTS else None
        if lattice is not None and len(lattice.members) <= len(self):
            points = self.take(lattice.members)
            points = replace(points, offset=points._offset + lattice.shifts)
            if (areas := lattice.read(points._areas(horizons))) is not None:
                return np.minimum(areas, horizons)
        return self._areas(horizons)

    @np.errstate(all="ignore")
    def _lattice(self) -> Lattice | None:
        """None unless a curve depends only on the linear predictor and the stratum."""
        if isinstance(self.family, RoystonParmar) and self.family.varying:
            return None
        clock = np.zeros((1, 1))
        # The law's closest quantiles show where survival falls most steeply.
        width = 4 * float(np.diff(self.law.quantile(_SHARES)).min())
        width /= np.max(np.abs(self._standardised(clock).by_l))
        strata = np.zeros(len(self), np.int64) if self.strata is None else self.strata
        width = min(width, 1.0) if self.family.log_time else width
        return lattice_for(self.linear(clock)[:, 0], strata, width)

    @np.errstate(all="ignore")
    def _areas(self, horizons: FloatArray) -> FloatArray:
        """Gauss-Legendre's rule, on panels over which neither survival nor time changes much.

        Each horizon's area goes on from that of the horizon before it.
        """
        quantiles, log_time = self._clock_at(_SHARES[None, :]), self.family.log_time
        areas, rows = np.zeros((len(self), horizons.shape[1])), np.arange(len(self))
        clocks, reached = np.broadcast_to(self._clock(horizons), areas.shape), None
        own = self.family.knots if isinstance(self.family, RoystonParmar) else ()
        knots = np.tile(own, (len(self), 1))  # The rule is exact only where the curve is smooth.

        def integrand(clock: FloatArray) -> FloatArray:
            return np.exp(self.law.log_survival(self._standardised(clock).value) + clock * log_time)

        for column in np.argsort(horizons, axis=1).T:
            end = clocks[rows, column][:, None]
            if log_time:
                bulk = np.minimum(end, np.nan_to_num(quantiles[:, -1:], nan=np.inf))
                middle = np.minimum(np.nan_to_num(quantiles[:, [len(_SHARES) // 2]]), bulk)
                tail = np.hstack([middle + (bulk - middle) * _TAIL, bulk + 5 * _BEFORE[1:]])
                edges = np.hstack([quantiles, bulk - _BEFORE, tail, knots, end])
                edges = np.clip(np.nan_to_num(edges, nan=np.inf), middle - _BEFORE[-1], end)
            else:
                edges = np.clip(np.hstack([quantiles, end * np.linspace(0, 1, 9)]), 0, end)
            if reached is None:
                reached = edges.min(axis=1, keepdims=True)
                total = integrand(reached)[:, 0] * log_time
            edges = np.sort(np.hstack([reached, np.where(edges > reached, edges, end)]))
            edges = edges[:, np.r_[True, np.diff(edges).any(axis=0)]]
            half = np.diff(edges) / 2
            for node, weight in zip(_NODES, _WEIGHTS, strict=True):
                total += weight * np.sum(half * integrand(edges[:, :-1] + half * (1 + node)), 1)
            areas[rows, column], reached = total, end
        return np.where(horizons > 0, np.minimum(areas, horizons), 0.0)

    @np.errstate(all="ignore")
    def mean(self) -> FloatArray:
        family, law = self.family, self.law
        if isinstance(family, LocationScale):
            at = self._standardised(np.zeros((1, 1)))
            scale = np.broadcast_to(1 / np.abs(at.by_l), at.value.shape)[:, 0]
            location = -at.value[:, 0] * scale
            if not family.log_time:
                return location + scale * law.mean
            scales, stratum = np.unique(scale, return_inverse=True)
            return np.exp(location + law.log_moment(scales)[stratum])
        far = np.full((1, 1), _FAR)
        remaining = law.log_survival(self._standardised(far).value) + _FAR
        whole = self.rmst(np.exp(far))
        return np.where(remaining < np.log(whole) - 20, whole, np.inf)[:, 0]

    @np.errstate(all="ignore")
    def log_survival_gradient(self, times: FloatArray) -> FloatArray:
        clock, law = np.broadcast_to(self._clock(times)[:, 0], len(self)), self.law
        linear, bends, _ = self.family.split(self.parameters)
        points = Points(clock, self.family.columns(self.x, clock), self._offset, self.strata)
        at = points.expand(self.family.standardise, linear, bends)
        gradient = points.jacobian(at, len(self.parameters), self.family.n_bends)
        gradient *= -np.exp(law.log_hazard(at.value))
        if law.estimated:
            up, down = (type(law)(law.shape + h) for h in (SHAPE_STEP, -SHAPE_STEP))
            change = up.log_survival(at.value) - down.log_survival(at.value)
            gradient[-1] = change / (2 * SHAPE_STEP)
        return gradient

    @property
    def _offset(self) -> Numbers:
        return 0.0 if self.offset is None else self.offset

    @property
    def _bend(self) -> FloatArray:
        """A column, or one for all."""
        bends = self.family.split(self.parameters)[1]
        return (bends[:1] if self.strata is None else bends[self.strata])[:, None]

    def _clock(self, times: FloatArray) -> FloatArray:
        return self.family.clock(np.maximum(times, _EARLIEST) if self.family.log_time else times)

    def linear(self, clock: FloatArray, slope: bool = False) -> FloatArray:
        family, linear = self.family, self.family.split(self.parameters)[0]
        if isinstance(family, RoystonParmar):
            return family.spline(self.x, linear, self._offset)(clock, slope)
        return (family.columns(self.x, clock) @ linear + self._offset)[:, None]

    def _standardised(self, clock: FloatArray) -> Expansion:
        return self.family.standardise(self.linear(clock), self._bend, clock)

    def _log_slope(self, clock: FloatArray) -> FloatArray:
        clock = np.broadcast_to(clock, (len(self), clock.shape[1]))
        return self.family.log_slope(self.linear(clock, slope=True), self._bend, clock).value

    def _clock_at(self, probabilities: FloatArray) -> FloatArray:
        linear = self.family.split(self.parameters)[0]
        z = self.law.quantile(probabilities)
        return self.family.clock_at(z, self.x, linear, self._offset, self._bend)

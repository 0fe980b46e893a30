"""The log-likelihood of any family, for exact, right-, left- and interval-censored times.

A row adds one term: the log density at its time, or the log probability of its interval. A late
entrant also takes away the log survival at its entry. So the likelihood is a sum of `Part`s, each a
function of the standardised time z at one or two `Points`. The law gives the derivatives by z, and
the chain rule does the rest. Those by the law's own shape have no closed form, and are differences.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ...data.outcomes import IntervalOutcome
from ...numerics.laws import Law
from ...numerics.newton import Derivatives
from .families import Expansion, Family, Numbers

SHAPE_STEP = 1e-3
_BLOCK = 8192
"""Rows are taken in blocks that stay in the processor's cache."""


class Local(NamedTuple):
    """A term's value in each row, with its gradient and Hessian by the z of its points."""

    value: FloatArray
    first: Sequence[FloatArray]
    second: Sequence[Sequence[FloatArray]]


def _density(law: Law, z: Sequence[FloatArray]) -> Local:
    value, first, second = law.log_density(z[0])
    return Local(value, [first], [[second]])


def _above(law: Law, z: Sequence[FloatArray]) -> Local:
    value, first, second = law.log_survival_derivatives(z[0])
    return Local(value, [first], [[second]])


def _below(law: Law, z: Sequence[FloatArray]) -> Local:
    return _probability(law, z, law.log_cdf(z[0]), [1.0])


def _between(law: Law, z: Sequence[FloatArray]) -> Local:
    """The difference is taken in the nearer tail, where it keeps its digits."""
    larger, smaller = law.log_survival(z[0]), law.log_survival(z[1])
    if len(early := np.flatnonzero(smaller > -1e-3)):
        larger[early], smaller[early] = law.log_cdf(z[1][early]), law.log_cdf(z[0][early])
    return _probability(law, z, larger + np.log(-np.expm1(smaller - larger)), [-1.0, 1.0])


def _probability(law: Law, z: Sequence[FloatArray], log: FloatArray, signs: list[float]) -> Local:
    """Moving a limit changes the probability by the density there."""
    first, own = [], []
    for point, sign in zip(z, signs, strict=True):
        density, slope, _ = law.log_density(point)
        first.append(change := sign * np.exp(density - log))
        own.append(change * (slope - change))
        own[-1][change == 0] = 0.0  # The slope may be infinite there.
    if len(z) == 1:
        return Local(log, first, [own])
    mixed = -first[0] * first[1]
    return Local(log, first, [[own[0], mixed], [mixed, own[1]]])


class Points(NamedTuple):
    """One time for each of some rows."""

    clock: FloatArray
    columns: FloatArray
    offset: Numbers
    strata: IntArray | None

    def expand(
        self,
        function: Callable[[FloatArray, Numbers, FloatArray], Expansion],
        linear: FloatArray,
        bends: FloatArray,
    ) -> Expansion:
        bend = float(bends[0]) if self.strata is None else bends[self.strata]
        return function(self.columns @ linear + self.offset, bend, self.clock)

    def jacobian(self, at: Expansion, size: int, n_bends: int) -> FloatArray:
        """The derivatives of `at` by all the parameters, with a row per parameter."""
        linear = self.columns.shape[1]
        rows = np.empty((size, len(self.clock)))
        rows[linear:] = 0.0
        np.multiply(self.columns.T, at.by_l, out=rows[:linear])
        if n_bends == 1:
            rows[linear] = at.by_b
        elif n_bends:
            rows[linear + self._stratum, np.arange(len(self.clock))] = at.by_b
        return rows

    def add_curvature(
        self, hessian: FloatArray, at: Expansion, weights: FloatArray, n_bends: int
    ) -> None:
        """Add the weighted sum of the second derivatives of `at`."""
        linear = self.columns.shape[1]
        if np.ndim(at.by_ll):
            hessian[:linear, :linear] += (self.columns.T * (weights * at.by_ll)) @ self.columns
        for stratum in range(n_bends):
            own = weights if n_bends == 1 else weights * (self._stratum == stratum)
            cross = (own * at.by_lb) @ self.columns
            hessian[linear + stratum, :linear] += cross
            hessian[:linear, linear + stratum] += cross
            hessian[linear + stratum, linear + stratum] += (own * at.by_bb).sum()

    @property
    def _stratum(self) -> IntArray:
        assert self.strata is not None
        return self.strata


class Part(NamedTuple):
    term: Callable[[Law, Sequence[FloatArray]], Local]
    sign: float
    rows: IntArray
    weights: FloatArray
    points: tuple[Points, ...]
    slope: Points | None
    """For exact times, whose density has the factor dz/dt."""


@dataclass(frozen=True, eq=False)
class Likelihood:
    family: Family
    parts: tuple[Part, ...]
    n_rows: int

    @classmethod
    def of(
        cls,
        family: Family,
        x: FloatArray,
        y: IntervalOutcome,
        weights: FloatArray,
        offset: FloatArray | None = None,
        strata: IntArray | None = None,
        basis: Callable[[FloatArray], FloatArray] = np.asfortranarray,
    ) -> "Likelihood":
        """`basis` maps the family's columns to those whose coefficients are the parameters."""

        def points(rows: IntArray, times: FloatArray, slope: bool = False) -> Points:
            clock, own = family.clock(times[rows]), None if strata is None else strata[rows]
            if slope:
                columns = family.slope_columns(x.T.take(rows, axis=1).T, clock)
                empty = np.broadcast_to(0.0, (len(rows), 0))
                return Points(clock, empty if columns is None else basis(columns), 0.0, own)
            shift = 0.0 if offset is None else offset[rows]
            return Points(clock, basis(family.columns(x.T.take(rows, axis=1).T, clock)), shift, own)

        origin = 0.0 if family.log_time else -np.inf
        lower = y.lower if y.entry is None else np.maximum(y.lower, y.entry)
        bounded_below, bounded_above = lower > origin, np.isfinite(y.upper) & ~y.is_exact
        kinds = [
            (_density, 1.0, y.is_exact, lower),
            (_above, 1.0, bounded_below & np.isinf(y.upper), lower),
            (_below, 1.0, ~bounded_below & bounded_above, y.upper),
            (_between, 1.0, bounded_below & bounded_above, lower),
            *([] if y.entry is None else [(_above, -1.0, y.entry > origin, y.entry)]),
        ]
        parts = []
        for term, sign, chosen, times in kinds:
            everyone = np.flatnonzero(chosen)
            for start in range(0, len(everyone), _BLOCK):
                rows = everyone[start : start + _BLOCK]
                slope = points(rows, lower, slope=True) if term is _density else None
                at: tuple[Points, ...] = (points(rows, times),)
                if term is _between and family.columns_vary:
                    at += (points(rows, y.upper),)
                elif term is _between:
                    at += (at[0]._replace(clock=family.clock(y.upper[rows])),)
                parts.append(Part(term, sign, rows, sign * weights[rows], at, slope))
        return cls(family, tuple(parts), len(y))

    @np.errstate(all="ignore")
    def derivatives(self, parameters: FloatArray) -> Derivatives:
        size, n_bends = len(parameters), self.family.n_bends
        loglik, score, hessian = 0.0, np.zeros(size), np.zeros((size, size))
        for part, term in zip(self.parts, self._terms(parameters), strict=True):
            weights, local = part.weights, term.local
            loglik += float(weights @ term.value)
            score += term.gradient(weights, total=True)
            for j, (points, at) in enumerate(zip(part.points, term.expansions, strict=True)):
                points.add_curvature(hessian, at, weights * local.first[j], n_bends)
                for k in range(j + 1):
                    block = (
                        term.jacobians[j] @ (term.jacobians[k] * (weights * local.second[j][k])).T
                    )
                    hessian += block if j == k else block + block.T
            if term.slope is not None:
                assert part.slope is not None
                if part.slope.columns.size:
                    part.slope.add_curvature(hessian, term.slope, weights, 0)
                elif np.ndim(term.slope.by_bb):
                    hessian[-1, -1] += weights @ term.slope.by_bb
            if term.by_shape is not None:
                _, first, second = term.by_shape
                cross = sum(J @ (weights * g) for J, g in zip(term.jacobians, first, strict=True))
                hessian[-1] += cross
                hessian[:, -1] += cross
                hessian[-1, -1] += weights @ second
        if not (np.isfinite(loglik) and np.isfinite(hessian).all()):
            return -np.inf, score, hessian
        return loglik, score, -(hessian + hessian.T) / 2

    @np.errstate(all="ignore")
    def by_row(self, parameters: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each row's log-likelihood and score, without its weight."""
        values, scores = np.zeros(self.n_rows), np.zeros((self.n_rows, len(parameters)))
        for part, term in zip(self.parts, self._terms(parameters), strict=True):
            values[part.rows] += part.sign * term.value
            scores[part.rows] += term.gradient(np.full(len(part.rows), part.sign), total=False).T
        return values, scores

    def _terms(self, parameters: FloatArray) -> Iterator["_Term"]:
        return (_Term(self.family, part, parameters) for part in self.parts)


class _Term:
    """A part, evaluated at some parameters."""

    def __init__(self, family: Family, part: Part, parameters: FloatArray) -> None:
        linear, bends, law = family.split(parameters)
        size, n_bends = len(parameters), family.n_bends
        self.expansions = [each.expand(family.standardise, linear, bends) for each in part.points]
        self.jacobians = [
            points.jacobian(at, size, n_bends)
            for points, at in zip(part.points, self.expansions, strict=True)
        ]
        z = [at.value for at in self.expansions]
        self.local = part.term(law, z)
        self.value, self.slope, self.by_shape = self.local.value, None, None
        if (points := part.slope) is not None:
            self.slope = points.expand(family.log_slope, linear[: points.columns.shape[1]], bends)
            self.value = self.value + self.slope.value - (points.clock if family.log_time else 0.0)
            if not points.columns.size:
                points = part.points[0]
            self.slope_jacobian = points.jacobian(self.slope, size, n_bends)
        if law.estimated:
            step = SHAPE_STEP * max(1.0, abs(law.shape))
            up, down = (part.term(type(law)(law.shape + h), z) for h in (step, -step))
            self.by_shape = (
                (up.value - down.value) / (2 * step),
                [(a - b) / (2 * step) for a, b in zip(up.first, down.first, strict=True)],
                (up.value - 2 * self.local.value + down.value) / step**2,
            )

    def gradient(self, weights: FloatArray, total: bool) -> FloatArray:
        """The weighted score of each row, in columns, or their `total`."""
        apply = np.matmul if total else np.multiply
        pairs = zip(self.jacobians, self.local.first, strict=True)
        gradient: FloatArray = reduce(np.add, (apply(J, weights * g) for J, g in pairs))
        if self.slope is not None:
            gradient += apply(self.slope_jacobian, weights)
        if self.by_shape is not None:
            gradient[-1] += apply(self.by_shape[0], weights)
        return gradient

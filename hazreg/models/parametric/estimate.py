"""Maximum likelihood for any family, on columns that are orthonormal whatever the user's units."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...core.arrays import BoolArray, FloatArray
from ...core.errors import HazregError
from ...core.surv import name_rows
from ...data.outcomes import IntervalOutcome
from ...formula import Rows
from ...numerics.newton import Derivatives, Maximum
from ...numerics.significance import above_rounding
from .basis import Basis
from .families import Family, Gompertz, RoystonParmar
from .likelihood import Likelihood
from .search import SETTLED, find_maximum
from .starts import starting_values

_PILOT_ROWS = 1500
_FLAT = 50.0
"""A log scale or shape with an error this many times its size, and 1, is not identified."""


class Estimate(NamedTuple):
    parameters: FloatArray
    """NaN for a column that is collinear with earlier ones."""
    covariance: FloatArray
    naive_covariance: FloatArray
    loglik: float
    diverging: BoolArray
    iterations: int
    constrained: bool = False
    """Whether the maximum without constraints has a survival curve that rises."""


def intervals_of(rows: Rows, log_time: bool) -> IntervalOutcome:
    """The outcome as intervals, if the family can give it a likelihood."""
    outcome = rows.outcome
    y = outcome if isinstance(outcome, IntervalOutcome) else IntervalOutcome.of(rows.y)
    if log_time and (at_zero := y.upper <= 0).any():
        raise HazregError(
            f"This distribution has no events at time 0, but there is one in "
            f"{name_rows(at_zero, rows.kept_index)}. If it happened within the first unit of time, "
            "say so with Surv(lower, upper, type='interval2'), or give it a positive time."
        )
    return y


def typical_times(y: IntervalOutcome, log_time: bool) -> FloatArray:
    """A time for each row from which to start: its own, or the middle of its interval."""
    lower = y.lower if y.entry is None else np.maximum(y.lower, y.entry)
    lower = np.maximum(lower, 0.0) if log_time else np.where(np.isinf(lower), y.upper, lower)
    times = np.where(np.isinf(y.upper), lower, (lower + y.upper) / 2)
    return np.where(times > 0, times, times.max()) if log_time else times


class _Problem:
    """A family's likelihood, in parameters that are free of the units of time and covariates."""

    def __init__(self, family: Family, rows: Rows, x: FloatArray) -> None:
        self.family, self._rows, self._x = family, rows, x
        self._y, self.weights = intervals_of(rows, family.log_time), rows.units.scaled_weights
        clock = family.clock(typical_times(self._y, family.log_time))
        columns = family.columns(x, clock)
        self.basis = basis = Basis(columns, self.weights, family.intercept)
        columns = basis(columns)
        self.starts = list(
            starting_values(family, columns, clock, self._y, self.weights, rows.offset)
        )
        # A location has the unit of time unless it is one of log time. Gompertz's shape is a rate.
        unit = 1.0 if family.log_time else float(np.exp(family.split(self.starts[0])[1][0]))
        is_rate = isinstance(family, Gompertz)
        rate = np.exp(-np.average(clock, weights=self.weights)) if is_rate else 1.0
        self.unit = unit
        self.units = np.array([unit] * basis.size + [rate] * family.n_bends + [1] * family.n_shapes)
        for start in self.starts:
            start[: basis.size] /= unit
        self.likelihood = self._likelihood_of(slice(None), columns)
        self._pilot = None
        stride = len(x) // (_PILOT_ROWS + 20 * len(self.units))
        if stride > 15 and len(self.starts) == 1:
            # A fit to some of the rows halves the number of passes over all of them.
            self._pilot = self._likelihood_of(slice(None, None, stride), columns)

    def maximum(self, precise: bool) -> tuple[Maximum, bool, bool]:
        """Where the search ends, whether that is a maximum, and whether it was constrained."""
        family, climbs = self.family, []

        def climb(
            likelihood: Likelihood, start: FloatArray, constraints: FloatArray | None = None
        ) -> tuple[Maximum, bool]:
            def derivatives(parameters: FloatArray) -> Derivatives:
                loglik, score, information = likelihood.derivatives(parameters * self.units)
                return loglik, score * self.units, information * self.units * self.units[:, None]

            return find_maximum(derivatives, start, family.n_shapes > 0, precise, constraints)

        if self._pilot is not None:
            pilot, regular = climb(self._pilot, self.starts[0])
            climbs = [climb(self.likelihood, pilot.coefficients)] if regular else []
        if not (climbs and climbs[0][1]):
            climbs = [climb(self.likelihood, start) for start in self.starts]
        best, regular = max(climbs, key=lambda each: max(-np.inf, each[0].loglik))
        if not np.isfinite(best.loglik):
            raise HazregError(
                "The likelihood cannot be computed for these data. Check the times and covariates "
                "for extreme values."
            )
        constrained: list[int] = []
        while isinstance(family, RoystonParmar):
            # The likelihood keeps the hazard positive only at exact event times. The row whose
            # curve rises most is constrained, then the next if one still rises, and so on.
            slopes = family.least_slopes(self._x, self.basis.to_user @ best.coefficients)
            if slopes[worst := int(slopes.argmin())] >= 0 or worst in constrained:
                break
            constrained.append(worst)
            bounds = self.basis(family.slope_bounds(self._x[constrained]))
            best, regular = climb(self.likelihood, self.starts[0], bounds)
        return best, regular, bool(constrained)

    def _likelihood_of(self, part: slice, orthonormal: FloatArray) -> Likelihood:
        family, rows = self.family, self._rows
        offset = None if rows.offset is None else rows.offset[part]
        strata = rows.strata[part] if rows.strata is not None and family.n_bends > 1 else None
        data = self._y.take(part), self.weights[part], offset, strata
        if family.columns_vary:
            return Likelihood.of(family, self._x[part], *data, self.basis)
        return Likelihood.of(replace(family, intercept=False), orthonormal[part], *data)


def estimate(family: Family, rows: Rows, x: FloatArray, sandwich: bool = False) -> Estimate:
    """Fit `family` with the covariates `x` to the outcome, weights, offset and strata of `rows`."""
    problem = _Problem(family, rows, x)
    best, regular, constrained = problem.maximum(precise=True)
    basis, unit, units = problem.basis, problem.unit, problem.units
    to_user = np.zeros((len(basis.kept) + len(units) - basis.size, len(units)))
    to_user[: len(basis.kept), : basis.size] = basis.to_user * unit
    to_user[len(basis.kept) :, basis.size :] = np.diag(units[basis.size :])
    spread = np.r_[basis.spread / unit, 1 / units[basis.size :]]
    diverging = np.abs(to_user @ best.step) * spread > SETTLED
    flat = best.covariance.diagonal() > (_FLAT * np.maximum(np.abs(best.coefficients), 1)) ** 2
    if (flat[basis.size :].any() or not regular) and not diverging.any():
        diverging[:] = True
    moved = (best.coefficients - problem.starts[0])[basis.size :]
    narrowed = moved > 1e3 if isinstance(family, Gompertz) else moved < -np.log(1e3)
    if diverging.any() and not family.n_shapes and narrowed.any():
        raise HazregError(
            "The likelihood has no maximum, because the distribution can close in on the observed "
            "times. There are too few rows with events at different times for this model, or for "
            "one of its strata."
        )
    naive = covariance = to_user @ best.covariance @ to_user.T
    if sandwich:
        scores = problem.likelihood.by_row(best.coefficients * units)[1] * units
        scale = problem.weights.sum() / rows.weights_or_ones.sum()
        influence = scores @ (scale * best.covariance @ to_user.T)
        covariance = above_rounding(rows.units.variance(influence), naive)
    unknown = np.where(np.r_[basis.kept, np.ones(len(units) - basis.size, bool)], 0.0, np.nan)
    return Estimate(
        to_user @ best.coefficients + unknown,
        covariance + unknown + unknown[:, None],
        naive + unknown + unknown[:, None],
        best.loglik,
        diverging & (unknown == 0),
        best.iterations,
        constrained,
    )


def null_loglik(family: Family, rows: Rows) -> float:
    """The log-likelihood with no covariates."""
    if isinstance(family, RoystonParmar):
        family = replace(family, varying=(), n_varying=0)
    best = _Problem(replace(family, intercept=True), rows, rows.x[:, :0]).maximum(precise=False)[0]
    return best.loglik + (best.gain if best.converged else 0.0)

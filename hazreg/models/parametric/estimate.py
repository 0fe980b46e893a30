"""Maximum likelihood for any family, on columns that are orthonormal whatever the user's units."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ...core.arrays import BoolArray, FloatArray
from ...core.errors import HazregError
from ...core.surv import name_rows
from ...data.outcomes import IntervalOutcome
from ...formula import Rows
from ...formula.penalties import PenalisedTerm
from ...inference.shrinkage import balanced_penalty
from ...numerics.newton import COLLINEAR, Derivatives, Maximum, newton_step
from .families import Family, Gompertz, LocationScale, RoystonParmar
from .likelihood import Likelihood
from .search import SETTLED, find_maximum

_PILOT_ROWS = 1500
_FAR_OUTLIER = 7.0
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


def estimate(family: Family, rows: Rows, x: FloatArray, sandwich: bool = False) -> Estimate:
    """Fit `family` with the covariates `x` to the outcome, weights, offset and strata of `rows`."""
    y, weights = intervals_of(rows, family.log_time), rows.units.scaled_weights
    clock = family.clock(typical_times(y, family.log_time))
    columns = family.columns(x, clock)
    basis = Basis(columns, weights, family.intercept)
    strata = rows.strata if family.n_bends > 1 else None
    starts = list(_starts(family, basis(columns), clock, y, weights, rows.offset))
    del columns
    # The search is free of the unit of time, which a location has unless it is one of log time,
    # and which Gompertz's shape has as a rate.
    unit = 1.0 if family.log_time else float(np.exp(family.split(starts[0])[1][0]))
    rate = np.exp(-np.average(clock, weights=weights)) if isinstance(family, Gompertz) else 1.0
    units = np.r_[[unit] * basis.size, [rate] * family.n_bends, np.ones(family.n_shapes)]
    for start in starts:
        start[: basis.size] /= unit

    def likelihood_of(part: slice) -> Likelihood:
        offset, own = (None if each is None else each[part] for each in (rows.offset, strata))
        return Likelihood.of(family, x[part], y.take(part), weights[part], offset, own, basis)  # type: ignore[arg-type]

    def climb(
        likelihood: Likelihood, start: FloatArray, constraints: FloatArray | None = None
    ) -> tuple[Maximum, bool]:
        def derivatives(parameters: FloatArray) -> Derivatives:
            loglik, score, information = likelihood.derivatives(parameters * units)
            return loglik, score * units, information * units * units[:, None]

        return find_maximum(derivatives, start, family.n_shapes > 0, constraints)

    likelihood, climbs = likelihood_of(slice(None)), []
    if (stride := len(y) // (_PILOT_ROWS + 20 * len(units))) > 15 and len(starts) == 1:
        # A fit to some of the rows halves the number of passes over all of them.
        pilot, regular = climb(likelihood_of(slice(None, None, stride)), starts[0])
        climbs = [climb(likelihood, pilot.coefficients)] if regular else []
    if not (climbs and climbs[0][1]):
        climbs = [climb(likelihood, start) for start in starts]
    best, regular = max(climbs, key=lambda climb: np.nan_to_num(climb[0].loglik, nan=-np.inf))
    if not np.isfinite(best.loglik):
        raise HazregError(
            "The likelihood cannot be computed for these data. Check the times and covariates for "
            "extreme values."
        )

    constrained: list[int] = []
    while isinstance(family, RoystonParmar):
        # The likelihood keeps the hazard positive only at exact event times. The row whose curve
        # rises most is constrained, then the next if one still rises, and so on.
        slopes = family.least_slopes(x, basis.to_user @ best.coefficients)
        if slopes[worst := int(slopes.argmin())] >= 0 or worst in constrained:
            break
        constrained.append(worst)
        best, regular = climb(likelihood, starts[0], basis(family.slope_bounds(x[constrained])))

    to_user = np.zeros((len(basis.kept) + len(units) - basis.size, len(units)))
    to_user[: len(basis.kept), : basis.size] = basis.to_user * unit
    to_user[len(basis.kept) :, basis.size :] = np.diag(units[basis.size :])
    spread = np.r_[basis.spread / unit, 1 / units[basis.size :]]
    diverging = np.abs(to_user @ best.step) * spread > SETTLED
    flat = best.covariance.diagonal() > (_FLAT * np.maximum(np.abs(best.coefficients), 1)) ** 2
    if (flat[basis.size :].any() or not regular) and not diverging.any():
        diverging[:] = True
    moved = (best.coefficients - starts[0])[basis.size :]
    narrowed = moved > 1e3 if isinstance(family, Gompertz) else moved < -np.log(1e3)
    if diverging.any() and not family.n_shapes and narrowed.any():
        raise HazregError(
            "The likelihood has no maximum, because the distribution can close in on the observed "
            "times. There are too few rows with events at different times for this model, or for "
            "one of its strata."
        )
    naive = covariance = to_user @ best.covariance @ to_user.T
    if sandwich:
        scores = likelihood.by_row(best.coefficients * units)[1] * units
        scale = weights.sum() / rows.weights_or_ones.sum()
        covariance = rows.units.variance(scores @ (scale * best.covariance @ to_user.T))
    unknown = np.where(np.r_[basis.kept, np.ones(len(units) - basis.size, bool)], 0.0, np.nan)
    return Estimate(
        to_user @ best.coefficients + unknown,
        covariance + unknown + unknown[:, None],
        naive + unknown + unknown[:, None],
        best.loglik,
        diverging & (unknown == 0),
        best.iterations,
        bool(constrained),
    )


class Basis:
    """Orthonormal combinations of a family's columns, without those that are collinear.

    Columns that the penalty of one of the `terms` tells apart are not collinear.
    """

    def __init__(
        self,
        columns: FloatArray,
        weights: FloatArray,
        intercept: bool,
        terms: Sequence[PenalisedTerm] = (),
    ) -> None:
        shares, count = weights / weights.sum(), columns.shape[1]
        self.centres = shares @ columns * intercept
        self.centres[:intercept] = 0.0
        centred = columns - self.centres
        centred[:, (np.ptp(columns, axis=0) == 0) & (self.centres != 0)] = 0.0
        gram = (centred.T * shares) @ centred
        whitener = newton_step(gram + balanced_penalty(terms, gram), np.zeros(count), COLLINEAR)[0]
        self.kept: BoolArray = whitener.any(axis=1)
        self.spread = np.sqrt(gram.diagonal())
        self.rotation = whitener[self.kept].T
        self.size = self.rotation.shape[1]
        self.to_user = self.rotation.copy()
        self.to_user[:intercept] -= self.centres @ self.rotation

    def __call__(self, columns: FloatArray) -> FloatArray:
        # The first column is 1, or 0 for slopes, which centring does not change.
        return (self.rotation.T @ (columns.T - self.centres[:, None] * columns.T[:1])).T


def _starts(
    family: Family,
    columns: FloatArray,
    clock: FloatArray,
    y: IntervalOutcome,
    weights: FloatArray,
    offset: FloatArray | None,
) -> Iterator[FloatArray]:
    """Parameters under which every row's z is moderate, by least squares on orthonormal columns."""
    shares, shift = weights / weights.sum(), 0.0 if offset is None else offset
    share_of_events = max(float(shares @ np.isfinite(y.upper)), 1e-6)
    law = family.split(np.zeros(family.n_bends + family.n_shapes))[2]
    typical_z = float(law.quantile(np.array(share_of_events / 2)))
    linear: Any
    bends: list[Any]
    if isinstance(family, LocationScale):
        target = family.sign * clock - shift
        fitted = columns @ ((shares * target) @ columns)
        residuals = target - fitted
        scale = max(np.sqrt(shares @ residuals**2), np.abs(residuals).max() / 6) or 1.0
        scale = scale if family.n_bends else np.exp(family.fixed_bend)
        if family.law_name in ("extreme", "loggamma"):  # The best intercept for this scale.
            lateness = family.sign * residuals / scale
            typical_z = np.log(share_of_events) - lateness.max()
            typical_z -= np.log(shares @ np.exp(lateness - lateness.max()))
        linear = fitted - family.sign * scale * typical_z
        bends = [np.log(scale)] * family.n_bends
    elif isinstance(family, RoystonParmar):
        centred = clock - shares @ clock
        scale = max(np.sqrt(shares @ centred**2), np.abs(centred).max() / 6) or 1.0
        linear, bends = centred / scale + typical_z - np.mean(shift), []
    else:
        # A far outlier would rule a fit that starts from a constant hazard.
        bend = -float(clock.max() - shares @ clock > _FAR_OUTLIER)
        rate = bend * np.exp(-shares @ clock)
        exposure = special.logsumexp(
            family.standardise(0 * clock + shift, rate, clock).value, b=shares
        )
        linear, bends = np.log(share_of_events) - exposure, [bend]
    coefficients = (shares * linear) @ columns
    # The generalised gamma's likelihood may have a maximum on each side of the log-normal.
    shapes = {"prentice": [[0.8], [-0.5]], "loggamma": [[0.0]]}.get(family.law_name, [[]])
    return (np.r_[coefficients, bends, shape] for shape in shapes)


def null_loglik(family: Family, rows: Rows) -> float:
    """The log-likelihood with no covariates."""
    if isinstance(family, RoystonParmar):
        family = replace(family, varying=(), n_varying=0)
    return estimate(replace(family, intercept=True), rows, rows.x[:, :0]).loglik

"""Turnbull's estimate beside R's survival::survfit, by likelihood, since R stops early."""

from ...data.outcomes import IntervalOutcome
from ...models.kaplan_meier import TurnbullResults
from ...models.kaplan_meier.turnbull import TOLERANCE
from ..report import Comparison, CrossCheck
from ..session import run_r, versions

_SOURCE = """
function(lower, upper, group, weights) {
  one <- function(rows) {
    low <- lower[rows]
    high <- upper[rows]
    known <- function(t) ifelse(is.finite(t), t, NA)
    y <- Surv(known(low), known(high), type = "interval2")
    fit <- survfit(y ~ 1, weights = weights[rows], se.fit = FALSE, robust = FALSE)
    at <- function(t, open = FALSE) c(1, fit$surv)[findInterval(t, fit$time, left.open = open) + 1]
    chance <- ifelse(low == high, at(low, TRUE), at(low)) - ifelse(is.finite(high), at(high), 0)
    sum(weights[rows] * log(chance))
  }
  sum(sapply(split(seq_along(lower), group), one))
}
"""


def check_intervals(fit: TurnbullResults, tolerance: float) -> CrossCheck:
    """Require a log-likelihood at least as high as that of R's curves."""
    rows = fit.rows()
    outcome, weights = rows.outcome, rows.units.scaled_weights
    assert isinstance(outcome, IntervalOutcome)
    limits = {"lower": outcome.lower, "upper": outcome.upper}
    (theirs,) = run_r(_SOURCE, ["survival"], **limits, group=fit.group_of(rows), weights=weights)
    ok = bool(fit.llf >= theirs - max(tolerance, TOLERANCE) * weights.sum())
    line = Comparison("Fit", "log-likelihood", fit.llf, theirs, fit.llf - theirs, ok)
    note = "R stops before it has converged, so hazreg's log-likelihood must be at least R's."
    return CrossCheck(fit.formula, versions("survival"), (line,), (note,))

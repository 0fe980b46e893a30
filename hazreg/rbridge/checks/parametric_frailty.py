"""R's survreg has no frailty, so R integrates the likelihood of one at hazreg's estimates."""

from typing import Any

import numpy as np

from ...core.errors import HazregError
from ...formula.penalties import penalised_terms
from ...models.parametric.survreg_results import SurvregResults
from ..report import CrossCheck, compare_values
from ..session import run_r, versions
from .repeated import repeat_rows

_MOST_GROUPS, _STEP = 2000, 1e-3
_SOURCE = """
function(lower, upper, entry, locations, scales, variances, group, gamma, centres, widths, dist,
         df) {
  base <- survreg.distributions[[dist]]
  origin <- if (is.null(base$trans)) -Inf else 0
  lower[is.na(lower)] <- origin
  upper[is.na(upper)] <- Inf
  if (is.null(entry)) entry <- rep(origin, length(lower))
  lower <- pmax(lower, entry)
  parms <- if (dist == "t") df
  one <- function(k, g, power = 0) {
    rows <- which(group == g)
    v <- variances[k]
    joint <- function(u) {
      i <- rep(rows, length(u))
      at <- locations[i, k] + rep(u, each = length(rows))
      below <- function(t) {
        ifelse(t == origin, 0, ifelse(t == Inf, 1, psurvreg(t, at, scales[i, k], dist, parms)))
      }
      own <- ifelse(lower[i] == upper[i], dsurvreg(lower[i], at, scales[i, k], dist, parms),
                    below(upper[i]) - below(lower[i])) / (1 - below(entry[i]))
      prior <- if (gamma) dgamma(exp(u), 1 / v, 1 / v, log = TRUE) + u
               else dnorm(u, 0, sqrt(v), log = TRUE)
      colSums(matrix(log(own), length(rows))) + prior
    }
    peak <- joint(centres[g])
    area <- integrate(function(z) {
      height <- exp(joint(centres[g] + widths[g] * z) - peak)
      ifelse(is.finite(height), height, 0) * z^power
    }, -20, 20, rel.tol = 1e-10, stop.on.error = FALSE)$value
    if (power) area else c(log(area * widths[g]) + peak, area)
  }
  groups <- seq_along(centres)
  total <- function(k) sum(sapply(groups, function(g) one(k, g)[1]))
  areas <- sapply(groups, function(g) one(1, g)[2])
  list(
    loglik = sapply(seq_along(variances), total),
    effects = centres + widths * sapply(groups, function(g) one(1, g, 1)) / areas
  )
}
"""


def check_frailty(fit: SurvregResults, data: dict[str, Any], tolerance: float) -> CrossCheck:
    """`data` are the rows as `parametric.arguments` gives them."""
    rows, frailty, family = fit.rows(), fit.frailty, fit.family
    assert frailty is not None
    assert rows.frailty is not None
    if len(frailty.levels) > _MOST_GROUPS:
        raise HazregError(
            f"R integrates each group's likelihood by itself, for at most {_MOST_GROUPS:,} groups. "
            "Check a fit to some of them, with fit.refit(subset=...)."
        )
    sent, best = repeat_rows(rows.units).rows, np.nan_to_num(fit.coefficients)
    values, axes = np.linalg.eigh(np.nan_to_num(fit.covariance))
    # The longest axis, the shortest, and one that moves every parameter.
    axes = (axes * np.sqrt(np.abs(values)))[:, len(fit.aliased) :]
    steps = _STEP * np.array([axes[:, -1], axes[:, 0], axes.mean(axis=1)])
    points = np.array([best, *(best + steps), *(best - steps), best, best])
    variances = frailty.variance * np.exp([0.0] * 7 + [_STEP, -_STEP])
    columns = family.columns(rows.x[sent], np.zeros(len(sent)))
    strata = np.zeros(len(sent), np.int64) if data["strata"] is None else data["strata"]
    offset = 0.0 if data["offset"] is None else data["offset"][:, None]
    theirs = run_r(
        _SOURCE,
        ["survival"],
        **{name: data[name] for name in ("lower", "upper", "entry")},
        locations=columns @ points[:, : columns.shape[1]].T + offset,
        scales=np.exp([family.split(point)[1][strata] for point in points]).T,
        variances=variances,
        group=rows.frailty[sent] + 1,
        gamma=frailty.distribution == "gamma",
        centres=frailty.effects,
        widths=frailty.errors,
        dist=fit.options["dist"],
        df=family.law_shape,
    )
    objective = theirs["loglik"].copy()
    for term in penalised_terms(fit.design, int(family.intercept)):
        assert fit.shrinkage is not None
        own, theta = points[:, term.columns], fit.shrinkage.thetas[term.label]
        objective -= term.weight_of(theta) * np.sum(own @ term.square * own, axis=1) / 2
    slopes = objective[1:4] - objective[4:7]
    if frailty.estimated and frailty.pvalue < 1:
        slopes = np.append(slopes, objective[7] - objective[8])
    lines = (
        compare_values("Fit", "log-likelihood", fit.llf, theirs["loglik"][0], tolerance, 1.0),
        compare_values(
            "Fit", "the groups' effects", frailty.effects, theirs["effects"], tolerance, 1
        ),
        compare_values("Fit", "slopes at the maximum", 0 * slopes, slopes / (2 * _STEP), 1e-3, 1.0),
    )
    note = (
        "R's survreg fits no frailty. R integrates the likelihood at hazreg's estimates and beside "
        "them, where it must be level to within 0.001 per standard error."
    )
    return CrossCheck(fit.formula, versions("survival"), lines, (note,))

"""A Cox fit with penalised terms, a frailty, tt(), exact ties or Firth's penalty, beside R's."""

from typing import Any

import numpy as np
from scipy.stats import chi2

from ...core.arrays import IntArray
from ...core.errors import HazregError
from ...formula.transforms import on_grid
from ...models.cox import CoxResults, FirthCoxResults, FrailtyCoxResults
from ...models.cox.transformed import transforms_of
from ..report import Comparison, CrossCheck, compare_values
from ..sending import offset_and_strata, outcome_arguments
from ..session import run_r, versions
from . import penalties
from .repeated import repeat_rows

_MOST_CELLS, _DENSE_GROUPS, _PROFILES = 20_000_000, 300, 3
_SOURCE = (
    """
function(time, event, entry, x, ridges, weights, offset, strata, ties, frailty, moving, firth) {
  if (length(moving$x) && !is.null(entry) && !is.null(strata)) {
    # R's tt() miscounts the risk sets of strata with entry times, so the strata are put end to end.
    clock <- sort(unique(c(entry, time)))
    span <- length(clock)
    entry <- match(entry, clock) + span * strata
    time <- match(time, clock) + span * strata
    moving$times <- match(moving$times, clock)
    strata <- NULL
    within <- function(t) (t - 1) %% span + 1
  } else within <- identity
  data <- data.frame(time = time)
  data$y <- if (is.null(entry)) Surv(time, event) else Surv(entry, time, event)
  if (length(x)) data$x <- x
  data$shift <- offset
  data$layer <- strata
  right <- c("1", if (length(x)) "x", if (!is.null(offset)) "offset(shift)",
             if (!is.null(strata)) "strata(layer)")
  settings <- list(weights = weights, ties = ties, robust = FALSE)
  for (k in seq_along(moving$x)) {
    data[[sprintf("moving%d", k)]] <- moving$x[[k]]
    right <- c(right, sprintf("tt(moving%d)", k))
  }
  if (length(moving$values)) settings$tt <- lapply(moving$values, function(values) {
    function(row, t, ...) values[cbind(match(within(t), moving$times), row)]
  })"""
    + penalties.SOURCE
    + """
  if (!is.null(frailty)) {
    data$group <- factor(frailty$group)
    variance <- frailty$variance
    sparse <- frailty$sparse
    right <- c(right, if (frailty$gamma) "frailty.gamma(group, theta = variance, sparse = sparse)"
                      else "frailty.gaussian(group, theta = variance, sparse = sparse)")
  }
  if (ties == "exact" && !is.null(entry)) {
    # With entry times R lists every subset, so each risk set is given to it as a matched set.
    layer <- if (is.null(strata)) 0 * time else strata
    firsts <- which(event & !duplicated(cbind(event, time, layer)))
    sets <- lapply(firsts, function(i) which(layer == layer[i] & entry < time[i] & time >= time[i]))
    rows <- unlist(sets)
    data <- data[rows, ]
    data$layer <- rep(firsts, lengths(sets))
    data$y <- Surv(rep(1, length(rows)), event[rows] & time[rows] == time[data$layer])
    right <- union(right, "strata(layer)")
  }
  formula <- reformulate(right, "y")
  fit_in <- function(steps, ...) do.call(coxph, c(list(formula, data, ...), settings, list(
    control = coxph.control(eps = 1e-14, toler.chol = 1e-15, iter.max = steps, timefix = FALSE)
  )))
  if (is.null(firth)) {
    fit <- fit_in(500)
    return(list(coef = coef(fit), var = fit$var, loglik = tail(fit$loglik, 1), frail = fit$frail))
  }
  penalised <- function(b) {
    fit <- fit_in(0, init = b)
    fit$loglik[1] - determinant(fit$var)$modulus[[1]] / 2
  }
  # Newton's method on differences, along axes whose unit is about a standard error.
  climb <- function(b, axes) {
    if (ncol(axes)) for (round in 1:20) {
      falling <- function(z) -penalised(b + axes %*% z)
      slope <- apply(diag(1e-4, ncol(axes)), 2, function(h) falling(h) - falling(-h)) / 2e-4
      step <- solve(optimHess(0 * slope, falling), -slope)
      while (falling(step) > falling(0 * step) + 1e-9) step <- step / 2
      b <- c(b + axes %*% step)
      if (max(abs(step)) < 1e-6) break
    }
    b
  }
  b <- climb(firth$start, t(chol(fit_in(0, init = firth$start)$var)))
  fit <- fit_in(0, init = b)
  fall <- function(j, limit) {
    order <- c(j, seq_along(b)[-j])
    axes <- t(chol(fit$var[order, order]))[order(order), , drop = FALSE]
    start <- b + axes[, 1] * (limit - b[j]) / axes[j, 1]
    2 * (penalised(b) - penalised(climb(start, axes[, -1, drop = FALSE])))
  }
  list(coef = b, var = fit$var, loglik = fit$loglik[1], penalised = penalised(b),
       falls = mapply(fall, c(row(firth$limits)), c(firth$limits)))
}
"""
)


def is_extended(fit: CoxResults) -> bool:
    exact = fit.options["ties"] == "exact"
    return exact or isinstance(fit, FirthCoxResults) or bool(fit.design.special_terms)


def check_extended(fit: CoxResults, tolerance: float) -> CrossCheck:
    rows, known, p = fit.rows(), ~np.isnan(fit.coefficients), len(fit.names)
    sent, weights, _ = repeat_rows(rows.units)
    ridges, notes = penalties.Ridges.of(fit), ["R is given hazreg's design matrix."]
    moving = [j for j in transforms_of(fit.design, fit.options["tt"]) if known[j]]
    ridges = ridges._replace(free=ridges.free[:, ~ridges.free[moving].any(axis=0)])
    frailty = firth = None
    notes += [penalties.NOTE] * bool(ridges.shrunk)
    if isinstance(fit, FrailtyCoxResults):
        assert rows.frailty is not None
        frailty = {"group": rows.frailty[sent], "variance": fit.frailty.variance}
        frailty["gamma"] = fit.frailty.distribution == "gamma"
        frailty["sparse"] = len(fit.frailty.levels) > _DENSE_GROUPS
        notes.append(
            "R is given the frailty's variance, since its own search stops early. With more than "
            f"{_DENSE_GROUPS} groups its standard errors are approximate, and are only shown."
        )
    if isinstance(fit, FirthCoxResults) and known.any():
        limits = fit.conf_int().to_numpy()[known][:_PROFILES]
        firth = {"start": fit.coefficients[known], "limits": limits}
        notes.append("R maximises coxph's log-likelihood plus Firth's penalty numerically.")
    theirs = run_r(
        _SOURCE,
        ["survival"],
        **outcome_arguments(rows.y.take(sent)),
        **ridges.arguments(rows.x[sent]),
        weights=weights,
        **offset_and_strata(rows, sent),
        ties=fit.options["ties"],
        frailty=frailty,
        moving=_moving(fit, moving, sent),
        firth=firth,
    )

    lines = [compare_values("Fit", "log-likelihood", fit.llf, theirs["loglik"], tolerance, 1.0)]
    to_ours = np.hstack([ridges.free, np.eye(p)[:, moving], *ridges.shrunk])
    size, se = to_ours.shape[1], np.sqrt(fit.naive_covariance.diagonal())
    if size:
        coefficients = to_ours @ np.ravel(theirs["coef"])[:size]
        errors = np.sqrt(np.diag(to_ours @ theirs["var"][:size, :size] @ to_ours.T))
        parts = ("Coefficients", fit.coefficients, coefficients), ("Standard errors", se, errors)
        for section, ours, other in parts:
            for j in np.flatnonzero(known).tolist():
                line = compare_values(section, fit.names[j], ours[j], other[j], tolerance, se[j])
                if ours is se and frailty is not None and frailty["sparse"]:
                    line = Comparison(section, fit.names[j], se[j], other[j], line.difference)
                lines.append(line)
    more: dict[str, tuple[Any, Any]] = {}
    if isinstance(fit, FrailtyCoxResults):
        effects = np.ravel(theirs["coef"])[size:] if theirs["frail"] is None else theirs["frail"]
        more["the groups' effects"] = fit.frailty.effects, effects
    if isinstance(fit, FirthCoxResults) and firth is not None:
        more["penalised log-likelihood"] = fit.penalised_llf, theirs["penalised"]
        cut = np.full(firth["limits"].size, chi2.isf(0.05, 1))
        more["chi2 at the 95% limits"] = cut, theirs["falls"]
    lines += [compare_values("Fit", name, *pair, tolerance, 1.0) for name, pair in more.items()]
    return CrossCheck(fit.formula, versions("survival"), tuple(lines), tuple(notes))


def _moving(fit: CoxResults, columns: list[int], sent: IntArray) -> dict[str, Any] | None:
    """R gets a transform as its values for each time and row, and never as code."""
    rows, transforms = fit.rows(), transforms_of(fit.design, fit.options["tt"])
    if not columns:
        return None
    times = np.unique(rows.y.time[rows.y.event])
    if len(times) * len(sent) * len(fit.names) > _MOST_CELLS:
        raise HazregError(
            f"For tt(), R builds a table of {len(times):,} event times by {len(sent):,} rows, "
            "which is too large. Check a fit to some of the rows, with fit.refit(subset=...)."
        )
    stated = {j: each for j in columns if (each := transforms[j]) is not None}
    if not stated:
        return {"x": [rows.x[sent, j] for j in columns]}
    if len(stated) < len(columns):
        raise HazregError("R cannot use its default transform for only some of the tt() terms.")
    values = [on_grid(each, rows.x[sent, j], times) for j, each in stated.items()]
    return {"x": [np.arange(1.0, len(sent) + 1)] * len(columns), "times": times, "values": values}

"""A Fine-Gray fit beside cmprsk::crr, or where that cannot fit it, beside a weighted coxph."""

from typing import Any

import numpy as np

from ...core.errors import HazregError
from ...data.outcomes import StateOutcome
from ...models.cox import FineGrayResults
from ...models.cox.observation import observation_ends
from ..report import CrossCheck, compare_values
from ..sending import evenly_spaced, spread_event_times
from ..session import run_r, versions
from .repeated import repeat_rows

_SUBJECTS, _TIMES = 3, 12
_MAX_PAIRS = 20_000_000

_CRR = """
function(time, status, x, subjects, times) {
  x <- sweep(x, 2, colMeans(x))
  fit <- crr(time, status, x, gtol = 1e-12, maxiter = 50)
  steps <- predict(fit, x[subjects, , drop = FALSE])
  curves <- rbind(0, steps)[findInterval(times, steps[, 1]) + 1, -1]
  list(coef = fit$coef, var = fit$var, loglik = fit$loglik, curves = as.vector(curves))
}
"""

_EXPANDED = """
function(time, status, x, subjects, times, entry, censored, entering, weights, strata, offset) {
  expand <- function(own) {
    start <- entry[own]; stop <- time[own]; w <- weights[own]
    G <- survfit(Surv(start, stop, censored[own]) ~ 1, weights = w, robust = FALSE)
    H <- survfit(Surv(-stop, -start, entering[own]) ~ 1, weights = w, robust = FALSE)
    observed <- function(t) c(1, G$surv)[findInterval(t, G$time, left.open = TRUE) + 1] *
      c(1, H$surv)[findInterval(-t, H$time) + 1]
    pairs <- expand.grid(row = own[status[own] == 2], at = unique(stop[status[own] == 1]))
    pairs <- pairs[time[pairs$row] < pairs$at, ]
    distinct <- sort(unique(stop))
    data.frame(
      row = c(own, pairs$row), start = c(start, distinct[match(pairs$at, distinct) - 1]),
      stop = c(stop, pairs$at), event = c(status[own] == 1, logical(nrow(pairs))),
      share = c(rep(1, length(own)), observed(pairs$at) / observed(time[pairs$row]))
    )
  }
  long <- do.call(rbind, lapply(split(seq_along(time), strata), expand))
  long <- cbind(long, layer = strata[long$row], shift = offset[long$row])
  long$z <- x[long$row, , drop = FALSE]
  right <- c("z", "offset(shift)", if (max(strata) > 0) "strata(layer)")
  fit <- coxph(
    reformulate(right, quote(Surv(start, stop, event))), long, ties = "breslow",
    weights = share * weights[row], robust = FALSE, model = TRUE,
    control = coxph.control(eps = 1e-13, toler.chol = 1e-11, iter.max = 50)
  )
  curve <- function(i) {
    steps <- survfit(fit, long[match(i, long$row), ], se.fit = FALSE)
    1 - summary(steps, times = times, extend = TRUE)$surv
  }
  list(coef = coef(fit), loglik = fit$loglik[2], curves = unlist(lapply(subjects, curve)))
}
"""


def check(fit: FineGrayResults, tolerance: float = 1e-7) -> CrossCheck:
    """Fit the model in R, and require every number to agree to a relative `tolerance`."""
    if fit.infinite or fit.aliased or not fit.names:
        raise HazregError("Only a model with coefficients that are all finite can be compared.")
    rows = fit.rows()
    outcome, (sent, weights, _) = rows.outcome, repeat_rows(rows.units)
    assert isinstance(outcome, StateOutcome)
    y = outcome.follow_up.take(sent)
    status = np.where(outcome.destination[sent] == fit.space.cause(fit.cause), 1, 2 * y.event)
    if (pairs := len(y) * len(np.unique(y.time[status == 1]))) > _MAX_PAIRS:
        raise HazregError(
            f"R's time grows with the rows times the event times, which make {pairs:,} pairs. The "
            f"limit is {_MAX_PAIRS:,}: check a fit to part of the data."
        )
    subjects, times = evenly_spaced(len(y), _SUBJECTS), spread_event_times(y, _TIMES)
    arguments: dict[str, Any] = {"time": y.time, "status": status, "x": rows.x[sent]}
    arguments |= {"subjects": subjects + 1, "times": times}
    if all(part is None for part in (y.entry, weights, rows.strata, rows.offset)):
        package, note = "cmprsk", "R's fit is that of crr, which has no clusters."
        theirs = run_r(_CRR, [package], **arguments)
    else:
        package = "survival"
        note = (
            "crr has no entry times, strata, offsets or sampling weights, so R's fit is that of "
            "coxph on an expanded table. Its errors take the censoring curve as known, and are "
            "not compared."
        )
        censored, entering = observation_ends(outcome.follow_up, rows.units, rows.strata)
        arguments |= {"censored": censored[sent], "entering": entering[sent]}
        arguments["entry"] = np.full(len(y), -1.0) if y.entry is None else y.entry
        arguments["weights"] = np.ones(len(y)) if weights is None else weights
        for name, values in {"strata": rows.strata, "offset": rows.offset}.items():
            arguments[name] = np.zeros(len(y)) if values is None else values[sent]
        theirs = run_r(_EXPANDED, [package], **arguments)

    se = fit.bse.to_numpy()
    lines = [
        compare_values("Coefficients", name, fit.coefficients[j], theirs["coef"][j], tolerance, low)
        for j, (name, low) in enumerate(zip(fit.names, se / 100, strict=True))
    ]
    curves = fit.predict()[np.flatnonzero(rows.complete)[sent[subjects]]]
    others = {
        "pseudo-log-likelihood": (fit.llf, theirs["loglik"], 0.01),
        "predicted incidence": (curves.incidence(fit.cause, times), theirs["curves"], 1e-3),
    }
    if "var" in theirs and rows.units.cluster is None:
        scale = np.outer(se, se)
        others["standard errors"] = se, np.sqrt(np.diag(theirs["var"])), 0.0
        others["correlations"] = fit.covariance / scale, theirs["var"] / scale, 1.0
    lines += [compare_values("Fit", k, a, b, tolerance, low) for k, (a, b, low) in others.items()]
    return CrossCheck(fit.formula, versions(package), tuple(lines), (note,))

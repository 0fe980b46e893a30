"""A Cox fit to causes or transitions beside R's survival::coxph, on the same design matrix."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...core import options
from ...core.errors import HazregError
from ...data.outcomes import StateOutcome
from ...models.cox import CoxResults, CoxStateResults
from ...numerics.risksets import baseline_hazard
from ..report import CrossCheck, compare_values
from ..sending import evenly_spaced, spread_event_times
from ..session import run_r, versions
from .repeated import repeat_rows

_SUBJECTS, _TIMES = 3, 12

_SOURCE = """
function(time, entry, origin, destination, x, weights, strata, id, cluster, ties, robust, initial,
         subjects, times) {
  levels <- seq_along(initial)
  state <- factor(destination, c(0, sort(unique(destination[destination > 0]))))
  data <- data.frame(x = x)
  right <- c(names(data), if (!is.null(strata)) "strata(layer)")
  data$y <- if (is.null(entry)) Surv(time, state) else Surv(entry, time, state)
  data$layer <- strata
  fit <- do.call(coxph, list(
    reformulate(right, "y"), data, weights = weights, id = id, istate = factor(origin, levels),
    cluster = if (robust) cluster, ties = ties, robust = robust, model = TRUE,
    control = coxph.control(eps = 1e-13, toler.chol = 1e-11, iter.max = 50)
  ))
  states <- as.integer(fit$states)
  curves <- function(i) {
    profile <- data[i, startsWith(names(data), "x"), drop = FALSE]
    all <- survfit(fit, profile, p0 = initial[states], ctype = 1, se.fit = FALSE)
    at <- summary(all, times = times, extend = TRUE)
    own <- if (is.null(strata)) TRUE else at$strata == paste0("layer=", strata[i])
    found <- matrix(0, length(times), length(initial))
    found[, states] <- matrix(at$pstate, ncol = length(states))[own, ]
    found
  }
  ends <- matrix(states[as.integer(unlist(strsplit(colnames(fit$cmap), ":")))], 2)
  kept <- as.vector(fit$cmap[, order(ends[2, ], ends[1, ])])
  list(
    coef = coef(fit)[kept], var = fit$var[kept, kept, drop = FALSE], loglik = fit$loglik,
    curves = do.call(rbind, lapply(subjects, curves))
  )
}
"""


def check(fit: CoxStateResults, tolerance: float = 1e-7) -> CrossCheck:
    """Fit the model in R, and require every number to agree to a relative `tolerance`."""
    tolerance = options.fraction("tolerance", tolerance)
    rows = fit.rows()
    if rows.offset is not None or not fit.names or any(each.infinite for each in fit.fits):
        raise HazregError(
            "R's multi-state coxph is compared only for finite coefficients and no offset. Check "
            "the transitions one at a time, with crosscheck(fit[transition])."
        )
    assert isinstance(rows.outcome, StateOutcome)
    sent, weights, groups = repeat_rows(rows.units)
    outcome = rows.outcome.take(sent)
    y = outcome.follow_up
    subjects, times = evenly_spaced(len(y), _SUBJECTS), spread_event_times(y, _TIMES)
    theirs = run_r(
        _SOURCE,
        ["survival"],
        time=y.time,
        entry=y.entry,
        origin=outcome.origin + 1,
        destination=outcome.destination + 1,
        x=rows.x[sent],
        weights=weights,
        strata=None if rows.strata is None else rows.strata[sent],
        id=repeat_rows(replace(rows.units, cluster=None)).groups,
        cluster=groups,
        ties=fit.options["ties"],
        robust=fit.robust,
        initial=fit.initial,
        subjects=subjects + 1,
        times=times,
    )
    se, known = fit.bse.to_numpy(), ~np.isnan(fit.coefficients)
    block = np.ix_(known, known)
    floors, scale = np.nan_to_num(se) / 100, np.outer(se, se)[block]
    lines = [
        compare_values("Coefficients", name, fit.coefficients[j], theirs["coef"][j], tolerance, low)
        for j, (name, low) in enumerate(zip(fit.names, floors, strict=True))
    ]
    pairs: dict[str, tuple[Any, Any, float]] = {
        "standard errors": (se[known], np.sqrt(np.diag(theirs["var"]))[known], 0.0),
        "correlations": (fit.covariance[block] / scale, theirs["var"][block] / scale, 1.0),
    }
    if weights is None:  # Each transition scales its own sampling weights.
        pairs["log-likelihoods"] = [fit.llnull, fit.llf], theirs["loglik"], 0.01
    lines += [compare_values("Fit", k, a, b, tolerance, low) for k, (a, b, low) in pairs.items()]
    curves = replace(fit, fits=tuple(map(_with_breslow_baseline, fit.fits))).predict()
    curves = curves[np.flatnonzero(rows.complete)[sent[subjects]]]
    for k, state in enumerate(fit.states):
        ours, other = curves.probability(state, times), theirs["curves"][:, k]
        lines.append(compare_values("Predicted probabilities", state, ours, other, tolerance, 0.01))
    notes = (
        "R is given hazreg's design matrix, frequency weights as repeated rows, and sampling "
        "weights with a mean of 1. It has no bands for these probabilities.",
        "With Efron's ties, hazreg's baseline hazards are those of R's fit to a single event, "
        "which R's multi-state survfit does not reproduce. Both use Breslow's here (ctype = 1).",
    )
    return CrossCheck(fit.formula, versions("survival"), tuple(lines), notes)


def _with_breslow_baseline(fit: CoxResults) -> CoxResults:
    if fit.options["ties"] == "breslow":
        return fit
    rows = fit.rows()
    baseline = baseline_hazard(rows.y, fit.risk_scores(rows), rows.weights, rows.strata)
    return replace(fit, baseline=baseline)

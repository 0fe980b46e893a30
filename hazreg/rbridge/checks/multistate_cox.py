"""A Cox fit to causes or transitions beside survival::coxph and riskRegression::CSC."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError
from ...data.outcomes import StateOutcome
from ...models.cox import CoxResults, CoxStateResults
from ...numerics.risksets import baseline_hazard
from ..report import Comparison, CrossCheck, compare_values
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

_CSC = """
function(time, cause, x, strata, ties, subjects, times) {
  data <- data.frame(x = x)
  right <- c(names(data), if (!is.null(strata)) "strata(layer)")
  data <- cbind(data, time, cause)
  data$layer <- strata
  fit <- CSC(
    reformulate(right, quote(Hist(time, cause))), data, method = ties,
    control = coxph.control(eps = 1e-13, toler.chol = 1e-11, iter.max = 50)
  )
  new <- data[subjects, ]
  causes <- as.character(seq_len(max(cause)))
  each <- function(found) do.call(rbind, lapply(causes, found))
  list(
    cumhaz = each(function(k) predictCox(fit$models[[paste("Cause", k)]], times, new)$cumhazard),
    incidence = each(function(k) suppressWarnings(predict(fit, new, times, cause = k))$absRisk)
  )
}
"""
_HAS_CSC = 'function() nzchar(system.file(package = "riskRegression"))'


def check(fit: CoxStateResults, tolerance: float = 1e-7) -> CrossCheck:
    """Fit the model in R, and require every number to agree to a relative `tolerance`."""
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
    notes = [
        "R is given hazreg's design matrix, frequency weights as repeated rows, and sampling "
        "weights with a mean of 1. It has no bands for these probabilities.",
    ]
    if fit.options["ties"] == "efron":
        notes.append(
            "With Efron's ties, hazreg's baseline hazards are those of R's fit to a single event, "
            "which R's multi-state survfit does not reproduce. The probabilities compared here "
            "use Breslow's on both sides (ctype = 1)."
        )
    packages = ["survival"]
    plain = y.entry is None and weights is None and known.all()
    if plain and fit.space.is_competing_risks and len(fit.fits) > 1 and run_r(_HAS_CSC, []):
        hazards, note = _beside_csc(fit, sent, subjects, times, tolerance)
        lines, notes, packages = lines + hazards, [*notes, note], [*packages, "riskRegression"]
    return CrossCheck(fit.formula, "; ".join(map(versions, packages)), tuple(lines), tuple(notes))


def _beside_csc(
    fit: CoxStateResults, sent: IntArray, subjects: IntArray, times: FloatArray, tolerance: float
) -> tuple[list[Comparison], str]:
    """The causes' hazards must agree. CSC turns them into incidences by another rule."""
    rows = fit.rows()
    assert isinstance(rows.outcome, StateOutcome)
    outcome, causes = rows.outcome.take(sent), fit.space.labels
    theirs = run_r(
        _CSC,
        ["survival", "prodlim", "riskRegression"],
        time=outcome.follow_up.time,
        cause=sum(
            k * (outcome.destination == to) for k, to in enumerate(fit.space.destinations, 1)
        ),
        x=rows.x[sent],
        strata=None if rows.strata is None else rows.strata[sent],
        ties=fit.options["ties"],
        subjects=subjects + 1,
        times=times,
    )
    curves = fit.predict()[np.flatnonzero(rows.complete)[sent[subjects]]]
    lines = []
    for cause, other in zip(causes, np.split(theirs["cumhaz"], len(causes)), strict=True):
        given = ~np.isnan(other)  # CSC stops at the end of a stratum's follow-up.
        ours = curves.cumhaz(cause, times).to_numpy()[given]
        section = "Cumulative hazards, beside riskRegression's CSC"
        lines.append(compare_values(section, cause, ours, other[given], tolerance, 0.01))
    incidence = np.vstack([curves.incidence(cause, times) for cause in causes])
    given = ~np.isnan(theirs["incidence"])
    gap = np.abs(incidence[given] - theirs["incidence"][given]).max(initial=0.0)
    return lines, (
        "hazreg follows survival, and takes each step with a matrix exponential. CSC takes a "
        "product, which can leave the range from 0 to 1. Their incidences differ here by up to "
        f"{gap:.2g}."
    )


def _with_breslow_baseline(fit: CoxResults) -> CoxResults:
    if fit.options["ties"] == "breslow":
        return fit
    rows = fit.rows()
    baseline = baseline_hazard(rows.y, fit.risk_scores(rows), rows.weights, rows.strata)
    return replace(fit, baseline=baseline)

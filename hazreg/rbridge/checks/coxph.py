"""A Cox fit beside R's survival::coxph, on the same design matrix."""

from typing import Any

import numpy as np

from ...core.arrays import IntArray
from ...core.errors import HazregError, listing
from ...formula import Rows
from ...models.cox import CoxResults, CoxStateResults
from ..report import Comparison, CrossCheck, compare_values
from ..sending import evenly_spaced, offset_and_strata, outcome_arguments, spread_event_times
from ..session import run_r, versions
from . import multistate_cox
from .cox_extensions import check_extended, is_extended
from .repeated import repeat_rows

_SUBJECTS, _TIMES = 3, 12
_FLOOR = 1e-2
"""A value below this share of its kind's usual size is compared relative to that share."""

_SOURCE = """
function(time, event, entry, terms, weights, offset, strata, cluster, ties, robust, subjects,
         times) {
  data <- data.frame(time = time)
  data$y <- if (is.null(entry)) Surv(time, event) else Surv(entry, time, event)
  labels <- sprintf("term%d", seq_along(terms))
  for (k in seq_along(terms)) data[[labels[k]]] <- terms[[k]]
  data$shift <- offset
  data$layer <- strata
  right <- c("1", labels, if (!is.null(offset)) "offset(shift)",
             if (!is.null(strata)) "strata(layer)")
  fit_in <- function(steps) do.call(coxph, list(
    reformulate(right, "y"), data, weights = weights, cluster = if (robust) cluster,
    ties = ties, robust = robust, model = TRUE, x = TRUE,
    control = coxph.control(eps = 1e-13, toler.chol = 1e-11, iter.max = steps)
  ))
  fit <- fit_in(50)
  pairs <- concordancefit(
    fit$y, fit$linear.predictors, strata, weights, cluster = cluster, reverse = TRUE
  )
  answer <- list(
    loglik = fit$loglik[c(1, length(fit$loglik))], events = fit$nevent,
    concordance = c(pairs$concordance, sqrt(pairs$var)),
    martingale = residuals(fit), deviance = residuals(fit, "deviance")
  )
  if (!length(terms)) return(answer)
  if (robust && !is.null(offset)) {
    # coxph leaves the offset out of this test, so it is built from R's residuals at the null.
    scores <- as.matrix(residuals(fit_in(0), "score", collapse = cluster, weighted = TRUE))
    fit$rscore <- coxph.wtest(crossprod(scores), colSums(scores))$test
  }
  attempt <- function(value) tryCatch(value, error = function(e) NULL)
  curves <- function(i) {
    at <- summary(survfit(fit, data[i, ]), times = times, extend = TRUE)
    cbind(at$surv, at$std.err, at$lower, at$upper)
  }
  c(answer, list(
    coef = coef(fit), var = fit$var, wald = fit$wald.test, score_test = fit$score,
    robust_score = fit$rscore, score = residuals(fit, "score"),
    schoenfeld = residuals(fit, "schoenfeld"), dfbeta = residuals(fit, "dfbeta"),
    zph = attempt(cox.zph(fit)$table[, "chisq"]),
    curves = attempt(do.call(rbind, lapply(subjects, curves)))
  ))
}
"""


def check(fit: CoxResults | CoxStateResults, tolerance: float = 1e-7) -> CrossCheck:
    """Fit the model in R, and require every number to agree to a relative `tolerance`.

    With penalised terms and the other extensions, R's own accuracy limits that to 1e-6.
    """
    if isinstance(fit, CoxStateResults):
        return multistate_cox.check(fit, tolerance)
    if fit.infinite:
        raise HazregError(
            f"The coefficient of {listing(fit.infinite)} runs to infinity, so hazreg and R each "
            "stop at an arbitrary value, and there is nothing to compare."
        )
    if is_extended(fit):
        return check_extended(fit, max(tolerance, 1e-6))
    rows = fit.rows()
    sent, weights, groups = repeat_rows(rows.units)
    y = rows.y.take(sent)
    subjects, times = evenly_spaced(len(y), _SUBJECTS), spread_event_times(y, _TIMES)
    theirs = run_r(
        _SOURCE,
        ["survival"],
        **outcome_arguments(y),
        terms=[rows.x[np.ix_(sent, columns)] for columns in fit.design.terms.values() if columns],
        weights=weights,
        **offset_and_strata(rows, sent),
        cluster=groups,
        ties=fit.options["ties"],
        robust=fit.robust,
        subjects=subjects + 1,
        times=times,
    )

    lines: list[Comparison] = []

    def compare(section: str, name: str, ours: Any, other: Any, size: float = 0.0) -> None:
        if other is None:
            lines.append(Comparison(section, name, "computed", "gave no answer"))
        else:
            lines.append(compare_values(section, name, ours, other, tolerance, _FLOOR * size))

    known = ~np.isnan(fit.coefficients)
    se = fit.bse.to_numpy()
    for j, name in enumerate(fit.names):
        compare("Coefficients", name, fit.coefficients[j], theirs["coef"][j], np.nan_to_num(se[j]))
    for j in np.flatnonzero(known).tolist():
        compare("Standard errors", fit.names[j], se[j], np.sqrt(theirs["var"][j, j]))
    compare("Fit", "events", fit.n_events, theirs["events"])
    compare("Fit", "null log-likelihood", fit.llnull, theirs["loglik"][0], 1.0)
    compare("Fit", "log-likelihood", fit.llf, theirs["loglik"][1], 1.0)
    compare("Fit", "concordance", fit.concordance.estimate, theirs["concordance"][0])
    compare("Fit", "its standard error", fit.concordance.se, theirs["concordance"][1], 1e-6)

    positions = np.flatnonzero(rows.complete)[sent]
    for kind in ("martingale", "deviance"):
        compare("Residuals", kind, fit.residuals(kind).iloc[positions], theirs[kind], 1.0)
    if known.any():
        for kind in ("score", "dfbeta", "schoenfeld"):
            ours = fit.residuals(kind, kind == "dfbeta" and weights is not None).to_numpy()
            ours = ours.repeat(_event_repeats(rows), 0) if kind == "schoenfeld" else ours[positions]
            other = theirs[kind].reshape(-1, len(known))[:, known]
            size = np.abs(other).max(axis=0)  # Each column has its own units.
            size[size == 0] = 1.0
            compare("Residuals", f"{kind} / largest", ours[:, known] / size, other / size, 1.0)

        tests = fit.global_tests()["chi2"]
        compare("Tests", "Wald", tests["Wald"], theirs["wald"], 1.0)
        compare("Tests", "score", fit.score_statistic, theirs["score_test"], 1.0)
        if fit.robust:
            compare("Tests", "robust score", tests["Robust score"], theirs["robust_score"], 1.0)
        if len(times) > 1:
            plain = fit.zph(robust=False).table["chi2"]
            compare("Tests", "proportional hazards", plain, theirs["zph"], 1.0)

        bands = fit.predict(robust=False)[positions[subjects]].conf_int(times)
        titles = {
            "estimate": "survival",
            "se": "standard error",
            "lower": "lower",
            "upper": "upper",
        }
        for k, (part, title) in enumerate(titles.items()):
            other = None if theirs["curves"] is None else theirs["curves"][:, k]
            compare("Predicted curves", title, bands[part], other, 1e-6)

    notes = (
        "R is given hazreg's design matrix, and iterates further than by default. A line that "
        "covers many values shows the pair that differs most.",
        "R is given frequency weights as repeated rows, and sampling weights with a mean of 1. The "
        "bands and the test of proportional hazards are those of robust=False: R has no others.",
    )
    return CrossCheck(fit.formula, versions("survival"), tuple(lines), notes)


def _event_repeats(rows: Rows) -> IntArray:
    """The frequency weights of the events, in the order of the Schoenfeld residuals."""
    order = np.lexsort((rows.y.time, *(() if rows.strata is None else (rows.strata,))))
    return rows.units.repeats[order[rows.y.event[order]]].astype(np.int64)

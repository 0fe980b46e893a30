"""A score from `hazreg.metrics` beside R's survival::concordance and survival::rttright.

Under competing risks it is set beside riskRegression::Score and pec::cindex.
"""

from dataclasses import replace

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError
from ...data.units import SamplingUnits
from ...metrics import Concordance, Score
from ..report import CrossCheck, compare_values
from ..session import run_r, versions
from .repeated import repeat_rows

_CONCORDANCE = """
function(time, event, entry, prediction, weights, layer, cluster, at, uno) {
  y <- if (is.null(entry)) Surv(time, event) else Surv(entry, time, event)
  arguments <- list(
    if (is.null(layer)) y ~ prediction else y ~ prediction + strata(layer),
    weights = weights, cluster = cluster, ymax = at, timewt = if (uno) "n/G2" else "n",
    reverse = TRUE, keepstrata = if (is.null(layer)) 10 else max(layer) + 2
  )
  fit <- do.call(concordance, Filter(Negate(is.null), arguments))
  list(estimate = fit$concordance, se = sqrt(fit$var), count = colSums(rbind(fit$count))[1:3])
}
"""

_AT_TIME = """
function(time, event, prediction, weights, at, brier) {
  y <- aeqSurv(Surv(time, event))
  case <- y[, 1] <= at & y[, 2] == 1
  # Whoever is at risk at the horizon has a known outcome, so R is told that it is an event.
  known <- Surv(pmin(y[, 1], at), y[, 2] == 1 | y[, 1] >= at)
  mass <- do.call(rttright, list(known ~ 1, weights = weights))
  if (brier) return(list(estimate = sum(mass * (prediction - !case)^2) / sum(mass)))
  kept <- mass > 0
  fit <- concordancefit(as.numeric(case[kept]), prediction[kept], weights = mass[kept])
  list(estimate = fit$concordance)
}
"""

_OF_CAUSE = """
function(time, status, prediction, at, metric) {
  first <- order(time, status == 0)
  data <- data.frame(time, status)[first, ]
  risk <- list(model = matrix(prediction[first]))
  if (metric == "cindex") {
    fit <- cindex(risk, Hist(time, status) ~ 1, data, eval.times = at, cause = 1,
                  cens.model = "marginal", verbose = FALSE)
    return(list(estimate = fit$AppCindex$model))
  }
  fit <- Score(risk, Hist(time, status) ~ 1, data, times = at, cause = 1, metrics = metric,
               null.model = FALSE, se.fit = FALSE, cens.model = "km")
  list(estimate = fit[[metric]]$score[[metric]])
}
"""


def check(score: Score, tolerance: float = 1e-7) -> CrossCheck:
    """Compute the score in R, and require it to agree to a relative `tolerance`."""
    scored = score.scored
    if score.inputs is None or (scored.surv.entry is not None and score.name != "concordance"):
        raise HazregError(
            f"R's survival has no counterpart of this {score.name}. It has Harrell's concordance, "
            "and without entry times or outside censoring, Uno's and the Brier score and AUC at "
            "one time."
        )
    kept, weights, groups = _as_sampled(scored.units)
    y, (prediction, at) = scored.surv.take(kept), score.inputs
    if scored.competing is not None:
        if score.name != "concordance":
            return _check_cause(score, kept, weights, tolerance)
        # Whoever has a competing event stays at risk for ever.
        ends = np.where(scored.competing[kept], 2 * y.time.max() + 1, y.time)
        y = replace(y, time=ends, event=scored.cases[kept])
    shared: dict[str, object]
    shared = {"time": y.time, "event": y.event, "prediction": prediction[kept], "at": at}
    shared["weights"] = weights
    ours: dict[str, object] = {"estimate": score.estimate}
    if isinstance(score, Concordance):
        layer = None if scored.strata is None else scored.strata[kept]
        shared |= {"layer": layer, "cluster": groups}
        uno = score.name != "concordance"
        theirs = run_r(_CONCORDANCE, ["survival"], **shared, entry=y.entry, uno=uno)
        ours |= {"se": score.se, "count": [score.concordant, score.discordant, score.tied]}
    else:
        theirs = run_r(_AT_TIME, ["survival"], **shared, brier=score.name != "AUC")
    lines = [
        compare_values(score.name, name, np.asarray(value), theirs[name], tolerance, 1e-6)
        for name, value in ours.items()
    ]
    return CrossCheck(score.name, versions("survival"), tuple(lines))


def _check_cause(score: Score, kept: IntArray, weights: FloatArray, tolerance: float) -> CrossCheck:
    scored = score.scored
    assert score.inputs is not None
    if np.ptp(weights) or scored.strata is not None:
        raise HazregError("R's scores for competing risks take neither weights nor strata.")
    y, (prediction, at) = scored.surv.take(kept), score.inputs
    metric = {"Brier score": "Brier", "AUC": "AUC"}.get(score.name, "cindex")
    package = "pec" if metric == "cindex" else "riskRegression"
    if metric != "cindex" and ((y.time == at) & ~y.event).any():
        raise HazregError(
            f"Some rows are censored at exactly {at:g}. Here they have survived that time, as in "
            "R's survival, but riskRegression leaves them out. Check the score at another time."
        )
    # R takes probabilities, and ranks are enough for the scores that compare pairs.
    ranks = np.unique(prediction[kept], return_inverse=True)[1]
    theirs = run_r(
        _OF_CAUSE,
        ["prodlim", package],
        time=y.time,
        status=y.event * np.where(scored.cases[kept], 1.0, 2.0),
        prediction=1 - prediction[kept] if metric == "Brier" else (ranks + 1) / (len(ranks) + 1),
        at=float(y.time.max()) if at is None else at,
        metric=metric,
    )
    line = compare_values(score.name, "estimate", score.estimate, theirs["estimate"], tolerance)
    return CrossCheck(score.name, versions(package), (line,))


def _as_sampled(units: SamplingUnits) -> tuple[IntArray, FloatArray, IntArray]:
    """Rows, weights and clusters for R. Sampling weights keep their scale, as in our counts."""
    rows, _, groups = repeat_rows(units)
    weights = units.weights_or_ones[rows] if units.is_sampling else np.ones(len(rows))
    return rows[weights > 0], weights[weights > 0], groups[weights > 0]

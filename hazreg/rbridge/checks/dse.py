"""Deep Survival Experts against R: the prior by survreg, the mixture by R's own distributions."""

from typing import Any

import numpy as np

from ..report import CrossCheck, compare_values, for_each_transition
from ..sending import evenly_spaced, outcome_arguments
from ..session import run_r, versions

_SUBJECTS = 20

_SOURCE = """
function(family, time, event, entry, lower, weights, gate, shape, log_scale, start, subjects,
         times) {
  log_survival <- switch(family,
    weibull = function(t, k, s) pweibull(t, k, exp(s), FALSE, TRUE),
    lognormal = function(t, k, s) plnorm(t, s, 1 / k, FALSE, TRUE),
    loglogistic = function(t, k, s) plogis(log(t), s, 1 / k, FALSE, TRUE))
  log_density <- switch(family,
    weibull = function(t, k, s) dweibull(t, k, exp(s), TRUE),
    lognormal = function(t, k, s) dlnorm(t, s, 1 / k, TRUE),
    loglogistic = function(t, k, s) dlogis(log(t), s, 1 / k, TRUE) - log(t))
  mixture <- function(law, t, i) {
    term <- function(k) gate[i, k] * exp(law(t, shape[k], log_scale[i, k]))
    Reduce(`+`, lapply(seq_along(shape), term))
  }

  used <- time > 0
  inexact <- lower < time
  chance <- function(survival, density) {
    ifelse(inexact, survival(lower) - survival(time), ifelse(event, density(time), survival(time)))
  }
  if (is.null(entry)) {
    entry <- 0 * time
    y <- Surv(ifelse(lower > 0, lower, NA), ifelse(event, time, NA), type = "interval2")
    fit <- survreg(y ~ 1, weights = weights, subset = used, dist = family,
                   control = survreg.control(maxiter = 200, rel.tolerance = 1e-12))
    prior <- c(1 / fit$scale, exp(coef(fit)))
  } else {
    loss <- function(p) {
      k <- exp(p[1])
      at_exit <- chance(function(t) exp(log_survival(t, k, p[2])),
                        function(t) exp(log_density(t, k, p[2])))
      -weighted.mean(log(at_exit) - log_survival(entry, k, p[2]), weights)
    }
    best <- c(-log(sd(log(time[used]))), mean(log(time[used])))
    for (again in 1:3) best <- optim(best, loss, control = list(reltol = 1e-15, maxit = 5000))$par
    prior <- exp(best)
  }

  all <- seq_along(time)
  at_exit <- chance(function(t) mixture(log_survival, t, all),
                    function(t) mixture(log_density, t, all))
  given_start <- function(law, t, i) {
    mixture(law, pmax(t, start), i) / mixture(log_survival, start, i)
  }
  median_of <- function(i) {
    excess <- function(u) given_start(log_survival, exp(u), i) - 0.5
    exp(uniroot(excess, range(log_scale[i, ]) + c(-1, 1), extendInt = "downX", tol = 1e-13)$root)
  }
  span <- max(times) - start
  area_of <- function(i) {
    curve <- function(share) given_start(log_survival, start + share * span, i)
    start + span * integrate(curve, 0, 1, rel.tol = 1e-10, subdivisions = 1000)$value
  }
  list(
    prior = prior,
    loglik = sum(weights * log(at_exit / mixture(log_survival, entry, all))),
    survival = sapply(times, function(t) given_start(log_survival, t, subjects)),
    density = sapply(times, function(t) given_start(log_density, t, subjects)),
    median = sapply(subjects, median_of),
    rmst = sapply(subjects, area_of)
  )
}
"""


@for_each_transition
def check(fit: Any) -> CrossCheck:
    """Refit the prior in R, and have R evaluate the fitted mixture on the training rows."""
    rows = fit.rows()
    kept, observed = fit.episodes
    mixture = fit.distributions(rows).take(kept)
    outcome = observed.y
    times = np.quantile(outcome.time[outcome.event], [0.1, 0.3, 0.5, 0.7, 0.9])
    subjects = evenly_spaced(len(kept), _SUBJECTS)
    r = run_r(
        _SOURCE,
        ["survival"],
        family=fit.expert_settings.distribution,
        **outcome_arguments(outcome),
        lower=observed.lower,
        weights=rows.weights_or_ones[kept],
        start=fit.first_entry,
        gate=mixture.weights,
        shape=np.array([expert.shape for expert in mixture.components]),
        log_scale=np.column_stack([expert.log_scale for expert in mixture.components]),
        subjects=subjects + 1,
        times=times,
    )
    curves = fit.predict()[np.flatnonzero(rows.complete)[kept[subjects]]]
    prior = f"One expert, no covariates ({'survreg' if outcome.entry is None else 'optim'})"
    predicted = "Predicted mixture"
    comparisons = (
        compare_values(prior, "shape", fit.prior.shape, r["prior"][0], 1e-5),
        compare_values(prior, "scale", fit.prior.scale, r["prior"][1], 1e-5),
        compare_values(predicted, "log-likelihood", fit.loglik, r["loglik"], 1e-9, 1.0),
        compare_values(predicted, "survival", curves.survival(times), r["survival"], 1e-9, 1e-100),
        compare_values(predicted, "density", curves.density(times), r["density"], 1e-9, 1e-100),
        compare_values(predicted, "median", curves.median(), r["median"], 1e-9),
        compare_values(predicted, "restricted mean", curves.rmst(times[-1]), r["rmst"], 1e-7),
    )
    note = (
        "R has no Deep Survival Experts, so the training is not repeated. R is given the trained "
        "gate weights, shapes and scales, and computes what follows from them."
    )
    return CrossCheck(fit.formula, versions("survival"), comparisons, (note,))

"""A location-scale model beside R's survival::survreg, on the same design matrix."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from ...core.errors import HazregError
from ...models.parametric.survreg_results import SurvregResults
from ..report import CrossCheck, compare_values, for_each_transition
from ..session import run_r, versions
from . import penalties
from .parametric import NOTE, SHARES, arguments, compare_parameters, rows_to_send
from .parametric_frailty import check_frailty

_SOURCE = (
    """
function(lower, upper, entry, x, weights, offset, strata, cluster, subjects, dist, scale, df,
         intercept, shares, ridges) {
  data <- data.frame(lower = lower)
  data$y <- Surv(lower, upper, type = "interval2")
  if (length(x)) data$x <- x
  data$shift <- offset
  data$layer <- strata
  right <- c("1", if (length(x)) "x", if (!is.null(offset)) "offset(shift)",
             if (!is.null(strata)) "strata(layer)")"""
    + penalties.SOURCE
    + """
  settings <- list(
    reformulate(right, "y", intercept), data, weights = weights, dist = dist, model = TRUE,
    x = TRUE, control = survreg.control(maxiter = 200, rel.tolerance = 1e-13)
  )
  if (scale > 0) settings$scale <- scale
  if (dist == "t") settings$parms <- df
  settings$cluster <- cluster
  fit <- do.call(survreg, settings)
  estimated <- nrow(fit$var) > length(coef(fit))
  quantiles <- predict(fit, type = "quantile", p = shares, se.fit = TRUE)
  list(
    parameters = c(coef(fit), if (estimated) log(fit$scale)), var = fit$var,
    loglik = fit$loglik, quantile = quantiles$fit[subjects, ],
    quantile_se = quantiles$se.fit[subjects, ]
  )
}
"""
)


@for_each_transition
def check(fit: SurvregResults, tolerance: float = 1e-7) -> CrossCheck:
    """Fit the model in R, and require every number to agree to a relative `tolerance`."""
    data, subjects = arguments(fit)
    if fit.frailty is not None:
        return check_frailty(fit, data, max(tolerance, 1e-6))
    if data["entry"] is not None and data["entry"].any():
        raise HazregError(
            "R's survreg takes no entry times. flexsurvreg() fits the same Weibull, log-normal and "
            "log-logistic models, and can be checked."
        )
    notes, ridges = [NOTE], penalties.Ridges.of(fit)
    data |= ridges.arguments(fit.rows().x[rows_to_send(fit).rows])
    if ridges.shrunk:
        fit, data["cluster"] = replace(fit, covariance=fit.naive_covariance, robust=False), None
        notes.append(penalties.NOTE)
        tolerance = max(tolerance, 1e-6)
    if fit.robust and fit.censoring[3]:
        fit, data["cluster"] = replace(fit, covariance=fit.naive_covariance), None
        notes.append(
            "Model-based errors are compared. For interval-censored rows R's score of the log "
            "scale has the wrong sign, so its robust errors are not valid."
        )
    theirs = run_r(
        _SOURCE,
        ["survival"],
        **data,
        dist=fit.options["dist"],
        scale=float(fit.options["scale"]),
        df=fit.family.law_shape,
        intercept=fit.family.intercept,
        shares=SHARES,
    )
    se = np.sqrt(fit.covariance.diagonal())
    first, last = np.eye(int(fit.family.intercept)), np.eye(fit.family.n_bends)
    to_ours = block_diag(first, ridges.to_ours, last)[~np.isnan(fit.coefficients)]
    errors = np.sqrt(np.diag(to_ours @ theirs["var"] @ to_ours.T))
    parameters = to_ours @ np.ravel(theirs["parameters"])
    lines = compare_parameters(fit, parameters, errors, se, tolerance)
    for name, ours, other in zip(
        ("null log-likelihood", "log-likelihood"),
        (fit.llnull, fit.llf),
        theirs["loglik"],
        strict=True,
    ):
        lines.append(compare_values("Fit", name, ours, other, tolerance, 1.0))
    if data["offset"] is None:  # R leaves an offset out of its quantiles.
        quantiles = fit.quantiles(p=SHARES).iloc[subjects]
        for name, part, other in [
            ("times", "estimate", "quantile"),
            ("errors", "se", "quantile_se"),
        ]:
            floor = float(quantiles["se"].min(axis=None))
            lines.append(
                compare_values("Quantiles", name, quantiles[part], theirs[other], tolerance, floor)
            )
    return CrossCheck(fit.formula, versions("survival"), tuple(lines), tuple(notes))

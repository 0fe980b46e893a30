"""A fit beside R's flexsurv: its likelihood and curves at our estimates, and its own search."""

from typing import Any

import numpy as np

from ...core.errors import HazregError
from ...models.parametric.families import RoystonParmar
from ...models.parametric.results import ParametricResults
from ...models.parametric.spline import SplineResults
from ..report import Comparison, CrossCheck, compare_values, for_each_transition
from ..session import run_r, versions
from .parametric import NOTE, arguments, compare_parameters

_ERRORS = 0.02
"""flexsurv's standard errors come from a Hessian of finite differences."""
_SOURCE = """
function(lower, upper, entry, x, weights, offset, strata, cluster, subjects, dist, scale, knots,
         varying, n_varying, ours, times) {
  data <- data.frame(lower = lower)
  data$y <- if (is.null(entry)) Surv(lower, upper, type = "interval2") else
    Surv(entry, lower, !is.na(upper))
  # flexsurv's differences and its stopping rule suit centred columns of about unit size.
  size <- if (length(x)) apply(x, 2, sd) else numeric(0)
  centre <- if (length(x)) colMeans(x) else numeric(0)
  labels <- sprintf("x%d", seq_along(size))
  for (k in seq_along(size)) data[[labels[k]]] <- (x[, k] - centre[k]) / size[k]
  data$w <- if (is.null(weights)) 1 else weights
  settings <- list(reformulate(c("1", labels), "y"), data = data, weights = quote(w))
  fitter <- flexsurvreg
  if (is.null(knots)) settings$dist <- dist else {
    fitter <- flexsurvspline
    ends <- c(1, length(knots))
    settings <- c(settings, list(scale = scale, bknots = knots[ends]))
    if (length(knots) > 2) settings$knots <- knots[-ends]
    for (k in seq_len(n_varying)) settings$anc[[paste0("gamma", k)]] <- reformulate(labels[varying])
  }
  own <- if (is.null(knots)) flexsurv.dists[[dist]]
  columns <- c(seq_along(size), rep(varying, n_varying))
  slopes <- length(ours) - length(columns) + seq_along(columns)
  location <- if (is.null(knots)) match(own$location, own$pars) else 1
  moved <- c(rep(location, length(size)), 1 + rep(seq_len(n_varying), each = length(varying)))
  to_r <- diag(length(ours))
  to_r[cbind(slopes, slopes)] <- size[columns]
  to_r[cbind(moved, slopes)] <- centre[columns]
  from_r <- solve(to_r, tol = 0)
  start <- c(to_r %*% ours)
  for (k in seq_along(own$pars)) start[k] <- own$inv.transforms[[k]](start[k])
  attempt <- function(...) {
    tryCatch(suppressWarnings(do.call(fitter, c(settings, list(...)))), error = function(e) NULL)
  }
  fixed <- do.call(fitter, c(settings, list(inits = start, fixedpars = TRUE)))
  near <- attempt(inits = start)
  searched <- attempt()
  curves <- summary(fixed, data[subjects, ], t = times, ci = FALSE, tidy = TRUE, start = 0)
  list(
    loglik = fixed$loglik, survival = curves$est, searched = searched$loglik,
    searched_at = if (!is.null(searched)) c(from_r %*% searched$res.t[, "est"]),
    parameters = if (!is.null(near)) c(from_r %*% near$res.t[, "est"]),
    se = if (!is.null(near)) sqrt(diag(from_r %*% array(near$cov, dim(from_r)) %*% t(from_r)))
  )
}
"""


@for_each_transition
def check(fit: ParametricResults, tolerance: float = 1e-7) -> CrossCheck:
    """R's likelihood and curves at our estimates must be ours, and its own search no better."""
    data, subjects = arguments(fit)
    if (
        data["offset"] is not None
        or fit.aliased
        or (data["entry"] is not None and any(fit.censoring[2:]))
    ):
        raise HazregError(
            "flexsurv takes no offset, no collinear columns, and no entry times together with "
            "interval censoring, so it cannot fit this model."
        )
    family = fit.family
    spline: dict[str, Any] = {"knots": None, "varying": np.empty(0), "n_varying": 0}
    if isinstance(family, RoystonParmar):
        spline = {
            "knots": np.array(family.knots),
            "varying": np.array(family.varying) + 1.0,
            "n_varying": family.n_varying,
        }
    times = np.linspace(*fit.follow_up, 6)[1:]
    theirs = run_r(
        _SOURCE,
        ["survival", "flexsurv"],
        **data,
        **spline,
        dist=fit.options.get("dist"),
        scale=fit.options.get("scale"),
        ours=fit.coefficients,
        times=times,
    )
    survival = fit.distributions(fit.rows()).take(np.cumsum(fit.rows().complete)[subjects] - 1)
    section = "At our estimates"
    lines = [
        compare_values(section, "log-likelihood", fit.llf, theirs["loglik"], tolerance, 1.0),
        compare_values(
            section,
            "survival",
            survival.survival(times[None, :]),
            theirs["survival"],
            tolerance,
            1e-3,
        ),
    ]
    if isinstance(fit, SplineResults) and fit.is_constrained():
        note = "R's own estimates are not compared, as they give a survival curve that rises."
        return CrossCheck(fit.formula, versions("flexsurv"), tuple(lines), (NOTE, note))
    if theirs["parameters"] is not None:
        naive = np.sqrt(fit.naive_covariance.diagonal())
        lines += compare_parameters(fit, theirs["parameters"], theirs["se"], naive, _ERRORS)
    found = theirs["searched"]
    if found is None:
        lines.append(Comparison("R's own search", "log-likelihood", fit.llf, "failed"))
    elif (
        isinstance(family, RoystonParmar)
        and family.least_slopes(fit.rows().x, theirs["searched_at"]).min() < 0
    ):  # With entry times, a negative hazard can raise the likelihood without bound.
        lines.append(Comparison("R's own search", "log-likelihood", fit.llf, "curves rise"))
    else:
        reached = bool(fit.llf >= found[0] - tolerance * abs(fit.llf))
        lines.append(Comparison("R's own search", "log-likelihood", fit.llf, found[0], ok=reached))
    note = (
        "R's parameters are found by starting from ours. Its errors are model-based and come from "
        f"finite differences, so both need agree only to {_ERRORS:.0%}."
    )
    return CrossCheck(fit.formula, versions("flexsurv"), tuple(lines), (NOTE, note))

"""Kaplan-Meier, Aalen-Johansen and Turnbull curves beside R's survival::survfit."""

from dataclasses import replace

import numpy as np

from ...models.kaplan_meier import AalenJohansenResults, KaplanMeierResults, TurnbullResults
from ..report import CrossCheck, compare_values
from ..sending import outcome_arguments
from ..session import run_r, versions
from .repeated import repeat_rows
from .survfit_intervals import check_intervals
from .survfit_states import check_states

_PROBABILITIES = np.array([0.1, 0.25, 0.5, 0.75, 0.9])

_SOURCE = """
function(time, event, entry, group, weights, cluster, robust, conf_type, p, tau, stype, ctype,
         start) {
  y <- aeqSurv(if (is.null(entry)) Surv(time, event) else Surv(entry, time, event))
  one <- function(rows) {
    data <- data.frame(w = weights[rows], unit = cluster[rows], row = seq_along(rows))
    data$y <- y[rows]
    fit <- do.call(survfit, c(
      list(y ~ 1, data, weights = data$w, robust = robust, conf.type = conf_type, model = TRUE),
      list(timefix = FALSE, stype = stype, ctype = ctype), if (start > 0) list(start.time = start),
      if (robust) list(cluster = data$unit, id = data$row)
    ))
    if (robust && stype + ctype > 2) {  # R may mislabel the scale of this error.
      fit$logse <- stype == 2
      spread <- fit$std.err / (if (fit$logse) 1 else fit$surv)
      limits <- survival:::survfit_confint(fit$surv, spread, conf.type = conf_type, conf.int = 0.95)
      fit[c("lower", "upper")] <- limits
    }
    # At a survival of 0, R's robust limits are 0 or NA as rounding has it.
    for (part in c("std.err", "lower", "upper")) fit[[part]][fit$surv == 0] <- NA
    at <- summary(fit, censored = TRUE, rmean = "none")
    # quantile() takes it that a limit never rises. Here its first crossing counts.
    falling <- fit
    for (limit in c("lower", "upper"))
      falling[[limit]] <- cummin(ifelse(is.na(fit[[limit]]), 1, fit[[limit]]))
    quantiles <- quantile(falling, p)
    mean <- if (tau < min(fit$time)) c(tau - start, 0) else
      summary(fit, rmean = tau)$table[c("rmean", "se(rmean)")]
    if (robust && mean[2] > 0 && stype + ctype == 2 && start == 0) {
      influence <- residuals(fit, times = tau, type = "auc", collapse = FALSE, weighted = FALSE)
      mean[2] <- sqrt(sum(rowsum(data$w * influence, data$unit)^2))
    }
    list(
      time = at$time, at_risk = at$n.risk, events = at$n.event, censored = at$n.censor,
      survival = at$surv, se = at$std.err, lower = at$lower, upper = at$upper,
      cumhaz = at$cumhaz, cumhaz_se = at$std.chaz, quantile_estimate = quantiles$quantile,
      quantile_lower = quantiles$lower, quantile_upper = quantiles$upper,
      rmst_estimate = mean[1], rmst_se = mean[2]
    )
  }
  do.call(Map, c(list(c), unname(lapply(split(seq_along(time), group), one))))
}
"""


def check(
    fit: KaplanMeierResults | AalenJohansenResults | TurnbullResults, tolerance: float = 1e-7
) -> CrossCheck:
    """Estimate the curves in R, and require every number to agree to a relative `tolerance`."""
    if isinstance(fit, AalenJohansenResults):
        return check_states(fit, tolerance)
    if isinstance(fit, TurnbullResults):
        return check_intervals(fit, tolerance)
    fit = replace(fit, estimates=replace(fit.estimates, clusters=None))
    rows = fit.rows_used()
    units, means = rows.units, fit.rmst()
    if fit.robust or (units.is_frequency and fit.options["ctype"] == 2):
        sent, _, cluster = repeat_rows(units)
        weights = (units.weights_or_ones / units.repeats)[sent]
    else:
        sent = cluster = np.arange(len(rows))
        weights = units.scaled_weights
    theirs = run_r(
        _SOURCE,
        ["survival"],
        **outcome_arguments(rows.y.take(sent)),
        group=fit.distributions(rows).group[sent],
        weights=weights,
        cluster=cluster,
        robust=fit.robust,
        conf_type=fit.options["conf_type"],
        stype=fit.options["stype"],
        ctype=fit.options["ctype"],
        start=fit.options["start_time"] or 0.0,
        p=_PROBABILITIES,
        tau=means["tau"].iloc[0],
    )
    curves = fit.table()
    if units.subject is not None:  # R is not told the subjects, so it counts every row's end.
        curves = curves.drop(columns="censored")
    sections = [
        ("Curves", "", curves),
        ("Quantiles", "quantile_", fit.quantile(_PROBABILITIES).drop(columns="p")),
        ("Restricted means", "rmst_", means[["estimate", "se"]]),
    ]
    if fit.robust and (fit.options["start_time"] or 2 in map(fit.options.get, ("stype", "ctype"))):
        sections[-1] = ("Restricted means", "rmst_", means[["estimate"]])  # R has no such error.
    lines = []
    for section, prefix, table in sections:
        for name, values in table.items():
            floor = 1e-6 * (fit.max_time if prefix or name == "time" else 1.0)
            other = theirs[prefix + name]
            lines.append(compare_values(section, name, values, other, tolerance, floor))
    notes = ["R is given hazreg's groups. Each line shows the pair of values that differs most."]
    if units.cluster is not None:
        notes.append(
            "The limits are compared before hazreg widens them for the number of clusters."
        )
    return CrossCheck(fit.formula, versions("survival"), tuple(lines), tuple(notes))

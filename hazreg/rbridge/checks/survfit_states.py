"""Aalen-Johansen curves beside R's survival::survfit."""

from dataclasses import replace

import numpy as np

from ...data.outcomes import StateOutcome
from ...models.kaplan_meier import AalenJohansenResults
from ..report import CrossCheck, compare_values
from ..sending import outcome_arguments
from ..session import run_r, versions
from .repeated import repeat_rows

_SOURCE = """
function(time, event, entry, origin, destination, states, group, weights, subject, cluster,
         conf_type, start, tau) {
  names <- paste0("s", seq_len(states))
  status <- factor(ifelse(event, destination + 1, 0), 0:states, c("censored", names))
  data <- data.frame(group, w = weights, subject, unit = cluster)
  data$from <- factor(origin + 1, seq_len(states), names)
  data$y <- if (is.null(entry)) Surv(time, status) else Surv(entry, time, status)
  # One group at a time: with several, R understates the errors of uncertain starting states.
  one <- function(data) {
    fit <- do.call(survfit, c(
      list(y ~ 1, data, weights = data$w, id = data$subject, cluster = data$unit),
      list(istate = data$from, conf.type = conf_type), if (!is.null(start)) list(start.time = start)
    ))
    columns <- match(names, fit$states)
    moved <- rowSums(fit$n.event) > 0
    by_time <- function(values) c(t(values[moved, columns, drop = FALSE]))
    last <- max(0, which(fit$time == tau))
    list(
      time = rep(fit$time[moved], each = states), probability = by_time(fit$pstate),
      se = by_time(fit$std.err), lower = by_time(fit$lower), upper = by_time(fit$upper),
      mean = summary(fit, rmean = tau)$table[columns, "rmean"], has_error = last > 0,
      mean_se = c(fit$std.auc[last, columns])
    )
  }
  do.call(Map, c(list(function(...) unname(c(...))), unname(lapply(split(data, group), one))))
}
"""


def check_states(fit: AalenJohansenResults, tolerance: float) -> CrossCheck:
    """Compare the curves at every event time, and the time in each state."""
    fit = replace(fit, estimates=replace(fit.estimates, clusters=None))
    # R's start.time drops rows but not their clusters, so those rows are not sent.
    rows = fit.rows_used()
    steps, count = fit.estimates.steps, len(fit.states)
    outcome, units = rows.outcome, rows.units
    assert isinstance(outcome, StateOutcome)
    sent, weights, cluster = repeat_rows(units)
    is_default = fit.options["start_time"] is None and not fit.estimates.start
    limit = steps.time[steps.starts[1:] - 1].min()
    times = steps.time[(steps.events > 0) & (steps.time <= limit)]
    means = fit.time_in_state(times.max() if len(times) else limit)
    theirs = run_r(
        _SOURCE,
        ["survival"],
        **outcome_arguments(rows.follow_up.take(sent)),
        origin=outcome.origin[sent],
        destination=outcome.destination[sent],
        states=count,
        group=fit.group_of(rows)[sent],
        weights=np.ones(len(sent)) if weights is None else weights,
        subject=repeat_rows(replace(units, cluster=None)).groups,
        cluster=cluster,
        conf_type=fit.options["conf_type"],
        start=None if is_default else fit.estimates.start,
        tau=means["tau"].iloc[0],
    )
    curves = fit.table()[(steps.events > 0).repeat(count)]
    lines = [
        compare_values("Curves", name, curves[name], theirs[name], tolerance, floor)
        for name, floor in {"time": 0.0, "probability": 1e-6, "se": 1e-2}.items()
    ]
    if lines[0].ok:  # At a probability of 0 or 1, R's limits are what rounding makes them.
        inside = curves["probability"].between(0, 1, "neither").to_numpy()
        lines += [
            compare_values("Curves", end, curves[end][inside], theirs[end][inside], tolerance, 1e-3)
            for end in ("lower", "upper")
        ]
    floor, section = 1e-3 * fit.max_time, "Time in state"
    errors = means["se"][theirs["has_error"].astype(bool).repeat(count)]
    lines += [
        compare_values(section, "mean", means["estimate"], theirs["mean"], tolerance, floor),
        compare_values(section, "se of mean", errors, theirs["mean_se"], tolerance, floor),
    ]
    notes = ["R is given hazreg's groups and states. Each line shows the pair that differs most."]
    if units.cluster is not None:
        notes.append("The limits are compared before hazreg widens them for the clusters.")
    return CrossCheck(fit.formula, versions("survival"), tuple(lines), tuple(notes))

"""The figures of a report. They need to know no model."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..effects.profiles import curves_by_risk
from ..formula import Rows
from ..models.kaplan_meier import survfit
from ..plots.canvas import COLOURS, new_axes, plain
from ..plots.curves import plot_curves
from ..results import RegressionResults

_MOST_AVERAGED = 2000
_MOST_COEFFICIENTS = 40


def figures(fit: Any) -> Iterator[tuple[str, Callable[[], Any]]]:
    """Each figure's caption, and a function that draws it and returns its axes."""
    if isinstance(fit, RegressionResults):
        rows = fit.rows()
        caption = "Predicted curves of the rows at the 10th, 50th and 90th percentile of risk."
        yield caption, partial(_typical_curves, fit)
        if rows.y.entry is None:
            caption = (
                "Mean predicted survival (dashed) and Kaplan-Meier (solid), by third of risk. "
                "These are the rows that the model was fitted to, which flatters it."
            )
            yield caption, partial(_against_kaplan_meier, fit, rows)
    if 0 < len(getattr(fit, "params", ())) <= _MOST_COEFFICIENTS:
        caption = "Each term's coefficient over its standard error. The lines mark 1.96."
        caption += " They do not allow for the choice of terms." if fit.selects_terms else ""
        yield caption, partial(_wald_statistics, fit.tvalues.drop("Intercept", errors="ignore"))
    for name in dir(type(fit)):
        if name.partition("_")[0] == "plot" and _needs_no_arguments(method := getattr(fit, name)):
            yield f"{name.removeprefix('plot').replace('_', ' ').strip().capitalize()}", method


def _needs_no_arguments(method: Callable[..., Any]) -> bool:
    parameters = inspect.signature(method).parameters.values()
    return all(p.default is not p.empty or p.kind is p.VAR_KEYWORD for p in parameters)


def _typical_curves(fit: RegressionResults) -> Any:
    chosen = curves_by_risk(fit)
    smooth = chosen.distributions.jump_times is None
    # A hazard may be infinite at the start.
    times = np.linspace(fit.first_entry, fit.max_time, 601)[int(smooth) :]
    return plot_curves(chosen, times, ("hazard", "survival") if smooth else ("survival",))


def _against_kaplan_meier(fit: RegressionResults, rows: Rows) -> Any:
    risk, weights, curves = fit.risk_scores(rows), rows.weights_or_ones, fit.complete_curves(rows)
    thirds = np.searchsorted(np.quantile(risk, [1 / 3, 2 / 3], method="lower"), risk)
    ax = new_axes()
    for third, label in enumerate(("Lower risk", "Middle", "Higher risk")):
        members = np.flatnonzero((thirds == third) & (weights > 0))
        if not len(members):
            continue
        y = rows.y.take(members)
        times = np.linspace(0, y.time.max(), 401)
        outcome = {"time": y.time, "event": y.event}
        weighting: dict[str, Any] = {"weights": weights[members], "weight_type": "sampling"}
        observed = survfit("Surv(time, event) ~ 1", outcome, **weighting)
        steps = observed.predict({"time": [0]}).survival(times).iloc[0]
        ax.plot(times, steps, color=COLOURS[third], drawstyle="steps-post", label=label)
        some = members[np.argsort(risk[members])][:: len(members) // _MOST_AVERAGED + 1]
        predicted = np.average(curves[some].survival(times), axis=0, weights=weights[some])
        ax.plot(times, predicted, color=COLOURS[third], linestyle="--")
    ax.set(xlabel="Time", ylabel="Survival", ylim=(0, 1.02))
    ax.margins(x=0)
    ax.legend(frameon=False)
    return ax


def _wald_statistics(statistics: pd.Series) -> Any:
    ax = new_axes(figsize=(6.0, 1.0 + 0.28 * max(len(statistics), 3)))
    labels = [plain(f"{name:.40}") for name in statistics.index]
    ax.barh(range(len(statistics)), statistics.fillna(0), 0.6, tick_label=labels, color=COLOURS[0])
    for limit in (-1.96, 1.96):
        ax.axvline(limit, color="grey", linestyle=":")
    ax.set(xlabel="z")
    ax.invert_yaxis()
    return ax

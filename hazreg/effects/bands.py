"""Pointwise intervals around any model's predicted curves."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core import options
from ..core.arrays import FloatArray
from ..core.errors import HazregError
from ..curves import StateCurves
from ..curves.bands import survival_interval
from ..data.units import Draw
from ..results import Results, StateResults
from ..results.changing import require_fixed_covariates
from ..results.states import cause_of
from . import intervals
from .delta import delta_variance, has_covariance
from .intervals import Estimates, Limits, Request
from .pooling import across_imputations
from .profiles import Profiles, columns_of, evaluate, time_grid
from .subjects import declared
from .table import EffectTable, effect_table

_TITLES = {
    "survival": "Survival",
    "cumhaz": "Cumulative hazard",
    "hazard": "Hazard",
    "rmst": "Restricted mean survival time",
}
_BY_CAUSE = {
    "incidence": "Cumulative incidence of",
    "time_lost": "Mean time lost to",
    "cumhaz": "Cumulative hazard of",
    "hazard": "Hazard of",
}
_BY_STATE = {"probability": "Probability of the state", "time_in_state": "Mean time in the state"}
_PROBABILITIES = ("survival", "incidence", "probability")
_MEAN_TIMES = ("rmst", "time_lost", "time_in_state")


def confidence_bands(
    fit: Results,
    newdata: Any,
    times: ArrayLike | None = None,
    *,
    quantity: str | None = None,
    cause: Any = None,
    state: Any = None,
    given: float | None = None,
    interval: str | None = None,
    resamples: int | None = None,
    seed: int | None = None,
    alpha: float = 0.05,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> EffectTable:
    """Predicted curves with pointwise intervals, from any model.

    Args:
        fit: Any fitted model whose covariates are fixed at entry.
        newdata: The rows to predict. One with a missing covariate gives NaN.
        times: By default 100 that span the follow-up.
        quantity: "survival", "cumhaz", "hazard" or "rmst", the mean time lived from the first
            entry, or from `given`, up to each time. For a `cause`: "incidence", "time_lost",
            "cumhaz" or "hazard". For a `state`: "probability" or "time_in_state". By default the
            first of each list.
        cause, state: With competing risks or several states, the one that is meant.
        given: A time that the subjects are known to have survived.
        interval: As for `hazard_ratio`. Wald intervals exist for `hare` and the parametric models,
            for the probabilities of `survfit`, `coxph` and `finegray`, and for the cumulative
            hazard of `coxph`. They are on the log scale, as in R, but a parametric model's
            survival is on the log-log scale, as in its curves' `conf_int`.
        resamples, seed, alpha, weights, weight_type, id, cluster, n_jobs, progress: As for
            `hazard_ratio`. They concern the training rows, not `newdata`.

    Returns:
        A DataFrame with the columns `row` (the label in `newdata`), `time`, `estimate`, `lower`
        and `upper`. It prints how it was made, and has a `plot` method.

    Examples:
        >>> import hazreg
        >>> fit = hazreg.coxph("Surv(time, event) ~ hormon", hazreg.datasets.load("gbsg"))
        >>> bands = hazreg.confidence_bands(fit, {"hormon": [1]}, [1825])
        >>> bands[["estimate", "lower", "upper"]].round(2).to_numpy().tolist()
        [[0.57, 0.51, 0.64]]

    References:
        Tsiatis (1981), A large sample study of Cox's regression model. Annals of Statistics 9.
    """
    units = {"weights": weights, "weight_type": weight_type, "id": id, "cluster": cluster}
    fit = declared(fit, "confidence_bands", interval, **units)
    quantity, about, title = _asked(fit, quantity, cause, state)
    require_fixed_covariates("confidence_bands", fit.changing, fit.training)
    grid, start = time_grid(fit, times, given, 100)
    table = columns_of(newdata, fit.design.inputs)
    complete = fit.design.rows(table).complete
    if not complete.any():
        raise HazregError("newdata has no row whose covariates are all present.")
    profiles = Profiles.of(fit, table[complete], given, about)
    distributions = _batch(profiles, fit).distributions
    steps = distributions.jump_times is not None
    found = across_imputations(
        fit,
        Request(interval, resamples, seed, alpha, n_jobs, progress),
        partial(_bands_of_fit, profiles, quantity, start, grid),
        distributions.conf_type if quantity == "survival" else "log",
        lambda pooled: _predicted(profiles, quantity, start, grid, pooled, None),
    )
    if quantity in (*_PROBABILITIES, *_MEAN_TIMES):
        most = 1.0 if quantity in _PROBABILITIES else np.maximum(grid - start, 0)
        np.minimum(found.upper, most, out=found.upper)
    title += f", given survival to {start:g}" * (start > 0)
    found.about["notes"].insert(0, f"{title}.")
    intervals.note_if_beyond_follow_up(fit, found, grid)

    labels = table.index.to_flat_index().repeat(len(grid))
    columns = {"row": labels, "time": np.tile(grid, len(table))}
    for name, values in found.columns().items():
        columns[name] = np.full(len(labels), np.nan)
        columns[name][complete.repeat(len(grid))] = values
    plot: dict[str, Any] = {
        "steps": steps and quantity not in _MEAN_TIMES,
        "probability": quantity == "survival",
    }
    plot |= {"x": "time", "by": "row", "points": len(grid), "ylabel": title}
    return effect_table(columns, pd.RangeIndex(len(labels)), found.about, **plot)


def _asked(fit: Results, quantity: Any, cause: Any, state: Any) -> tuple[str, str | None, str]:
    """The quantity, the state or transition that it is about, and a title."""
    if cause is not None and state is not None:
        raise HazregError("Pass cause for an incidence or state for a probability, but not both.")

    def chosen(titles: dict[str, str]) -> str:
        default = next(iter(titles))
        return options.choice("quantity", default if quantity is None else quantity, titles)

    if not isinstance(fit, StateResults):
        cause_of([fit], cause if state is None else state)  # Refuses either.
        quantity = chosen(_TITLES)
        return quantity, None, _TITLES[quantity]
    titles = _BY_CAUSE if state is None else _BY_STATE
    quantity = chosen(titles)
    if state is not None:
        about: str | None = fit.states[fit.space.state(state)]
    elif quantity in ("cumhaz", "hazard"):
        about = fit.space.labels[fit.space.transition(cause)]
    else:
        about = cause_of([fit], cause)
    return quantity, about, f"{titles[quantity]} {about}"


def _batch(profiles: Profiles, fit: Results) -> Any:
    return profiles.states(fit) if isinstance(fit, StateResults) else profiles.curves(fit)


def _bands_of_fit(
    profiles: Profiles,
    quantity: str,
    start: float,
    times: FloatArray,
    fit: Results,
    request: Request,
) -> Estimates:
    profiles, alpha = profiles.under(fit), request.alpha
    statistic, curves = partial(_predicted, profiles, quantity, start, times), _batch(profiles, fit)
    has_formula = quantity in _PROBABILITIES or (quantity == "cumhaz" and fit.is_proportional)
    by_formula = has_formula and curves.distributions.has_errors
    by_formula &= not (isinstance(curves, StateCurves) and quantity == "cumhaz")

    def wald(estimate: FloatArray) -> Limits:
        if not by_formula:
            return intervals.wald_limits(estimate, delta_variance(fit, statistic), alpha, "log")
        clusters = curves.distributions.clusters
        if isinstance(curves, StateCurves):
            process, column = curves.distributions, curves.states.index(str(profiles.cause))
            process = process.absorbed_in([column]) if quantity == "incidence" else process
            variance = process.probability_se(column, times[None, :]) ** 2
            return intervals.wald_limits(estimate, variance, alpha, "log", clusters)
        log_se = curves.evaluate("log_survival_se", times[None, :])
        if quantity == "survival":
            conf_type = curves.distributions.conf_type
            return survival_interval(estimate, log_se, alpha, conf_type, clusters)
        return intervals.wald_limits(estimate, log_se**2, alpha, "log", clusters)

    steps = curves.distributions.jump_times is not None
    has_wald = by_formula or (has_covariance(fit) and not steps)
    method, groups = request.method(fit, has_wald), profiles.rows.frailty
    if groups is not None and (groups >= 0).any() and method not in ("none", "wald" * by_formula):
        raise HazregError(
            f"For a known group of {fit.design.frailty_term}, only the Wald interval of survival "
            "allows for the error of the group's effect. Ask for that, or name a new group."
        )
    return intervals.with_intervals(fit, statistic, request, wald if has_wald else None)


def _predicted(
    profiles: Profiles,
    quantity: str,
    start: float,
    times: FloatArray,
    fit: Results,
    _: Draw | None,
) -> FloatArray:
    if not isinstance(fit, StateResults):
        return evaluate(profiles.curves(fit), quantity, times, start)
    if quantity == "time_lost":
        return np.maximum(times - start, 0) - evaluate(profiles.curves(fit), "rmst", times, start)
    method = getattr(profiles.states(fit), quantity)
    if quantity == "time_in_state":
        areas = method(profiles.cause, np.append(start, np.maximum(times, start))).to_numpy()
        return areas[:, 1:] - areas[:, :1]
    return method(profiles.cause, times).to_numpy(copy=True)

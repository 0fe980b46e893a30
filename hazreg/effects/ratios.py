"""Hazard ratios: between two profiles over time, and along a covariate."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core.arrays import FloatArray
from ..core.errors import HazregError, listing
from ..curves import as_times
from ..inference import CoefficientResults
from ..numerics.weighting import weighted_quantiles
from ..results import Results, check_model
from ..results.refitting import Bootstrap
from . import intervals, selection
from .intervals import Estimates, Limits, Request
from .profiles import Profiles, check_covariate, described, label, read_profile
from .table import EffectTable, effect_table
from .typical import (
    distinct_values,
    held_values,
    is_categorical,
    training_people,
    training_table,
    typical,
)

_POINTS = 100
_LOG_LIMIT = 700.0


def hazard_ratio(
    fit: Results,
    exposed: Any,
    reference: Any,
    times: ArrayLike | None = None,
    *,
    at: Any = None,
    interval: str | None = None,
    resamples: int | None = None,
    seed: int | None = None,
    alpha: float = 0.05,
    id: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> EffectTable:
    """The hazard of one profile over that of another: `estimate`, `lower` and `upper` by time.

    The result is a DataFrame that prints how it was made, and has a `plot` method.

    Args:
        fit: A model with hazards: `hare`, `coxph`, `dse` or `deepsurv`.
        exposed: The numerator's covariates, such as ``{"hormon": 1}``.
        reference: The denominator's values of the same covariates.
        times: By default 100 that span the follow-up.
        at: Values for the other covariates, or a table from which to take typical ones. Those
            left out are held at their training median, or their commonest level.
        interval: "subsample" repeats the whole fit on halves of the subjects, and is the default
            for a model that selects its terms. "wald" takes the terms as given, and is the
            default for `coxph` and for `hare` with a `basis`. Otherwise it is "bootstrap".
        resamples: How many refits; 200 by default. It asks for resampling, or with 0 for no
            interval.
        seed: Fixes the resamples. By default a fresh one is drawn, and recorded in the result.
        alpha: The intervals have level 1 - `alpha`.
        id: The subject of each training row, so that whole subjects are resampled. By default
            the fit's own `cluster` or `id`.
        n_jobs: The most cores to use; all by default. It does not change the result.
        progress: Whether to show a bar. By default it appears once the work has proved long.
    """
    check_model(fit, "hazard_ratio")
    first, second = _compared(fit, exposed, reference)
    held = held_values(fit, list(first), at, id)
    grid = np.linspace(0, fit.max_time, _POINTS) if times is None else checked_times(times)
    request = Request(interval, resamples, seed, alpha, id, n_jobs, progress)
    found = _ratios(fit, [first, second], held, grid, request)
    differing = [name for name in first if _differ(first[name], second[name])] or list(first)
    title = " against ".join(described({n: p[n] for n in differing}) for p in (first, second))
    found.about["notes"].insert(0, f"Hazard ratio of {title}.")
    index = pd.Index(grid, name="time")
    plot = {"x": "time", "ylabel": "Hazard ratio", "title": title, "null": 1.0, "log": True}
    return effect_table(found.columns(), index, found.about, **plot)


def effect_curve(
    fit: Results,
    variable: str,
    values: Any = None,
    reference: Any = None,
    times: ArrayLike | None = None,
    *,
    at: Any = None,
    interval: str | None = None,
    resamples: int | None = None,
    seed: int | None = None,
    alpha: float = 0.05,
    id: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> EffectTable:
    """The hazard ratio of each value of a covariate against a reference value.

    The result is a DataFrame with the columns `variable`, `time`, `estimate`, `lower` and `upper`.
    It prints how it was made, and has a `plot` method.

    Args:
        fit: A model with hazards: `hare`, `coxph`, `dse` or `deepsurv`.
        variable: The name of a column of the data.
        values: By default every level, or 100 numbers over the middle 98% of the training values.
        reference: By default the first level, or the training median.
        times: When hazards are compared, which matters unless they are proportional. By default
            the median time of the events, or for a saved model the middle of follow-up.
        at, interval, resamples, seed, alpha, id, n_jobs, progress: As for `hazard_ratio`.
    """
    check_model(fit, "effect_curve")
    check_covariate(fit, variable, "variable")
    values, reference, separate = _values_and_reference(fit, variable, values, reference, id)
    held = held_values(fit, [variable], at, id)
    grid = checked_times(_middle_time(fit) if times is None else times)
    request = Request(interval, resamples, seed, alpha, id, n_jobs, progress)
    found = _ratios(fit, [{variable: value} for value in (*values, reference)], held, grid, request)
    title = f"against {variable} = {label(reference)}"
    found.about["notes"].insert(0, f"Hazard ratios {title}.")
    found.about["reference"] = reference
    name = f"{variable} value" if variable in ("time", *found.columns()) else variable
    labels = {name: pd.Index(values).repeat(len(grid)), "time": np.tile(grid, len(values))}
    plot = {"x": name, "by": "time", "ylabel": f"Hazard ratio {title}", "null": 1.0, "log": True}
    index = pd.RangeIndex(found.estimate.size)
    return effect_table(labels | found.columns(), index, found.about, **plot, separate=separate)


def checked_times(times: ArrayLike) -> FloatArray:
    grid = as_times(times)
    if not len(grid):
        raise HazregError("times is empty. Give at least one time.")
    return grid


def _ratios(
    fit: Results,
    compared: list[dict[str, Any]],
    held: dict[str, Any],
    times: FloatArray,
    request: Request,
) -> Estimates:
    """Of each profile against the last."""
    profiles = Profiles.of(fit, pd.DataFrame([held | profile for profile in compared]))
    differing = profiles.differing_columns(len(compared))
    statistic = partial(_against_last, profiles, times)

    def wald(estimate: FloatArray) -> Limits:
        assert isinstance(fit, CoefficientResults)
        variance = intervals.delta_variance(fit, statistic)
        return intervals.wald_limits(estimate, variance, request.alpha, "log")

    has_wald = isinstance(fit, CoefficientResults)
    found = intervals.with_intervals(fit, statistic, request, wald if has_wald else None, differing)
    if has_wald and "resamples" in found.about:
        # Every resample would run away in the same direction, and feign a narrow interval.
        unbounded = np.isinf(wald(found.estimate)[1])
        found.lower[unbounded], found.upper[unbounded] = 0.0, np.inf
    found.about["held"] = held
    if held:
        found.about["notes"].insert(0, f"Held at {described(held)}.")
    if differing:
        selection.note_if_merged(fit, found, differing)
        selection.note_if_dropped(fit, found, 1.0)
    intervals.note_if_beyond_follow_up(fit, found, times)
    return found


def _against_last(
    profiles: Profiles, times: FloatArray, fit: Results, _: Bootstrap | None
) -> FloatArray:
    profiles.check_estimable(fit)
    both = profiles.distributions(fit)
    log = both.take(slice(-1)).log_hazard_ratio(both.take(slice(-1, None)), times[None, :])
    return np.exp(np.clip(log, -_LOG_LIMIT, _LOG_LIMIT))


def _compared(fit: Results, exposed: Any, reference: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The covariates of the two profiles. Whole rows of the data may have other columns too."""
    first, second = read_profile(exposed, "exposed"), read_profile(reference, "reference")
    inputs = fit.design.inputs
    whole = first.keys() == second.keys() and set(inputs) <= set(first)
    if whole and any(_differ(first[name], second[name]) for name in inputs):
        return {name: first[name] for name in inputs}, {name: second[name] for name in inputs}
    for argument, profile in (("exposed", first), ("reference", second)):
        for name in profile:
            check_covariate(fit, name, argument)
    if lopsided := sorted(first.keys() ^ second.keys()):
        raise HazregError(
            f"Only one of exposed and reference names {listing(lopsided)}. Name it in both, or "
            "hold it fixed with at=."
        )
    if not first:
        raise HazregError("exposed and reference are empty. Name the covariates to compare.")
    return first, second


def _differ(one: Any, other: Any) -> bool:
    return bool(pd.isna(one) or pd.isna(other) or one != other)


def _values_and_reference(
    fit: Results, variable: str, values: Any, reference: Any, id: Any
) -> tuple[list[Any], Any, bool]:
    """With whether the values are separate levels, as opposed to points on a curve."""
    separate = fit.design.input_kinds.get(variable) != "number"
    if fit.training is None and (values is None or reference is None):
        raise HazregError(
            f"A saved model holds no values of {variable!r}. Pass both values and reference."
        )
    if fit.training is not None:
        column = training_table(fit)[variable]
        separate = is_categorical(fit.design, column)
        if separate:
            levels = distinct_values(fit.design, column)
            usual, middle = levels, levels[0]
        else:
            people, weights = training_people(fit, id)
            numbers = people[variable].to_numpy(float)
            known = ~np.isnan(numbers)
            low, high = weighted_quantiles(numbers[known], weights[known], [0.01, 0.99])
            usual = np.linspace(low, high, _POINTS).tolist()
            middle = typical(fit.design, people[variable], weights)
        reference = middle if reference is None else reference
        values = usual if values is None else values
    values = list(values) if pd.api.types.is_list_like(values) else [values]
    if not values:
        raise HazregError("values is empty. Give at least one value.")
    return values, read_profile({variable: reference}, "reference")[variable], separate


def _middle_time(fit: Results) -> float:
    if fit.training is None:
        return fit.max_time / 2
    y = fit.training.y
    weights = fit.training.weights_or_ones[y.event]
    return float(weighted_quantiles(y.time[y.event], weights, 0.5))

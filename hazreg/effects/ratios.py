"""Hazard ratios: between two profiles over time, and along a covariate."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core.arrays import FloatArray, IntArray
from ..core.errors import HazregError, listing
from ..data.units import Draw
from ..inference import CoefficientResults
from ..numerics.weighting import weighted_quantiles
from ..plots.canvas import rug_marks
from ..report.numbers import pvalue_phrase
from ..results import Results
from . import intervals
from .causes import HazardModel, events_of, log_ratios_to_last
from .delta import delta_variance
from .intervals import Estimates, Limits, Request
from .nonlinearity import Nonlinearity, nonlinearity
from .pooling import across_imputations
from .profiles import Profiles, check_covariate, described, label, read_profile, time_grid
from .selection import selection_notes
from .subjects import declared, require_stated_modifiers
from .table import EffectTable, effect_table
from .typical import (
    distinct_values,
    held_values,
    is_categorical,
    modifiers,
    training_people,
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
    cause: Any = None,
    at: Any = None,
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
    """The hazard of one profile over that of another, over time.

    Args:
        fit: Any model that has hazard ratios, which a forest does not.
        exposed: The numerator's covariates, such as ``{"hormon": 1}``.
        reference: The denominator's values of the same covariates.
        times: By default 100 that span the follow-up.
        cause: With competing risks or several states, the cause or transition whose hazards are
            compared. The ratio is cause-specific, or for `finegray` of subdistribution hazards.
        at: Values for the other covariates, or a table from which to take typical ones. Those
            left out are held at their training median, or their commonest level.
        given: A time that the subjects are known to have survived, from which the default `times`
            start. It changes no later hazard.
        interval: "subsample" repeats the whole fit on halves of the subjects, and is the default
            for a model that selects its terms. "wald" takes the terms as given, and is the
            default for any other model with coefficients. Otherwise it is "bootstrap".
        resamples: How many refits; 200 by default. It asks for resampling, or with 0 for no
            interval.
        seed: Fixes the resamples. By default a fresh one is drawn, and recorded in the result.
        alpha: The intervals have level 1 - `alpha`.
        weights, weight_type: Weights for the training rows, and whether they are "frequency" or
            "sampling" weights. By default the fit's own. With others, the model is fitted again.
        id, cluster: The subject and the independent group of each training row, for the
            intervals. By default the fit's own. ``id=False`` says that each row is a subject.
        n_jobs: The most cores to use; all by default. It does not change the result.
        progress: Whether to show a bar. By default it appears once the work has proved long.

    Returns:
        A DataFrame of `estimate`, `lower` and `upper` by time. It prints how it was made, and has
        a `plot` method.

    Example:
        >>> import hazreg
        >>> fit = hazreg.coxph("Surv(time, event) ~ hormon", hazreg.datasets.load("gbsg"))
        >>> ratio = hazreg.hazard_ratio(fit, {"hormon": 1}, {"hormon": 0}, [365])
        >>> ratio.round(2).to_numpy().tolist()
        [[0.69, 0.54, 0.89]]

    References:
        Politis and Romano (1994), Large sample confidence regions based on subsamples under
        minimal assumptions. Annals of Statistics 22.
    """
    units = {"weights": weights, "weight_type": weight_type, "id": id, "cluster": cluster}
    model = HazardModel.of(declared(fit, "hazard_ratio", interval, **units), cause)
    first, second = _compared(model.fit, exposed, reference)
    grid, start = time_grid(model.fit, times, given, _POINTS)
    request = Request(interval, resamples, seed, alpha, n_jobs, progress)
    found, _ = _ratios(model, [first, second], at, grid, start, request)
    differing = [name for name in first if _differ(first[name], second[name])] or list(first)
    title = " against ".join(described({n: p[n] for n in differing}) for p in (first, second))
    found.about["notes"].insert(0, f"{model.title}: {title}.")
    index = pd.Index(grid, name="time")
    plot = {"x": "time", "ylabel": model.title, "title": title, "null": 1.0, "log": True}
    return effect_table(found.columns(), index, found.about, **plot)


def effect_curve(
    fit: Results,
    variable: str,
    values: Any = None,
    reference: Any = None,
    times: ArrayLike | None = None,
    *,
    cause: Any = None,
    at: Any = None,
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
    """The hazard ratio of each value of a covariate against a reference value.

    Args:
        fit: Any model that has hazard ratios.
        variable: The name of a column of the data.
        values: By default every level, or 100 numbers over the middle 98% of the training values.
        reference: By default the first level, or the training median.
        times: When hazards are compared, which matters unless they are proportional. By default
            the median time of the events, or for a saved model the middle of follow-up.
        cause, at, given, interval, resamples, seed, alpha, weights, weight_type, id, cluster,
            n_jobs, progress: As for `hazard_ratio`.

    Returns:
        A DataFrame with the columns `variable`, `time`, `estimate`, `lower` and `upper`. It prints
        how it was made, and has a `plot` method, which draws the dose-response curve with a rug.
        ``attrs["p_nonlinear"]`` is Wald's test that the log hazard ratio is a straight line, or NaN
        if the model has no such test, and the notes then say why.

    Example:
        >>> import hazreg
        >>> fit = hazreg.coxph("Surv(time, event) ~ log(nodes)", hazreg.datasets.load("gbsg"))
        >>> hazreg.effect_curve(fit, "nodes", [1, 10], reference=1)["estimate"].round(1).tolist()
        [1.0, 3.5]

    References:
        Harrell (2015), Regression Modeling Strategies, second edition, section 2.4.
    """
    units = {"weights": weights, "weight_type": weight_type, "id": id, "cluster": cluster}
    model = HazardModel.of(declared(fit, "effect_curve", interval, **units), cause)
    fit = model.fit
    check_covariate(fit, variable, "variable")
    values, reference, separate = _values_and_reference(fit, variable, values, reference)
    grid, start = time_grid(fit, times, given, 1)
    grid = event_quantiles(model, start, [0.5]) if times is None else grid
    request = Request(interval, resamples, seed, alpha, n_jobs, progress)
    compared = [{variable: value} for value in (*values, reference)]
    found, profiles = _ratios(model, compared, at, grid, start, request)
    title = f"{model.title} against {variable} = {label(reference)}"
    found.about["notes"].insert(0, f"{title}.")
    found.about.update(reference=reference, p_nonlinear=np.nan)
    name = f"{variable} value" if variable in ("time", *found.columns()) else variable
    labels = {name: pd.Index(values).repeat(len(grid)), "time": np.tile(grid, len(values))}
    plot: dict[str, Any] = {"x": name, "by": "time", "null": 1.0, "log": True}
    plot |= {"ylabel": title.replace(" against", "\nagainst" if cause else " against", 1)}
    if len(grid) == 1:  # One curve needs no legend, and its time matters only if ratios change.
        when = None if fit.is_proportional else f"At time {label(grid[0].item())}"
        plot |= {"by": None, "title": when}
    numbers = None
    if not separate and fit.training is not None:
        numbers = training_people(fit)[0][variable].to_numpy(float)
        plot["rug"] = rug_marks(numbers)
    if not separate and found.about["interval"] != "none":
        found.about["p_nonlinear"], why_not = _nonlinearity(fit, profiles, variable, numbers, grid)
        if why_not:
            found.about["notes"].append(f"No test of non-linearity: {why_not}.")
        else:
            plot["remark"] = f"Test of non-linearity: {pvalue_phrase(found.about['p_nonlinear'])}"
            found.about["notes"].append(f"{plot['remark']}.")
    index = pd.RangeIndex(found.estimate.size)
    return effect_table(labels | found.columns(), index, found.about, **plot, separate=separate)


def event_quantiles(model: HazardModel, start: float, shares: list[float]) -> FloatArray:
    """Of the times of the events from `start` on, or failing those, of the later follow-up."""
    if (rows := model.fit.training) is not None:
        time = rows.follow_up.time
        if (later := events_of(rows, model.cause) & (time >= start)).any():
            return weighted_quantiles(time[later], rows.weights_or_ones[later], shares)
    return start + np.array(shares) * (model.fit.max_time - start)


def _nonlinearity(
    fit: Results, profiles: Profiles, variable: str, numbers: FloatArray | None, time: FloatArray
) -> Nonlinearity:
    """Over the whole range of the training `numbers`, whichever values were asked for."""
    if numbers is None:
        return Nonlinearity(why_not="a saved model holds no training values")
    if len(time) > 1 and not fit.is_proportional:
        return Nonlinearity(why_not="it is made at one time, and several were given")
    known = numbers[~np.isnan(numbers)]
    probes = np.unique(np.quantile(known, np.linspace(0, 1, _POINTS), method="nearest"))
    table = profiles.table.take([-1] * (len(probes) + 1)).assign(**{variable: [*probes, probes[0]]})
    along = Profiles.of(fit, table.reset_index(drop=True), cause=profiles.cause)

    def log_ratios(own: Profiles, one: Results, _: Draw | None) -> FloatArray:
        return log_ratios_to_last(one, own.rows, own.cause, time[:1])[:, 0]

    each = {one: partial(log_ratios, along.under(one)) for one in fit.imputed_fits}
    return nonlinearity(fit, variable, probes, each)


def _ratios(
    model: HazardModel,
    compared: list[dict[str, Any]],
    at: Any,
    times: FloatArray,
    start: float,
    request: Request,
) -> tuple[Estimates, Profiles]:
    """Of each profile against the last."""
    fit, named = model.fit, list(compared[0])
    for name in set(named).intersection(fit.time_periods):
        if fit.is_linear and len({profile[name] for profile in compared}) > 1:
            raise HazregError(
                f"{name} marks periods of follow-up, whose hazards this model does not compare."
            )
    held = held_values(fit, named, at)
    require_stated_modifiers(fit, modifiers(fit.design, named), at)
    table = pd.DataFrame([held | profile for profile in compared])
    profiles = Profiles.of(fit, table, cause=model.cause)
    differing = profiles.differing_columns(len(compared))
    # Hazards are 0 until the first entry, so their ratio is read just after it.
    after = np.maximum(times, np.nextafter(start, np.inf)) if start else times
    found = across_imputations(fit, request, partial(_ratios_of_fit, profiles, after), "ratio")
    notes = found.about["notes"]
    found.about["held"] = held
    if held:
        notes.insert(0, f"Held at {described(held)}.")
    notes += selection_notes(
        fit, differing, np.stack([found.estimate, found.lower, found.upper]) - 1
    )
    if times.min() < start and not fit.is_proportional:
        found.blank(times < start)
        notes.append(f"NaN: nobody is at risk before time {start:g}.")
    intervals.note_if_beyond_follow_up(fit, found, times)
    return found, profiles


def _ratios_of_fit(
    profiles: Profiles, times: FloatArray, fit: Results, request: Request
) -> Estimates:
    profiles = profiles.under(fit)
    statistic = partial(_against_last, profiles, times)

    def wald(estimate: FloatArray) -> Limits:
        both = None if profiles.cause else fit.distributions(profiles.rows)
        if both is not None and both.has_gradients:
            last = both.take(slice(-1, None))
            variance = (estimate * both.take(slice(-1)).log_hazard_ratio_se(last, times[None])) ** 2
        else:
            variance = delta_variance(fit, statistic)
        return intervals.wald_limits(estimate, variance, request.alpha, "log")

    has_wald = isinstance(fit, CoefficientResults)
    keep = profiles.differing_columns(len(profiles.table))
    found = intervals.with_intervals(fit, statistic, request, wald if has_wald else None, keep)
    by_default = found.about["interval"] == "wald" and request.interval is None
    by_default &= request.imputations == 1  # Rubin's rules need variances.
    if by_default and isinstance(fit, CoefficientResults) and hasattr(fit, "profile"):
        x = profiles.rows.x[:-1] - profiles.rows.x[-1]
        limits = fit.profile(x, request.alpha).to_numpy()[:, :2]
        margins = np.nan_to_num(limits - x @ np.nan_to_num(fit.coefficients)[:, None])
        found.lower[:], found.upper[:] = found.estimate * np.exp(margins.T[..., None])
        found.about["interval"] = "profile"
        found.about["notes"][:] = [f"{100 * (1 - request.alpha):g}% profile-likelihood intervals."]
    if has_wald and "resamples" in found.about:
        # Every resample would diverge in the same direction, and feign a narrow interval.
        unbounded = np.isinf(wald(found.estimate)[1])
        found.lower[unbounded], found.upper[unbounded] = 0.0, np.inf
    return found


def _against_last(
    profiles: Profiles, times: FloatArray, fit: Results, draw: Draw | None
) -> FloatArray:
    """A resample that lacks a rare level gives NaN for it, and still compares the others."""

    def ratios(chosen: IntArray | None) -> FloatArray:
        profiles.check_estimable(fit, chosen)
        log = log_ratios_to_last(fit, profiles.rows_under(fit, chosen), profiles.cause, times)
        return np.exp(np.clip(log, -_LOG_LIMIT, _LOG_LIMIT))

    try:
        return ratios(None)
    except HazregError:
        if draw is None:
            raise
    last = len(profiles.table) - 1
    each = np.full((last, len(times)), np.nan)
    for k in range(last):
        with suppress(HazregError):
            each[k] = ratios(np.array([k, last]))[0]
    return each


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
    fit: Results, variable: str, values: Any, reference: Any
) -> tuple[list[Any], Any, bool]:
    """With whether the values are separate levels, as opposed to points on a curve."""
    separate = fit.design.input_kinds.get(variable) != "number"
    if fit.training is None and (values is None or reference is None):
        raise HazregError(
            f"A saved model holds no values of {variable!r}. Pass both values and reference."
        )
    if fit.training is not None:
        column = fit.model_frame().table[variable]
        separate = is_categorical(fit.design, column)
        if separate:
            levels = distinct_values(fit.design, column)
            usual, middle = levels, levels[0]
        else:
            people, weights = training_people(fit)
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

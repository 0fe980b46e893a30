"""`effect_curve`: the hazard ratio along a covariate, against a reference value."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core.arrays import FloatArray
from ..core.errors import HazregError
from ..data.units import Draw
from ..numerics.weighting import weighted_quantiles
from ..plots.canvas import rug_marks
from ..report.numbers import pvalue_phrase
from ..results import Results
from .causes import HazardModel, event_quantiles, log_ratios_to_last
from .intervals import Request
from .nonlinearity import Nonlinearity, nonlinearity
from .profiles import Profiles, check_covariate, label, read_profile, time_grid
from .ratio_estimates import ratios_to_last
from .subjects import declared
from .table import EffectTable, effect_table
from .typical import (
    distinct_values,
    is_categorical,
    training_people,
    typical,
)

_POINTS = 100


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
        cause, at, given, interval, resamples, seed, alpha: As for `hazard_ratio`.
        weights, weight_type, id, cluster, n_jobs, progress: As for `hazard_ratio`.

    Returns:
        A DataFrame with the columns `variable`, `time`, `estimate`, `lower` and `upper`. It prints
        how it was made, and has a `plot` method, which draws the dose-response curve with a rug.
        ``attrs["p_nonlinear"]`` is Wald's test that the log hazard ratio is a straight line, or NaN
        if the model has no such test, and the notes then say why.

    Examples:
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
    found, profiles = ratios_to_last(model, compared, at, grid, start, request)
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

"""Pointwise intervals around any model's predicted curves."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core import options
from ..core.arrays import FloatArray
from ..core.errors import HazregError
from ..curves import SurvivalCurves
from ..curves.bands import survival_interval
from ..inference import CoefficientResults
from ..results import Results, check_model
from ..results.refitting import Bootstrap
from . import intervals
from .intervals import Limits, Request
from .profiles import Profiles, columns_of
from .ratios import checked_times
from .table import EffectTable, effect_table

_TITLES = {
    "survival": "Survival",
    "cumhaz": "Cumulative hazard",
    "hazard": "Hazard",
    "rmst": "Restricted mean survival time",
}


def confidence_bands(
    fit: Results,
    newdata: Any,
    times: ArrayLike | None = None,
    *,
    quantity: str = "survival",
    given: float | None = None,
    interval: str | None = None,
    resamples: int | None = None,
    seed: int | None = None,
    alpha: float = 0.05,
    id: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> EffectTable:
    """Predicted curves with pointwise intervals, from any model.

    The result is a DataFrame with the columns `row` (the label in `newdata`), `time`, `estimate`,
    `lower` and `upper`. It prints how it was made, and has a `plot` method.

    Args:
        fit: Any fitted model.
        newdata: The rows to predict. One with a missing covariate gives NaN.
        times: By default 100 that span the follow-up.
        quantity: "survival", "cumhaz", "hazard" or "rmst".
        given: A time that the subjects are known to have reached.
        interval: As for `hazard_ratio`. Wald intervals are on the log scale, as in R. They exist
            for `hare`, and for plain survival from `survfit`, and from `coxph` unless sampling
            weights put them out.
        resamples, seed, alpha, id, n_jobs, progress: As for `hazard_ratio`.
    """
    check_model(fit, "confidence_bands")
    options.choice("quantity", quantity, _TITLES)
    given = None if given is None else options.number("given", given, 0)
    grid = np.linspace(0, fit.max_time, 100) if times is None else checked_times(times)
    table = columns_of(newdata, fit.design.inputs)
    complete = fit.design.rows(table).complete
    if not complete.any():
        raise HazregError("newdata has no row whose covariates are all present.")
    profiles = Profiles.of(fit, table[complete])
    statistic = partial(_predicted, profiles, quantity, given, grid)
    curves = SurvivalCurves.of(profiles.distributions(fit))
    steps = curves.distributions.jump_times is not None
    by_formula = curves.distributions.has_errors and quantity == "survival" and given is None

    def wald(estimate: FloatArray) -> Limits:
        if by_formula:
            log_se = curves.evaluate("log_survival_se", grid[None, :])
            return survival_interval(estimate, log_se, alpha, "log")
        assert isinstance(fit, CoefficientResults)
        variance = intervals.delta_variance(fit, statistic)
        lower, upper = intervals.wald_limits(estimate, variance, alpha, "log")
        most = {"survival": np.ones_like(grid), "rmst": grid}.get(quantity, np.inf)
        return lower, np.minimum(upper, most)

    has_wald = by_formula or (isinstance(fit, CoefficientResults) and not steps)
    request = Request(interval, resamples, seed, alpha, id, n_jobs, progress)
    found = intervals.with_intervals(fit, statistic, request, wald if has_wald else None)
    title = _TITLES[quantity] + ("" if given is None else f", given survival to {given:g}")
    found.about["notes"].insert(0, f"{title}.")
    intervals.note_if_beyond_follow_up(fit, found, grid)

    labels = table.index.to_flat_index().repeat(len(grid))
    columns = {"row": labels, "time": np.tile(grid, len(table))}
    for name, values in found.columns().items():
        columns[name] = np.full(len(labels), np.nan)
        columns[name][complete.repeat(len(grid))] = values
    plot = {"steps": steps and quantity != "rmst", "probability": quantity == "survival"}
    index = pd.RangeIndex(len(labels))
    return effect_table(columns, index, found.about, x="time", by="row", ylabel=title, **plot)


def _predicted(
    profiles: Profiles,
    quantity: str,
    given: float | None,
    times: FloatArray,
    fit: Results,
    _: Bootstrap | None,
) -> FloatArray:
    curves = SurvivalCurves.of(profiles.distributions(fit))
    return (curves if given is None else curves.given(given)).evaluate(quantity, times[None, :])

"""Pointwise intervals around any model's predicted curves."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core import options
from ..core.arrays import FloatArray
from ..core.errors import HazregError
from ..curves.bands import survival_interval
from ..data.units import Draw
from ..inference import CoefficientResults
from ..results import Results
from . import intervals
from .intervals import Estimates, Limits, Request
from .pooling import across_imputations
from .profiles import Profiles, columns_of, evaluate, time_grid
from .subjects import declared, require_fixed_covariates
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
            entry, or from `given`, up to each time.
        given: A time that the subjects are known to have outlived.
        interval: As for `hazard_ratio`. Wald intervals are on the log scale, as in R. They exist
            for `hare`, and without `given` for the survival of `survfit` and the survival and
            cumulative hazard of `coxph`.
        resamples, seed, alpha, weights, weight_type, id, cluster, n_jobs, progress: As for
            `hazard_ratio`. They concern the training rows, not `newdata`.

    Returns:
        A DataFrame with the columns `row` (the label in `newdata`), `time`, `estimate`, `lower`
        and `upper`. It prints how it was made, and has a `plot` method.

    Example:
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
    options.choice("quantity", quantity, _TITLES)
    require_fixed_covariates("confidence_bands", fit.changing, fit.training)
    grid, start = time_grid(fit, times, given, 100)
    table = columns_of(newdata, fit.design.inputs)
    complete = fit.design.rows(table).complete
    if not complete.any():
        raise HazregError("newdata has no row whose covariates are all present.")
    profiles = Profiles.of(fit, table[complete], given)
    steps = profiles.curves(fit).distributions.jump_times is not None
    found = across_imputations(
        fit,
        Request(interval, resamples, seed, alpha, n_jobs, progress),
        partial(_bands_of_fit, profiles, quantity, start, grid),
        "log",
        lambda pooled: _predicted(profiles, quantity, start, grid, pooled, None),
    )
    most: dict[str, Any] = {"survival": 1.0, "rmst": np.maximum(grid - start, 0)}
    np.minimum(found.upper, most.get(quantity, np.inf), out=found.upper)
    title = _TITLES[quantity] + f", given survival to {start:g}" * (start > 0)
    found.about["notes"].insert(0, f"{title}.")
    intervals.note_if_beyond_follow_up(fit, found, grid)

    labels = table.index.to_flat_index().repeat(len(grid))
    columns = {"row": labels, "time": np.tile(grid, len(table))}
    for name, values in found.columns().items():
        columns[name] = np.full(len(labels), np.nan)
        columns[name][complete.repeat(len(grid))] = values
    plot: dict[str, Any] = {
        "steps": steps and quantity != "rmst",
        "probability": quantity == "survival",
    }
    plot |= {"x": "time", "by": "row", "points": len(grid), "ylabel": title}
    return effect_table(columns, pd.RangeIndex(len(labels)), found.about, **plot)


def _bands_of_fit(
    profiles: Profiles,
    quantity: str,
    start: float,
    times: FloatArray,
    fit: Results,
    request: Request,
) -> Estimates:
    profiles, alpha = profiles.under(fit), request.alpha
    statistic, curves = partial(_predicted, profiles, quantity, start, times), profiles.curves(fit)
    by_formula = curves.distributions.has_errors and (
        quantity == "survival" or (quantity == "cumhaz" and fit.is_proportional)
    )

    def wald(estimate: FloatArray) -> Limits:
        if by_formula:
            log_se = curves.evaluate("log_survival_se", times[None, :])
            clusters = curves.distributions.clusters
            if quantity == "survival":
                return survival_interval(estimate, log_se, alpha, "log", clusters)
            return intervals.wald_limits(estimate, log_se**2, alpha, "log", clusters)
        variance = intervals.delta_variance(fit, statistic)
        return intervals.wald_limits(estimate, variance, alpha, "log")

    steps = curves.distributions.jump_times is not None
    has_wald = by_formula or (isinstance(fit, CoefficientResults) and not steps)
    return intervals.with_intervals(fit, statistic, request, wald if has_wald else None)


def _predicted(
    profiles: Profiles,
    quantity: str,
    start: float,
    times: FloatArray,
    fit: Results,
    _: Draw | None,
) -> FloatArray:
    return evaluate(profiles.curves(fit), quantity, times, start)

"""Percentile bootstrap intervals for any metric."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..core import options
from ..core.arrays import FloatArray
from ..core.errors import HazregError
from ..curves import StateCurves, SurvivalCurves
from ..data.outcomes import StateOutcome
from ..data.units import Draw, SamplingUnits
from ..formula.model_frame import own_keywords
from ..resampling import percentile_interval, resample
from .inputs import Scored, read_outcome
from .likelihood import log_likelihood, mean_log_likelihood
from .score import Score

_PER_ROW = ("entry", "strata")


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap:
    """A metric with its percentile interval: numbers, or Series for a metric at several times.

    Examples:
        >>> import hazreg
        >>> gbsg = hazreg.datasets.load("gbsg")
        >>> from hazreg.metrics import bootstrap, concordance
        >>> c = bootstrap(concordance, gbsg.time, gbsg.event, gbsg.nodes, resamples=100, seed=1)
        >>> round(c.lower, 2), round(c.upper, 2)
        (0.61, 0.68)
    """

    estimate: Any
    """The value on the rows as given."""
    se: Any
    """The standard deviation of the metric over the resamples."""
    lower: Any
    """The lower confidence limit."""
    upper: Any
    """The upper confidence limit."""
    replicates: FloatArray
    """The value on each resample that did not fail."""
    n_failed: int
    """The number of resamples that failed, and were left out."""
    seed: int
    """The seed, which gives the same resamples again."""

    def __repr__(self) -> str:
        columns = {name: getattr(self, name) for name in ("estimate", "se", "lower", "upper")}
        several = isinstance(self.estimate, pd.Series)
        table = pd.DataFrame(columns, None if several else [""])
        return f"{table}\n{len(self.replicates)} resamples, and {self.n_failed} that failed"


def bootstrap(
    metric: Callable[..., Any],
    time: Any,
    event: Any,
    prediction: Any,
    *arguments: Any,
    against: Any = None,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
    resamples: int = 1000,
    alpha: float = 0.05,
    seed: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **keywords: Any,
) -> Bootstrap:
    """A percentile interval for ``metric(time, event, prediction, *arguments, **keywords)``.

    The scored subjects are resampled, and the model is not fitted again.

    Args:
        metric: A function of `hazreg.metrics`, or any other that returns a number.
        time, event, prediction: As `metric` takes them.
        arguments: Its further arguments, such as the times of a Brier score.
        against: Another model's prediction, for an interval on the paired difference from it.
        weights, weight_type, id, cluster: As for `concordance`. Clusters, or else subjects, are
            drawn whole. `metric` gets the weights, and the others if it takes them.
        resamples: How many to draw.
        alpha: The interval has level 1 - `alpha`.
        seed: For the draws. The result does not depend on `n_jobs`.
        n_jobs: The most cores to use. By default all.
        progress: Whether to show a bar. By default it appears once the work has proved long.
        keywords: Passed to `metric`. Of them, `entry` and `strata` follow their rows.

    Returns:
        A `Bootstrap`, with `estimate`, `se`, `lower`, `upper` and the `replicates`.

    Examples:
        >>> import hazreg
        >>> data = hazreg.datasets.load("gbsg")
        >>> from hazreg.metrics import bootstrap, concordance
        >>> found = bootstrap(concordance, data.time, data.event, data.nodes, resamples=200, seed=1)
        >>> round(found.lower, 2), round(found.upper, 2)
        (0.61, 0.68)

    References:
        Efron and Tibshirani (1993).
    """
    options.alpha(alpha)
    given = {"weights": weights, "weight_type": weight_type, "id": id, "cluster": cluster}
    by_cause, entry = keywords.get("cause") is not None, keywords.get("entry")
    outcome, units, _ = read_outcome(time, event, prediction, by_cause, entry=entry, **given)
    given = {name: v for name, v in given.items() if v is not None and _takes(metric, name)}
    predictions = [prediction] if against is None else [prediction, against]
    values = [metric(time, event, each, *arguments, **keywords, **given) for each in predictions]
    estimate = _combine(values)
    if np.isnan(estimate).any():
        raise HazregError("The metric is NaN on the rows as given, so it has no interval.")
    if metric is log_likelihood:
        # Repeated rows look like ties, so a resample must not decide which times are intervals.
        score = partial(_drawn_likelihood, Scored.of(outcome, units).with_intervals())
    else:
        per_row = {k: _plain(keywords.pop(k)) for k in _PER_ROW if keywords.get(k) is not None}
        # A resample may lack some values of the status, which must not change what the others mean.
        status = pd.Categorical(event) if isinstance(outcome, StateOutcome) else outcome.event
        call = partial(_call, metric, arguments, keywords)
        score = partial(_drawn_metric, call, (_plain(time), status), per_row, tuple(given))
    task = partial(_replicate, score, units, list(map(_plain, predictions)))
    running: dict[str, Any] = {"seed": seed, "n_jobs": n_jobs, "progress": progress}
    drawn = resample(task, resamples, rows=units.size, prefer="threads", **running)
    replicates = np.array(drawn.values)
    spread = replicates.std(axis=0, ddof=1) if len(replicates) > 1 else estimate * np.nan
    parts = [estimate, spread, *percentile_interval(replicates, alpha)]
    index = getattr(values[0], "index", None)
    labelled: list[Any] = [
        float(part) if np.ndim(part) == 0 else pd.Series(part, index) for part in parts
    ]
    labelled += [replicates, drawn.n_failed, drawn.seed]
    return Bootstrap(*labelled)


def _takes(metric: Callable[..., Any], keyword: str) -> bool:
    """Weights change an estimate, so a metric must take them. The rest may only guide the draws."""
    parameters = inspect.signature(metric).parameters.values()
    return keyword == "weights" or any(
        each.name == keyword or each.kind is each.VAR_KEYWORD for each in parameters
    )


def _plain(values: Any) -> Any:
    return values if isinstance(values, SurvivalCurves | StateCurves) else np.asarray(values)


def _call(
    metric: Callable[..., Any], arguments: Any, keywords: Any, *columns: Any, **per_row: Any
) -> Any:
    return metric(*columns, *arguments, **keywords, **per_row)


def _combine(values: list[Any]) -> FloatArray:
    first, *other = (np.asarray(getattr(v, "estimate", v), dtype=float) for v in values)
    return first - other[0] if other else first


def _drawn_metric(
    metric: Callable[..., Any],
    outcome: tuple[Any, Any],
    per_row: dict[str, Any],
    about_units: tuple[str, ...],
    draw: Draw,
    prediction: Any,
) -> Any:
    keywords = {name: values[draw.rows] for name, values in per_row.items()}
    declared = own_keywords(draw.units)
    keywords |= {name: declared[name] for name in about_units}
    return metric(*(column[draw.rows] for column in outcome), prediction, **keywords)


def _drawn_likelihood(scored: Scored, draw: Draw, curves: SurvivalCurves | StateCurves) -> Score:
    return mean_log_likelihood(scored.drawn(draw), curves)


def _replicate(
    score: Callable[[Draw, Any], Any],
    units: SamplingUnits,
    predictions: list[Any],
    rng: np.random.Generator,
) -> FloatArray:
    draw = units.bootstrap(rng)
    value = _combine([score(draw, each[draw.rows]) for each in predictions])
    if np.isnan(value).any():
        raise HazregError("The metric is NaN, as when a resample holds no event.")
    return value

"""The curves as tables: at their own steps, and at chosen times."""

import numpy as np

from ...core.arrays import FloatArray
from ...curves.bands import survival_interval
from ...curves.step import earliest_tied, latest_tied
from ...numerics.product_limit import ProductLimit
from .curves import Estimates
from .lookup import first_from, value_at


def columns_at_steps(estimates: Estimates, alpha: float, conf_type: str) -> dict[str, FloatArray]:
    steps = estimates.steps
    return {
        "at_risk": steps.at_risk.copy(),
        "events": steps.events.copy(),
        "censored": steps.censored.copy(),
        **_with_interval(
            steps.survival.copy(), estimates.log_se, alpha, conf_type, estimates.clusters_at_steps
        ),
        "cumhaz": estimates.cumhaz.copy(),
        "cumhaz_se": estimates.cumhaz_se(),
    }


def estimates_at(
    estimates: Estimates, times: FloatArray, alpha: float, conf_type: str
) -> dict[str, FloatArray]:
    """The columns of `columns_at_steps` that are not counts, by group and time."""
    steps = estimates.steps
    survival = value_at(steps, steps.survival, times, 1.0)
    log_se = value_at(steps, estimates.log_se, times, 0.0)
    clusters = None if estimates.clusters is None else estimates.clusters[:, None]
    return {
        **_with_interval(survival, log_se, alpha, conf_type, clusters),
        "cumhaz": value_at(steps, estimates.cumhaz, times, 0.0),
        "cumhaz_se": value_at(steps, estimates.cumhaz_se(), times, 0.0),
    }


def _with_interval(
    survival: FloatArray,
    log_se: FloatArray,
    alpha: float,
    conf_type: str,
    clusters: FloatArray | None,
) -> dict[str, FloatArray]:
    lower, upper = survival_interval(survival, log_se, alpha, conf_type, clusters)
    with np.errstate(invalid="ignore"):  # The error does not exist at a survival of 0.
        return {"survival": survival, "se": survival * log_se, "lower": lower, "upper": upper}


def counts_at(
    steps: ProductLimit, entries: ProductLimit | None, times: FloatArray
) -> dict[str, FloatArray]:
    """By group and time: who is at risk then, and has had an event or been censored by then."""
    following = first_from(steps, times)
    followed = following < steps.starts[1:, None]
    following = np.minimum(following, len(steps.time) - 1)
    at_risk = steps.at_risk[following]
    if entries is not None:
        # Those who enter from t until the next step are not at risk at t, unless t is the origin.
        origin = entries.time.min()
        at_origin = (earliest_tied(times) <= origin) & (origin <= latest_tied(times))
        start = np.where(at_origin, entries.time[entries.time > origin].min(initial=np.inf), times)
        late = _entering_from(entries, start) - _entering_from(entries, steps.time[following])
        late = np.maximum(late, 0.0)
        at_risk = np.maximum(at_risk - late, 0.0)
    return {
        "at_risk": at_risk * followed,
        "events": value_at(steps, steps.running_sum(steps.events), times, 0.0),
        "censored": value_at(steps, steps.running_sum(steps.censored), times, 0.0),
    }


def _entering_from(entries: ProductLimit, times: FloatArray) -> FloatArray:
    place = first_from(entries, times)
    return np.append(entries.at_risk, 0.0)[place] * (place < entries.starts[1:, None])

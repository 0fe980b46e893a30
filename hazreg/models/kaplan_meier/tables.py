"""The curves as tables: at their own steps, at chosen times, and by quantile."""

import numpy as np

from ...arrays import FloatArray, IntArray
from ...curves.bands import survival_interval
from ...curves.step import step_quantile
from ...product_limit import ProductLimit
from .curves import Estimates


def columns_at_steps(estimates: Estimates, alpha: float, conf_type: str) -> dict[str, FloatArray]:
    steps = estimates.steps
    lower, upper = survival_interval(steps.survival, estimates.log_se, alpha, conf_type)
    with np.errstate(invalid="ignore"):  # The error does not exist at a survival of 0.
        se = steps.survival * estimates.log_se
    return {
        "at_risk": steps.at_risk.copy(),
        "events": steps.events.copy(),
        "censored": steps.censored.copy(),
        "survival": steps.survival.copy(),
        "se": se,
        "lower": lower,
        "upper": upper,
        "cumhaz": estimates.cumhaz.copy(),
        "cumhaz_se": estimates.cumhaz_se(),
    }


def value_at(
    steps: ProductLimit, values: FloatArray, times: FloatArray, initial: float
) -> FloatArray:
    """A row per group of the `values` at the last step up to each time, or `initial` before any."""
    passed = _positions(steps, times, "right")
    return np.where(passed > steps.starts[:-1, None], values[passed - 1], initial)


def counts_at(
    steps: ProductLimit, entries: ProductLimit | None, times: FloatArray
) -> dict[str, FloatArray]:
    """By group and time: who is at risk then, and has had an event or been censored by then."""
    following = _positions(steps, times, "left")
    followed = following < steps.starts[1:, None]
    following = np.minimum(following, len(steps.time) - 1)
    at_risk = steps.at_risk[following]
    if entries is not None:
        # Those who enter from t until the next step are not at risk at t, unless t is the origin.
        start = np.where(times == entries.time.min(), np.nextafter(times, np.inf), times)
        late = _entering_from(entries, start) - _entering_from(entries, steps.time[following])
        at_risk = np.maximum(at_risk - late, 0.0)
    return {
        "at_risk": at_risk * followed,
        "events": value_at(steps, steps.running_sum(steps.events), times, 0.0),
        "censored": value_at(steps, steps.running_sum(steps.censored), times, 0.0),
    }


def quantiles(steps: ProductLimit, curve: FloatArray, probabilities: FloatArray) -> FloatArray:
    """A row per group of the times at which a curve, or a limit of it, first falls to 1 - p."""
    found = np.empty((len(steps.starts) - 1, len(probabilities)))
    for group in range(len(found)):
        part = steps.of_stratum(group)
        lowest, times = np.fmin.accumulate(np.append(1.0, curve[part]))[1:], steps.time[part]
        found[group] = step_quantile(times, lowest[None, :], probabilities[None, :], times[-1])[0]
    return found


def _positions(steps: ProductLimit, times: FloatArray, side: str) -> IntArray:
    """Where `times`, shared or a row per group, fall among each group's steps."""
    own = np.broadcast_to(times, (len(steps.starts) - 1, times.shape[-1]))
    within = [
        steps.time[steps.of_stratum(group)].searchsorted(row, side)  # type: ignore[call-overload]
        for group, row in enumerate(own)
    ]
    return steps.starts[:-1, None] + np.array(within)


def _entering_from(entries: ProductLimit, times: FloatArray) -> FloatArray:
    place = _positions(entries, times, "left")
    return np.append(entries.at_risk, 0.0)[place] * (place < entries.starts[1:, None])

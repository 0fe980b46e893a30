"""The hazard ratios of some profiles against the last, with their intervals and notes."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import FloatArray, IntArray
from ..core.errors import HazregError
from ..data.units import Draw
from ..inference import CoefficientResults, HasProfileLikelihood
from ..results import Results
from ..results.states import is_linear_score
from . import intervals
from .causes import HazardModel, log_ratios_to_last
from .delta import delta_variance
from .intervals import Estimates, Limits, Request
from .pooling import across_imputations
from .profiles import Profiles, described
from .selection import selection_notes
from .subjects import require_stated_modifiers
from .typical import held_values, modifiers

_LOG_LIMIT = 700.0


def ratios_to_last(
    model: HazardModel,
    compared: list[dict[str, Any]],
    at: Any,
    times: FloatArray,
    start: float,
    request: Request,
) -> tuple[Estimates, Profiles]:
    """Of each of the `compared` against the last, with the other covariates held `at` values."""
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
    x = profiles.rows.x[:-1] - profiles.rows.x[-1]

    def linear(own: Any, _: Draw | None = None) -> FloatArray:
        return x @ np.nan_to_num(own.coefficients)[:, None]

    def wald(estimate: FloatArray) -> Limits:
        both = None if profiles.cause else fit.distributions(profiles.rows)
        if both is not None and both.has_gradients:
            last = both.take(slice(-1, None))
            variance = (estimate * both.take(slice(-1)).log_hazard_ratio_se(last, times[None])) ** 2
        elif is_linear_score(fit):
            variance = estimate**2 * delta_variance(fit, linear)
        else:
            variance = delta_variance(fit, statistic)
        return intervals.wald_limits(estimate, variance, request.alpha, "log")

    has_wald = isinstance(fit, CoefficientResults)
    keep = profiles.differing_columns(len(profiles.table))
    found = intervals.with_intervals(fit, statistic, request, wald if has_wald else None, keep)
    by_default = found.about["interval"] == "wald" and request.interval is None
    by_default &= request.imputations == 1  # Rubin's rules need variances.
    if by_default and isinstance(fit, CoefficientResults) and isinstance(fit, HasProfileLikelihood):
        limits = fit.profile(x, request.alpha).to_numpy()[:, :2]
        margins = np.nan_to_num(limits - linear(fit))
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

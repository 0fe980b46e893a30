"""Whether the coefficients of several fits mean the same, so that they may be averaged."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...effects.profiles import codes_alike
from ...formula import Rows
from ...inference import CoefficientResults
from ...results import Results, StateResults, TransitionResults

_PROBES = 12


def why_unlike(fits: Sequence[Any]) -> str:
    """The reason why not, to follow "because"; or "" if they do."""
    first, *others = fits
    if not all(isinstance(fit, CoefficientResults) for fit in fits):
        if isinstance(first, TransitionResults):
            return "each transition has a model of its own, which fit[transition] pools"
        return f"these {first.model_name} fits have no coefficients"
    if any(fit.selects_terms for fit in fits):
        return "each fit selected its own terms"
    if any(fit.design.term_variables != first.design.term_variables for fit in others):
        return "the fits have different terms"
    if any(fit.design.variables != first.design.variables for fit in others):
        return "the fits' factors have different levels"
    if not all(codes_alike(fit.design, first.design) for fit in others):
        return (
            "each fit took its knots, centres or cut points from its own table (state them in the "
            "formula, or use the method fit of what impute returns)"
        )
    # A step baseline has no coefficients, and the design is then all that there is.
    if any(fit.names != first.names for fit in others) or not (
        has_step_curves(first) or all(_predicts_alike(first, fit) for fit in others)
    ):
        return "the fits have different basis functions or distributions"
    return ""


def has_step_curves(fit: Results) -> bool:
    predict = fit.state_distributions if isinstance(fit, StateResults) else fit.distributions
    return predict(_probe_rows(fit)).jump_times is not None


def _probe_rows(fit: Results) -> Rows:
    """Made-up rows within the training ranges. A saved fit has no others."""
    low, high = np.reshape([fit.ranges.get(n, (0, 1)) for n in fit.design.columns], (-1, 2)).T
    x = np.random.default_rng(0).uniform(low, high, (_PROBES, len(low)))
    strata = np.zeros(_PROBES, np.int64) if fit.design.strata_levels else None
    everyone = np.ones(_PROBES, dtype=bool)
    return Rows(np.asfortranarray(x), pd.RangeIndex(_PROBES), everyone, strata=strata)


def _predicts_alike(one: CoefficientResults, other: CoefficientResults) -> bool:
    """With equal coefficients. A model's own knots and scales need not show in their names."""
    rows, times = _probe_rows(one), np.linspace(*one.follow_up, _PROBES)[None, 1:]
    fits = (fit.with_coefficients(np.nan_to_num(one.coefficients)) for fit in (one, other))
    with np.errstate(all="ignore"):
        first, second = (fit.distributions(rows).cumhaz(times) for fit in fits)
    return np.allclose(first, second, 1e-8, 0, equal_nan=True)

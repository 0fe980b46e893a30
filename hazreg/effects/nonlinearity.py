"""The test that a log hazard ratio is a straight line in a covariate."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth

from ..core.arrays import FloatArray
from ..formula.penalties import penalised_terms
from ..inference import CoefficientResults
from ..inference.rubin import joint_test
from ..results import Results
from .delta import Statistic, deviations

_RANK = 1e-5
"""Differentiation leaves noise far below this share of the largest standard error."""


class Nonlinearity(NamedTuple):
    pvalue: float = np.nan
    why_not: str = ""
    """The reason, if there is no test."""


def nonlinearity(
    fit: Results, variable: str, values: FloatArray, log_ratios: Mapping[Results, Statistic]
) -> Nonlinearity:
    """Wald's test, from each imputed fit's `log_ratios` at the `values`."""
    fits = fit.imputed_fits
    if fit.selects_terms:
        return Nonlinearity(why_not="the terms were selected from the same data")
    if not isinstance(fits[0], CoefficientResults):
        return Nonlinearity(why_not="this model has no Wald tests")
    if _is_penalised(fits[0], variable):
        if len(fits) > 1:
            return Nonlinearity(why_not="tests of penalised terms are not pooled")
        own = fits[0].curvature_pvalue(variable)
        return Nonlinearity(own, f"this penalised fit has none for {variable}" * math.isnan(own))
    roots = [np.array(list(deviations(one, log_ratios[one]))) for one in fits]
    if not np.isfinite(roots).all() or not roots[0].any():
        return Nonlinearity(why_not=f"the effect of {variable} is not estimable")
    centred = values - values.mean()
    line, flat = centred / np.linalg.norm(centred), np.full(len(values), len(values) ** -0.5)
    shapes = orth(np.column_stack([orth(roots[0].T, _RANK), flat]), _RANK)
    if np.linalg.norm(line - shapes @ (line @ shapes)) > 1e-3:
        return Nonlinearity(why_not=f"a straight line in {variable} is not a case of this model")
    rest = shapes - np.outer(line, line @ shapes) - np.outer(flat, flat @ shapes)
    axes, sizes, _ = np.linalg.svd(rest, full_matrices=False)
    bends = axes[:, sizes > 0.5]
    if not bends.size:
        return Nonlinearity(why_not=f"the model assumes a straight line in {variable}")
    effects = [log_ratios[one](one, None) @ bends for one in fits]
    covariances = [(root @ bends).T @ (root @ bends) for root in roots]
    return Nonlinearity(joint_test(effects, covariances, fit.complete_df).pvalue)


def _is_penalised(fit: CoefficientResults, variable: str) -> bool:
    """A formula names what it penalises. A model that shrinks by itself shrinks every effect."""
    design = fit.design
    if (terms := penalised_terms(design)) or design.frailty_levels:
        return any(variable in design.variables[term.label].inputs for term in terms)
    return bool((fit.effective_df % 1).any())

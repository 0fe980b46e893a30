"""The test that a log hazard ratio is a straight line in a covariate."""

from collections.abc import Mapping

import numpy as np
from scipy.linalg import orth

from ..core.arrays import FloatArray
from ..inference import CoefficientResults
from ..inference.rubin import joint_test
from ..results import Results
from .delta import Statistic, deviations

_RANK = 1e-5
"""Differentiation leaves noise far below this share of the largest standard error."""


def nonlinearity_pvalue(
    fit: Results, variable: str, values: FloatArray, log_ratios: Mapping[Results, Statistic]
) -> float:
    """Wald's test, from each imputed fit's `log_ratios` at the `values`. NaN if there is none.

    There is none after a search for terms, nor unless the line is a special case of the curve.
    """
    fits = fit.imputed_fits
    if fit.selects_terms or not isinstance(fits[0], CoefficientResults):
        return np.nan
    if (fits[0].effective_df % 1).any():
        return fits[0].curvature_pvalue(variable) if len(fits) == 1 else np.nan
    roots = [np.array(list(deviations(one, log_ratios[one]))) for one in fits]
    if not np.isfinite(roots).all() or not roots[0].any():
        return np.nan
    centred = values - values.mean()
    line, flat = centred / np.linalg.norm(centred), np.full(len(values), len(values) ** -0.5)
    shapes = orth(np.column_stack([orth(roots[0].T, _RANK), flat]), _RANK)
    if np.linalg.norm(line - shapes @ (line @ shapes)) > 1e-3:
        return np.nan
    rest = shapes - np.outer(line, line @ shapes) - np.outer(flat, flat @ shapes)
    axes, sizes, _ = np.linalg.svd(rest, full_matrices=False)
    bends = axes[:, sizes > 0.5]
    effects = [log_ratios[one](one, None) @ bends for one in fits]
    covariances = [(root @ bends).T @ (root @ bends) for root in roots]
    return joint_test(effects, covariances, fit.complete_df).pvalue if bends.size else np.nan

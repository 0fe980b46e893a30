"""Likelihood ratio tests between nested models, and tables of chi-squared tests."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from ..core.errors import HazregError, listing
from ..numerics.significance import chi2_pvalues
from .coefficients import CoefficientResults


def chi2_table(tests: Mapping[str, tuple[float, float]]) -> pd.DataFrame:
    """A row for each named statistic and its degrees of freedom. With none, p is NaN."""
    chi2, df = np.array(list(tests.values()), dtype=float).reshape(-1, 2).T
    columns = {"chi2": chi2, "df": df.astype(int), "P>chi2": chi2_pvalues(chi2, df)}
    return pd.DataFrame(columns, index=list(tests))


def refuse_robust(robust: Sequence[bool]) -> None:
    if any(robust):
        raise HazregError(
            "Likelihood ratio tests do not hold for a fit with robust standard errors. "
            "Use wald_test_terms() or wald_test()."
        )


def nested(fits: Sequence[CoefficientResults]) -> pd.DataFrame:
    fits = sorted(fits, key=lambda fit: fit.df_model)
    for small, large in pairwise(fits):
        _require_nested(small, large)
    labels = [fit.formula.split("~", 1)[1].strip() for fit in fits]
    return deviance_table(labels, [fit.llf for fit in fits], [fit.df_model for fit in fits])


def deviance_table(labels: list[str], logliks: list[float], sizes: Sequence[float]) -> pd.DataFrame:
    chi2 = np.maximum(2 * np.diff(logliks, prepend=np.nan), 0.0)
    df = np.diff(sizes, prepend=np.nan)
    columns = {"loglik": logliks, "chi2": chi2, "df": df, "P>chi2": chi2_pvalues(chi2, df)}
    return pd.DataFrame(columns, index=labels)


def _require_nested(small: CoefficientResults, large: CoefficientResults) -> None:
    if small.nobs != large.nobs:
        raise HazregError(
            f"The models were fitted to {small.nobs} and {large.nobs} rows, so their likelihoods "
            "cannot be compared. Drop the rows that either finds incomplete, and fit both again."
        )
    if not np.isclose(small.llnull, large.llnull, rtol=1e-11, atol=0):
        raise HazregError(
            "The models differ in their rows, outcome, weights, strata, offset, ties or "
            "distribution, so they are not nested. Compare distributions by their aic."
        )
    columns = small.design.columns
    outside = [j for j, name in enumerate(columns) if name not in large.design.columns]
    if outside and small.training is not None and large.training is not None:
        # Other names may still span the same space, as a spline holds the straight line.
        inner, outer = (_unit_columns(x) for x in (small.training.x[:, outside], large.training.x))
        left = inner - outer @ np.linalg.lstsq(outer, inner)[0]
        outside = [j for j, size in zip(outside, np.sum(left**2, 0), strict=True) if size > 1e-12]
    if outside:
        raise HazregError(
            f"The models are not nested: {listing(columns[j] for j in outside)} is not among "
            f"the columns of {large.formula!r}. Compare them by their aic instead."
        )


def _unit_columns(x: np.ndarray) -> np.ndarray:
    centred = x - x.mean(axis=0)
    lengths = np.linalg.norm(centred, axis=0)
    return centred / np.where(lengths > 0, lengths, 1.0)

"""Likelihood ratio tests between nested models, and tables of chi-squared tests."""

from collections.abc import Mapping, Sequence
from itertools import compress, pairwise

import numpy as np
import pandas as pd

from ..core.arrays import BoolArray, FloatArray
from ..core.errors import HazregError, listing
from ..formula.transforms import are_same
from ..numerics.significance import chi2_pvalues
from .coefficients import CoefficientResults

_CONSTANT = "(Intercept)"


def chi2_table(tests: Mapping[str, tuple[float, float]]) -> pd.DataFrame:
    """A row for each named statistic and its degrees of freedom. With none, p is NaN."""
    return _tests(tests, int)


def effective_tests(tests: Mapping[str, tuple[float, float]]) -> pd.DataFrame:
    """Chi-squared tests on effective degrees of freedom.

    They count as at least 1. With fewer, any trace of an effect would look significant.
    """
    return _tests(tests, float)


def _tests(tests: Mapping[str, tuple[float, float]], df_type: type) -> pd.DataFrame:
    chi2, df = np.array(list(tests.values()), dtype=float).reshape(-1, 2).T
    pvalues = chi2_pvalues(chi2, np.where(df > 0, np.maximum(df, 1), 0))
    return pd.DataFrame({"chi2": chi2, "df": df.astype(df_type), "P>chi2": pvalues}, list(tests))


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
    if outside := _outside(small, large):
        raise HazregError(
            f"The models are not nested: {listing(outside)} is not in {large.formula!r}, or has "
            "other values or another transform there. Compare them by their aic instead."
        )


def _outside(small: CoefficientResults, large: CoefficientResults) -> list[str]:
    """The parameters of `small`, and its frailty, that `large` cannot reproduce."""
    inner, outer = _columns(small), _columns(large)
    outside = [
        name
        for name in small.names
        if name not in large.names
        or (name in inner and name in outer and not _same_values(inner[name], outer[name]))
    ]
    # Other columns may still span the same space, as a spline holds the straight line.
    basis = [outer[name] for name in outer if name not in large.time_transforms]
    if basis and (fixed := [n for n in outside if n in inner and n not in small.time_transforms]):
        spanned = _in_span([inner[name] for name in fixed], basis)
        outside = [name for name in outside if name not in set(compress(fixed, spanned))]
    for name, transform in small.time_transforms.items():
        if name not in outside and not are_same(transform, large.time_transforms[name]):
            outside.append(name)
    if (frailty := small.design.frailty_term) and _frailty(small) != _frailty(large):
        outside.append(frailty)
    return outside


def _columns(fit: CoefficientResults) -> dict[str, FloatArray]:
    """The design's columns by name, with any constant. A saved model has none."""
    if fit.training is None:
        return {}
    columns = dict(zip(fit.design.columns, fit.training.x.T, strict=True))
    return columns if fit.design.omits_intercept else {_CONSTANT: np.ones(fit.nobs)} | columns


def _same_values(a: FloatArray, b: FloatArray) -> bool:
    """The rows may be in another order."""
    return np.allclose(np.sort(a), np.sort(b), rtol=0, atol=1e-9 * np.abs(a).max())


def _in_span(columns: list[FloatArray], basis: list[FloatArray]) -> BoolArray:
    inner, outer = np.column_stack(columns), np.column_stack(basis)
    if not np.ptp(basis[0]) and basis[0].any():  # With a constant, centring keeps more digits.
        inner, outer = inner - inner.mean(axis=0), outer - outer.mean(axis=0)
    inner, outer = _unit_columns(inner), _unit_columns(outer)
    residuals = inner - outer @ np.linalg.lstsq(outer, inner)[0]
    return np.sum(residuals**2, axis=0) <= 1e-12


def _unit_columns(x: FloatArray) -> FloatArray:
    lengths = np.linalg.norm(x, axis=0)
    return x / np.where(lengths > 0, lengths, 1.0)


def _frailty(fit: CoefficientResults) -> tuple[object, ...]:
    """The grouping and the distribution, however the variance was chosen."""
    design, term = fit.design, fit.design.frailty_term
    if term is None:
        return ()
    return design.variables[term].inputs, design.frailty_levels, design.learnt[term]["distribution"]

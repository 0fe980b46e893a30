"""Tests for curvature, change with time and interaction, and each covariate's share of the fit.

A shrunken estimate makes a poor test, since the data have chosen how far it is shrunk. Each test
here is instead the score test that a group's variance is 0, with the other effects integrated out
(Lin, 1997). It does not depend on the variance that the group was given.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from ....core.arrays import FloatArray
from ....numerics.penalised import PenalisedFit
from .draft import Draft, Effect

_NEWTON_STEPS = 10


class Evidence(NamedTuple):
    """One value for each covariate. A P-value is NaN where the model allows no such effect."""

    shares: FloatArray
    curvature: FloatArray
    change: FloatArray
    interaction: FloatArray
    partners: list[int | None]
    """The covariate with which the product is strongest."""


def weigh_evidence(
    draft: Draft, pairs: Sequence[tuple[int, int]], covariance: FloatArray
) -> Evidence:
    """`pairs` are all the covariates that could have been multiplied."""
    count, tests = len(draft.covariates), _Tests(draft.fit, covariance if draft.robust else None)
    groups = draft.grouped_effects()
    tested: dict[tuple[str, tuple[int, ...]], tuple[float, FloatArray]] = {}
    for (kind, covariates), effects in groups.items():
        if kind == "curve":  # The straight line is left free, and any bend of the score is tested.
            tested[kind, covariates] = tests.statistic(groups["straight", covariates] + effects, 1)
        elif kind in ("change", "product"):
            tested[kind, covariates] = tests.statistic(effects)

    tried = np.bincount(np.ravel(pairs).astype(np.int64), minlength=count)
    found = {kind: np.full(count, np.nan) for kind in ("curve", "change")}
    least, partners = np.where(tried, 1.0, np.nan), list[int | None]([None] * count)
    for (name, covariates), pvalue in zip(tested, _tails(list(tested.values())), strict=True):
        if name != "product":
            found[name][covariates] = pvalue
            continue
        for k, other in (covariates, covariates[::-1]):
            if pvalue < least[k]:
                least[k], partners[k] = pvalue, other
    # Bonferroni's bound counts the products that were screened out, too.
    return Evidence(
        _shares(draft), found["curve"], found["change"], np.minimum(least * tried, 1.0), partners
    )


class _Tests:
    def __init__(self, fit: PenalisedFit, robust: FloatArray | None) -> None:
        self._fit, self._robust = fit, robust

    def statistic(self, effects: Sequence[Effect], free: int = 0) -> tuple[float, FloatArray]:
        """For the hypothesis that the coefficients of `effects` are 0, but for the first `free`.

        Returns it with the weights of the chi-squared variables whose sum it then is.
        """
        fit = self._fit
        columns = np.concatenate([effect.columns for effect in effects])
        if fit.aliased[columns].any():
            return 0.0, np.zeros(1)
        own = columns[:, None], columns
        precision, penalty = np.linalg.inv(fit.covariance[own]), fit.penalty[own]
        score, information = precision @ fit.coefficients[columns], precision - penalty
        variance = information
        if self._robust is not None:
            dispersions = np.concatenate([[e.dispersion] * len(e.columns) for e in effects])
            variance = precision @ self._robust[own] @ precision - penalty * dispersions
        scales = np.concatenate([effect.precisions for effect in effects]) ** -0.5
        contrasts = np.diag(scales)[free:]
        if free:
            contrasts[:, 0] = (
                -scales[1:] * information[0, 1:] / max(information[0, 0], 1e-9 * penalty[0, 0])
            )
        score = contrasts @ score
        return score @ score, np.linalg.eigvalsh(contrasts @ variance @ contrasts.T)


def _tails(tests: Sequence[tuple[float, FloatArray]]) -> FloatArray:
    """Of weighted sums of chi-squared, by the saddlepoint approximation (Kuonen, 1999)."""
    weights = np.zeros((len(tests), max((len(each) for _, each in tests), default=1)))
    for row, (_, each) in zip(weights, tests, strict=True):
        row[: len(each)] = np.maximum(each, 0.0)
    largest = weights.max(axis=1)
    informative = largest > 1e-7
    weights = weights[informative] / largest[informative, None]
    q = np.maximum(np.array([q for q, _ in tests])[informative] / largest[informative], 1e-12)
    mean = weights.sum(axis=1)
    q = np.where(np.abs(q / mean - 1) < 1e-3, 1.001 * mean, q)  # The formula is 0 / 0 at the mean.
    # With u = 1 - 2 t, the reciprocal of K'(t) is concave, so Newton's method cannot overshoot.
    u = 1 / q
    for _ in range(_NEWTON_STEPS):
        parts = weights / (1 - weights + weights * u[:, None])
        slope, curvature = parts.sum(axis=1), np.einsum("ij,ij->i", parts, parts)
        u += (slope / q - 1) * slope / curvature
    cumulant = -np.log(1 - weights + weights * u[:, None]).sum(axis=1) / 2
    w = np.sign(1 - u) * np.sqrt((1 - u) * q - 2 * cumulant)
    pvalues = np.ones(len(tests))
    pvalues[informative] = special.ndtr(-w - np.log((1 - u) * np.sqrt(curvature / 2) / w) / w)
    return pvalues


def _shares(draft: Draft) -> FloatArray:
    """Of the variance of the log-hazard among those at risk. A product's is split in half."""
    fit, count = draft.fit, len(draft.covariates)
    groups: dict[tuple[int, ...], int] = {(k,): k for k in range(count)}
    for effect in draft.effects:
        groups.setdefault(effect.covariates, len(groups))
    parts = np.zeros((len(groups), len(fit.coefficients)))
    for effect in draft.effects:
        parts[groups[effect.covariates], effect.columns] = fit.coefficients[effect.columns]
    weighted, first = parts @ fit.information, len(draft.basis.baseline)
    baseline = (fit.information + fit.penalty)[:first, :first]
    explained = np.linalg.solve(baseline, weighted[:, :first].T).T * weighted[:, :first]
    variances = np.maximum(np.einsum("ij,ij->i", weighted, parts) - explained.sum(axis=1), 0.0)
    shares = np.zeros(count)
    for covariates, group in groups.items():
        for k in covariates:
            shares[k] += variances[group] / len(covariates)
    return shares / max(shares.sum(), 1e-300)

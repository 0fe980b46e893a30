"""The delta method, for any statistic of a fit that has coefficients."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ..core.arrays import FloatArray
from ..data.units import Draw
from ..inference import CoefficientResults
from ..results import Results
from ..results.states import TransitionResults

Statistic = Callable[[Results, Draw | None], FloatArray]
"""Picklable. It gets a fit, and the resample behind it if that is not the original."""

_STEP = 1e-5  # In standard errors.


def has_covariance(fit: Results) -> bool:
    """Whether the joint covariance of all the fit's coefficients is known.

    The likelihoods of transitions are independent, unless clusters or sampling weights link them.
    """
    if isinstance(fit, TransitionResults) and not isinstance(fit, CoefficientResults):
        linked = fit.unit_counts.n_clusters is not None or fit.weight_type == "sampling"
        return not (linked and len(fit.fits) > 1) and all(map(has_covariance, fit.fits))
    return isinstance(fit, CoefficientResults)


def delta_variance(fit: Results, statistic: Statistic) -> FloatArray:
    """The variance that a statistic owes to the coefficients."""
    variance = np.zeros(statistic(fit, None).shape)
    with np.errstate(over="ignore"):
        for deviation in deviations(fit, statistic):
            variance += deviation**2
    return variance


def deviations(fit: Results, statistic: Statistic) -> Iterator[FloatArray]:
    """The statistic's change per standard error, along each axis of the coefficients' covariance.

    Their outer products add up to its covariance, and no large terms have to cancel.
    """
    if not isinstance(fit, CoefficientResults):
        assert isinstance(fit, TransitionResults)
        for position, own in enumerate(fit.fits):
            yield from deviations(own, partial(_with_transition, fit, position, statistic))
        return
    sd = np.sqrt(fit.covariance.diagonal())
    known = np.flatnonzero(np.isfinite(sd) & (sd > 0))
    correlation = fit.covariance[np.ix_(known, known)] / np.outer(sd[known], sd[known])
    variances, axes = np.linalg.eigh(correlation)
    steps = np.zeros((len(known), len(sd)))
    steps[:, known] = _STEP * (axes * np.sqrt(np.maximum(variances, 0))).T * sd[known]

    def change(step: FloatArray) -> FloatArray:
        up, down = (fit.with_coefficients(fit.coefficients + s) for s in (step, -step))
        return statistic(up, None) - statistic(down, None)

    for step in steps:
        yield change(step) / (2 * _STEP)
    for unbounded in np.flatnonzero(fit.unbounded):
        step = np.where(np.arange(len(sd)) == unbounded, np.abs(fit.coefficients) / 100, 0.0)
        yield np.where(np.abs(change(step)) > 1e-12 * np.abs(statistic(fit, None)), np.inf, 0.0)


def _with_transition(
    whole: TransitionResults, position: int, statistic: Statistic, own: Results, _: Draw | None
) -> FloatArray:
    fits = (*whole.fits[:position], own, *whole.fits[position + 1 :])
    return statistic(replace(whole, fits=fits), None)

"""By how much a fitted function may be wrong near a step or a steep rise.

Data seldom tell a step from a steep smooth rise, or say just where it lies, and a few cosines can
follow neither. The fit takes one description, and its information matrix knows nothing of the
others. So it is compared here with alternatives: a straight line, cosines of several sizes, and a
ramp of any place and width or none. The squared differences are averaged with the alternatives'
posterior probabilities, as in Bayesian model averaging.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from ....core.arrays import FloatArray, IntArray
from .quadratic import Posterior, Quadratic, Sums

_WIDTHS = (0, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2)
"""Of the ramps, as shares of the grid. A ramp's height has the prior variance 1."""
_SMOOTH_VARIANCES = (1e-5, 0.01, 0.1)
_SUSPECT = special.chdtrc(1, 12.0)
"""The P-value of the best step beside the straight part, below which a function is examined."""
_MATERIAL, _NEGLIGIBLE = 1.0, 0.1
"""Shares of the fit's own variance. Terms are added if together they reach the first somewhere,
and a term is left out if it stays below the second everywhere."""
_OUTER = 0.05
"""The share of the events at each end, where an error alone is no reason to add terms."""
_MOST_TERMS = 8
_IMPROBABLE = 1e-4
STRAIGHT, SMOOTH, HINGE, STEP = range(4)
"""The roles of base functions."""


class Function(NamedTuple):
    """A fitted curve, or change with time, as a sum of base functions."""

    table: FloatArray
    """[base, point]."""
    coefficients: FloatArray
    covariance: FloatArray
    precisions: FloatArray
    """Of the alternatives' priors. Those of the smooth part are relative to its variance."""
    roles: IntArray
    dispersion: float

    @property
    def steps(self) -> list[int]:
        return np.flatnonzero(self.roles == STEP).tolist()

    def quadratic(self, derivatives: Sums) -> Quadratic:
        return Quadratic.around(self.coefficients @ self.table, derivatives, self.dispersion)


class _Ramps(NamedTuple):
    """Functions that rise from 0 to 1 in a straight line, and are level on either side."""

    table: FloatArray
    """[ramp, point]."""
    centres: FloatArray
    """In cells from the first point."""
    strides: IntArray
    """For how many cells each stands."""

    def beside(self, posterior: Posterior, quadratic: Quadratic) -> tuple[FloatArray, FloatArray]:
        """The score and the posterior precision of each ramp's height, were it added."""
        residual = quadratic.linear - posterior.mean @ quadratic.information
        weighted = self.table @ quadratic.information
        across, slopes = self.table @ posterior.weighted.T, weighted @ posterior.solved.T
        information = np.einsum("ij,ij->i", weighted, self.table)
        information -= np.einsum("ij,ij->i", across, slopes)
        return self.table @ residual, np.maximum(information, 0.0) + 1


@functools.lru_cache(maxsize=16)
def _ramps(points: int, shares: tuple[float, ...]) -> _Ramps:
    """The wider a ramp, the fewer places need be tried. They are the same from either end."""
    cells = points - 1
    rows = [
        (cells / 2 + stride * (place - (count - 1) / 2), width, stride)
        for width in (max(share * cells, 1) for share in shares)
        for stride in [math.ceil(width / 4)]
        for count in [math.ceil(cells / stride)]
        for place in range(count)
    ]
    centres, widths, strides = map(np.array, zip(*rows, strict=True))
    table = np.clip((np.arange(points) - centres[:, None]) / widths[:, None] + 0.5, 0, 1)
    return _Ramps(table, centres, strides)


def error_functions(function: Function, derivatives: Sums) -> FloatArray:
    """[term, point]: functions whose squares add up to the mean squared error, if that matters."""
    table, steps, quadratic = function.table, function.steps, function.quadratic(derivatives)
    fitted = function.coefficients @ table
    errors = np.vstack([_differences(quadratic, function, fitted, step) for step in steps or [-1]])
    events = np.maximum(quadratic.events, 0.0)
    shares = events / events.sum()
    centred = table - (table @ shares)[:, None]
    variances = np.sum(function.covariance @ centred * centred, axis=0)
    scales = np.sqrt(variances + 1 / events.sum())
    errors /= scales
    below = np.cumsum(shares)
    inner = (below > _OUTER) & (below - shares < 1 - _OUTER)
    if not steps and np.sum(errors[:, inner] ** 2, axis=0).max() < _MATERIAL:
        return table[:0]
    largest = max(len(fitted) - _MOST_TERMS, 0), len(fitted) - 1
    values, vectors = linalg.eigh(errors.T @ errors, subset_by_index=largest)
    components = (vectors * np.sqrt(np.maximum(values, 0.0))).T[::-1]
    return components[np.max(components**2, axis=1) > _NEGLIGIBLE] * scales


def is_suspect(function: Function, derivatives: Sums, df: int) -> bool:
    """The function is the most prominent in a space of `df` dimensions."""
    if function.steps:
        return True
    own, quadratic = function.roles == STRAIGHT, function.quadratic(derivatives)
    posterior = quadratic.posterior(function.table[own], function.precisions[own])
    scores, precisions = _ramps(len(posterior.mean), (0,)).beside(posterior, quadratic)
    return bool(special.chdtrc(df, (scores**2 / precisions).max()) < _SUSPECT)


def _differences(
    quadratic: Quadratic, function: Function, fitted: FloatArray, step: int
) -> FloatArray:
    """Each alternative less the fit, times the root of its probability.

    A ramp replaces the fit's `step`, if that is not -1, and the other corners stay. Half of the
    prior is on no ramp, and the rest is spread over the places as the events are.
    """
    ramps, events = _ramps(len(fitted), _WIDTHS), np.maximum(quadratic.events, 1e-300)
    priors = np.interp(ramps.centres, np.arange(len(events)), events) * ramps.strides
    log_priors = np.log(priors) - np.log(priors.sum())
    used = np.arange(len(function.table)) != step
    models, evidence = [], []
    for variance in _SMOOTH_VARIANCES:
        precisions = function.precisions / np.where(function.roles == SMOOTH, variance, 1.0)
        posterior = quadratic.posterior(function.table[used], precisions[used])
        scores, precisions = ramps.beside(posterior, quadratic)
        gains = log_priors + (scores**2 / precisions - np.log(precisions)) / 2
        models.append((posterior, scores / precisions))
        evidence.append(posterior.evidence / 2 + np.append(0.0, gains))
    parts = []
    for (posterior, heights), chances in zip(models, special.softmax(evidence), strict=True):
        likely = np.flatnonzero(chances[1:] > _IMPROBABLE)
        added = posterior.residuals(ramps.table[likely]) * heights[likely, None]
        differences = posterior.mean - fitted + np.vstack([np.zeros(len(fitted)), added])
        parts.append(differences * np.sqrt(chances[np.append(0, likely + 1), None]))
    return np.vstack(parts)

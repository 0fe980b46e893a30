"""A shared frailty in a location-scale model, by maximum likelihood.

Each group's effect u on the location is integrated out. The integrand is smooth and dies away on
both sides, so the trapezoid rule converges exponentially: it walks outwards from each group's mode
in steps that resolve both the peak and the edge that a censored row makes. The score is then the
posterior mean of the score given u, and the information is the mean of that given u less the
variance of the score (Louis, 1982).
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError
from ...data.outcomes import IntervalOutcome
from ...inference.frailty import log_prior
from ...numerics.newton import Derivatives
from .families import LocationScale
from .residuals import RowDerivatives

_NEGLIGIBLE = -25.0
"""The logarithm of the share of its peak at which an integrand has died away."""
_MOST_NODES, _MAX_STEPS = 1000, 100


class Posterior(NamedTuple):
    """The effects given the data. The last parameter is the logarithm of their variance."""

    derivatives: Derivatives
    means: FloatArray
    variances: FloatArray
    response: FloatArray
    """The derivatives of the `means` by the parameters."""
    excess: float
    """The logarithm of the effects' spread over what the variance leads one to expect."""


class MarginalLikelihood:
    """Each search for the groups' modes starts from those of the best parameters so far.

    Those of a step that was too long can be hundreds of scales away, too far to come back from.
    """

    def __init__(
        self,
        family: LocationScale,
        columns: FloatArray,
        y: IntervalOutcome,
        weights: FloatArray,
        offset: FloatArray | None,
        strata: IntArray | None,
        groups: IntArray,
        law: str,
    ) -> None:
        self._family, self._columns, self._weights = family, columns, weights
        self._offset, self._groups, self._law = 0.0 if offset is None else offset, groups, law
        strata = np.zeros(len(y), np.int64) if strata is None else strata
        self._scales = np.eye(family.n_bends or 1)[strata, : family.n_bends]
        self._rows = RowDerivatives(family, y, strata)
        self._adding = sparse.csr_array((weights, (groups, np.arange(len(y)))))
        self._modes, self._variance, self._highest = np.zeros(groups.max() + 1), 0.0, -math.inf
        exact = y.is_exact & family.log_time
        self._jacobian = -float(weights[exact] @ np.log(y.lower[exact]))

    def log_scale(self, parameters: FloatArray) -> float:
        return float(self._family.split(parameters)[1].mean())

    @np.errstate(all="ignore")
    def at(self, parameters: FloatArray, variance: float) -> Posterior | None:
        """None where the likelihood cannot be computed."""
        x, scales, groups, count = self._columns, self._scales, self._groups, len(self._modes)
        linear, bends, _ = self._family.split(parameters)
        location = x @ linear + self._offset
        if (found := self._find_modes(location, bends, variance)) is None:
            return None
        modes, peaks, curvatures = found
        edge = min(math.exp(bends.min()), 1.0 if self._law == "gamma" else math.inf)
        steps = np.minimum(0.7 / np.sqrt(curvatures), 0.4 * edge)

        def scores_of(by_row: FloatArray, prior: FloatArray) -> FloatArray:
            own = [self._adding @ (by_row[1, :, None] * x)]
            return np.column_stack([*own, self._adding @ (by_row[3, :, None] * scales), -prior])

        mass, moments = np.zeros(count), np.zeros((2, count))
        shape = count, len(parameters) + 1
        scores, response, bending = np.zeros(shape), np.zeros(shape), np.zeros((3, len(x)))
        nodes = list[tuple[FloatArray, FloatArray]]()
        walk = self._nodes(location, bends, variance, modes, steps, peaks)
        for shift, share, by_row, prior in walk:
            own = scores_of(by_row, prior)
            nodes.append((share, own))
            mass += share
            moments += share * np.array([shift, shift**2])
            scores += share[:, None] * own
            response += (share * shift)[:, None] * own
            bending += share[groups] * by_row[[2, 4, 5]]
        if not nodes or not np.isfinite(mass).all():
            return None
        scores, moments = scores / mass[:, None], moments / mass
        by_ll, by_ss, by_ls = bending * (self._weights / mass[groups])
        cross = (x.T * by_ls) @ scales
        information = np.zeros((shape[1], shape[1]))
        information[:-1, :-1] = -np.block(
            [[(x.T * by_ll) @ x, cross], [cross.T, np.diag(by_ss @ scales)]]
        )
        for share, own in nodes:
            own -= scores
            information -= (own.T * (share / mass)) @ own

        constant, expected, bend = _normaliser(self._law, variance)
        score, spread = scores.sum(axis=0), float(scores[:, -1].sum())
        score[-1] -= count * expected
        information[-1, -1] += spread - count * bend
        loglik = float(np.sum(peaks + np.log(mass * steps) + constant)) + self._jacobian
        if variance != self._variance or loglik > self._highest:
            self._modes, self._variance, self._highest = modes, variance, loglik
        return Posterior(
            (loglik, score, information),
            modes + moments[0],
            moments[1] - moments[0] ** 2,
            response / mass[:, None] - moments[0][:, None] * scores,
            math.log(spread / (count * expected)),
        )

    def _nodes(
        self,
        location: FloatArray,
        bends: FloatArray,
        variance: float,
        modes: FloatArray,
        steps: FloatArray,
        peaks: FloatArray,
    ) -> Iterator[tuple[FloatArray, FloatArray, FloatArray, FloatArray]]:
        """The distances from the modes, the integrands over their peaks, and their two parts."""
        for first, side in ((0, 1), (1, -1)):
            for k in range(first, _MOST_NODES):
                shift = side * k * steps
                effects = modes + shift
                by_row = self._rows.at(location + effects[self._groups], bends)
                prior = log_prior(self._law, effects, variance)[0]
                log = np.nan_to_num(self._adding @ by_row[0] + prior - peaks, nan=-np.inf)
                if not (matters := log > _NEGLIGIBLE).any():
                    break
                by_row[:, ~matters[self._groups]] = 0.0
                yield (
                    shift,
                    np.where(matters, np.exp(log), 0.0),
                    by_row,
                    np.where(matters, prior, 0),
                )
            else:
                raise HazregError(
                    "The times vary hundreds of times more between the frailty's groups than "
                    "within them, so it cannot be integrated out. Are rows repeated in a group?"
                )

    def _find_modes(
        self, location: FloatArray, bends: FloatArray, variance: float
    ) -> tuple[FloatArray, FloatArray, FloatArray] | None:
        """With the log integrands there, and their curvatures. Each group halves its own steps."""
        modes, step = self._modes, np.zeros(len(self._modes))
        peaks, curvatures = np.full(len(modes), -np.inf), np.ones(len(modes))
        for _ in range(_MAX_STEPS):
            trial = modes + step
            by_row = self._rows.at(location + trial[self._groups], bends)
            value, first, second = (self._adding @ by_row[:3].T).T
            prior, slope, bend = log_prior(self._law, trial, variance)
            better = value + prior >= peaks - 1e-9
            modes, peaks = np.where(better, trial, modes), np.where(better, value + prior, peaks)
            curvatures = np.where(better, bend + np.maximum(-second, 0.0), curvatures)
            step = np.where(better, (first + slope) / curvatures, step / 2)
            if not np.isfinite(step + peaks).all():
                return None
            if (step**2 * curvatures).max() < 1e-3:
                return modes, peaks, curvatures
        return None


def _normaliser(law: str, variance: float) -> tuple[float, float, float]:
    """The log density of an effect of 0; minus its slope, and its bend, by the log variance."""
    if law == "gaussian":
        return -math.log(2 * math.pi * variance) / 2, 0.5, 0.0
    shape = 1 / variance
    slope = shape * (math.log(shape) - special.digamma(shape))
    bend = slope + shape - shape**2 * special.polygamma(1, shape)
    return shape * math.log(shape) - shape - special.gammaln(shape), slope, bend


def matching(law: str, means: FloatArray, variances: FloatArray) -> FloatArray:
    """The centres and the variances under the `law` of effects that have these two moments."""
    variances = np.maximum(variances, 1e-300)
    if law != "gamma":
        return np.column_stack([means, variances])
    shape = (1 + np.sqrt(1 + 4 * variances)) / (2 * variances)
    for _ in range(20):
        shape *= np.sqrt(special.polygamma(1, shape) / variances)
    return np.column_stack([means + np.log(shape) - special.digamma(shape), 1 / shape])

"""A shared frailty in the Cox model, by penalised partial likelihood, with no column per group.

The groups' effects u are profiled out. Their information H is a diagonal less a sum over risk sets,
so a product with it takes two sweeps over the rows, and conjugate gradients solve it in a few such
products. What is left is an ordinary log-likelihood of the coefficients, which the routine for all
penalised terms maximises.

A gamma frailty's variance maximises the marginal likelihood, which has a closed form in the
penalised one (Therneau, Grambsch and Pankratz, 2003). A Gaussian frailty's solves the REML equation
of McGilchrist (1993).
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import scipy  # It loads scipy.optimize, which is slow to import, on first use.
from scipy import special

from ...core.arrays import BoolArray, FloatArray, IntArray
from ...core.errors import HazregError
from ...formula.penalties import PenalisedTerm
from ...inference.frailty import SMALLEST_VARIANCE, log_prior, variance_at_root
from ...inference.shrinkage import fit_terms
from ...numerics.newton import Derivatives
from ...numerics.penalised import PenalisedFit
from .likelihood import PartialLikelihood, State

_MAX_STEPS = 100
_COLUMNS_AT_ONCE = 16
_EXACT_CELLS, _EXACT_GROUPS = 4_000_000, 400
_LARGEST_SKETCH, _MOST_STRATA = 1000, 200


@dataclass(frozen=True, eq=False)
class GroupInformation:
    """H, the penalised information about the groups' effects at some `state`."""

    likelihood: PartialLikelihood
    state: State
    groups: IntArray
    """In the order of the risk sets."""
    prior: FloatArray

    @cached_property
    def diagonal(self) -> FloatArray:
        """What H would be if the baseline hazard were known."""
        return self.prior + self.total(self.state.expected)

    def total(self, values: FloatArray) -> FloatArray:
        """Each group's weighted sum."""
        return np.bincount(self.groups, self.likelihood.sets.weighted(values))

    def times(self, effects: FloatArray) -> FloatArray:
        """H times each column of `effects`."""
        sets, product = self.likelihood.sets, self.prior[:, None] * effects
        for start in range(0, effects.shape[1], _COLUMNS_AT_ONCE):
            part = slice(start, start + _COLUMNS_AT_ONCE)
            x = effects[:, part].take(self.groups, axis=0)
            means = sets.totals_and_means(sets.weighted(self.state.relative_risk), x)[1]
            product[:, part] += self.likelihood.information_sums(self.state, x, means, self.groups)
        return product

    def solve(self, right: FloatArray, guess: Any = 0.0, tolerance: float = 1e-8) -> FloatArray:
        """The inverse of H times each column of `right`."""
        if not right.any():
            return np.zeros_like(right)
        root, shape = np.sqrt(self.diagonal)[:, None], right.shape
        sizes = np.linalg.norm(right / root, axis=0) + 1e-300

        def scaled(flat: FloatArray) -> FloatArray:
            return (self.times(flat.reshape(shape) / root) / root).ravel()

        operator = scipy.sparse.linalg.LinearOperator(
            (right.size, right.size), scaled, dtype=np.float64
        )
        start = (guess * root / sizes + np.zeros(shape)).ravel()
        found = scipy.sparse.linalg.cg(
            operator, (right / root / sizes).ravel(), start, rtol=tolerance, maxiter=500
        )[0]
        return found.reshape(shape) * sizes / root

    @cached_property
    def inverse(self) -> tuple[FloatArray, float]:
        """The diagonal of the inverse of H, and the logarithm of its determinant.

        The sum over risk sets changes slowly with time, so it has only a few sizeable directions
        in each stratum. With many groups, Nystrom's approximation finds them from sums of groups.
        """
        count, strata = len(self.prior), len(self.likelihood.centres)
        if count > _LARGEST_SKETCH and strata > _MOST_STRATA:
            raise HazregError(
                f"A frailty with more than {_LARGEST_SKETCH:,} groups can go with at most "
                f"{_MOST_STRATA} strata, not {strata:,}."
            )
        exact = count <= min(_EXACT_GROUPS, _EXACT_CELLS // len(self.groups))
        width = count if exact else min(count, 20 + 5 * strata, _LARGEST_SKETCH)
        sketch = np.eye(width)[np.arange(count) % width]
        lost = self.diagonal[:, None] * sketch - self.times(sketch)
        values, axes = np.linalg.eigh(sketch.T @ lost)
        kept = values > 1e-12 * values[-1]
        factor = lost @ (axes[:, kept] / np.sqrt(values[kept])) / np.sqrt(self.diagonal)[:, None]
        shares, axes = np.linalg.eigh(factor.T @ factor)
        variances = (1 + (factor @ axes) ** 2 @ (1 / (1 - shares))) / self.diagonal
        return variances, float(np.log(self.diagonal).sum() + np.log1p(-shares).sum())


class Solution(NamedTuple):
    """The fit at one variance."""

    law: str
    variance: float
    fit: PenalisedFit
    effects: FloatArray
    information: GroupInformation
    response: FloatArray
    """By how much each effect falls as each coefficient rises."""

    @property
    def effect_variances(self) -> FloatArray:
        through_coefficients = np.sum(self.response @ self.fit.covariance * self.response, axis=1)
        return self.information.inverse[0] + through_coefficients

    @property
    def df(self) -> float:
        return float(len(self.effects) - self.information.prior @ self.effect_variances)

    @property
    def marginal_loglik(self) -> float:
        """Exact for a gamma frailty, and Laplace's approximation for a Gaussian one."""
        fit, shape = self.fit, 1 / self.variance
        penalised = fit.loglik - fit.coefficients @ fit.penalty @ fit.coefficients / 2
        if self.law == "gaussian":
            log_determinant = self.information.inverse[1] - len(self.effects) * math.log(shape)
            return float(penalised - log_determinant / 2)
        events = self._events[self._events > 0]
        rising = special.gammaln(events) - special.betaln(shape, events) - events * math.log(shape)
        return float(
            penalised + np.sum(rising + events - (shape + events) * np.log1p(events / shape))
        )

    @property
    def excess(self) -> float:
        """The logarithm of the effects' spread over what the variance leads one to expect."""
        effects, shape = self.effects, 1 / self.variance
        if self.law == "gaussian":
            found, expected = float(effects @ effects), self.variance * self.df
        else:
            events, found = self._events, float(np.sum(np.expm1(effects) - effects))
            rise = special.digamma(shape + events) - special.digamma(shape)
            expected = float(np.sum(rise - np.log1p(events / shape)))
        return math.log(max(found, 1e-300) / expected) if expected > 0 else -1.0

    @property
    def _events(self) -> FloatArray:
        return self.information.total(self.information.likelihood.sets.event.astype(np.float64))


class Profile:
    """The log-likelihood of the coefficients. Each search for the effects starts from the last."""

    def __init__(
        self, plain: PartialLikelihood, groups: IntArray, law: str, start: FloatArray
    ) -> None:
        self._plain, self._groups, self._law = plain, groups[plain.sets.order.rows], law
        self._bare = plain.of_columns(np.empty(0, dtype=np.int64))
        self._offset = 0.0 if plain.offset is None else plain.offset
        self._coefficients, self._effects = start, np.zeros(groups.max() + 1)
        self._response = np.zeros((len(self._effects), len(start)))
        self._fit: PenalisedFit | None = None

    def solve(self, variance: float, terms: Sequence[PenalisedTerm], kept: BoolArray) -> Solution:
        """`kept` says which columns are estimable."""
        derivatives = partial(self._derivatives, variance=variance)
        fit = fit_terms(derivatives, self._coefficients, terms, kept, after=self._fit)
        self._fit = fit
        effects = self._predicted(fit.coefficients)
        self._coefficients, self._effects = fit.coefficients, effects
        return Solution(self._law, variance, fit, effects, self._information, self._response)

    def _predicted(self, coefficients: FloatArray) -> FloatArray:
        return self._effects - self._response @ (coefficients - self._coefficients)

    def _derivatives(self, coefficients: FloatArray, variance: float) -> Derivatives:
        effects = self._best_effects(coefficients, variance)
        likelihood = replace(self._plain, offset=self._offset + effects[self._groups])
        state = likelihood.at(coefficients)
        loglik, score, information = likelihood.derivatives(state)
        if not math.isfinite(loglik):
            return loglik, coefficients, np.eye(len(coefficients))
        prior, _, bend = log_prior(self._law, effects, variance)
        self._information = GroupInformation(likelihood, state, self._groups, bend)
        cross = likelihood.information_sums(state, likelihood.x, state.means, self._groups)
        self._response = self._information.solve(cross, self._response)
        self._coefficients, self._effects = coefficients, effects
        shared = cross.T @ self._response
        return loglik + prior.sum(), score, information - (shared + shared.T) / 2

    @np.errstate(over="ignore", invalid="ignore")
    def _best_effects(self, coefficients: FloatArray, variance: float) -> FloatArray:
        linear = self._plain.x @ coefficients + self._offset
        effects, least = self._effects, -math.inf
        step = self._predicted(coefficients) - effects
        for _ in range(_MAX_STEPS):
            trial = effects + step
            state = replace(self._bare, offset=linear + trial[self._groups]).at(np.empty(0))
            prior, slope, bend = log_prior(self._law, trial, variance)
            if not (value := state.loglik + prior.sum()) > least:
                step = step / 2
                continue
            effects, least = trial, value - 1e-13 * abs(value)
            information = GroupInformation(self._bare, state, self._groups, bend)
            score = information.total(self._bare.sets.event - state.expected) + slope
            step = information.solve(score[:, None], tolerance=1e-4)[:, 0]
            if score @ step < 1e-9:
                return effects + step
        return effects


def choose_variance(solve: Callable[[float], Solution], settings: Mapping[str, Any]) -> float:
    """As the frailty term's `settings` ask."""
    if settings["method"] == "fixed":
        return settings["theta"]
    if settings["method"] == "aic":

        def aic(log_variance: float) -> float:
            found = solve(math.exp(log_variance))
            return found.df + found.fit.edf.sum() - found.information.state.loglik

        bounds = math.log(SMALLEST_VARIANCE), 3.0
        return math.exp(
            scipy.optimize.minimize_scalar(aic, None, bounds, options={"xatol": 1e-3}).x
        )

    if "df" in settings:
        return variance_at_root(lambda variance: settings["df"] - solve(variance).df)
    return variance_at_root(lambda variance: solve(variance).excess)

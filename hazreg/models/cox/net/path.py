"""The elastic net's path, by a proximal quasi-Newton method.

The log partial likelihood per subject is replaced by a quadratic in a working set of columns, and
that problem is solved exactly. The true gradient at its solution then corrects the quadratic
(Broyden, Fletcher, Goldfarb and Shanno). Successive lambdas move the coefficients in nearly the
same direction, so one pass over the data per lambda is often enough, and the exact Hessian is
seldom needed. Columns outside the working set are checked at every lambda.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ....core.arrays import BoolArray, FloatArray
from ....core.errors import HazregError
from ..likelihood import PartialLikelihood, State
from .quadratic import Penalty, minimise, update_hessian

PATH_TOLERANCE, TIGHT = 1e-7, 1e-17
"""For the squared length of the last step, in the metric of the information per subject."""
_ALL_AT_ONCE = 300
_MAX_STEPS = 300
_NOTHING = np.empty(0)


class Solution(NamedTuple):
    coefficients: FloatArray
    loglik: float


def state_at(likelihood: PartialLikelihood, linear: FloatArray) -> State:
    """The state of the likelihood, less its means, where the sorted rows have these predictors."""
    offset = linear if likelihood.offset is None else linear + likelihood.offset
    bare = PartialLikelihood(
        likelihood.sets, np.empty((len(linear), 0)), _NOTHING, offset, likelihood.units
    )
    return bare.at(_NOTHING)


class PathSolver:
    """Holds the solution at the last lambda, from which the next one starts."""

    def __init__(self, likelihood: PartialLikelihood, penalty: Penalty, size: float) -> None:
        """`size` is the number of subjects, by which the log-likelihood is divided."""
        self.likelihood, self.whole, self.size = likelihood, penalty, size
        self.coefficients = np.zeros(likelihood.x.shape[1])
        self.easy = True
        """Whether coordinate descent has sufficed so far."""
        free = (penalty.lasso == 0) & (penalty.ridge == 0)
        self._choose(free)
        if free.any():
            self._converge(0.0, TIGHT)
        self.null_loglik = self.loglik
        self.pull = self._pull()
        """The length of each group's score."""

    def solve(self, strength: float, tolerance: float) -> Solution:
        whole = self.whole
        while True:
            entering = ~self.working & (self.pull > strength * whole.lasso)
            if entering.any():
                # Those that are near entry come too, so that the set need not change every time.
                everyone = len(self.coefficients) <= _ALL_AT_ONCE
                nearly = self.pull >= (0.0 if everyone else 0.85 * strength) * whole.lasso
                self._choose(nearly | (whole.lengths(self.coefficients) > 0))
            loglik = self._converge(strength, tolerance)
            if self.working.all():
                break
            self.pull = self._pull()
            if not (self.pull > strength * whole.lasso)[~self.working].any():
                break
        return Solution(self.coefficients.copy(), loglik)

    def restart(self, coefficients: FloatArray) -> None:
        """Go back to an earlier solution."""
        self.coefficients = coefficients.copy()
        self._choose((self.whole.lengths(coefficients) > 0) | (self.whole.lasso == 0))
        self.pull = self._pull()

    def _choose(self, working: BoolArray) -> None:
        whole = self.whole
        self.working, self.columns = working, np.flatnonzero(whole.per_column(working))
        starts = np.r_[0, np.cumsum(np.diff(whole.starts)[working])]
        self.penalty = Penalty(starts, whole.lasso[working], whole.ridge[working])
        self.part = self.likelihood if working.all() else self.likelihood.of_columns(self.columns)
        self._anchor(self.coefficients[self.columns])

    def _anchor(self, point: FloatArray) -> None:
        """Expand the likelihood about `point`, exactly."""
        state = self.part.at(point)
        self.point, self.loglik, self.residuals = point, state.loglik, self._residuals(state)
        self.score = self.residuals @ self.part.x
        self.hessian = self.part.information(state) / self.size
        self.solution, self.slope = point.copy(), self.score.copy()

    def _converge(self, strength: float, tolerance: float) -> float:
        """Leave the solution in `coefficients`, and return its log-likelihood."""
        for number in range(_MAX_STEPS):
            quadratic = (self.hessian, self.slope, self.solution, self.penalty)
            self.easy = minimise(*quadratic, strength, tolerance / 30, self.easy)
            step, expected = self.solution - self.point, self.score - self.slope
            distance = float(step @ expected)
            if distance < tolerance:
                # A coefficient that runs to infinity gains nothing, and yet keeps moving.
                if strength == 0 and np.abs(self.part.x @ step).max() > 1e-4:
                    break
                self.coefficients[self.columns] = self.solution
                return self.loglik + self.size * (float(step @ self.score) - distance / 2)
            trusted = self._advance(step, expected, strength)
            if not trusted or number % 4 == 3:
                self._anchor(self.point)
        raise _no_solution(strength)

    def _advance(self, step: FloatArray, expected: FloatArray, strength: float) -> bool:
        """Take the step, or a part of it if it fails. Say whether it could be taken whole."""
        before = strength * self.penalty.value(self.point) - self.loglik / self.size
        for halvings in range(30):
            point = self.point + step * 0.5**halvings
            state = state_at(self.part, self.part.x @ point)
            after = strength * self.penalty.value(point) - state.loglik / self.size
            if after <= before + 1e-13 * abs(before):
                break
        else:
            raise _no_solution(strength)
        self.residuals = self._residuals(state)
        score = self.residuals @ self.part.x
        update_hessian(self.hessian, step, expected, self.score - score)
        self.point, self.loglik, self.score, self.slope = point, state.loglik, score, score.copy()
        return halvings == 0

    def _residuals(self, state: State) -> FloatArray:
        sets = self.likelihood.sets
        return sets.weighted(sets.event - state.expected) / self.size

    def _pull(self) -> FloatArray:
        return self.whole.lengths(self.residuals @ self.likelihood.x)


class NoSolutionError(HazregError):
    """The penalised likelihood has no finite maximum."""


def _no_solution(strength: float) -> NoSolutionError:
    return NoSolutionError(
        f"The fit does not converge at lambda = {strength:g}. With so little penalty some "
        "coefficient is infinite. Use larger lambdas, and penalise any term that separates the "
        "events from the rest."
    )


def default_lambdas(solver: PathSolver, count: int, ratio: float, alpha: float) -> FloatArray:
    """From the least lambda that keeps every penalised group out, down by equal factors."""
    penalty = solver.whole
    # A ridge keeps nothing out, so as in glmnet it starts where an alpha of 0.001 would.
    weights = penalty.lasso if alpha > 0 else 1e-3 * penalty.ridge
    largest = float((solver.pull[weights > 0] / weights[weights > 0]).max(initial=0.0))
    if not largest > 0:
        raise HazregError("No penalised column varies among those at risk, so there is no path.")
    return largest * (1 + 1e-12) * ratio ** np.linspace(0, 1, count)


def follow(solver: PathSolver, lambdas: FloatArray, saturated: float) -> Iterator[Solution]:
    """The solutions, until the fit is nearly perfect or has stopped improving."""
    gains: list[float] = []
    for strength in lambdas.tolist():
        try:
            solution = solver.solve(strength, PATH_TOLERANCE)
        except NoSolutionError:
            if not gains:
                raise
            return
        yield solution
        gains.append(solution.loglik - solver.null_loglik)
        flat = len(gains) > 4 and gains[-1] - gains[-5] < 1e-3 * gains[-1]
        if flat or gains[-1] > 0.99 * (saturated - solver.null_loglik):
            return


def saturated_loglik(likelihood: PartialLikelihood) -> float:
    """The upper bound, at which those who fail at each time hold all of the risk."""
    sets = likelihood.sets
    failing = sets.for_terms(sets.sum_terms(sets.term_weights)) * (1 - sets.gone)
    return -float(sets.term_weights @ np.log(failing))

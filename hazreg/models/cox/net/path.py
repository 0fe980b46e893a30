"""The elastic net's path, by a proximal quasi-Newton method.

The log partial likelihood per subject is replaced by a quadratic in a working set of columns, and
that problem is solved exactly. The true gradient at its solution then corrects the quadratic
(Broyden, Fletcher, Goldfarb and Shanno). Successive lambdas move the coefficients in nearly the
same direction, so one pass over the data per lambda is often enough, and the exact Hessian is
seldom needed. Columns outside the working set are checked at every lambda.

Those passes wait for memory. At the path's tolerance they therefore read standardised columns in
single precision, and find only the changes in the predictors and the score, which keeps their
error thousands of times below that tolerance. At the tight tolerance all is in double precision.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....core.arrays import BoolArray, FloatArray
from ....core.errors import HazregError
from ..likelihood import PartialLikelihood, State
from .quadratic import Penalty, minimise, update_hessian

PATH_TOLERANCE, TIGHT = 1e-7, 1e-17
"""For the squared length of the last step, in the metric of the information per subject."""
_ALL_AT_ONCE = 300
_NEAR, _OVERDUE = 0.94, 1.04
"""Shares of the score at which a group enters: to join the working set, and to force a new one."""
_MAX_STEPS, _STEPS_PER_HESSIAN = 300, 6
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

    def __init__(
        self, likelihood: PartialLikelihood, penalty: Penalty, size: float, standardised: bool
    ) -> None:
        """`size` is the number of subjects, by which the log-likelihood is divided."""
        self.likelihood, self.whole, self.size = likelihood, penalty, size
        self.x: NDArray[Any] = likelihood.x
        """All the columns, in the precision that the present tolerance needs."""
        self.coefficients = np.zeros(likelihood.x.shape[1])
        self.easy = True
        """Whether coordinate descent has sufficed so far."""
        free = (penalty.lasso == 0) & (penalty.ridge == 0)
        self._choose(free)
        if free.any():
            self._converge(0.0, TIGHT)
        self.null_loglik = self.loglik
        # No penalty would steady what rounding does to nearly collinear unpenalised columns.
        steady = standardised and np.linalg.eigvalsh(self.hessian).min(initial=1.0) > 1e-6
        self.rough = likelihood.x.astype(np.float32) if steady else likelihood.x
        self.pull = self._pull()
        """The length of each group's score."""

    def solve(self, strength: float, tolerance: float) -> Solution:
        whole, margin = self.whole, _OVERDUE
        x = self.rough if tolerance >= PATH_TOLERANCE else self.likelihood.x
        if x is not self.x:
            self.x = x
            self._choose(self.working)
        while True:
            if (self.pull > margin * strength * whole.lasso)[~self.working].any():
                # Those that are near entry come too, so that the set need not change every time.
                everyone = len(self.coefficients) <= _ALL_AT_ONCE
                nearly = self.pull >= (0.0 if everyone else _NEAR * strength) * whole.lasso
                self._choose(nearly | (whole.lengths(self.coefficients) > 0))
            loglik = self._converge(strength, tolerance)
            if self.working.all():
                break
            self.pull, margin = self._pull(), 1 + 1000 * float(np.finfo(x.dtype).eps)
            if not (self.pull > margin * strength * whole.lasso)[~self.working].any():
                break
        return Solution(self.coefficients.copy(), loglik)

    def restart(self, coefficients: FloatArray) -> None:
        """Go back to an earlier solution."""
        self.coefficients, self.x = coefficients.copy(), self.likelihood.x
        self._choose((self.whole.lengths(coefficients) > 0) | (self.whole.lasso == 0))
        self.pull = self._pull()

    def _choose(self, working: BoolArray) -> None:
        whole = self.whole
        self.working, self.columns = working, np.flatnonzero(whole.per_column(working))
        starts = np.r_[0, np.cumsum(np.diff(whole.starts)[working])]
        self.penalty = Penalty(starts, whole.lasso[working], whole.ridge[working])
        self.part = self.likelihood if working.all() else self.likelihood.of_columns(self.columns)
        if self.x is self.likelihood.x:
            self.part_x = self.part.x
        else:
            self.part_x = self.x if working.all() else self.part.x.astype(self.x.dtype)
        self._anchor(self.coefficients[self.columns])

    def _anchor(self, point: FloatArray) -> None:
        """Expand the likelihood about `point`, exactly."""
        state = self.part.at(point)
        self.point, self.loglik, self.residuals = point, state.loglik, self._residuals(state)
        self.linear, self.score = self.part.x @ point, self.residuals @ self.part.x
        self.hessian = self.part.information(state)
        self.hessian /= self.size
        self.solution, self.slope = point.copy(), self.score.copy()

    def _converge(self, strength: float, tolerance: float) -> float:
        """Leave the solution in `coefficients`, and return its log-likelihood."""
        for number in range(_MAX_STEPS):
            quadratic = (self.hessian, self.slope, self.solution, self.penalty)
            self.easy = minimise(*quadratic, strength, tolerance / 30, self.easy, self.x.dtype)
            step, expected = self.solution - self.point, self.score - self.slope
            distance = float(step @ expected)
            if distance < tolerance:
                # A coefficient that runs to infinity gains nothing, and yet keeps moving.
                if strength == 0 and np.abs(self.part.x @ step).max() > 1e-4:
                    break
                self.coefficients[self.columns] = self.solution
                return self.loglik + self.size * (float(step @ self.score) - distance / 2)
            trusted = self._advance(step, expected, strength)
            if not trusted or (number + 1) % _STEPS_PER_HESSIAN == 0:
                self._anchor(self.point)
        raise _no_solution(strength)

    def _advance(self, step: FloatArray, expected: FloatArray, strength: float) -> bool:
        """Take the step, or a part of it if it fails. Say whether it could be taken whole."""
        before = strength * self.penalty.value(self.point) - self.loglik / self.size
        # Nearly collinear columns can take long steps, which cancel in the predictors.
        x = self.part_x if step @ step < 1 else self.part.x
        point, linear = self.point + step, self.linear + x @ step.astype(x.dtype)
        for halvings in range(30):
            if halvings:
                point, linear = (self.point + point) / 2, (self.linear + linear) / 2
            state = state_at(self.part, linear)
            after = strength * self.penalty.value(point) - state.loglik / self.size
            if after <= before + 1e-13 * abs(before):
                break
        else:
            raise _no_solution(strength)
        earlier, self.residuals, self.linear = self.residuals, self._residuals(state), linear
        score = self.score + (self.residuals - earlier).astype(x.dtype) @ x
        update_hessian(self.hessian, step, expected, self.score - score)
        self.point, self.loglik, self.score, self.slope = point, state.loglik, score, score.copy()
        return halvings == 0

    def _residuals(self, state: State) -> FloatArray:
        sets = self.likelihood.sets
        return sets.weighted(sets.event - state.expected) / self.size

    def _pull(self) -> FloatArray:
        return self.whole.lengths(self.residuals.astype(self.x.dtype) @ self.x)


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

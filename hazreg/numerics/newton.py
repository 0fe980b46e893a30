"""Newton-Raphson with step halving, for concave log-likelihoods."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core.arrays import FloatArray
from .compiled import interruptible, kernel

COLLINEAR = 1e-11
"""A column is collinear when the earlier ones leave less than this share of its information."""
_MAX_HALVINGS = 30

Derivatives = tuple[float, FloatArray, FloatArray]
"""The log-likelihood, the score and the information (minus the Hessian)."""


class Maximum(NamedTuple):
    coefficients: FloatArray
    loglik: float
    score: FloatArray
    information: FloatArray
    whitener: FloatArray
    """Lower triangular W with W information W' = 1. A collinear column has a row of zeros."""
    step: FloatArray
    """The next Newton step. It stays large where a coefficient runs to infinity."""
    gain: float
    """The log-likelihood that `step` promises."""
    iterations: int
    converged: bool

    @property
    def covariance(self) -> FloatArray:
        return self.whitener.T @ self.whitener


def maximise(
    derivatives: Callable[[FloatArray], Derivatives],
    start: FloatArray,
    tolerance: float,
    max_iterations: int = 50,
    at_start: Derivatives | None = None,
) -> Maximum:
    """Climb until the next step promises to gain less than `tolerance`.

    Collinear columns keep their starting values. `at_start` saves the first evaluation.
    """
    coefficients = start
    loglik, score, information = derivatives(start) if at_start is None else at_start
    iterations = 0
    while True:
        whitener, step, gain = newton_step(information, score, COLLINEAR)
        converged = gain < tolerance and math.isfinite(loglik)
        if converged or iterations == max_iterations or not math.isfinite(gain):
            break
        if (found := climb(derivatives, coefficients, loglik, step)) is None:
            break
        coefficients, (loglik, score, information) = found
        iterations += 1
    return Maximum(
        coefficients, loglik, score, information, whitener, step, gain, iterations, converged
    )


def climb(
    derivatives: Callable[[FloatArray], Derivatives],
    start: FloatArray,
    loglik: float,
    step: FloatArray,
    penalty: FloatArray | None = None,
) -> tuple[FloatArray, Derivatives] | None:
    """Halve `step` until the log-likelihood, less any b' `penalty` b / 2, is no lower for it."""

    def objective(coefficients: FloatArray, value: float) -> float:
        return (
            value if penalty is None else value - float(coefficients @ penalty @ coefficients) / 2
        )

    least = objective(start, loglik) - 1e-13 * abs(loglik)
    for halvings in range(_MAX_HALVINGS):
        trial = start + (step * 0.5**halvings if halvings else step)
        there = derivatives(trial)
        if least <= objective(trial, there[0]) < math.inf:
            return trial, there
    return None


@interruptible
@kernel
def newton_step(
    information: FloatArray, score: FloatArray, collinear: float
) -> tuple[FloatArray, FloatArray, float]:
    """The inverse Cholesky factor, the Newton step, and the gain that the step promises."""
    p = len(score)
    whitener = np.zeros((p, p))
    step = np.zeros(p)
    gain = 0.0
    for j in range(p):
        # Gram-Schmidt in the inner product of the information.
        row = whitener[j]
        row[j] = 1.0
        left = information[j, j]
        for i in range(j):
            shared = 0.0
            for k in range(i + 1):
                shared += whitener[i, k] * information[j, k]
            left -= shared * shared
            for k in range(i + 1):
                row[k] -= shared * whitener[i, k]
        scale = 0.0 if left <= collinear * abs(information[j, j]) else 1.0 / math.sqrt(left)
        along = 0.0
        for k in range(j + 1):
            row[k] *= scale
            along += row[k] * score[k]
        for k in range(j + 1):
            step[k] += along * row[k]
        gain += 0.5 * along * along
    return whitener, step, gain

"""The least value of a quadratic function plus the elastic net's penalty on groups of columns.

A group of one column has the lasso's penalty. A larger one has the group lasso's, on the length of
its coefficients, so that it enters or leaves as a whole.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.linalg import blas, lapack

from ....core.arrays import BoolArray, FloatArray, IntArray
from ....numerics.compiled import VECTOR_MATH, kernel, kernel_with

_SWEEPS, _ROUNDS = 40, 200
_ROUGH_ROUNDS, _NEGLIGIBLE = 2, 0.01


class Penalty(NamedTuple):
    starts: IntArray
    """Group g has the columns from ``starts[g]`` up to ``starts[g + 1]``."""
    lasso: FloatArray
    ridge: FloatArray
    """For each group, the weights of its length and of half its squared length, per unit lambda."""

    def lengths(self, values: FloatArray) -> FloatArray:
        if len(self.lasso) == len(values):
            return np.abs(values)
        return np.sqrt(np.add.reduceat(values * values, self.starts[:-1]))

    def value(self, coefficients: FloatArray) -> float:
        lengths = self.lengths(coefficients)
        return float(lengths @ (self.lasso + 0.5 * self.ridge * lengths))

    def per_column(self, values: Any) -> Any:
        return values.repeat(np.diff(self.starts))


def minimise(
    hessian: FloatArray,
    slope: FloatArray,
    coefficients: FloatArray,
    penalty: Penalty,
    strength: float,
    tolerance: float,
    descend_first: bool,
    precision: DTypeLike,
) -> bool:
    """Move `coefficients` to the minimum. `slope` is minus the quadratic's gradient, and follows.

    Returns whether descent alone got there. The first Newton steps are found in `precision`.
    """
    problem = (hessian, slope, coefficients, *penalty, strength)
    start, first_slope = coefficients.copy(), slope.copy()
    if descend_first and _descend(*problem, tolerance, _SWEEPS):
        return True
    for number in range(_ROUNDS):
        dtype = precision if number < _ROUGH_ROUNDS else np.float64
        moved = _solve_active(hessian, slope, coefficients, penalty, strength, dtype)
        # After a long step the caller corrects the quadratic, so its exact minimum is of no use.
        distance = float((coefficients - start) @ (first_slope - slope))
        met = _descend(*problem, max(tolerance, _NEGLIGIBLE * distance), 1)
        if met and (moved or dtype == np.float64):
            break
    return False


def _solve_active(
    hessian: FloatArray,
    slope: FloatArray,
    b: FloatArray,
    penalty: Penalty,
    strength: float,
    dtype: DTypeLike,
) -> bool:
    """Try a Newton step among the groups that are in. Descent is slow on correlated columns."""
    lengths = penalty.lengths(b)
    active = np.flatnonzero(penalty.per_column((lengths > 0) | (penalty.lasso == 0)))
    group = penalty.per_column(np.arange(len(lengths)))[active]
    length = np.where(lengths > 0, lengths, 1.0)[group]
    pull, ridge = strength * penalty.lasso[group] / length, strength * penalty.ridge[group]
    if not len(active):
        return True
    system = np.empty((len(active), len(active)), dtype)
    _submatrix(hessian, active, system)
    alone = np.diff(penalty.starts)[group] == 1
    system.flat[:: len(active) + 1] += ridge + pull * ~alone + 1e-10 * system.diagonal()
    if not alone.all():  # A group's length has no curvature along its own direction.
        unit = b[active] / length * ~alone
        system -= (group[:, None] == group) * np.outer(pull * unit, unit)
    cholesky = lapack.get_lapack_funcs("potrf", dtype=system.dtype)
    lower, failed = cholesky(system.T, lower=1, clean=0, overwrite_a=1)
    if failed:
        return False
    signed = alone & (pull > 0)
    step = _keeping_signs(lower, slope[active] - (pull + ridge) * b[active], b[active], signed)
    before, moved = penalty.value(b), b.copy()
    for share in 0.5 ** np.arange(12):
        moved[active] = b[active] + share * step
        fall = _times_sparse(hessian, moved - b)
        if (moved - b) @ (slope - fall / 2) > strength * (penalty.value(moved) - before):
            slope -= fall
            b[:] = moved
            return True
    return False


def _keeping_signs(
    lower: NDArray[Any], slope: FloatArray, b: FloatArray, signed: BoolArray
) -> FloatArray:
    """Newton's step, except that a `signed` coefficient that reaches 0 on the way stays there."""
    # With H = L L', holding a coefficient takes one direction out of the whitened step.
    solve = blas.get_blas_funcs("trsv", dtype=lower.dtype)
    whitened = solve(lower, slope, lower=1)
    here, target = b, b + solve(lower, whitened, lower=1, trans=1)
    held, directions = np.zeros(len(b), dtype=bool), np.empty((0, len(b)))
    while len(crossing := np.flatnonzero(signed & ~held & (target * b < 0))):
        shares = here[crossing] / (here - target)[crossing]
        first = crossing[shares.argmin()]
        here, held[first] = here + shares.min() * (target - here), True
        direction = solve(lower, np.eye(1, len(b), first)[0], lower=1)
        direction -= (directions @ direction) @ directions
        directions = np.vstack([directions, direction / np.linalg.norm(direction)])
        response = solve(lower, direction, lower=1, trans=1)
        target = target - target[first] / response[first] * response
    target[held] = 0.0
    return target - b


@kernel
def _submatrix(matrix: FloatArray, chosen: IntArray, part: NDArray[Any]) -> None:
    for j in range(len(chosen)):
        row = matrix[chosen[j]]
        for k in range(len(chosen)):
            part[j, k] = row[np.uint64(chosen[k])]


@kernel_with(fastmath=VECTOR_MATH)
def _times_sparse(symmetric: FloatArray, vector: FloatArray) -> FloatArray:
    product = np.zeros(len(vector))
    for j in range(len(vector)):
        value, row = vector[j], symmetric[j]
        if value != 0:
            for k in range(len(vector)):
                product[k] += value * row[k]
    return product


@kernel_with(fastmath=VECTOR_MATH)
def _descend(
    hessian: FloatArray,
    slope: FloatArray,
    b: FloatArray,
    starts: IntArray,
    lasso: FloatArray,
    ridge: FloatArray,
    strength: float,
    tolerance: float,
    sweeps: int,
) -> bool:
    """Coordinate descent. A group's curvature is bounded above, so that each step is closed."""
    changes = np.empty(len(b))
    for _ in range(sweeps):
        moved = 0.0
        for g in range(len(lasso)):
            first, stop = starts[g], starts[g + 1]
            curvature = square = 0.0
            for j in range(first, stop):
                total = 0.0
                for k in range(first, stop):
                    total += abs(hessian[j, k])
                curvature = max(curvature, total)
            for j in range(first, stop):
                square += (curvature * b[j] + slope[j]) ** 2
            threshold, shrink = strength * lasso[g], 0.0
            if square > threshold * threshold and curvature > 0:
                shrink = (1 - threshold / math.sqrt(square)) / (curvature + strength * ridge[g])
            for j in range(first, stop):
                changes[j] = shrink * (curvature * b[j] + slope[j]) - b[j]
            for j in range(first, stop):
                change = changes[j]
                if change != 0:
                    moved += curvature * change * change
                    b[j] += change
                    for k in range(len(slope)):
                        slope[k] -= change * hessian[j, k]
        if moved < tolerance:
            return True
    return False


@kernel_with(fastmath=VECTOR_MATH)
def update_hessian(
    hessian: FloatArray, step: FloatArray, expected: FloatArray, observed: FloatArray
) -> None:
    """The BFGS update, after `step` changed the gradient as `observed` and not as `expected`."""
    a = b = 0.0
    for j in range(len(step)):
        a += step[j] * expected[j]
        b += step[j] * observed[j]
    if a > 1e-20 and b > 1e-3 * a:
        for j in range(len(step)):
            plus, minus = observed[j] / b, expected[j] / a
            for k in range(len(step)):
                hessian[j, k] += plus * observed[k] - minus * expected[k]

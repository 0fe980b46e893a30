"""Centring, scaling and polynomials. Each learns from the finite values of its input."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.arrays import FloatArray
from ...core.errors import HazregError
from .. import limits
from ..values import Value, flag, matrix
from .observations import Observations
from .registry import Site, function

HIGHEST_DEGREE = 25
_CELLS = 32_768
"""A basis makes several arrays as large as its result: this keeps them in the cache."""


def _column(x: Value) -> FloatArray:
    if not x.per_row:
        raise HazregError(f"{x.name} is not a column.")
    return x.numbers()


def finite_values(site: Site, x: Value) -> Observations:
    if not (finite := site.observed(x, np.isfinite(_column(x)))).size:
        raise HazregError(f"{x.name} has no finite values.")
    return finite


def basis_columns(x: Value, width: int, basis: Callable[[FloatArray], FloatArray]) -> Value:
    """`basis` at the finite values of `x`. Infinite ones are `undefined`."""
    numbers = _column(x)
    if width < 1:
        raise HazregError("it would have no columns.")
    limits.enforce(width, limits.BASIS, "columns in one spline")
    limits.enforce_design(len(numbers), width)
    if (finite := np.isfinite(numbers)).all():
        return matrix(in_blocks(basis, width, numbers))
    columns = np.full((len(numbers), width), np.nan)
    columns[finite] = in_blocks(basis, width, numbers[finite])
    result = matrix(columns)
    result.undefined = ~finite & ~x.missing()
    return result


def in_blocks(
    basis: Callable[[FloatArray], FloatArray], width: int, numbers: FloatArray
) -> FloatArray:
    columns, step = np.empty((len(numbers), width), order="F"), max(_CELLS // width, 1024)
    for start in range(0, len(numbers), step):
        columns[start : start + step] = basis(numbers[start : start + step])
    return columns


def _shifted(site: Site, x: Value, state: Callable[[Observations], tuple[float, float]]) -> Value:
    def learn() -> dict[str, Any]:
        center, scale = state(finite_values(site, x))
        if not 0 < abs(scale) < np.inf:
            raise HazregError(f"{x.name} does not vary, so cannot be scaled.")
        return {"center": float(center), "scale": float(scale)}

    learnt = site.learn(learn)
    return Value("number", (x.numbers() - learnt["center"]) / learnt["scale"])


@function("scale")
def _scale(site: Site, x: Value, center: Value | None = None, scale: Value | None = None) -> Value:
    def state(seen: Observations) -> tuple[float, float]:
        if center is not None and center.kind == "number":
            middle = center.scalar()
        else:
            middle = seen.mean() if flag(center, True) else 0.0
        if scale is not None and scale.kind == "number":
            return middle, scale.scalar()
        squares = seen.total((seen.numbers - middle) ** 2) / max(seen.size - 1, 1)
        return middle, np.sqrt(squares) if flag(scale, True) else 1.0

    return _shifted(site, x, state)


@function("center")
def _center(site: Site, x: Value) -> Value:
    return _shifted(site, x, lambda seen: (seen.mean(), 1.0))


@function("standardize")
def _standardize(
    site: Site,
    x: Value,
    center: Value | None = None,
    rescale: Value | None = None,
    ddof: Value | None = None,
) -> Value:
    def state(seen: Observations) -> tuple[float, float]:
        spread = np.sqrt(seen.variance(0 if ddof is None else ddof.whole(0, 1)))
        return seen.mean() * flag(center, True), spread if flag(rescale, True) else 1.0

    return _shifted(site, x, state)


@function("poly")
def _poly(site: Site, x: Value, degree: Value | None = None, raw: Value | None = None) -> Value:
    order = 1 if degree is None else degree.whole(1, HIGHEST_DEGREE)
    if flag(raw):
        return basis_columns(x, order, lambda numbers: numbers[:, None] ** np.arange(1, order + 1))
    learnt = site.learn(lambda: _learn_polynomials(finite_values(site, x), order))
    return basis_columns(x, order, lambda numbers: _polynomials(numbers, learnt))


def _learn_polynomials(seen: Observations, degree: int) -> dict[str, Any]:
    """The recurrence b[k+1] p[k+1] = (x - a[k]) p[k] - b[k] p[k-1] of orthonormal polynomials."""
    if len(np.unique(seen.numbers)) <= degree:
        raise HazregError("the degree must be less than the number of distinct values.")
    center = seen.mean()
    x, a, b = seen.numbers - center, [], [np.sqrt(seen.size)]
    previous, current = np.zeros_like(x), np.full_like(x, 1 / b[0])
    for _ in range(degree):
        a.append(seen.total(x * current**2))
        following = (x - a[-1]) * current - b[-1] * previous
        b.append(np.sqrt(seen.total(following**2)))
        previous, current = current, following / b[-1]
    return {"center": float(center), "a": tuple(map(float, a)), "b": tuple(map(float, b))}


def _polynomials(numbers: FloatArray, learnt: dict[str, Any]) -> FloatArray:
    x, a, b = numbers - learnt["center"], learnt["a"], learnt["b"]
    columns = np.empty((len(x), len(a)), order="F")
    previous, current = np.zeros_like(x), np.full_like(x, 1 / b[0])
    for k in range(len(a)):
        previous, current = current, ((x - a[k]) * current - b[k] * previous) / b[k + 1]
        columns[:, k] = current
    return columns

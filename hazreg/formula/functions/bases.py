"""Centring, scaling, polynomials and splines. Each learns from the finite values of its input."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...arrays import FloatArray
from ...errors import HazregError
from .. import limits
from ..patsy_link import cubic_regression_spline
from ..values import Value, flag, matrix
from .registry import Site, function
from .summaries import quantiles, variance

_HIGHEST_DEGREE = 25


def _column(x: Value) -> FloatArray:
    if not x.per_row:
        raise HazregError(f"{x.name} is not a column.")
    return x.numbers()


def _finite(x: Value) -> FloatArray:
    numbers = _column(x)
    if not (finite := np.isfinite(numbers)).any():
        raise HazregError(f"{x.name} has no finite values.")
    return numbers[finite]


def _columns(x: Value, width: int, basis: Callable[[FloatArray], FloatArray]) -> Value:
    """`basis` at the finite values of `x`. Infinite ones are `undefined`."""
    numbers = _column(x)
    if width < 1:
        raise HazregError("it would have no columns.")
    limits.enforce(width, limits.BASIS, "columns in one spline")
    limits.enforce_design(len(numbers), width)
    if (finite := np.isfinite(numbers)).all():
        return matrix(basis(numbers))
    columns = np.full((len(numbers), width), np.nan)
    columns[finite] = basis(numbers[finite])
    result = matrix(columns)
    result.undefined = ~finite & ~x.missing()
    return result


def _shifted(site: Site, x: Value, state: Callable[[FloatArray], tuple[float, float]]) -> Value:
    def learn() -> dict[str, Any]:
        center, scale = state(_finite(x))
        if not 0 < abs(scale) < np.inf:
            raise HazregError(f"{x.name} does not vary, so cannot be scaled.")
        return {"center": float(center), "scale": float(scale)}

    learnt = site.learn(learn)
    return Value("number", (x.numbers() - learnt["center"]) / learnt["scale"])


@function("scale")
def _scale(site: Site, x: Value, center: Value | None = None, scale: Value | None = None) -> Value:
    def state(numbers: FloatArray) -> tuple[float, float]:
        if center is not None and center.kind == "number":
            middle = center.scalar()
        else:
            middle = _mean(numbers) if flag(center, True) else 0.0
        if scale is not None and scale.kind == "number":
            return middle, scale.scalar()
        squares = np.sum((numbers - middle) ** 2) / max(len(numbers) - 1, 1)
        return middle, np.sqrt(squares) if flag(scale, True) else 1.0

    return _shifted(site, x, state)


def _mean(numbers: FloatArray) -> float:
    """Exact for a constant column, whose rounding error would otherwise be scaled up to 1."""
    return float(np.clip(numbers.mean(), numbers.min(), numbers.max()))


@function("center")
def _center(site: Site, x: Value) -> Value:
    return _shifted(site, x, lambda numbers: (_mean(numbers), 1.0))


@function("standardize")
def _standardize(
    site: Site,
    x: Value,
    center: Value | None = None,
    rescale: Value | None = None,
    ddof: Value | None = None,
) -> Value:
    def state(numbers: FloatArray) -> tuple[float, float]:
        spread = np.sqrt(
            variance(numbers - _mean(numbers), 0 if ddof is None else ddof.whole(0, 1))
        )
        return _mean(numbers) * flag(center, True), spread if flag(rescale, True) else 1.0

    return _shifted(site, x, state)


@function("poly")
def _poly(site: Site, x: Value, degree: Value | None = None, raw: Value | None = None) -> Value:
    order = 1 if degree is None else degree.whole(1, _HIGHEST_DEGREE)
    if flag(raw):
        return _columns(x, order, lambda numbers: numbers[:, None] ** np.arange(1, order + 1))
    learnt = site.learn(lambda: _learn_polynomials(_finite(x), order))
    return _columns(x, order, lambda numbers: _polynomials(numbers, learnt))


def _learn_polynomials(numbers: FloatArray, degree: int) -> dict[str, Any]:
    """The recurrence b[k+1] p[k+1] = (x - a[k]) p[k] - b[k] p[k-1] of orthonormal polynomials."""
    if len(np.unique(numbers)) <= degree:
        raise HazregError("the degree must be less than the number of distinct values.")
    center = numbers.mean()
    x, a, b = numbers - center, [], [np.sqrt(len(numbers))]
    previous, current = np.zeros_like(x), np.full_like(x, 1 / b[0])
    for _ in range(degree):
        a.append(np.sum(x * current**2))
        following = (x - a[-1]) * current - b[-1] * previous
        b.append(np.linalg.norm(following))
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


def _learn_knots(
    x: Value, df: Value | None, knots: Value | None, bounds: list[float | None], fixed: int
) -> dict[str, Any]:
    """Inner knots and boundaries. `fixed` is the number of columns without any inner knot."""
    numbers = _finite(x)
    low = float(numbers.min()) if bounds[0] is None else bounds[0]
    high = float(numbers.max()) if bounds[1] is None else bounds[1]
    inside = numbers[(numbers >= low) & (numbers <= high)]
    if not (low < high and np.isfinite(high - low) and len(inside)):
        raise HazregError(f"{x.name} must vary between the boundary knots.")
    if knots is not None:
        inner = np.sort(knots.vector())
        if df is not None and df.scalar() != len(inner) + fixed:
            raise HazregError(f"these knots give df = {len(inner) + fixed}. Give df or knots.")
    else:
        count = 0 if df is None else df.whole(fixed, limits.BASIS) - fixed
        inner = quantiles(inside, np.linspace(0, 1, count + 2)[1:-1])
        if count and (inner[-1] == low or inner[0] == high):
            raise HazregError(f"{x.name} has too many ties to place the knots. Give knots.")
        # As in R, a quantile on a boundary moves an eighth of the way to the next knot.
        if count and inner[0] == low:
            inner[inner == low] += (inner[inner > low].min() - low) / 8
        if count and inner[-1] == high:
            inner[inner == high] -= (high - inner[inner < high].max()) / 8
    if not ((inner > low) & (inner < high)).all():
        raise HazregError(f"the knots must lie between the boundary knots, {low:g} and {high:g}.")
    return {"knots": tuple(inner.tolist()), "boundary": (low, high)}


def _bounds(both: Value | None, low: Value | None, high: Value | None) -> list[float | None]:
    if both is None:
        return [None if bound is None else bound.scalar() for bound in (low, high)]
    if len(both.vector()) != 2 or low is not None or high is not None:
        raise HazregError("Boundary.knots must be two numbers, and replaces the other bounds.")
    return np.sort(both.vector()).tolist()


def _b_splines(learnt: dict[str, Any], degree: int, intercept: bool) -> Any:
    """All the B-splines as one vector-valued spline, which continues its end pieces."""
    from scipy.interpolate import BSpline

    limits.enforce(len(learnt["knots"]), limits.BASIS, "knots")
    low, high = learnt["boundary"]
    knots = np.r_[[low] * (degree + 1), learnt["knots"], [high] * (degree + 1)]
    return BSpline(knots, np.eye(len(knots) - degree - 1)[:, 1 - intercept :], degree)


def _linear_beyond(spline: Any, low: float, high: float, numbers: FloatArray) -> FloatArray:
    nearest = np.clip(numbers, low, high)
    columns = spline(nearest)
    if (beyond := nearest != numbers).any():
        columns[beyond] += (numbers - nearest)[beyond, None] * spline(nearest[beyond], 1)
    return columns


def _null_space(constraints: FloatArray) -> FloatArray:
    """From Householder's QR, which makes the columns those of R."""
    return np.linalg.qr(constraints.T + 0.0, mode="complete").Q[:, len(constraints) :]


@function("bs")
def _bs(
    site: Site,
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    degree: Value | None = None,
    intercept: Value | None = None,
    boundary_knots: Value | None = None,
    include_intercept: Value | None = None,
    lower_bound: Value | None = None,
    upper_bound: Value | None = None,
) -> Value:
    order = 3 if degree is None else degree.whole(0, _HIGHEST_DEGREE)
    full = flag(intercept) or flag(include_intercept)
    bounds = _bounds(boundary_knots, lower_bound, upper_bound)
    spline = _b_splines(
        site.learn(lambda: _learn_knots(x, df, knots, bounds, order + full)), order, full
    )
    return _columns(x, spline.c.shape[1], spline)


@function("ns")
def _ns(
    site: Site,
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    intercept: Value | None = None,
    boundary_knots: Value | None = None,
) -> Value:
    full, bounds = flag(intercept), _bounds(boundary_knots, None, None)
    learnt = site.learn(lambda: _learn_knots(x, df, knots, bounds, 1 + full))
    cubic, (low, high) = _b_splines(learnt, 3, full), learnt["boundary"]
    natural = type(cubic)(cubic.t, cubic.c @ _null_space(cubic([low, high], 2)), 3)
    return _columns(x, natural.c.shape[1], lambda v: _linear_beyond(natural, low, high, v))


@function("cr")
def _cr(
    site: Site,
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    lower_bound: Value | None = None,
    upper_bound: Value | None = None,
    constraints: Value | None = None,
) -> Value:
    """patsy's natural cubic spline, whose coefficients are its values at the knots."""
    centered = constraints is not None
    if constraints is not None and constraints.word() != "center":
        raise HazregError("constraints can only be 'center'.")
    if df is None and knots is None:
        raise HazregError("it needs df or knots.")

    def basis(learnt: dict[str, Any], numbers: FloatArray) -> FloatArray:
        low, high = learnt["boundary"]
        places = (np.r_[low, learnt["knots"], high] - low) / (high - low)
        limits.enforce(len(places), limits.BASIS, "knots")
        if not (np.diff(places) > 0).all():
            raise HazregError("the knots must all differ.")
        return cubic_regression_spline((numbers - low) / (high - low), places, learnt.get("means"))

    def learn() -> dict[str, Any]:
        distinct = Value("number", np.unique(_finite(x)), name=x.name)
        bounds = _bounds(None, lower_bound, upper_bound)
        learnt = _learn_knots(distinct, df, knots, bounds, 2 - centered)
        if centered:
            learnt["means"] = tuple(basis(learnt, _finite(x)).mean(axis=0).tolist())
        return learnt

    learnt = site.learn(learn)
    return _columns(x, len(learnt["knots"]) + 2 - centered, lambda numbers: basis(learnt, numbers))

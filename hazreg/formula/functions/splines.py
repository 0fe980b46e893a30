"""Spline bases. Each learns its knots from the finite values of its input."""

import math
from functools import partial
from typing import Any

import numpy as np
import patsy

from ...core.arrays import FloatArray
from ...core.errors import HazregError
from .. import limits
from ..values import Value, flag
from .bases import HIGHEST_DEGREE, basis_columns, finite_values, in_blocks
from .observations import Observations
from .registry import Site, function


def _learn_knots(
    name: str,
    seen: Observations,
    df: Value | None,
    knots: Value | None,
    bounds: list[float | None],
    fixed: int,
) -> dict[str, Any]:
    """Inner knots and boundaries. `fixed` is the number of columns without any inner knot."""
    numbers = seen.numbers
    low = float(numbers.min()) if bounds[0] is None else bounds[0]
    high = float(numbers.max()) if bounds[1] is None else bounds[1]
    inside = seen.where((numbers >= low) & (numbers <= high))
    if not (low < high and np.isfinite(high - low) and inside.size):
        raise HazregError(f"{name} must vary between the boundary knots.")
    if knots is not None:
        inner = np.sort(knots.vector())
        if df is not None and df.scalar() != len(inner) + fixed:
            raise HazregError(f"these knots give df = {len(inner) + fixed}. Give df or knots.")
    else:
        count = 0 if df is None else df.whole(fixed, limits.BASIS) - fixed
        inner = inside.quantiles(np.linspace(0, 1, count + 2)[1:-1])
        if count and (inner[-1] == low or inner[0] == high):
            raise HazregError(f"{name} has too many ties to place the knots. Give knots.")
        # As in R, a quantile on a boundary moves an eighth of the way to the next knot.
        if count and inner[0] == low:
            inner[inner == low] += (inner[inner > low].min() - low) / 8
        if count and inner[-1] == high:
            inner[inner == high] -= (high - inner[inner < high].max()) / 8
    if not ((inner > low) & (inner < high)).all():
        raise HazregError(f"the knots must lie between the boundary knots, {low:g} and {high:g}.")
    return {"knots": tuple(inner.tolist()), "boundary": (low, high)}


def spline_bounds(both: Value | None, low: Value | None, high: Value | None) -> list[float | None]:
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


def linear_beyond(spline: Any, low: float, high: float, numbers: FloatArray) -> FloatArray:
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
    order = 3 if degree is None else degree.whole(0, HIGHEST_DEGREE)
    full = flag(intercept) or flag(include_intercept)
    bounds = spline_bounds(boundary_knots, lower_bound, upper_bound)
    learnt = site.learn(
        lambda: _learn_knots(x.name, finite_values(site, x), df, knots, bounds, order + full)
    )
    spline = _b_splines(learnt, order, full)
    return basis_columns(x, spline.c.shape[1], spline)


@function("ns")
def _ns(
    site: Site,
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    intercept: Value | None = None,
    boundary_knots: Value | None = None,
) -> Value:
    from scipy.interpolate import PPoly

    full, bounds = flag(intercept), spline_bounds(boundary_knots, None, None)
    learnt = site.learn(
        lambda: _learn_knots(x.name, finite_values(site, x), df, knots, bounds, 1 + full)
    )
    low, high = learnt["boundary"]

    def scaled(numbers: FloatArray) -> FloatArray:
        return (numbers - low) / (high - low)

    cubic = _b_splines({"knots": scaled(np.array(learnt["knots"])), "boundary": (0, 1)}, 3, full)
    # No column is sparse, so Taylor's polynomials at the knots are quicker than B-splines.
    breaks = np.unique(cubic.t)
    taylor = np.stack([cubic(breaks[:-1], k) / math.factorial(k) for k in (3, 2, 1, 0)])
    natural = PPoly(taylor @ _null_space(cubic([0, 1], 2)), breaks)
    return basis_columns(x, natural.c.shape[-1], lambda v: linear_beyond(natural, 0, 1, scaled(v)))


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
        if len(places) < 3:
            raise HazregError("it needs a knot between the bounds. Ask for a larger df.")
        settings = {"knots": places[1:-1], "constraints": learnt.get("means")}
        return patsy.cr((numbers - low) / (high - low), lower_bound=0, upper_bound=1, **settings)

    def learn() -> dict[str, Any]:
        seen, bounds = finite_values(site, x), spline_bounds(None, lower_bound, upper_bound)
        distinct = Observations(np.unique(seen.numbers))
        learnt = _learn_knots(x.name, distinct, df, knots, bounds, 2 - centered)
        if centered:
            columns = in_blocks(partial(basis, learnt), len(learnt["knots"]) + 2, seen.numbers)
            means = np.average(columns, axis=0, weights=seen.counts)
            learnt["means"] = tuple(means.tolist())
        return learnt

    learnt = site.learn(learn)
    return basis_columns(x, len(learnt["knots"]) + 2 - centered, partial(basis, learnt))

"""Terms that a model fits in a way of their own: with a penalty, or as a function of time.

Each records its settings with what the design learns, and `penalties` reads them from there.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ...core.errors import HazregError
from .. import limits
from ..values import Value, aligned, as_factor, flag
from .bases import HIGHEST_DEGREE, basis_columns, finite_values
from .registry import Site, function, refuse_keywords
from .splines import linear_beyond, spline_bounds


def _setting(theta: Value | None, df: Value | None, method: Value | None, *usual: str) -> str:
    """How the penalty's weight is chosen: "fixed", "df", "aic", or the first of the `usual`."""
    implied = "fixed" if theta is not None else usual[0] if df is None else "df"
    implied = "aic" if implied == "df" and df is not None and df.scalar() == 0 else implied
    chosen = implied if method is None else method.word()
    if chosen not in (*usual, "aic", "df", "fixed"):
        known = ", ".join(dict.fromkeys((*usual, "aic", "df", "fixed")))
        raise HazregError(f"method must be one of {known}, not {chosen!r}.")
    if (chosen == "fixed") != (theta is not None):
        raise HazregError('theta goes with method = "fixed", and with no other.')
    return chosen


def _between(name: str, value: float, low: float, high: float) -> float:
    if not low < value < high:
        raise HazregError(f"{name} must be above {low:g} and below {high:g}, not {value:g}.")
    return value


@function("pspline")
def _pspline(
    site: Site,
    x: Value,
    df: Value | None = None,
    theta: Value | None = None,
    nterm: Value | None = None,
    degree: Value | None = None,
    eps: Value | None = None,
    method: Value | None = None,
    boundary_knots: Value | None = None,
    intercept: Value | None = None,
    penalty: Value | None = None,
) -> Value:
    """B-splines on equally spaced knots (Eilers and Marx, 1996). The search needs no `eps`."""
    from scipy.interpolate import BSpline

    order = 3 if degree is None else degree.whole(1, HIGHEST_DEGREE)
    setting, wanted = _setting(theta, df, method, "df"), 4.0 if df is None else df.scalar()
    intervals = nterm.scalar() if nterm else 15 if setting == "aic" else 2.5 * wanted
    pieces = round(min(max(intervals, -1e9), 1e9))
    first = 1 - flag(intercept)

    def learn() -> dict[str, Any]:
        seen, (low, high) = finite_values(site, x), spline_bounds(boundary_knots, None, None)
        low = float(seen.numbers.min()) if low is None else low
        high = float(seen.numbers.max()) if high is None else high
        if not low < high:
            raise HazregError(f"{x.name} must vary between the boundary knots.")
        learnt: dict[str, Any] = {"boundary": (low, high), "method": setting, "first": first}
        if not flag(penalty, True) or (theta is not None and theta.scalar() == 0):
            learnt |= {"method": "fixed", "theta": 0.0}
        elif theta is not None:
            learnt["theta"] = _between("theta", theta.scalar(), 0, 1)
        elif setting == "df":
            learnt["df"] = _between("df", wanted, 1, max(pieces + order - 1, 3))
        _between("nterm", pieces, 2, limits.BASIS)
        return learnt | {"spacing": (high - low) / pieces}

    learnt = site.learn(learn)
    (low, high), count = learnt["boundary"], pieces + order
    knots = low + learnt["spacing"] * np.arange(-order, count + 1)
    spline = BSpline(knots, np.eye(count)[:, first:], order)
    columns = basis_columns(x, count - first, lambda v: linear_beyond(spline, low, high, v))
    numbers = range(1 + 2 * first, count + 1 + first)
    return replace(columns, labels=tuple(map(str, numbers)), stem=f"ps({x.name})")


@function("ridge")
def _ridge(
    site: Site,
    *values: Value,
    theta: Value | None = None,
    df: Value | None = None,
    eps: Value | None = None,
    scale: Value | None = None,
) -> Value:
    refuse_keywords(site)
    columns = []
    for value in values:
        if value.kind != "matrix":
            columns.append(replace(value, data=value.numbers()))
        else:
            parts = zip(value.data.T, value.labels, strict=True)
            columns += [Value("number", part, name=value.name + label) for part, label in parts]
    aligned(*columns)

    def learn() -> dict[str, Any]:
        variances = [finite_values(site, column).variance() for column in columns]
        scales = [float(v) if v > 0 and flag(scale, True) else 1.0 for v in variances]
        if theta is not None and df is not None:
            raise HazregError("give theta or df, not both.")
        if theta is not None:
            weight = theta.scalar() and _between("theta", theta.scalar(), 0, np.inf)
            return {"scales": tuple(scales), "method": "fixed", "theta": weight}
        wanted = len(columns) / 2 if df is None else _between("df", df.scalar(), 0, len(columns))
        return {"scales": tuple(scales), "method": "df", "df": wanted}

    site.learn(learn)
    labels = tuple(f"({column.name})" for column in columns)
    return Value("matrix", np.column_stack([c.data for c in columns]), labels=labels, stem="ridge")


def _frailty_of(family: str) -> Any:
    def frailty(
        site: Site,
        x: Value,
        sparse: Value | None = None,
        theta: Value | None = None,
        df: Value | None = None,
        eps: Value | None = None,
        method: Value | None = None,
    ) -> Value:
        """No dummy columns are ever made, and nothing is approximated, so `sparse` is ignored."""
        if theta is not None and df is not None:
            raise HazregError("give theta or df, not both.")
        setting = _setting(theta, df, method, "em" if family == "gamma" else "reml")
        learnt: dict[str, Any] = {"distribution": family, "method": setting}
        if theta is not None:
            learnt["theta"] = _between("theta", theta.scalar(), 0, np.inf)
        elif setting == "df":
            if df is None:
                raise HazregError('method = "df" needs df.')
            learnt["df"] = _between("df", df.scalar(), 0, np.inf)
        site.learn(lambda: learnt)
        return as_factor(x)

    return function(f"frailty.{family}")(frailty)


_FRAILTIES = {family: _frailty_of(family) for family in ("gamma", "gaussian")}


@function("frailty")
def _frailty(
    site: Site,
    x: Value,
    distribution: Value | None = None,
    sparse: Value | None = None,
    theta: Value | None = None,
    df: Value | None = None,
    eps: Value | None = None,
    method: Value | None = None,
) -> Value:
    word = "gamma" if distribution is None else distribution.word()
    families = [family for family in _FRAILTIES if family.startswith(word)]
    if len(families) != 1:
        raise HazregError(f'distribution must be "gamma" or "gaussian", not {word!r}.')
    return _FRAILTIES[families[0]](site, x, sparse, theta, df, eps, method)


@function("tt")
def _tt(site: Site, x: Value) -> Value:
    """The design holds the covariate as it is, and the model transforms it at each event time."""
    return x

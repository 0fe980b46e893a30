"""Hazards that are exp(cubic) on each piece: values, integrals, inverses and areas.

A piece is its four coefficients in the time since its break. `pieces` is [subject, piece, power],
and breaks and arguments have one row for all subjects or a row for each. Linear pieces have closed
forms. Cubic ones, and the area under a survival curve, use Gauss-Legendre on panels so short that
the integrand's logarithm moves by at most about 2, where eight nodes are exact to rounding error.
"""

import math

import numpy as np

from ..core.arrays import FloatArray
from ..numerics.compiled import helper_with, kernel

_inner = helper_with()
_nodes, _weights = np.polynomial.legendre.leggauss(8)
_RULE = tuple(zip(((_nodes + 1) / 2).tolist(), (_weights / 2).tolist(), strict=True))
_MAX_PANELS = 1024.0
_NEGLIGIBLE = 40.0  # exp(-40) is below rounding error.


@_inner
def _log_hazard(c: FloatArray, u: float) -> float:
    return c[0] + u * (c[1] + u * (c[2] + u * c[3]))


@_inner
def _steepness(c: FloatArray, end: float) -> float:
    """A bound on the slope of the log-hazard up to `end`."""
    return abs(c[1]) + end * (2 * abs(c[2]) + 3 * end * abs(c[3]))


@_inner
def _integral(c: FloatArray, start: float, end: float, most_panels: float) -> float:
    width = end - start
    if width <= 0:
        return 0.0
    if c[2] == 0 and c[3] == 0:
        change = abs(c[1]) * width
        peak = math.exp(c[0] + c[1] * (end if c[1] > 0 else start))
        return peak * (width if change < 1e-17 else -math.expm1(-change) / abs(c[1]))
    panels = 1 + int(min(1.5 * _steepness(c, end) * width, most_panels))
    total = 0.0
    for panel in range(panels):
        for node, weight in _RULE:
            total += weight * math.exp(_log_hazard(c, start + (panel + node) * width / panels))
    return total * width / panels


@_inner
def _inverse(c: FloatArray, target: float, width: float) -> float:
    """The time within a piece by which its hazard has accumulated to `target`."""
    if c[2] == 0 and c[3] == 0:
        if c[1] == 0:
            return math.exp(math.log(target) - c[0])
        log_ratio = math.log(target * abs(c[1])) - c[0]
        if log_ratio > _NEGLIGIBLE:
            return min(log_ratio / abs(c[1]), width)
        return min(math.log1p(max(math.copysign(math.exp(log_ratio), c[1]), -1.0)) / c[1], width)
    low, high, reached, u = 0.0, width, 0.0, width / 2
    for _ in range(200):
        excess = reached + _integral(c, low, u, _MAX_PANELS) - target
        if abs(excess) <= 1e-14 * target or high - low <= 1e-15 * high:
            break
        if excess < 0:
            low, reached = u, excess + target
        else:
            high = u
        # Newton's step on the log scale, where an exponential is straight.
        total = excess + target
        u -= math.log(total / target) * total / math.exp(_log_hazard(c, u))
        if not low < u < high:
            u = (low + high) / 2
    return u


@_inner
def _is_panel(c: FloatArray, start: float, step: float, longest: float) -> bool:
    """Whether a step is short and holds little hazard, or is of any length and holds none."""
    end = start + step
    if step <= longest:
        return _integral(c, start, end, 1.0) <= 2
    bulge = (2 * abs(c[2]) + 6 * end * abs(c[3])) * step * step / 8
    peak = max(_log_hazard(c, start), _log_hazard(c, end)) + bulge
    return peak + math.log(step) < -_NEGLIGIBLE


@_inner
def _area(c: FloatArray, width: float) -> float:
    """The area, from a piece's break, under a survival curve that is 1 there."""
    if width == 0:  # The rate may be infinite.
        return 0.0
    if c[1] == 0 and c[2] == 0 and c[3] == 0:
        rate = math.exp(c[0])
        return width if rate == 0 or rate * width < 1e-17 else -math.expm1(-rate * width) / rate
    start = total = cumulative = 0.0
    longest, step = max(1 / _steepness(c, width), width / _MAX_PANELS), width
    for _ in range(int(4 * _MAX_PANELS)):  # Each step is a panel, or uses up a unit of hazard.
        if start >= width or not cumulative < _NEGLIGIBLE:
            break
        step = min(4 * step, width - start)
        while not _is_panel(c, start, step, longest) and start + step / 2 > start:
            step = max(step / 2, longest) if step > longest else step / 2
        for node, weight in _RULE:
            gone = cumulative + _integral(c, start, start + node * step, 1.0)
            total += weight * step * math.exp(-gone)
        cumulative += _integral(c, start, start + step, 1.0)
        start = width if step >= width - start else start + step
    return total


@_inner
def _cumulate(breaks: FloatArray, pieces: FloatArray, at_breaks: FloatArray) -> None:
    at_breaks[0] = 0.0
    for r in range(len(breaks) - 1):
        width = breaks[r + 1] - breaks[r]
        at_breaks[r + 1] = at_breaks[r] + _integral(pieces[r], 0.0, width, _MAX_PANELS)


@_inner
def _last_not_above(ascending: FloatArray, value: float) -> int:
    r = 0
    while r + 1 < len(ascending) and ascending[r + 1] <= value:
        r += 1
    return r


@kernel
def hazard(all_breaks: FloatArray, pieces: FloatArray, times: FloatArray, out: FloatArray) -> None:
    for i in range(len(out)):
        breaks = all_breaks[i if len(all_breaks) > 1 else 0]
        for j, time in enumerate(times[i % len(times)]):
            r = _last_not_above(breaks, time)
            out[i, j] = math.exp(_log_hazard(pieces[i, r], time - breaks[r]))


@kernel
def cumhaz(all_breaks: FloatArray, pieces: FloatArray, times: FloatArray, out: FloatArray) -> None:
    at_breaks = np.empty(pieces.shape[1])
    for i in range(len(out)):
        breaks = all_breaks[i if len(all_breaks) > 1 else 0]
        _cumulate(breaks, pieces[i], at_breaks)
        for j, time in enumerate(times[i % len(times)]):
            r = _last_not_above(breaks, time)
            out[i, j] = at_breaks[r] + _integral(pieces[i, r], 0.0, time - breaks[r], _MAX_PANELS)


@kernel
def time_to_cumhaz(
    all_breaks: FloatArray, pieces: FloatArray, targets: FloatArray, out: FloatArray
) -> None:
    at_breaks = np.empty(pieces.shape[1])
    for i in range(len(out)):
        breaks = all_breaks[i if len(all_breaks) > 1 else 0]
        _cumulate(breaks, pieces[i], at_breaks)
        for j, target in enumerate(targets[i % len(targets)]):
            r = _last_not_above(at_breaks, target) if target > 0 else 0
            width = breaks[r + 1] - breaks[r] if r + 1 < len(breaks) else np.inf
            rest = target - at_breaks[r]
            time = breaks[r] + (0.0 if rest == 0 else _inverse(pieces[i, r], rest, width))
            out[i, j] = time if time < np.inf else np.nan


@kernel
def area(all_breaks: FloatArray, pieces: FloatArray, horizons: FloatArray, out: FloatArray) -> None:
    at_breaks, areas = np.empty(pieces.shape[1]), np.empty(pieces.shape[1])
    for i in range(len(out)):
        breaks = all_breaks[i if len(all_breaks) > 1 else 0]
        _cumulate(breaks, pieces[i], at_breaks)
        known, areas[0] = 0, 0.0
        for j, horizon in enumerate(horizons[i % len(horizons)]):
            r = _last_not_above(breaks, horizon)
            while known < r:
                whole = _area(pieces[i, known], breaks[known + 1] - breaks[known])
                areas[known + 1] = areas[known] + math.exp(-at_breaks[known]) * whole
                known += 1
            alive = math.exp(-at_breaks[r])
            out[i, j] = areas[r] + (
                alive * _area(pieces[i, r], horizon - breaks[r]) if alive else 0.0
            )

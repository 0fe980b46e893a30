"""Refusing a covariate that was computed from others: imputed apart, its effect would shrink.

Two kinds of exact relation are sought in the rows that have the values. In one, a column only
rises or only falls with another, or turns once, as a logarithm, a grouping or a flag for values
outside a range does. In the other it is a + b u + c v + d u v to within rounding, where it, u and
v may be on the log scale. That covers squares, products, sums, ratios and powers.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import gammaln

from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError
from ...formula.values import Value, as_factor, drop_unused

_SAMPLE = 1000
"""A relation is sought in this many rows, and then confirmed in all."""
_FEW = 10
"""A column with no more values than this holds codes or counts, which were not rounded."""
_MIN_POINTS = 20
"""The distinct points that must lie on a curve or a surface."""
_MIN_EVIDENCE = 100.0
"""Minus the log of a pattern's chance under independence. It is large because correlated
measurements fall into order far more easily: two equal groups need 150 rows."""
_LOGGED = ((0, 0, 0), (0, 0, 1), (0, 1, 1), (1, 1, 1))
"""The scales of the derived column, u and v."""


class _Column(NamedTuple):
    name: str
    values: FloatArray
    error: FloatArray
    """The most by which rounding has moved each value."""

    def take(self, rows: IntArray) -> "_Column":
        return _Column(self.name, self.values[rows], self.error[rows])

    def logged(self) -> "_Column":
        size = np.where(self.values == 0, np.nan, np.abs(self.values))
        return _Column(self.name, np.log(size), self.error / size)


def refuse_derived(covariates: Sequence[Value], drawn: Collection[str], unit: IntArray) -> None:
    """Raises if one of those to be `drawn` is a function of one or two other `covariates`.

    Rows of one `unit` that repeat the same values count once.
    """
    for name, sources in _relations(covariates, drawn, unit):
        raise HazregError(
            f"{name} has an exact relation with {' and '.join(sources)} in the rows that have "
            "them, apart from rounding. Imputing them separately would break it and bias their "
            "effects. If one was computed from the rest, write that term in the formula in place "
            "of its column, as in I(age^2), log(x), x:z or cut(age, c(0, 65, Inf)). If they are "
            "separate measurements, one adds nothing to the rest: fill in what the relation "
            "gives, and move one from the formula to auxiliary."
        )


def _relations(
    covariates: Sequence[Value], drawn: Collection[str], unit: IntArray
) -> Iterator[tuple[str, list[str]]]:
    if not any(value.name in drawn for value in covariates):
        return
    columns = [column for value in covariates for column in _numbers(value)]
    # A derived column lacks whatever its sources lack, and is usually written after them.
    targets = [value for value in reversed(covariates) if value.name in drawn]
    for target in sorted(targets, key=lambda value: -value.missing().sum()):
        others = [column for column in columns if column.name != target.name]
        known = np.flatnonzero(~target.missing())
        sample = known[:: 1 + len(known) // _SAMPLE]
        stages = [sample, known][: 1 + (len(sample) < len(known))]
        for x in others:
            if all(_in_step(target, x.values, rows, unit) for rows in stages):
                yield target.name, [x.name]
        own = [column for column in columns if column.name == target.name]
        if len(own) != 1 or not others:
            continue
        sampled = [column.take(sample) for column in (*own, *others)]
        scales = [
            np.stack([c.values for c in sampled]),
            np.stack([c.logged().values for c in sampled]),
        ]
        for logs in _LOGGED:
            y, u, v = (scales[log] for log in logs)
            pairs = _close_pairs(y[0], u[1:], v[1:], symmetric=logs[1] == logs[2])
            for first, second in sorted(pairs, key=lambda pair: pair[0] != pair[1]):
                three = own[0], others[first], others[second]
                if all(_on_surface([c.take(r) for c in three], logs, unit[r]) for r in stages):
                    yield target.name, list(dict.fromkeys(c.name for c in three[1:]))


def _numbers(value: Value) -> list[_Column]:
    """A number itself, or the indicators of a factor's levels."""
    absent = value.missing()
    if not value.labelled:
        x = np.where(absent, np.nan, value.data.astype(float))
        return [_Column(value.name, x, _rounding(x))]
    factor = drop_unused(as_factor(value))
    count = len(factor.labels)
    levels = range(count == 2, count if count <= _FEW else 0)
    indicators = (np.where(absent, np.nan, factor.data == level) for level in levels)
    return [_Column(value.name, x, np.zeros(len(x))) for x in indicators]


def _rounding(x: FloatArray) -> FloatArray:
    """Half a unit of the last decimal or significant digit shown. At most 6 digits are trusted."""
    seen = pd.unique(x[np.isfinite(x) & (x != 0)])[:_SAMPLE]
    if len(seen) <= _FEW:
        return np.zeros(len(x))

    def leading(values: FloatArray) -> FloatArray:
        return 10 ** np.floor(np.log10(np.maximum(np.abs(values), 1e-300)))

    def last_place(values: FloatArray, otherwise: float) -> float:
        steps = 10.0 ** -np.arange(7)[:, None]
        # The slack is that of single precision.
        whole = np.abs(np.round(values / steps) * steps - values) <= 1e-7 * np.abs(values)
        return max(steps[whole.all(axis=1), 0], default=otherwise)

    digit = max(last_place(seen / leading(seen), 0), 1e-5)
    return np.maximum(last_place(seen, 0), digit * leading(x)) / 2


def _in_step(target: Value, x: FloatArray, rows: IntArray, unit: IntArray) -> bool:
    """Whether the target changes direction at most once as x rises. Levels take any order."""
    rows = rows[~np.isnan(x[rows])]
    if len(rows) < _MIN_POINTS:
        return False
    x, y = x[rows], target.data[rows]
    if target.labelled:
        level = pd.factorize(y)[0]
        y = (np.bincount(level, x) / np.bincount(level)).argsort().argsort()[level]
    y = y.astype(float)
    many = len(pd.unique(x)) >= _MIN_POINTS  # Over a few values, one turn fits almost anything.
    if not any(_one_peak(x, each, may_fall=many) for each in (y, -y)):
        return False
    x, y, _ = np.unique(np.stack([x, y, unit[rows]]), axis=1)
    # A heap, such as a dose of 0, was not made by rounding. If y varies there it shows nothing.
    values, counts = np.unique(x, return_counts=True)
    if many and np.ptp(y[heap := x == values[counts.argmax()]]):
        x, y = x[~heap], y[~heap]
    total = _log_orders(y)
    left_open = _log_orders(x, y) - _log_orders(x)
    # If x was rounded afterwards, one of its many values can have several values of y.
    allowed = total / 2 if many else 1e-6
    return left_open <= allowed and total - left_open >= _MIN_EVIDENCE


def _one_peak(x: FloatArray, y: FloatArray, may_fall: bool) -> bool:
    """Whether y rises with x up to its peak and falls after it, for some order of tied x."""
    peak = np.median(x[y == y.max()]) if may_fall else np.inf
    y = y[np.lexsort((np.where(x <= peak, y, -y), x))]
    steps, top = np.diff(y), y.argmax() if may_fall else len(y)
    return bool((steps[:top] >= 0).all() and (steps[top:] <= 0).all())


def _log_orders(*columns: FloatArray) -> float:
    """The log of the number of distinguishable orders of the rows."""
    counts = np.unique(np.stack(columns), axis=1, return_counts=True)[1]
    return float(gammaln(counts.sum() + 1) - gammaln(counts + 1).sum())


def _close_pairs(y: FloatArray, u: FloatArray, v: FloatArray, symmetric: bool) -> list[list[int]]:
    """The rows of u and v for which 1, u, v and u v explain 95% of y, each on its complete cases.

    Each of those five columns is a part from u times a part from v, so one matrix product gives an
    element of the cross-product matrices of all the pairs.
    """
    (has_y, y), (has_u, u), (has_v, v) = map(_centred, (y[None, :], u, v))
    left = [has_u * has_y, u * has_y, has_u * has_y, u * has_y, has_u * y]
    right = [has_v, has_v, v, v, has_v]
    sums = np.empty((5, 5, len(u), len(v)))
    for a, b in product(range(5), repeat=2):
        sums[a, b] = sums[b, a] if b < a else (left[a] * left[b]) @ (right[a] * right[b]).T
    unexplained = []
    for k in range(4):  # Sweeps out the intercept, and then each predictor that is not aliased.
        pivot = np.where(sums[k, k] > 1e-9, sums[k, k], np.inf)
        sums -= sums[:, k, None] * sums[k] / pivot
        unexplained.append(sums[4, 4].copy())
    close = (unexplained[-1] < 0.05 * unexplained[0]) & (unexplained[0] > 1e-9)
    return np.argwhere(np.triu(close) if symmetric else close).tolist()


def _centred(x: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Indicators of the known values, and each row with mean 0 and spread 1, and 0 if unknown."""
    known = np.isfinite(x)
    x = np.where(known, x, 0)
    x = known * (x - x.sum(axis=1, keepdims=True) / np.maximum(known.sum(axis=1, keepdims=True), 1))
    spread = np.sqrt(np.mean(x**2, axis=1, keepdims=True))
    return known.astype(float), x / np.where(spread > 0, spread, 1)


def _on_surface(three: Sequence[_Column], logs: Sequence[int], unit: IntArray) -> bool:
    """Whether the first column is bilinear in the others, to within their rounding."""
    complete = np.isfinite([c.values for c in three]).all(axis=0)
    three = [c.logged() if log else c for c, log in zip(three, logs, strict=True)]
    rows = np.flatnonzero(np.isfinite([c.values for c in three]).all(axis=0))
    if len(rows) < max(_MIN_POINTS, 0.9 * complete.sum()):  # Zeros have no logarithm.
        return False
    points = np.stack([c.values[rows] for c in three])
    spread = points.std(axis=1, keepdims=True)
    if not spread.all():
        return False
    y, u, v = (points - points.mean(axis=1, keepdims=True)) / spread
    dy, du, dv = np.stack([c.error[rows] for c in three]) / spread
    x, sd = np.column_stack([np.ones(len(y)), u, v, u * v]), np.ones(len(y))
    for _ in range(2):
        b = np.linalg.lstsq(x / sd[:, None], y / sd, rcond=1e-9)[0]
        by_u, by_v = (b[1] + b[3] * v) * du, (b[2] + b[3] * u) * dv
        moved = [dy, by_u + by_v] if three[1].name == three[2].name else [dy, by_u, by_v]
        sd = np.sqrt(np.square(moved).sum(axis=0) / 3 + 1e-12)  # Rounding errors are uniform.
    residual = y - x @ b
    if np.mean((residual / sd) ** 2) > 1.5 or np.mean(residual**2) > 0.01:
        return False
    if len(np.unique(y)) > _FEW and np.unique(points, axis=1).shape[1] >= _MIN_POINTS:
        return True
    # A few points fit by chance, unless they fit exactly and many units repeat them.
    once = np.unique(np.vstack([points, unit[rows]]), axis=1)
    repeated = once.shape[1] >= 4 * np.unique(points, axis=1).shape[1]
    return repeated and np.abs(residual).max() < 1e-5 and _log_orders(once[0]) >= _MIN_EVIDENCE

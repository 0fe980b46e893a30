"""Smooth functions of one numeric variable, or of time, tabulated on a grid.

A skewed or heavy-tailed variable is first given a nearly normal score, by the transformation
asinh((x - m) / s) that best matches its quantiles. That family runs from the logarithm to a
straight line, and has no units. Curves are then sums of cosines along the score, each smaller a
priori than the one before, as in a smoothing spline.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from ....core.arrays import FloatArray, IntArray
from ....numerics.weighting import quantile_positions
from .follow_up import FollowUp
from .model import interpolate, spread_over

_SHARES = np.array([0, *special.ndtr(np.linspace(-2.4, 2.4, 25)), 1])
_MEDIAN = 13
_ORIGINS = np.arange(1, 26, 4).repeat(6)
_WIDTHS = np.tile([3, 1, 0.3, 0.1, 0.03, 0.01], 7)
_NEARLY_AS_GOOD = 0.004
"""The correlation with normal scores that is given up to leave a variable as it is."""
_OUTER, _LEAST_INNER = 0.02, 10
_BREAKS, _DECAY = 15, 1.5
_FINE = np.linspace(0, 1, 65)


@dataclass(frozen=True)
class Distribution:
    """The distinct values of a variable in ascending order, and the share of the weight at each."""

    values: FloatArray
    shares: FloatArray

    @classmethod
    def of(cls, values: FloatArray, weights: FloatArray) -> Self:
        order = np.argsort(values)
        ordered = values[order]
        starts = np.flatnonzero(np.concatenate([[True], ordered[1:] > ordered[:-1]]))
        return cls(ordered[starts], np.add.reduceat(weights[order], starts) / weights.sum())

    def positions(self, shares: FloatArray) -> IntArray:
        return quantile_positions(self.shares, shares)

    def winsorised(self) -> Self:
        """With outliers moved in to the nearest other value, lest they set the scale for the rest.

        They are in the outer 2%, and beyond a gap that is wider than the range of what is inside.
        """
        values, gaps = self.values, np.diff(self.values)
        low, high = self.positions(np.array([_OUTER, 1 - _OUTER])).tolist()
        if high - low < _LEAST_INNER:
            return self
        below = np.flatnonzero(gaps[:low] > values[high] - values[1 : low + 1])
        above = np.flatnonzero(gaps[high:] > values[high:-1] - values[low])
        first, last = below.max(initial=-1) + 1, high + above.min(initial=len(gaps) - high)
        shares = np.add.reduceat(self.shares, np.append(0, np.arange(first + 1, last + 1)))
        return type(self)(values[first : last + 1], shares)


@dataclass(frozen=True)
class Score:
    """asinh((x - origin) / width), or that ratio itself if it is not `bent`."""

    origin: float
    width: float
    bent: bool

    @classmethod
    def nearest_normal(cls, distribution: Distribution, span: float) -> Self:
        """`span` is the range that the score has to cover."""
        at, shares = distribution.positions(_SHARES), distribution.shares
        values, ranks = distribution.values[at], np.cumsum(shares)[at] - shares[at] / 2
        middle, spread = values[_MEDIAN], (values[-2] - values[1]) / 4
        if spread == 0:
            return cls(middle, span, False)
        origins, widths = values[_ORIGINS], _WIDTHS * spread
        bent = np.arcsinh((values - origins[:, None]) / widths[:, None])
        tried = np.vstack([(values - middle) / spread, bent])
        tried -= tried.mean(axis=1, keepdims=True)
        normal = special.ndtri(np.clip(ranks, 1e-9, 1 - 1e-9))
        normal -= normal.mean()
        fits = tried @ normal / np.sqrt(np.einsum("ij,ij->i", tried, tried) * (normal @ normal))
        fits[0] += _NEARLY_AS_GOOD
        best = int(np.argmax(fits >= fits.max() - 1e-7))  # Rounding must not settle a tie.
        return (
            cls(origins[best - 1], widths[best - 1], True) if best else cls(middle, spread, False)
        )

    def __call__(self, values: FloatArray) -> FloatArray:
        ratio = (values - self.origin) / self.width
        return np.arcsinh(ratio) if self.bent else ratio

    def grid(self, lowest: float, highest: float) -> FloatArray:
        """Points from one value to the other, at equal steps of the score."""
        first, last = self(np.array([lowest, highest]))
        scores = first + (last - first) * _FINE[1:-1]
        inner = self.origin + self.width * (np.sinh(scores) if self.bent else scores)
        return np.unique(np.concatenate([[lowest], inner.clip(lowest, highest), [highest]]))


class TimeAxis(NamedTuple):
    breaks: FloatArray
    masses: FloatArray
    """The distribution of the events over the breaks. Over it, the functions below have mean 0."""
    baseline: FloatArray
    """1, the score of time, and curves."""
    shapes: FloatArray
    """How an effect can change: not at all, by a trend, and by curves."""
    start: list[float]
    """Coefficients of the baseline that follow the crude rates of events."""

    def on(self, breaks: FloatArray) -> "TimeAxis":
        """The same axis with more `breaks`."""
        masses = spread_over(breaks, self.breaks, self.masses)
        baseline, shapes = (
            interpolate(self.breaks, f, breaks) for f in (self.baseline, self.shapes)
        )
        return TimeAxis(breaks, masses, baseline, shapes, self.start)


def growth(follow_up: FollowUp) -> float:
    """By how much the bases are larger than for a small study. The cap keeps the cost linear."""
    return float(np.clip(follow_up.n_events / 300, 1, 100) ** 0.15)


def time_axis(follow_up: FollowUp) -> TimeAxis:
    """Breaks lie mostly at quantiles of the event times, and there are more for more events."""
    event = follow_up.event
    lower, upper = follow_up.lower[event], follow_up.upper[event]
    times, weights = upper, follow_up.weights[event]
    if (lower < upper).any():
        times = np.concatenate([lower + (upper - lower) * share for share in (1 / 6, 1 / 2, 5 / 6)])
        weights = np.tile(weights, 3)
    events = Distribution.of(times, weights)
    start, end = follow_up.entry.min(), follow_up.upper.max()
    score = Score.nearest_normal(events, end - start)

    fine = np.union1d(score.grid(start, end), events.values[events.positions(_SHARES[1:-1])])
    masses = spread_over(fine, events.values, events.shares)
    ranks = unit_range(np.cumsum(masses) - masses / 2)
    position = np.linspace(0, 1, round(_BREAKS * growth(follow_up)))
    breaks = np.interp(position, 0.3 * unit_range(score(fine)) + 0.7 * ranks, fine)

    # The trace of weight everywhere keeps the functions' scale finite if all events coincide.
    masses = 0.999 * spread_over(breaks, events.values, events.shares) + 0.001 / len(breaks)
    ones, z = np.ones(len(breaks)), standardised(score(breaks), masses)
    trend, clock = standardised(position, masses), standardised(unit_range(breaks), masses)
    waves = cosines(position, range(1, len(breaks) - 1), _DECAY, masses, z)
    bends = cosines(position, range(2, 1 + round(3 * growth(follow_up))), _DECAY, masses, trend)
    # The trend follows the events' ranks, which level off late. The clock itself does not.
    late = clock - (clock @ (trend * masses)) * trend
    shapes = np.vstack([ones, trend, 1.5 * late, 0.65 * bends])
    baseline = np.vstack([ones, z, waves])
    return TimeAxis(
        breaks, masses, baseline, shapes, _crude_fit(follow_up, breaks, masses, baseline)
    )


def _crude_fit(
    follow_up: FollowUp, breaks: FloatArray, masses: FloatArray, baseline: FloatArray
) -> list[float]:
    leaving = spread_over(breaks, (follow_up.lower + follow_up.upper) / 2, follow_up.weights)
    at_risk = np.cumsum(spread_over(breaks, follow_up.entry, follow_up.weights) - leaving)[:-1]
    spans = np.maximum(at_risk, 1e-3) * np.diff(breaks)
    events = masses * follow_up.n_events + 0.1
    log_rates = np.log(2 * events / (np.append(spans, 0.0) + np.append(0.0, spans)))
    weighted, ridge = baseline * events, np.diag(np.arange(len(baseline)) > 1)
    return np.linalg.solve(weighted @ baseline.T + 4 * ridge, weighted @ log_rates).tolist()


def standardised(values: FloatArray, masses: FloatArray) -> FloatArray:
    centred = values - values @ masses
    return centred / np.sqrt(centred**2 @ masses)


def unit_range(values: FloatArray) -> FloatArray:
    return (values - values[0]) / (values[-1] - values[0])


def cosines(
    position: FloatArray, frequencies: range, decay: float, masses: FloatArray, removed: FloatArray
) -> FloatArray:
    """Cosines along `position` in [0, 1], whose variances fall with their frequency and sum to 1.

    They have mean 0, and are uncorrelated with the standardised function `removed`.
    """
    column = np.array(frequencies, dtype=np.float64)[:, None]
    waves = np.cos(np.pi * column * position) * column**-decay
    waves -= (waves @ masses)[:, None] + (waves @ (removed * masses))[:, None] * removed
    return waves / np.sqrt(np.sum(waves**2 @ masses))

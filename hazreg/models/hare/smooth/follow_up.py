"""The training rows as the likelihood needs them."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from ....core.arrays import BoolArray, FloatArray, IntArray
from ....data.ties import interval_loglik
from ....numerics.newton import Derivatives, Maximum, maximise
from ..observed import Observations


@dataclass(frozen=True, eq=False)
class FollowUp:
    """Each row is event-free on (entry, lower]. Any event is in (lower, upper], or at both."""

    x: FloatArray
    entry: FloatArray
    lower: FloatArray
    upper: FloatArray
    event: BoolArray
    weights: FloatArray
    """Sampling weights are scaled so that the events sum to their effective number."""
    presence: FloatArray
    """The row's part in the distribution of covariates: its weight, shared out within a subject."""
    groups: IntArray
    """The independent unit, ascending. Rows that are units of their own are in order of time."""
    copies: FloatArray
    """How many independent units a frequency weight makes of the row's own."""

    @classmethod
    def of(cls, observed: Observations) -> Self:
        x, y, units = observed.x, observed.outcome.y, observed.units
        weights = units.weights_or_ones
        copies = (weights / units.influence_weights) ** 2
        if units.is_sampling:
            weights = weights / weights[y.event].max()
            weights *= weights[y.event].sum() / (weights[y.event] ** 2).sum()
        entry, presence = np.zeros(len(y)) if y.entry is None else y.entry, weights
        if y.entry is not None and units.subject is not None:
            spans = y.time - y.entry
            presence = weights * spans / np.bincount(units.subject, spans)[units.subject]
        lower, groups = observed.outcome.lower, units.groups
        if groups is None:
            groups = np.empty(len(y), dtype=np.int64)
            groups[np.argsort(lower)] = np.arange(len(y))
        own = cls(x, entry, lower, y.time, y.event, weights, presence, groups, copies)
        if (margin := observed.outcome.margin) is not None and margin.any():
            own = own._halved(margin)
        return own.take(np.argsort(own.groups))

    def _halved(self, margin: FloatArray) -> Self:
        """Censor half of each row with a `margin` at either end of it.

        Censoring at the middle would reward a hazard that is low before it and high after it.
        """
        rows = np.append(np.arange(len(self)), np.flatnonzero(margin))
        shifts, shares = np.append(-margin, margin[margin > 0]), np.where(margin, 0.5, 1.0)[rows]
        both = self.take(rows)
        return replace(
            both,
            lower=np.maximum(both.lower + shifts, both.entry),
            upper=np.maximum(both.upper + shifts, both.entry),
            weights=both.weights * shares,
            presence=both.presence * shares,
        )

    def __len__(self) -> int:
        return len(self.x)

    def take(self, rows: slice | IntArray) -> Self:
        others = (getattr(self, field.name)[rows] for field in fields(self)[1:])
        return type(self)(self.x.T[:, rows].T, *others)

    @cached_property
    def n_events(self) -> float:
        return float(self.weights @ self.event)

    @property
    def n_groups(self) -> float:
        return float(self.copies[np.diff(self.groups, prepend=-1) > 0].sum())

    @cached_property
    def constant_hazard(self) -> Maximum:
        """The fit whose one coefficient is the log of the hazard."""
        vague = self.lower < self.upper
        widths, weights = (self.upper - self.lower)[vague], self.weights[vague]
        exact, exposure = self.n_events - weights.sum(), self.weights @ (self.lower - self.entry)

        def derivatives(log_rate: FloatArray) -> Derivatives:
            rate = np.exp(log_rate)
            value, slope, curvature = interval_loglik(rate * widths)
            score = rate * (weights @ (slope * widths) - exposure)
            information = -score - weights @ (curvature * (rate * widths) ** 2)
            loglik = exact * log_rate[0] - rate[0] * exposure + weights @ value
            return loglik, exact + score, information[:, None]

        start = np.log([self.n_events / (exposure + weights @ widths / 2)])
        return maximise(derivatives, start, 1e-9)

"""The training rows as the likelihood needs them."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from ....core.arrays import BoolArray, FloatArray, IntArray
from ..sample import Observations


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
    """The independent unit, ascending."""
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
        groups = np.arange(len(y)) if units.groups is None else units.groups
        lower = observed.outcome.lower
        own = cls(x, entry, lower, y.time, y.event, weights, presence, groups, copies)
        return own if units.groups is None else own.take(np.argsort(groups, kind="stable"))

    def __len__(self) -> int:
        return len(self.x)

    def take(self, rows: slice | IntArray) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def n_events(self) -> float:
        return float(self.weights @ self.event)

    @property
    def n_groups(self) -> float:
        return float(self.copies[np.diff(self.groups, prepend=-1) > 0].sum())

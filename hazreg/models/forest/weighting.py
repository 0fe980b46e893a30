"""What frequency weights and sampling weights mean to a tree."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import BoolArray, FloatArray, IntArray
from ...data.units import SamplingUnits

_MOST_COPIES, _COPIES_PER_SUBJECT = 50_000, 3


def copies_of_rows(units: SamplingUnits) -> IntArray:
    """Into how many equal parts each row is divided, which are drawn and scored separately.

    Each part is one subject. Where that would cost far more than growing the trees, it is several.
    """
    if not units.is_frequency:
        return np.ones(units.size, np.int64)
    counts = units.largest_per_subject(units.weights_or_ones)
    affordable = max(_MOST_COPIES, _COPIES_PER_SUBJECT * len(counts)) / counts.sum()
    return np.ceil(units.weights_or_ones * min(affordable, 1.0)).astype(np.int64)


def size_per_weight(units: SamplingUnits) -> FloatArray | None:
    """What a unit of each row's weight adds to a node's size, so that a subject counts once."""
    if units.subject is None and not units.is_sampling:
        return None
    rows = 1 if units.subject is None else np.bincount(units.subject)[units.subject]
    return units.repeats / units.scaled_weights / rows


class RiskSetWeights(NamedTuple):
    """A hazard d / Y is a ratio estimator, and is too high where events weigh less than the rest.

    To first order, d / (Y + `excess`) is unbiased.
    """

    typical: float
    """The weight of the sampled subject who represents a random member of the population."""
    excess: float
    """How much less than that it is for a random event."""


def risk_set_weights(units: SamplingUnits, event: BoolArray) -> RiskSetWeights:
    if not units.is_sampling:
        return RiskSetWeights(1.0, 0.0)
    weights = units.scaled_weights
    everyone, events = (
        float(np.average(some, weights=some))
        for some in (units.largest_per_subject(weights), weights[event])
    )
    return RiskSetWeights(everyone, max(everyone - events, 0.0))

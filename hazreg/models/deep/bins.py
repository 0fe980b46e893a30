"""DeepHit on arrays: its bins of time, and what a trained network means.

There is a logit for each cause in each bin, and a logit of 0 for no event within the follow-up. A
member's constants are the logits that all subjects share. Its outputs are the steps, from each bin
to the one before, of what a subject's covariates add to them. Any distribution can still be
reached, but the penalty on the weights now favours effects that change smoothly with time.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError
from ...core.surv import Surv
from ...numerics.weighting import quantile_positions
from .forward import network_outputs
from .network import Architecture, Member
from .training_set import TrainingSet

RANKING_SCALE = 0.1
"""The paper's sigma: a lead of this much in incidence divides a pair's ranking loss by e."""
_BY_TIME = 0.25
"""The share of the bins that is spread by time and not by events, so that none is very long."""
_JUST_INSIDE = 1e-3
"""A share of a bin that single precision can tell from its start."""


def bin_edges(y: Surv, weights: FloatArray, most: int) -> FloatArray:
    """The first entry, at most `most` event times, and the end of follow-up."""
    start, end = 0.0 if y.entry is None else float(y.entry.min()), float(y.time.max())
    if end <= start:
        raise HazregError("Every time is 0, so there is no distribution of times to fit.")
    times, place = np.unique(y.time[y.event], return_inverse=True)
    if times[0] == start:  # Events at time 0 get a bin of their own, as `event_intervals` has it.
        times[0] = (start + y.time[y.time > start].min()) / 2
    events, gaps = np.bincount(place, weights[y.event]), np.diff(times, prepend=start)
    shares = (1 - _BY_TIME) * events / events.sum() + _BY_TIME * gaps / gaps.sum()
    if len(times) > most:
        times = times[quantile_positions(shares, np.arange(1, most + 1) / most)]
    return np.unique([start, *times, end])


def in_bins(y: Surv, edges: FloatArray) -> Surv:
    """Times as positions among the bins, which include their upper edges."""
    numbers = np.arange(len(edges))
    time = np.interp(y.time, edges, numbers)
    inside = np.maximum(np.searchsorted(edges, y.time), 1) - 1 + _JUST_INSIDE
    entry = None if y.entry is None else np.interp(y.entry, edges, numbers)
    return Surv(np.maximum(time, inside), y.event, entry)


def life_table_start(causes: int, bins: int, sample: TrainingSet, rows: IntArray) -> FloatArray:
    """Outputs of 0, then the logits of the life table of some `rows`, whose times are `in_bins`."""
    y, cause, weights = sample.observed.y.take(rows), sample.cause[rows], sample.weights[rows]

    def time_before(positions: FloatArray) -> FloatArray:
        whole = np.minimum(positions.astype(np.int64), bins - 1)
        later = weights.sum() - np.cumsum(np.bincount(whole, weights, bins))
        return later + np.bincount(whole, weights * (positions - whole), bins)

    ends = np.ceil(y.time)
    at_risk = time_before(np.where(y.event, ends, y.time))  # An event counts for its whole bin.
    if y.entry is not None:
        at_risk -= time_before(y.entry)
    cell = ((cause - 1) * bins + ends.astype(np.int64) - 1)[y.event]
    events = np.bincount(cell, weights[y.event], causes * bins).reshape(causes, bins)
    # A small part of an event in every cell keeps the logits finite.
    least = 0.05 * weights[y.event].mean()
    staying = np.maximum(at_risk - events.sum(axis=0), 0.0) + 10 * least
    odds = (events + least) / staying
    log_reached = -np.cumsum(np.log1p(odds.sum(axis=0)))
    return np.append(np.zeros(odds.size), np.log(odds) + log_reached - log_reached[-1])


def smoothing_matrix(bins: int) -> FloatArray:
    """From one cause's outputs to its logits. The last output moves them all alike."""
    steps = np.append(np.full(bins - 1, 1 / math.sqrt(bins)), 1.0)
    return np.tri(bins) * steps[:, None]


def mean_probabilities(
    architecture: Architecture, members: Sequence[Member], inputs: FloatArray, bins: int
) -> FloatArray:
    """For each row: the probability of each cause in each bin, and last that of no event."""
    total, smoothing = np.zeros((len(inputs), architecture.outputs + 1)), smoothing_matrix(bins)
    for member in members:
        outputs = network_outputs(architecture, member, inputs)
        logits = (outputs.reshape(-1, bins) @ smoothing).reshape(outputs.shape)
        total += special.softmax(np.pad(logits + member.parameters[-1], [(0, 0), (0, 1)]), axis=1)
    return total / len(members)

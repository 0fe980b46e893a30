"""The rows that a network trains on, and the rows that it holds out."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ...core.arrays import BoolArray, FloatArray, IntArray
from ...data.ties import EventIntervals
from ...data.units import Folds, SamplingUnits
from ...numerics.weighting import merge_copies

_MOST_KEPT_TOGETHER = 8
"""A bootstrap draws a subject more often than this once in a million times."""
_PARTS = 2048


@dataclass(frozen=True, eq=False)
class TrainingSet:
    inputs: FloatArray
    observed: EventIntervals
    weights: FloatArray
    """Penalties are set against their sum."""
    units: SamplingUnits
    """Which rows are held out together."""
    cause: IntArray
    """The number of each event's cause, from 1, and 0 for a censored row."""


def likelihood_weights(units: SamplingUnits, event: BoolArray) -> FloatArray:
    """Sampling weights are scaled so that the events weigh as much as their effective number."""
    weights = units.scaled_weights
    if not units.is_sampling:
        return weights
    return weights / float(np.average(weights[event], weights=weights[event]))


def training_set(
    inputs: FloatArray,
    observed: EventIntervals,
    units: SamplingUnits,
    cause: IntArray | None = None,
) -> TrainingSet:
    """Rows in an order and a form that depend only on the data that they stand for.

    They are sorted, and identical subjects or clusters are merged into one with their total weight.
    Row order then changes nothing, frequency weights equal repeated rows, and a resampled patient
    is never both trained on and held out. Many identical ones are divided into equal parts again,
    since holding all of them out would bias the fit.
    """
    pattern = np.zeros(len(inputs))
    directions = np.random.default_rng(0).normal(size=(inputs.shape[1],))
    for column, direction in zip(inputs.T, directions, strict=True):
        pattern += direction * column
    outcome = observed.y
    cause = outcome.event.astype(np.int64) if cause is None else cause
    entry = () if outcome.entry is None else (outcome.entry,)
    margin = () if observed.margin is None else (observed.margin,)
    keys = np.array([pattern, *entry, *margin, observed.lower, cause, outcome.time])
    group = np.arange(len(inputs)) if units.groups is None else units.groups
    kind = _kinds_of_group(keys, group)
    keys = np.vstack([kind[group], keys])
    rows, merged = merge_copies(keys, np.lexsort(keys), likelihood_weights(units, outcome.event))

    repeats = np.ones(len(kind))
    if units.cluster is None:
        repeats[group] = units.repeats
    copies = np.bincount(kind, repeats)
    affordable = min(max(len(copies), _PARTS) / copies.sum(), 1.0)
    parts = np.where(copies > _MOST_KEPT_TOGETHER, np.ceil(copies * affordable), 1).astype(int)
    parts = parts[kind[group[rows]]]
    part = np.arange(parts.sum()) - np.repeat(np.cumsum(parts) - parts, parts)
    rows, weights = np.repeat(rows, parts), np.repeat(merged / parts, parts)
    together = pd.factorize(part * len(copies) + kind[group[rows]])[0]
    held_with = SamplingUnits(len(rows), cluster=together)
    return TrainingSet(inputs[rows], observed.take(rows), weights, held_with, cause[rows])


def with_margins_split(sample: TrainingSet) -> TrainingSet:
    """A row that a competing event censors within an interval becomes a half at each end of it.

    Censored at the middle, it would reward a hazard that is low until then and high afterwards.
    """
    y, margin = sample.observed.y, sample.observed.margin
    if margin is None or not margin.any():
        return sample
    start = 0.0 if y.entry is None else y.entry
    earlier = np.flatnonzero((margin > 0) & (y.time - margin > start))
    rows, shift = np.append(np.arange(len(y)), earlier), np.append(margin, -margin[earlier])
    taken = sample.observed.take(rows)
    observed = EventIntervals(replace(taken.y, time=taken.y.time + shift), taken.lower + shift)
    weights = sample.weights[rows] * np.where(shift == 0, 1.0, 0.5)
    units = sample.units.take(rows)
    return TrainingSet(sample.inputs[rows], observed, weights, units, sample.cause[rows])


def _kinds_of_group(keys: FloatArray, group: IntArray) -> IntArray:
    """A code for each group, which is shared by those that consist of the same distinct rows."""
    hashes = pd.util.hash_pandas_object(pd.DataFrame(keys.T), index=False).to_numpy()
    distinct = ~pd.DataFrame({"group": group, "hash": hashes}).duplicated().to_numpy()
    totals = np.zeros(group.max() + 1, np.uint64)
    np.add.at(totals, group[distinct], hashes[distinct])
    return np.unique(totals, return_inverse=True)[1]


def hold_out(
    units: SamplingUnits, event: BoolArray, share: float, rng: np.random.Generator, turn: int = 0
) -> Folds | None:
    """Folds whose fold 0 is that `share` of the subjects or clusters, stratified by event.

    With the same `rng`, successive turns hold out different ones. None if there are too few
    events, since rows without any could not tell a good fit from a bad one.
    """
    if share * units.repeats[event].sum() <= 0.5:
        return None
    ranked = units.folds(event, units.n_groups, rng)
    if ranked.n_with_event < 2:
        return None
    turn %= min(ranked.n_with_event, math.floor(1 / share))
    held = ((ranked.fold - turn) * share + 1e-9) % 1 < share
    return replace(ranked, fold=np.where(held, 0, 1))

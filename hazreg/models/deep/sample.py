"""The rows that a network trains on, and the rows that it holds out."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import BoolArray, FloatArray, IntArray
from ...core.surv import Surv
from ...numerics.weighting import merge_copies

_PIECES = 2048


@dataclass(frozen=True, eq=False)
class Sample:
    inputs: FloatArray
    outcome: Surv
    weights: FloatArray
    size: float
    """N, against which the penalties are set: the total weight, or the rows if they are more."""


def canonical_sample(inputs: FloatArray, outcome: Surv, weights: FloatArray) -> Sample:
    """Rows in an order and a form that depend only on the data that they stand for.

    They are sorted, and copies are merged into one weighted row. Row order then changes nothing,
    whole-number weights equal repeated rows, and a resampled patient is never both trained on
    and held out. A heavy row whose covariates recur is no patient but a cell of a table. It is
    cut into pieces, since holding all of it out would bias the fit.
    """
    pattern = np.zeros(len(inputs))
    directions = np.random.default_rng(0).normal(size=(inputs.shape[1],))
    for column, direction in zip(inputs.T, directions, strict=True):
        pattern += direction * column
    entry = () if outcome.entry is None else (outcome.entry,)
    keys = np.array([pattern, *entry, outcome.event, outcome.time])
    rows, merged = merge_copies(keys, np.lexsort(keys), weights)

    _, which, recurrences = np.unique(pattern[rows], return_inverse=True, return_counts=True)
    size = max(float(merged.sum()), len(rows))
    piece = merged.sum() / min(size, max(len(rows), _PIECES))
    pieces = np.where(recurrences[which] > 1, np.maximum(merged / piece + 1e-9, 1), 1).astype(int)
    rows = np.repeat(rows, pieces)
    return Sample(inputs[rows], outcome.take(rows), np.repeat(merged / pieces, pieces), size)


def stratified_split(
    event: BoolArray, share: float, rng: np.random.Generator, turn: int = 0
) -> tuple[IntArray, IntArray]:
    """Rows to train on and rows to hold out, in random order, each with its share of the events.

    With the same `rng`, successive turns hold out different rows. Nothing is held out if that
    would take no event, since such rows could not tell a good fit from a bad one.
    """
    held = np.zeros(len(event), dtype=bool)
    for rows in (np.flatnonzero(event), np.flatnonzero(~event)):
        count = max(min(round(share * len(rows)), len(rows) - 1), 0)
        held[np.roll(rng.permutation(rows), -turn * count)[:count]] = True
    held &= event[held].any()
    order = rng.permutation(len(event))
    return order[~held[order]], order[held[order]]

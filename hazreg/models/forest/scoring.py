"""The concordance of a forest's mortality, on the rows that have one."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pandas as pd

from ...core.arrays import BoolArray, FloatArray
from ...data.units import SamplingUnits
from ...formula import Rows
from ...metrics import Concordance, Pairs
from ...metrics.inputs import Scored
from ...numerics.weighting import are_counts
from .trees import Bags, Trees

_MOST_POINTS = 100


def pairs_of(rows: Rows, known: BoolArray) -> Pairs:
    weights, subjects = rows.weights, rows.labels.get("id")
    return Pairs(
        Scored(
            rows.y.take(known),
            weights=None if weights is None else weights[known],
            cluster=None if subjects is None else subjects[known],
        )
    )


def spread_counts(rows: Rows, bags: Bags) -> tuple[Rows, Bags]:
    """A row for each subject who is followed out of bag, with an even share of its row's count."""
    if bags.others is None:
        return rows, bags
    counts, others = rows.weights_or_ones, bags.others
    row_of_unit = np.flatnonzero(counts)[np.argsort(bags.unit_of_row[counts > 0])]
    added = np.arange(len(others))
    row = np.concatenate([np.arange(len(rows)), row_of_unit[others]])
    rank = np.concatenate([np.zeros(len(rows)), added - np.searchsorted(others, others) + 1])
    weights = (counts[row] + rank) // np.bincount(row)[row]
    units = np.concatenate([bags.unit_of_row, len(row_of_unit) + 1 + added]).astype(np.uint32)
    spread = replace(
        rows,
        x=rows.x[row],
        outcome=rows.y.take(row),
        declared=SamplingUnits(len(row), weights, "frequency"),
    )
    return spread, Bags(bags.bits, units)


def score(rows: Rows, mortality: FloatArray) -> Concordance | None:
    """None if no row has a mortality, because all are in every bag."""
    known = ~np.isnan(mortality)
    return pairs_of(rows, known).score(mortality[known]) if known.any() else None


def standard_error(score: Concordance, less: Concordance | None = None) -> float:
    """That of `score`, or of its difference from `less`. Counted subjects are independent."""
    if math.isnan(score.estimate):
        return math.nan
    scored = score.scored
    influence = score.influence if less is None else score.influence - less.influence
    if scored.weights is not None and scored.cluster is None and are_counts(scored.weights):
        influence = influence / np.sqrt(np.maximum(scored.weights, 1))
    return scored.standard_error(influence)


def error_by_trees(trees: Trees, rows: Rows, bags: Bags, n_jobs: int | None) -> pd.Series:
    rows, bags = spread_counts(rows, bags)
    sizes = np.unique(np.ceil(np.linspace(0, len(trees), _MOST_POINTS + 1)).astype(int))
    subjects, (total, count) = trees.subjects(rows.x, bags), np.zeros((2, len(rows)))
    error = pd.Series(np.nan, pd.Index(sizes[1:], name="trees"), name="error")
    pairs, scored = None, 0
    for first, last in itertools.pairwise(sizes.tolist()):
        trees.add_mortality(subjects, range(first, last), total, count, n_jobs)
        known = count > 0
        if known.sum() > scored:
            pairs, scored = pairs_of(rows, known), int(known.sum())
        if pairs is not None:
            error[last] = 1 - pairs.estimate(total[known] / count[known])
    return error

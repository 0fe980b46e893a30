"""The concordance of a forest's mortality, on the rows that have one."""

import itertools

import numpy as np
import pandas as pd

from ...arrays import BoolArray, FloatArray
from ...formula import Rows
from ...metrics import Concordance, Pairs
from ...metrics.inputs import Scored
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


def score(rows: Rows, mortality: FloatArray) -> Concordance | None:
    """None if no row has a mortality, because all are in every bag."""
    known = ~np.isnan(mortality)
    return pairs_of(rows, known).score(mortality[known]) if known.any() else None


def error_by_trees(trees: Trees, rows: Rows, bags: Bags, n_jobs: int | None) -> pd.Series:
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

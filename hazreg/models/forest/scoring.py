"""The concordance of a forest's mortality, on the subjects who have one."""

import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core.arrays import FloatArray, IntArray
from ...data.episodes import join_episodes
from ...formula import Rows
from ...metrics import Concordance, Pairs, Scored
from .trees import Bags, Trees
from .weighting import copies_of_rows

_MOST_POINTS = 100


class Cohort(NamedTuple):
    """The rows that are scored: split follow-up is joined, and frequency weights are expanded."""

    x: FloatArray
    scored: Scored
    bags: Bags | None
    source_row: IntArray
    """The position that each has in the data."""
    of_row: IntArray
    """For each row of the data, the first that stands for it here."""


def as_cohort(rows: Rows, bags: Bags | None) -> Cohort:
    x, y, units, source, of_row = join_episodes(rows.x, rows.y, rows.units)
    draw = None if bags is None else bags.draw_of_row[source]
    copies = copies_of_rows(units)
    if (copies > 1).any():
        row, subject = np.repeat(np.arange(len(copies)), copies), None
        copy = np.arange(len(row)) - (np.cumsum(copies) - copies)[row]
        if units.subject is not None:
            each = units.largest_per_subject(copies.astype(float)).astype(np.int64)
            subject = (np.cumsum(each) - each)[units.subject[row]] + copy
            order = np.argsort(subject, kind="stable")
            row, copy, subject = row[order], copy[order], subject[order]
        if draw is not None:
            draw = draw[row] + (copy * (units.cluster is None)).astype(np.uint32)
        units = replace(
            units,
            size=len(row),
            weights=(units.weights_or_ones / copies)[row],
            subject=subject,
            cluster=None if units.cluster is None else units.cluster[row],
            subject_labels=None,
        )
        x, y, source = x.T[:, row].T, y.take(row), source[row]
        of_row = np.unique(row, return_index=True)[1][of_row]
    bags = None if bags is None or draw is None else Bags(bags.bits, draw)
    return Cohort(x, Scored(y, units), bags, source, of_row)


def score(scored: Scored, mortality: FloatArray) -> Concordance | None:
    """None if no row has a mortality, because all are in every bag."""
    known = ~np.isnan(mortality)
    return Pairs(scored.take(known)).score(mortality[known]) if known.any() else None


def error_by_trees(trees: Trees, cohort: Cohort, n_jobs: int | None) -> pd.Series:
    sizes = np.unique(np.ceil(np.linspace(0, len(trees), _MOST_POINTS + 1)).astype(int))
    subjects, (total, count) = trees.subjects(cohort.x, cohort.bags), np.zeros((2, len(cohort.x)))
    error = pd.Series(np.nan, pd.Index(sizes[1:], name="trees"), name="error")
    pairs, scored = None, 0
    for first, last in itertools.pairwise(sizes.tolist()):
        trees.add_mortality(subjects, range(first, last), total, count, n_jobs)
        known = count > 0
        if known.sum() > scored:
            pairs, scored = Pairs(cohort.scored.take(known)), int(known.sum())
        if pairs is not None:
            error[last] = 1 - pairs.estimate(total[known] / count[known])
    return error

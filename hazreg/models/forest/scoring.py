"""The concordance of a forest's mortality, on the subjects who have one."""

import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core.arrays import FloatArray, IntArray
from ...data.episodes import join_episodes
from ...data.outcomes import StateOutcome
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

    def of_cause(self, outcome: StateOutcome, cause: str) -> "Cohort":
        """The cohort in which the other causes in the data's `outcome` are competing events."""
        others = [k for k, state in enumerate(outcome.states) if state != cause]
        competing = np.isin(outcome.destination[self.source_row], others)
        scored = replace(self.scored, competing=competing if competing.any() else None, cause=cause)
        return self._replace(scored=scored)


def as_cohort(rows: Rows, bags: Bags | None) -> Cohort:
    """Under competing risks its event is that of any cause, until `of_cause` chooses one."""
    x, y, units, source, of_row = join_episodes(rows.x, rows.follow_up, rows.units)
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


def score_out_of_bag(
    trees: Trees, rows: Rows, bags: Bags | None, n_jobs: int | None
) -> tuple[FloatArray | None, FloatArray, FloatArray]:
    """The training rows' mortality, its concordance and that one's standard error, by cause."""
    estimate, se = np.full((2, trees.causes), np.nan)
    if bags is None:
        return None, estimate, se
    cohort, mortality = as_cohort(rows, bags), np.empty((len(rows), trees.causes))
    subjects = trees.subjects(cohort.x, cohort.bags)
    for k in range(trees.causes):
        if isinstance(rows.outcome, StateOutcome):
            cohort = cohort.of_cause(rows.outcome, rows.outcome.space.causes[k])
        risk = trees.of_cause(k).mortality(subjects, n_jobs)
        mortality[:, k] = risk[cohort.of_row]
        if (found := score(cohort.scored, risk)) is not None:
            estimate[k], se[k] = found.estimate, found.se
    return mortality, estimate, se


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

"""Cross-validation of several models on the same folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core import options
from ..core.arrays import BoolArray, FloatArray, IntArray
from ..core.errors import HazregError
from ..data.sampler import Draw
from ..formula import Rows
from ..metrics.inputs import Scored
from ..metrics.scored_rows import take_scored
from ..resampling import resample_number
from ..results import Results
from ..results.refitting import Refitter
from .evaluate import scoring_times
from .pairing import Marks, mark, shared_positions

MAX_COUNTED = 20_000_000


def deal(has_event: BoolArray, folds: int, rng: np.random.Generator) -> IntArray:
    """A fold for each subject. Folds differ by at most one in their size and in their events."""
    shuffled = rng.permutation(len(has_event))
    order = shuffled[np.argsort(~has_event[shuffled], kind="stable")]
    fold = np.empty(len(order), dtype=np.int64)
    fold[order] = np.arange(len(order)) % folds
    return fold


@dataclass(frozen=True, eq=False)
class Folds:
    """A picklable task for `resample`: resample number b is fold b % folds of repeat b // folds."""

    refitters: list[Refitter[Results]]
    positions: list[IntArray]
    """Of the shared rows among each model's training rows."""
    scored: Scored
    subject: IntArray
    times: FloatArray
    folds: int
    seed: int
    weights: FloatArray | None = None
    """Ones, where a row stands in `positions` once for each subject that it counts."""

    @classmethod
    def of(
        cls, fits: Sequence[Results], folds: Any, id: Any, times: ArrayLike | None, seed: int
    ) -> "Folds":
        if id is None:  # One model's subjects are every model's.
            id = next(filter(lambda labels: labels is not None, map(_own_subjects, fits)), None)
        positions = shared_positions([fit.rows() for fit in fits])
        refitters = [Refitter(fit, id) for fit in fits]
        first, shared = refitters[0], positions[0]
        subject = np.arange(len(shared))
        if first.groups is not None:
            subject = np.unique(first.groups[shared], return_inverse=True)[1]
        weights = [
            each.rows.weights_or_ones[p] for each, p in zip(refitters, positions, strict=True)
        ]
        if not all(np.array_equal(other, weights[0]) for other in weights):
            raise HazregError("The models have different weights. Give each the same ones.")
        own = None if first.rows.weights is None else weights[0]
        ones = None
        if own is not None and own.max() > 1 and all(r.counts is not None for r in refitters):
            # Held out together, all who share an outcome would push the fit away from it.
            copies = _copies(own)
            positions, subject = [each[copies] for each in positions], np.arange(len(copies))
            shared, own, ones = positions[0], None, np.ones(len(copies))
        scored = Scored(first.rows.y.take(shared), weights=own, cluster=subject)
        count = options.whole_number("folds", folds, 2)
        task = cls(
            refitters, positions, scored, subject, scoring_times(scored, times), count, seed, ones
        )
        if 2 * count > (events := int(task.has_event.sum())):
            raise HazregError(
                f"Each fold is scored by itself, so needs two subjects with an event, and there "
                f"are {events} for {count} folds. Use fewer folds, and more repeats."
            )
        return task

    @property
    def has_event(self) -> BoolArray:
        return np.bincount(self.subject, self.scored.surv.event) > 0

    def of_rows(self, repeat: int) -> IntArray:
        """The fold of each shared row."""
        rng = np.random.default_rng([self.seed, 1, repeat])
        return deal(self.has_event, self.folds, rng)[self.subject]

    def __call__(self, rng: np.random.Generator) -> Marks:
        repeat, fold = divmod(resample_number(rng), self.folds)
        held_out = self.of_rows(repeat) == fold
        fits, rows = [], []
        # Every model gets the same seed, so that adding one changes nothing for the others.
        seed = rng.integers(2**63)
        for refitter, positions in zip(self.refitters, self.positions, strict=True):
            draw = Draw(positions[~held_out], self.subject[~held_out])
            weights = None if self.weights is None else self.weights[~held_out]
            fits.append(refitter.refit(draw, np.random.default_rng(seed), weights))
            rows.append(recoded(fits[-1], refitter.table.take(positions[held_out])))
        return mark(fits, rows, take_scored(self.scored, np.flatnonzero(held_out)), self.times)


def _copies(counts: FloatArray) -> IntArray:
    if counts.sum() > MAX_COUNTED:
        raise HazregError(
            f"The weights count {counts.sum():,.0f} subjects, and at most {MAX_COUNTED:,} can be "
            "dealt into folds. If they are sampling weights, divide them by their mean."
        )
    return np.repeat(np.arange(len(counts)), counts.astype(np.int64))


def recoded(refit: Results, table: Any) -> Rows:
    """Rows that were complete under the original fit, under the design that `refit` learnt."""
    rows = refit.rows(table, outcome=True)
    if not rows.complete.all():
        raise HazregError(
            "The refitted formula gives missing values for some rows, as when cut() learns its "
            "breaks from the data. Write the breaks out."
        )
    return rows


def _own_subjects(fit: Results) -> Any:
    """A label for every row that the fit was offered, so that any other fit can use it."""
    rows = fit.rows()
    codes = rows.subjects
    if codes is None:
        return None
    labels = np.full(len(rows.index), -1)
    labels[rows.complete] = codes
    return labels

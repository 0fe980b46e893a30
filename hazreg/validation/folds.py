"""Cross-validation of several models on the same folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core import options
from ..core.arrays import FloatArray, IntArray
from ..core.errors import HazregError
from ..data.units import Draw, Folds
from ..formula import ModelFrame
from ..metrics import Scored
from ..resampling import resample_number
from ..results import Results
from ..results.matched import require_resampling_units
from ..results.specification import Specification
from .evaluate import scoring_times
from .pairing import Marks, mark_refits, shared_rows


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """A picklable task for `resample`: resample number b is fold b % folds of repeat b // folds."""

    specifications: list[Specification[Results]]
    frames: list[ModelFrame]
    positions: list[IntArray]
    """Of the shared rows among each model's training rows."""
    scored: Scored
    times: FloatArray
    folds: int
    seed: int

    @property
    def index(self) -> pd.Index:
        """The labels of the shared rows."""
        return self.frames[0].rows.kept_index[self.positions[0]]

    def partition(self, repeat: int) -> Folds:
        rng = np.random.default_rng([self.seed, 1, repeat])
        return self.scored.units.folds(self.scored.cases, self.folds, rng)

    def assignments(self, repeat: int) -> pd.Series:
        """The fold of each row, or of each of the independent subjects that its weight counts."""
        partition, rows = self.partition(repeat), []
        for fold in range(self.folds):
            held, units = partition.held_out(fold)
            rows.append(held.repeat(units.repeats.astype(int) if units.cluster is None else 1))
        folds, held = np.repeat(np.arange(self.folds), list(map(len, rows))), np.concatenate(rows)
        order = np.argsort(held, kind="stable")
        return pd.Series(folds[order], self.index[held[order]])

    def __call__(self, rng: np.random.Generator) -> tuple[Marks, IntArray]:
        refits, tables, held_out = self.refit(rng)
        return mark_refits(refits, tables, self.scored, held_out, self.times)

    def refit(self, rng: np.random.Generator) -> tuple[list[Results], list[pd.DataFrame], Draw]:
        """Each model fitted without one fold, its raw columns in that fold, and the fold."""
        repeat, fold = divmod(resample_number(rng), self.folds)
        partition = self.partition(repeat)
        training, held_out = partition.training(fold), partition.held_out(fold)
        refits, tables = [], []
        # Every model gets the same seed, so that adding one changes nothing for the others.
        seed = rng.integers(2**63)
        for model, frame, own in zip(self.specifications, self.frames, self.positions, strict=True):
            part = frame.take(Draw(own[training.rows], training.units))
            refits.append(model.for_resample(np.random.default_rng(seed)).fit(part))
            tables.append(frame.table.take(own[held_out.rows]))
        return refits, tables, held_out


def cross_validation(
    fits: Sequence[Results],
    data: Any,
    folds: int,
    times: ArrayLike | None,
    about_units: dict[str, Any],
    seed: int | None,
    cause: Any,
) -> CrossValidation:
    """The task for the rows of `data`, or the training rows, that are complete for all `fits`."""
    given = {name: value for name, value in about_units.items() if value is not None}
    frames = [
        fit.model_frame(**given) if data is None else fit.refit(data, **given).model_frame()
        for fit in fits
    ]
    masks, scored = shared_rows(fits, [frame.rows for frame in frames], cause)
    for (design, rows), mask in zip(frames, masks, strict=True):
        shared = replace(rows if mask.all() else rows.among(mask), declared=scored.units)
        require_resampling_units(design, shared, "Cross-validation")
    specifications = [fit.specification for fit in fits]
    positions, grid = list(map(np.flatnonzero, masks)), scoring_times(scored, times)
    count, seed = options.whole_number("folds", folds, 2), options.seed(seed)
    task = CrossValidation(specifications, frames, positions, scored, grid, count, seed)
    if 2 * count > (events := task.partition(0).n_with_event):
        raise HazregError(
            f"Each fold is scored by itself, so needs two {scored.units.group_name} with an "
            f"event, and there are {events} for {count} folds. Use fewer folds, and more repeats."
        )
    return task

"""Several models on the same rows, and their scores as arrays."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.arrays import BoolArray, FloatArray, IntArray
from ..core.errors import HazregError
from ..formula import Rows
from ..metrics.inputs import Scored
from ..results import Results
from .evaluate import Line, score_lines


class Marks(NamedTuple):
    """The scores of some models on one set of rows. What does not apply is NaN."""

    estimates: FloatArray
    """By model and line."""
    variances: FloatArray
    """By model, model and line: of each difference, and on the diagonal of the score itself."""
    notes: list[list[str]]
    lines: list[tuple[str, float]]
    """The metric and time of each line."""


def comparable_lines(fit: Results, rows: Rows, scored: Scored, times: FloatArray) -> list[Line]:
    """All but the error in time, which is cut off at each fit's own end of follow-up."""
    return [line for line in score_lines(fit, rows, scored, times) if line[0] != "rmse"]


def mark(fits: Sequence[Results], rows: Sequence[Rows], scored: Scored, times: FloatArray) -> Marks:
    """Score each fit on its own coding of the same rows."""
    lines = [comparable_lines(*pair, scored, times) for pair in zip(fits, rows, strict=True)]
    estimates = np.array([[math.nan if s is None else s.estimate for *_, s, _ in m] for m in lines])
    estimates[np.isinf(estimates)] = np.nan
    variances = np.full((len(fits), *estimates.shape), np.nan)
    for k in range(estimates.shape[1]):
        usable = np.flatnonzero(~np.isnan(estimates[:, k]))
        influences = {i: lines[i][k][2].influence for i in usable}  # type: ignore[union-attr]
        for i, own in influences.items():
            for j, other in influences.items():
                variances[i, j, k] = scored.standard_error(own if i == j else own - other) ** 2
    notes = [[line[3] for line in model] for model in lines]
    return Marks(estimates, variances, notes, [(name, time) for name, time, *_ in lines[0]])


def shared_positions(rows: Sequence[Rows]) -> list[IntArray]:
    """Where the rows that are complete for every model stand among each model's own."""
    first = rows[0]
    if not all(other.index.equals(first.index) for other in rows):
        raise HazregError(
            "The models were fitted to different rows, so cannot share folds. Pass the data to "
            "fit them to, as in compare(fits, data, folds=10)."
        )
    everywhere: BoolArray = np.logical_and.reduce([each.complete for each in rows])
    positions = [np.flatnonzero(everywhere[each.complete]) for each in rows]
    outcomes = [each.y.take(own) for each, own in zip(rows, positions, strict=True)]
    for other in outcomes:
        if not all(map(np.array_equal, vars(other).values(), vars(outcomes[0]).values())):
            raise HazregError(
                "The models have different outcomes, so their scores cannot be compared. Give "
                "each the same Surv() and the same data."
            )
    return positions


def take_rows(rows: Rows, positions: IntArray) -> Rows:
    """Some complete rows, with what a model needs to predict for them."""
    if len(positions) == len(rows):
        return rows
    return Rows(
        np.asfortranarray(rows.x[positions]),
        rows.kept_index[positions],
        np.ones(len(positions), dtype=bool),
        rows.y.take(positions),
        offset=None if rows.offset is None else rows.offset[positions],
        strata=None if rows.strata is None else rows.strata[positions],
    )

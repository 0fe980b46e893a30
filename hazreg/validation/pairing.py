"""Several models on the same rows, and their scores as arrays."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..core.arrays import BoolArray, FloatArray, IntArray
from ..core.errors import HazregError
from ..data.outcomes import IntervalOutcome, Outcome, StateOutcome, follow_up_of
from ..data.units import Draw, SamplingUnits
from ..formula import Rows
from ..metrics import Scored
from ..results import Results, check_model
from .evaluate import score_lines
from .predictions import has_baseline, take_rows, to_score


class Marks(NamedTuple):
    """The scores of some models on one set of rows. What does not apply is NaN."""

    estimates: FloatArray
    """By model and line."""
    variances: FloatArray
    """By model, model and line: of each difference, and on the diagonal of the score itself."""
    notes: list[list[str]]
    lines: list[tuple[str, float]]
    """The metric and time of each line."""


def named_fits(fits: Any, function: str, least: int) -> dict[str, Results]:
    """A dict of at least that many fits. Those of a list are named after their models."""
    if not isinstance(fits, Mapping | list | tuple) or len(fits) < least:
        raise HazregError(
            f"{function} needs {'two or more ' * (least > 1)}fitted models in a list or a dict, as "
            "in {'Cox': one, 'HARE': other}."
        )
    for fit in fits.values() if isinstance(fits, Mapping) else fits:
        check_model(fit, function)
    if isinstance(fits, Mapping):
        return dict(fits)
    kinds = Counter(fit.model_name for fit in fits)
    return {f.model_name + f" {k + 1}" * (kinds[f.model_name] > 1): f for k, f in enumerate(fits)}


def mark(fits: Sequence[Results], rows: Sequence[Rows], scored: Scored, times: FloatArray) -> Marks:
    """Score each fit on its own coding of the same rows.

    The error in time is left out, since it is cut off at each fit's own end of follow-up.
    """
    known = np.logical_and.reduce([has_baseline(each) for each in rows])
    lines = [
        [line for line in score_lines(fit, own, scored, times, known) if line.metric != "rmse"]
        for fit, own in zip(fits, rows, strict=True)
    ]
    estimates = np.full((len(fits), len(lines[0])), np.nan)
    variances = np.full((len(fits), *estimates.shape), np.nan)
    for k, across in enumerate(zip(*lines, strict=True)):
        scores = {i: s for i, (*_, s, _) in enumerate(across) if s and math.isfinite(s.estimate)}
        for i, own in scores.items():
            estimates[i, k] = own.estimate
            for j, other in scores.items():
                influence = own.influence if i == j else own.influence - other.influence
                variances[i, j, k] = own.scored.standard_error(influence) ** 2
    notes = [[line.note for line in model] for model in lines]
    return Marks(estimates, variances, notes, [(line.metric, line.time) for line in lines[0]])


def mark_refits(
    refits: Sequence[Results],
    tables: Sequence[pd.DataFrame],
    scored: Scored,
    draw: Draw,
    times: FloatArray,
) -> tuple[Marks, IntArray]:
    """`mark` on the rows of `draw`, whose raw columns are in `tables`, and those it had to skip."""
    rows, known = predictable(refits, tables)
    scored = scored.drawn(draw)
    marks = mark(refits, rows, scored if known.all() else scored.take(known), times)
    return marks, draw.rows[~known]


def predictable(
    refits: Sequence[Results], tables: Sequence[pd.DataFrame], *, curves: bool = False
) -> tuple[list[Rows], BoolArray]:
    """The rows that every refit can rank, or give `curves` for, in each coding and as a mask."""
    rows = [recoded(refit, table) for refit, table in zip(refits, tables, strict=True)]
    known = np.logical_and.reduce([each.complete for each in rows])
    for each in rows if curves else ():
        known[each.complete] &= has_baseline(each)
    if not known.any():
        raise HazregError("Every held-out row has a level that the other rows lack.")
    return [take_rows(own, known[own.complete]) for own in rows], known


def recoded(refit: Results, table: pd.DataFrame) -> Rows:
    """Rows under the design that `refit` learnt, in which a level that it never saw is missing."""
    return refit.design.rows(table, outcome=True, skip_unseen=True)


def shared_rows(
    fits: Sequence[Results], rows: Sequence[Rows], cause: Any
) -> tuple[list[BoolArray], Scored]:
    """Which of each model's rows are complete for every model, and what those stand for."""
    if not all(other.index.equals(rows[0].index) for other in rows):
        if any(each.asked is not None for each in rows):
            raise HazregError(
                "A fit to one transition is scored on the rows at risk of it, and these models "
                "differ in those rows. Compare fits to the same transition of multi-state models."
            )
        raise HazregError(
            "The models were fitted to different rows, so cannot share folds. Pass the data to "
            "fit them to, as in compare(fits, data, folds=10)."
        )
    everywhere = np.logical_and.reduce([each.complete for each in rows])
    masks = [everywhere[each.complete] for each in rows]
    outcomes, readings = [], []
    for each, own in zip(rows, masks, strict=True):
        assert each.outcome is not None
        outcomes.append(each.outcome if own.all() else each.outcome.take(own))
        readings.append(each.units if own.all() else each.units.take(own))
    outcome, units = outcomes[0], readings[0]
    for theirs, other in zip(outcomes[1:], readings[1:], strict=True):
        if not _same_outcome(outcome, theirs):
            raise HazregError(
                "The models have different outcomes, so their scores cannot be compared. Give "
                "each the same Surv() and the same data."
            )
        same_weights = np.allclose(other.scaled_weights, units.scaled_weights, 1e-9, 0)
        if not (other.is_sampling == units.is_sampling and same_weights):
            raise HazregError(
                "The models have different weights. Say which to use in weights= and weight_type=."
            )
    if len(readings) > 1:
        subject = _declared_once("id", [each.subject for each in readings])
        if subject is None and any(each.identified for each in readings):
            subject = False
        units = SamplingUnits.declare(
            len(outcome),
            follow_up_of(outcome),
            weights=units.weights,
            weight_type=units.weight_type,
            id=subject,
            cluster=_declared_once("cluster", [each.cluster for each in readings]),
            estimation=next((each.estimation for each in readings if each.estimation), None),
        )
    return masks, to_score(fits, outcome, units, cause)


def _same_outcome(one: Outcome, other: Outcome) -> bool:
    def parts(outcome: Outcome) -> list[Any]:
        if not isinstance(outcome, StateOutcome):
            return list(vars(IntervalOutcome.of(outcome)).values())
        entered = np.array([*outcome.states, ""])[outcome.destination]
        return [outcome.follow_up.time, entered, outcome.follow_up.entry]

    return all(map(np.array_equal, parts(one), parts(other)))


def _declared_once(keyword: str, codes: list[IntArray | None]) -> Any:
    """One model's subjects or clusters are every model's."""
    given = [each for each in codes if each is not None]
    if any(not np.array_equal(pd.factorize(a)[0], pd.factorize(given[0])[0]) for a in given[1:]):
        raise HazregError(f"The models differ in their {keyword}. Say which to use in {keyword}=.")
    return given[0] if given else None

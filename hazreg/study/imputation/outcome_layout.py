"""The outcome as imputation sees it: as predictors, and as the risk sets of a Cox model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ...core.arrays import BoolArray, FloatArray, IntArray
from ...core.surv import Surv
from ...data.outcomes import IntervalOutcome, Outcome, StateOutcome
from ...formula import Rows
from ...numerics.product_limit import Timeline
from ..predictors import standardised
from .equations import Layout
from .outcome_model import Transition

Transitions = Sequence[tuple[BoolArray, Surv]]
"""For each transition, the rows at risk and their outcome."""


def layout_of(
    rows: Rows,
    transitions: Transitions,
    usable: BoolArray,
    strata: IntArray | None,
    source: IntArray,
    subject: IntArray | None,
    groups: tuple[IntArray, ...],
) -> Layout:
    def spread(values: FloatArray) -> FloatArray:
        everyone = np.zeros((len(values), len(usable)))
        everyone[:, usable] = values
        return everyone.take(source, axis=1)

    y, units, known = rows.follow_up, rows.units, usable[source]
    own, before = _hazards(transitions, units.weights, strata)
    own, about = spread(own), []
    first = np.arange(len(y)) if units.subject is None else units.first_rows(y)[units.subject]
    if before[:, first].any():  # Those who enter late were selected by surviving until then.
        about.append(before[:, first])
    if units.is_sampling:  # Given its weight, a row's chance of being sampled says nothing more.
        about.append(np.log(units.weights_or_ones[None, first]))
    design = np.concatenate(
        [np.ones((1, len(source))), *(standardised(spread(a), known) for a in about)]
    )
    if subject is None:
        return Layout(standardised(own, known), design, known, groups=groups)
    totals = np.stack([np.bincount(subject, row)[subject] for row in own])
    time = spread((y.time - (0 if y.entry is None else y.entry))[None, :])[0]
    time = np.where(np.bincount(subject, time)[subject] > 0, time, 1.0)
    share, followed = time / np.bincount(subject, time)[subject], np.bincount(subject, known) > 0
    first_of = np.unique(subject, return_index=True)[1]
    # Subjects set the scale, not rows, so that splitting follow-up changes nothing.
    totals, about_subject = (
        standardised(part[:, first_of], followed)[:, subject] for part in (totals, design[1:])
    )
    design = np.concatenate([design[:1], about_subject])
    return Layout(totals, design, known, subject, standardised(own, known), share, groups)


def transitions_of(outcome: Outcome) -> Transitions:
    """An event in an interval counts at its midpoint."""
    if isinstance(outcome, StateOutcome):
        return [outcome.of_transition(each) for each in outcome.space.transitions]
    if isinstance(outcome, IntervalOutcome):
        y = outcome.follow_up
        start = np.maximum(outcome.lower, 0 if y.entry is None else y.entry)
        outcome = replace(y, time=(start + y.time) / 2)
    return [(np.ones(len(outcome), dtype=bool), outcome)]


def censoring_of(rows: Rows) -> Transitions:
    """Leaving without an event, as an event. It may be a competing cause that is not declared."""
    if isinstance(rows.outcome, IntervalOutcome):
        return []
    y = rows.follow_up
    # All who reach the last time leave then, whatever their covariates.
    leaves = ~y.event & (y.time < y.time.max())
    leaves[rows.units.successions(y)[0]] = False
    return [(np.ones(len(y), dtype=bool), replace(y, event=leaves))]


def risk_sets_of(
    rows: Rows,
    transitions: Transitions,
    usable: BoolArray,
    strata: IntArray | None,
    source: IntArray,
) -> Iterator[Transition]:
    """Of each transition that has an event, on the table's rows and their copies."""
    copies = np.flatnonzero(usable[source])
    original = (np.cumsum(usable) - 1)[source[copies]]
    for at_risk, y in transitions:
        if y.event.any():
            chosen = at_risk[original]
            own = original[chosen]
            weights = rows.units.scaled_weights[own] if rows.units.is_sampling else None
            y_own = y.take((np.cumsum(at_risk) - 1)[own])
            yield Transition(
                copies[chosen], y_own, weights, None if strata is None else strata[own]
            )


def _renumbered(strata: IntArray | None, chosen: BoolArray) -> IntArray | None:
    return None if strata is None else pd.factorize(strata[chosen])[0].astype(np.int64)


def _hazards(
    transitions: Transitions, weights: FloatArray | None, strata: IntArray | None
) -> tuple[FloatArray, FloatArray]:
    """For each transition, a row of events and one of the Nelson-Aalen hazard over each row's time.

    With them comes each Nelson-Aalen hazard up to the row's entry.
    """
    count, size = len(transitions), len(transitions[0][0])
    own, before = np.zeros((count, 2, size)), np.zeros((count, size))
    for k, (at_risk, y) in enumerate(transitions):
        mass = None if weights is None else weights[at_risk]
        entry, end = _nelson_aalen(y, mass, _renumbered(strata, at_risk))
        own[k, 0, at_risk], own[k, 1, at_risk], before[k, at_risk] = y.event, end - entry, entry
    return own.reshape(-1, size), before


def _nelson_aalen(
    y: Surv, weights: FloatArray | None, strata: IntArray | None
) -> tuple[FloatArray, FloatArray]:
    """At the entry and at the end of each row."""
    timeline = Timeline(y, weights, strata)
    steps = timeline.steps
    cumhaz = steps.running_sum(steps.events / steps.at_risk)
    entry, end = steps.before(cumhaz, 0.0)[timeline.first_step], cumhaz[timeline.last_step]
    return timeline.unsorted(entry), timeline.unsorted(end)

"""The held-out log-likelihood, of exact times, of intervals, and of moves between states.

An event at a known time counts the hazard of its transition. One that is known only to lie in an
interval counts the probability of that interval, shared among the transitions in proportion to
their cumulative hazards over it. Heavily tied times are such intervals, as they are to the models.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import BoolArray, FloatArray
from ..core.errors import HazregError
from ..curves import StateCurves, SurvivalCurves
from ..data.episodes import join_episodes
from ..data.outcomes import StateOutcome
from .averages import weighted_ratio
from .inputs import Scored, read_curves, read_outcome
from .score import Score

_BLOCK_ROWS = 1 << 12


class _Transition(NamedTuple):
    at_risk: BoolArray
    made: BoolArray
    evaluate: Callable[[str, FloatArray], FloatArray]
    """Its "cumhaz" or "hazard", at a column with each row's own time."""


def log_likelihood(
    time: Any,
    event: Any,
    curves: SurvivalCurves | StateCurves,
    *,
    entry: Any = None,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
) -> Score:
    """The mean log-likelihood per subject: the log hazard at an event less the cumulative hazard.

    Higher is better. It depends on the unit of time, but a difference between models does not. If
    times are heavily tied, an event counts the probability of the interval since the previous
    event time. For interval-censored outcomes, use `hazreg.evaluate`.

    Args:
        time: The end of each row's follow-up. Durations count in days.
        event: Whether it ended in an event: 0/1, 1/2 or False/True. With `StateCurves` it is the
            status, and the likelihood is that of all the causes together.
        curves: ``fit.predict(data)``, from a model with a density. Step curves have none.
        entry: The start of each row's follow-up, on which the likelihood is conditional.
        weights, weight_type, id, cluster: As for `concordance`.

    Returns:
        A `Score`. Without `id`, each row counts as a subject.

    Examples:
        >>> import hazreg
        >>> data = hazreg.datasets.load("gbsg")
        >>> curves = hazreg.hare("Surv(time, event) ~ 1", data).predict()
        >>> round(hazreg.metrics.log_likelihood(data.time, data.event, curves).estimate, 1)
        -3.8

    References:
        Gneiting and Raftery (2007), Strictly proper scoring rules, prediction, and estimation.
        Journal of the American Statistical Association 102.
    """
    about_units = {"weights": weights, "weight_type": weight_type, "id": id, "cluster": cluster}
    outcome, units, _ = read_outcome(time, event, curves, entry=entry, **about_units)
    if isinstance(outcome, StateOutcome) and not isinstance(curves, StateCurves):
        raise HazregError("The likelihood of several causes needs the StateCurves of all of them.")
    scored = Scored.of(outcome, units).with_intervals()
    return mean_log_likelihood(scored, read_curves(curves, len(scored)))


def mean_log_likelihood(scored: Scored, curves: SurvivalCurves | StateCurves) -> Score:
    units = scored.units
    weights = counted = units.weights_or_ones
    if units.subject is not None:  # A subject counts once, shared among its rows.
        totals = np.bincount(units.subject, weights)
        scale = units.largest_per_subject(weights) / np.where(totals > 0, totals, 1.0)
        counted = weights * scale[units.subject]
    with np.errstate(all="ignore"):
        terms = _terms(scored, curves)
    every_row = Scored(scored.surv, units, competing=scored.competing)
    return Score("log-likelihood", *weighted_ratio(terms, weights, counted), every_row)


def _terms(scored: Scored, curves: SurvivalCurves | StateCurves) -> FloatArray:
    """Each row's log-likelihood, without its weight."""
    if curves.distributions.jump_times is not None:
        raise HazregError(
            "These curves are steps, which have no density and so no held-out log-likelihood. "
            "Compare such models by the Brier score."
        )
    assert scored.intervals is not None
    y, lower, inexact = scored.intervals.y, scored.intervals.lower, scored.intervals.inexact
    bounded = np.isfinite(lower)
    # An interval may reach back into the subject's earlier rows.
    episode = join_episodes(np.empty((len(y), 0)), y, scored.units).of_row
    survived, total, own = np.zeros((3, len(y)))
    for at_risk, made, evaluate in _transitions(scored, curves):
        before = np.where(bounded, evaluate("cumhaz", np.where(bounded, lower, y.time)), 0.0)
        entered = 0.0 if y.entry is None else evaluate("cumhaz", y.entry)
        survived += np.where(at_risk, before - entered, 0.0)
        if (made & ~inexact).any():
            own += np.where(made & ~inexact, evaluate("hazard", y.time), 0.0)
        if inexact.any():
            within = np.where(at_risk & inexact, evaluate("cumhaz", y.time) - before, 0.0)
            within = np.bincount(episode, within)[episode]
            total += within
            own += np.where(made & inexact, within, 0.0)
    chance = np.where(inexact, -np.expm1(-total) * np.where(own == total, 1.0, own / total), own)
    return np.where(y.event, np.log(chance), 0.0) - survived


def _transitions(scored: Scored, curves: SurvivalCurves | StateCurves) -> Iterator[_Transition]:
    if isinstance(curves, SurvivalCurves):
        yield _Transition(
            np.ones(len(scored), dtype=bool),
            scored.surv.event,
            lambda quantity, times: curves.evaluate(quantity, times[:, None])[:, 0],
        )
        return
    process, outcome = curves.distributions, scored.outcome
    assert isinstance(outcome, StateOutcome)

    def evaluate(transition: int, quantity: str, times: FloatArray) -> FloatArray:
        blocks = (slice(first, first + _BLOCK_ROWS) for first in range(0, len(times), _BLOCK_ROWS))
        values = [getattr(process.take(b), quantity)(transition, times[b, None]) for b in blocks]
        return np.concatenate(values)[:, 0]

    # A refit may number its states differently. The last position is that of censoring.
    position = np.array([*(_position(s, curves.states) for s in outcome.states), -1])
    for k, (origin, destination) in enumerate(process.space.transitions):
        at_risk = position[outcome.origin] == origin
        made = at_risk & (position[outcome.destination] == destination)
        yield _Transition(at_risk, made, partial(evaluate, k))


def _position(state: str, states: tuple[str, ...]) -> int:
    return states.index(state) if state in states else -1

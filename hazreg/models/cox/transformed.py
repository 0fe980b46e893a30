"""The partial likelihood with tt() terms, whose covariates differ at each event time.

Risk sets then share no sums, so the work is rows times event times. It is done on blocks of event
times, as matrices with a row per time and a column per row of the data, which are then forgotten.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ...core.arrays import BoolArray, FloatArray, IntArray
from ...core.errors import HazregError
from ...formula import Design, Rows
from ...formula.transforms import Transform, on_grid, require_pointwise
from ...numerics.gram import gram
from .likelihood import PartialLikelihood, State

_CELLS = 1 << 17
Transforms = dict[int, Transform | None]
"""The transform of each design column that has one. None is the default, the odds of the rank."""


def transforms_of(design: Design, tt: Any) -> Transforms:
    """Match the keyword `tt` with the formula's terms. One transform serves them all."""
    labels = design.labels_of("tt")
    given = list(tt) if isinstance(tt, list | tuple) else [tt]
    if not all(each is None or isinstance(each, str) or callable(each) for each in given):
        raise HazregError(f"tt must be text such as 'x * log(t)', or a function, not {tt!r:.60}.")
    if len(given) not in (1, len(labels)):
        raise HazregError(f"tt has {len(given)} transforms for {len(labels)} tt() terms.")
    pairs = zip(labels, given * len(labels), strict=False)
    return {column: each for label, each in pairs for column in design.terms[label]}


@dataclass(frozen=True, eq=False, kw_only=True)
class TransformedState(State):
    schoenfeld: FloatArray
    scores: FloatArray
    """The score residuals, before their weights."""


class _Block(NamedTuple):
    times: slice
    rows: IntArray
    absent: BoolArray
    """Who is not at risk when."""
    event_times: IntArray
    event_rows: IntArray
    """With `event_times`, where the events are in the block."""


@dataclass(frozen=True, eq=False)
class TransformedLikelihood(PartialLikelihood):
    """The transformed columns of `x` hold their covariates as they came, with `centres` of 0."""

    transforms: Transforms

    @classmethod
    def extending(cls, plain: PartialLikelihood, rows: Rows, transforms: Transforms) -> Self:
        for j, transform in transforms.items():
            plain.x[:, j], plain.centres[:, j] = rows.x[plain.sets.order.rows, j], 0.0
            if transform is not None:
                require_pointwise(transform, rows.x[:, j], plain.sets.event_times)
        return cls(plain.sets, plain.x, plain.centres, plain.offset, plain.units, transforms)

    def of_columns(self, columns: IntArray) -> Self:
        kept = {k: self.transforms[j] for k, j in enumerate(columns) if j in self.transforms}
        return replace(super().of_columns(columns), transforms=kept)

    @np.errstate(all="ignore")
    def at(self, coefficients: FloatArray, spare: FloatArray | None = None) -> TransformedState:
        sets, (n, p), moving = self.sets, self.x.shape, list(self.transforms)
        fixed, weights = self.x.copy(), sets.weighted(np.ones(n))
        fixed[:, moving] = 0.0
        linear = fixed @ coefficients + np.log(weights)
        linear += 0.0 if self.offset is None else self.offset
        count = len(sets.event_ties)
        totals, means = np.empty(len(sets.gone)), np.empty((len(sets.gone), p))
        shifts, centres = np.empty(count), np.zeros((count, p))
        own, own_risk = fixed[sets.event_rows], np.empty(len(sets.event_rows))
        exposure, scores, squares = np.zeros(n), np.zeros((n, p)), np.zeros((p, p))

        for block in self._blocks():
            times, rows, cells = block.times, block.rows, (block.event_times, block.event_rows)
            event_starts = sets.event_starts[times.start : times.stop + 1]
            term_starts = sets.term_starts[times.start : times.stop + 1]
            events, terms = (slice(starts[0], starts[-1]) for starts in (event_starts, term_starts))
            firsts = event_starts[:-1] - events.start
            values, risk = {}, linear[rows] if moving else np.tile(linear[rows], (len(firsts), 1))
            for j in moving:
                values[j], centres[times, j] = self._centred(j, block, firsts)
                own[events, j] = values[j][cells]
                risk = values[j] * coefficients[j] + risk
            np.copyto(risk, -np.inf, where=block.absent)
            shifts[times] = risk.max(axis=1)
            risk -= shifts[times, None]
            own_risk[events] = np.exp(risk, out=risk)[cells]

            x, moments = fixed[rows], {j: risk * z for j, z in values.items()}
            sums = np.column_stack([risk @ x, risk.sum(axis=1)])
            for j in moving:
                sums[:, j] = moments[j].sum(axis=1)
            tied = np.column_stack([own[events] * own_risk[events, None], own_risk[events]])
            time = np.repeat(np.arange(len(firsts)), np.diff(term_starts))
            sums = sums[time] - sets.gone[terms, None] * np.add.reduceat(tied, firsts)[time]
            totals[terms], means[terms] = sums[:, -1], sums[:, :-1] / sums[:, -1:]

            increments, starts = sets.term_weights[terms] / totals[terms], term_starts[:-1]
            rises = np.add.reduceat(increments, starts - terms.start)
            centred = np.add.reduceat(increments[:, None] * means[terms], starts - terms.start)
            exposure[rows] += rises @ risk
            scores[rows] += risk.T @ centred
            for j in moving:
                exposed = rises @ moments[j]
                scores[rows, j] -= exposed
                squares[j] += exposed @ x
                squares[:, j] += exposed @ x
                for k in moving:
                    squares[j, k] += rises @ np.einsum("ti,ti->t", moments[j], values[k])

        # Under Efron's method, a row whose event is tied has partly gone from its own risk set.
        increments, event_weights = sets.term_weights / totals, weights[sets.event_rows]
        missed = increments * sets.gone
        spared = own_risk * sets.for_events(sets.sum_terms(missed))
        schoenfeld = own - sets.for_events(sets.sum_terms(means * sets.shares[:, None]))
        scores -= exposure[:, None] * fixed
        scores[sets.event_rows] += event_weights[:, None] * schoenfeld + spared[:, None] * own
        scores[sets.event_rows] -= own_risk[:, None] * sets.for_events(
            sets.sum_terms(missed[:, None] * means)
        )
        squares += gram(fixed, exposure) - gram(own, spared) - gram(means, sets.term_weights)
        exposure[sets.event_rows] -= spared
        loglik = event_weights @ np.log(own_risk / event_weights)
        loglik -= sets.term_weights @ np.log(totals)

        shifts += centres @ coefficients
        middle = (shifts.min() + shifts.max()) / 2
        scales = sets.for_terms(np.exp(shifts - middle))
        return TransformedState(
            loglik=float(loglik) if math.isfinite(loglik) else -math.inf,
            shifts=np.full(len(self.centres), middle),
            relative_risk=np.empty(0),
            totals=totals * scales,
            means=means + sets.for_terms(centres),
            increments=increments / scales,
            expected=exposure / weights,
            derivatives=(event_weights @ schoenfeld, squares),
            schoenfeld=schoenfeld,
            scores=scores / weights[:, None],
        )

    def schoenfeld(self, state: State) -> FloatArray:
        assert isinstance(state, TransformedState)
        return state.schoenfeld

    def score_sums(
        self,
        state: State,
        weights: FloatArray,
        groups: IntArray | None,
        factors: FloatArray | None = None,
    ) -> FloatArray:
        assert isinstance(state, TransformedState)
        assert factors is None
        scores = self.sets.unsorted(state.scores) * weights[:, None]
        return (
            scores
            if groups is None
            else np.column_stack([np.bincount(groups, s) for s in scores.T])
        )

    def _blocks(self) -> Iterator[_Block]:
        sets, times, start = self.sets, self.sets.event_times, 0
        first, stop = sets.bounds
        while start < len(times):
            widths = stop[start : start + _CELLS // (stop[start] - first[start])] - first[start]
            end = start + (int(np.sum(widths * np.arange(1, len(widths) + 1) <= _CELLS)) or 1)
            own, rows = slice(start, end), np.arange(first[start], stop[end - 1])
            if sets.entry is not None:
                rows = rows[sets.entry[rows] < times[own].max()]
            absent = rows < first[own, None]
            if stop[start] < stop[end - 1]:
                absent |= rows >= stop[own, None]
            if sets.entry is not None:
                absent |= sets.entry[rows] >= times[own, None]
            bounds = sets.event_starts[start : end + 1]
            when = np.repeat(np.arange(end - start), np.diff(bounds))
            who = np.searchsorted(rows, sets.event_rows[bounds[0] : bounds[-1]])
            yield _Block(own, rows, absent, when, who)
            start = end

    def _centred(self, j: int, block: _Block, firsts: IntArray) -> tuple[FloatArray, FloatArray]:
        """Column `j` less its value in each time's first event (0 if not at risk), and that."""
        x, times = self.x[block.rows, j], self.sets.event_times[block.times]
        if (transform := self.transforms[j]) is None:
            repeats = self.units.repeats[self.sets.order.rows[block.rows]]
            values = _rank_odds(x, ~block.absent * repeats)
        else:
            values = on_grid(transform, x, times)
        centres = values[block.event_times[firsts], block.event_rows[firsts]]
        centred = values - centres[:, None]
        np.copyto(centred, 0.0, where=block.absent)
        if not math.isfinite(centred.sum()):
            when, who = np.argwhere(~np.isfinite(values) & ~block.absent)[0]
            raise HazregError(
                f"tt gives {values[when, who]} at x = {x[who]:g} and t = {times[when]:g}, and must "
                "be finite for everyone at risk. For events at time 0, write log(t + 1)."
            )
        return centred, centres


def _rank_odds(x: FloatArray, at_risk: FloatArray) -> FloatArray:
    """Of those `at_risk`, the number below each x over the number above. Equal ones count half."""
    order = np.argsort(x)
    below = np.zeros((len(at_risk), len(x) + 1))
    np.cumsum(at_risk.take(order, axis=1), axis=1, out=below[:, 1:])
    low, high = (below.take(np.searchsorted(x[order], x, side), 1) for side in ("left", "right"))
    low += high
    return low / (2 * below[:, -1:] - low)

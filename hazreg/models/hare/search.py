"""HARE's search for the terms of a log-hazard (Kooperberg, Stone and Truong, 1995).

There are far too many sets of terms to fit them all, so the search walks one path up and one down,
and fits only the models on it. What makes each step cheap is that near its maximum a
log-likelihood is almost quadratic. Adding a term then gains half of its Rao statistic, and deleting
one loses half of its Wald statistic, and both can be read off the current fit.

Going up, it starts from the constant and adds the candidate with the largest Rao statistic: an
absent linear term, a product that the hierarchy permits, or a new knot in time or in a covariate.
It goes on well past the best size, since a term often pays only together with later ones. Going
down, it deletes the term with the smallest Wald statistic that is nobody's parent, which clears out
the early choices that later ones made redundant. Of all models seen, the least
-2 log-likelihood + the cost of its terms wins.

In a large sample the best of many useless candidates always gains a little, and the paper's search
fills up with them. Their one use is to admit, by luck, the parents of a product whose variables
have no effect alone. So after a run of terms that do not pay, all absent linear terms enter, which
offers every such product, and adding stops if the next few terms do not pay either.

A term costs the penalty. A factor, or a product with one, is a single term here (see `grouping`),
which costs the penalty for being chosen and AIC's 2 for each further coefficient: a useless factor
then gets in about as rarely as a useless slope. Clusters, recurrent events and sampling weights can
inflate a useless term's gain, so its cost is multiplied by its design effect, the ratio of robust
to model-based variance when it enters (Rao and Scott, 1981).

The hierarchy keeps the result free of arbitrary choices. A product enters only after its factors,
and a hinge only after its linear term, so moving a covariate's origin changes the coefficients but
not the space of functions. Knots lie on order statistics, so units do not matter either.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from ...core.arrays import FloatArray
from ...numerics.newton import Derivatives, Maximum, newton_step
from .knots import KnotSearch, Start, beats, run_together, search_knot, starting_points, try_each
from .likelihood import NO_SHARES, Likelihood
from .rao_kernels import COLLINEAR, UNUSABLE, bordered, joint_rao, rao_statistics
from .support import EventSupport
from .terms import LINEAR, TIME, Factor, Term, knots_of, new_products, parents

_TOLERANCE = 1e-3
"""The log-likelihood that a model on the path may be short of its maximum."""
MAX_TERMS = 500
_PATIENCE, _LAST_TRIES = 8, 3
_MOST_FORCED = 10
"""A factor with more coefficients is not forced in: its products would be slow to score."""


@dataclass(frozen=True)
class Rules:
    """What the user allows the search to do."""

    penalty: float
    max_effects: int
    max_coefficients: int
    stops_early: bool
    """Whether adding stops once it has gained little for a few steps."""
    takes_shortcut: bool
    """Whether adding also stops after a run of terms that do not pay their cost."""
    linear: frozenset[int]
    """Variables that get no knots."""
    may_interact: Callable[[int, int], bool]
    kept: list[Term]
    """The effects that stay in, each after its parents."""
    min_events: int

    def surcharge(self, df: int) -> float:
        """What an effect costs for its coefficients after the first."""
        return min(self.penalty, 2.0) * (df - 1)


class Step(NamedTuple):
    action: str
    """"start", "add", "delete", or "set aside" for a candidate that could not be fitted."""
    term: Term
    statistic: float
    terms: tuple[Term, ...]
    """One for each coefficient."""
    loglik: float
    cost: float
    coefficients: FloatArray

    @property
    def criterion(self) -> float:
        return -2 * self.loglik + self.cost


class Path(NamedTuple):
    steps: list[Step]
    chosen: int
    thin: tuple[Term, ...]
    """The effects that were worth their cost, but had too few events behind them."""


class _Effect(NamedTuple):
    size: int
    df: int
    design_effect: float
    cost: float


class _Candidate(NamedTuple):
    merit: float
    """The statistic less the surcharge, which makes effects of different sizes comparable."""
    effect: Term
    statistic: float
    df: int


class Search:
    """`barred` effects are known to have no finite estimate."""

    def __init__(
        self,
        likelihood: Likelihood,
        rules: Rules,
        barred: Sequence[Term],
        advance: Callable[[int], None],
    ) -> None:
        self.likelihood, self.sample, self.rules = likelihood, likelihood.sample, rules
        self.grouping, self.advance = self.sample.grouping, advance
        self.support = EventSupport(self.sample, rules.min_events)
        self.steps: list[Step] = []
        self.thin = list(barred)
        earliest = self.sample.lower[self.sample.y.event].min().item()
        self.failed: set[Term] = {((TIME, earliest),), *barred}
        """Effects that cannot enter. A hinge that ends at the first event never can."""
        self.effects: dict[Term, _Effect] = {}
        """The current model, in the order of its coefficients."""
        self.terms: tuple[Term, ...] = ()
        """One for each of those coefficients."""
        self.uses: defaultdict[Factor, int] = defaultdict(lambda: 1)
        """How many effects would hold each factor once a candidate with it is added."""
        self.offered: dict[Term, list[Term]] = {
            effect: self.grouping.expand(effect) for effect in _linear_effects(likelihood)
        }
        """The absent linear effects and permitted products, with their terms."""
        self.starts: dict[int, list[Start]] = {}
        """For each variable that may take a new knot, where to begin looking."""
        self._reopen_knots(TIME)
        for effect in rules.kept:
            terms = self.grouping.expand(effect)
            self._enter(effect, terms, len(terms), 1.0)
        self._record("start", (), math.nan, likelihood.fit(self.terms, _TOLERANCE))
        self.most = min(rules.max_coefficients, len(self.terms) + self.support.affordable)

    def run(self) -> Path:
        self._go_up()
        best = min(step.criterion for step in self.steps)
        # Deleting never raises the log-likelihood, so at some point no smaller model can win.
        while -2 * self.steps[-1].loglik + self.steps[0].cost < best and self._delete():
            best = min(best, self.steps[-1].criterion)
        # A model met in both passes, or an equivalent one, counts where it was first met.
        chosen = next(i for i, s in enumerate(self.steps) if s.criterion <= best + _TOLERANCE)
        return Path(self.steps, chosen, tuple(self.thin))

    def _go_up(self) -> None:
        rules, unpaid = self.rules, 0
        sizes, logliks = [len(self.terms)], [self.steps[0].loglik]
        while (room := min(rules.max_effects - len(self.effects), self.most - sizes[-1])) > 0:
            stalled = rules.takes_shortcut and unpaid >= _PATIENCE
            if stalled and len(absent := self._absent_linear_effects()) < room:
                if absent:
                    if not self._add(only=absent):
                        self.failed.update(absent)
                    sizes, logliks = [len(self.terms)], [self.steps[-1].loglik]
                    unpaid = _PATIENCE
                    continue
                if unpaid >= _PATIENCE + _LAST_TRIES:
                    break
            before = self.steps[-1].criterion
            if not self._add():
                break
            unpaid = 0 if self.steps[-1].criterion < before else unpaid + 1
            sizes.append(len(self.terms))
            logliks.append(self.steps[-1].loglik)
            if rules.stops_early and _has_levelled_off(sizes, logliks):
                break

    def _absent_linear_effects(self) -> list[Term]:
        return [
            effect
            for effect, terms in self.offered.items()
            if len(effect) == 1 and len(terms) <= _MOST_FORCED and effect not in self.failed
        ]

    def _record(self, action: str, effect: Term, statistic: float, fit: Maximum) -> None:
        self.fit = fit
        loglik = fit.loglik + fit.gain if fit.converged else fit.loglik
        cost = sum([entered.cost for entered in self.effects.values()])
        self.steps.append(
            Step(action, effect, statistic, self.terms, loglik, cost, fit.coefficients)
        )
        self.advance(1)

    def _enter(self, effect: Term, terms: list[Term], df: int, design_effect: float) -> None:
        cost = design_effect * (self.rules.penalty + self.rules.surcharge(df))
        self.effects[effect] = _Effect(len(terms), df, design_effect, cost)
        self.terms += tuple(terms)
        for factor in effect:
            self.uses[factor] += 1
        self.offered.pop(effect, None)
        for candidate in new_products(effect, self.effects):
            if self.rules.may_interact(candidate[0][0], candidate[1][0]):
                self.offered[candidate] = self.grouping.expand(candidate)
        if len(effect) == 1:
            self._reopen_knots(effect[0][0])

    def _reopen_knots(self, variable: int) -> None:
        if variable not in self.rules.linear and (
            variable == TIME or not self.sample.binary[variable]
        ):
            values = self.sample.order_statistics(variable)
            knots = knots_of(variable, self.effects)
            self.starts[variable] = starting_points(values, knots)
            self.support.set_knots(variable, knots)

    def _add(self, only: Sequence[Term] = ()) -> bool:
        """Add the best candidate that can be fitted, and say whether there was one."""
        scorer = _Scorer(self)
        ranked = scorer.best_candidates(only)
        while ranked:
            top = max(ranked).merit
            best = next(c for c in ranked if not beats(top, c.merit))
            if not self.support.allows(best.effect, self.uses):
                self.thin += [best.effect] * (best.merit > self.rules.penalty)
            else:
                terms = self.grouping.expand(best.effect)
                start = np.zeros(len(scorer.table) + len(terms))
                start[: len(scorer.table)] = self.fit.coefficients
                larger = (*self.terms, *terms)
                fit = self.likelihood.fit(larger, _TOLERANCE, start, scorer.with_added(terms))
                if fit.converged:
                    design_effect = self._design_effect(larger, start, fit)
                    self._enter(best.effect, terms, best.df, design_effect)
                    self._record("add", best.effect, best.statistic, fit)
                    return True
                self._record("set aside", best.effect, best.statistic, self.fit)
            self.failed.add(best.effect)
            ranked.remove(best)
        return False

    def _design_effect(self, terms: Sequence[Term], start: FloatArray, fit: Maximum) -> float:
        """Of the terms that were just added, and at least 1.

        Scores are taken halfway from `start` to the fit. At the fit, a term that follows one
        subject leaves it no residual. At the start, a real effect would pass for clustering.
        """
        if not self.sample.needs_sandwich:
            return 1.0
        whitened, table = fit.whitener[len(self.terms) :], self.likelihood.table(terms)
        robust = self.likelihood.sandwich(table, (start + fit.coefficients) / 2, whitened.T)
        return max(1.0, robust.trace() / max(np.count_nonzero(whitened.any(axis=1)), 1))

    def _delete(self) -> bool:
        covariance, coefficients = self.fit.covariance, self.fit.coefficients + self.fit.step
        values, variances = coefficients.tolist(), covariance.diagonal().tolist()
        needed = set(chain(self.rules.kept, *map(parents, self.effects)))
        if self.grouping.margins:
            needed.update(*map(self.grouping.margins_of, self.effects))
        removable, end = [], 0
        for effect, (size, df, design_effect, _) in self.effects.items():
            j, end = end, end + size
            if effect not in needed:
                if size == 1:
                    wald = values[j] * values[j] / variances[j] if variances[j] else 0.0
                else:
                    wald = 2 * _solve(covariance[j:end, j:end], coefficients[j:end])[2]
                merit = wald / design_effect - self.rules.surcharge(df)
                removable.append((merit, wald, effect, slice(j, end)))
        if not removable:
            return False
        least = min(c[0] for c in removable)
        _, wald, effect, own = next(c for c in removable if not beats(c[0], least))
        # Start from where the quadratic approximation peaks once those coefficients are zero.
        coefficients -= _solve(covariance[own, own], coefficients[own])[1] @ covariance[own]
        start = np.concatenate([coefficients[: own.start], coefficients[own.stop :]])
        del self.effects[effect]
        self.terms = self.terms[: own.start] + self.terms[own.stop :]
        self._record("delete", effect, wald, self.likelihood.fit(self.terms, _TOLERANCE, start))
        return True


def _solve(matrix: FloatArray, vector: FloatArray) -> tuple[FloatArray, FloatArray, float]:
    return newton_step(np.ascontiguousarray(matrix), vector, COLLINEAR)


class _Scorer:
    """The Rao statistics of candidates, against one fitted model."""

    def __init__(self, search: Search) -> None:
        self.search, self.likelihood = search, search.likelihood
        self.table = self.likelihood.table(search.terms)
        self.fit = self.likelihood.for_scoring(self.table, search.fit)
        self._scored: list[tuple[Sequence[Term], FloatArray]] = []

    def best_candidates(self, only: Sequence[Term]) -> list[_Candidate]:
        """The usable linear effects and products, and each variable's best new knot, or `only`."""
        search, likelihood = self.search, self.likelihood
        knotted = [variable for variable, starts in search.starts.items() if starts and not only]
        binned = [v for v in knotted if v != TIME] if likelihood.degree == 1 else []
        room = search.most - len(self.table)
        offered = {
            effect: terms
            for effect, terms in search.offered.items()
            if len(terms) <= room and effect not in search.failed and (not only or effect in only)
        }
        if search.grouping.margins:
            margins_of, model = search.grouping.margins_of, search.effects.keys()
            offered = {e: terms for e, terms in offered.items() if model >= set(margins_of(e))}
        shares = likelihood.row_shares(len(self.table)) if binned else NO_SHARES
        unfilled = [shares]  # Only the first pass fills them.

        def by_pass(terms: list[Term]) -> list[float]:
            out = unfilled.pop() if unfilled else NO_SHARES
            sums = likelihood.candidate_sums(self.table, self.fit.coefficients, terms, out)
            return self._rao(terms, sums)

        direct = self._searches([v for v in knotted if v not in binned])
        groups = [terms for terms in offered.values() if len(terms) > 1]
        grouped = list(chain(*groups))
        single = [effect for effect, terms in offered.items() if len(terms) == 1]
        found = run_together([try_each(grouped + single), *direct], by_pass)[len(grouped) :]
        if binned:
            totals = likelihood.bin_totals(shares, binned)
            found += run_together(
                self._searches(binned),
                lambda hinges: self._rao(hinges, likelihood.hinge_sums(shares, totals, hinges)),
            )
        candidates = [_Candidate(rao, term, rao, 1) for rao, term in found if rao != UNUSABLE]
        end, fit = 0, self.fit
        for terms in groups:  # They came first in the first pass.
            first, end = end, end + len(terms)
            sums, among = self._scored[0][1][first:end], self._among(terms)
            rao, df = joint_rao(sums, among, fit.whitener, fit.score)
            if df:
                candidates.append(_Candidate(rao - search.rules.surcharge(df), terms[0], rao, df))
        return candidates

    def with_added(self, terms: list[Term]) -> Derivatives:
        """A candidate's sums are the new rows of the derivatives, so its first step is free."""
        scored, sums = next(each for each in self._scored if terms[0] in each[0])
        old, sums = self.fit, sums[(first := scored.index(terms[0])) : first + len(terms)]
        return old.loglik, *bordered(old.score, old.information, sums, self._among(terms))

    def _among(self, terms: list[Term]) -> FloatArray:
        """The information that the columns of a basis share. No row has two dummies."""
        if self.search.sample.overlapping.isdisjoint(dict(terms[0])):
            return NO_SHARES
        table = np.vstack([self.table, self.likelihood.table(terms)])
        at = np.append(self.fit.coefficients, np.zeros(len(terms)))
        return self.likelihood.candidate_sums(table, at, terms)[:, len(self.table) : -2].copy()

    def _searches(self, variables: Sequence[int]) -> list[KnotSearch]:
        search = self.search
        return [
            search_knot(v, search.sample.order_statistics(v), search.starts[v]) for v in variables
        ]

    def _rao(self, terms: Sequence[Term], sums: FloatArray) -> list[float]:
        self._scored.append((terms, sums))
        statistics = rao_statistics(sums, self.fit.whitener, self.fit.score).tolist()
        failed, allows_knot = self.search.failed, self.search.support.allows_knot
        for j, term in enumerate(terms):  # The bisection must not settle on a barred knot.
            is_knot = len(term) == 1 and term[0][1] != LINEAR
            if is_knot and (term in failed or not allows_knot(*term[0])):
                statistics[j] = UNUSABLE
        return statistics


def _has_levelled_off(sizes: Sequence[int], logliks: Sequence[float]) -> bool:
    """Whether the last three or more additions gained less than chance alone would."""
    earlier = zip(sizes[1:-3], logliks[1:-3], strict=True)
    return any(logliks[-1] - loglik < (sizes[-1] - size) / 2 - 0.5 for size, loglik in earlier)


def _linear_effects(likelihood: Likelihood) -> list[Term]:
    """Ties go to the first candidate, so that order must come from the data, not the formula."""
    sample = likelihood.sample
    varying = np.flatnonzero(sample.highest[:TIME] > sample.lowest[:TIME])
    linear: list[Term] = [((c, LINEAR),) for c in varying.tolist()]
    constant = likelihood.fit([()], math.inf)
    sums = likelihood.candidate_sums(likelihood.table([()]), constant.coefficients, linear)
    statistics = rao_statistics(sums, constant.whitener, constant.score)
    order = np.argsort(-np.sign(sums[:, 1]) * statistics, kind="stable")
    return [sample.grouping.effect(linear[j]) for j in order.tolist()]

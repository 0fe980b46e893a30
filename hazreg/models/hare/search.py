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
-2 log-likelihood + penalty * size wins.

The hierarchy keeps the result free of arbitrary choices. A product enters only after its factors,
and a hinge only after its linear term, so moving a covariate's origin changes the coefficients but
not the space of functions. Knots lie on order statistics, so units do not matter either.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...core.arrays import FloatArray
from ...numerics.newton import Maximum
from .knot_kernels import UNUSABLE, rao_statistics
from .knots import KnotSearch, Start, beats, run_together, search_knot, starting_points, try_each
from .likelihood import NO_SHARES, Likelihood
from .support import EventSupport
from .terms import LINEAR, TIME, Factor, Term, knots_of, new_products, parents, with_ancestors

_TOLERANCE = 1e-3
"""The log-likelihood that a model on the path may be short of its maximum."""


@dataclass(frozen=True)
class Rules:
    """What the user allows the search to do."""

    penalty: float
    maxdim: int
    stops_early: bool
    """Whether adding stops once it has gained little for a few steps."""
    linear: frozenset[int]
    """Variables that get no knots."""
    may_interact: Callable[[int, int], bool]
    keep: tuple[Term, ...]
    min_events: float


class Step(NamedTuple):
    action: str
    """"start", "add", "delete", or "set aside" for a candidate that could not be fitted."""
    term: Term
    statistic: float
    terms: tuple[Term, ...]
    loglik: float
    coefficients: FloatArray


class Path(NamedTuple):
    steps: list[Step]
    chosen: int
    thin: tuple[Term, ...]
    """The terms with too few events that made this search replace a first one."""


def select_terms(
    likelihood: Likelihood, rules: Rules, barred: Sequence[Term], advance: Callable[[int], None]
) -> Path:
    """Search freely. Only if that chooses a term with too few events, search again without such.

    Thin terms often pass through a search and leave it, and barring them from the start would
    change the model for no gain. `barred` terms are known to be thin already.
    """
    if not rules.min_events:
        return _Search(likelihood, rules, None, (), advance).run()
    support, kept = EventSupport(likelihood.sample), len(with_ancestors(rules.keep))
    affordable = kept + int(support.events // rules.min_events)
    thin = tuple(barred)
    if not thin:
        path = _Search(likelihood, rules, None, (), advance).run()
        chosen = path.steps[path.chosen].terms
        uses = Counter(factor for term in chosen for factor in term)
        selected = chosen[kept:affordable]
        thin = tuple(t for t in selected if support.per_coefficient(t, uses) < rules.min_events)
        thin += chosen[affordable:]
        if not thin:
            return path
    rules = replace(rules, maxdim=min(rules.maxdim, affordable))
    return _Search(likelihood, rules, support, barred, advance).run()._replace(thin=thin)


class _Search:
    def __init__(
        self,
        likelihood: Likelihood,
        rules: Rules,
        support: EventSupport | None,
        barred: Sequence[Term],
        advance: Callable[[int], None],
    ) -> None:
        self.likelihood, self.sample, self.rules = likelihood, likelihood.sample, rules
        self.support, self.advance = support, advance
        self.kept = with_ancestors(rules.keep)
        self.steps: list[Step] = []
        first_event = self.sample.y.time[self.sample.y.event.argmax()].item()
        self.failed: set[Term] = {((TIME, first_event),), *barred}
        """Terms that cannot be fitted. A hinge that ends at the first event never can."""
        self.terms: dict[Term, None] = {}
        """The current model, as an ordered set."""
        self.uses: defaultdict[Factor, int] = defaultdict(lambda: 1)
        """How many terms would hold each factor once a candidate with it is added."""
        covariates = _covariates_in_fixed_order(likelihood)
        self.offered: dict[Term, None] = {((c, LINEAR),): None for c in covariates}
        """The absent linear terms and permitted products."""
        self.starts: dict[int, list[Start]] = {}
        """For each variable that may take a new knot, where to begin looking."""
        self._reopen_knots(TIME)
        for term in self.kept:
            self._enter(term)
        self._record("start", (), math.nan, likelihood.fit(self.kept, _TOLERANCE))

    def run(self) -> Path:
        logliks = [self.steps[0].loglik]
        while len(self.terms) < self.rules.maxdim and self._add():
            logliks.append(self.steps[-1].loglik)
            if self.rules.stops_early and _has_levelled_off(logliks):
                break
        best = min(map(self._criterion, self.steps))
        # Deleting never raises the log-likelihood, so at some point no smaller model can win.
        floor = self.rules.penalty * len(self.kept)
        while -2 * self.steps[-1].loglik + floor < best and self._delete():
            best = min(best, self._criterion(self.steps[-1]))
        # A model met in both passes, or an equivalent one, counts where it was first met.
        chosen = next(
            i for i, s in enumerate(self.steps) if self._criterion(s) <= best + _TOLERANCE
        )
        return Path(self.steps, chosen, ())

    def _criterion(self, step: Step) -> float:
        return -2 * step.loglik + self.rules.penalty * len(step.terms)

    def _record(self, action: str, term: Term, statistic: float, fit: Maximum) -> None:
        self.fit = fit
        loglik = fit.loglik + fit.gain if fit.converged else fit.loglik
        self.steps.append(
            Step(action, term, statistic, tuple(self.terms), loglik, fit.coefficients)
        )
        self.advance(1)

    def _enter(self, term: Term) -> None:
        self.terms[term] = None
        for factor in term:
            self.uses[factor] += 1
        self.offered.pop(term, None)
        for candidate in new_products(term, self.terms):
            if self.rules.may_interact(candidate[0][0], candidate[1][0]):
                self.offered[candidate] = None
        if len(term) == 1:
            self._reopen_knots(term[0][0])

    def _reopen_knots(self, variable: int) -> None:
        if variable not in self.rules.linear and (
            variable == TIME or not self.sample.binary[variable]
        ):
            values = self.sample.order_statistics(variable)
            self.starts[variable] = starting_points(values, knots_of(variable, self.terms))

    def _add(self) -> bool:
        """Add the best candidate that can be fitted, and say whether there was one."""
        scorer = _Scorer(self)
        ranked = scorer.best_candidates()
        while ranked:
            top = max(ranked)[0]
            statistic, term = best = next(c for c in ranked if not beats(top, c[0]))
            fit = self._fit_with(term, scorer.sums_of(term))
            if fit.converged:
                self._enter(term)
                self._record("add", term, statistic, fit)
                return True
            self._record("set aside", term, statistic, self.fit)
            self.failed.add(term)
            ranked.remove(best)
        return False

    def _fit_with(self, term: Term, sums: FloatArray) -> Maximum:
        """The candidate's sums are the new row of the derivatives, so the first step is free."""
        old, p = self.fit, len(self.terms)
        start, score, information = np.zeros(p + 1), np.empty(p + 1), np.empty((p + 1, p + 1))
        start[:p], score[:p], information[:p, :p] = old.coefficients, old.score, old.information
        information[p, :p] = information[:p, p] = sums[:p]
        score[p], information[p, p] = sums[p], sums[p + 1]
        at_start = (old.loglik, score, information)
        return self.likelihood.fit([*self.terms, term], _TOLERANCE, start, at_start)

    def _delete(self) -> bool:
        terms, covariance = list(self.terms), self.fit.covariance
        coefficients = self.fit.coefficients + self.fit.step
        needed = Counter(parent for term in terms for parent in parents(term))
        values, variances = coefficients.tolist(), covariance.diagonal().tolist()
        removable = [
            (values[j] * values[j] / variances[j] if variances[j] else 0.0, j)
            for j in range(len(self.kept), len(terms))
            if terms[j] not in needed
        ]
        if not removable:
            return False
        least = min(removable)[0]
        statistic, j = next(c for c in removable if not beats(c[0], least))
        # Start from where the quadratic approximation peaks once that coefficient is zero.
        if variances[j]:
            coefficients -= covariance[j] * (values[j] / variances[j])
        coefficients[j:-1] = coefficients[j + 1 :]
        del self.terms[terms[j]]
        fit = self.likelihood.fit(list(self.terms), _TOLERANCE, coefficients[:-1])
        self._record("delete", terms[j], statistic, fit)
        return True


class _Scorer:
    """The Rao statistics of candidates, against one fitted model."""

    def __init__(self, search: _Search) -> None:
        self.search, self.likelihood, self.fit = search, search.likelihood, search.fit
        self.table = self.likelihood.table(list(search.terms))
        self._scored: list[tuple[Sequence[Term], FloatArray]] = []

    def best_candidates(self) -> list[tuple[float, Term]]:
        """The usable linear terms and products, and each variable's best new knot."""
        search, likelihood = self.search, self.likelihood
        knotted = [variable for variable, starts in search.starts.items() if starts]
        binned = [v for v in knotted if v != TIME] if likelihood.degree == 1 else []
        offered = [term for term in search.offered if self._allowed(term)]
        shares = likelihood.row_shares(len(self.table)) if binned else NO_SHARES
        unfilled = [shares]  # Only the first pass fills them.

        def by_pass(terms: list[Term]) -> list[float]:
            out = unfilled.pop() if unfilled else NO_SHARES
            sums = likelihood.candidate_sums(self.table, self.fit.coefficients, terms, out)
            return self._rao(terms, sums)

        direct = self._searches([v for v in knotted if v not in binned])
        found = run_together([try_each(offered), *direct], by_pass)
        if binned:
            totals = likelihood.bin_totals(shares, binned)
            found += run_together(
                self._searches(binned),
                lambda hinges: self._rao(hinges, likelihood.hinge_sums(shares, totals, hinges)),
            )
        return [candidate for candidate in found if candidate[0] != UNUSABLE]

    def sums_of(self, term: Term) -> FloatArray:
        return next(sums[terms.index(term)] for terms, sums in self._scored if term in terms)

    def _allowed(self, term: Term) -> bool:
        search = self.search
        if term in search.failed or search.support is None:
            return term not in search.failed
        return search.support.per_coefficient(term, search.uses) >= search.rules.min_events

    def _searches(self, variables: Sequence[int]) -> list[KnotSearch]:
        sample, starts = self.search.sample, self.search.starts
        return [search_knot(v, sample.order_statistics(v), starts[v]) for v in variables]

    def _rao(self, terms: Sequence[Term], sums: FloatArray) -> list[float]:
        self._scored.append((terms, sums))
        statistics = rao_statistics(sums, self.fit.whitener, self.fit.score).tolist()
        if self.search.support is None and self.search.failed.isdisjoint(terms):
            return statistics
        return [s if self._allowed(t) else UNUSABLE for s, t in zip(statistics, terms, strict=True)]


def _has_levelled_off(logliks: Sequence[float]) -> bool:
    """Whether the last three or more additions gained less than chance alone would."""
    last = len(logliks) - 1
    return any(logliks[last] - logliks[q] < (last - q) / 2 - 0.5 for q in range(1, last - 2))


def _covariates_in_fixed_order(likelihood: Likelihood) -> list[int]:
    """Ties go to the first candidate, so that order must come from the data, not the formula."""
    sample = likelihood.sample
    varying = np.flatnonzero(sample.highest[:TIME] > sample.lowest[:TIME])
    linear: list[Term] = [((c, LINEAR),) for c in varying.tolist()]
    constant = likelihood.fit([()], math.inf)
    sums = likelihood.candidate_sums(likelihood.table([()]), constant.coefficients, linear)
    statistics = rao_statistics(sums, constant.whitener, constant.score)
    return varying[np.argsort(-np.sign(sums[:, 1]) * statistics, kind="stable")].tolist()

"""A model while it is being built: effects are added to it, and it is fitted again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ....core.arrays import FloatArray, IntArray
from ....core.errors import HazregError
from ....numerics.penalised import PenalisedFit, Penalty, Pool, maximise_penalised
from ....numerics.threads import Threads
from .axes import TimeAxis
from .covariates import Covariate
from .follow_up import FollowUp
from .likelihood import Likelihood
from .model import ONE, Basis, Combined, Tabulated, interpolate

MAX_COEFFICIENTS = 5000
UNSHRUNK = 1e4
"""The variance of a kept effect. It is finite so that one with no events has an estimate."""
_KEPT_CELLS = 1 << 24
BASELINE = -1
"""In place of a shape, it marks the baseline function that has the first feature's number."""
Term = tuple[int, int, int]
Kind = Literal["baseline", "straight", "curve", "change", "product"]


@dataclass(eq=False)
class Effect:
    """Some terms whose coefficients have one variance a priori."""

    kind: Kind
    covariates: tuple[int, ...]
    terms: list[Term]
    variance: float
    pool: Pool | None
    """None if the variance is fixed."""
    matrix: FloatArray | None = None
    dispersion: float = 1.0
    is_step: bool = False
    columns: IntArray = field(init=False)
    """Where its coefficients were in the last fit."""

    @property
    def precisions(self) -> FloatArray:
        """The `matrix`, with ones in place of None."""
        return np.ones(len(self.terms)) if self.matrix is None else self.matrix

    @property
    def penalty(self) -> Penalty:
        return Penalty(self.columns, self.variance, self.matrix, None, self.pool, self.dispersion)


Groups = dict[tuple[Kind, tuple[int, ...]], list[Effect]]
"""Effects by their kind and covariates. Corners come after the smooth part."""


class Draft:
    likelihood: Likelihood
    fit: PenalisedFit

    def __init__(
        self,
        follow_up: FollowUp,
        time: TimeAxis,
        covariates: Sequence[Covariate],
        robust: bool,
        threads: Threads,
        advance: Callable[[int], None],
    ) -> None:
        self.follow_up, self.time, self.covariates = follow_up, time, covariates
        self.robust, self._threads, self._advance = robust, threads, advance
        self.effects: list[Effect] = []
        self.shapes = time.shapes
        self.sources: list[Tabulated | Combined] = [each.source for each in covariates]
        self.feature_names = ["", *(name for each in covariates for name in each.names)]
        self.owners = [-1, *(k for k, each in enumerate(covariates) for _ in each.names)]
        """The covariate of each feature."""
        self.source_owners = list(range(len(covariates)))
        self.shape_names = ["", *(f"g(time).{k}" for k in range(1, len(self.shapes)))]
        self.coefficients = {(BASELINE, 0, ONE): float(follow_up.constant_hazard.coefficients[0])}
        self._features: dict[Tabulated | Combined, FloatArray] = {}

    @property
    def basis(self) -> Basis:
        return self.likelihood.basis

    def grouped_effects(self) -> Groups:
        groups: Groups = {}
        for effect in self.effects:
            groups.setdefault((effect.kind, effect.covariates), []).append(effect)
        return groups

    def add_features(
        self, covariate: int, source: Tabulated | Combined, names: Sequence[str]
    ) -> range:
        """More functions of a covariate. Returns their numbers."""
        first = len(self.owners)
        self.sources.append(source)
        self.source_owners.append(covariate)
        self.owners += [covariate] * len(names)
        self.feature_names += names
        return range(first, len(self.owners))

    def add_shapes(self, table: FloatArray, names: Sequence[str]) -> range:
        """More functions of time, on the breaks. Returns their numbers."""
        self.shapes = np.vstack([self.shapes, table])
        self.shape_names += names
        return range(len(self.shapes) - len(names), len(self.shapes))

    def use_breaks(self, breaks: FloatArray) -> None:
        """Tabulate the same functions of time on `breaks`, which include the present ones."""
        self.shapes = interpolate(self.time.breaks, self.shapes, breaks)
        self.time = self.time.on(breaks)
        self.lay_out()

    def name(self, term: Term) -> str:
        shape, first, second = term
        if shape == BASELINE:
            return f"s(time).{first}" if first else "Intercept"
        parts = [self.feature_names[first], self.feature_names[second], self.shape_names[shape]]
        return ":".join(filter(None, parts))

    def refit(self, df_tolerance: float, tolerance: float = np.inf) -> None:
        """By default it stops as soon as the variances are settled."""
        terms = self.lay_out()
        start = np.array([self.coefficients.get(term, 0.0) for term in terms])

        def derivatives(coefficients: FloatArray) -> tuple[float, FloatArray, FloatArray]:
            self._advance(1)
            return self.likelihood.derivatives(coefficients)

        at_start = derivatives(start)
        if self.robust:
            self._measure_dispersions(start, at_start[2])
        penalties = [effect.penalty for effect in self.effects]
        # Such a step changes the hazards by about 5%, which hardly moves the variances.
        near = max(1.0, 1e-3 * self.follow_up.n_events)
        self.fit = maximise_penalised(
            derivatives, start, penalties, tolerance, df_tolerance, near, at_start=at_start
        )
        for effect, variance in zip(self.effects, self.fit.variances.tolist(), strict=True):
            effect.variance = variance
        self.coefficients = dict(zip(terms, self.fit.coefficients.tolist(), strict=True))

    def lay_out(self) -> list[Term]:
        """Set up the `likelihood` of the present effects. Returns the terms in their order."""
        terms = [(BASELINE, 0, ONE), *(term for effect in self.effects for term in effect.terms)]
        if len(terms) > MAX_COEFFICIENTS:
            raise HazregError(
                f"This smooth model would have {len(terms):,} coefficients, and the limit is "
                f"{MAX_COEFFICIENTS:,}. Use fewer covariates or levels, or pass linear=True or "
                "prophaz=True."
            )
        terms.sort(key=lambda term: term[0])
        place = {term: column for column, term in enumerate(terms)}
        for effect in self.effects:
            effect.columns = np.array([place[term] for term in effect.terms])
        basis, features, x = self.basis_of(terms), None, self.follow_up.x
        if len(x) * max(len(basis), len(self.owners)) <= _KEPT_CELLS:
            known = self._features
            self._features = {s: known[s] if s in known else s(x) for s in self.sources}
            features = list(self._features.values())
        self.likelihood = Likelihood(basis, self.follow_up, features, self._threads)
        return terms

    def basis_of(self, terms: Sequence[Term]) -> Basis:
        """The `terms` must be in order of their shapes."""
        table = np.array(terms, dtype=np.int64)
        own = table[:, 0] == BASELINE
        baseline = self.time.baseline[table[own, 1]]
        shapes = self.shapes[: max(terms[-1][0], 0) + 1]
        return Basis(self.time.breaks, baseline, shapes, tuple(self.sources), table[~own])

    def _measure_dispersions(self, coefficients: FloatArray, information: FloatArray) -> None:
        """Each effect's design effect: the ratio of its robust to its model-based variance.

        It is measured before the effect is fitted, which would make the residuals too small.
        """
        score = np.zeros(len(coefficients))
        penalties = [
            Penalty(e.columns, e.variance if e.pool is None else e.pool.guess, e.matrix)
            for e in self.effects
        ]
        prior = maximise_penalised(
            lambda _: (0.0, score, information), score, penalties, max_rounds=0
        )
        inverse = prior.covariance
        robust = inverse @ self.likelihood.score_variance(coefficients) @ inverse
        modelled = inverse @ information @ inverse
        for effect in self.effects:
            if effect.pool is not None:
                own = np.ix_(effect.columns, effect.columns)
                weights = prior.penalty[own]
                expected = max(float(np.vdot(weights, modelled[own])), 1e-300)
                effect.dispersion = max(float(np.vdot(weights, robust[own])) / expected, 1.0)

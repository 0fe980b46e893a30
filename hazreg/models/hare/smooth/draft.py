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
from .model import ONE, Basis, Combined, Tabulated

MAX_COEFFICIENTS = 5000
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
    columns: IntArray = field(init=False)
    """Where its coefficients were in the last fit."""

    @property
    def penalty(self) -> Penalty:
        return Penalty(self.columns, self.variance, self.matrix, None, self.pool, self.dispersion)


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
        self.baseline, self.shapes = time.baseline, time.shapes
        self.sources: list[Tabulated | Combined] = [each.source for each in covariates]
        self.feature_names = ["", *(name for each in covariates for name in each.names)]
        self.owners = [-1, *(k for k, each in enumerate(covariates) for _ in each.names)]
        """The covariate of each feature."""
        self.source_owners = list(range(len(covariates)))
        exposure = follow_up.weights @ ((follow_up.lower + follow_up.upper) / 2 - follow_up.entry)
        self.coefficients = {(BASELINE, 0, ONE): float(np.log(follow_up.n_events / exposure))}

    @property
    def basis(self) -> Basis:
        return self.likelihood.basis

    def null_loglik(self) -> float:
        """Of the constant hazard. Call it before any effect is added."""
        self.refit(1e-6, 1e-6)
        return self.fit.loglik

    def names(self) -> tuple[str, ...]:
        def name(shape: int, first: int, second: int) -> str:
            if shape == BASELINE:
                return f"s(time).{first}" if first else "Intercept"
            parts = [self.feature_names[first], self.feature_names[second]]
            return ":".join(filter(None, [*parts, f"g(time).{shape}" * (shape != ONE)]))

        return tuple(name(*term) for term in self.coefficients)

    def refit(self, tolerance: float, df_tolerance: float) -> None:
        terms = self._lay_out()
        start = np.array([self.coefficients.get(term, 0.0) for term in terms])

        def derivatives(coefficients: FloatArray) -> tuple[float, FloatArray, FloatArray]:
            self._advance(1)
            return self.likelihood.derivatives(coefficients)

        at_start = derivatives(start)
        if self.robust:
            self._measure_dispersions(start, at_start[2])
        penalties = [effect.penalty for effect in self.effects]
        self.fit = maximise_penalised(
            derivatives, start, penalties, tolerance, df_tolerance, at_start=at_start
        )
        for effect, variance in zip(self.effects, self.fit.variances.tolist(), strict=True):
            effect.variance = variance
        self.coefficients = dict(zip(terms, self.fit.coefficients.tolist(), strict=True))

    def _lay_out(self) -> list[Term]:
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
        table = np.array(terms, dtype=np.int64)
        own = table[:, 0] == BASELINE
        baseline = self.baseline[table[own, 1]]
        basis = Basis(self.time.breaks, baseline, self.shapes, tuple(self.sources), table[~own])
        self.likelihood = Likelihood(basis, self.follow_up, self._threads)
        return terms

    def _measure_dispersions(self, coefficients: FloatArray, information: FloatArray) -> None:
        """Each effect's design effect: the ratio of its robust to its model-based variance.

        It is measured before the effect is fitted, which would make the residuals too small.
        """
        score = np.zeros(len(coefficients))
        penalties = [
            Penalty(e.columns, e.variance if e.pool is None else e.pool.guess, e.matrix)
            for e in self.effects
        ]
        inverse = maximise_penalised(
            lambda _: (0.0, score, information), score, penalties, max_rounds=0
        ).covariance
        robust = np.einsum(
            "ij,ij->i", inverse @ self.likelihood.score_variance(coefficients), inverse
        )
        modelled = np.einsum("ij,ij->i", inverse @ information, inverse)
        for effect in self.effects:
            if effect.pool is not None:
                own = effect.columns
                matrix = np.ones(len(own)) if effect.matrix is None else effect.matrix
                scales = matrix if matrix.ndim == 1 else matrix.diagonal()
                ratio = (scales @ robust[own]) / max(scales @ modelled[own], 1e-300)
                effect.dispersion = max(float(ratio), 1.0)

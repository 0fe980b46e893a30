"""A Cox model for each cause or transition, with one covariance for all their coefficients."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from ...core.arrays import BoolArray, FloatArray, IntArray
from ...core.errors import HazregError
from ...core.shapes import check_shapes
from ...core.timefix import tie_close_times
from ...curves.proportional import ProportionalDistributions
from ...curves.proportional_states import ProportionalTransitions
from ...data.outcomes import StateOutcome
from ...formula import ModelFrame, Rows
from ...inference.anova import chi2_table
from ...numerics.significance import above_rounding, wald_statistic
from ...report.summary import Summary
from ...results import TransitionResults
from ...results.specification import Specification
from .bands import clusters_by_stratum
from .hazard_influence import CELLS, HazardInfluence, Units, no_bands_once_saved
from .likelihood import PartialLikelihood
from .notes import aliasing_notes, infinite_note
from .results import CoxResults
from .state_coefficients import StateCoefficientResults


@dataclass(frozen=True, eq=False, kw_only=True)
class CoxTransitions(ProportionalTransitions):
    x: FloatArray
    influences: tuple[HazardInfluence, ...] | None
    stratum_clusters: FloatArray | None

    def take(self, subjects: slice | IntArray) -> Self:
        taken = replace(super().take(subjects), x=self.x[subjects])
        vars(taken)["jump_times"] = self.jump_times
        return taken

    @property
    def clusters(self) -> FloatArray | None:
        return None if self.stratum_clusters is None else self.stratum_clusters[self.strata, None]

    def probability_se(self, state: int, times: FloatArray) -> FloatArray:
        """From each unit's influence, through every increment of every transition's hazard."""
        if self.influences is None:
            raise no_bands_once_saved()
        times = np.broadcast_to(times, (len(self), times.shape[1]))
        size = max(self.setup_cost, *(len(each.likelihood.x) for each in self.influences))
        se, count = np.empty(times.shape), max(1, CELLS // size // len(self.hazards))
        for i in range(len(self)):
            subject = self.take(slice(i, i + 1))
            for start in range(0, times.shape[1], count):
                columns = slice(start, start + count)
                influence = subject._influence(state, times[i, columns])
                se[i, columns] = np.sqrt(np.einsum("ut,ut->t", influence, influence))
        return se

    def _influence(self, state: int, times: FloatArray) -> FloatArray:
        """On the probabilities of the one subject."""
        assert self.influences is not None
        assert self.jump_times is not None
        stratum, total = self.strata[0], np.zeros((self.influences[0].units.size, len(times)))
        for each, elasticity in zip(self.influences, self.elasticities(state, times), strict=True):
            if not elasticity.any():
                continue
            sets = each.likelihood.sets
            own = np.arange(*sets.stratum_times[stratum : stratum + 2])
            steps = np.searchsorted(self.jump_times, sets.event_times[own], "right")
            own, steps = own[steps > 0], steps[steps > 0] - 1
            factors = np.zeros((len(sets.event_ties), len(times)))
            factors[own] = elasticity[steps] / sets.sum_terms(each.state.increments)[own, None]
            total += each.on_hazard(sets.for_terms(factors))
            on_risk = each.on_coefficients @ (self.x[0] - each.likelihood.centres[stratum])
            total += np.outer(on_risk, elasticity.sum(axis=0))
        return total


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Apart(TransitionResults):
    model_name = "coxph"

    fits: tuple[CoxResults, ...]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CoxStateResults(TransitionResults, StateCoefficientResults):
    """What `coxph` returns for a factor status. ``fit[transition]`` is an ordinary Cox fit.

    Coefficients have R's names: ``age_1:3`` is for moves from the first of `states` to the third.

    Examples:
        >>> import hazreg
        >>> fit = hazreg.coxph("Surv(time, factor(status)) ~ age", hazreg.datasets.load("pbc"))
        >>> fit.params.round(3).to_dict()
        {'age_1:2': -0.091, 'age_1:3': 0.039}
        >>> fit.hazard_ratios().round(2)
                 estimate  lower  upper
        age_1:2      0.91   0.88   0.94
        age_1:3      1.04   1.02   1.06
        >>> fit.equality_tests().round(2)
              chi2  df  P>chi2
        age  47.81   1     0.0
        >>> by_term, overall = fit.wald_test_terms(), fit.global_tests()

    References:
        Prentice et al. (1978); Andersen, Hansen and Keiding (1991) for predictions.
    """

    model_name = "coxph"

    fits: tuple[CoxResults, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        size = len(self.fits) * len(self.design.columns)
        check_shapes(self, {"names": "p", "coefficients": "p", "covariance": "pp"}, p=size)

    @classmethod
    def of(cls, specification: Specification[Any], frame: ModelFrame) -> Self:
        outcome = frame.rows.outcome
        assert isinstance(outcome, StateOutcome)
        outcome = replace(outcome, follow_up=tie_close_times(outcome.follow_up))
        frame = ModelFrame(frame.design, replace(frame.rows, outcome=outcome))
        keywords = specification.keywords
        robust = keywords["robust"] is not False
        apart = _Apart.of(type(specification)(**keywords | {"robust": robust}), frame)
        fits = apart.fits
        coefficients = np.concatenate([fit.coefficients for fit in fits])
        covariance = block_diag(*(fit.covariance for fit in fits))
        if robust:
            columns = [_influence(frame.rows, fits, k).on_coefficients for k in range(len(fits))]
            naive = block_diag(*(fit.naive_covariance for fit in fits))
            sandwich = np.block([[a.T @ b for b in columns] for a in columns])
            covariance = above_rounding(sandwich, naive)
        unknown = 0 * coefficients
        suffixes = [f"{a + 1}:{b + 1}" for a, b in outcome.space.transitions]
        fields: dict[str, Any] = vars(apart) | {"options": keywords}
        return cls(
            **fields,
            names=tuple(f"{name}_{end}" for end in suffixes for name in frame.design.columns),
            coefficients=coefficients,
            covariance=covariance + unknown + unknown[:, None],
            llf=sum(fit.llf for fit in fits),
            llnull=sum(fit.llnull for fit in fits),
        )

    @property
    def robust(self) -> bool:
        """Whether the standard errors come from the sandwich."""
        return self.fits[0].robust

    @property
    def unbounded(self) -> BoolArray:
        return np.concatenate([fit.unbounded for fit in self.fits])

    def determines_curves(self, rows: Rows) -> BoolArray:
        return np.logical_and.reduce([fit.determines_curves(rows) for fit in self.fits])

    def with_coefficients(self, coefficients: FloatArray) -> Self:
        parts = zip(self.fits, np.split(coefficients, len(self.fits)), strict=True)
        fits = tuple(fit.with_coefficients(own) for fit, own in parts)
        return replace(self, coefficients=coefficients, fits=fits)

    def state_distributions(self, rows: Rows) -> CoxTransitions:
        # Terms that make hazards non-proportional are refused with a factor status.
        hazards = (cast(ProportionalDistributions, fit.distributions(rows)) for fit in self.fits)
        return CoxTransitions(
            self.space,
            tuple(hazards),
            np.broadcast_to(self.initial, (len(rows), len(self.space))),
            *self.follow_up,
            x=rows.x,
            influences=self._influences,
            stratum_clusters=self._clusters,
        )

    def wald_test_terms(self) -> pd.DataFrame:
        """Wald's test, for each term, that it has no effect on any transition.

        Returns:
            A row for each term, with its statistic, degrees of freedom and p-value.
        """
        terms = self.design.terms
        return self._wald_table({term: self._positions(terms[term]).ravel() for term in terms})

    def equality_tests(self, transitions: Any = None) -> pd.DataFrame:
        """Wald's test, for each term, that it has the same effect on all the `transitions`.

        By default those are all. Transitions where the term is not estimable are left out.

        Args:
            transitions: The causes or transitions to compare.

        Returns:
            A row for each term, with its statistic, degrees of freedom and p-value.
        """
        chosen = list(range(len(self.fits)))
        if transitions is not None:
            named = [transitions] if np.isscalar(transitions) else transitions
            chosen = sorted({self.space.transition(name) for name in named})
        if len(chosen) < 2:
            raise HazregError("Effects can be compared only between two or more transitions.")
        tests = {}
        for term, columns in self.design.terms.items():
            positions = self._positions(columns)[chosen]
            positions = positions[~np.isnan(self.coefficients[positions]).any(axis=1)]
            contrasts = np.kron(np.diff(np.eye(len(positions)), axis=0), np.eye(len(columns)))
            effects = contrasts @ self.coefficients[positions.ravel()]
            covariance = contrasts @ self._covariance_of(positions.ravel()) @ contrasts.T
            tests[term] = wald_statistic(effects, covariance)
        return chi2_table(tests)

    def global_tests(self) -> pd.DataFrame:
        """Tests that every coefficient is 0. Sampling weights leave Wald's alone.

        Returns:
            A row for each test, with its statistic, degrees of freedom and p-value.
        """
        wald = self._wald_table({"Wald": range(len(self.names))})
        if self.robust and self.weight_type == "sampling":
            return wald
        ratio = {"Likelihood ratio": (max(2 * (self.llf - self.llnull), 0.0), self.df_model)}
        score = {"Score (log-rank)": (sum(fit.score_statistic for fit in self.fits), self.df_model)}
        return pd.concat([chi2_table(ratio), wald, chi2_table(score)])

    def summary(self, alpha: float = 0.05) -> Summary:
        """Each transition's hazard ratios, with intervals of level 1 - `alpha`, and joint tests.

        Args:
            alpha: The confidence level is 1 - `alpha`.

        Returns:
            A statsmodels `Summary`.
        """
        facts: dict[str, object] = {"Ties": self.options["ties"]}
        facts["Standard errors"] = "robust" if self.robust else "model-based"
        facts["Log-likelihood"], facts["AIC"] = self.llf, self.aic
        table, tables = self._coefficient_table(alpha, ratios=True), {}
        for own, (a, b) in zip(
            self._positions(range(len(self.design.columns))), self.space.transitions, strict=True
        ):
            title = f"{a + 1}:{b + 1}, from {self.states[a]} to {self.states[b]}"
            tables[title] = table.iloc[own]
        if self.df_model:
            if len(self.fits) > 1:
                tables["Wald tests of equal effects on all transitions"] = self.equality_tests()
            tables["Global tests"] = self.global_tests()
        notes = [
            "HR is the ratio of the transition's hazards among those at risk of it, and the "
            "interval is that of HR. It is not a ratio of cumulative incidences.",
            *aliasing_notes(self.aliased),
        ]
        for label, fit in zip(self.space.labels, self.fits, strict=True):
            notes += [f"{label}: {infinite_note(fit.infinite)}"] * bool(fit.infinite)
        if self.unit_counts.n_clusters is not None:
            notes.append("Of the tests, only Wald's allow for the clusters.")
        return self._summary("Multi-state Cox model", facts, tables, notes)

    def _positions(self, columns: Any) -> IntArray:
        """Among the coefficients: a row per transition, and a column for each of the design's."""
        return len(self.design.columns) * np.arange(len(self.fits))[:, None] + np.array(
            columns, int
        )

    @cached_property
    def _influences(self) -> tuple[HazardInfluence, ...] | None:
        if self.training is None:
            return None
        return tuple(_influence(self.training, self.fits, k) for k in range(len(self.fits)))

    @cached_property
    def _clusters(self) -> FloatArray | None:
        return clusters_by_stratum(self.training)


def _influence(rows: Rows, fits: tuple[CoxResults, ...], transition: int) -> HazardInfluence:
    outcome, fit = rows.outcome, fits[transition]
    assert isinstance(outcome, StateOutcome)
    units = Units.of(rows).among(outcome.origin == outcome.space.origins[transition])
    build = partial(PartialLikelihood.of, fit.rows(), fit.options["ties"])
    return HazardInfluence(build, fit.coefficients, fit.naive_covariance, units)

"""A fitted Cox model with a shared frailty, and its curves for known and new groups."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import softmax

from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError
from ...core.shapes import require
from ...curves import Distributions, SurvivalCurves
from ...curves.averaged import AveragedSteps
from ...formula import Design, Rows
from ...formula.penalties import PenalisedTerm
from ...inference.frailty import FRAILTY_NOTE, Frailty, Grouped, require_same_group
from ...inference.shrinkage import Shrinkage
from ...results import PATIENT_ROWS
from .bands import CoxDistributions
from .estimate import Estimate
from .frailty import GroupInformation, Profile, choose_variance
from .likelihood import PartialLikelihood
from .paths import PathDistributions, along_paths
from .results import CoxResults


class GroupErrors(NamedTuple):
    """What bands need of the groups' effects. The last row of each array is for a new group."""

    information: GroupInformation
    named: IntArray
    response: FloatArray

    def variance(self, levels: IntArray, steps: IntArray, cumhaz: FloatArray) -> FloatArray:
        """What the effects add to the variance of the baseline `cumhaz` at the `steps`.

        With s the baseline's derivative by the effects, and e the indicator of a subject's group,
        that is the quadratic form of cumhaz e - s in the inverse of their information.
        """
        information, state = self.information, self.information.state
        sets, groups = information.likelihood.sets, self.named[levels]
        strata = np.repeat(np.arange(len(sets.stratum_times) - 1), np.diff(sets.stratum_times))
        own_step = np.arange(len(strata)) + strata + 1
        starts = sets.stratum_times + np.arange(len(sets.stratum_times))
        steps = np.broadcast_to(steps, (len(levels), steps.shape[1]))
        variance = np.append(information.inverse[0], 0.0)[groups, None] * cumhaz**2
        for step in np.unique(steps):
            first = starts[np.searchsorted(starts, step, "right") - 1]
            counted = sets.for_terms((own_step > first) & (own_step <= step))
            exposure = sets.while_at_risk(counted * state.increments / state.totals)
            slopes = information.total(exposure * state.relative_risk)
            solved = np.append(information.solve(slopes[:, None]), 0.0)
            subject, time = np.nonzero(steps == step)
            own = np.broadcast_to(cumhaz, steps.shape)[subject, time] * solved[groups[subject]]
            variance[subject, time] += slopes @ solved[:-1] - 2 * own
        return variance


@dataclass(frozen=True, eq=False, kw_only=True)
class FrailtyDistributions(CoxDistributions):
    """Its `x` is less what the group's effect makes up for when a coefficient changes."""

    levels: IntArray
    errors: GroupErrors | None

    def take(self, subjects: slice | IntArray) -> Self:
        return replace(super().take(subjects), levels=self.levels[subjects])

    def log_hazard_ratio(self, reference: Self, times: FloatArray) -> FloatArray:
        require_same_group(self.levels, reference.levels)
        return super().log_hazard_ratio(reference, times)

    def log_survival_se(self, times: FloatArray) -> FloatArray:
        known_effects, steps = super().log_survival_se(times), self.step_at(times)
        assert self.errors is not None
        added = self.errors.variance(self.levels, steps, self.baseline.cumhaz[steps])
        return np.sqrt(known_effects**2 + np.maximum(added, 0.0) * self.risk**2)


class AveragedCox(AveragedSteps[CoxDistributions]):
    def moved(self, base: CoxDistributions, shifts: FloatArray) -> Distributions:
        return replace(base, linear=base.linear + shifts)

    @property
    def places(self) -> tuple[FloatArray, IntArray]:
        return self.base.linear, self.base.stratum


class AveragedPaths(AveragedSteps[PathDistributions]):
    def moved(self, base: PathDistributions, shifts: FloatArray) -> Distributions:
        linear = base.pieces.linear + shifts.repeat(np.diff(base.starts))
        return replace(base, pieces=replace(base.pieces, linear=linear))

    @property
    def places(self) -> None:
        return None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FrailtyCoxResults(CoxResults):
    """What `coxph` returns for a formula with a frailty. `llf` is given the groups' effects.

    Examples:
        >>> import hazreg
        >>> cgd = hazreg.datasets.load("cgd")
        >>> fit = hazreg.coxph("Surv(tstart, tstop, status) ~ frailty(id) + treat", cgd, id="id")
        >>> round(fit.frailty.variance, 1)
        0.8
        >>> fit.predict_given_effects(cgd.head(1)).survival([300]).round(1)
        time  300.0
        0       0.6
    """

    frailty: Frailty
    """The frailty's `variance`, its test's `pvalue`, and the `table()` of the groups' effects."""
    group_errors: GroupErrors | None = field(default=None, metadata=PATIENT_ROWS)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.frailty.levels == self.design.frailty_levels, self, "frailty")

    @property
    def df_model(self) -> float:
        """The effective number of parameters, those of the frailty included."""
        return super().df_model + self.frailty.df

    def risk_scores(self, rows: Rows) -> FloatArray:
        """The linear predictor, with the effect of each row's group, which is 0 for a new one."""
        return super().risk_scores(rows) + self.frailty.of_rows(rows)

    def predict_given_effects(self, newdata: Any = None, *, id: Any = None) -> SurvivalCurves:
        """As `predict`, but taking each group's effect as known, and a new group's as 0.

        Args:
            newdata: A table of covariates. By default the training rows.
            id: As for `predict`.

        Returns:
            A curve for each row, in the order of the data.
        """
        return replace(self, frailty=replace(self.frailty, posterior=None)).predict(newdata, id=id)

    def distributions(self, rows: Rows) -> Distributions:
        given = self._at_estimates(rows)
        if self.frailty.posterior is None:
            return given
        return AveragedCox(given, self.frailty.about_estimates(given.levels, 1.0))

    def _along_paths(self, rows: Rows, data: Any, id: Any) -> SurvivalCurves:
        curves = along_paths(self.design, rows, self._at_estimates(rows), data, id)
        if self.frailty.posterior is None:
            return curves
        paths = curves.distributions
        assert isinstance(paths, PathDistributions)
        assert isinstance(paths.pieces, FrailtyDistributions)
        levels = paths.pieces.levels[paths.starts[:-1]]
        if (levels.repeat(np.diff(paths.starts)) != paths.pieces.levels).any():
            raise HazregError(
                f"Each path must stay in one group of {self.design.frailty_term}. To move between "
                "groups, take their effects as known with fit.predict_given_effects()."
            )
        effects = self.frailty.about_estimates(levels, 1.0)
        return replace(curves, distributions=AveragedPaths(paths, effects))

    def _at_estimates(self, rows: Rows) -> FrailtyDistributions:
        plain, errors = self._proportional(rows, self.risk_scores(rows)), self.group_errors
        levels = np.full(len(rows), -1) if rows.frailty is None else rows.frailty
        if errors is not None:
            plain = replace(plain, x=rows.x - errors.response[errors.named[levels]])
        return FrailtyDistributions(**vars(plain), levels=levels, errors=errors)

    def _likelihood(self) -> PartialLikelihood:
        """Residuals and their tests take the groups' effects as an offset, as in R."""
        self.rows()
        assert self.group_errors is not None
        return self.group_errors.information.likelihood

    def _facts(self) -> dict[str, object]:
        return super()._facts() | self.frailty.facts

    def _notes(self) -> list[str]:
        return [FRAILTY_NOTE]


def with_frailty(
    design: Design,
    grouped: Grouped,
    likelihood: PartialLikelihood,
    without: Estimate,
    terms: Sequence[PenalisedTerm],
) -> tuple[Estimate, dict[str, Any]]:
    """From the estimate `without` the frailty to that with it, and the result's own fields."""
    settings, kept = design.learnt[str(design.frailty_term)], without.estimable
    profile = Profile(likelihood, grouped.groups, settings["distribution"], without.coefficients)
    variance = choose_variance(lambda each: profile.solve(each, terms, kept), settings)
    profile.solve(variance, terms, kept)
    found = profile.solve(variance, terms, kept)  # Its state is then that of its coefficients.
    fit, state, sets = found.fit, found.information.state, likelihood.sets
    named = np.append(grouped.named, -1)
    frailty = Frailty(
        distribution=found.law,
        variance=variance,
        levels=design.frailty_levels,
        effects=np.append(found.effects, 0.0)[grouped.named],
        errors=np.sqrt(np.append(found.effect_variances, variance))[grouped.named],
        df=found.df,
        llf=found.marginal_loglik,
        llf_without=without.penalised_loglik,
        estimated=settings["method"] in ("em", "reml"),
        posterior=_posterior(found.law, variance, found.effects, grouped)[named],
    )
    adjusted = likelihood.x - found.response[found.information.groups]
    means = sets.totals_and_means(sets.weighted(state.relative_risk), adjusted)[1]
    fitted = replace(
        without,
        coefficients=fit.coefficients,
        covariance=fit.covariance,
        naive_covariance=fit.covariance,
        state=replace(state, means=means),
        shrinkage=Shrinkage.of(fit, terms),
        penalty=fit.penalty,
    )
    response = np.vstack([found.response, np.zeros(len(kept))])
    return fitted, {
        "frailty": frailty,
        "group_errors": GroupErrors(found.information, named, response),
    }


def _posterior(law: str, variance: float, modes: FloatArray, grouped: Grouped) -> FloatArray:
    """The centre and the variance of each group's effect given the baseline, and of a new one's.

    A gamma frailty is gamma again. The modes of a Gaussian one add up to 0, but its posteriors are
    skewed, so the baseline is not that of the mean effect: with pairs it is a quarter too high.
    The mean effect is therefore estimated too, from the marginal likelihood.
    """
    rows, mean = grouped.rows, 0.0
    events = np.bincount(grouped.groups, rows.weights_or_ones * rows.y.event)
    if law == "gamma" or variance < 1e-4:  # The two laws meet as the variance vanishes.
        return np.column_stack([np.r_[modes, 0.0], variance / (1 + variance * np.r_[events, 0])])
    expected = np.maximum(events - modes / variance, 0.0)[:, None]
    shifts = np.minimum(np.linspace(-8, 8, 49) / np.sqrt(expected + 1 / variance), 500.0)
    log = expected * (shifts - np.expm1(shifts)) - shifts**2 / (2 * variance)
    for _ in range(20):
        shares = softmax(log + mean * shifts / variance, axis=1)
        moved = np.sum(shares * shifts, axis=1)
        spreads = np.sum(shares * (shifts - moved[:, None]) ** 2, axis=1)
        step = np.sum(modes + moved - mean) / np.sum(1 - spreads / variance)
        if not abs(step) > 1e-8:
            break
        mean += np.clip(step, -1, 1)
    return np.column_stack([np.r_[modes + moved, mean], np.r_[spreads, variance]])

"""From a formula and a table to a fitted Cox model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core import options
from ...core.arrays import FloatArray
from ...core.errors import HazregError, warn
from ...core.timefix import tie_close_times
from ...data.outcomes import StateOutcome
from ...data.outliers import refuse_outlier
from ...formula import Accepts, Design, ModelFrame, Rows
from ...formula.penalties import penalised_terms
from ...formula.transforms import Transform
from ...inference.frailty import group_rows
from ...numerics.risksets import Baseline, RiskSets
from ...numerics.risksets.baseline import accumulate, baseline_from_increments
from ...results import shared_fields
from ...results.robust import RobustSpecification
from .aliasing import Aliasing
from .estimate import Estimate, estimate
from .exact import likelihood_of
from .firth import FirthCoxResults, firth_estimate
from .frailty_results import FrailtyCoxResults, with_frailty
from .multistate import CoxStateResults
from .notes import infinite_note
from .results import CoxResults
from .transformed import TransformedLikelihood, transforms_of
from .transformed_results import TransformedCoxResults, transformed_fields

MAX_COLUMNS = 5000
_OUTLIER = 100.0
"""How many typical deviations from the median make a value the likely cause of a failed fit."""


def coxph(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
    istate: Any = None,
    subset: Any = None,
    missing: str = "drop",
    functions: Mapping[str, Callable[..., Any]] | None = None,
    ties: str | None = None,
    robust: bool | None = None,
    tt: str | Callable[..., Any] | Sequence[str | Callable[..., Any]] | None = None,
    firth: bool = False,
) -> CoxResults | FrailtyCoxResults | TransformedCoxResults | FirthCoxResults | CoxStateResults:
    """Fit Cox's proportional hazards model, as R's ``survival::coxph`` does.

    Args:
        formula: Such as ``"Surv(time, event) ~ age + strata(site)"``. The outcome may be
            ``Surv(start, stop, event)``, and the terms include ``offset()``, ``cluster()``,
            ``pspline()``, ``ridge()``, ``tt()``, and ``frailty()`` or ``(1 | centre)``. A
            factor status, whose first level means censored, gives a model for each transition.
        data: The table that holds the formula's variables.
        weights: A weight for each row: a column's name, an expression or an array.
        weight_type: "frequency" if a row stands for that many identical rows, or "sampling" for
            survey, case-cohort or inverse-probability weights, whose scale means nothing. It is
            needed for whole numbers above 1, unless `robust` is given.
        id: The subject of each row, or False if every row is a different subject.
        cluster: The independent group of each row, such as its centre or family.
        istate: With a factor status, the state that each row starts in.
        subset: The rows to use.
        missing: "drop" leaves out incomplete rows, and "raise" refuses them.
        functions: Your own functions for the formula, by name.
        ties: "efron" or "breslow", for the likelihood and the baseline hazard alike. As in R, the
            default is "efron", or with a factor status "breslow".
        robust: Whether standard errors come from the sandwich. By default they do with clusters,
            with sampling weights, with a factor status, or if a subject has several events. True
            reads whole-number weights as sampling weights, and False as frequency weights.
        tt: What the formula's tt() terms make of their covariate x at the time t: text such as
            "x * log(t)", a function of the two arrays, or a list with one for each term. By
            default, as in R, the odds of the rank of x among those at risk.
        firth: Whether to add Firth's penalty, which keeps every coefficient finite and lessens the
            bias of small samples. Intervals and tests then come from the profile likelihood.

    Returns:
        The fit, with `summary`, `hazard_ratios`, `predict`, `residuals`, `zph` and `anova`.

    Examples:
        >>> import hazreg
        >>> fit = hazreg.coxph("Surv(time, status) ~ age + sex", hazreg.datasets.load("lung"))
        >>> fit.hazard_ratios().round(2)
             estimate  lower  upper
        age      1.02   1.00   1.04
        sex      0.60   0.43   0.83

    References:
        Cox (1972); Efron (1977) for ties; Lin and Wei (1989) and Binder (1992) for the sandwich;
        Gray (1992) for penalised splines; Therneau, Grambsch and Pankratz (2003) for frailties;
        Heinze and Schemper (2001) for Firth's penalty.
    """
    return CoxSpecification.call(**locals())


def _check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise HazregError(
            f"The formula makes {columns:,} columns, and coxph takes at most {MAX_COLUMNS:,}. "
            "A factor with that many levels probably belongs in strata() or cluster()."
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class CoxSpecification(RobustSpecification[CoxResults | CoxStateResults]):
    model_name = "coxph"
    accepts = Accepts(
        specials=("strata", "offset", "frailty", "pspline", "ridge", "tt"),
        outcomes=("right", "states"),
        check_width=_check_width,
    )

    ties: str | None
    tt: Transform | Sequence[Transform] | None
    firth: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ties is not None:
            options.choice("ties", self.ties, ("efron", "breslow", "exact"))
        object.__setattr__(self, "firth", options.flag("firth", self.firth))

    def fit(self, frame: ModelFrame) -> CoxResults | CoxStateResults:
        has_states = isinstance(frame.rows.outcome, StateOutcome)
        if self.ties is None:
            return replace(self, ties="breslow" if has_states else "efron").fit(frame)
        self._refuse_combinations(frame.design, has_states)
        if has_states:
            return CoxStateResults.of(self, frame)
        design, rows = frame.design, replace(frame.rows, outcome=tie_close_times(frame.rows.y))
        grouped = None if design.frailty_term is None else group_rows(design, rows, self.robust)
        robust = grouped is None and self._is_robust(rows)
        terms, transforms = penalised_terms(design), transforms_of(design, self.tt)
        likelihood, means = likelihood_of(rows, self.ties), reference_values(rows)
        if transforms:
            likelihood = TransformedLikelihood.extending(likelihood, rows, transforms)
            means[list(transforms)] = 0.0

        kind: type[CoxResults] = CoxResults
        own: dict[str, Any] = {}
        if self.firth:
            kind = FirthCoxResults
            fitted, own["penalised_llf"], own["penalised_llnull"] = firth_estimate(likelihood)
        else:
            fitted = estimate(likelihood, robust, terms)
        infinite = diverging(fitted, design.columns, rows)
        known, sets, centres = fitted.estimable, likelihood.sets, likelihood.centres
        aliasing = None if known.all() else Aliasing.of(likelihood, known, fitted.penalty)
        if grouped is not None:
            kind, rows = FrailtyCoxResults, grouped.rows
            fitted, own = with_frailty(design, grouped, likelihood, fitted, terms)
        if transforms:
            kind = TransformedCoxResults
            own = transformed_fields(sets, fitted.state, centres - means)
        del likelihood  # Its sorted copy of the data makes room for the baseline.
        unknown = np.where(known, 0.0, np.nan)
        baseline = _baseline_fields(fitted, sets, centres, means)
        if absent := max(len(design.strata_levels) - len(centres), 0):
            baseline, aliasing = _with_empty_strata(baseline, aliasing, absent)
        return kind(
            **shared_fields(design, rows, self.keywords),
            **baseline,
            **own,
            names=design.columns,
            coefficients=fitted.coefficients + unknown,
            covariance=fitted.covariance + unknown + unknown[:, None],
            naive_covariance=fitted.naive_covariance + unknown + unknown[:, None],
            llf=fitted.state.loglik,
            llnull=fitted.llnull,
            score_statistic=fitted.score_statistic,
            robust_score_statistic=fitted.robust_score_statistic,
            infinite=infinite,
            iterations=fitted.iterations,
            aliasing=aliasing,
            shrinkage=fitted.shrinkage,
        )

    def _refuse_combinations(self, design: Design, has_states: bool) -> None:
        """A penalised spline or a ridge goes with any one of these, but for the first two."""
        asked = ["a factor status"] * has_states + ["firth=True"] * self.firth
        asked += design.labels_of("pspline", "ridge")[: len(asked)]
        asked += ["ties='exact'"] * (self.ties == "exact")
        asked += [*design.labels_of("tt")[:1], *design.labels_of("frailty")]
        if len(asked) > 1:
            raise HazregError(
                f"coxph cannot combine {asked[0]} with {asked[1]}. Leave out one of them"
                + ", or fit each cause's hazard by itself" * has_states
                + "."
            )

    def prepare(self, formula: str, data: Any, **about_data: Any) -> ModelFrame:
        frame = super().prepare(formula, data, **about_data)
        if self.tt is not None and not frame.design.labels_of("tt"):
            raise HazregError("tt is given, but the formula has no term such as tt(age) to use it.")
        return frame

    def _is_robust(self, rows: Rows) -> bool:
        robust = self.is_robust(rows)
        if (robust or rows.units.is_sampling) and (self.firth or self.ties == "exact"):
            asked = "firth=True" if self.firth else "ties='exact'"
            raise HazregError(
                f"{asked} needs independent rows and has "
                "no robust errors, so it cannot go with clusters, recurrent events or sampling "
                "weights. Leave it out, or put matched sets in strata()."
            )
        return robust


def _with_empty_strata(
    fields: dict[str, Any], aliasing: Aliasing | None, count: int
) -> tuple[dict[str, Any], Aliasing | None]:
    """The rows of one transition may lack the last strata, which then have no hazard."""

    def padded(values: FloatArray) -> FloatArray:
        return np.concatenate([values, np.zeros((count, *values.shape[1:]))])

    old = fields["baseline"]
    starts = np.append(old.starts, old.starts[-1] + 1 + np.arange(count))
    times, cumhaz, reference, ends = map(
        padded, (old.times, old.cumhaz, old.reference, old.follow_up_end)
    )
    more = {name: padded(fields[name]) for name in ("baseline_variance", "baseline_slopes")}
    fields = fields | more | {"baseline": Baseline(times, cumhaz, starts, reference, ends)}
    return fields, aliasing and replace(aliasing, constants=padded(aliasing.constants))


def diverging(fitted: Estimate, names: tuple[str, ...], rows: Rows) -> tuple[str, ...]:
    """Warn of the coefficients that run to infinity, and name them."""
    columns = np.flatnonzero(fitted.unsettled)
    # A far outlier stalls Newton's method as separation does, but is just wrong. A B-spline is 0
    # for most rows, so its other values are no outliers.
    for j in (j for j in columns if not names[j].startswith("ps(")):
        refuse_outlier(names[j], rows.x[:, j], _OUTLIER, "does not converge")
    infinite = tuple(names[j] for j in columns)
    if infinite:
        warn(infinite_note(infinite))
    return infinite


def reference_values(rows: Rows) -> FloatArray:
    """As in R: a column's weighted mean, or 0 for an indicator or a contrast."""
    means = np.zeros(rows.x.shape[1])
    for j, column in enumerate(rows.x.T):
        if not all(np.array_equal(part, np.sign(part)) for part in (column[:32], column)):
            means[j] = np.average(column, weights=rows.weights)
    return means


def _baseline_fields(
    fitted: Estimate, sets: RiskSets, centres: FloatArray, means: FloatArray
) -> dict[str, Any]:
    """The baseline hazard at `means`, and what its bands need."""
    state, moved = fitted.state, centres - means
    reference = state.shifts + moved @ fitted.coefficients
    baseline = baseline_from_increments(sets, state.increments, reference)
    with np.errstate(over="ignore", invalid="ignore"):
        variance = accumulate(sets, (state.increments / state.totals)[:, None])[:, 0]
    return {
        "means": means,
        "baseline": baseline,
        "baseline_variance": variance,
        "baseline_slopes": accumulate(sets, state.means, -state.increments, moved),
    }

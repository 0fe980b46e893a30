"""From a formula and a table to a fitted Cox model."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core import options
from ...core.arrays import FloatArray
from ...core.errors import HazregError, HazregWarning
from ...core.surv import tie_close_times
from ...data.outliers import refuse_outlier
from ...data.units import WeightType, weight_type_of
from ...formula import Accepts, ModelFrame, Rows
from ...numerics.risksets.baseline import accumulate, baseline_from_increments
from ...numerics.significance import wald_statistic
from ...numerics.weighting import are_counts
from ...results import Specification, shared_fields
from .aliasing import Aliasing
from .estimate import estimate
from .likelihood import PartialLikelihood
from .residuals import score_spread
from .results import CoxResults, infinite_note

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
    subset: Any = None,
    missing: str = "drop",
    functions: Mapping[str, Callable[..., Any]] | None = None,
    ties: str = "efron",
    robust: bool | None = None,
) -> CoxResults:
    """Fit Cox's proportional hazards model, as R's ``survival::coxph`` does.

    Args:
        formula: Such as ``"Surv(time, event) ~ age + strata(site)"``. The outcome may be
            ``Surv(start, stop, event)``, and the terms include ``offset()`` and ``cluster()``.
        data: The table that holds the formula's variables.
        weights: Case weights: the name of a column, or a value for each row.
        subset: The rows to use.
        missing: "drop" leaves out incomplete rows, and "raise" refuses them.
        functions: Your own functions for the formula, by name.
        ties: "efron" or "breslow", for the likelihood and the baseline hazard alike.
        robust: Whether standard errors come from the sandwich. By default they do if there are
            clusters, or weights that are not whole numbers.
        cluster: Labels of the groups whose rows may be correlated: a column's name, or values.
    """
    return CoxSpecification.call(**locals())


def _check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise HazregError(
            f"The formula makes {columns:,} columns, and coxph takes at most {MAX_COLUMNS:,}. "
            "A factor with that many levels probably belongs in strata() or cluster()."
        )


def _uses_sandwich(robust: bool | None, weights: FloatArray | None, clusters: int | None) -> bool:
    if clusters is not None:
        if robust is False:
            raise HazregError(
                "Clusters act only through robust standard errors, so they cannot go with "
                "robust=False. Leave out one of the two."
            )
        if clusters < 2:
            raise HazregError("Robust standard errors need several clusters, and there is one.")
        return True
    return not are_counts(weights) if robust is None else robust


def _reference_values(rows: Rows) -> FloatArray:
    """As in R: a column's weighted mean, or 0 for an indicator or a contrast."""
    means = np.zeros(rows.x.shape[1])
    for j, column in enumerate(rows.x.T):
        if not all(np.array_equal(part, np.sign(part)) for part in (column[:32], column)):
            means[j] = np.average(column, weights=rows.weights)
    return means


@dataclass(frozen=True, eq=False, kw_only=True)
class CoxSpecification(Specification[CoxResults]):
    model_name = "coxph"
    accepts = Accepts(specials=("strata", "offset"), check_width=_check_width)

    ties: str
    robust: bool | None

    @property
    def implied_weight_type(self) -> WeightType | None:
        return weight_type_of(self.robust)

    def fit(self, frame: ModelFrame) -> CoxResults:
        design, rows = frame
        own: dict[str, Any] = {
            "ties": options.choice("ties", self.ties, ("efron", "breslow")),
            "robust": None if self.robust is None else options.flag("robust", self.robust),
        }
        rows = replace(rows, outcome=tie_close_times(rows.y))
        names, clusters = design.columns, rows.labels.get("cluster")
        n_clusters = None if clusters is None else int(np.count_nonzero(np.bincount(clusters)))
        sandwich = _uses_sandwich(own["robust"], rows.weights, n_clusters)

        likelihood = PartialLikelihood.of(rows, self.ties)
        sets, centres = likelihood.sets, likelihood.centres
        robust_score = None
        states = [likelihood.at(np.zeros(len(names)))]
        if sandwich:
            null = score_spread(likelihood, states[0], clusters)
        fitted = estimate(
            likelihood, states.pop()
        )  # Hands over the only reference, to save memory.
        state, known, covariance = fitted.state, fitted.estimable, fitted.covariance
        infinite = tuple(names[j] for j in np.flatnonzero(fitted.unsettled))
        for name in infinite:
            # A far outlier stalls Newton's method as separation does, but is just wrong.
            refuse_outlier(name, rows.x[:, names.index(name)], _OUTLIER, "does not converge")
        if infinite:
            warnings.warn(infinite_note(infinite), HazregWarning, stacklevel=4)
        if sandwich:
            robust_score = wald_statistic(null[0][known], null[1][np.ix_(known, known)])[0]
            covariance = covariance @ score_spread(likelihood, state, clusters)[1] @ covariance
            covariance = (covariance + covariance.T) / 2
        aliasing = None if known.all() else Aliasing.of(likelihood, known)
        del likelihood  # Its sorted copy of the data makes room for the baseline.

        means = _reference_values(rows)
        reference = state.shifts + (centres - means) @ fitted.coefficients
        baseline = baseline_from_increments(sets, state.increments, reference)
        with np.errstate(over="ignore", invalid="ignore"):
            variance = accumulate(sets, (state.increments / state.totals)[:, None])[:, 0]
            slopes = state.means
            per_stratum = np.diff(sets.tie_events[sets.order.stratum_ties])
            slopes += (
                centres - means if len(centres) == 1 else (centres - means).repeat(per_stratum, 0)
            )
            slopes *= -state.increments[:, None]
        unknown = np.where(known, 0.0, np.nan)
        return CoxResults(
            **shared_fields(design, rows, own),
            names=names,
            coefficients=fitted.coefficients + unknown,
            covariance=covariance + unknown + unknown[:, None],
            naive_covariance=fitted.covariance + unknown + unknown[:, None],
            llf=state.loglik,
            llnull=fitted.llnull,
            score_statistic=fitted.score_statistic,
            robust_score_statistic=robust_score,
            n_clusters=n_clusters,
            infinite=infinite,
            iterations=fitted.iterations,
            means=means,
            baseline=baseline,
            baseline_variance=variance,
            baseline_slopes=accumulate(sets, slopes),
            aliasing=aliasing,
        )

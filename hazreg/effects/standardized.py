"""Regression standardisation: everyone's predicted curve in each group, averaged."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core.arrays import FloatArray
from ..core.errors import HazregError, listing
from ..formula.arguments import says_own_subjects
from ..formula.observed import came_as_array
from ..results import Results, check_model
from ..results.changing import require_fixed_covariates
from ..results.states import cause_of
from ..results.strata import require_large_strata
from . import intervals
from .averages import Averages
from .delta import has_covariance
from .intervals import Estimates, Limits, Request
from .pooling import across_imputations
from .population import given_population, training_population
from .profiles import Profiles, check_covariate, columns_of, label, time_grid
from .selection import selection_notes
from .standardized_tables import standardized_tables
from .subjects import declared
from .typical import distinct_values

MAX_GROUPS = 50


def standardize(
    fit: Results,
    data: Any = None,
    by: str | None = None,
    times: ArrayLike | None = None,
    *,
    cause: Any = None,
    fixed: bool | None = None,
    values: Any = None,
    reference: Any = None,
    given: float | None = None,
    interval: str | None = None,
    resamples: int | None = None,
    seed: int | None = None,
    alpha: float = 0.05,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Any:
    """Covariate-adjusted survival in each group, with differences in survival and restricted mean.

    Everyone in `data` is put in one group after another, and their predicted curves are averaged.

    Args:
        fit: Any fitted model whose covariates are fixed at entry. One with many small strata,
            such as matched sets, is refused, because the mean of their curves is biased.
        data: The people to average over; by default the training subjects. The fit's `subset`
            applies to a table that has the outcome's columns.
        by: The covariate that defines the groups, such as the treatment.
        times: The times of survival, which are also the horizons of the restricted means. By
            default 50 that span the follow-up.
        cause: With competing risks or several states, the one whose incidence is compared.
        fixed: Whether `data` is the whole population of interest, such as a standard population,
            and not a sample whose own chance variation widens the intervals. By default it is a
            sample if it has the outcome's columns.
        values: The values of `by` to compare. By default all that occur in training.
        reference: The value from which differences are taken. By default the first.
        given: A time that everyone is taken to have survived. Curves and restricted means start
            then, or by default at the first entry.
        interval: As for `hazard_ratio`, except that step curves have no Wald intervals here.
        weights, weight_type: The weights of the population, which leave the fit as it is. By
            default the fit's own, or for a table the column from which the fit read them.
        id, cluster: The subject and the independent group of each training row, and of each row
            of `data`. If the fit took them as arrays, they must be given, and describe `data`
            alone. False says that it has none, and does so for `weights` too.
        resamples, seed, alpha, n_jobs, progress: As for `hazard_ratio`.

    Returns:
        A `Standardized`, with the tables `survival`, `difference`, `rmst` and `rmst_difference`.
        For a `cause`, a `StandardizedIncidence`, with `incidence`, `difference`, `time_lost` and
        `time_lost_difference`. Both also have `risk_difference`, `risk_ratio` and `nnt`.

    Examples:
        >>> import hazreg
        >>> fit = hazreg.coxph("Surv(time, event) ~ hormon + nodes", hazreg.datasets.load("gbsg"))
        >>> adjusted = hazreg.standardize(fit, by="hormon", times=[1825], resamples=0)
        >>> adjusted.difference["estimate"].round(2).tolist()
        [0.12]

    References:
        Makuch (1982), Adjusted survival curve estimation using covariates. Journal of Chronic
        Diseases 35.
    """
    check_model(fit, "standardize")
    id = False if says_own_subjects(id) else id  # That holds for a table of any length.
    # With a table, `id` concerns the training rows only if the fit does not know its subjects.
    needs_id = data is None or (fit.training is not None and not fit.training.units.identified)
    needs_id |= fit.training is not None and fit.training.follow_up.entry is None
    units = {"id": id if needs_id else None, "cluster": cluster}
    if data is not None:  # A fit that took arrays keeps them, and the keywords describe the table.
        units = {name: v for name, v in units.items() if not came_as_array(fit.design, name)}
    units |= {"weight_type": weight_type} if weights is None else {}
    fit = declared(fit, "standardize", interval, **units)
    require_fixed_covariates("standardize", fit.changing, fit.training)
    by = check_covariate(fit, by, "by")
    if (frailty := fit.design.frailty_term) and by in fit.design.variables[frailty].inputs:
        raise HazregError(
            f"standardize averages over {frailty}, so it cannot compare the groups of {by}. See "
            f"fit.frailty.table(), or fit factor({by}) instead."
        )
    cause = cause_of([fit], cause)
    if cause is None and fit.training is not None:
        fit.training.units.require_single_events(fit.training.follow_up, "standardize")
    if data is None and fixed:
        raise HazregError("fixed=True is about a table of people. Pass one as data.")
    if cluster is None and resamples == 0 and not interval and came_as_array(fit.design, "cluster"):
        cluster = False  # Without intervals, the clusters of a table change nothing.
    grid, start = time_grid(fit, times, given, 50)
    groups, reference = _groups(fit, data, by, values, reference)
    base, each = groups.index(reference), dict[Results, Averages]()
    for one in fit.imputed_fits:  # The training subjects have that imputation's covariates.
        if data is None:
            population = training_population(one, weights, weight_type)
        else:
            stated = {"weights": weights, "weight_type": weight_type, "id": id, "cluster": cluster}
            population = given_population(one, data, {by: groups[0]}, fixed, stated)
        size = len(population.table)
        copies = population.table.take(np.tile(np.arange(size), len(groups)))
        copies = copies.reset_index(drop=True).assign(**{by: pd.Index(groups).repeat(size)})
        averages = each[one] = Averages(
            Profiles.of(one, copies, given, cause).in_new_groups(), population, base, grid, start
        )
        if (strata := averages.profiles.rows.strata) is not None:
            require_large_strata(one, averages.profiles.curves(one), strata, population.weights)
    request = Request(interval, resamples, seed, alpha, n_jobs, progress)
    found = across_imputations(fit, request, lambda one, own: _of_fit(each[one], one, own), "plain")
    most = np.stack([np.ones_like(grid), np.maximum(grid - start, 0)]).repeat(2, axis=0)[:, None]
    np.maximum(found.lower[:4], most * np.array([0, -1, 0, -1])[:, None, None], out=found.lower[:4])
    np.minimum(found.upper[:4], most, out=found.upper[:4])
    differing = averages.profiles.differing_columns(len(groups))
    others = [g for g in range(len(groups)) if g != base]
    notes = found.about["notes"]
    notes[:0] = [population.note, f"Differences are from {by} = {label(reference)}."]
    if frailty:
        notes.append("Curves are also averaged over the distribution of the frailty.")
    if start > 0:
        state = "alive" if cause is None else "free of events"
        notes.append(f"Curves and restricted means start at time {start:g}, with everyone {state}.")
    differences = np.stack([found.estimate, found.lower, found.upper])[:, 1, others]
    notes += selection_notes(fit, differing, differences[..., grid > start])
    intervals.note_if_beyond_follow_up(fit, found, grid)
    averages.blank_unfollowed(one, found, [f"{by} = {label(group)}" for group in groups])
    return standardized_tables(found, by, groups, each)


def _of_fit(averages: Averages, fit: Results, request: Request) -> Estimates:
    def wald(estimate: FloatArray) -> Limits:
        variance = averages.coefficient_variance(fit, estimate)
        variance += averages.sampling_variance(fit, estimate)
        return intervals.wald_limits(estimate, variance, request.alpha, "plain")

    steps = averages.profiles.curves(fit).distributions.jump_times is not None
    has_wald = has_covariance(fit) and not steps
    keep = averages.profiles.differing_columns(averages.groups)
    found = intervals.with_intervals(fit, averages, request, wald if has_wald else None, keep)
    if found.replicates is None or averages.population.training is not None:
        return found
    # A table's people are not drawn with the training rows. Under the model the two errors are
    # uncorrelated, even if they are the same people.
    return found.with_more_variance(averages.sampling_variance(fit, found.estimate))


def _groups(fit: Results, data: Any, by: str, values: Any, reference: Any) -> tuple[list[Any], Any]:
    if values is None:
        saved = fit.training is None and data is not None
        table = columns_of(data, [by]) if saved else fit.model_frame().table
        values = distinct_values(fit.design, table[by])
    groups = list(dict.fromkeys(values if pd.api.types.is_list_like(values) else [values]))
    if not 0 < len(groups) <= MAX_GROUPS:
        raise HazregError(
            f"{by} has {len(groups):,} values, and from 1 to {MAX_GROUPS} can be compared. "
            "Choose them, as in values=[50, 70]."
        )
    if reference is not None and (pd.api.types.is_list_like(reference) or reference not in groups):
        raise HazregError(f"reference must be one of {listing(groups, 20)}, not {reference!r}.")
    return groups, groups[0 if reference is None else groups.index(reference)]

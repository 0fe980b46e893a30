"""`survfit`: from a formula to Kaplan-Meier, Aalen-Johansen or Turnbull curves."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core import options
from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError, listing, warn
from ...core.surv import Surv
from ...curves.bands import CONF_TYPES, effective_clusters
from ...data.outcomes import IntervalOutcome, StateOutcome
from ...formula import Accepts, Design, ModelFrame, Rows
from ...numerics.product_limit import ProductLimit, Timeline
from ...results import shared_fields
from ...results.robust import RobustSpecification, person_time, rescaled
from ...results.start import common_start, from_start, starting_rows
from ...results.states import state_fields
from .aalen_johansen import Histories
from .curves import Estimates
from .groups import count_subjects, find_groups, group_labels
from .results import KaplanMeierResults
from .state_results import AalenJohansenResults
from .turnbull import turnbull
from .turnbull_results import TurnbullResults, turnbull_fields
from .variance import cumhaz_per_event, jackknife, log_survival_per_event

Curves = KaplanMeierResults | AalenJohansenResults | TurnbullResults


def survfit(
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
    conf_type: str = "log",
    robust: bool | None = None,
    stype: int = 1,
    ctype: int = 1,
    start_time: float | None = None,
) -> Curves:
    """Survival curves, one for each combination of the variables on the formula's right.

    They are Kaplan and Meier's for right-censored times, Aalen and Johansen's if the status is a
    factor, and Turnbull's for interval- or left-censored times.

    Args:
        formula: Such as ``"Surv(time, status) ~ sex"``, or ``~ 1`` for one curve.
            ``Surv(entry, time, status)`` gives delayed entry. A status that is a factor, whose
            first level means censored, gives competing risks or several states.
        data: A pandas or polars DataFrame.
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
        conf_type: The scale on which intervals are symmetric: "log", "log-log" or "plain".
        robust: Whether standard errors come from the infinitesimal jackknife, not Greenwood's
            formula. By default they do with clusters, with sampling weights, or if a subject has
            several events. True reads whole-number weights as sampling weights, and False as
            frequency weights. Aalen-Johansen errors are always the jackknife's.
        stype: 1 for the product limit, or 2 for exp(-cumulative hazard).
        ctype: 1 for the Nelson-Aalen cumulative hazard, or 2 for Fleming and Harrington's, which
            is corrected for ties.
        start_time: Start the curves at this time, among those who are still followed then.

    Returns:
        The curves, with `summary`, `table`, `predict` and `plot`: `KaplanMeierResults`,
        `AalenJohansenResults` or `TurnbullResults`.

    Examples:
        >>> import hazreg
        >>> fit = hazreg.survfit("Surv(time, status) ~ sex", hazreg.datasets.load("lung"))
        >>> fit.median()["estimate"].tolist()
        [270.0, 426.0]

    References:
        Kaplan and Meier (1958); Greenwood (1926); Aalen and Johansen (1978); Turnbull (1976);
        Fleming and Harrington (1984).
    """
    return SurvfitSpecification.call(**locals())


@dataclass(frozen=True, eq=False, kw_only=True)
class SurvfitSpecification(RobustSpecification[Curves]):
    model_name = "survfit"
    accepts = Accepts(
        specials=("strata",),
        factors="groups",
        outcomes=("right", "states", "interval"),
        require_events=False,
    )

    conf_type: str
    stype: int
    ctype: int
    start_time: float | None

    def __post_init__(self) -> None:
        super().__post_init__()
        options.choice("conf_type", self.conf_type, CONF_TYPES)
        options.whole_number("stype", self.stype, 1, 2)
        options.whole_number("ctype", self.ctype, 1, 2)
        if self.start_time is not None:
            object.__setattr__(self, "start_time", options.number("start_time", self.start_time, 0))

    def fit(self, frame: ModelFrame) -> Curves:
        outcome = frame.rows.outcome
        if isinstance(outcome, Surv):
            return self._kaplan_meier(*frame)
        if (self.stype, self.ctype) != (1, 1):
            raise HazregError(
                "stype and ctype are for right-censored times with one kind of event."
            )
        if isinstance(outcome, StateOutcome):
            return self._aalen_johansen(*frame)
        return self._turnbull(*frame)

    def _kaplan_meier(self, design: Design, given: Rows) -> KaplanMeierResults:
        rows, robust = from_start(given, self.start_time), self.is_robust(given)
        units = rows.units
        group, levels = find_groups(rows, with_strata=True)
        # Greenwood's formula takes the weights at risk for numbers of subjects.
        weights = (units if robust else rescaled(units)).weights
        line = Timeline(rows.y, weights, group if len(levels) > 1 else None)
        steps, entries = _counted_by_subject(line, rows, group)
        tied = of_log = of_cumhaz = None
        if self.ctype == 2:
            tied = np.bincount(line.last_step, units.repeats[line.order.rows] * line.event)
        if robust:
            variance = jackknife(line, units)
            of_cumhaz = variance(cumhaz_per_event(steps, tied))
            of_log = variance(log_survival_per_event(steps)) if self.stype == 1 else None
        estimates = Estimates(steps, of_log, of_cumhaz, _clusters(rows, group), tied)
        if self.stype == 2:
            steps = replace(steps, survival=np.exp(-estimates.cumhaz))
            estimates = replace(estimates, steps=steps, exponential=True)
        if entries is not None:
            _warn_if_emptied(steps, steps.survival, design, levels)
        return KaplanMeierResults(
            **shared_fields(design, rows, self.keywords) | _as_given(given),
            estimates=estimates,
            entries=entries,
            group_levels=levels,
            group_sizes=count_subjects(units, group),
        )

    def _aalen_johansen(self, design: Design, given: Rows) -> AalenJohansenResults:
        if not self.is_robust(given) and given.units.is_sampling:
            raise HazregError("Aalen-Johansen errors are always robust. Leave out robust=False.")
        counted = from_start(given, self.start_time)
        fields = state_fields(ModelFrame(design, counted), self.keywords) | _as_given(given)
        asked = self.start_time
        start = common_start(given) if asked is None else max(asked, fields["first_entry"])
        rows = from_start(counted, start)
        assert isinstance(rows.outcome, StateOutcome)
        group, levels = find_groups(rows, with_strata=True)
        starting = starting_rows(rows, start)
        if (empty := np.bincount(group, starting) == 0).any():
            raise HazregError(
                f"Nobody with {listing(group_labels(design, levels[empty]))} starts by time "
                f"{start:g}, so the states that the curves start from are unknown. Pass a "
                "start_time at which every group has subjects at risk."
            )
        line = Timeline(rows.follow_up, rows.weights, group if len(levels) > 1 else None)
        steps, entries = _counted_by_subject(line, rows, group)
        histories = Histories(line, rows.outcome, fields["space"], starting, rows.units)
        estimates = replace(histories.estimates(start, _clusters(rows, group)), steps=steps)
        if entries is not None:
            followed = estimates.probability[histories.occupied].sum(axis=0)
            _warn_if_emptied(steps, followed, design, levels)
        return AalenJohansenResults(
            **fields,
            estimates=estimates,
            entries=entries,
            group_levels=levels,
            group_sizes=count_subjects(rows.units, group),
        )

    def _turnbull(self, design: Design, rows: Rows) -> TurnbullResults:
        outcome, weights = rows.outcome, rows.units.scaled_weights
        assert isinstance(outcome, IntervalOutcome)
        if self.start_time or (outcome.entry is not None and outcome.entry.any()):
            raise HazregError(
                "Turnbull's estimate takes neither entry times nor start_time. For delayed entry "
                "with interval-censored times, fit hare() or flexsurvreg()."
            )
        group, levels = find_groups(rows, with_strata=True)
        members = np.split(np.argsort(group, kind="stable"), np.cumsum(np.bincount(group))[:-1])
        masses = [turnbull(outcome.lower[m], outcome.upper[m], weights[m]) for m in members]
        return TurnbullResults(
            **shared_fields(design, rows, self.keywords),
            **turnbull_fields(masses),
            group_levels=levels,
            group_sizes=count_subjects(rows.units, group),
        )


def _as_given(rows: Rows) -> dict[str, Any]:
    """A fit keeps the rows before its start too, so that a refit can start earlier."""
    return {"training": rows, "n_dropped": rows.n_dropped}


def _clusters(rows: Rows, group: IntArray) -> FloatArray | None:
    cluster = rows.units.cluster
    return (
        None
        if cluster is None
        else effective_clusters(person_time(replace(rows, outcome=rows.follow_up)), cluster, group)
    )


def _counted_by_subject(
    line: Timeline, rows: Rows, group: IntArray
) -> tuple[ProductLimit, ProductLimit | None]:
    """The steps, in which a row that is continued is not censored, and those of the entries."""
    entries = line.entry_steps
    if entries is None or rows.units.subject is None:
        return line.steps, entries
    return replace(line.steps, censored=_censored_subjects(line, rows, group)), entries


def _censored_subjects(line: Timeline, rows: Rows, group: IntArray) -> FloatArray:
    """The weight censored at each step, less the rows that another of their group continues."""
    assert line.entry is not None
    tied = Surv(line.unsorted(line.order.time), rows.follow_up.event, line.unsorted(line.entry))
    row, following = rows.units.continuations(tied)
    lost = ~tied.event
    lost[row] = group[row] != group[following]
    return np.bincount(line.last_step, line.weights * lost[line.order.rows])


def _warn_if_emptied(
    steps: ProductLimit, remaining: FloatArray, design: Design, levels: IntArray
) -> None:
    after_zero = np.flatnonzero(steps.before(remaining, 1.0) == 0)
    if len(after_zero):
        emptied = np.unique(np.searchsorted(steps.starts, after_zero, "right") - 1)
        warn(
            f"The curve of {listing(group_labels(design, levels[emptied]))} falls to 0 "
            "before all its subjects have entered, so the later ones count for nothing. "
            "Start at a later time, with start_time."
        )

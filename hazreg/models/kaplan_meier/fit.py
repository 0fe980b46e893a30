"""`survfit`: from a formula to Kaplan-Meier curves."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core import options
from ...core.arrays import FloatArray, IntArray
from ...core.errors import listing, warn
from ...core.surv import Surv
from ...curves.bands import CONF_TYPES, effective_clusters
from ...formula import Accepts, Design, ModelFrame, Rows
from ...numerics.product_limit import ProductLimit, Timeline
from ...results import shared_fields
from ...results.robust import RobustSpecification, person_time, rescaled
from .curves import Estimates
from .groups import count_subjects, find_groups, group_labels
from .results import KaplanMeierResults
from .variance import jackknife_variances


def survfit(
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
    conf_type: str = "log",
    robust: bool | None = None,
) -> KaplanMeierResults:
    """Kaplan-Meier curves, one for each combination of the variables on the formula's right.

    Args:
        formula: Such as ``"Surv(time, status) ~ sex"``, or ``~ 1`` for one curve.
            ``Surv(entry, time, status)`` gives delayed entry.
        data: A pandas or polars DataFrame.
        weights: A weight for each row: a column's name, an expression or an array.
        weight_type: "frequency" if a row stands for that many identical rows, or "sampling" for
            survey, case-cohort or inverse-probability weights, whose scale means nothing. It is
            needed for whole numbers above 1, unless `robust` is given.
        id: The subject of each row, or False if every row is a different subject.
        cluster: The independent group of each row, such as its centre or family.
        subset: The rows to use.
        missing: "drop" leaves out incomplete rows, and "raise" refuses them.
        functions: Your own functions for the formula, by name.
        conf_type: The scale on which intervals are symmetric: "log", "log-log" or "plain".
        robust: Whether standard errors come from the infinitesimal jackknife, not Greenwood's
            formula. By default they do with clusters, with sampling weights, or if a subject has
            several events. True reads whole-number weights as sampling weights, and False as
            frequency weights.

    Returns:
        The curves, with `summary`, `table`, `median`, `rmst`, `predict` and `plot`.

    Example:
        >>> import hazreg
        >>> fit = hazreg.survfit("Surv(time, status) ~ sex", hazreg.datasets.load("lung"))
        >>> fit.median()["estimate"].tolist()
        [270.0, 426.0]

    References:
        Kaplan and Meier (1958); Greenwood (1926).
    """
    return KaplanMeierSpecification.call(**locals())


@dataclass(frozen=True, eq=False, kw_only=True)
class KaplanMeierSpecification(RobustSpecification[KaplanMeierResults]):
    model_name = "survfit"
    accepts = Accepts(specials=("strata",), factors="groups", require_events=False)

    conf_type: str

    def __post_init__(self) -> None:
        super().__post_init__()
        options.choice("conf_type", self.conf_type, CONF_TYPES)

    def fit(self, frame: ModelFrame) -> KaplanMeierResults:
        design, rows = frame
        units, robust = rows.units, self.is_robust(rows)
        group, levels = find_groups(rows, with_strata=True)
        # Greenwood's formula takes the weights at risk for numbers of subjects.
        weights = (units if robust else rescaled(units)).weights
        line = Timeline(rows.y, weights, group if len(levels) > 1 else None)
        steps, entries = line.steps, None
        if line.entry is not None:
            entries = Timeline(Surv(line.entry, line.event), line.weights, line.strata).steps
            if units.subject is not None:
                steps = replace(steps, censored=_censored_subjects(line, rows, group))
            _warn_if_emptied(steps, design, levels)
        of_log, of_cumhaz = jackknife_variances(line, units) if robust else (None, None)
        clusters = None
        if units.cluster is not None:
            clusters = effective_clusters(person_time(rows), units.cluster, group)
        return KaplanMeierResults(
            **shared_fields(design, rows, self.keywords),
            estimates=Estimates(steps, of_log, of_cumhaz, clusters),
            entries=entries,
            group_levels=levels,
            group_sizes=count_subjects(units, group),
        )


def _censored_subjects(line: Timeline, rows: Rows, group: IntArray) -> FloatArray:
    """The weight censored at each step, less the rows that another of their group continues."""
    assert line.entry is not None
    tied = Surv(line.unsorted(line.order.time), rows.y.event, line.unsorted(line.entry))
    row, following = rows.units.continuations(tied)
    lost = ~tied.event
    lost[row] = group[row] != group[following]
    return np.bincount(line.last_step, line.weights * lost[line.order.rows])


def _warn_if_emptied(steps: ProductLimit, design: Design, levels: IntArray) -> None:
    after_zero = np.flatnonzero(steps.before(steps.survival, 1.0) == 0)
    if len(after_zero):
        emptied = np.unique(np.searchsorted(steps.starts, after_zero, "right") - 1)
        warn(
            f"The curve of {listing(group_labels(design, levels[emptied]))} falls to 0 "
            "before all its subjects have entered, so the later ones count for nothing. "
            "Start at a later time, by raising the earlier entries to it."
        )

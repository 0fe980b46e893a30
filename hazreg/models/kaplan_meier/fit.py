"""`survfit`: from a formula to Kaplan-Meier curves."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core import options
from ...core.errors import HazregError, HazregWarning, listing
from ...core.surv import Surv
from ...curves.bands import CONF_TYPES
from ...data.continuation import continuations
from ...data.units import WeightType, weight_type_of
from ...formula import Accepts, ModelFrame, Rows
from ...numerics.product_limit import Timeline
from ...numerics.weighting import are_counts
from ...results import Specification, shared_fields
from .curves import Estimates
from .groups import find_groups, group_labels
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
        weights: Case weights: a column's name or an array.
        subset: The rows to use.
        missing: "drop" leaves out incomplete rows, and "raise" refuses them.
        functions: Your own functions for the formula, by name.
        conf_type: The scale on which intervals are symmetric: "log", "log-log" or "plain".
        robust: Whether standard errors come from the infinitesimal jackknife, not Greenwood's
            formula. As in R, by default they do with `cluster`, with weights that are not whole
            numbers, or if an `id` has several events.
        cluster: Labels of rows that are not independent: a column's name or an array.
        id: Labels of subjects whose follow-up is split over several rows. A row that the next one
            continues is then not counted as censored. It is also the default for `cluster`.
    """
    return KaplanMeierSpecification.call(**locals())


def _is_robust(asked: bool | None, rows: Rows) -> bool:
    if "cluster" in rows.labels:
        if asked is False:
            raise HazregError("cluster needs robust standard errors. Leave out robust=False.")
        return True
    if asked is not None:
        return asked
    return rows.has_recurrences or not are_counts(rows.weights)


@dataclass(frozen=True, eq=False, kw_only=True)
class KaplanMeierSpecification(Specification[KaplanMeierResults]):
    model_name = "survfit"
    accepts = Accepts(specials=("strata",), factors="groups", require_events=False)

    conf_type: str
    robust: bool | None

    @property
    def implied_weight_type(self) -> WeightType | None:
        return weight_type_of(self.robust)

    def fit(self, frame: ModelFrame) -> KaplanMeierResults:
        design, rows = frame
        own: dict[str, Any] = {
            "conf_type": options.choice("conf_type", self.conf_type, CONF_TYPES),
            "robust": None if self.robust is None else options.flag("robust", self.robust),
        }
        group, levels = find_groups(rows, with_strata=True)
        line = Timeline(rows.y, rows.weights, group if len(levels) > 1 else None)
        steps, entries = line.steps, None
        if line.entry is not None:
            entries = Timeline(Surv(line.entry, line.event), line.weights, line.strata).steps
            if "id" in rows.labels:
                # A subject who moves to another group is lost to this one.
                subject, lost = (
                    (rows.labels["id"] * len(levels) + group)[line.order.rows],
                    ~line.event,
                )
                lost[continuations(Surv(line.order.time, line.event, line.entry), subject)[0]] = (
                    False
                )
                steps = replace(steps, censored=np.bincount(line.last_step, line.weights * lost))
            restarts = (steps.before(steps.survival, 1.0) == 0) & (steps.survival == 0)
            if restarts.any():
                emptied = np.unique(
                    np.searchsorted(steps.starts, np.flatnonzero(restarts), "right") - 1
                )
                warnings.warn(
                    f"The curve of {listing(group_labels(design, levels[emptied]))} falls to 0 "
                    "before all its subjects have entered, so the later ones count for nothing. "
                    "Start at a later time, by raising the earlier entries to it.",
                    HazregWarning,
                    stacklevel=4,
                )
        variances: tuple[Any, ...] = ()
        if _is_robust(own["robust"], rows):
            variances = jackknife_variances(line, rows.subjects)
        return KaplanMeierResults(
            **shared_fields(design, rows, own),
            estimates=Estimates(steps, *variances),
            entries=entries,
            group_levels=levels,
            group_sizes=np.diff(line.order.stratum_starts),
        )

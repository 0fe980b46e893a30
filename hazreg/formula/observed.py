"""The weights, subjects and clusters of the rows that an analysis applies a fit to."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Protocol

from ..core.arrays import BoolArray
from ..core.errors import HazregError
from ..core.surv import name_rows
from ..data.outcomes import StateOutcome
from ..data.units import UnitCounts, WeightType
from .arguments import ROW_KEYWORDS, Arguments, declare_units
from .design import Design
from .frame import find_missing, only_argument
from .histories import read_histories
from .parser import parse_expression
from .response import evaluate_response
from .rows import Rows
from .table import Table
from .terms import expand
from .values import Value

_IF_DECLINED = {
    "weights": "the rows count equally",
    "id": "every row is a different subject",
    "cluster": "the subjects are independent",
}


def without_declined(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """An analysis's ``weights=False`` or ``cluster=False`` is None to a model."""
    declined = [name for name in ("weights", "cluster") if keywords.get(name) is False]
    return {**keywords, **dict.fromkeys(declined)}


def came_as_array(design: Design, keyword: str) -> bool:
    """Whether the fit was given values for `keyword`, which no other table can supply."""
    return design.arguments.get(keyword, "") is None


class Fitted(Protocol):
    @property
    def design(self) -> Design: ...
    @property
    def nobs(self) -> int: ...
    @property
    def unit_counts(self) -> UnitCounts: ...


def needs_restating(fit: Fitted, keyword: str) -> bool:
    """Whether the fit took `keyword` as an array, so that another table must give its own.

    An `id` that joined no rows, or a `cluster` that joined no subjects, is as good as none.
    """
    counts = fit.unit_counts
    subjects = counts.n_subjects or fit.nobs
    matters = {
        "weights": True,
        "id": subjects != fit.nobs or counts.weight_type == "frequency",
        "cluster": counts.n_clusters != subjects,
    }
    return matters[keyword] and came_as_array(fit.design, keyword)


def require_restated(fit: Fitted, given: Mapping[str, Any], keywords: Iterable[str]) -> None:
    """Refuse to take a table as unweighted or independent just because the fit had arrays."""
    for keyword in keywords:
        if given.get(keyword) is None and needs_restating(fit, keyword):
            raise HazregError(
                f"The model's {keyword} came as an array, which belongs to the training rows. "
                f"Pass {keyword}= for the rows of this table, or {keyword}=False if "
                f"{_IF_DECLINED[keyword]}. For the training rows themselves, leave the table out."
            )


def with_units(
    design: Design, rows: Rows, data: Any, given: Mapping[str, Any], fitted_type: WeightType | None
) -> Rows:
    """The `rows` that `design` read from `data`, with their units.

    A keyword that is not `given` is read as the fit read it, if `data` has the columns.
    """
    table = Table(data)
    keywords = {
        keyword: as_fitted(design, keyword, table) if given.get(keyword) is None else given[keyword]
        for keyword in ROW_KEYWORDS
    }
    arguments = Arguments(table, design.functions or {})
    values = arguments.unit_values(without_declined(keywords))
    held = rows.in_table
    require_present(values.values(), held, table)
    weight_type = given.get("weight_type")
    if "weights" in values:
        positive = arguments.positive(values["weights"], held)
        if positive is not None and not positive.any() and len(rows):
            raise HazregError("Every weight is zero.")
        if weight_type is None and isinstance(text := keywords["weights"], str):
            weight_type = fitted_type if text == design.arguments.get("weights") else None
            if weight_type == "frequency" and (values["weights"].numbers()[held] % 1).any():
                weight_type = None
    own_subjects = keywords["id"] is False
    outcome = rows.outcome
    observed = None if outcome is None else rows.follow_up
    units = declare_units(values, held, len(rows), observed, weight_type, own_subjects)
    if given.get("cluster") is None and units.cluster is not None and not units.cluster.any():
        units = replace(units, cluster=None)  # New rows from one centre describe that centre.
    if isinstance(outcome, StateOutcome) and rows.origin is None:
        if "istate" in design.arguments and "istate" not in values:
            raise HazregError("The model was fitted with istate, so these rows need that column.")
        response = evaluate_response(expand(design.formula).response, design.scope(table))
        origin = read_histories(response, values, own_subjects, held, None, table.index)
        outcome = replace(outcome, origin=origin[held])
    return replace(rows, outcome=outcome, declared=units)


def require_present(values: Iterable[Value], rows: BoolArray, table: Table) -> None:
    for name, absent in find_missing(values, rows, table.index).items():
        raise HazregError(
            f"{name} is missing in {name_rows(absent, table.index)}. Fill it in, or leave those "
            "rows out."
        )


def outcome_columns(design: Design) -> list[str]:
    return sorted(set(parse_expression(design.response).names()) & set(design.input_kinds))


def has_outcome(design: Design, data: Any) -> bool:
    """Whether `data` holds a study's subjects, and not just profiles of covariates."""
    return set(outcome_columns(design)) <= set(Table(data).names)


def as_fitted(design: Design, keyword: str, table: Table) -> str | bool | None:
    """What the fit took for `keyword`, if that was text and `table` has the columns it reads."""
    recorded = design.arguments.get(keyword)
    if keyword == "cluster" and keyword not in design.arguments:
        calls = expand(design.formula).specials["cluster"]
        recorded = only_argument(calls[0]).text if calls else None
    return if_readable(recorded, table)


def if_readable(recorded: str | bool | None, table: Table) -> str | bool | None:
    """A keyword as it was `recorded`, or None if `table` lacks a column that it reads."""
    if not isinstance(recorded, str) or recorded in table.names:
        return recorded
    try:
        columns = set(parse_expression(recorded).names())
    except HazregError:  # It was the name of a column, and no expression.
        return None
    return recorded if columns and columns <= set(table.names) else None

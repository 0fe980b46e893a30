"""The model frame: a formula's variables on every row, and which rows are complete."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..core.arrays import BoolArray, FloatArray
from ..core.errors import HazregError, listing
from ..core.surv import Surv, find_event_code, make_surv, name_rows, read_event_code
from . import limits
from .evaluate import Scope
from .functions.registry import match_arguments
from .syntax import Call, Constant, Node
from .table import spelt_numbers
from .terms import Terms
from .values import Value, drop_unused


def evaluate_variables(terms: Terms, scope: Scope) -> dict[str, Value]:
    offsets, values, width = terms.specials["offset"], {}, 0
    for name, node in terms.variables.items():
        value = values[name] = scope.column(only_argument(node) if node in offsets else node)
        width += len(value.labels) if value.kind == "matrix" else 1
        limits.enforce_design(len(scope.table), width)
    return values


def only_argument(call: Node) -> Node:
    if len(call.parts) != 1:
        raise HazregError(f"{call.text} must have one argument.")
    return call.parts[0]


def find_missing(
    values: Iterable[Value], asked: BoolArray | None, index: pd.Index
) -> dict[str, BoolArray]:
    """The `asked` rows that each value lacks, if any. Infinite and undefined ones are refused."""
    lacking = {}
    for value in values:
        if value.labelled:
            usable = value.data >= 0
        elif value.data.dtype.kind == "f":
            usable = np.isfinite(value.data)
        else:
            continue
        if usable.all():
            continue
        absent = ~(usable.all(axis=1) if value.kind == "matrix" else usable)
        if asked is not None:
            absent &= asked
        faults = {"infinite": ~value.missing(), "undefined": value.undefined}
        for fault, rows in faults.items():
            if rows is not None and (rows := rows & absent).any():
                raise HazregError(
                    f"{value.name} is {fault} in {name_rows(rows, index)}. Correct the values "
                    "or the expression, or leave those rows out."
                )
        if absent.any():
            lacking[value.name] = absent
    return lacking


def rows_present(lacking: Mapping[str, BoolArray], asked: BoolArray | None) -> BoolArray | None:
    """The `asked` rows that lack nothing. None stands for all the rows of the table."""
    for absent in lacking.values():
        asked = ~absent if asked is None else asked & ~absent
    return asked


def take(value: Value, kept: BoolArray | None) -> Value:
    return value if kept is None else replace(value, data=value.data[kept], undefined=None)


def total_offset(
    terms: Terms, values: Mapping[str, Value], kept: BoolArray | None
) -> FloatArray | None:
    offsets = [take(values[call.text], kept).numbers() for call in terms.specials["offset"]]
    return np.sum(offsets, axis=0) if offsets else None


@dataclass(frozen=True)
class Response:
    """The arguments of Surv() on every row."""

    time: Value
    status: Value | None
    entry: Value | None

    @property
    def values(self) -> list[Value]:
        return [value for value in (self.entry, self.time, self.status) if value is not None]

    def event_code(self, kept: BoolArray | None) -> int:
        """The status that means an event. Rows that are left out may settle it, as in R."""
        if self.status is None or self.status.kind == "logical":
            return 1
        return find_event_code(self.status.numbers()) or read_event_code(
            take(self.status, kept).numbers(), self.status.name
        )

    def outcome(self, kept: BoolArray | None, event_code: int, index: pd.Index) -> Surv:
        """The outcome of the `kept` rows, which `index` labels."""
        parts = (self.time, self.status, self.entry)
        time, status, entry = (None if v is None else take(v, kept).numbers() for v in parts)
        names = ["" if value is None else value.name for value in parts]
        logical = self.status is not None and self.status.kind == "logical"
        return make_surv(
            time,
            status,
            entry,
            event_code=1 if logical else event_code,
            names=(names[0], names[1], names[2]),
            index=index,
        )


def evaluate_response(node: Node, scope: Scope) -> Response:
    if not isinstance(node, Call) or node.function != "Surv":
        raise HazregError(
            "The left of a formula must be Surv(time, event), Surv(time) or "
            f"Surv(start, stop, event), not {node.text}."
        )
    try:
        given, _ = match_arguments(("time", "time2", "event", "type"), node.keywords, node.parts)
    except HazregError as error:
        raise HazregError(f"In {node.text}: {error}") from None
    if "time" not in given:
        raise HazregError(f"{node.text} has no time.")
    counting = "time2" in given and "event" in given
    match given.pop("type", None):
        case None:
            pass
        case Constant(value="counting") if counting:
            pass
        case Constant(value="right") if not counting:
            pass
        case _:
            raise HazregError(
                f"Cannot fit {node.text}. The types are 'right', for Surv(time, event), and "
                "'counting', for Surv(start, stop, event)."
            )
    values = {name: scope.column(part) for name, part in given.items()}
    if counting:
        return Response(values["time2"], _status(values["event"]), values["time"])
    status = values.get("event") or values.get("time2")
    return Response(values["time"], status and _status(status), None)


def _status(status: Value) -> Value:
    if not status.labelled:
        return status
    labels = drop_unused(status).labels
    if status.kind == "text" and set(labels) <= {"0", "1", "2"}:
        return spelt_numbers(status)
    raise HazregError(
        f"The status {status.name} must be 0/1, 1/2 or boolean, but has the levels "
        f"{listing(labels)}. Say which is the event, as in `{status.name} == "
        f'"{labels[-1] if labels else "dead"}"`.'
    )

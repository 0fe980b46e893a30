"""The operations of `tmerge`: from text such as ``tdc(day, bili)`` to dated values by subject."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError
from ...formula.dates import on_one_clock
from ...formula.evaluate import Scope
from ...formula.functions.registry import match_arguments
from ...formula.parser import parse_expression
from ...formula.syntax import Call, Name, Node
from ...formula.table import Table
from ...formula.values import Value, as_factor
from .columns import column_of, stacked
from .intervals import moments, same_time

KINDS = ("tdc", "cumtdc", "event", "cumevent")


class Operation(NamedTuple):
    kind: str
    time: Node
    value: Node | None
    init: Node | None

    @property
    def is_event(self) -> bool:
        return self.kind.endswith("event")


def parse_operations(name: str, given: Any) -> list[Operation]:
    """One operation, or a list of them of one kind, which are pooled."""
    operations = []
    for text in given if isinstance(given, list | tuple) and given else [given]:
        call = parse_expression(text) if isinstance(text, str) else None
        if not isinstance(call, Call) or call.function not in KINDS or not call.parts:
            raise HazregError(
                f"{name} must be text such as 'tdc(time, value)', 'cumtdc(time)', "
                f"'event(time, status)' or 'cumevent(time)', not {text!r:.80}."
            )
        parts, _ = match_arguments(("time", "value", "init"), call.keywords, call.parts)
        if "time" not in parts:
            raise HazregError(f"{call.text} has no time.")
        operations.append(
            Operation(call.function, parts["time"], parts.get("value"), parts.get("init"))
        )
    if len({(each.kind, each.value is None) for each in operations}) > 1:
        raise HazregError(
            f"The operations of {name} must be of one kind, and all have a value or all have none."
        )
    return operations


def parse_column(keyword: str, given: Any, table: Table) -> Node:
    """A column's name, an expression or a number."""
    if isinstance(given, str) and given in table.names:
        return Name(given)
    if not isinstance(given, str | int | float):
        raise HazregError(f"{keyword} must be a column's name or an expression, not {given!r:.80}.")
    return parse_expression(str(given))


def evaluate(node: Node, table: Table) -> Value:
    """A value for each row of `table`, or one for all."""
    with np.errstate(all="ignore"):
        value = Scope(table, {}).value(node)
    if not value.per_row and len(value.data) != 1:
        raise HazregError(f"{node.text} must have one value, or one for each row.")
    if value.undefined is not None and value.undefined.any():
        raise HazregError(f"{node.text} is undefined in some rows. Correct the values.")
    return value


class Updates(NamedTuple):
    """The values of one new column, in the order of subjects, then times, then the table's rows."""

    moments: NDArray[np.complex128]
    values: pd.Series
    listed: IntArray
    """Where each stood before they were sorted."""
    n_unmatched: int
    n_undated: int
    """Rows that have a value of their own but no time."""
    n_blank: int
    """Rows that have a time, and were skipped because their value is missing."""

    def moved_to(self, keys: NDArray[np.complex128]) -> "Updates":
        """At these ascending moments. Those that become equal go back to the table's order."""
        if np.array_equal(keys, self.moments):
            return self
        order = np.lexsort((self.listed, keys.imag, keys.real))
        values = self.values.take(order).reset_index(drop=True)
        return self._replace(moments=keys, values=values, listed=self.listed[order])


@dataclass(frozen=True, eq=False)
class Records:
    """The second table of `tmerge`, matched to the subjects of the first."""

    table: Table
    subject: IntArray
    """-1 for a row that matches nobody."""
    origin: Value | None
    """Each subject's date of time 0."""

    def times(self, node: Node) -> FloatArray:
        value = evaluate(node, self.table)
        value = replace(value, data=np.broadcast_to(value.data, len(self.table)))
        if value.missing().all():
            return np.full(len(self.table), np.nan)
        if value.kind != "date":
            return value.numbers()
        if self.origin is None:
            raise HazregError(
                f"{node.text} holds dates. Pass origin with the column of the first table that "
                "holds each subject's date of time 0, and times will be days since then."
            )
        dates, origin = on_one_clock(value, self.origin)
        return dates.data - origin.data[self.subject]

    def updates(
        self,
        operations: Sequence[Operation],
        na_rm: bool,
        entry: FloatArray,
        followed: FloatArray,
        delay: float,
    ) -> Updates:
        """Values dated after their subject's `entry` take effect `delay` later."""
        keys, columns, unmatched, undated, blank = [], [], 0, 0, 0
        for operation in operations:
            time, used = self.times(operation.time), np.ones(len(self.table), dtype=bool)
            column, per_row = pd.Series([1]), False
            if operation.value is not None:
                value = evaluate(operation.value, self.table)
                column, per_row = self._column(value, operation), value.per_row
                undated += per_row * int((np.isnan(time) & ~value.missing()).sum())
                used &= ~value.missing() | (not na_rm)
            blank += int((~used & ~np.isnan(time) & (self.subject >= 0)).sum())
            used &= ~np.isnan(time)
            unmatched += int((used & (self.subject < 0)).sum())
            rows = np.flatnonzero(used & (self.subject >= 0))
            subject, time = self.subject[rows], time[rows]
            if delay and not operation.is_event:
                at_entry = same_time(time, entry[subject], followed[subject])
                time = np.where((time > entry[subject]) & ~at_entry, time + delay, time)
            keys.append(moments(subject, time))
            columns.append(column.take(rows * per_row))
        require_alike(columns, operations[0].time.text)
        order = np.argsort(joined := np.concatenate(keys), kind="stable")
        values = stacked(columns).take(order).reset_index(drop=True)
        return Updates(joined[order], values, order, unmatched, undated, blank)

    def _column(self, value: Value, operation: Operation) -> pd.Series:
        if operation.kind.startswith("cum") or (operation.is_event and not value.labelled):
            value.numbers()
        if operation.is_event and value.kind == "text":
            # A status needs a first level that means censored, which text does not have.
            factor = column_of(replace(as_factor(value), name=""), self.table)
            return stacked([pd.Series(["censor"]), factor])[1:]
        return column_of(value, self.table)


def require_alike(columns: Sequence[pd.Series], name: str) -> None:
    if len({column.dtype.kind in "biuf" for column in columns}) > 1:
        raise HazregError(f"The values for {name} mix numbers and labels. Use one or the other.")

"""The left of a formula: from the arguments of Surv() to an outcome."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ..core.arrays import BoolArray, FloatArray
from ..core.errors import HazregError, listing
from ..core.surv import Surv, find_event_code, make_surv, name_rows, read_event_code
from ..data.outcomes import (
    INITIAL_STATE,
    IntervalOutcome,
    Outcome,
    StateOutcome,
    censoring_is_chosen,
)
from .columns import spelt_numbers
from .evaluate import Scope
from .frame import take
from .functions.registry import match_arguments
from .syntax import Call, Constant, Group, Node, quote
from .values import Value, as_text, drop_unused, known_positions

_ARGUMENTS = ("time", "time2", "event", "type", "entry")
_FORMS = (
    "Surv(time, event), Surv(start, stop, event), Surv(time, event, type='left'), "
    "Surv(time, time2, event, type='interval') or Surv(lower, upper, type='interval2')"
)


@dataclass(frozen=True)
class Response(ABC):
    """The arguments of Surv() on every row."""

    kind: ClassVar[str]
    time: Value
    status: Value | None
    entry: Value | None
    coding: dict[str, Any]
    """What was learnt of the outcome in training. It is part of the design."""

    @property
    def values(self) -> list[Value]:
        """A row that lacks one of these has no outcome."""
        return [value for value in (self.entry, self.time, self.status) if value is not None]

    def event_code(self, kept: BoolArray | None) -> int:
        """The status that means an event. Rows that are left out may settle it, as in R."""
        if self.status is None or self.status.kind != "number":
            return 1
        return find_event_code(self.status.numbers()) or read_event_code(
            take(self.status, kept).numbers(), self.status.name
        )

    @abstractmethod
    def outcome(self, kept: BoolArray | None, event_code: int, index: pd.Index) -> Outcome:
        """The outcome of the `kept` rows, which `index` labels."""


class RightCensored(Response):
    kind = "right"

    def outcome(self, kept: BoolArray | None, event_code: int, index: pd.Index) -> Surv:
        return _surv(self.time, self.status, self.entry, kept, event_code, index)


class States(Response):
    """A factor status. Everyone is in the first state until `histories` has read the subjects."""

    kind = "states"

    def outcome(self, kept: BoolArray | None, event_code: int, index: pd.Index) -> StateOutcome:
        assert self.status is not None
        levels, states = self.coding["levels"], self.coding["states"]
        level = known_positions(take(self.status, kept), levels)
        y = replace(_surv(self.time, None, self.entry, kept, 1, index), event=level > 0)
        destination = np.r_[-1, len(states) - len(levels) + 1 : len(states)].take(level)
        return StateOutcome(y, np.zeros_like(level), destination, states, levels[0])


@dataclass(frozen=True)
class Intervals(Response):
    """Any of R's types as an interval for each row. Models on the real line read "right" so too."""

    kind = "interval"
    time2: Value | None
    type: str

    @property
    def values(self) -> list[Value]:
        if self.type == "interval2":  # One limit is enough, and either may be infinite.
            assert self.time2 is not None
            known = np.isfinite(self.time.numbers()) | np.isfinite(self.time2.numbers())
            name = f"both {self.time.name} and {self.time2.name}"
            limits = Value("number", np.where(known, 0.0, np.nan), name=name)
            return [limits] if self.entry is None else [self.entry, limits]
        if self.time2 is None or self.status is None:
            return super().values
        needed = np.where(self.status.numbers() == 3, self.time2.numbers(), 0.0)
        return [*super().values, replace(self.time2, kind="number", data=needed)]

    def event_code(self, kept: BoolArray | None) -> int:
        return 1 if self.type == "interval" else super().event_code(kept)

    def outcome(self, kept: BoolArray | None, event_code: int, index: pd.Index) -> IntervalOutcome:
        lower, upper = self._limits(kept, event_code, index)
        second = (self.time2 or self.time).name
        entry = None if self.entry is None else take(self.entry, kept).numbers().copy()
        faults = {f"{self.time.name} is later than {second}": lower > upper}
        if not self.coding.get("real_line"):
            negative = (upper < 0) | ((lower < 0) & np.isfinite(lower))
            faults["a time is negative"] = negative if entry is None else negative | (entry < 0)
            faults["an event is before time 0"] = (upper == 0) & (lower < 0)
        if entry is not None:
            before = (upper <= entry) | (np.isfinite(lower) & (lower < entry))
            faults["the event or the last visit is before the entry time"] = before
        for fault, rows in faults.items():
            if rows.any():
                raise HazregError(
                    f"In the outcome, {fault} in {name_rows(rows, index)}. Correct those rows or "
                    "leave them out."
                )
        return IntervalOutcome(lower + 0.0, upper + 0.0, entry)

    def _limits(
        self, kept: BoolArray | None, event_code: int, index: pd.Index
    ) -> tuple[FloatArray, FloatArray]:
        time = take(self.time, kept).numbers()
        time2 = time if self.time2 is None else take(self.time2, kept).numbers()
        if self.type == "interval2":
            return np.where(np.isnan(time), -np.inf, time), np.where(np.isnan(time2), np.inf, time2)
        if self.type == "interval":
            assert self.status is not None
            status = take(self.status, kept).numbers()
            if (unknown := ~np.isin(status, (0, 1, 2, 3))).any():
                raise HazregError(
                    f"{self.status.name} is {status[unknown][0]:g} in {name_rows(unknown, index)}. "
                    "It must be 0 (right-censored), 1 (exact), 2 (left-censored) or 3 (interval)."
                )
        else:
            blank = replace(self.time, kind="number", data=np.zeros(len(self.time.data)))
            exact = _surv(blank, self.status, None, kept, event_code, index).event
            status = np.where(exact, 1, 2 if self.type == "left" else 0)
        upper = np.select([status == 0, status == 3], [np.inf, time2], time)
        return np.where(status == 2, -np.inf, time), upper


def evaluate_response(node: Node, scope: Scope, real_line: bool = False) -> Response:
    """`real_line` is for a model whose outcome may be negative, such as a tobit model."""
    given, kind = surv_arguments(node)
    values = {name: scope.column(part) for name, part in given.items()}
    time, status, entry = values["time"], values.get("event"), values.get("entry")
    coding = scope.learnt.get(node.text, {})
    if real_line and scope.training:
        coding = scope.learnt[node.text] = {"real_line": True}
    if status and kind == "right" and not coding and _names_states(status, given["event"], scope):
        coding = scope.learnt[node.text] = _learn_states(status)
    if status is not None and "levels" in coding:  # New data may hold the levels as text.
        _refuse_unlisted(status, given["event"], scope)
        return States(time, status, entry, coding)
    status = status and _numeric_status(status)
    if kind == "right" and not coding.get("real_line"):
        return RightCensored(time, status, entry, coding)
    return Intervals(time, status, entry, coding, values.get("time2"), kind)


def response_of_cause(node: Node, level: str) -> str:
    """The text of a multi-state outcome, in which only entering `level` counts as an event."""
    given, _ = surv_arguments(node)
    times = [given[name].text for name in ("entry", "time") if name in given]
    status = given["event"]
    text = f"({status.text})" if status.parts and not isinstance(status, Call) else status.text
    return f"Surv({', '.join(times)}, {text} == {quote(level)})"


def have_same_status(first: Node, second: Node) -> bool:
    """Whether two outcomes differ at most in their times, as when one is in days and one years."""
    (own, kind), (other, other_kind) = surv_arguments(first), surv_arguments(second)
    statuses = [given["event"].text if "event" in given else None for given in (own, other)]
    return kind == other_kind and statuses[0] == statuses[1]


def surv_arguments(node: Node) -> tuple[dict[str, Node], str]:
    """The parts by their roles (entry, time, time2 and event), and the type of censoring."""
    if not isinstance(node, Call) or node.function != "Surv":
        hint = " Surv has a capital S." if node.text.startswith("surv(") else ""
        raise HazregError(f"The left of a formula must be {_FORMS}, not {node.text}.{hint}")
    try:
        given, _ = match_arguments(_ARGUMENTS, node.keywords, node.parts)
    except HazregError as error:
        raise HazregError(f"In {node.text}: {error}") from None
    if "time" not in given:
        raise HazregError(f"{node.text} has no time.")
    stated = given.pop("type", None)
    kind = stated.value if isinstance(stated, Constant) else stated
    three = "time2" in given and "event" in given
    if kind in (None, "counting", "mstate") and three and "entry" not in given:
        return {"entry": given["time"], "time": given["time2"], "event": given["event"]}, "right"
    if kind in (None, "right", "left", "mstate") and not three:
        if "time2" in given:
            given["event"] = given.pop("time2")
        return given, "left" if kind == "left" else "right"
    if (kind == "interval" and three) or (kind == "interval2" and "time2" in given and not three):
        return given, str(kind)
    raise HazregError(f"Cannot read {node.text}. The forms are {_FORMS}.")


def _names_states(status: Value, node: Node, scope: Scope) -> bool:
    """Whether the status is a factor whose first level was chosen, and so may mean censored."""
    while isinstance(node, Group):
        node = node.parts[0]
    if status.kind != "factor" or not scope.training:
        return False
    if isinstance(node, Call) and node.function in ("factor", "as.factor") and len(node.parts) == 1:
        node = node.parts[0]
        if scope.column(node).kind == "text":
            return _spells_status(status)
    others = set(node.keywords[1:]) if isinstance(node, Call) else set()
    ordered_by_formula = bool(others - {"ordered", "exclude"})  # As by relevel().
    return ordered_by_formula or censoring_is_chosen(status.labels)


def _learn_states(status: Value) -> dict[str, Any]:
    levels = status.labels
    if len(levels) < 2 or INITIAL_STATE in levels[1:]:
        raise HazregError(
            f"The status, {status.name!r}, has the levels {listing(levels)}. Its first level means "
            f"censored, and it needs another, not named {INITIAL_STATE!r}, for each kind of event."
        )
    suspects = [level for level in levels[1:] if level.lower().startswith("cens")]
    if suspects and not levels[0].lower().startswith("cens"):
        raise HazregError(
            f"The first level of {status.name}, {levels[0]!r}, would mean censored, and "
            f"{suspects[0]!r} an event. Write relevel({status.name}, ref={quote(suspects[0])}), "
            "or give all the censored rows one level."
        )
    return {"levels": levels, "states": (INITIAL_STATE, *levels[1:])}


def _refuse_unlisted(status: Value, node: Node, scope: Scope) -> None:
    """factor() makes a value missing if it is not listed, which would drop a cause's events."""
    if not isinstance(node, Call) or node.function != "factor" or "exclude" in node.keywords:
        return
    if len(node.parts) < 2 or node.keywords[0] or not (absent := status.missing()).any():
        return
    if unlisted := drop_unused(take(as_text(scope.column(node.parts[0])), absent)).labels:
        raise HazregError(
            f"{node.parts[0].text} has the values {listing(unlisted)}, which are not among the "
            f"levels of {status.name}. List every level, or if such a value means that the "
            "outcome is unknown, make it missing."
        )


def _spells_status(status: Value) -> bool:
    return all(label.isdecimal() for label in status.labels)


def _numeric_status(status: Value) -> Value:
    if not status.labelled:
        return status
    labels = drop_unused(status).labels
    if status.kind == "text" and set(labels) <= {"0", "1", "2"}:
        return spelt_numbers(status)
    raise HazregError(
        f"The status, {status.name!r}, must be 0/1, 1/2 or boolean, but has the levels "
        f"{listing(labels, 20)}. Say which of them is the event, by writing "
        f'`{status.name} == "LEVEL"` with that level in the formula. For competing risks, say '
        f'which means censored, with `relevel(factor({status.name}), ref="LEVEL")`.'
    )


def _surv(
    time: Value,
    status: Value | None,
    entry: Value | None,
    kept: BoolArray | None,
    event_code: int,
    index: pd.Index,
) -> Surv:
    parts = (time, status, entry)
    names = ["" if value is None else value.name for value in parts]
    logical = status is not None and status.kind == "logical"
    return make_surv(
        *(None if value is None else take(value, kept).numbers() for value in parts),
        event_code=1 if logical else event_code,
        names=(names[0], names[1], names[2]),
        index=index,
    )

"""The left of a formula: from the arguments of Surv() to an outcome."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..core.arrays import BoolArray
from ..core.errors import HazregError, listing
from ..core.surv import Surv, find_event_code, make_surv, read_event_code
from .evaluate import Scope
from .frame import take
from .functions.registry import match_arguments
from .syntax import Call, Constant, Node
from .table import spelt_numbers
from .values import Value, drop_unused


@dataclass(frozen=True)
class Response:
    """The arguments of Surv() on every row."""

    time: Value
    status: Value | None
    entry: Value | None

    @property
    def values(self) -> list[Value]:
        return [value for value in (self.entry, self.time, self.status) if value is not None]

    def learn(self, kept: BoolArray | None, earlier: Any = None) -> dict[str, Any]:
        """The design's fields on how the outcome is coded. A refit keeps the `earlier` design's."""
        return {"event_code": earlier.event_code if earlier else self._event_code(kept)}

    def _event_code(self, kept: BoolArray | None) -> int:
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
        f"{listing(labels, 20)}. Say which of them is the event, by writing "
        f'`{status.name} == "LEVEL"` with that level in the formula.'
    )

"""Which rows of a table are at risk of the transition that a fit describes."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import BoolArray
from ..core.errors import HazregError
from ..data.outcomes import StateOutcome, Transition
from .arguments import Arguments
from .design import Design
from .frame import find_missing, rows_present
from .histories import read_histories
from .observed import as_fitted, if_readable, require_present
from .parser import parse_expression
from .response import evaluate_response, have_same_status, response_of_cause
from .table import Table

TRANSITION = "(transition)"
"""The key in `Design.learnt` of a `FittedTransition`. No expression has this text."""


class FittedTransition(NamedTuple):
    """What the fit to one transition keeps of the multi-state model that it is a part of."""

    response: str
    """The outcome whose status is a factor."""
    origin: str
    destination: str
    istate: str | bool | None
    """The text given as `istate`, None if it was values, or False if there was none."""
    everyone: bool
    """Whether all the training rows were at risk, as under competing risks."""

    @classmethod
    def of(cls, design: Design) -> "FittedTransition | None":
        """None for an ordinary fit."""
        if TRANSITION in design.learnt:
            return cls(**design.learnt[TRANSITION])
        others = [each for text, each in design.learnt.items() if text != design.response]
        if design.arguments.get("subset", "") is None and any("states" in c for c in others):
            raise HazregError(
                "This fit to one transition was saved without the state that it starts from, so "
                "the rows at risk are unknown. Fit the multi-state model again, and save that."
            )
        return None

    @property
    def own_response(self) -> str:
        """The outcome in which only this transition counts as an event."""
        return response_of_cause(parse_expression(self.response), self.destination)

    def is_event_of(self, response: str) -> bool:
        """Whether the event of `response` is this transition. A refit may have changed it."""
        return have_same_status(parse_expression(response), parse_expression(self.own_response))

    def within(self, outcome: StateOutcome) -> Transition:
        """Its states' positions in another `outcome`, some of whose rows must be at risk."""
        states = outcome.states
        if self.origin not in states or states.index(self.origin) not in outcome.origin:
            whole = (
                f"Each row's state is read from {self.istate or 'istate'}, so check its values."
                if self.istate is not False
                else "Each row's state is read from its subject's earlier rows, so pass those "
                "too, or fit the model with istate= naming a column of states."
            )
            raise HazregError(f"No row of the data is at risk of {self}. {whole}")
        return Transition(states.index(self.origin), states.index(self.destination))

    def __str__(self) -> str:
        return f"'{self.origin} -> {self.destination}'"


class AtRisk(NamedTuple):
    """Masks over the rows of a table. Both are None for an ordinary fit."""

    asked: BoolArray | None = None
    competing: BoolArray | None = None
    """The rows that end in another transition."""


def find_at_risk(design: Design, data: Any, id: Any, outcome: bool) -> AtRisk:
    """The rows of `data` in the state that the fit's transition leaves, read as in training.

    `id` serves if `data` lacks the fit's own. If the `outcome` is to be read, rows whose state
    is unknown for lack of it are asked for too, so that they count as incomplete.
    """
    fitted = FittedTransition.of(design)
    if fitted is None:
        return AtRisk()
    table = Table(data)
    response = evaluate_response(parse_expression(fitted.response), design.scope(table))
    known = rows_present(find_missing(response.values, None, table.index), None)
    known = np.ones(len(table), dtype=bool) if known is None else known
    states = response.outcome(known, 1, table.index[known])
    assert isinstance(states, StateOutcome)
    own_id = as_fitted(design, "id", table)
    given = {
        "id": id if own_id is None else own_id,
        "istate": if_readable(fitted.istate or None, table),
    }
    if response.entry is None:  # No row has a past.
        given["id"] = False
    if given["istate"] is None and not fitted.everyone:
        _require_histories(fitted, given["id"])
    is_event = fitted.is_event_of(design.response)
    asked = known | fitted.everyone | (outcome and is_event)
    if given["istate"] or (fitted.istate is False and given["id"] is not None):
        values = Arguments(table, design.functions or {}).unit_values(given)
        require_present(values.values(), known, table)
        origin = read_histories(response, values, "id" not in values, known, None, table.index)
        leaves = fitted.within(replace(states, origin=origin[known])).origin
        asked = np.where(origin < 0, asked, origin == leaves)
    competing = np.zeros(len(table), dtype=bool)
    entered = states.destination == states.states.index(fitted.destination)
    competing[known] = states.follow_up.event & ~entered
    return AtRisk(None if asked.all() else asked, competing if outcome and is_event else None)


def _require_histories(fitted: FittedTransition, id: Any) -> None:
    """Refuse a table without `istate`, unless its subjects' earlier rows can tell the states."""
    if fitted.istate is None:
        cure = "istate came as an array. Fit the model with istate= naming a column"
    elif fitted.istate:
        cure = f"the data lack the model's istate, {fitted.istate}. Add that column"
    elif id is None:
        cure = "the data lack the model's id. Pass id=, or fit the model with id= naming a column"
    else:
        return
    raise HazregError(f"It is unknown which rows are at risk of {fitted}, because {cure}.")

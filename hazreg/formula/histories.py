"""Which state each row of a multi-state outcome is in, from `istate` or from its subject's past."""

import numpy as np
import pandas as pd

from ..core.arrays import BoolArray, IntArray
from ..core.errors import HazregError
from ..core.surv import name_rows
from ..data.outcomes import StateOutcome, current_states
from .arguments import declare_units
from .frame import take
from .response import Response
from .values import Value, as_factor, as_text, drop_unused, known_positions, positions_in


def learn_initial_states(response: Response, istate: Value, kept: BoolArray | None) -> None:
    """As in R, the states that are only ever started in come first, in place of "(s0)"."""
    entered = response.coding["levels"][1:]
    stated = drop_unused(as_factor(take(istate, kept))).labels
    response.coding["states"] = (*(state for state in stated if state not in entered), *entered)


def stated_states(outcome: StateOutcome, istate: Value, kept: BoolArray | None) -> IntArray:
    return known_positions(take(istate, kept), outcome.states)


def all_stated_states(response: Response, istate: Value) -> IntArray:
    """Also of the rows that are left out: -1 if missing, and one past the last if not the fit's."""
    states = response.coding["states"]
    positions = positions_in(as_text(istate), states)
    return np.where((positions < 0) & ~istate.missing(), len(states), positions)


def read_histories(
    response: Response,
    values: dict[str, Value],
    own_subjects: bool,
    kept: BoolArray | None,
    asked: BoolArray | None,
    index: pd.Index,
) -> IntArray:
    """Each row's state, or -1 if it is unknown and the row is not `kept`.

    `values` may hold the "id", the "cluster" and the "istate".
    A row that is left out, for a missing covariate or by a subset, still tells where its subject
    went. Rows outside the subset count only if the histories are consistent with them.
    """
    labels = {name: value for name, value in values.items() if name in ("id", "cluster", "istate")}

    def without_past() -> IntArray:
        if "istate" not in labels:
            return np.zeros(len(index), dtype=np.int64)
        return all_stated_states(response, labels["istate"])

    def states_among(rows: BoolArray) -> IntArray:
        outcome = response.outcome(rows, 1, index[rows])
        assert isinstance(outcome, StateOutcome)
        y, istate = outcome.follow_up, labels.get("istate")
        units = declare_units(labels, rows, len(y), y, None, own_subjects)
        stated = None if istate is None else stated_states(outcome, istate, rows)
        needs_past = "id" in labels and istate is None
        origin = np.full(len(index), -1) if needs_past else without_past()
        origin[rows] = current_states(y, outcome.destination, stated, units, outcome.states)
        return origin

    if not labels and response.entry is None:  # Each row is a subject, who is in the first state.
        return without_past()
    if "id" not in labels:
        return states_among(np.ones(len(index), dtype=bool) if kept is None else kept)
    known = ~np.any([value.missing() for value in (*response.values, *labels.values())], axis=0)
    if "istate" not in labels and not known.all():
        _require_known_past(response, labels["id"], known, kept, index)
    if "istate" in labels and kept is not None:  # Every row of a starting state may be left out.
        known &= kept | (without_past() < len(response.coding["states"]))
    try:
        return states_among(known)
    except HazregError:
        if asked is None:
            raise
        return states_among(known & asked)


def _require_known_past(
    response: Response, id: Value, known: BoolArray, kept: BoolArray | None, index: pd.Index
) -> None:
    """Refuse a row that may follow a move whose time or destination is missing."""
    assert response.status is not None
    if response.entry is None:
        return
    censored = positions_in(as_text(response.status), response.coding["levels"]) == 0
    lacking = np.any([value.missing() for value in response.values], axis=0)
    doubtful, subject = lacking & ~censored & ~id.missing(), as_text(id)
    time = response.time.numbers()
    earliest = np.nan_to_num(np.fmin(response.entry.numbers(), time), nan=-np.inf)
    known_until = np.full(len(subject.labels) + 1, np.inf)
    np.minimum.at(known_until, subject.data[doubtful], earliest[doubtful])
    later = (known if kept is None else kept) & (time > known_until[subject.data])
    if later.any():
        first = subject.data[later.argmax()]
        raise HazregError(
            f"The subject with id {subject.labels[first]} has a missing time or status in "
            f"{name_rows(doubtful & (subject.data == first), index)}, so the state of its later "
            "rows is unknown. Fill in the value, give each row's state with istate, or leave out "
            "the later rows."
        )

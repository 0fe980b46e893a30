"""Which state each row of a multi-state outcome is in, from `istate` or from its subject's past."""

import numpy as np
import pandas as pd

from ..core.arrays import BoolArray, IntArray
from ..core.errors import HazregError
from ..data.outcomes import StateOutcome, current_states
from .arguments import declare_units
from .frame import take
from .response import Response
from .values import Value, as_factor, drop_unused, known_positions


def learn_initial_states(response: Response, istate: Value, kept: BoolArray | None) -> None:
    """As in R, the states that are only ever started in come first, in place of "(s0)"."""
    entered = response.coding["levels"][1:]
    stated = drop_unused(as_factor(take(istate, kept))).labels
    response.coding["states"] = (*(state for state in stated if state not in entered), *entered)


def stated_states(outcome: StateOutcome, istate: Value, kept: BoolArray | None) -> IntArray:
    return known_positions(take(istate, kept), outcome.states)


def read_histories(
    response: Response,
    values: dict[str, Value],
    own_subjects: bool,
    kept: BoolArray | None,
    asked: BoolArray | None,
    index: pd.Index,
) -> IntArray:
    """The states of the `kept` rows. `values` may hold the "id", the "cluster" and the "istate".

    A row that is left out, for a missing covariate or by a subset, still tells where its subject
    went. Rows outside the subset count only if the histories are consistent with them.
    """
    labels = {name: value for name, value in values.items() if name in ("id", "cluster", "istate")}

    def states_among(rows: BoolArray) -> IntArray:
        outcome = response.outcome(rows, 1, index[rows])
        assert isinstance(outcome, StateOutcome)
        y, istate = outcome.follow_up, labels.get("istate")
        units = declare_units(labels, rows, len(y), y, None, own_subjects)
        stated = None if istate is None else stated_states(outcome, istate, rows)
        origin = current_states(y, outcome.destination, stated, units, outcome.states)
        return origin if kept is None else origin[kept[rows]]

    if "id" not in labels:
        return states_among(np.ones(len(index), dtype=bool) if kept is None else kept)
    known = ~np.any([value.missing() for value in (*response.values, *labels.values())], axis=0)
    try:
        return states_among(known)
    except HazregError:
        if asked is None:
            raise
        return states_among(known & asked)

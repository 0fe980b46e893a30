"""An outcome with several kinds of event, as the scores of one cause see it."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..core.arrays import BoolArray
from ..core.errors import HazregError, listing
from ..core.surv import Surv
from ..data.outcomes import (
    CENSORED,
    INITIAL_STATE,
    StateOutcome,
    StateSpace,
    censoring_is_chosen,
    state_label,
)
from ..data.units import SamplingUnits

_MOST_CODES = 10


class FirstEntry(NamedTuple):
    """Follow-up until a subject enters the state of interest, or one that does not lead to it."""

    surv: Surv
    """Its event is either of those."""
    competing: BoolArray | None
    superfluous: BoolArray | None
    """The rows that come after that event."""


def first_entry(
    outcome: StateOutcome, units: SamplingUnits, cause: int, space: StateSpace
) -> FirstEntry:
    """Other moves do not end follow-up. Those of `space` count as possible, observed or not.

    A model of competing risks predicts the first event, whatever the data hold after it.
    """
    transitions, leading = {*space.transitions, *outcome.space.transitions}, {cause}
    for _ in () if space.is_competing_risks else space.states:
        leading |= {origin for origin, destination in transitions if destination in leading}
    dead_ends = [destination for _, destination in transitions if destination not in leading]
    y, competing = outcome.follow_up, np.isin(outcome.destination, dead_ends)
    ends, later = competing | (outcome.destination == cause), np.zeros(len(y), dtype=bool)
    if units.subject is not None:
        later = y.time > -units.largest_per_subject(np.where(ends, -y.time, -np.inf))[units.subject]
    competing &= ~later
    return FirstEntry(
        replace(y, event=ends & ~later),
        competing if competing.any() else None,
        later if later.any() else None,
    )


def has_causes(status: Any) -> bool:
    """Whether a status is a factor of more than two levels, or has a few codes from 0 to over 1."""
    if isinstance(getattr(status, "dtype", None), pd.CategoricalDtype):
        return len(status.dtype.categories) > 2
    codes = np.asarray(status)
    if codes.dtype.kind not in "iuf" or codes.ndim != 1 or not len(codes):
        return False
    return bool(codes.max() > 1 and codes.min() == 0 and len(pd.unique(codes)) <= _MOST_CODES)


def read_status(y: Surv, status: Any, space: StateSpace | None) -> tuple[StateOutcome, StateSpace]:
    """The outcome of a factor or of codes, under the predictions' `space` if they have one."""
    if np.shape(status) != (len(y),):
        raise HazregError(f"event must have a value for each of the {len(y)} rows.")
    factor = pd.Categorical(status)
    if (factor.codes < 0).any():
        raise HazregError(f"event is missing, first at position {factor.codes.argmin()}.")
    levels = [state_label(level) for level in factor.categories]
    if space is None:
        if levels[0] != "0" and not isinstance(getattr(status, "dtype", None), pd.CategoricalDtype):
            raise HazregError(
                f"event has the values {listing(levels)}, and no 0, so either nobody is censored "
                "or one of these values means censored. Pass a pandas Categorical whose first "
                "category means censored, as in pd.Categorical(status, [0, 1, 2])."
            )
        if not censoring_is_chosen(levels):
            raise HazregError(
                f"The levels of event, {listing(levels)}, are in alphabetical order, so it is not "
                "clear which means censored. Put that one first, or name it 'censored'."
            )
        causes = tuple(range(1, len(levels)))
        space = StateSpace((INITIAL_STATE, *levels[1:]), (0,) * len(causes), causes, levels[0])
    elif not space.is_competing_risks:
        raise HazregError(
            "These curves are of moves between several states, whose scores need each subject's "
            "history. Use hazreg.evaluate(fit, data, cause=...)."
        )
    states = [
        CENSORED if level == space.censoring_level else space.state(level) for level in levels
    ]
    destination = np.array(states)[factor.codes]
    origin = np.full(len(y), space.origins[0] if space.origins else 0)
    y = replace(y, event=destination != CENSORED)
    return StateOutcome(y, origin, destination, space.states, space.censoring_level), space

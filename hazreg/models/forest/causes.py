"""Read the competing risks of an outcome, and the weights that the user gave them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...core import options
from ...core.arrays import FloatArray
from ...core.errors import HazregError, listing
from ...data.outcomes import StateOutcome, StateSpace
from .grow import Causes
from .trees import MOST_CAUSES

SPLIT_RULES = ("chisq", "logrankCR", "logrank")


def require_first_state(outcome: StateOutcome) -> None:
    """Refuse follow-up in any state but the one in which everybody starts."""
    occupied = [outcome.states[k] for k in np.flatnonzero(np.bincount(outcome.origin))]
    if len(occupied) > 1 or not outcome.space.is_competing_risks:
        raise HazregError(
            "A forest takes competing risks, in which follow-up ends at the first event, but these "
            f"subjects are followed in the states {listing(occupied)}. Keep each subject's rows up "
            "to the first event, or fit a multi-state model with coxph() or hare()."
        )


def read_causes(outcome: StateOutcome, cause: Any, splitrule: str | None) -> tuple[Any, Causes]:
    """`cause` as plain data that can be saved, and what the trees need."""
    require_first_state(outcome)
    space = outcome.space
    if len(space.causes) > MOST_CAUSES:
        raise HazregError(
            f"The status has {len(space.causes):,} causes, and a forest's limit is {MOST_CAUSES}. "
            "Pool the rare ones."
        )
    weights = cause_weights(space, cause)
    if isinstance(cause, Mapping):
        cause = dict(zip(space.causes, weights.tolist(), strict=True))
    elif cause is not None:
        cause = space.causes[weights.argmax()]
    of_row = np.searchsorted(space.destinations, outcome.destination)
    return cause, Causes(of_row, weights, *split_statistic(splitrule, weights))


def cause_weights(space: StateSpace, cause: Any) -> FloatArray:
    """How much each cause counts in the choice of splits."""
    count = len(space.causes)
    if isinstance(cause, list | tuple | np.ndarray):
        example = dict.fromkeys(space.causes[:2], 1)
        raise HazregError(f"cause must name one cause, or be a dict of weights such as {example}.")
    if not isinstance(cause, Mapping):
        return np.ones(count) if cause is None else np.eye(count)[position(space, cause)]
    weights = np.zeros(count)
    for name, weight in cause.items():
        weights[position(space, name)] = options.number(f"The weight of {name!r}", weight, 0)
    if not weights.any():
        raise HazregError("cause must give a positive weight to at least one cause.")
    return weights


def split_statistic(splitrule: str | None, weights: FloatArray) -> tuple[bool, bool]:
    """The fields `gray` and `pooled` of `Causes`."""
    if splitrule in ("logrankCR", "logrank"):
        return splitrule == "logrankCR", True
    # The hazards of all causes fix the incidences, but those of only some causes do not.
    return not weights.all(), bool(np.count_nonzero(weights) == 1)


def position(space: StateSpace, cause: Any) -> int:
    """Where the cause that the user named stands among those that the trees know."""
    state = space.cause(cause)
    if state not in space.destinations:
        raise HazregError(
            f"No training row has the event {space.states[state]!r}. "
            f"The causes are {listing(space.causes, 20)}."
        )
    return space.destinations.index(state)

"""The outcomes beyond one right-censored event: changes of state, and times known as intervals.

Kernels take a `Surv`. Neither type here has its `event`, so code for a `Surv` cannot misread them.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ..core.arrays import BoolArray, FloatArray, IntArray
from ..core.errors import HazregError, listing, suggestion
from ..core.surv import Surv
from ..core.timefix import is_not_before
from .units import SamplingUnits

_NO_EVENT = re.compile(r"cens|alive|none$|no$|no event|false$|0\b", re.IGNORECASE)
INITIAL_STATE = "(s0)"
CENSORED = -1


class Transition(NamedTuple):
    """From one state to another, as positions among the states."""

    origin: int
    destination: int


@dataclass(frozen=True)
class StateSpace:
    """The states of a model, and the transitions between them that were observed."""

    states: tuple[str, ...]
    origins: tuple[int, ...]
    destinations: tuple[int, ...]
    """With `origins`, the transitions, ordered by destination and then by origin, as in R."""
    censoring_level: str

    def __post_init__(self) -> None:
        ends = (*self.origins, *self.destinations)
        if len(self.origins) != len(self.destinations) or not set(ends) <= set(range(len(self))):
            raise HazregError("The transitions do not fit the states.")

    def __len__(self) -> int:
        return len(self.states)

    @property
    def transitions(self) -> tuple[Transition, ...]:
        return tuple(map(Transition, self.origins, self.destinations))

    @property
    def is_competing_risks(self) -> bool:
        """Whether everyone starts in one state, and changes state at most once."""
        return len(set(self.origins)) <= 1 and not set(self.origins) & set(self.destinations)

    @property
    def causes(self) -> tuple[str, ...]:
        """The states that some transition leads to."""
        return tuple(self.states[k] for k in dict.fromkeys(self.destinations))

    @property
    def labels(self) -> tuple[str, ...]:
        """Each transition's name: its cause under competing risks, and otherwise "ill -> dead"."""
        return self.causes if self.is_competing_risks else self._arrows

    def state(self, name: Any, keyword: str = "state") -> int:
        """The position of the state that the user named. A number names a level, as in ``2``."""
        label = state_label(name)
        if label in self.states:
            return self.states.index(label)
        if label == self.censoring_level:
            raise HazregError(
                f"{label!r} is the first level of the status, which means censored. The {keyword} "
                f"must be one of {listing(self.states, 20)}."
            )
        if name is None:
            raise HazregError(
                f"Say which {keyword} is meant, with {keyword}=: one of {listing(self.causes, 20)}."
            )
        known = self.causes if keyword == "cause" else self.states
        raise HazregError(f"There is no {keyword} {label!r}. {suggestion(label, known)}")

    def cause(self, name: Any) -> int:
        """The position of a state that can be entered. None will do if there is only one."""
        if name is None and len(self.causes) == 1:
            return self.destinations[0]
        state = self.state(name, "cause")
        if state in self.origins and state not in self.destinations:
            raise HazregError(
                f"Nobody enters {self.states[state]!r}. The causes are {listing(self.causes, 20)}."
            )
        return state

    def transition(self, name: Any) -> int:
        """The position of a transition: a pair of states, "ill -> dead", R's "2:3", or a cause."""
        numbered = [f"{a + 1}:{b + 1}" for a, b in self.transitions]
        pair = isinstance(name, tuple | list) and len(name) == 2
        label = " -> ".join(map(state_label, name)) if pair else state_label(name)
        entering = [k for k, end in enumerate(self.destinations) if self.states[end] == label]
        if len(entering) == 1 or (name is None and len(self.origins) == 1):
            return entering[0] if entering else 0
        for names in (self._arrows, numbered):
            if label in names:
                return names.index(label)
        found = "Say which transition is meant" if entering or name is None else ""
        raise HazregError(
            f"{found or f'No transition {label!r} was observed'}: "
            f"choose from {listing(self.labels, 20)}."
        )

    @property
    def _arrows(self) -> tuple[str, ...]:
        return tuple(f"{self.states[a]} -> {self.states[b]}" for a, b in self.transitions)


@dataclass(frozen=True, eq=False)
class StateOutcome:
    """Row i is in the state origin[i] during its `follow_up`, and then enters destination[i]."""

    follow_up: Surv
    """Its event is any change of state."""
    origin: IntArray
    destination: IntArray
    """`CENSORED` for none."""
    states: tuple[str, ...]
    censoring_level: str

    def __len__(self) -> int:
        return len(self.follow_up)

    def take(self, rows: Any) -> Self:
        return replace(
            self,
            follow_up=self.follow_up.take(rows),
            origin=self.origin[rows],
            destination=self.destination[rows],
        )

    @cached_property
    def space(self) -> StateSpace:
        count, moved = len(self.states), self.follow_up.event
        pairs = (self.destination * count + self.origin + 1) * moved
        seen = np.flatnonzero(np.bincount(pairs)[1:])
        origins, destinations = (seen % count).tolist(), (seen // count).tolist()
        return StateSpace(self.states, tuple(origins), tuple(destinations), self.censoring_level)

    def of_transition(self, transition: Transition) -> tuple[BoolArray, Surv]:
        """The rows at risk of a transition, and their outcome, in which other moves censor."""
        at_risk = self.origin == transition.origin
        y = replace(self.follow_up, event=self.destination == transition.destination)
        return at_risk, y if at_risk.all() else y.take(at_risk)


def current_states(
    y: Surv, destination: IntArray, stated: IntArray | None, units: SamplingUnits, states: Any
) -> IntArray:
    """Each row's state: as `stated`, or else the last that its subject entered, from state 0.

    A history that contradicts itself is refused. Follow-up may have gaps.
    """
    units.require_subjects("The state that a row is in")
    if units.subject is None:
        return np.zeros(len(y), dtype=np.int64) if stated is None else stated
    entry = np.zeros(len(y)) if y.entry is None else y.entry
    order = np.lexsort((entry, y.time, units.subject))
    first = np.diff(units.subject[order], prepend=-1) > 0
    row, following = order[:-1][~first[1:]], order[1:][~first[1:]]
    overlaps = ~is_not_before(entry[following], y.time[row])
    if overlaps.any():
        a, b = row[overlaps][0], following[overlaps][0]
        raise HazregError(
            f"{units.name_subject(a)} has overlapping rows, ({entry[a]:g}, {y.time[a]:g}] and "
            f"({entry[b]:g}, {y.time[b]:g}], but can be in only one state at a time. Correct the "
            "rows, or if they are different subjects of one group, pass that column as cluster."
        )
    known = np.concatenate([[CENSORED], destination[order][:-1]])
    known[first] = 0 if stated is None else stated[order][first]
    latest = np.maximum.accumulate(np.where(known == CENSORED, 0, np.arange(len(y))))
    origin = np.empty(len(y), dtype=np.int64)
    origin[order] = known[latest]
    if stated is not None and (differs := (stated != origin)[order]).any():
        at = order[differs][0]
        raise HazregError(
            f"{units.name_subject(at)} is in the state {states[stated[at]]!r} from time "
            f"{entry[at]:g} according to istate, but its earlier rows leave it in "
            f"{states[origin[at]]!r}. Correct istate, or add the transition that is missing."
        )
    return origin


@dataclass(frozen=True, eq=False)
class IntervalOutcome:
    """Row i's event lies in (lower[i], upper[i]], or is at that time if the two are equal.

    A left-censored row has a lower limit of minus infinity, and a right-censored one an upper
    limit of infinity. Limits are negative only for models that accept that.
    """

    lower: FloatArray
    upper: FloatArray
    entry: FloatArray | None = None

    def __len__(self) -> int:
        return len(self.lower)

    def take(self, rows: Any) -> Self:
        entry = None if self.entry is None else self.entry[rows]
        return type(self)(self.lower[rows], self.upper[rows], entry)

    @classmethod
    def of(cls, outcome: "Surv | IntervalOutcome") -> "IntervalOutcome":
        """Exact and right-censored times are intervals too."""
        if isinstance(outcome, IntervalOutcome):
            return outcome
        return cls(outcome.time, np.where(outcome.event, outcome.time, np.inf), outcome.entry)

    @property
    def follow_up(self) -> Surv:
        """Up to each row's last observation, and whether its event had happened by then."""
        happened = np.isfinite(self.upper)
        return Surv(np.where(happened, self.upper, self.lower), happened, self.entry)

    @property
    def is_exact(self) -> BoolArray:
        return self.lower == self.upper


Outcome = Surv | StateOutcome | IntervalOutcome


def follow_up_of(outcome: Outcome) -> Surv:
    """The time over which each row was observed, and whether any event happened."""
    return outcome if isinstance(outcome, Surv) else outcome.follow_up


def describe_kind(outcome: Outcome) -> str:
    if isinstance(outcome, StateOutcome):
        return "competing risks or several states"
    return "right-censored times" if isinstance(outcome, Surv) else "interval-censored times"


def state_label(name: Any) -> str:
    is_number = isinstance(name, float | np.floating) and float(name).is_integer()
    return str(int(name) if is_number else name)


def censoring_is_chosen(levels: Sequence[str]) -> bool:
    """Whether the first of a factor's `levels` may be taken to mean censored.

    pandas and R sort words unless told otherwise, so of sorted words the first must say so itself.
    """
    if list(levels) not in (sorted(levels), sorted(levels, key=str.lower)):
        return True
    return all(map(str.isdecimal, levels)) or _NO_EVENT.match(levels[0]) is not None

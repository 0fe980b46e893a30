"""The rows of a table once a formula has been applied to them."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..core.arrays import BoolArray, FloatArray, IntArray
from ..core.errors import HazregError
from ..core.surv import Surv
from ..data.outcomes import Outcome, StateOutcome, describe_kind, follow_up_of
from ..data.units import SamplingUnits

_COPY_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3


@dataclass(frozen=True)
class Accepts:
    """What a model takes from a formula. `prepare` refuses the rest."""

    specials: Collection[str] = ()
    """Which of "strata", "offset", "frailty", "pspline", "ridge" and "tt". All take cluster()."""
    factors: Literal["dummies", "codes", "groups"] = "dummies"
    """A factor is coded by contrasts, or is one column of level codes. With "groups", numbers
    are such factors too."""
    outcomes: Collection[str] = ("right",)
    """Which of "right", "states" and "interval"."""
    intercept: bool = False
    """Whether the model has an intercept that ``- 1`` takes away."""
    real_line: bool = False
    """Whether times may be negative. Every outcome then arrives as an `IntervalOutcome`."""
    require_events: bool = True
    """Whether to refuse data in which every row is censored."""
    check_width: Callable[[int], None] | None = None
    """May refuse the number of columns, before the design takes any memory."""


def snapshot(table: Any) -> Any:
    """A pandas or polars table as it is now. It shares its memory, unless pandas is before 3."""
    return table.copy(deep=not _COPY_ON_WRITE) if isinstance(table, pd.DataFrame) else table.clone()


@dataclass(frozen=True, eq=False)
class Source:
    """The raw columns of a fit. Few fits need them as a table, so that is made on demand."""

    columns: Mapping[str, pd.Series]
    together: pd.DataFrame | None
    """Further columns, of a wide table."""
    kept: BoolArray | None
    accepts: Accepts
    partial: bool
    """Whether the formula learnt its knots and centres from more rows than these."""
    data: Any = None
    """A `snapshot` of the table that the user gave. Subgroups read its other columns."""

    def __post_init__(self) -> None:
        if not _COPY_ON_WRITE:  # The user may go on to change the table that these came from.
            own = {name: column.copy() for name, column in self.columns.items()}
            object.__setattr__(self, "columns", own)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no column that the fit does not use, such as the patients' names."""
        return vars(self) | {"data": None}

    @property
    def whole(self) -> pd.DataFrame:
        """With the rows that were left out."""
        table = pd.DataFrame(self.columns, copy=False)
        if self.together is None:
            return table
        return pd.concat([table, self.together], axis=1) if self.columns else self.together

    @cached_property
    def table(self) -> pd.DataFrame:
        return self.whole if self.kept is None else self.whole[self.kept]


@dataclass(frozen=True, eq=False)
class Rows:
    """The complete rows of a table, as contiguous, writable arrays that share no memory with it."""

    x: FloatArray
    """The design matrix, without an intercept. Column-major, so each column is contiguous."""
    index: pd.Index
    """The labels of all rows that were asked for, complete or not."""
    complete: BoolArray
    """Which of `index` are held in the arrays."""
    outcome: Outcome | None = None
    offset: FloatArray | None = None
    strata: IntArray | None = None
    """Positions in `Design.strata_levels`."""
    declared: SamplingUnits | None = None
    origin: Source | None = None
    new_strata: tuple[str, ...] = ()
    """The labels of strata that the fit has not seen. Their codes in `strata` are -1, -2, ..."""
    frailty: IntArray | None = None
    """Positions in `Design.frailty_levels`, and -1 for a group that the fit has not seen."""
    competing: BoolArray | None = None
    """In the fit to one transition: the rows that are censored because they made another."""
    dropped_states: IntArray | None = None
    """In a fit to several states: the state of each incomplete row, or -1 if it is unknown."""
    asked: BoolArray | None = None
    """Which rows of a new table `index` labels, if only those at risk of a transition."""

    def __len__(self) -> int:
        return len(self.x)

    @property
    def stratum_codes(self) -> IntArray:
        """`strata`, or if the model has none, 0 for every row."""
        return np.zeros(len(self), dtype=np.int64) if self.strata is None else self.strata

    def among(self, chosen: BoolArray) -> "Rows":
        """The `chosen` of the complete rows, as if the others had not been asked for."""
        origin = self.origin
        if origin is not None:
            kept = chosen
            if origin.kept is not None:
                kept = origin.kept.copy()
                kept[origin.kept] = chosen
            origin = replace(origin, kept=kept, partial=True)
        return replace(
            self,
            x=np.asfortranarray(self.x[chosen]),
            index=self.kept_index[chosen],
            complete=np.ones(np.count_nonzero(chosen), dtype=bool),
            outcome=None if self.outcome is None else self.outcome.take(chosen),
            offset=None if self.offset is None else self.offset[chosen],
            strata=None if self.strata is None else self.strata[chosen],
            declared=None if self.declared is None else self.declared.take(chosen),
            origin=origin,
            frailty=None if self.frailty is None else self.frailty[chosen],
            competing=None if self.competing is None else self.competing[chosen],
            dropped_states=None,
            asked=None,
        )

    def in_state(self, state: int) -> "Rows":
        """The training rows in that state, with the incomplete ones that are or may be in it."""
        assert isinstance(self.outcome, StateOutcome)
        chosen, asked = self.outcome.origin == state, self.complete.copy()
        asked[self.complete] = chosen
        if self.dropped_states is not None:
            asked[~self.complete] = np.isin(self.dropped_states, (state, -1))
        rows = self if chosen.all() else self.among(chosen)
        return replace(
            rows, index=self.index[asked], complete=self.complete[asked], dropped_states=None
        )

    @property
    def source(self) -> pd.DataFrame | None:
        """For training rows: the columns that they came from, enough to fit the model again."""
        return None if self.origin is None else self.origin.table

    @property
    def y(self) -> Surv:
        """The outcome, for code that can read only right-censored times."""
        if isinstance(self.outcome, Surv):
            return self.outcome
        assert self.outcome is not None, "these rows were read without their outcome"
        raise HazregError(
            f"This needs right-censored times, but the outcome has {describe_kind(self.outcome)}."
        )

    @property
    def follow_up(self) -> Surv:
        """For any outcome: when each row was observed, and whether some event happened."""
        assert self.outcome is not None, "these rows were read without their outcome"
        return follow_up_of(self.outcome)

    @property
    def units(self) -> SamplingUnits:
        """The weights, subjects and clusters. Rows that were read for prediction have none."""
        observed = None if self.outcome is None else self.follow_up
        return self.declared or SamplingUnits.declare(len(self), observed)

    @property
    def weights(self) -> FloatArray | None:
        return None if self.declared is None else self.declared.weights

    @property
    def weights_or_ones(self) -> FloatArray:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def n_dropped(self) -> int:
        """How many of the rows that were asked for are incomplete."""
        return len(self.index) - len(self)

    @property
    def in_table(self) -> BoolArray:
        """Which rows of the new table that these were read from are held in the arrays."""
        if self.asked is None:
            return self.complete
        held = self.asked.copy()
        held[self.asked] = self.complete
        return held

    @property
    def kept_index(self) -> pd.Index:
        return self.index if len(self.index) == len(self) else self.index[self.complete]

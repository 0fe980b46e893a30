"""The rows of a table once a formula has been applied to them."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from ..core.arrays import BoolArray, FloatArray, IntArray
from ..core.surv import Surv
from ..data.units import SamplingUnits

_COPY_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3


@dataclass(frozen=True)
class Accepts:
    """What a model takes from a formula. `prepare` refuses the rest."""

    specials: Collection[str] = ()
    """Which of "strata" and "offset". Every model takes cluster()."""
    factors: Literal["dummies", "codes", "groups"] = "dummies"
    """A factor is coded by contrasts, or is one column of level codes. With "groups", numbers
    are such factors too."""
    require_events: bool = True
    """Whether to refuse data in which every row is censored."""
    check_width: Callable[[int], None] | None = None
    """May refuse the number of columns, before the design takes any memory."""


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

    def __post_init__(self) -> None:
        if not _COPY_ON_WRITE:  # The user may go on to change the table that these came from.
            own = {name: column.copy() for name, column in self.columns.items()}
            object.__setattr__(self, "columns", own)

    @cached_property
    def table(self) -> pd.DataFrame:
        table = pd.DataFrame(self.columns, copy=False)
        if self.together is not None:
            table = pd.concat([table, self.together], axis=1) if self.columns else self.together
        return table if self.kept is None else table[self.kept]


@dataclass(frozen=True, eq=False)
class Rows:
    """The complete rows of a table, as contiguous, writable arrays that share no memory with it."""

    x: FloatArray
    """The design matrix, without an intercept. Column-major, so each column is contiguous."""
    index: pd.Index
    """The labels of all rows that were asked for, complete or not."""
    complete: BoolArray
    """Which of `index` are held in the arrays."""
    outcome: Surv | None = None
    offset: FloatArray | None = None
    strata: IntArray | None = None
    """Positions in `Design.strata_levels`."""
    declared: SamplingUnits | None = None
    origin: Source | None = None
    new_strata: tuple[str, ...] = ()
    """The labels of strata that the fit has not seen. Their codes in `strata` are -1, -2, ..."""

    def __len__(self) -> int:
        return len(self.x)

    @property
    def source(self) -> pd.DataFrame | None:
        """For training rows: the columns that they came from, enough to fit the model again."""
        return None if self.origin is None else self.origin.table

    @property
    def y(self) -> Surv:
        assert self.outcome is not None, "these rows were read without their outcome"
        return self.outcome

    @property
    def units(self) -> SamplingUnits:
        """The weights, subjects and clusters. Rows that were read for prediction have none."""
        return self.declared or SamplingUnits.declare(len(self), self.outcome)

    @property
    def weights(self) -> FloatArray | None:
        return None if self.declared is None else self.declared.weights

    @property
    def weights_or_ones(self) -> FloatArray:
        return np.ones(len(self)) if self.weights is None else self.weights

    # TRANSITION: these four go once nothing reads them.
    @property
    def labels(self) -> dict[str, IntArray]:
        named = {"id": self.units.subject, "cluster": self.units.cluster}
        return {name: codes for name, codes in named.items() if codes is not None}

    @property
    def counts(self) -> FloatArray:
        return self.units.scaled_weights

    @property
    def subjects(self) -> IntArray | None:
        return self.units.groups

    @property
    def has_recurrences(self) -> bool:
        return self.units.has_recurrences(self.y)

    @property
    def n_dropped(self) -> int:
        """How many of the rows that were asked for are incomplete."""
        return len(self.index) - len(self)

    @property
    def kept_index(self) -> pd.Index:
        return self.index if len(self.index) == len(self) else self.index[self.complete]

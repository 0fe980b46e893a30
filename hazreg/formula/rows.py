"""The rows of a table once a formula has been applied to them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import BoolArray, FloatArray, IntArray
from ..core.surv import Surv
from ..numerics.weighting import are_counts

EVENT_CODES = "hazreg.event_codes"
"""The key of `Rows.source`'s ``attrs`` that notes a status coded 1/2. Without it, a resample
that happens to hold only 1s would be read as all events."""
SUBSET = "hazreg.subset"
"""The key that notes that rows were left out, and by which `subset` if any. Taken twice, one such
as ``age > median(age)`` would choose other rows."""
LEARNT = "hazreg.learnt"
"""The key under which a table's ``attrs`` hold knots, means and the like for a fit to use. They
were learnt before rows were dropped, so `Rows.source` alone would give others."""

_COPY_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3


@dataclass(frozen=True, eq=False)
class Source:
    """The raw columns of a fit. Few fits need them as a table, so that is made on demand."""

    columns: dict[str, pd.Series]
    kept: BoolArray | None
    notes: dict[str, dict[str, Any]]
    """For the table's ``attrs``."""
    together: pd.DataFrame | None = None
    """Further columns, of a wide table."""

    @classmethod
    def of(
        cls,
        columns: Mapping[str, pd.Series],
        kept: BoolArray | None,
        notes: dict[str, dict[str, Any]],
        together: pd.DataFrame | None = None,
    ) -> "Source":
        """Safe from later changes to the table that `columns` were just taken from."""
        own = {
            name: column if _COPY_ON_WRITE else column.copy() for name, column in columns.items()
        }
        return cls(own, kept, notes, together)

    @cached_property
    def table(self) -> pd.DataFrame:
        table = pd.DataFrame(self.columns, copy=False)
        if self.together is not None:
            table = pd.concat([table, self.together], axis=1)
        table = table if self.kept is None else table[self.kept]
        table.attrs = {topic: note for topic, note in self.notes.items() if note}
        return table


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
    weights: FloatArray | None = None
    offset: FloatArray | None = None
    strata: IntArray | None = None
    """Positions in `Design.strata_levels`."""
    labels: dict[str, IntArray] = field(default_factory=dict)
    """Codes from 0 for groupings passed beside the formula, such as "cluster" and "id"."""
    origin: Source | None = None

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
    def weights_or_ones(self) -> FloatArray:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def counts(self) -> FloatArray:
        """How many subjects each row counts for. Weights that are not whole get a mean of 1."""
        weights = self.weights_or_ones
        return weights if are_counts(weights) else weights / weights.mean()

    @property
    def subjects(self) -> IntArray | None:
        """Codes of the rows that are not independent: the "cluster", or failing that the "id"."""
        return self.labels.get("cluster", self.labels.get("id"))

    @property
    def has_recurrences(self) -> bool:
        """Whether some "id" has several events, which a likelihood would take for independent."""
        subject = self.labels.get("id")
        return subject is not None and bool(np.bincount(subject, self.y.event).max() > 1)

    @property
    def n_dropped(self) -> int:
        """How many of the rows that were asked for are incomplete."""
        return len(self.index) - len(self)

    @property
    def kept_index(self) -> pd.Index:
        return self.index if len(self.index) == len(self) else self.index[self.complete]

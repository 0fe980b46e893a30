"""The rows of a table once a formula has been applied to them."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ..arrays import BoolArray, FloatArray, IntArray
from ..surv import Surv


@dataclass(frozen=True, eq=False)
class Rows:
    """The complete rows of a table, as arrays. They may share its memory, so are read-only."""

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
    source: pd.DataFrame | None = None
    """For training rows: the columns that they came from, enough to fit the model again."""

    def __len__(self) -> int:
        return len(self.x)

    @property
    def y(self) -> Surv:
        assert self.outcome is not None, "these rows were read without their outcome"
        return self.outcome

    @property
    def weights_or_ones(self) -> FloatArray:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def kept_index(self) -> pd.Index:
        return self.index if len(self.index) == len(self) else self.index[self.complete]

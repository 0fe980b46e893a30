"""The likelihood of each unit's outcome, as a function of the donor of one variable."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ...core.shapes import check_shapes, check_starts
from ...numerics.compiled import kernel

_MAX_LOG_RISK = 100.0


class Members(NamedTuple):
    """Unit u has the rows ``rows[starts[u]:starts[u + 1]]``."""

    rows: IntArray
    starts: IntArray

    def take(self, units: IntArray) -> "Members":
        if len(self.rows) == len(self.starts) - 1:
            return Members(self.rows[units], np.arange(len(units) + 1))
        sizes = np.diff(self.starts)[units]
        starts = np.append(0, np.cumsum(sizes))
        places = np.arange(starts[-1]) + np.repeat(self.starts[units] - starts[:-1], sizes)
        return Members(self.rows[places], starts)


@dataclass(frozen=True, eq=False)
class OutcomeLikelihood:
    members: Members
    events: FloatArray
    log_expected: FloatArray
    """By transition and row: the log cumulative hazard, without the variable's terms."""
    slopes: FloatArray
    """By transition, column and row. Without interactions, one row stands for all."""
    columns: FloatArray
    """By column and donor. The donors are the first units."""

    def __post_init__(self) -> None:
        check_starts(self, self.members.starts, len(self.members.rows))
        check_shapes(self, {"events": "kn", "log_expected": "kn", "slopes": "kcm", "columns": "cd"})

    def __call__(self, units: IntArray, donors: IntArray) -> FloatArray:
        """The log-likelihood of each unit's outcome, if it had the value of its donor."""
        model = self.events, self.log_expected, self.slopes, self.columns
        return _log_likelihoods(units, donors, *self.members, *model)

    def reordered(self, order: IntArray) -> "OutcomeLikelihood":
        """With the units in this `order`, in memory too. The donors must still come first."""
        rows, starts = self.members.take(order)
        return OutcomeLikelihood(
            Members(np.arange(len(rows)), starts),
            self.events.take(rows, axis=1),
            self.log_expected.take(rows, axis=1),
            self.slopes.take(rows, axis=2) if self.slopes.shape[2] > 1 else self.slopes,
            self.columns.take(order[: self.columns.shape[1]], axis=1),
        )


@kernel
def _log_likelihoods(
    units: IntArray,
    donors: IntArray,
    rows: IntArray,
    starts: IntArray,
    events: FloatArray,
    log_expected: FloatArray,
    slopes: FloatArray,
    columns: FloatArray,
) -> FloatArray:
    values, by_row = np.zeros(len(units)), slopes.shape[2] > 1
    for u in range(len(units)):
        for place in range(starts[units[u]], starts[units[u] + 1]):
            i = rows[place]
            for k in range(len(events)):
                if log_expected[k, i] == -math.inf:  # It was never at risk of this event.
                    continue
                linear = 0.0
                for c in range(len(columns)):
                    linear += slopes[k, c, i * by_row] * columns[c, donors[u]]
                expected = math.exp(min(log_expected[k, i] + linear, _MAX_LOG_RISK))
                values[u] += events[k, i] * linear - expected
    return values

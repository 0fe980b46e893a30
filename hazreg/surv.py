"""The outcome: follow-up times, whether each ended in an event, and entry times."""

from dataclasses import dataclass
from typing import Any

from .arrays import BoolArray, FloatArray


@dataclass(frozen=True, eq=False)
class Surv:
    """Row i is at risk on (entry[i], time[i]]. Without entry times it is at risk from 0."""

    time: FloatArray
    event: BoolArray
    entry: FloatArray | None = None

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: Any) -> "Surv":
        entry = None if self.entry is None else self.entry[rows]
        return Surv(self.time[rows], self.event[rows], entry)

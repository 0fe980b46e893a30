"""The numbers of subjects and events that stand beside a table's hazard ratios."""

import numpy as np
import pandas as pd

from ..core.arrays import FloatArray, IntArray
from ..formula import Rows


def count(rows: Rows, codes: IntArray, size: int) -> tuple[FloatArray, FloatArray]:
    """Subjects and events in each of `size` levels, without the rows whose code is negative.

    A subject counts in every level that they pass through. Sampling weights count for nothing.
    """
    units, kept = rows.units, codes >= 0
    codes, copies = codes[kept], units.repeats[kept]
    events = np.bincount(codes, copies * rows.y.event[kept], size)
    if units.subject is not None:
        once = ~pd.Index(units.subject[kept] * size + codes).duplicated()
        codes, copies = codes[once], copies[once]
    return np.bincount(codes, copies, size), events


def counted(rows: Rows) -> str:
    return "Subjects" if rows.units.identified else "Rows"


def totals_note(rows: Rows, dropped: int) -> str:
    (subjects,), (events,) = count(rows, np.zeros(len(rows), dtype=np.int64), 1)
    return (
        f"{subjects:,.0f} {counted(rows).lower()} with {events:,.0f} events"
        + ", counted without their weights" * rows.units.is_sampling
        + "; no subject identifier was given" * (not rows.units.identified)
        + f"; {dropped:,} incomplete row{'s' * (dropped > 1)} left out" * bool(dropped)
        + "."
    )

"""The numbers of subjects and events that stand beside a table's hazard ratios."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import FloatArray, IntArray
from ..effects.causes import events_of
from ..formula import Rows
from ..results import Results
from .blocks import Block, Subgroup, subgroups


class Tally:
    """Counts the subjects and events of a table's lines, on average over any imputations."""

    def __init__(
        self,
        fit: Results,
        blocks: list[Block],
        find: Callable[[Results], list[Block]],
        held: Mapping[str, Any],
        cause: str | None = None,
    ) -> None:
        self.held, self.cause = held, cause
        self.blocks = {one: blocks if one is fit else find(one) for one in fit.imputed_fits}

    def of(self, block: Block, group: Subgroup | None = None, stated: Any = ()) -> FloatArray:
        """A row of subjects and one of events, by level. A curve's values have no counts."""
        size, each = len(block.levels), []
        if block.codes is None and block.slope is None:
            return np.full((2, size), np.nan)
        for fit, blocks in self.blocks.items():
            rows, among = fit.rows(), np.ones(fit.nobs, dtype=bool)
            for own in (own for own in blocks if own.name == block.name):
                if group is not None:
                    groups = subgroups(fit, own, blocks, self.held, stated)
                    among = next((g.rows for g in groups if g.levels == group.levels), ~among)
                if own.slope is not None:
                    each.append(np.repeat(count(rows, among - 1, 1, self.cause), size, axis=1))
                elif own.codes is not None:
                    positions = np.append(pd.Index(block.levels).get_indexer(own.levels), -1)
                    codes = np.where(among, positions[own.codes], -1)
                    each.append(np.array(count(rows, codes, size, self.cause)))
        return np.mean(each, axis=0).round()


def count(
    rows: Rows, codes: IntArray, size: int, cause: str | None = None
) -> tuple[FloatArray, FloatArray]:
    """Subjects and events in each of `size` levels, without the rows whose code is negative.

    A subject counts in every level that they pass through. Sampling weights count for nothing.
    """
    units, kept = rows.units, codes >= 0
    codes, copies = codes[kept], units.repeats[kept]
    events = np.bincount(codes, copies * events_of(rows, cause)[kept], size)
    if units.subject is not None:
        once = ~pd.Index(units.subject[kept] * size + codes).duplicated()
        codes, copies = codes[once], copies[once]
    return np.bincount(codes, copies, size), events


def counted(rows: Rows) -> str:
    return "Subjects" if rows.units.identified else "Rows"


def totals_note(rows: Rows, dropped: int, cause: str | None = None) -> str:
    (subjects,), (events,) = count(rows, np.zeros(len(rows), dtype=np.int64), 1, cause)
    return (
        f"{subjects:,.0f} {counted(rows).lower()} with {events:,.0f} events"
        + ", counted without their weights" * rows.units.is_sampling
        + "; no subject identifier was given" * (not rows.units.identified)
        + f"; {dropped:,} incomplete row{'s' * (dropped > 1)} left out" * bool(dropped)
        + "."
    )

"""Which covariates change during follow-up. Much that assumes fixed ones must refuse those."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..core.errors import HazregError, listing
from ..formula import Design, Rows

_SCREENING_ROWS = 50


def changing_covariates(design: Design, rows: Rows) -> tuple[str, ...]:
    """The columns that differ between successive training rows of one subject."""
    row, following = rows.units.successions(rows.follow_up)
    if not len(row) or rows.source is None:
        return ()
    codes = {name: pd.factorize(rows.source[name])[0] for name in design.inputs}
    return tuple(name for name, code in codes.items() if (code[row] != code[following]).any())


def time_periods(design: Design, rows: Rows) -> tuple[str, ...]:
    """The columns that take several values, but at no time more than one among those at risk."""
    entry, time = rows.follow_up.entry, rows.follow_up.time
    if entry is None or entry.max() < time.min() or rows.source is None:
        return ()
    # A few rows that are at risk together rule out nearly every column at once.
    moment = time[len(time) // 2]
    together = np.flatnonzero((entry < moment) & (moment <= time))[:_SCREENING_ROWS]
    found = []
    for name in design.inputs:
        column = rows.source[name]
        if len(pd.unique(column.array[together])) == 1:
            windows = pd.DataFrame({"from": entry, "to": time}).groupby(pd.factorize(column)[0])
            first, last = np.sort(windows["from"].min()), np.sort(windows["to"].max())
            if len(first) > 1 and (first[1:] >= last[:-1]).all():
                found.append(name)
    return tuple(found)


def require_fixed_covariates(function: str, changing: Sequence[str], rows: Rows | None) -> None:
    """Refuse `changing` covariates, and `rows` of which it is unknown whether theirs change."""
    if changing:
        raise HazregError(
            f"{function} needs covariates that are fixed at entry, but {listing(changing)} changes "
            "during follow-up. A curve that held it constant would not be anyone's survival. Fit "
            "the model to the values at entry or at a landmark time, or use hazard_ratio."
        )
    if rows is not None:
        rows.units.require_subjects(function)

"""Splitting follow-up at fixed times."""

from typing import Any

import numpy as np

from ...core.errors import HazregError
from ...core.surv import name_rows
from .intervals import cut_intervals, sorted_times
from .reading import FollowUp


def surv_split(
    formula: str,
    data: Any,
    cut: Any,
    *,
    id: str | bool = "id",
    start: str | None = None,
    end: str | None = None,
    event: str | None = None,
    episode: str = "episode",
) -> Any:
    """Split each row's follow-up into (start, stop] rows at fixed times, as R's ``survSplit`` does.

    Args:
        formula: The outcome and the columns to keep, as in ``"Surv(time, status) ~ age + sex"``.
            ``~ .`` keeps all. The outcome may be (start, stop] rows, and its status a factor.
        data: A pandas or polars DataFrame.
        cut: The times at which to split.
        id: The column that identifies subjects. If the data have none of that name, it is added
            and numbers their rows from 1. For (start, stop] data, False says that each row is a
            different subject.
        start: The name of the new start times. By default that in the formula, or "tstart".
        end: The name of the new stop times. By default that in the formula, or "tstop".
        event: The name of the new status. By default that in the formula, or "event".
        episode: The name of the column that numbers the periods: 1 up to the first cut, and so on.

    Returns:
        A DataFrame of the same library, with the types and levels of `data`. A status coded 1/2
        becomes 0/1. A row whose outcome is missing stays whole, so that fits still leave it out.

    Examples:
        >>> import hazreg
        >>> lung = hazreg.datasets.load("lung")
        >>> hazreg.surv_split("Surv(time, status) ~ age", lung, cut=[180, 365]).head(3)
           age  id  tstart  time  status  episode
        0   74   1       0   180       0        1
        1   74   1     180   306       1        2
        2   68   2       0   180       0        1

    References:
        Therneau and Grambsch (2000), Modeling Survival Data: Extending the Cox Model.
    """
    cuts, given = sorted_times("cut", cut), FollowUp.read(formula, data, id)
    known = given.known
    if (empty := known & (given.stop == 0)).any():
        raise HazregError(
            f"{given.response.time.name} is 0 in {name_rows(empty, given.table.index)}, and a "
            "(start, stop] row needs some length. Add a small amount, such as half a day, or "
            "leave those rows out."
        )
    pieces = cut_intervals(given.start, np.where(known, given.stop, -np.inf), cuts)
    pieces.stop[pieces.is_last] = given.stop
    return given.frame(
        pieces.row,
        (pieces.start, pieces.stop),
        (pieces.row, pieces.is_last),
        (start, end, event),
        {episode: pieces.band + 1},
    )

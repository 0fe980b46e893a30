"""The hazard ratios of a table's blocks under any other model, at some times."""

from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from ..effects import effect_curve
from ..effects.causes import HazardModel, event_quantiles
from ..effects.intervals import RESAMPLE_NAMES
from ..effects.profiles import label, time_grid
from .blocks import Block, rounded
from .notes import notes_over_time
from .table import NOT_IN_MODEL, NOT_SELECTED


def compared_over_time(
    model: HazardModel,
    blocks: list[Block],
    held: dict[str, Any],
    times: Any,
    keywords: dict[str, Any],
) -> tuple[list[dict[str, pd.DataFrame]], list[str]]:
    """For each block, the estimates under each heading; and the notes on them."""
    fit, keywords = model.fit, keywords | {"cause": model.cause}
    if times is not None:
        grid = time_grid(fit, times, None, 1)[0].tolist()
    else:
        quartiles = event_quantiles(model, fit.first_entry, [0.25, 0.5, 0.75])
        grid = rounded(quartiles, quartiles[0] - fit.first_entry)
    headings = {f"HR at {label(time)}": time for time in grid}
    if times is None and fit.is_proportional:
        headings = {"HR": sum(fit.follow_up) / 2}
    columns, failed = [], 0
    about: Mapping[Hashable, Any] = {"interval": "none"}
    for block in blocks:
        (name,) = block.settings.columns
        shown = block.settings[name].tolist()
        others = {other: value for other, value in held.items() if other != name}
        curve = partial(
            effect_curve, fit, name, shown, shown[block.reference], [*headings.values()], at=others
        )
        # A lasso may have left out thousands of variables, whose intervals each need their refits.
        found = curve(cause=model.cause, resamples=0) if fit.is_shrunk else None
        if found is None or not np.isclose(found["estimate"], 1, 0, 1e-14).all():
            found = curve(**keywords)
            about = found.attrs
        failed = max(failed, found.attrs.get("n_failed", 0))
        table = pd.DataFrame(found)[["estimate", "lower", "upper"]]
        count = len(headings)
        absent = np.isclose(table["estimate"], 1, 0, 1e-14).reshape(-1, count).all(axis=1)
        reason = NOT_SELECTED if fit.selects_terms else NOT_IN_MODEL
        table["note"] = np.where(absent.repeat(count), reason, "")
        if found.attrs["interval"] in RESAMPLE_NAMES:
            table.loc[table["lower"].isna() & (table["note"] == ""), "estimate"] = np.nan
        elif found.attrs["interval"] == "wald" and not fit.selects_terms:
            log, margin = np.log([table["estimate"], table["upper"] / table["estimate"]])
            df = found.attrs.get("df", np.inf)
            t = stdtrit(df, keywords["alpha"] / 2) * log / np.where(margin > 0, margin, np.nan)
            table["p"] = 2 * stdtr(df, -np.abs(t))
        columns.append({heading: table[k::count] for k, heading in enumerate(headings)})
    return columns, notes_over_time(fit, headings, held, about, failed)

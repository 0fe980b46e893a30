"""The tables that the validation functions return, and their notes."""

from typing import Any

import numpy as np
import pandas as pd

from ..core.surv import name_rows
from ..metrics import Scored
from ..numerics.significance import critical_value
from ..report.notes import html_with_notes, with_notes
from ..resampling import Resamples
from .formatting import ScoreTable, format_scores


class Scores(pd.DataFrame):
    """A DataFrame that prints whole. pandas would hide the estimates to make room for the notes."""

    def __repr__(self) -> str:
        text = self.to_string(float_format="{:.4g}".format, na_rep="")
        return with_notes(text, [" ".join(self.attrs.get("notes", ()))])

    def _repr_html_(self) -> str:
        table = self.to_html(float_format="{:.4g}".format, na_rep="")
        return html_with_notes(table, self.attrs.get("notes", ()))

    def formatted(self, rows: Any = None, digits: int = 3) -> ScoreTable:
        """The table for a paper, with the `rows` of those labels and `digits` decimal places.

        Args:
            rows: The labels of the rows to show. By default all.
            digits: The number of decimal places.

        Returns:
            A `ScoreTable`.
        """
        return format_scores(self, rows, digits)


def labelled(records: list[dict[str, Any]], about: dict[str, Any]) -> Scores:
    table = Scores(pd.DataFrame(records).set_index("metric") if records else None)
    table.attrs = about
    return table


def interval(
    estimate: float, se: float, alpha: float, scored: Scored, bounded: bool
) -> dict[str, float]:
    """That of a score of those rows. If the score is `bounded`, it is cut to lie from 0 to 1."""
    limits = estimate + critical_value(alpha, scored.clusters) * se * np.array([-1, 1])
    lower, upper = np.clip(limits, 0, 1) if bounded else limits
    return {"estimate": estimate, "se": se, "lower": lower, "upper": upper}


def joined(*notes: str) -> str:
    return "; ".join(filter(None, notes))


def counts_of(scored: Scored, dropped: int) -> dict[str, Any]:
    events = int(scored.units.repeats[scored.cases].sum())
    counts: dict[str, Any] = {"nobs": len(scored), "n_events": events, "n_dropped": dropped}
    if scored.cause is not None:
        counts |= {"cause": scored.cause, "notes": [f"The event is {scored.cause!r}."]}
    return counts


def troubles(found: Resamples[Any], what: str, unscored: pd.Index) -> list[str]:
    """Sentences on the refits that failed or warned, and on the rows that some could not score."""
    notes = [f"{found.n_failed} of the {what} failed, and are left out."] * bool(found.n_failed)
    if len(unscored):
        notes.append(
            f"A refit cannot predict for a level or value that none of its own rows had, so "
            f"{name_rows(np.ones(len(unscored), dtype=bool), unscored)} took part in the fitting, "
            f"but went unscored in the {what} where that happened."
        )
    return notes + found.notes_on_warnings()

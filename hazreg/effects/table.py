"""A tidy table of estimates that says how they were made, and draws itself."""

from typing import Any

import pandas as pd

from ..report.notes import html_with_notes, with_notes


class EffectTable(pd.DataFrame):
    """A DataFrame of `estimate`, `lower` and `upper`, whose `attrs` say how they were made.

    ``attrs["interval"]`` is "subsample", "bootstrap", "wald" or "none", and ``attrs["notes"]`` is
    printed below the table. A table derived from this one is a plain DataFrame.
    """

    def plot(self, ax: Any = None) -> Any:
        """Draw the estimates with their intervals on `ax`, or on a new figure. Returns the axes."""
        from ..plots.effects import plot_estimates

        return plot_estimates(self, ax=ax, **self.attrs["plot"])

    def __repr__(self) -> str:
        return with_notes(super().__repr__(), self.attrs["notes"])

    def _repr_html_(self) -> str | None:
        table = super()._repr_html_()
        return table and html_with_notes(table, self.attrs["notes"])


def effect_table(columns: Any, index: pd.Index, about: dict[str, Any], **plot: Any) -> EffectTable:
    """`about` becomes the `attrs`, and `plot` holds the keywords of `plot_estimates`."""
    table = EffectTable(columns, index=index)
    table.attrs = {**about, "plot": plot}
    return table

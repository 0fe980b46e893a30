"""A tidy table of estimates that says how they were made, and draws itself."""

from typing import Any

import numpy as np
import pandas as pd

from ..report.notes import html_with_notes, with_notes

_FEW_TIMES = 10


class EffectTable(pd.DataFrame):
    """A DataFrame of `estimate`, `lower` and `upper`, whose `attrs` say how they were made.

    ``attrs["interval"]`` is "subsample", "bootstrap", "wald" or "none", and ``attrs["notes"]`` is
    printed below the table. A table derived from this one is a plain DataFrame.

    Examples:
        >>> import hazreg
        >>> lung = hazreg.datasets.load("lung")
        >>> fit = hazreg.coxph("Surv(time, status) ~ age + sex", lung)
        >>> ratios = hazreg.effect_curve(fit, "age", [50, 70], reference=60)
        >>> ratios.estimate.round(2).tolist(), ratios.attrs["interval"]
        ([0.84, 1.19], 'wald')
        >>> ax = ratios.plot()
    """

    def plot(self, ax: Any = None) -> Any:
        """Draw the estimates with their intervals on `ax`, or on a new figure.

        Args:
            ax: The matplotlib axes to draw on. By default those of a new figure.

        Returns:
            The matplotlib axes.
        """
        from ..plots.effects import plot_estimates

        return plot_estimates(self, ax=ax, **self.attrs["plot"])

    def __repr__(self) -> str:
        shown, notes = self._shown()
        return with_notes(repr(shown), notes)

    def _repr_html_(self) -> str | None:
        shown, notes = self._shown()
        table = shown._repr_html_()
        return table and html_with_notes(table, notes)

    def _shown(self) -> tuple[pd.DataFrame, list[str]]:
        """Many times with the same numbers, as under proportional hazards, print as one row."""
        table, notes = pd.DataFrame(self), self.attrs["notes"]
        if self.index.name != "time" or len(self) <= _FEW_TIMES or (self.dtypes != "float64").any():
            return table, notes
        if not np.allclose(table, table.iloc[0], rtol=1e-7, atol=0, equal_nan=True):
            return table, notes
        span = pd.Index([f"{self.index.min():g} to {self.index.max():g}"], name="time")
        same = f"The table has a row for each of {len(self):,} times, and they are all the same."
        return table.iloc[:1].set_axis(span), [*notes, same]


def effect_table(columns: Any, index: pd.Index, about: dict[str, Any], **plot: Any) -> EffectTable:
    """`about` becomes the `attrs`, and `plot` holds the keywords of `plot_estimates`."""
    table = EffectTable(columns, index=index)
    table.attrs = {**about, "plot": plot}
    return table

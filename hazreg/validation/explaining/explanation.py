"""The result of `explain`: its table and its plot."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...core import options
from ...core.errors import HazregError
from ..formatting import Formattable
from ..tables import Scores

_ROWS_SHOWN = 20


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Formattable):
    """What `explain` returns. Print it, or call `plot`.

    Examples:
        >>> import hazreg
        >>> lung = hazreg.datasets.load("lung")
        >>> fit = hazreg.coxph("Surv(time, status) ~ age + sex", lung)
        >>> why = hazreg.explain(fit, {"age": [70], "sex": [1]})
        >>> why.prediction.round(2).tolist()
        [0.33]
        >>> ax = why.plot()
    """

    contributions: pd.DataFrame
    """A row per row of the data, and a column per variable. An incomplete row is NaN."""
    baseline: float
    """The mean prediction in the background. With a row's contributions it adds up to its own."""
    prediction: pd.Series
    """Each row's prediction: the `baseline` plus its contributions."""
    values: pd.DataFrame
    """The variables of the complete rows."""
    scale: str
    """What is explained, such as the log hazard."""
    exact: bool
    """Whether the contributions involve no sampling of the order of the variables."""
    notes: tuple[str, ...]

    def plot(self, row: Any = None, ax: Any = None, *, top: int = 12) -> Any:
        """Draw the `top` contributions for the `row` with that label.

        Args:
            row: The label of a row of the data. It is needed if several were explained.
            ax: The matplotlib axes to draw on. By default those of a new figure.
            top: How many variables to draw, from the most important.

        Returns:
            The matplotlib axes.
        """
        from ...plots.contributions import plot_contributions

        complete = self.contributions[self.prediction.notna().to_numpy()]
        chosen = np.arange(len(complete)) if row is None else np.flatnonzero(complete.index == row)
        if len(chosen) != 1:
            raise HazregError(
                "The plot is of one patient. Give the label of exactly one complete row of the "
                f"data, as in plot({next(iter(complete.index.tolist()), 0)!r})."
            )
        own, values = complete.iloc[chosen[0]], self.values.iloc[chosen].to_dict("records")[0]
        own = own.iloc[np.argsort(-own.abs().to_numpy(), kind="stable")]
        top = options.whole_number("top", top, 1)
        steps = {
            f"{name} = {values[name]:{'.4g' if isinstance(values[name], float) else ''}}": step
            for name, step in own.iloc[:top].items()
        }
        if len(own) > top:
            steps[f"{len(own) - top} more"] = own.iloc[top:].sum()
        return plot_contributions(pd.Series(steps), self.baseline, self.scale, ax)

    def _for_paper(self) -> pd.DataFrame:
        table = self.contributions.copy()
        table.attrs = {"notes": self.notes}
        return table

    def _shown(self) -> Scores:
        shown = Scores(self.contributions.head(_ROWS_SHOWN))
        cut = [f"The first {_ROWS_SHOWN} rows are shown."] * (len(self.prediction) > _ROWS_SHOWN)
        shown.attrs = {"notes": [*self.notes, *cut]}
        return shown

    def __repr__(self) -> str:
        return repr(self._shown())

    def _repr_html_(self) -> str:
        return self._shown()._repr_html_()

"""Tables of scores as a paper prints them."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..core import options
from ..core.errors import HazregError, suggestion
from ..report.forms import PaperTable
from ..report.numbers import journal_pvalue

_NAMES = {
    "concordance": "Harrell's C",
    "uno_concordance": "Uno's C",
    "auc": "AUC",
    "brier": "Brier score",
    "integrated_brier": "Integrated Brier score",
    "log_likelihood": "Log-likelihood",
    "rmse": "RMSE",
    "observed": "Observed risk",
    "expected": "Expected risk",
    "observed/expected": "Observed / expected",
    "slope": "Calibration slope",
    "horizon_slope": "Slope at the horizon",
    "ici": "ICI",
    "e50": "E50",
    "e90": "E90",
}
_HEADINGS = {"pvalue": "P"} | {
    name: name.capitalize()
    for name in ("metric", "variable", "threshold", "time", "model", "note", "apparent", "optimism")
}


@dataclass(frozen=True, eq=False, repr=False)
class ScoreTable(PaperTable):
    """Scores for a paper: `to_markdown`, `to_html`, `to_latex`, `to_csv` and `to_frame`.

    Examples:
        >>> import hazreg
        >>> gbsg = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.coxph("Surv(time, event) ~ nodes + hormon", gbsg[::2])
        >>> table = hazreg.evaluate(fit, gbsg[1::2]).formatted("concordance", digits=2)
        >>> table.to_frame().iloc[0, -1]
        '0.66 (0.62 to 0.70)'
    """

    _cells: pd.DataFrame
    _notes: tuple[str, ...]

    @property
    def notes(self) -> list[str]:
        return list(self._notes)

    def to_frame(self) -> pd.DataFrame:
        return self._cells.copy()

    def _grid(self, quote: Callable[[str], str], indent: str) -> list[list[str]]:
        lines = [[self._cells.index.name, *self._cells.columns], *self._cells.itertuples()]
        return [[quote(cell) for cell in line] for line in lines]


class Formattable:
    """A result whose main table comes in the forms of a paper. `formatted` can adjust it first.

    Examples:
        >>> import hazreg
        >>> gbsg = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.coxph("Surv(time, event) ~ nodes + hormon", gbsg[::2])
        >>> table = hazreg.decision_curve(fit, gbsg[1::2], 1500)
        >>> shorter, cells = table.formatted([0.4, 0.5], digits=2), table.to_frame()
        >>> markdown, html = table.to_markdown(), table.to_html()
        >>> latex, csv = table.to_latex(), table.to_csv()
    """

    @abstractmethod
    def _for_paper(self) -> pd.DataFrame: ...

    def formatted(self, rows: Any = None, digits: int = 3) -> ScoreTable:
        """The table for a paper, with the `rows` of those labels and `digits` decimal places.

        Args:
            rows: The labels of the rows to show. By default all.
            digits: The number of decimal places.

        Returns:
            A `ScoreTable`.
        """
        return format_scores(self._for_paper(), rows, digits)

    def to_frame(self) -> pd.DataFrame:
        """The cells as text.

        Returns:
            A DataFrame of text.
        """
        return self.formatted().to_frame()

    def to_markdown(self) -> str:
        """A pipe table with its footnote.

        Returns:
            Markdown text.
        """
        return self.formatted().to_markdown()

    def to_html(self) -> str:
        """A ``<table>`` with its footnote.

        Returns:
            HTML text.
        """
        return self.formatted().to_html()

    def to_latex(self) -> str:
        """A ``tabular`` with its footnote. It needs the package booktabs.

        Returns:
            LaTeX text.
        """
        return self.formatted().to_latex()

    def to_csv(self) -> str:
        """Comma-separated text for a spreadsheet, with the footnote in the last row.

        Returns:
            CSV text.
        """
        return self.formatted().to_csv()


def format_scores(table: pd.DataFrame, rows: Any, digits: int) -> ScoreTable:
    """`table` as text. Its ``attrs["intervals"]`` may name the columns of further intervals."""
    digits, about = options.whole_number("digits", digits, 0, 15), table.attrs
    if rows is not None:
        rows = list(rows) if pd.api.types.is_list_like(rows) else [rows]
        for row in rows:
            if row not in table.index:
                known = table.index.unique().map(str).tolist()
                raise HazregError(f"The table has no row {row!r}. {suggestion(str(row), known)}")
        table = table.loc[rows]

    def number(value: float) -> str:
        return "" if math.isnan(value) else f"{value:z.{digits}f}"

    labels = [_label(label) for label in table.index]
    if "alpha" not in about:  # The columns are users' own: models, variables or times.
        cells = {_label(name): [*map(number, column)] for name, column in table.items()}
    else:
        first = "importance" if "importance" in table else "estimate"
        intervals = {first: ("lower", "upper")} | about.get("intervals", {})
        hidden, cells = {"se"}.union(*intervals.values()), {}
        if table.index.name == "metric":
            labels = [_NAMES.get(label, label) for label in labels]
        for name, column in table.items():
            if name in intervals:
                limits = zip(column, *(table[limit] for limit in intervals[name]), strict=True)
                cells[f"{name.capitalize()} ({100 * (1 - about['alpha']):g}% CI)"] = [
                    number(x) + f" ({number(low)} to {number(high)})" * (not math.isnan(low))
                    for x, low, high in limits
                ]
            elif name not in hidden:
                plain = name in ("time", "model", "note")
                write: Any = journal_pvalue if name == "pvalue" else _label if plain else number
                if any(texts := [*map(write, column)]):
                    cells[_HEADINGS.get(name, name)] = texts
    heading = _label(table.index.name)
    is_own = "alpha" in about or heading == "threshold"
    index = pd.Index(labels, name=_HEADINGS.get(heading, heading) if is_own else heading)
    return ScoreTable(pd.DataFrame(cells, index), tuple(about.get("notes", ())))


def _label(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return f"{value:g}" if isinstance(value, float) else str(value)

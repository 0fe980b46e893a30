"""A table of hazard ratios."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from ..core.errors import HazregError, suggestion
from ..report.forms import PaperTable
from ..report.numbers import NOT_ESTIMABLE, journal_pvalue

REFERENCE = "reference"
NOT_SELECTED, NOT_IN_MODEL = "not selected", "not in the model"
_MEANINGS = {
    NOT_ESTIMABLE: "Not estimable: the data hold too few events or subjects for that comparison, "
    "or it is collinear with other terms.",
    NOT_SELECTED: "Not selected: the search left that effect out, which does not show that it has "
    "no effect.",
}


class Line(NamedTuple):
    label: str
    indented: bool
    cells: list[str]
    estimates: pd.DataFrame | None
    """Its rows of `HazardRatioTable.estimates`, or None for a heading."""


@dataclass(frozen=True, eq=False, repr=False)
class HazardRatioTable(PaperTable):
    """What `hazard_ratio_table` returns. Print it, convert it, or call `plot`.

    Examples:
        >>> import hazreg
        >>> lung = hazreg.datasets.load("lung")
        >>> fit = hazreg.coxph("Surv(time, status) ~ age + sex", lung)
        >>> table = hazreg.hazard_ratio_table(fit)
        >>> table.to_frame()["HR (95% CI)"].tolist()
        ['1.02 (1.00 to 1.04)', '1 (reference)', '0.60 (0.43 to 0.83)']
        >>> ax = table.plot()
    """

    _estimates: pd.DataFrame
    _notes: tuple[str, ...]
    _unit: str
    alpha: float
    digits: int
    _title: str
    """What the ratios are, such as "Subdistribution hazard ratio for relapse"."""

    @property
    def estimates(self) -> pd.DataFrame:
        """The numbers, unrounded: a row for each `variable`, `level` and `column` of the table.

        Each has `subjects`, `events`, `estimate`, `lower`, `upper`, `p`, a `note`, and the
        `p_interaction` of a variable whose effect depends on others.
        """
        return self._estimates.drop(columns=["block", "name"])

    @property
    def notes(self) -> list[str]:
        """The sentences of the footnote."""
        present = set(self._estimates["note"])
        return [*self._notes, *(text for note, text in _MEANINGS.items() if note in present)]

    def to_frame(self) -> pd.DataFrame:
        """The cells as text, labelled by variable and level.

        Returns:
            A DataFrame of text.
        """
        lines = [line for line in self._lines if line.estimates is not None]
        index = pd.MultiIndex.from_frame(
            pd.concat(line.estimates[:1] for line in lines)[["variable", "level"]]  # type: ignore[index]
        )
        return pd.DataFrame([line.cells for line in lines], index, self._header[1:])

    def plot(self, column: str | None = None, ax: Any = None) -> Any:
        """Draw a forest plot on `ax`, or on a new figure.

        `column` picks one of several, such as "Adjusted HR". By default all are drawn.

        Args:
            column: The heading of the ratios to draw.
            ax: The matplotlib axes to draw on. By default those of a new figure.

        Returns:
            The matplotlib axes.
        """
        from ..plots.hazard_ratios import PlotLine, plot_hazard_ratios

        if column is not None and column not in self._columns:
            raise HazregError(
                f"The table has no column {column!r}. {suggestion(column, self._columns)}"
            )
        shown = self._columns if column is None else [column]
        lines = []
        for line in self._lines:
            points, texts = [], []
            if line.estimates is not None:
                for row in line.estimates[line.estimates["column"].isin(shown)].itertuples():
                    estimate = math.nan if row.note else row.estimate
                    points.append((estimate, row.lower, row.upper))
                    texts.append(self._ratio(row))
            counts = " / ".join(line.cells[1::-1]) if line.cells[0] else ""
            lines.append(PlotLine(line.label, line.indented, [counts], points, texts))
        headings = (f"Events / {self._unit.lower()}", self._with_level("HR"))
        return plot_hazard_ratios(lines, shown, headings, ax, quantity=self._title)

    @cached_property
    def _columns(self) -> list[str]:
        return list(self._estimates["column"].unique())

    @cached_property
    def _has_p(self) -> bool:
        return bool(self._estimates["p"].notna().any())

    @cached_property
    def _has_interaction(self) -> bool:
        return bool(self._estimates["p_interaction"].notna().any())

    @property
    def _header(self) -> list[str]:
        header = ["Variable", self._unit, "Events"]
        for column in self._columns:
            p = column.replace("HR", "p")
            header += [self._with_level(column), p][: 1 + self._has_p]
        return header + ["p for interaction"] * self._has_interaction

    def _with_level(self, column: str) -> str:
        has_intervals = self._estimates["lower"].notna().any()
        return f"{column} ({100 * (1 - self.alpha):g}% CI)" if has_intervals else column

    @cached_property
    def _lines(self) -> list[Line]:
        lines, width = [], len(self._columns)
        # One test covers all of a variable's lines, and stands on the first that is compared.
        tested = self._estimates[self._estimates["note"] != REFERENCE].drop_duplicates("name").index
        for _, block in self._estimates.groupby("block"):
            title = block["variable"].iloc[0]
            headed = REFERENCE in set(block["note"])
            if headed:
                lines.append(Line(title, False, [""] * (len(self._header) - 1), None))
            for start in range(0, len(block), width):
                rows = list((part := block[start : start + width]).itertuples())
                first = rows[0]
                cells = [
                    "" if math.isnan(n) else f"{n:,.0f}" for n in (first.subjects, first.events)
                ]
                for row in rows:
                    cells += [self._ratio(row), journal_pvalue(row.p)][: 1 + self._has_p]
                shown = first.Index in tested
                cells += [journal_pvalue(first.p_interaction) * shown] * self._has_interaction
                label = first.level if headed else f"{title}, {first.level}"
                lines.append(Line(label, headed, cells, part))
        return lines

    def _grid(self, quote: Callable[[str], str], indent: str) -> list[list[str]]:
        body = [
            [indent * line.indented + quote(line.label), *map(quote, line.cells)]
            for line in self._lines
        ]
        return [[quote(cell) for cell in self._header], *body]

    def _ratio(self, row: Any) -> str:
        if row.note in (REFERENCE, NOT_ESTIMABLE):
            return "1 (reference)" if row.note == REFERENCE else row.note
        places = self.digits
        # 1.00 (1.00 to 1.00) would say nothing.
        while places < 12 and 0 < row.upper - row.lower < 2 * 10.0**-places and row.upper > 0.5:
            places += 1
        estimate, lower, upper = (_number(v, places) for v in (row.estimate, row.lower, row.upper))
        interval = "" if math.isnan(row.lower) else f" ({lower} to {upper})"
        return (row.note or estimate) + interval


def _number(ratio: float, places: int) -> str:
    """With `places` decimals, unless that shows fewer than two digits or a great many."""
    if ratio >= 1e5 or 0 < ratio < 1e-4:
        return f"{ratio:.1e}"
    if 0 < ratio < 0.1:
        places = max(places, 1 - math.floor(math.log10(ratio)))
    return f"{ratio:.{places}f}"

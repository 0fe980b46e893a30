"""The table and the forest plot of a treatment's hazard ratios in subgroups."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from ...core.errors import HazregError, suggestion
from ...manuscript.table import HazardRatioTable, Line
from ...report.numbers import journal_pvalue

OVERALL = "Overall"


@dataclass(frozen=True, eq=False, repr=False)
class Subgroups(HazardRatioTable):
    """What `subgroups` returns. Print it, convert it, or call `plot`.

    Examples:
        >>> import hazreg
        >>> lung = hazreg.datasets.load("lung")
        >>> fit = hazreg.coxph("Surv(time, status) ~ age + sex", lung)
        >>> found = hazreg.subgroups(fit, "sex", by=["age > 65"])
        >>> found.estimates[["level", "estimate", "p_interaction"]].round(2)
           level  estimate  p_interaction
        0  FALSE      0.72           0.18
        1   TRUE      0.44           0.18
        >>> ax = found.plot()
    """

    _reference: str | None
    """The arm that the others are compared with, or None for a slope."""

    @property
    def estimates(self) -> pd.DataFrame:
        """The numbers, unrounded: a row for each `variable`, `level` and compared `arm`.

        `n` and `events` count the whole level. `n_arm`, `events_arm`, `n_reference` and
        `events_reference` count the two arms that the `estimate`, `lower`, `upper` and `p` compare.
        `p_interaction` is the same in all the rows of a variable.
        """
        return self._part(self._estimates["block"] > 0)

    @property
    def overall(self) -> pd.DataFrame:
        """The same numbers for all the subjects, in a row for each compared arm."""
        return self._part(self._estimates["block"] == 0).drop(columns="p_interaction")

    def to_frame(self) -> pd.DataFrame:
        """The cells as text, labelled by variable and level. Each level repeats its test.

        Returns:
            A DataFrame of text.
        """
        frame = super().to_frame()
        tests = self._estimates["p_interaction"][:: len(self._arms)]
        frame[self._header[-1]] = [journal_pvalue(p) for p in tests]
        return frame

    def plot(self, arm: Any = None, ax: Any = None) -> Any:
        """Draw a forest plot on `ax`, or on a new figure.

        With several arms, `arm` picks one to compare with the reference. By default all are drawn.

        Args:
            arm: A level of the treatment.
            ax: The matplotlib axes to draw on. By default those of a new figure.

        Returns:
            The matplotlib axes.
        """
        from ...plots.canvas import plain
        from ...plots.hazard_ratios import PlotLine, plot_hazard_ratios

        if arm is not None and str(arm) not in self._arms:
            raise HazregError(
                f"No arm {arm!r} is compared with the reference. {suggestion(str(arm), self._arms)}"
            )
        shown = self._arms if arm is None else [str(arm)]
        headings = self._count_headings(shown, "\n")
        lines = []
        for line in self._lines:
            rows = [] if line.estimates is None else list(line.estimates.itertuples())
            rows = [row for row in rows if row.arm in shown]
            points = [(row.estimate, row.lower, row.upper) for row in rows]
            counts = self._counts(rows) if rows else [""] * len(headings)
            texts = [self._ratio(row) for row in rows]
            lines.append(PlotLine(line.label, line.indented, counts, points, texts, line.cells[-1]))
        series = [self._comparison(each) for each in shown]
        headings.append(self._with_level("HR"))
        test = "p for\ninteraction" + "\n(all arms)" * (len(self._arms) > 1)
        ax = plot_hazard_ratios(lines, series, headings, ax, test)
        if len(shown) == 1:
            (overall,) = self.overall.loc[self.overall["arm"] == shown[0], "estimate"]
            ax.axvline(overall, color="0.5", linewidth=0.8, linestyle=":", zorder=0)
        ax.set_xlabel(plain(self._title + f", {series[0]}" * (len(shown) == 1)))
        return ax

    def _part(self, chosen: pd.Series) -> pd.DataFrame:
        return self._estimates[chosen].drop(columns="block").reset_index(drop=True)

    @cached_property
    def _arms(self) -> list[str]:
        return self.overall["arm"].tolist()

    @property
    def _counts_arms(self) -> bool:
        """A dose does not divide the subjects into arms."""
        return bool(self._estimates["n_arm"].notna().all())

    def _comparison(self, arm: str) -> str:
        return arm if self._reference is None else f"{arm} vs {self._reference}"

    def _count_headings(self, arms: list[str], gap: str) -> list[str]:
        counted = f"events / {self._unit.lower()}"
        if not self._counts_arms:
            return [counted.capitalize()]
        return [f"{arm}{gap}{counted}" for arm in (*arms, self._reference)]

    def _counts(self, rows: list[Any]) -> list[str]:
        pairs = [(rows[0].events, rows[0].n)]
        if self._counts_arms:
            pairs = [(row.events_arm, row.n_arm) for row in rows]
            pairs.append((rows[0].events_reference, rows[0].n_reference))
        return [f"{events:,.0f} / {n:,.0f}" for events, n in pairs]

    @property
    def _header(self) -> list[str]:
        several = len(self._arms) > 1
        ratios = [self._with_level("HR" + f", {arm}" * several) for arm in self._arms]
        return ["Subgroup", *self._count_headings(self._arms, ", "), *ratios, "p for interaction"]

    @cached_property
    def _lines(self) -> list[Line]:
        lines, width = [], len(self._arms)
        for number, block in self._estimates.groupby("block"):
            title, p = block[["variable", "p_interaction"]].iloc[0]
            if number:
                cells = [""] * (len(self._header) - 2) + [journal_pvalue(p)]
                lines.append(Line(title, False, cells, None))
            for start in range(0, len(block), width):
                rows = list((part := block[start : start + width]).itertuples())
                cells = [*self._counts(rows), *map(self._ratio, rows), ""]
                lines.append(Line(rows[0].level if number else title, bool(number), cells, part))
        return lines

"""The forms of a table for a paper. Users' text stays text in each."""

import html
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable

import pandas as pd

from . import escape


class PaperTable(ABC):
    """A table with a footnote, as text, Markdown, HTML, LaTeX or CSV.

    Examples:
        >>> import hazreg
        >>> lung = hazreg.datasets.load("lung")
        >>> table = hazreg.table_one(lung, "sex", ["age"])
        >>> cells = table.to_frame()
        >>> markdown, html = table.to_markdown(), table.to_html()
        >>> latex, csv = table.to_latex(), table.to_csv()
    """

    @property
    @abstractmethod
    def notes(self) -> list[str]:
        """The sentences of the footnote."""

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """The cells as text, labelled by variable and level.

        Returns:
            A DataFrame of text.
        """

    @abstractmethod
    def _grid(self, quote: Callable[[str], str], indent: str) -> list[list[str]]:
        """The header and the lines, with `quote` applied to each cell and levels indented."""

    def to_markdown(self) -> str:
        """A pipe table with its footnote, which Pandoc can turn into a Word document.

        Returns:
            Markdown text.
        """
        header, *body = _aligned(self._grid(escape.markdown, "&emsp;"))
        rule = ["-" * (len(cell) - 1) + ":" for cell in header]
        rows = [header, [rule[0][::-1], *rule[1:]], *body]
        table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return f"{table}\n\n{escape.markdown(' '.join(self.notes))}\n"

    def to_html(self) -> str:
        """A ``<table>`` with its footnote.

        Returns:
            HTML text.
        """

        def row(cells: list[str], tag: str) -> str:
            sides = ["left", *["right"] * (len(cells) - 1)]
            parts = zip(sides, cells, strict=True)
            inner = "".join(f'<{tag} style="text-align: {s}">{c}</{tag}>' for s, c in parts)
            return f"<tr>{inner}</tr>"

        header, *body = self._grid(html.escape, "&emsp;")
        note = html.escape(" ".join(self.notes))
        foot = f'<tr><td colspan="{len(header)}" style="text-align: left">{note}</td></tr>'
        return "\n".join(
            [
                f"<table>\n<thead>{row(header, 'th')}</thead>\n<tbody>",
                *(row(cells, "td") for cells in body),
                f"</tbody>\n<tfoot>{foot}</tfoot>\n</table>\n",
            ]
        )

    def to_latex(self) -> str:
        """A ``tabular`` with its footnote. It needs the package booktabs.

        Returns:
            LaTeX text.
        """
        grid = self._grid(escape.latex, r"\quad ")
        header, *body = (" & ".join(row) + r" \\" for row in grid)
        begin = rf"\begin{{tabular}}{{l{'r' * (len(grid[0]) - 1)}}}"
        note = rf"\par\smallskip{{\footnotesize {escape.latex(' '.join(self.notes))}\par}}"
        parts = [begin, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
        return "\n".join([*parts, note, ""])

    def to_csv(self) -> str:
        """Comma-separated text for a spreadsheet, with the footnote in the last row.

        Returns:
            CSV text.
        """
        frame = self.to_frame().reset_index()
        rows = [list(frame.columns), *frame.to_numpy().tolist(), [" ".join(self.notes)]]
        return escape.csv_text(rows)

    def __repr__(self) -> str:
        header, *body = ("  ".join(row).rstrip() for row in _aligned(self._grid(str, "  ")))
        rule = "-" * len(header)
        note = textwrap.fill(" ".join(self.notes), max(len(header), 60))
        return "\n".join([header, rule, *body, rule, note])

    def _repr_html_(self) -> str:
        return self.to_html()


def _aligned(rows: list[list[str]]) -> list[list[str]]:
    first, *widths = (max(3, *map(len, column)) for column in zip(*rows, strict=True))
    return [[label.ljust(first), *map(str.rjust, cells, widths)] for label, *cells in rows]

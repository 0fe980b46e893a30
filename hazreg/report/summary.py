"""Summaries: statsmodels' `Summary`, made of tables in which users' text stays text.

Importing statsmodels is slow, so results import this module inside `summary()`.
"""

import html
from collections.abc import Callable
from functools import cached_property

from statsmodels.iolib.summary import Summary as StatsmodelsSummary
from statsmodels.iolib.table import SimpleTable

from . import escape
from .layout import Block, Layout


class Summary(Layout, StatsmodelsSummary):
    """A title, labelled facts, tables and notes, as text, HTML, LaTeX or CSV."""

    @cached_property
    def tables(self) -> list[SimpleTable]:
        return [_simple_table(block) for block in self.blocks]

    def as_html(self) -> str:
        tables = [_simple_table(block, html.escape).as_html() for block in self.blocks]
        return "\n".join(tables + [f"<p>{html.escape(note)}</p>" for note in self.notes])

    def as_latex(self) -> str:
        parts = []
        for block in self.blocks:
            if block.title:  # SimpleTable leaves titles out of LaTeX.
                parts.append(
                    rf"\begin{{center}}\textbf{{{escape.latex(block.title)}}}\end{{center}}"
                )
            parts.append(_simple_table(block, escape.latex).as_latex_tabular())
        return "\n\n".join(parts + [escape.latex(note) for note in self.notes])

    def _repr_latex_(self) -> None:
        """Notebooks cannot typeset a tabular, so they are offered HTML alone."""


def _simple_table(block: Block, quote: Callable[[str], str] = str) -> SimpleTable:
    return SimpleTable(
        [[quote(cell) for cell in row[1:]] for row in block.rows],
        headers=block.header and [quote(cell) for cell in block.header[1:]],
        stubs=[quote(row[0]) for row in block.rows],
        title=block.title and quote(block.title),
        txt_fmt={
            "data_aligns": block.aligns,
            "header_align": "l" if set(block.aligns) == {"l"} else "r",
            "colsep": "  ",
            "table_dec_below": "=",
        },
        ltx_fmt={"replacements": {}},
    )

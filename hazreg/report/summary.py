"""Summaries: statsmodels' `Summary` and `SimpleTable`, in which users' text stays text."""

import copy
import html
import itertools
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from statsmodels.iolib.summary import Summary as StatsmodelsSummary
from statsmodels.iolib.table import SimpleTable

from . import escape
from .numbers import NOT_ESTIMABLE, format_pvalue, format_value, uninformative_ratio

WIDTH = 78
_GAP = "  "
_ALIGN = {"l": "<", "r": ">", "c": "^"}
_PAIR_UP_TO = 24  # Facts with longer values get a line of their own.
_PVALUE = re.compile(r"p|p ?[>_(].*|.*\bp[- ]?value\b.*", re.IGNORECASE)
_LOWER = re.compile(r"\[[\d.e-]+|lower\b.*")
_UPPER = re.compile(r"[\d.e-]+\]|upper\b.*")
_RATIO = re.compile(r"HR|exp\(coef\)|.*\bratio")


class Cells(NamedTuple):
    """A table's text. The first cell of each row is its label."""

    title: str
    header: Sequence[Sequence[str]]
    rows: Sequence[Sequence[str]]
    aligns: str
    """For each column, "l", "r" or "c"."""

    def as_text(self) -> str:
        """As wide as a summary. SimpleTable's own method takes ten times as long."""
        widths = [max(map(len, column)) for column in zip(*self.header, *self.rows, strict=True)]
        spare = max(WIDTH - sum(widths) - len(_GAP) * (len(widths) - 1), 0)
        widths[int(len(widths) == 2 and not self.header)] += spare
        width = sum(widths) + len(_GAP) * (len(widths) - 1)

        def lines(rows: Sequence[Sequence[str]], aligns: str) -> list[str]:
            fields = (f"{{:{_ALIGN[a]}{w}}}" for a, w in zip(aligns, widths, strict=True))
            return list(itertools.starmap(_GAP.join(fields).format, rows))

        title = [self.title.center(width)] if self.title else []
        header = lines(self.header, self._header_align * len(widths))
        rule = ["-" * width] if header else []
        body = lines(self.rows, self.aligns)
        return "\n".join([*title, "=" * width, *header, *rule, *body, "=" * width])

    def as_table(self) -> "Table":
        text = {"data_aligns": self.aligns[1:], "header_align": self._header_align}
        text |= {"colsep": _GAP, "table_dec_below": "="}
        header = ["\n".join(column) for column in zip(*self.header, strict=True)][1:]
        data, labels = [row[1:] for row in self.rows], [row[0] for row in self.rows]
        return Table(data, header, labels, self.title, txt_fmt=text)

    @property
    def _header_align(self) -> str:
        return "r" if "r" in self.aligns else "l"


class Table(SimpleTable):
    """A `SimpleTable` whose cells are escaped for each format, and which fills a summary's width.

    The methods work on any `SimpleTable`, so that one added to a summary is treated alike.
    """

    def as_text(self, **options: Any) -> str:
        if options:
            return SimpleTable.as_text(self, **options)
        rows = [list(map(str, row)) for row in self]
        top = next((i for i, row in enumerate(self) if row.datatype != "header"), len(self))
        return Cells(self.title, rows[:top], rows[top:], self[-1].get_aligns("txt")).as_text()

    def as_html(self, **options: Any) -> str:
        return SimpleTable.as_html(_escaped(self, html.escape), **options)

    def as_latex_tabular(self, center: bool = True, **options: Any) -> str:
        escaped = _escaped(self, escape.latex)
        return SimpleTable.as_latex_tabular(escaped, center, **{"replacements": {}, **options})

    def as_csv(self) -> str:
        # SimpleTable does not quote commas, which every formula has.
        return escape.csv_text([[self.title or ""], *(map(str, row) for row in self)])


class Summary(StatsmodelsSummary):
    """A title, labelled facts, tables and notes, as text, HTML, LaTeX or CSV.

    Attributes:
        tables: A list of `SimpleTable`s. Editing it, or their cells, changes what is printed.
        extra_txt: The notes, one to a line.
    """

    def __init__(
        self,
        title: str,
        facts: Mapping[str, object],
        tables: Mapping[str, pd.DataFrame],
        notes: Sequence[str] = (),
    ) -> None:
        """`tables` maps a heading, which may be empty, to a table with labelled rows.

        Columns are printed according to their names: P-values ("P>|z|", "p", "p-value"), and
        limits ("[0.025" and "0.975]", or "lower" and "upper"), which are those of a ratio if
        they follow "HR" or a name that ends in "ratio".
        """
        self._title, self._facts = title, dict(facts)
        self._frames = {heading: frame.copy() for heading, frame in tables.items() if frame.size}
        self.add_extra_txt([" ".join(note.split()) for note in notes])

    @cached_property
    def _cells(self) -> list[Cells]:
        facts = _fact_tables(self._title, self._facts)
        return [*facts, *itertools.starmap(_table, self._frames.items())]

    @cached_property
    def tables(self) -> list[Table]:
        # Each cell of a SimpleTable is an object, and printing has no need of them.
        return [cells.as_table() for cells in self._cells]

    @property
    def notes(self) -> list[str]:
        return (self.extra_txt or "").splitlines()

    def as_text(self) -> str:
        notes = "\n".join(textwrap.fill(note, WIDTH) for note in self.notes)
        tables = vars(self).get("tables", self._cells)  # Once taken, they may have been edited.
        text = "\n\n".join([*(table.as_text() for table in tables), notes])
        return "\n".join(line.rstrip() for line in text.splitlines()).rstrip()

    def as_html(self) -> str:
        notes = [f"<p>{html.escape(note)}</p>" for note in self.notes]
        return "\n".join([*map(Table.as_html, self.tables), *notes])

    def as_latex(self) -> str:
        parts = []
        for table in self.tables:
            if table.title:  # SimpleTable leaves titles out of LaTeX.
                title = escape.latex(table.title)
                parts.append(rf"\begin{{center}}\textbf{{{title}}}\end{{center}}")
            parts.append(Table.as_latex_tabular(table))
        return "\n\n".join([*parts, *map(escape.latex, self.notes)])

    def as_csv(self) -> str:
        notes = escape.csv_text([note] for note in self.notes)
        return "".join([*map(Table.as_csv, self.tables), notes])

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_latex_(self) -> None:
        """Notebooks cannot typeset a tabular, so they are offered HTML alone."""


def _escaped(table: SimpleTable, quote: Callable[[str], str]) -> SimpleTable:
    escaped = copy.deepcopy(table)
    escaped.title = table.title and quote(table.title)
    for cell in itertools.chain.from_iterable(escaped):
        if isinstance(cell.data, str):
            cell.data = quote(cell.data)
    return escaped


def _fact_tables(title: str, facts: Mapping[str, object]) -> list[Cells]:
    cells = [[f"{label}:", _formatter(label)(value)] for label, value in facts.items()]
    long = [cell for cell in cells if cell[0] == "Formula:" or len(cell[1]) > _PAIR_UP_TO]
    short = [cell for cell in cells if cell not in long]
    half = (len(short) + 1) // 2
    wrapped = [
        [label if number == 0 else "", line]
        for label, value in long
        for number, line in enumerate(textwrap.wrap(value, WIDTH - 14, break_long_words=False))
    ]
    paired = [
        [*left, _GAP + right[0], right[1]]
        for left, right in itertools.zip_longest(short[:half], short[half:], fillvalue=["", ""])
    ]
    filled = [(rows, aligns) for rows, aligns in [(wrapped, "ll"), (paired, "lrlr")] if rows]
    return [Cells("" if i else title, [], *part) for i, part in enumerate(filled)]


def _table(title: str, frame: pd.DataFrame) -> Cells:
    names = [str(name) for name in frame.columns]
    columns = [column.to_numpy() for _, column in frame.items()]
    cells = [list(map(_formatter(n), c.tolist())) for n, c in zip(names, columns, strict=True)]
    for j, (first, second) in enumerate(itertools.pairwise(names)):
        lower, upper = columns[j : j + 2]
        if _LOWER.fullmatch(first) and _UPPER.fullmatch(second) and upper.dtype.kind == "f":
            too_wide = any(map(_RATIO.fullmatch, names[:j])) & uninformative_ratio(lower, upper)
            for k in (j, j + 1):
                for i in np.flatnonzero(too_wide | np.isinf(columns[k])):
                    cells[k][i] = NOT_ESTIMABLE
    rows = list(zip(map(format_value, frame.index.tolist()), *cells, strict=True))
    aligns = "".join("r" if column.dtype.kind in "biuf" else "l" for column in columns)
    header = itertools.zip_longest(*(name.split("\n") for name in ["", *names]), fillvalue="")
    return Cells(title, list(header), rows, "l" + aligns)


def _formatter(name: str) -> Callable[[object], str]:
    return format_pvalue if _PVALUE.fullmatch(name) else format_value

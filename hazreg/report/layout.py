"""A summary's cells, and their layout as text or CSV. None of it needs statsmodels."""

import itertools
import math
import textwrap
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from . import escape
from .columns import Columns

WIDTH = 78
_PAIR_UP_TO = 24  # Facts with longer values get a line of their own.
_FLOATS = (float, np.floating)
_DECADES = (1e-3, 1e-2, 0.1, 1.0, 10.0)
_BY_DECADE = ("%.7f", "%.6f", "%.5f", "%.4f", "%.3f", "%.2f")
_text_only = ContextVar("text_only", default=False)


def format_value(value: object) -> str:
    """Four significant digits or more, whatever the unit: 0.00001234 never prints as 0.000."""
    if not isinstance(value, _FLOATS):
        return "" if value is None else str(value)
    size = math.fabs(value)
    if 1e-4 <= size < 1e9:
        return _BY_DECADE[bisect_right(_DECADES, size)] % value
    if size == 0:
        return "0"
    return "NaN" if math.isnan(size) else f"{value:.3e}"


@dataclass(frozen=True)
class Block:
    title: str | None
    header: list[str] | None
    rows: list[list[str]]
    aligns: str

    def as_text(self) -> str:
        """Laid out as by `SimpleTable`, which takes longer over it than most fits take.

        The first column is widened, or a lone last one, so that a summary's tables line up.
        """
        lines = [self.header, *self.rows] if self.header else self.rows
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        spare = max(WIDTH - sum(widths) - 2 * len(self.aligns), 0)
        widths[int(self.header is None and len(self.aligns) == 1)] += spare

        def layout(aligns: str) -> str:
            sides = ("-" if align == "l" else "" for align in "l" + aligns)
            return "  ".join([f"%{s}{w or ''}s" for s, w in zip(sides, widths, strict=True)])

        row_layout, width = layout(self.aligns), sum(widths) + 2 * len(self.aligns)
        parts = [self.title.center(width)] if self.title else []
        parts.append("=" * width)
        if self.header:
            aligns = self.aligns if set(self.aligns) == {"l"} else "r" * len(self.aligns)
            parts += [layout(aligns) % tuple(self.header), "-" * width]
        return "\n".join([*parts, *(row_layout % tuple(row) for row in self.rows), "=" * width])


class Layout:
    """A title, labelled facts, tables and notes."""

    def __init__(
        self,
        title: str,
        facts: Mapping[str, object],
        tables: Mapping[str, pd.DataFrame | Columns],
        notes: Sequence[str] = (),
    ) -> None:
        """`tables` maps a heading, which may be empty, to a table with labelled rows."""
        self.title, self.notes = title, list(notes)
        self.blocks = _fact_blocks(title, facts)
        blocks = itertools.starmap(_table_block, tables.items())
        self.blocks += [block for block in blocks if block.rows and block.aligns]
        self.extra_txt = "\n".join(line for note in self.notes for line in _wrapped(note, WIDTH))

    def as_text(self) -> str:
        parts = [block.as_text() for block in self.blocks] + [self.extra_txt]
        return "\n".join(line.rstrip() for line in "\n\n".join(parts).splitlines()).rstrip()

    def as_csv(self) -> str:
        # SimpleTable does not quote commas, which every formula has.
        rows: list[list[str]] = []
        for block in self.blocks:
            rows += [[block.title or ""], *([block.header] if block.header else []), *block.rows]
        rows += [[note] for note in self.notes]
        return escape.csv_text(rows)

    def __repr__(self) -> str:
        return self.as_text()


@contextmanager
def text_only() -> Iterator[None]:
    """Inside, a model's summary is a bare `Layout`, which saves loading statsmodels and SciPy."""
    token = _text_only.set(True)
    try:
        yield
    finally:
        _text_only.reset(token)


def is_text_only() -> bool:
    return _text_only.get()


def _wrapped(text: str, width: int, **options: Any) -> list[str]:
    fits = 0 < len(text) <= width and text.isprintable()
    return [text] if fits else textwrap.wrap(text, width, **options)


def _fact_blocks(title: str, facts: Mapping[str, object]) -> list[Block]:
    cells = [[f"{label}:", format_value(value)] for label, value in facts.items()]
    long = [cell for cell in cells if cell[0] == "Formula:" or len(cell[1]) > _PAIR_UP_TO]
    short = [cell for cell in cells if cell not in long]
    half = (len(short) + 1) // 2
    wrapped = [
        [label if number == 0 else "", line]
        for label, value in long
        for number, line in enumerate(_wrapped(value, WIDTH - 14, break_long_words=False))
    ]
    paired = [
        [*left, "  " + right[0], right[1]]
        for left, right in itertools.zip_longest(short[:half], short[half:], fillvalue=["", ""])
    ]
    blocks = [(wrapped, "l"), (paired, "rlr")]
    filled = [(rows, aligns) for rows, aligns in blocks if rows]
    return [Block(None if i else title, None, *block) for i, block in enumerate(filled)]


def _table_block(title: str, table: pd.DataFrame | Columns) -> Block:
    if isinstance(table, Columns):
        labels, columns = table.labels, list(table.values.items())
    else:
        labels, columns = table.index.tolist(), list(table.items())
    cells = [map(format_value, values) for values in (labels, *(v.tolist() for _, v in columns))]
    aligns = "".join("r" if values.dtype.kind in "biuf" else "l" for _, values in columns)
    header = ["", *(str(name) for name, _ in columns)]
    return Block(title or None, header, list(map(list, zip(*cells, strict=True))), aligns)

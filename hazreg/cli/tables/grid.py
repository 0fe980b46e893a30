"""Find the table in a grid of text cells, from a delimited file or a spreadsheet."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ...core.arrays import IntArray
from ...core.errors import HazregError, HazregWarning
from .columns import Cells, clean, cleaned
from .request import Request

HEADER_WITHIN = 100
_ROW_NAMES = ("", "Unnamed: 0", "...1")
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|mean|average)\b", re.IGNORECASE)


def _find_header(top: Sequence[Sequence[str]], request: Request) -> int:
    """The first row that names most of the wanted columns, or if none does, a full one."""
    names = [list(dict.fromkeys(filter(None, map(clean, row)))) for row in top]
    words = [[name for name in row if any(map(str.isalpha, name))] for row in names]
    # Of a row of labels and a row of names that differ only in case, the exact one wins.
    named = [
        (sum(map(request.mentions, request.respelt(row))), sum(map(request.mentions, row)))
        for row in words
    ]
    if max(named)[0] > 0:
        return named.index(max(named))
    widest = max(map(len, names))
    return next(number for number, row in enumerate(names) if 2 * len(row) >= widest)


def header_merit(top: list[list[str]], request: Request) -> tuple[int, int]:
    """How many wanted columns the header among the rows `top` names, and how many it has."""
    header = top[_find_header(top, request)] if top else []
    return sum(map(request.mentions, request.respelt(list(map(clean, header))))), len(header)


def filled_rows(grid: Sequence[Sequence[str]]) -> list[int]:
    return [number for number, row in enumerate(grid) if "".join(row).strip()]


def header_row(grid: list[list[str]], filled: list[int], request: Request) -> int:
    """Which of the `filled` rows is the header."""
    if not filled:
        raise HazregError("The data are empty.")
    return filled[_find_header([grid[number] for number in filled[:HEADER_WITHIN]], request)]


def table_from_grid(grid: list[list[str]], request: Request, separator: str | None) -> pd.DataFrame:
    """Typed columns, without any title, empty rows or row names. Rows count from 1 in messages."""
    filled = filled_rows(grid)
    start = header_row(grid, filled, request)
    header, below = grid[start], filled[filled.index(start) + 1 :]
    if request.keep_empty_rows and below:
        grid = [row or [""] for row in grid]
        whole = (n for n in range(start + 1, below[-1]) if len(grid[n]) == len(header))
        below = sorted({*below, *whole})
    numbers = [number for number in below if grid[number] != header]
    if not numbers:
        raise HazregError("The data have a header, but no rows below it.")
    names, rows = [clean(cell) for cell in header], [grid[number] for number in numbers]
    if _starts_with_row_names(names, rows):
        names.insert(0, "")
    while not names[-1]:  # Rows need not reach the separators that trail the header.
        names.pop()
    skip_title(grid[:start], len(names))
    cells = np.array(_fit_to_header(rows, numbers, len(names)), dtype=object)
    columns = [pa.array(column, pa.string()) for column in cells.T]
    return table_from_columns(names, columns, np.array(numbers) + 1, request, separator)


def table_from_columns(
    names: list[str], columns: list[Any], lines: IntArray, request: Request, separator: str | None
) -> pd.DataFrame:
    """The table of Arrow `columns` of text, whose rows stand on the `lines` of the file."""
    _refuse_totals(columns, lines[-1])
    names = request.respelt(names)
    labelled = names[0] in _ROW_NAMES and not request.mentions(names[0])
    typed = []
    for position, name in list(enumerate(names))[labelled:]:
        column = Cells(name, columns[position], lines, request)
        if name:
            typed.append(column.typed(separator))
        elif request.mentions(".") and column.present:
            raise HazregError(f"Column {position + 1} has values, but no name in the header.")
    if not typed:
        raise HazregError("The data have no named columns.")
    table = pd.concat(typed, axis=1)
    return table.set_axis(cleaned(columns[0]).to_pandas().array if labelled else table.index + 1)


def _starts_with_row_names(names: list[str], rows: list[list[str]]) -> bool:
    """R's write.table gives the row names, by default rising whole numbers, no header cell."""
    if any(len(row) != len(names) + 1 for row in rows) or not all(row[-1].strip() for row in rows):
        return False
    first = [row[0].strip() for row in rows]
    if all(map(str.isdecimal, first)):
        return bool((np.diff([float(cell) for cell in first]) > 0).all())
    return len(set(first)) == len(first) and all(any(map(str.isalpha, cell)) for cell in first)


def skip_title(rows: list[list[str]], width: int) -> None:
    """Pass over the `rows` above a header of that `width`, unless they look like data."""
    above = filled_rows(rows)
    for number in above:
        cells = [cell for cell in map(clean, rows[number]) if cell]
        numeric = sum(not any(map(str.isalpha, cell)) for cell in cells)
        if len(rows[number]) >= width and numeric >= 2 and 2 * len(cells) > width:
            raise HazregError(f"Row {number + 1} looks like data, but stands above the header.")
    if above:
        title = " ".join(rows[above[0]]).strip()
        warnings.warn(
            f"Skipped what stands above the header, up to row {above[-1] + 1}: {title!r:.60}",
            HazregWarning,
            stacklevel=2,
        )


def _fit_to_header(rows: list[list[str]], numbers: list[int], width: int) -> list[list[str]]:
    if set(map(len, rows)) == {width}:
        return rows
    longest = max(map(len, rows))
    for row, number in zip(rows, numbers, strict=True):
        # A row that alone ends in a separator may have had its cells shifted by a stray one.
        if len(row) < width or "".join(row[width:]).strip() or len(row) != longest:
            odd = len(row) != width
            row, number = (row, number) if odd else _first_of_length(rows, numbers, longest)
            raise HazregError(
                f"Row {number + 1} has {len(row)} cells, but the header names {width}. It starts "
                f"with {row[0]!r:.60}. Remove it if it is a note, put quotes around any cell that "
                "holds the separator, and leave an empty cell for each missing value."
            )
    return [row[:width] for row in rows]


def _first_of_length(
    rows: list[list[str]], numbers: list[int], length: int
) -> tuple[list[str], int]:
    return next(pair for pair in zip(rows, numbers, strict=True) if len(pair[0]) == length)


def _refuse_totals(columns: list[Any], line: int) -> None:
    column = next(column for column in columns if column[-1].as_py().strip())
    first = clean(column[-1].as_py())
    if _TOTAL.match(first) and pc.sum(pc.equal(column, column[-1])).as_py() == 1:
        raise HazregError(f"Row {line}, {first!r:.60}, sums up the others. Remove it.")

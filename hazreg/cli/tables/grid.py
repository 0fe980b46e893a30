"""Find the table in a grid of text cells, from a delimited file or a spreadsheet."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...errors import HazregError, HazregWarning
from .columns import Cells, clean
from .request import Request

HEADER_WITHIN = 100
_ROW_NAMES = ("", "Unnamed: 0", "...1")
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|mean|average)\b", re.IGNORECASE)


def find_header(top: Sequence[Sequence[str]], request: Request) -> int:
    """The first row that names most of the wanted columns, or if none does, a full one."""
    names = [{clean(cell) for cell in row} - {""} for row in top]
    words = [{name for name in row if any(map(str.isalpha, name))} for row in names]
    named = [sum(map(request.mentions, row)) for row in words]
    if max(named) > 0:
        return named.index(max(named))
    widest = max(map(len, names))
    return next(number for number, row in enumerate(names) if 2 * len(row) >= widest)


def table_from_grid(grid: list[list[str]], request: Request, separator: str | None) -> pd.DataFrame:
    """Typed columns, without any title, empty rows or row names. Rows count from 1 in messages."""
    filled = [number for number, row in enumerate(grid) if "".join(row).strip()]
    if not filled:
        raise HazregError("The data are empty.")
    start = find_header([grid[number] for number in filled[:HEADER_WITHIN]], request)
    header = grid[filled[start]]
    below = filled[start + 1 :]
    if request.keep_empty_rows and below:
        grid = [row or [""] for row in grid]
        whole = (n for n in range(filled[start] + 1, below[-1]) if len(grid[n]) == len(header))
        below = sorted({*below, *whole})
    numbers = [number for number in below if grid[number] != header]
    if not numbers:
        raise HazregError("The data have a header, but no rows below it.")
    names, rows = [clean(cell) for cell in header], [grid[number] for number in numbers]
    if _starts_with_row_names(names, rows):
        names.insert(0, "")
    while not names[-1]:  # Rows need not reach the separators that trail the header.
        names.pop()
    _skip_title(grid, filled[:start], len(names))
    cells = np.array(_fit_to_header(rows, numbers, len(names)), dtype=object)
    _refuse_totals(rows[-1], cells, numbers[-1])

    lines = np.array(numbers) + 1
    labelled = names[0] in _ROW_NAMES and not request.mentions(names[0])
    columns = []
    for position, name in list(enumerate(names))[labelled:]:
        column = Cells(name, cells[:, position], lines, request)
        if name:
            columns.append(column.typed(separator))
        elif request.mentions(".") and any(column.labels):
            raise HazregError(f"Column {position + 1} has values, but no name in the header.")
    if not columns:
        raise HazregError("The data have no named columns.")
    table = pd.concat(columns, axis=1)
    return table.set_axis([clean(cell) for cell in cells[:, 0]] if labelled else table.index + 1)


def _starts_with_row_names(names: list[str], rows: list[list[str]]) -> bool:
    """R's write.table gives the row names, by default rising whole numbers, no header cell."""
    if any(len(row) != len(names) + 1 for row in rows) or not all(row[-1].strip() for row in rows):
        return False
    first = [row[0].strip() for row in rows]
    if all(map(str.isdecimal, first)):
        return bool((np.diff([float(cell) for cell in first]) > 0).all())
    return len(set(first)) == len(first) and all(any(map(str.isalpha, cell)) for cell in first)


def _skip_title(grid: list[list[str]], above: list[int], width: int) -> None:
    for number in above:
        cells = [cell for cell in map(clean, grid[number]) if cell]
        numeric = sum(not any(map(str.isalpha, cell)) for cell in cells)
        if len(grid[number]) >= width and numeric >= 2 and 2 * len(cells) > width:
            raise HazregError(f"Row {number + 1} looks like data, but stands above the header.")
    if above:
        title = " ".join(grid[above[0]]).strip()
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


def _refuse_totals(last: list[str], cells: np.ndarray, number: int) -> None:
    position, first = next((j, clean(cell)) for j, cell in enumerate(last) if cell.strip())
    if _TOTAL.match(first) and (cells[:, position] == last[position]).sum() == 1:
        raise HazregError(f"Row {number + 1}, {first!r:.60}, sums up the others. Remove it.")

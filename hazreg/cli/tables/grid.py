"""Find the table in a grid of text cells, from a delimited file or a spreadsheet."""

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ...core.arrays import BoolArray, IntArray
from ...core.errors import HazregError, warn
from .columns import Cells, clean, cleaned
from .request import Request

HEADER_WITHIN = 100
_BATCH = 4096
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


def table_from_grid(
    records: Iterable[list[str]], request: Request, separator: str | None
) -> pd.DataFrame:
    """Typed columns, without any title, empty rows or row names. Rows count from 1 in messages."""
    grid = _as_arrow(records)
    sizes, texts = np.asarray(pc.list_value_length(grid)), pc.binary_join(grid, "")
    wanted = _is_filled(texts)
    if not len(filled := np.flatnonzero(wanted)):
        raise HazregError("The data are empty.")
    top = [grid[number].as_py() for number in filled[:HEADER_WITHIN]]
    header = top[place := _find_header(top, request)]
    if request.keep_empty_rows:
        wanted[: filled[-1]] |= sizes[: filled[-1]] == len(header)
    wanted[: filled[place] + 1] = False
    for number in np.flatnonzero(wanted & np.asarray(pc.equal(texts, "".join(header)))):
        wanted[number] = grid[number].as_py() != header
    if not len(lines := np.flatnonzero(wanted) + 1):
        raise HazregError("The data have a header, but no rows below it.")
    names, rows = [clean(cell) for cell in header], grid.filter(wanted)
    if _starts_with_row_names(names, rows, sizes[wanted]):
        names.insert(0, "")
    while not names[-1]:  # Rows need not reach the separators that trail the header.
        names.pop()
    _skip_title(top[:place], filled[:place] + 1, len(names))
    _refuse_ragged_rows(rows, sizes[wanted], lines, len(names))
    columns = [pc.list_element(rows, position) for position in range(len(names))]
    return _table_from_columns(names, columns, lines, request, separator)


def _as_arrow(records: Iterable[list[str]]) -> Any:
    """A few rows at a time, since Python's strings take several times the memory of Arrow's."""
    rows, kind = (row or [""] for row in records), pa.list_(pa.string())
    batches = iter(lambda: list(itertools.islice(rows, _BATCH)), [])
    return pa.chunked_array([pa.array(batch, kind) for batch in batches], kind)


def _is_filled(texts: Any) -> BoolArray:
    return np.array(pc.not_equal(pc.utf8_trim_whitespace(texts), ""), dtype=bool)


def _table_from_columns(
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


def _starts_with_row_names(names: list[str], rows: Any, sizes: IntArray) -> bool:
    """R's write.table gives the row names, by default rising whole numbers, no header cell."""
    if (sizes != len(names) + 1).any() or not _is_filled(pc.list_element(rows, len(names))).all():
        return False
    first = [cell.strip() for cell in pc.list_element(rows, 0).to_pylist()]
    if all(map(str.isdecimal, first)):
        return bool((np.diff([float(cell) for cell in first]) > 0).all())
    return len(set(first)) == len(first) and all(any(map(str.isalpha, cell)) for cell in first)


def _skip_title(rows: list[list[str]], lines: IntArray, width: int) -> None:
    """Pass over the `rows` above a header of that `width`, unless they look like data."""
    for row, line in zip(rows, lines, strict=True):
        cells = [cell for cell in map(clean, row) if cell]
        numeric = sum(not any(map(str.isalpha, cell)) for cell in cells)
        if len(row) >= width and numeric >= 2 and 2 * len(cells) > width:
            raise HazregError(f"Row {line} looks like data, but stands above the header.")
    if rows:
        title = " ".join(rows[0]).strip()
        warn(f"Skipped what stands above the header, up to row {lines[-1]}: {title!r:.60}")


def _refuse_ragged_rows(rows: Any, sizes: IntArray, lines: IntArray, width: int) -> None:
    if (sizes == width).all():
        return
    # A row that alone ends in a separator may have had its cells shifted by a stray one.
    overflows = _is_filled(pc.binary_join(pc.list_slice(rows, width), ""))
    if (ragged := (sizes < width) | (sizes != sizes.max()) | overflows).any():
        first = ragged.argmax() if sizes[ragged.argmax()] != width else sizes.argmax()
        raise HazregError(
            f"Row {lines[first]} has {sizes[first]} cells, but the header names {width}. It starts "
            f"with {rows[first].as_py()[0]!r:.60}. Remove it if it is a note, put quotes around "
            "any cell that holds the separator, and leave an empty cell for each missing value."
        )


def _refuse_totals(columns: list[Any], line: int) -> None:
    column = next(column for column in columns if column[-1].as_py().strip())
    first = clean(column[-1].as_py())
    if _TOTAL.match(first) and pc.sum(pc.equal(column, column[-1])).as_py() == 1:
        raise HazregError(f"Row {line}, {first!r:.60}, sums up the others. Remove it.")

"""Find the table in a grid of text cells, from a delimited file or a spreadsheet."""

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ...core.arrays import BoolArray, IntArray
from ...core.errors import HazregError, warn
from ...numerics.threads import Threads
from .columns import Cells, clean, cleaned
from .numbers import usual_mark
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


def header_score(top: list[list[str]], request: Request) -> tuple[int, int]:
    """How many wanted columns the header among the rows `top` names, and how many it has."""
    header = top[_find_header(top, request)] if top else []
    return sum(map(request.mentions, request.respelt(list(map(clean, header))))), len(header)


def is_filled(row: list[str]) -> bool:
    return bool("".join(row).strip())


@dataclass(frozen=True)
class Header:
    """The row that names the columns. Rows count from 1, as they do in messages."""

    cells: list[str]
    line: int
    title: dict[int, list[str]]
    """The rows above it that are not empty, by their number."""
    first_row: list[str]
    """The first row of data."""
    row_width: int
    """The cells in a row below it. Row names and trailing separators make that differ."""

    @classmethod
    def find(cls, rows: Iterable[list[str]], request: Request) -> Self:
        filled = ((line, row) for line, row in enumerate(rows, 1) if is_filled(row))
        top = list(itertools.islice(filled, HEADER_WITHIN + 1))
        if not top:
            raise HazregError("The data are empty.")
        place = _find_header([row for _, row in top[:HEADER_WITHIN]], request)
        line, cells = top[place]
        below = [row for _, row in top[place + 1 :] if row != cells]
        if not below:
            raise HazregError("The data have a header, but no rows below it.")
        width = len(cells) if len(cells) in map(len, below) else len(below[0])
        return cls(cells, line, dict(top[:place]), below[0], width)

    @property
    def names(self) -> list[str]:
        """Without the empty cells that trail the header, which rows need not reach."""
        names = [clean(cell) for cell in self.cells]
        return names[: max((j for j, name in enumerate(names, 1) if name), default=0)]

    def ragged(self, line: int, row: list[str]) -> HazregError:
        named = len(self.names)
        others = (
            f"the header names {named}" if len(row) != named else f"others have {self.row_width}"
        )
        return HazregError(
            f"Row {line} has {len(row)} cells, but {others}. It starts "
            f"with {row[0]!r:.60}. Remove it if it is a note, put quotes around "
            "any cell that holds the separator, and leave an empty cell for each missing value."
        )


def table_from_sheet(rows: list[list[str]], request: Request) -> pd.DataFrame:
    """The table in `rows` of equal length."""
    header = Header.find(rows, request)
    columns = {str(j): pa.array(cells) for j, cells in enumerate(zip(*rows, strict=True))}
    return table_from_columns(header, pa.table(columns), np.arange(len(rows)) + 1, request)


def table_from_columns(
    header: Header,
    grid: Any,
    lines: IntArray,
    request: Request,
    separator: str | None = None,
    quoted: bool = False,
) -> pd.DataFrame:
    """Typed columns, without any title, empty rows or row names.

    `grid` is an Arrow table of text, whose rows stand on the `lines` of the file. A spreadsheet
    has no `separator`. In a file that is `quoted`, rows start with a quotation mark.
    """
    above = np.searchsorted(lines, header.line, "right")
    grid, lines = grid.slice(above), lines[above:]
    empty = _empty_rows(grid.columns)
    unwanted = empty.copy()
    if grid.num_columns == len(header.cells):
        unwanted |= _rows_equal_to(header.cells, map(pc.utf8_ltrim_whitespace, grid.columns))
    if request.keep_empty_rows:
        last = np.flatnonzero(~unwanted)[-1]
        unwanted[:last] &= ~empty[:last]
    if unwanted.any():
        grid, lines = grid.filter(~unwanted), lines[~unwanted]
    names, columns = header.names, grid.columns
    if len(columns) == len(header.cells) + 1 and _has_row_names(columns, separator, quoted):
        names.insert(0, "")
    _skip_title(header.title, len(names))
    if len(columns) != len(names):
        short = len(columns) < len(names)
        ragged = np.ones(1, bool) if short else ~_empty_rows(columns[len(names) :])
        if ragged.any():
            first = ragged.argmax()
            raise header.ragged(lines[first], [column[first].as_py() for column in columns])
    return _typed_table(names, columns[: len(names)], lines, request, separator)


def _empty_rows(columns: list[Any]) -> BoolArray:
    return _rows_equal_to([""] * len(columns), map(pc.utf8_trim_whitespace, columns))


def _rows_equal_to(cells: list[str], columns: Iterable[Any]) -> BoolArray:
    """The first column usually settles it, and the others are then not looked at."""
    same: Any = True
    for cell, column in zip(cells, columns, strict=True):
        same = same & np.asarray(pc.equal(column, cell.lstrip()))
        if not same.any():
            break
    return same


def _typed_table(
    names: list[str], columns: list[Any], lines: IntArray, request: Request, separator: str | None
) -> pd.DataFrame:
    _refuse_totals(columns, lines[-1])
    names = request.respelt(names)
    labelled = names[0] in _ROW_NAMES and not request.mentions(names[0])
    cells = [Cells(*named, lines, request) for named in zip(names, columns, strict=True)][labelled:]
    for number, column in enumerate(cells, 1 + labelled):
        if not column.name and request.mentions(".") and column.present:
            raise HazregError(f"Column {number} has values, but no name in the header.")
    mark = usual_mark(columns, separator)
    with Threads(None) as threads:
        typed = list(threads.map(lambda c: c.typed(mark), [c for c in cells if c.name]))
    if not typed:
        raise HazregError("The data have no named columns.")
    table = pd.concat(typed, axis=1)
    return table.set_axis(cleaned(columns[0]).to_pandas().array if labelled else table.index + 1)


def _has_row_names(columns: list[Any], separator: str | None, quoted: bool) -> bool:
    """Whether the one cell that each row has too many is a row name, from R's write.table.

    It may also come from a separator that ends each row, or from a decimal comma.
    """
    first = [cell.strip() for cell in columns[0].to_pylist()]
    is_distinct = len(set(first)) == len(first)
    numbers = np.array([float(cell) if cell.isdecimal() else np.nan for cell in first])
    ends_empty = _empty_rows(columns[-1:])
    if ends_empty.all():
        if not (is_distinct if quoted else np.array_equal(numbers, np.arange(len(first)) + 1)):
            return False
        cure = "end it with a separator."
    else:
        is_worded = all(any(map(str.isalpha, cell)) for cell in first)
        is_rising = (np.diff(numbers, prepend=-1) > 0).all()
        is_as_r_writes = quoted and not np.isnan(numbers).any()
        is_likely = (quoted or separator != ",") and not ends_empty.any()
        if is_distinct and (is_as_r_writes or (is_likely and (is_worded or is_rising))):
            return True
        cure = "name each column, and put quotes around any cell that holds the separator."
    if separator == "," and len(columns) == 2:
        cure += " For one column with decimal commas, pass --sep ';'."
    raise HazregError(
        "Each row has one cell more than the header. If the first cells, such as "
        f'{first[0]!r:.60}, are row names, start the header with "" and a separator. '
        f"If not, {cure}"
    )


def _skip_title(rows: dict[int, list[str]], width: int) -> None:
    """Pass over the `rows` above a header of that `width`, unless they look like data."""
    for line, row in rows.items():
        cells = [cell for cell in map(clean, row) if cell]
        numeric = sum(not any(map(str.isalpha, cell)) for cell in cells)
        if len(row) >= width and numeric >= 2 and 2 * len(cells) > width:
            raise HazregError(f"Row {line} looks like data, but stands above the header.")
    if rows:
        title = " ".join(rows[min(rows)]).strip()
        warn(f"Skipped what stands above the header, up to row {max(rows)}: {title!r:.60}")


def _refuse_totals(columns: list[Any], line: int) -> None:
    column = next(column for column in columns if column[-1].as_py().strip())
    first = clean(column[-1].as_py())
    if _TOTAL.match(first) and pc.sum(pc.equal(column, column[-1])).as_py() == 1:
        raise HazregError(f"Row {line}, {first!r:.60}, sums up the others. Remove it.")

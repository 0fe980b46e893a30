"""Text files whose cells are set apart by a separator."""

import csv
import io
import itertools
import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ...core.errors import HazregError
from .columns import clean
from .grid import (
    HEADER_WITHIN,
    filled_rows,
    header_merit,
    header_row,
    skip_title,
    table_from_columns,
    table_from_grid,
)
from .request import Request

SEPARATORS = ",;\t| "


def table_from_text(content: bytes, request: Request, source: str) -> pd.DataFrame:
    """The table in `content`, which is UTF-8."""

    def merit(separator: str) -> tuple[int, int]:
        records = csv.reader(_lines(content[: 2**20]), delimiter=separator, skipinitialspace=True)
        named, width = header_merit(list(itertools.islice(records, HEADER_WITHIN)), request)
        return named, 1 if separator == " " else width

    def read_on(rows: int | None) -> None:
        try:
            grid.extend(itertools.islice(records, rows))
        except csv.Error as error:
            raise HazregError(
                f"Row {len(grid) + 1} of {source} has a quotation mark that is not closed, or text "
                f"or a space after a closing one ({error})."
            ) from error

    csv.field_size_limit(2**24)
    separator = request.sep or max(SEPARATORS, key=merit)
    records = csv.reader(_lines(content), delimiter=separator, skipinitialspace=True, strict=True)
    grid: list[list[str]] = []
    read_on(4 * HEADER_WITHIN)
    table = (
        _tidy_table(content, grid, request, separator) if records.line_num == len(grid) else None
    )
    if table is None:
        read_on(None)
        return table_from_grid(grid, request, separator)
    return table


def _lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", errors="ignore", newline="")


def _tidy_table(
    content: bytes, top: list[list[str]], request: Request, separator: str
) -> pd.DataFrame | None:
    """The table as Arrow splits it, ten times as fast, if each line below the header is a row.

    Otherwise None: Arrow passes over faults in quoting, and cannot say where others are.
    """
    filled = filled_rows(top)
    if len(filled) < HEADER_WITHIN or not separator.isascii():
        return None
    above = header_row(top, filled, request)
    header = top[above]
    start = sum(len(line.encode()) for line in itertools.islice(_lines(content), above + 1))
    tail = content[-4096:]
    stop = len(content) - len(tail) + len(tail.rstrip(b"\r\n"))
    body = pa.py_buffer(content)[start:stop]
    plain = separator != " " and all(content.find(mark, start) < 0 for mark in (b'"', b" "))
    if not clean(header[-1]) or not (plain or _is_plainly_quoted(body, separator)):
        return None
    names = list(map(str, range(len(header))))
    try:
        columns = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        ).columns
    except pa.ArrowInvalid:
        return None
    count = content.count(b"\n", start, stop) + 1
    if len(columns[0]) != count or not any(map(_is_all_data, columns, header)):
        return None
    skip_title(top[:above], len(header))
    lines = np.arange(count) + above + 2
    return table_from_columns(list(map(clean, header)), columns, lines, request, separator)


def _is_plainly_quoted(body: pa.Buffer, separator: str) -> bool:
    """Whether quotes only ever enclose a whole cell on one line, and no space starts a cell."""
    mark = re.escape(separator) if separator.isprintable() else separator
    cell = (
        rf'(?:"(?:[^"\r\n]|"")*"|[^" \r\n{mark}][^"\r\n{mark}]*){"" if separator == " " else "?"}'
    )
    whole = pa.Array.from_buffers(
        pa.large_binary(), 1, [None, pa.py_buffer(np.array([0, body.size], np.int64)), body]
    )
    return pc.match_substring_regex(whole, rf"^{cell}(?:(?:{mark}|\r?\n){cell})*$")[0].as_py()


def _is_all_data(cells: pa.ChunkedArray, name: str) -> bool:
    """Whether this column shows that no row is empty, and that none repeats the header."""
    filled = pc.not_equal(pc.utf8_trim_whitespace(cells), "")
    return pc.all(pc.and_(filled, pc.not_equal(cells, name))).as_py()

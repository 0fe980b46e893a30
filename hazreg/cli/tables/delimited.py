"""Text files whose cells are set apart by a separator.

Arrow splits the text into columns. It needs to be told the separator and the number of cells in a
row, which the first rows show.
"""

import contextlib
import csv
import io
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from ...core.arrays import IntArray
from ...core.errors import HazregError
from .grid import HEADER_WITHIN, Header, header_score, is_filled, table_from_columns
from .request import Request

SEPARATORS = ",;\t| "
_LONGEST_ROW = 2**24
_PIECE = 2**18


def table_from_text(content: bytes, request: Request, source: str) -> pd.DataFrame:
    """The table in `content`, which is UTF-8."""
    start = content[: 2**20]

    def score(separator: str) -> tuple[int, int, bool]:
        top = list(itertools.islice(_reader(start, separator, strict=False), HEADER_WITHIN))
        named, width = header_score(top, request)
        # A header of one name shows no separator, but rows with row names do.
        is_evidence = separator != "," and (separator != " " or b'" ' in start)
        splits = [len(row) > 1 for row in top if is_filled(row)]
        return (
            named,
            1 if separator == " " else width,
            is_evidence and 2 * sum(splits) >= len(splits),
        )

    csv.field_size_limit(_LONGEST_ROW)
    separator = request.sep or max(SEPARATORS, key=score)
    header = Header.find(_checked_rows(content, separator, source), request)
    table, others = _columns(content, separator, header.row_width, source)
    lines = np.delete(np.arange(1, len(table) + len(others) + 1), [line - 1 for line in others])
    for line, cells in others.items():
        is_subject = is_filled(cells) or (
            request.keep_empty_rows and len(cells) == len(header.cells) > 1 and line < lines[-1]
        )
        if line > header.line and is_subject and cells != header.cells:
            raise header.ragged(line, cells)
    quoted = any(f'{end}"{header.first_row[0]}"{separator}'.encode() in start for end in "\r\n")
    return table_from_columns(header, table, lines, request, separator, quoted)


def _columns(
    content: bytes, separator: str, width: int, source: str
) -> tuple[Any, dict[int, list[str]]]:
    """An Arrow table of the rows that have `width` cells, and the other rows by their number."""
    padded = b" " in content and (f"{separator} ".encode() in content or b"\n " in content)
    is_plain = separator.isascii() and separator != " " and not padded
    if is_plain and _quotes_enclose_cells(content, separator):
        table, others = _split(content, separator, width)
        line_count = len(_positions(content, b"\n")) + (not content.endswith(b"\n"))
        if len(table) + len(others) == line_count:
            return table, others
    # Arrow keeps padding, leaves blank lines uncounted, and passes over stray quotation marks.
    # So unless each line was a row, the text is first written out plainly.
    plain = io.StringIO()
    csv.writer(plain).writerows(_checked_rows(content, separator, source))
    return _split(plain.getvalue().encode(), ",", width)


def _quotes_enclose_cells(content: bytes, separator: str) -> bool:
    """Whether the quotation marks come in pairs, with no text just outside a pair."""
    marks, codes = _positions(content, b'"'), np.frombuffer(content, np.uint8)
    outside = codes.take(np.r_[marks[::2] - 1, marks[1::2] + 1], mode="clip")
    return len(marks) % 2 == 0 and bool(np.isin(outside, list(f'{separator}"\r\n'.encode())).all())


def _positions(content: bytes, character: bytes) -> IntArray:
    """In pieces that stay in the processor's cache."""
    codes = np.frombuffer(content, np.uint8, content.rfind(character) + 1)
    starts = range(0, len(codes) + 1, _PIECE)
    return np.concatenate(
        [s + np.flatnonzero(codes[s : s + _PIECE] == ord(character)) for s in starts]
    )


def _split(content: bytes, separator: str, width: int) -> tuple[Any, dict[int, list[str]]]:
    def set_aside(row: Any) -> str:
        others[row.number] = next(_reader(row.text.encode(), separator, strict=False))
        return "skip"

    def read(handler: Callable[[Any], str] | None) -> Any:
        return pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=not handler, block_size=_LONGEST_ROW
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=handler
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )

    others: dict[int, list[str]] = {}
    names = list(map(str, range(width)))
    # Threads share out the blocks of a long file, but with them Arrow cannot number an odd row.
    if len(content) > _LONGEST_ROW:
        with contextlib.suppress(pa.ArrowInvalid):
            return read(None), others
    return read(set_aside), others


def _checked_rows(content: bytes, separator: str, source: str) -> Iterator[list[str]]:
    count = 0
    try:
        for row in _reader(content, separator, strict=True):
            yield row or [""]
            count += 1
    except csv.Error as error:
        raise HazregError(
            f"Row {count + 1} of {source} has a quotation mark that is not closed, or text or a "
            f'space after a closing one ({error}). Within quotes, write a quotation mark as "".'
        ) from error


def _reader(content: bytes, separator: str, strict: bool) -> Iterator[list[str]]:
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8", errors="ignore", newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)

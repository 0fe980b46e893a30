"""Text files whose cells are set apart by a separator."""

import csv
import io
import itertools
from collections.abc import Iterator

import pandas as pd

from ...core.errors import HazregError
from .grid import HEADER_WITHIN, header_merit, table_from_grid
from .request import Request

SEPARATORS = ",;\t| "


def table_from_text(content: bytes, request: Request, source: str) -> pd.DataFrame:
    """The table in `content`, which is UTF-8."""

    def merit(separator: str) -> tuple[int, int]:
        records = csv.reader(_lines(content[: 2**20]), delimiter=separator, skipinitialspace=True)
        named, width = header_merit(list(itertools.islice(records, HEADER_WITHIN)), request)
        return named, 1 if separator == " " else width

    csv.field_size_limit(2**24)
    separator = request.sep or max(SEPARATORS, key=merit)
    return table_from_grid(_records(content, separator, source), request, separator)


def _records(content: bytes, separator: str, source: str) -> Iterator[list[str]]:
    rows = csv.reader(_lines(content), delimiter=separator, skipinitialspace=True, strict=True)
    count = 0
    try:
        for row in rows:
            yield row
            count += 1
    except csv.Error as error:
        raise HazregError(
            f"Row {count + 1} of {source} has a quotation mark that is not closed, or text or a "
            f"space after a closing one ({error})."
        ) from error


def _lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", errors="ignore", newline="")

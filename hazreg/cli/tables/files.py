"""One reader for each kind of file, chosen by the ending of its name."""

import os
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from ... import datasets
from ...core.errors import HazregError, listing, suggestion
from . import statistical
from .columns import cell_text, tidy_typed_table
from .delimited import table_from_text
from .grid import HEADER_WITHIN, header_score, table_from_sheet
from .request import Request

Reader = Callable[[str, Request], pd.DataFrame]


def read_table(source: str, request: Request) -> pd.DataFrame:
    """The table in the file `source`, on standard input for "-", or bundled under that name."""
    reader, options = _READERS.get(Path(source).suffix.lower(), _TEXT)
    if source in datasets.names() and not os.path.isfile(source):
        reader, options = _bundled, ()
    elif source != "-" and not os.path.exists(source):
        bundled = listing(datasets.names(), 20)
        raise HazregError(f"There is no file {source!r}. The bundled tables are {bundled}.")
    for name in ("sep", "decimal", "encoding", "sheet"):
        if getattr(request, name) is not None and name not in options:
            raise HazregError(f"--{name} does not apply to a table such as {source}.")
    try:
        table = reader(source, request)
        pa.default_memory_pool().release_unused()  # Or NumPy could not use it for the fit.
    except (HazregError, MemoryError):
        raise
    except Exception as error:  # Each library has errors of its own.
        cause = getattr(error, "strerror", None) or str(error).rstrip(".") or type(error).__name__
        raise HazregError(f"Cannot read {source}: {cause:.300}.") from error
    for name in (*request.text, *request.copied):
        if name not in table:
            raise HazregError(f"{source} has no column {name!r}. {suggestion(name, table)}")
    return table


def _bundled(source: str, request: Request) -> pd.DataFrame:
    return tidy_typed_table(datasets.load(source), request)


def _delimited(source: str, request: Request) -> pd.DataFrame:
    if source.lower().endswith(_COMPRESSED):
        from ...storage.unpacking import unpacked

        content = unpacked(Path(source))
    else:
        content = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
    try:
        if request.encoding or not content.isascii():
            # Files that were joined end to end have a byte-order mark before each header.
            content = content.decode(request.encoding or "utf-8").replace("\ufeff", "").encode()
    except UnicodeError:
        content = b"\0"
    if b"\0" in content:
        raise HazregError(
            f"{source} is not text in the encoding {request.encoding or 'UTF-8'}. Name its "
            "encoding, such as --encoding cp1252 or --encoding utf-16, or save it as CSV UTF-8. "
            f"Other kinds of file must end in {', '.join([*_READERS, *_COMPRESSED])}."
        )

    return table_from_text(content, request, source)


def _spreadsheet(source: str, request: Request) -> pd.DataFrame:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    merges = not source.lower().endswith(".ods")
    with CalamineWorkbook.from_path(source) as book:
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        chosen = _asked_for(book.sheet_names, "sheet", source, request) or shown
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=merges) for name in chosen}
        grids = {name: _sheet_cells(sheet, merges, request) for name, sheet in sheets.items()}
    best = _best(grids, "sheet", source, request)
    return table_from_sheet([] if best is None else grids[best], request)


def _asked_for(names: Collection[str], kind: str, source: str, request: Request) -> list[str]:
    """The one of the `names` that --sheet picks, if it is given."""
    if request.sheet is not None and request.sheet not in names:
        raise HazregError(
            f"{source} has no {kind} {request.sheet!r}. {suggestion(request.sheet, names)}"
        )
    return [] if request.sheet is None else [request.sheet]


def _best(
    grids: dict[str, list[list[str]]], kind: str, source: str, request: Request
) -> str | None:
    """The name of the one grid whose header names most of the wanted columns."""
    named = {n: header_score(grid[:HEADER_WITHIN], request)[0] for n, grid in grids.items() if grid}
    best = [name for name in named if named[name] == max(named.values())]
    if len(best) > 1:
        raise HazregError(f"{source} has the {kind}s {listing(best)}. Pick one with --sheet.")
    return best[0] if best else None


def _sheet_cells(sheet: Any, merges: bool, request: Request) -> list[list[str]]:
    rows = sheet.to_python(skip_empty_area=False)
    grid = [[cell_text(cell, request.decimal or ".") for cell in row] for row in rows]
    # A cell that is merged over several rows stands for each of them.
    for (top, column), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        for row in grid[top + 1 : bottom + 1]:
            row[column : column + 1] = grid[top][column : column + 1]
    return grid


def _parquet(source: str, request: Request) -> pd.DataFrame:
    from pyarrow import parquet

    # With a missing value, long identifiers would otherwise become floats, and merge.
    exact = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    table = parquet.read_table(os.path.abspath(source)).to_pandas(types_mapper=exact.get)
    table = table.reset_index() if any(table.index.names) else table
    return tidy_typed_table(table, request, has_nulls=True)


def _rds(source: str, request: Request) -> pd.DataFrame:
    from ...storage.rds import read_rds

    return _from_r(read_rds(Path(source)), source, request)


def _workspace(source: str, request: Request) -> pd.DataFrame:
    from ...storage.rds import read_workspace

    frames = read_workspace(Path(source))
    chosen = _asked_for(frames, "data frame", source, request) or frames
    headers = {name: [list(map(str, frames[name].columns))] for name in chosen}
    best = _best(headers, "data frame", source, request)
    return _from_r(None if best is None else frames[best], source, request)


def _from_r(table: Any, source: str, request: Request) -> pd.DataFrame:
    """With R's own row names."""
    if not isinstance(table, pd.DataFrame):
        raise HazregError(f"{source} does not hold a data frame.")
    return tidy_typed_table(table, request, has_nulls=True).set_axis(table.index)


_COMPRESSED = (".gz", ".zip", ".bz2", ".xz", ".zst")
_TEXT: tuple[Reader, tuple[str, ...]] = (_delimited, ("sep", "decimal", "encoding"))
_READERS: dict[str, tuple[Reader, tuple[str, ...]]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), (_spreadsheet, ("sheet", "decimal"))),
    ".parquet": (_parquet, ()),
    ".dta": (statistical.STATA, ("encoding",)),
    ".sas7bdat": (statistical.SAS, ("encoding",)),
    ".xpt": (statistical.SAS_TRANSPORT, ("encoding",)),
    **dict.fromkeys((".sav", ".zsav"), (statistical.SPSS, ("encoding",))),
    ".rds": (_rds, ()),
    **dict.fromkeys((".rdata", ".rda"), (_workspace, ("sheet",))),
}
"""Each reader, with the options that it honours."""

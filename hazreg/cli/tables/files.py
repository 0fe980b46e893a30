"""One reader for each kind of file, chosen by the ending of its name."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from ... import datasets
from ...core.errors import HazregError, listing, suggestion
from .columns import tidy_typed_table
from .delimited import table_from_text
from .grid import HEADER_WITHIN, header_merit, table_from_grid
from .request import Request

Reader = Callable[[str, Request], pd.DataFrame]


def read_table(source: str, request: Request) -> pd.DataFrame:
    """The table in the file `source`, on standard input for "-", or bundled under that name."""
    reader, options = _READERS.get(Path(source).suffix.lower(), _TEXT)
    if source in datasets.names() and not os.path.isfile(source):
        reader, options = _bundled, ()
    elif source != "-" and not os.path.exists(source):
        bundled = listing(datasets.names())
        raise HazregError(f"There is no file {source!r}. The bundled tables are {bundled}.")
    for name in ("sep", "decimal", "encoding", "sheet"):
        if getattr(request, name) is not None and name not in options:
            raise HazregError(f"--{name} does not apply to a table such as {source}.")
    try:
        table = reader(source, request)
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
    content = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
    try:
        content = content.decode(request.encoding or "utf-8").removeprefix("\ufeff").encode()
    except UnicodeError:
        content = b"\0"
    if b"\0" in content:
        raise HazregError(
            f"{source} is not text in the encoding {request.encoding or 'UTF-8'}. Name its "
            "encoding, such as --encoding cp1252 or --encoding utf-16, or save it as CSV UTF-8. "
            f"Other kinds of file must end in {', '.join(_READERS)}."
        )

    return table_from_text(content, request, source)


def _spreadsheet(source: str, request: Request) -> pd.DataFrame:
    from python_calamine import CalamineWorkbook

    merges = not source.lower().endswith(".ods")
    with CalamineWorkbook.from_path(source) as book:
        names = book.sheet_names
        if request.sheet is not None and request.sheet not in names:
            raise HazregError(
                f"{source} has no sheet {request.sheet!r}. {suggestion(request.sheet, names)}"
            )
        chosen = names if request.sheet is None else [request.sheet]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=merges) for name in chosen}
        grids = {name: _sheet_cells(sheet, merges, request) for name, sheet in sheets.items()}
    merits = {name: header_merit(grid[:HEADER_WITHIN], request) for name, grid in grids.items()}
    best = [name for name in grids if merits[name][0] == max(merits.values())[0] and grids[name]]
    if len(best) > 1:
        raise HazregError(f"{source} has the sheets {listing(best)}. Pick one with --sheet.")
    return table_from_grid(grids[best[0]] if best else [], request, None)


def _sheet_cells(sheet: Any, merges: bool, request: Request) -> list[list[str]]:
    rows = sheet.to_python(skip_empty_area=False)
    grid = [[_cell_text(cell, request.decimal or ".") for cell in row] for row in rows]
    # A cell that is merged over several rows stands for each of them.
    for (top, column), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        for row in grid[top + 1 : bottom + 1]:
            row[column : column + 1] = grid[top][column : column + 1]
    return grid


def _cell_text(cell: object, mark: str = ".") -> str:
    return str(cell).removesuffix(".0").replace(".", mark) if isinstance(cell, float) else str(cell)


def _parquet(source: str, request: Request) -> pd.DataFrame:
    table = pd.read_parquet(os.path.abspath(source))
    table = table.reset_index() if any(table.index.names) else table
    return tidy_typed_table(table, request, has_nulls=True)


def _statistical(function: str) -> Reader:
    def read(source: str, request: Request) -> pd.DataFrame:
        import pyreadstat

        table, about = getattr(pyreadstat, function)(source, encoding=request.encoding)
        for name, labels in about.variable_value_labels.items():
            table[name] = _labelled(table[name], labels, request)
        return tidy_typed_table(table, request)

    return read


def _labelled(codes: pd.Series, labels: dict[Any, str], request: Request) -> pd.Series:
    """Numbers that all have labels are a factor, in the order of the numbers."""
    used = sorted(code for code in codes.dropna().unique() if _cell_text(code) not in request.na)
    if not used or not all(code in labels for code in used):
        return codes
    levels = list(dict.fromkeys(labels[code] for code in used))
    return codes.map({code: labels[code] for code in used}).astype(pd.CategoricalDtype(levels))


def _rds(source: str, request: Request) -> pd.DataFrame:
    from ...storage.rds import read_rds

    table = read_rds(Path(source))
    if not isinstance(table, pd.DataFrame):
        raise HazregError(f"{source} does not hold a data frame.")
    return tidy_typed_table(table, request, has_nulls=True).set_axis(
        table.index
    )  # R's own row names.


_TEXT: tuple[Reader, tuple[str, ...]] = (_delimited, ("sep", "decimal", "encoding"))
_READERS: dict[str, tuple[Reader, tuple[str, ...]]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), (_spreadsheet, ("sheet", "decimal"))),
    ".parquet": (_parquet, ()),
    ".dta": (_statistical("read_dta"), ("encoding",)),
    ".sas7bdat": (_statistical("read_sas7bdat"), ("encoding",)),
    ".xpt": (_statistical("read_xport"), ("encoding",)),
    ".rds": (_rds, ()),
}
"""Each reader, with the options that it honours."""

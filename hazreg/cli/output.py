"""Predictions as CSV on standard output, at full precision and safe to open in a spreadsheet."""

import io
import sys
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..report import escape


def write_csv(table: pd.DataFrame) -> None:
    columns = [_as_text(column) for _, column in table.items()]
    labels = (
        cells for cells, dtype in zip(columns, table.dtypes, strict=True) if dtype.kind not in "iuf"
    )
    quoted = any(pc.any(pc.match_substring_regex(cells, '[,"\r\n]')).as_py() for cells in labels)
    options = pyarrow.csv.WriteOptions(
        include_header=False, quoting_style="needed" if quoted else "none"
    )
    sys.stdout.write(escape.csv_text([table.columns]))
    for batch in pa.table(columns, list(table.columns)).to_batches(2**16):
        pyarrow.csv.write_csv(batch, lines := io.BytesIO(), options)
        sys.stdout.write(lines.getvalue().decode())


def _as_text(column: pd.Series) -> Any:
    """Numbers get the fewest digits that read back exactly."""
    if column.dtype.kind in "iuf":
        cells = pa.array(column).cast(pa.string())
    else:
        labels = column.astype(object).map(_as_label, na_action="ignore")
        cells = pa.array(labels.astype(object), pa.string(), from_pandas=True)
    return cells.fill_null("NA")


def _as_label(cell: object) -> str:
    return escape.spreadsheet(str(cell))


def spelt_out(identifiers: pd.Series) -> pd.Series:
    """Stata holds long patient numbers as floats, which must not get an exponent."""
    if identifiers.dtype.kind == "f":
        return identifiers.map(partial(np.format_float_positional, trim="-"), na_action="ignore")
    if identifiers.dtype.kind == "M":
        return identifiers.astype(str).mask(identifiers.isna())
    return identifiers

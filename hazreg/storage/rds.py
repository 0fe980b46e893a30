"""Read R's .rds files without R."""

import bz2
import gzip
import io
import lzma
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import HazregError

MAX_BYTES = 2 * 2**30


def read_rds(path: Path) -> Any:
    """The object in an .rds file: a data frame as a DataFrame, and a named list as a dict."""
    import rdata

    classes: dict[Any, Any] = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "Date": lambda days, _: pd.to_datetime(np.ma.filled(1.0 * days, np.nan), unit="D"),
        "POSIXct": lambda ticks, _: pd.to_datetime(np.ma.filled(1.0 * ticks, np.nan), unit="s"),
        "factor": partial(_factor, ordered=False),
        "ordered": partial(_factor, ordered=True),
        "data.frame": _data_frame,
        "integer64": lambda bits, _: np.where(
            bits.view(np.int64) == np.iinfo(np.int64).min, np.nan, bits.view(np.int64)
        ),
    }
    try:
        with warnings.catch_warnings(), np.errstate(invalid="ignore"):  # NA is a signalling NaN.
            # Of a class that rdata does not know, such as a tibble's, the contents are enough.
            warnings.filterwarnings("ignore", "Missing constructor|Unknown file type|Wrong ext")
            return rdata.read_rds(_unpacked(path), constructor_dict=classes)
    except HazregError:
        raise
    except Exception as error:
        raise HazregError(
            f"{path} is damaged, or was not written by R's saveRDS(): "
            f"{str(error).rstrip('.') or type(error).__name__:.200}."
        ) from error


def _factor(codes: Any, attributes: Any, ordered: bool) -> pd.Categorical:
    """A level that is NA, as addNA() makes, is a category like any other."""
    levels = ["NA" if level is None else str(level) for level in attributes["levels"]]
    return pd.Categorical.from_codes(np.ma.filled(codes, 0) - 1, levels, ordered)


def _data_frame(columns: Any, attributes: Any) -> pd.DataFrame:
    """Without columns that are matrices or lists, such as a Surv, which no formula here can use."""
    from rdata.conversion import dataframe_constructor

    if isinstance(columns, dict):
        columns = {name: part for name, part in columns.items() if getattr(part, "ndim", 0) == 1}
    return dataframe_constructor(columns, attributes)


def _unpacked(path: Path) -> Any:
    """rdata would unpack a file of any size, so that is done here, up to a limit."""
    openers: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open, b"\xfd7": lzma.open}
    with open(path, "rb") as file:
        opener = openers.get(file.read(2), open)
    content = io.BytesIO()
    with opener(path, "rb") as file:
        while content.write(file.read(2**24)):
            if content.tell() > MAX_BYTES:
                raise HazregError(f"{path} unpacks to more than the limit of {MAX_BYTES:,} bytes.")
    content.seek(0)
    if content.read(2) not in (b"X\n", b"A\n", b"A\r"):
        raise ValueError("it does not begin as such a file does")
    content.seek(0)
    return content

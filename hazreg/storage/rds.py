"""Read R's .rds and .RData files without R."""

import bisect
import re
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from zoneinfo import available_timezones

import numpy as np
import pandas as pd

from ..core.errors import HazregError
from .unpacking import unpacked

Convert = Callable[[Any], Any]

_MOST_RAW_VECTORS = 20
_LATEST_SECOND = 9e12


def read_rds(path: Path) -> Any:
    """The object in an .rds file: a data frame as a DataFrame, and a named list as a dict."""
    return _read(path, rb"[XA][\r\n]", "saveRDS", lambda whole, convert: convert(whole))


def read_workspace(path: Path) -> dict[str, pd.DataFrame]:
    """The data frames in an .RData file, by name."""
    return _read(path, rb"RD[XA][23][\r\n]", "save", _data_frames)


def _data_frames(workspace: Any, convert: Convert) -> dict[str, pd.DataFrame]:
    """Only these are converted, since rdata fails on some functions and fitted models."""

    def named(pairs: Any) -> dict[str, Any]:
        found = {}
        while pairs is not None and pairs.tag is not None:
            found[str(convert(pairs.tag))], pairs = pairs.value
        return found

    return {
        name: convert(item)
        for name, item in named(workspace).items()
        if (kind := named(item.attributes).get("class")) and "data.frame" in convert(kind)
    }


def _read(path: Path, beginning: bytes, writer: str, extract: Callable[[Any, Convert], Any]) -> Any:
    import rdata

    classes: dict[Any, Any] = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "Date": lambda days, _: _moments(86_400.0 * days, {}),
        "POSIXct": _moments,
        "factor": partial(_factor, ordered=False),
        "ordered": partial(_factor, ordered=True),
        "haven_labelled_spss": _without_missing_codes,
        "data.frame": _data_frame,
        "integer64": _long_integers,
    }
    try:
        content = unpacked(path)
        if not re.match(beginning, content):
            raise ValueError("it does not begin as such a file does")
        with warnings.catch_warnings(), np.errstate(invalid="ignore"):  # NA is a signalling NaN.
            # Of a class that rdata does not know, such as a tibble's, the contents are enough.
            warnings.filterwarnings("ignore", "Missing constructor|Unknown file type|Wrong ext")
            parsed = _parse(content, path)
            converter = rdata.conversion.SimpleConverter(
                classes, default_encoding=parsed.extra.encoding
            )
            return extract(parsed.object, converter.convert)
    except HazregError:
        raise
    except Exception as error:
        raise HazregError(
            f"{path} is damaged, or was not written by R's {writer}(): "
            f"{str(error).rstrip('.') or type(error).__name__:.200}."
        ) from error


def _parse(content: bytes, path: Path) -> Any:
    """rdata cannot read a raw vector, but can read a string of bytes, which is stored alike.

    So each raw vector is marked as such a string. Its mark is where the shortest beginning of the
    file that rdata refuses for this reason ends.
    """
    from rdata.parser import DEFAULT_ALTREP_MAP, parse_data

    compact_forms = {**DEFAULT_ALTREP_MAP, b"deferred_string": _numbers_as_text}

    def meets_raw(end: int) -> bool:
        try:
            parse_data(content[:end], altrep_constructor_dict=compact_forms)
        except Exception as error:
            return _is_about_raw(error)
        return False

    for _ in range(_MOST_RAW_VECTORS + 1):
        try:
            return parse_data(content, altrep_constructor_dict=compact_forms)
        except NotImplementedError as error:
            if not _is_about_raw(error):
                raise
        ends = [mark.end() for mark in re.finditer(rb"\x00\x00[\x00-\x03]\x18", content)]
        end = ends[bisect.bisect_left(ends, True, key=meets_raw)]
        content = content[: end - 2] + bytes([content[end - 2] | 0x20, 9]) + content[end:]
    raise HazregError(
        f"{path} holds more than {_MOST_RAW_VECTORS} raw vectors. Save it in R without them."
    )


def _is_about_raw(error: Exception) -> bool:
    return isinstance(error, NotImplementedError) and "RAW" in str(error)


def _numbers_as_text(state: Any) -> Any:
    """R stores as.character() of numbers as those numbers, and rdata would spell NA as "nan"."""
    from rdata.parser import DEFAULT_ALTREP_MAP

    numbers = state.value[0]
    absent = np.ma.filled(np.isnan(numbers.value), True)
    numbers.value = np.where(absent, 0, numbers.value)
    info, texts = DEFAULT_ALTREP_MAP[b"deferred_string"](state)
    for position in np.flatnonzero(absent):
        texts[position].value = None
    return info, texts


def _moments(seconds: Any, attributes: Any) -> pd.DatetimeIndex:
    """An infinite date, such as the min() of no dates, is missing."""
    seconds = np.ma.filled(1.0 * seconds, np.nan)
    ticks = np.where(np.abs(seconds) < _LATEST_SECOND, np.round(seconds * 1e6), np.nan)
    moments = pd.DatetimeIndex(ticks.astype("datetime64[us]"))
    zone = str(attributes.get("tzone", [""])[0])
    return moments.tz_localize("UTC").tz_convert(zone) if zone in available_timezones() else moments


def _factor(codes: Any, attributes: Any, ordered: bool) -> pd.Categorical:
    """A level that is NA, as addNA() makes, is a category like any other."""
    levels = ["NA" if level is None else str(level) for level in attributes["levels"]]
    return pd.Categorical.from_codes(np.ma.filled(codes, 0) - 1, levels, ordered)


def _long_integers(bits: Any, attributes: Any) -> Any:
    """bit64 keeps each in the bits of a double. As floats, long identifiers would merge."""
    numbers = np.asarray(bits, np.float64).view(np.int64)
    return pd.arrays.IntegerArray(numbers, numbers == np.iinfo(np.int64).min)


def _without_missing_codes(values: Any, attributes: Any) -> Any:
    """A column that haven read from SPSS keeps the codes that mean missing, and lists them."""
    column = pd.Series(values)
    absent = column.isin(attributes.get("na_values", ()))
    if "na_range" in attributes:
        absent |= column.between(*attributes["na_range"])
    return column.mask(absent).array


def _data_frame(columns: Any, attributes: Any) -> pd.DataFrame:
    """Without columns that are matrices, lists or raw bytes, which no formula here can use."""
    from rdata.conversion import dataframe_constructor

    if isinstance(columns, dict):
        columns = {name: part for name, part in columns.items() if getattr(part, "ndim", 0) == 1}
    return dataframe_constructor(columns, attributes)

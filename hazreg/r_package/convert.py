"""Plain data to and from R. The other half is R/hazreg/R/convert.R.

reticulate's own conversion turns an integer NA into a number and a logical NA into False, and does
not know every pandas type. So only float arrays, text and lists cross, in dicts with a ``kind``.
"""

import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd

from ..core.arrays import FloatArray
from ..core.errors import HazregError

Packed = dict[str, Any]


@dataclass(frozen=True)
class Matrix:
    """Numbers that arrive in R as a matrix with dimnames, at a tenth of a data frame's cost."""

    values: FloatArray
    rows: Sequence[str]
    columns: Sequence[str]

    @classmethod
    def of(cls, rows: Sequence[str], columns: Mapping[str, FloatArray]) -> Self:
        return cls(np.column_stack(list(columns.values())), rows, list(columns))


@runtime_checkable
class _Fit(Protocol):
    """A fitted model, or a test such as the log-rank."""

    model_name: str

    def summary(self) -> Any: ...


@runtime_checkable
class _NamedTuple(Protocol):
    def _asdict(self) -> dict[str, Any]: ...


@dataclass(frozen=True, repr=False)
class _Unreadable:
    """Fills a column such as a matrix, which is an error only if a formula uses it."""

    r_class: str

    def __repr__(self) -> str:
        return f"an R {self.r_class}"


@dataclass(frozen=True, repr=False)
class _RFunction:
    """A function of the user's. R can run it only on its own thread."""

    run: Callable[[Packed], Packed]

    def __call__(self, *arguments: Any) -> Any:
        if threading.current_thread() is not threading.main_thread():
            self.__reduce__()
        answer = self.run({"kind": "list", "items": [pack(each) for each in arguments]})
        if "error" in answer:
            raise HazregError(f"In your R function: {answer['error']}")
        return unpack(answer["value"])

    def __reduce__(self) -> NoReturn:
        raise HazregError("An R function cannot run in parallel. Pass n_jobs = 1.")

    def __deepcopy__(self, _: Any) -> Self:
        return self

    def __repr__(self) -> str:
        return "an R function"


def unpack(packed: Packed) -> Any:
    """An argument from R, where a whole number is an int and a vector of one is a scalar."""
    match packed["kind"]:
        case "null":
            return None
        case "object":
            return packed["object"].value
        case "scalar":
            return _scalar(packed["value"])
        case "function":
            return _RFunction(packed["run"])
        case "frame":
            return _unpack_frame(packed)
        case "column":
            return _unpack_column(packed["column"])
        case "list":
            items = [unpack(item) for item in packed["items"]]
        case _:
            items = [_scalar(item) for item in pd.Series(_unpack_column(packed["column"])).tolist()]
            return items[0] if len(items) == 1 else items
    return dict(zip(packed["names"], items, strict=True)) if packed["names"] else items


def _scalar(item: Any) -> Any:
    if pd.isna(item):
        return np.nan
    return (
        int(item) if isinstance(item, float) and item.is_integer() and abs(item) < 2**53 else item
    )


def _unpack_frame(packed: Packed) -> pd.DataFrame:
    """Columns of plain numbers come as one matrix, which pandas handles far faster than many."""
    rows = packed["rows"]  # Their number, if they have no names of their own.
    index = pd.RangeIndex(1, rows + 1) if isinstance(rows, int) else pd.Index(_unpack_column(rows))
    is_plain = np.asarray(packed["is_plain"], dtype=bool)
    numbers = _unpack_column(packed["numbers"]).reshape(is_plain.sum(), len(index)).T
    frame = pd.DataFrame(numbers, index, copy=False)
    if packed["others"]:
        others = pd.DataFrame(
            dict(enumerate(map(_unpack_column, packed["others"]))), index, copy=False
        )
        places = np.argsort(np.argsort(~is_plain, kind="stable"))
        frame = pd.concat([frame, others], axis=1, ignore_index=True).take(places, axis=1)
    frame.columns = packed["names"]
    if packed["source"] is not None:
        frame.attrs = packed["source"].value.attrs
    return frame


def _unpack_column(packed: Packed) -> Any:
    values = packed["values"]
    missing = np.isnan(values)
    if has_missing := missing.any():
        values = np.where(missing, np.nan, values)  # R's NA is a signalling NaN.
    match packed["kind"]:
        case "integer" if not has_missing:
            return values.astype(np.int64)
        case "logical":
            return pd.arrays.BooleanArray(values == 1, missing)
        case "factor":
            return pd.Categorical.from_codes(_codes(values), packed["levels"], packed["ordered"])
        case "text":
            return np.array([*packed["levels"], None], dtype=object)[_codes(values)]
        case "date":
            return np.where(np.isinf(values), np.nan, values * 1000).astype("datetime64[ms]")
        case "unreadable":
            return np.full(len(values), _Unreadable(packed["class"]))
    return values


def _codes(from_one: Any) -> Any:
    return np.nan_to_num(from_one).astype(np.int64) - 1


def pack(value: Any) -> Packed:
    """A result for R. What is not data stays in Python, and R holds a reference to it."""
    if value is None:
        return {"kind": "null"}
    if isinstance(value, bool | np.bool_ | str):
        return {"kind": "plain", "value": str(value) if isinstance(value, str) else bool(value)}
    if isinstance(value, int | float):
        return {"kind": "number", "values": float(value)}
    if isinstance(value, Matrix):
        return pack(value.values) | {"dimnames": [list(value.rows), list(value.columns)]}
    if isinstance(value, pd.DataFrame):
        return _pack_frame(value)
    if isinstance(value, pd.Series):
        return _pack_column(value) | {"names": _row_labels(value.index), "source": _source(value)}
    if (figure := figure_of(value)) is not None:
        from matplotlib import pyplot

        pyplot.close(figure)  # It can still be drawn, and now goes when R lets go of it.
        return {"kind": "object", "object": _Reference(value), "class": "hazreg_figure"}
    if isinstance(value, np.ndarray):
        return _pack_column(value.ravel(order="F")) | {"shape": list(value.shape)}
    if np.isscalar(value):
        return _pack_column([value])
    if isinstance(value, _NamedTuple):
        value = value._asdict()
    if isinstance(value, Mapping):
        items = [pack(item) for item in value.values()]
        return {"kind": "list", "items": items, "names": labels_of(value)}
    if isinstance(value, list | tuple):
        if value and all(isinstance(item, str) for item in value):
            return {"kind": "plain", "value": [str(item) for item in value]}
        if all(map(np.isscalar, value)):
            return _pack_column(value)
        return {"kind": "list", "items": [pack(item) for item in value], "source": _source(value)}
    kind = "function" if callable(value) else "object"
    r_class = "hazreg_fit" if isinstance(value, _Fit) else None
    return {"kind": kind, "object": _Reference(value), "class": r_class}


def figure_of(axes: Any) -> Any:
    """The figure of matplotlib's axes, or of an array or list of them. Otherwise None."""
    if isinstance(axes, np.ndarray | list | tuple):
        axes = next(iter(axes.flat if isinstance(axes, np.ndarray) else axes), None)
    module = sys.modules.get("matplotlib.axes")  # Nothing was drawn if it is not loaded.
    return axes.figure if module and isinstance(axes, module.Axes) else None


def _source(value: Any) -> Packed | None:
    """Data of a class of ours, or with `attrs`, also stay in Python, for what else they can do."""
    ours = [vars(each) for each in type(value).__mro__ if each.__module__.startswith("hazreg.")]
    if not ours and not (isinstance(value, pd.DataFrame) and value.attrs):
        return None
    names = {name for each in (*ours, getattr(value, "__dict__", ())) for name in each}
    return {"object": _Reference(value), "members": [n for n in names if not n.startswith("_")]}


@dataclass(frozen=True)
class _Reference:
    """Keeps reticulate from converting what it holds."""

    value: Any


def _pack_frame(frame: pd.DataFrame) -> Packed:
    """Named levels of the index become columns, and an unnamed index the row names."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    table = frame.reset_index(named) if named else frame
    return {
        "kind": "frame",
        "columns": [_pack_column(column) for _, column in table.items()],
        "names": labels_of(table.columns),
        "rows": None if table.index.equals(pd.RangeIndex(len(table))) else _row_labels(table.index),
        "notes": list(frame.attrs.get("notes", ())),
        "source": _source(frame),
    }


def _pack_column(values: Any) -> Packed:
    if isinstance(values, np.ndarray | pd.Series) and values.dtype == np.float64:
        return {"kind": "number", "values": np.asarray(values)}
    column = pd.Series(values)
    if isinstance(column.dtype, pd.CategoricalDtype):
        coded = _coded("factor", column.cat.codes.to_numpy(), column.cat.categories)
        return coded | {"ordered": bool(column.cat.ordered)}
    if column.dtype.kind == "M":
        seconds = (column - pd.Timestamp(0, tz=column.dt.tz)).dt.total_seconds()
        return {"kind": "date", "values": seconds.to_numpy(np.float64)}
    holds = pd.api.types.infer_dtype(column)
    if holds in ("boolean", "integer", "floating", "mixed-integer-float"):
        numbers = column.to_numpy(np.float64, na_value=np.nan)
        return {"kind": "logical" if holds == "boolean" else "number", "values": numbers}
    return _coded("text", *pd.factorize(column))


def _coded(kind: str, codes: Any, levels: Any) -> Packed:
    values = np.where(codes < 0, np.nan, codes + 1.0)
    return {"kind": kind, "values": values, "levels": labels_of(levels)}


def _row_labels(index: pd.Index) -> Any:
    """Whole numbers cross as such, since R spells them only when they are looked at."""
    if index.dtype == np.int64 and len(index) and 0 <= index.min() <= index.max() < 2**31:
        return index.to_numpy(np.float64)
    return labels_of(index)


def labels_of(labels: Any) -> list[str]:
    def text(label: Any) -> str:
        if isinstance(label, tuple):
            return " ".join(filter(None, map(text, label)))
        return f"{label:.15g}" if isinstance(label, float) else str(label)

    return [text(label) for label in labels]

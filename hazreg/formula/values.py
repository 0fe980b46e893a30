"""What an expression evaluates to, and R's conversions between the kinds of value."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..core.arrays import BoolArray, FloatArray, IntArray
from ..core.errors import HazregError, listing
from .syntax import number_text

Kind = Literal["number", "logical", "date", "text", "factor", "matrix", "contrast"]

# The Unicode collation order of ASCII's signs, all of which come before the digits.
_SIGNS = "\t\n _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"
_COLLATION = str.maketrans(_SIGNS, "".join(map(chr, range(len(_SIGNS)))))
_POINT_ZERO = re.compile(r"\.0(?=, |[])]$)")


@dataclass(slots=True, eq=False)
class Value:
    """A column, or a vector written in the formula. Never changed once it is handed on."""

    kind: Kind
    data: NDArray[Any]
    """Numbers of any type, NaN if missing; for text and factors positions in `labels`, or -1.
    Dates are days since 1970. It may be the caller's own memory."""
    per_row: bool = True
    labels: tuple[str, ...] = ()
    """The levels of a factor, the distinct texts in no order, or a matrix's column names."""
    ordered: bool = False
    contrast: str = "treatment"
    level_numbers: tuple[float, ...] = ()
    """What as.numeric() gives for each level, if R would count empty levels that are not held."""
    zone: tzinfo | None = None
    """The time zone of dates, whose `data` are then in UTC."""
    undefined: BoolArray | None = None
    """Rows that are missing through faulty arithmetic, such as log(-1), not through the data."""
    name: str = "a value"
    """The expression that gave it, for messages."""
    stem: str | None = None
    """What starts the names of a matrix's columns, if that is not the expression."""

    @property
    def labelled(self) -> bool:
        return self.kind in ("text", "factor")

    def missing(self) -> BoolArray:
        if self.labelled:
            return self.data < 0
        absent = np.isnan(self.data)
        return absent.any(axis=1) if self.kind == "matrix" else absent

    def numbers(self) -> FloatArray:
        """As floats. Only numbers and logicals will do."""
        if self.kind in ("number", "logical"):
            return self.data.astype(np.float64, copy=False)
        if self.labelled:
            words = [label for label in self.labels if read_number(label) is None]
            cure = f"If these are numbers, write as.numeric(as.character({self.name}))."
            raise HazregError(
                f"{self.name} must be numeric here, but holds the {self.kind} values "
                f"{listing(words or self.labels, 4)}. {'' if words else cure}".strip()
            )
        if self.kind == "date":
            present = self.data[~self.missing()]
            example = f", such as {np.datetime64(int(present[0]), 'D')}" if len(present) else ""
            raise HazregError(
                f"{self.name} holds dates{example}. Subtract another date to get days, "
                f"or write as.numeric({self.name}) for days since 1970."
            )
        raise HazregError(f"{self.name} is a {self.kind}, but one column of numbers is needed.")

    def texts(self) -> list[str]:
        """The label of each element of a vector written in the formula."""
        text = as_text(self)
        if self.per_row or text.missing().any():
            raise HazregError(f"Expected values such as c('a', 'b') without NA, not {self.name}.")
        return [text.labels[code] for code in text.data]

    def vector(self) -> FloatArray:
        """The numbers of a vector written in the formula."""
        if self.per_row or np.isnan(self.numbers()).any():
            raise HazregError(f"Expected numbers such as c(1, 2) without NA, not {self.name}.")
        return self.numbers()

    def scalar(self) -> float:
        if self.per_row or len(self.data) != 1 or not np.isfinite(self.numbers()[0]):
            raise HazregError(f"Expected one finite number, not {self.name}.")
        return float(self.data[0])

    def whole(self, low: int, high: int) -> int:
        number = self.scalar()
        if not number.is_integer() or not low <= number <= high:
            raise HazregError(f"Expected a whole number from {low} to {high}, not {self.name}.")
        return int(number)

    def word(self) -> str:
        if self.per_row or len(self.data) != 1:
            raise HazregError(f"Expected one value, not {self.name}.")
        return self.texts()[0]


def constant(value: bool | float | str | Sequence[float] | FloatArray) -> Value:
    if isinstance(value, str):
        return Value("text", np.zeros(1, dtype=np.int64), False, (value,))
    kind: Kind = "logical" if isinstance(value, bool) else "number"
    return Value(kind, np.array(value, dtype=np.float64, ndmin=1), False)


def flag(value: Value | None, default: bool = False) -> bool:
    return default if value is None else bool(value.scalar())


def matrix(columns: FloatArray, names: Iterable[object] | None = None) -> Value:
    """Columns named 1, 2, ... by default. As in R, a single one is not numbered."""
    if columns.shape[1] == 1:
        return Value("number", columns[:, 0])
    names = range(1, columns.shape[1] + 1) if names is None else names
    return Value("matrix", columns, labels=tuple(map(str, names)))


def read_number(text: str) -> float | None:
    """The finite number that `text` spells, if any."""
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) and "_" not in text else None


def label_of(item: object) -> str:
    """The level that stands for `item`. It is the same for 2 and 2.0, whatever their types."""
    if isinstance(item, bool | np.bool_):
        return "TRUE" if item else "FALSE"
    if isinstance(item, float | np.floating):
        number = float(item)
        whole = number.is_integer() and abs(number) < 2**53
        return str(int(number)) if whole else number_text(number)
    return str(item)


def labelled(kind: Kind, codes: NDArray[Any], labels: Sequence[str], per_row: bool = True) -> Value:
    """Text or a factor, in which labels that repeat are merged."""
    value = Value(kind, codes, per_row, tuple(labels))
    distinct = tuple(dict.fromkeys(labels))
    return value if len(distinct) == len(labels) else with_levels(value, distinct, kind)


def as_text(value: Value) -> Value:
    """Any vector as labels. Those of numbers and logicals come in ascending order."""
    if value.labelled:
        return value
    if value.data.dtype.kind != "i" or value.kind != "number":
        value.numbers()  # It refuses what is not a vector.
    codes, distinct = _sorted_codes(value.data)
    items = distinct.astype(bool) if value.kind == "logical" else distinct
    if items.dtype.kind == "f" and (np.abs(items) < 2**53).all() and not (items % 1).any():
        items = items.astype(np.int64)  # Thousands of codes are then labelled at once.
    labels = map(str if items.dtype.kind == "i" else label_of, items.tolist())
    text = labelled("text", codes, list(labels), value.per_row)
    return replace(text, name=value.name)


def _sorted_codes(data: NDArray[Any]) -> tuple[IntArray, NDArray[Any]]:
    """Each element's place among the distinct values, and those. Small integers need no hashing."""
    if data.dtype.kind == "i" and len(data) and data.min() >= 0 and data.max() < len(data):
        present = np.bincount(data) > 0
        return (present.cumsum() - 1).take(data), np.flatnonzero(present)
    return pd.factorize(data, sort=True)


def as_factor(value: Value) -> Value:
    """A factor stays as it is. Anything else gets its distinct values as levels, in R's order."""
    if value.kind == "text":
        return with_levels(value, sorted(value.labels, key=collation_key))
    return replace(as_text(value), kind="factor")


def collation_key(text: str) -> tuple[str, str, str]:
    """Sorts as R does in English: by letters, then by accents, then lower case first."""
    folded = letters = text.casefold()
    if not text.isascii():
        folded = unicodedata.normalize("NFKD", folded)
        letters = "".join(sign for sign in folded if not unicodedata.combining(sign))
    return letters.translate(_COLLATION), folded, text.swapcase()


def positions_in(value: Value, levels: Sequence[str]) -> IntArray:
    """Where each element of text or a factor is in `levels`; -1 if missing or not there."""
    if value.labels == levels:
        return value.data.astype(np.int64)
    place = {level: position for position, level in enumerate(levels)}
    codes = [place.get(label, -1) for label in value.labels]
    if any(code < 0 and label[:1] in "([" for code, label in zip(codes, value.labels, strict=True)):
        # pandas turns the interval (30, 55] into (30.0, 55.0] when a missing value is beside it.
        place = {_POINT_ZERO.sub("", level): position for level, position in place.items()} | place
        codes = [place.get(s, place.get(_POINT_ZERO.sub("", s), -1)) for s in value.labels]
    return np.array([*codes, -1])[value.data]


def with_levels(value: Value, levels: Sequence[str], kind: Kind = "factor") -> Value:
    codes = positions_in(value, levels)
    return replace(value, kind=kind, data=codes, labels=tuple(levels), level_numbers=())


def drop_unused(factor: Value, counts: FloatArray | None = None) -> Value:
    """Without the levels that no row has. A row whose frequency in `counts` is 0 has none."""
    used = np.zeros(len(factor.labels) + 1, dtype=bool)
    used[factor.data[counts > 0] if counts is not None and factor.per_row else factor.data] = True
    if used[:-1].all() and not factor.level_numbers:
        return factor
    return with_levels(factor, [factor.labels[code] for code in np.flatnonzero(used[:-1])])


def known_positions(value: Value, levels: Sequence[str]) -> IntArray:
    """`positions_in` the `levels` of the training data, which must include every one here."""
    text = as_text(value)
    positions = positions_in(text, levels)
    if (unseen := (positions < 0) & (text.data >= 0)).any():
        new = [text.labels[code] for code in np.unique(text.data[unseen])]
        raise HazregError(
            f"{value.name} has the level{'s' * (len(new) > 1)} {listing(new)}, which the model "
            f"was not fitted to. The known levels are {listing(levels, 20)}."
        )
    return positions


def aligned(*values: Value) -> bool:
    """Check that `values` can be combined element by element. Is the result a column?"""
    per_row = any(value.per_row for value in values)
    lengths = {len(value.data) for value in values if not value.per_row} - {1}
    if len(lengths) > (0 if per_row else 1):
        raise HazregError(
            f"The lengths of {' and '.join(value.name for value in values)} differ. "
            "To test for one of several values, use %in%."
        )
    return per_row

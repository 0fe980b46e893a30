"""Turn text cells into numbers, logicals, dates or labels, and never guess between two readings."""

import re
import unicodedata
from collections.abc import Set
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...core.errors import HazregError
from .numbers import PLAIN, THOUSANDS, all_match, holding, read_numbers, without_thousands
from .request import Request

MISSING = {"", ".", "NA", "na", "N/A", "n/a", "N.A.", "n.a.", "#N/A", "<NA>", r"\N"}
MISSING |= {"NaN", "nan", "NAN", "NaT", "NULL", "null", "Null"}
_PERHAPS_MISSING = re.compile(r"[-?\u2010-\u2015]+|#[A-Z/0]+[!?]")
_PLAIN = re.compile(PLAIN)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?")
_OFFSET = re.compile(r"^.{10}[ T]?[\d:. ]*(.*)")
_OTHER_DATE = re.compile(
    r"(\d{1,4}[-/. ]+(\d{1,2}|[^\W\d]{3,9})[-/., ]+|[^\W\d]{3,9}\.? \d{1,2},? |\d\d[A-Z]{3})"
    r"\d{2,4}([ T]\d.*)?",
    re.IGNORECASE,
)
_FORMATTED_NUMBER = re.compile(r"""[-+(='" ]*[$€£¥]?[-+ ]*\d[\d.,' ]*[%$€£¥)"-]*""")
_NUMBER_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]* ?[^\W\d][^\d]*|[A-Z]{3} [-+]?\d[\d.,]*")
_FEW_LEVELS = 10


def clean(text: str) -> str:
    """Without surrounding or invisible space, and with one spelling of each accent."""
    if text.isascii():
        return text.strip()
    plain = re.sub("[\u200b\ufeff]", "", re.sub("[\u00a0\u2009\u202f]", " ", text))
    return unicodedata.normalize("NFC", plain).replace("\u2212", "-").strip()


def cell_text(cell: object, mark: str = ".") -> str:
    """A cell of a typed file as it would be written, with that decimal `mark`."""
    return str(cell).removesuffix(".0").replace(".", mark) if isinstance(cell, float) else str(cell)


def _normalised(label: str) -> str:
    """What is left of a label without its case, spacing, width of letters and closing stop."""
    folded = unicodedata.normalize("NFKC", label).casefold()
    return re.sub(r"(?<=\D)[\s_]+|[\s_]+(?=\D)", "", folded).rstrip(".,;:")


def cleaned(cells: Any) -> Any:
    """`clean` for a whole Arrow array."""
    if pc.all(pc.string_is_ascii(cells)).as_py():
        return pc.ascii_trim_whitespace(cells)
    distinct = pc.unique(cells).drop_null()
    tidy = pa.array(map(clean, distinct.to_pylist()), pa.string())
    return tidy.take(pc.index_in(cells, distinct))


class Cells:
    """One column of text, as an Arrow array. Python looks only at distinct labels."""

    def __init__(
        self,
        name: str,
        cells: Any,
        rows: NDArray[Any],
        request: Request,
        missing: Set[str] | None = None,
    ) -> None:
        """`missing` is what spells missing, if that is not the usual."""
        self.name, self.cells, self.rows, self.request = name, cells, rows, request
        self.missing = missing or ({"", "NA"} if name in request.text else MISSING)

    @cached_property
    def text(self) -> Any:
        """The cells, cleaned, and null where they are missing."""
        text = cleaned(self.cells)
        return pc.if_else(pc.is_in(text, pa.array([*self.missing, *self.request.na])), None, text)

    @cached_property
    def present(self) -> list[str]:
        """The distinct labels, in the order that they appear."""
        return pc.unique(self.text).drop_null().to_pylist()

    def typed(self, usual_mark: str | None) -> pd.Series:
        """The column as what its cells spell. `usual_mark` is the file's decimal mark, if known."""
        request = self.request
        if self.name in (*request.text, *request.labels) and self.name not in request.copied:
            return self.as_labels()
        if self.name in request.copied or not request.uses(self.name):
            return pd.Series(pd.arrays.ArrowExtensionArray(self.cells), name=self.name)
        numbers = self._numbers(usual_mark)
        if numbers is not None:
            column = _without_codes(pd.Series(numbers, name=self.name, copy=False), request)
            self._refuse_merged_identifiers(column.to_numpy())
            return column
        spelt = {label.upper() for label in self.present}
        if spelt <= {"TRUE", "FALSE"} or spelt == {"T", "F"}:
            truths = [label[0] in "Tt" for label in self.present]
            return self._series(pd.array(truths, dtype="boolean"))
        if all(map(_ISO_DATE.fullmatch, self.present)):
            # One offset from UTC is the column's zone. Several can be held only as UTC.
            mixed = len({_OFFSET.sub(r"\1", label) for label in self.present}) > 1
            dates = pd.to_datetime(self.present, format="ISO8601", utc=mixed, errors="coerce")
            for label, unknown in zip(self.present, dates.isna(), strict=True):
                if unknown:
                    raise self._refusal(label, "which is no date. Correct it")
            return self._series(dates)
        self._refuse_doubtful_labels()
        return self.as_labels()

    def as_labels(self) -> pd.Series:
        """The column as text, or as a factor if the user has said that it is not numbers."""
        text = self._series(np.array(self.present, dtype=object))
        if self.name not in self.request.text:
            return text
        from ...formula.values import collation_key

        return text.astype(pd.CategoricalDtype(sorted(self.present, key=collation_key)))

    def _series(self, distinct: Any) -> pd.Series:
        """The column, from what each label in `present` stands for."""
        codes = pc.index_in(self.text, pa.array(self.present, pa.string())).fill_null(-1)
        values = pd.api.extensions.take(distinct, np.asarray(codes), allow_fill=True)
        return pd.Series(values, name=self.name, dtype=values.dtype)

    def _numbers(self, usual_mark: str | None) -> NDArray[Any] | None:
        stated = self.request.decimal
        as_written = not (stated or self.request.na or usual_mark == ",")
        if as_written and (numbers := read_numbers(self.cells)) is not None:
            return numbers
        mark = stated or self._decimal_mark(usual_mark)
        numbers = read_numbers(self.text, mark)
        if numbers is None and stated:
            return read_numbers(without_thousands(self.text, mark), mark)
        return numbers

    def _refuse_merged_identifiers(self, numbers: NDArray[Any]) -> None:
        """Different labels may be read as one number: 1.1 and 1.10, or any two past 2^53."""
        if numbers.dtype.kind == "f" and (long := np.flatnonzero(numbers >= 2**53)).size:
            spelt = pc.unique(self.text.take(long)).to_pylist()
            if all(map(str.isdecimal, spelt)) and len(spelt) > len(np.unique(numbers[long])):
                raise self._refusal(spelt[0], "which has too many digits for a number")
        if self.name in self.request.groups:
            codes = np.asarray(pc.index_in(self.text, pc.unique(self.text)))
            pairs = (
                pd.DataFrame({"code": codes, "number": numbers}).dropna().drop_duplicates("code")
            )
            if (repeated := pairs["number"].duplicated()).any():
                alike = pairs.index[pairs["number"] == pairs["number"][repeated].iloc[0]]
                first, second = self.text.take(alike[:2].to_numpy()).to_pylist()
                why = f"the same number as {first!r:.60}. If they are one group, spell them alike"
                raise self._refusal(second, why)

    def _decimal_mark(self, usual_mark: str | None) -> str:
        """A mark that is always followed by three digits may as well separate thousands."""
        if usual_mark == ".":
            return "."
        if not all_match(holding(self.text, ","), THOUSANDS["."]):
            return ","
        if (
            usual_mark == ","
            and len(points := holding(self.text, "."))
            and all_match(points, THOUSANDS[","])
        ):
            raise self._number_refusal(points[0].as_py())
        return "."

    def _refuse_doubtful_labels(self) -> None:
        """Each of these would otherwise become a level of a factor, and change the fit."""
        levels = self.present
        for label in filter(_PERHAPS_MISSING.fullmatch, levels):
            if label != "-" or "+" not in levels:
                raise self._refusal(label, f"which may mean missing. If so pass --na='{label}'")
        words = [label for label in levels if not _PLAIN.fullmatch(label)] or levels
        dates = [w for w in words if _OTHER_DATE.fullmatch(w) or _ISO_DATE.fullmatch(w)]
        if 2 * len(dates) > len(levels):
            odd = next(word for word in words if not _ISO_DATE.fullmatch(word))
            raise self._refusal(odd, "among dates. Write them all as 2024-12-31")
        formatted = [word for word in words if _FORMATTED_NUMBER.fullmatch(word)]
        with_unit = list(filter(_NUMBER_WITH_UNIT.fullmatch, words))
        if 2 * len(formatted) > len(words):
            raise self._number_refusal(formatted[0])
        if len(with_unit) > _FEW_LEVELS and 2 * len(with_unit) > len(words):
            raise self._refusal(with_unit[0], "a number with a unit. Remove the units")
        if len(levels) - len(words) >= len(words):
            raise self._refusal(words[0], "among numbers. If it means missing, name it with --na")
        spellings: dict[str, str] = {}
        for label in levels:
            first = spellings.setdefault(_normalised(label), label)
            if first != label:
                raise self._refusal(label, f"but elsewhere {first!r:.60}. Spell them alike")

    def _number_refusal(self, label: str) -> HazregError:
        return self._refusal(
            label,
            "which is not plainly one number. Remove any symbols, and name the decimal mark with "
            "--decimal . or --decimal , so that the other mark separates thousands",
        )

    def _refusal(self, label: str, why: str) -> HazregError:
        row = self.rows[pc.index(self.text, label).as_py()]
        return HazregError(
            f"In row {row}, the column {self.name!r} holds {label!r:.60}, {why}. "
            f"If its values are categories as they stand, pass --text {self.name!r}."
        )


def _without_codes(column: pd.Series, request: Request) -> pd.Series:
    """Numbers or dates, with the codes of --na missing. So -99 also matches -99.0."""
    if request.na and pd.api.types.infer_dtype(column).startswith("date"):
        return column.mask(column.astype(str).str[:10].isin(request.na))
    codes = request.missing_numbers
    return column.mask(column.isin(codes)) if codes else column


def tidy_typed_table(
    table: pd.DataFrame, request: Request, has_nulls: bool = False
) -> pd.DataFrame:
    """A file's own types stand. Text loses stray spaces, and what spells missing is missing.

    If the format `has_nulls` for missing text, a word such as NA is just a word.
    """
    table = table.set_axis(request.respelt([clean(str(name)) for name in table.columns]), axis=1)
    if pd.api.types.is_integer_dtype(table.index):
        table.index = pd.RangeIndex(1, len(table) + 1)
    for position, name in enumerate(table.columns):
        column = table.iloc[:, position].reset_index(drop=True)
        if name in request.copied or not (request.uses(name) or name in request.text):
            continue
        if isinstance(column.dtype, pd.CategoricalDtype):
            gone = [level for level in column.cat.categories if str(level) in ("", *request.na)]
            column = column.cat.remove_categories(gone) if gone else column
        elif pd.api.types.infer_dtype(column) == "string":
            rows, missing = np.arange(len(column)) + 1, {""} if has_nulls else None
            column = Cells(name, pa.array(column), rows, request, missing).as_labels()
        else:
            column = _without_codes(column, request)
            column = column.astype("category") if name in request.text else column
        table.isetitem(position, column.set_axis(table.index))
    return table

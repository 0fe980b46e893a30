"""Turn text cells into numbers, logicals, dates or labels, and never guess between two readings."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import HazregError
from .request import Request

MISSING = {"", ".", "NA", "na", "N/A", "n/a", "N.A.", "n.a.", "#N/A", "<NA>", r"\N"}
MISSING |= {"NaN", "nan", "NAN", "NaT", "NULL", "null", "Null"}
_PERHAPS_MISSING = re.compile(r"[-?\u2010-\u2015]+|#[A-Z/0]+[!?]")
_NUMBER = r"[-+]?(?:(?:\d+{0}?\d*|{0}\d+)(?:[eE][-+]?\d+)?|[iI]nf)"
_GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:{1}\d{{3}})+(?:{0}\d*)?"
_PLAIN = {mark: re.compile(_NUMBER.format(re.escape(mark)), re.ASCII) for mark in ".,"}
_THOUSANDS = {
    ".": re.compile(_GROUPED.format(r"\.", "[, '\u2019]"), re.ASCII),
    ",": re.compile(_GROUPED.format(",", "[. '\u2019]"), re.ASCII),
}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?")
_OTHER_DATE = re.compile(
    r"(\d{1,4}[-/. ]+(\d{1,2}|[^\W\d]{3,9})[-/., ]+|[^\W\d]{3,9}\.? \d{1,2},? |\d\d[A-Z]{3})"
    r"\d{2,4}([ T]\d.*)?",
    re.IGNORECASE,
)
_DRESSED_NUMBER = re.compile(r"""[-+(='" ]*[$€£¥]?[-+ ]*\d[\d.,' ]*[%$€£¥)"-]*""")
_NUMBER_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]* ?[^\W\d][^\d]*|[A-Z]{3} [-+]?\d[\d.,]*")
_FEW_LEVELS = 10


def clean(text: str) -> str:
    """Without surrounding or invisible space, and with one spelling of each accent."""
    if text.isascii():
        return text.strip()
    plain = re.sub("[\u200b\ufeff]", "", re.sub("[\u00a0\u2009\u202f]", " ", text))
    return unicodedata.normalize("NFC", plain).replace("\u2212", "-").strip()


def _skeleton(label: str) -> str:
    """What is left of a label without its case, spacing, width of letters and closing stop."""
    folded = unicodedata.normalize("NFKC", label).casefold()
    return re.sub(r"(?<=\D)[\s_]+|[\s_]+(?=\D)", "", folded).rstrip(".,;:")


class Cells:
    """One column of text. Each distinct cell is looked at once."""

    def __init__(self, name: str, cells: Any, rows: NDArray[Any], request: Request) -> None:
        self.name, self.cells, self.rows, self.request = name, cells, rows, request
        self.codes, distinct = pd.factorize(cells)
        missing = {"", "NA"} if name in request.text else MISSING
        missing = {*missing, *request.na}
        self.labels = [None if label in missing else label for label in map(clean, distinct)]
        self.present = [label for label in self.labels if label is not None]

    def typed(self, separator: str | None) -> pd.Series:
        """The column as what its cells spell. A spreadsheet has no `separator`."""
        if self.name in self.request.copied:
            return pd.Series(self.cells, name=self.name)
        known = (*self.request.text, *self.request.labels)
        if self.name in known or not self.request.uses(self.name):
            return self.as_labels()
        numbers = self._numbers(separator)
        if numbers is not None:
            return self._series(numbers)
        spelt = {label.upper() for label in self.present}
        if spelt <= {"TRUE", "FALSE"} or spelt == {"T", "F"}:
            truths = [label and label[0] in "Tt" for label in self.labels]
            return self._series(pd.array(truths, dtype="boolean"))
        if all(map(_ISO_DATE.fullmatch, self.present)):
            dates = pd.to_datetime(self.labels, format="ISO8601", utc=True, errors="coerce")
            for label, unknown in zip(self.labels, dates.isna(), strict=True):
                if label and unknown:
                    raise self._refusal(label, "which is no date. Correct it")
            return self._series(dates)
        self._refuse_doubtful_labels()
        return self.as_labels()

    def as_labels(self) -> pd.Series:
        """The column as text, or as a factor if the user has said that it is not numbers."""
        text = self._series(np.array(self.labels, dtype=object))
        if self.name not in self.request.text:
            return text
        from ...formula.values import collation_key

        return text.astype(pd.CategoricalDtype(sorted(set(self.present), key=collation_key)))

    def _series(self, distinct: Any) -> pd.Series:
        values = pd.api.extensions.take(distinct, self.codes, allow_fill=True)
        return pd.Series(values, name=self.name, dtype=values.dtype)

    def _numbers(self, separator: str | None) -> NDArray[Any] | None:
        mark = self.request.decimal or self._decimal_mark(separator)
        labels = self.labels
        if not all(map(_PLAIN[mark].fullmatch, self.present)):
            grouped = _THOUSANDS[mark].fullmatch
            readable = all(_PLAIN[mark].fullmatch(each) or grouped(each) for each in self.present)
            if not (self.request.decimal and readable):
                return None
            bare = re.compile(rf"[^-+\d{mark}]")
            labels = [bare.sub("", each) if each and grouped(each) else each for each in labels]
        if all(label and label.isdecimal() and len(label) < 19 for label in labels):
            return np.array(labels, dtype=np.int64)  # Floats would merge long identifiers.
        return np.array([float(each.replace(",", ".")) if each else np.nan for each in labels])

    def _decimal_mark(self, separator: str | None) -> str:
        """A mark that is always followed by three digits may as well separate thousands."""
        if separator in (",", None):
            return "."
        commas = [label for label in self.present if "," in label]
        if commas and not all(map(_THOUSANDS["."].fullmatch, commas)):
            return ","
        points = [label for label in self.present if "." in label]
        if separator == ";" and points and all(map(_THOUSANDS[","].fullmatch, points)):
            raise self._number_refusal(points[0])
        return "."

    def _refuse_doubtful_labels(self) -> None:
        """Each of these would otherwise become a level of a factor, and change the fit."""
        levels = list(dict.fromkeys(self.present))
        for label in filter(_PERHAPS_MISSING.fullmatch, levels):
            if label != "-" or "+" not in levels:
                raise self._refusal(label, f"which may mean missing. If so pass --na='{label}'")
        words = [label for label in levels if not _PLAIN["."].fullmatch(label)] or levels
        dates = [w for w in words if _OTHER_DATE.fullmatch(w) or _ISO_DATE.fullmatch(w)]
        if 2 * len(dates) > len(levels):
            odd = next(word for word in words if not _ISO_DATE.fullmatch(word))
            raise self._refusal(odd, "among dates. Write them all as 2024-12-31")
        dressed = [word for word in words if _DRESSED_NUMBER.fullmatch(word)]
        with_unit = list(filter(_NUMBER_WITH_UNIT.fullmatch, words))
        if 2 * len(dressed) > len(words):
            raise self._number_refusal(dressed[0])
        if len(with_unit) > _FEW_LEVELS and 2 * len(with_unit) > len(words):
            raise self._refusal(with_unit[0], "a number with a unit. Remove the units")
        if len(levels) - len(words) >= len(words):
            raise self._refusal(words[0], "among numbers. If it means missing, name it with --na")
        spellings: dict[str, str] = {}
        for label in levels:
            first = spellings.setdefault(_skeleton(label), label)
            if first != label:
                raise self._refusal(label, f"but elsewhere {first!r:.60}. Spell them alike")

    def _number_refusal(self, label: str) -> HazregError:
        return self._refusal(
            label,
            "which is not plainly one number. Remove any symbols, and name the decimal mark with "
            "--decimal . or --decimal , so that the other mark separates thousands",
        )

    def _refusal(self, label: str, why: str) -> HazregError:
        row = self.rows[np.argmax(self.codes == self.labels.index(label))]
        return HazregError(
            f"In row {row}, the column {self.name!r} holds {label!r:.60}, {why}. "
            f"If its values are categories as they stand, pass --text {self.name!r}."
        )


def tidy_typed_table(table: pd.DataFrame, request: Request) -> pd.DataFrame:
    """A file's own types stand. Text loses stray spaces, and what spells missing is missing."""
    table = table.rename(columns=lambda name: clean(str(name)))
    if pd.api.types.is_integer_dtype(table.index):
        table.index = pd.RangeIndex(1, len(table) + 1)
    codes = pd.to_numeric(pd.Series(request.na, dtype=object), errors="coerce").dropna().tolist()
    for position, name in enumerate(table.columns):
        column = table.iloc[:, position].reset_index(drop=True)
        if name in request.copied or not (request.uses(name) or name in request.text):
            continue
        if isinstance(column.dtype, pd.CategoricalDtype):
            gone = [level for level in column.cat.categories if str(level) in ("", *request.na)]
            column = column.cat.remove_categories(gone) if gone else column
        elif pd.api.types.infer_dtype(column) == "string":
            column = Cells(name, column, np.arange(len(column)) + 1, request).as_labels()
        else:
            column = column.mask(column.isin(codes)) if codes else column
            column = column.astype("category") if name in request.text else column
        table.isetitem(position, column.set_axis(table.index))
    return table

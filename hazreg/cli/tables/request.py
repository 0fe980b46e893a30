"""What a command knows about the file that it is about to read."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

_WORD = re.compile(r"[\w.]+")
_VARIABLE = re.compile(r"""`([^`]*)`|"[^"]*"|'[^']*'|([\w.]++)(?!\s*(?:\(|=[^=]))|[\w.]+""")
"""Captures a name, but not text, a function or a keyword."""
_CODE = re.compile(r"[-+]?(0|[1-9][0-9]*)(\.[0-9]*)?")
"""A number. One with leading zeros, such as 00, is meant as text."""
_CONSTANTS = {"T", "F", "TRUE", "FALSE", "True", "False", "NA", "NULL", "Inf", "NaN", "pi"}


@dataclass(frozen=True)
class Request:
    """The columns that a command needs, and the user's options for reading."""

    expressions: tuple[str, ...] = ()
    """The formula, and whatever else names columns."""
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    na: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    copied: tuple[str, ...] = ()
    """Columns that are only passed on, and so stay as they were written."""
    labels: tuple[str, ...] = ()
    """Columns that a saved model knows as categories, even if these rows look like numbers."""
    groups: tuple[str, ...] = ()
    """Columns of subjects, clusters or strata, in which 1.1 and 1.10 may be different groups."""
    keep_empty_rows: bool = False
    """Whether a row of empty cells between others is a subject, so that rows stay in step."""

    def mentions(self, name: str) -> bool:
        """Whether `name` stands as a whole word in one of the expressions."""
        if _WORD.fullmatch(name):
            return name in self._words
        holders = [each for each in self.expressions if name and name in each]
        return any(re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", each) for each in holders)

    def uses(self, name: str) -> bool:
        """Whether the command may read the column `name`, be it through a formula's dot."""
        return self.mentions(name) or self.mentions(".")

    def respelt(self, header: Sequence[str]) -> list[str]:
        """The `header`, in the command's own letter case where only one column can be meant."""
        folded = Counter(name.casefold() for name in header)
        return [
            self._by_folded_name.get(name.casefold(), name)
            if folded[name.casefold()] == 1 and not self.mentions(name)
            else name
            for name in header
        ]

    @cached_property
    def missing_numbers(self) -> list[float]:
        """The numbers among `na`. A file in single precision holds 99.9 only approximately."""
        comma = {",": ",", ".": "(?!)", None: r",(?!\d{3}$)"}[self.decimal]  # 9,999 is ambiguous.
        spelt = (re.sub(comma, ".", code) for code in self.na)
        numbers = [float(code) for code in spelt if _CODE.fullmatch(code)]
        return numbers + [float(np.float32(number)) for number in numbers if number % 1 > 0]

    @cached_property
    def _by_folded_name(self) -> dict[str, str]:
        found = (_VARIABLE.findall(each) for each in self.expressions)
        names = {quoted or bare for matches in found for quoted, bare in matches} - _CONSTANTS
        grouped: dict[str, list[str]] = {}
        for name in {*names, *(set(self.expressions) - _CONSTANTS), *self.text} - {""}:
            grouped.setdefault(name.casefold(), []).append(name)
        return {key: names[0] for key, names in grouped.items() if len(names) == 1}

    @cached_property
    def _words(self) -> set[str]:
        return set(_WORD.findall(" ".join(self.expressions)))

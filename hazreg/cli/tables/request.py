"""What a command knows about the file that it is about to read."""

import re
from dataclasses import dataclass
from functools import cached_property

_WORD = re.compile(r"[\w.]+")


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

    @cached_property
    def _words(self) -> set[str]:
        return set(_WORD.findall(" ".join(self.expressions)))

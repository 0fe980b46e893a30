"""`hare`'s keywords as the smooth method reads them, in terms of the formula's terms."""

from dataclasses import dataclass
from typing import Any, Self

from ....core.errors import HazregError, listing
from ....formula import Design
from ..keywords import read_restrictions
from ..names import Vocabulary
from ..terms import LINEAR, TIME

Name = str | None
"""A term's label, or None for time."""
Pair = frozenset[Name]

_STEPWISE_ONLY = {
    "preset": None,
    "penalty": None,
    "maxdim": None,
    "basis": None,
    "min_events": None,
    "degree": 1,
    "bag": 0,
}


@dataclass(frozen=True)
class Settings:
    keywords: dict[str, Any]
    """As plain data, from which a refit can read them again."""
    linear: frozenset[Name]
    include: frozenset[Pair] | None
    exclude: frozenset[Pair]
    keep: frozenset[Name]
    kept_pairs: frozenset[Pair]

    @classmethod
    def read(cls, given: dict[str, Any], design: Design) -> Self:
        idle = [
            name
            for name, default in _STEPWISE_ONLY.items()
            if given[name] is not None and (default is None or given[name] != default)
        ]
        if idle:
            raise HazregError(
                f'{listing(idle)} can only go with method="stepwise". The smooth method selects no '
                "terms, and estimates its own penalties."
            )
        plain: dict[str, Any] = {"method": "smooth", **read_restrictions(given)}
        reader = _Reader(design)
        linear = set[Name](design.terms if plain["linear"] is True else ())
        if isinstance(plain["linear"], list):
            linear = {label for name in plain["linear"] for label in reader.labels(name, "linear")}
        kept = {term for text in plain["keep"] or () for term in reader.kept(text)}
        settings = cls(
            plain,
            frozenset(linear),
            None if plain["include"] is None else reader.pairs(plain["include"], "include"),
            reader.pairs(plain["exclude"] or [], "exclude"),
            frozenset(label for term in kept for label in term),
            frozenset(term for term in kept if len(term) == 2),
        )
        settings._check_consistent()
        return settings

    @property
    def paired(self) -> set[Name]:
        """The terms whose products were asked for by name."""
        return set().union(*self.kept_pairs, *(self.include or ()))

    def may_interact(self, first: Name, second: Name) -> bool:
        pair = frozenset([first, second])
        steady = self.keywords["prophaz"] or None in self.linear
        if self.keywords["additive"] or (steady and None in pair) or pair in self.exclude:
            return False
        return self.include is None or pair in self.include

    def _check_consistent(self) -> None:
        for option, pairs in (("include", self.include or ()), ("keep", self.kept_pairs)):
            for pair in pairs:
                if not self.may_interact(*pair):
                    first, second = sorted(label or "time" for label in pair)
                    raise HazregError(
                        f"{option} asks for a product of {first!r} and {second!r}, which "
                        "additive, prophaz, linear, include or exclude forbids."
                    )


class _Reader:
    """A name that stands for one of a term's columns stands for the whole term."""

    def __init__(self, design: Design) -> None:
        self._words = Vocabulary(design)
        self._labels: dict[int, Name] = {TIME: None}
        self._labels |= {column: label for label, own in design.terms.items() for column in own}

    def labels(self, name: object, option: str) -> set[Name]:
        return {self._labels[column] for column in self._words.columns(name, option)}

    def pairs(self, pairs: list[list[str]], option: str) -> frozenset[Pair]:
        return frozenset(
            frozenset([a, b])
            for first, second in pairs
            for a in self.labels(first, option)
            for b in self.labels(second, option)
            if a != b
        )

    def kept(self, text: object) -> set[Pair]:
        """The terms, and pairs of them, that an entry of `keep` names."""
        terms = self._words.parse(text, "keep")
        if any(knot != LINEAR for term in terms for _, knot in term):
            raise HazregError(
                f"keep names {text!r}, but the smooth method has no knots to keep. Name the "
                "variable, or a product such as 'rx:time'."
            )
        return {frozenset(self._labels[column] for column, _ in term) for term in terms}

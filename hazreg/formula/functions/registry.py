"""How a function of the formula language is declared, is called and remembers what it learns."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ...core.arrays import BoolArray, FloatArray
from ...core.errors import HazregError, suggestion
from ..values import Value
from .observations import Observations

Learnt = dict[str, dict[str, Any]]
"""For each expression that depends on a whole column, by its text: numbers, labels and tuples."""

Function = Callable[..., Value]
Declared = TypeVar("Declared", bound=Function)
Argument = TypeVar("Argument")

FUNCTIONS: dict[str, Function] = {}


@dataclass(slots=True)
class Site:
    """One call in a formula. A function receives it before its arguments."""

    text: str
    training: bool
    learnt: Learnt
    counts: FloatArray | None = None
    """In training with frequency weights, how many rows each row stands for."""
    keywords: tuple[str, ...] = ()
    """The names given to the arguments that a function takes as ``*values``, or ""."""

    def observed(self, x: Value, usable: BoolArray) -> Observations:
        """The `usable` numbers of `x`, to learn from."""
        return Observations(x.numbers(), self.counts if x.per_row else None).where(usable)

    def learn(self, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """What `compute` gives on the training data, whichever data are being read now."""
        if self.text not in self.learnt:
            if not self.training:
                raise HazregError("its columns are not of the kinds that the model was fitted to.")
            self.learnt[self.text] = compute()
        return self.learnt[self.text]


def function(*names: str) -> Callable[[Declared], Declared]:
    """Make a function available in formulas under each of `names`."""

    def register(declared: Declared) -> Declared:
        FUNCTIONS.update(dict.fromkeys(names, declared))
        return declared

    return register


def call(declared: Function, site: Site, keywords: Sequence[str], values: Sequence[Any]) -> Value:
    """Call a declared function. An argument that is NULL counts as not given."""
    names, required, takes_rest = _parameters(declared)
    named, rest = match_arguments(names, keywords, values, takes_rest=takes_rest)
    for name in required:
        if named.get(name) is None:
            raise HazregError(f"the argument {name.replace('_', '.')!r} is missing.")
    rest = [(keyword, value) for keyword, value in rest if value is not None]
    if takes_rest and not rest:
        raise HazregError("it needs at least one argument.")
    site.keywords = tuple(keyword for keyword, _ in rest)
    return declared(site, *(value for _, value in rest), **named)


def match_arguments(
    names: Sequence[str],
    keywords: Sequence[str],
    values: Sequence[Argument],
    *,
    takes_rest: bool = False,
) -> tuple[dict[str, Argument], list[tuple[str, Argument]]]:
    """Match as R does: by name or its start, then by position. R's ``na.rm`` is ``na_rm``.

    With `takes_rest`, `names` must be spelt out, and all other arguments are returned apart.
    """
    named: dict[str, Argument] = {}
    rest = []
    for keyword, value in zip(keywords, values, strict=True):
        key = keyword.replace(".", "_").lower()
        found = [key] if key in names else [n for n in names if key and n.startswith(key)]
        if not keyword or (takes_rest and key not in names):
            rest.append((keyword, value))
        elif len(found) != 1:
            known = [name.replace("_", ".") for name in names]
            raise HazregError(f"there is no argument {keyword!r}. {suggestion(keyword, known)}")
        elif found[0] in named:
            raise HazregError(f"the argument {keyword!r} is given twice.")
        else:
            named[found[0]] = value
    if takes_rest:
        return named, rest
    free = [name for name in names if name not in named]
    if len(rest) > len(free):
        raise HazregError("there are too many arguments.")
    return named | dict(zip(free, (value for _, value in rest), strict=False)), []


def refuse_keywords(site: Site) -> None:
    """For functions whose ``*values`` have no names, so that no option is taken for a value."""
    for keyword in filter(None, site.keywords):
        raise HazregError(f"there is no argument {keyword!r}.")


@functools.cache
def _parameters(declared: Function) -> tuple[list[str], list[str], bool]:
    everything = list(inspect.signature(declared).parameters.values())[1:]
    named = [p for p in everything if p.kind is not p.VAR_POSITIONAL]
    required = [p.name for p in named if p.default is p.empty]
    return [p.name for p in named], required, len(named) < len(everything)

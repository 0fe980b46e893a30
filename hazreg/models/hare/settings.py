"""`hare`'s own keywords, checked and turned into the rules of the search."""

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ...core import options
from ...core.errors import HazregError, listing
from .grouping import Grouping
from .keywords import as_list, optional, read_restrictions
from .names import Vocabulary, is_cubic
from .sample import Sample
from .search import MAX_TERMS, Rules
from .terms import LINEAR, TIME, Term

MIN_EVENTS = 20
_LARGE_SAMPLE = 5000
_MOST_SUBJECTS = 1e7  # For the default maxdim, which huge weights would make very slow.
SEARCH_DEFAULTS = {
    "penalty": None,
    "maxdim": None,
    "prophaz": False,
    "additive": False,
    "linear": None,
    "include": None,
    "exclude": None,
    "keep": None,
    "min_events": None,
}


@dataclass(frozen=True)
class Settings:
    """The keywords in terms of variable numbers. Defaults that depend on the rows are None."""

    paper: bool
    grouping: Grouping
    degree: int
    basis: tuple[Term, ...] | None
    penalty: float | None
    maxdim: int | None
    prophaz: bool
    additive: bool
    linear: frozenset[int]
    include: frozenset[tuple[int, int]] | None
    exclude: frozenset[tuple[int, int]]
    keep: tuple[Term, ...]
    """Time without a knot stands for some function of time."""
    min_events: int

    def may_interact(self, first: int, second: int) -> bool:
        """For two variables in ascending order."""
        if self.additive or (self.prophaz and first == TIME) or (first, second) in self.exclude:
            return False
        return self.include is None or (first, second) in self.include

    def rules(self, sample: Sample) -> Rules:
        subjects, grouping = sample.units.n_subjects, self.grouping
        some_time = TIME, LINEAR
        kept = grouping.required_by(
            tuple((TIME, _late_knot(sample)) if f == some_time else f for f in term)
            for term in self.keep
        )
        default_maxdim = math.floor(6 * min(subjects, _MOST_SUBJECTS) ** 0.2 + 1e-9) + len(kept) - 1
        return Rules(
            penalty=math.log(subjects) if self.penalty is None else self.penalty,
            max_effects=self.maxdim or default_maxdim,
            max_coefficients=self.maxdim or MAX_TERMS,
            stops_early=self.maxdim is None,
            takes_shortcut=self.maxdim is None and not self.paper and subjects >= _LARGE_SAMPLE,
            linear=self.linear.union(grouping.columns, grouping.margins),
            may_interact=self.may_interact,
            kept=kept,
            min_events=self.min_events,
        )


def _late_knot(sample: Sample) -> float:
    """The upper quartile of the event times. Not being fitted, it leaves Wald tests valid."""
    times = sample.order_statistics(TIME)
    past_first = times.span(times.at(0))[1] + 1
    return times.at(min(max(3 * times.size // 4, past_first), times.size - 1))


def read_settings(given: dict[str, Any], words: Vocabulary) -> tuple[Settings, dict[str, Any]]:
    """The settings, and the keywords again as plain data, from which a refit can read them."""
    plain = {
        "penalty": optional(options.number, "penalty", given["penalty"], 0),
        "maxdim": optional(options.whole_number, "maxdim", given["maxdim"], 1, MAX_TERMS),
        **read_restrictions(given),
        "min_events": optional(options.whole_number, "min_events", given["min_events"]),
        "preset": optional(options.choice, "preset", given.get("preset"), ("paper",)),
        "degree": options.whole_number("degree", given["degree"]),
    }
    if plain["degree"] not in (1, 3):
        raise HazregError(f"degree must be 1 (linear splines) or 3 (cubic), not {given['degree']}.")
    basis = None if given["basis"] is None else tuple(words.read_basis(given["basis"]))
    _check_hinges(given, plain)
    if basis is not None:
        plain["basis"] = words.basis_columns(basis)
        if idle := [name for name, default in SEARCH_DEFAULTS.items() if plain[name] != default]:
            raise HazregError(
                f"basis fixes the terms, so there is no search for {listing(idle)} to steer. "
                "To start a search from given terms, pass them as keep."
            )
    settings = _in_variable_numbers(plain, basis, words)
    _check_consistent(settings, words)
    return settings, plain


def _check_hinges(given: dict[str, Any], plain: dict[str, Any]) -> None:
    """A cubic fit's terms would otherwise be fitted with corners."""
    basis = given["basis"]
    named = basis.index if isinstance(basis, pd.DataFrame) else basis
    names = [*(plain["keep"] or ()), *(() if named is None else as_list(named, "basis"))]
    cubic = [name for name in names if isinstance(name, str) and is_cubic(name)]
    if cubic and plain["degree"] == 1:
        raise HazregError(f"{cubic[0]!r} is a term of a cubic model. Pass degree=3.")


def _in_variable_numbers(
    plain: dict[str, Any], basis: tuple[Term, ...] | None, words: Vocabulary
) -> Settings:
    paper = plain["preset"] == "paper"
    grouping = Grouping() if paper else Grouping.of(words.design)
    default_guard = 0 if paper else MIN_EVENTS
    if plain["linear"] is True:
        linear = frozenset(range(len(words.variables) - 1))
    else:
        linear = frozenset(
            c for name in plain["linear"] or () for c in words.columns(name, "linear")
        )

    def pairs(option: str) -> frozenset[tuple[int, int]]:
        return frozenset(
            (min(a, b), max(a, b))
            for first, second in plain[option] or ()
            for a in map(grouping.variable, words.columns(first, option))
            for b in map(grouping.variable, words.columns(second, option))
        )

    return Settings(
        paper=paper,
        grouping=grouping,
        degree=plain["degree"],
        basis=basis,
        penalty=plain["penalty"],
        maxdim=plain["maxdim"],
        prophaz=plain["prophaz"],
        additive=plain["additive"],
        linear=linear,
        include=None if plain["include"] is None else pairs("include"),
        exclude=pairs("exclude"),
        keep=tuple(term for text in plain["keep"] or () for term in words.parse(text, "keep")),
        min_events=default_guard if plain["min_events"] is None else plain["min_events"],
    )


def _check_consistent(settings: Settings, words: Vocabulary) -> None:
    kept = settings.grouping.required_by(settings.keep)
    wanted = [("include", pair) for pair in sorted(settings.include or ())]
    wanted += [("keep", (term[0][0], term[1][0])) for term in kept if len(term) == 2]
    for option, (first, second) in wanted:
        if not settings.may_interact(first, second):
            raise HazregError(
                f"{option} asks for a product of {words.variables[first]!r} and "
                f"{words.variables[second]!r}, which additive, prophaz, include or exclude forbids."
            )
    for variable, knot in (factor for term in kept for factor in term):
        if (knot != LINEAR or variable == TIME) and variable in settings.linear:
            name = words.variables[variable]
            raise HazregError(f"keep asks for a knot in {name!r}, which linear forbids.")
    most = settings.maxdim or MAX_TERMS
    size = len(settings.basis or ()) or sum(len(settings.grouping.expand(t)) for t in kept)
    if size > most:
        raise HazregError(
            f"The terms asked for make {size} with the intercept, and the limit is {most}"
            + (". Raise maxdim." if most < MAX_TERMS else ".")
        )

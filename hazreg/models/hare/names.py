"""Terms in the user's words: names such as h(age-43) and h(7.9-t):er, and the `basis` table."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...core.errors import HazregError, suggestion
from ...formula import Design
from .keywords import as_list
from .model import LogHazard
from .terms import CONSTANT, LINEAR, TIME, Factor, Term, knots_of

BASIS_COLUMNS = ("variable1", "knot1", "variable2", "knot2")
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_TIME_HINGE = re.compile(rf"[hc]\(\s*({_NUMBER})\s*-\s*(?:t|time)\s*\)")
_COVARIATE_HINGE = re.compile(rf"[hc]\(\s*(.+?)\s*([-+])\s*({_NUMBER})\s*\)")


class Vocabulary:
    """Translates between a design's names and HARE's variables and terms."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self._numbers = {name: number for number, name in enumerate(design.columns)}
        self._intercept = "(Intercept)" if "Intercept" in self._numbers else "Intercept"
        taken = {*design.columns, *design.inputs}
        self._time_names = [name for name in ("time", "t", "(time)") if name not in taken]
        self.variables = [*design.columns, self._time_names[0]]
        """The name of each variable, with time last."""

    def columns(self, name: object, option: str) -> list[int]:
        """The variables that a name stands for: time, a design column, a term or a data column."""
        design = self.design
        if isinstance(name, str):
            if name in self._time_names:
                return [TIME]
            if name in self._numbers:
                return [self._numbers[name]]
            labels = [label for label in design.terms if _squeezed(label) == _squeezed(name)] or [
                label
                for label, variables in design.term_variables.items()
                if label in design.terms
                and any(name in design.variables[variable].inputs for variable in variables)
            ]
            if labels:
                return [column for label in labels for column in design.terms[label]]
        known = dict.fromkeys([*design.terms, *self.variables])
        raise HazregError(
            f"{option} names {name!r}, which is not in the formula. {suggestion(name, known)}"
        )

    def parse(self, text: object, option: str) -> list[Term]:
        """The terms that a name stands for. A factor in it stands for all of its columns."""
        if text in (self._intercept, "1", "(Intercept)"):
            return [CONSTANT]
        if not isinstance(text, str):
            raise HazregError(f"{option} takes names such as 'age' or 'h(age-50)', not {text!r}.")
        try:
            return [(self._factor(*factor, option),) for factor in self._factors(text, option)]
        except HazregError as error:
            problem = error
        # Names may hold colons of their own, so each is tried as the one between two factors.
        for colon in re.finditer(":", text):
            try:
                firsts = self._factors(text[: colon.start()], option)
                seconds = self._factors(text[colon.end() :], option)
            except HazregError as error:
                problem = error
            else:
                return [self._term([a, b], text, option) for a in firsts for b in seconds]
        raise problem

    def read_basis(self, basis: Any) -> list[Term]:
        """Terms from a `basis` table or a list of names, with the constant first."""
        if isinstance(basis, pd.DataFrame | Mapping):
            if absent := [column for column in BASIS_COLUMNS if column not in basis]:
                raise HazregError(f"basis has no column {absent[0]!r}. Pass a fit's `basis`.")
            rows = zip(*(basis[column] for column in BASIS_COLUMNS), strict=True)
            terms = [self._table_term(row) for row in rows]
        else:
            terms = [term for text in as_list(basis, "basis") for term in self.parse(text, "basis")]
        return list(dict.fromkeys([CONSTANT, *terms]))

    def basis_columns(self, terms: Sequence[Term]) -> dict[str, list[Any]]:
        """The columns of the `basis` table. None stands for no factor, or no knot."""
        cells: list[list[Any]] = [
            [c for v, k in term for c in (self.variables[v], None if k == LINEAR else k)]
            + [None, None] * (2 - len(term))
            for term in terms
        ]
        return {column: [row[j] for row in cells] for j, column in enumerate(BASIS_COLUMNS)}

    def names(self, terms: Sequence[Term], model: LogHazard, whole: bool = False) -> list[str]:
        """h is a hinge, and c a rounded one. With `whole`, a dummy stands for its factor."""
        labels = {own[0]: k for k, own in self.design.terms.items() if whole and len(own) > 1}
        letter = "h" if model.degree == 1 else "c"
        factors = {}
        for variable in {v for term in terms for v, _ in term}:
            name = factors[variable, LINEAR] = labels.get(variable, self.variables[variable])
            for knot, text in knot_labels(variable, terms, model).items():
                signed = f"+{text[1:]}" if text.startswith("-") else f"-{text}"
                inside = f"{text}-t" if variable == TIME else name + signed
                factors[variable, knot] = f"{letter}({inside})"
        return [":".join(factors[factor] for factor in term) or self._intercept for term in terms]

    def _factors(self, text: str, option: str) -> list[Factor]:
        text = text.strip()
        if text not in self._numbers:
            if found := _TIME_HINGE.fullmatch(text):
                return [self._factor(TIME, float(found[1]), option)]
            if found := _COVARIATE_HINGE.fullmatch(text):
                knot = float(found[3]) * (1 if found[2] == "-" else -1)
                return [self._factor(self._one_column(found[1], option), knot, option)]
        columns = self.columns(text, option)
        if option == "keep":  # In a product, it may leave the knot in time open.
            return [(column, LINEAR) for column in columns]
        return [self._factor(column, LINEAR, option) for column in columns]

    def _one_column(self, name: object, option: str) -> int:
        columns = self.columns(name, option)
        if len(columns) > 1:
            raise HazregError(
                f"{option} needs one column where it names {name!r}, "
                f"such as {self.variables[columns[0]]!r}."
            )
        return columns[0]

    def _factor(self, variable: int, knot: float, option: str) -> Factor:
        if not (0 < knot < math.inf if variable == TIME else knot < math.inf):
            raise HazregError(
                f"{option} has a term in {self.variables[variable]!r} without a usable knot. "
                "Time enters as a hinge with a knot above 0, such as 'h(365-t)'."
            )
        return variable, knot

    def _term(self, factors: list[Factor], shown: object, option: str) -> Term:
        if len(factors) == 2 and factors[0][0] == factors[1][0]:
            raise HazregError(f"{option} has {shown!r}, but a product needs two variables.")
        return tuple(sorted(factors))

    def _table_term(self, row: tuple[Any, ...]) -> Term:
        factors = []
        for name, knot in (row[:2], row[2:]):
            if not pd.isna(name) and name != "":
                if not pd.isna(knot) and not isinstance(knot, int | float | np.number):
                    raise HazregError(f"basis has the knot {knot!r}, which is not a number.")
                position = LINEAR if pd.isna(knot) else float(knot)
                factors.append(self._factor(self._one_column(name, "basis"), position, "basis"))
        return self._term(factors, row, "basis")


def knot_labels(variable: int, terms: Iterable[Term], model: LogHazard) -> dict[float, str]:
    """Each knot with four digits, or as many as tell it from its neighbours and the data's ends."""
    knots = knots_of(variable, terms)
    marks = [*knots, float(model.lowest[variable]), float(model.highest[variable])]
    labels = {}
    for knot in knots:
        room = min((abs(knot - mark) for mark in marks if mark != knot), default=0.0)
        whole_digits = len(f"{abs(knot):.0f}") if abs(knot) < 1e12 else 0
        texts = (f"{knot + 0.0:.{digits}g}" for digits in range(max(4, whole_digits), 18))
        labels[knot] = next(text for text in texts if abs(float(text) - knot) <= room / 200)
    return labels


def is_cubic(name: str) -> bool:
    """Whether a term's name holds a rounded hinge."""
    hinges = (part.strip() for part in name.split(":") if part.strip().startswith("c("))
    return any(_TIME_HINGE.fullmatch(h) or _COVARIATE_HINGE.fullmatch(h) for h in hinges)


def _squeezed(text: str) -> str:
    return "".join(text.split())

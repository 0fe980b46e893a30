"""A table of follow-up that is to be laid out in other rows, read by a formula."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ...core.arrays import BoolArray, FloatArray, IntArray
from ...core.errors import HazregError
from ...core.surv import name_rows
from ...data.outcomes import Outcome, follow_up_of
from ...data.units import SamplingUnits
from ...formula.evaluate import Scope
from ...formula.frame import find_missing, rows_present
from ...formula.response import Response, evaluate_response
from ...formula.table import Table
from ...formula.terms import Terms, expand, write_out_dot
from .columns import build_frame, censored_unless, column_of, require_distinct, whole_like


def read_terms(formula: str, table: Table) -> Terms:
    if not isinstance(formula, str):
        raise HazregError(
            "The formula comes first and must be a string, such as 'Surv(time, event) ~ sex', "
            f"not {type(formula).__name__}."
        )
    if not len(table):
        raise HazregError("The data are empty: they have no rows.")
    return expand(write_out_dot(formula, table.names))


@dataclass(frozen=True, eq=False)
class FollowUp:
    table: Table
    response: Response
    covariates: list[str]
    id: str
    known: BoolArray
    """The rows whose outcome is not missing."""
    outcome: Outcome
    """Of the `known` rows."""

    @classmethod
    def read(cls, formula: str, data: Any, id: str | bool) -> Self:
        table = Table(data)
        terms = read_terms(formula, table)
        response = evaluate_response(terms.response, Scope(table, {}))
        if response.kind == "interval":
            raise HazregError(
                f"{terms.response.text} is interval-censored, so it has no (start, stop] rows."
            )
        kept = rows_present(find_missing(response.values, None, table.index), None)
        known = np.ones(len(table), dtype=bool) if kept is None else kept
        index = table.index if kept is None else table.index[kept]
        outcome = response.outcome(kept, response.event_code(kept), index)
        if not isinstance(id, str) and id is not False:
            raise HazregError(f"id must be the name of a column, or False, not {id!r:.80}.")
        if id is False and "id" in table.names:
            raise HazregError(
                "id=False numbers the rows in a new column 'id', which the data have."
            )
        if id is not False and id not in table.names:
            units = SamplingUnits.declare(len(index), follow_up_of(outcome))
            units.require_subjects(f"The data have no column {id!r}. The result")
        nodes = (*terms.variables.values(), *terms.specials["cluster"])
        named = dict.fromkeys(name for node in nodes for name in node.names())
        for node in nodes:
            if not node.parts:
                table.column(next(node.names(), node.text))
        covariates = [name for name in table.names if name in named or name == id]
        return cls(table, response, covariates, id or "id", known, outcome)

    @property
    def start(self) -> FloatArray:
        entry = self.response.entry
        return np.zeros(len(self.table)) if entry is None else entry.numbers()

    @property
    def stop(self) -> FloatArray:
        return self.response.time.numbers()

    def subjects(self) -> tuple[IntArray, pd.Index]:
        if self.id not in self.table.names:
            return np.arange(len(self.table)), pd.RangeIndex(1, len(self.table) + 1)
        return identify(self.table, self.id)

    def frame(
        self,
        rows: IntArray,
        times: tuple[FloatArray, FloatArray],
        ending: tuple[IntArray, BoolArray],
        names: tuple[str | None, str | None, str | None],
        extra: Mapping[str, Any],
    ) -> Any:
        """A table with the covariates of `rows`, and new start and stop `times`.

        `ending` holds the row whose status each gets, and whether it does or is censored. `names`
        are for the start, the stop and the status, which otherwise keep their own.
        """
        response, table = self.response, self.table
        parts = (response.entry, response.time, response.status)
        start, stop, status = (
            name or (part.name if part and part.name in table.names else default)
            for name, part, default in zip(names, parts, ("tstart", "tstop", "event"), strict=True)
        )
        new = {} if self.id in table.names else {self.id: rows + 1}
        require_distinct(
            [*self.covariates, *new, start, stop, status, *extra],
            "Leave the old one out of the formula's right side, or rename it.",
        )
        new[start], new[stop] = (whole_like(each, response.time) for each in times)
        outcome = {status: censored_unless(self._status(), *ending)}
        return build_frame(table, self.covariates, rows, {**new, **outcome, **extra})

    def _status(self) -> pd.Series:
        status = self.response.status
        if status is None:
            return pd.Series(np.ones(len(self.table), dtype=np.int64))
        column = column_of(status, self.table)
        if self.response.kind == "states" or column.dtype.kind == "b":
            return column
        numbers = column if column.dtype.kind in "iuf" else pd.Series(status.numbers())
        return numbers - (self.response.event_code(self.known) - 1)


def identify(table: Table, id: str) -> tuple[IntArray, pd.Index]:
    """Each row's subject, numbered in the order of appearance, and the subjects' identifiers."""
    subject, ids = pd.factorize(table.column(id))
    if (absent := subject < 0).any():
        raise HazregError(
            f"The identifier {id} is missing in {name_rows(absent, table.index)}. Fill it in, or "
            "leave those rows out."
        )
    return subject, ids

"""A design: everything needed to turn new rows into the columns that a model was fitted on."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import patsy
from numpy.typing import NDArray

from ..core.arrays import BoolArray, FloatArray, IntArray
from ..core.errors import HazregError
from . import frame, limits, matrix
from .dates import DATES_IN_UTC
from .evaluate import Scope
from .functions import Learnt
from .functions.factors import combinations
from .matrix import Variable
from .response import evaluate_response
from .rows import Rows
from .table import MANY_COLUMNS, Table
from .terms import MARKED, Terms, expand, kind_of
from .values import Value, as_text, known_positions, positions_in, with_levels


@dataclass(frozen=True, eq=False)
class Design:
    """Its fields are plain data, but for `functions`. Expressions are held as text.

    `info` is built from them, and describes the terms, columns and contrasts.
    """

    formula: str
    """As the user wrote it, with any ``.`` written out."""
    response: str
    variables: dict[str, Variable]
    """The variables of the terms, and each strata(), offset() and frailty()."""
    strata_levels: tuple[str, ...]
    inputs: tuple[str, ...]
    """The data columns that the right-hand side reads."""
    arguments: dict[str, str | bool | None]
    """The text given as `weights`, `id`, `cluster` or `subset`, or None if it was values."""
    factors: str = "dummies"
    omits_intercept: bool = False
    """Whether the model would have an intercept, and the formula takes it away."""
    event_code: int = 1
    """The numeric status that means an event: 1 if it is coded 0/1, and 2 if 1/2."""
    input_kinds: dict[str, str] = field(default_factory=dict)
    """What each column held in training: number, logical, date, text or factor."""
    learnt: Learnt = field(default_factory=dict)
    """Knots, centres, medians and the like, by the text of the expression that learnt them."""
    function_names: tuple[str, ...] = ()
    """Which of the user's functions the formula calls."""
    functions: dict[str, Callable[..., Any]] = field(default_factory=dict)
    """Those functions. They are code, so a saved model leaves them out."""

    @staticmethod
    def upgrade(fields: dict[str, Any], version: int) -> None:
        if version < 2:
            for learnt in fields["learnt"].values():
                if "breaks" in learnt:  # Its levels were spelt "(50, Inf]", and must stay so.
                    learnt["padded"] = True
        if version < 3:
            fields["omits_intercept"] = False
            for described in ("columns", "terms", "term_variables", "column_levels"):
                del fields[described]
            if "date" in fields["input_kinds"].values():
                fields["learnt"][DATES_IN_UTC] = {}
            fields["arguments"] = {
                keyword: None if text == f"({keyword})" else text
                for keyword, text in fields.pop("argument_columns").items()
            }

    def __getstate__(self) -> dict[str, Any]:
        """patsy's objects cannot be pickled, so `info` is built again."""
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}

    @cached_property
    def info(self) -> patsy.DesignInfo:
        """The design as patsy describes one: ``patsy.dmatrix(info, data)`` gives `Rows.x`."""
        expanded, dummies = expand(self.formula), self.factors == "dummies"
        terms = expanded.terms
        if self.omits_intercept:
            terms = expanded.without_intercept(lambda name: self.variables[name].levels is not None)
        return matrix.describe(terms, self.variables, dummies, self._read_variable)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns of `Rows.x`."""
        return tuple(self.info.column_names)

    @cached_property
    def term_variables(self) -> dict[str, tuple[str, ...]]:
        """The variables of each term of the formula, by the term's label."""
        members = (tuple([factor.name() for factor in term.factors]) for term in self.info.terms)
        return {":".join(names): names for names in members}

    @cached_property
    def terms(self) -> dict[str, tuple[int, ...]]:
        """The columns of each term, by its label."""
        spans = zip(self.term_variables, self.info.term_slices.values(), strict=True)
        return {label: tuple(range(span.start, span.stop)) for label, span in spans}

    @cached_property
    def column_levels(self) -> tuple[tuple[str, ...] | None, ...]:
        """With ``factors="codes"`` or ``"groups"``, the levels that each column counts from 0."""
        infos, dummies = self.info.factor_infos, self.factors == "dummies"
        return tuple(
            None if dummies else infos[subterm.factors[0]].categories
            for (subterm,) in self.info.term_codings.values()
            for _ in range(subterm.num_columns)
        )

    def labels_of(self, *kinds: str) -> tuple[str, ...]:
        """The terms that call one of these functions, such as "pspline" or "frailty"."""
        variables = expand(self.formula).variables
        supplied = self.function_names  # An older model may call a function of that name.
        kinds = tuple(kind for kind in kinds if kind not in supplied)
        return tuple(name for name, node in variables.items() if kind_of(node) in kinds)

    @cached_property
    def special_terms(self) -> tuple[str, ...]:
        """The terms that have a penalty, or that change with time."""
        return self.labels_of(*MARKED, "frailty")

    @cached_property
    def frailty_term(self) -> str | None:
        return next(iter(self.labels_of("frailty")), None)

    @property
    def frailty_levels(self) -> tuple[str, ...]:
        """The groups that share a frailty, in the training rows."""
        return () if self.frailty_term is None else self.variables[self.frailty_term].levels or ()

    def frailty_groups(
        self, values: Mapping[str, Value], kept: BoolArray | None
    ) -> IntArray | None:
        """The positions of the `kept` rows in `frailty_levels`, and -1 for a new group."""
        if self.frailty_term is None:
            return None
        return positions_in(frame.take(values[self.frailty_term], kept), self.frailty_levels)

    def rows(
        self,
        data: Any,
        *,
        outcome: bool = False,
        skip_unseen: bool = False,
        asked: BoolArray | None = None,
    ) -> Rows:
        """Apply the design to new `data`. With `outcome`, read and require that too.

        With `skip_unseen`, a row with a level that has no coefficient is incomplete, not an error.
        With `asked`, only those rows are read.
        """
        if not outcome and asked is None and (plain := self._plain_rows(data)) is not None:
            return plain
        table, terms = Table(data), expand(self.formula)
        scope = self.scope(table)
        values = frame.evaluate_variables(terms, scope)
        for factor, info in self.info.factor_infos.items() if skip_unseen else ():
            if info.categories is not None:
                values[factor.name()] = with_levels(as_text(values[factor.name()]), info.categories)
        response = evaluate_response(terms.response, scope) if outcome else None
        needed = [*values.values(), *(response.values if response else ())]
        kept = frame.rows_present(frame.find_missing(needed, asked, table.index), asked)
        index = table.index if kept is None else table.index[kept]
        strata, new_strata = self._strata(stratum_of_rows(terms, values, kept))
        complete = np.ones(len(table), dtype=bool) if kept is None else kept
        return Rows(
            x=self.matrix(values, {}, kept, index),
            index=table.index if asked is None else table.index[asked],
            complete=complete if asked is None else complete[asked],
            outcome=response.outcome(kept, self.event_code, index) if response else None,
            offset=frame.total_offset(terms, values, kept),
            strata=strata,
            new_strata=new_strata,
            frailty=self.frailty_groups(values, kept),
            asked=asked,
        )

    def scope(self, table: Table) -> Scope:
        """Evaluates expressions on a new `table`, with what was learnt in training."""
        supplied = set(self.function_names)
        return Scope(table, self.functions or {}, False, self.learnt, self.input_kinds, supplied)

    def _read_variable(self, variable: Variable, data: Any) -> NDArray[Any]:
        """patsy asks for one variable at a time, so a wide frame is first cut to its inputs."""
        if isinstance(data, pd.DataFrame) and all(name in data for name in variable.inputs):
            data = data[list(variable.inputs)]
        table = Table(data)
        value = self.scope(table).column(expand(self.formula).variables[variable.name])
        frame.find_missing([value], None, table.index)
        return _numbers_or_codes(variable, value)

    def _strata(self, found: Value | None) -> tuple[IntArray | None, tuple[str, ...]]:
        """Positions in `strata_levels`, and the labels of new strata, which are -1, -2, ..."""
        if found is None:
            return None, ()
        known, count = set(self.strata_levels), len(self.strata_levels)
        new = tuple(label for label in found.labels if label not in known)
        codes = positions_in(found, (*self.strata_levels, *new))
        return np.where(codes < count, codes, count - 1 - codes), new

    def is_consistent(self) -> bool:
        """Whether these are the variables of the formula. A damaged file's may not be."""
        return [v.name for v in self.variables.values()] == list(expand(self.formula).variables)

    @cached_property
    def _plain_columns(self) -> pd.Index | None:
        """The columns of the data, if the design is many columns of numbers just as they are."""
        plain = len(self.columns) > MANY_COLUMNS and self.columns == self.inputs
        plain = plain and tuple(self.variables) == self.columns and not any(self.column_levels)
        numbers = plain and all(self.input_kinds.get(name) == "number" for name in self.inputs)
        return pd.Index(self.inputs) if numbers else None

    def _plain_rows(self, data: Any) -> Rows | None:
        """Take such columns in one step. None unless all are finite numbers."""
        wanted = self._plain_columns
        if wanted is None or not isinstance(data, pd.DataFrame) or data.columns.nlevels > 1:
            return None
        if not data.columns.is_unique or len(data) * len(wanted) > limits.CELLS:
            return None
        positions = data.columns.get_indexer(wanted)
        if positions.min() < 0:
            return None
        x = data.take(positions, axis=1).to_numpy()
        if x.dtype.kind not in "iuf" or not np.isfinite(x).all():
            return None
        # A view of the caller's table would change with it.
        return Rows(np.array(x, np.float64, order="F"), data.index, np.ones(len(x), dtype=bool))

    def matrix(
        self,
        values: Mapping[str, Value],
        codes: Mapping[str, NDArray[Any]],
        kept: BoolArray | None,
        index: pd.Index,
    ) -> FloatArray:
        """The columns of the `kept` rows of `values`, given their `index` and any known `codes`."""

        def data_of(variable: Variable) -> NDArray[Any]:
            if variable.name in codes:
                return codes[variable.name]
            return _numbers_or_codes(variable, frame.take(values[variable.name], kept))

        return matrix.fill(self.info, data_of, index)


def _numbers_or_codes(variable: Variable, value: Value) -> NDArray[Any]:
    if variable.levels is not None:
        return known_positions(value, variable.levels)
    width = len(value.labels) if value.kind == "matrix" else 1
    if value.labelled or width != len(variable.suffixes):
        raise HazregError(f"{variable.name} is not of the kind that the model was fitted to.")
    return value.data


def stratum_of_rows(
    terms: Terms, values: Mapping[str, Value], kept: BoolArray | None
) -> Value | None:
    """All the strata() of a formula as one factor of the combinations in the `kept` rows."""
    factors = [frame.take(values[call.text], kept) for call in terms.specials["strata"]]
    return combinations(factors, ", ") if factors else None

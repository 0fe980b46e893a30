"""From a formula and a table to what chained equations need: variables, and the outcome's part."""

from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from ...core.arrays import BoolArray, FloatArray, IntArray
from ...core.errors import HazregError
from ...core.surv import name_rows
from ...data.units import MAX_EXPANDED
from ...formula import Rows, prepare
from ...formula.arguments import Arguments
from ...formula.evaluate import Scope
from ...formula.frame import evaluate_variables, find_missing, only_argument
from ...formula.table import Table
from ...formula.terms import Terms
from ...formula.values import Value, as_factor, drop_unused
from ..predictors import standardised
from .equations import Variable
from .outcome_layout import censoring_of, layout_of, risk_sets_of, transitions_of
from .outcome_model import OutcomeModel
from .sections import section

MAX_LEVELS = 200
_MAX_INDICATED, _MIN_STRATUM = 20, 20
"""More strata than this, or with fewer rows each, get no indicator columns."""


class ImputationModel:
    """Its rows are those of the table, followed by the copies that frequency weights stand for."""

    def __init__(
        self,
        terms: Terms,
        table: Table,
        auxiliary: Sequence[str],
        changing: Collection[str],
        about_data: Mapping[str, Any],
    ) -> None:
        self.table, functions = table, about_data["functions"] or {}
        given = dict(about_data)
        for call in terms.specials["cluster"]:
            given["cluster"] = only_argument(call).text
        rows = prepare(
            f"{terms.response.text} ~ 1",
            table.frame,
            **given,
            outcomes=("right", "states", "interval"),
        ).rows
        assert rows.origin is not None
        usable = np.ones(len(table), dtype=bool) if rows.origin.kept is None else rows.origin.kept
        scope = Scope(table, functions, learnt={})
        values = evaluate_variables(terms, scope)
        strata, unindicated = _strata(terms, values, len(table))
        shared = next(iter(_complete(terms, "frailty", values)), None)
        inputs = {
            name: tuple(dict.fromkeys(n for n in node.names() if n in scope.kinds))
            for name, node in terms.variables.items()
            if name != shared and name not in (unindicated or ())
        }
        self.covariates = list(dict.fromkeys(n for own in inputs.values() for n in own))
        names = dict.fromkeys([*self.covariates, *auxiliary])
        for name in names.keys() & set(terms.response.names()):
            if table.value(name).missing().any():
                raise HazregError(
                    f"{name} is part of the outcome, which is not imputed, and has missing values. "
                    "Leave those rows out."
                )

        labels = Arguments(table, functions).unit_values({k: given[k] for k in ("id", "cluster")})
        for name, absent in find_missing(labels.values(), None, table.index).items():
            raise HazregError(f"{name} is missing in {name_rows(absent, table.index)}. Fill it in.")
        codes = {key: pd.factorize(value.data)[0].astype(np.int64) for key, value in labels.items()}
        rows.units.require_subjects("impute")
        self.independent = codes.get("cluster", codes.get("id", np.arange(len(table))))
        """The cluster, or else the subject, of each row of the table."""
        self.source, copy = _copies(rows, usable)
        """The row of the table that each row is."""
        subject = None if "id" not in codes else _pairs(copy, codes["id"][self.source])
        if subject is not None and subject.max() + 1 == len(subject):
            subject = None
        groups = [] if strata is None or unindicated is None else [strata]
        if shared is not None:
            groups.append(pd.factorize(values[shared].data)[0].astype(np.int64))
        frailty = None if shared is None else groups[-1][self.source]
        if "cluster" in codes:
            groups.append(codes["cluster"])
        self._usable, self._subject = usable[self.source], subject
        forms = {n: [values[v] for v, own in inputs.items() if own == (n,)] for n in names}
        for variable, own in inputs.items():
            if len(own) == 2 and values[variable].kind == "number":
                for name, other in (own, own[::-1]):
                    node = terms.variables[variable]
                    node = only_argument(node) if node in terms.specials["offset"] else node
                    forms[name] += section(node, name, other, scope, forms[name])
        self.variables = tuple(self._variable(n, forms[n], n in changing) for n in names)
        assert rows.outcome is not None
        transitions, strata = (
            transitions_of(rows.outcome),
            None if strata is None else strata[usable],
        )
        grouped = tuple(group[self.source] for group in groups)
        self.layout = layout_of(rows, transitions, usable, strata, self.source, subject, grouped)
        censoring = risk_sets_of(rows, censoring_of(rows), usable, strata, self.source)
        self.outcome = OutcomeModel(
            tuple(risk_sets_of(rows, transitions, usable, strata, self.source)),
            (*((name,) for name in names), *_interactions(terms, inputs)),
            rows.units,
            # Censoring would have to share the frailty of the events.
            next(censoring, None) if frailty is None else None,
            frailty,
        )

    def _variable(self, name: str, forms: list[Value], changes: bool) -> Variable:
        """`forms` are what the formula makes of this column alone."""
        raw = self.table.value(name)
        find_missing([raw], None, self.table.index)
        absent = raw.missing()
        if absent[self.source[self._usable]].all():
            raise HazregError(f"{name} has no value from which to impute. Leave it out.")
        distinct = len(pd.unique(raw.data[~absent]))
        as_levels = any(f.labelled and len(drop_unused(f).labels) >= distinct for f in forms)
        if raw.labelled or as_levels or distinct <= 2:
            forms = [drop_unused(as_factor(raw))]
            values, n_levels = np.where(absent, np.nan, forms[0].data), len(forms[0].labels)
        else:
            # Matching is on the scale on which the model is linear, as long as that loses nothing.
            single = [f for f in forms if f.kind == "number" and _orders_alike(f, raw, ~absent)]
            values, n_levels = np.where(absent, np.nan, (single or [raw])[0].data), None
            if not any(f.kind in ("number", "matrix") for f in forms):
                forms = [raw, *forms]
        values, known, subject = values[self.source], ~absent[self.source], self._subject
        if n_levels is None:
            values = np.where(known, standardised(values[None, :])[0], np.nan)
        columns = np.concatenate([_columns(form, self.source, known) for form in forms])
        fixed = subject is None or not (changes or _varies(raw.data[self.source], values, subject))
        return Variable(name, values, n_levels, np.ascontiguousarray(columns), fixed)


def _interactions(terms: Terms, inputs: Mapping[str, tuple[str, ...]]) -> list[tuple[str, ...]]:
    """The columns that each term crosses. `inputs` has those of each of the formula's variables."""
    crossed = {}
    for term in terms.terms:
        own = tuple(dict.fromkeys(name for v in term.variables for name in inputs[v]))
        # A function of two columns, such as their ratio, is the interaction of its sections.
        if len(own) == 2 or (len(own) > 2 and len(term.variables) > 1):
            crossed[frozenset(own)] = own
    return list(crossed.values())


def _complete(terms: Terms, special: str, values: Mapping[str, Value]) -> list[str]:
    """The calls of a special function that have no missing value."""
    return [call.text for call in terms.specials[special] if not values[call.text].missing().any()]


def _strata(
    terms: Terms, values: Mapping[str, Value], size: int
) -> tuple[IntArray | None, set[str] | None]:
    """Those that are known for every row. If they are many, also the calls that get no columns."""
    whole = _complete(terms, "strata", values)
    if not whole:
        return None, None
    strata = reduce(_pairs, (values[call].data.astype(np.int64) for call in whole))
    most = min(_MAX_INDICATED, size // _MIN_STRATUM)
    if len(np.unique(strata)) <= most:
        return strata, None
    crossed = {variable for term in terms.terms for variable in term.variables}
    return strata, {call for call in whole if len(values[call].labels) > most} - crossed


def _columns(value: Value, source: IntArray, known: BoolArray) -> FloatArray:
    if not value.labelled:
        return standardised(np.atleast_2d(value.data[source].T), known)
    value = drop_unused(value)
    if len(value.labels) > MAX_LEVELS:
        raise HazregError(
            f"{value.name} has {len(value.labels):,} levels, and the limit is {MAX_LEVELS}. "
            "Merge levels, leave it out, or if they are groups of subjects pass it as cluster."
        )
    indicators = value.data[source] == np.arange(1, len(value.labels))[:, None]
    return indicators - indicators[:, known].mean(axis=1, keepdims=True)


def _orders_alike(form: Value, raw: Value, known: BoolArray) -> bool:
    if form.data is raw.data:
        return True
    distinct, first = np.unique(raw.data[known], return_index=True)
    steps = np.diff(form.data[known][first].astype(float))
    return len(distinct) > 1 and bool((steps > 0).all() or (steps < 0).all())


def _varies(raw: Any, values: FloatArray, subject: IntArray) -> bool:
    """Whether some subject has two different observed values."""
    known = ~np.isnan(values)
    one = np.empty(subject.max() + 1, raw.dtype)
    one[subject[known]] = raw[known]
    return bool((one[subject[known]] != raw[known]).any())


def _pairs(one: IntArray, other: IntArray) -> IntArray:
    return pd.factorize(one * (other.max() + 1) + other)[0].astype(np.int64)


def _copies(rows: Rows, usable: BoolArray) -> tuple[IntArray, IntArray]:
    """Each row once, then again as its frequency weight says; and which copy each of those is."""
    extra = np.zeros(len(usable), dtype=np.int64)
    extra[usable] = rows.units.repeats - 1
    if extra.sum() > MAX_EXPANDED:
        raise HazregError(
            f"impute takes frequency weights that add up to {MAX_EXPANDED:,} at most."
        )
    again = np.repeat(np.arange(len(extra)), extra)
    number = np.arange(len(again)) - (np.cumsum(extra) - extra)[again] + 1
    return np.append(np.arange(len(extra)), again), np.append(np.zeros_like(extra), number)

"""Reading the training data: what every model does first."""

import warnings
from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..core import options
from ..core.arrays import BoolArray, IntArray
from ..core.errors import HazregError, HazregWarning, listing
from ..core.surv import name_rows
from . import frame, matrix
from .arguments import RESERVED, Arguments
from .design import Design, stratum_of_rows
from .evaluate import Scope
from .matrix import Variable
from .rows import EVENT_CODES, LEARNT, SUBSET, Rows, Source
from .table import Table, refuse_numbers_as_text
from .terms import SPECIALS, Terms, expand, write_out_dot
from .values import Value, as_factor, drop_unused, with_levels


def prepare(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    functions: Mapping[str, Callable[..., Any]] | None = None,
    labels: Mapping[str, Any] | None = None,
    specials: Collection[Literal["strata", "offset", "cluster"]] = (),
    factors: Literal["dummies", "codes", "groups"] = "dummies",
    require_events: bool = True,
    check_width: Callable[[int], None] | None = None,
) -> tuple[Design, Rows]:
    """Learn a design from `formula` and `data`, and return it with the training rows.

    `weights`, `subset` and each of `labels` is a column's name, an expression or an array.
    `missing` is "drop" or "raise". `functions` are the user's own, by name. `specials` are those
    that the model accepts. With `factors` "dummies" a factor is coded by contrasts; with "codes"
    it is one column of level codes; with "groups" numbers are such factors too.
    `require_events` refuses data in which every row is censored. `check_width` may refuse the
    number of columns, before the design takes any memory.
    """
    if not isinstance(formula, str):
        raise HazregError(
            "The formula comes first and must be a string, such as 'Surv(time, event) ~ age', "
            f"not {type(formula).__name__}."
        )
    options.choice("missing", missing, ("drop", "raise"))
    functions = _checked_functions(functions)
    table = Table(data)
    if not len(table):
        raise HazregError("The data are empty: they have no rows.")
    formula = write_out_dot(formula, (name for name in table.names if name not in RESERVED))
    terms = expand(formula)
    _refuse_unsupported(terms, specials, factors)

    scope = Scope(table, functions, learnt=table.notes(LEARNT))
    arguments = Arguments(table, functions)
    response = frame.evaluate_response(terms.response, scope)
    values = frame.evaluate_variables(terms, scope)
    groupings = _groupings(terms, labels or {}, arguments)
    needed = [*response.values, *values.values(), *groupings.values()]
    asked, weight = arguments.subset(subset), None
    if weights is not None:
        weight, asked = arguments.weights(weights, asked)
        needed.append(weight)
    lacking = frame.find_missing(needed, asked, table.index)
    lacking |= _lacking_in_removed(terms, arguments, frame.rows_present(lacking, asked), missing)
    kept = _rows_to_fit(lacking, asked, missing, table.index)
    index = table.index if kept is None else table.index[kept]

    event_code = max(
        response.event_code(kept), table.notes(EVENT_CODES).get(terms.response.text, 1)
    )
    outcome = response.outcome(kept, event_code, index)
    if require_events and not outcome.event.any():
        raise HazregError(
            f"There are no events: all {len(outcome):,} rows are censored under "
            f"{terms.response.text}. Check how the status is coded."
        )

    variables, codes = {}, {}
    for name, node in terms.variables.items():
        inputs = tuple(dict.fromkeys(n for n in node.names() if n in scope.kinds))
        is_offset = node in terms.specials["offset"]
        factor = None if is_offset else _factor(values[name], kept, factors)
        if factor is None:
            variables[name] = Variable(name, inputs, None, suffixes=values[name].labels or ("",))
        else:
            variables[name] = Variable(name, inputs, factor.labels, factor.contrast)
            codes[name] = factor.data.astype(np.int64)
    strata = stratum_of_rows(terms, variables, codes)
    dummies = factors == "dummies"
    columns, term_columns = matrix.column_names(terms.terms, variables, dummies, len(index))
    if check_width is not None:
        check_width(len(columns))
    design = Design(
        formula=formula,
        response=terms.response.text,
        columns=columns,
        terms=term_columns,
        term_variables={term.label: term.variables for term in terms.terms},
        variables=variables,
        column_levels=tuple(
            None if dummies else variables[label].levels
            for label, positions in term_columns.items()
            for _ in positions
        ),
        strata_levels=() if strata is None else strata.labels,
        inputs=tuple(dict.fromkeys(n for variable in variables.values() for n in variable.inputs)),
        argument_columns=arguments.passed_as,
        factors=factors,
        event_code=event_code,
        input_kinds=scope.kinds,
        learnt=scope.learnt,
        function_names=tuple(sorted(scope.supplied)),
        functions={name: functions[name] for name in sorted(scope.supplied)},
    )
    complete = np.ones(len(table), dtype=bool) if kept is None else kept
    used, together = table.as_read(scope.kinds)
    taken = arguments.passed_as.get("subset")
    partial = kept is not None or taken is not None or bool(table.notes(SUBSET))
    noted: dict[str, dict[str, Any]] = {
        EVENT_CODES: {design.response: 2} if event_code == 2 else {},
        SUBSET: {"taken": taken} if partial else {},
        LEARNT: scope.learnt if partial else {},
    }
    return design, Rows(
        x=design.matrix(values, codes, kept, index),
        index=table.index if asked is None else table.index[asked],
        complete=complete.copy() if asked is None else complete[asked],
        outcome=outcome,
        weights=None if weight is None else frame.take(weight, kept).numbers().copy(),
        offset=frame.total_offset(terms, values, kept),
        strata=None if strata is None else strata.data,
        labels={name: _group_codes(frame.take(value, kept)) for name, value in groupings.items()},
        origin=Source.of(used | arguments.columns, kept, noted, together),
    )


def _checked_functions(functions: Any) -> dict[str, Callable[..., Any]]:
    if functions is None:
        return {}
    if not isinstance(functions, Mapping) or not all(
        isinstance(name, str) and callable(function) for name, function in functions.items()
    ):
        raise HazregError("functions must map names to functions, as in {'f': numpy.tanh}.")
    if taken := [name for name in (*SPECIALS, "Surv", "Q") if name in functions]:
        raise HazregError(f"functions cannot redefine {listing(taken)}. Choose another name.")
    return dict(functions)


def _refuse_unsupported(terms: Terms, specials: Collection[str], factors: str) -> None:
    for kind, calls in terms.specials.items():
        if calls and kind not in specials:
            raise HazregError(
                f"This model does not support {kind}(), so remove {calls[0].text} from the "
                "formula. coxph() supports it."
            )
    crossed = [term for term in terms.terms if len(term.variables) > 1]
    if crossed and factors != "dummies":
        reason = (
            "trees find interactions by themselves"
            if factors == "codes"
            else "every combination of the variables is a group already"
        )
        raise HazregError(
            f"This model takes no interaction terms such as {crossed[0].label}, because {reason}. "
            f"Write {' + '.join(crossed[0].variables)}."
        )


def _groupings(terms: Terms, labels: Mapping[str, Any], arguments: Arguments) -> dict[str, Value]:
    found = {
        name: arguments.read(name, given) for name, given in labels.items() if given is not None
    }
    for call in terms.specials["cluster"]:
        if "cluster" in found:
            raise HazregError("Give the clusters once: with one cluster() term, or with cluster=.")
        found["cluster"] = arguments.expression(frame.only_argument(call))
    return found


def _group_codes(value: Value) -> IntArray:
    if value.kind == "matrix":
        raise HazregError(f"{value.name} must be one column to label the rows.")
    return pd.factorize(value.data, sort=True)[0].astype(np.int64, copy=False)


def _lacking_in_removed(
    terms: Terms, arguments: Arguments, present: BoolArray | None, missing: str
) -> dict[str, BoolArray]:
    """R drops the rows that lack a subtracted variable too. Its numbers are kept, with a word."""
    lacking = {}
    for name in dict.fromkeys(name for node in terms.removed for name in node.names()):
        column = arguments.columns[name] = arguments.table.column(name)
        absent = column.isna().to_numpy() & (True if present is None else present)
        if absent.any():
            lacking[name] = absent
    if lacking and missing == "drop":
        warnings.warn(
            f"As in R, rows that lack {listing(lacking)} are dropped, although the formula "
            "subtracts it. To keep those rows, leave the column out of the data instead.",
            HazregWarning,
            stacklevel=4,
        )
    return lacking


def _rows_to_fit(
    lacking: Mapping[str, BoolArray], asked: BoolArray | None, missing: str, index: pd.Index
) -> BoolArray | None:
    if asked is not None and not asked.any():
        raise HazregError("No rows are left: each is outside the subset or has a weight of zero.")
    if lacking and missing == "raise":
        where = "; ".join(f"{n} in {name_rows(lacking[n], index)}" for n in list(lacking)[:5])
        raise HazregError(f"Values are missing: {where}. Fill them in, or use missing='drop'.")
    kept = frame.rows_present(lacking, asked)
    if kept is not None and not kept.any():
        worst = max(lacking, key=lambda name: np.count_nonzero(lacking[name]))
        raise HazregError(
            f"No rows are left, because each has a missing value. {worst} is missing in "
            f"{name_rows(lacking[worst], index)}."
        )
    return kept


def _factor(value: Value, kept: BoolArray | None, factors: str) -> Value | None:
    """The `kept` rows of a variable as a factor without unused levels, or None for numbers."""
    if value.kind in ("number", "matrix") and factors != "groups":
        return None
    value = frame.take(value, kept)
    if value.kind == "logical" and factors != "groups":
        return Value("factor", value.data, labels=("FALSE", "TRUE"))
    if value.kind == "text":
        value = with_levels(value, drop_unused(value).labels, "text")
        if factors != "groups":
            refuse_numbers_as_text(value)
    return drop_unused(as_factor(value))

"""Learn a design from the training rows: each variable's levels, and the columns that it makes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import BoolArray, FloatArray, IntArray
from ..core.errors import HazregError
from . import frame
from .columns import refuse_numbers_as_text
from .design import Design, stratum_of_rows
from .evaluate import Scope
from .leakage import refuse_outcome_as_covariate
from .matrix import Variable
from .rows import Accepts
from .terms import MARKED, Terms, kind_of
from .values import Value, as_factor, drop_unused, with_levels

_INSTEAD = {
    "pspline": "coxph() and survreg() do. Use ns() for a spline without a penalty.",
    "ridge": "coxph() and survreg() do. Here, write its variables as ordinary terms.",
    "tt": "coxph() does, and hare() finds effects that change with time by itself.",
}


def learn_design(
    formula: str,
    terms: Terms,
    scope: Scope,
    values: Mapping[str, Value],
    kept: BoolArray | None,
    index: pd.Index,
    accepts: Accepts,
    **recorded: Any,
) -> tuple[Design, FloatArray, IntArray | None]:
    """The design of the `kept` rows of `values`, with their matrix and their strata.

    `index` labels those rows. `recorded` are the design's fields on the outcome and the keywords.
    """
    refuse_outcome_as_covariate(terms, scope.kinds)
    _refuse_marked(terms, scope, accepts)
    variables, codes = {}, {}
    for name, node in terms.variables.items():
        inputs = tuple(dict.fromkeys(n for n in node.names() if n in scope.kinds))
        is_offset = node in terms.specials["offset"]
        factor = None if is_offset else _factor(values[name], kept, accepts.factors)
        if factor is None:
            suffixes, stem = values[name].labels or ("",), values[name].stem
            variables[name] = Variable(name, inputs, None, suffixes=suffixes, stem=stem)
        else:
            variables[name] = Variable(name, inputs, factor.labels, factor.contrast)
            codes[name] = factor.data.astype(np.int64)
    strata = stratum_of_rows(terms, values, kept)
    design = Design(
        formula=formula,
        response=terms.response.text,
        variables=variables,
        strata_levels=() if strata is None else strata.labels,
        inputs=tuple(dict.fromkeys(n for variable in variables.values() for n in variable.inputs)),
        factors=accepts.factors,
        omits_intercept=accepts.intercept and not terms.has_intercept,
        input_kinds=scope.kinds,
        learnt=scope.learnt,
        function_names=tuple(sorted(scope.supplied)),
        functions={name: scope.functions[name] for name in sorted(scope.supplied)},
        **recorded,
    )
    if accepts.check_width is not None:
        accepts.check_width(len(design.columns))
    x = design.matrix(values, codes, kept, index)
    return design, x, None if strata is None else strata.data.copy()


def _refuse_marked(terms: Terms, scope: Scope, accepts: Accepts) -> None:
    for name, node in terms.variables.items():
        kind = kind_of(node)
        if kind in MARKED and kind in scope.functions:
            raise HazregError(f"functions cannot redefine {kind}. Choose another name.")
        if kind in MARKED and kind not in accepts.specials:
            raise HazregError(f"This model does not support {name}. {_INSTEAD[kind]}")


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

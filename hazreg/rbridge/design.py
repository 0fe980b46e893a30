"""Have R build the design from the raw columns, to see whether the formula was read as R reads it.

R is sent the formula's syntax tree, never its text. It evaluates the tree where only the functions
listed here exist, so that no name or string of the user's can run as code.
"""

from typing import Any

import numpy as np
import pandas as pd

from ..core.surv import Surv
from ..formula import Design, Rows
from ..formula.parser import parse_formula
from ..formula.syntax import Call, Chain, Constant, Group, Name, Node, Unary
from ..formula.table import Table
from .report import Comparison, compare_values
from .session import RError, run_r

_MOST_TERMS = 200
_TOLERANCE = 1e-7
"""It allows for models that tie the times which differ only by rounding error."""
_SECTION = "The design, as R builds it from the raw columns"
_ORDERED = "R was told to give ordered factors treatment contrasts, as hazreg does."
_FUNCTIONS = """
    ~ + - * / ^ : %in% %% %/% ( ! & | == != < <= > >= list Surv strata cluster offset I c cbind seq
    rep unique as.numeric as.double as.integer as.logical as.character as.Date exp expm1 log log2
    log10 log1p sqrt abs sign floor ceiling trunc round sin asin cos acos tan atan sinh asinh cosh
    acosh tanh atanh plogis qlogis pmin pmax xor is.na ifelse scale poly bs ns factor ordered
    as.factor as.ordered droplevels addNA relevel interaction C cut findInterval sum mean median
    var sd IQR mad min max range quantile
"""
_SOURCE = """
function(tree, columns, kinds, kept, allowed, factors, intercept) {
  if (capabilities("ICU")) icuSetCollate(locale = "en_US")
  before <- options(contrasts = c("contr.treatment", "contr.treatment"))
  on.exit(options(before))
  known <- c(allowed, "T", "F", "pi", paste0("contr.", c("treatment", "sum", "helmert", "poly")))
  where <- list2env(mget(known, globalenv(), inherits = TRUE), parent = emptyenv())
  build <- function(node) switch(node$kind,
    name = as.name(node$value),
    constant = node$value,
    call = {
      stopifnot(node$value %in% allowed)
      as.call(c(as.name(node$value), setNames(lapply(node$parts, build), node$keywords)))
    }
  )
  formula <- structure(build(tree), class = "formula", .Environment = where)
  read <- function(x, kind) switch(kind,
    text = as.character(x), logical = as.logical(x), date = as.Date(x), ordered = as.ordered(x), x
  )
  data <- list2DF(Map(read, columns, kinds))
  layout <- terms(formula, specials = c("strata", "cluster"))
  attr(layout, "intercept") <- as.integer(intercept)
  frame <- model.frame(layout, data, na.action = na.pass)[kept, , drop = FALSE]
  for (k in seq_along(frame)[-1]) {
    column <- frame[[k]]
    if (is.character(column) || factors == "groups" || anyNA(match(levels(column), column)))
      frame[[k]] <- factor(column, exclude = NULL)
  }
  special <- attr(layout, "specials")
  uses <- attr(layout, "factors") > 0
  alone <- if (length(uses)) colSums(uses[unlist(special), , drop = FALSE]) == colSums(uses)
  strata <- if (length(special$strata)) as.numeric(interaction(frame[special$strata], drop = TRUE))
  if (length(uses)) for (k in unlist(special)) if (all(alone[uses[k, ]])) frame[[k]] <- 0
  if (factors != "dummies") {
    coded <- vapply(frame, is.factor, NA)
    frame[coded] <- lapply(frame[coded], function(column) as.numeric(column) - 1)
  }
  x <- model.matrix(layout, frame)
  x <- x[, attr(x, "assign") %in% which(!as.logical(alone)), drop = FALSE]
  list(x = x, y = unclass(frame[[1]]), strata = strata, offset = model.offset(frame),
       ordered = factors == "dummies" && any(vapply(frame, is.ordered, NA)))
}
"""


class _NotRError(Exception):
    """The formula has something that R would not read as hazreg does."""


def check_design(design: Design, rows: Rows) -> tuple[list[Comparison], list[str]]:
    """The lines of a cross-check, or a note on why there are none."""
    try:
        theirs = run_r(_SOURCE, ["survival", "splines"], **_arguments(design, rows))
    except (_NotRError, RError) as reason:
        return [], [f"R did not build the design from the raw columns. {reason}"]
    x = np.reshape(theirs["x"], (len(rows), -1))
    spread = np.abs(rows.x).max(axis=0) if x.shape == rows.x.shape else 1.0
    spread = np.where(spread > 0, spread, 1.0)
    pairs: dict[str, Any] = {"columns / largest": (rows.x / spread, x / spread)}
    if isinstance(y := rows.outcome, Surv):
        parts = [y.time, y.event] if y.entry is None else [y.entry, y.time, y.event]
        ours = np.column_stack(parts)
        size = np.r_[[y.time.max() or 1.0] * (len(parts) - 1), 1.0]
        pairs["outcome / largest"] = (ours / size, theirs["y"] / size)
    if rows.offset is not None:
        pairs["offset"] = (rows.offset, theirs["offset"])
    if rows.strata is not None:
        pairs["strata"] = (pd.factorize(rows.strata)[0], pd.factorize(theirs["strata"])[0])
    lines = [
        compare_values(_SECTION, name, a, b, _TOLERANCE, 1.0) for name, (a, b) in pairs.items()
    ]
    return lines, [_ORDERED] * bool(theirs["ordered"][0])


def _arguments(design: Design, rows: Rows) -> dict[str, Any]:
    origin = rows.origin
    assert origin is not None
    if design.function_names:
        raise _NotRError("The formula calls functions of your own.")
    if design.special_terms:  # Outside a model, R would read (1 | centre) as a logical "or".
        raise _NotRError(f"The check does not pass {design.special_terms[0]} to R.")
    if len(design.terms) > _MOST_TERMS:
        raise _NotRError(f"The formula has more than {_MOST_TERMS} terms.")
    learns = any(text != design.response for text in design.learnt)
    if learns and (rows.units.is_frequency or (origin.partial and not origin.columns)):
        raise _NotRError("The formula learnt knots or centres from rows that R would not see.")
    table = Table(origin.whole)
    left, right = parse_formula(design.formula)
    names = [name for name in dict.fromkeys([*left.names(), *right.names()]) if name in table.names]
    columns, kinds = {}, []
    for name in names:
        value = table.value(name)
        if value.kind == "date" and (value.data % 1 > 0).any():
            raise _NotRError(f"{name} has times of day, which R counts in other units.")
        kinds.append("ordered" if value.ordered else value.kind)
        columns[name] = (
            pd.Categorical.from_codes(value.data, list(value.labels))
            if value.labelled
            else value.data.astype(float)
        )
    return {
        "tree": _call("~", [left, right]),
        "columns": columns,
        "kinds": np.array(kinds),
        "kept": np.ones(len(table), dtype=bool) if origin.kept is None else origin.kept,
        "allowed": np.array(_FUNCTIONS.split()),
        "factors": design.factors,
        "intercept": not design.omits_intercept,
    }


def _tree(node: Node) -> dict[str, Any]:
    if isinstance(node, Name):
        return {"kind": "name", "value": node.name}
    if isinstance(node, Constant):
        return {"kind": "constant", "value": node.value}
    if isinstance(node, Chain):
        tree = _tree(node.parts[0])
        for operator, part in zip(node.operators, node.parts[1:], strict=True):
            tree = _call(operator, []) | {"parts": [tree, _tree(part)]}
        return tree
    if isinstance(node, Call):
        return _call(node.function, node.parts) | {"keywords": np.array(node.keywords, dtype=str)}
    assert isinstance(node, Group | Unary)
    return _call(node.operator if isinstance(node, Unary) else "(", node.parts)


def _call(function: str, parts: Any) -> dict[str, Any]:
    if function not in _FUNCTIONS.split():
        raise _NotRError(f"The check does not pass {function} to R.")
    return {"kind": "call", "value": function, "parts": [*map(_tree, parts)], "keywords": None}

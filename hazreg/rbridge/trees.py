"""Expressions for R as checked syntax trees, so that no name or string of the user's runs as code.

`SOURCE` rebuilds a tree as a call, to be evaluated where only the listed functions exist.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..formula.syntax import Call, Chain, Constant, Group, Name, Node, Unary

_LISTED = """
    ~ + - * / ^ : %in% %% %/% ( ! & | == != < <= > >= list Surv strata cluster offset I c cbind seq
    rep unique as.numeric as.double as.integer as.logical as.character as.Date exp expm1 log log2
    log10 log1p sqrt abs sign floor ceiling trunc round sin asin cos acos tan atan sinh asinh cosh
    acosh tanh atanh plogis qlogis pmin pmax xor is.na ifelse scale poly bs ns factor ordered
    as.factor as.ordered droplevels addNA relevel interaction C cut findInterval sum mean median
    var sd IQR mad min max range quantile pspline ridge tt frailty frailty.gamma frailty.gaussian
    contr.treatment contr.sum contr.helmert contr.poly contr.SAS
"""
FUNCTIONS = tuple(_LISTED.split())
_CONTRAST = re.compile(r"(contr\.)?(treatment|sum|helmert|poly|SAS)")

SOURCE = """
  where <- list2env(mget(c(setdiff(allowed, "tt"), "T", "F", "pi"), globalenv(), inherits = TRUE),
                    parent = emptyenv())
  build <- function(node) switch(node$kind,
    name = as.name(node$value),
    constant = node$value,
    missing = NA,
    call = {
      stopifnot(node$value %in% allowed)
      as.call(c(as.name(node$value), setNames(lapply(node$parts, build), node$keywords)))
    }
  )
  # R's own parser reads the text too, only for its tree to be compared. That is never evaluated.
  parsed_alike <- function(text, tree) {
    respelt <- c("&&" = "&", "||" = "|", True = "TRUE", False = "FALSE", None = "NULL")
    words <- function(x) {
      if (is.call(x) && identical(x[[1]], quote(Q))) x <- as.name(x[[2]])
      if (is.call(x) && identical(x[[1]], quote(`::`))) x <- x[[3]]
      if (is.call(x)) {
        keywords <- if (is.null(names(x))) character(length(x)) else names(x)
        return(list(keywords, unname(lapply(as.list(x), words))))
      }
      word <- if (is.numeric(x)) sprintf("%.15g", x) else as.character(c(x, "NULL")[[1]])
      if (word %in% c(NA, "NaN")) "NA" else if (word %in% names(respelt)) respelt[[word]] else word
    }
    # Within brackets, a line break does not end the expression.
    theirs <- tryCatch(str2lang(paste0("(", text, "\\n)")), error = function(e) NULL)
    if (is.null(theirs)) NA else identical(words(theirs[[2]]), words(build(tree)))
  }
"""


class NotRError(Exception):
    """The formula has something that R would not read as hazreg does."""


def tree_of(node: Node) -> dict[str, Any]:
    if isinstance(node, Name):
        return {"kind": "name", "value": node.name}
    if isinstance(node, Constant):
        is_missing = isinstance(node.value, float) and np.isnan(node.value)
        return {"kind": "missing" if is_missing else "constant", "value": node.value}
    if isinstance(node, Chain):
        tree = tree_of(node.parts[0])
        for operator, part in zip(node.operators, node.parts[1:], strict=True):
            tree = call_of(operator, []) | {"parts": [tree, tree_of(part)]}
        return tree
    if isinstance(node, Call):
        # R calls whichever function the contrasts name.
        if node.function == "C" and not all(map(_CONTRAST.fullmatch, _words(node.parts[1:]))):
            raise NotRError(f"The check does not pass the contrasts of {node.text} to R.")
        return call_of(node.function, node.parts) | {"keywords": np.array(node.keywords, dtype=str)}
    assert isinstance(node, Group | Unary)
    return call_of(node.operator if isinstance(node, Unary) else "(", node.parts)


def call_of(function: str, parts: Sequence[Node]) -> dict[str, Any]:
    if function not in FUNCTIONS:
        raise NotRError(f"The check does not pass {function} to R.")
    return {"kind": "call", "value": function, "parts": [*map(tree_of, parts)], "keywords": None}


def hides_contrasts(column: str) -> bool:
    """Whether R would take this column's text for the name of a function that makes contrasts."""
    return column.startswith("contr.") and column in FUNCTIONS


def _words(nodes: Sequence[Node]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, Name):
            yield node.name
        elif isinstance(node, Constant) and isinstance(node.value, str):
            yield node.value
        yield from _words(node.parts)

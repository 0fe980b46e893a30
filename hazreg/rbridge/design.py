"""Have R build the design from the raw columns, to see whether the formula was read as R reads it.

R chooses the rows too. It evaluates syntax trees, as `trees` sends them, and never text.
"""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import FloatArray
from ..core.surv import Surv
from ..data.outcomes import CENSORED, IntervalOutcome, StateOutcome
from ..formula import Design, Rows
from ..formula.parser import parse_expression, parse_formula
from ..formula.syntax import Name, Node
from ..formula.table import Table
from . import trees
from .report import Comparison, compare_values
from .session import RError, run_r
from .trees import NotRError

_MOST_TERMS = 200
_MOST_REPEATS = 1_000_000
_TOLERANCE = 1e-7
"""It allows for models that tie the times which differ only by rounding error."""
_SECTION = "The design, as R builds it from the raw columns"
_NOTES = {
    "ordered": "R was told to give ordered factors treatment contrasts, as hazreg does.",
    "skips_missing": "R was told to use na.rm = TRUE in median() and the like, as hazreg does.",
}
_SOURCE = (
    """
function(text, tree, keywords, columns, kinds, kept, allowed, factors, intercept, frailty,
         repeats) {
  if (capabilities("ICU")) icuSetCollate(locale = "en_US")
  before <- options(contrasts = c("contr.treatment", "contr.treatment"))
  on.exit(options(before))"""
    + trees.SOURCE
    + """
  # A model does the rest of what these terms mean.
  where$tt <- identity
  where$ridge <- function(..., theta, df, eps, scale) cbind(...)
  where$frailty <- function(x, ...) factor(x)
  skips_missing <- FALSE
  for (name in c("sum", "mean", "median", "var", "sd", "IQR", "mad", "min", "max", "range",
                 "quantile")) where[[name]] <- local({
    summarise <- where[[name]]
    function(..., na.rm) {
      if (missing(na.rm) && anyNA(list(...), recursive = TRUE)) skips_missing <<- TRUE
      summarise(..., na.rm = missing(na.rm) || na.rm)
    }
  })
  as_frailty <- function(x) {
    if (!is.call(x)) return(x)
    name <- as.character(x[[1]])
    if (name == "|" && identical(x[[2]], 1)) return(call("frailty", x[[3]]))
    if (startsWith(name, "frailty.")) x[[1]] <- quote(frailty)
    if (name %in% c("~", "+", "(")) as.call(lapply(x, as_frailty)) else x
  }
  formula <- if (frailty) as_frailty(build(tree)) else build(tree)
  read <- function(x, kind) switch(kind,
    text = as.character(x), logical = as.logical(x), date = as.Date(x), ordered = as.ordered(x),
    replace(x, is.na(x), NA)  # NaN would be a level of factor(x).
  )
  data <- list2DF(Map(read, columns, kinds))
  layout <- terms(structure(formula, class = "formula", .Environment = where),
                  specials = c("strata", "cluster", "frailty"))
  attr(layout, "intercept") <- as.integer(intercept)
  # Frequency weights are repeated rows, from which knots and centres are computed.
  first <- seq_len(nrow(data))
  if (!is.null(repeats)) {
    data <- data[rep(first, repeats), , drop = FALSE]
    first <- ifelse(repeats > 0, cumsum(repeats), NA)
  }
  frame <- model.frame(layout, data, na.action = na.pass)
  used <- !Reduce(`|`, lapply(frame, function(column) rowSums(as.matrix(is.na(column))) > 0))
  for (keyword in names(keywords)) {
    value <- eval(build(keywords[[keyword]]), data, where)
    used <- used & !is.na(value) & (!keyword %in% c("subset", "weights") | !value %in% 0)
  }
  frame <- frame[first[kept], , drop = FALSE]
  for (k in seq_along(frame)[-1]) {
    column <- frame[[k]]
    if (is.character(column) || factors == "groups" || anyNA(match(levels(column), column)))
      frame[[k]] <- structure(factor(column, exclude = NULL), contrasts = attr(column, "contrasts"))
  }
  special <- attr(layout, "specials")
  uses <- attr(layout, "factors") > 0
  alone <- if (length(uses)) colSums(uses[unlist(special), , drop = FALSE]) == colSums(uses)
  groups <- function(k) if (length(k)) as.numeric(interaction(frame[k], drop = TRUE))
  found <- list(strata = groups(special$strata), frailty = groups(special$frailty))
  if (length(uses)) for (k in unlist(special)) if (all(alone[uses[k, ]])) frame[[k]] <- 0
  if (factors != "dummies") {
    coded <- vapply(frame, is.factor, NA)
    frame[coded] <- lapply(frame[coded], function(column) as.numeric(column) - 1)
  }
  x <- model.matrix(layout, frame)
  y <- frame[[1]]
  c(found, list(
    x = x[, attr(x, "assign") %in% which(!as.logical(alone)), drop = FALSE],
    y = unclass(y), type = attr(y, "type"), states = attr(y, "states"),
    offset = model.offset(frame), used = used[first] %in% TRUE, parsed = parsed_alike(text, tree),
    skips_missing = skips_missing,
    ordered = factors == "dummies" && any(vapply(frame, is.ordered, NA))
  ))
}
"""
)


def check_design(design: Design, rows: Rows) -> tuple[list[Comparison], list[str]]:
    """The lines of a cross-check, or a note on why there are none."""
    try:
        arguments, knows_rows = _arguments(design, rows)
        theirs = run_r(_SOURCE, ["survival", "splines"], **arguments)
    except (NotRError, RError) as reason:
        return [], [f"R did not build the design from the raw columns. {reason}"]
    x = np.reshape(theirs["x"], (len(rows), -1))
    spread = np.abs(rows.x).max(axis=0) if x.shape == rows.x.shape else 1.0
    spread = np.where(spread > 0, spread, 1.0)
    pairs: dict[str, Any] = {"columns / largest": (rows.x / spread, x / spread)}
    pairs |= _outcomes(rows, theirs)
    if rows.offset is not None:
        pairs["offset"] = (rows.offset, theirs["offset"])
    for name, groups in (("strata", rows.strata), ("frailty", rows.frailty)):
        if groups is not None:
            pairs[name] = (pd.factorize(groups)[0], pd.factorize(theirs[name])[0])
    lines = [
        compare_values(_SECTION, name, a, b, _TOLERANCE, 1.0) for name, (a, b) in pairs.items()
    ]
    kept = arguments["kept"]
    used = (theirs["used"] == 1) & (knows_rows | kept)
    same = bool((used == kept).all())
    lines.append(Comparison(_SECTION, "rows used", int(kept.sum()), int(used.sum()), None, same))
    if theirs["parsed"][0] == 0:
        lines.append(Comparison(_SECTION, "syntax tree", "one tree", "another", None, False))
    return lines, [note for name, note in _NOTES.items() if theirs[name][0]]


def _outcomes(rows: Rows, theirs: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Every kind of outcome, as an entry time and the limits between which the event lies."""
    outcome, (kind,), (*times, status) = rows.outcome, theirs["type"], theirs["y"].T
    pairs = {}
    if isinstance(outcome, StateOutcome):
        states = pd.Index(outcome.states).get_indexer(theirs["states"] or [])
        entered = np.r_[CENSORED, states].take(status.astype(np.int64), mode="clip")
        pairs["state entered"], outcome = (outcome.destination * 1.0, entered), outcome.follow_up
    assert isinstance(outcome, Surv | IntervalOutcome)
    ours = IntervalOutcome.of(outcome)
    entry = [times.pop(0)] if kind.endswith("counting") else []
    if kind != "interval":  # Whose codes are 0 right-censored, 1 exact, 2 left and 3 interval.
        status = np.where(status > 0, 1, 2 if kind == "left" else 0)
    lower = np.where(status == 2, -np.inf, times[0])
    upper = np.select([status == 0, status == 3], [np.inf, times[-1]], times[0])
    own = np.array([ours.lower, ours.upper] + ([] if ours.entry is None else [ours.entry]))
    size = np.abs(own[np.isfinite(own)]).max() or 1.0
    return {"outcome / largest": (own / size, np.array([lower, upper, *entry]) / size)} | pairs


def _arguments(design: Design, rows: Rows) -> tuple[dict[str, Any], bool]:
    """Those of `_SOURCE`, and whether they tell R every reason for which a row is left out."""
    origin = rows.origin
    assert origin is not None
    if design.function_names:
        raise NotRError("The formula calls functions of your own.")
    if len(design.terms) > _MOST_TERMS:
        raise NotRError(f"The formula has more than {_MOST_TERMS} terms.")
    is_original = origin.data is not None  # And not the rows of a refit.
    table = Table(origin.data if is_original else origin.whole)
    stated = {name: text for name, text in design.arguments.items() if text is not False}
    keywords = _keywords(stated, table) if is_original else {}
    kept = np.ones(len(table), dtype=bool) if origin.kept is None else origin.kept
    repeats = None
    if any(text != design.response for text in design.learnt):
        if origin.partial and not origin.columns:
            raise NotRError("The formula learnt knots or centres from rows that R would not see.")
        if rows.units.is_frequency:
            repeats = _repeats(rows, table, stated.get("weights"))
    if rows.units.is_frequency and repeats is None:
        keywords.pop("subset", None)  # It may hold a median, which counts the repeated rows.
    left, right = parse_formula(design.formula)
    names = [name for node in (left, right, *keywords.values()) for name in node.names()]
    arguments = _columns(table, [name for name in dict.fromkeys(names) if name in table.names]) | {
        "text": design.formula,
        "tree": trees.call_of("~", [left, right]),
        "keywords": {name: trees.tree_of(node) for name, node in keywords.items()},
        "kept": kept,
        "allowed": np.array(trees.FUNCTIONS),
        "factors": design.factors,
        "intercept": not design.omits_intercept,
        "frailty": design.frailty_term is not None,
        "repeats": repeats,
    }
    return arguments, is_original and len(keywords) == len(stated) and rows.competing is None


def _keywords(stated: dict[str, Any], table: Table) -> dict[str, Node]:
    """`subset`, `weights` and the like, where they were given as text that is valid R."""
    found = {}
    for keyword, text in stated.items():
        if text is not None:
            with suppress(NotRError):
                node = Name(text) if text in table.names else parse_expression(text)
                trees.tree_of(node)
                found[keyword] = node
    return found


def _repeats(rows: Rows, table: Table, weights: Any) -> FloatArray:
    """The frequency weight of every row of the table."""
    counts = rows.weights_or_ones
    if len(counts) < len(table):
        if weights not in table.names:
            raise NotRError("The formula learnt knots or centres from rows that R would not see.")
        counts = np.nan_to_num(table.value(weights).numbers()).clip(0)
    if counts.sum() > _MOST_REPEATS:
        raise NotRError(f"The frequency weights stand for more than {_MOST_REPEATS:,} rows.")
    return counts


def _columns(table: Table, names: list[str]) -> dict[str, Any]:
    columns, kinds = {}, []
    for name in names:
        value = table.value(name)
        if trees.hides_contrasts(name):
            raise NotRError(f"{name} is the name of a column, and in R that of a function.")
        if value.kind == "date" and (value.data % 1 > 0).any():
            raise NotRError(f"{name} has times of day, which R counts in other units.")
        kinds.append("ordered" if value.ordered else value.kind)
        columns[name] = (
            pd.Categorical.from_codes(value.data, list(value.labels))
            if value.labelled
            else value.data.astype(float)
        )
    return {"columns": columns, "kinds": np.array(kinds)}

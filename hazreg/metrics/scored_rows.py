"""The weights and clusters of the rows that a fit is scored on."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..core.arrays import FloatArray, IntArray
from ..core.errors import HazregError
from ..formula import Rows
from ..formula.arguments import Arguments
from ..formula.frame import only_argument
from ..formula.parser import parse_expression
from ..formula.table import Table
from ..formula.terms import expand
from ..results import RegressionResults, Results
from .inputs import Scored


def scored_rows(
    fit: Results, rows: Rows, newdata: Any, weights: Any = None, cluster: Any = None
) -> Scored:
    """The complete `rows` of `newdata`, or for None the training rows, as metrics take them."""
    found, subjects = weights_and_clusters(fit, rows, newdata, weights, cluster)
    return Scored(rows.y, weights=found, cluster=subjects)


def weights_and_clusters(
    fit: Results, rows: Rows, newdata: Any, weights: Any = None, cluster: Any = None
) -> tuple[FloatArray | None, IntArray | None]:
    """Unless they are given, they are read as the fit read its own, if the columns are there."""
    if newdata is None and weights is None and cluster is None:
        return rows.weights, rows.subjects
    found = {"weights": rows.weights, "cluster": rows.subjects}
    given = {"weights": weights, "cluster": cluster}
    table = Table(rows.source if newdata is None else newdata)
    arguments = Arguments(table, fit.design.functions or {})
    kept = slice(None) if newdata is None else rows.complete
    for keyword, value in given.items():
        if value is None and newdata is not None:
            value = as_fitted(fit, keyword, table)
        if value is not None:
            column = arguments.read(keyword, value)
            if column.missing()[kept].any():
                raise HazregError(
                    f"{keyword} is missing in {column.missing()[kept].sum()} of the rows to score. "
                    "Fill it in, or drop those rows."
                )
            values = np.asarray(column.numbers() if keyword == "weights" else column.data)[kept]
            found[keyword] = values
    return found["weights"], found["cluster"]


def are_training_rows(fit: Results, rows: Rows) -> bool:
    return fit.training is not None and np.array_equal(fit.training.y.time, rows.y.time)


def flattery(fit: Results, rows: Rows) -> list[str]:
    """A note if the training rows were passed as new ones. Not even a forest then holds any out."""
    passed = rows is not fit.training and are_training_rows(fit, rows)
    return ["These are the training rows, which flatter the model."] * passed


def within_strata(fit: Results, rows: Rows, scored: Scored) -> Scored:
    """A regression ranks subjects only within its strata, each of which has a hazard of its own."""
    return replace(scored, strata=rows.strata) if isinstance(fit, RegressionResults) else scored


def as_fitted(fit: Results, keyword: str, table: Table) -> str | None:
    """The column or expression that the fit took for `keyword`, if `table` has what it reads."""
    passed = fit.design.arguments
    texts = [passed.get(keyword)]
    if keyword == "cluster":
        texts += [only_argument(call).text for call in expand(fit.formula).specials["cluster"]]
        texts += [passed.get("id")]
    for text in (each for each in texts if isinstance(each, str)):
        if text in table.names or (set(parse_expression(text).names()) <= set(table.names)):
            return text
    return None


def take_scored(scored: Scored, rows: IntArray) -> Scored:
    return scored.take(rows)

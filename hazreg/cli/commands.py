"""What the commands do. Each returns False only if a cross-check found a difference."""

import os
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

import pandas as pd

from ..core.catalogue import model_function, result_classes
from ..core.errors import HazregError, listing, warn
from ..formula.syntax import Name
from ..formula.terms import expand
from ..loading import load
from ..results import RegressionResults, Results, StateResults
from ..results.quantities import at_times, default_quantity, risk_of_cause, time_to_event
from ..storage.atomic import check_target
from .keywords import given_keywords
from .output import spelt_out, write_csv
from .tables import Request, read_table


def fit(given: Namespace) -> bool:
    """Both ``fit`` and ``crosscheck``, which differ in what they print."""
    if "~" not in given.formula and "~" in given.data and not os.path.exists(given.data):
        raise HazregError("The formula comes before the data: MODEL FORMULA DATA.")
    _check_outputs(given)
    keywords = given_keywords(given)
    named = [value for value in keywords.values() if isinstance(value, str)]
    groups = _grouping_columns(given.formula, keywords)
    data = read_table(given.data, _request(given, [given.formula, *named], groups=groups))
    fitted = model_function(given.model)(given.formula, data, **keywords)
    if given.save is not None:
        fitted.save(given.save)
    check = None
    if given.command == "crosscheck":
        from ..rbridge import crosscheck

        check = crosscheck(fitted)
    if given.report is not None:
        from .report import write_report

        write_report(given.report, fitted, given.data, check)
    summary = (fitted if check is None else check).summary()
    print(getattr(summary, f"as_{given.format}")().rstrip("\n"))
    return check is None or check.ok


def predict(given: Namespace) -> bool:
    if given.quantity and not given.times:
        raise HazregError(f"--quantity {given.quantity} needs --times, such as --times 365,730.")
    fitted = load(given.saved, names=given.names and [n.strip() for n in given.names.split(",")])
    is_named = given.cause or fitted.only_cause is not None
    causes = fitted.causes if isinstance(fitted, StateResults) and not is_named else ()
    if len(causes) > 1 and (given.risk or given.quantiles or not given.times):
        raise HazregError(
            f"Say which cause is meant, with --cause and one of {listing(causes, 20)}. Or give "
            "--times alone, for the incidence of each."
        )
    if given.risk and not isinstance(fitted, RegressionResults | StateResults):
        raise HazregError(f"--risk needs a regression model, and this is {fitted.model_name}.")
    inputs, identifiers = fitted.design.inputs, given.id or []
    # What was text in training stays text, although these rows may all look like numbers.
    kinds = fitted.design.input_kinds
    data = read_table(
        given.data,
        _request(
            given,
            [*inputs, *identifiers],
            keep_empty_rows=True,
            copied=tuple(name for name in identifiers if name not in inputs),
            labels=tuple(name for name in inputs if kinds.get(name) in ("text", "factor")),
        ),
    )
    curves = fitted.predict(data)
    first = {name: spelt_out(data[name]) for name in identifiers} or {"row": data.index}
    parts = [pd.DataFrame({name: column.array for name, column in first.items()})]
    if given.times:
        for name, table in _at_times(fitted, curves, given).items():
            parts.append(_named(table, name))
    if given.quantiles:
        parts.append(
            _named(time_to_event(fitted, curves, given.cause).quantile(given.quantiles), "quantile")
        )
    if given.risk:
        parts.append(risk_of_cause(fitted, data, given.cause).to_frame())
    if len(parts) == 1:
        parts.append(time_to_event(fitted, curves, given.cause).median().to_frame())
    if lacking := int((~curves.complete).sum()):
        warn(f"{lacking:,} of {len(curves):,} rows lack a covariate, and get NA.")
    write_csv(pd.concat([part.reset_index(drop=True) for part in parts], axis=1))
    return True


def _at_times(fitted: Any, curves: Any, given: Namespace) -> dict[str, pd.DataFrame]:
    """Each table that was asked for, by the start of its columns' names."""
    quantity = given.quantity or default_quantity(fitted)
    tables = at_times(fitted, curves, quantity, given.cause, given.times)
    return {quantity + f"_{name}" * bool(name): table for name, table in tables.items()}


def _grouping_columns(formula: str, keywords: dict[str, Any]) -> tuple[str, ...]:
    """The columns that label subjects, clusters, strata or frailties."""
    specials = expand(formula).specials
    calls = [call for kind in ("strata", "cluster", "frailty") for call in specials[kind]]
    named = [part.name for call in calls for part in call.parts if isinstance(part, Name)]
    given = (keywords.get(keyword) for keyword in ("id", "cluster"))
    return (*named, *(name for name in given if isinstance(name, str)))


def _request(given: Namespace, expressions: Iterable[str], **more: Any) -> Request:
    stated = {name: getattr(given, name) for name in ("sep", "decimal", "encoding", "sheet")}
    return Request(tuple(expressions), na=tuple(given.na), text=tuple(given.text), **stated, **more)


def _check_outputs(given: Namespace) -> None:
    """Refuse before a long fit what would fail after it, or would overwrite the data."""
    outputs = [path for path in (given.save, given.report) if path is not None]
    if given.save is not None and not issubclass(result_classes(given.model)[0], Results):
        raise HazregError(f"{given.model} gives no model to predict from, so it has no --save.")
    targets = [str(check_target(path)) for path in outputs]
    if len({os.path.realpath(given.data), *targets}) <= len(targets):
        raise HazregError("DATA, --save and --report must be different files.")


def _named(table: pd.DataFrame, quantity: str) -> pd.DataFrame:
    return table.rename(columns=lambda at: f"{quantity}_{at:.15g}")

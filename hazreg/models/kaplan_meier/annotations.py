"""The test and the hazard ratios that a plot prints beside its curves."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from ...core.arrays import IntArray
from ...core.catalogue import model_function
from ...core.errors import HazregError
from ...core.quiet import collected_warnings
from ...formula import Rows
from ...formula.model_frame import own_keywords
from ...report.numbers import NOT_ESTIMABLE, pvalue_phrase, uninformative_ratio
from .logrank import LogRankResults


def pvalue_line(test: LogRankResults) -> str:
    name = "Gray's test" if test.cause else "Robust log-rank" if test.robust else "Log-rank"
    return f"{name} {pvalue_phrase(test.pvalue)}"


def hazard_ratio_lines(arguments: dict[str, Any], names: Sequence[str], alpha: float) -> list[str]:
    """From a Cox model of the groups alone, against the first."""
    with collected_warnings():  # A coefficient that diverges is printed as not estimable.
        ratios = model_function("coxph")(**arguments).hazard_ratios(alpha).to_numpy()

    def text(ratio: float, low: float, high: float) -> str:
        if not low > 0 or uninformative_ratio(low, high):
            return NOT_ESTIMABLE
        shown = [f"{x:.2f}" if x >= 0.01 else f"{x:.1g}" for x in (ratio, low, high)]
        return f"{shown[0]} ({100 * (1 - alpha):g}% CI {shown[1]} to {shown[2]})"

    pairs = zip(names[1:], ratios, strict=True)
    return [f"HR, {name} vs {names[0]}: {text(*numbers)}" for name, numbers in pairs]


def comparison(rows: Rows, group: IntArray, robust: bool) -> dict[str, Any]:
    """The arguments of a model that compares exactly the groups that are drawn."""
    if not group.any():
        raise HazregError("There is one curve, so nothing to compare. Put a variable after the ~.")
    y = rows.y
    data: dict[str, Any] = {"time": y.time, "event": y.event, "group": pd.Categorical(group)}
    if y.entry is not None:
        data["entry"] = y.entry
    formula = f"Surv({'entry, ' * (y.entry is not None)}time, event) ~ group"
    return {
        "formula": formula,
        "data": pd.DataFrame(data),
        "robust": robust,
        **own_keywords(rows.units),
    }

"""The numbers in a table of baseline characteristics, from one row for each subject."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...core.arrays import BoolArray, FloatArray, IntArray
from ...core.errors import HazregError
from ...core.surv import name_rows
from ...data.units import SamplingUnits
from ...formula.arguments import Arguments, declare_units
from ...formula.frame import find_missing, take
from ...formula.functions.observations import Observations
from ...formula.values import Value, as_factor, drop_unused
from ...numerics.weighting import weighted_quantiles
from ..differences import difference_of_means, difference_of_shares, group_moments

MAX_LEVELS = 100
_QUARTILES = (0.25, 0.5, 0.75)


@dataclass(frozen=True, eq=False)
class Groups:
    """The subjects' groups. The first `n_compared` are compared. Totals end with everyone's."""

    code: IntArray
    labels: list[str]
    n_compared: int
    units: SamplingUnits

    def totals(self, chosen: BoolArray) -> FloatArray:
        counts = np.bincount(self.code[chosen], self.units.repeats[chosen], len(self.labels))
        return np.append(counts, counts.sum())


def baseline_rows(
    arguments: Arguments, weights: Any, weight_type: str | None, id: Any, time: Any, subset: Any
) -> tuple[IntArray, SamplingUnits, Callable[[Value], Value]]:
    """A row for each subject, their units, and what takes a variable at those rows."""
    index, values = arguments.table.index, arguments.unit_values({"weights": weights, "id": id})
    if time is not None:
        if "id" not in values:
            raise HazregError("time picks each subject's earliest row, so it needs id.")
        values["time"] = arguments.read("time", time)
    asked = arguments.subset(subset)
    if "weights" in values:
        asked = arguments.positive(values["weights"], asked)
    for name, absent in find_missing(values.values(), asked, index).items():
        raise HazregError(f"{name} is missing in {name_rows(absent, index)}. Leave those rows out.")
    rows = np.arange(len(index)) if asked is None else np.flatnonzero(asked)
    if not len(rows):
        raise HazregError("There are no rows to describe.")
    units = declare_units(values, asked, len(rows), None, weight_type, id is False)
    if (subject := units.subject) is None:
        return rows, units, lambda value: take(value, asked)
    when = np.zeros(len(rows))
    if time is not None:
        order = values["time"]
        when = (order.data if order.kind == "date" else order.numbers())[rows]
    earliest = np.flatnonzero(when == -units.largest_per_subject(-when)[subject])
    first = np.empty(subject.max() + 1, dtype=np.int64)
    first[subject[earliest]] = earliest

    def of_subjects(value: Value) -> Value:
        own, chosen = (value.data[rows[each]] for each in (earliest, first[subject[earliest]]))
        if (differs := (own != chosen) & ~(np.isnan(own) & np.isnan(chosen))).any():
            cure = "Pass time with the column that orders the rows, to describe the earliest"
            raise HazregError(
                f"{units.name_subject(earliest[differs.argmax()])} has several values of "
                f"{value.name}. {cure if time is None else 'They have the same time. Keep one'}, "
                "or leave that variable out."
            )
        return replace(value, data=value.data[rows[first]], undefined=None)

    if "weights" in values:
        of_subjects(values["weights"])
    return rows[first], units.take(first), of_subjects


def factor_of(value: Value) -> Value:
    if value.kind == "logical":
        codes = np.where(value.missing(), -1, value.data).astype(np.int64)
        return Value("factor", codes, labels=("No", "Yes"), name=value.name)
    n_levels = len(value.labels) if value.kind == "factor" else len(pd.unique(value.data))
    if n_levels > MAX_LEVELS:
        raise HazregError(
            f"{value.name} has {n_levels:,} different values, and a table can show {MAX_LEVELS}. "
            "Group them, or leave it out by listing the variables to describe."
        )
    return as_factor(value) if value.kind == "factor" else drop_unused(as_factor(value))


def describe_levels(
    factor: Value, groups: Groups
) -> tuple[list[tuple[str, dict[str, Any]]], float]:
    shape, units = (len(groups.labels), len(factor.labels) + 1), groups.units
    cell = groups.code * shape[1] + factor.data + 1
    counts, totals = (
        np.bincount(cell, each, math.prod(shape)).reshape(shape)[:, 1:]
        for each in (units.repeats, units.weights_or_ones)
    )
    smd = difference_of_shares(totals[: groups.n_compared]) if groups.n_compared > 1 else math.nan
    counts, totals = (np.vstack([each, each.sum(axis=0)]) for each in (counts, totals))
    with np.errstate(invalid="ignore"):
        percent = 100 * totals / totals.sum(axis=1, keepdims=True)
    levels = enumerate(factor.labels)
    return [(level, {"n": counts[:, k], "percent": percent[:, k]}) for k, level in levels], smd


def describe_numbers(value: Value, groups: Groups) -> tuple[dict[str, Any], float]:
    known, units, size = ~value.missing(), groups.units, len(groups.labels)
    x, code = value.data[known].astype(np.float64), groups.code[known]
    weights, repeats = units.weights_or_ones[known], units.repeats[known]
    within = group_moments(x, code, size, weights, repeats)
    mean, variance = np.hstack([within, group_moments(x, code * 0, 1, weights, repeats)])
    count = groups.n_compared
    smd = difference_of_means(mean[:count], variance[:count]) if count > 1 else math.nan
    quartiles = np.full((size + 1, 3), np.nan)
    for k in range(size + 1):
        if not len(part := x[chosen := code == k if k < size else slice(None)]):
            continue
        if units.is_sampling:
            quartiles[k] = weighted_quantiles(part, weights[chosen], _QUARTILES)
        else:
            counts = weights[chosen] if units.is_frequency else None
            quartiles[k] = Observations(part, counts).quantiles(_QUARTILES)
    found = {"n": groups.totals(known), "mean": mean, "sd": np.sqrt(variance)}
    return found | dict(zip(("q1", "median", "q3"), quartiles.T, strict=True)), smd

"""What a stepwise model says about each variable, in words and in hazard ratios."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...core.arrays import BoolArray, FloatArray
from ...formula import Design, Rows
from ...numerics.significance import normal_quantile
from ...numerics.weighting import quantile_positions, weighted_quantiles
from ...report.numbers import uninformative_ratio
from .model import LogHazard
from .terms import LINEAR, TIME, Term

_QUARTILES = (0.25, 0.5, 0.75)
_MOST_VALUES = 20
"""A number with more values is not compared value by value, even if it is made a factor."""


def findings(design: Design, terms: Sequence[Term], selected: bool) -> pd.DataFrame:
    """A line or more for each term of the formula."""
    label_of = {column: label for label, own in design.terms.items() for column in own}
    label_of[TIME] = "time"
    lines: list[tuple[str, str]] = []
    for label, columns in design.terms.items():
        own = [term for term in terms if any(variable in columns for variable, _ in term)]
        partners = sorted({v for term in own for v, _ in term if v not in columns})
        words = [
            "changes with time" if v == TIME else f"depends on {label_of[v]}" for v in partners
        ]
        if any(v in columns and knot != LINEAR for term in own for v, knot in term):
            words.insert(0, "is not linear")
        if not own:
            said = ["not selected" if selected else "not in the model"]
        elif words:
            said = [f"the effect {each}" for each in dict.fromkeys(words)]
        else:
            said = ["a constant effect" if selected else "a constant effect is assumed"]
        lines += zip([label] + [""] * (len(said) - 1), said, strict=True)
    return pd.DataFrame(lines, columns=["", "finding"]).set_index("")


@dataclass(frozen=True, eq=False)
class Comparisons:
    """Pairs of design rows that differ in one column of the data, whose others are typical."""

    labels: tuple[str, ...]
    first: FloatArray
    second: FloatArray
    times: FloatArray
    """The quartiles of the event times."""
    note: str


def comparisons(design: Design, rows: Rows, terms: Sequence[Term]) -> Comparisons | None:
    """Each level against the first, or the upper quartile against the lower."""
    used = {variable for term in terms for variable, _ in term}
    interacting = {v for term in terms if len(term) == 2 and term[0][0] != TIME for v, _ in term}
    source, weights, y = rows.source, rows.weights_or_ones, rows.follow_up
    if source is None or not used - {TIME}:
        return None
    values = {name: _values(design, name, source[name], rows) for name in design.inputs}
    pairs = [
        (name, values[name][1][0], other)
        for name in _inputs_of(design, used)
        for other in values[name][1][1:]
    ]
    positions = {name: np.full(2 * len(pairs), typical) for name, (typical, _) in values.items()}
    for number, (name, base, other) in enumerate(pairs):
        positions[name][2 * number : 2 * number + 2] = other, base
    table = {name: source[name].iloc[at].reset_index(drop=True) for name, at in positions.items()}
    profiles = design.rows(pd.DataFrame(table))
    x = np.full((2 * len(pairs), len(design.columns)), np.nan)
    x[profiles.complete] = profiles.x

    def shown(name: str, position: int) -> str:
        value = source[name].iloc[position]
        return _short(value) if isinstance(value, float | np.floating) else str(value)

    held = [f"{name} = {shown(name, values[name][0])}" for name in _inputs_of(design, interacting)]
    note = "Hazard ratios compare levels, or a variable's upper and lower quartiles."
    if held:
        note += f" Interacting variables are held at {', '.join(held)}."
    return Comparisons(
        tuple(f"{name} {shown(name, other)} vs {shown(name, base)}" for name, base, other in pairs),
        x[0::2].copy(),
        x[1::2].copy(),
        np.unique(weighted_quantiles(y.time[y.event], weights[y.event], _QUARTILES)),
        note,
    )


def hazard_ratios(
    compared: Comparisons,
    model: LogHazard,
    coefficients: FloatArray,
    covariance: FloatArray,
    infinite: BoolArray,
    alpha: float,
) -> pd.DataFrame:
    """With Wald limits, and at several times where the ratio changes. Estimates are uncentred."""
    model, times = replace(model, centres=np.zeros_like(model.centres)), compared.times
    with_time = (model.variables == TIME).any(axis=1)
    lines = {}
    for label, *pair in zip(compared.labels, compared.first, compared.second, strict=True):
        first, second = (model.term_values(np.tile(x, (len(times), 1)), times) for x in pair)
        contrasts = first - second
        at_start = np.subtract(*model.term_values(np.array(pair), np.zeros(2)))
        names = [f"{label}, at time {_short(time)}" for time in times]
        for name, contrast in zip(
            names if at_start[with_time].any() else [label], contrasts, strict=False
        ):
            own = np.flatnonzero(contrast)
            with np.errstate(all="ignore"):
                log_ratio = contrast[own] @ coefficients[own]
                variance = contrast[own] @ covariance[np.ix_(own, own)] @ contrast[own]
                margin = normal_quantile(alpha) * np.sqrt(variance)
                line = np.exp([log_ratio, log_ratio - margin, log_ratio + margin])
            diverges = infinite[own].any() and (np.isnan(margin) or uninformative_ratio(*line[1:]))
            lines[name] = [np.nan, 0, np.inf] if diverges or np.isnan(log_ratio) else line
    columns = ["HR", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    table = pd.DataFrame.from_dict(lines, orient="index", columns=columns)
    return table.assign(HR=table["HR"].astype(object).where(table["HR"].notna(), None))


def _inputs_of(design: Design, columns: set[int]) -> list[str]:
    """The data's columns behind some columns of the design."""
    found = {
        name: None
        for label, own in design.terms.items()
        if not columns.isdisjoint(own)
        for variable in design.term_variables[label]
        for name in design.variables[variable].inputs
    }
    return list(found)


def _values(design: Design, name: str, column: pd.Series, rows: Rows) -> tuple[int, list[int]]:
    """A row that holds the typical value, and rows that hold the values to compare."""
    if column.dtype == np.float64:  # Sorting is quicker than hashing where few values repeat.
        codes = np.unique(column.to_numpy(), return_inverse=True)[1]
    else:
        codes = pd.factorize(column, sort=True, use_na_sentinel=False)[0]
    totals = np.bincount(codes, rows.weights_or_ones)
    holder: Any = np.empty(len(totals), dtype=np.int64)
    holder[codes] = np.arange(len(codes))
    factors = {v.name: v.levels for v in design.variables.values() if v.levels and name in v.inputs}
    is_number = design.input_kinds.get(name) in ("number", "date")
    if not is_number or len(holder) <= (_MOST_VALUES if factors else 2):
        references = {levels[0] for levels in factors.values()}
        later = [str(value) not in references for value in column.iloc[holder]]
        return holder[totals.argmax()], list(holder[np.argsort(later, kind="stable")])
    low, middle, high = quantile_positions(totals, _QUARTILES)
    compared = [low, high] if low < high else [0, -1]
    for label in factors:
        if label in design.terms and design.variables[label].inputs == (name,):
            # As with cut(): the median of each band.
            band = np.unique(rows.x[holder][:, design.terms[label]], axis=0, return_inverse=True)[1]
            compared = sorted(
                int(quantile_positions(totals * (band == each), 0.5)) for each in np.unique(band)
            )
    return holder[middle], list(holder[compared])


def _short(value: Any) -> str:
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"

"""Functions that make factors. New data are matched to the training levels by label, later."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import FloatArray
from ...errors import HazregError, suggestion
from .. import limits
from ..values import (
    Value,
    as_factor,
    as_text,
    drop_unused,
    flag,
    known_positions,
    labelled,
    with_levels,
)
from .registry import Site, function, refuse_keywords

CONTRAST_NAMES = {
    **{f"contr.{name}": name for name in ("treatment", "sum", "helmert", "poly", "SAS", "sdif")},
    **{name: name for name in ("treatment", "sum", "helmert", "poly", "SAS")},
    **{name.title(): name for name in ("treatment", "sum", "helmert", "poly")},
    "Diff": "sdif",
}


def contrast(name: str, reference: tuple[str, ...] = ()) -> Value:
    return Value("contrast", np.zeros(1), False, reference, contrast=CONTRAST_NAMES[name])


@function("factor")
def _factor(
    site: Site,
    x: Value,
    levels: Value | None = None,
    labels: Value | None = None,
    exclude: Value | None = None,
    ordered: Value | None = None,
) -> Value:
    if levels is None:
        factor = drop_unused(as_factor(x))
    else:
        factor = with_levels(as_text(x), wanted := levels.texts())
        if len(set(wanted)) < len(wanted):
            raise HazregError("a level is given twice.")
    if exclude is not None:
        factor = with_levels(factor, [s for s in factor.labels if s not in as_text(exclude).labels])
    if labels is not None:
        known, names = site.learn(lambda: {"levels": factor.labels})["levels"], labels.texts()
        if len(names) == 1 and len(known) > 1:
            names = [f"{names[0]}{number + 1}" for number in range(len(known))]
        if len(names) != len(known):
            raise HazregError(f"there are {len(known)} levels, but {len(names)} labels.")
        factor = labelled("factor", known_positions(factor, known), names, x.per_row)
    return replace(factor, ordered=flag(ordered, x.ordered), contrast="treatment")


@function("ordered", "as.ordered")
def _ordered(
    site: Site, x: Value, levels: Value | None = None, labels: Value | None = None
) -> Value:
    return replace(_factor(site, x, levels, labels), ordered=True)


@function("as.factor")
def _as_factor(site: Site, x: Value) -> Value:
    return as_factor(x)


@function("droplevels")
def _drop_levels(site: Site, x: Value) -> Value:
    return drop_unused(as_factor(x))


@function("addNA")
def _add_missing(site: Site, x: Value) -> Value:
    factor = as_factor(x)
    codes = np.where(factor.data < 0, len(factor.labels), factor.data.astype(np.int64))
    return labelled("factor", codes, [*factor.labels, "NA"], x.per_row)


@function("relevel")
def _relevel(site: Site, x: Value, ref: Value) -> Value:
    """As in R, a number is a position among the levels, and text is a level."""
    if x.kind == "number":
        raise HazregError(f"{x.name} is not a factor. Write relevel(factor({x.name}), ...).")
    factor = as_factor(x)
    if not site.training:
        return factor
    by_position = ref.kind == "number"
    first = factor.labels[ref.whole(1, len(factor.labels)) - 1] if by_position else ref.word()
    return _with_reference(factor, first)


def _with_reference(factor: Value, first: str) -> Value:
    if first not in factor.labels:
        raise HazregError(f"there is no level {first!r}. {suggestion(first, factor.labels)}")
    return with_levels(factor, [first, *(label for label in factor.labels if label != first)])


@function("C")
def _with_contrast(
    site: Site,
    data: Value,
    contrast: Value | None = None,
    levels: Value | None = None,
    base: Value | None = None,
) -> Value:
    factor = as_factor(data)
    if levels is not None:
        known_positions(
            data, levels.texts()
        )  # patsy refuses other values; R's factor() drops them.
        factor = _factor(site, data, levels)
    name, reference = "treatment", None
    if contrast is not None and contrast.kind == "contrast":
        name, reference = contrast.contrast, next(iter(contrast.labels), None)
    elif contrast is not None:
        if (word := contrast.word()) not in CONTRAST_NAMES:
            raise HazregError(f"there is no contrast {word!r}. {suggestion(word, CONTRAST_NAMES)}")
        name = CONTRAST_NAMES[word]
    if base is not None and (name != "treatment" or reference is not None):
        raise HazregError("base goes only with contr.treatment.")
    if site.training and base is not None:
        reference = factor.labels[base.whole(1, len(factor.labels)) - 1]
    if site.training and reference is not None:
        # In patsy, a whole number that is not a level is a position, counted from 0.
        count = len(factor.labels)
        if reference not in factor.labels and reference in map(str, range(-count, count)):
            reference = factor.labels[int(reference)]
        factor = _with_reference(factor, reference)
    return replace(factor, contrast=name)


@function("Treatment")
def _treatment(site: Site, reference: Value | None = None) -> Value:
    return contrast("Treatment", () if reference is None else (reference.word(),))


def _plain_contrast(name: str) -> None:
    function(name)(lambda site: contrast(name))


for _name in ("Sum", "Helmert", "Poly", "Diff"):
    _plain_contrast(_name)


@function("cut")
def _cut(
    site: Site,
    x: Value,
    breaks: Value,
    labels: Value | None = None,
    include_lowest: Value | None = None,
    right: Value | None = None,
    dig_lab: Value | None = None,
    ordered_result: Value | None = None,
) -> Value:
    numbers = x.numbers()
    edges = np.array(site.learn(lambda: {"breaks": _breaks(numbers, breaks)})["breaks"])
    closed_right, closed_end, bins = flag(right, True), flag(include_lowest), len(edges) - 1
    codes = np.searchsorted(edges, numbers, side="left" if closed_right else "right") - 1
    if closed_end:
        codes[numbers == edges[0 if closed_right else -1]] = 0 if closed_right else bins - 1
    codes[codes >= bins] = -1
    if labels is not None and labels.kind == "logical" and not flag(labels):
        return Value("number", np.where(codes < 0, np.nan, codes + 1), x.per_row)
    if labels is None:
        digits = 3 if dig_lab is None else dig_lab.whole(1, 17)
        names = _interval_names(edges, digits, closed_right, closed_end)
    elif len(names := labels.texts()) != bins:
        raise HazregError(f"there are {bins} intervals, but {len(names)} labels.")
    return replace(labelled("factor", codes, names, x.per_row), ordered=flag(ordered_result))


def _breaks(numbers: FloatArray, breaks: Value) -> tuple[float, ...]:
    edges = np.sort(breaks.vector())
    if len(edges) == 1:
        count, finite = breaks.whole(2, limits.SEQUENCE), numbers[np.isfinite(numbers)]
        if not len(finite):
            raise HazregError("there are no values to cut.")
        low, high = finite.min(), finite.max()
        margin = (high - low or abs(low) or 1) / 1000
        edges = np.linspace(low - margin, high + margin, count + 1)
        if low < high:
            edges[1:-1] = np.linspace(low, high, count + 1)[1:-1]
    if not (np.diff(edges) > 0).all():
        raise HazregError("the breaks are not all different. Use fewer, or wrap them in unique().")
    return tuple(edges.tolist())


def _interval_names(
    edges: FloatArray, digits: int, closed_right: bool, closed_end: bool
) -> list[str]:
    for precision in range(digits, 18):
        ends = [f"{edge + 0.0:.{precision}g}".replace("inf", "Inf") for edge in edges]
        if len(set(ends)) == len(ends):
            break
    ends = [" Inf" if end == "Inf" else end for end in ends]
    opening, closing = "(]" if closed_right else "[)"
    names = [f"{opening}{ends[i]},{ends[i + 1]}{closing}" for i in range(len(ends) - 1)]
    if closed_end:
        end = 0 if closed_right else -1
        names[end] = f"[{names[end][1:-1]}]"
    return names


@function("findInterval")
def _find_interval(site: Site, x: Value, vec: Value) -> Value:
    if (np.diff(edges := vec.vector()) < 0).any():
        raise HazregError("the breaks must be in ascending order.")
    found = np.searchsorted(edges, x.numbers(), side="right")
    return Value("number", np.where(x.missing(), np.nan, found), x.per_row)


@function("strata")
def _strata(
    site: Site,
    *values: Value,
    na_group: Value | None = None,
    shortlabel: Value | None = None,
    sep: Value | None = None,
) -> Value:
    def style() -> dict[str, Any]:
        plain = all(value.labelled for value in values) and not any(site.keywords)
        return {"short": flag(shortlabel, plain)}

    factors = [_add_missing(site, v) if flag(na_group) else as_factor(v) for v in values]
    if not site.learn(style)["short"]:
        names = [f"{key or value.name}=" for key, value in zip(site.keywords, values, strict=True)]
        factors = [
            replace(factor, labels=tuple([name + label for label in factor.labels]))
            for name, factor in zip(names, factors, strict=True)
        ]
    return combinations(factors, ", " if sep is None else sep.word())


@function("interaction")
def _interaction(
    site: Site, *values: Value, drop: Value | None = None, sep: Value | None = None
) -> Value:
    """Combinations that do not occur are always dropped, as they would be from the design."""
    refuse_keywords(site)
    factors = [as_factor(value) for value in values]
    return combinations(factors, "." if sep is None else sep.word(), first_fastest=True)


def combinations(factors: Sequence[Value], separator: str, first_fastest: bool = False) -> Value:
    """A factor of the combinations of levels that occur."""
    if not all(factor.per_row for factor in factors):
        raise HazregError("each argument must be a column.")
    if len(factors) == 1:
        codes, known = factors[0].data.astype(np.int64, copy=False), factors[0].labels
        if np.bincount(codes + 1, minlength=len(known) + 1)[1:].all():
            return Value("factor", codes, labels=known)
    present = ~np.logical_or.reduce([factor.missing() for factor in factors])
    cells = np.zeros(np.count_nonzero(present), dtype=np.int64)
    parts: list[tuple[str, ...]] = [()]
    for factor in reversed(factors) if first_fastest else factors:
        size = len(factor.labels)
        cells, found = pd.factorize(cells * size + factor.data[present], sort=True)
        parts = [(*parts[cell // size], factor.labels[cell % size]) for cell in found.tolist()]
    labels = tuple(separator.join(part[::-1] if first_fastest else part) for part in parts)
    if len(set(labels)) < len(labels):
        raise HazregError(f"Two combinations of levels read alike when joined by {separator!r}.")
    codes = np.full(len(present), -1)
    codes[present] = cells
    return Value("factor", codes, labels=labels)

"""Functions that make factors. New data are matched to the training levels by label, later."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...core.errors import HazregError, suggestion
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


@function("factor")
def make_factor(
    site: Site,
    x: Value,
    levels: Value | None = None,
    labels: Value | None = None,
    exclude: Value | None = None,
    ordered: Value | None = None,
) -> Value:
    if levels is None:
        factor = drop_unused(as_factor(x), site.counts)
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
    return replace(make_factor(site, x, levels, labels), ordered=True)


@function("as.factor")
def _as_factor(site: Site, x: Value) -> Value:
    return replace(x) if x.kind == "factor" else _drop_levels(site, x)


@function("droplevels")
def _drop_levels(site: Site, x: Value) -> Value:
    return drop_unused(as_factor(x), site.counts)


@function("addNA")
def _add_missing(site: Site, x: Value) -> Value:
    factor = as_factor(x)
    codes = np.where(factor.data < 0, len(factor.labels), factor.data.astype(np.int64))
    return labelled("factor", codes, [*factor.labels, "NA"], x.per_row)


@function("relevel")
def _relevel(site: Site, x: Value, ref: Value) -> Value:
    """As in R, a number is a position among the levels, text is a level, and contrasts are lost."""
    if x.kind == "number":
        raise HazregError(f"{x.name} is not a factor. Write relevel(factor({x.name}), ...).")
    factor = replace(_as_factor(site, x), contrast="treatment")
    if not site.training:
        return factor
    by_position = ref.kind == "number"
    first = factor.labels[ref.whole(1, len(factor.labels)) - 1] if by_position else ref.word()
    return with_reference(factor, first)


def with_reference(factor: Value, first: str) -> Value:
    if first not in factor.labels:
        raise HazregError(f"there is no level {first!r}. {suggestion(first, factor.labels)}")
    return with_levels(factor, [first, *(label for label in factor.labels if label != first)])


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
    """Combinations that do not occur are not held, but unless `drop` they are counted."""
    refuse_keywords(site)
    factors = [_as_factor(site, value) for value in values]
    joint = combinations(factors, "." if sep is None else sep.word(), first_fastest=True)
    if flag(drop):
        return drop_unused(joint, site.counts)
    present = np.flatnonzero(joint.data >= 0)
    example_rows = np.empty(len(joint.labels), dtype=np.int64)
    example_rows[joint.data[present]] = present
    cells = np.zeros(len(example_rows))
    for factor in reversed(factors):
        cells = cells * len(factor.labels) + factor.data[example_rows]
    return replace(joint, level_numbers=tuple((cells + 1).tolist()))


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

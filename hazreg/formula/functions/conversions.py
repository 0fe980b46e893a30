"""Conversions between kinds of value, and the vectors that are written in a formula."""

import math
from dataclasses import replace

import numpy as np

from ...core.arrays import FloatArray
from ...core.errors import HazregError
from .. import limits
from ..columns import spelt_numbers
from ..dates import DATES_IN_UTC, as_dates, local_time
from ..values import (
    Value,
    as_text,
    constant,
    known_positions,
    matrix,
    positions_in,
)
from .registry import Site, function


def truth_of(value: Value) -> FloatArray:
    return np.abs(np.sign(value.numbers()))


@function("as.numeric", "as.double")
def _as_number(site: Site, x: Value) -> Value:
    if x.kind == "factor":
        learnt = site.learn(lambda: {"levels": x.labels, "numbers": x.level_numbers})
        numbers = learnt.get("numbers") or range(1, len(learnt["levels"]) + 1)
        positions = known_positions(x, learnt["levels"])
        return Value("number", np.array([*numbers, np.nan])[positions], x.per_row)
    if x.kind == "text":
        return spelt_numbers(x)
    return Value("number", x.data if x.kind == "date" else x.numbers(), x.per_row)


@function("as.integer")
def _as_integer(site: Site, x: Value) -> Value:
    number = _as_number(site, x)
    return replace(number, data=np.trunc(number.numbers()))


@function("as.logical")
def _as_logical(site: Site, x: Value) -> Value:
    return Value("logical", truth_of(x), x.per_row)


@function("as.character")
def _as_character(site: Site, x: Value) -> Value:
    text = as_text(x)
    return Value("text", text.data, x.per_row, text.labels)


@function("as.Date")
def _as_date(site: Site, x: Value) -> Value:
    """The calendar day, in the time zone of `x`."""
    days = local_time(as_dates(x)).data
    return Value("date", days if DATES_IN_UTC in site.learnt else np.floor(days), x.per_row)


@function("cbind")
def _bind(site: Site, *values: Value) -> Value:
    if not all(value.per_row for value in values):
        raise HazregError("each argument must be a column.")
    limits.enforce_design(len(values[0].data), len(values))
    names = (
        keyword or (value.name if value.name.replace(".", "_").isidentifier() else "")
        for keyword, value in zip(site.keywords, values, strict=True)
    )
    return matrix(np.array([value.numbers() for value in values]).T, names)


@function("c", "np.array")
def _concatenate(site: Site, *values: Value) -> Value:
    for value in values:
        if value.per_row:
            raise HazregError(f"{value.name} is a column. Write text in quotes.")
    limits.enforce(sum(len(value.data) for value in values), limits.SEQUENCE, "values")
    if any(value.labelled for value in values):
        texts = [as_text(value) for value in values]
        labels = tuple(dict.fromkeys(label for text in texts for label in text.labels))
        return Value(
            "text", np.concatenate([positions_in(t, labels) for t in texts]), False, labels
        )
    numbers = np.concatenate([value.numbers() for value in values])
    return Value(
        "logical" if all(v.kind == "logical" for v in values) else "number", numbers, False
    )


@function("seq")
def _seq(
    site: Site, from_: Value, to: Value, by: Value | None = None, length_out: Value | None = None
) -> Value:
    if length_out is None:
        return sequence(from_.scalar(), to.scalar(), None if by is None else by.scalar())
    if by is not None:
        raise HazregError("give by or length.out, not both.")
    return constant(np.linspace(from_.scalar(), to.scalar(), length_out.whole(1, limits.SEQUENCE)))


def sequence(start: float, stop: float, step: float | None) -> Value:
    step = math.copysign(1, stop - start) if step is None else step
    if step == 0 or (stop - start) / step < 0:
        raise HazregError(f"steps of {step:g} do not lead from {start:g} to {stop:g}.")
    steps = (stop - start) / step + 1e-10
    limits.enforce(steps, limits.SEQUENCE, "values in a sequence")
    numbers = start + step * np.arange(int(steps) + 1)
    return constant(np.clip(numbers, min(start, stop), max(start, stop)))


@function("rep")
def _repeat(
    site: Site,
    x: Value,
    times: Value | None = None,
    length_out: Value | None = None,
    each: Value | None = None,
) -> Value:
    if x.per_row:
        raise HazregError(f"{x.name} is a column, and only values such as c(1, 2) can be repeated.")
    copies = 1 if each is None else each.whole(0, limits.SEQUENCE)
    limits.enforce(len(x.data) * copies, limits.SEQUENCE, "values")
    data = np.repeat(x.data, copies)
    if length_out is not None:
        data = np.resize(data, length_out.whole(1, limits.SEQUENCE)) if len(data) else data
    elif times is not None:
        counts = times.vector()
        if len(counts) not in (1, len(data)) or ((counts < 0) | (counts != np.floor(counts))).any():
            raise HazregError("times must be one whole number, or one for each value.")
        limits.enforce(np.broadcast_to(counts, len(data)).sum(), limits.SEQUENCE, "values")
        data = (
            np.tile(data, int(counts[0])) if len(counts) == 1 else data.repeat(counts.astype(int))
        )
    if not len(data):
        raise HazregError("it would have no values.")
    return replace(x, data=data)


@function("unique")
def _unique(site: Site, x: Value) -> Value:
    return constant(list(dict.fromkeys(x.vector().tolist())))

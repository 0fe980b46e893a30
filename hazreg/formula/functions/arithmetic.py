"""Operators, and functions that work element by element. Missing values pass through as in R."""

import functools
import math
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.arrays import FloatArray
from ...core.errors import HazregError, listing
from ..dates import as_dates, on_one_clock
from ..values import (
    Value,
    aligned,
    as_text,
    constant,
    flag,
    known_positions,
    label_of,
    positions_in,
    read_number,
)
from .conversions import sequence, truth_of
from .registry import Site, function, refuse_keywords

_ARITHMETIC = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}
_COMPARISONS = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}


def compute(operation: Callable[..., Any], *values: Value) -> Value:
    """`operation` on numbers. A NaN that does not come from a missing value is `undefined`."""
    per_row = aligned(*values)
    operands = [value.numbers() for value in values]
    result = Value("number", operation(*operands), per_row)
    if per_row and (faulty := np.isnan(result.data)).any():
        for operand in operands:
            faulty &= ~np.isnan(operand)
        result.undefined = faulty if faulty.any() else None
    return result


def unary(operator: str, value: Value) -> Value:
    if operator == "!":
        return Value("logical", 1 - truth_of(value), value.per_row)
    return compute(np.negative if operator == "-" else np.positive, value)


def binary(site: Site, operator: str, left: Value, right: Value) -> Value:
    if operator == ":":
        return sequence(left.scalar(), right.scalar(), None)
    if operator == "%in%":
        return _is_in(site, left, right)
    if operator in _COMPARISONS:
        return _compare(site, operator, left, right)
    if operator in _ARITHMETIC:
        if operator == "-" and left.kind == right.kind == "date":
            left, right = (replace(side, kind="number") for side in on_one_clock(left, right))
        return compute(_ARITHMETIC[operator], left, right)
    per_row = aligned(left, right)
    first, second = truth_of(left), truth_of(right)
    decisive = float(operator == "|")  # FALSE & NA is FALSE, and TRUE | NA is TRUE.
    settled = (first == decisive) | (second == decisive)
    return Value("logical", np.where(settled, decisive, np.minimum(first, second)), per_row)


def _compare(site: Site, operator: str, left: Value, right: Value) -> Value:
    per_row = aligned(left, right)
    if "date" in (left.kind, right.kind):
        first, second = (side.data for side in on_one_clock(as_dates(left), as_dates(right)))
    elif not (left.labelled or right.labelled):
        first, second = left.numbers(), right.numbers()
    elif operator in ("==", "!="):
        _refuse_never_equal(site, left, right)
        text = as_text(left)
        first, second = text.data, positions_in(as_text(right), text.labels)
    else:

        def order() -> dict[str, Any]:
            if not (left.ordered or right.ordered):
                (left if left.labelled else right).numbers()
            return {"levels": (left if left.ordered else right).labels}

        levels = site.learn(order)["levels"]
        first, second = known_positions(left, levels), known_positions(right, levels)
    result = _COMPARISONS[operator](first, second)
    return Value("logical", np.where(left.missing() | right.missing(), np.nan, result), per_row)


def _refuse_never_equal(site: Site, *sides: Value) -> None:
    """Text such as "male" or "01" equals no number, so every row would give the same answer."""
    for text, other in (sides, sides[::-1]):
        mixed = text.labelled and other.kind in ("number", "logical")
        if not (site.training and mixed) or other.missing().all():
            continue
        never = [label for label in text.labels if not _can_equal(label, other.kind)]
        what = "a number" if other.kind == "number" else "a logical value"
        if text.per_row and never and len(never) == len(text.labels):
            raise HazregError(
                f"{site.text} compares {text.name} with {what}, but it holds "
                f'{listing(text.labels)}. Compare it with a label, such as "{text.labels[0]}".'
            )
        if other.per_row and not text.per_row and never:
            example = as_text(other).labels[0]
            raise HazregError(
                f"{site.text} compares {other.name} with the text {never[0]!r}, but it is {what}, "
                f"which never equals that. Compare it with a value such as {example}."
            )


def _can_equal(label: str, kind: str) -> bool:
    """Whether some number or logical value has this label."""
    if kind == "logical":
        return label in ("TRUE", "FALSE")
    if re.fullmatch(r"-?([1-9][0-9]*|Inf)", label):
        return True
    return (number := read_number(label)) is not None and label_of(number) == label


@function("np.isin")
def _is_in(site: Site, x: Value, table: Value) -> Value:
    if table.per_row:
        raise HazregError(f"%in% needs values such as c(1, 2) on its right, not {table.name}.")
    if x.labelled or table.labelled:
        _refuse_never_equal(site, x, table)
        found = positions_in(as_text(x), as_text(table).labels) >= 0
    else:
        found = np.isin(x.numbers(), table.numbers())
    found = found | (x.missing() & table.missing().any())
    if x.undefined is not None:
        return Value("logical", np.where(x.undefined, np.nan, found), x.per_row)
    return Value("logical", found, x.per_row)


def _elementwise(operation: Callable[..., Any], *names: str) -> None:
    function(*names)(lambda site, x: compute(operation, x))


for _name in ("exp", "expm1", "log2", "log10", "log1p", "sqrt", "abs", "sign", "floor", "trunc"):
    _elementwise(getattr(np, _name), _name, f"np.{_name}")
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    _elementwise(getattr(np, _name), _name, f"np.{_name}")
    _elementwise(getattr(np, f"arc{_name}"), f"a{_name}", f"np.arc{_name}")
_elementwise(np.ceil, "ceiling", "np.ceil")
_elementwise(np.square, "np.square")
_elementwise(np.cbrt, "np.cbrt")
_elementwise(lambda x: 1 / (1 + np.exp(-x)), "plogis")
_elementwise(lambda p: np.log(p / (1 - p)), "qlogis")


@function("I")
def _as_is(site: Site, x: Value) -> Value:
    return replace(x)


@function("log", "np.log")
def _log(site: Site, x: Value, base: Value | None = None) -> Value:
    if base is None:
        return compute(np.log, x)
    exact = {2.0: np.log2, 10.0: np.log10}.get(base.scalar())
    return compute(exact or (lambda numbers: np.log(numbers) / np.log(base.scalar())), x)


@function("np.power")
def _power(site: Site, x: Value, y: Value) -> Value:
    return compute(np.power, x, y)


@function("round")
def _round(site: Site, x: Value, digits: Value | None = None) -> Value:
    scale = 10.0 ** (0 if digits is None else digits.whole(-15, 15))

    def nearest(numbers: FloatArray) -> FloatArray:
        # R takes the nearer of the two candidates as doubles, and the even one if they tie.
        steps = np.floor(numbers * scale)
        down, up = steps / scale, np.ceil(numbers * scale) / scale
        below, above = numbers - down, up - numbers
        return np.where((below < above) | ((below == above) & (steps % 2 == 0)), down, up)

    return compute(nearest, x)


@function("np.round")
def _numpy_round(site: Site, a: Value, decimals: Value | None = None) -> Value:
    digits = 0 if decimals is None else decimals.whole(-15, 15)
    return compute(lambda numbers: np.round(numbers, digits), a)


def _parallel(strict: np.ufunc, lenient: np.ufunc, *names: str) -> None:
    @function(*names)
    def extreme(site: Site, *values: Value, na_rm: Value | None = None) -> Value:
        refuse_keywords(site)
        pick = lenient if flag(na_rm) else strict
        return compute(lambda *operands: functools.reduce(pick, operands), *values)


_parallel(np.minimum, np.fmin, "pmin", "np.minimum")
_parallel(np.maximum, np.fmax, "pmax", "np.maximum")


@function("np.clip")
def _clip(site: Site, a: Value, a_min: Value | None = None, a_max: Value | None = None) -> Value:
    return compute(np.clip, a, a_min or constant(-math.inf), a_max or constant(math.inf))


@function("xor")
def _xor(site: Site, x: Value, y: Value) -> Value:
    per_row = aligned(x, y)
    return Value("logical", np.abs(truth_of(x) - truth_of(y)), per_row)


@function("is.na", "np.isnan")
def _is_missing(site: Site, x: Value) -> Value:
    return Value("logical", x.missing(), x.per_row)


@function("ifelse", "np.where")
def choose(site: Site, test: Value, yes: Value, no: Value) -> Value:
    """A factor gives its labels, where R's would give its codes."""
    per_row = aligned(test, yes, no)
    truth = truth_of(test)

    def pick(if_true: Any, if_false: Any, if_missing: Any) -> Any:
        return np.where(truth == 1, if_true, np.where(truth == 0, if_false, if_missing))

    if yes.labelled or no.labelled:
        first, second = as_text(yes), as_text(no)
        labels = tuple(dict.fromkeys(first.labels + second.labels))
        codes = pick(positions_in(first, labels), positions_in(second, labels), -1)
        result = Value("text", codes, per_row, labels)
    elif yes.kind == no.kind == "date":
        yes, no = on_one_clock(yes, no)
        result = Value("date", pick(yes.data, no.data, np.nan), per_row, zone=yes.zone)
    else:
        result = Value("number", pick(yes.numbers(), no.numbers(), np.nan), per_row)
        result.kind = "logical" if yes.kind == no.kind == "logical" else "number"
    faults = [False if v.undefined is None else v.undefined for v in (yes, no, test)]
    if any(fault is not False for fault in faults):
        result.undefined = pick(*faults)
    return result

"""From the variables of complete rows to the columns of the design matrix."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..core.arrays import FloatArray
from ..core.errors import HazregError
from ..core.surv import name_rows
from . import limits
from .patsy_link import contrast_matrix
from .terms import Term

_MOST_CONTRASTED = {"poly": 25, "sum": 2000, "helmert": 2000, "sdif": 2000}


@dataclass(frozen=True)
class Variable:
    """One variable of the model frame, such as ``age``, ``ns(age, 3)`` or ``factor(grade)``."""

    name: str
    inputs: tuple[str, ...]
    """The data columns that it reads."""
    levels: tuple[str, ...] | None
    """The levels of a factor, reference first, or None for numbers."""
    contrast: str = "treatment"
    """How a factor is coded: R's name for it, without ``contr.``."""
    suffixes: tuple[str, ...] = ("",)
    """For numbers, what follows the name in each of its columns."""


def column_names(
    terms: Sequence[Term], variables: Mapping[str, Variable], dummies: bool, rows: int
) -> tuple[tuple[str, ...], dict[str, tuple[int, ...]]]:
    """The name of every column, and the columns of each term."""
    names: list[str] = []
    columns = {}
    for term in terms:
        parts = [
            [name + suffix for suffix in _suffixes(variables[name], all_levels, dummies)]
            for name, all_levels in zip(term.variables, term.all_levels, strict=True)
        ]
        width = math.prod(map(len, parts))
        limits.enforce_design(rows, len(names) + width, f"{term.label} gives {width:,}.")
        product = parts[0]
        for part in parts[1:]:
            product = [f"{earlier}:{name}" for name in part for earlier in product]
        columns[term.label] = tuple(range(len(names), len(names) + width))
        names += product
    return _made_unique(names), columns


def _suffixes(variable: Variable, all_levels: bool, dummies: bool) -> Sequence[str]:
    levels = variable.levels
    if levels is None or not dummies:
        return variable.suffixes
    # A factor with one level keeps a constant column, which models then report as such.
    if all_levels or len(levels) == 1:
        return levels
    if variable.contrast == "treatment":
        return levels[1:]
    most = _MOST_CONTRASTED.get(variable.contrast, limits.COLUMNS)
    limits.enforce(len(levels), most, f"levels for the contrasts of {variable.name}")
    numbers = range(1, len(levels))
    if variable.contrast == "poly":
        return [{1: ".L", 2: ".Q", 3: ".C"}.get(degree, f"^{degree}") for degree in numbers]
    if variable.contrast == "sdif":
        return [f"{levels[k]}-{levels[k - 1]}" for k in numbers]
    return levels[:-1] if variable.contrast == "SAS" else [str(number) for number in numbers]


def _made_unique(names: list[str]) -> tuple[str, ...]:
    """As R's make.unique: a, a.1, a.2."""
    taken = set(names)
    if len(taken) < len(names):
        seen = Counter[str]()
        for position, name in enumerate(names):
            while seen[name] and names[position] in taken:
                names[position] = f"{name}.{seen[name]}"
                seen[name] += 1
            seen[name] = seen[name] or 1
            taken.add(names[position])
    return tuple(names)


def fill(
    terms: Sequence[Term],
    variables: Mapping[str, Variable],
    columns: Mapping[str, tuple[int, ...]],
    dummies: bool,
    data_of: Callable[[str], NDArray[Any]],
    index: pd.Index,
) -> FloatArray:
    """The design matrix of the rows in `index`.

    `data_of` gives a variable's numbers or level codes. It is asked for one variable at a time,
    so that little is held beside the matrix.
    """
    width = sum(map(len, columns.values()))
    limits.enforce_design(len(index), width, "Work on fewer rows at a time.")
    x = np.zeros((len(index), width), order="F")
    for term in terms:
        block = x[:, columns[term.label][0] : columns[term.label][-1] + 1]
        filled = 0
        for name, all_levels in zip(term.variables, term.all_levels, strict=True):
            variable, data = variables[name], data_of(name)
            size = len(_suffixes(variable, all_levels, dummies))
            target = np.zeros((len(x), size), order="F") if filled else block[:, :size]
            if dummies and variable.levels is not None:
                _write_factor(target, data, variable)
            else:
                target[:] = data if data.ndim == 2 else data[:, None]
            if filled:
                _multiply_out(block, filled, target)
            filled = (filled or 1) * size
        if len(term.variables) > 1 and not (finite := np.isfinite(block).all(axis=1)).all():
            raise HazregError(
                f"{term.label} is infinite in {name_rows(~finite, index)}. Use larger units."
            )
    return x


def _multiply_out(block: FloatArray, filled: int, columns: FloatArray) -> None:
    """Cross the first `filled` columns of `block`, which vary fastest, with `columns`, in place."""
    with np.errstate(all="ignore"):
        for k in reversed(range(columns.shape[1])):
            out = block[:, k * filled : (k + 1) * filled]
            np.multiply(block[:, :filled], columns[:, k, None], out=out)


def _write_factor(zeros: FloatArray, codes: NDArray[Any], variable: Variable) -> None:
    count, width = len(variable.levels or ()), zeros.shape[1]
    if width < count and variable.contrast in _MOST_CONTRASTED:
        for k, column in enumerate(contrast_matrix(variable.contrast, count).T):
            zeros[:, k] = column[codes]
        return
    column = codes - (1 if width < count and variable.contrast == "treatment" else 0)
    rows = np.flatnonzero((column >= 0) & (column < width))
    zeros[rows, column[rows]] = 1

"""The design matrix: its description as a ``patsy.DesignInfo``, in R's coding, and its numbers."""

import functools
import math
from collections import Counter, OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import patsy
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ..core.arrays import FloatArray
from ..core.errors import HazregError
from ..core.surv import name_rows
from . import limits
from .terms import Term

_PATSY_CONTRASTS = {
    "poly": (patsy.Poly, 25),
    "sum": (patsy.Sum, 2000),
    "helmert": (patsy.Helmert, 2000),
    "sdif": (patsy.Diff, 2000),
}
"""By R's name, each contrast that is not made of indicators, and the most levels that it takes."""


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
    stem: str | None = None
    """What stands for the name in those columns, as ``ps(age)`` does for ``pspline(age, 3)``."""

    @staticmethod
    def upgrade(fields: dict[str, Any], version: int) -> None:
        if version < 3:
            fields["stem"] = None


Reader = Callable[[Variable, Any], NDArray[Any]]
"""Gives a variable's numbers, or its level codes, in every row of a user's table."""


class Factor:
    """A variable in patsy's factor protocol. patsy's own factors would run its text as Python."""

    __slots__ = ("variable",)
    origin = None

    def __init__(self, variable: Variable) -> None:
        self.variable = variable

    def __repr__(self) -> str:
        return f"Factor({self.name()!r})"

    def name(self) -> str:
        return self.variable.name

    def eval(self, read: Reader, data: Any) -> Any:
        found, levels = read(self.variable, data), self.variable.levels
        return found if levels is None else pd.Categorical.from_codes(found, list(levels))


class _NamedTerm(patsy.Term):
    """It keeps its hash, for which patsy asks some twenty times."""

    def __init__(self, factors: Sequence[Factor], name: str) -> None:
        super().__init__(factors)
        self._name, self._hash = name, super().__hash__()

    def __hash__(self) -> int:
        return self._hash

    def name(self) -> str:
        return self._name


def describe(
    terms: Sequence[Term], variables: Mapping[str, Variable], dummies: bool, read: Reader
) -> patsy.DesignInfo:
    """The columns of `terms`. Without `dummies`, a factor is one column of its level codes."""
    factors = {name: Factor(variables[name]) for term in terms for name in term.variables}

    @functools.cache
    def contrast_of(factor: Factor, all_levels: bool) -> patsy.ContrastMatrix:
        return _contrast(factor.variable, all_levels, dummies)

    names: list[str] = []
    subterms = []
    for term in terms:
        members = [factors[name] for name in term.variables]
        contrasts = {
            factor: contrast_of(factor, all_levels)
            for factor, all_levels in zip(members, term.all_levels, strict=True)
            if factor.variable.levels is not None
        }
        suffixes = [
            contrasts[f].column_suffixes if f in contrasts else f.variable.suffixes for f in members
        ]
        width = math.prod(map(len, suffixes))
        if len(names) + width > limits.COLUMNS:
            limits.enforce_design(0, len(names) + width, f"{term.label} gives {width:,}.")
        product = [(members[0].variable.stem or term.variables[0]) + s for s in suffixes[0]]
        for name, part in zip(term.variables[1:], suffixes[1:], strict=True):
            product = [f"{earlier}:{name}{suffix}" for suffix in part for earlier in product]
        subterms.append((len(names), patsy.SubtermInfo(members, contrasts, width)))
        names += product

    place = _unique_positions(names)
    codings = OrderedDict()
    for term, (start, subterm) in zip(terms, subterms, strict=True):
        # patsy refuses a term named like another's column, as gb is beside level b of g.
        clashes = term.label in place and (place[term.label], subterm.num_columns) != (start, 1)
        name = f"({term.label})" if clashes else term.label
        codings[_NamedTerm(subterm.factors, name)] = [subterm]
    infos = {factor: _factor_info(factor, read) for factor in factors.values()}
    return patsy.DesignInfo(list(place), infos, codings)


def _factor_info(factor: Factor, read: Reader) -> patsy.FactorInfo:
    if factor.variable.levels is None:
        return patsy.FactorInfo(factor, "numerical", read, len(factor.variable.suffixes))
    return patsy.FactorInfo(factor, "categorical", read, categories=factor.variable.levels)


def _contrast(variable: Variable, all_levels: bool, dummies: bool) -> patsy.ContrastMatrix:
    """R's ``contr.*`` matrix for a factor, with R's names for its columns."""
    levels = list(variable.levels or ())
    count, numbers = len(levels), range(1, len(levels))
    if not dummies:
        return patsy.ContrastMatrix(np.arange(count, dtype=np.float64)[:, None], [""])
    # A factor with one level keeps a constant column, which models then report as such.
    if all_levels or count == 1:
        return patsy.ContrastMatrix(_identity(count), levels)
    if variable.contrast == "treatment":
        return patsy.ContrastMatrix(_identity(count)[:, 1:], levels[1:])
    if variable.contrast == "SAS":
        return patsy.ContrastMatrix(_identity(count)[:, :-1], levels[:-1])
    coding, most = _PATSY_CONTRASTS[variable.contrast]
    limits.enforce(count, most, f"levels for the contrasts of {variable.name}")
    if variable.contrast == "poly":
        suffixes = [{1: ".L", 2: ".Q", 3: ".C"}.get(degree, f"^{degree}") for degree in numbers]
    elif variable.contrast == "sdif":
        suffixes = [f"{levels[k]}-{levels[k - 1]}" for k in numbers]
    else:
        suffixes = [str(number) for number in numbers]
    return patsy.ContrastMatrix(coding().code_without_intercept(levels).matrix, suffixes)


def _identity(count: int) -> FloatArray:
    """The identity matrix as a view of one row of numbers, so that many levels cost little."""
    row = np.zeros(2 * count - 1)
    row[count - 1] = 1
    return sliding_window_view(row, count)[::-1]


def _unique_positions(names: list[str]) -> dict[str, int]:
    """The position of each name, in order. Repeats are renamed as by R's make.unique: a, a.1."""
    taken = set(names)
    if len(taken) < len(names):
        seen = Counter[str]()
        for position, name in enumerate(names):
            while seen[name] and names[position] in taken:
                names[position] = f"{name}.{seen[name]}"
                seen[name] += 1
            seen[name] = seen[name] or 1
            taken.add(names[position])
    return {name: position for position, name in enumerate(names)}


def fill(
    info: patsy.DesignInfo, data_of: Callable[[Variable], NDArray[Any]], index: pd.Index
) -> FloatArray:
    """The matrix that `info` describes, for the rows in `index`.

    `data_of` gives a variable's numbers or level codes. ``patsy.build_design_matrices`` gives the
    same matrix, but row-major and several times more slowly: see docs/benchmarks/formulas.md.
    """
    width = len(info.column_name_indexes)
    if len(index) * width > limits.CELLS:
        label, widest = max(info.term_name_slices.items(), key=lambda t: t[1].stop - t[1].start)
        cure = f"{label} gives {widest.stop - widest.start:,}. Use fewer columns or fewer rows."
        limits.enforce_design(len(index), width, cure)
    x = np.empty((len(index), width), order="F")
    for (label, columns), (subterm,) in zip(
        info.term_name_slices.items(), info.term_codings.values(), strict=True
    ):
        block, filled = x[:, columns], 0
        for factor in subterm.factors:
            data, contrast = data_of(factor.variable), subterm.contrast_matrices.get(factor)
            size = len(factor.variable.suffixes if contrast is None else contrast.column_suffixes)
            target = np.empty((len(x), size), order="F") if filled else block[:, :size]
            if contrast is None:
                target[:] = data if data.ndim == 2 else data[:, None]
            else:
                for k, column in enumerate(contrast.matrix.T):
                    target[:, k] = column[data]
            if filled:
                _multiply_out(block, filled, target)
            filled = (filled or 1) * size
        if len(subterm.factors) > 1 and not (finite := np.isfinite(block).all(axis=1)).all():
            raise HazregError(
                f"{label} is infinite in {name_rows(~finite, index)}. Use larger units."
            )
    return x


def _multiply_out(block: FloatArray, filled: int, columns: FloatArray) -> None:
    """Cross the first `filled` columns of `block`, which vary fastest, with `columns`, in place."""
    with np.errstate(all="ignore"):
        for k in reversed(range(columns.shape[1])):
            out = block[:, k * filled : (k + 1) * filled]
            np.multiply(block[:, :filled], columns[:, k, None], out=out)

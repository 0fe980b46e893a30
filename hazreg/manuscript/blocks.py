"""Which comparisons a table makes: a block of lines for each covariate.

A line compares two settings of the data's own columns, never a coefficient, so it stays a hazard
ratio under any contrasts, splines or products.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..core import options
from ..core.arrays import BoolArray, FloatArray, IntArray
from ..core.errors import HazregError
from ..effects.profiles import label
from ..effects.typical import distinct_values, is_categorical, modifiers, training_people
from ..formula.matrix import Variable
from ..formula.table import Table
from ..formula.terms import expand
from ..formula.values import known_positions
from ..numerics.weighting import weighted_quantiles
from ..results import Results

MAX_LINES = 2000


@dataclass(frozen=True, eq=False)
class Block:
    name: str
    variables: tuple[str, ...]
    """The formula's variables that change with it."""
    settings: pd.DataFrame
    """The values of its data columns, in a row for each level."""
    levels: tuple[str, ...]
    reference: int = 0
    codes: IntArray | None = None
    """The level of each training row, if the levels divide them."""
    slope: float | None = None
    """For a straight line, what turns the contrast of its two settings into that of one step."""


def find_blocks(
    fit: Results,
    values: Mapping[str, Any],
    per: Mapping[str, Any],
    slopes: bool,
    only: str | None = None,
) -> list[Block]:
    """In the order of the formula. `slopes` says that the model is linear in its columns.

    With `only`, the variables that do not read that data column are skipped.
    """
    design, table, terms = fit.design, fit.model_frame().table, expand(fit.formula)
    special = {call.text for calls in terms.specials.values() for call in calls}
    used = [variable for name, variable in design.variables.items() if name not in special]
    scope = design.scope(Table(table))
    readers: dict[str, list[str]] = {}
    for variable in (*used, *(design.variables[call.text] for call in terms.specials["offset"])):
        for name in variable.inputs:
            readers.setdefault(name, []).append(variable.name)

    blocks: dict[str, Block] = {}
    for variable in (each for each in used if only is None or only in each.inputs):
        inputs, whole = list(variable.inputs), None
        alone = all(len(readers[name]) == 1 and name not in values for name in inputs)
        if alone and (slopes or len(inputs) == 1):
            value = scope.column(terms.variables[variable.name])
            if variable.levels is not None:
                whole = _of_levels(variable, known_positions(value, variable.levels), table[inputs])
            elif slopes and len(variable.suffixes) == 1:
                whole = _of_slope(variable, value.data.ravel().astype(float), table[inputs], per)
        if whole is not None:
            blocks[whole.name] = whole
            continue
        for name in inputs:
            if name not in blocks:
                blocks[name] = _of_column(fit, table[name], tuple(readers[name]), values.get(name))
    if not blocks and only is None:
        raise HazregError("This model has no covariates, so there are no hazard ratios to list.")
    check_length(sum(len(block.levels) for block in blocks.values()))
    return list(blocks.values())


def check_length(lines: int) -> None:
    if lines > MAX_LINES:
        raise HazregError(f"The table would have {lines:,} lines, and the limit is {MAX_LINES:,}.")


class Subgroup(NamedTuple):
    """The training rows at one level of each factor that modifies a block's hazard ratios."""

    values: dict[str, Any]
    """Of the data columns."""
    levels: dict[str, Any]
    """What the heading says of every modifier."""
    variables: set[str]
    rows: BoolArray


def subgroups(
    fit: Results, block: Block, blocks: list[Block], held: Mapping[str, Any], stated: Any
) -> list[Subgroup]:
    """One for each combination of levels that occurs. Other modifiers stay at their `held` values.

    So do those that the user has `stated`.
    """
    table, others = fit.model_frame().table, modifiers(fit.design, list(block.settings))
    factors = [b for b in blocks if b.codes is not None and set(b.settings) <= set(others)]
    listed = {name for each in blocks for name in each.settings}
    factors += [_of_column(fit, table[name], (), None) for name in others if name not in listed]
    factors = [factor for factor in factors if factor.codes is not None]
    variables = {variable for factor in factors for variable in factor.variables}
    free = [factor for factor in factors if not any(name in stated for name in factor.settings)]
    fixed = {n: held[n] for n in others if not any(n in factor.settings for factor in free)}
    among = np.ones(len(table), dtype=bool)
    for name, value in fixed.items():
        if is_categorical(fit.design, table[name]):
            among &= (table[name].astype(object) == value).to_numpy()
    check_length(len(block.levels) * math.prod(len(factor.levels) for factor in free))
    found = []
    for codes in product(*(range(len(factor.levels)) for factor in free)):
        values, levels, rows = dict[str, Any](), {}, among.copy()
        for factor, code in zip(free, codes, strict=True):
            values |= factor.settings[code : code + 1].to_dict("records")[0]
            levels[factor.name] = factor.levels[code]
            rows &= factor.codes == code
        if rows.any() or not free:
            found.append(Subgroup(values, levels | fixed, variables, rows))
    return found or [Subgroup({}, {name: held[name] for name in others}, variables, among)]


def rounded(numbers: FloatArray, spread: float) -> list[float]:
    """To the second significant digit of `spread`, and without repeats."""
    places = 1 - int(np.floor(np.log10(spread))) if spread > 0 else 12
    return sorted({round(float(number), places) + 0.0 for number in numbers})


def _of_levels(variable: Variable, codes: IntArray, columns: pd.DataFrame) -> Block:
    assert variable.levels is not None
    present, first = np.unique(codes, return_index=True)
    plain = len(variable.inputs) == 1 and not {"TRUE", "FALSE"} >= set(variable.levels)
    return Block(
        variable.inputs[0] if plain else variable.name,
        (variable.name,),
        columns.take(first),
        tuple(variable.levels[code] for code in present),
        len(present) - 1 if variable.contrast == "SAS" else 0,
        np.searchsorted(present, codes),
    )


def _of_slope(
    variable: Variable, numbers: FloatArray, columns: pd.DataFrame, per: Mapping[str, Any]
) -> Block | None:
    """None for a column with two values, which are listed as levels."""
    name, ends = variable.name.strip("`"), [numbers.argmin(), numbers.argmax()]
    if columns.shape[1] == 1 and columns.iloc[:, 0].nunique() <= 2 and name not in per:
        return None
    span = float(np.ptp(numbers)) or np.nan
    # In extreme units, the ratio per unit would print as 1 or overflow.
    usual = 10 ** (np.floor(np.log10(span)) - 1) if span < 0.1 or span > 1e5 else 1
    step = options.number(f"per[{name!r}]", per.get(name, usual))
    if step == 0:
        raise HazregError(f"per[{name!r}] must not be 0.")
    per_step = f"per {label(step)}" + " unit" * (step == 1)
    if step == 1 and columns.shape[1] == 1 and name == f"log2({columns.columns[0]})":
        per_step = "per doubling"
    return Block(name, (variable.name,), columns.take(ends), ("", per_step), slope=step / span)


def _of_column(fit: Results, column: pd.Series, variables: tuple[str, ...], given: Any) -> Block:
    name, codes = str(column.name), None
    separate = is_categorical(fit.design, column) or column.nunique() <= 2
    if given is not None:
        shown = list(given) if pd.api.types.is_list_like(given) else [given]
        if len(shown) < 2 or len(set(shown)) < len(shown):
            raise HazregError(
                f"values[{name!r}] must list two or more different values, the reference first, "
                f"not {given!r:.60}."
            )
        reference = shown[0]
        shown = shown if separate else sorted(options.number(f"values[{name!r}]", v) for v in shown)
    elif separate:
        shown = distinct_values(fit.design, column)
        reference = shown[0]
    else:
        people, weights = training_people(fit)
        shown, reference = _spread_values(people[name].to_numpy(float), weights)
    if separate:
        found, distinct = pd.factorize(column, use_na_sentinel=False)
        codes = pd.Index(shown, dtype=object).get_indexer(distinct.astype(object))[found]
    levels = tuple(label(value) for value in shown)
    return Block(
        name, variables, pd.DataFrame({name: shown}), levels, shown.index(reference), codes
    )


def _spread_values(numbers: FloatArray, weights: FloatArray) -> tuple[list[Any], Any]:
    """The 10th, 50th and 90th percentiles, or the ends if those coincide; and the median."""
    known = ~np.isnan(numbers)
    low, *middle, high = weighted_quantiles(numbers[known], weights[known], [0, 0.1, 0.5, 0.9, 1])
    chosen = np.array(middle if middle[0] < middle[2] else [low, middle[1], high])
    shown = rounded(chosen, min(np.diff(np.unique(chosen)), default=0.0))
    return shown, min(shown, key=lambda value: abs(value - middle[1]))

"""Groups: the combinations of the formula's variables that occur, in R's order."""

import numpy as np

from ...core.arrays import IntArray
from ...core.errors import HazregError, listing
from ...data.units import SamplingUnits
from ...formula import Design, Rows

EVERYONE = "all"


def find_groups(rows: Rows, *, with_strata: bool) -> tuple[IntArray, IntArray]:
    """Each row's group, and for each group its level of each variable."""
    return _combinations(_level_columns(rows, with_strata), len(rows))


def count_subjects(units: SamplingUnits, group: IntArray) -> IntArray:
    """The number of subjects in each group. One who moves between groups counts in each."""
    rows: slice | IntArray = slice(None)
    if units.subject is not None:
        rows = np.unique(group * units.size + units.subject, return_index=True)[1]
    repeats = units.repeats[rows] if units.is_frequency else None
    return np.bincount(group[rows], repeats).astype(np.int64)


def match_groups(design: Design, levels: IntArray, rows: Rows) -> IntArray:
    """The fitted group of each new row."""
    columns = _level_columns(rows, with_strata=True)
    joined = [np.concatenate(pair) for pair in zip(levels.T, columns, strict=True)]
    combination, found = _combinations(joined, len(levels) + len(rows))
    if len(found) > len(levels):
        row = np.flatnonzero(~np.isin(combination[len(levels) :], combination[: len(levels)]))[0]
        unseen = group_labels(design, np.array([[column[row] for column in columns]]))[0]
        raise HazregError(
            f"No training row had {unseen}, so it has no curve. The groups are "
            f"{listing(group_labels(design, levels))}."
        )
    return combination[len(levels) :]


def group_labels(design: Design, levels: IntArray) -> tuple[str, ...]:
    """Such as ``sex=1, ph.ecog=0``."""
    names = [
        [f"{name}={level}" for level in known or ()]
        for name, known in zip(design.columns, design.column_levels, strict=True)
    ]
    names = [*names, list(design.strata_levels)][: levels.shape[1]]
    return tuple(
        ", ".join(known[level] for known, level in zip(names, group, strict=True)) or EVERYONE
        for group in levels.tolist()
    )


def _level_columns(rows: Rows, with_strata: bool) -> list[IntArray]:
    columns = [column.astype(np.int64) for column in rows.x.T]
    return [*columns, rows.strata] if with_strata and rows.strata is not None else columns


def _combinations(columns: list[IntArray], size: int) -> tuple[IntArray, IntArray]:
    """Each row's combination and the levels of those that occur. The last column varies fastest."""
    codes, levels = np.zeros(size * (not columns), np.int64), np.zeros((1, 0), np.int64)
    for column in columns:
        width = int(column.max()) + 1
        keys = column if len(levels) == 1 else codes * width + column
        if len(levels) * width > 4 * size:
            present, codes = np.unique(keys, return_inverse=True)
        else:
            occurs = np.bincount(keys) > 0
            present = np.flatnonzero(occurs)
            codes = keys if occurs.all() else (np.cumsum(occurs) - 1)[keys]
        levels = np.column_stack([levels[present // width], present % width])
    return codes, levels

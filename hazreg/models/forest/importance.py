"""Permutation importance: the concordance lost when every tree sees a variable shuffled."""

import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...core.arrays import FloatArray
from ...core.errors import HazregError
from ...core.progress import progress_bar
from ...formula import Design
from ...metrics import Pairs
from ...metrics.score import loss_table
from ...numerics.threads import Threads
from .importance_kernel import add_permuted_changes
from .scoring import Cohort
from .trees import MOST_WALKS, Trees, read_only
from .walk_kernels import Subjects

_MOST_CELLS = 1 << 24  # Variables times rows in memory at once.


def variable_columns(design: Design) -> dict[str, list[int]]:
    """The columns of the design matrix that each variable of the formula enters."""
    columns: dict[str, list[int]] = {}
    for term, variables in design.term_variables.items():
        for variable in variables:
            columns.setdefault(variable, []).extend(design.terms[term])
    return columns


def permutation_importance(
    trees: Trees,
    cohort: Cohort,
    variables: dict[str, list[int]],
    *,
    alpha: float,
    seed: int,
    n_jobs: int | None,
    progress: bool | None,
) -> pd.DataFrame:
    rows = cohort.scored
    trees, subjects = _with_exact_sums(trees), trees.subjects(cohort.x, cohort.bags)
    total, count = np.zeros((2, len(rows)))
    trees.add_mortality(subjects, range(len(trees)), total, count, n_jobs)
    known = count > 0
    total, count = total[known], count[known]
    pairs = Pairs(rows.take(known)) if known.any() else None
    if pairs is None or math.isnan((intact := pairs.score(total / count)).estimate):
        raise HazregError(
            "Importance is a loss of concordance, and no two of these rows can be compared: that "
            "takes an event, and another row still at risk then."
        )

    groups, losses = list(variables.values()), []
    seeds = np.random.PCG64([seed, 1]).random_raw(len(groups))
    weights = rows.weights_or_ones
    running = np.cumsum(weights, dtype=float) if np.ptp(weights) else np.empty(0)
    step = max(1, _MOST_CELLS // len(rows))
    bar = progress_bar(progress, "Shuffling", len(groups) * len(trees), "tree")
    with Threads(n_jobs) as threads, bar as advance:
        for some in (slice(first, first + step) for first in range(0, len(groups), step)):
            changes = _changes(
                trees, subjects, running, groups[some], seeds[some], threads, advance
            )
            for change in changes:
                loss = intact - pairs.score((total + change[known]) / count)
                losses.append((loss.estimate, loss.se))
    return loss_table(losses, variables, alpha, intact.scored.clusters)


def _with_exact_sums(trees: Trees) -> Trees:
    """Round mortality's last bits away, so that adding changes to a total keeps ties tied."""
    leaf, value = trees.column < 0, trees.value.copy()
    unit = 2.0 ** (math.frexp(value[leaf].max() * len(trees))[1] - 52)
    value[leaf] = np.round(value[leaf] / unit) * unit
    return replace(trees, value=value)


def _changes(
    trees: Trees,
    subjects: Subjects,
    running_weight: FloatArray,
    groups: list[list[int]],
    seeds: NDArray[np.uint64],
    threads: Threads,
    advance: Callable[[int], None],
) -> FloatArray:
    """For each group of columns, the change in each subject's mortality, summed over the trees."""
    forest, changes = trees.arrays, np.zeros((len(groups), len(subjects.rows)))
    size = math.ceil(len(groups) / threads.count)

    def shuffler(some: slice) -> Callable[[int, int], None]:
        scratch = subjects.x.copy()
        own = subjects._replace(x=read_only(scratch))
        members = np.fromiter(itertools.chain(*groups[some]), np.int64)
        starts = np.cumsum([0, *map(len, groups[some])])
        shared = (forest, own, scratch, members, starts, running_weight)
        return partial(add_permuted_changes, *shared, seeds[some], changes[some])

    shufflers = [shuffler(slice(first, first + size)) for first in range(0, len(groups), size)]
    step = max(1, MOST_WALKS // (size * len(subjects.rows)))
    for first in range(0, len(trees), step):
        last = min(first + step, len(trees))
        threads.run(operator.call, [partial(each, first, last) for each in shufflers])
        advance(len(groups) * (last - first))
    return changes

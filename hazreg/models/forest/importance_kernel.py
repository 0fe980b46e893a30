"""Drop the out-of-bag rows down each tree again, with one variable shuffled at a time."""

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import FloatArray, IntArray
from ...numerics.compiled import helper_with, kernel
from .walk_kernels import Forest, Subjects, admitted, descend

_helper = helper_with()


@_helper
def _first_above(ascending: FloatArray, value: float) -> int:
    """Its position, or the last if there is none."""
    low, size = 0, len(ascending)
    while size > 1:
        half = size >> 1
        low += half * (ascending[np.uint64(low + half - 1)] <= value)
        size -= half
    return low


@kernel
def add_permuted_changes(
    forest: Forest,
    subjects: Subjects,
    scratch: FloatArray,
    members: IntArray,
    member_starts: IntArray,
    running_weight: FloatArray,
    seeds: NDArray[np.uint64],
    changes: FloatArray,
    first_tree: int,
    last_tree: int,
) -> None:
    """Add up the change in each subject's mortality when each tree sees a variable shuffled.

    Variable v is the columns ``members[member_starts[v]:member_starts[v + 1]]``, and has a seed
    and a row of `changes`. `subjects.x` is a read-only view of `scratch`, which is put back.
    With `running_weight`, the cumulative sum of the weights, values are drawn from all rows in
    proportion to their weights instead.
    """
    n = len(subjects.rows)
    places, leaf = np.empty(n, np.uint32), np.empty(n, np.uint32)
    donors, moving = np.empty(n, np.uint32), np.empty(n, np.uint32)
    intact, own = np.empty(n), np.empty((len(members), n))
    lent = np.empty(n)
    last_used = np.zeros(len(forest.levels), np.int64)
    for tree in range(first_tree, last_tree):
        mortality = forest.value[forest.starts[tree, 0] :]
        for node in range(forest.starts[tree, 0], forest.starts[tree + 1, 0]):
            if forest.column[node] >= 0:
                last_used[forest.column[node]] = tree + 1
        count, known = admitted(subjects, tree, 0, n, places), False
        for v in range(len(changes)):
            first, last, used = member_starts[v], member_starts[v + 1], False
            for m in range(first, last):
                used |= last_used[members[m]] == tree + 1
            if not used:
                continue
            if not known:
                descend(forest, tree, subjects, places[:count], leaf, moving)
                for i in range(count):
                    intact[i] = mortality[leaf[i]]
                known = True
            state = seeds[v] + np.uint64(tree) * np.uint64(0x9E3779B97F4A7C15)
            for i in range(count):  # Fisher and Yates, with Knuth's 64-bit generator.
                state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
                if len(running_weight):
                    point = (state >> np.uint64(11)) * 2.0**-53 * running_weight[-1]
                    donors[i] = _first_above(running_weight, point)
                    continue
                pick = ((state >> np.uint64(32)) * np.uint64(i + 1)) >> np.uint64(32)
                donors[i] = donors[pick]
                donors[pick] = places[i]
            for m in range(first, last):
                values, kept = scratch[members[m]], own[m - first]
                for i in range(count):
                    kept[i] = values[subjects.rows[places[i]]]
                    lent[i] = values[subjects.rows[donors[i]]]
                for i in range(count):
                    values[subjects.rows[places[i]]] = lent[i]
            descend(forest, tree, subjects, places[:count], leaf, moving)
            for i in range(count):
                changes[v, places[i]] += mortality[leaf[i]] - intact[i]
            for m in range(first, last):
                for i in range(count):
                    scratch[members[m], subjects.rows[places[i]]] = own[m - first, i]

"""Drop rows down trees to their leaves.

Rows descend together, a level at a time, and those that have arrived are squeezed out of the list.
No branch depends on the data, and the processor works on many rows at once.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import FloatArray, IntArray
from ...numerics.compiled import helper_with, kernel

Indices = NDArray[np.uint32]

BATCH = 512
_ARRIVED = np.uint32(1 << 31)  # The sign bit, which a leaf has in `column`.
_helper = helper_with()


class Forest(NamedTuple):
    """The arrays of `Trees`, in the form that a kernel takes."""

    levels: IntArray
    starts: IntArray
    column: NDArray[np.int32]
    link: Indices
    value: FloatArray
    jump_cell: Indices
    jump_hazard: FloatArray
    level_bits: NDArray[np.uint8]
    inherited: Indices


class Subjects(NamedTuple):
    x: FloatArray
    """Columns by rows."""
    rows: Indices
    """The rows of `x` that are wanted."""
    bags: NDArray[np.uint8]
    """As in `Bags`, for a tree to skip the rows that it was grown on. Empty to skip none."""
    unit: Indices

    def take(self, some: slice | IntArray) -> "Subjects":
        return self._replace(rows=np.ascontiguousarray(self.rows[some]))


@_helper
def admitted(subjects: Subjects, tree: int, start: int, stop: int, places: Indices) -> int:
    """List the places in `subjects.rows`, from `start` to `stop`, that a tree may predict."""
    if len(subjects.bags) == 0:
        for i in range(stop - start):
            places[i] = start + i
        return stop - start
    count, bag = 0, subjects.bags[tree]
    for place in range(start, stop):
        unit = subjects.unit[subjects.rows[np.uint32(place)]]
        places[np.uint32(count)] = place
        count += 1 - (bag[unit >> 3] >> (unit & 7) & 1)
    return count


@_helper
def descend(
    forest: Forest, tree: int, subjects: Subjects, places: Indices, leaf: Indices, moving: Indices
) -> None:
    """Set `leaf` to the node, counted within the tree, at which each of `places` arrives."""
    first = forest.starts[tree, 0]
    column, link, value = forest.column[first:], forest.link[first:], forest.value[first:]
    bits = forest.level_bits[forest.starts[tree, 2] : forest.starts[tree + 1, 2]]
    factors, x, rows = len(bits) > 0, subjects.x, subjects.rows
    for i in range(len(places)):
        leaf[i], moving[i] = 0, i
    count = len(places) if column[0] >= 0 else 0
    while count:
        for k in range(count):
            i = moving[k]
            node = leaf[i]
            j = np.uint32(column[node])
            own = x[j, rows[places[i]]]
            right = np.uint32(own > value[node])
            if factors:
                bit = np.uint64(np.int64(8 * value[node] + own))
                byte = min(bit >> np.uint64(3), np.uint64(len(bits) - 1))
                factor = np.uint32(forest.levels[j] > 0)
                right ^= factor & (right ^ np.uint32(bits[byte] >> (bit & np.uint64(7))))
            leaf[i] = node = np.uint32(link[node] + right)
            moving[k] = i | np.uint32(column[node]) & _ARRIVED
        # A loop of its own: a read may have to wait until it is known where earlier writes go.
        still = 0
        for k in range(count):
            moving[np.uint32(still)] = i = moving[k]
            still += i < _ARRIVED
        count = still


@kernel
def find_leaves(forest: Forest, subjects: Subjects, leaves: Indices) -> None:
    """Fill `leaves`, of shape trees by subjects."""
    places = np.empty(len(subjects.rows), np.uint32)
    moving = np.empty(len(places), np.uint32)
    for tree in range(len(leaves)):
        count = admitted(subjects, tree, 0, len(places), places)
        descend(forest, tree, subjects, places[:count], leaves[tree], moving)


@kernel
def add_mortality(
    forest: Forest, subjects: Subjects, first: int, last: int, total: FloatArray, trees: FloatArray
) -> None:
    """Add the mortality from trees `first` to `last` to `total`, and their number to `trees`."""
    places, leaf = np.empty(BATCH, np.uint32), np.empty(BATCH, np.uint32)
    moving = np.empty(BATCH, np.uint32)
    for tree in range(first, last):
        mortality = forest.value[forest.starts[tree, 0] :]
        for start in range(0, len(total), BATCH):
            count = admitted(subjects, tree, start, min(start + BATCH, len(total)), places)
            descend(forest, tree, subjects, places[:count], leaf, moving)
            for i in range(count):
                total[places[i]] += mortality[leaf[i]]
                trees[places[i]] += 1


@kernel
def is_sound(forest: Forest, n_cells: int) -> bool:
    """Whether every walk stays inside the arrays and ends, given that `starts` is in order."""
    sound, inherits = True, len(forest.inherited) > 0
    for tree in range(len(forest.starts) - 1):
        first = forest.starts[tree, 0]
        nodes = forest.starts[tree + 1, 0] - first
        jumps = forest.starts[tree + 1, 1] - forest.starts[tree, 1]
        for node in range(nodes):
            column, link = forest.column[first + node], np.int64(forest.link[first + node])
            split = (node < link) & (link + 1 < nodes) & (column < len(forest.levels))
            leaf = link + ~column <= jumps
            sound &= ((column >= 0) & split) | ((column < 0) & leaf)
        for node in range(1, nodes if inherits else 0):
            entry = forest.inherited[first + node]
            sound &= (entry[0] < node) & (np.int64(entry[1]) + entry[2] <= jumps)
    least, most = (0.0, 1e100) if inherits else (-np.inf, 1.0)
    for node in range(len(forest.value)):
        sound &= abs(forest.value[node]) < np.inf
    for jump in range(len(forest.jump_cell)):
        hazard = forest.jump_hazard[jump]
        sound &= (forest.jump_cell[jump] < n_cells) & (least < hazard) & (hazard <= most)
    return sound

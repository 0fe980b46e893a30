"""Drop rows down trees, and add up what their leaves hold.

Rows descend together, a level at a time, and those that have arrived are squeezed out of the list.
No branch depends on the data, and the processor works on many rows at once.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import FloatArray, IntArray
from ...numerics.compiled import helper_with, kernel

Indices = NDArray[np.uint32]

PERIODS = 8
_BATCH, _GROUP = 512, 16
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
def _admitted(subjects: Subjects, tree: int, start: int, stop: int, places: Indices) -> int:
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
def _descend(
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
        still = 0
        for k in range(count):
            i = moving[k]
            node = leaf[i]
            j = np.uint32(column[node])
            own = x[j, rows[places[i]]]
            right = np.uint32(own > value[node])
            if factors:
                level = np.int64(own)
                byte = min(
                    np.uint64(np.int64(value[node]) + (level >> 3)), np.uint64(len(bits) - 1)
                )
                factor = np.uint32(forest.levels[j] > 0)
                right ^= factor & (right ^ np.uint32(bits[byte] >> (level & 7)))
            leaf[i] = node = np.uint32(link[node] + right)
            moving[np.uint32(still)] = i
            still += column[node] >= 0
        count = still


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
def find_leaves(forest: Forest, subjects: Subjects, leaves: Indices) -> None:
    """Fill `leaves`, of shape trees by subjects."""
    places = np.empty(len(subjects.rows), np.uint32)
    moving = np.empty(len(places), np.uint32)
    for tree in range(len(leaves)):
        count = _admitted(subjects, tree, 0, len(places), places)
        _descend(forest, tree, subjects, places[:count], leaves[tree], moving)


@kernel
def add_mortality(
    forest: Forest, subjects: Subjects, first: int, last: int, total: FloatArray, trees: FloatArray
) -> None:
    """Add the mortality from trees `first` to `last` to `total`, and their number to `trees`."""
    places, leaf = np.empty(_BATCH, np.uint32), np.empty(_BATCH, np.uint32)
    moving = np.empty(_BATCH, np.uint32)
    for tree in range(first, last):
        mortality = forest.value[forest.starts[tree, 0] :]
        for start in range(0, len(total), _BATCH):
            count = _admitted(subjects, tree, start, min(start + _BATCH, len(total)), places)
            _descend(forest, tree, subjects, places[:count], leaf, moving)
            for i in range(count):
                total[places[i]] += mortality[leaf[i]]
                trees[places[i]] += 1


@_helper
def _add_incidences(forest: Forest, first: int, count: int, causes: int, rises: FloatArray) -> None:
    """Add the jumps of a leaf's Aalen-Johansen estimate to `rises`, for each cell and cause."""
    alive, before, end = 1.0, 1.0, 0
    for j in range(first, first + count):
        slot = forest.jump_cell[np.uint64(j)]
        if slot >= end:
            before, end = alive, (slot // np.uint32(causes) + 1) * causes
        rise = before * max(forest.jump_hazard[np.uint64(j)], 0.0)
        rises[slot] += rise
        alive = max(alive - rise, 0.0)


@kernel
def average_curves(
    forest: Forest, subjects: Subjects, survival: bool, causes: int, out: FloatArray
) -> None:
    """Set `out`, which holds zeros, to the mean survival or cumulative hazard of each subject.

    With several causes it has a column for each cell and cause, and incidences replace survival.
    """
    places, leaf = np.empty(_BATCH, np.uint32), np.empty(_BATCH, np.uint32)
    moving, trees = np.empty(_BATCH, np.uint32), np.zeros(len(out))
    # Leaves are noted for a group of trees, so that each row of `out` is fetched once for all.
    reached, found = np.empty((_BATCH, _GROUP, 2), np.int64), np.zeros(_BATCH, np.uint32)
    cells, hazards, ntree = forest.jump_cell, forest.jump_hazard, len(forest.starts) - 1
    for group in range(0, ntree, _GROUP):
        for start in range(0, len(out), _BATCH):
            stop = min(start + _BATCH, len(out))
            for tree in range(group, min(group + _GROUP, ntree)):
                node, jump = forest.starts[tree, 0], forest.starts[tree, 1]
                column, link = forest.column[node:], forest.link[node:]
                count = _admitted(subjects, tree, start, stop, places)
                _descend(forest, tree, subjects, places[:count], leaf, moving)
                for i in range(count):
                    own = np.uint32(places[i] - start)
                    reached[own, found[own], 0] = jump + link[leaf[i]]
                    reached[own, found[own], 1] = ~column[leaf[i]]
                    found[own] += 1
            for i in range(stop - start):
                row = out[start + i]
                for m in range(found[i]):
                    first, alive = reached[i, m, 0], 1.0
                    if survival and causes > 1:
                        _add_incidences(forest, first, reached[i, m, 1], causes, row)
                        continue
                    for k in range(reached[i, m, 1]):
                        j = np.uint64(first + k)
                        if survival:
                            hazard = max(hazards[j], 0.0)
                            row[cells[j]] += alive * hazard
                            alive *= 1.0 - hazard
                        else:
                            row[cells[j]] += abs(hazards[j])
                trees[start + i] += found[i]
                found[i] = 0
    for place in range(len(out)):
        row, number = out[place], trees[place] if trees[place] else np.nan
        if causes > 1:
            for k in range(len(row)):
                row[k] = row[k] / number + (row[k - causes] if k >= causes else 0.0)
            continue
        total = 0.0
        for k in range(len(row)):
            total += row[k]
            row[k] = 1.0 - min(total, trees[place]) / number if survival else total / number


@kernel
def average_falls(forest: Forest, subjects: Subjects, period: Indices, out: FloatArray) -> None:
    """Set `out`, which holds zeros, to the mean fall of survival in each of a few periods.

    `period` is that of each cell. A leaf's falls are worked out once, when it is first reached.
    """
    places, leaf = np.empty(_BATCH, np.uint32), np.empty(_BATCH, np.uint32)
    moving, trees = np.empty(_BATCH, np.uint32), np.zeros(len(out))
    most = 0
    for tree in range(len(forest.starts) - 1):
        most = max(most, forest.starts[tree + 1, 0] - forest.starts[tree, 0])
    falls, known = np.empty((most, PERIODS)), np.zeros(most, np.uint32)
    for tree in range(len(forest.starts) - 1):
        root, jump = forest.starts[tree, 0], forest.starts[tree, 1]
        cells, hazards = forest.jump_cell[jump:], forest.jump_hazard[jump:]
        column, link = forest.column[root:], forest.link[root:]
        for start in range(0, len(out), _BATCH):
            count = _admitted(subjects, tree, start, min(start + _BATCH, len(out)), places)
            _descend(forest, tree, subjects, places[:count], leaf, moving)
            fresh = 0
            for i in range(count):
                moving[np.uint32(fresh)] = leaf[i]
                fresh += known[leaf[i]] != tree + 1
                known[leaf[i]] = tree + 1
            for i in range(fresh):
                node, alive = moving[i], 1.0
                for k in range(PERIODS):
                    falls[node, k] = 0.0
                for k in range(~column[node]):
                    j = np.uint64(link[node] + k)
                    hazard = max(hazards[j], 0.0)
                    falls[node, period[cells[j]]] += alive * hazard
                    alive *= 1.0 - hazard
            for i in range(count):
                place, node = places[i], leaf[i]
                trees[place] += 1
                for k in range(PERIODS):
                    out[place, k] += falls[node, k]
    for place in range(len(out)):
        for k in range(PERIODS):
            out[place, k] /= trees[place]


@_helper
def _add_hazards(forest: Forest, tree: int, leaf: int, out: FloatArray) -> None:
    """Add a leaf's hazard in each cell to `out`, with those that it inherits."""
    root, jump, node = forest.starts[tree, 0], forest.starts[tree, 1], np.uint32(leaf)
    first, size = forest.link[root + node], np.uint32(~forest.column[root + node])
    while True:
        for k in range(size):
            j = np.uint64(jump + first + k)
            out[forest.jump_cell[j]] += forest.jump_hazard[j]
        if node == 0:
            break
        entry = forest.inherited[root + node]
        node, first, size = entry[0], entry[1], entry[2]


@kernel
def average_hazards(forest: Forest, subjects: Subjects, out: FloatArray) -> None:
    """Set `out`, which holds zeros, to the mean hazard in each cell, the inherited included."""
    places, leaf = np.empty(_BATCH, np.uint32), np.empty(_BATCH, np.uint32)
    moving, trees = np.empty(_BATCH, np.uint32), np.zeros(len(out))
    for start in range(0, len(out), _BATCH):
        for tree in range(len(forest.starts) - 1):
            count = _admitted(subjects, tree, start, min(start + _BATCH, len(out)), places)
            _descend(forest, tree, subjects, places[:count], leaf, moving)
            for i in range(count):
                trees[places[i]] += 1
                _add_hazards(forest, tree, leaf[i], out[places[i]])
    for place in range(len(out)):
        for k in range(out.shape[1]):
            out[place, k] /= trees[place]


@_helper
def _accumulate_incidences(hazards: FloatArray, steps: FloatArray, causes: int) -> None:
    """Replace the hazard of each cell and cause by its cumulative incidence.

    The hazard of a cell is taken in as many equal steps as `steps` says.
    """
    alive = 1.0
    for cell in range(len(steps)):
        first, total, fall = cell * causes, 0.0, 0.0
        for k in range(first, first + causes):
            total += hazards[k]
        if total > 0:
            fall = alive * (1 - max(1 - total / steps[cell], 0.0) ** steps[cell])
        for k in range(first, first + causes):
            rise = fall * hazards[k] / max(total, 1e-300)
            hazards[k] = rise + (hazards[k - causes] if cell else 0.0)
        alive -= fall


@kernel
def accumulate_incidences(hazards: FloatArray, steps: FloatArray, causes: int) -> None:
    for row in range(len(hazards)):
        _accumulate_incidences(hazards[row], steps, causes)


@kernel
def find_time_lost(
    forest: Forest, times: FloatArray, steps: FloatArray, causes: int, cause: int, value: FloatArray
) -> None:
    """Set the `value` of each leaf to the area under its incidence of `cause`, over the grid."""
    curves = np.zeros(len(times) * causes)
    for tree in range(len(forest.starts) - 1):
        root = forest.starts[tree, 0]
        for node in range(root, forest.starts[tree + 1, 0]):
            if forest.column[node] >= 0:
                continue
            lost = 0.0
            if len(forest.inherited):
                _add_hazards(forest, tree, node - root, curves)
                _accumulate_incidences(curves, steps, causes)
                for cell in range(len(times) - 1):
                    lost += curves[cell * causes + cause] * (times[cell + 1] - times[cell])
                curves[:] = 0.0
            else:
                first, count = forest.starts[tree, 1] + forest.link[node], ~forest.column[node]
                _add_incidences(forest, first, count, causes, curves)
                for j in range(first, first + count):
                    slot = forest.jump_cell[j]
                    cell = slot // np.uint32(causes)
                    wanted = slot == cell * causes + cause
                    lost += wanted * curves[slot] * (times[-1] - times[cell])
                    curves[slot] = 0.0
            value[node] = lost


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
        count, known = _admitted(subjects, tree, 0, n, places), False
        for v in range(len(changes)):
            first, last, used = member_starts[v], member_starts[v + 1], False
            for m in range(first, last):
                used |= last_used[members[m]] == tree + 1
            if not used:
                continue
            if not known:
                _descend(forest, tree, subjects, places[:count], leaf, moving)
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
            _descend(forest, tree, subjects, places[:count], leaf, moving)
            for i in range(count):
                changes[v, places[i]] += mortality[leaf[i]] - intact[i]
            for m in range(first, last):
                for i in range(count):
                    scratch[members[m], subjects.rows[places[i]]] = own[m - first, i]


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

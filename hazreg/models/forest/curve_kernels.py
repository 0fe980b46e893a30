"""Average the curves of the leaves that rows arrive at: survival, hazards and incidences."""

import numpy as np

from ...core.arrays import FloatArray
from ...numerics.compiled import helper_with, kernel
from .walk_kernels import BATCH, Forest, Indices, Subjects, admitted, descend

PERIODS = 8
_GROUP = 16
_helper = helper_with()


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
    places, leaf = np.empty(BATCH, np.uint32), np.empty(BATCH, np.uint32)
    moving, trees = np.empty(BATCH, np.uint32), np.zeros(len(out))
    # Leaves are noted for a group of trees, so that each row of `out` is fetched once for all.
    reached, found = np.empty((BATCH, _GROUP, 2), np.int64), np.zeros(BATCH, np.uint32)
    cells, hazards, ntree = forest.jump_cell, forest.jump_hazard, len(forest.starts) - 1
    for group in range(0, ntree, _GROUP):
        for start in range(0, len(out), BATCH):
            stop = min(start + BATCH, len(out))
            for tree in range(group, min(group + _GROUP, ntree)):
                node, jump = forest.starts[tree, 0], forest.starts[tree, 1]
                column, link = forest.column[node:], forest.link[node:]
                count = admitted(subjects, tree, start, stop, places)
                descend(forest, tree, subjects, places[:count], leaf, moving)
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
def average_periods(forest: Forest, subjects: Subjects, period: Indices, out: FloatArray) -> None:
    """Set `out`, which holds zeros, to the mean survival at the end of each of a few periods.

    `period` is that of each cell. A leaf's falls are worked out once, when it is first reached.
    """
    places, leaf = np.empty(BATCH, np.uint32), np.empty(BATCH, np.uint32)
    moving, trees = np.empty(BATCH, np.uint32), np.zeros(len(out))
    most = 0
    for tree in range(len(forest.starts) - 1):
        most = max(most, forest.starts[tree + 1, 0] - forest.starts[tree, 0])
    falls, known = np.empty((most, PERIODS)), np.zeros(most, np.uint32)
    for tree in range(len(forest.starts) - 1):
        root, jump = forest.starts[tree, 0], forest.starts[tree, 1]
        cells, hazards = forest.jump_cell[jump:], forest.jump_hazard[jump:]
        column, link = forest.column[root:], forest.link[root:]
        for start in range(0, len(out), BATCH):
            count = admitted(subjects, tree, start, min(start + BATCH, len(out)), places)
            descend(forest, tree, subjects, places[:count], leaf, moving)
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
        fallen = 0.0
        for k in range(PERIODS):
            fallen += out[place, k] / trees[place]
            out[place, k] = 0.0 if fallen > 1.0 else 1.0 - fallen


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
    places, leaf = np.empty(BATCH, np.uint32), np.empty(BATCH, np.uint32)
    moving, trees = np.empty(BATCH, np.uint32), np.zeros(len(out))
    for start in range(0, len(out), BATCH):
        for tree in range(len(forest.starts) - 1):
            count = admitted(subjects, tree, start, min(start + BATCH, len(out)), places)
            descend(forest, tree, subjects, places[:count], leaf, moving)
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

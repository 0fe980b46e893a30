"""Grow log-rank trees: draw a bag, and split its nodes depth first.

A tree works on records, sorted once by descending time. Splits partition them stably, so every
node stays sorted, and a running sum of weights is the number at risk. A row that enters late has
a second record, of negative weight, which takes it out of the risk set again.
"""

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import FloatArray, IntArray
from ...numerics.compiled import helper_with, kernel
from .growing_arrays import ByCause, InBag, Nodes, Records, Risk, Rules, Search, Tables
from .leaf_kernels import corrected_hazard, write_hazards, write_incidences, write_leaf
from .split_kernels import best_split, count_causes, count_risk, mark_left, random_below
from .walk_kernels import Indices

_helper = helper_with(forceinline=True)


@_helper
def _draw_bag(
    rules: Rules,
    random: NDArray[np.uint64],
    unit_of_draw: Indices,
    counts: FloatArray,
    in_bag: NDArray[np.bool_],
) -> None:
    draws, wanted = len(unit_of_draw), rules.bag_size
    for unit in range(len(counts)):
        counts[unit] = 0.0
    for draw in range(0 if rules.replace else draws):
        in_bag[draw] = taken = random_below(random, draws - draw) < wanted
        counts[unit_of_draw[draw]] += taken
        wanted -= taken
    for _ in range(wanted):
        draw = random_below(random, draws)
        counts[unit_of_draw[draw]] += 1
        in_bag[draw] = True


@_helper
def _partition(node: InBag, goes_left: Indices, spare: InBag) -> int:
    """Move the left child's records to the front, and return their number."""
    left, side = 0, goes_left[0]
    for i in range(len(node.record)):
        record, moment, weight = node.record[i], node.moment[i], node.weight[i]
        j, k, following = np.uint32(left), np.uint32(i - left), goes_left[i + 1]
        node.record[j], node.moment[j], node.weight[j] = record, moment, weight
        spare.record[k], spare.moment[k], spare.weight[k] = record, moment, weight
        left, side = left + side, following
    for i in range(len(node.record) - left):
        j = np.uint32(left + i)
        node.record[j], node.moment[j] = spare.record[i], spare.moment[i]
        node.weight[j] = spare.weight[i]
    return left


@_helper
def _scale_tree(
    factor: float, column: NDArray[np.int32], value: FloatArray, jumps: FloatArray
) -> None:
    for node in range(len(column)):
        value[node] *= factor if column[node] < 0 else 1.0
    for jump in range(len(jumps)):
        jumps[jump] *= factor


@_helper
def _count_child(node: InBag, goes_left: Indices, left: bool, at_risk: FloatArray) -> None:
    """The number at risk in one child, at each record of its parent."""
    total = 0.0
    for i in range(len(node.record)):
        at_risk[i] = total = total + node.weight[i] * (goes_left[i] == left)


@kernel
def grow_trees(
    data: Records,
    rules: Rules,
    seeds: NDArray[np.uint64],
    counts: FloatArray,
    sample: InBag,
    spare: InBag,
    risk: Risk,
    by_cause: ByCause,
    search: Search,
    columns: IntArray,
    pending: IntArray,
    out: Nodes,
    sizes: IntArray,
    in_bag: NDArray[np.bool_],
) -> bool:
    """Grow a tree for each seed into `out`, with its numbers of nodes, jumps and bytes in `sizes`.

    `counts` is room for each unit, `columns` for each column, and `pending` for four numbers for
    each record. `in_bag` is trees by draws. Return whether `out` had room for the jumps.
    """
    least, inherits = rules.least_at_risk, rules.least_at_risk > 0
    competing, shares, excess = len(rules.cause_weights) > 1, by_cause.shares, rules.excess
    visit = first_node = first_jump = first_byte = 0
    for tree in range(len(seeds)):
        search.random[0] = seeds[tree]
        _draw_bag(rules, search.random, data.unit_of_draw, counts, in_bag[tree])
        n = 0
        for i in range(len(data.unit)):
            copies, j = counts[data.unit[i]], np.uint32(n)
            sample.record[j], sample.moment[j] = i, data.moment[i]
            sample.weight[j] = copies * data.weight[i]
            n += copies > 0
        for column in range(len(columns)):
            columns[column] = column

        nodes, jumps, n_bytes, waiting = 1, 0, 0, 0
        node = start = depth = constant = 0
        stop, observed, expected = n, 0.0, 0.0
        if inherits:
            for i in range(n):
                observed += sample.weight[i] * (sample.moment[i] & 1)
            # Until a node is grown, its value is the mortality that it has inherited.
            root = out.inherited[first_node]
            out.value[first_node] = root[0] = root[1] = root[2] = 0
        while True:
            here = InBag(
                sample.record[start:stop], sample.moment[start:stop], sample.weight[start:stop]
            )
            size, hazard, information = count_risk(here, data.share, 0.0, risk)
            column, cut = -1, 0
            tables = Tables(stop - start, 1, here.weight, here.weight[:0], risk, hazard, True)
            may_split = size >= 2 * rules.nodesize - 1e-9 and depth < rules.nodedepth
            if may_split and competing:
                tables, information = count_causes(data, rules, here, spare.moment, by_cause)
            if may_split and information > 0:
                weight = risk.at_risk[stop - start - 1]
                column, cut, constant, visit = best_split(
                    data, rules, here.record, tables, size, weight, columns, constant, visit, search
                )

            at, needed = first_node + node, least if node else 0.0
            if inherits and first_jump + jumps + 2 * (stop - start) > len(out.jump_cell):
                return False
            if column >= 0:
                value = mark_left(data, here.record, column, cut, search)
                for child in range(nodes, nodes + 2 * inherits):
                    cells = out.jump_cell[first_jump + jumps :]
                    hazards, own = out.jump_hazard[first_jump + jumps :], spare.weight
                    _count_child(here, search.values, child == nodes, own)
                    count, mortality, events = write_hazards(
                        data, here, risk, needed, own, least, excess, shares, cells, hazards
                    )
                    entry = out.inherited[first_node + child]
                    entry[0], entry[1], entry[2] = node, jumps, count
                    out.value[first_node + child] = out.value[at] + mortality
                    jumps, expected = jumps + count, expected + events
                left = _partition(here, search.values, spare)
                if data.levels[column] > 0:
                    value = float(n_bytes)
                    for level in range(data.levels[column]):
                        byte = first_byte + n_bytes + (level >> 3)
                        others = out.level_bits[byte] if level & 7 else 0
                        out.level_bits[byte] = others | (not search.best_left[level]) << (level & 7)
                    n_bytes += (data.levels[column] + 7) >> 3
                out.column[at], out.link[at], out.value[at] = column, nodes, value
                depth += 1
                right = pending[waiting]
                right[0], right[1], right[2], right[3] = nodes + 1, stop, depth, constant
                node, stop = nodes, start + left
                nodes += 2
                waiting += 1
                continue
            free = first_jump + jumps
            cells, hazards = out.jump_cell[free:], out.jump_hazard[free:]
            if inherits:
                count, mortality, events = write_hazards(
                    data, here, risk, needed, risk.at_risk, np.inf, excess, shares, cells, hazards
                )
                mortality, expected = mortality + out.value[at], expected + events
            else:
                for i in range(stop - start if excess else 0):
                    risk.hazard[i] = corrected_hazard(risk, i, excess)
                if competing:
                    count = write_incidences(data, here, risk.hazard, by_cause, cells, hazards)
                    mortality = 0.0
                else:
                    count, mortality = write_leaf(
                        here.moment, risk.hazard, data.cell, cells, hazards
                    )
            out.column[at], out.link[at], out.value[at] = ~count, jumps, mortality
            jumps += count
            if waiting == 0:
                break
            waiting -= 1
            right, start = pending[waiting], stop
            node, stop, depth, constant = right[0], right[1], right[2], right[3]

        if expected > 0:
            grown = slice(first_node, first_node + nodes)
            hazards = out.jump_hazard[first_jump : first_jump + jumps]
            _scale_tree(observed / expected, out.column[grown], out.value[grown], hazards)
        sizes[tree, 0], sizes[tree, 1], sizes[tree, 2] = nodes, jumps, n_bytes
        first_node += nodes
        first_jump += jumps
        first_byte += n_bytes
    return True

"""Counting the pairs of a concordance, in one sweep from the last time to the first.

The weight at risk is kept by rank of risk score, in a tree with 16 branches per node. A slot holds
the total of its elder siblings, so the weight below a rank is one read per level, and adding to a
rank is one vector addition per level. Unlike a binary indexed tree, neither takes a branch.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..core.arrays import BoolArray, FloatArray, IntArray
from ..numerics.compiled import kernel, kernel_with

_BITS = 4
_BRANCHES = 1 << _BITS
_AHEAD = 12  # How many rows ahead the tree is fetched, which hides the wait for memory.


def tree_levels(ranks: int) -> IntArray:
    """Where each level of a tree over ranks 0 to `ranks` starts, and the last ends."""
    shifts = range(_BITS, max(ranks, 1).bit_length() + _BITS, _BITS)
    return np.cumsum([0, *(((ranks >> shift) + 1) * _BRANCHES for shift in shifts)])


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        byte, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [byte, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [byte], kind)
        address = builder.bitcast(builder.gep(data, [arguments[1]]), byte)
        builder.call(function, [address, word(1), word(3), word(1)])  # To write, in every cache.

    return types.void(array, index), generate


@kernel_with(inline="always")
def _fetch(tree: FloatArray, at_rank: FloatArray, rank: int) -> None:
    node = rank & -_BRANCHES
    for slot in (node, node + _BRANCHES // 2, node + _BRANCHES - 1):
        _prefetch(tree, slot)
    _prefetch(at_rank, rank)


@kernel_with(inline="always")
def _add(tree: FloatArray, levels: IntArray, rank: int, weight: float) -> None:
    for level in range(len(levels) - 1):
        branch = rank & (_BRANCHES - 1)
        node = np.uint64(levels[level] + rank - branch)  # Unsigned, so that the loop vectorises.
        for j in range(_BRANCHES):
            tree[node + np.uint64(j)] += weight if j > branch else 0.0
        rank >>= _BITS


@kernel_with(inline="always")
def _below(tree: FloatArray, levels: IntArray, rank: int) -> float:
    total = 0.0
    for level in range(len(levels) - 1):
        total += tree[np.uint64(levels[level] + rank)]
        rank >>= _BITS
    return total


@kernel
def _fill(tree: FloatArray, levels: IntArray, at_rank: FloatArray) -> None:
    """The tree that adding each weight of `at_rank` would give, in one pass."""
    below = at_rank
    for level in range(len(levels) - 1):
        totals = np.zeros(len(below) // _BRANCHES + _BRANCHES)
        for node in range((levels[level + 1] - levels[level]) // _BRANCHES):
            total = 0.0
            for slot in range(node * _BRANCHES, (node + 1) * _BRANCHES):
                tree[levels[level] + slot] = total
                total += below[slot]
            totals[node] = total
        below = totals


@kernel
def rank_sorted(
    ascending: FloatArray, rows: IntArray, strata: IntArray, rounding: float
) -> tuple[IntArray, int]:
    """Dense ranks and their number, for `rows` in order of any `strata` and then of value."""
    ranks, rank = np.empty(len(rows), dtype=np.int64), -1
    for k in range(len(rows)):
        value, last = ascending[k], ascending[k - 1]
        tied = (value == last) | (value - last < rounding * abs(value))
        if len(strata):
            tied &= strata[rows[k]] == strata[rows[k - 1]]
        rank += (k == 0) | (not tied)
        ranks[rows[k]] = rank
    return ranks, rank + 1


@kernel
def count_pairs(
    cases: BoolArray,
    event: BoolArray,
    weights: FloatArray,
    tie_starts: IntArray,
    stratum_ties: IntArray,
    by_entry: IntArray,
    entered: IntArray,
    time_weights: FloatArray,
    ranks: IntArray,
    levels: IntArray,
    won: FloatArray,
    met: FloatArray,
) -> tuple[float, float, float]:
    """The weight of the concordant pairs, of those tied on risk, and of all comparable pairs.

    A pair is one of the `cases` and a row that outlives it. Other events only end follow-up.
    Ranks must rise with the stratum: those swept earlier then never count as below.
    Unless they are empty, `met` gains each row's total of its partners' weights, and `won` the
    concordant part of it. For that, a second tree holds the events passed, and is read as a row
    joins the risk set and as it leaves.
    """
    detailed, delayed = len(won) > 0, len(entered) > 0
    at_risk, at_rank = np.zeros(levels[-1]), np.zeros(levels[1])
    passed, passed_at_rank = np.zeros(levels[-1] * detailed), np.zeros(levels[1] * detailed)
    concordant = tied = comparable = 0.0
    waits = not delayed  # Until a case counts, nothing is read from the trees.
    for s in range(len(stratum_ties) - 2, -1, -1):
        start, waiting = tie_starts[stratum_ties[s]], tie_starts[stratum_ties[s + 1]]
        total, count, events = 0.0, 0, 0.0
        for g in range(stratum_ties[s + 1] - 1, stratum_ties[s] - 2, -1):
            finished = g < stratum_ties[s]
            still_in = start if finished else entered[g] if delayed else waiting
            while waiting > still_in:
                waiting -= 1
                i = by_entry[waiting] if delayed else waiting
                rank = ranks[i]
                if not finished:
                    _add(at_risk, levels, rank, -weights[i])
                    at_rank[rank] -= weights[i]
                    total -= weights[i]
                    count -= 1
                if detailed and not waits:
                    _fetch(passed, passed_at_rank, ranks[max(i - _AHEAD, 0)])
                    won[i] += events - _below(passed, levels, rank) - passed_at_rank[rank] / 2
                    met[i] += events
            if finished:
                break
            if waits and time_weights[g] == 0:
                for i in range(tie_starts[g], tie_starts[g + 1]):
                    at_rank[ranks[i]] += weights[i]
                    total += weights[i]
                    count += 1
                continue
            if waits:
                _fill(at_risk, levels, at_rank)
                waits = False
            # Those censored at this time outlive its events; tied events are not compared.
            for dying in (False, True):
                if dying and count > 0:
                    for i in range(tie_starts[g], tie_starts[g + 1]):
                        if cases[i]:
                            rank, weight = ranks[i], weights[i] * time_weights[g]
                            lower, equal = _below(at_risk, levels, rank), at_rank[rank]
                            concordant += weight * lower
                            tied += weight * equal
                            comparable += weight * total
                            if detailed:
                                won[i] += time_weights[g] * (lower + equal / 2)
                                met[i] += time_weights[g] * total
                                _add(passed, levels, rank, weight)
                                passed_at_rank[rank] += weight
                                events += weight
                for i in range(tie_starts[g], tie_starts[g + 1]):
                    if event[i] == dying:
                        rank, ahead = ranks[i], ranks[max(i - _AHEAD, 0)]
                        _fetch(at_risk, at_rank, ahead)
                        if detailed:
                            _fetch(passed, passed_at_rank, ahead)
                        _add(at_risk, levels, rank, weights[i])
                        at_rank[rank] += weights[i]
                        total += weights[i]
                        count += 1
                        if detailed:
                            higher = events - _below(passed, levels, rank)
                            won[i] -= higher - passed_at_rank[rank] / 2
                            met[i] -= events
    return concordant, tied, comparable


@kernel
def sum_passed(
    mass: FloatArray,
    asking: BoolArray,
    tie_starts: IntArray,
    stratum_ties: IntArray,
    ranks: IntArray,
    levels: IntArray,
    forward: bool,
) -> FloatArray:
    """For each row that is `asking`, the `mass` of its stratum up to its time, or else from it on.

    The result's rows are the part of lower rank, the part of equal rank, and all of it.
    """
    tree, at_rank, sums = np.zeros(levels[-1]), np.zeros(levels[1]), np.zeros((3, len(mass)))
    for s in range(len(stratum_ties) - 2, -1, -1):
        total = 0.0
        for k in range(stratum_ties[s + 1] - stratum_ties[s]):
            g = stratum_ties[s] + k if forward else stratum_ties[s + 1] - 1 - k
            for i in range(tie_starts[g], tie_starts[g + 1]):
                if mass[i] != 0:
                    _add(tree, levels, ranks[i], mass[i])
                    at_rank[ranks[i]] += mass[i]
                    total += mass[i]
            for i in range(tie_starts[g], tie_starts[g + 1]):
                if asking[i]:
                    sums[0, i] = _below(tree, levels, ranks[i])
                    sums[1, i], sums[2, i] = at_rank[ranks[i]], total
    return sums

"""Counting the pairs of a concordance, in one sweep from the last time to the first.

The weight at risk is kept by rank of risk score, in a tree with 16 branches per node. Above the
leaves, a slot holds the total of its elder siblings, so the weight below a rank is one read per
level, and adding to a rank is one vector addition per level. The leaves hold the weights as they
are, which gives the ties too. Unlike in a binary indexed tree, nothing takes a branch.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..core.arrays import BoolArray, FloatArray, IntArray
from ..numerics.compiled import helper_with, kernel
from ..numerics.prefetch import AHEAD, prefetch
from ..numerics.product_limit import Counts

_BITS = 4
_BRANCHES = 1 << _BITS
_WORD, _NODE = ir.IntType(32), ir.VectorType(ir.DoubleType(), _BRANCHES)
_inline = helper_with(forceinline=True)


def tree_levels(ranks: int) -> IntArray:
    """Where each level of a tree over ranks 0 to `ranks` starts, and the last ends."""
    shifts = range(_BITS, max(ranks, 1).bit_length() + _BITS, _BITS)
    return np.cumsum([0, *(((ranks >> shift) + 1) * _BRANCHES for shift in shifts)])


def _node(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any, Any]:
    """For (tree, slot): the address of the slot's node, the node's branches, and the slot's own."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    slot, numbers = arguments[1], ir.VectorType(arguments[1].type, _BRANCHES)
    first = builder.gep(data, [builder.and_(slot, slot.type(-_BRANCHES))])
    own = _in_every_lane(builder, builder.and_(slot, slot.type(_BRANCHES - 1)))
    return builder.bitcast(first, _NODE.as_pointer()), numbers(list(range(_BRANCHES))), own


def _in_every_lane(builder: Any, value: Any) -> Any:
    lanes = builder.insert_element(ir.VectorType(value.type, _BRANCHES)(None), value, _WORD(0))
    return builder.shuffle_vector(lanes, lanes, ir.VectorType(_WORD, _BRANCHES)(None))


@intrinsic  # type: ignore[untyped-decorator]
def _add_to_younger(typing: Any, tree: Any, slot: Any, weight: Any) -> Any:
    """Add `weight` to the slots after `slot` in its node."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        node, branches, own = _node(context, builder, signature, arguments)
        younger = builder.icmp_signed(">", branches, own)
        terms = builder.select(younger, _in_every_lane(builder, arguments[2]), _NODE(None))
        builder.store(builder.fadd(builder.load(node, align=8), terms), node, align=8)

    return types.void(tree, types.int64, types.float64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _sum_of_elder(typing: Any, tree: Any, slot: Any) -> Any:
    """The total of the slots before `slot` in its node."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        node, branches, own = _node(context, builder, signature, arguments)
        elder = builder.icmp_signed("<", branches, own)
        terms = builder.select(elder, builder.load(node, align=8), _NODE(None))
        while half := terms.type.count // 2:
            lanes = ir.VectorType(_WORD, half)
            parts = (lanes(list(range(first, first + half))) for first in (0, half))
            terms = builder.fadd(*(builder.shuffle_vector(terms, terms, part) for part in parts))
        return builder.extract_element(terms, _WORD(0))

    return types.float64(tree, types.int64), generate


@_inline
def _fetch(tree: FloatArray, rank: int) -> None:
    node = rank & -_BRANCHES
    for slot in (node, node + _BRANCHES // 2, node + _BRANCHES - 1):
        prefetch(tree, slot)


@_inline
def _add(tree: FloatArray, levels: IntArray, rank: int, weight: float) -> None:
    tree[np.uint64(rank)] += weight
    for level in range(1, len(levels) - 1):
        rank >>= _BITS
        _add_to_younger(tree, levels[level] + rank, weight)


@_inline
def _below_and_at(tree: FloatArray, levels: IntArray, rank: int) -> tuple[float, float]:
    below, at = _sum_of_elder(tree, rank), tree[np.uint64(rank)]
    for level in range(1, len(levels) - 1):
        rank >>= _BITS
        below += tree[np.uint64(levels[level] + rank)]
    return below, at


@kernel
def _fill(tree: FloatArray, levels: IntArray) -> None:
    """From the leaves alone, the tree that adding each of their weights would give."""
    totals = tree[: levels[1]]
    for level in range(1, len(levels) - 1):
        below, totals = totals, np.zeros(levels[level + 1] - levels[level])
        for slot in range(len(below)):
            totals[slot >> _BITS] += below[slot]
        for slot in range(len(totals)):
            elder = tree[levels[level] + slot - 1] + totals[slot - 1]
            tree[levels[level] + slot] = elder if slot % _BRANCHES else 0.0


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
    event: Counts,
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
    at_risk, passed = np.zeros(levels[-1]), np.zeros(levels[-1] * detailed)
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
                row = np.uint64(by_entry[waiting] if delayed else waiting)
                if not finished:
                    _add(at_risk, levels, ranks[row], -weights[row])
                    total -= weights[row]
                    count -= 1
                if detailed and not waits:
                    lower, equal = _below_and_at(passed, levels, ranks[row])
                    won[row] += events - lower - equal / 2
                    met[row] += events
            if finished:
                break
            first, stop = np.uint64(tie_starts[g]), np.uint64(tie_starts[g + 1])
            time_weight = time_weights[g]
            if waits and time_weight == 0:
                for i in range(first, stop):
                    at_risk[np.uint64(ranks[i])] += weights[i]
                    total += weights[i]
                    count += 1
                continue
            if waits:
                _fill(at_risk, levels)
                waits = False
            # Those censored at this time outlive its events; tied events are not compared.
            for dying in range(2):
                if dying and count > 0:
                    for i in range(first, stop):
                        if cases[i]:
                            weight = weights[i] * time_weight
                            lower, equal = _below_and_at(at_risk, levels, ranks[i])
                            concordant += weight * lower
                            tied += weight * equal
                            comparable += weight * total
                            if detailed:
                                won[i] += time_weight * (lower + equal / 2)
                                met[i] += time_weight * total
                                _add(passed, levels, ranks[i], weight)
                                events += weight
                for i in range(first, stop):
                    if event[i] == dying:
                        ahead = ranks[np.uint64(np.maximum(np.int64(i) - AHEAD, 0))]
                        _fetch(at_risk, ahead)
                        _add(at_risk, levels, ranks[i], weights[i])
                        total += weights[i]
                        count += 1
                        if detailed:
                            _fetch(passed, ahead)
                            lower, equal = _below_and_at(passed, levels, ranks[i])
                            won[i] -= events - lower - equal / 2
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
    tree, sums = np.zeros(levels[-1]), np.zeros((3, len(mass)))
    for s in range(len(stratum_ties) - 2, -1, -1):
        total = 0.0
        for k in range(stratum_ties[s + 1] - stratum_ties[s]):
            g = stratum_ties[s] + k if forward else stratum_ties[s + 1] - 1 - k
            for i in range(tie_starts[g], tie_starts[g + 1]):
                if mass[i] != 0:
                    _add(tree, levels, ranks[i], mass[i])
                    total += mass[i]
            for i in range(tie_starts[g], tie_starts[g + 1]):
                if asking[i]:
                    sums[0, i], sums[1, i] = _below_and_at(tree, levels, ranks[i])
                    sums[2, i] = total
    return sums

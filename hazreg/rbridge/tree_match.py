"""Compare the deterministic survival tree with another program's, allowing for tied splits.

Two splits of a node often have the same statistic, and either may be chosen. There the statistics
are worked out afresh, and our tree is grown again from the other's children. So every split and
every leaf is compared, however early the first tie comes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..core.arrays import FloatArray, IntArray
from ..core.surv import Surv
from ..data.units import SamplingUnits
from ..models.forest.grow import Causes, grow_forest
from ..models.forest.trees import Trees
from ..numerics.threads import Threads

_TIE = 1e-9


@dataclass(frozen=True, eq=False)
class Node:
    rows: IntArray
    """In ascending order."""
    children: tuple["Node", ...] = ()
    trees: Trees | None = None
    """For our leaves, the tree that they belong to; None if it would have had no event."""


@dataclass
class TreeMatch:
    cumhaz: FloatArray
    """Our curve for each row, or NaN below a node that differs."""
    survival: FloatArray
    """With several causes both have a last axis for the cause, and this holds incidences."""
    same_leaves: int = 0
    tied_splits: int = 0
    different_nodes: list[IntArray] = field(default_factory=list)


def from_preorder(is_leaf: Sequence[bool], labels: Sequence[int], leaf_of_row: IntArray) -> Node:
    """A tree whose nodes are listed parent first, with `labels` that name the leaves."""
    built: list[Node] = []
    for leaf, label in zip(is_leaf[::-1], labels[::-1], strict=True):
        rows = np.flatnonzero(leaf_of_row == label)
        built.append(Node(rows) if leaf else _join(built.pop(), built.pop()))
    return built.pop()


def match_tree(
    theirs: Node,
    x: FloatArray,
    levels: IntArray,
    y: Surv,
    times: FloatArray,
    nodesize: int,
    nodedepth: int | None,
    causes: Causes | None = None,
) -> TreeMatch:
    """Descend `theirs` beside our own tree, and note our curves at `times`."""

    def grow(rows: IntArray, depth: int) -> Node:
        remaining = None if nodedepth is None else max(nodedepth - depth, 0)
        return _grow(x, levels, y, rows, nodesize, remaining, causes)

    def statistic(node: Node) -> float:
        return _log_rank(y, node, causes or Causes(np.zeros(len(y), int), np.ones(1), False, True))

    by_cause = causes.weights.shape if causes is not None and len(causes.weights) > 1 else ()
    match = TreeMatch(*np.full((2, len(x), len(times), *by_cause), np.nan))
    pending = [(theirs, grow(theirs.rows, 0), 0)]
    while pending:
        their, our, depth = pending.pop()
        if not their.children and not our.children:
            match.same_leaves += 1
            for survival, curves in ((False, match.cumhaz), (True, match.survival)):
                if our.trees is None:
                    curves[our.rows] = survival and not by_cause
                else:
                    curves[our.rows] = curves_at(our.trees, x[our.rows], times, survival)
            continue
        pairs = [
            (a, b, depth + 1)
            for a in their.children
            for b in our.children
            if np.array_equal(a.rows, b.rows)
        ]
        if pairs:
            pending += pairs
        elif their.children and abs(statistic(their) - statistic(our)) <= _TIE:
            match.tied_splits += 1
            pending += [(a, grow(a.rows, depth + 1), depth + 1) for a in their.children]
        else:
            match.different_nodes.append(their.rows)
    return match


def _join(left: Node, right: Node) -> Node:
    return Node(np.union1d(left.rows, right.rows), (left, right))


def _grow(
    x: FloatArray,
    levels: IntArray,
    y: Surv,
    rows: IntArray,
    nodesize: int,
    nodedepth: int | None,
    causes: Causes | None,
) -> Node:
    if not y.event[rows].any():
        return Node(rows)
    trees, _ = grow_forest(
        x[rows],
        levels,
        y.take(rows),
        SamplingUnits(len(rows)),
        ntree=1,
        mtry=len(levels),
        nodesize=nodesize,
        nodedepth=nodedepth,
        nsplit=0,
        ntime=0,
        bootstrap="none",
        seed=0,
        threads=Threads(1),
        causes=None if causes is None else causes._replace(of_row=causes.of_row[rows]),
    )
    leaf_of_row = trees.leaves(x[rows])[0]
    built: dict[int, Node] = {}
    for node in reversed(range(len(trees.column))):
        if trees.column[node] < 0:
            built[node] = Node(rows[leaf_of_row == node], trees=trees)
        else:
            left = int(trees.link[node])
            built[node] = _join(built.pop(left), built.pop(left + 1))
    return built[0]


def curves_at(trees: Trees, x: FloatArray, times: FloatArray, survival: bool) -> FloatArray:
    """`Trees.curves` at other times, with no axis for a single cause."""
    steps = trees.curves(trees.subjects(x), survival, 1)
    before = float(survival and trees.causes == 1)
    values = np.insert(steps, 0, before, axis=1)[:, np.searchsorted(trees.times, times, "right")]
    return values if trees.causes > 1 else values[:, :, 0]


def _log_rank(y: Surv, node: Node, causes: Causes) -> float:
    """The textbook statistic |U| / sqrt(V) of a node's split, or 0 if it has none."""
    if not node.children:
        return 0.0
    whole, left, u, v = y.take(node.rows), np.isin(node.rows, node.children[0].rows), 0.0, 0.0
    for cause, weight in enumerate(causes.weights):
        case = whole.event & (causes.of_row[node.rows] == cause)
        times, events = np.unique(whole.time[case], return_counts=True)
        present = (whole.time[:, None] >= times) | (whole.event & ~case & causes.gray)[:, None]
        at_risk = present.sum(axis=0)
        share, ties = (
            present[left].sum(axis=0) / at_risk,
            (at_risk - events) / np.maximum(at_risk - 1, 1),
        )
        u += weight * (case[left].sum() - events @ share)
        v += weight**2 * np.sum(events * share * (1 - share) * ties)
    return float(abs(u) / np.sqrt(v)) if v > 0 else 0.0

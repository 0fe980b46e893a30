"""A forest beside randomForestSRC's: one tree exactly, and the whole within sampling noise."""

import itertools
import math
from typing import Any

import numpy as np
import pandas as pd

from ...core import options
from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError
from ...core.surv import Surv
from ...metrics import Scored
from ...models.forest.results import ForestResults
from ...models.forest.scoring import score
from ...models.forest.trees import ForestDistributions
from ..report import Comparison, CrossCheck, compare_values
from ..sending import evenly_spaced
from ..session import run_r, versions
from ..tree_match import from_preorder, match_tree

MOST_ROWS = 20_000
MOST_TREE_ROWS = 3_000
TOLERANCE = 1e-10
LEAST_FORESTS = 3
_PACKAGE = "randomForestSRC"

_TREE = """
function(data, nodesize, nodedepth) {
  fit <- rfsrc(Surv(time, event) ~ ., data, ntree = 1, bootstrap = "none", mtry = ncol(data) - 2,
               nsplit = 0, ntime = 0, nodesize = nodesize, nodedepth = nodedepth,
               membership = TRUE, perf.type = "none", seed = -1)
  nodes <- fit$forest$nativeArray
  list(is_leaf = nodes$parmID == 0, label = nodes$nodeID, leaf_of_row = fit$membership[, 1],
       times = fit$time.interest, cumhaz = fit$chf, survival = fit$survival)
}
"""
_FOREST = """
function(data, shown, bootstrap, seed, ...) {
  fit <- rfsrc(Surv(time, event) ~ ., data, ..., perf.type = "none", seed = -seed,
               bootstrap = if (bootstrap == "none") "none" else "by.root",
               samptype = if (bootstrap == "swr") "swr" else "swor")
  list(times = fit$time.interest, survival = fit$survival[shown, , drop = FALSE],
       mortality = fit$predicted[shown], oob = fit$predicted.oob, leaves = mean(fit$leaf.count))
}
"""


def check(fit: ForestResults, forests: int = 12) -> CrossCheck:
    """Compare a deterministic tree with R's, and `fit` with up to `forests` of R's forests."""
    forests = options.whole_number("forests", forests, LEAST_FORESTS, 100)
    rows = fit.rows()
    weights = rows.weights_or_ones
    if rows.y.entry is not None or rows.units.groups is not None or rows.units.is_sampling:
        raise HazregError(
            "randomForestSRC has no delayed entry, id, cluster or sampling weights, so it "
            "cannot check this forest. Check one that is fitted without them."
        )
    if weights.sum() > MOST_ROWS:
        raise HazregError(
            f"randomForestSRC would take hours on {weights.sum():,.0f} rows, and the limit is "
            f"{MOST_ROWS:,}. Check a forest that is fitted to a subset of them."
        )
    y = rows.y
    lines, notes = _check_tree(fit, y, np.repeat(np.arange(len(rows)), weights.astype(int)))
    settings = fit.options
    if (weights != 1).any():
        notes.append(
            "Only the tree is compared, with each row repeated by its weight. To compare the "
            "forest too, fit it to the repeated rows."
        )
    elif (settings["bootstrap"], settings["nsplit"], fit.mtry) == ("none", 0, rows.x.shape[1]):
        again = fit.refit().risk_scores(rows)
        ours = fit.risk_scores(rows)
        lines.append(compare_values("Forest", "mortality, grown again", ours, again, TOLERANCE, 1))
        notes.append("These options leave nothing to chance, so each tree is the one compared.")
    else:
        lines += _check_forest(fit, y, forests)
        notes.append(
            "Distances are root mean squares. Ours is the mean distance to R's forests, and must "
            "not exceed R's, the largest between two of them. A right forest fails by chance "
            "about one time in a hundred."
        )
    return CrossCheck(fit.formula, versions(_PACKAGE), tuple(lines), tuple(notes))


def _frame(x: FloatArray, levels: IntArray, y: Surv) -> pd.DataFrame:
    columns = {
        f"x{j}": pd.Categorical(x[:, j].astype(int)) if count else x[:, j]
        for j, count in enumerate(levels)
    }
    return pd.DataFrame({"time": y.time, "event": y.event.astype(float), **columns})


def _check_tree(fit: ForestResults, y: Surv, used: IntArray) -> tuple[list[Comparison], list[str]]:
    notes = []
    if len(used) > MOST_TREE_ROWS:
        used = used[np.lexsort((y.time[used], y.event[used]))]
        used = used[evenly_spaced(len(used), MOST_TREE_ROWS)]
        notes.append(f"The tree is grown on {MOST_TREE_ROWS:,} of the rows.")
    nodesize, nodedepth = fit.options["nodesize"], fit.options["nodedepth"]
    # k levels split in 2^(k-1) - 1 ways, and a node with fewer rows than that tries random ones.
    at_random = fit.trees.levels - 1 > min(math.log2(2 * nodesize), 10)
    if at_random.any():
        names = ", ".join(np.array(fit.design.columns)[at_random])
        notes.append(f"For the tree, factors with too many splits to try all are numbers: {names}.")
    x, levels, y = fit.rows().x[used], np.where(at_random, 0, fit.trees.levels), y.take(used)
    r = run_r(_TREE, [_PACKAGE], data=_frame(x, levels, y), nodesize=nodesize, nodedepth=nodedepth)
    theirs = from_preorder(r["is_leaf"], r["label"], r["leaf_of_row"])
    match = match_tree(theirs, x, levels, y, r["times"], nodesize, nodedepth)
    section, same = "Deterministic tree", not match.different_nodes
    return [
        Comparison(
            section, "leaves in common", match.same_leaves, int(r["is_leaf"].sum()), ok=same
        ),
        Comparison(section, "splits tied with another", match.tied_splits, ""),
        compare_values(section, "cumulative hazard", match.cumhaz, r["cumhaz"], TOLERANCE, 1),
        compare_values(section, "survival", match.survival, r["survival"], TOLERANCE, 1),
    ], notes


def _check_forest(fit: ForestResults, y: Surv, forests: int) -> list[Comparison]:
    rows, trees = fit.rows(), fit.trees
    shown = evenly_spaced(len(rows), 1000)
    names = ("ntree", "nodesize", "nodedepth", "nsplit", "ntime", "bootstrap")
    arguments: dict[str, Any] = {name: fit.options[name] for name in names}
    arguments |= {"data": _frame(rows.x, trees.levels, y), "shown": shown + 1, "mtry": fit.mtry}
    subjects = trees.subjects(rows.x[shown])
    curves = ForestDistributions(trees, subjects, fit.max_time, fit.n_jobs)
    runs = [run_r(_FOREST, [_PACKAGE], seed=k + 1, **arguments) for k in range(LEAST_FORESTS)]
    ours = {
        "survival": curves.survival(runs[0]["times"][None, :]),
        "mortality": trees.mortality(subjects, fit.n_jobs),
    }
    while True:  # R's forests are slow, so more are grown only while ours lies beyond them.
        lines = [_compare_distance(name, ours[name], [run[name] for run in runs]) for name in ours]
        if len(runs) == forests or all(line.ok for line in lines):
            break
        runs.append(run_r(_FOREST, [_PACKAGE], seed=len(runs) + 1, **arguments))
    lines.append(Comparison("Forest", "forests grown", 1, len(runs)))
    lines.append(
        compare_values("Forest", "grid of times", trees.times, runs[0]["times"], TOLERANCE)
    )
    leaves = float(np.mean([run["leaves"] for run in runs]))
    lines.append(Comparison("Forest", "leaves per tree", trees.mean_leaves, leaves))
    scores = [score(Scored(y, rows.units), run["oob"]) for run in runs if run["oob"] is not None]
    if scores and fit.bags is not None:
        theirs = float(np.mean([math.nan if each is None else each.estimate for each in scores]))
        lines.append(Comparison("Forest", "out-of-bag concordance", fit.oob_concordance, theirs))
    return lines


def _compare_distance(name: str, ours: FloatArray, theirs: list[FloatArray]) -> Comparison:
    def distance(a: FloatArray, b: FloatArray) -> float:
        return float(np.sqrt(np.mean((a - b) ** 2)))

    found = float(np.mean([distance(ours, b) for b in theirs]))
    limit = max(distance(a, b) for a, b in itertools.combinations(theirs, 2))
    return Comparison("Forest", f"distance in {name}", found, limit, ok=found <= limit + TOLERANCE)

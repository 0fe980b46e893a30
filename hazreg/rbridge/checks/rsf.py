"""A forest beside randomForestSRC's: one tree exactly, and the whole within sampling noise."""

import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...core import options
from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError
from ...core.surv import Surv
from ...data.outcomes import StateOutcome
from ...models.forest.causes import read_causes
from ...models.forest.grow import Causes
from ...models.forest.grown import GrownForest
from ...models.forest.scoring import as_cohort, score
from ..report import Comparison, CrossCheck, compare_values
from ..sending import evenly_spaced
from ..session import run_r, versions
from ..tree_match import curves_at, from_preorder, match_tree

MOST_ROWS = 20_000
MOST_TREE_ROWS = 3_000
MOST_TREE_ROWS_WITH_CAUSES = 400  # R's time for Gray's statistic grows very fast with the rows.
TOLERANCE = 1e-10
LEAST_FORESTS = 3
_PACKAGE = "randomForestSRC"
_OTHER_RULE = (
    'randomForestSRC lacks the split rule "chisq", so the forest was grown again with its rule '
    '"logrankCR". This checks the rest of the method, but not the splits of your forest.'
)

_TREE = """
function(data, ...) {
  fit <- rfsrc(Surv(time, event) ~ ., data, ntree = 1, bootstrap = "none", mtry = ncol(data) - 2,
               nsplit = 0, ntime = 0, ..., membership = TRUE, perf.type = "none", seed = -1)
  nodes <- fit$forest$nativeArray
  list(is_leaf = nodes$parmID == 0, label = nodes$nodeID, leaf_of_row = fit$membership[, 1],
       times = fit$time.interest, cumhaz = c(fit$chf), curves = c(fit[["survival"]], fit[["cif"]]))
}
"""
_FOREST = """
function(data, shown, bootstrap, seed, ...) {
  fit <- rfsrc(Surv(time, event) ~ ., data, ..., perf.type = "none", seed = -seed,
               bootstrap = if (bootstrap == "none") "none" else "by.root",
               samptype = if (bootstrap == "swr") "swr" else "swor")
  by_row <- function(values) matrix(values, nrow(data))[shown, , drop = FALSE]
  list(times = fit$time.interest, curves = c(by_row(c(fit[["survival"]], fit[["cif"]]))),
       mortality = c(by_row(fit$predicted)), oob = c(fit$predicted.oob),
       leaves = mean(fit$leaf.count))
}
"""


def check(fit: GrownForest, forests: int = 12) -> CrossCheck:
    """Compare a deterministic tree with R's, and `fit` with up to `forests` of R's forests."""
    forests = options.whole_number("forests", forests, LEAST_FORESTS, 100)
    rows = fit.rows()
    weights = rows.weights_or_ones
    if rows.follow_up.entry is not None or rows.units.groups is not None or rows.units.is_sampling:
        raise HazregError(
            "randomForestSRC has no delayed entry, id, cluster or sampling weights, so it "
            "cannot check this forest. Check one that is fitted without them."
        )
    if weights.sum() > MOST_ROWS:
        raise HazregError(
            f"randomForestSRC would take hours on {weights.sum():,.0f} rows, and the limit is "
            f"{MOST_ROWS:,}. Check a forest that is fitted to a subset of them."
        )
    y, causes = rows.follow_up, None
    if isinstance(rows.outcome, StateOutcome) and fit.trees.causes > 1:
        causes = read_causes(rows.outcome, fit.options["cause"], fit.options.get("splitrule"))[1]
        if not causes.pooled:
            report = check(fit.refit(splitrule="logrankCR"), forests)
            return replace(report, notes=(_OTHER_RULE, *report.notes))
    lines, notes = _check_tree(fit, y, causes, np.repeat(np.arange(len(rows)), weights.astype(int)))
    settings = fit.options
    if (weights != 1).any():
        notes.append(
            "Only the tree is compared, with each row repeated by its weight. To compare the "
            "forest too, fit it to the repeated rows."
        )
    elif (settings["bootstrap"], settings["nsplit"], fit.mtry) == ("none", 0, rows.x.shape[1]):
        ours, again = (_mortality(each, rows.x) for each in (fit, fit.refit()))
        lines.append(compare_values("Forest", "mortality, grown again", ours, again, TOLERANCE, 1))
        notes.append("These options leave nothing to chance, so each tree is the one compared.")
    else:
        lines += _check_forest(fit, y, causes, forests)
        notes.append(
            "Distances are root mean squares. Ours is the mean distance to R's forests, and must "
            "not exceed R's, the largest between two of them. A right forest fails by chance "
            "about one time in a hundred."
        )
    return CrossCheck(fit.formula, versions(_PACKAGE), tuple(lines), tuple(notes))


def _mortality(fit: GrownForest, x: FloatArray) -> FloatArray:
    """One cause after another, as R lays it out."""
    trees, subjects = fit.trees, fit.trees.subjects(x)
    by_cause = [trees.of_cause(k).mortality(subjects, fit.n_jobs) for k in range(trees.causes)]
    return np.concatenate(by_cause)


def _arguments(x: FloatArray, levels: IntArray, y: Surv, causes: Causes | None) -> dict[str, Any]:
    """The data and the split rule, as rfsrc takes them."""
    columns = {
        f"x{j}": pd.Categorical(x[:, j].astype(int)) if count else x[:, j]
        for j, count in enumerate(levels)
    }
    status = y.event * (1.0 if causes is None else causes.of_row + 1.0)
    data = pd.DataFrame({"time": y.time, "event": status, **columns})
    if causes is None:
        return {"data": data}
    rule = "logrankCR" if causes.gray else "logrank"
    return {"data": data, "splitrule": rule, "cause": causes.weights}


def _check_tree(
    fit: GrownForest, y: Surv, causes: Causes | None, used: IntArray
) -> tuple[list[Comparison], list[str]]:
    notes, most = [], MOST_TREE_ROWS if causes is None else MOST_TREE_ROWS_WITH_CAUSES
    if len(used) > most:
        status = (y.event if causes is None else y.event * (causes.of_row + 1))[used]
        order = np.lexsort((y.time[used], status))
        kept = order[evenly_spaced(len(used), most)]
        rare = np.setdiff1d(status, status[kept])  # R would number the causes without these.
        used = used[np.append(kept, [np.argmax(status == each) for each in rare]).astype(int)]
        notes.append(f"The tree is grown on {len(used):,} of the rows.")
    nodesize, nodedepth = fit.options["nodesize"], fit.options["nodedepth"]
    # k levels split in 2^(k-1) - 1 ways, and a node with fewer rows than that tries random ones.
    at_random = fit.trees.levels - 1 > min(math.log2(2 * nodesize), 10)
    if at_random.any():
        names = ", ".join(np.array(fit.design.columns)[at_random])
        notes.append(f"For the tree, factors with too many splits to try all are numbers: {names}.")
    x, levels, y = fit.rows().x[used], np.where(at_random, 0, fit.trees.levels), y.take(used)
    causes = None if causes is None else causes._replace(of_row=causes.of_row[used])
    r = run_r(
        _TREE,
        [_PACKAGE],
        **_arguments(x, levels, y, causes),
        nodesize=nodesize,
        nodedepth=nodedepth,
    )
    theirs = from_preorder(r["is_leaf"], r["label"], r["leaf_of_row"])
    match = match_tree(theirs, x, levels, y, r["times"], nodesize, nodedepth, causes)
    name = "survival" if causes is None else "cumulative incidence"
    section, same = "Deterministic tree", not match.different_nodes
    return [
        Comparison(
            section, "leaves in common", match.same_leaves, int(r["is_leaf"].sum()), ok=same
        ),
        Comparison(section, "splits tied with another", match.tied_splits, ""),
        compare_values(
            section, "cumulative hazard", match.cumhaz.ravel("F"), r["cumhaz"], TOLERANCE, 1
        ),
        compare_values(section, name, match.survival.ravel("F"), r["curves"], TOLERANCE, 1),
    ], notes


def _check_forest(
    fit: GrownForest, y: Surv, causes: Causes | None, forests: int
) -> list[Comparison]:
    rows, trees = fit.rows(), fit.trees
    shown = evenly_spaced(len(rows), 1000)
    names = ("ntree", "nodesize", "nodedepth", "nsplit", "ntime", "bootstrap")
    arguments: dict[str, Any] = {name: fit.options[name] for name in names}
    arguments |= _arguments(rows.x, trees.levels, y, causes) | {
        "shown": shown + 1,
        "mtry": fit.mtry,
    }
    runs = [run_r(_FOREST, [_PACKAGE], seed=k + 1, **arguments) for k in range(LEAST_FORESTS)]
    ours = {
        "curves": curves_at(trees, rows.x[shown], runs[0]["times"], True).ravel("F"),
        "mortality": _mortality(fit, rows.x[shown]),
    }
    titles = ("survival", "mortality") if causes is None else ("incidence", "time lost")
    while True:  # R's forests are slow, so more are grown only while ours lies beyond them.
        lines = [
            _compare_distance(title, ours[name], [run[name] for run in runs])
            for title, name in zip(titles, ours, strict=True)
        ]
        if len(runs) == forests or all(line.ok for line in lines):
            break
        runs.append(run_r(_FOREST, [_PACKAGE], seed=len(runs) + 1, **arguments))
    lines.append(Comparison("Forest", "forests grown", 1, len(runs)))
    lines.append(
        compare_values("Forest", "grid of times", trees.times, runs[0]["times"], TOLERANCE)
    )
    leaves = float(np.mean([run["leaves"] for run in runs]))
    lines.append(Comparison("Forest", "leaves per tree", trees.mean_leaves, leaves))
    cohort, outcome = as_cohort(rows, None), rows.outcome
    if fit.oob_mortality is None:
        return lines
    for k in range(trees.causes):
        title = "out-of-bag concordance"
        if isinstance(outcome, StateOutcome):
            cohort = cohort.of_cause(outcome, outcome.space.causes[k])
            title += f", {outcome.space.causes[k]}"
        risks = [np.ravel(fit.oob_mortality, "F"), *(run["oob"] for run in runs)]
        scores = [score(cohort.scored, risk.reshape(trees.causes, -1)[k]) for risk in risks]
        own, *theirs = (math.nan if each is None else each.estimate for each in scores)
        lines.append(Comparison("Forest", title, own, float(np.mean(theirs))))
    return lines


def _compare_distance(name: str, ours: FloatArray, theirs: list[FloatArray]) -> Comparison:
    def distance(a: FloatArray, b: FloatArray) -> float:
        return float(np.sqrt(np.mean((a - b) ** 2)))

    found = float(np.mean([distance(ours, b) for b in theirs]))
    limit = max(distance(a, b) for a, b in itertools.combinations(theirs, 2))
    return Comparison("Forest", f"distance in {name}", found, limit, ok=found <= limit + TOLERANCE)

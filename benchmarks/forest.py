"""Random survival forests beside rftvc, comprisk, randomForestSRC and scikit-survival.

python benchmarks/forest.py [fit] [defaults] [competing] [predict] [memory] [accuracy] [--publish]
"""

import json
import math
import sys
import tempfile
import time
from functools import partial

import numpy as np
import pandas as pd
import simulation
from harness import best_time, chosen, cpu_time, in_process, peak_megabytes, publish, seconds

FORMULA = "Surv(time, event) ~ ."
CAUSES = "Surv(time, factor(event, 0:2)) ~ ."
# Rows, columns, trees, threads, and what is unusual.
FITS = [
    (150, 5, 500, 1, ""),
    (1_500, 7, 100, 1, ""),
    (1_500, 7, 100, 2, ""),
    (10_000, 10, 20, 1, ""),
    (10_000, 10, 20, 2, ""),
    (100_000, 10, 10, 1, ""),
    (100_000, 10, 10, 2, ""),
    (100, 5_000, 500, 1, ""),
    (5_000, 200, 20, 1, ""),
    (10_000, 10, 20, 1, "95% censored"),
    (10_000, 10, 20, 1, "ten times"),
]
PREDICTIONS = [(1_500, 7, 100), (10_000, 10, 10), (100_000, 10, 10), (100, 5_000, 500)]
R_MOST_ROWS = 10_000

R_TIMES = """
function(data, new, task, ntree, threads) {
  options(rf.cores = threads)
  grow <- function(n) rfsrc(Surv(time, event) ~ ., data, ntree = n, perf.type = "none")
  timed <- function(call) system.time(call)[["elapsed"]]
  times <- list(fit = timed(fit <- grow(ntree)), leaves = mean(fit$leaf.count))
  if (task == "predict") {
    times$risk <- times$survival <- timed(predict(fit, new[-(1:2)]))
    few <- if (ncol(data) > 1000) 10 else ntree  # It works in blocks of ten trees.
    fit <- if (few < ntree) grow(few) else fit
    shuffles <- timed(predict(fit, importance = "permute", perf.type = "default"))
    times$importance <- shuffles * ntree / few
  }
  times
}
"""
R_PREDICTION = """
function(train, test, seed) {
  options(rf.cores = parallel::detectCores())
  fit <- rfsrc(Surv(time, event) ~ ., train, perf.type = "none", seed = -seed)
  new <- predict(fit, test[setdiff(names(test), c("time", "event"))])
  list(times = new$time.interest, survival = new$survival, risk = new$predicted)
}
"""


def simulate(n, p, unusual="", seed=0):
    kinds = {"": "", "95% censored": "censored", "no censoring": "uncensored", "ten times": "ties"}
    return simulation.simulate(n, p, kinds[unusual], seed)[1]


def least(call):
    """A slow peer runs once. It has nothing to compile."""
    return best_time(call, budget=0.5, warm=False)


def time_hazreg(task, data, new, trees, threads):
    from hazreg import rsf

    def grow():
        return rsf(FORMULA, data, ntree=trees, n_jobs=threads, seed=0, progress=False)

    fit = grow()
    if task == "fit":
        return {"fit": least(grow), "leaves": fit.trees.mean_leaves}
    calls = {
        "risk": lambda: fit.risk(new),
        "survival": lambda: fit.predict(new).survival(fit.trees.times),
        "importance": lambda: fit.importance(progress=False),
    }
    return {name: best_time(call, budget=0.5) for name, call in calls.items()}


def time_rftvc(task, data, new, trees, threads, leaves):
    from rftvc import SurvivalForestTV, inspection, make_survival_y

    x, y = data.iloc[:, 2:].to_numpy(), make_survival_y(data["time"], data["event"] == 1)

    def grow(leaf_size, count=trees):
        mtry = math.ceil(math.sqrt(x.shape[1]))
        sizes = {"min_ids_leaf": leaf_size, "min_events_leaf": 1, "ntime": 150}
        return SurvivalForestTV(count, mtry, **sizes, n_jobs=threads, random_state=0).fit(x, y)

    def mean_leaves(forest):
        return np.mean([len(np.unique(tree)) for tree in forest.apply(x).T])

    # Its limit is on a leaf, not on a node to be split. Take the least that gives no more leaves.
    size, few = 1, max(1, min(trees, 20_000 // len(x)))
    while (found := mean_leaves(grow(size, few))) > leaves:
        size = max(size + 1, int(size * math.sqrt(found / leaves)))
    start = time.perf_counter()
    forest = grow(size)
    first = time.perf_counter() - start
    if task == "fit":
        best = first if first > 1 else min(first, least(lambda: grow(size)))
        return {"fit": best, "leaves": mean_leaves(forest)}
    new = new.iloc[:, 2:].to_numpy()
    once = {"oob": True, "n_repeats": 1, "n_bootstrap": 0, "n_jobs": threads}
    # Each variable costs it the same, and thousands would take minutes.
    once["features"] = some = list(range(min(x.shape[1], 50)))
    shuffles = least(lambda: inspection.permutation_importance(forest, x, y, **once))
    return {
        "risk": least(lambda: forest.predict(new)),
        "survival": least(lambda: forest.predict_survival_function(new)),
        "importance": shuffles * x.shape[1] / len(some),
    }


def time_sksurv(task, data, new, trees, threads, leaves):
    """Times are rounded up to 150 values, since it has no grid. Importance is extrapolated."""
    from sklearn.inspection import permutation_importance
    from sksurv.ensemble import RandomSurvivalForest
    from sksurv.util import Surv

    grid = np.quantile(data["time"], np.linspace(0, 1, 150))
    y = Surv.from_arrays(data["event"] == 1, grid[np.searchsorted(grid, data["time"])])
    x, new = data.iloc[:, 2:].to_numpy(), new.iloc[:, 2:].to_numpy()
    mtry = math.ceil(math.sqrt(x.shape[1]))
    forest = RandomSurvivalForest(
        trees, max_features=mtry, min_samples_split=30, min_samples_leaf=5, n_jobs=threads
    ).fit(x, y)
    risk = least(lambda: forest.predict(new))
    # One prediction for each variable is a lower bound, which serves where the real call is slow.
    importance = risk * x.shape[1]
    if importance < 2:
        importance = least(lambda: permutation_importance(forest, x, y, n_repeats=1))
    survival = least(lambda: forest.predict_survival_function(new, return_array=True))
    return {"risk": risk, "survival": survival, "importance": importance}


def time_r(task, data, new, trees, threads):
    from hazreg.rbridge.session import run_r

    if len(data) > R_MOST_ROWS:
        return {}
    arguments = {"data": data, "new": new, "task": task, "ntree": trees, "threads": threads}
    answer = run_r(R_TIMES, ["randomForestSRC"], **arguments)
    return {name: float(value[0]) for name, value in answer.items()}


def contest(task, n, p, trees, threads, unusual, peers):
    from hazreg import rsf

    data, new = simulate(n, p, unusual), simulate(n, p, unusual, seed=1)
    leaves = rsf(FORMULA, data, ntree=trees, seed=0, progress=False).trees.mean_leaves
    times = {"hazreg": time_hazreg(task, data, new, trees, threads)}
    for peer in peers:
        case = json.dumps([peer, task, n, p, unusual, trees, threads, leaves])
        times[peer] = in_process(__file__, "--peer", case, peers=True, threads=threads)
    times["R"] = time_r(task, data, new, trees, threads)
    print(n, p, unusual, times, file=sys.stderr, flush=True)
    return times


def ratio(theirs, ours):
    return "" if theirs is None else f"{theirs / ours:.1f}x"


def fit():
    rows = []
    for n, p, trees, threads, unusual in FITS:
        times = contest("fit", n, p, trees, threads, unusual, ["rftvc"])
        ours, rftvc, r = (each.get("fit") for each in times.values())
        leaves = " / ".join(f"{each['leaves']:.0f}" for each in times.values() if each)
        name = f"{n:,} x {p:,}" + (unusual and f", {unusual}")
        cells = [seconds(ours), seconds(rftvc), ratio(rftvc, ours), seconds(r), ratio(r, ours)]
        rows.append([name, trees, threads, *cells, leaves])
    header = ["Rows x columns", "Trees", "Threads", "hazreg", "rftvc", "Ratio", "randomForestSRC"]
    publish("forest", "fit", [*header, "Ratio", "Leaves per tree"], rows)


def rftvc_at_defaults(path):
    from rftvc import SurvivalForestTV, make_survival_y

    data = pd.read_csv(path)
    x = data.drop(columns=["time", "event"]).to_numpy()
    y = make_survival_y(data["time"], data["event"] == 1)
    forest = SurvivalForestTV(n_jobs=1, random_state=0)
    took = cpu_time(lambda: forest.fit(x, y), 3 if len(data) < 5000 else 1)
    return took, np.mean([len(np.unique(tree)) for tree in forest.apply(x).T])


def defaults():
    from hazreg import datasets, rsf

    columns = ["time", "event", "age", "meno", "size", "grade", "nodes", "pgr", "er", "hormon"]
    tables = {"gbsg": datasets.load("gbsg")[columns], "Simulated": simulate(1_900, 9)}
    tables["Simulated, ten times"] = simulate(1_900, 9, "ten times")
    tables["Simulated, 95% censored"] = simulate(1_900, 9, "95% censored")
    rows = []
    for name, data in tables.items():
        grow = partial(rsf, FORMULA, data, n_jobs=1, seed=0, progress=False)
        leaves, ours = grow().trees.mean_leaves, cpu_time(grow)
        with tempfile.NamedTemporaryFile(suffix=".csv") as file:
            data.to_csv(file.name, index=False)
            theirs, their_leaves = in_process(__file__, "--defaults", file.name, peers=True)
        size, cells = f"{len(data):,} x {data.shape[1] - 2}", [seconds(ours), seconds(theirs)]
        rows.append([name, size, *cells, ratio(theirs, ours), f"{leaves:.0f} / {their_leaves:.0f}"])
    header = ["Data", "Rows x columns", "hazreg", "rftvc", "Ratio", "Leaves per tree"]
    publish("forest", "defaults", header, rows)


def with_causes(n, unusual=""):
    """The events of `simulate`, divided between two causes."""
    data = simulate(n, 10, unusual)
    second = np.random.default_rng(1).logistic(size=n) < data.iloc[:, 2] - 0.5
    return data.assign(event=data["event"].astype(int) * (1 + second))


def time_comprisk(n, trees):
    from comprisk import CompetingRiskForest

    def grow(data, count):
        sizes = {"min_samples_split": 30, "min_samples_leaf": 15, "max_features": 4}
        forest = CompetingRiskForest(count, **sizes, n_jobs=1, random_state=0, device="cpu")
        forest.fit(data.iloc[:, 2:].to_numpy(), data["time"].to_numpy(), data["event"].to_numpy())

    grow(with_causes(500), 2)  # It compiles on first use.
    return cpu_time(partial(grow, with_causes(n), trees), 1)


def competing():
    from hazreg import rsf

    rows = []
    for n, trees in [(2_000, 100), (20_000, 30), (200_000, 5)]:
        grow = partial(rsf, CAUSES, with_causes(n), n_jobs=1, seed=0, progress=False)
        grow(ntree=1)
        ours = cpu_time(partial(grow, ntree=trees), 2)
        theirs = in_process(__file__, "--comprisk", n, trees, peers=True)
        rows.append([f"{n:,} x 10", trees, seconds(ours), seconds(theirs), ratio(theirs, ours)])
    publish("forest", "competing", ["Rows x columns", "Trees", "hazreg", "comprisk", "Ratio"], rows)


def predict():
    rows = []
    for n, p, trees in PREDICTIONS:
        peers = ["rftvc", "sksurv"] if n <= R_MOST_ROWS else ["rftvc"]
        times = contest("predict", n, p, trees, 1, "", peers)
        for task in ("risk", "survival", "importance"):
            ours, *others = (
                times.get(name, {}).get(task) for name in ("hazreg", "rftvc", "R", "sksurv")
            )
            fastest = min(filter(None, others))
            cells = [seconds(each) for each in (ours, *others)]
            rows.append([f"{n:,} x {p:,}", trees, task, *cells, ratio(fastest, ours)])
    names = ["hazreg", "rftvc", "randomForestSRC", "scikit-survival"]
    publish("forest", "predict", ["Rows x columns", "Trees", "Task", *names, "To fastest"], rows)


def large_forest(causes):
    from hazreg import rsf

    n, unusual = 1_000_000, "no censoring"
    formula, data = (
        (CAUSES, with_causes(n, unusual)) if causes > 1 else (FORMULA, simulate(n, 10, unusual))
    )
    start = time.process_time()
    forest = rsf(formula, data, ntree=100, seed=0, n_jobs=2, progress=False)
    return time.process_time() - start, forest.trees.mean_leaves, peak_megabytes()


def memory():
    rows = []
    for causes in (1, 2):
        took, leaves, peak = in_process(__file__, "--large", causes)
        rows.append([causes, f"{leaves:,.0f}", seconds(took), f"{peak:,.0f} MB"])
    publish("forest", "memory", ["Causes", "Leaves per tree", "CPU time", "Peak memory"], rows)


def accuracy():
    from hazreg import datasets, metrics, rsf
    from hazreg.rbridge.session import run_r

    rows = []
    for name in ("gbsg", "metabric", "support"):
        train, test = datasets.load_split(name)
        outcome = test["time"], test["event"]
        times = np.linspace(*np.quantile(test["time"], [0.1, 0.9]), 100)
        forest = rsf(FORMULA, train, seed=1, progress=False)
        r = run_r(R_PREDICTION, ["randomForestSRC"], train=train, test=test, seed=1)
        steps = np.column_stack([np.ones(len(test)), r["survival"]])
        survival = steps[:, np.searchsorted(r["times"], times, "right")]
        scores = [metrics.concordance(*outcome, risk) for risk in (forest.risk(test), r["risk"])]
        for curves in (forest.predict(test), survival):
            scores.append(metrics.integrated_brier_score(*outcome, curves, times))
        rows.append([name.upper(), *(f"{score.estimate:.4f}" for score in scores)])
    header = [f"{what}, {who}" for what in ("Concordance", "Brier") for who in ("hazreg", "R")]
    publish("forest", "accuracy", ["Data", *header], rows)


if __name__ == "__main__":
    if "--peer" in sys.argv:
        peer, task, n, p, unusual, *settings = json.loads(sys.argv[-1])
        timer = {"rftvc": time_rftvc, "sksurv": time_sksurv}[peer]
        data, new = simulate(n, p, unusual), simulate(n, p, unusual, seed=1)
        print(json.dumps(timer(task, data, new, *settings)))
    elif "--large" in sys.argv:
        print(json.dumps(large_forest(int(sys.argv[-1]))))
    elif "--defaults" in sys.argv:
        print(json.dumps(rftvc_at_defaults(sys.argv[-1])))
    elif "--comprisk" in sys.argv:
        print(json.dumps(time_comprisk(*map(int, sys.argv[-2:]))))
    else:
        for name in chosen(["fit", "defaults", "competing", "predict", "memory", "accuracy"]):
            globals()[name]()

"""Kaplan-Meier, log-rank and concordance beside R and the Python peers.

python benchmarks/kaplan_meier.py [survfit] [survdiff] [concordance] [resampling] [--publish]
"""

import json
import re
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import simulation
from harness import best_time, best_time_in_r, chosen, in_process, publish, seconds

# Name: rows, and what is unusual.
CASES = {
    "150": (150, ""),
    "10,000": (10_000, ""),
    "100,000": (100_000, ""),
    "1,000,000": (1_000_000, ""),
    "100,000, one group": (100_000, "one"),
    "100,000, 100 groups": (100_000, "groups"),
    "100,000, 95% censored": (100_000, "censored"),
    "100,000, ten distinct times": (100_000, "ties"),
    "100,000, delayed entry": (100_000, "entry"),
    "100,000, 5,000 strata": (100_000, "strata"),
}
NOT_APPLICABLE = {"survfit": ["strata"], "survdiff": ["one"], "concordance": ["one", "groups"]}
PACKAGES = ("hazreg", "survival", "survival arrays", "R", "lifelines", "scikit-survival")
BUDGET = 0.3
Call = Callable[[], float] | None

R_CALLS = {
    "survfit": "with(survfit(as.formula(formula), data), surv[which(n.event > 0)[1]])",
    "survdiff": "survdiff(as.formula(formula), data)$chisq",
    "concordance": (
        "concordance(as.formula(formula), data, reverse = TRUE, keepstrata = 1e4)$concordance"
    ),
}


def simulate(n: int, kind: str) -> pd.DataFrame:
    data = simulation.simulate(n, 1, kind)[1].rename(columns={"x0": "risk", "group": "site"})
    data["group"] = np.random.default_rng(n).integers(
        {"one": 1, "groups": 100}.get(kind, 2), size=n
    )
    if kind == "entry":  # With half there from the start, no curve ends before all have entered.
        data.loc[::2, "entry"] = 0.0
    return data


def formula_for(section: str, kind: str) -> str:
    outcome = "Surv(entry, time, event)" if kind == "entry" else "Surv(time, event)"
    term = "risk" if section == "concordance" else "1" if kind == "one" else "group"
    return f"{outcome} ~ {term}" + " + strata(site)" * (kind == "strata")


def first_drop(survival: Any) -> float:
    return float(next(value for value in survival if value < 1))


def with_hazreg(section: str, kind: str, d: pd.DataFrame) -> Call:
    import hazreg

    formula = formula_for(section, kind)

    def curves() -> float:
        table = hazreg.survfit(formula, d).table()
        return first_drop(table["survival"].to_numpy())

    def concordance() -> float:
        extras = {"entry": d.get("entry"), "strata": d.get("site"), "id": False}
        score = hazreg.metrics.concordance(d["time"], d["event"], d["risk"], **extras)
        return score.estimate + 0 * score.se

    calls = {"survfit": curves, "survdiff": lambda: hazreg.survdiff(formula, d).statistic}
    return calls.get(section, concordance)


def with_survival(section: str, kind: str, d: pd.DataFrame) -> Call:
    import survival

    formula = formula_for(section, kind)
    if section == "survfit":
        return lambda: first_drop(survival.survfit(formula, d).surv)
    if section == "survdiff":
        return None if kind == "entry" else lambda: survival.survdiff(formula, d).chisq
    columns = [d[name].to_numpy() for name in ("entry", "time", "event") if name in d]
    risk, site = d["risk"].to_numpy(), d["site"].to_numpy() if "site" in d else None

    def concordance() -> float:
        y = survival.Surv(*columns)
        return survival.r.concordancefit(y, risk, strata=site, reverse=True).concordance

    return concordance


def with_survival_arrays(section: str, kind: str, d: pd.DataFrame) -> Call:
    """Its compiled routines, called directly with no formula, data frame or labels."""
    from survival import _survival as rust

    time, event, risk, group = (d[name].to_numpy() for name in ("time", "event", "risk", "group"))
    entry, site = (d[name].to_numpy() if name in d else None for name in ("entry", "site"))

    def concordance() -> float:
        arrays = rust.SurvivalData(time, event), rust.CovariateMatrix(risk, len(d), 1)
        return rust.concordancefit(*arrays, strata=site, reverse=True).concordance[0]

    if section == "survfit":
        return lambda: first_drop(rust.survfitkm(time, event, entry, strata=group).surv)
    if section == "survdiff":
        return lambda: rust.survdiff(time, event, group, entry, site).chisq
    return concordance if entry is None else None


def with_lifelines(section: str, kind: str, d: pd.DataFrame) -> Call:
    from lifelines import KaplanMeierFitter, statistics, utils

    def curves() -> float:
        fits = [
            KaplanMeierFitter().fit(g["time"], g["event"], entry=g.get("entry"))
            for _, g in d.groupby("group")
        ]
        return first_drop(fits[0].survival_function_.iloc[:, 0])

    if section == "survfit":
        return curves
    if kind in ("entry", "strata", "groups") or len(d) > 100_000:
        return None
    if section == "survdiff":
        test = statistics.multivariate_logrank_test
        return lambda: test(d["time"], d["group"], d["event"]).test_statistic
    return lambda: utils.concordance_index(d["time"], -d["risk"], d["event"])


def with_scikit_survival(section: str, kind: str, d: pd.DataFrame) -> Call:
    from sksurv import compare, metrics, nonparametric, util

    def curves() -> float:
        estimate = partial(nonparametric.kaplan_meier_estimator, conf_type="log-log")
        fits = [estimate(g["event"] == 1, g["time"], g.get("entry")) for _, g in d.groupby("group")]
        return first_drop(fits[0][1])

    if len(d) > 10_000 and (section != "survfit" or kind == "entry"):  # Quadratic time.
        return None
    if section == "survfit":
        return curves
    if section == "survdiff":
        y = util.Surv.from_arrays(d["event"] == 1, d["time"])
        return lambda: compare.compare_survival(y, d["group"])[0]
    return lambda: metrics.concordance_index_censored(d["event"] == 1, d["time"], d["risk"])[0]


def measure(package: str, section: str) -> dict[str, list[float] | None]:
    """The seconds and a check value of each case, in this process."""
    warnings.simplefilter("ignore")
    found: dict[str, list[float] | None] = {}
    for name, (n, kind) in CASES.items():
        if kind in NOT_APPLICABLE[section]:
            continue
        data, found[name] = simulate(n, kind), None
        if package != "R":
            call = globals()["with_" + re.sub("[- ]", "_", package)](section, kind, data)
            if call is not None:
                start, value = time.process_time(), float(call())
                first = time.process_time() - start
                slow = first > BUDGET and package != "hazreg" and name != "150"
                took = first if slow else best_time(call, BUDGET, warm=False, cpu=True)
                found[name] = [took, value]
        elif (section, kind) != ("survdiff", "entry"):
            given = {"formula": formula_for(section, kind), "data": data}
            found[name] = best_time_in_r(R_CALLS[section], BUDGET, cpu=True, **given)
    return found


def side_by_side(section: str) -> None:
    found = {
        package: in_process(
            __file__, "measure", package, section, peers=package not in ("hazreg", "R")
        )
        for package in PACKAGES
    }
    rows = []
    for name, (ours, value) in found["hazreg"].items():
        peers = [found[package][name] for package in PACKAGES[1:]]
        ran = [peer for peer in peers if peer is not None]
        # lifelines and scikit-survival neither tie close times nor treat an entry at t as R does.
        assert np.allclose([peer[1] for peer in ran], value, rtol=1e-3), (name, value, peers)
        ratio = f"{min(peer[0] for peer in ran) / ours:.2g}x"
        rows.append([name, seconds(ours), *(seconds(peer and peer[0]) for peer in peers), ratio])
    publish("kaplan_meier", section, ["Rows", *PACKAGES, "Fastest peer / hazreg"], rows)


def bootstrap_median(data: pd.DataFrame, rng: np.random.Generator) -> float:
    import hazreg

    drawn = data.iloc[rng.integers(len(data), size=len(data))]
    return hazreg.survfit("Surv(time, event) ~ group", drawn).median().iloc[0, 0]


def resampling() -> None:
    from hazreg.resampling import resample

    task, rows = partial(bootstrap_median, simulate(2000, "")), []
    task(np.random.default_rng(0))
    for count, workers in [(100, "none"), (6000, "to be started"), (500, "running")]:
        times = []
        for n_jobs in (1, None):
            start = time.perf_counter()
            resample(task, count, seed=1, n_jobs=n_jobs, progress=False, rows=2000)
            times.append(time.perf_counter() - start)
        rows.append([f"{count:,}", workers, *map(seconds, times), f"{times[0] / times[1]:.2f}x"])
    header = ["Resamples", "Workers", "n_jobs=1", "Default", "Gain"]
    publish("kaplan_meier", "resampling", header, rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["measure"]:
        print(json.dumps(measure(*sys.argv[2:])))
    else:
        for section in chosen([*NOT_APPLICABLE, "resampling"]):
            resampling() if section == "resampling" else side_by_side(section)

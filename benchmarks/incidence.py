"""Aalen-Johansen curves, Gray's test and Turnbull's estimate beside their peers.

python benchmarks/incidence.py [aalen_johansen] [gray] [turnbull] [--publish]
"""

import json
import sys
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from harness import best_time, best_time_in_r, chosen, in_process, peak_megabytes, publish, seconds

SIZES = (2_000, 20_000, 200_000, 1_000_000)
MAX_PEER_ROWS = 200_000
BUDGET = 0.3
CUMINC = "cmprsk::cuminc(data$time, data$cause, data$group)"
R_CALLS = {
    "aalen_johansen": f"cmprsk::timepoints({CUMINC}, 1)$est[1]",
    "gray": f"{CUMINC}$Tests[1, 1]",
}
Call = Callable[[], float]


def simulate(n: int) -> pd.DataFrame:
    """Two causes and two groups; and, for Turnbull, an event sought at four irregular visits."""
    rng = np.random.default_rng(n)
    group, latent = rng.integers(2, size=n), rng.exponential(3, (3, n))
    latent[1] *= 1 + 0.2 * group
    onset, visits = 3 * rng.weibull(1.5, (n, 1)), rng.uniform(0.3, 2, (n, 4)).cumsum(axis=1)
    columns = {"time": latent.min(axis=0), "cause": latent.argmin(axis=0), "group": group}
    columns["low"] = np.where(visits < onset, visits, 0).max(axis=1)
    columns["high"] = np.where(visits >= onset, visits, np.inf).min(axis=1)
    return pd.DataFrame(columns)


def with_hazreg(section: str, d: pd.DataFrame) -> Call:
    from hazreg import survdiff, survfit

    causes, intervals = "Surv(time, factor(cause)) ~ group", "Surv(low, high, type='interval2') ~ 1"
    return {
        "aalen_johansen": lambda: survfit(causes, d).table([1])["probability"].iloc[1],
        "gray": lambda: survdiff(causes, d, cause=1).statistic,
        "turnbull": lambda: survfit(intervals, d).table([2])["survival"].iloc[0],
    }[section]


def with_surpyval(section: str, d: pd.DataFrame) -> Call:
    from surpyval import CompetingRisks, Turnbull, gray_test

    time, group, low, high = (d[name].to_numpy() for name in ("time", "group", "low", "high"))
    cause = d["cause"].where(d["cause"] > 0).to_numpy()

    def incidence() -> float:
        members = (group == 0, group == 1)
        fits = [CompetingRisks.fit(time[m], cause[m], how="Kaplan-Meier") for m in members]
        return np.ravel(fits[0].cif(1.0, 1.0))[0]

    def turnbull() -> float:
        return np.ravel(Turnbull.fit(xl=low, xr=high, turnbull_estimator="Kaplan-Meier").sf(2))[0]

    calls = {"aalen_johansen": incidence, "turnbull": turnbull}
    return calls.get(section, lambda: gray_test(time, cause, group, 1.0).statistic)


def measure(package: str, section: str) -> list[list[float]]:
    """At each size, the seconds, a check value and this process's peak megabytes so far."""
    warnings.simplefilter("ignore")
    found = []
    for n in SIZES:
        if package == "hazreg" or n <= MAX_PEER_ROWS:
            call = globals()[f"with_{package}"](section, simulate(n))
            value = float(call())
            found.append([best_time(call, BUDGET, warm=False, cpu=True), value, peak_megabytes()])
    return found


def side_by_side(section: str) -> None:
    ours = in_process(__file__, "measure", "hazreg", section)
    peers = {"SurPyval": in_process(__file__, "measure", "surpyval", section, peers=True)}
    if section in R_CALLS:
        tables = (simulate(n)[["time", "cause", "group"]] for n in SIZES if n <= MAX_PEER_ROWS)
        peers["cmprsk"] = [
            best_time_in_r(R_CALLS[section], BUDGET, cpu=True, data=d) for d in tables
        ]
    rows = []
    for k, (took, value, memory) in enumerate(ours):
        ran = [found[k] for found in peers.values() if k < len(found)]
        # Turnbull's curve is not defined inside an interval, and packages draw it differently.
        close = 0.03 if section == "turnbull" else 1e-3
        assert np.allclose([peer[1] for peer in ran], value, rtol=close), (value, ran)
        times = [seconds(peer[0]) for peer in ran] or [seconds(None)] * len(peers)
        ratio = f"{min(peer[0] for peer in ran) / took:.1f}x" if ran else ""
        rows.append([f"{SIZES[k]:,}", seconds(took), f"{memory:.0f} MB", *times, ratio])
    header = ["Rows", "hazreg", "Its peak memory", *peers, "Fastest peer / hazreg"]
    publish("kaplan_meier", section, header, rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["measure"]:
        print(json.dumps(measure(*sys.argv[2:])))
    else:
        for section in chosen(["aalen_johansen", "gray", "turnbull"]):
            side_by_side(section)

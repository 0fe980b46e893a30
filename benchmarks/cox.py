"""Cox models beside R and the Python peers: python benchmarks/cox.py [speed] [scale] [--publish]"""

import json
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from harness import best_time, best_time_in_r, chosen, in_process, peak_megabytes, publish, seconds
from simulation import simulate

# Name: rows, numeric columns, and what is unusual.
CASES = {
    "150 x 4": (150, 4, ""),
    "10,000 x 10": (10_000, 10, ""),
    "100,000 x 10": (100_000, 10, ""),
    "1,000,000 x 10": (1_000_000, 10, ""),
    "10,000 x 200": (10_000, 200, ""),
    "20,000 x 3 and a 100-level factor": (20_000, 3, "factor"),
    "100,000 x 10, 95% censored": (100_000, 10, "censored"),
    "100,000 x 10, ten distinct times": (100_000, 10, "ties"),
    "100,000 x 10, 5,000 strata": (100_000, 10, "strata"),
    "100,000 x 10, delayed entry": (100_000, 10, "entry"),
    "100,000 x 10, 20,000 clusters": (100_000, 10, "cluster"),
}
SLOW_PEER_CASES = ("150 x 4", "10,000 x 10", "100,000 x 10")

R_CALL = "coef(coxph(as.formula(formula), data))[1]"


def fitter(package: str, formula: str, data: pd.DataFrame) -> Callable[[], Any]:
    """A function that fits the model, and returns its first coefficient."""
    if package.startswith("hazreg"):
        from hazreg import coxph

        def fit() -> float:
            fitted = coxph(formula, data)
            if package == "hazreg summary":
                str(fitted.summary())
            return fitted.params.iloc[0]

        return fit
    if package == "survival":
        import survival

        return lambda: survival.coxph(formula, data).coefficients[0]
    if package == "lifelines":
        from lifelines import CoxPHFitter

        return lambda: CoxPHFitter().fit(data, "time", "event").params_.iloc[0]
    from sksurv.linear_model import CoxPHSurvivalAnalysis
    from sksurv.util import Surv

    x, y = data.drop(columns=["time", "event"]), Surv.from_arrays(data["event"], data["time"])
    return lambda: CoxPHSurvivalAnalysis(ties="efron").fit(x, y).coef_[0]


def time_package(package: str) -> dict[str, list[float]]:
    """The seconds and the first coefficient of each case."""
    found = {}
    for name in SLOW_PEER_CASES if package in ("lifelines", "scikit-survival") else CASES:
        formula, data = simulate(*CASES[name])
        if package == "R":
            found[name] = best_time_in_r(R_CALL, 1.0, cpu=True, formula=formula, data=data)
            continue
        fit, answers = fitter(package, formula, data), []
        # The least of several runs leaves out any warming up.
        warm = package.startswith("hazreg")
        took = best_time(lambda f=fit, a=answers: a.append(f()), 1.0, warm, cpu=True)
        found[name] = [took, float(answers[-1])]
    return found


def speed() -> None:
    ours, whole = (in_process(__file__, "--time", name) for name in ("hazreg", "hazreg summary"))
    others = {"R": in_process(__file__, "--time", "R")}
    for peer in ("survival", "lifelines", "scikit-survival"):
        others[peer] = in_process(__file__, "--time", peer, peers=True)
    rows = []
    for name, (took, coefficient) in ours.items():
        times = {peer: found[name][0] for peer, found in others.items() if name in found}
        for peer in times:
            assert np.isclose(others[peer][name][1], coefficient, rtol=1e-3), (peer, name)
        columns = [took, whole[name][0], *(times.get(peer) for peer in others)]
        ratios = [f"{other / whole[name][0]:.1f}x" for other in (min(times.values()), times["R"])]
        rows.append([name, *map(seconds, columns), *ratios])
    header = ["Rows x columns", "hazreg", "with summary", *others, "Against fastest", "Against R"]
    publish("cox", "speed", header, rows)


def time_steps(n: int) -> dict[str, float]:
    from hazreg import coxph

    def steps(formula: str, data: pd.DataFrame) -> dict[str, float]:
        found: dict[str, float] = {}

        def timed(name: str, call: Callable[[], Any]) -> Any:
            start = time.perf_counter()
            value = call()
            found[name] = time.perf_counter() - start
            return value

        before = peak_megabytes()
        timed("Fit with robust errors", lambda: coxph(formula, data, robust=True).llf)
        fit = timed("Fit", lambda: coxph(formula, data))
        found["memory"] = peak_megabytes() - before
        timed("Martingale residuals", fit.residuals)
        timed("dfbeta residuals", lambda: fit.residuals("dfbeta").shape)
        timed("Test of proportional hazards", lambda: fit.zph().table)
        timed("Survival of every row at 5 times", lambda: fit.predict().survival(range(5)).shape)
        timed("Mean of every row", lambda: fit.predict().mean())
        return found

    steps(*simulate(1000, 10))
    return steps(*simulate(n, 10))


def scale() -> None:
    sizes = (100_000, 1_000_000, 10_000_000)
    found = [in_process(__file__, "--steps", n) for n in sizes]
    rows = [[step, *(seconds(f[step]) for f in found)] for step in found[0] if step != "memory"]
    rows.append(
        ["Peak memory of the fits", *(f"{f['memory'] * 2**20 / 1e9:.2f} GB" for f in found)]
    )
    publish("cox", "scale", ["Rows, by 10 columns", *(f"{n:,}" for n in sizes)], rows)


if __name__ == "__main__":
    if "--time" in sys.argv:
        warnings.simplefilter("ignore")
        print(json.dumps(time_package(sys.argv[2])))
    elif "--steps" in sys.argv:
        print(json.dumps(time_steps(int(sys.argv[2]))))
    else:
        for name in chosen(["speed", "scale"]):
            globals()[name]()

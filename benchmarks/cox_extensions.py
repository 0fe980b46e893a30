"""Frailties, penalised splines and tt(): python benchmarks/cox_extensions.py [SECTION] [--publish]

The sections are speed, scale and recovery.
"""

import json
import sys
import time
from typing import Any

import numpy as np
import pandas as pd
from harness import chosen, in_process, peak_megabytes, publish, seconds
from simulation import simulate

PAGE, TT = "cox-extensions", "x * log(t)"
# Name: rows, columns, groups, and the terms that replace or join the plain ones.
CASES = {
    "Gamma frailty, 20,000 rows in 500 groups": (20_000, 10, 500, "frailty(group)"),
    "Gaussian frailty, the same": (20_000, 10, 500, "frailty.gaussian(group)"),
    "Two `pspline` terms, 2,000 rows": (2_000, 10, 0, "pspline(x0) + pspline(x1) - x0 - x1"),
    "Two `pspline` terms, 20,000 rows": (20_000, 10, 0, "pspline(x0) + pspline(x1) - x0 - x1"),
    "`tt`, 5,000 rows, 2 covariates": (5_000, 2, 0, "tt(x0)"),
}
LARGE = {
    "Gamma frailty, 300,000 rows in 100,000 groups": (300_000, 10, 100_000, "frailty(group)"),
    "Gaussian frailty, the same": (300_000, 10, 100_000, "(1 | group)"),
    "`tt`, 5,000 rows": (5_000, 2, 0, "tt(x0)"),
    "`tt`, 20,000 rows": (20_000, 2, 0, "tt(x0)"),
}
R_SOURCE = """function(formula, data) {
  run <- function() coxph(as.formula(formula), data, tt = function(x, t, ...) x * log(t))
  took <- system.time(fit <- run())
  if (took[[1]] < 1) took <- system.time(run())
  c(took[[1]] + took[[2]], coef(fit)[[1]])
}"""
VARIANCE, EFFECT, SAMPLES = 0.5, 0.5, 200


def case(n: int, p: int, groups: int, terms: str) -> tuple[str, pd.DataFrame]:
    formula, data = simulate(n, p)
    if groups:
        data["group"] = np.arange(n) % groups
        frailties = np.random.default_rng(1).gamma(1 / VARIANCE, VARIANCE, groups)
        data["time"] /= frailties[data["group"]]
    return f"{formula} + {terms}", data


def measure(*settings: Any, runs: int = 1) -> list[float]:
    """The least CPU seconds, the first coefficient, and the rise in peak megabytes."""
    from hazreg import coxph

    keywords = {"tt": TT} if "tt(" in settings[-1] else {}
    coxph(*case(300, 2, min(settings[2], 20), settings[-1]), **keywords)
    (formula, data), times = case(*settings), []
    before = peak_megabytes()
    for _ in range(runs):
        start = time.process_time()
        fit = coxph(formula, data, **keywords)
        times.append(time.process_time() - start)
    return [min(times), float(fit.params.iloc[0]), peak_megabytes() - before]


def speed() -> None:
    from hazreg.rbridge.session import run_r

    rows = []
    for name, (ours, coefficient, _) in in_process(__file__, "--speed").items():
        formula, data = case(*CASES[name])
        theirs, other = run_r(R_SOURCE, ["survival"], formula=formula, data=data)
        assert np.isclose(coefficient, other, rtol=0.02), (name, coefficient, other)
        rows.append([name, seconds(ours), seconds(theirs), f"{theirs / ours:.0f}x"])
    publish(PAGE, "speed", ["Model", "hazreg", "R", "Against R"], rows)


def scale() -> None:
    found = {name: in_process(__file__, "--large", name) for name in LARGE}
    rows = [[name, seconds(took), f"{memory:.0f} MB"] for name, (took, _, memory) in found.items()]
    publish(PAGE, "scale", ["Model", "Time", "Rise in peak memory"], rows)


def recovery() -> None:
    from hazreg import coxph, survreg

    rows = []
    for model, law, groups, size in [
        (coxph, "gamma", 50, 10),
        (coxph, "gamma", 150, 3),
        (coxph, "gaussian", 50, 10),
        (coxph, "gaussian", 150, 3),
        (survreg, "gaussian", 150, 3),
    ]:
        rng, found = np.random.default_rng([groups, size]), []
        group, sign = np.arange(groups).repeat(size), 1 if model is coxph else -1
        for _ in range(SAMPLES if model is coxph else SAMPLES // 2):
            u = rng.normal(0, VARIANCE**0.5, groups)
            u = np.log(rng.gamma(1 / VARIANCE, VARIANCE, groups)) if law == "gamma" else u
            data = pd.DataFrame(
                {"group": group, "x": rng.normal(size=len(group)), "arm": group % 2}
            )
            true = rng.exponential(np.exp(-EFFECT * (data["x"] + data["arm"]) - u[group]))
            lost = rng.exponential(2.5, len(group))
            data = data.assign(time=np.minimum(true, lost), event=true <= lost)
            fit = model(f"Surv(time, event) ~ x + arm + frailty.{law}(group)", data)
            limits = fit.conf_int().loc[["x", "arm"]]
            covered = (limits[0] < sign * EFFECT) & (sign * EFFECT < limits[1])
            found.append([fit.frailty.variance, sign * fit.params["x"], *covered])
        variance, effect, *coverage = np.mean(found, axis=0)
        design = [f"`{model.__name__}`, {law}", f"{groups} of {size}", len(found)]
        rows.append([*design, f"{variance:.3f}", f"{effect:.3f}", *(f"{c:.1%}" for c in coverage)])
    header = ["Model", "Groups", "Samples", "Mean variance", "Mean effect of x"]
    publish(PAGE, "recovery", [*header, "Coverage, x", "Coverage, arm"], rows)


if __name__ == "__main__":
    if "--speed" in sys.argv:
        print(json.dumps({name: measure(*each, runs=3) for name, each in CASES.items()}))
    elif "--large" in sys.argv:
        print(json.dumps(measure(*LARGE[sys.argv[2]])))
    else:
        for section in chosen(["speed", "scale", "recovery"]):
            globals()[section]()

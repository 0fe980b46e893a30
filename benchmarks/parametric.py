"""Parametric models: speed beside their peers, growth with the rows, and coverage of bands.

python benchmarks/parametric.py [speed] [scale] [coverage] [--publish]
"""

import json
import sys
import time
import warnings

import numpy as np
import pandas as pd
from harness import best_time, chosen, in_process, peak_megabytes, publish, seconds
from simulation import simulate

SIZES = (2_000, 20_000, 200_000)
JOBS = ("Weibull", "Weibull, interval-censored", "Royston-Parmar, 3 knots")
SLOW_UP_TO = 20_000
"""The peers' Royston-Parmar models are not run on more rows."""


def problem(job, n):
    formula, data = simulate(n, 10)
    if "interval" in job:
        data["low"] = np.where(data.event, np.floor(data.time * 4) / 4, data.time)
        data["high"] = (data.low + 0.25).where(data.event == 1)
        data["low"] = data.low.where(data.low > 0)
        formula = formula.replace("Surv(time, event)", "Surv(low, high, type='interval2')")
    return formula, data


def fitter(package, job, formula, data):
    """A call that fits the model and returns its log-likelihood, or None if there is none."""
    if package == "hazreg":
        import hazreg

        if "Royston" in job:
            return lambda: hazreg.flexsurvspline(formula, data, k=3).llf
        return lambda: hazreg.survreg(formula, data).llf
    if package == "survival" and "Weibull" in job:
        import survival

        return lambda: survival.survreg(formula, data).loglik[-1]
    if package == "surpyval" and "Royston" in job and len(data) <= SLOW_UP_TO:
        import surpyval

        x, censored = data.filter(like="x").to_numpy(), 1 - data.event.to_numpy()
        model = surpyval.RoystonParmarRegression(df=4)
        return lambda: -model.fit(data.time.to_numpy(), x, censored).neg_ll()
    return None


def time_package(package):
    found = {}
    for job in JOBS:
        for n in SIZES:
            formula, data = problem(job, n)
            if package == "R":
                found[f"{job} {n}"] = time_in_r(job, formula, data)
            elif (fit := fitter(package, job, formula, data)) is not None:
                answers = []
                warm = package == "hazreg"
                took = best_time(lambda f=fit, a=answers: a.append(f()), 1.0, warm, cpu=True)
                found[f"{job} {n}"] = [took, float(answers[-1])]
    return found


def time_in_r(job, formula, data):
    from harness import best_time_in_r

    if "Weibull" in job:
        call = "survreg(as.formula(formula), data)$loglik[2]"
    elif len(data) <= SLOW_UP_TO:
        call = (
            "{ suppressMessages(library(rstpm2)); -stpm2(as.formula(formula), data, df = 4)@min }"
        )
    else:
        return None
    return best_time_in_r(call, 1.0, cpu=True, formula=formula, data=data)


def speed():
    ours = in_process(__file__, "--time", "hazreg")
    others = {"R": in_process(__file__, "--time", "R")}
    for peer in ("survival", "surpyval"):
        others[peer] = in_process(__file__, "--time", peer, peers=True)
    rows = []
    for name, (took, loglik) in ours.items():
        found = {peer: each[name] for peer, each in others.items() if each.get(name)}
        assert all(np.isclose(other, loglik, rtol=1e-4) for _, other in found.values()), name
        job, _, n = name.rpartition(" ")
        times = [found[peer][0] if peer in found else None for peer in others]
        ratio = f"{min(t for t, _ in found.values()) / took:.1f}x" if found else ""
        rows.append([job, f"{int(n):,}", *map(seconds, (took, *times)), ratio])
    header = ["Model", "Rows", "hazreg", "R", "survival (Rust)", "SurPyval", "Against fastest"]
    publish("parametric", "speed", header, rows)


def time_once(job, n):
    fitter("hazreg", job, *problem(job, 500))()
    fit = fitter("hazreg", job, *problem(job, n))
    start = time.process_time()
    fit()
    return [time.process_time() - start, peak_megabytes()]


def scale():
    sizes = (100_000, 1_000_000)
    found = {job: [in_process(__file__, "--once", job, n) for n in sizes] for job in JOBS}
    rows = [[job, *(f"{seconds(t)}, {mb:,.0f} MB" for t, mb in own)] for job, own in found.items()]
    publish("parametric", "scale", ["Model", *(f"{n:,} rows" for n in sizes)], rows)


def coverage(studies=1000, n=300):
    """Weibull times of shape 1.5, seen exactly or only at visits."""
    import hazreg

    times, rng = np.array([0.3, 0.8, 1.5]), np.random.default_rng(1)
    truth = np.exp(-((times * np.exp(0.5)) ** 1.5))
    models = {
        "`survreg`": (hazreg.survreg, {}),
        "Generalised gamma": (hazreg.flexsurvreg, {"dist": "gengamma"}),
        "Royston-Parmar, 2 knots": (hazreg.flexsurvspline, {"k": 2}),
    }
    outcomes = {"Exact": "Surv(time, event)", "Visits": "Surv(low, high, type='interval2')"}
    hits = {(model, outcome): np.zeros(3) for model in models for outcome in outcomes}
    for _ in range(studies):
        x, gap, end = rng.normal(size=n), rng.uniform(0.2, 0.6, n), rng.uniform(0.5, 3, n)
        true = rng.weibull(1.5, n) * np.exp(-0.5 * x)
        last, visit = np.floor(end / gap) * gap, np.floor(true / gap) * gap
        data = pd.DataFrame({"x": x, "time": np.minimum(true, end), "event": true <= end})
        data["low"], data["high"] = (
            np.minimum(visit, last),
            np.where(true < last, visit + gap, np.nan),
        )
        for (model, outcome), total in hits.items():
            function, keywords = models[model]
            fit = function(f"{outcomes[outcome]} ~ x", data, **keywords)
            band = fit.predict({"x": 1}).conf_int(times).iloc[0]
            total += (band["lower"].to_numpy() < truth) & (truth < band["upper"].to_numpy())
    rows = [[*case, *(f"{share:.1%}" for share in total / studies)] for case, total in hits.items()]
    header = ["Model", "Times", *(f"Survival of {s:.2f}" for s in truth)]
    publish("parametric", "coverage", header, rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if "--time" in sys.argv:
        print(json.dumps(time_package(sys.argv[2])))
    elif "--once" in sys.argv:
        print(json.dumps(time_once(sys.argv[2], int(sys.argv[3]))))
    else:
        for name in chosen(["speed", "scale", "coverage"]):
            globals()[name]()

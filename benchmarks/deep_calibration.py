"""The deep models against known truths: competing risks, interval censoring and Cox experts.

python benchmarks/deep_calibration.py [causes] [intervals] [experts] [--publish]
"""

import sys

import numpy as np
from harness import ROOT, chosen, publish

import hazreg

sys.path.append(str(ROOT / "tests"))
from deep_cases import FORMULA, mixed_log_risk, simulate, simulate_mixture, true_survival
from known_causes import CAUSES, calibration, errors, simulate_causes, with_visits

SEEDS = range(20, 23)
SCORES = ["RMSE", "Largest bias", "Slope"]


def cells(scores):
    error, bias, slope = np.mean(scores, axis=0)
    return [f"{error:.3f}", f"{bias:.3f}", f"{slope:.2f}"]


def causes():
    new, rows = simulate_causes(500, 1000), []
    models = {
        "`dse`": (hazreg.dse, {}),
        "`deephit`": (hazreg.deephit, {}),
        "`deephit(ranking_weight=0.1)`": (hazreg.deephit, {"ranking_weight": 0.1}),
        "`deephit(ranking_weight=1)`": (hazreg.deephit, {"ranking_weight": 1}),
    }
    for size in (500, 3000):
        tables = {seed: simulate_causes(size, seed) for seed in SEEDS}
        for label, (model, own) in models.items():
            fits = (
                model(CAUSES, data, seed=s, progress=False, **own) for s, data in tables.items()
            )
            rows.append([f"{size:,}", label, *cells([calibration(fit, new) for fit in fits])])
        fits = (hazreg.coxph(CAUSES, data) for data in tables.values())
        rows.append([f"{size:,}", "`coxph`", *cells([calibration(fit, new) for fit in fits])])
    publish("deep", "causes", ["Subjects", "Model", *SCORES], rows)


def intervals():
    new, times, rows = simulate(500, 1000), [2.0, 6.0, 12.0], []
    outcomes = {
        "The intervals": "Surv(lower, upper, type='interval2')",
        "Their midpoints, taken as exact": "Surv(middle, seen)",
        "The true times, uncensored": "Surv(time, event)",
    }
    for label, left in outcomes.items():
        scores = []
        for seed in SEEDS:
            data = with_visits(simulate(2000, seed, censored=False), gap=8, seed=seed + 100)
            fit = hazreg.dse(f"{left} ~ a + b + c", data, seed=seed, progress=False)
            scores.append(errors(fit.predict(new).survival(times), true_survival(new, times)))
        rows.append([label, *cells(scores)])
    publish("deep", "intervals", ["`dse` is given", *SCORES], rows)


def experts():
    new, times, rows = simulate(500, 1000), [0.3, 1.0, 1.8], []
    truth = np.exp(-np.outer(np.exp(mixed_log_risk(new)), times))
    for hidden in ((), (32, 32)):
        for count in (1, 2):
            own, scores = {"experts": count, "hidden": hidden, "progress": False}, []
            for seed in SEEDS:
                fit = hazreg.deepsurv(FORMULA, simulate_mixture(2000, seed), seed=seed, **own)
                scores.append(errors(fit.predict(new).survival(times), truth))
            rows.append([f"`{hidden}`", count, *cells(scores)])
    publish("deep", "experts", ["`hidden`", "`experts`", *SCORES], rows)


if __name__ == "__main__":
    for section in chosen(["causes", "intervals", "experts"]):
        globals()[section]()

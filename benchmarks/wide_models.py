"""The section of wide.py that puts every model through the operations that they all share."""

import time
import warnings

import numpy as np
from harness import publish, seconds
from simulation import simulate
from wide_tables import QUICK

SIZES = 10_000, 100_000
NETWORK = {"epochs": 1, "members": 1, "batch_size": 1024, "seed": 0, "progress": False}
FOREST = {"ntree": 5, "seed": 0, "n_jobs": 1, "progress": False}
SMOOTH = {"method": "smooth", "n_jobs": 1}
CAUSES = "Surv(time, factor(status))"
VISITS = "Surv(seen, found, type = 'interval2')"
# Name: function, outcome, further terms, keywords.
MODELS = {
    "Stepwise HARE": ("hare", None, "", {"n_jobs": 1}),
    "Smooth HARE": ("hare", None, "", SMOOTH),
    "Cox": ("coxph", None, "", {}),
    "Cox with a spline and a frailty": ("coxph", None, " + pspline(z) + frailty(centre)", {}),
    "Lasso, one path": ("coxnet", None, "", {"folds": 0}),
    "Weibull": ("survreg", None, "", {}),
    "Weibull, interval-censored": ("survreg", VISITS, "", {}),
    "Generalised gamma": ("flexsurvreg", None, "", {"dist": "gengamma"}),
    "Royston-Parmar": ("flexsurvspline", None, "", {"k": 3}),
    "Forest, 5 trees": ("rsf", None, "", FOREST),
    "DSE, one epoch": ("dse", None, "", NETWORK),
    "DeepSurv, one epoch": ("deepsurv", None, "", NETWORK),
    "Two causes: Cox": ("coxph", CAUSES, "", {}),
    "Two causes: Fine-Gray": ("finegray", CAUSES, "", {"cause": 1}),
    "Two causes: Weibull": ("survreg", CAUSES, "", {}),
    "Two causes: forest": ("rsf", CAUSES, "", FOREST),
    "Two causes: DeepHit": ("deephit", CAUSES, "", NETWORK),
}
OPERATIONS = ["Fit and summary", "Predict", "`evaluate`", "`standardize`", "Save and load"]
TIMES = [0.05, 0.1, 0.3, 0.6, 1.0]
PREDICTED_ROWS = 2000


def table(rows):
    formula, data = simulate(rows, 10)
    rng = np.random.default_rng(rows)
    data["status"] = data["event"] * rng.integers(1, 3, rows)
    data["z"], data["centre"] = rng.standard_normal(rows), rng.integers(200, size=rows)
    data["seen"] = np.where(data["event"], np.floor(data["time"] * 5) / 5, data["time"])
    data["found"] = np.where(data["event"], data["seen"] + 0.2, np.nan)
    return formula, data


def timings(model, rows, folder):
    """The CPU seconds of each of the `OPERATIONS`."""
    import hazreg

    function, outcome, terms, keywords = MODELS[model]
    formula, data = table(rows)
    formula = (formula if outcome is None else f"{outcome} ~{formula.split('~')[1]}") + terms
    cause, path, fits = {"cause": 1} if outcome == CAUSES else {}, folder / "fit.hazreg", []
    new = data.head(PREDICTED_ROWS)

    def fit():
        fits.append(getattr(hazreg, function)(formula, data, **keywords))
        return str(fits[0].summary())

    def predict():
        curves = fits[0].predict(new)
        return curves.incidence(1, TIMES) if cause else curves.survival(TIMES)

    def save_and_load():
        fits[0].save(path)
        return hazreg.load(path)

    def evaluate():
        return hazreg.evaluate(
            fits[0], new, **cause, **({} if outcome == VISITS else {"times": TIMES})
        )

    def standardize():
        return hazreg.standardize(fits[0], new, "x0", TIMES, values=[0, 1], resamples=0, **cause)

    found = []
    for call in (fit, predict, evaluate, standardize, save_and_load):
        start = time.process_time()
        call()
        found.append(time.process_time() - start)
    return found


def models(folder):
    warnings.simplefilter("ignore")
    rows = []
    for model in MODELS:
        timings(model, PREDICTED_ROWS, folder)  # Loads the modules and kernels.
        small, large = (timings(model, size, folder) for size in SIZES)
        growth = max(b / max(a, QUICK) for a, b in zip(small, large, strict=True))
        rows.append([model, *map(seconds, large), f"{growth:.0f}x"])
        print(rows[-1], flush=True)
    publish("wide", "models", ["", *OPERATIONS, "Most growth"], rows)

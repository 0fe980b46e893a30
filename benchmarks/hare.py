"""HARE beside polspline: speed, memory, start-up, agreement and held-out likelihood.

python benchmarks/hare.py [speed] [memory] [startup] [agreement] [safety] [cubic] [--publish]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from functools import partial

import league
import numpy as np
import pandas as pd
import public_data
from harness import ROOT, best_time, in_process, peak_megabytes, publish, seconds

from hazreg import HazregWarning, coxph, datasets, hare
from hazreg.models.hare.names import Vocabulary
from hazreg.models.hare.settings import read_settings
from hazreg.rbridge.polspline import AS_HARE
from hazreg.rbridge.polspline_search import explain, run_search, same_terms, well_scaled
from hazreg.rbridge.session import run_r

sys.path.append(str(ROOT / "tests"))
from hare_cases import GBSG, VETERAN, censored, draw_times, mixed_data

EVERYTHING = "Surv(time, event) ~ ."
_TIME_POLSPLINE = """
function(time, event, x) {
  times <- NULL
  while (sum(times) < 2) {
    start <- Sys.time()
    hare(time, event, x)
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  min(times)
}
"""
_HELD_OUT = f"""
function(fields, time, event, x) {{
  fit <- ({AS_HARE})(fields)
  sum(log(hhare(time, x, fit))[event == 1]) + sum(log1p(-phare(time, x, fit)))
}}
"""


def speed() -> None:
    cases = {
        "veteran, 137 x 8": (VETERAN, datasets.load("veteran")),
        "gbsg, 686 x 8": (GBSG, datasets.load("gbsg")),
        "2,000 x 6": (EVERYTHING, mixed_data(2000, 11, columns=6)),
        "10,000 x 10": (EVERYTHING, mixed_data(10_000, 12, columns=10)),
        "20,000 x 10": (EVERYTHING, mixed_data(20_000, 13, columns=10)),
    }
    rows = []
    for name, (formula, data) in cases.items():
        fit = partial(hare, formula, data, progress=False)
        one, two = fit(n_jobs=1), fit(n_jobs=2)
        assert one.params.equals(two.params)
        variants = [{"n_jobs": 1}, {"n_jobs": 2}, {"n_jobs": 1, "preset": "paper"}]
        ours = [best_time(partial(fit, **each), warm=False) for each in variants]
        x, y = one.rows().x, one.rows().y
        theirs = run_r(_TIME_POLSPLINE, ["polspline"], time=y.time, event=y.event * 1.0, x=x)[0]
        cells = [f"{seconds(own)} ({theirs / own:.1f}x)" for own in ours]
        rows.append([name, seconds(theirs), *cells])
    header = ["Data", "polspline", "One thread", "Two threads", '`preset="paper"`, one thread']
    publish("hare", "speed", header, rows)


def memory() -> None:
    rows = []
    for size in (100_000, 1_000_000):
        found = in_process(__file__, "--large", size)
        rows.append(
            [f"{size:,} x 10", found["steps"], seconds(found["time"]), f"{found['peak']:.0f} MB"]
        )
    publish("hare", "memory", ["Data", "Steps", "Two threads", "Peak memory of the process"], rows)


def large(size: int) -> None:
    data = mixed_data(size, 14, columns=10)
    hare(EVERYTHING, data.head(6000), progress=False)  # Loads the kernels.
    start = time.perf_counter()
    steps = len(hare(EVERYTHING, data, n_jobs=2, progress=False).path)
    print(
        json.dumps({"steps": steps, "time": time.perf_counter() - start, "peak": peak_megabytes()})
    )


def startup() -> None:
    demo = ["-m", "hazreg", "fit", "hare", "Surv(time, event) ~ er + size + age", "gbsg"]
    with tempfile.TemporaryDirectory() as cache:
        variables = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}

        def python(*arguments: str) -> None:
            subprocess.run(
                [sys.executable, *arguments], env=variables, check=True, capture_output=True
            )

        first = best_time(partial(python, *demo), 1e-9, warm=False)
        later = best_time(partial(python, *demo), 6)
        imports = best_time(partial(python, "-c", "import pandas, patsy, numba"), 4)
    rows = [[seconds(first), seconds(later), seconds(imports), f"{later / imports:.2f}"]]
    header = ["First run, compiling", "Later runs", "Importing pandas, patsy and numba", "Ratio"]
    publish("hare", "startup", header, rows)


def held_out(fit: object, test: pd.DataFrame) -> float:
    curves = fit.predict(test)
    log_hazard = np.log(curves.at(test.time, "hazard"))[test.event == 1]
    return float(log_hazard.to_numpy().sum() - curves.at(test.time, "cumhaz").to_numpy().sum())


def agreement() -> None:
    rows, causes, totals = [], Counter[str](), Counter[str]()
    for name, data in public_data.tables().items():
        same, rescaled, logliks = 0, 0, np.zeros(3)
        for train, test in [(data, None), *public_data.folds(data)]:
            free = hare(EVERYTHING, train, preset="paper", progress=False)
            settings, _ = read_settings({"basis": None, **free.options}, Vocabulary(free.design))
            x, y = free.rows().x, free.rows().y
            theirs = run_search(x, y, settings)
            if same_terms(free.log_hazard.terms, theirs.terms):
                same += 1
            else:
                causes[explain(free, theirs, x, y, settings)[0]] += 1
            x, y = well_scaled(x, y)
            columns = {"time": y.time, "event": y.event, **{f"x{j}": c for j, c in enumerate(x.T)}}
            ours = hare(EVERYTHING, columns, preset="paper", progress=False).log_hazard.terms
            rescaled += same_terms(ours, run_search(x, y, settings).terms)
            if test is not None:
                scored = {"time": test.time, "event": test.event, "x": test.to_numpy()[:, 2:]}
                logliks += [
                    run_r(_HELD_OUT, ["polspline"], fields=theirs.fields, **scored)[0],
                    held_out(hare(EVERYTHING, train, progress=False), test),
                    held_out(hare(EVERYTHING, train, bag=10, seed=0, progress=False), test),
                ]
        totals.update(same=same, rescaled=rescaled, finite=int(np.isfinite(logliks[1])), sets=1)
        totals.update(theirs=int(np.isfinite(logliks[0])), bag=int(not logliks[0] >= logliks[2]))
        rows.append([name, len(data), same, rescaled, *(f"{value:.6g}" for value in logliks)])
    fits, sets = 6 * totals["sets"], totals["sets"]
    shares = [f"{totals[k]} of {fits} ({totals[k] / fits:.0%})" for k in ("same", "rescaled")]
    counts = [f"finite on {totals['theirs']}", f"finite on {totals['finite']}"]
    rows.append([f"All {sets}", "", *shares, *counts, f"beats polspline on {totals['bag']}"])
    header = ["Data", "Rows", "Same terms", "Rescaled", "polspline", "hazreg", "hazreg, bag=10"]
    publish("hare", "agreement", header, rows)
    publish("hare", "causes", ["Cause", "Fits"], causes.most_common())


def grouped_loglik(fit: object, train: pd.DataFrame, test: pd.DataFrame) -> float:
    """Per row, with time in ten periods. Cox's step curves have no density, but do have this."""
    shares = np.arange(1, 11) / 11
    ends = np.unique(np.quantile(train.time[train.event == 1], shares, method="lower"))
    ends = ends[ends > 0]
    gained = np.diff(fit.predict(test).cumhaz(ends), prepend=0)
    time = test.time.to_numpy()[:, None]
    ended = (np.arange(len(ends)) == np.searchsorted(ends, time)) & (
        test[["event"]] == 1
    ).to_numpy()
    survived = (time >= ends) & ~ended
    return (np.log(-np.expm1(-gained[ended])).sum() - gained[survived].sum()) / len(test)


def safety() -> None:
    """The held-out log-likelihood of every fold, beside a linear Cox model's."""
    tables = {name: league.table(name) for name in league.TABLES}
    collections = {
        "The league": {
            name: [(data[fold != k], data[fold == k]) for k in range(league.FOLDS)]
            for name, data in tables.items()
            for fold in [league.folds(data)]
        },
        "The 15 tables": {n: public_data.folds(d) for n, d in public_data.tables().items()},
    }
    rows = []
    for collection, splits in collections.items():
        for label, preset in (("Default", None), ('`preset="paper"`', "paper")):
            gaps, finite = [], 0
            for name, folds in splits.items():
                for train, test in folds:
                    fit = hare(EVERYTHING, train, preset=preset, n_jobs=1, progress=False)
                    with np.errstate(all="ignore"):
                        ours, cox = (
                            grouped_loglik(each, train, test)
                            for each in (fit, coxph(EVERYTHING, train))
                        )
                        finite += np.isfinite(held_out(fit, test))
                    gaps.append((np.nan_to_num(ours - cox, nan=-np.inf, neginf=-np.inf), name))
            worst, median = min(gaps), np.median([gap for gap, _ in gaps])
            counted = f"{finite} of {len(gaps)}"
            rows.append([collection, label, counted, f"{median:.3f}", "{:.3g} ({})".format(*worst)])
    header = ["Tables", "Search", "Finite folds", "Median gap to Cox", "Worst gap"]
    publish("hare", "safety", header, rows)


def cubic() -> None:
    truths = {
        "Log-logistic baseline, quadratic effect": lambda t, x: (
            np.log(1.5 * t / (1 + t**2)) + 0.5 * x + 0.3 * x**2
        ),
        "Bathtub baseline, S-shaped effect": lambda t, x: (
            0.25 * (t - 1.8) ** 2 - 1.4 + np.arctan(3 * x)
        ),
        "Waving baseline, effect that fades": lambda t, x: np.cos(2 * t) / 2 - 1 + x / (1 + t**2),
    }
    times, profiles = np.linspace(0.1, 3.5, 35), pd.DataFrame({"x": np.linspace(-1.4, 1.4, 15)})
    rows = []
    for name, truth in truths.items():
        errors = np.empty((20, 2))
        for seed, error in enumerate(errors):
            rng = np.random.default_rng([1, seed])
            covariates = pd.DataFrame({"x": rng.uniform(-1.5, 1.5, 3000)})
            data = censored(covariates, draw_times(truth, covariates, 4, rng), 4)
            for place, degree in enumerate((1, 3)):
                fitted = hare(EVERYTHING, data, degree=degree).predict(profiles).hazard(times)
                gap = np.log(fitted.to_numpy()) - truth(times, profiles.to_numpy())
                error[place] = np.sqrt(np.mean(gap**2))
        closer = f"{np.sum(errors[:, 1] < errors[:, 0])} of {len(errors)}"
        rows.append([name, *(f"{value:.3f}" for value in errors.mean(axis=0)), closer])
    publish("hare", "cubic", ["True hazard", "Linear", "Cubic", "Cubic is closer in"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", HazregWarning)
    sections = [speed, memory, startup, agreement, safety, cubic]
    named = [section for section in sections if section.__name__ in sys.argv]
    if "--large" in sys.argv:
        large(int(sys.argv[-1]))
    else:
        for section in named or sections:
            section()

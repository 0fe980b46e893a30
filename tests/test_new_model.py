"""The guide's example model, added to a copy of the package, gets all that the others have."""

import io
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hazreg

GUIDE = Path(__file__).parent.parent / "docs" / "architecture.md"
GBSG = hazreg.datasets.load("gbsg")
FORMULA = "Surv(time, event) ~ hormon"
TIMES = np.array([365.0, 1825.0])

# With one binary covariate, the estimates are each group's events over its follow-up.
TOTALS = GBSG.groupby("hormon")[["event", "time"]].sum()
RATES = (TOTALS["event"] / TOTALS["time"]).to_numpy()
LOG_RATIO, SE = np.log(RATES[1] / RATES[0]), np.sqrt((1 / TOTALS["event"]).sum())
SURVIVAL = np.exp(-np.outer(RATES, TIMES))

SESSION = f"""
import hazreg, joblib, numpy, pandas

data, times = hazreg.datasets.load("gbsg"), {TIMES.tolist()}
fit = hazreg.exponential({FORMULA!r}, data)
fit.save("fit.hazreg")
loaded = hazreg.load("fit.hazreg")
hazard, survival = fit.plot({{"no": {{"hormon": 0}}, "yes": {{"hormon": 1}}}}, times)
own = hazreg.exponential("Surv(time, event) ~ f(hormon)", data, functions={{"f": numpy.negative}})
compared = fit, {{"hormon": 1}}, {{"hormon": 0}}, times
tables = {{
    "evaluate": hazreg.evaluate(fit, data),
    "cross_validate": hazreg.cross_validate(fit, folds=5, seed=1, n_jobs=1),
    "wald": hazreg.hazard_ratio(*compared),
    "bootstrap": hazreg.hazard_ratio(*compared, resamples=200, seed=1, n_jobs=1),
    "standardize": hazreg.standardize(fit, data, by="hormon", times=times).survival,
    "hazards": [line.get_ydata() for line in hazard.lines],
    "curves": [line.get_ydata() for line in survival.lines],
    "loaded": loaded.predict({{"hormon": [0, 1]}}).survival(times),
    "summaries": [str(each.summary()) for each in (fit, loaded)],
    "refit": own.refit(data).params,
}}
joblib.dump({{name: pandas.DataFrame(table) for name, table in tables.items()}}, "tables")
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("new_model")
    package = shutil.copytree(Path(hazreg.__file__).parent, folder / "hazreg")
    model, export = re.findall(r"^```py\n(.*?)^```", GUIDE.read_text("utf-8"), re.M | re.S)
    (package / "models" / "exponential").mkdir()
    (package / "models" / "exponential" / "__init__.py").write_text(model)
    with open(package / "__init__.pyi", "a") as exports:
        exports.write(export)
    return folder


def python(folder, *arguments):
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(folder)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def tables(folder):
    python(folder, "-c", SESSION)
    return joblib.load(folder / "tables")


def test_it_is_scored(tables):
    loglik = (TOTALS["event"] * (np.log(RATES) - 1)).sum() / len(GBSG)
    concordance = hazreg.metrics.concordance(GBSG["time"], GBSG["event"], -GBSG["hormon"]).estimate
    apparent, held_out = tables["evaluate"]["estimate"], tables["cross_validate"]["estimate"]
    assert_allclose(apparent[["log_likelihood", "concordance"]], [loglik, concordance])
    assert apparent.notna().all()
    assert held_out.notna().all()
    assert loglik - 0.02 < held_out["log_likelihood"] < loglik


def test_it_has_hazard_ratios(tables):
    expected = np.exp(LOG_RATIO + np.array([0, -1.959964, 1.959964]) * SE)
    columns = ["estimate", "lower", "upper"]
    assert_allclose(tables["wald"][columns], [expected] * 2, rtol=1e-6)
    assert_allclose(tables["bootstrap"][columns], [expected] * 2, rtol=0.1)


def test_it_is_standardised(tables):
    table = tables["standardize"].sort_values(["hormon", "time"])
    assert_allclose(table["estimate"], SURVIVAL.ravel(), rtol=1e-6)
    assert ((table["lower"] < table["estimate"]) & (table["estimate"] < table["upper"])).all()


def test_it_is_drawn(tables):
    assert_allclose(tables["hazards"], np.outer(RATES, [1, 1]), rtol=1e-6)
    assert_allclose(tables["curves"], SURVIVAL, rtol=1e-6)


def test_it_is_saved_and_loaded(tables):
    assert_allclose(tables["loaded"], SURVIVAL, rtol=1e-6)
    before, after = tables["summaries"][0]
    assert before == after


def test_a_refit_keeps_the_functions_of_the_formula(tables):
    assert_allclose(tables["refit"].loc["f(hormon)"], -LOG_RATIO, rtol=1e-6)


def test_it_is_on_the_command_line(folder):
    printed = python(folder, "-m", "hazreg", "fit", "exponential", FORMULA, "gbsg", "--save", "m")
    assert "Exponential regression" in printed
    assert f"{LOG_RATIO:.4f}" in printed
    predicted = python(folder, "-m", "hazreg", "predict", "m", "gbsg", "--times", "365,1825")
    assert_allclose(pd.read_csv(io.StringIO(predicted)).iloc[:, 1:], SURVIVAL[GBSG["hormon"]], 1e-6)

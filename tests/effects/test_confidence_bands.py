import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import hazreg
from hazreg import HazregError, confidence_bands

GBSG = hazreg.datasets.load("gbsg")
FORMULA = "Surv(time, event) ~ hormon"
NEW = pd.DataFrame({"hormon": [1, np.nan, 0]}, index=["yes", "unknown", "no"])
TIMES = [1500, 700]
LIMITS = ["estimate", "lower", "upper"]


@pytest.mark.parametrize("model", [hazreg.coxph, hazreg.survfit])
def test_step_curves_use_their_formula_and_resampling_agrees(model):
    fit = model(FORMULA, GBSG)
    found = confidence_bands(fit, NEW, TIMES)
    formula = fit.predict(NEW).conf_int(TIMES)
    assert list(found["row"]) == list(NEW.index.repeat(2))
    assert_allclose(found[LIMITS], np.column_stack([formula[n].to_numpy().ravel() for n in LIMITS]))
    resampled = confidence_bands(fit, NEW, TIMES, resamples=300, seed=1, n_jobs=1)
    assert_allclose(resampled[LIMITS], found[LIMITS], atol=0.02)


def test_an_exponential_hazard_has_the_closed_form():
    fit = hazreg.hare(FORMULA, GBSG, basis=["hormon"])
    events, exposure = GBSG.query("hormon == 1")[["event", "time"]].sum()
    limits = events / exposure * np.exp(np.array([0, -1, 1]) * 1.959963984540054 / np.sqrt(events))
    hazard = confidence_bands(fit, {"hormon": 1}, 9, quantity="hazard")
    assert_allclose(hazard[LIMITS], [limits], rtol=1e-7)
    later = confidence_bands(fit, {"hormon": 1}, [5, 30], quantity="cumhaz", given=10)
    assert_allclose(later[LIMITS], np.outer([0, 20], limits), rtol=1e-7)


@pytest.mark.parametrize("copies", [1, 3])
def test_parametric_survival_has_log_log_limits_even_where_it_rounds_to_one(copies):
    fit = hazreg.survreg(FORMULA, GBSG, dist="exponential")
    z, times = 1.959963984540054, np.array([0, 1e-20, 1, 700, 2500])
    if copies > 1:
        fit = hazreg.pool([fit] * copies)
        df = fit.complete_df  # Barnard and Rubin's, with no variance between the tables.
        z = stats.t.isf(0.025, df * (df + 1) / (df + 3))
    events, exposure = GBSG.query("hormon == 1")[["event", "time"]].sum()
    rates = events / exposure * np.exp(np.array([0, 1, -1]) * z / np.sqrt(events))
    expected = np.exp(-np.outer(times, rates))
    assert_allclose(confidence_bands(fit, NEW[:1], times)[LIMITS], expected, rtol=1e-6)
    assert_allclose(fit.predict(NEW[:1]).conf_int(times).stack()[LIMITS], expected, rtol=1e-6)


@pytest.mark.parametrize("model", [hazreg.coxph, hazreg.survfit])
def test_bands_with_few_clusters_are_those_of_conf_int(model):
    fit = model(FORMULA, GBSG, cluster=GBSG.index % 8)
    upper = fit.predict(NEW).conf_int(TIMES)["upper"].to_numpy().ravel()
    assert_allclose(confidence_bands(fit, NEW, TIMES)["upper"], upper)


def test_a_forest_is_resampled():
    fit = hazreg.rsf(FORMULA, GBSG, ntree=3, seed=1)
    found = confidence_bands(fit, NEW, TIMES, given=365, resamples=40, seed=1, n_jobs=1).dropna()
    assert_allclose(found["estimate"], fit.predict(NEW).given(365).survival(TIMES).dropna().stack())
    assert ((found["lower"] < found["estimate"]) & (found["estimate"] < found["upper"])).all()
    with pytest.raises(HazregError, match="confidence_bands"):
        fit.predict(NEW).conf_int(TIMES)


@pytest.mark.parametrize("quantity", ["survival", "cumhaz"])
def test_cox_bands_under_sampling_weights_need_no_resampling(quantity):
    fit = hazreg.coxph(FORMULA, GBSG, weights="grade * 100.5")
    found = confidence_bands(fit, NEW, TIMES, quantity=quantity)
    resampled = confidence_bands(
        fit, NEW, TIMES, quantity=quantity, resamples=300, seed=1, n_jobs=1
    )
    assert found.attrs["interval"] == "wald"
    assert_allclose(found.upper - found.lower, resampled.upper - resampled.lower, rtol=0.2)

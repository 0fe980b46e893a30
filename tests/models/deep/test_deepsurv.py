"""DeepSurv."""

import numpy as np
import pandas as pd
import pytest
from deep_cases import FORMULA, mixed_log_risk, simulate, simulate_mixture
from numpy.testing import assert_allclose, assert_array_equal

import hazreg
from hazreg import deepsurv

DATA = simulate(300)


def test_a_linear_network_on_one_batch_is_coxs_model(r_answers):
    answers = r_answers("deep")
    formula, cases = "Surv(entry, time, event) ~ karno + age", pd.DataFrame(answers["cases"])
    plain = {"hidden": (), "l2": 0, "validation": 0, "scaling": "standard", "batch_size": 256}
    fit = deepsurv(formula, cases, weights="w", id=False, members=1, epochs=2000, seed=0, **plain)
    linear = answers["cox"]["linear"]
    assert_allclose(fit.risk(), linear - np.average(linear, weights=cases.w), atol=1e-3)
    curve = fit.predict(cases.head(1)).survival([10, 100, 300])
    assert_allclose(curve.iloc[0], answers["cox"]["survival"], atol=1e-3)


def test_selu_with_dropout_is_seeded_and_predicts_as_keras_does():
    keywords = {"hidden": (6,), "activation": "selu", "dropout": 0.3, "members": 2, "epochs": 20}
    fit = deepsurv(FORMULA, DATA, seed=0, **keywords)
    assert_array_equal(fit.refit().risk(), fit.risk())
    assert_allclose(fit.keras_model()(fit.network_inputs().to_numpy()), fit.risk(), atol=1e-5)


def test_dropout_acts_in_training():
    frozen = {"hidden": (6,), "activation": "selu", "dropout": 0.3, "members": 1, "validation": 0}
    # One batch holds every row, so without dropout the seed's only effect would be the start.
    fit = deepsurv(FORMULA, DATA.head(100), seed=0, epochs=400, learning_rate=0.01, **frozen)
    assert (np.diff(fit.history.training[-100:]) > 1e-3).mean() > 0.3


def test_only_the_order_of_times_matters():
    fit = deepsurv(FORMULA, DATA, seed=0, members=1, epochs=20)
    assert_array_equal(fit.refit(DATA.assign(time=DATA.time + 1e3)).risk(), fit.risk())


@pytest.mark.live_r
@pytest.mark.parametrize(
    "formula", [FORMULA, "Surv(entry, time, event) ~ a", "Surv(time, event) ~ 1"]
)
def test_crosscheck(formula):
    data = DATA.assign(time=np.ceil(DATA.time), entry=DATA.time // 3, w=1 + DATA.index % 3 / 2)
    report = hazreg.crosscheck(
        deepsurv(formula, data, weights="w", id=False, members=1, epochs=30, seed=0)
    )
    assert report.ok, report


@pytest.mark.live_r
def test_crosscheck_on_the_age_scale():
    formula = "Surv(age, age + time / 365.25, status == 2) ~ bili + sex"
    assert hazreg.crosscheck(
        deepsurv(formula, hazreg.datasets.load("pbc"), id=False, members=1, seed=0)
    ).ok


def test_linear_experts_recover_a_mixture_that_one_linear_score_cannot():
    data, new = simulate_mixture(3000), simulate(300, seed=1)
    one, two = (hazreg.deepsurv(FORMULA, data, experts=k, hidden=(), seed=0) for k in (1, 2))
    assert (
        np.std(two.risk(new) - mixed_log_risk(new))
        < 0.15
        < 0.5
        < np.std(one.risk(new) - mixed_log_risk(new))
    )
    error = two.predict(new).survival([1])[1] - np.exp(-np.exp(mixed_log_risk(new)))
    assert np.abs(error).mean() < 0.03
    assert abs(np.corrcoef(two.gate(new)["expert 1"], new.a)[0, 1]) > 0.8
    in_keras = two.keras_model()(two.network_inputs(new).to_numpy())
    np.testing.assert_allclose(in_keras, two.risk(new), atol=1e-4)
    assert "Cox experts" in str(two.summary())

"""The networks on competing risks, several states and interval-censored times."""

import numpy as np
import pandas as pd
import pytest
from deep_cases import FORMULA, simulate, true_survival
from known_causes import CAUSES, calibration, simulate_causes, with_visits
from numpy.testing import assert_allclose, assert_array_equal

import hazreg
from hazreg import HazregError

INTERVALS = "Surv(lower, upper, type='interval2') ~ a + b + c"
NEW, TIMES = simulate(300, seed=1), [2.0, 6.0, 12.0]
QUICK = {"seed": 0, "members": 2}
both = pytest.mark.parametrize("model", [hazreg.dse, hazreg.deephit])


@both
def test_known_incidences_are_recovered(model):
    fit = model(CAUSES, simulate_causes(4000, 10), **QUICK)
    error, bias, slope = calibration(fit, simulate_causes(500, 11))
    assert error < 0.045
    assert bias < 0.025
    assert slope == pytest.approx(1, abs=0.1)


@both
def test_times_in_whole_years_give_the_aalen_johansen_estimate(model):
    data = simulate_causes(4000, 12).assign(x1=0.0, x2=0.0, x3=0.0, x4=0.0)
    data["time"] = np.where(data.status > 0, np.ceil(data.time), np.floor(data.time))
    curves, free = model(CAUSES, data, **QUICK).predict(data[:1]), 1.0
    incidence = np.zeros(2)
    for year in (1, 2, 3, 4):
        at_risk = data[data.time >= year]
        rates = np.array([((at_risk.time == year) & (at_risk.status == k)).mean() for k in (1, 2)])
        incidence, free = incidence + free * rates, free * (1 - rates.sum())
        found = [curves.incidence(cause, [year]).iloc[0, 0] for cause in "ab"]
        assert_allclose(found, incidence, atol=0.012)


@both
@pytest.mark.live_r
def test_an_unseeded_fit_is_repeated_and_r_agrees(model):
    fit = model(CAUSES, simulate_causes(300, 13), members=2, epochs=5)
    assert_array_equal(fit.refit().risk(cause="b"), fit.risk(cause="b"))
    assert hazreg.crosscheck(fit).ok


def test_dse_recovers_an_illness_death_process():
    rng, size = np.random.default_rng(0), 3000
    ill, dead, later = rng.exponential([[1 / 0.3], [1 / 0.1], [1 / 0.5]], (3, size))
    first = pd.DataFrame({"start": 0.0, "stop": np.minimum(ill, dead), "to": 1 + (dead < ill)})
    second = first.assign(start=ill, stop=ill + later, to=2)[ill < dead]
    data = pd.concat([first, second]).reset_index(names="who").assign(x=0.0)
    fit = hazreg.dse("Surv(start, stop, factor(to, 0:2)) ~ x", data, id="who", **QUICK)
    times = np.array([1.0, 3.0, 6.0])
    expected = 0.3 / 0.1 * (np.exp(-0.4 * times) - np.exp(-0.5 * times))
    assert_allclose(fit.predict({"x": [0]}).probability(1, times).iloc[0], expected, atol=0.02)


def test_interval_censored_times_give_the_true_curves_and_midpoints_do_not():
    data, truth = (
        with_visits(simulate(4000, censored=False), gap=8, seed=0),
        true_survival(NEW, TIMES),
    )
    fit = hazreg.dse(INTERVALS, data, **QUICK)
    error = fit.predict(NEW).survival(TIMES).to_numpy() - truth
    assert np.abs(error).mean() < 0.03
    assert np.abs(error.mean(axis=0)).max() < 0.02
    assert "heavily tied" not in str(fit.summary())
    imputed = hazreg.dse("Surv(middle, seen) ~ a + b + c", data, **QUICK)
    assert (
        np.abs(imputed.predict(NEW).survival(TIMES) - truth).to_numpy().mean() > abs(error).mean()
    )


@pytest.mark.live_r
def test_crosscheck_of_intervals():
    data = with_visits(simulate(300, censored=False), gap=8, seed=0)
    report = hazreg.crosscheck(hazreg.dse(INTERVALS, data, epochs=5, **QUICK))
    assert report.ok, report


def test_exact_times_written_as_intervals_change_nothing():
    data = simulate(300)
    data.loc[:5, "time"] = 0.0
    data = data.assign(lower=data.time, upper=data.time.where(data.event == 1))
    a, b = (hazreg.dse(formula, data, epochs=5, **QUICK) for formula in (FORMULA, INTERVALS))
    assert_allclose(a.predict(NEW).survival(TIMES), b.predict(NEW).survival(TIMES), atol=1e-6)


@pytest.mark.parametrize("family", ["weibull", "lognormal", "loglogistic"])
def test_one_expert_on_left_censored_times_is_survreg(family):
    data = simulate(300).eval("measured = time > 4").assign(time=lambda d: d.time.clip(lower=4))
    formula = "Surv(time, measured, type='left') ~ 1"
    fit = hazreg.dse(formula, data, experts=1, distribution=family)
    assert fit.loglik == pytest.approx(hazreg.survreg(formula, data, dist=family).llf, abs=1e-6)


def test_the_bias_loss_refuses_intervals():
    with pytest.raises(HazregError, match="bias_weight=0"):
        hazreg.dse(INTERVALS, with_visits(simulate(50), gap=8, seed=0), preset="paper")

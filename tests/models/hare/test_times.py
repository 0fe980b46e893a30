"""HARE where follow-up starts far from 0, and where times are heavily tied or 0."""

import numpy as np
import pandas as pd
import pytest
from hare_cases import simulated
from numpy.testing import assert_allclose
from simulated_follow_up import follow_up

import hazreg
from hazreg import hare


@pytest.mark.parametrize("keywords", [{}, {"degree": 3}, {"bag": 3, "seed": 1}])
def test_a_late_origin_changes_nothing_after_it(keywords):
    """The hazard falls steeply, so that extrapolated back to 0 it overflows."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    time = np.ceil(rng.weibull(0.6, 600) * 5 * np.exp(-0.5 * x) * 1024) / 1024
    data = pd.DataFrame({"x": x, "time": np.minimum(time, 10), "event": time < 10})
    fits = {s: hare(f"Surv(0 * x + {s}, time + {s}, event) ~ x", data, **keywords) for s in (0, 64)}
    late = fits[64].predict(data)
    assert late.median().notna().all()
    ranking = [hazreg.evaluate(fit).estimate["concordance"] for fit in fits.values()]
    assert ranking[1] == pytest.approx(ranking[0])
    early = fits[0].predict(data)
    assert_allclose(fits[64].risk(), fits[0].risk(), atol=1e-6)
    assert_allclose(fits[64].residuals(), fits[0].residuals(), atol=1e-6)
    assert_allclose(late.survival([65, 70]), early.survival([1, 6]), rtol=1e-6)
    assert_allclose(late.hazard([65, 70]), early.hazard([1, 6]), rtol=1e-6)
    assert_allclose(late.median() - 64, early.median(), rtol=1e-6)
    assert_allclose(late.rmst(70) - 64, early.rmst(6), rtol=1e-6)


@pytest.mark.parametrize("keywords", [{}, {"bag": 2, "seed": 0}])
def test_with_age_as_the_time_scale_curves_are_like_coxs(keywords):
    data = hazreg.datasets.load("flchain").query("futime > 0")
    formula, man = "Surv(age, age + futime / 365.25, death) ~ sex", {"sex": "M"}
    ours = hare(formula, data, id=False, **keywords).predict(man)
    cox = hazreg.coxph(formula, data).predict(man)
    assert_allclose(ours.survival([70, 80]), cox.survival([70, 80]), atol=0.025)
    assert_allclose(ours.median(), cox.median(), atol=0.5)


def in_whole_years(n=2000):
    data = simulated(n, np.random.default_rng(0))
    return data.assign(time=np.ceil(data.time))


@pytest.mark.parametrize("keywords", [{}, {"degree": 3}, {"bag": 3, "seed": 0}])
def test_whole_years(keywords):
    fit = hare("Surv(time, event) ~ x + a + z", in_whole_years(), **keywords)
    curve = fit.predict({"x": 0, "a": 0, "z": 0}).survival([1, 5]).iloc[0]
    assert curve[1] == pytest.approx(np.exp(-0.1), abs=0.01)
    assert curve[5] == pytest.approx(np.exp(-0.5), abs=0.03)
    assert any("heavily tied" in note for note in fit.summary().notes)


def test_a_knot_at_every_tied_time_gives_kaplan_meier_and_greenwood():
    rng = np.random.default_rng(0)
    time, limit = rng.weibull(1.5, 500) * 4, rng.uniform(0, 8, 500).clip(max=4)
    data = pd.DataFrame({"time": np.ceil(np.minimum(time, limit)), "event": time < limit})
    fit = hare("Surv(time, event) ~ 1", data, basis=["h(1-t)", "h(2-t)", "h(3-t)"])
    times = np.arange(1, 5)
    events = np.array([(data.event & (data.time == t)).sum() for t in times])
    at_risk = np.array([(data.time >= t).sum() for t in times])
    expected = np.cumprod(1 - events / at_risk)

    def survival(change):
        return fit.with_coefficients(fit.coefficients + change).predict(data[:1]).survival(times)

    assert_allclose(survival(0).iloc[0], expected, rtol=1e-8)
    slopes = np.vstack([(survival(h) - survival(-h)) / 2e-6 for h in 1e-6 * np.eye(4)])
    greenwood = expected**2 * np.cumsum(events / at_risk / (at_risk - events))
    assert_allclose(np.diag(slopes.T @ fit.covariance @ slopes), greenwood, rtol=1e-5)
    assert fit.residuals().sum() == pytest.approx(0, abs=1e-7)


def test_three_distinct_times():
    """Censoring is rounded up too, so Kaplan-Meier itself is a little above the true 0.012."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    time, limit = rng.exponential(np.exp(-0.8 * x)), rng.uniform(0.3, 3.3, 600)
    data = {"x": x, "time": np.ceil(np.minimum(time, limit)), "event": time < limit}
    fit = hare("Surv(time, event) ~ x", data)
    assert len(fit.names) <= 3
    assert fit.llf < 0
    assert fit.predict({"x": 1}).survival([2]).iloc[0, 0] == pytest.approx(0.012, abs=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_a_mass_of_events_on_day_one_in_one_group(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"prevalent": np.arange(4400) < 219, "age": rng.normal(size=4400)})
    time = np.ceil(rng.weibull(1.3, 4400) * 22000 * np.exp(-0.4 * data.age - 0.5 * data.prevalent))
    time[:161] = 1
    data = data.assign(time=np.minimum(time, 8766), event=time <= 8766)
    fit = hare("Surv(time, event) ~ .", data)
    assert np.isfinite(fit.predict().cumhaz([8766])).all(axis=None)
    times = np.array([1, 365, 2000, 8000])
    for (_, group), error in zip(data.groupby("prevalent"), (0.01, 0.05), strict=True):
        observed = (group.time.to_numpy()[:, None] > times).mean(axis=0)
        assert_allclose(fit.predict(group).survival(times).mean(), observed, atol=error)


def test_splitting_between_tied_times_changes_nothing():
    data = in_whole_years(500)
    cut = data.time - np.random.default_rng(0).uniform(0.1, 0.9, len(data))
    split = pd.concat([data.assign(start=0.0, time=cut, event=False), data.assign(start=cut)])
    parts = hare("Surv(start, time, event) ~ x + a", split, id=split.index.to_numpy())
    assert_allclose(parts.params, hare("Surv(time, event) ~ x + a", data).params, rtol=1e-9)


@pytest.mark.parametrize("seed", [3, 4, 182])
def test_times_that_are_rounded_down_to_zero(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=300)
    time = np.floor(5 * rng.weibull(0.4, 300) * np.exp(-0.5 * x))
    fit = hare("Surv(time, event) ~ x", {"x": x, "time": np.minimum(time, 60), "event": time < 60})
    truth = np.exp(-((np.array([6, 21]) / 5) ** 0.4))
    assert_allclose(fit.predict({"x": 0}).survival([5, 20]).iloc[0], truth, atol=0.08)
    assert "heavily tied or 0" in str(fit.summary())


@pytest.mark.parametrize("seed", [120, 260])
def test_a_few_events_at_zero_that_lie_together(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=400)
    time = np.floor(rng.exponential(45 * np.exp(-x)))
    fit = hare("Surv(time, event) ~ x", {"x": x, "time": np.minimum(time, 90), "event": time < 90})
    assert (time == 0).mean() < 0.05
    assert_allclose(fit.predict({"x": 0}).survival([30]), np.exp(-31 / 45), atol=0.08)


def test_the_paper_leaves_events_at_zero_there():
    data = follow_up(ties=False)
    data.loc[:2, ["time", "event"]] = [0.0, True]
    fit = hare("Surv(time, event) ~ x", data, basis=["1"], preset="paper")
    assert_allclose(np.exp(fit.params), data.event.sum() / data.time.sum())

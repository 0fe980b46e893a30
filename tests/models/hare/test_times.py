"""HARE where follow-up starts far from 0, or ends at 0."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from simulated_follow_up import follow_up, split_in_two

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
    assert fits[64].predict(data).survival([64]).max(axis=None) == 0
    late = fits[64].predict(data).given(64)
    assert late.median().notna().all()
    ranking = [hazreg.evaluate(fit).estimate["concordance"] for fit in fits.values()]
    assert ranking[1] == pytest.approx(ranking[0])
    if "bag" not in keywords:  # A bag weighs its members by their chance of reaching the start.
        early = fits[0].predict(data)
        assert_allclose(fits[64].risk(), fits[0].risk(), atol=1e-6)
        assert_allclose(fits[64].residuals(), fits[0].residuals(), atol=1e-6)
        assert_allclose(late.survival([65, 70]), early.survival([1, 6]), rtol=1e-6)
        assert_allclose(late.hazard([65, 70]), early.hazard([1, 6]), rtol=1e-6)
        assert_allclose(late.median() - 64, early.median(), rtol=1e-6)
        assert_allclose(late.rmst(70) - 64, early.rmst(6), rtol=1e-6)


@pytest.mark.parametrize("seed", [3, 4, 182])
def test_times_that_are_rounded_down_to_zero(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=300)
    time = np.floor(5 * rng.weibull(0.4, 300) * np.exp(-0.5 * x))
    fit = hare("Surv(time, event) ~ x", {"x": x, "time": np.minimum(time, 60), "event": time < 60})
    truth = np.exp(-((np.array([6, 21]) / 5) ** 0.4))
    assert_allclose(fit.predict({"x": 0}).survival([5, 20]).iloc[0], truth, atol=0.08)
    assert "count as happening at 0.5" in str(fit.summary())


@pytest.mark.parametrize("seed", [120, 260])
def test_a_few_events_at_zero_that_lie_together(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=400)
    time = np.floor(rng.exponential(45 * np.exp(-x)))
    fit = hare("Surv(time, event) ~ x", {"x": x, "time": np.minimum(time, 90), "event": time < 90})
    assert (time == 0).mean() < 0.05
    assert_allclose(fit.predict({"x": 0}).survival([30]), np.exp(-31 / 45), atol=0.08)


def test_a_few_events_at_zero_stay_there():
    data = follow_up(ties=False)
    data.loc[:2, ["time", "event"]] = [0.0, True]
    fit = hare("Surv(time, event) ~ x", data, basis=["1"])
    assert_allclose(np.exp(fit.params), data.event.sum() / data.time.sum())


def test_splitting_leaves_the_effective_size_of_sampling_weights():
    data = follow_up(400, ties=False)
    fit = hare("Surv(entry, time, event) ~ x", split_in_two(data, 0.3), weights="share")
    assert_allclose(fit.subjects, data.share.sum() ** 2 / (data.share**2).sum())


def recurrences(rng, subjects=200):
    """Each subject has a rate of their own, and no covariate matters."""
    counts = rng.poisson(4 * rng.gamma(1.0, size=subjects))
    stop = np.concatenate([[*np.sort(rng.uniform(0, 4, count)), 4.0] for count in counts])
    who = np.repeat(np.arange(subjects), counts + 1)
    data = pd.DataFrame(rng.normal(size=(subjects, 2))[who], columns=["a", "b"])
    return data.assign(who=who, start=np.r_[0, stop[:-1] % 4], stop=stop, event=stop < 4)


def test_recurrent_events_get_the_sandwich_and_a_stricter_search():
    rng, formula = np.random.default_rng(0), "Surv(start, stop, event) ~ a + b"
    data = recurrences(rng)
    fit = hare(formula, data, id="who", basis=["a"])
    # With equal follow-up, this is Poisson regression on each subject's count.
    people = data.groupby("who").agg({"a": "first", "event": "sum"})
    x = np.column_stack([np.ones(len(people)), people.a])
    expected = 4 * np.exp(x @ fit.params.to_numpy())
    influence = (x.T * (people.event.to_numpy() - expected)).T @ np.linalg.inv((x.T * expected) @ x)
    assert_allclose(fit.cov_params(), influence.T @ influence, rtol=1e-6)
    assert np.mean([hare(formula, recurrences(rng), id="who").df_model for _ in range(20)]) < 1

"""Validation of fits to competing risks, to several states, and to interval-censored times."""

import numpy as np
import pandas as pd
import pytest
from simulated_follow_up import competing_follow_up, follow_up, split_in_two

import hazreg
from hazreg import HazregError, metrics

CAUSES = "Surv(time, factor(status)) ~ x"
NUMBERS = ["estimate", "se"]


def illness_death(n=300, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    ill, dead, lost = rng.exponential([np.exp(-x), np.full(n, 2.0), np.full(n, 3.0)])
    dead = np.where(ill < dead, ill + rng.exponential(1.0, n), dead)
    end = np.minimum(dead, lost)
    whole = pd.DataFrame({"id": range(n), "x": x, "start": 0.0, "time": end})
    whole["status"] = 2 * (dead < lost)
    falls = ill < end
    first = whole.assign(time=np.minimum(ill, end), status=np.where(falls, 1, whole.status))
    return pd.concat([first, whole.assign(start=ill)[falls]], ignore_index=True), first, whole


def test_evaluate_scores_the_cause_that_is_named():
    d = competing_follow_up(ties=False)
    fit = hazreg.survreg(CAUSES, d)
    table, curves = hazreg.evaluate(fit, d, cause=2, times=1), fit.predict()
    y, risk = (d.time, d.status), fit.risk(cause=2)
    expected = {
        "brier": metrics.brier_score(*y, curves, 1, cause=2),
        "auc": metrics.auc(*y, curves, 1, cause=2),
        "uno_concordance": metrics.uno_concordance(*y, risk, cause=2, tau=1),
    }
    for name, score in expected.items():
        np.testing.assert_allclose(table.loc[name, NUMBERS].tolist(), [score.estimate, score.se])
    assert table.estimate["log_likelihood"] * len(d) == pytest.approx(fit[1].llf + fit[2].llf)
    assert table.attrs["n_events"] == (d.status == 2).sum()
    with pytest.raises(HazregError, match="one of '1', '2'"):
        hazreg.evaluate(fit)
    with pytest.raises(HazregError, match="one kind of event"):
        hazreg.evaluate(fit[1], cause=1)


@pytest.mark.parametrize(
    "analysis",
    [
        hazreg.evaluate,
        lambda fit: hazreg.cross_validate(fit, folds=3, seed=1, n_jobs=1),
        lambda fit: hazreg.correct_optimism(fit, resamples=3, seed=1, n_jobs=1),
        lambda fit: hazreg.calibrate(fit, None, 1, resamples=0).table,
    ],
)
def test_a_single_cause_gives_the_ordinary_answer(analysis):
    d = follow_up().astype({"event": int})
    plain, factor = (hazreg.survreg(f"Surv(time, {s}) ~ x", d) for s in ("event", "factor(event)"))
    np.testing.assert_allclose(analysis(factor).estimate, analysis(plain).estimate, rtol=1e-5)


def test_compare_and_optimism_take_a_cause():
    d = competing_follow_up(300)
    fit, useless = hazreg.survreg(CAUSES, d), hazreg.survreg(CAUSES.replace("x", "arm"), d)
    for keywords in ({"folds": 3, "seed": 1, "n_jobs": 1}, {"data": d}):
        gains = hazreg.compare([useless, fit], cause=1, times=1, **keywords).differences
        assert gains.lower["auc"] > 0 > gains.upper["brier"]
    table = hazreg.correct_optimism(useless, cause=1, times=1, resamples=10, seed=1, n_jobs=1)
    assert table.optimism["auc"] > 0 > table.optimism["brier"]
    with pytest.raises(HazregError, match="different outcomes"):
        hazreg.compare([fit, fit[1]], d, cause=1)


def test_a_true_model_of_competing_risks_is_calibrated():
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    times = rng.exponential([np.full(len(x), 2.0), np.exp(-x), np.exp(x / 2)])
    d = pd.DataFrame({"x": x, "time": times.min(axis=0), "status": times.argmin(axis=0)})
    found = hazreg.calibrate(hazreg.survreg(CAUSES, d[::2]), d[1::2], 1, cause=1, resamples=0)
    measures = found.table.estimate
    assert measures["ici"] < 0.03
    np.testing.assert_allclose(measures[["observed/expected", "horizon_slope"]], 1, atol=0.12)
    np.testing.assert_allclose(found.groups.observed, found.groups.predicted, atol=0.06)


def test_a_fine_gray_model_has_a_slope_of_one_on_its_own_rows():
    d = competing_follow_up(ties=False)
    d = d.assign(time=d.time.clip(upper=1), status=d.status * (d.time <= 1))
    found = hazreg.calibrate(hazreg.finegray(CAUSES, d, cause=2), None, 1, resamples=0)
    assert found.table.estimate["slope"] == pytest.approx(1, abs=1e-6)


def test_later_entry_conditions_on_being_free_of_every_cause():
    d = competing_follow_up(ties=False).assign(entry=0.0)
    fit = hazreg.survreg("Surv(entry, time, factor(status)) ~ x", d, id=False)
    late = d[d.time > 0.3].assign(entry=0.3)
    free = 1 - fit.predict(late).given(0.3).incidence(1, 1)
    expected = metrics.brier_score(late.time, late.status, free, 1, cause=1).estimate
    assert hazreg.evaluate(fit, late, cause=1, times=1).estimate["brier"] == pytest.approx(expected)


@pytest.mark.parametrize("cause", [1, 2])
def test_several_states_are_scored_by_the_first_entry_into_one(cause):
    rows, first, whole = illness_death()
    fit = hazreg.survreg("Surv(start, time, factor(status)) ~ x", rows, id="id")
    table, d = hazreg.evaluate(fit, rows, cause=cause, times=1), first if cause == 1 else whole
    risk = fit.predict(d).incidence(cause, 1)
    expected = {
        "brier": metrics.brier_score(d.time, d.status, 1 - risk, 1, cause=cause),
        "concordance": metrics.concordance(d.time, d.status, fit.risk(d, cause=cause), cause=cause),
    }
    for name, score in expected.items():
        np.testing.assert_allclose(table.loc[name, NUMBERS].tolist(), [score.estimate, score.se])
    total = sum(each.llf for each in fit.fits)
    assert table.estimate["log_likelihood"] * len(d) == pytest.approx(total)
    folds = hazreg.cross_validate(fit, cause=cause, times=1, folds=3, seed=1, n_jobs=1)
    assert folds.estimate["brier"] == pytest.approx(table.estimate["brier"], abs=0.02)
    assert hazreg.calibrate(fit, rows, 1, cause=cause, resamples=0).table.estimate["ici"] < 0.06


def test_several_starting_states_have_only_a_likelihood():
    rows = illness_death()[0].iloc[50:]
    rows = rows.assign(state=np.where(rows.start > 0, "1", "well"))
    fit = hazreg.survreg("Surv(start, time, factor(status)) ~ x", rows, id="id", istate="state")
    table = hazreg.evaluate(fit, cause=2)
    assert table.estimate.dropna().index.tolist() == ["log_likelihood"]
    assert "different states" in table.note["concordance"]
    with pytest.raises(HazregError, match="different states"):
        hazreg.calibrate(fit, None, 1, cause=2)


@pytest.mark.parametrize("dist", ["weibull", "gaussian"])
def test_interval_censored_times_have_a_likelihood_and_nothing_else(dist):
    d = follow_up(ties=False)
    lower = np.floor(d.time * 4) / 4
    d["lower"] = np.where(d.event, lower.where(lower > 0), d.time)
    d["upper"] = (lower + 0.25).where(d.event)
    d.loc[:9, ["lower", "upper"]] = d.time[:10].to_numpy()[:, None].repeat(2, axis=1)
    fit = hazreg.survreg("Surv(lower, upper, type='interval2') ~ x", d, dist=dist)
    table = hazreg.evaluate(fit, d)
    assert table.estimate.dropna().tolist() == pytest.approx([fit.llf / len(d)])
    assert "interval-censored" in table.note["concordance"]
    null = fit.refit(d, formula=fit.formula.replace("~ x", "~ 1"))
    found = hazreg.compare([null, fit], folds=3, seed=1, n_jobs=1)
    assert found.differences.estimate["log_likelihood"] > 0
    with pytest.raises(HazregError, match="interval-censored"):
        hazreg.calibrate(fit, d, 1)


def test_heavily_tied_times_count_as_intervals_however_rows_are_split():
    d = follow_up(400).assign(entry=0.0)
    d["time"] = np.minimum(np.ceil(d.time * 2) / 2, 1.5)
    fit = hazreg.survreg("Surv(entry, time, event) ~ x", d, id=False)
    curves = fit.predict()
    chance = np.where(d.event, curves.at(d.time - 0.5) - curves.at(d.time), curves.at(d.time))
    expected, split = np.log(chance).mean(), split_in_two(d, 0.7)
    assert hazreg.evaluate(fit).estimate["log_likelihood"] == pytest.approx(expected)
    table = hazreg.evaluate(fit, split, id="subject")
    assert table.estimate["log_likelihood"] == pytest.approx(expected)

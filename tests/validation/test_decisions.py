"""Decision curves, and cross-validated risks."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from simulated_follow_up import competing_follow_up, follow_up, split_in_two

import hazreg
from hazreg import HazregError, decision_curve
from hazreg.rbridge.session import run_r

THRESHOLDS = [0.1, 0.3, 0.5]
NUMBERS = ["net_benefit", "se"]


def table(fit, data, **keywords):
    return decision_curve(fit, data, 1, thresholds=THRESHOLDS, **keywords).table


def test_without_censoring_net_benefit_is_a_mean():
    d = follow_up(ties=False).assign(event=True)
    fit = hazreg.coxph("Surv(time, event) ~ x", d)
    risk, case = 1 - fit.predict().survival(1)[1], d.time <= 1
    found = table(fit, d).set_index(["model", "threshold"])
    for p in THRESHOLDS:
        gain = np.where(case, 1, -p / (1 - p))
        for name, treated in {"coxph": risk >= p, "Treat all": 1, "Treat none": 0}.items():
            expected = np.mean(gain * treated), np.std(gain * treated) / len(d) ** 0.5
            assert_allclose(found.loc[(name, p), NUMBERS], expected, atol=1e-12)


@pytest.mark.live_r
def test_the_risk_of_the_treated_is_aalen_johansen():
    d = competing_follow_up(300)
    fit = hazreg.survreg("Surv(time, factor(status)) ~ x", d)
    code = """function(time, status, w, risk, p) list(true = sapply(p, function(p) {
      fit <- survfit(Surv(time, factor(status)) ~ 1, weights = w, subset = risk >= p)
      summary(fit, times = 1)$pstate[, 2] * sum(w[risk >= p]) / sum(w)
    }))"""
    columns = {"time": d.time, "status": d.status, "w": d.share, "p": THRESHOLDS}
    columns["risk"] = fit.predict().incidence(1, 1)[1]
    r = run_r(code, ["survival"], **{k: np.asarray(v, float) for k, v in columns.items()})
    assert_allclose(table(fit, d, cause=1, weights="share").true_positives[:3], r["true"], 1e-9)


@pytest.mark.parametrize("keywords", [{}, {"folds": 3, "seed": 1, "n_jobs": 1}])
def test_repeating_and_splitting_rows_changes_nothing(keywords):
    d = follow_up(200).assign(entry=0.0, subject=range(200))
    fit = hazreg.coxph("Surv(entry, time, event) ~ x", d)
    counted = table(fit, d, weights="count", weight_type="frequency", **keywords)
    repeated = d.loc[d.index.repeat(d["count"])].reset_index(drop=True)
    assert_allclose(counted[NUMBERS], table(fit, repeated, **keywords)[NUMBERS], atol=1e-9)
    split = table(fit, split_in_two(d, 0.5), id="subject", **keywords)
    assert_allclose(split[NUMBERS], table(fit, d, id="subject", **keywords)[NUMBERS], atol=1e-9)


def test_cross_validated_risks_come_from_the_other_folds():
    d = follow_up(200, ties=False)
    fit = hazreg.coxph("Surv(time, event) ~ x + strata(arm)", d)
    running = {"folds": 3, "seed": 4, "n_jobs": 1}
    fold = hazreg.compare([fit, fit], **running).folds[0]
    parts = [1 - fit.refit(d[fold != k]).predict(d[fold == k]).survival(1)[1] for k in range(3)]
    found = hazreg.calibrate(fit, None, 1, resamples=0, **running)
    assert_allclose(found.predicted.sort_index(), pd.concat(parts).sort_index())
    treated = [(found.predicted >= p).mean() for p in THRESHOLDS]
    assert_allclose(table(fit, None, **running).treated[:3], treated)


def test_cross_validation_exposes_overfitting():
    d = follow_up(200, ties=False)
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 25))).add_prefix("z")
    fit = hazreg.coxph("Surv(time, event) ~ " + " + ".join(noise), d.join(noise))
    slopes = [
        hazreg.calibrate(fit, None, 1, resamples=0, seed=1, n_jobs=1, folds=k).table.estimate.slope
        for k in (None, 5)
    ]
    assert slopes[0] > 0.8 > 0.4 > slopes[1]


def test_bad_input_and_the_plot():
    d = follow_up()
    fit = hazreg.coxph("Surv(time, event) ~ x", d)
    with pytest.raises(HazregError, match="Nobody is still followed"):
        decision_curve(fit, d.assign(event=d.event & (d.time < 1)), 99)
    with pytest.raises(HazregError, match="below 1"):
        decision_curve(fit, d, 1, thresholds=[0.5, 1])
    curve = decision_curve({"Cox": fit}, d, 1)
    assert "Treat all" in repr(curve)
    drawn = curve.plot(bands=True).get_lines()[0]
    assert_allclose(drawn.get_ydata(), curve.net_benefit["Cox"])

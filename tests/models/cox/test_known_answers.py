"""Small cases in closed form, and ordinary inputs that other packages get wrong."""

from math import exp, log, sqrt

import numpy as np
import pandas as pd
import pytest

from hazreg import HazregError, coxph
from hazreg.datasets import load

# With r = exp(beta), the likelihood is r / (2r + 1) * 1 / (r + 1), which is greatest at r^2 = 1/2.
THREE = pd.DataFrame({"time": [1, 2, 3], "event": [1, 1, 1], "x": [1, 0, 1]})
# Two tied events among three. Breslow: r / (r + 2)^2. Efron: r / ((r + 2) (r + 3) / 2).
TIED = pd.DataFrame({"time": [1, 1, 2], "event": [1, 1, 0], "x": [1, 0, 0]})
FORMULA = "Surv(time, event) ~ x"


def test_three_subjects_without_ties():
    fit, r = coxph(FORMULA, THREE), sqrt(0.5)
    first, second = 2 * r / (2 * r + 1), r / (r + 1)
    information = first * (1 - first) + second * (1 - second)
    assert fit.params["x"] == pytest.approx(log(r), rel=1e-9)
    assert fit.bse["x"] == pytest.approx(information**-0.5, rel=1e-9)
    assert (fit.llnull, fit.llf) == pytest.approx((-log(6), log(r / (2 * r + 1) / (r + 1))))
    assert fit.score_statistic == pytest.approx((1 / 3 - 1 / 2) ** 2 / (2 / 9 + 1 / 4))

    rises = np.array([1 / (2 * r + 1), 1 / (r + 1), 1 / r])
    cumhaz = np.cumsum(rises)
    assert fit.basehaz()["cumhaz"].to_numpy() == pytest.approx(cumhaz)
    assert fit.residuals().to_numpy() == pytest.approx(1 - cumhaz * [r, 1, r])
    assert fit.residuals("schoenfeld")["x"].to_numpy() == pytest.approx([1 - first, -second, 0])
    assert fit.residuals("score")["x"][0] == pytest.approx((1 - first) * (1 - r * rises[0]))

    curves = fit.predict(pd.DataFrame({"x": [0]}))
    variance = rises[0] ** 2 + (first * rises[0]) ** 2 / information
    assert curves.conf_int(1.5)["se"].iloc[0, 0] == pytest.approx(exp(-rises[0]) * sqrt(variance))
    assert curves.mean()[0] == pytest.approx(1 + exp(-cumhaz[0]) + exp(-cumhaz[1]))


def test_tied_events():
    breslow, efron = coxph(FORMULA, TIED, ties="breslow"), coxph(FORMULA, TIED)
    assert breslow.params["x"] == pytest.approx(log(2), rel=1e-9)
    assert breslow.basehaz()["cumhaz"][0] == pytest.approx(2 / 4)
    r = sqrt(6)
    assert efron.params["x"] == pytest.approx(log(r), rel=1e-9)
    assert efron.basehaz()["cumhaz"][0] == pytest.approx(1 / (r + 2) + 2 / (r + 3))
    assert efron.residuals()[1] == pytest.approx(1 - 1 / (r + 2) - 1 / (r + 3))


def test_a_row_that_enters_at_an_event_is_not_at_risk_for_it():
    # The likelihood is r / (r + 1) * 1 / (2r + 1) without the first time, so again r^2 = 1/2.
    data = pd.DataFrame(
        {"entry": [0, 0, 1, 1], "time": [1, 2, 3, 3], "event": [1, 1, 0, 0], "x": [1, 0, 1, 1]}
    )
    fit = coxph("Surv(entry, time, event) ~ x", data)
    assert fit.params["x"] == pytest.approx(log(sqrt(0.5)), rel=1e-9)
    assert fit.llnull == pytest.approx(-log(6))


def test_status_coded_one_and_two():
    fit = coxph("Surv(time, status) ~ age + sex", load("lung"))
    assert fit.params["sex"] == pytest.approx(-0.51322, abs=5e-6)
    assert fit.n_events == 165


def test_causes_are_not_pooled():
    with pytest.raises(HazregError, match="status == 2"):
        coxph("Surv(time, status) ~ age", load("pbc"))
    fit = coxph("Surv(time, status == 2) ~ age", load("pbc"))
    assert fit.params["age"] == pytest.approx(0.039185, abs=5e-7)


def test_the_baseline_allows_for_entry():
    fit = coxph("Surv(age, age + time/365.25, status == 2) ~ bili", load("pbc"))
    survival = fit.predict(pd.DataFrame({"bili": [1]})).survival([50, 60])
    assert survival.iloc[0].to_numpy() == pytest.approx([0.59905, 0.36206], abs=5e-6)


def test_heart_transplants():
    fit = coxph("Surv(start, stop, event) ~ age + transplant", load("heart"))
    assert fit.params.iloc[1] == pytest.approx(-0.004178, abs=5e-7)


def test_proportional_hazards_in_veterans():
    test = coxph("Surv(time, status) ~ karno + age + trt", load("veteran")).zph()
    assert list(test.table.index) == ["karno", "age", "trt", "GLOBAL"]
    assert test.table["P>chi2"].to_numpy() == pytest.approx(
        [0.000531, 0.1473, 0.5944, 0.000260], rel=2e-3
    )


def test_efron_ties_reach_the_sandwich_and_the_baseline():
    fit = coxph("Surv(ceiling(time/90), status) ~ karno + age + trt", load("veteran"), robust=True)
    assert fit.bse["karno"] == pytest.approx(0.0037743, abs=5e-8)
    curves = fit.predict(pd.DataFrame({"karno": [60], "age": [60], "trt": [1]}))
    expected = [1, 0.50387, 0.50387, 0.23340]
    assert curves.survival([0.999, 1, 1.999, 2]).iloc[0].to_numpy() == pytest.approx(
        expected, abs=5e-6
    )


def test_collinear_and_constant_columns_are_named():
    data = load("veteran").assign(both=lambda d: 0.1 * d.age - 0.7 * d.karno, level=0.1)
    fit = coxph("Surv(time, status) ~ karno + level + age + both + trt", data)
    rest = coxph("Surv(time, status) ~ karno + age + trt", data)
    assert list(fit.params.index[fit.params.isna()]) == ["level", "both"]
    assert "'level', 'both'" in " ".join(fit.summary().notes)
    assert fit.params.dropna().to_numpy() == pytest.approx(rest.params.to_numpy())
    assert fit.bse.dropna().to_numpy() == pytest.approx(rest.bse.to_numpy())
    assert fit.zph().table.to_numpy() == pytest.approx(rest.zph().table.to_numpy())
    assert fit.global_tests().to_numpy() == pytest.approx(rest.global_tests().to_numpy())
    ours, theirs = (f.predict(data).conf_int([50, 200]).to_numpy() for f in (fit, rest))
    assert ours == pytest.approx(theirs)


def test_times_that_differ_by_rounding_are_tied():
    data = TIED.assign(time=[0.1 + 0.2, 0.3, 0.6])
    assert coxph(FORMULA, data).params["x"] == pytest.approx(log(sqrt(6)))
    late = pd.DataFrame(
        {"entry": [0, 0, 0.3, 0.3], "time": [0.1 + 0.2, 2, 3, 3], "event": [1, 1, 0, 0]}
    )
    assert coxph("Surv(entry, time, event) ~ 1", late).llf == pytest.approx(-log(6))

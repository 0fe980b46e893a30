"""stype, ctype and start_time; contrasts of risks; recurrent events; what a plot prints."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hazreg
from hazreg import HazregError, survfit

LUNG = hazreg.datasets.load("lung").assign(
    months=lambda d: d["time"] // 30 + 1, w=lambda d: d["age"] / 50, count=lambda d: d["age"] // 25
)
CGD = hazreg.datasets.load("cgd")
BY_SEX = "Surv(months, status) ~ sex"


@pytest.mark.live_r
@pytest.mark.parametrize(("stype", "ctype"), [(1, 1), (1, 2), (2, 1), (2, 2)])
@pytest.mark.parametrize("start_time", [None, 4])
@pytest.mark.parametrize("units", [{}, {"weights": "w"}, {"weights": "count", "robust": False}])
def test_options_equal_r(stype, ctype, start_time, units):
    fit = survfit(BY_SEX, LUNG, stype=stype, ctype=ctype, start_time=start_time, **units)
    check = hazreg.crosscheck(fit)
    assert check.ok, check


def test_a_refit_can_start_earlier():
    assert_allclose(
        survfit(BY_SEX, LUNG, start_time=9).refit(start_time=None).median(),
        survfit(BY_SEX, LUNG).median(),
    )


def test_without_censoring_risk_contrasts_are_those_of_two_proportions():
    table = survfit("Surv(months) ~ sex", LUNG).risk_contrasts(6).loc["sex=2"]
    risk, n = (LUNG["months"] <= 6).groupby(LUNG["sex"]).agg(["mean", "size"]).to_numpy().T
    difference, se = risk[1] - risk[0], np.sqrt((risk * (1 - risk) / n).sum())
    assert_allclose(table["estimate"], [difference, risk[1] / risk[0], -1 / difference])
    assert_allclose(table.loc["nnt", "lower"], -1 / (difference - 1.959963985 * se))
    log_se = np.sqrt(((1 - risk) / risk / n).sum())
    assert_allclose(table.loc["ratio", "upper"], risk[1] / risk[0] * np.exp(1.959963985 * log_se))


def test_groups_that_share_clusters_are_correlated():
    twice = LUNG.assign(pair=LUNG.index).loc[LUNG.index.repeat(2)].assign(arm=[0, 1] * len(LUNG))
    table = survfit("Surv(months, status) ~ arm", twice, cluster="pair").risk_contrasts(6)
    assert table["se"].iloc[0] < 1e-7


@pytest.mark.live_r
def test_the_mean_cumulative_function_equals_r():
    from hazreg.rbridge.session import run_r

    source = """function() {
      fit <- survfit(Surv(tstart, tstop, status) ~ treat, survival::cgd, cluster = id)
      with(summary(fit, times = c(100, 300)), cbind(cumhaz, std.chaz))
    }"""
    fit = survfit("Surv(tstart, tstop, status) ~ treat", CGD, id="id")
    found = fit.mean_cumulative([100, 300])[["estimate", "se"]]
    assert_allclose(found, run_r(source, ["survival"]), rtol=1e-9)
    assert fit.plot_mean_cumulative().get_ylabel() == "Mean number of events per subject"


def test_the_mean_cumulative_function_asks_for_subjects():
    with pytest.raises(HazregError, match="with id"):
        survfit("Surv(tstart, tstop, status) ~ treat", CGD).mean_cumulative()


def test_a_plot_prints_the_test_and_the_hazard_ratio():
    fit = survfit("Surv(time, status) ~ sex", LUNG)
    ax = fit.plot(pvalue=True, hazard_ratio=True, labels=["Men", "Women"])
    printed = ax.get_legend().get_title().get_text()
    assert "Women vs Men: 0.59 (95% CI 0.42 to 0.82)" in printed
    assert "Log-rank p = 0.001" in printed


def test_a_plot_says_what_it_shows():
    ax = survfit("Surv(time, status) ~ 1", LUNG, weights="w").plot(cumulative=True)
    assert ax.get_ylabel() == "1 - survival probability"
    assert ax.texts[0].get_text() == "Weighted number at risk"
    assert np.diff(ax.lines[1].get_xdata()).min() > 1022 / 120


@pytest.mark.parametrize("without_events", [1, 2])
def test_a_plot_prints_no_hazard_ratio_for_a_group_without_events(without_events):
    data = LUNG.assign(
        died=(LUNG["status"] == LUNG["status"].max()) & (LUNG["sex"] != without_events)
    )
    ax = survfit("Surv(time, died) ~ sex", data).plot(hazard_ratio=True)
    assert ax.get_legend().get_title().get_text() == "HR, sex=2 vs sex=1: not estimable"


@pytest.mark.parametrize("outcome", ["tstop, status", "tstart, tstop, status"])
def test_events_that_end_follow_up_have_no_mean_cumulative_function(outcome):
    first = CGD.drop_duplicates("id")
    with pytest.raises(HazregError, match="Nobody is followed after an event"):
        survfit(f"Surv({outcome}) ~ treat", first, id="id").mean_cumulative()


def test_recurrent_events_have_no_risk_difference():
    fit = survfit("Surv(tstart, tstop, status) ~ treat", CGD, id="id")
    with pytest.raises(HazregError, match="risk of a first event"):
        fit.risk_contrasts(300)
    with pytest.raises(HazregError, match="risk of a first event"):
        hazreg.standardize(fit, by="treat")

import numpy as np
import pandas as pd
import pytest
from cox_data import COUNTS
from numpy.testing import assert_allclose
from simulated_follow_up import follow_up, split_in_two

from hazreg import (
    HazregError,
    HazregWarning,
    coxph,
    datasets,
    finegray,
    hare,
    survdiff,
    survfit,
    survreg,
)

SMALL = pd.DataFrame({"time": [1, 2, 2, 2, 4, 5], "event": [1, 1, 1, 0, 1, 0]})
ONE = "Surv(time, event) ~ 1"
R_NAMES = {"survival": "surv", "se": "std.err", "cumhaz_se": "std.chaz", "at_risk": "n.risk"}
ESTIMATES = ["survival", "se", "lower", "upper", "cumhaz", "cumhaz_se"]


@pytest.mark.parametrize("conf_type", ["log", "log-log", "plain"])
def test_curves_and_quantiles_equal_r(r_answers, conf_type):
    r = r_answers("kaplan_meier")["lung"][conf_type]
    fit = survfit("Surv(time, status) ~ sex", datasets.load("lung"), conf_type=conf_type)
    assert (fit.groups, fit.n_events) == (("sex=1", "sex=2"), 165)
    table = fit.table([0, 180, 365, 730])
    for name in ["at_risk", *ESTIMATES]:
        assert_allclose(table[name], r["at"][R_NAMES.get(name, name)], rtol=1e-7)
    expected = [np.ravel(r["quantiles"][name]) for name in ("quantile", "lower", "upper")]
    assert_allclose(fit.quantile()[["estimate", "lower", "upper"]].T, expected, rtol=1e-7)


def test_entry_at_t_is_not_at_risk_at_t(r_answers):
    table = survfit("Surv(start, stop, event) ~ 1", datasets.load("heart")).table([16, 100, 1000])
    for name in ESTIMATES:
        expected = r_answers("kaplan_meier")["heart"][R_NAMES.get(name, name)]
        assert_allclose(table[name], expected, rtol=1e-7)


def test_restricted_means_and_contrasts(r_answers):
    veteran = datasets.load("veteran")
    pooled = survfit("Surv(time, status) ~ 1", veteran).rmst(365)
    assert_allclose(pooled[["estimate", "se"]], [[115.659, 9.883]], atol=5e-4)
    fit = survfit("Surv(time, status) ~ trt", veteran)
    mean, se = np.transpose(r_answers("kaplan_meier")["veteran_means"])
    assert_allclose(fit.rmst(365)[["estimate", "se"]].T, [mean, se], rtol=1e-7)
    found = fit.rmst_contrasts(365).loc["trt=2"]
    assert_allclose(found.estimate, [mean[1] - mean[0], mean[1] / mean[0]])
    assert_allclose(found.se["difference"], np.hypot(*se))
    assert_allclose(
        found.upper["ratio"], mean[1] / mean[0] * np.exp(1.959963985 * np.hypot(*se / mean))
    )
    reverse = fit.rmst_contrasts(365, reference="trt=2").loc["trt=1"]
    assert_allclose(reverse.pvalue, found.pvalue)


def test_groups_that_share_clusters_are_not_independent():
    data = follow_up()
    twins = pd.concat([data.assign(arm="a"), data.assign(arm="b")])
    fit = survfit("Surv(time, event) ~ arm", twins, cluster="family")
    assert fit.rmst(1).se.min() > 0.01
    assert_allclose(fit.rmst_contrasts(1).se, 0, atol=1e-8)


def test_tests_equal_r(r_answers):
    r = r_answers("kaplan_meier")
    logrank = survdiff("Surv(time, status) ~ sex", datasets.load("lung"))
    peto = survdiff("Surv(time, status) ~ celltype + strata(trt)", datasets.load("veteran"), rho=1)
    for test, name, df in [(logrank, "logrank", 1), (peto, "peto", 3)]:
        assert_allclose([test.statistic, test.pvalue], list(r[name].values()), rtol=1e-7)
        assert test.df == df
    assert "sex=2" in logrank.summary().as_text()


def test_closed_form():
    fit = survfit(ONE, SMALL)
    table = fit.table()
    assert_allclose(table.at_risk, [6, 5, 2, 1])
    assert_allclose(table.survival, [5 / 6, 1 / 2, 1 / 4, 1 / 4])
    assert_allclose((table.se / table.survival) ** 2, np.cumsum([1 / 30, 2 / 15, 1 / 2, 0]))
    assert_allclose(table.cumhaz, np.cumsum([1 / 6, 2 / 5, 1 / 2, 0]))
    assert fit.median().estimate.item() == 3  # The middle of the stretch at one half.
    variance = (25 / 12) ** 2 / 30 + (5 / 4) ** 2 * 2 / 15 + (1 / 4) ** 2 / 2
    assert_allclose(fit.rmst()[["tau", "estimate", "se"]], [[5, 37 / 12, variance**0.5]])
    assert np.isnan(fit.quantile(0.9).estimate.item())


def test_log_rank_in_closed_form():
    data = pd.DataFrame({"time": [1, 2, 3, 4], "event": 1, "arm": list("abab")})
    test = survdiff("Surv(time, event) ~ arm", data)
    assert_allclose(test.expected, [4 / 3, 8 / 3])
    assert_allclose(test.statistic, (2 / 3) ** 2 / (1 / 4 + 2 / 9 + 1 / 4))


@pytest.mark.parametrize("weights", [None, "weight"])
@pytest.mark.parametrize("apart", [{"site": 0}, {"entry": 50.0}, {"entry": 0.0, "event": 0}])
def test_a_group_that_is_never_compared_adds_nothing_to_the_test(weights, apart):
    formula = "Surv(entry, entry + time, event) ~ arm + strata(site)"
    for rng in map(np.random.default_rng, range(10)):
        data = pd.DataFrame({"time": rng.random(70), "weight": 0.2 + rng.random(70)})
        data = data.assign(entry=1.0, site=1, arm=rng.integers(2, size=70), event=1)
        data.loc[60:, ["arm", *apart]] = [2, *apart.values()]
        whole, part = (survdiff(formula, d, weights=weights, id=False) for d in (data, data[:60]))
        assert whole.df == 1
        assert_allclose(whole.statistic, part.statistic)
        assert not whole.covariance[2].any()


@pytest.mark.parametrize("seed", range(8))
def test_groups_that_copy_each_other_within_clusters_do_not_differ(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"time": rng.integers(1, 9, 60), "weight": 0.2 + rng.random(60)})
    data = data.assign(pair=range(60), age=rng.normal(size=60), cause=rng.integers(3, size=60))
    twins = pd.concat([data.assign(arm=0), data.assign(arm=1)]).sample(frac=1, random_state=seed)
    formula, units = "Surv(time) ~ arm", {"weights": "weight", "cluster": "pair"}
    causes = "Surv(time, factor(cause)) ~ arm + age"
    pvalues = [
        survdiff(formula, twins, **units).pvalue,
        *survfit(formula, twins, **units).rmst_contrasts(6)["pvalue"],
        *coxph(formula, twins, **units).global_tests().iloc[:, -1],
        coxph(formula + " + age", twins, **units).pvalues["arm"],
        coxph(causes, twins, **units).pvalues["arm_1:2"],
        finegray(causes, twins, cause=1, **units).pvalues["arm"],
        survreg(formula + " + age", twins, **units).pvalues["arm"],
        survreg(formula + " + ridge(age, theta=1)", twins, **units).pvalues["arm"],
        hare(formula + " + age", twins, keep="arm", **units).pvalues["arm"],
    ]
    assert_allclose(pvalues, 1, atol=1e-3)


def test_steps_are_not_interpolated_or_extended_in_tables():
    fit = survfit(ONE, SMALL)
    assert_allclose(fit.table([0.5, 2, 3.9, 6]).survival, [1, 0.5, 0.5, np.nan])
    assert_allclose(fit.predict(SMALL[:1]).survival([0.5, 2, 3.9, 6]), [[1, 0.5, 0.5, 0.25]])
    with pytest.warns(HazregWarning, match="known up to 5"):
        fit.rmst(6)


def test_changing_a_table_leaves_the_fit_alone():
    fit = survfit(ONE, SMALL)
    table, before = fit.table(), fit.table().copy()
    table.iloc[:, :] = 0.0
    pd.testing.assert_frame_equal(fit.table(), before)


@pytest.mark.parametrize("outcome", ["Surv(time, event)", "Surv(entry, time, event)"])
def test_risk_table_counts_by_the_definition(outcome):
    data = follow_up()
    table = survfit(f"{outcome} ~ arm", data, **COUNTS).risk_table(np.arange(60) / 16)
    for group, row in table.iterrows():
        d = data[data.arm == group[-1]]
        entered = (d.entry < row.time) | (d.entry == 0) | ("entry" not in outcome)
        assert row.at_risk == d["count"][entered & (d.time >= row.time)].sum()
        assert row.events == d["count"][d.event & (d.time <= row.time)].sum()
        assert row.censored == d["count"][~d.event & (d.time <= row.time)].sum()


def test_times_that_differ_by_rounding_are_tied():
    data = pd.DataFrame({"time": [0.1 + 0.2, 0.3, 1], "event": [1, 0, 1]})
    assert_allclose(survfit(ONE, data).table().survival, [2 / 3, 0])


def test_weights_order_units_and_splitting_change_nothing():
    data, formula = follow_up(), "Surv(entry, time, event) ~ arm"
    times = np.array([0.25, 0.5, 1, 1.5])
    weighted = survfit(formula, data, **COUNTS).table(times)
    repeated = data.loc[data.index.repeat(data["count"])].sample(frac=1, random_state=0)
    split = split_in_two(repeated, 0.5)
    assert_allclose(survfit(formula, split, id="subject").table(times), weighted)
    for unit in (1e-12, 1e12):
        scaled = repeated.assign(time=repeated.time * unit, entry=repeated.entry * unit)
        assert_allclose(
            survfit(formula, scaled).table(times * unit)[ESTIMATES], weighted[ESTIMATES]
        )
    robust = survfit(formula, split, id="subject", robust=True)
    assert_allclose(
        robust.table(times), survfit(formula, repeated, robust=True, id=False).table(times)
    )
    statistic = survdiff(formula, data, **COUNTS, rho=1).statistic
    assert_allclose(survdiff(formula, split, rho=1).statistic, statistic)


@pytest.mark.parametrize("formula", [ONE, "Surv(entry, time, event) ~ 1"])
def test_errors_do_not_depend_on_the_scale_of_sampling_weights(formula):
    data = follow_up()
    fits = [survfit(formula, data, weights=data.share * scale, id=False) for scale in (1, 1000.1)]
    assert_allclose(fits[0].table().se, fits[1].table().se)
    assert_allclose(fits[0].rmst(1), fits[1].rmst(1))


@pytest.mark.parametrize(
    ("time", "event", "survival"),
    [
        ([1, 2], [0, 0], [1, 1]),
        ([3, 3], [1, 1], [0]),
        ([0, 0, 1], [1, 0, 0], [2 / 3] * 2),
        ([2], [1], [0]),
    ],
)
def test_degenerate_data(time, event, survival):
    fit = survfit(ONE, pd.DataFrame({"time": time, "event": event}))
    assert_allclose(fit.table().survival, survival)
    assert np.isfinite(fit.rmst().to_numpy()).all()
    assert "Kaplan-Meier" in fit.summary().as_text()


def test_each_row_gets_its_groups_curve():
    data = follow_up()
    fit = survfit("Surv(time, event) ~ arm + site", data[(data.arm != "a") | (data.site != 0)])
    new = pd.DataFrame({"arm": ["c", "a"], "site": [1, 2]})
    expected = fit.table(0.5).survival[["arm=c, site=1", "arm=a, site=2"]]
    assert_allclose(fit.predict(new).survival(0.5)[0.5], expected)
    with pytest.raises(HazregError, match="No training row had arm=a, site=0"):
        fit.predict(new.assign(site=0))


def test_a_curve_that_dies_before_all_have_entered_is_reported():
    data = pd.DataFrame({"entry": [0, 2, 2], "time": [1, 3, 4], "event": 1})
    with pytest.warns(HazregWarning, match="falls to 0 before"):
        survfit("Surv(entry, time, event) ~ 1", data)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: survfit(ONE, d, conf_type="logit"), "conf_type"),
        (lambda d: survfit(ONE, d, cluster="family", robust=False), "robust=False"),
        (lambda d: survfit(ONE + " + offset(x)", d), "offset"),
        (lambda d: survfit(ONE, d).rmst_contrasts(), "two groups"),
        (lambda d: survfit(ONE + " + arm", d).rmst_contrasts(reference="a"), "arm=a"),
        (lambda d: survfit(ONE, d).quantile(50), "p must"),
        (lambda d: survfit(ONE + " + family", d).plot(), "too many"),
        (lambda d: survdiff(ONE, d), "makes 1"),
        (lambda d: survdiff(ONE + " + arm", d, weights="count"), "two ways"),
        (lambda d: survdiff(ONE + " + arm + strata(arm)", d), "nothing to test"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(HazregError, match=message):
        call(follow_up())


def test_plot_draws_the_curves_marks_and_counts():
    from matplotlib import pyplot

    ax = survfit(ONE, SMALL).plot(times=[0, 2, 4], cumulative=True)
    curve, marks = ax.lines
    assert_allclose(curve.get_xydata().T, [[0, 1, 2, 4, 4], [0, 1 / 6, 0.5, 0.75, 0.75]])
    assert_allclose(marks.get_xydata(), [[2, 0.5]])
    assert [text.get_text() for text in ax.texts] == ["Number at risk", "6", "5", "2"]
    ax = survfit(ONE + " + arm", follow_up()).plot(labels=["$a", "_b", "c"], conf_int=False)
    ax.figure.canvas.draw()
    assert (len(ax.get_legend().get_texts()), len(ax.collections)) == (3, 0)
    pyplot.close("all")

"""What must not change a Cox fit, what degenerate data gives, and what is refused."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from cox_data import simulated
from numpy.testing import assert_allclose

import hazreg
from hazreg import HazregError, HazregWarning, coxph, load

PLAIN = "Surv(time, event) ~ a + b"
FULL = "Surv(entry, time, event) ~ a + b + group + strata(site)"


def assert_same_model(one, other, data):
    assert_allclose(one.params, other.params, rtol=1e-8)
    assert_allclose(one.bse, other.bse, rtol=1e-8)
    assert_allclose(one.llf, other.llf, rtol=1e-10)
    times = data.time.quantile([0.2, 0.6])
    assert_allclose(*(fit.predict(data).conf_int(times) for fit in (one, other)), rtol=1e-7)


@pytest.mark.parametrize("grid", [None, 0.25])
def test_row_order(grid):
    data = simulated(grid=grid)
    one, other = (
        coxph(FULL, d, weights="share", id=False)
        for d in (data, data.sample(frac=1, random_state=1))
    )
    assert_same_model(one, other, data)
    assert_allclose(one.residuals("dfbeta"), other.residuals("dfbeta").sort_index(), atol=1e-10)


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e12, 0), (1, 1e6)])
def test_units(scale, shift):
    data = simulated()
    moved = data.assign(b=data.b * scale + shift)
    one, other = coxph(PLAIN, data), coxph(PLAIN, moved)
    assert_allclose(other.params * [1, scale], one.params, rtol=1e-8)
    assert_allclose(other.zph().table, one.zph().table, rtol=1e-7)
    assert_allclose(other.predict(moved).conf_int(1), one.predict(data).conf_int(1), rtol=1e-7)


@pytest.mark.parametrize("weight", [1e-12, 1e12])
def test_the_scale_of_the_weights(weight):
    data = simulated(grid=0.25).assign(w=weight)
    one, other = (coxph(FULL, data, weights=w, robust=True, id=False) for w in (None, "w"))
    assert_allclose([one.params, one.bse], [other.params, other.bse], rtol=1e-8)
    with pytest.warns(HazregWarning, match="infinity"):
        coxph(
            PLAIN + " + lost", data.assign(lost=1 - data.event), weights="w", weight_type="sampling"
        )


def test_a_weight_of_zero_leaves_the_row_out():
    data = simulated(grid=0.25).assign(used=lambda d: d["count"] - 1)
    one, other = (
        coxph(FULL, d, weights="used", weight_type="frequency") for d in (data, data[data.used > 0])
    )
    assert_same_model(one, other, data)
    assert_allclose(one.zph().table, other.zph().table, rtol=1e-7)


@pytest.mark.parametrize("cluster", [None, "id"])
def test_splitting_follow_up(cluster):
    data = simulated(grid=0.25).assign(id=range(200))
    cut = (data.entry + data.time) / 2
    split = pd.concat([data.assign(time=cut, event=0), data.assign(entry=cut)])
    one, other = (coxph(FULL, d, cluster=cluster) for d in (data, split))
    assert_same_model(one, other, data)
    assert_allclose(other.residuals().groupby(level=0).sum(), one.residuals(), atol=1e-9)
    assert_allclose(other.zph().table, one.zph().table, rtol=1e-7)


def test_a_drift_that_all_at_risk_share_changes_nothing():
    # Risks then differ by e^25 over time, so plain running sums would lose 11 digits.
    data = simulated(grid=0.25)
    split = data.loc[data.index.repeat((data.time - data.entry).astype(int))]
    start = split.entry + split.groupby(level=0).cumcount().to_numpy()
    split = split.assign(event=split.event * (start + 1 == split.time), entry=start, time=start + 1)
    split["drift"] = 25 * split.time / split.time.max()
    formula = "Surv(entry, time, event) ~ a + b"
    plain = coxph(formula, data)
    for sign in ("", "-"):
        fit = coxph(f"{formula} + drift + offset({sign}drift)", split)
        assert_allclose(fit.params, [*plain.params, np.nan], rtol=1e-9)


def test_dfbeta_is_the_effect_of_a_small_change_in_weight():
    data = simulated(60, grid=0.25).assign(w=1.0)
    fit = coxph(FULL, data, ties="breslow")
    data.loc[7, "w"] += 1e-5
    moved = coxph(FULL, data, ties="breslow", weights="w", id=False)
    assert_allclose((moved.params - fit.params) / 1e-5, fit.residuals("dfbeta").loc[7], atol=1e-4)


def test_the_truth_is_recovered_and_a_drifting_effect_found():
    data = simulated(20_000).assign(time=lambda d: d.time - d.entry)
    fit = coxph(PLAIN, data)
    assert (abs(fit.params - [0.5, -0.03]) < 3.5 * fit.bse).all()
    assert fit.zph().table.loc["GLOBAL", "P>chi2"] > 0.001
    crossing = data.assign(time=data.time ** np.where(data.site == 0, 1.5, 1))
    assert coxph(PLAIN + " + I(site == 0)", crossing).zph().table["P>chi2"].iloc[2] < 1e-10


@pytest.mark.parametrize("n", [60, 30_000])
@pytest.mark.parametrize(("level", "columns"), [("z", 1), ("x", 2)])
def test_a_level_without_events_is_named(n, level, columns):
    data = simulated(n)
    data.loc[data.group == level, "event"] = 0
    with pytest.warns(HazregWarning, match="group.*z.*infinity"):
        fit = coxph(PLAIN + " + group", data)
    assert fit.infinite == fit.names[-columns:]
    assert np.isfinite(fit.params).all()
    assert (fit.pvalues[list(fit.infinite)] > 0.05).all()
    assert "infinity" in str(fit.summary())
    rest = coxph(PLAIN + " + group", data[data.group != level])
    assert_allclose(fit.params[:2], rest.params[:2], rtol=1e-5)


def test_one_censored_subject_in_a_level_of_a_large_table_is_named():
    data = simulated(100_000).assign(rare=0)
    data.loc[data.time.where(data.event == 0).sub(0.05).abs().idxmin(), "rare"] = 1
    with pytest.warns(HazregWarning, match="'rare' runs to infinity"):
        coxph(PLAIN + " + rare", data)


@pytest.mark.parametrize("n", [10, 1000])
def test_perfect_separation(n):
    data = simulated(n).assign(a=lambda d: -d.time.rank())
    with pytest.warns(HazregWarning, match="'a' runs to infinity"):
        fit = coxph("Surv(time, event) ~ a", data)
    assert np.isfinite([fit.llf, *fit.params, *fit.bse]).all()
    assert np.isfinite(fit.predict().survival([0, 1]).to_numpy()).all()


def test_more_columns_than_rows():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(8, 20))).add_prefix("x")
    with pytest.warns(HazregWarning, match="infinity"):
        fit = coxph("Surv(time, event) ~ .", data.assign(time=range(1, 9), event=1))
    assert fit.df_model == 7


def test_a_far_outlier_is_fitted_or_named():
    data = simulated()
    first = data.time.where(data.event == 1).idxmin()
    without = coxph(PLAIN, data.drop(first))
    data.loc[first, "a"] = 500  # It dies first as surely as can be, so it says nothing.
    assert_allclose(coxph(PLAIN, data).params, without.params, rtol=1e-7)
    data.loc[first, "a"] = 1e12
    with pytest.raises(HazregError, match=r"'a'.*extreme value 1e\+12"):
        coxph(PLAIN, data)


@pytest.mark.parametrize(
    "change",
    [{"time": 1.0}, {"time": 0.0}, {"event": lambda d: d.index == (d.a.abs() + d.time).idxmin()}],
)
def test_degenerate_outcomes(change):
    fit = coxph("Surv(time, event) ~ a", simulated().assign(**change))
    assert np.isfinite([*fit.params, *fit.bse, *fit.residuals(), *fit.predict().mean()]).all()
    assert "Cox" in str(fit.summary())
    with pytest.raises(HazregError, match="different times"):
        fit.zph()


def test_a_stratum_without_events_is_counted_and_predicted():
    data = simulated().assign(event=lambda d: d.event * (d.site != 1))
    fit = coxph(FULL + " + site", data)
    assert fit.nobs == 200
    assert np.isnan(fit.params["site"])
    curves = fit.predict(data[data.site == 1])
    assert (curves.conf_int(2)[["estimate", "lower", "upper"]] == 1).all(axis=None)
    assert curves.median().isna().all()
    assert np.isfinite(fit.zph().table).all(axis=None)


def test_no_covariates_gives_nelson_aalen():
    data = pd.DataFrame({"time": [1, 2, 3, 4], "event": [1, 0, 1, 0]})
    fit = coxph("Surv(time, event) ~ 1", data, robust=True)
    assert_allclose(fit.predict().cumhaz([1, 3]), [[1 / 4, 3 / 4]] * 4)
    assert_allclose(fit.predict().conf_int(1)["se"], np.exp(-1 / 4) / 4)
    assert "no coefficients" in str(fit.summary())
    assert list(fit.refit(robust=False).anova().index) == ["NULL"]


def test_dropped_rows_keep_their_place():
    data = simulated().set_axis([f"p{i % 150}" for i in range(200)])
    data.iloc[3, data.columns.get_loc("a")] = np.nan
    fit = coxph(FULL, data)
    for values in (fit.residuals(), fit.residuals("dfbetas")["b"], fit.risk(data)):
        assert values.index.equals(data.index)
        assert list(np.flatnonzero(values.isna())) == [3]
    assert fit.predict(data).conf_int([1, 2]).iloc[3].isna().all()


def test_a_saved_model_keeps_its_summary_but_not_the_risk_sets_covariates(tmp_path):
    data = simulated()
    fit = coxph(FULL, data, cluster="family")
    fit.save(tmp_path / "fit")
    bare = load(tmp_path / "fit")
    assert str(bare.summary()) == str(fit.summary())
    assert bare.baseline_slopes is None
    with pytest.raises(HazregError, match="reveal patients' covariates"):
        bare.predict(data).conf_int(1)
    assert bare.refit(data).predict(data).conf_int(1).equals(fit.predict(data).conf_int(1))
    with pytest.raises(HazregError, match="training rows"):
        bare.residuals()


def test_refit_repeats_the_fit():
    data = simulated()
    fit = coxph(FULL, data, ties="breslow", weights=data.share, cluster=data.family.to_numpy())
    assert_same_model(fit, fit.refit(), data)


def test_wald_test_of_a_term():
    fit = coxph(FULL, simulated())
    beta, covariance = fit.coefficients[2:], fit.covariance[2:, 2:]
    table = fit.wald_test_terms()
    assert_allclose(table.loc["group"][:2], [beta @ np.linalg.solve(covariance, beta), 2])
    assert_allclose(table["P>chi2"][:2], fit.pvalues[:2])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: coxph(PLAIN, d, ties="average"), "efron"),
        (lambda d: coxph(PLAIN, d, robust="yes"), "True or False"),
        (lambda d: coxph(PLAIN, d, robust=False, cluster="family"), "robust=False"),
        (lambda d: coxph(PLAIN, d.assign(one=1), cluster="one"), "several clusters"),
        (lambda d: coxph(PLAIN + " + offset(b * 1000)", d), "offset"),
        (lambda d: coxph(PLAIN, d.assign(a=d.a * 1e200)), "Rescale"),
        (lambda d: coxph(PLAIN, d).residuals("pearson"), "martingale"),
        (lambda d: coxph(PLAIN, d).zph("sqrt"), "km"),
        (lambda d: coxph(PLAIN, d).zph(lambda t: t[:2]), "each event time"),
        (lambda d: coxph(PLAIN, d).predict().hazard(1), "steps"),
        (lambda d: coxph(PLAIN, d).predict().conf_int(1, conf_type="logit"), "log-log"),
        (lambda d: coxph(PLAIN, d, robust=True).anova(), "wald_test_terms"),
        (lambda d: coxph(PLAIN, d).anova(coxph(PLAIN + " + group", d[1:])), "200 and 199 rows"),
        (lambda d: coxph(PLAIN, d).anova(coxph(PLAIN + " + strata(site)", d)), "strata"),
        (lambda d: coxph(PLAIN, d).anova(coxph("Surv(time, event) ~ a + group", d)), "not nested"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(HazregError, match=message):
        call(simulated())


@pytest.mark.live_r
@pytest.mark.parametrize("terms", ["1", "a", "a + I(2 * a) + b", "strata(site) + offset(a)"])
def test_crosscheck_of_unusual_models(terms):
    data = simulated().assign(used=lambda d: d["count"] - 1)
    data.loc[5, "a"] = np.nan
    report = hazreg.crosscheck(
        coxph(f"Surv(time, event) ~ {terms}", data, weights="used", weight_type="frequency")
    )
    assert report.ok, report


@pytest.mark.live_r
def test_crosscheck_notices_a_small_error():
    fit = coxph(PLAIN, simulated())
    report = hazreg.crosscheck(replace(fit, coefficients=fit.coefficients * [1 + 1e-6, 1]))
    assert not report.ok
    assert "DIFFERS from R in: a," in str(report)


@pytest.mark.parametrize("ties", ["breslow", "efron"])
def test_the_robust_test_of_proportionality_is_the_score_test_of_a_product_with_time(ties):
    data = simulated(grid=0.25).assign(who=lambda d: np.arange(len(d)))
    fit = coxph(PLAIN, data, weights="share", ties=ties)
    ticks = pd.DataFrame({"stop": np.arange(0.25, data.time.max() + 0.25, 0.25)})
    long = data.merge(ticks, "cross").query("stop <= time")
    long = long.assign(event=(long.event == 1) & (long.stop == long.time), at=long.a * long.stop)
    rows = coxph(
        "Surv(stop - 0.25, stop, event) ~ a + b + at", long, weights="share", ties=ties, id="who"
    ).with_coefficients(np.r_[fit.params, 0])
    scores = rows.residuals("score", weighted=True).groupby(long.who).sum().to_numpy()
    moved = [
        rows.with_coefficients(np.r_[fit.params, 0] + step).residuals("score", weighted=True).sum()
        for step in (*(1e-5 * np.eye(3)), *(-1e-5 * np.eye(3)))
    ]
    slopes = np.subtract(moved[:3], moved[3:])
    efficient = scores[:, 2] - scores[:, :2] @ np.linalg.solve(slopes[:2, :2], slopes[:2, 2])
    expected = efficient.sum() ** 2 / (efficient @ efficient)
    assert_allclose(fit.zph("identity").table.chi2["a"], expected, rtol=1e-6)


def test_the_test_of_proportionality_keeps_its_level_under_sampling_weights():
    rng, rejected = np.random.default_rng(0), 0
    for _ in range(200):
        x, share = rng.normal(size=500), rng.uniform(0.1, 0.5, 500)
        data = {"time": rng.exponential(np.exp(-x / 2)), "x": x}
        test = coxph("Surv(time) ~ x", data, weights=1 / share).zph()
        rejected += test.table["P>chi2"].iloc[0] < 0.05
    assert 3 <= rejected <= 20
    scaled = coxph("Surv(time) ~ x", data, weights=100 / share).zph()
    assert_allclose(scaled.table, test.table)
    assert_allclose(scaled.residual_variances, test.residual_variances)

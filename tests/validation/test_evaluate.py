import numpy as np
import pytest
from numpy.testing import assert_allclose
from simulated_follow_up import follow_up, split_in_two

import hazreg
from hazreg import metrics

TRAIN, TEST = follow_up(300, seed=1), follow_up(300, seed=2)
COUNTED = {"weights": "count", "weight_type": "frequency"}


def assert_line(table, name, score):
    assert_allclose(table.loc[name, ["estimate", "se"]].astype(float), [score.estimate, score.se])


def test_table_holds_the_metrics_of_the_complete_rows():
    fit = hazreg.coxph("Surv(time, event) ~ x + strata(site)", TRAIN, **COUNTED)
    table = hazreg.evaluate(
        fit, TEST.assign(x=TEST.x.where(TEST.index >= 5)), times=1, cluster="family"
    )
    d = TEST[5:]
    y, shared = (d.time, d.event), COUNTED | {"weights": d["count"], "cluster": d.family}
    risk, curves = fit.risk(d), fit.predict(d)
    assert_line(table, "concordance", metrics.concordance(*y, risk, strata=d.site, **shared))
    uno = metrics.uno_concordance(*y, risk, strata=d.site, tau=1, **shared)
    assert_line(table, "uno_concordance", uno)
    assert_line(table, "brier", metrics.brier_score(*y, curves, 1, **shared))
    assert_line(table, "auc", metrics.auc(*y, curves, 1, **shared))
    integral = metrics.integrated_brier_score(*y, curves, np.linspace(0, 1, 100), **shared)
    assert_line(table, "integrated_brier", integral)
    assert np.isnan(table.estimate["log_likelihood"])
    assert "no density" in table.note["log_likelihood"]
    assert f"{table.estimate['brier']:.4g}" in str(table)
    assert table.attrs["n_dropped"] == 5


def test_one_curve_for_everyone_does_not_discriminate():
    table = hazreg.evaluate(hazreg.survfit("Surv(time, event) ~ 1", TRAIN), TEST)
    assert_allclose(table.estimate[["concordance", "uno_concordance", "auc"]], 0.5)


@pytest.mark.parametrize("delayed", [False, True])
def test_splitting_and_repeating_rows_change_nothing(delayed):
    fit = hazreg.hare("Surv(entry, time, event) ~ x", TRAIN, id=False)
    data, columns = TEST.assign(entry=TEST.entry * delayed), ["time", "estimate", "se"]
    whole = hazreg.evaluate(fit, data.loc[data.index.repeat(data["count"])])
    split = hazreg.evaluate(fit, split_in_two(data, 0.5), id="subject", **COUNTED)
    assert_allclose(split[columns], whole[columns])
    assert whole.estimate.isna().sum() == delayed
    assert split.attrs["n_events"] == whole.attrs["n_events"]


@pytest.mark.parametrize("gap", [0, 0.01])
@pytest.mark.parametrize("keyword", ["id", "cluster"])
def test_risks_by_a_time_are_withheld_if_covariates_change(gap, keyword):
    fit = hazreg.coxph("Surv(entry, time, event) ~ x", TRAIN)
    split = split_in_two(TEST.assign(entry=0.0), 0.5)
    split = split.assign(x=split.x + split.entry, entry=split.entry * (1 + gap))
    table = hazreg.evaluate(fit, split, **{keyword: "subject"})
    withheld = table.loc[["auc", "brier", "integrated_brier", "rmse"]]
    assert withheld.estimate.isna().all()
    assert withheld.note.str.contains("covariates change").all()
    assert np.isfinite(table.estimate["concordance"])


def test_whole_year_entry_is_scored_once_the_subjects_are_known():
    rng = np.random.default_rng(0)
    x, entry = rng.normal(size=4000), rng.integers(8, size=4000)
    true, lost = entry + rng.exponential(10 * np.exp(-x / 2)), entry + rng.integers(1, 9, 4000)
    data = {"x": x, "entry": entry, "time": np.minimum(true, lost), "event": true < lost}
    fit = hazreg.coxph("Surv(entry, time, event) ~ x", data)
    with pytest.raises(hazreg.HazregError, match="id=False"):
        hazreg.evaluate(fit)
    brier = hazreg.evaluate(fit, times=2, id=False).loc["brier"]
    survival = np.exp(-0.2 * np.exp(x / 2))
    assert abs(brier.estimate - np.mean(survival * (1 - survival))) < 2.5 * brier.se < 0.025


def test_the_error_of_a_concordance_has_one_meaning():
    formula, data = "Surv(time, event) ~ x", TRAIN.assign(ten=10)
    for kind in ("frequency", "sampling"):
        fit = hazreg.coxph(formula, data, weights="ten", weight_type=kind)
        assert_line(hazreg.evaluate(fit), "concordance", fit.concordance)
        forest = hazreg.rsf(formula, data, weights="ten", weight_type=kind, ntree=40, seed=1)
        assert_allclose(hazreg.evaluate(forest).se["concordance"], forest.oob_concordance_se, 0.05)
    fit = hazreg.coxph(formula, data)
    counted = hazreg.evaluate(fit, data, weights="ten", weight_type="frequency")
    assert_allclose(counted.se * 10**0.5, hazreg.evaluate(fit).se)


def test_new_strata_are_ranked_apart_and_have_no_curves():
    fit = hazreg.coxph("Surv(time, event) ~ x + strata(site)", TRAIN)
    expected = metrics.concordance(TEST.time, TEST.event, TEST.x, strata=TEST.site)
    all_new, two_new = (
        hazreg.evaluate(fit, TEST.assign(site=TEST.site + shift), times=1) for shift in (3, 2)
    )
    assert_line(all_new, "concordance", expected)
    assert_line(two_new, "concordance", expected)
    assert "no baseline" in all_new.note["brier"]
    known = TEST[TEST.site == 0].assign(site=2)
    assert_line(
        two_new, "brier", metrics.brier_score(known.time, known.event, fit.predict(known), 1)
    )


def test_case_cohort_weights_give_the_cohorts_scores():
    cohort = follow_up(40_000, ties=False)
    cohort = cohort.assign(event=cohort.event & (cohort.time < 0.03))
    kept = cohort[cohort.event | (np.random.default_rng(0).random(40_000) < 0.05)]
    fit, names = hazreg.coxph("Surv(time, event) ~ x", cohort), ["concordance", "auc", "brier"]
    weights = {"weights": np.where(kept.event, 1, 20), "weight_type": "sampling"}
    found = hazreg.evaluate(fit, kept, times=0.03, **weights).loc[names]
    whole = hazreg.evaluate(fit, times=0.03).loc[names]
    assert (abs(found.estimate - whole.estimate) < 2.5 * np.sqrt(found.se**2 - whole.se**2)).all()
    assert (found.se < 2 * whole.se).all()


def test_follow_up_that_outlasts_the_training_rows():
    fit = hazreg.coxph("Surv(pmin(time, 9), event) ~ x", TRAIN[TRAIN.time < 1])
    with pytest.warns(hazreg.HazregWarning, match="follow-up"):
        brier = hazreg.evaluate(fit, TEST, times=[0.5, 2]).loc["brier"]
    assert np.isfinite(brier.estimate).all()
    assert brier.note.tolist() == ["", "beyond the training follow-up"]


def test_bad_input():
    fit = hazreg.survfit("Surv(time, event) ~ arm", TRAIN)
    with pytest.raises(hazreg.HazregError, match="events"):
        hazreg.evaluate(fit, TEST.assign(event=False))
    with pytest.raises(hazreg.HazregError, match="time"):
        hazreg.evaluate(fit, TEST.drop(columns="time"))
    with pytest.raises(hazreg.HazregError, match="fitted"):
        hazreg.evaluate(TEST, fit)


@pytest.mark.parametrize(
    ("term", "keywords"),
    [(" + cluster(family)", {}), ("", {"cluster": "family", "weights": "share * 2"})],
)
def test_the_fits_own_weights_and_clusters_apply_to_new_rows(term, keywords):
    fit = hazreg.coxph("Surv(time, event) ~ x" + term, TRAIN, **keywords)
    own = hazreg.evaluate(fit)
    assert_allclose(own.se["concordance"], fit.concordance.se)
    assert_allclose(hazreg.evaluate(fit, TRAIN).se, own.se)
    plain = hazreg.evaluate(fit, TRAIN[["time", "event", "x"]])
    assert_allclose(hazreg.evaluate(fit, weights=np.ones(300), cluster=np.arange(300)).se, plain.se)

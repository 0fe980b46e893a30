import numpy as np
import pytest
from numpy.testing import assert_allclose
from simulated_follow_up import follow_up, split_in_two

import hazreg
from hazreg import metrics

TRAIN, TEST = follow_up(300, seed=1), follow_up(300, seed=2)


def assert_line(table, name, score):
    assert_allclose(table.loc[name, ["estimate", "se"]].astype(float), [score.estimate, score.se])


def test_table_holds_the_metrics_of_the_complete_rows():
    fit = hazreg.coxph("Surv(time, event) ~ x + strata(site)", TRAIN, weights="count")
    table = hazreg.evaluate(
        fit, TEST.assign(x=TEST.x.where(TEST.index >= 5)), times=1, cluster="family"
    )
    d = TEST[5:]
    y, shared = (d.time, d.event), {"weights": d["count"], "cluster": d.family}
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


def test_split_follow_up_scores_the_same_unless_covariates_change():
    fit = hazreg.coxph("Surv(entry, time, event) ~ x", TRAIN)
    split, columns = split_in_two(TEST, 0.5), ["time", "estimate", "se"]
    whole = hazreg.evaluate(fit, TEST, cluster=TEST.index)
    assert_allclose(hazreg.evaluate(fit, split, cluster="subject")[columns], whole[columns])
    changed = hazreg.evaluate(fit, split.assign(x=split.x + split.entry), cluster="subject")
    assert changed.estimate["brier"].isna().all()
    assert np.isfinite(changed.estimate["concordance"])


def test_changing_covariates_are_noticed_without_clusters():
    heart = hazreg.datasets.load("heart")
    fit = hazreg.coxph("Surv(start, stop, event) ~ age + transplant", heart)
    scores = hazreg.evaluate(fit)
    assert scores.estimate[["auc", "brier", "integrated_brier"]].isna().all()
    assert "cluster=" in scores.note["integrated_brier"]
    assert np.isfinite(hazreg.evaluate(fit, cluster=heart.index).estimate["brier"]).all()
    assert np.isfinite(hazreg.evaluate(fit.refit(formula=fit.formula[:-13])).estimate["auc"]).all()


def test_entries_that_meet_censoring_times_by_chance_are_not_taken_for_changes():
    pbc = hazreg.datasets.load("pbc")
    fit = hazreg.coxph("Surv(age, age + time/365.25, status == 2) ~ bili", pbc)
    assert np.isin(fit.rows().y.time[~fit.rows().y.event], pbc.age).any()
    assert np.isfinite(hazreg.evaluate(fit).estimate["brier"]).all()


def test_follow_up_that_outlasts_the_training_rows():
    fit = hazreg.coxph("Surv(pmin(time, 9), event) ~ x", TRAIN[TRAIN.time < 1])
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

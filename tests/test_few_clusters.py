"""One cluster gives no variance, and a few give a wide interval, in every model and analysis."""

import numpy as np
import pytest
from every_model import fit_model
from numpy.testing import assert_allclose
from scipy import stats
from simulated_follow_up import follow_up

import hazreg
from hazreg import HazregError, coxph, metrics

DATA = follow_up(240, seed=2).assign(centre=np.arange(240) % 4, pair=np.arange(240) // 2)
FORMULA = "Surv(time, event) ~ x"
FOUR = stats.t.ppf(0.975, 3) * np.sqrt(4 / 3)


@pytest.mark.parametrize("keyword", ["cluster", "id"])
@pytest.mark.parametrize("kind", ["coxph", "survfit", "survreg", "hare", "hare-smooth"])
def test_a_model_refuses_a_single_independent_unit(kind, keyword):
    with pytest.raises(HazregError, match="and there is one"):
        fit_model(kind, DATA.assign(centre=1), **{keyword: "centre"})


def test_one_new_centre_is_scored_by_its_subjects():
    new = follow_up(150, seed=3).assign(centre=9)

    def analyses(**keywords):
        fit, other = (coxph(f, DATA, **keywords) for f in (FORMULA, "Surv(time, event) ~ arm"))
        return [
            hazreg.evaluate(fit, new, times=0.9)["se"],
            hazreg.compare([fit, other], new, times=0.9).differences["pvalue"],
            hazreg.calibrate(fit, new, 0.9, resamples=4, seed=1, n_jobs=1).table["upper"],
        ]

    for clustered, plain in zip(analyses(cluster="centre"), analyses(), strict=True):
        assert_allclose(clustered, plain)


def test_a_single_cluster_that_is_asked_for_gives_no_interval():
    arguments, one = (DATA.time, DATA.event, DATA.x), np.zeros(240)
    assert np.isnan(metrics.concordance(*arguments, cluster=one).conf_int()).all()
    with pytest.raises(HazregError, match="and there is one"):
        metrics.bootstrap(metrics.concordance, *arguments, cluster=one, resamples=10)
    fits = [coxph(FORMULA, DATA), coxph("Surv(time, event) ~ arm", DATA)]
    assert hazreg.compare(fits, DATA, cluster=one).differences["pvalue"].isna().all()
    by_arm = hazreg.survfit("Surv(time, event) ~ arm", DATA, cluster="arm")
    for table in (by_arm.rmst_contrasts(0.9), by_arm.risk_contrasts(0.9)):
        assert table[["se", "lower", "upper", "pvalue"]].isna().all(axis=None)


def test_scores_of_four_clusters_use_students_t():
    one, other = (
        metrics.concordance(DATA.time, DATA.event, risk, cluster=DATA.centre)
        for risk in (DATA.x, DATA.share)
    )
    gain = one - other
    assert gain.conf_int()[1] - gain.estimate == pytest.approx(FOUR * gain.se)
    assert min(np.abs(gain.conf_int(gain.pvalue))) == pytest.approx(0, abs=1e-9)
    fits = [coxph(FORMULA, DATA), coxph("Surv(time, event) ~ arm", DATA)]
    found = hazreg.compare(fits, DATA, cluster="centre", times=0.9).differences.iloc[0]
    assert found.upper - found.estimate == pytest.approx(FOUR * found.se)


def test_restricted_means_of_four_clusters_use_students_t():
    fit = hazreg.survfit("Surv(time, event) ~ 1", DATA, cluster="centre")
    found = fit.rmst(0.9).iloc[0]
    # The clusters differ a little in person-time, so their effective number is just under four.
    assert (found.upper - found.estimate) / found.se == pytest.approx(FOUR, rel=0.03)


@pytest.mark.parametrize("analysis", [hazreg.cross_validate, hazreg.correct_optimism])
def test_matched_sets_are_not_broken_apart(analysis):
    with pytest.raises(HazregError, match="resampled whole"):
        analysis(coxph(f"{FORMULA} + strata(pair)", DATA))


def test_an_analysis_may_name_a_column_that_the_fit_did_not_use():
    def ratio(fit, **keywords):
        return hazreg.hazard_ratio(fit, {"x": 1}, {"x": 0}, [0.5], **keywords)

    plain, clustered = (coxph(FORMULA, DATA, subset="x > -1", cluster=c) for c in (None, "centre"))
    assert_allclose(ratio(plain, cluster="centre"), ratio(clustered))
    assert_allclose(plain.refit(cluster="centre").refit(DATA).bse, clustered.bse)

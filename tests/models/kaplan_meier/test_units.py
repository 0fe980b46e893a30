"""Weights, subjects and clusters in Kaplan-Meier curves and log-rank tests."""

import numpy as np
import pandas as pd
import pytest
from cox_data import COUNTS
from numpy.testing import assert_allclose
from scipy.stats import ttest_1samp
from simulated_follow_up import follow_up, split_in_two

from hazreg import HazregError, survdiff, survfit
from hazreg.datasets import load

FORMULA, TIMES = "Surv(entry, time, event) ~ arm", [0, 0.25, 0.5, 1, 1.5]
COUNTED = ["at_risk", "events", "censored"]


def inferences(data, counts=True, **keywords):
    fit, test = survfit(FORMULA, data, **keywords), survdiff(FORMULA, data, rho=1, **keywords)
    table = fit.table(TIMES).drop(columns=[] if counts else COUNTED)
    parts = [table, fit.quantile(), fit.rmst(1), fit.rmst_contrasts(1), fit.group_sizes]
    return np.concatenate([np.ravel(part) for part in (*parts, test.table, test.statistic)])


@pytest.mark.parametrize("keywords", [{}, {"robust": True, "id": False}, {"cluster": "family"}])
def test_frequency_weights_are_repeated_rows(keywords):
    data = follow_up()
    repeated = data.loc[data.index.repeat(data["count"])]
    assert_allclose(inferences(data, **COUNTS, **keywords), inferences(repeated, **keywords))


@pytest.mark.parametrize("keywords", [{}, {"robust": False}, {"cluster": "family"}])
def test_the_scale_of_sampling_weights_changes_nothing(keywords):
    data = follow_up()
    one, other = (
        inferences(data, counts=False, weights=data.share * scale, id=False, **keywords)
        for scale in (1e-6, 1e6)
    )
    assert_allclose(one, other)


@pytest.mark.parametrize(
    "keywords",
    [{}, COUNTS, {"weights": "share"}, {"cluster": "family"}, {**COUNTS, "robust": True}],
)
def test_splitting_follow_up_with_id_changes_nothing(keywords):
    data = follow_up()
    split = inferences(split_in_two(data, 0.5), id="subject", **keywords)
    assert_allclose(split, inferences(data, id=False, **keywords))


@pytest.mark.parametrize("model", [survfit, survdiff])
def test_rows_without_id_are_independent_only_for_model_based_errors(model):
    with pytest.raises(HazregError, match="Pass id"):
        model(FORMULA, follow_up(), weights="share")
    assert "Rows are taken as independent" in str(model(FORMULA, follow_up()).summary())


@pytest.mark.parametrize("keyword", ["id", "cluster"])
def test_recurrent_infections_get_the_robust_test(keyword):
    cgd, formula = load("cgd"), "Surv(tstart, tstop, status) ~ treat"
    assert survdiff(formula, cgd).pvalue < 1e-4
    test = survdiff(formula, cgd, **{keyword: "id"})
    assert test.pvalue == pytest.approx(0.0014, abs=5e-5)  # The robust score test of R's coxph.
    assert "robust" in str(test.summary())


@pytest.mark.parametrize("rho", [0, 1])
def test_the_robust_variance_agrees_with_the_hypergeometric_for_independent_rows(rho):
    data = follow_up(20_000, ties=False)
    formula = "Surv(time, event) ~ arm"
    plain, robust = (survdiff(formula, data, rho=rho, robust=r) for r in (False, True))
    assert_allclose(robust.covariance, plain.covariance, rtol=0.06)


def test_limits_allow_for_the_number_of_clusters():
    # Without censoring, survival is the mean of the equal centres' shares, so Student's t is exact.
    dead = np.array([2, 5, 3, 6, 4])
    data = pd.DataFrame(
        {"centre": np.repeat(range(5), 10), "event": (np.arange(10) < dead[:, None]).ravel()}
    )
    fit = survfit("Surv(time, event) ~ 1", data.assign(time=1), cluster="centre", conf_type="plain")
    expected = ttest_1samp(1 - dead / 10, 0).confidence_interval()
    assert_allclose(fit.table(1)[["lower", "upper"]], [expected])
    bands = fit.predict(data[:1]).conf_int(1, conf_type="plain")
    assert_allclose(bands[["lower", "upper"]], [expected])
    alone = survfit("Surv(time, event) ~ centre", data.assign(time=1), cluster="centre")
    assert alone.table().lower.isna().all()


def test_a_tiny_p_value_is_not_printed_as_zero():
    test = survdiff("Surv(t) ~ g", {"t": np.arange(1, 5001), "g": np.arange(5000) // 2500})
    assert "<1e-16" in repr(test)
    assert "<1e-16" in str(test.summary())


def test_tables_share_the_tolerance_for_ties():
    data = pd.DataFrame({"a": [60.1, 59.1, 60.4], "b": [64.1, 64.1, 66.4], "e": [1, 1, 0]})
    table = survfit("Surv(b - a, e) ~ 1", data).table([4, 5, 6])
    assert_allclose(table[COUNTED].T, [[3, 2, 1], [1, 2, 2], [0, 0, 1]])
    assert_allclose(table.survival, [2 / 3, 1 / 3, 1 / 3])
    assert survfit("Surv(b - a, e) ~ 1", data[:2].assign(e=0)).rmst(5).estimate.item() == 5
    late = survfit("Surv(a - 59.1, b - 59.1, e) ~ 1", data).risk_table([0, 1, 1.3, 5])
    assert_allclose(late.at_risk, [1, 1, 2, 3])

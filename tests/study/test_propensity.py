"""Propensity weights, and what follows from their being estimated."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import hazreg
from hazreg import HazregError, HazregWarning, coxph, propensity_weights

OUTCOME = "Surv(time, event) ~ factor(a)"


def cohort(n=300, levels=2, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=n), rng.integers(2, size=n)
    a = (np.outer(0.5 * x - 0.4 * z, range(levels)) + rng.gumbel(size=(n, levels))).argmax(axis=1)
    time, censored = rng.exponential(np.exp(0.3 * a - x)), rng.exponential(3, n)
    return pd.DataFrame(
        {"x": x, "z": z, "a": a, "time": np.minimum(time, censored), "event": time < censored}
    )


@pytest.mark.parametrize("levels", [2, 3])
def test_weights_follow_from_the_scores_of_statsmodels(levels):
    data = cohort(levels=levels)
    scores = sm.MNLogit(data.a, sm.add_constant(data[["x", "z"]])).fit(disp=0).predict()
    own = scores[data.index, data.a]
    tilts = {"ATE": 1, "ATT": scores[:, 1], "ATC": scores[:, 0], "ATO": 1 / (1 / scores).sum(1)}
    for estimand, tilt in tilts.items():
        weights = propensity_weights("a ~ x + z", data, estimand=estimand, treated=1)
        assert_allclose(weights, tilt / own, rtol=1e-8)
    assert_allclose(weights.scores, scores, rtol=1e-8)
    shares = data.a.map(data.a.value_counts(normalize=True))
    assert_allclose(propensity_weights("a ~ x + z", data, stabilize=True), shares / own, rtol=1e-8)
    cap = np.quantile(1 / own, 0.95, method="inverted_cdf")
    assert_allclose(
        propensity_weights("a ~ x + z", data, trim=0.05), np.minimum(1 / own, cap), 1e-8
    )


def test_overlap_weights_balance_means_exactly():
    data = cohort().assign(z=lambda d: d.z.map({0: "no", 1: "<yes>"}))
    weights = propensity_weights("a ~ x + z", data, estimand="ATO")
    balance, groups = weights.balance, data.groupby("a").x
    assert_allclose(balance.differences.after, 0, atol=1e-9)
    assert_allclose(
        balance.differences.before["x"], abs(groups.mean().diff()[1]) / groups.var().mean() ** 0.5
    )
    assert_allclose(
        balance.groups.effective, weights.groupby(data.a).agg(lambda w: w.sum() ** 2 / (w**2).sum())
    )
    assert "&lt;yes&gt;" in balance.to_html()
    assert balance.plot().lines
    assert len(weights.plot_overlap()) == 2


@pytest.mark.parametrize(
    ("model", "levels", "estimand", "subset"),
    [
        ("coxph", 2, "ATE", None),
        ("coxph", 2, "ATT", "z == 1"),
        ("coxph", 3, "ATO", None),
        ("survreg", 3, "ATC", None),
    ],
)
def test_the_variance_is_the_infinitesimal_jackknife_of_both_steps(model, levels, estimand, subset):
    data, keywords = cohort(60, levels), {"ties": "breslow"} if model == "coxph" else {}

    def fitted(cases):
        weights = propensity_weights("a ~ x", data, estimand=estimand, weights=cases)
        return getattr(hazreg, model)(OUTCOME, data, weights=weights, subset=subset, **keywords)

    fit = fitted(None)
    influence = np.array(
        [(fitted(1 + 1e-4 * one).params - fit.params) / 1e-4 for one in np.eye(60)]
    )
    assert_allclose(fit.bse, np.sqrt((influence**2).sum(axis=0)), rtol=1e-3)


def test_resamples_and_folds_estimate_the_weights_afresh():
    data, rng, keywords = cohort(), np.random.default_rng(1), {"stabilize": True}
    weights = pickle.loads(pickle.dumps(propensity_weights("a ~ x + z", data, **keywords)))
    frame = coxph(OUTCOME, data, weights=weights).model_frame()
    units = frame.rows.units
    folds = units.folds(data.event.to_numpy(), 3, rng)
    for draw in (units.bootstrap(rng), units.subsample(rng, 0.5), folds.training(0)):
        again = propensity_weights("a ~ x + z", data.take(draw.rows), **keywords)
        assert_allclose(frame.take(draw).rows.weights, again, rtol=1e-7)
    held_out = folds.held_out(0)
    assert_allclose(held_out.units.weights, weights[held_out.rows])


def test_the_bootstrap_of_a_subset_agrees_with_the_sandwich():
    data = cohort(800)
    fit = coxph(
        OUTCOME, data, weights=propensity_weights("a ~ x", data, estimand="ATO"), subset="z == 1"
    )
    found = hazreg.hazard_ratio(fit, {"a": 1}, {"a": 0}, [1], resamples=300, seed=1, n_jobs=1)
    assert "estimation of the weights" in str(found).replace("\n", " ")
    assert_allclose(np.log(found.upper / found.lower) / 3.92, fit.bse, rtol=0.15)


def test_refits_keep_the_estimation_and_other_series_have_none():
    data = cohort().assign(x=lambda d: d.x.mask(d.index % 10 == 0))
    weights = propensity_weights("a ~ x", data)
    assert weights.isna().equals(data.x.isna().rename("weight"))
    fit = coxph(OUTCOME, data, weights=weights)
    assert "estimated" in str(fit.summary())
    assert_allclose(fit.refit(formula="Surv(time, event) ~ a").bse, fit.bse)
    assert_allclose(coxph(OUTCOME, data).refit(weights=weights).bse, fit.bse)
    known = coxph(OUTCOME, data, weights=weights.to_numpy()).bse.item()
    assert fit.bse.item() < 0.95 * known
    weights *= 2
    assert_allclose(coxph(OUTCOME, data, weights=weights).bse, known)


def test_a_subject_counts_once():
    data = cohort()
    early = data[:100].assign(start=0.0, time=lambda d: d.time / 2, event=False)
    rows = (
        pd.concat([early, data.assign(start=early.time).fillna(0)]).rename_axis("who").reset_index()
    )
    weights = propensity_weights("a ~ x", rows, id="who")
    whole = coxph(OUTCOME, data, weights=propensity_weights("a ~ x", data))
    parts = coxph("Surv(start, time, event) ~ a", rows, weights=weights, id="who")
    assert_allclose(parts.conf_int(), whole.conf_int())
    with pytest.raises(HazregError, match="several values of time"):
        propensity_weights("a ~ time", rows, id="who")


@pytest.mark.live_r
def test_crosscheck_takes_the_weights_as_known():
    data = cohort()
    assert hazreg.crosscheck(coxph(OUTCOME, data, weights=propensity_weights("a ~ x", data))).ok


def test_lack_of_overlap():
    data = cohort().assign(never=lambda d: (d.a == 0) & (d.index < 60))
    with pytest.raises(HazregError, match="rule out some level of a"):
        propensity_weights("a ~ x + never", data)
    for estimand in ("ATT", "ATO"):
        assert propensity_weights("a ~ x + never", data, estimand=estimand)[data.never].max() < 1e-6
    with pytest.raises(HazregError, match="rule out"):
        propensity_weights("I(x > 0) ~ x2", data.assign(x2=data.x), estimand="ATO")
    data.loc[0, ["x", "a"]] = -14, 1
    with pytest.warns(HazregWarning, match="One subject holds"):
        propensity_weights("a ~ x", data)


@pytest.mark.parametrize(
    ("formula", "keywords", "message"),
    [
        ("Surv(time, event) ~ x", {}, "left-hand side is the treatment"),
        ("x ~ z", {}, "from 2 to 20 levels"),
        ("a ~ a + x", {}, "is the treatment"),
        ("a ~ x", {"estimand": "ATT"}, "Say which is treated"),
        ("a ~ x", {"estimand": "ATT", "treated": 7}, "one of the levels"),
        ("a ~ x", {"estimand": "ATO", "stabilize": True}, "need none"),
        ("a ~ x", {"weights": "z + 1", "weight_type": "frequency"}, "Repeat the rows"),
    ],
)
def test_refusals(formula, keywords, message):
    with pytest.raises(HazregError, match=message):
        propensity_weights(formula, cohort(levels=3), **keywords)


def test_the_alphabet_does_not_say_who_is_treated():
    data = cohort().assign(arm=lambda d: np.where(d["a"], "drug", "placebo"))
    with pytest.raises(HazregError, match="Say which is treated"):
        propensity_weights("arm ~ x", data, estimand="ATT")
    named = propensity_weights("arm ~ x", data, estimand="ATT", treated="drug")
    assert_allclose(named, propensity_weights("a ~ x", data, estimand="ATT"))


def test_weights_from_a_model_of_rows_are_refused_for_subjects():
    rows = hazreg.surv_split("Surv(time, event) ~ .", cohort(), [0.5, 1])
    weights = propensity_weights("a ~ x", rows)
    with pytest.raises(HazregError, match="same id to propensity_weights"):
        coxph("Surv(tstart, time, event) ~ a", rows, id="id", weights=weights)

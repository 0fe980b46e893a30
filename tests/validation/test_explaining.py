"""Importance, partial dependence and contributions, beside their definitions."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from simulated_follow_up import competing_follow_up, split_in_two

import hazreg
from hazreg import HazregError, explain, importance, partial_dependence

DATA = competing_follow_up(300, ties=False).assign(entry=0.0, subject=range(300))
RIGHT = "x + arm + share"
MODELS = {
    "coxph": lambda: hazreg.coxph(f"Surv(time, event) ~ {RIGHT}", DATA),
    "hare": lambda: hazreg.hare(f"Surv(time, event) ~ {RIGHT}", DATA),
    "rsf": lambda: hazreg.rsf(f"Surv(time, event) ~ {RIGHT}", DATA, ntree=30, seed=1, n_jobs=1),
    "causes": lambda: hazreg.survreg(f"Surv(time, factor(status)) ~ {RIGHT}", DATA),
}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return MODELS[request.param](), {"cause": 1} if request.param == "causes" else {}


def shapley(predict, patient, background, names):
    """By the definition: the mean gain over every order of the variables."""
    orders, values = list(itertools.permutations(names)), dict.fromkeys(names, 0.0)
    for order in orders:
        table = background
        for name in order:
            before, table = table, table.assign(**{name: patient[name]})
            values[name] += (np.mean(predict(table)) - np.mean(predict(before))) / len(orders)
    return pd.Series(values)


@pytest.mark.parametrize(
    ("right", "exact"),
    [
        ("ns(x, 3) + arm + offset(share)", True),
        ("x * arm + x:share", True),
        ("x * arm * share", False),
    ],
)
def test_contributions_are_shapley_values(right, exact):
    fit, background = hazreg.coxph(f"Surv(time, event) ~ {right}", DATA), DATA[:40]
    found = explain(fit, DATA[50:52], background=background, samples=4000, seed=1)
    expected = shapley(fit.risk, DATA.loc[51], background, ["x", "arm", "share"])
    assert found.exact == exact
    assert_allclose(
        found.contributions.loc[51, expected.index], expected, atol=1e-10 if exact else 5e-3
    )


@pytest.mark.parametrize(
    "keywords", [{"basis": ["x", "armb", "share", "x:share"]}, {"method": "smooth"}]
)
def test_the_contributions_to_hare_s_log_hazard_are_exact(keywords):
    fit, background = hazreg.hare(f"Surv(time, event) ~ {RIGHT}", DATA, **keywords), DATA[:40]

    def log_hazard(table):
        return np.log(fit.predict(table).hazard(fit.risk_times[1:])).mean(axis=1)

    found = explain(fit, DATA[50:52], background=background)
    expected = shapley(log_hazard, DATA.loc[51], background, ["x", "arm", "share"])
    assert found.exact
    assert_allclose(found.contributions.loc[51, expected.index], expected, atol=1e-10)


@pytest.mark.parametrize("horizon", [None, 1])
def test_contributions_add_up_and_are_seeded(model, horizon):
    (fit, cause), new = model, DATA[:4].assign(x=[2, -2, np.nan, 0])
    found, again = (explain(fit, new, horizon=horizon, samples=20, seed=1, **cause) for _ in "ab")
    assert_allclose(
        found.contributions.sum(axis=1, skipna=False) + found.baseline, found.prediction
    )
    assert found.contributions.equals(again.contributions)
    assert found.contributions.x[0] > 0 > found.contributions.x[1]
    if horizon:
        curves = fit.predict(new)
        risk = curves.incidence(1, 1) if cause else 1 - curves.survival(1)
        assert_allclose(found.prediction, risk[1])
    assert found.plot(0).get_yticklabels()[0].get_text() == "x = 2"
    with pytest.raises(HazregError, match="one patient"):
        found.plot()


def test_an_additive_contribution_is_the_centred_term_with_the_fit_s_weights():
    fit = hazreg.coxph("Surv(time, event) ~ x + site", DATA, weights="share")
    centred = DATA.x - np.average(DATA.x, weights=DATA.share)
    assert_allclose(explain(fit, DATA).contributions.x, fit.params["x"] * centred, atol=1e-12)


@pytest.mark.parametrize("keywords", [{}, {"horizon": 1}, {"metric": "auc", "horizon": 1}])
@pytest.mark.parametrize("new", [False, True])
def test_only_the_variable_that_matters_is_important(model, keywords, new):
    (fit, cause), test = model, competing_follow_up(300, seed=1, ties=False)
    table = importance(fit, test if new else None, repeats=2, seed=1, **keywords, **cause)
    assert table.index[0] == "x"
    assert table.lower["x"] > 0
    assert not new or (table.importance[1:] < table.importance["x"] / 4).all()
    assert "when shuffled" in table.plot().get_xlabel()


def test_shuffling_the_only_variable_leaves_a_concordance_of_one_half():
    fit = hazreg.coxph("Surv(entry, time, event) ~ x", DATA)
    table = importance(fit, DATA, id="subject", repeats=50, seed=1)
    whole = hazreg.metrics.concordance(DATA.time, DATA.event, DATA.x)
    assert table.importance["x"] == pytest.approx(whole.estimate - 0.5, abs=0.01)
    assert table.se["x"] == pytest.approx(whole.se, rel=0.15)
    assert_allclose(
        importance(fit, split_in_two(DATA, 0.5), id="subject", repeats=50, seed=1), table
    )


def test_interval_censored_times_are_judged_by_the_likelihood():
    d = DATA.assign(upper=(DATA.time + 0.2).where(DATA.event))
    fit = hazreg.survreg("Surv(time, upper, type='interval2') ~ x + share", d)
    table = importance(fit, seed=1)
    assert table.attrs["metric"] == "log_likelihood"
    assert table.lower["x"] > 0.1 > table.upper["share"]


def test_partial_dependence_is_the_mean_prediction(model):
    (fit, cause), new = model, DATA[:50]
    found = partial_dependence(fit, "arm", times=[0.5, 1], data=new, weights="share", **cause)
    curves = fit.predict(new.assign(arm="b"))
    each = curves.incidence(1, [0.5, 1]) if cause else curves.survival([0.5, 1])
    assert_allclose(found.loc["b"], np.average(each, axis=0, weights=new.share))
    assert ("incidence" if cause else "survival") in found.plot().get_ylabel()
    risks = partial_dependence(fit, "x", [1.0], **cause).risk
    assert_allclose(risks, fit.risk(DATA.assign(x=1.0), **cause).mean())


@pytest.mark.parametrize("name", ["survreg", "flexsurvspline", "coxnet"])
def test_any_additive_score_is_explained_exactly(name):
    keywords = {"seed": 1, "alpha": 0.0} if name == "coxnet" else {}
    fit = getattr(hazreg, name)("Surv(time, event) ~ x + share + site", DATA, **keywords)
    slope = -fit.params["x"] if name == "survreg" else fit.params["x"]
    assert_allclose(explain(fit, DATA).contributions.x, slope * (DATA.x - DATA.x.mean()))

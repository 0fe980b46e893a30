"""A fit to one transition reads, of any table, the rows that are at risk of it.

The expected values are those of an ordinary model of rows that the simulation itself picks out.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from state_tables import competing, illness_death

import hazreg
from hazreg import HazregError
from hazreg.formula.at_risk import TRANSITION

FORMULA = "Surv(entry, time, factor(status, 0:2, c('none', 'ill', 'dead'))) ~ x + z"
PLAIN = "Surv(entry, time, status == 2) ~ x + z"
MODELS = {
    "coxph": {},
    "coxnet": {"lambdas": [0.01]},
    "hare": {},
    "survreg": {},
    "flexsurvreg": {"dist": "weibull"},
    "flexsurvspline": {"k": 1},
}


def stays(seed):
    """Shuffled, so that neither a row's position nor its label tells its state."""
    table = illness_death(200, seed)
    table["state"] = np.where(table.index < 200, "well", "ill")
    table["entry"] = table.entry.where(table.state == "ill", 0.0)
    return table.sample(frac=1, random_state=seed)


TRAIN, TEST = stays(0), stays(5)


def among(table, state="ill"):
    return table[table.state == state]


def of_ill(model="coxph", data=TRAIN, **keywords):
    return getattr(hazreg, model)(FORMULA, data, **{"id": "id"} | keywords)["ill -> dead"]


def assert_same(found, expected):
    found, expected = (pd.DataFrame(each).select_dtypes("number") for each in (found, expected))
    assert found.size
    assert found.index.equals(expected.index)
    assert_allclose(found, expected, rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("model", MODELS)
def test_every_model_scores_and_refits_the_rows_at_risk(model, tmp_path):
    fit = of_ill(model, **MODELS[model])
    plain = getattr(hazreg, model)(PLAIN, among(TRAIN), id="id", **MODELS[model])
    fit.save(tmp_path / "fit")
    expected = hazreg.evaluate(plain, among(TEST))
    for own in (fit, hazreg.load(tmp_path / "fit")):
        found = hazreg.evaluate(own, TEST)
        assert (found.attrs["nobs"], found.attrs["n_dropped"]) == (len(among(TEST)), 0)
        assert_same(found, expected)
    assert_same(hazreg.evaluate(fit, TRAIN), hazreg.evaluate(fit))
    again = own.refit(TEST)
    assert_same(again.risk(), plain.refit(among(TEST)).risk())
    assert hazreg.evaluate(again, TRAIN).attrs["nobs"] == len(among(TRAIN))


ANALYSES = {
    "calibrate": lambda fit, data: hazreg.calibrate(fit, data, 8).groups,
    "decision_curve": lambda fit, data: hazreg.decision_curve([fit], data, 8).table,
    "compare": lambda fit, data: (
        hazreg.compare([fit, fit.refit(formula=f"{fit.design.response} ~ x")], data).scores
    ),
    "cross_validate": lambda fit, data: hazreg.cross_validate(fit, data, folds=3, seed=1),
    "standardize": lambda fit, data: hazreg.standardize(fit, data, "z", 8, resamples=0).survival,
    "importance": lambda fit, data: hazreg.importance(fit, data, repeats=2, seed=1),
    "dependence": lambda fit, data: hazreg.partial_dependence(fit, "z", times=8, data=data),
    "weights": lambda fit, data: hazreg.evaluate(fit, data, weights=data.w, cluster="family"),
}


@pytest.mark.filterwarnings("ignore::hazreg.HazregWarning")
@pytest.mark.parametrize("state", ["ill", "well"])
@pytest.mark.parametrize("name", ANALYSES)
def test_analyses_equal_those_of_an_ordinary_fit(name, state):
    whole = hazreg.coxph(FORMULA, TRAIN, id="id")
    fit = whole["ill -> dead" if state == "ill" else "(s0) -> dead"]
    plain = hazreg.coxph(PLAIN, among(TRAIN, state), id="id", robust=True)
    assert_same(ANALYSES[name](fit, TEST), ANALYSES[name](plain, among(TEST, state)))


def test_residuals_are_those_of_the_rows_at_risk():
    plain = hazreg.hare(PLAIN, among(TRAIN), id="id")
    assert_same(of_ill("hare").residuals(newdata=TEST), plain.residuals(newdata=among(TEST)))


def test_an_incomplete_row_still_tells_where_its_subject_went():
    lacking = TEST.assign(x=TEST.x.where(TEST.state == "ill"))
    lacking.loc[among(TEST).index[:3], "z"] = np.nan
    found = hazreg.evaluate(of_ill(), lacking)
    assert (found.attrs["nobs"], found.attrs["n_dropped"]) == (len(among(TEST)) - 3, 3)
    for keywords in ({}, {"istate": "state"}):
        fit = of_ill(data=lacking.assign(x=TEST.x.mask(TEST.index == 0)), **keywords)
        assert (fit.nobs, fit.n_dropped) == (len(among(TEST)) - 3, 3)
        assert fit.risk().isna().equals(among(lacking).z.isna())


def test_states_come_from_istate_or_from_the_id_that_is_passed():
    expected = hazreg.evaluate(hazreg.coxph(PLAIN, among(TRAIN), id="id"), among(TEST))
    stated, by_array = of_ill(istate="state"), of_ill(id=TRAIN.id)
    for table in (TEST, among(TEST)):
        assert_same(hazreg.evaluate(stated, table), expected)
        assert stated.refit(table).nobs == len(among(TEST))
    assert_same(hazreg.evaluate(by_array, TEST, id=TEST.id), expected)


def test_a_refit_keeps_the_subset_and_the_competing_events():
    assert of_ill(subset="site == 1").refit(TEST).nobs == among(TEST).site.sum()
    table = competing(100, 3)
    again = hazreg.coxph("Surv(time, factor(status)) ~ x", competing())[2].refit(table)
    assert again.rows().competing.tolist() == (table.status == 1).tolist()


def test_unknown_states_are_refused():
    fit = of_ill()
    learnt = {text: each for text, each in fit.design.learnt.items() if text != TRANSITION}
    unmarked = replace(fit.design, learnt=learnt, arguments={"id": "id", "subset": None})
    for model, table, cure in (
        (fit, among(TEST), "subject's earlier rows, so pass those too"),
        (fit, TEST.drop(columns="id"), "Pass id="),
        (of_ill(istate="state"), TEST.drop(columns="state"), "istate, state. Add that column"),
        (of_ill(istate=TRAIN.state), TEST, "istate= naming a column"),
        (replace(fit, design=unmarked), TEST, "Fit the multi-state model again"),
    ):
        with pytest.raises(HazregError, match=cure):
            hazreg.evaluate(model, table)
    with pytest.raises(HazregError, match="No row of the data is at risk of 'ill -> dead'"):
        fit.refit(among(TEST))
    with pytest.raises(HazregError, match="refit the whole multi-state model"):
        fit.refit(TEST, formula=PLAIN)
    with pytest.raises(HazregError, match="Compare fits to the same transition"):
        hazreg.compare([fit, hazreg.coxph(PLAIN, TRAIN, id="id")], TEST)


@pytest.mark.parametrize("lacking", ["x", "status"])
def test_incomplete_rows_of_another_state_do_not_count(lacking):
    ill = (TRAIN.state == "ill").to_numpy()
    gone = ~ill & ((TRAIN.id % 2 == 0).to_numpy() | (lacking == "x"))
    data = TRAIN.assign(**{lacking: TRAIN[lacking].mask(gone)})
    data["z"] = data.z.mask(np.cumsum(ill) * ill == 1)
    plain = hazreg.coxph(PLAIN, among(data), id="id", ties="breslow")
    whole = hazreg.coxph(FORMULA, data, id="id", istate="state")
    for fit in (whole["ill -> dead"], whole.refit(cluster="id")["ill -> dead"]):
        assert (fit.nobs, fit.n_dropped) == (ill.sum() - 1, 1)
        assert_allclose(fit.params, plain.params, rtol=1e-6)
    assert hazreg.evaluate(of_ill(istate="state"), data).attrs["n_dropped"] == 1

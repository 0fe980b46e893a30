"""What every model of competing risks promises. A new one is held to it once it is exported."""

import functools
import pickle

import numpy as np
import pandas as pd
import pytest
from every_model import MODELS, STATE_MODELS, fit_model, keywords_of
from numpy.testing import assert_allclose, assert_array_equal
from simulated_follow_up import follow_up, repeated, split
from state_tables import illness_death

import hazreg

TIMES = [1.0, 0.0, 0.25, 2.5]
LEFT = "Surv(time, factor(why * event, 0:2, c('none', 'a', 'b')))"
DATA = follow_up(300, seed=6).assign(why=lambda d: 1 + d.family % 2, subject=np.arange(300))
NEW = DATA[["x", "arm"]][:5]
WHOLE = [name for name in STATE_MODELS if name != "finegray"]
"""Those that model every state."""


@functools.cache
def fitted(name):
    return fit_model(name, DATA, left=LEFT)


def incidence(fit, data=NEW):
    return fit.predict(data).incidence("a", TIMES)


@pytest.mark.parametrize("name", WHOLE)
def test_probabilities_sum_to_one(name):
    curves, grid = fitted(name).predict(DATA), np.linspace(0, DATA.time.max(), 30)
    probabilities = np.array([curves.probability(state, grid) for state in curves.states])
    assert probabilities.min() >= 0
    assert_allclose(probabilities.sum(axis=0), 1, atol=1e-9)
    assert (np.diff(probabilities[1:]) > -1e-12).all()
    assert_allclose(curves.event_free().survival(grid), probabilities[0], atol=1e-9)
    assert_allclose(sum(curves.time_in_state(state, [2]) for state in curves.states), 2, atol=1e-7)


@pytest.mark.parametrize("name", STATE_MODELS)
def test_rows_are_labelled_and_independent_of_each_other(name):
    fit, new = fitted(name), NEW.set_axis(list("vwxyz")).assign(x=[0.1, np.nan, 1, -1, 0])
    found = incidence(fit, new)
    assert found.index.equals(new.index)
    assert found.isna().all(axis=1).tolist() == [False, True, False, False, False]
    assert_allclose(incidence(fit, new[2:3]), found[2:3], atol=1e-12)
    assert_allclose(fit.predict(new).incidence("a", [0.25]).iloc[:, 0], found[0.25], atol=1e-12)


@pytest.mark.parametrize("name", STATE_MODELS)
def test_it_is_saved_pickled_and_refitted(name, tmp_path):
    fit = fitted(name)
    fit.save(tmp_path / "fit")
    loaded = hazreg.load(tmp_path / "fit")
    for again in (loaded, pickle.loads(pickle.dumps(fit)), fit.refit(), loaded.refit(DATA)):
        assert_array_equal(incidence(again), incidence(fit))
    assert str(loaded.summary()) == str(fit.summary())
    assert "none" in str(fit.summary())


@pytest.mark.parametrize("name", STATE_MODELS)
def test_weights_and_split_follow_up(name):
    data, left = DATA[DATA["count"] > 0], LEFT.replace("(time", "(entry, time")

    def found(table, **keywords):
        right = "arm" if name == "survfit" else None  # Smaller groups empty before all enter.
        return incidence(fit_model(name, table, right, left, id="subject", **keywords))

    counted = {"weights": "count", "weight_type": "frequency"}
    tolerance = {"atol": 1e-4 if "epochs" in keywords_of(name) else 1e-6}
    assert_allclose(found(data, **counted), found(repeated(data)), **tolerance)
    assert_allclose(found(split(data), **counted), found(data, **counted), **tolerance)
    assert_allclose(found(data, weights="share * 1000"), found(data, weights="share"), **tolerance)


@pytest.mark.parametrize("name", [name for name in STATE_MODELS if name in MODELS])
def test_a_single_cause_changes_nothing(name):
    keywords = {"ties": "efron"} if "ties" in keywords_of(name) else {}
    plain = fit_model(name, DATA, **keywords).predict(NEW).survival(TIMES)
    states = fit_model(name, DATA, left="Surv(time, factor(event))", **keywords).predict(NEW)
    pd.testing.assert_frame_equal(1 - states.incidence("TRUE", TIMES), plain, atol=1e-6)


@pytest.mark.parametrize("name", STATE_MODELS)
def test_it_is_scored_by_cause(name):
    scores = hazreg.evaluate(fitted(name), DATA, times=[1], cause="a")["estimate"]
    assert 0 < scores["brier"] < 0.3
    assert 0.4 < scores["concordance"] < 1


@pytest.mark.parametrize("name", STATE_MODELS)
def test_analyses_read_the_incidence_of_their_cause(name):
    fit = fitted(name)
    risks = [incidence(fit, data)[1.0].mean() for data in (DATA, DATA.assign(x=0.5))]
    calibration = hazreg.calibrate(fit, DATA, 1, cause="a", resamples=0)
    averaged = hazreg.partial_dependence(fit, "x", [0.5], times=[1], cause="a", data=DATA)
    assert_allclose([calibration.table["estimate"]["expected"], averaged.iloc[0, 0]], risks, 1e-5)


@pytest.mark.parametrize("name", sorted(set(MODELS) - set(STATE_MODELS)))
def test_the_other_models_say_that_they_cannot(name):
    with pytest.raises(hazreg.HazregError, match="competing risks"):
        fit_model(name, DATA, left=LEFT)


@pytest.mark.parametrize("name", [name for name in STATE_MODELS if "istate" in keywords_of(name)])
def test_those_who_enter_late_do_not_change_the_starting_state(name):
    rows = illness_death(400)
    # Nobody is ill at time 0, but these subjects are first seen after they fell ill.
    later = rows.index >= 400
    rows = rows.assign(id=np.where(later & (rows.id % 2), -rows.id, rows.id))
    left = "Surv(entry, time, factor(status, 0:2))"
    keywords = {"id": "id", "istate": np.where(later, "1", "well")}
    curves = fit_model(name, rows, "z", left, **keywords).predict({"z": [0]})
    assert curves.probability("well", [0]).iloc[0, 0] == 1
    assert curves.event_free().survival([0]).iloc[0, 0] == 1


@pytest.mark.parametrize("column", ["status", "time", "entry"])
def test_a_state_is_not_guessed_after_a_missing_move(column):
    rows = illness_death().astype({"status": float})
    formula, ill = "Surv(entry, time, factor(status)) ~ 1", rows.id.iloc[-1]
    earlier, last = (rows.assign(**{column: rows[column].drop(k)}) for k in (ill, len(rows) - 1))
    with pytest.raises(hazreg.HazregError, match=f"id {ill} has a missing time or status"):
        hazreg.survfit(formula, earlier, id="id")
    stated = hazreg.survfit(formula, earlier, id="id", istate=1 * (rows.index >= 150))
    assert stated.nobs == hazreg.survfit(formula, last, id="id").nobs == len(rows) - 1


def test_a_refit_does_not_take_a_cause_for_censoring():
    fit = hazreg.coxph("Surv(time, factor(why * event)) ~ x", DATA)
    with pytest.raises(hazreg.HazregError, match="'0' means censored"):
        fit.refit(DATA[DATA.event == 1])


def test_a_warning_names_its_transition():
    with pytest.warns(hazreg.HazregWarning, match="In the model of 'b'.*infinity"):
        hazreg.coxph(f"{LEFT} ~ I(x > 0)", DATA[(DATA.why == 1) | (DATA.x > 0)])


@pytest.mark.parametrize("cause", [1, 2])
def test_competing_risks_are_scored_up_to_the_first_event(cause):
    whole = illness_death().assign(entry=lambda d: d.entry.where(d.index >= 150, 0))
    fit = hazreg.coxph("Surv(entry, time, factor(status)) ~ x + z", whole[:150], id="id")
    found, first = (hazreg.evaluate(fit, d, cause=cause, times=[3]) for d in (whole, whole[:150]))
    assert_allclose(found[["estimate", "se"]][:5], first[["estimate", "se"]][:5])


@pytest.mark.parametrize(
    ("status", "message"),
    [
        ("factor(why, c('none', 'cancer', 'othr'))", "'other', which are not among the levels"),
        ("C(why)", "which means censored"),
        ("ordered(why)", "which means censored"),
        ("factor(why, ordered=TRUE)", "which means censored"),
    ],
)
def test_no_cause_is_dropped_or_taken_for_censoring(status, message):
    data = DATA.assign(why=np.array(["none", "cancer", "other"])[DATA.why * DATA.event])
    with pytest.raises(hazreg.HazregError, match=message):
        hazreg.survfit(f"Surv(time, {status}) ~ 1", data)

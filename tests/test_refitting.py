import numpy as np
import pytest
from every_model import MODELS, fit_model
from numpy.testing import assert_array_equal
from simulated_follow_up import follow_up

import hazreg
from hazreg import HazregError
from hazreg.data.units import Draw

HEART = hazreg.datasets.load("heart")
FORMULA = "Surv(start, stop, event) ~ age"


def bootstrap_refit(fit, seed=0):
    frame, rng = fit.model_frame(), np.random.default_rng(seed)
    return fit.specification.for_resample(rng).fit(frame.take(frame.rows.units.bootstrap(rng)))


def test_a_cluster_drawn_twice_becomes_two():
    again = bootstrap_refit(hazreg.coxph(FORMULA + " + cluster(id)", HEART))
    assert again.rows().source["id"].nunique() < 80
    assert again.unit_counts.n_clusters == 103


def test_a_matched_pair_drawn_twice_becomes_two_strata():
    data = follow_up(200).assign(pair=np.arange(200) // 2)
    fit = hazreg.coxph("Surv(time, event) ~ x + strata(pair)", data, cluster="pair")
    again = bootstrap_refit(fit)
    assert_array_equal(np.bincount(again.rows().strata), np.full(100, 2))
    first = again.rows().source.iloc[:1]
    assert_array_equal(again.predict(first).survival([1]), again.predict().survival([1])[:1])


def test_a_resample_keeps_the_coding_of_the_status():
    frame = hazreg.survfit("Surv(t, e) ~ 1", {"t": [1, 2, 3], "e": [1, 1, 2]}).model_frame()
    censored = np.array([0, 1])
    assert not frame.take(Draw(censored, frame.rows.units.take(censored))).rows.y.event.any()


def test_an_id_is_matched_to_the_rows_that_were_used():
    fit = hazreg.coxph(FORMULA, HEART, subset="age > 0")
    expected = HEART.query("age > 0")["id"].factorize(sort=True)[0]
    for id in ("id", HEART["id"][::-1], HEART["id"].values, expected):
        assert_array_equal(fit.model_frame(id=id).rows.units.subject, expected)
    for id, message in [("who", r"id=data\['who'\]"), ([1, 2], "each of the 172 rows")]:
        with pytest.raises(HazregError, match=message):
            fit.model_frame(id=id)
    with pytest.raises(HazregError, match="no subject identifier"):
        bootstrap_refit(fit)


@pytest.mark.parametrize("kind", MODELS)
def test_a_refit_takes_the_subset_once(kind, tmp_path):
    data = follow_up(300)
    fit = fit_model(kind, data, subset="share > median(share)")
    assert fit.nobs == fit.refit().nobs == fit.refit().refit().nobs == 150
    fit.refit().save(tmp_path / "fit")
    assert hazreg.load(tmp_path / "fit").refit(data).nobs == 150
    assert fit.refit(data, subset=None).nobs == 300
    assert bootstrap_refit(fit).nobs == 150


def test_a_subset_that_cannot_be_taken_again_is_asked_for():
    data = follow_up(300)
    masked = fit_model("coxph", data, subset=data.x > 0)
    narrowed = fit_model("coxph", data, subset="x > 0").refit(subset="arm != 'a'")
    assert masked.refit().nobs == (data.x > 0).sum()
    assert narrowed.refit().nobs == ((data.x > 0) & (data.arm != "a")).sum()
    for fit in (masked, narrowed):
        with pytest.raises(HazregError, match="Pass subset= again"):
            fit.refit(data)


@pytest.mark.parametrize("lacking", [False, True])
def test_resamples_keep_what_was_learnt_from_rows_that_were_left_out(lacking):
    data = follow_up(300, ties=False)
    low = data.x < -0.5
    keywords = {} if lacking else {"subset": ~low}
    data["time"] = data.time.mask(low & lacking)
    fit = fit_model("coxph", data, "I(x > median(x))", **keywords)
    for each in (fit, fit.refit()):
        rows = bootstrap_refit(each).rows(data)
        assert_array_equal(rows.x[:, 0], data.x > data.x.median())


@pytest.mark.parametrize(
    ("formula", "keywords", "changes"),
    [
        (FORMULA + " + id", {"cluster": "surgery"}, {"formula": FORMULA + " + cluster(id)"}),
        (FORMULA + " + cluster(id)", {}, {"cluster": "surgery"}),
    ],
)
def test_a_refit_cannot_have_two_clusterings(formula, keywords, changes):
    with pytest.raises(HazregError, match="Give the clusters once"):
        hazreg.coxph(formula, HEART, **keywords).refit(**changes)


PBC = hazreg.datasets.load("pbc").assign(stage=lambda d: np.where(d.bili > 2, "late", "early"))


@pytest.mark.parametrize(
    ("before", "left", "changes"),
    [
        ({"istate": "stage"}, "time / 365, factor(status)", {}),
        ({"istate": "stage"}, "time, factor(status)", {"istate": None}),
        ({"istate": "stage"}, "time, factor(status > 0)", {"istate": "stage"}),
        ({}, "time, factor(status)", {"istate": "stage"}),
    ],
)
def test_a_refit_has_the_states_of_a_fresh_fit(before, left, changes):
    fit, formula = (
        hazreg.survfit("Surv(time, factor(status)) ~ 1", PBC, **before),
        f"Surv({left}) ~ 1",
    )
    states = fit.states
    fresh = hazreg.survfit(formula, PBC, **before | changes)
    assert fit.refit(formula=formula, **changes).transitions.equals(fresh.transitions)
    assert fit.refit().states == states


def test_a_refit_keeps_the_states_that_dropped_rows_gave():
    data = {
        "id": [1, 1, 2, 2, 3],
        "start": [0, 1, 0, 2, 0],
        "stop": [1, 4, 2, 5, 3],
        "to": [1, 2, 1, 2, 0],
        "x": [None, 1, 1, 1, 1],
    }
    fit = hazreg.survfit("Surv(start, stop, factor(to)) ~ x", data, id="id")
    again = fit.refit(formula="Surv(start / 7, stop / 7, factor(to)) ~ x")
    assert again.transitions.loc["1", "2"] == 2
    with pytest.raises(HazregError, match="depends on rows that the fit left out"):
        fit.refit(formula="Surv(start, stop, factor(2 * to)) ~ x")


def test_another_status_does_not_lose_istate():
    fit = hazreg.survfit("Surv(time, factor(status)) ~ 1", PBC, istate="stage")
    with pytest.raises(HazregError, match="depends on istate"):
        fit.refit(formula="Surv(time, factor(2 * status)) ~ 1")
    assert fit.refit(formula="Surv(time, status > 0) ~ 1").refit(PBC).n_events == 186


def test_a_refit_still_counts_the_incomplete_rows():
    data = follow_up(200).assign(centre=np.arange(200) % 40, w=np.linspace(0.5, 2, 200))
    data["x"] = data.x.mask(np.arange(200) < 30)
    fit = hazreg.coxph("Surv(time, event) ~ x", data)
    again = fit.refit(cluster="centre")
    assert (again.nobs, again.n_dropped) == (170, 30)
    assert again.refit(weights=data.w.to_numpy()).n_dropped == 30
    table = str(hazreg.hazard_ratio_table(fit, cluster="centre"))
    assert "30 incomplete rows left out" in " ".join(table.split())
    bent = fit.refit(formula="Surv(time, event) ~ x + I(x^2)")
    assert "30 incomplete" in str(hazreg.compare([fit, bent], folds=2, seed=0))

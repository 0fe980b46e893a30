import numpy as np
import pytest
from every_model import MODELS, fit_model
from numpy.testing import assert_array_equal
from simulated_follow_up import follow_up

import hazreg
from hazreg import HazregError
from hazreg.results.refitting import Refitter, subject_codes

HEART = hazreg.datasets.load("heart")
FORMULA = "Surv(start, stop, event) ~ age"


def test_a_subject_drawn_twice_becomes_two():
    refitter, rng = Refitter(hazreg.coxph(FORMULA, HEART, cluster="id")), np.random.default_rng(1)
    draw = refitter.bootstrap(rng).draw
    assert HEART["id"].iloc[draw.rows].nunique() < 80
    assert refitter.refit(draw, rng).n_clusters == 103


@pytest.mark.parametrize(("method", "share"), [("bootstrap", 1), ("half", 0.5)])
def test_whole_weights_are_drawn_as_that_many_subjects(method, share):
    data = {"t": [1, 2, 3, 4], "e": [1, 1, 1, 0], "w": [1000, 1000, 1000, 1000]}
    refitter = Refitter(hazreg.survfit("Surv(t, e) ~ 1", data, weights="w"))
    sample = getattr(refitter, method)(np.random.default_rng(1))
    assert np.ptp(sample.weights) > 0
    assert np.allclose(sample.weights, 1000 * share, rtol=0.15)


def test_an_id_is_matched_to_the_rows_that_were_used():
    rows = hazreg.coxph(FORMULA, HEART, subset="age > 0").rows()
    expected = HEART.query("age > 0")["id"].factorize(sort=True)[0]
    assert_array_equal(subject_codes(rows, HEART["id"][::-1]), expected)
    for id, message in [
        (None, "whose"),
        ("id", r"id=data\['id'\]"),
        (HEART["id"].values, "Series"),
    ]:
        with pytest.raises(HazregError, match=message):
            subject_codes(rows, id)


@pytest.mark.parametrize("kind", MODELS)
def test_a_refit_takes_the_subset_once(kind, tmp_path):
    data = follow_up(300)
    fit = fit_model(kind, data, subset="share > median(share)")
    assert fit.nobs == fit.refit().nobs == fit.refit().refit().nobs == 150
    fit.refit().save(tmp_path / "fit")
    assert hazreg.load(tmp_path / "fit").refit(data).nobs == 150
    assert fit.refit(data, subset=None).nobs == 300
    refitter, rng = Refitter(fit), np.random.default_rng(0)
    assert refitter.refit(refitter.bootstrap(rng).draw, rng).nobs == 150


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
    fit, rng = fit_model("coxph", data, "I(x > median(x))", **keywords), np.random.default_rng(0)
    for refitter in (Refitter(fit), Refitter(fit.refit())):
        rows = refitter.refit(refitter.bootstrap(rng).draw, rng).rows(data)
        assert_array_equal(rows.x[:, 0], data.x > data.x.median())

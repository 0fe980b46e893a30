"""Every model warns, once, of covariates and times far outside what it was fitted to."""

import pytest
from every_model import KINDS, fit_model
from simulated_follow_up import follow_up

import hazreg
from hazreg import HazregWarning

DATA = follow_up(200, ties=False)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "survfit"])
def test_a_far_covariate(kind, tmp_path):
    fit_model(kind, DATA, "arm + x + log(share)").save(tmp_path / "fit")
    fit = hazreg.load(tmp_path / "fit")
    fit.predict({"arm": "a", "x": DATA.x.max() + 1, "share": 4}).survival([1])
    with pytest.warns(HazregWarning) as caught:
        fit.predict({"arm": "a", "x": [0, -55], "share": 300}).survival([1])
    (message,) = (str(each.message) for each in caught)
    assert f"x is -55, but ran from {DATA.x.min():g} to {DATA.x.max():g}" in message
    assert "share is 300" in message
    assert caught[0].filename == __file__


@pytest.mark.parametrize("kind", KINDS)
def test_a_far_time(kind):
    curves, last = fit_model(kind, DATA).predict(DATA.head(2)), DATA.time.max()
    curves.survival([1.2 * last])
    for ask in (curves.survival, curves[0].rmst, curves.given(0.1).cumhaz):
        with pytest.warns(HazregWarning, match=f"time {3 * last:g} .* from 0 to {last:g}"):
            ask([1, 3 * last])

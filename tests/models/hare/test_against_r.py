import numpy as np
import pytest
from hare_cases import GBSG, VETERAN
from numpy.testing import assert_allclose

from hazreg import datasets, from_polspline, hare

CASES = {
    "veteran": {},
    "prophaz": {"prophaz": True},
    "additive": {"additive": True},
    "linear": {"linear": "karno"},
    "penalty": {"penalty": 8},
    "maxdim": {"maxdim": 6},
    "include": {"include": [("time", "karno")]},
    "exclude": {"exclude": "karno:time"},
    "gbsg": {},
}


def case(name):
    return (GBSG, datasets.load("gbsg")) if name == "gbsg" else (VETERAN, datasets.load("veteran"))


@pytest.mark.parametrize("name", CASES)
def test_the_search_chooses_polsplines_model(name, r_answers):
    theirs = from_polspline(r_answers("hare")[name]["fields"], *case(name))
    ours = hare(*case(name), preset="paper", **CASES[name])
    assert set(ours.names) == set(theirs.names)
    assert theirs.llf - 1e-9 <= ours.llf <= theirs.llf + 1e-3
    # polspline stops once a step gains under 0.01, so its estimates are only this close.
    assert_allclose((ours.params - theirs.params) / theirs.bse, 0, atol=0.02)
    assert_allclose(ours.bse[list(theirs.names)], theirs.bse, rtol=0.02)


@pytest.mark.parametrize("name", ["veteran", "gbsg", "prophaz"])
def test_predictions_from_polsplines_coefficients_equal_its_own(name, r_answers):
    answer = r_answers("hare")[name]
    formula, data = case(name)
    curves = from_polspline(answer["fields"], formula, data).predict(data.iloc[answer["rows"]])
    assert_allclose(curves.hazard(answer["times"]), answer["hazard"], rtol=1e-8)
    assert_allclose(curves.density(answer["times"]), answer["density"], rtol=1e-8)
    assert_allclose(1 - curves.survival(answer["times"]), answer["distribution"], rtol=1e-8)
    assert_allclose(curves.quantile([0.1, 0.5, 0.9]), answer["quantiles"], rtol=1e-8)


@pytest.mark.parametrize("degree", [1, 3])
def test_given_terms_agree_with_a_poisson_regression_on_split_time(degree, r_answers):
    answer = r_answers("hare")[f"poisson_{degree}"]
    basis = ["karno", "age", "h(age-60)", "h(100-t)", "h(100-t):karno"]
    data = datasets.load("veteran")
    fit = hare("Surv(time, status) ~ karno + age", data, basis=basis, degree=degree)
    # The midpoint rule on quarter days is the limit here.
    assert_allclose((fit.params - np.array(answer["coef"])) / fit.bse, 0, atol=1e-4)
    assert_allclose(fit.bse, answer["se"], rtol=1e-4)

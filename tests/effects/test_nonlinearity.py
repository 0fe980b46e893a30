"""The dose-response curve's test that the log hazard ratio is a straight line."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hazreg

GBSG = hazreg.datasets.load("gbsg")


def pvalue(right, variable="age", model=hazreg.coxph, **keywords):
    fit = model(f"Surv(time, event) ~ {right}", GBSG, **keywords)
    return hazreg.effect_curve(fit, variable, [40, 50]).attrs["p_nonlinear"]


@pytest.mark.parametrize("model", [hazreg.coxph, hazreg.flexsurvspline])
def test_it_is_walds_test_of_the_higher_powers_in_any_basis(model):
    powers = model("Surv(time, event) ~ age + I(age^2 / 100) + I(age^3 / 1e4) + nodes", GBSG)
    tested = [name.startswith("I(") for name in powers.names]
    expected = powers.wald_test(np.eye(len(tested))[tested]).pvalue
    assert_allclose(pvalue("poly(age, 3) + nodes", model=model), expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("right", "reason"), [("age", "assumes a straight line"), ("log(age)", "is not a case")]
)
def test_there_is_none_unless_the_line_is_a_special_case(right, reason):
    curve = hazreg.effect_curve(hazreg.coxph(f"Surv(time, event) ~ {right}", GBSG), "age")
    assert np.isnan(curve.attrs["p_nonlinear"])
    assert reason in curve.attrs["notes"][-1]


@pytest.mark.parametrize("other", ["pspline(pgr)", "frailty(nodes)"])
def test_a_penalty_on_another_term_leaves_walds_test(other):
    right = f"age + I(age^2) + {other}"
    expected = hazreg.coxph(f"Surv(time, event) ~ {right}", GBSG).pvalues.iloc[1]
    assert_allclose(pvalue(right), expected, rtol=1e-4)


def test_smooth_hare_gives_its_own():
    assert pvalue("age + nodes", "nodes", hazreg.hare, method="smooth") < 1e-3

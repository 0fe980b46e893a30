"""Tests with finite degrees of freedom, against statsmodels, and tests between nested models."""

import re
from dataclasses import dataclass, fields

import numpy as np
import pytest
import statsmodels.api as sm

import hazreg


def test_finite_degrees_of_freedom_give_t_and_f_tests():
    rng = np.random.default_rng(0)
    ols = sm.OLS(rng.normal(size=9), rng.normal(size=(9, 2))).fit()
    cox = hazreg.coxph("Surv(time, status) ~ karno + age", hazreg.datasets.load("veteran"))

    @dataclass(frozen=True, eq=False, repr=False, kw_only=True)
    class Pooled(type(cox)):
        inference_df = property(lambda _: np.full(2, 7.0))

    own = {field.name: getattr(cox, field.name) for field in fields(cox) if field.init}
    fit = Pooled(**own | {"coefficients": ols.params, "covariance": ols.cov_params()})
    assert (fit.use_t, cox.use_t) == (True, False)
    assert fit.pvalues.name == "P>|t|"
    assert fit.pvalues.to_numpy() == pytest.approx(ols.pvalues)
    assert fit.conf_int(0.1).to_numpy() == pytest.approx(ols.conf_int(0.1))
    ours, theirs = fit.t_test([[1, -1]]), ols.t_test([[1, -1]])
    assert ours.pvalue == pytest.approx(theirs.pvalue)
    assert ours.conf_int() == pytest.approx(theirs.conf_int())
    assert fit.wald_test(np.eye(2)).pvalue == pytest.approx(ols.f_test(np.eye(2)).pvalue)


LUNG = hazreg.datasets.load("lung").dropna(subset="inst")


def fit_lung(right, model=hazreg.coxph, data=LUNG, **keywords):
    return model(f"Surv(time, status) ~ {right}", data, **keywords)


SURVREG, SPLINE = {"model": hazreg.survreg}, {"model": hazreg.flexsurvspline, "k": 1}


@pytest.mark.parametrize(
    ("small", "of_small", "large", "of_large", "lacking"),
    [
        ("tt(age)", {"tt": "x * t"}, "age + sex", {}, "tt(age)"),
        ("age", {}, "tt(age) + sex", {"tt": "x * t"}, "age"),
        ("tt(age)", {"tt": "x * log(t)"}, "tt(age) + sex", {"tt": "x * t"}, "tt(age)"),
        ("age", {}, "age + sex", {"data": LUNG.assign(age=np.log(LUNG.age))}, "age"),
        ("frailty(inst)", {}, "ns(age, 3) + sex", {}, "frailty(inst)"),
        ("age", SURVREG, "age + sex + I(age^2) - 1", SURVREG, "(Intercept)"),
        ("I(age - 60) - 1", SURVREG, "age + sex - 1", SURVREG, "I(age - 60)"),
        ("sex", SPLINE | {"tvc": "sex"}, "sex + ns(age, 3)", SPLINE, "gamma1(sex)"),
    ],
)
def test_anova_refuses_models_that_are_not_nested(small, of_small, large, of_large, lacking):
    with pytest.raises(hazreg.HazregError, match=re.escape(f"not nested: '{lacking}'")):
        fit_lung(small, **of_small).anova(fit_lung(large, **of_large))


@pytest.mark.parametrize(
    ("small", "of_small", "large", "of_large"),
    [
        ("age", {}, "age + tt(age)", {"tt": "x * t"}),
        ("tt(age)", {"tt": "x*t"}, "sex + tt(age)", {"tt": "x * t"}),
        ("age", {}, "age + sex", {"data": LUNG[::-1]}),
        ("age", {}, "ns(age, 2)", {}),
        ("age", SURVREG, "age + factor(sex) - 1", SURVREG),
        ("(1 | inst)", {}, "ns(age, 3) + sex + frailty.gaussian(inst)", {}),
    ],
)
def test_anova_compares_nested_models_however_they_are_written(small, of_small, large, of_large):
    small, large = fit_lung(small, **of_small), fit_lung(large, **of_large)
    assert small.anova(large)["chi2"].iloc[1] == pytest.approx(2 * (large.llf - small.llf))

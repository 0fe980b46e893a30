"""Tests and intervals with finite degrees of freedom, against least squares in statsmodels."""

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

"""No survival curve of a Royston-Parmar model rises."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

from hazreg import HazregWarning, flexsurvspline

CURRENT_STATUS = "Surv(low, high, type='interval2') ~ x"
TIMES = np.exp(np.linspace(-8, 1, 2000))


def cohort(n, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    time, visit = rng.weibull(1.5, n) * np.exp(-x / 3), rng.uniform(0.05, 2.5, n)
    event, end = time < visit, np.minimum(time, visit)
    data = pd.DataFrame({"x": x, "visit": visit, "event": event, "time": end})
    entry = end * rng.random(n) / 2
    return data.assign(low=data.visit.mask(event), high=data.visit.where(event), entry=entry)


def constrained(*arguments, **keywords):
    with pytest.warns(HazregWarning, match="constrained"):
        return flexsurvspline(*arguments, **keywords)


@pytest.mark.parametrize("seed", range(2))
def test_current_status_fits_are_the_constrained_maximum(seed):
    data = cohort(200, seed)
    fit = constrained(CURRENT_STATUS, data, k=5)
    first, *inner, last = fit.knots

    def basis(u):
        def cube(knot):
            return np.maximum(u - knot, 0) ** 3

        shares = [(last - knot) / (last - first) for knot in inner]
        bends = [
            cube(knot) - share * cube(first) - (1 - share) * cube(last)
            for knot, share in zip(inner, shares, strict=True)
        ]
        return np.column_stack([np.ones(len(u)), u, *bends])

    columns, back = np.linalg.qr(np.column_stack([basis(np.log(data.visit)), data.x]))
    grid = np.linspace(first, last, 600)
    rises = np.diff(basis(grid), axis=0) @ np.linalg.inv(back)[:-1] / (grid[1] - grid[0])

    def deviance(b):
        cumhaz = np.exp(columns @ b)
        return -np.where(data.event, np.log(-np.expm1(-cumhaz)), -cumhaz).sum()

    monotone = optimize.LinearConstraint(rises, 0)
    best = optimize.minimize(deviance, back[:, 1], constraints=monotone, tol=1e-10)
    assert fit.converged
    assert_allclose(fit.llf, -best.fun, atol=5e-3)
    assert_allclose(fit.params["x"], np.linalg.solve(back, best.x)[-1], atol=2e-3)
    assert np.diff(fit.predict(data[:5]).survival(TIMES)).max() <= 0


@pytest.mark.filterwarnings("ignore:The spline was constrained")
@pytest.mark.parametrize("seed", range(6))
def test_late_entry_and_changing_effects_have_a_finite_maximum(seed):
    """A negative hazard between entry and exit would raise the likelihood without bound."""
    data = cohort(150, seed)
    fit = flexsurvspline("Surv(entry, time, event) ~ x", data, k=4, tvc="x", id=False)
    assert fit.converged
    assert fit.llf < 0
    assert np.diff(fit.predict(data).survival(TIMES)).max() <= 1e-12


@pytest.mark.filterwarnings("ignore:x is")
def test_curves_do_not_rise_beyond_the_fitted_covariates():
    fit = flexsurvspline("Surv(time, event) ~ x", cohort(500, 0), k=1, tvc="x", tvc_df=1)
    with pytest.warns(HazregWarning, match="1 of the rows"):
        curves = fit.predict(pd.DataFrame({"x": [-300.0, 0.0, 300.0]}))
    assert np.diff(curves.survival(TIMES)).max() <= 1e-12


@pytest.mark.filterwarnings("ignore::hazreg.HazregWarning", "error::RuntimeWarning")
def test_a_step_at_which_the_information_overflows_is_shortened():
    rng = np.random.default_rng(4)
    x, arm = rng.normal(size=60), rng.integers(0, 2, 60)
    time, visit = rng.weibull(1.5, 60) * np.exp(-(x + arm) / 3), rng.uniform(0.05, 2.5, 60)
    data = pd.DataFrame({"x": x, "arm": arm, "low": visit, "high": visit})
    data = data.assign(low=data.low.mask(time < visit), high=data.high.where(time < visit))
    fit = flexsurvspline(CURRENT_STATUS + " + arm", data, k=3, tvc=["x", "arm"])
    assert fit.llf > fit.llnull
    assert np.diff(fit.predict(data).survival(TIMES)).max() <= 1e-12


def test_the_warning_tells_of_events_at_time_zero_and_of_none_ever():
    """The share with the event is 20% at the early visits, and 70% at the late ones."""
    visit = np.repeat(np.exp(np.linspace(-2, 2, 9)), 100)
    share = np.repeat([25, 20, 15, 20, 45, 70, 75, 70, 65], 100)
    event = np.tile(np.arange(100), 9) < share
    data = pd.DataFrame({"low": visit, "high": visit})
    data = data.assign(low=data.low.mask(event), high=data.high.where(event))
    said = r"drops by (19|20)% at time 0.* stays at (29|30)% after"
    with pytest.warns(HazregWarning, match=said):
        fit = flexsurvspline(
            "Surv(low, high, type='interval2') ~ 1", data, knots=[-1, -0.5, 0.5, 1], bknots=[-2, 2]
        )
    assert np.isinf(fit.predict(data[:1]).mean()).all()


@pytest.mark.filterwarnings("ignore:The spline was constrained")
def test_bands_cover_an_early_survival():
    """Limits on the log scale cover about 80% of the time."""
    truth, fits = np.exp(-(0.15**1.5)), range(150)
    bands = pd.concat(
        flexsurvspline(CURRENT_STATUS, cohort(300, seed), k=3).predict({"x": 0}).conf_int([0.15])
        for seed in fits
    )
    assert ((bands["lower"] < truth) & (truth < bands["upper"])).mean().item() > 0.9

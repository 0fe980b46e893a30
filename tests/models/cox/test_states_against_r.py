"""Multi-state Cox and Fine-Gray models beside survival, cmprsk and riskRegression, run live."""

import numpy as np
import pytest
from state_tables import competing, illness_death, mgus2, split

import hazreg
from hazreg.models.cox import finegray
from hazreg.rbridge.session import run_r

pytestmark = pytest.mark.live_r

UNITS = {
    "plain": {},
    "sampling": {"weights": "w"},
    "frequency": {"weights": "count", "weight_type": "frequency"},
    "clusters": {"weights": "w", "cluster": "family"},
}
RIGHT, DELAYED = "Surv(time, factor(status)) ~ x + z", "Surv(entry, time, factor(status)) ~ x + z"


@pytest.mark.parametrize("units", UNITS)
@pytest.mark.parametrize("strata", ["", " + strata(site)"])
@pytest.mark.parametrize("ties", [None, "breslow", "efron"])
@pytest.mark.parametrize(
    ("table", "formula"), [(competing, RIGHT), (competing, DELAYED), (illness_death, DELAYED)]
)
def test_cox_equals_survival(table, formula, ties, strata, units):
    data = table(ties=ties is not None)
    fit = hazreg.coxph(formula + strata, data, id="id", ties=ties, **UNITS[units])
    report = hazreg.crosscheck(fit)
    assert report.ok, report
    beside_csc = formula == RIGHT and units in ("plain", "frequency")
    assert ("riskRegression" in str(report)) == beside_csc


@pytest.mark.parametrize("units", UNITS)
@pytest.mark.parametrize("strata", ["", " + strata(site)", " + offset(w)"])
@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("formula", [RIGHT, DELAYED])
def test_fine_gray_equals_r(formula, ties, strata, units):
    fit = finegray(formula + strata, competing(ties=ties), cause=1, id="id", **UNITS[units])
    report = hazreg.crosscheck(fit)
    assert report.ok, report


@pytest.mark.parametrize("cause", [1, 2])
@pytest.mark.parametrize("name", ["mgus2", "pbc"])
def test_public_tables(name, cause):
    data = mgus2() if name == "mgus2" else hazreg.datasets.load("pbc")
    formula = "Surv(time, factor(status)) ~ age + sex"
    report = hazreg.crosscheck(finegray(formula, data, cause=cause))
    assert report.ok, report
    report = hazreg.crosscheck(hazreg.coxph(formula, data, robust=cause == 1))
    assert report.ok, report


@pytest.mark.parametrize("strata", ["", " + strata(site)"])
@pytest.mark.parametrize("pieces", [lambda table: table, split])
def test_entry_times_are_weighted_as_by_survivals_finegray(pieces, strata):
    data = pieces(competing(300))
    source = """function(entry, time, status, x, z, site, id) {
      data <- data.frame(entry, time, status = factor(status), x, z, site, id)
      long <- finegray(Surv(entry, time, status) ~ x + z + site + strata(site), data, id = id)
      coef(coxph(Surv(fgstart, fgstop, fgstatus) ~ x + z + strata(site), long, weights = fgwt,
                 ties = "breslow", control = coxph.control(eps = 1e-11)))
    }"""
    columns = {name: data[name].to_numpy() for name in ("entry", "time", "status", "x", "z", "id")}
    theirs = run_r(source, ["survival"], **columns, site=data.site.to_numpy() * bool(strata))
    ours = finegray(DELAYED + strata, data, cause=1, id="id").coefficients
    np.testing.assert_allclose(ours, theirs, rtol=1e-7)


def test_bands_approach_those_of_risk_regression():
    """CSC's product form differs from the matrix exponential by terms of order 1 / n."""
    data, times = competing(1000), np.array([2.0, 5.0])
    source = """function(time, status, x, z, times) {
      data <- data.frame(time, status, x, z)
      fit <- CSC(Hist(time, status) ~ x + z, data)
      at <- predict(fit, data[1:3, ], times = times, cause = 1, se = TRUE)
      list(estimate = at$absRisk, se = at$absRisk.se)
    }"""
    columns = {name: data[name].to_numpy() for name in ("time", "status", "x", "z")}
    theirs = run_r(source, ["survival", "prodlim", "riskRegression"], **columns, times=times)
    ours = hazreg.coxph(RIGHT, data).predict(data[:3]).conf_int(1, times)
    for part in ("estimate", "se"):
        np.testing.assert_allclose(ours[part], theirs[part], rtol=5e-3)

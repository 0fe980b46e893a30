"""survreg against R's survival, and the other families against flexsurv."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from simulated_follow_up import follow_up

import hazreg
from hazreg.models.parametric.flexsurv import DISTRIBUTIONS as FAMILIES
from hazreg.models.parametric.survreg_results import DISTRIBUTIONS
from hazreg.rbridge.session import run_r

pytestmark = pytest.mark.live_r

DATA = follow_up(300, seed=2, ties=False)
DATA["low"] = np.floor(DATA.time * 4) / 4
DATA["high"] = (DATA.low + 0.25).where(DATA.event)
DATA.loc[DATA.index % 3 == 0, ["low", "high"]] = np.c_[DATA.time, DATA.time.where(DATA.event)][::3]
DATA["low"] = DATA.low.where(DATA.event, DATA.time)
OUTCOMES = {
    "right": "Surv(time, event)",
    "left": "Surv(time, event, type='left')",
    "interval": "Surv(low, high, type='interval2')",
}
VARIANTS = {
    "plain": ("x + arm", {}),
    "strata": ("x + strata(site)", {}),
    "no intercept": ("x + arm - 1", {}),
    "offset": ("arm + offset(-x / 2)", {}),
    "null": ("1", {}),
    "counts": ("x + arm", {"weights": "count", "weight_type": "frequency"}),
    "sampling": ("x + arm", {"weights": "share"}),
    "clusters": ("x + arm + cluster(family)", {}),
    "fixed scale": ("x + arm", {"scale": 1.3}),
    "collinear": ("x + I(2 * x) + arm", {}),
}


def assert_agrees(fit):
    check = hazreg.crosscheck(fit)
    assert check.ok, check


@pytest.mark.parametrize("outcome", OUTCOMES)
@pytest.mark.parametrize("dist", DISTRIBUTIONS)
def test_every_distribution(dist, outcome):
    assert_agrees(hazreg.survreg(f"{OUTCOMES[outcome]} ~ x + arm", DATA, dist=dist))


@pytest.mark.parametrize("outcome", OUTCOMES)
@pytest.mark.parametrize("dist", ["weibull", "lognormal", "logistic"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_every_kind_of_model(variant, dist, outcome):
    right, keywords = VARIANTS[variant]
    assert_agrees(hazreg.survreg(f"{OUTCOMES[outcome]} ~ {right}", DATA, dist=dist, **keywords))


@pytest.mark.parametrize(
    "right", ["age + factor(sex) - 1", "0 + age:factor(sex) + factor(ph.ecog)"]
)
def test_r_codes_a_formula_without_an_intercept_alike(right):
    formula = f"Surv(time, status) ~ {right}"
    fit = hazreg.survreg(formula, hazreg.datasets.load("lung"))
    source = (
        "function(text) { b <- coef(survreg(as.formula(text), lung)); list(b = b, n = names(b)) }"
    )
    theirs = run_r(source, ["survival"], text=formula)
    assert list(fit.names[:-1]) == list(theirs["n"])
    assert_allclose(fit.params.iloc[:-1], theirs["b"], rtol=1e-6)


RESIDUALS = """
function(low, high, x, site, dist, stratified, type) {
  y <- Surv(ifelse(low == 0 & dist != "gaussian", NA, low), high, type = "interval2")
  formula <- if (stratified) y ~ x + strata(site) else y ~ x
  fit <- survreg(formula, dist = dist, control = survreg.control(rel.tolerance = 1e-13))
  residuals(fit, type)
}
"""


@pytest.mark.parametrize(
    "kind",
    [
        "response",
        "deviance",
        "working",
        "dfbeta",
        "dfbetas",
        "ldcase",
        "ldresp",
        "ldshape",
        "matrix",
    ],
)
@pytest.mark.parametrize("dist", ["weibull", "loglogistic", "gaussian"])
@pytest.mark.parametrize("stratified", [False, True])
def test_residuals(kind, dist, stratified):
    data = DATA.assign(low=DATA.time, high=DATA.time.where(DATA.event))
    fit = hazreg.survreg(
        f"{OUTCOMES['interval']} ~ x{' + strata(site)' * stratified}", data, dist=dist
    )
    columns = {name: data[name].to_numpy(float) for name in ("low", "high", "x", "site")}
    theirs = run_r(RESIDUALS, ["survival"], **columns, dist=dist, stratified=stratified, type=kind)
    assert_allclose(fit.residuals(kind), theirs, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("outcome", [*OUTCOMES.values(), "Surv(entry, time, event)"])
@pytest.mark.parametrize("dist", FAMILIES)
def test_flexsurv_families(dist, outcome):
    assert_agrees(
        hazreg.flexsurvreg(f"{outcome} ~ x + arm", DATA, dist=dist, weights="share", id=False)
    )


@pytest.mark.parametrize(
    "outcome", [OUTCOMES["right"], OUTCOMES["interval"], "Surv(entry, time, event)"]
)
@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"k": 3},
        {"k": 1, "scale": "odds"},
        {"k": 2, "scale": "normal", "tvc": "arm", "tvc_df": 1},
    ],
)
def test_splines(outcome, keywords):
    assert_agrees(hazreg.flexsurvspline(f"{outcome} ~ x + arm", DATA, **keywords))


def test_a_constrained_spline_is_compared_only_at_its_own_estimates():
    with pytest.warns(hazreg.HazregWarning, match="constrained"):
        fit = hazreg.flexsurvspline("Surv(time, event) ~ x", DATA[:80], k=4, tvc="x")
    assert_agrees(fit)
    assert "not compared" in str(hazreg.crosscheck(fit))


def test_knots_and_names_are_flexsurvs():
    fit = hazreg.flexsurvspline(
        "Surv(time, event) ~ hormon", hazreg.datasets.load("gbsg"), k=3, tvc="hormon", tvc_df=1
    )
    source = """function() {
      fit <- flexsurvspline(Surv(rfstime, status) ~ hormon + gamma1(hormon), gbsg, k = 3)
      list(knots = fit$knots, names = names(coef(fit)), loglik = fit$loglik)
    }"""
    theirs = run_r(source, ["survival", "flexsurv"])
    assert_allclose(fit.knots, theirs["knots"], rtol=1e-12)
    assert list(fit.names) == list(theirs["names"])
    assert fit.llf >= theirs["loglik"][0] - 1e-7


@pytest.mark.parametrize("model", [hazreg.survreg, hazreg.flexsurvreg])
def test_each_cause_is_checked(model):
    assert_agrees(model("Surv(time, factor(status)) ~ age", hazreg.datasets.load("pbc")))


def test_rows_lost_before_their_first_visit_are_checked():
    data = DATA.copy()
    data.loc[:10, ["low", "high"]] = 0.0, np.nan
    assert_agrees(hazreg.survreg(f"{OUTCOMES['interval']} ~ x + arm", data, weights="share"))


@pytest.mark.parametrize(
    ("model", "keywords"),
    [
        (hazreg.flexsurvreg, {"dist": "gamma"}),
        (hazreg.flexsurvreg, {"dist": "llogis"}),
        (hazreg.flexsurvspline, {"k": 1, "tvc": "year", "tvc_df": 1}),
    ],
)
def test_a_covariate_far_from_zero_is_checked(model, keywords):
    assert_agrees(
        model("Surv(time, event) ~ arm + year", DATA.assign(year=2010 + DATA.x), **keywords)
    )


@pytest.mark.parametrize("dist", [*FAMILIES, "spline"])
def test_the_location_is_flexsurvs_linear_predictor(dist):
    lung, formula = hazreg.datasets.load("lung"), "Surv(time, status) ~ age + sex"
    is_spline = dist == "spline"
    fit = (
        hazreg.flexsurvspline(formula, lung, k=1)
        if is_spline
        else hazreg.flexsurvreg(formula, lung, dist=dist)
    )
    source = """function(dist) {
      data <- transform(lung, age = c(scale(age)))
      given <- list(Surv(time, status) ~ age + sex, data = data, control = list(reltol = 1e-13))
      fit <- if (dist == "spline") do.call(flexsurvspline, c(given, k = 1)) else
        do.call(flexsurvreg, c(given, dist = dist))
      predict(fit, data[1:8, ], type = "lp")$.pred_link
    }"""
    theirs = run_r(source, ["survival", "flexsurv"], dist=dist)
    assert_allclose(fit.location(lung[:8])["estimate"], theirs, rtol=2e-3)


def test_a_higher_likelihood_from_a_negative_hazard_is_no_disagreement():
    rng = np.random.default_rng(5)
    x = rng.normal(size=60)
    time, visit = rng.weibull(1.5, 60) * np.exp(-x / 3), rng.uniform(0.05, 2.5, 60)
    data = {"x": x, "event": time < visit, "time": np.minimum(time, visit)}
    data["entry"] = data["time"] * rng.random(60) / 2
    formula = "Surv(entry, time, event) ~ x"
    fit = hazreg.flexsurvspline(formula, data, k=1, tvc="x", tvc_df=1, id=False)
    assert_agrees(fit)
    assert "curves rise" in str(hazreg.crosscheck(fit))

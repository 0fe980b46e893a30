"""Penalised terms, frailties, tt(), exact ties, Firth's penalty and paths, against live R."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from simulated_follow_up import follow_up

import hazreg
from hazreg.rbridge.session import run_r

pytestmark = pytest.mark.live_r

DATA = follow_up(200, seed=3)
DATA["z"] = np.random.default_rng(1).normal(50, 10, len(DATA))
DATA["centre"] = DATA.family % 12
DATA[["entry", "time"]] *= np.exp(np.round(np.sin(DATA[["centre"]].to_numpy()), 1))
DATA[["entry", "time"]] = DATA[["entry", "time"]].round(2)
RIGHT, LATE = "Surv(time, event)", "Surv(entry, time, event)"
COUNTS = {"weights": "count", "weight_type": "frequency"}
TERMS = {
    "pspline": ("pspline(z) + x", {}),
    "two penalties": ("pspline(x, df=3) + ridge(z, site, theta=20) + arm", {}),
    "line and spline": ("z + pspline(z, theta=0.5) + x", {}),
    "gamma": ("x + frailty(centre)", {}),
    "gaussian": ("x + pspline(z) + (1 | centre)", {}),
    "tt": ("tt(x) + x + arm + tt(z)", {"tt": ["x * log(t)", lambda x, t: x * (t > 1)]}),
    "tt and ridge": ("tt(x) + ridge(x, z, theta=2)", {"tt": "x * t"}),
    "exact": ("x + arm", {"ties": "exact"}),
    "firth": ("x + I(z > 65)", {"firth": True}),
}
LAYOUTS = {
    "plain": (RIGHT, "", {}),
    "entry and strata": (LATE, " + strata(family > 30)", {}),
    "counts and offset": (RIGHT, " + offset(share / 4)", COUNTS),
}


def in_r(code, data=DATA):
    columns = {name: data[name].to_numpy(float) for name in data.select_dtypes(["number", bool])}
    source = f"function(d) {{ d <- as.data.frame(d); {code} }}"
    return run_r(source, ["survival"], d=columns)


def tight(right, model="coxph", left=RIGHT, more=""):
    control = {
        "coxph": "coxph.control(eps = 1e-12, toler.chol = 1e-14, iter.max = 200, outer.max = 50)",
        "survreg": "survreg.control(rel.tolerance = 1e-13, maxiter = 200)",
    }
    return f"f <- {model}({left} ~ {right}, d, control = {control[model]}{more});"


def assert_agrees(fit):
    check = hazreg.crosscheck(fit)
    assert check.ok, check


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("terms", TERMS)
def test_crosscheck(terms, layout):
    (right, own), (left, more, keywords) = TERMS[terms], LAYOUTS[layout]
    assert_agrees(hazreg.coxph(f"{left} ~ {right}{more}", DATA, **own, **keywords))


@pytest.mark.parametrize("terms", ["pspline", "tt"])
def test_sampling_weights_and_breslow(terms):
    right, own = TERMS[terms]
    assert_agrees(hazreg.coxph(f"{RIGHT} ~ {right}", DATA, weights="share", ties="breslow", **own))


def test_the_default_transform():
    assert_agrees(hazreg.coxph(f"{RIGHT} ~ tt(x) + z", DATA))


def test_a_random_intercept_is_not_checked_as_a_logical_column():
    assert_agrees(hazreg.coxph(f"{RIGHT} ~ x + (1 | centre)", DATA))


def test_many_groups():
    data = follow_up(1500, seed=1)
    assert_agrees(hazreg.coxph(f"{RIGHT} ~ x + frailty(family, theta=0.3)", data))


@pytest.mark.parametrize("model", ["coxph", "survreg"])
@pytest.mark.parametrize(
    "right",
    [
        "pspline(z, theta = 0.7) + x",
        "pspline(z, theta = 0.3, nterm = 6, degree = 2) + ridge(x, theta = 8)",
        "ridge(x, share, theta = 8) + z",
        "pspline(z, df = 3, theta = 0.9, Boundary.knots = c(40, 60)) + x",
        "ridge(x, z, theta = 30, scale = FALSE)",
    ],
)
def test_the_same_formula_at_a_fixed_penalty(model, right):
    fit = getattr(hazreg, model)(f"{RIGHT} ~ {right}", DATA)
    r = in_r(tight(right, model) + "list(b = coef(f), n = names(coef(f)), v = f$var, l = f$loglik)")
    assert list(fit.names[: len(r["b"])]) == list(r["n"])
    assert_allclose(fit.params[: len(r["b"])], r["b"], 1e-6, 1e-8)
    assert_allclose(fit.covariance, r["v"], 1e-6, 1e-9)
    assert_allclose([fit.llnull, fit.llf], r["l"], 1e-8)


@pytest.mark.parametrize("model", ["coxph", "survreg"])
@pytest.mark.parametrize(("term", "df"), [("pspline(z, df = 5", 5), ("ridge(z, x, df = 1.2", 1.2)])
def test_the_search_for_degrees_of_freedom(model, term, df):
    fit = getattr(hazreg, model)(f"{RIGHT} ~ {term})", DATA)
    r = in_r(tight(f"{term}, eps = 1e-4)", model) + "list(b = coef(f), df = f$df)")
    assert fit.wald_test_terms()["df"].iloc[0] == pytest.approx(df, abs=1e-5)
    assert_allclose(fit.params[: len(r["b"])], r["b"], 0.01, 0.01 * fit.bse.max())


def test_a_splines_tests_and_curves():
    right, times = "pspline(z, theta = 0.7) + x", [0.3, 1, 2]
    fit = hazreg.coxph(f"{RIGHT} ~ {right}", DATA)
    r = in_r(
        tight(right, more=", model = TRUE")
        + "s <- summary(survfit(f, d[1:2, ]), times = c(0.3, 1, 2));"
        "list(table = summary(f)$coefficients, s = s$surv, se = s$std.err, m = residuals(f))"
    )
    tests, bands = fit.wald_test_terms(), fit.predict(DATA[:2]).conf_int(times)
    assert_allclose(tests.iloc[1][["slope", "std err", "chi2"]], r["table"][0, [0, 1, 3]], 1e-6)
    assert_allclose(tests.iloc[2][["chi2", "df"]], r["table"][1, [3, 4]], 1e-3)
    assert tests["chi2"].iloc[2] == pytest.approx(r["table"][1, 3], rel=1e-6)
    assert_allclose(bands["estimate"], r["s"].T, 1e-6)
    assert_allclose(bands["se"], r["se"].T, 1e-6)
    assert_allclose(fit.residuals(), r["m"], 1e-6, 1e-8)


@pytest.mark.parametrize("law", ["gamma", "gaussian"])
def test_the_search_for_a_frailtys_variance(law):
    fit = hazreg.coxph(f"{RIGHT} ~ x + frailty.{law}(centre)", DATA)
    r = in_r(
        tight(f"x + frailty.{law}(centre, sparse = FALSE, eps = 1e-8)")
        + "h <- f$history[[1]]; list(theta = h$theta, b = coef(f), l = h$c.loglik, v = f$var)"
    )
    assert fit.frailty.variance == pytest.approx(r["theta"], rel=2e-3)
    assert_allclose(fit.frailty.effects, r["b"][1:], atol=1e-3)
    assert_allclose(fit.frailty.errors, np.sqrt(r["v"].diagonal()[1:]), 2e-3)
    if law == "gamma":
        assert fit.frailty.llf == pytest.approx(r["l"], abs=1e-5)


def test_matched_sets_as_with_clogit():
    data = DATA.assign(case=DATA.event * 1)
    fit = hazreg.coxph(
        "survival::Surv(rep(1, 200), case) ~ x + z + strata(family)", data, ties="exact"
    )
    r = in_r("f <- clogit(case ~ x + z + strata(family), d); list(b = coef(f), v = f$var)", data)
    assert_allclose(fit.params, r["b"], 1e-6)
    assert_allclose(fit.covariance, r["v"], 1e-6)


def test_the_curves_of_tt_are_those_of_split_rows_along_a_path():
    data, times = follow_up(80, seed=5), [0.25, 0.5, 1.5]
    fit = hazreg.coxph(f"{RIGHT} ~ x + tt(x)", data, tt="x * log(t)")
    r = in_r(
        "cuts <- sort(unique(d$time)); long <- survSplit(Surv(time, event) ~ x, d, cut = cuts);"
        "long$w <- long$x * log(long$time);"
        "f <- coxph(Surv(tstart, time, event) ~ x + w, long, model = TRUE);"
        "new <- data.frame(tstart = c(0, head(cuts, -1)), time = cuts, event = 0, x = 0.7,"
        "w = 0.7 * log(cuts), id = 1);"
        "s <- summary(survfit(f, new, id = id), times = c(0.25, 0.5, 1.5));"
        "list(s = s$surv, se = s$std.err)",
        data,
    )
    bands = fit.predict({"x": [0.7]}).conf_int(times)
    assert_allclose(bands["estimate"].iloc[0], r["s"], 1e-6)
    assert_allclose(bands["se"].iloc[0], r["se"], 1e-6)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("more", ["", " + strata(site)"])
def test_prediction_along_a_path(ties, more):
    fit = hazreg.coxph(f"{LATE} ~ x + z{more}", DATA, ties=ties)
    paths = {"entry": [0, 0.4, 1, 0], "time": [0.4, 1, 2.5, 2.5], "x": [-1, 0, 1, 0.5], "z": 50}
    curves = fit.predict(paths | {"site": 1, "who": [1, 1, 1, 2]}, id="who")
    r = in_r(
        tight(f"x + z{more}", left=LATE, more=f", ties = '{ties}', model = TRUE")
        + "new <- data.frame(entry = c(0, 0.4, 1, 0), time = c(0.4, 1, 2.5, 2.5), event = 0,"
        "x = c(-1, 0, 1, 0.5), z = 50, site = 1, who = c(1, 1, 1, 2));"
        "s <- summary(survfit(f, new, id = who), times = c(0.3, 0.9, 2), extend = TRUE);"
        "list(s = s$surv, se = s$std.err)"
    )
    bands = curves.conf_int([0.3, 0.9, 2])
    assert_allclose(bands["estimate"].to_numpy().ravel(), r["s"], 1e-7)
    assert_allclose(bands["se"].to_numpy().ravel(), r["se"], 1e-7)


@pytest.mark.parametrize(
    ("formula", "keywords"),
    [
        (f"{RIGHT} ~ pspline(z) + ridge(x, share, df=1) + arm", {"weights": "share"}),
        (f"{RIGHT} ~ z + pspline(z) + strata(site)", {"dist": "lognormal", **COUNTS}),
        (f"{RIGHT} ~ ridge(x, z, theta=3) - 1", {"dist": "exponential"}),
        (f"{RIGHT} ~ x + frailty(centre)", {}),
        (f"{LATE} ~ x + (1 | centre) + strata(site) + offset(z / 100)", COUNTS),
        (f"{RIGHT} ~ pspline(x, df=2) + (1 | family)", {"dist": "loglogistic"}),
        ("Surv(entry, time, type='interval2') ~ x + frailty.gaussian(centre)", {"dist": "t"}),
    ],
)
def test_survreg(formula, keywords):
    assert_agrees(hazreg.survreg(formula, DATA, **keywords))


def test_a_gaussian_frailty_without_censoring_is_a_linear_mixed_model():
    data = DATA.assign(y=np.log(DATA.time))
    fit = hazreg.survreg("Surv(y) ~ x + (1 | centre)", data, dist="gaussian")
    r = in_r(
        "f <- nlme::lme(y ~ x, d, ~ 1 | centre, method = 'ML',"
        "control = nlme::lmeControl(niterEM = 2000));"
        "list(b = nlme::fixef(f), s = f$sigma, v = nlme::getVarCov(f)[1, 1], l = f$logLik,"
        "u = nlme::ranef(f)[[1]], se = sqrt(diag(f$varFix)))",
        data,
    )
    assert_allclose([*fit.params[:2], fit.scale], np.r_[r["b"], np.ravel(r["s"])], 1e-5)
    assert_allclose([fit.frailty.variance, *fit.frailty.effects], np.r_[r["v"], r["u"]], 1e-4)
    assert fit.llf == pytest.approx(r["l"], abs=1e-6)
    assert_allclose(fit.bse[:2], r["se"], 0.01)  # R's are from the expected information.


def test_crosscheck_of_tt_with_strata_entry_times_and_ties():
    data = DATA.loc[DATA.index.repeat(3)]
    fit = hazreg.coxph("Surv(entry, time, event) ~ x + tt(x) + strata(site)", data, tt="x * log(t)")
    assert "DIFFERS" not in str(hazreg.crosscheck(fit))

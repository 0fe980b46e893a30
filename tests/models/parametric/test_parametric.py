"""Parametric models against closed forms, SciPy's distributions and simulations."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from simulated_follow_up import follow_up

import hazreg
from hazreg import HazregError, HazregWarning, flexsurvreg, flexsurvspline, survreg
from hazreg.models.parametric.flexsurv import DISTRIBUTIONS
from hazreg.numerics.laws import Extreme, Normal, Prentice

FORMULA = "Surv(time, event) ~ x"
DATA = follow_up(400, seed=4, ties=False)
TIMES = np.array([0.05, 0.7, 3.0])
MODELS = {
    **{dist: (flexsurvreg, {"dist": dist}) for dist in DISTRIBUTIONS},
    "spline": (flexsurvspline, {"k": 2, "tvc": "x", "tvc_df": 1}),
    "odds": (flexsurvspline, {"k": 1, "scale": "odds"}),
    "survreg": (survreg, {"dist": "loglogistic"}),
}


def fit(name, data=DATA, formula=FORMULA, **keywords):
    model, own = MODELS[name]
    return model(formula, data, **own, **keywords)


def in_scipy(dist, b, x):
    first, second, shift = np.exp(b.iloc[0]), np.exp(b.iloc[1]), np.exp(b["x"] * x)
    if dist == "gengamma":
        q, mu = b["Q"], b["mu"] + b["x"] * x
        return stats.gengamma(q**-2, q / second, scale=np.exp(mu) * (q * q) ** (second / q))
    return {
        "exp": lambda: stats.expon(scale=1 / (first * shift)),
        "weibull": lambda: stats.weibull_min(first, scale=second * shift),
        "gamma": lambda: stats.gamma(first, scale=1 / (second * shift)),
        "lnorm": lambda: stats.lognorm(second, scale=first * shift),
        "llogis": lambda: stats.fisk(first, scale=second * shift),
        "gompertz": lambda: stats.gompertz(second * shift / b.iloc[0], scale=1 / b.iloc[0]),
    }[dist]()


@pytest.mark.parametrize("dist", DISTRIBUTIONS)
def test_curves_are_those_of_the_named_distribution(dist):
    fitted = fit(dist, DATA.assign(time=DATA.time**0.6))
    curves, law = fitted.predict({"x": 0.4}), in_scipy(dist, fitted.params, 0.4)
    assert_allclose(curves.survival(TIMES).iloc[0], law.sf(TIMES), rtol=1e-9)
    assert_allclose(curves.density(TIMES).iloc[0], law.pdf(TIMES), rtol=1e-9)
    assert_allclose(curves.quantile([0.01, 0.9]).iloc[0], law.ppf([0.01, 0.9]), rtol=1e-9)
    areas = [integrate.quad(law.sf, 0, t, epsabs=1e-12)[0] for t in TIMES]
    assert_allclose(curves.rmst(TIMES).iloc[0], areas, rtol=1e-8)
    assert_allclose(curves.mean(), law.mean(), rtol=1e-6)


def test_an_exponential_rate_is_events_over_time_at_risk():
    fitted = flexsurvreg("Surv(entry, time, event) ~ 1", DATA, dist="exp")
    events, exposure = DATA.event.sum(), (DATA.time - DATA.entry).sum()
    assert_allclose(
        [fitted.params["rate"], fitted.bse["rate"]], [np.log(events / exposure), events**-0.5]
    )
    band = fitted.predict({"x": 0}).given(1).conf_int([1.5])
    assert_allclose(band["se"], band["estimate"] * 0.5 * np.sqrt(events) / exposure)


def test_a_spline_without_knots_is_the_weibull_model():
    spline, weibull = flexsurvspline(FORMULA, DATA), survreg(FORMULA, DATA)
    assert spline.llf == pytest.approx(weibull.llf, abs=1e-9)
    assert_allclose(spline.ratios("hazard"), weibull.ratios("hazard"), rtol=1e-6)
    assert_allclose(*(f.quantiles(DATA[:3], [0.2, 0.5]) for f in (spline, weibull)), rtol=1e-6)
    assert_allclose(*(f.predict(DATA[:3]).mean() for f in (spline, weibull)), rtol=1e-7)
    assert_allclose(
        flexsurvreg(FORMULA, DATA).ratios("hazard"), weibull.ratios("hazard"), rtol=1e-6
    )


@pytest.mark.parametrize("name", MODELS)
def test_bands_are_the_delta_method_also_after_loading(name, tmp_path):
    fit(name).save(tmp_path / "fit")
    loaded = hazreg.load(tmp_path / "fit")

    def survival(change):
        moved = loaded.with_coefficients(loaded.coefficients + change)
        return moved.predict({"x": 0.4}).survival(TIMES).to_numpy()[0]

    steps = 1e-7 * np.eye(len(loaded.names))
    slopes = np.array([survival(step) - survival(-step) for step in steps]) / 2e-7
    expected = np.sqrt(np.sum(slopes * (loaded.covariance @ slopes), axis=0))
    assert_allclose(loaded.predict({"x": 0.4}).conf_int(TIMES)["se"].iloc[0], expected, rtol=1e-4)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
@pytest.mark.parametrize("name", MODELS)
def test_units_change_nothing(name, unit):
    plain, scaled = (
        fit(name),
        fit(name, DATA.assign(time=DATA.time * unit, x=(DATA.x + 1e4) / unit)),
    )
    assert scaled.llf + DATA.event.sum() * np.log(unit) == pytest.approx(plain.llf, abs=1e-6)
    found = scaled.predict({"x": 1e4 / unit}).conf_int(TIMES * unit)
    assert_allclose(found, plain.predict({"x": 0}).conf_int(TIMES), rtol=1e-4)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "gengamma"])
def test_heavy_censoring_converges(name):
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    true = rng.exponential(np.exp(-x))
    fitted = fit(
        name, pd.DataFrame({"x": x, "time": np.minimum(true, 0.002), "event": true < 0.002})
    )
    band = fitted.predict({"x": 1}).conf_int([0.002], alpha=0.01)
    assert fitted.converged
    assert band["lower"].iloc[0, 0] < np.exp(-0.002 * np.e) < band["upper"].iloc[0, 0]


@pytest.mark.parametrize("q", [-2.5, -1, 0, 1e-4, 1, 2.5])
def test_the_generalised_gamma_is_recovered_near_its_limits(q):
    rng = np.random.default_rng(1)
    x = rng.normal(size=3000)
    z = np.log(q * q * rng.gamma(q**-2, size=3000)) / q if q else rng.normal(size=3000)
    true, lost = np.exp(2 + 0.5 * x + 0.7 * z), rng.exponential(40, 3000)
    fitted = fit(
        "gengamma", pd.DataFrame({"x": x, "time": np.minimum(true, lost), "event": true < lost})
    )
    assert fitted.converged
    assert (abs(fitted.params - [2, np.log(0.7), q, 0.5]) < 3.5 * fitted.bse).all()


@np.errstate(all="ignore")
def test_the_generalised_gamma_has_its_limits_far_into_the_tails():
    z = np.array([-900.0, -30, -3, 0, 2, 6.5])
    for law, limit, at in [(Prentice(1.0), Extreme(), z), (Prentice(2e-6), Normal(), z[1:])]:
        assert_allclose(law.log_cdf(at), limit.log_cdf(at), rtol=3e-4, atol=1e-15)
        assert_allclose(law.log_survival(at), limit.log_survival(at), rtol=3e-4, atol=1e-15)


@pytest.mark.parametrize("q", [-0.0029, 0.0029, 0.0031])
@pytest.mark.parametrize("z", [-6, -1, 0, 0.02, 6])
def test_tails_near_the_log_normal_are_integrals_of_the_density(q, z):
    law = Prentice(q)
    area = integrate.quad(lambda u: np.exp(law.log_density(np.array(u))[0]), z - 12, z, epsabs=0)[0]
    assert np.exp(law.log_cdf(np.array([z], float))[0]) == pytest.approx(area, rel=1e-8)


@pytest.mark.parametrize("name", ["weibull", "lnorm", "gompertz", "odds"])
def test_a_level_without_events_is_named(name):
    data = DATA.assign(event=DATA.event & (DATA.arm != "c"))
    with pytest.warns(HazregWarning, match="did not converge.*'armc'"):
        fitted = fit(name, data, FORMULA + " + arm")
    assert fitted.infinite == ("armc",)
    assert "not estimable" in str(fitted.summary())
    without = fit(name, data[data.arm != "c"], FORMULA + " + arm")
    assert fitted.params["x"] == pytest.approx(without.params["x"], abs=1e-4)


def test_a_shape_without_a_maximum_is_named():
    # The power distribution is the generalised gamma's limit as Q grows.
    time = np.linspace(0.02, 1, 50)
    with pytest.warns(HazregWarning, match="did not converge.*'Q'"):
        assert not flexsurvreg("Surv(time) ~ 1", {"time": time}, dist="gengamma").converged


def test_robust_errors_of_intervals_are_the_infinitesimal_jackknife():
    data = DATA[:60].assign(low=lambda d: np.floor(d.time * 2) / 2)
    data["high"] = (data.low + 0.5).where(data.event)

    def estimates(weights):
        return survreg("Surv(low, high, type='interval2') ~ x", data, weights=weights)

    influence = [
        (estimates(data.share * (1 + 1e-5 * row)).params - estimates(data.share).params) / 1e-5
        for row in np.eye(60)
    ]
    assert_allclose(estimates(data.share).bse, np.linalg.norm(influence, axis=0), rtol=1e-4)


def test_constant_causes_give_their_incidence():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"time": rng.exponential(size=500), "why": rng.integers(3, size=500)})
    rates = np.bincount(data.why)[1:] / data.time.sum()
    fitted = flexsurvreg("Surv(time, factor(why)) ~ 1", data, dist="exp")
    expected = rates[0] / rates.sum() * -np.expm1(-rates.sum() * TIMES)
    assert_allclose(fitted.predict(data[:1]).incidence(1, TIMES).iloc[0], expected)


def test_likelihood_ratio_tests():
    small, large = survreg(FORMULA, DATA), survreg(FORMULA + " + arm", DATA)
    assert_allclose(large.anova().iloc[-1], large.anova(small).iloc[-1], rtol=1e-7)
    assert large.anova().iloc[-1]["df"] == 2
    with pytest.raises(HazregError, match="aic"):
        large.anova(survreg(FORMULA, DATA, dist="lognormal"))


@pytest.mark.parametrize(
    ("model", "right", "keywords", "message"),
    [
        (survreg, "x", {"dist": "exponential", "scale": 2}, "fixed scale"),
        (survreg, "x + strata(arm)", {"scale": 1}, "scale is fixed"),
        (survreg, "x", {"parms": 3}, "degrees of freedom"),
        (flexsurvreg, "x - 1", {}, "always has an intercept"),
        (flexsurvreg, "scale", {}, "also the name of a parameter"),
        (flexsurvspline, "x", {"knots": [100]}, "logarithms of times"),
        (flexsurvspline, "x", {"tvc": "z"}, "no term"),
    ],
)
def test_refusals(model, right, keywords, message):
    with pytest.raises(HazregError, match=message):
        model(f"Surv(time, event) ~ {right}", DATA.assign(scale=DATA.x), **keywords)


def test_distributions_are_compared_and_drawn():
    rng = np.random.default_rng(0)
    true, arm = rng.lognormal(size=2000), rng.integers(2, size=2000)
    data = pd.DataFrame({"time": np.minimum(true, 3), "event": true < 3, "arm": arm})
    found = hazreg.compare_distributions("Surv(time, event) ~ arm", data, k=1, horizon=20)
    assert found.table["bic"].idxmin() == "lnorm"
    truth = integrate.quad(stats.lognorm(1).sf, 0, 20)[0]
    assert found.table.loc["lnorm", "rmst"] == pytest.approx(truth, rel=0.08)
    left, _ = found.plot(by="arm", most=2)[1]
    expected = found.best.predict({"arm": 1}).distributions.survival(np.array([[20.0]]))
    assert left.lines[0].get_ydata()[-1] == pytest.approx(expected[0, 0])


@pytest.mark.parametrize("unit", [1e-12, 1e5, 1e12])
@pytest.mark.parametrize("dist", ["gaussian", "t"])
def test_an_outcome_that_is_not_logged_may_have_any_unit(dist, unit):
    plain = survreg(FORMULA, DATA, dist=dist)
    scaled = survreg(FORMULA, DATA.assign(time=DATA.time * unit), dist=dist)
    assert scaled.converged
    assert_allclose(scaled.conf_int()[:2] / unit, plain.conf_int()[:2], rtol=1e-9)


@pytest.mark.parametrize("dist", ["gengamma", "weibull", "gompertz"])
def test_a_ridge_of_equal_maxima_is_named(dist):
    # One visit at the same time for all cannot tell the scale from the coefficients.
    for seed in (0, 3, 4, 7):
        rng = np.random.default_rng(seed)
        x, g = rng.normal(size=300), rng.integers(2, size=300)
        early = rng.exponential(size=300) < np.exp(0.5 * x + 0.4 * g)
        data = {"x": x, "g": g, "low": 1.0 * ~early, "high": np.where(early, 1, np.nan)}
        with pytest.warns(HazregWarning, match="did not converge"):
            fitted = fit(dist, data, "Surv(low, high, type='interval2') ~ x + g")
        assert not fitted.converged


def test_a_gompertz_model_far_from_its_origin_has_quantiles():
    fitted = fit("gompertz", {"time": 100 + DATA.time / 20}, "Surv(time) ~ 1")
    shape, log_rate = fitted.params
    median = (np.log(np.log(2) * shape) - log_rate) / shape
    curve = fitted.predict({"any": [0]})
    assert curve.median().iloc[0] == pytest.approx(median, rel=1e-12)
    mean = median - (np.euler_gamma + np.log(np.log(2))) / shape
    assert curve.mean().iloc[0] == pytest.approx(mean, rel=1e-8)


def test_a_falling_gompertz_hazard_leaves_a_plateau():
    rng = np.random.default_rng(0)
    cumhaz = rng.exponential(size=500) / 0.6
    time = -np.log1p(-np.minimum(cumhaz, 0.99))
    fitted = fit("gompertz", {"time": time, "event": cumhaz < 0.99}, "Surv(time, event) ~ 1")
    shape, log_rate = fitted.params
    plateau = np.exp(log_rate) / shape
    gradient = np.array([-plateau / shape, plateau])
    curves, far = fitted.distributions(fitted.rows()).take(slice(1)), np.array([[1e30]])
    assert_allclose(curves.cumhaz(far), -plateau)
    assert_allclose(curves.log_survival_se(far) ** 2, gradient @ fitted.covariance @ gradient)
    assert np.isinf(curves.mean()).all()
    assert np.isnan(curves.quantile(np.array([[1.001 - np.exp(plateau)]]))).all()


def late_visits(n):
    """Weibull times of those who were event-free at entry, and then had four visits."""
    rng = np.random.default_rng(0)
    x, entry, gap = rng.normal(size=n), rng.uniform(-0.2, 0.8, n).clip(0), rng.uniform(0.2, 0.6, n)
    clear = np.floor((rng.weibull(1.5, n) * np.exp(-x / 3) - entry) / gap)
    low = entry + np.minimum(clear, 4) * gap
    limits = {
        "low": np.where(clear > 0, low, np.nan),
        "high": np.where(clear < 4, low + gap, np.nan),
    }
    return pd.DataFrame({"x": x, "entry": entry, **limits})[clear >= 0]


LATE = "Surv(low, high, type='interval2', entry=entry) ~ x"


@pytest.mark.parametrize("name", ["survreg", "flexsurvreg", "flexsurvspline", "hare"])
def test_intervals_with_entry_times(name):
    data = late_visits(6000)
    fitted = getattr(hazreg, name)(LATE, data, id=False)
    truth = np.exp(-(0.7**1.5) * np.exp(0.5))
    assert fitted.predict({"x": 1}).survival([0.7]).iloc[0, 0] == pytest.approx(truth, abs=0.025)
    stated = getattr(hazreg, name)(LATE, data.assign(low=data.low.fillna(data.entry)), id=False)
    assert_allclose(stated.params, fitted.params, rtol=1e-6)


def test_intervals_with_entry_times_are_compared_and_drawn():
    found = hazreg.compare_distributions(LATE, late_visits(1000), dists="weibull", k=(), id=False)
    model, observed = np.ravel(found.plot())[0].lines
    assert np.interp(1, *observed.get_data()) == pytest.approx(np.interp(1, *model.get_data()), 0.1)


@pytest.mark.parametrize("limit", ["low", "high"])
@pytest.mark.parametrize("outcome", ["type='interval2'", "status, type='interval'"])
def test_neither_limit_is_a_covariate(outcome, limit):
    data = late_visits(100).dropna().assign(status=3)
    with pytest.raises(HazregError, match=f"reads {limit}, which gives the time"):
        survreg(f"Surv(low, high, {outcome}) ~ {limit}", data)


@pytest.mark.parametrize("dist", DISTRIBUTIONS)
def test_the_restricted_means_of_many_subjects_are_their_integrals(dist):
    fitted, x = fit(dist, DATA.assign(time=DATA.time**0.6)), np.linspace(-3, 3, 1500)
    horizons = [2.0, 1e-9, 0.0, 0.3, 2.0, 0.31]
    areas = fitted.predict({"x": x}).rmst(horizons)
    for row in (0, 777, 1499):
        law = in_scipy(dist, fitted.params, x[row])
        expected = [integrate.quad(law.sf, 0, t, epsabs=1e-13)[0] for t in horizons]
        assert_allclose(areas.iloc[row], expected, rtol=1e-8)


def test_a_mean_that_lies_in_a_far_tail_is_the_same_among_many_subjects():
    rng = np.random.default_rng(0)
    x = rng.normal(size=150)
    time = np.r_[rng.exponential(np.exp(-x[1:])), 1e12]
    fitted = hazreg.flexsurvspline("Surv(time) ~ x", {"time": time, "x": np.roll(x, -1)}, k=1)
    x = np.linspace(0, 4, 2000)
    areas = fitted.predict({"x": x}).distributions.rmst(np.array([[1e30]]))[::100, 0]
    times = np.geomspace(1e-20, 1e30, 20001)
    survival = fitted.predict({"x": x[::100]}).distributions.survival(times[None, :])
    assert_allclose(areas, integrate.simpson(times * survival, x=np.log(times)), rtol=1e-5)

"""Penalised terms, frailties, tt(), exact ties and Firth's penalty: answers and uses."""

from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import optimize, stats
from simulated_follow_up import follow_up, repeated, split

import hazreg
from hazreg import HazregError, HazregWarning, coxph, survreg
from hazreg.cli import main

DATA = follow_up(160, seed=4).assign(centre=lambda d: (d.family % 10).map("c{}".format))
DATA["z"] = np.random.default_rng(2).normal(size=len(DATA))
DATA[["entry", "time"]] *= 2.0 ** (DATA[["family"]].to_numpy() % 10 // 4)
RIGHT = "Surv(time, event) ~ "
KINDS = {
    "pspline": (coxph, "pspline(x, df=3) + arm", {}),
    "ridge": (coxph, "ridge(x, z, theta=4) + arm", {}),
    "gamma": (coxph, "x + arm + frailty(centre)", {}),
    "gaussian": (coxph, "x + arm + (1 | centre)", {}),
    "tt": (coxph, "x + tt(x) + arm", {"tt": "x * log(t)"}),
    "exact": (coxph, "x + arm", {"ties": "exact"}),
    "firth": (coxph, "x + arm", {"firth": True}),
    "survreg pspline": (survreg, "pspline(x, df=3) + arm", {}),
    "survreg frailty": (survreg, "x + arm + (1 | centre)", {}),
}
TIMES = [0.5, 1, 2]
every_kind = pytest.mark.parametrize("kind", KINDS)


def fit_to(kind, data, left=RIGHT, **keywords):
    model, right, own = KINDS[kind]
    return model(left + right, data, **own, **keywords)


@cache
def fitted(kind):
    return fit_to(kind, DATA)


def assert_same(one, other):
    assert_allclose(one.params, other.params, 1e-4, 1e-6)
    assert_allclose(one.bse, other.bse, 1e-4)
    assert_allclose(*(fit.predict(DATA[:3]).conf_int(TIMES) for fit in (one, other)), 1e-4, 1e-6)


@every_kind
def test_frequency_weights_are_repeated_rows(kind):
    assert_same(
        fit_to(kind, DATA, weights="count", weight_type="frequency"), fit_to(kind, repeated(DATA))
    )


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "ridge"])
def test_splitting_follow_up_changes_nothing(kind):
    halves = split(DATA.assign(entry=0.0), 0.6)
    assert_same(fit_to(kind, halves, "Surv(entry, time, event) ~ ", id="subject"), fitted(kind))


@every_kind
def test_saving(kind, tmp_path):
    fit = fitted(kind)
    fit.save(tmp_path / "fit")
    loaded = hazreg.load(tmp_path / "fit")
    assert str(loaded.summary()) == str(fit.summary())
    assert "NaN" not in str(fit.summary())
    assert_allclose(loaded.predict(DATA).survival(TIMES), fit.predict().survival(TIMES))


@every_kind
def test_effects_and_tables(kind):
    fit = fitted(kind)
    ratio = hazreg.hazard_ratio(fit, {"arm": "b"}, {"arm": "a"}, [1.0])
    log = fit.params["armb"] * (1 if fit.model_name == "coxph" else -1 / fit.scale)
    assert_allclose(ratio["estimate"], np.exp(log))
    table = hazreg.hazard_ratio_table(fit).estimates
    assert "centre" not in set(table["variable"])
    assert_allclose(table.query("level == 'b'")["estimate"], np.exp(log))
    curve = hazreg.effect_curve(fit, "x", [-1, 1], reference=0)
    assert curve["upper"].iloc[0] < 1 < curve["lower"].iloc[1]
    average = hazreg.standardize(fit, DATA, "arm", [1.0], resamples=0)
    treated = fit.predict(DATA.assign(arm="b", centre="new")).survival([1.0]).to_numpy().mean()
    assert np.isclose(pd.DataFrame(average.survival)["estimate"], treated).any()


@every_kind
def test_validation(kind):
    scores = hazreg.cross_validate(fitted(kind), folds=2, seed=1, n_jobs=1)
    assert "nan" not in str(scores).lower()


@every_kind
def test_the_command_line(kind, tmp_path, capsys):
    model, right, own = KINDS[kind]
    DATA.to_csv(tmp_path / "data.csv", index=False)
    flags = [f"--{key}" + ("" if value is True else f"={value}") for key, value in own.items()]
    main(["fit", model.__name__, RIGHT + right, str(tmp_path / "data.csv"), *flags])
    assert f"{fitted(kind).llf:.2f}" in capsys.readouterr().out


@pytest.mark.parametrize("kind", ["gamma", "gaussian", "survreg frailty"])
def test_a_known_group_has_its_effect_and_a_new_one_has_none(kind):
    fit = fitted(kind)
    new = pd.DataFrame({"x": 0.3, "arm": "a", "centre": ["c9", "elsewhere"]})
    known, unknown = fit.predict_given_effects(new).cumhaz([1.0]).iloc[:, 0]
    effect = fit.frailty.table().loc["c9", "estimate"]
    assert abs(effect) > 0.1
    assert np.log(known / unknown) == pytest.approx(
        effect if fit.model_name == "coxph" else -effect / fit.scale
    )
    with pytest.raises(HazregError, match="different groups"):
        hazreg.hazard_ratio(fit, {"centre": "c9"}, {"centre": "c1"})


def test_curves_under_a_gamma_frailty_are_its_laplace_transform():
    fit, new = fitted("gamma"), pd.DataFrame({"x": 0.3, "arm": "a", "centre": ["c9", "elsewhere"]})
    shape = 1 / fit.frailty.variance + np.array([[DATA.event[DATA.centre == "c9"].sum()], [0]])
    given = fit.predict_given_effects(new).cumhaz(TIMES)
    assert_allclose(fit.predict(new).survival(TIMES), (1 + given / shape) ** -shape, 1e-5)


def test_a_new_group_of_a_log_normal_model_has_both_variances():
    fit = survreg(RIGHT + "x + (1 | centre)", DATA, dist="lognormal")
    spread, new = np.sqrt(fit.scale**2 + fit.frailty.variance), {"x": [0], "centre": ["new"]}
    law, curves = stats.lognorm(spread, scale=np.exp(fit.params.iloc[0])), fit.predict(new)
    assert_allclose(curves.survival(TIMES).iloc[0], law.sf(TIMES), 1e-6)
    assert_allclose(fit.quantiles(new, 0.9)["estimate"], law.ppf(0.9), 1e-6)
    assert_allclose(curves.rmst(2), law.expect(ub=2) + 2 * law.sf(2), 1e-6)
    assert_allclose(curves.mean(), law.mean(), 1e-6)


@pytest.mark.parametrize(("model", "law"), [(coxph, "gamma"), (coxph, "gauss"), (survreg, "gauss")])
def test_pairs_with_a_frailty_give_the_survival_of_the_population(model, law):
    """Curves at the effect 0 are too low by 0.1 to 0.2, and at the estimates by up to 0.08."""
    rng, pair = np.random.default_rng(0), np.arange(2400) // 2
    frailty = rng.gamma(1, 1, 1200) if law == "gamma" else rng.lognormal(0, 1, 1200)
    time = rng.exponential(1 / frailty[pair])
    data = pd.DataFrame({"time": np.minimum(time, 3), "event": time < 3, "pair": pair})
    data["arm"] = rng.integers(2, size=len(data))
    fit = model(RIGHT + f"arm + frailty(pair, '{law}')", data)
    for table in (data, data.assign(pair=-1)):
        found = fit.predict(table).survival([2]).to_numpy().mean()
        assert found == pytest.approx(np.mean(time > 2), abs=0.015)
    average = hazreg.standardize(fit, by="arm", times=[2], resamples=0).survival["estimate"]
    assert average.mean() == pytest.approx(np.mean(time > 2), abs=0.015)


def test_a_path_that_keeps_its_covariates_is_averaged_over_the_frailty_too():
    fit = fit_to("gamma", DATA, "Surv(entry, time, event) ~ ", id=False)
    path = pd.DataFrame({"entry": [0, 1], "time": [1, 3], "x": 0.3, "arm": "a", "centre": "new"})
    along, fixed = fit.predict(path.assign(who=1), id="who"), fit.predict(path[:1])
    assert_allclose(along.survival(TIMES), fixed.survival(TIMES))
    assert_allclose([along.median(), along.rmst(2)], [fixed.median(), fixed.rmst(2)], 1e-6)
    with pytest.raises(HazregError, match="one group"):
        fit.predict(path.assign(who=1, centre=["c1", "c2"]), id="who")


@pytest.mark.parametrize("kind", ["gamma", "survreg frailty"])
def test_intervals_that_would_leave_out_a_known_groups_error_are_refused(kind):
    for keywords in ({"quantity": "rmst"}, {"interval": "bootstrap"}):
        with pytest.raises(HazregError, match="known group"):
            hazreg.confidence_bands(fitted(kind), DATA[:1], TIMES, **keywords)
    with pytest.raises(HazregError, match="cannot compare the groups"):
        hazreg.standardize(fitted(kind), by="centre")


def test_a_frailty_can_be_the_only_term(capfd):
    assert coxph(RIGHT + "frailty(centre)", DATA).frailty.pvalue < 0.01
    assert "illegal" not in "".join(capfd.readouterr())


def test_the_error_of_a_known_groups_location_is_hendersons():
    data = DATA.assign(y=np.log(DATA.time))
    formula = "Surv(y) ~ x + frailty.gaussian(centre, theta=0.4)"
    fit = survreg(formula, data, dist="gaussian", scale=1.2)
    columns = np.c_[np.ones(len(data)), data.x, pd.get_dummies(data.centre, dtype=float)]
    inverse = np.linalg.inv(columns.T @ columns / 1.2**2 + np.diag([0, 0, *[1 / 0.4] * 10]))
    se = np.sqrt(np.sum(columns @ inverse * columns, axis=1))
    wanted = np.c_[columns @ inverse @ columns.T @ data.y / 1.2**2, se]
    assert_allclose(fit.linear_predictor(), wanted, 1e-6, 1e-8)
    assert_allclose(fit.quantiles()["se"].iloc[:, 0], se, 1e-6)


def test_a_transform_that_is_a_function_is_passed_to_load(tmp_path):
    def transform(x, t):
        return x * np.log(t)

    coxph(RIGHT + "x + tt(x) + arm", DATA, tt=transform).save(tmp_path / "fit")
    loaded = hazreg.load(tmp_path / "fit", functions={"tt": transform})
    assert_allclose(*(fit.predict(DATA[:3]).survival(TIMES) for fit in (loaded, fitted("tt"))))


def test_the_bands_of_a_known_group_are_those_of_a_ridge_on_its_dummy():
    dummies = pd.get_dummies(DATA.centre, dtype=float)
    data = DATA.join(dummies)
    ridge = coxph(f"{RIGHT} x + ridge({', '.join(dummies)}, theta=2, scale=FALSE)", data)
    frailty = coxph(f"{RIGHT} x + frailty.gaussian(centre, theta=0.5)", data)
    curves = frailty.predict_given_effects(data[:4]), ridge.predict(data[:4])
    assert_allclose(*(each.conf_int(TIMES) for each in curves), 1e-6)
    assert frailty.df_model == pytest.approx(ridge.df_model)


def test_many_groups_are_approximated_closely(monkeypatch):
    from hazreg.models.cox import frailty

    data = follow_up(900, seed=1)
    exact = coxph(f"{RIGHT} (1 | family)", data.assign(time=data.time * (1 + data.family % 3)))
    monkeypatch.setattr(frailty, "_EXACT_GROUPS", 0)
    sketched = exact.refit()
    assert sketched.frailty.variance == pytest.approx(exact.frailty.variance, rel=5e-3)
    assert_allclose(sketched.frailty.errors, exact.frailty.errors, 5e-3)


@pytest.mark.parametrize("model", [coxph, survreg])
def test_groups_that_do_not_differ_give_the_plain_fit(model):
    copies = pd.concat([DATA.assign(centre=k) for k in range(4)])
    fit, plain = (model(RIGHT + right, copies) for right in ("x + frailty(centre)", "x"))
    assert fit.frailty.variance < 1e-5
    assert fit.frailty.pvalue == 1
    assert_allclose([fit.params, fit.bse], [plain.params, plain.bse], 1e-4)


@pytest.mark.parametrize("model", [coxph, survreg])
def test_a_spline_finds_a_bend_and_says_so(model):
    data = follow_up(400, seed=1, ties=False)
    fit = model(RIGHT + "pspline(x)", data.assign(time=data.time * np.exp(-(data.x**2))))
    assert fit.curvature_pvalue("x") < 1e-4
    assert np.isnan(model(RIGHT + "pspline(exp(x))", data).curvature_pvalue("x"))


def test_the_degrees_of_freedom_that_aic_chooses_beat_their_neighbours():
    data = DATA.assign(time=DATA.time * np.exp(np.sin(2 * DATA.z)))
    best = coxph(RIGHT + "x + pspline(z, df=0)", data)
    for df in best.df_model - 1 + np.array([-0.5, 0.5]):
        assert coxph(RIGHT + f"x + pspline(z, df={df}, nterm=15)", data).aic > best.aic


def test_the_hazard_ratio_follows_tt_through_time():
    fit = fitted("tt")
    found = hazreg.hazard_ratio(fit, {"x": 1}, {"x": 0}, TIMES)
    rows = np.c_[np.ones(3), np.log(TIMES)]
    log, se = rows @ fit.params[:2], np.sqrt(np.diag(rows @ fit.covariance[:2, :2] @ rows.T))
    assert_allclose(found[["estimate", "upper"]], np.exp([log, log + 1.959964 * se]).T, 1e-6)


def test_anova_adds_a_tt_term_in_its_turn():
    logliks = fitted("tt").anova()["loglik"]
    assert logliks["x"] == pytest.approx(coxph(RIGHT + "x", DATA).llf)
    assert logliks["tt(x)"] == pytest.approx(coxph(RIGHT + "x + tt(x)", DATA, tt="x * log(t)").llf)


def test_robust_errors_of_tt_are_those_of_split_rows():
    data = DATA[:60].assign(subject=range(60))
    cuts = np.unique(data.time)
    long = hazreg.surv_split(RIGHT + "x + subject", data, cut=cuts[:-1])
    long["product"] = long.x * long.time
    plain = coxph("Surv(tstart, time, event) ~ x + product", long, cluster="subject")
    fit = coxph(RIGHT + "x + tt(x)", data, tt="x * t", robust=True)
    assert_allclose([fit.params, fit.bse], [plain.params, plain.bse], 1e-7)


def test_exact_ties_sum_over_every_subset():
    data = DATA[:14].assign(time=lambda d: np.ceil(d.time))
    fit = coxph(RIGHT + "x", data, ties="exact")
    risk, loglik = np.exp(data.x * fit.params["x"]), 0.0
    for time in data.time[data.event].unique():
        failed = risk[data.event & (data.time == time)]
        every = combinations(risk[data.time >= time], len(failed))
        loglik += np.log(failed.prod() / sum(map(np.prod, every)))
    assert fit.llf == pytest.approx(loglik)


def test_firth_against_a_direct_maximisation():
    data = DATA[:40].assign(spared=lambda d: (~d.event & (d.z > -0.5)) * 1.0)
    with pytest.warns(HazregWarning, match="firth=True"):
        coxph(RIGHT + "spared + x", data)
    fit = coxph(RIGHT + "spared + x", data, firth=True, ties="breslow")
    x, at_risk = data[["spared", "x"]].to_numpy(), data.time.to_numpy() >= data[["time"]].to_numpy()

    def falling(b):
        shares = at_risk[data.event] * np.exp(x @ b)
        loglik = (x @ b)[data.event].sum() - np.log(shares.sum(axis=1)).sum()
        information = sum(np.cov(x.T, aweights=each, ddof=0) for each in shares)
        return -loglik - np.linalg.slogdet(information)[1] / 2

    best = optimize.minimize(falling, [0.0, 0.0], method="Nelder-Mead", tol=1e-9)
    assert_allclose(fit.params, best.x, 1e-5)

    def statistic(first):
        return 2 * (optimize.minimize_scalar(lambda b: falling([first, b])).fun - best.fun)

    limits = fit.conf_int().loc["spared"]
    assert_allclose([statistic(limit) for limit in limits], stats.chi2.isf(0.05, 1), 1e-6)
    assert fit.pvalues["spared"] == pytest.approx(stats.chi2.sf(statistic(0.0), 1), rel=1e-5)
    assert_allclose(fit.profile([[-2, 0]]).iloc[0, :2], -2 * limits[::-1])


def test_effects_and_tables_have_firths_own_intervals():
    fit = fitted("firth")
    wanted, parts = fit.hazard_ratios().loc["armb"], ["estimate", "lower", "upper"]
    assert_allclose(hazreg.hazard_ratio(fit, {"arm": "b"}, {"arm": "a"}, [1]).iloc[0], wanted)
    table = hazreg.hazard_ratio_table(fit)
    assert_allclose(table.estimates.query("level == 'b'")[parts].iloc[0], wanted)
    assert_allclose(table.estimates[parts].iloc[0], fit.hazard_ratios().loc["x"])
    assert "profile-likelihood" in " ".join(table.notes)


def test_tables_describe_frailties_and_ridges_truly():
    notes = " ".join(hazreg.hazard_ratio_table(fitted("gamma")).notes)
    assert "frailty(centre)" in notes
    assert "robust" not in notes
    assert set(hazreg.hazard_ratio_table(fitted("ridge")).estimates.variable) == {"x", "z", "arm"}
    with pytest.raises(HazregError, match="shrunk together"):
        hazreg.hazard_ratio_table(fitted("ridge"), unadjusted=True)


def test_a_path_that_never_changes_is_an_ordinary_curve_until_it_ends():
    fit = coxph("Surv(entry, time, event) ~ x", DATA)
    path = {"entry": [1, 0], "time": [2, 1], "x": 0.4, "who": "A"}
    along = fit.predict(path, id="who")
    assert_allclose(along.conf_int(TIMES), fit.predict({"x": [0.4]}).conf_int(TIMES))
    assert along.survival([2.5]).isna().all(axis=None)
    with pytest.raises(HazregError, match="overlaps"):
        fit.predict(path | {"time": [2, 1.5]}, id="who")


def test_the_plot_of_a_path_shows_its_curve_and_ends_with_it():
    fit = coxph("Surv(entry, time, event) ~ x", DATA)
    along = fit.predict({"entry": [0, 1], "time": [1, 2], "x": [0, 1], "who": "A"}, id="who")
    times, survival = fit.plot(along).lines[0].get_data()
    drawn = ~np.isnan(survival)
    assert times[~drawn].min() == pytest.approx(2, rel=1e-5)
    assert survival[drawn][-1] == pytest.approx(along.survival([2]).iloc[0, 0])
    pyplot.close("all")


@pytest.mark.parametrize("term", ["I(arm == 'b')", "C(arm == 'b', Sum)", "ordered(arm == 'b')"])
def test_zph_draws_two_levels_as_their_log_hazard_ratio(term):
    axes = np.ravel(coxph(RIGHT + term, DATA).zph().plot())[0]
    log = coxph(RIGHT + "I((arm == 'b') * 1)", DATA).params.iloc[0]
    assert axes.get_ylabel() == "Log hazard ratio, TRUE against FALSE"
    assert any(np.allclose(line.get_ydata(), log) for line in axes.lines)
    pyplot.close("all")


@pytest.mark.parametrize(
    ("model", "right", "keywords", "cause"),
    [
        (coxph, "pspline(x):arm", {}, "not crossed"),
        (coxph, "I(2 * pspline(x))", {}, "term of its own"),
        (coxph, "pspline(site)", {}, "too few different values"),
        (coxph, "x + frailty(centre) + (1 | site)", {}, "one frailty"),
        (coxph, "x + frailty(centre)", {"cluster": "centre"}, "cannot be combined"),
        (coxph, "x + frailty(centre)", {"weights": "share"}, "sampling weights"),
        (coxph, "x + frailty(centre, distribution='t')", {}, "gamma"),
        (coxph, "x", {"tt": "x * t"}, "no term such as tt"),
        (coxph, "tt(x)", {"tt": "x * (t - mean(t))"}, "uses a summary"),
        (coxph, "tt(x)", {"tt": "x / (t - 1)"}, "must be finite"),
        (coxph, "tt(x) + frailty(centre)", {}, "cannot combine"),
        (coxph, "x", {"firth": True, "weights": "share"}, "independent rows"),
        (survreg, "tt(x)", {}, "does not support"),
        (survreg, "x + frailty(share)", {}, "one time"),
        (survreg, "x + frailty(centre)", {"dist": "gaussian"}, "multiplies times"),
        (hazreg.hare, "pspline(x)", {}, "does not support"),
    ],
)
def test_refusals(model, right, keywords, cause):
    with pytest.raises(HazregError, match=cause):
        model(RIGHT + right, DATA, **keywords)


def test_tt_has_bands_however_many_events_are_tied():
    data = DATA.assign(time=np.arange(len(DATA)) // 20 + 1, event=1)
    fit = coxph(RIGHT + "arm + tt(x)", data, tt="x + 0 * t")
    expected = coxph(RIGHT + "arm + x", data).predict(data[:2]).conf_int([3])
    assert_allclose(fit.predict(data[:2]).conf_int([3]), expected, rtol=1e-6)


def test_a_frailty_has_its_distribution_at_the_first_entry():
    late = DATA.assign(entry=DATA.entry + 0.5, time=DATA.time + 0.5)
    fit = fit_to("survreg frailty", late, "Surv(entry, time, event) ~ ", id=False)
    ratio = hazreg.hazard_ratio(fit, {"x": 1}, {"x": 0}, [1, 4])
    assert_allclose(ratio["estimate"], np.exp(-fit.params["x"] / fit.scale))
    new = {"x": [0], "arm": ["a"], "centre": ["new"]}
    cumhaz, spread = (
        fit.predict_given_effects(new).cumhaz([2]).iloc[0, 0],
        fit.frailty.variance**0.5,
    )
    wanted = stats.norm(0, spread / fit.scale).expect(
        lambda u: np.exp(-cumhaz * np.exp(min(u, 50)))
    )
    assert_allclose(fit.predict(new).conf_int([2])["estimate"], wanted, 1e-6)


def test_pooled_firth_fits_have_hazard_ratios():
    tables = [DATA.assign(x=DATA.x + k * DATA.z / 10) for k in range(3)]
    pooled = hazreg.pool([fit_to("firth", table) for table in tables])
    ratio = hazreg.hazard_ratio(pooled, {"arm": "b"}, {"arm": "a"}, [1.0])
    assert_allclose(ratio.iloc[0], pooled.hazard_ratios().loc["armb"], 1e-4)


def test_the_bands_of_a_robust_fit_with_tt_come_from_resamples():
    fit = fit_to("tt", DATA, cluster="family")
    assert not fit.predict(DATA[:1]).distributions.has_errors
    bands = hazreg.confidence_bands(fit, DATA[:1], TIMES, resamples=3, seed=1, n_jobs=1)
    assert bands.attrs["interval"] == "bootstrap"


def test_a_spline_that_diverges_is_not_blamed_on_an_outlier():
    with pytest.warns(HazregWarning, match="infinity"):
        fit_to("pspline", DATA.assign(x=-DATA.time, event=DATA.time == DATA.time.min()))


@pytest.mark.parametrize("alpha", [0, 1])
def test_refits_of_a_penalised_path_keep_lambda_and_free_the_effect(alpha):
    fit = hazreg.coxnet(RIGHT + "x + z", DATA, alpha=alpha, lambdas=[1, 0.3], folds=2, seed=1)
    refit = fit.reselection(["x"]).fit(fit.model_frame())
    assert refit.cv_deviance is None
    assert refit.chosen_lambda == pytest.approx(fit.chosen_lambda / 2)  # z's factor is then 2.
    ratio = hazreg.hazard_ratio(fit, {"x": 1}, {"x": 0}, [1], resamples=40, seed=1, n_jobs=1)
    plain = np.exp(coxph(RIGHT + "x", DATA).params["x"])
    assert ratio["estimate"].item() < ratio["lower"].item() < plain < ratio["upper"].item()
    table = hazreg.hazard_ratio_table(fit, resamples=2, n_jobs=1).estimates
    assert table.query("variable == 'z'")["lower"].isna().all() == (alpha == 1)


def test_a_time_transform_has_no_concordance_of_its_own():
    fit = coxph(RIGHT + "x + tt(x)", DATA, tt="x * log(t)")
    with pytest.raises(HazregError, match=r"changes with time. hazreg.evaluate\(fit\)"):
        _ = fit.concordance
    assert {"concordance", "auc"} <= set(hazreg.evaluate(fit).estimate.index)

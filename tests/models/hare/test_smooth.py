"""Smooth HARE: known truths, invariances, its keywords, and what the user sees."""

import numpy as np
import pandas as pd
import pytest
from hare_cases import GBSG, VETERAN, plus
from smooth_cases import FORMULA, TRUTHS, Truth, trial

import hazreg
from hazreg import HazregError, HazregWarning
from hazreg.cli import main
from hazreg.datasets import load
from hazreg.sklearn import Estimator

TIMES = [30, 100, 300]


def smooth(formula, data, **keywords):
    return hazreg.hare(formula, data, method="smooth", **keywords)


def survival(fit, data, times=TIMES):
    return fit.predict(data).survival(times).to_numpy()


@pytest.fixture(scope="module")
def veteran():
    return load("veteran")


@pytest.fixture(scope="module")
def mixed():
    return smooth(FORMULA, TRUTHS["mixed"].draw(3000, 0))


def test_it_finds_each_kind_of_effect_where_it_is(mixed):
    effects = mixed.effects()
    found = {test: set(effects.index[effects[test] < 0.001]) for test in effects.filter(like="p_")}
    assert found == {"p_curvature": {"x0", "x2"}, "p_time": {"x1"}, "p_interaction": {"x3", "x4"}}
    assert effects.loc["x4", "partner"] == "x3"  # x4 has no effect alone.
    assert effects["share"].sum() == pytest.approx(1)
    assert effects.loc[["x6", "x7", "x8", "x9"], "share"].sum() < 0.02
    lower, upper = effects.loc["x5", ["lower", "upper"]]
    assert lower < np.exp(-0.2 * 1.349) < upper


@pytest.mark.parametrize("name", ["smooth", "mixed", "hinges"])
def test_it_is_closer_to_the_truth_than_the_stepwise_method(name):
    truth, data = TRUTHS[name], TRUTHS[name].draw(3000, 1)
    assert truth.error(smooth(FORMULA, data)) < truth.error(hazreg.hare(FORMULA, data))


def test_a_large_table_places_a_corner_and_a_step():
    truth = Truth(lambda t, x0, x2, **_: -1 + plus(x0 - 0.5) + 0.6 * (x2 > -0.3))
    fit = smooth("Surv(time, event) ~ x0 + x2 + x3", truth.draw(12_000, 0))
    knots = {name.split(",")[0]: name for name in fit.names if "," in name}
    assert float(knots["h(x0"][5:-1]) == pytest.approx(0.5, abs=0.15)
    assert float(knots["step(x2"][8:-1]) == pytest.approx(-0.3, abs=0.1)
    assert not any("x3" in name for name in knots)


def test_a_large_table_finds_a_curved_interaction():
    truth = Truth(lambda t, x0, x2, **_: -1 + 0.3 * np.cos(1.5 * x0) * x2)
    fit = smooth("Surv(time, event) ~ x0 + x2 + x3", truth.draw(8000, 0))
    assert fit.effects().loc["x0", "p_interaction"] < 1e-6
    assert truth.error(fit) < 0.025  # Without the product it is 0.06.


def test_a_product_is_found_among_many_columns():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(800, 60))).add_prefix("x")
    data = data.assign(time=rng.exponential(np.exp(-0.5 * data["x7"] * data["x41"])), event=1)
    effects = smooth(FORMULA, data, linear=True, prophaz=True).effects()
    assert set(effects.index[effects["p_interaction"] < 0.001]) == {"x7", "x41"}


def test_null_data_give_uniform_p_values():
    null = Truth(lambda t, x0, **_: 0 * x0 - 0.5)
    fits = [smooth("Surv(time, event) ~ x0 + x1 + x8 + x9", null.draw(300, s)) for s in range(50)]
    pvalues = pd.concat([fit.effects().filter(like="p_") for fit in fits])
    assert ((pvalues < 0.05).sum() / pvalues.count()).max() < 0.09
    assert pvalues[["p_curvature", "p_time"]].mean().to_numpy() == pytest.approx(0.5, abs=0.07)


def test_an_unshrunk_linear_model_with_a_constant_hazard_is_exponential_regression(veteran):
    formula, names = "Surv(time, status) ~ karno + celltype", ["karno", "celltype"]
    fit = smooth(formula, veteran, keep=names, linear=[*names, "t"], additive=True)
    exact = hazreg.survreg(formula, veteran, dist="exponential")
    assert fit.params.iloc[1:].to_dict() == pytest.approx((-exact.params[1:]).to_dict(), abs=1e-4)
    assert fit.bse.to_numpy()[1:] == pytest.approx(exact.bse.to_numpy()[1:], rel=0.01)
    assert (fit.llf, fit.llnull) == pytest.approx((exact.llf, exact.llnull))
    assert fit.df_model == pytest.approx(4, abs=1e-3)


def test_the_likelihood_is_that_of_the_predicted_curves(mixed):
    y, curves = mixed.rows().y, mixed.predict()
    loglik = np.log(curves.at(y.time, "hazard"))[y.event].sum() - curves.at(y.time, "cumhaz").sum()
    assert mixed.llf == pytest.approx(loglik, abs=1e-3)


def test_units_origins_references_and_order_change_nothing(veteran):
    other = veteran.sample(frac=1, random_state=0).assign(
        time=lambda d: d["time"] * 86_400,
        karno=lambda d: d["karno"] / 1e6,
        age=lambda d: d["age"] + 1e5,
        trt=lambda d: d["trt"].map({1: "usual", 2: "new"}),
        celltype=lambda d: pd.Categorical(d["celltype"], sorted(set(d["celltype"])), ordered=True),
    )
    for first, second in [
        (VETERAN, "Surv(time, status) ~ prior + age + diagtime + karno + celltype + trt"),
        ("Surv(time, status) ~ celltype * age", "Surv(time, status) ~ age * celltype"),
    ]:
        changed = survival(smooth(second, other), other.sort_index(), np.multiply(TIMES, 86_400))
        assert changed == pytest.approx(survival(smooth(first, veteran), veteran), abs=1e-7)


@pytest.mark.parametrize("keep", [None, "x"])
@pytest.mark.parametrize("outlier", [999, -1e9])
def test_one_outlier_does_not_bend_the_effect_of_the_other_values(outlier, keep):
    data = trial("proportional").draw(2000, 0)
    without = smooth(FORMULA, data[1:], keep=keep).effects().loc["x"]
    data.loc[0, "x"] = outlier
    found = smooth(FORMULA, data, keep=keep).effects().loc["x"]
    assert found["estimate"] == pytest.approx(without["estimate"], rel=0.02)
    assert found["p_curvature"] > 0.01


def test_threads_change_no_digit_and_equal_rows_get_equal_risks():
    data = TRUTHS["mixed"].draw(5000, 2)
    one, two = (smooth(FORMULA, data, n_jobs=count) for count in (1, 2))
    assert np.array_equal(one.coefficients, two.coefficients)
    assert one.risk(data.iloc[[3] * 37]).nunique() == 1


def test_weights_and_split_follow_up(veteran):
    counts = np.random.default_rng(0).integers(1, 4, len(veteran))
    counted = smooth(VETERAN, veteran, weights=counts, weight_type="frequency")
    repeated = smooth(VETERAN, veteran.loc[veteran.index.repeat(counts)])
    sampled, rescaled = (smooth(VETERAN, veteran, weights=counts * k) for k in (0.3, 700.1))
    whole = veteran.assign(start=0.0, id=veteran.index)
    late = whole[whole["time"] > 50.5]
    parts = [whole.drop(late.index), late.assign(time=50.5, status=0), late.assign(start=50.5)]
    split = smooth(VETERAN.replace("(time", "(start, time"), pd.concat(parts), id="id")
    for a, b in [(counted, repeated), (sampled, rescaled), (split, smooth(VETERAN, veteran))]:
        pd.testing.assert_frame_equal(a.effects(), b.effects(), rtol=1e-6)
        assert a.llf == pytest.approx(b.llf)


def test_copies_within_a_cluster_add_no_evidence():
    data = trial("proportional").draw(400, 0).assign(patient=np.arange(400))
    formula = "Surv(time, event) ~ rx + x + z + noise"
    once, copied = smooth(formula, data), smooth(formula, pd.concat([data] * 8), cluster="patient")
    assert copied.df_model < 1.3 * once.df_model
    assert copied.bse["x"] == pytest.approx(once.bse["x"], rel=0.15)
    assert "robust" in str(copied.summary())


def test_a_case_cohort_sample_neither_hides_nor_invents_effects():
    truth = Truth(lambda t, x0, x1, **_: -4.2 + 0.5 * x0 - 0.5 * x1)
    cohort = truth.draw(8000, 0)
    sample = cohort[cohort["event"] | (np.random.default_rng(0).random(8000) < 0.047)]
    fit = smooth(FORMULA, sample, weights=np.where(sample["event"], 1, 1 / 0.047))
    assert abs(fit.params["x0"] - 0.5) < 2.5 * fit.bse["x0"] < 0.25
    assert truth.error(fit) < 0.012


def test_many_levels_are_a_random_effect():
    rng = np.random.default_rng(0)
    effects, centre = rng.normal(0, 0.4, 60), rng.integers(60, size=900)
    data = pd.DataFrame({"centre": pd.Categorical(centre), "event": 1})
    data["time"] = rng.exponential(np.exp(-effects[centre]))
    new = pd.DataFrame({"centre": pd.Categorical(np.arange(60))})
    fit = smooth(FORMULA, data)
    errors = [np.std(each.risk(new) - effects) for each in (fit, hazreg.coxph(FORMULA, data))]
    assert errors[0] < 0.9 * errors[1]
    assert len(fit.effects()) == 1


def test_heavily_tied_times_follow_kaplan_meier():
    time = np.ceil(np.random.default_rng(0).exponential(10, 2000))
    data = pd.DataFrame({"time": np.minimum(time, 10), "event": time <= 10})
    fit = smooth("Surv(time, event) ~ 1", data)
    assert survival(fit, data[:1], [1, 5])[0] == pytest.approx(np.exp([-0.1, -0.5]), abs=0.02)


@pytest.mark.parametrize("method", ["smooth", "stepwise"])
def test_visits_are_better_read_as_intervals_than_as_midpoints(method):
    truth = Truth(lambda t, x0, **_: -0.5 + np.log(t) + 1.2 * plus(x0))
    data = truth.visits(6000, 0)
    fit = hazreg.hare(
        "Surv(left, right, type='interval2') ~ x0 + x2", data, method=method, prophaz=True
    )
    midpoints = hazreg.hare("Surv(time, event) ~ x0 + x2", data, method=method, prophaz=True)
    assert truth.effect_error(fit) < min(0.08, 0.7 * truth.effect_error(midpoints))
    assert abs(fit.residuals().mean()) < 1e-3
    assert "tied" not in str(fit.summary())


def test_intervals_from_visits_cover_a_hinge():
    truth = Truth(lambda t, x0, **_: -0.5 + np.log(t) + 1.2 * plus(x0))
    values, scores = np.array([-1.5, -0.75, 0.75, 1.5, 0]), []
    for seed in range(30):
        fit = smooth("Surv(left, right, type='interval2') ~ x0", truth.visits(600, seed))
        curves, at = fit.predict({"x0": values}).distributions, np.array([[0.75]])
        own, reference = curves.take(slice(-1)), curves.take(slice(-1, None))
        miss = own.log_hazard_ratio(reference, at)[:, 0] - 1.2 * plus(values[:-1])
        scores.append(miss / own.log_hazard_ratio_se(reference, at)[:, 0])
    assert np.mean(np.abs(scores) < 1.96) > 0.88
    assert np.sqrt(np.mean(np.square(scores))) > 0.6  # They are not simply too wide.


def test_intervals_cover_a_steep_rise_that_is_taken_for_a_step():
    def rise(x):
        return 1.4 * np.tanh(3 * x) / 2

    truth, values = Truth(lambda t, x0, **_: -0.5 + rise(x0)), np.linspace(-0.3, 0.3, 7)
    scores, at = [], np.array([[0.75]])
    for seed in range(40):
        fit = smooth("Surv(time, event) ~ x0", truth.draw(600, seed))
        if any(name.startswith("step(") for name in fit.names):
            curves = fit.predict({"x0": [*values, -1.0]}).distributions
            own, reference = curves.take(slice(-1)), curves.take(slice(-1, None))
            miss = own.log_hazard_ratio(reference, at)[:, 0] - rise(values) + rise(-1.0)
            scores.append(miss / own.log_hazard_ratio_se(reference, at)[:, 0])
    assert len(scores) >= 5
    assert np.mean(np.abs(scores) < 1.96) > 0.9
    assert np.sqrt(np.mean(np.square(scores))) > 0.6  # They are not simply too wide.


def delayed_trial(arms, seed):
    """From time 0.6 the last arm's log hazard ratio is -1.3."""
    data = Truth(
        lambda t, arm, **_: -0.5 - 1.3 * (arm == arms - 1) * (t > 0.6),
        lambda n, _: pd.DataFrame({"arm": np.arange(n) % arms}),
    ).draw(700 * arms, seed)
    return data.assign(arm=np.array(list("abc"))[data["arm"]])


@pytest.mark.parametrize(("arms", "keep"), [(2, "arm"), (2, "arm:time"), (3, "arm")])
def test_intervals_cover_a_delayed_effect(arms, keep):
    scores, times = [], np.array([[0.4, 0.5, 0.7, 0.8]])
    for seed in range(25):
        fit = smooth("Surv(time, event) ~ arm", delayed_trial(arms, seed), keep=keep)
        curves = fit.predict({"arm": ["abc"[arms - 1], "a"]}).distributions
        own, reference = curves.take(slice(1)), curves.take(slice(1, None))
        miss = own.log_hazard_ratio(reference, times) + 1.3 * (times > 0.6)
        scores.append(miss / own.log_hazard_ratio_se(reference, times))
    assert np.mean(np.abs(scores) < 1.96) > 0.88
    assert np.sqrt(np.mean(np.square(scores))) > 0.6  # They are not simply too wide.


def test_intervals_from_visits_cover_a_delayed_effect():
    truth = Truth(lambda t, x1, **_: -0.5 - 1.3 * x1 * (t > 0.6))
    hits, times = [], np.array([[0.4, 0.5, 0.8, 1.0]])
    for seed in range(20):
        data = truth.visits(2000, seed)
        fit = smooth("Surv(left, right, type='interval2') ~ x1", data, keep="x1:time")
        curves = fit.predict({"x1": [1, 0]}).distributions
        own, reference = curves.take(slice(1)), curves.take(slice(1, None))
        miss = own.log_hazard_ratio(reference, times) + 1.3 * (times > 0.6)
        hits.append(np.abs(miss) < 1.96 * own.log_hazard_ratio_se(reference, times))
    assert np.mean(hits) > 0.8


def test_intervals_near_a_delayed_effect_do_not_depend_on_the_coding():
    data = delayed_trial(3, 0)

    def errors(term):
        fit = smooth(f"Surv(time, event) ~ {term}", data)
        assert not fit.reported.all()
        curves = fit.predict({"arm": list("abc")}).distributions
        return curves.log_survival_se(np.array([[0.6, 1.0]]))

    assert errors("C(arm, Sum)") == pytest.approx(errors("arm"), rel=1e-6)


@pytest.mark.parametrize(
    ("log_hazard", "term"),
    [
        (lambda t, x0, **_: -0.5 + (x0 > 0.3), "e(x0).1"),
        (lambda t, x1, **_: -0.5 - 1.5 * x1 * (t > 0.6), "z(x1):e(time).1"),
    ],
)
def test_error_terms_change_intervals_and_nothing_else(log_hazard, term, monkeypatch, tmp_path):
    data, times = Truth(log_hazard).draw(1500, 0), [0.5, 1.0]
    fit = smooth("Surv(time, event) ~ x0 + x1", data)
    fit.save(tmp_path / "fit.hazreg")
    monkeypatch.setattr("hazreg.models.hare.smooth.fit.step_errors", lambda *_: [])
    plain = smooth("Surv(time, event) ~ x0 + x1", data)
    assert term in fit.names
    for own in (fit, hazreg.load(tmp_path / "fit.hazreg")):
        assert str(own.summary(coefficients=True).tables[-1]) == str(
            plain.summary(coefficients=True).tables[-1]
        )
        pd.testing.assert_frame_equal(own.cov_params(), plain.cov_params())
    slopes = np.eye(len(plain.params))[1:]
    assert fit.wald_test(slopes).df_denom == len(slopes)
    assert fit.t_test(slopes).sd == pytest.approx(plain.bse.to_numpy()[1:])
    assert term not in str(hazreg.pool([fit, fit]).summary())
    assert fit.aic == pytest.approx(plain.aic, rel=1e-12)
    assert survival(fit, data, times) == pytest.approx(survival(plain, data, times), rel=1e-12)
    own, saved, without = (
        each.predict(data).distributions.log_survival_se(np.array([times]))
        for each in (fit, hazreg.load(tmp_path / "fit.hazreg"), plain)
    )
    assert saved == pytest.approx(own)
    assert (own >= without * (1 - 1e-9)).all()
    assert (own > 1.1 * without).any()


def test_intervals_near_a_step_do_not_depend_on_the_sign_or_unit():
    data = Truth(lambda t, x0, **_: -0.5 + 1.2 * (x0 > 0.3)).draw(500, 1)

    def errors(unit):
        fit = smooth("Surv(time, event) ~ x0", data.assign(x0=data["x0"] * unit))
        assert not fit.reported.all()
        curves = fit.predict({"x0": np.linspace(-1, 1, 21) * unit}).distributions
        return curves.log_survival_se(np.array([[1.0]]))

    assert errors(-1000) == pytest.approx(errors(1), rel=1e-6)


def test_corners_widen_the_intervals_of_bent_effects_only(monkeypatch):
    def covariances():
        bent = Truth(lambda t, x0, **_: -1 + 1.2 * plus(x0))
        return [smooth(FORMULA, each.draw(500, 0)).covariance for each in (TRUTHS["linear"], bent)]

    straight, bent = covariances()
    monkeypatch.setattr("hazreg.models.hare.smooth.covariance.rounding_errors", lambda draft: [])
    plain_straight, plain_bent = covariances()
    assert straight == pytest.approx(plain_straight)
    assert np.trace(bent) > 1.01 * np.trace(plain_bent)


@pytest.mark.parametrize("method", ["smooth", "stepwise"])
def test_competing_risks_have_their_known_incidences(method):
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    latent = np.vstack([rng.uniform(1, 4, 3000), rng.exponential([np.exp(1 - x), 2 + 0 * x])])
    status = pd.Categorical.from_codes(latent.argmin(axis=0), ["censored", "relapse", "death"])
    data = pd.DataFrame({"time": latent.min(axis=0), "status": status, "x": x})
    fit = hazreg.hare("Surv(time, status) ~ x", data, method=method)
    rates = np.exp([-2.0, -1.0, 0.0])
    expected = rates / (rates + 0.5) * -np.expm1(-2 * (rates + 0.5))
    found = fit.predict({"x": [-1, 0, 1]}).incidence("relapse", [2]).to_numpy()[:, 0]
    assert found == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("method", ["smooth", "stepwise"])
def test_competing_risks_in_whole_years_are_not_underestimated(method):
    latent = np.random.default_rng(0).exponential(1 / 0.25, (2, 8000))
    first = latent.min(axis=0)
    codes = np.where(first < 5, 1 + latent.argmin(axis=0), 0)
    status = pd.Categorical.from_codes(codes, ["censored", "relapse", "death"])
    data = pd.DataFrame({"time": np.ceil(np.minimum(first, 5)), "status": status})
    fit = hazreg.hare("Surv(time, status) ~ 1", data, method=method)
    # Were the other cause's events to survive their whole year, this would be 0.416.
    assert fit.predict(data[:1]).event_free().survival([2]).iloc[0, 0] == pytest.approx(
        np.exp(-1), abs=0.015
    )
    for again in (fit["death"].refit(), fit["death"].refit(subset=np.arange(8000) > 0)):
        assert survival(again, data[:1], [2]) == pytest.approx(np.exp(-0.5), abs=0.015)


def test_a_kept_change_with_time_is_tested_and_followed():
    fit = smooth(FORMULA, trial("crossing").draw(2000, 0), keep="rx:time")
    times = np.array([0.2, 1.0, 1.8])
    ratios = hazreg.hazard_ratio(fit, {"rx": 1}, {"rx": 0}, times)
    assert np.log(ratios["estimate"]).to_numpy() == pytest.approx(0.6 * (times - 1), abs=0.25)
    assert fit.time_varying == ["rx"]
    assert "Test of proportional hazards for rx: P" in str(fit.summary())


def test_keywords_restrict_the_effects(veteran):
    def tested(**keywords):
        tests = smooth(VETERAN, veteran, **keywords).effects().filter(like="p_")
        return {name: set(column.dropna().index) for name, column in tests.items()}

    assert not tested(prophaz=True)["p_time"]
    assert not tested(linear=True)["p_curvature"]
    assert tested(linear="age")["p_curvature"] == {"karno", "diagtime"}
    assert tested(additive=True, linear=True) == {name: set() for name in tested()}
    only = tested(include=["karno:time", "trt:age"])
    assert (only["p_time"], only["p_interaction"]) == ({"karno"}, {"trt", "age"})
    assert "karno" not in tested(exclude="karno:time")["p_time"]
    assert smooth(VETERAN, veteran, prophaz=True).is_proportional
    assert smooth(VETERAN, veteran, keep="trt:age").summary(coefficients=True).tables[-1].title


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"bag": 10}, "'bag' can only go with"),
        ({"penalty": 2, "degree": 3}, "'penalty'.* 'degree'"),
        ({"keep": "h(age-50)"}, "no knots"),
        ({"keep": "agee"}, "not in the formula"),
        ({"keep": "trt:time", "prophaz": True}, "forbids"),
        ({"include": "trt:age", "exclude": "trt:time"}, "not both"),
        ({"cluster": np.zeros(137)}, "several clusters"),
    ],
)
def test_refusals(veteran, keywords, message):
    with pytest.raises(HazregError, match=message):
        smooth(VETERAN, veteran, **keywords)


def test_a_group_without_events_is_shrunk_unless_it_is_kept(veteran):
    data = veteran.assign(spared=1 - veteran["status"])
    assert smooth("Surv(time, status) ~ spared", data).effects().loc["spared", "lower"] > 1e-3
    with pytest.warns(HazregWarning, match="do not determine every kept effect of 'spared'"):
        fit = smooth("Surv(time, status) ~ spared", data, keep="spared")
    assert "not estimable" in str(fit.summary())


@pytest.mark.parametrize("start", [0.0, 0.4])
def test_analytic_errors_equal_those_of_finite_differences(start):
    fit = smooth(FORMULA, trial("crossing").draw(200, 0), keep="rx:time")
    rows, weights = fit.rows(fit.rows().source[:5]), np.arange(1.0, 6)
    times = np.array([[0.2, 1.0, 3.5]])

    def curves(coefficients):
        return fit.with_coefficients(coefficients).distributions(rows).given(np.full((5, 1), start))

    def statistics(coefficients):
        own = curves(coefficients)
        means = weights @ np.stack([own.survival(times), own.rmst(times)]) / 15
        return np.vstack([own.cumhaz(times), means, np.log(own.hazard(times + start))])

    steps = 1e-6 * np.eye(len(fit.names))
    slopes = [statistics(fit.coefficients + s) - statistics(fit.coefficients - s) for s in steps]
    slopes, own = np.moveaxis(slopes, 0, -1) / 2e-6, curves(fit.coefficients)

    def errors(gradients):
        return np.sqrt(np.sum(gradients @ fit.covariance * gradients, axis=-1))

    assert own.log_survival_se(times) == pytest.approx(errors(slopes[:5]), abs=1e-7)
    assert own.mean_gradients(weights, times[0]) == pytest.approx(slopes[5:7], abs=1e-5)
    ratio_errors = own.log_hazard_ratio_se(own.take(slice(1)), times + start)
    assert ratio_errors == pytest.approx(errors(slopes[7:] - slopes[7]), abs=1e-7)


def test_a_saved_model_keeps_its_summary_intervals_and_plots(mixed, tmp_path):
    mixed.save(tmp_path / "fit")
    loaded, new = hazreg.load(tmp_path / "fit"), mixed.rows().source[:3]
    assert str(loaded.summary()) == str(mixed.summary())
    assert loaded.predict(new).conf_int([1]).equals(mixed.predict(new).conf_int([1]))
    axes = loaded.plot_effects(["x1", "x4"], labels={"x1": "Arm", "time": "Years"})
    assert [ax.get_xlabel() for ax in axes] == ["Arm", "x4", "Years", "x3"]
    assert axes[2].get_title() == "Arm: 1 vs 0"
    assert axes[0].get_ylim() == axes[1].get_ylim()
    with pytest.raises(HazregError, match="no term 'arm'"):
        loaded.plot_effects(labels={"arm": "Arm"})
    with pytest.raises(HazregError, match="no term 'x11'"):
        loaded.plot_effects("x11")


def test_effects_of_a_saved_model_have_intervals_without_a_refit(veteran, tmp_path, monkeypatch):
    fit = smooth("Surv(time, status) ~ trt + karno", veteran, keep="trt")
    fit.save(tmp_path / "fit")
    monkeypatch.setattr("hazreg.models.hare.front.fit_smooth", None)

    def limits(model):
        tables = [
            hazreg.hazard_ratio(model, {"trt": 2}, {"trt": 1}, TIMES, at=veteran),
            hazreg.effect_curve(model, "karno", [30, 80], 60, [100], at=veteran),
            hazreg.confidence_bands(model, veteran[:2], TIMES),
            hazreg.standardize(model, veteran, "trt", TIMES).difference,
        ]
        return np.vstack([table[["lower", "estimate", "upper"]] for table in tables])

    assert (np.diff(limits(fit)) > 0).all()
    assert limits(hazreg.load(tmp_path / "fit")) == pytest.approx(limits(fit))
    assert "Wald" in str(hazreg.hazard_ratio_table(fit))


def test_scikit_learn_and_the_command_line_give_the_same_fit(veteran, capsys):
    fit = smooth(VETERAN, veteran, keep="trt")
    estimator = Estimator("hare", VETERAN, method="smooth", keep="trt").fit(veteran)
    assert estimator.predict(veteran) == pytest.approx(fit.risk(veteran).to_numpy())
    assert main(["fit", "hare", VETERAN, "veteran", "--method", "smooth", "--keep", "trt"]) == 0
    assert str(fit.summary()).strip() in capsys.readouterr().out


def test_no_covariates_give_a_hazard_with_a_band():
    time = np.random.default_rng(0).weibull(1.5, 2000)
    fit = smooth("Surv(time) ~ 1", {"time": time})
    times = np.array([0.3, 0.8, 1.5])
    bands = hazreg.confidence_bands(fit, {"any": [0]}, times, quantity="hazard", alpha=0.01)
    assert (bands["lower"] < 1.5 * times**0.5).all()
    assert (bands["upper"] > 1.5 * times**0.5).all()
    assert (bands["upper"] / bands["lower"]).max() < 1.4
    assert [ax.get_ylabel() for ax in fit.plot_effects()] == ["Hazard"]


@pytest.mark.live_r
@pytest.mark.parametrize("case", ["plain", "tied and weighted", "visits", "visits, stepwise"])
def test_r_refits_the_basis(case, veteran):
    if case == "plain":
        fit = smooth(GBSG, load("gbsg")[::3], keep="hormon:time")
    elif case == "tied and weighted":
        data = veteran.assign(time=np.ceil(veteran["time"] / 30), w=veteran["age"] / 50)
        fit = smooth("Surv(time, status) ~ karno + celltype", data, weights="w")
    else:
        formula, data = "Surv(left, right, type='interval2') ~ x0", TRUTHS["mixed"].visits(200, 0)
        fit = hazreg.hare(formula, data, method="smooth" if case == "visits" else "stepwise")
    assert hazreg.crosscheck(fit).ok
    if case == "plain":
        assert not hazreg.crosscheck(fit.with_coefficients(1.01 * fit.coefficients)).ok

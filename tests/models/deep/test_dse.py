"""Deep Survival Experts."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from deep_cases import FORMULA, simulate
from numpy.testing import assert_allclose
from published_splits import published_split
from scipy import integrate, stats

import hazreg
from hazreg import HazregError, dse

DATA = simulate(300)
FAMILIES = ["weibull", "lognormal", "loglogistic"]


@pytest.fixture(scope="module")
def fit():
    return dse(FORMULA, DATA, seed=0, members=2, epochs=60)


@pytest.fixture(scope="module")
def paper_fit():
    return dse(FORMULA, DATA, preset="paper", seed=0, epochs=200)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("case", ["plain", "weighted", "truncated"])
def test_one_expert_without_covariates_is_rs_fit(r_answers, case, family):
    answers = r_answers("deep")
    response = "Surv(entry, time, event)" if case == "truncated" else "Surv(time, event)"
    weights = "w" if case == "weighted" else None
    cases, expected = pd.DataFrame(answers["cases"]), answers[case][family]
    fit = dse(f"{response} ~ 1", cases, experts=1, distribution=family, weights=weights, id=False)
    expert = fit.experts().iloc[0]
    assert expert["shape"] == pytest.approx(expected["shape"], rel=1e-6)
    assert expert["scale"] == pytest.approx(expected["scale"], rel=1e-6)
    assert fit.loglik == pytest.approx(expected["loglik"], rel=1e-10)
    assert "Deep Survival Experts" in fit.summary().as_text()


def test_training_one_linear_expert_reaches_survreg(r_answers):
    answers = r_answers("deep")
    plain = {"hidden": (), "l2": 0, "validation": 0, "scaling": "standard", "batch_size": 256}
    formula, cases = "Surv(time, event) ~ karno + age", pd.DataFrame(answers["cases"])
    fit = dse(formula, cases, weights="w", experts=1, members=1, epochs=3000, seed=0, **plain)
    assert_allclose(fit.predict().median(), answers["regression"]["median"], rtol=1e-3)
    assert fit.loglik == pytest.approx(answers["regression"]["loglik"], abs=1e-3)


def test_two_known_experts_are_recovered():
    rng = np.random.default_rng(0)
    a = rng.normal(size=3000)
    late = rng.random(3000) < 1 / (1 + np.exp(-2 * a))
    time = np.where(late, 50 * rng.weibull(4, 3000), 8 * rng.weibull(1.5, 3000))
    data = pd.DataFrame({"a": a, "time": time.clip(max=65), "event": time < 65})
    fit = dse("Surv(time, event) ~ a", data, experts=2, scale_head=False, l2=1, seed=0)
    table = fit.experts()
    assert_allclose(table[["shape", "scale", "share"]], [[1.5, 8, 0.5], [4, 50, 0.5]], rtol=0.08)
    assert np.abs(fit.gate()["expert 2"] - 1 / (1 + np.exp(-2 * a))).mean() < 0.03


def test_the_papers_predictions_follow_from_its_gate_and_experts(paper_fit):
    table, gate = paper_fit.experts(), paper_fit.gate(DATA).to_numpy()
    law = stats.weibull_min(table["shape"], scale=table["scale"])
    assert_allclose(table["median"], law.median())
    assert table["median"].is_monotonic_increasing
    assert_allclose(table["share"], gate.mean(axis=0))
    assert_allclose(paper_fit.predict(DATA).survival([7])[7], gate @ law.sf(7))
    assert_allclose(paper_fit.expert_median(DATA), gate @ law.median())
    assert_allclose(paper_fit.risk(DATA), -gate @ law.median())


def test_the_preset_is_table_4_unless_overridden(paper_fit):
    model, settings = paper_fit.expert_settings, paper_fit.settings
    assert (model.experts, settings.hidden, settings.learning_rate) == (3, (7,), 0.001)
    assert (model.prior_weight, model.bias_weight, model.elbo) == (0.01, 0.001, True)
    assert not paper_fit.refit(elbo=False, epochs=2).expert_settings.elbo
    assert paper_fit.refit(preset="calibrated", epochs=2).expert_settings.bias_weight == 0


def test_a_strong_prior_holds_the_experts_to_it(paper_fit):
    held = paper_fit.refit(prior_weight=1e5)
    assert_allclose(
        held.experts()[["shape", "scale"]] / [held.prior.shape, held.prior.scale], 1, 0.01
    )
    assert np.ptp(paper_fit.experts()["scale"]) > 0.3 * held.prior.scale


def test_the_bias_loss_lowers_the_error_of_the_predicted_time(paper_fit):
    errors = [
        (
            (paper_fit.refit(bias_weight=alpha, learning_rate=0.01).expert_median() - DATA.time)[
                DATA.event == 1
            ]
            ** 2
        ).mean()
        for alpha in (0, 0.5)
    ]
    assert errors[1] < 0.9 * errors[0]


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_the_papers_model_survives_extreme_units(paper_fit, unit):
    fit = paper_fit.refit(DATA.assign(time=DATA.time * unit))
    assert 2 < fit.expert_median().median() / unit < 20
    assert fit.risk().corr(paper_fit.risk()) > 0.5


def test_risk_is_minus_the_mean_survival_over_the_event_times(fit):
    start, end = np.quantile(DATA.time[DATA.event == 1], [0.05, 0.95], method="inverted_cdf")
    grid = np.linspace(start, end, 401)
    area = integrate.simpson(fit.predict(DATA).survival(grid), x=grid)
    assert_allclose(fit.risk(DATA), -area / (end - start), rtol=1e-6)


def test_the_gate_is_the_mean_of_the_members(fit):
    gate = fit.gate(DATA)
    assert list(gate) == ["expert 1", "expert 2", "expert 3"]
    assert_allclose(gate.sum(axis=1), 1)
    assert_allclose(gate, (fit.gate(DATA, 0) + fit.gate(DATA, 1)) / 2)
    with pytest.raises(HazregError, match="member must be a whole number from 0 to 1"):
        fit.gate(DATA, 2)


@pytest.mark.parametrize("which", ["fit", "paper_fit"])
def test_the_keras_model_gives_the_same_mixture(which, request):
    fit = request.getfixturevalue(which)
    outputs = fit.keras_model()(fit.network_inputs(DATA).to_numpy())
    gate, shape, scale = (outputs[name].numpy() for name in ("gate", "shape", "scale"))
    expected = (gate * stats.weibull_min.sf(7, shape, scale=scale)).sum(axis=1)
    assert_allclose(fit.predict(DATA).survival([7])[7], expected, atol=1e-5)


def test_the_reported_loss_is_the_likelihood_of_the_predictions():
    fit = dse(FORMULA, DATA, members=1, validation=0, epochs=2, learning_rate=1e-9, seed=0)
    per_scale = fit.loglik + fit.n_events * fit.prior.log_scale
    assert_allclose(fit.history.training, -per_scale / len(DATA), rtol=1e-5)


def test_summary_and_plot_show_the_experts(fit):
    text = fit.summary().as_text()
    assert all(word in text for word in ("shape", "scale", "median", "share", "expert 3"))
    line, first = fit.plot_experts(member=1).lines[0], fit.experts(1).iloc[0]
    expected = stats.weibull_min.sf(line.get_xdata(), first["shape"], scale=first["scale"])
    assert_allclose(line.get_ydata(), expected)
    assert len(fit.plot_experts().lines) == 9


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"preset": "Paper"}, "'calibrated', 'paper'"),
        ({"distribution": "gamma"}, "'weibull', 'lognormal', 'loglogistic'"),
        ({"experts": 0}, "experts must"),
        ({"bias_weight": 2}, "from 0 to 1"),
        ({"elbo": "yes"}, "True or False"),
    ],
)
def test_bad_keywords(keywords, message):
    with pytest.raises(HazregError, match=message):
        dse(FORMULA, DATA, **keywords)


def assert_near_kaplan_meier(data, times):
    fit = dse(FORMULA, data, seed=0, members=2)
    expected = hazreg.survfit("Surv(time, event) ~ 1", data).table(times)
    found = fit.predict().survival(times).mean().to_numpy()
    assert ((expected["lower"] < found) & (found < expected["upper"])).all()
    assert "heavily tied" in fit.summary().as_text()
    return fit


def exponential(n, rate, end):
    data, rng = simulate(n).eval("b = (b > 0) * 1"), np.random.default_rng(1)
    time = rng.exponential(1 / (rate * np.exp(0.5 * data.a - 0.5 * data.b)))
    return data.assign(time=np.ceil(time.clip(max=end)), event=time < end)


def test_whole_years_agree_with_kaplan_meier(fit):
    assert_near_kaplan_meier(exponential(2000, 0.1, 10), np.arange(1, 11))
    assert "heavily tied" not in fit.summary().as_text()


def test_a_mass_of_events_on_day_one_agrees_with_kaplan_meier():
    data = exponential(4400, 3e-5, 8766).assign(c=np.arange(4400) < 219)
    data.loc[:160, ["time", "event"]] = 1.0, True
    fit = assert_near_kaplan_meier(data, [1, 30, 365, 3000, 8766])
    first_day = fit.predict().survival(1)[1].groupby(data.c).mean()
    assert_allclose(first_day, [1, 1 - 161 / 219], atol=0.06)


def test_on_the_age_scale_everything_runs_from_the_first_entry():
    data = hazreg.datasets.load("flchain").query("futime > 0")
    formula = "Surv(age, age + futime / 365.25, death) ~ sex"
    fit, man = dse(formula, data, id=False, members=2, seed=0), pd.DataFrame({"sex": ["M"]})
    curve = fit.predict(man)
    expected = hazreg.coxph(formula, data, id=False).predict(man)
    assert_allclose(curve.survival([50, 70, 85]), expected.survival([50, 70, 85]), atol=0.03)
    assert_allclose(curve.median(), expected.median(), atol=1)
    start, end = fit.risk_window
    assert_allclose(fit.risk(man), -np.diff(curve.rmst([start, end]))[0] / (end - start))
    assert min(fit.expert_median(man)[0], fit.experts()["median"].min()) > 50


@pytest.mark.live_r
def test_crosscheck_of_whole_years():
    report = hazreg.crosscheck(dse(FORMULA, exponential(400, 0.1, 10), epochs=20, seed=0))
    assert report.ok, report


def test_all_times_zero_is_an_error():
    with pytest.raises(HazregError, match="Every time is 0"):
        dse(FORMULA, DATA.assign(time=0.0))


@pytest.mark.live_r
@pytest.mark.parametrize("family", FAMILIES)
def test_crosscheck(family):
    data = DATA.assign(time=DATA.time.mask(DATA.index < 5, 0.0), w=1 + DATA.index % 2)
    fit = dse(
        FORMULA,
        data,
        weights="w",
        weight_type="frequency",
        distribution=family,
        members=2,
        epochs=20,
        seed=0,
    )
    report = hazreg.crosscheck(fit)
    assert report.ok, report


@pytest.mark.live_r
def test_crosscheck_with_entry_notices_a_wrong_prior():
    data = DATA.assign(entry=DATA.time / 3 + 1, time=DATA.time + 1)
    fit = dse("Surv(entry, time, event) ~ a + b", data, id=False, members=1, epochs=20, seed=0)
    assert hazreg.crosscheck(fit).ok
    wrong = dataclasses.replace(fit.prior, shape=fit.prior.shape * 1.001)
    assert not hazreg.crosscheck(dataclasses.replace(fit, prior=wrong)).ok


@pytest.mark.filterwarnings("ignore:nodes is 51")
def test_the_gbsg_result_of_the_paper():
    train, test = published_split("gbsg")
    fits = [dse("Surv(time, event) ~ .", train, preset="paper", seed=seed) for seed in range(10)]
    scores = [hazreg.metrics.concordance(test.time, test.event, fit.risk(test)) for fit in fits]
    errors = [(fit.expert_median(test) - test.time)[test.event == 1] for fit in fits]
    assert np.mean([score.estimate for score in scores]) >= 0.680
    assert np.mean([np.sqrt(np.mean(error**2)) for error in errors]) <= 19.1

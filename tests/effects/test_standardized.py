from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import hazreg
from hazreg import HazregError, standardize

GBSG = hazreg.datasets.load("gbsg")
TIMES = [365, 1825]
LIMITS = ["estimate", "lower", "upper"]
QUICK = {"resamples": 10, "seed": 3, "n_jobs": 1}
FORMULA = "Surv(time, event) ~ hormon + nodes"


@pytest.mark.parametrize(
    ("case", "terms", "weights"),
    [
        ("plain", "hormon * age + factor(grade) + log(nodes)", None),
        ("strata", "strata(hormon) + age + log(nodes)", None),
        ("weighted", "hormon + age + log(nodes)", "grade"),
    ],
)
def test_cox_curves_are_the_average_of_those_of_r(r_answers, case, terms, weights):
    answers = r_answers("effects")
    fit = hazreg.coxph(
        f"Surv(time, event) ~ {terms}",
        GBSG[::4],
        weights=weights,
        weight_type=weights and "sampling",
    )
    found = standardize(fit, GBSG[::4], by="hormon", times=answers["times"], resamples=0)
    survival, rmst = (np.array([g[name] for g in answers[case]]) for name in ("survival", "rmst"))
    assert_allclose(found.survival["estimate"], survival.ravel(), rtol=1e-8)
    assert_allclose(found.difference["estimate"], survival[1] - survival[0], atol=1e-8)
    assert_allclose(found.rmst.query("time == 1825")["estimate"], rmst, rtol=1e-8)
    assert_allclose(found.rmst_difference["estimate"].iloc[-1], rmst[1] - rmst[0], rtol=1e-7)


@pytest.mark.parametrize(
    ("model", "keywords"), [("hare", {"keep": "hormon"}), ("rsf", {"ntree": 5, "seed": 1})]
)
def test_any_model_gives_the_mean_of_its_predictions(model, keywords):
    fit = getattr(hazreg, model)(FORMULA, GBSG, **keywords)
    before = GBSG.copy()
    found = standardize(fit, GBSG, by="hormon", times=TIMES, reference=1, **QUICK)
    means = [fit.predict(GBSG.assign(hormon=h)).survival(TIMES).mean() for h in (0, 1)]
    assert_allclose(found.survival["estimate"], np.ravel(means))
    assert_allclose(found.difference["estimate"], means[0] - means[1])
    assert list(found.table.columns) == ["quantity", "hormon", "time", *LIMITS]
    assert len(found.table) == 12
    assert (found.table["lower"] < found.table["upper"]).all()
    assert "Differences are from hormon = 1" in repr(found)
    assert "<table" in found._repr_html_()
    assert_frame_equal(GBSG, before)


def test_wald_errors_have_the_closed_form_in_exponential_groups():
    fit = hazreg.hare("Surv(time, event) ~ hormon", GBSG, basis=["hormon"])
    found = standardize(fit, by="hormon", times=1000)
    totals = GBSG.groupby("hormon")[["event", "time"]].sum()
    cumhaz = 1000 * totals["event"] / totals["time"]
    variance = (cumhaz * np.exp(-cumhaz)) ** 2 / totals["event"]
    margin = (found.difference["upper"] - found.difference["estimate"]).item()
    assert_allclose(margin, 1.959963984540054 * np.sqrt(variance.sum()), rtol=1e-7)


def test_subjects_are_a_sample_unless_they_are_a_fixed_population():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=400), "g": np.arange(400) % 2, "event": 1})
    data["time"] = rng.exponential(np.exp(-4 * data.x))
    fit = hazreg.hare("Surv(time, event) ~ g + x", data, basis=["g", "x"])

    def width(rows, **how):
        table = standardize(fit, rows, "g", 1.0, **how).survival
        return (table["upper"] - table["lower"]).mean()

    resampled = {"resamples": 200, "seed": 1, "n_jobs": 1}
    assert width(None) > 2 * width(data, fixed=True)
    assert_allclose(width(data), width(None))
    assert_allclose(width(data[["x"]]), width(data, fixed=True))
    assert_allclose(width(None, **resampled), width(None), rtol=0.2)
    assert_allclose(width(data, **resampled), width(None), rtol=0.2)
    assert_allclose(width(data, fixed=True, **resampled), width(data, fixed=True), rtol=0.2)


def test_text_groups_other_rows_and_a_model_without_its_rows():
    data = GBSG.assign(arm=np.array(["none", "Tamoxifen"])[GBSG.hormon])
    fit = hazreg.coxph("Surv(time, event) ~ relevel(factor(arm), 'Tamoxifen') + ns(age, 2)", data)
    others = pd.DataFrame({"age": [40, np.nan, 60], "w": [3, 1, 1]})
    found = standardize(fit, others, "arm", 900, weights="w", **QUICK)
    assert found.reference == "Tamoxifen"
    assert "1 with missing" in repr(found)
    each = fit.predict({"age": [40, 60], "arm": ["none"] * 2}).survival(900)[900]
    assert_allclose(found.survival["estimate"][1], each @ [0.75, 0.25])
    saved = standardize(replace(fit, training=None), data, "arm", 900, resamples=0)
    assert_frame_equal(saved.table, standardize(fit, None, "arm", 900, resamples=0).table)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"by": "hormn"}, "Did you mean 'hormon'"),
        ({"by": "pgr"}, "values="),
        ({"by": "hormon", "reference": 2}, "reference must be"),
        ({"by": "hormon", "interval": "wald"}, "no Wald interval"),
        ({"by": "hormon", "data": GBSG[["age"]]}, "no column 'pgr'"),
        ({"by": "hormon", "data": GBSG[:0]}, "no row"),
    ],
)
def test_bad_requests(keywords, message):
    with pytest.raises(HazregError, match=message):
        standardize(hazreg.coxph("Surv(time, event) ~ hormon + pgr", GBSG), times=9, **keywords)


def test_an_arm_is_not_carried_beyond_its_follow_up():
    ended = (GBSG.hormon == 1) & (GBSG.time > 500)
    data = GBSG.assign(time=GBSG.time.mask(ended, 500), event=GBSG.event.mask(ended, 0))
    fit = hazreg.coxph("Surv(time, event) ~ strata(hormon) + nodes", data)
    found = standardize(fit, by="hormon", times=[1825, 365], **QUICK)
    assert found.survival[LIMITS].isna().all(axis=1).tolist() == [False, False, True, False]
    for table in (found.difference, found.rmst_difference):
        assert table[LIMITS].isna().to_numpy().tolist() == [[True] * 3, [False] * 3]
    assert "follow-up of 'hormon = 1' has ended" in str(found.survival.attrs["notes"])
    share = f"Up to {100 * data.hormon.mean():.2g}% of the population"
    by_nodes = standardize(fit, by="nodes", values=[1, 5], times=[1825], resamples=0)
    assert share in str(by_nodes.survival.attrs["notes"])


def test_the_subset_applies_to_a_table_that_has_the_outcome():
    fit = hazreg.coxph(FORMULA, GBSG, subset="nodes > 3")
    inside, outside, bare = (
        GBSG.query("nodes > 3"),
        GBSG.query("nodes <= 3"),
        GBSG.drop(columns="time"),
    )
    with pytest.raises(HazregError, match="subset came as an array"):
        standardize(hazreg.coxph(FORMULA, GBSG, subset=GBSG.nodes > 3), GBSG, "hormon", TIMES)
    for data, people in ((None, inside), (GBSG, inside), (bare, GBSG), (outside, outside)):
        found = standardize(fit, data, "hormon", TIMES, resamples=0).survival.estimate
        means = [fit.predict(people.assign(hormon=arm)).survival(TIMES).mean() for arm in (0, 1)]
        assert_allclose(found, np.concatenate(means))


def test_weights_choose_the_population_and_leave_the_fit():
    fit = hazreg.coxph(FORMULA, GBSG)
    treated = standardize(fit, GBSG.query("hormon == 1"), "hormon", TIMES, resamples=0).table
    for data, weights in ((None, "hormon"), (GBSG, 0.7 * GBSG.hormon)):
        found = standardize(fit, data, "hormon", TIMES, weights=weights, resamples=0)
        assert_frame_equal(found.table, treated)
    weighted = hazreg.coxph(FORMULA, GBSG, weights=GBSG.age / 7)
    plain = standardize(weighted, GBSG[list(fit.design.inputs)], "hormon", TIMES, resamples=0)
    for data in (None, GBSG):
        found = standardize(weighted, data, "hormon", TIMES, weights=False, resamples=0)
        assert_frame_equal(found.table, plain.table)


def test_the_members_of_a_cluster_are_different_subjects():
    data = GBSG.assign(exit=GBSG.age + np.ceil(GBSG.time / 365), site=GBSG.index % 10)
    fit = hazreg.coxph("Surv(age, exit, event) ~ hormon + nodes", data, cluster="site")
    with pytest.raises(HazregError, match="id=False"):
        standardize(fit, by="hormon", times=[50], resamples=0)
    found = standardize(fit, by="hormon", times=[50], id=data.index, **QUICK).survival
    assert_allclose(found.estimate[0], fit.predict(data.assign(hormon=0)).survival([50]).mean())
    assert "of clusters" in found.attrs["notes"][2]


def test_the_gradient_of_a_large_population_has_the_closed_form():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=9000), "g": np.arange(9000) % 2})
    data["time"] = rng.exponential(np.exp(-data.x))
    fit = hazreg.hare("Surv(time) ~ g + x", data, basis=["g", "x"])
    found = standardize(fit, data, "g", 1.0, values=[1], fixed=True).survival
    design = data.assign(Intercept=1, g=1)[list(fit.names)]
    cumhaz = np.exp(design @ fit.params)
    gradient = design.mul(cumhaz * np.exp(-cumhaz), axis=0).mean()
    se = np.sqrt(gradient @ fit.cov_params() @ gradient)
    assert_allclose(found.upper - found.estimate, 1.959964 * se, rtol=1e-3)


def stratified(size, each):
    rng, s, a = np.random.default_rng(2), np.arange(size) // each, np.arange(size) % 2
    rate = np.exp(0.5 * rng.normal(size=size // each)[s] + 0.5 * a)
    return pd.DataFrame({"s": s, "a": a, "rate": rate, "time": rng.exponential(1 / rate)})


@pytest.mark.parametrize("each", [2, 10])
def test_many_small_strata_are_refused_even_in_a_saved_model(each, tmp_path):
    data = stratified(600, each)
    fit = hazreg.coxph("Surv(time) ~ a + strata(s)", data, cluster="s")
    fit.save(tmp_path / "fit")
    for model, table in ((fit, None), (hazreg.load(tmp_path / "fit"), data)):
        with pytest.raises(HazregError, match=rf"strata hold {each} subjects.*fit cluster\(\)"):
            standardize(model, table, "a", 0.3, resamples=0)
        with pytest.raises(HazregError, match=f"strata hold {each} subjects"):
            hazreg.partial_dependence(model, "a", times=0.3, data=table)
        assert hazreg.partial_dependence(model, "a", data=table).risk.notna().all()


@pytest.mark.parametrize(("size", "each"), [(2000, 50), (600, 30), (60, 12)])
def test_large_or_few_strata_give_the_true_survival(size, each):
    data = stratified(size, each)
    fit = hazreg.coxph("Surv(time) ~ a + strata(s)", data)
    found = standardize(fit, by="a", times=0.3, resamples=0).survival.estimate
    truth = [np.exp(-0.3 * data.rate * np.exp(0.5 * (a - data.a))).mean() for a in (0, 1)]
    assert_allclose(found, truth, atol=1.5 / np.sqrt(size))
    found = hazreg.partial_dependence(fit, "a", times=0.3)[0.3]
    assert_allclose(found, truth, atol=1.5 / np.sqrt(size))


def test_the_strata_that_count_are_those_of_the_population():
    data = stratified(20_000, 4)
    small = data.s < 50
    data["s"] = data.s.where(small, 50)
    fit = hazreg.coxph("Surv(time) ~ a + strata(s)", data)
    assert standardize(fit, by="a", times=0.3, resamples=0).survival.estimate.notna().all()
    for population in ({"data": data[small]}, {"weights": small * 1.0}):
        with pytest.raises(HazregError, match="50 strata hold 4 subjects"):
            standardize(fit, by="a", times=0.3, resamples=0, **population)


def test_a_matched_pair_that_is_drawn_twice_is_two_strata():
    """The bootstrap is repeated here by hand, with a new name for every pair drawn."""
    data, formula = stratified(600, 2), "Surv(time) ~ a + strata(s)"
    asked = {"exposed": {"a": 1}, "reference": {"a": 0}, "times": 0.3, "resamples": 60, "n_jobs": 1}
    found = hazreg.hazard_ratio(hazreg.coxph(formula, data, cluster="s"), **asked, seed=1)
    with pytest.raises(HazregError, match="Pass cluster"):
        hazreg.hazard_ratio(hazreg.coxph(formula, data), **asked)
    rng, by_hand = np.random.default_rng(2), []
    for _ in range(60):
        rows = (2 * rng.integers(300, size=300)[:, None] + [0, 1]).ravel()
        by_hand.append(hazreg.coxph(formula, data.take(rows).assign(s=data.s.array)).params["a"])
    limits = np.quantile(by_hand, [0.025, 0.975])
    assert_allclose(np.log(found[["lower", "upper"]]), [limits], atol=np.std(by_hand))


def test_whole_weights_of_a_robust_fit_are_sampling_weights():
    whole, nearly = (
        hazreg.coxph(FORMULA, GBSG, weights=f"100 * grade + {more}", robust=True)
        for more in (0, 1e-9)
    )
    tables = [standardize(fit, by="hormon", times=TIMES, **QUICK).table for fit in (whole, nearly)]
    assert_allclose(tables[0][LIMITS], tables[1][LIMITS], rtol=1e-6)
    tables = [hazreg.calibrate(fit, None, 1000, **QUICK).table for fit in (whole, nearly)]
    assert_allclose(tables[0], tables[1], rtol=1e-4)

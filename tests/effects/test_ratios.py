import os
import pickle
from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import hazreg
from hazreg import HazregError, HazregWarning, effect_curve, hazard_ratio

GBSG = hazreg.datasets.load("gbsg")
ON, OFF = {"hormon": 1}, {"hormon": 0}
TIMES = [1000, 200, 600]
LIMITS = ["estimate", "lower", "upper"]
QUICK = {"resamples": 10, "seed": 3, "n_jobs": 1}


def cox(terms, data=GBSG, **keywords):
    return hazreg.coxph(f"Surv(time, event) ~ {terms}", data, **keywords)


def hare(terms, data=GBSG, **keywords):
    return hazreg.hare(f"Surv(time, event) ~ {terms}", data, **keywords)


def test_a_cox_contrast_is_that_of_r(r_answers):
    fit = cox("hormon * age + ns(nodes, 3)")
    found = hazard_ratio(fit, ON | {"nodes": 10}, OFF | {"nodes": 2}, TIMES, at={"age": 60})
    assert_allclose(found, np.tile(r_answers("effects")["ratio"], (3, 1)), rtol=1e-6)
    assert list(found.columns) == LIMITS
    assert list(found.index) == TIMES
    assert "Wald" in repr(found)
    assert "Wald" in found._repr_html_()


def test_wald_limits_of_a_time_varying_effect_have_the_closed_form():
    fit = hare("hormon + age", basis=["age", "hormon", "h(800-t)", "h(800-t):hormon"])
    found = hazard_ratio(fit, ON, OFF, TIMES, alpha=0.1)
    names = ["hormon", "h(800-t):hormon"]
    contrasts = np.column_stack([np.ones(3), np.maximum(800 - np.array(TIMES), 0)])
    se = np.sqrt(np.diag(contrasts @ fit.cov_params().loc[names, names].to_numpy() @ contrasts.T))
    log = (contrasts @ fit.params[names])[:, None] + np.outer(se, [0, -1, 1]) * 1.6448536269514722
    assert_allclose(found, np.exp(log), rtol=1e-8)


@pytest.mark.parametrize("keywords", [{}, {"bag": 2, "seed": 1}, {"degree": 3}])
def test_a_selecting_model_repeats_its_search_by_default(keywords):
    fit = hare("nodes + pgr", **keywords)
    found = hazard_ratio(fit, {"nodes": 8}, {"nodes": 1}, TIMES, **QUICK)
    hazards = fit.predict({"nodes": [8, 1], "pgr": [32.5, 32.5]}).hazard(TIMES).to_numpy()
    assert_allclose(found["estimate"], hazards[0] / hazards[1], rtol=1e-12)
    assert (found["lower"] < found["upper"]).all()
    assert found.attrs["interval"] == "subsample"
    assert found.attrs["held"] == {"pgr": 32.5}
    assert "selection of terms" in repr(found)
    assert "too few resamples" in repr(found)


def test_wald_intervals_after_selection_are_labelled():
    found = hazard_ratio(hare("nodes"), {"nodes": 8}, {"nodes": 1}, 500, interval="wald")
    assert found.attrs["interval"] == "wald"
    assert "selected" in repr(found)


def test_a_dropped_exposure_still_gets_an_interval_of_honest_width():
    data = GBSG.assign(coin=np.arange(len(GBSG)) % 2)
    compared = {"coin": 1}, {"coin": 0}, 700
    found = hazard_ratio(hare("coin", data), *compared, resamples=100, seed=1, n_jobs=1)
    assert found["estimate"].item() == 1
    assert "keep=" in repr(found)
    expected = hazard_ratio(cox("coin", data), *compared)
    assert_allclose(found[["lower", "upper"]], expected[["lower", "upper"]], rtol=0.12)


def test_an_interval_that_excludes_a_dropped_effect_warns():
    with pytest.warns(HazregWarning, match="keep="):
        hazard_ratio(hare("nodes", penalty=500), {"nodes": 8}, {"nodes": 1}, 500, **QUICK)


@pytest.mark.parametrize("interval", ["bootstrap", "subsample"])
def test_resampling_agrees_with_wald_where_wald_is_right(interval):
    fit = cox("hormon + age")
    found = hazard_ratio(fit, ON, OFF, 1, interval=interval, resamples=400, seed=2, n_jobs=1)
    assert_allclose(found, fit.hazard_ratios().loc[["hormon"]], rtol=0.06)


@pytest.mark.parametrize("how", [{"interval": "wald"}, QUICK])
def test_a_group_without_events_leaves_the_ratio_unbounded(how):
    with pytest.warns(HazregWarning, match="finite"):
        fit = hare("hormon", GBSG.assign(event=GBSG.event * (1 - GBSG.hormon)), keep="hormon")
    assert_allclose(hazard_ratio(fit, ON, OFF, 500, **how), [[0, 0, np.inf]], atol=1e-6)


def test_the_seed_is_recorded_and_repeats_the_result():
    fit = cox("hormon + ns(age, 2)")
    first = hazard_ratio(fit, ON, OFF, TIMES, resamples=5)
    again = hazard_ratio(fit, ON, OFF, TIMES, resamples=5, seed=first.attrs["seed"])
    assert_frame_equal(first, pickle.loads(pickle.dumps(again)))
    assert not first.equals(hazard_ratio(fit, ON, OFF, TIMES, resamples=5))


def test_a_dask_cluster_gives_the_same_band():
    from dask.distributed import Client, LocalCluster

    fit = hare("hormon + nodes", keep="hormon")
    place = {"host": "127.0.0.1", "dashboard_address": None}
    place["worker_dashboard_address"] = "127.0.0.1:0"
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **place) as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        found = hazard_ratio(fit, ON, OFF, TIMES, resamples=10, seed=3)
        assert os.getpid() not in client.run(os.getpid).values()
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0
    assert_frame_equal(found, hazard_ratio(fit, ON, OFF, TIMES, **QUICK), check_exact=True)


def split_at(cut):
    data = GBSG.assign(id=np.arange(len(GBSG)), start=0)
    early = data.assign(time=data.time.clip(upper=cut), event=data.event * (data.time <= cut))
    return pd.concat([early, data[data.time > cut].assign(start=cut)], ignore_index=True)


def test_split_follow_up_is_resampled_by_subject():
    split, formula = split_at(700), "Surv(start, time, event) ~ hormon + age"
    expected = hazard_ratio(cox("hormon + age"), ON, OFF, 1, **QUICK, at={"age": 50})
    bare = hazreg.coxph(formula, split)
    for fit, id in [(hazreg.coxph(formula, split, id="id"), None), (bare, split["id"])]:
        found = hazard_ratio(fit, ON, OFF, 1, id=id, **QUICK)
        assert_allclose(found, expected, rtol=1e-7)
        assert "of subjects" in repr(found)
        assert found.attrs["held"] == {"age": GBSG.age.median()}
    with pytest.raises(HazregError, match="id=False"):
        hazard_ratio(bare, ON, OFF, 1, **QUICK)


def test_other_covariates_are_held_at_typical_values():
    data = GBSG.assign(stage=np.array(["b", "c", "a"])[GBSG.grade - 1])
    terms = "hormon * (size + stage) + meno + factor(pmin(nodes, 3))"
    held = hazard_ratio(
        cox(terms, data, weights="grade", weight_type="frequency"), ON, OFF, 1
    ).attrs["held"]
    repeated = data.loc[data.index.repeat(data.grade)]
    medians = repeated[["size", "nodes"]].median().to_dict()
    assert held == medians | {"stage": "c", "meno": 1}


def test_whole_rows_serve_as_profiles():
    fit = cox("hormon + age")
    found = hazard_ratio(fit, GBSG.iloc[1], GBSG.iloc[[0]], 1)
    assert_allclose(found["estimate"], np.exp(6 * fit.params["age"]))


def test_a_model_without_its_rows_says_what_to_pass():
    fit = hare("nodes + pgr")
    saved, compared = replace(fit, training=None), ({"nodes": 8}, {"nodes": 1}, TIMES)
    with pytest.raises(HazregError, match=r"at=\{'pgr'"):
        hazard_ratio(saved, *compared)
    with pytest.raises(HazregError, match="resamples=0"):
        hazard_ratio(saved, *compared, at={"pgr": 1})
    found = hazard_ratio(saved, *compared, at=GBSG, interval="wald")
    assert_frame_equal(found, hazard_ratio(fit, *compared, interval="wald"))
    assert hazard_ratio(saved, *compared, at=GBSG, resamples=0)["lower"].isna().all()


def test_effect_curves_of_a_number_and_a_factor():
    fit = cox("log(nodes) + factor(grade)")
    curve = effect_curve(fit, "nodes")
    assert_allclose(curve["estimate"], (curve["nodes"] / 3) ** fit.params["log(nodes)"])
    levels = effect_curve(fit, "grade", times=[1, 2])
    assert list(levels["grade"]) == [1, 1, 2, 2, 3, 3]
    assert list(levels["time"]) == [1, 2] * 3
    assert_allclose(levels[LIMITS][::2], [[1, 1, 1], *fit.hazard_ratios().to_numpy()[1:]])


@pytest.mark.parametrize(
    ("exposed", "reference", "keywords", "message"),
    [
        ({"hormn": 1}, {"hormn": 0}, {}, "Did you mean 'hormon'"),
        (ON | {"age": 5}, OFF, {}, "Only one .* 'age'"),
        ({}, {}, {}, "empty"),
        ({"hormon": [0, 1]}, OFF, {}, "one value"),
        ({"hormon": None}, OFF, {}, "missing value"),
        (1, 0, {}, "must map"),
        (ON, OFF, {"at": ON}, "being compared"),
        (ON, OFF, {"times": []}, "empty"),
        (ON, OFF, {"times": -1}, "negative"),
        (ON, OFF, {"interval": "wald", "resamples": 9}, "needs no resamples"),
        (ON, OFF, {"interval": "bca"}, "must be one of"),
        (ON, OFF, {"id": [1, 2]}, "a value for each"),
        ({"meno": 1}, {"meno": 0}, {}, "different strata"),
        ({"twin": 1}, {"twin": 0}, {}, "could not be estimated"),
    ],
)
def test_bad_requests(exposed, reference, keywords, message):
    fit = cox("hormon + age + twin + strata(meno)", GBSG.assign(twin=GBSG.age))
    with pytest.raises(HazregError, match=message):
        hazard_ratio(fit, exposed, reference, **keywords)


def test_a_forest_has_no_hazard_ratio():
    fit = hazreg.rsf("Surv(time, event) ~ hormon + age", GBSG, ntree=2, seed=1)
    with pytest.raises(HazregError, match="standardize"):
        hazard_ratio(fit, ON, OFF, TIMES)


@pytest.mark.parametrize("first", [1, 2, 3])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_an_empty_cell_has_no_ratio_whichever_level_is_the_reference(first, unit, tmp_path):
    data = GBSG.query("grade != 1 or hormon == 0").assign(dose=lambda d: d.hormon * unit)
    terms = f"relevel(factor(grade), ref='{first}') * dose + age"
    fit = hazreg.coxph(f"Surv(time, event) ~ {terms}", data)
    cells = "factor(grade) + I(hormon * (grade == 2)) + I(hormon * (grade == 3)) + age"
    expected = hazreg.coxph(f"Surv(time, event) ~ {cells}", data).hazard_ratios()
    compared = {"dose": unit}, {"dose": 0}, [365]
    for grade in (2, 3):
        found = hazard_ratio(fit, *compared, at={"grade": grade})
        assert_allclose(found[LIMITS].iloc[0], expected.iloc[grade], rtol=1e-6)
    with pytest.raises(HazregError, match="could not be estimated"):
        hazard_ratio(fit, *compared, at={"grade": 1})
    with pytest.raises(HazregError, match="could not be estimated"):
        hazreg.standardize(fit, data.query("grade == 1"), "dose", [365], resamples=0)
    treated = data.assign(dose=unit)
    with pytest.raises(HazregError, match="could not be estimated"):
        hazreg.standardize(fit, treated, "age", [365], values=[40, 60], resamples=0)
    hazreg.standardize(fit, treated.query("grade > 1"), "age", [365], values=[40, 60], resamples=0)
    table = hazreg.hazard_ratio_table(fit, at={"grade": 1}).estimates
    assert table.query("variable.str.startswith('dose')").note.iloc[-1] == "not estimable"
    fit.save(tmp_path / "fit")
    with pytest.raises(HazregError, match="could not be estimated"):
        hazard_ratio(hazreg.load(tmp_path / "fit"), *compared, at={"grade": 1, "age": 50})


def test_a_robust_fit_has_no_finite_interval_for_an_infinite_coefficient():
    data = GBSG.assign(spared=1 * ((GBSG.event == 0) & (GBSG.index % 9 == 0)))
    with pytest.warns(HazregWarning):
        fit = hazreg.coxph("Surv(time, event) ~ hormon + spared", data, robust=True)
    found = hazard_ratio(fit, {"spared": 1}, {"spared": 0}, [365])
    assert (found.lower.iloc[0], found.upper.iloc[0]) == (0, np.inf)
    other = hazard_ratio(fit, ON, OFF, [365], at={"spared": 1})
    assert_allclose(other[LIMITS].iloc[0], fit.hazard_ratios().iloc[0], rtol=1e-6)


def test_refits_keep_every_level_of_the_factor_that_is_compared():
    """Were the large level c pooled with a, the ratio of b against a would be far too low."""
    rng = np.random.default_rng(1)
    level = rng.choice(3, 3000, p=[0.1, 0.3, 0.6])
    time = rng.exponential(np.exp(-np.array([0, 1.5, 0.4])[level]))
    data = {"time": time, "stage": np.array(list("abc"))[level]}
    fit = hazreg.hare("Surv(time) ~ stage", data, penalty=100, preset="paper")
    assert list(fit.params.index) == ["Intercept", "stageb"]
    found = hazard_ratio(fit, {"stage": "b"}, {"stage": "a"}, [0.5], resamples=60, seed=1, n_jobs=1)
    assert found.estimate.item() < found.lower.item() < np.exp(1.5) < found.upper.item()
    assert "pool that with the reference" in str(found.attrs["notes"])


@pytest.mark.parametrize(("age", "time", "message"), [(550, 365, "age is 550"), (60, 9e4, "90000")])
def test_a_far_value_or_time_warns_once_and_refits_do_not_repeat_it(age, time, message):
    with pytest.warns(HazregWarning, match=message) as caught:
        found = hazard_ratio(cox("ns(age, 2)"), {"age": age}, {"age": 50}, time, **QUICK)
    assert len(caught) == 1
    assert "refits gave" not in repr(found)


def test_a_constant_hazard_ratio_prints_as_one_row():
    data, profiles = hazreg.datasets.load("veteran"), ({"karno": 60}, {"karno": 50})
    constant = hazreg.hazard_ratio(hazreg.coxph("Surv(time, status) ~ karno", data), *profiles)
    assert len(constant) == 100
    for printed in (repr(constant), constant._repr_html_()):
        assert printed.count(f"{constant['estimate'].iloc[0]:.6f}") == 1
        assert "each of 100 times" in printed
    changing = hazreg.survreg("Surv(time, status) ~ karno", data, dist="lognormal")
    assert "each of 100 times" not in repr(hazreg.hazard_ratio(changing, *profiles))

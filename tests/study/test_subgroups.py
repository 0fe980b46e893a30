"""A treatment's effect in subgroups."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hazreg
from hazreg import HazregError, coxph, subgroups

COLON = hazreg.datasets.load("colon").query("etype == 2")
COLON = COLON.assign(
    w=0.5 + COLON.id % 7 / 4,
    centre=COLON.id % 40,
    cause=pd.Categorical(COLON.status * (1 + COLON.id % 3 // 2)),
)
CGD = hazreg.datasets.load("cgd")
DEATH = "Surv(time, status) ~ "
LIMITS = ["estimate", "lower", "upper"]
CASES = {
    "arms": (DEATH + "rx", {}, "rx", "differ"),
    "adjusted": (DEATH + "rx + age + factor(extent > 2) + strata(surg)", {}, "rx", "age >= 65"),
    "weighted": (
        DEATH + "obstruct + age",
        {"weights": "w", "cluster": "centre"},
        "obstruct",
        "sex",
    ),
    "subset": (DEATH + "nodes + rx", {"subset": "age > 50"}, "nodes", "sex"),
    "cause": ("Surv(time, cause) ~ rx + age", {}, "rx", "node4"),
    "recurrent": ("Surv(tstart, tstop, status) ~ treat + age", {"id": "id"}, "treat", "inherit"),
}


@pytest.mark.parametrize("case", CASES)
def test_both_methods_equal_coxph_in_r(r_answers, case):
    expected, (formula, keywords, treatment, by) = r_answers("subgroups")[case], CASES[case]
    fit = coxph(formula, CGD if case == "recurrent" else COLON, **keywords)
    for method in ("separate", "interaction"):
        found = subgroups(fit, treatment, by, method=method, cause=2 if case == "cause" else None)
        assert_allclose(found.estimates[LIMITS].to_numpy().ravel(), expected[method], rtol=1e-6)
        assert_allclose(found.estimates["p_interaction"], expected["p"], rtol=1e-6)


def test_counts_are_of_subjects_in_the_level_and_in_each_arm():
    fit = coxph("Surv(tstart, tstop, status) ~ treat", CGD, id="id")
    found = subgroups(fit, "treat", ["sex"])
    for suffix, rows in (("", CGD), ("_arm", CGD.query("treat != 'placebo'"))):
        groups = rows.groupby("sex")
        assert found.estimates["n" + suffix].tolist() == groups["id"].nunique().tolist()
        assert found.estimates["events" + suffix].tolist() == groups["status"].sum().tolist()
    assert found.overall[["n", "events"]].to_numpy().tolist() == [[128, 76]]
    assert_allclose(found.overall[LIMITS], fit.hazard_ratios())


def test_frequency_weights_are_repeated_rows():
    data = COLON.assign(k=1 + COLON.id % 3 * (COLON.age > 60))
    fits = (
        coxph(DEATH + "rx", data, weights="k", weight_type="frequency"),
        coxph(DEATH + "rx", data.loc[data.index.repeat(data.k)]),
    )
    one, other = (subgroups(fit, "rx", ["age > median(age)"]).estimates for fit in fits)
    pd.testing.assert_frame_equal(one, other, rtol=1e-6)


def test_fine_gray_in_each_level_counts_the_events_of_its_cause():
    formula = "Surv(time, cause) ~ obstruct"
    found = subgroups(hazreg.finegray(formula, COLON, cause=2), "obstruct", "sex")
    for row, (_, part) in zip(found.estimates.itertuples(), COLON.groupby("sex"), strict=True):
        expected = hazreg.finegray(formula, part, cause=2).hazard_ratios().iloc[0]
        assert_allclose([row.estimate, row.lower, row.upper], expected, rtol=1e-6)
        assert row.events == (part.cause == 2).sum()
    assert "subdistribution" in repr(found)


def test_imputed_subgroups_follow_rubins_rules():
    imputed = hazreg.impute(DEATH + "obstruct + nodes", COLON, m=4, seed=1)
    found = subgroups(imputed.fit(coxph, DEATH + "obstruct"), "obstruct", "nodes > 2").estimates
    many = imputed.fit(coxph, DEATH + "obstruct", subset="nodes > 2")
    assert_allclose(found[LIMITS][1:], many.hazard_ratios(), rtol=1e-6)
    crossed = imputed.fit(coxph, DEATH + "obstruct * I(nodes > 2)")
    assert_allclose(found["p_interaction"], crossed.pvalues.iloc[-1], rtol=1e-6)


def test_the_fits_own_interaction_and_a_subgroup_in_the_model():
    plain = subgroups(coxph(DEATH + "rx", COLON), "rx", "sex").estimates
    for terms in ("rx * sex", "rx + factor(sex)", "sex / rx"):
        found = subgroups(coxph(DEATH + terms, COLON), "rx", "sex").estimates
        assert_allclose(found[[*LIMITS, "p_interaction"]], plain[[*LIMITS, "p_interaction"]], 1e-6)


def test_the_fits_own_interaction_is_left_out_for_any_variable():
    one, other = (
        subgroups(coxph(DEATH + terms, COLON), "rx", "sex") for terms in ("rx * age", "rx + age")
    )
    pd.testing.assert_frame_equal(one.estimates, other.estimates)
    assert "rx:age" in " ".join(one.notes)


@pytest.mark.parametrize("method", ["separate", "interaction"])
def test_a_level_with_one_cluster_has_no_estimate_and_no_test(method):
    fit = coxph(DEATH + "rx", COLON, cluster="centre")
    found = subgroups(fit, "rx", "centre == 1", method=method).estimates
    assert found["estimate"].isna().tolist() == [False, False, True, True]
    assert found["p_interaction"].isna().all()


def test_a_dose_is_named_as_it_is_modelled_and_has_no_arms_to_count():
    found = subgroups(coxph(DEATH + "log(age)", COLON), "age", "sex")
    assert set(found.estimates["arm"]) == {"log(age) per 1 unit"}
    found = subgroups(coxph(DEATH + "age + I(age^2)", COLON), "age", "sex", values=[50, 70])
    men = coxph(DEATH + "age + I(age^2)", COLON, subset="sex == 1").params
    assert_allclose(found.estimates["estimate"][1], np.exp(men @ [20, 2400]), rtol=1e-6)
    assert found.to_frame()["Events / subjects"].tolist() == ["452 / 929", "215 / 445", "237 / 484"]


def test_chosen_arms():
    found = subgroups(coxph(DEATH + "rx", COLON), "rx", "sex", values=["Lev", "Lev+5FU"]).estimates
    men = coxph(DEATH + "rx", COLON, subset="sex == 1").params
    assert_allclose(found["estimate"][1], np.exp(men["rxLev+5FU"] - men["rxLev"]))
    assert found["n"].sum() == (COLON.rx != "Obs").sum()


@pytest.mark.parametrize("method", ["separate", "interaction"])
def test_a_level_without_an_estimate_leaves_the_others_alone(method):
    data = COLON.assign(g=np.where(COLON.sex == 1, "m", "w"))
    data.loc[(data.id < 200) & (data.status * data.obstruct == 0), "g"] = "a: no treated deaths"
    data.loc[(data.id > 850) & (data.status == 0), "g"] = "b: no deaths"
    data.loc[data.id.between(300, 350) & (data.obstruct == 0), "g"] = "c: one arm"
    found = subgroups(coxph(DEATH + "obstruct", data), "obstruct", "g", method=method)
    assert found.estimates["estimate"].isna().tolist() == [True, True, True, False, False]
    assert found.estimates["p_interaction"].between(0, 1).all()
    assert found.notes[-1].startswith("Not estimable")
    found.plot()


def test_other_columns_come_from_the_table_as_it_was_and_stay_out_of_pickles():
    data = COLON.assign(surname="Nightingale").set_axis([0] * len(COLON))
    fit = coxph(DEATH + "rx + nodes", data)
    expected = subgroups(fit, "rx", "sex", data=data).estimates
    copy = pickle.dumps(fit)
    assert b"Nightingale" not in copy
    with pytest.raises(HazregError, match="as data="):
        subgroups(pickle.loads(copy), "rx", "sex")
    found = subgroups(pickle.loads(copy), "rx", "sex", data=data).estimates
    pd.testing.assert_frame_equal(found, expected)
    data.iloc[:400, data.columns.get_loc("sex")] = data["sex"].iloc[0]
    data["sex"] = 0
    pd.testing.assert_frame_equal(subgroups(fit, "rx", "sex").estimates, expected)


def test_forms_and_plot():
    found = subgroups(
        coxph(DEATH + "rx", COLON),
        "rx",
        ["sex", "nodes > 4"],
        labels={"sex": "<Sex>"},
        levels={"sex": {0: "Women", 1: "Men"}},
    )
    assert "&lt;Sex&gt;" in found.to_html()
    assert "nodes > 4 (18)" in " ".join(found.notes)
    assert found.to_frame().loc[("<Sex>", "Men")].iloc[2] == "91 / 166"
    assert all("Women" in text for text in (found.to_csv(), found.to_latex(), found.to_markdown()))
    ax = found.plot("Lev+5FU")
    drawn = [line.get_xdata()[0] for line in ax.lines if line.get_marker() == "s"]
    assert_allclose(drawn[1:], found.estimates.query("arm == 'Lev+5FU'")["estimate"])


@pytest.mark.parametrize(
    ("terms", "treatment", "by", "message"),
    [
        ("rx", "sex", "age > 60", "must be a covariate"),
        ("rx", "rx", "age", "more than 12 different values"),
        ("rx", "rx", "sexx", "no column 'sexx'"),
        ("rx", "rx", "rx", "is the treatment"),
        ("rx", "rx", "time > 100", "part of the outcome"),
        ("rx", "rx", [], "by must list"),
        ("age + strata(rx)", "rx", "sex", "is a stratum"),
        ("obstruct + I(obstruct * age)", "obstruct", "sex", "depends on"),
    ],
)
def test_refusals(terms, treatment, by, message):
    with pytest.raises(HazregError, match=message):
        subgroups(coxph(DEATH + terms, COLON), treatment, by)


def test_a_table_that_was_sorted_and_numbered_afresh_is_refused():
    data = COLON.reset_index(drop=True)
    fit, by_age = coxph(DEATH + "rx", data), data.sort_values("age")
    expected = subgroups(fit, "rx", "sex").estimates
    pd.testing.assert_frame_equal(subgroups(fit, "rx", "sex", data=by_age).estimates, expected)
    with pytest.raises(HazregError, match="is not as the model was fitted"):
        subgroups(fit, "rx", "sex", data=by_age.reset_index(drop=True))

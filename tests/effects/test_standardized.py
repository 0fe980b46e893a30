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
    fit = hazreg.coxph(f"Surv(time, event) ~ {terms}", GBSG[::4], weights=weights)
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


def test_the_training_rows_vary_as_a_population_and_other_rows_do_not():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=400), "g": np.arange(400) % 2, "event": 1})
    data["time"] = rng.exponential(np.exp(-4 * data.x))
    fit = hazreg.hare("Surv(time, event) ~ g + x", data, basis=["g", "x"])

    def width(rows, **how):
        table = standardize(fit, rows, "g", 1.0, **how).survival
        return (table["upper"] - table["lower"]).mean()

    resampled = {"resamples": 200, "seed": 1, "n_jobs": 1}
    assert width(data) == width(None) > 2 * width(data[1:])
    assert_allclose(width(data, **resampled), width(data), rtol=0.2)
    assert_allclose(width(data[1:], **resampled), width(data[1:]), rtol=0.2)


def test_whole_weights_are_repeated_rows():
    repeated = GBSG.loc[GBSG.index.repeat(GBSG.grade)]
    tables = [
        standardize(hazreg.hare(FORMULA, d, basis=["hormon", "nodes"], **w), d, "hormon", TIMES)
        for d, w in [(GBSG, {"weights": "grade"}), (repeated, {})]
    ]
    assert_frame_equal(tables[0].table, tables[1].table, rtol=1e-6)


def test_split_follow_up_counts_each_subject_once():
    data = GBSG.assign(id=np.arange(len(GBSG)), start=0)
    early = data.assign(time=data.time.clip(upper=700), event=data.event * (data.time <= 700))
    split = pd.concat([data[data.time > 700].assign(start=700), early], ignore_index=True)
    fit = hazreg.coxph("Surv(start, time, event) ~ hormon + nodes", split, cluster="id")
    found = standardize(fit, split, "hormon", TIMES, **QUICK)
    expected = standardize(hazreg.coxph(FORMULA, GBSG), GBSG, "hormon", TIMES, **QUICK)
    assert_frame_equal(found.table, expected.table, rtol=1e-6)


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

"""Every analysis under weights, split follow-up, delayed entry and changing covariates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from simulated_follow_up import follow_up, split_in_two

import hazreg
from hazreg import HazregError, confidence_bands, coxph, hazard_ratio, standardize

DATA = follow_up(120, seed=4, ties=False).assign(entry=0.0, count=lambda d: d["count"] + 1)
FORMULA = "Surv(entry, time, event) ~ arm * x"
TIMES = [0.2, 0.6]
LIMITS = ["estimate", "lower", "upper"]
QUICK = {"resamples": 6, "seed": 1, "n_jobs": 1}
ANALYSES = {
    "ratio": lambda fit, **k: hazard_ratio(fit, {"arm": "b"}, {"arm": "a"}, TIMES, **k),
    "curve": lambda fit, **k: hazreg.effect_curve(fit, "x", at={"arm": "b"}, **k),
    "bands": lambda fit, **k: confidence_bands(fit, DATA[:2], TIMES, **k),
    "table": lambda fit, **k: hazreg.hazard_ratio_table(fit, **k).estimates,
    "standardize": lambda fit, **k: standardize(fit, by="arm", times=TIMES, **k).table,
}
MODELS = {
    "cox": lambda data, **k: coxph(FORMULA, data, ties="breslow", **k),
    "hare": lambda data, **k: hazreg.hare(
        FORMULA.replace("*", "+"), data, basis=["armb", "armc", "x"], **k
    ),
}


@pytest.fixture(
    params=[
        (m, a, r)
        for m in MODELS
        for a in ANALYSES
        for r in (0, 1)
        if (m, a, r) != ("cox", "table", 1)
    ],
    ids=str,
)
def case(request):
    model, name, resampled = request.param
    how = QUICK if resampled or (model, name) == ("cox", "standardize") else {}

    def analysis(fit, **keywords):
        found = ANALYSES[name](fit, **how, **keywords)
        return found.filter([*LIMITS, "subjects", "events"])

    return MODELS[model], analysis, name


def test_frequency_weights_are_repeated_rows(case):
    model, analysis, name = case
    expected = analysis(model(DATA.loc[DATA.index.repeat(DATA["count"])]))
    weights = {"weights": DATA["count"], "weight_type": "frequency"}
    assert_allclose(analysis(model(DATA, **weights)), expected, rtol=1e-5, atol=1e-9)
    if name != "standardize":
        assert_allclose(analysis(model(DATA), **weights), expected, rtol=1e-5, atol=1e-9)


def test_the_scale_of_sampling_weights_changes_nothing(case):
    model, analysis, _ = case
    small, large = (analysis(model(DATA, weights=DATA.share * scale)) for scale in (1, 500))
    assert_allclose(small, large, rtol=1e-5, atol=1e-9)


def test_splitting_follow_up_changes_nothing(case):
    model, analysis, _ = case
    split, expected = split_in_two(DATA, 0.25), analysis(model(DATA))
    assert_allclose(analysis(model(split, id="subject")), expected, rtol=1e-5, atol=1e-9)
    assert_allclose(
        analysis(model(split, id=False), id=split.subject), expected, rtol=1e-5, atol=1e-9
    )


def test_clusters_may_be_given_to_the_analysis(case):
    model, analysis, _ = case
    found = analysis(model(DATA), cluster=DATA.family)
    assert_allclose(found, analysis(model(DATA, cluster="family")), rtol=1e-6, atol=1e-9)
    assert not found.equals(analysis(model(DATA)))


def test_a_table_with_split_follow_up_counts_each_subject_once():
    split = split_in_two(DATA, 0.25)
    fit = MODELS["hare"](split, id="subject")
    tables = [standardize(fit, d, "arm", TIMES).table[LIMITS] for d in (split, None)]
    assert_allclose(*tables, rtol=1e-6)
    with pytest.raises(HazregError, match="id=False"):
        standardize(fit, split.drop(columns="subject"), "arm", TIMES)


@pytest.mark.parametrize("model", [coxph, hazreg.hare])
def test_with_age_as_the_time_scale_everything_runs_from_the_first_entry(model):
    data = hazreg.datasets.load("flchain").query("futime > 0")[::3]
    data = data.assign(exit=data.age + data.futime / 365.25)
    formula = "Surv(age, exit, death) ~ sex"
    fit, km = model(formula, data, id=False), hazreg.survfit(formula, data, id=False)
    sexes = pd.DataFrame({"sex": ["F", "M"]})
    for given, start in ((None, 50), (65, 65)):
        found = standardize(fit, by="sex", times=[70, 85], given=given, resamples=0)
        curves = km.predict(sexes).given(start)
        assert_allclose(found.survival.estimate, curves.survival([70, 85]).stack(), atol=0.05)
        grid = np.linspace(start, 85, 2000)
        lived = curves.survival(grid).mean(axis=1) * (85 - start)
        assert_allclose(found.rmst.estimate[1::2], lived, rtol=0.04)
        bands = confidence_bands(fit, sexes, 85, quantity="rmst", given=given, resamples=0)
        assert_allclose(bands.estimate, found.rmst.estimate[1::2])
        ratio = hazard_ratio(fit, {"sex": "M"}, {"sex": "F"}, given=given, resamples=0)
        assert ratio.index[0] == start
        assert ratio.estimate.between(0.8, 3).all()


@pytest.mark.parametrize("gap", [0, 0.5])
def test_changing_covariates_are_refused_with_or_without_gaps(gap):
    visits = hazreg.datasets.load("pbcseq")
    stop = visits.groupby("id")["day"].shift(-1)
    died = stop.isna() & (visits.status == 2)
    data = visits.assign(start=visits.day + gap, stop=stop.fillna(visits.futime), died=died)
    fit = coxph("Surv(start, stop, died) ~ trt + log(bili)", data.query("start < stop"), id="id")
    for population in (None, data.groupby("id").head(1)[["bili"]]):
        with pytest.raises(HazregError, match="'bili' changes"):
            standardize(fit, population, "trt", [3650], resamples=0)
    with pytest.raises(HazregError, match="'bili' changes"):
        confidence_bands(fit, data[:1], [3650])
    found = hazard_ratio(fit, {"bili": np.e}, {"bili": 1}, 100)
    assert_allclose(found, fit.hazard_ratios()[1:], rtol=1e-6)


@pytest.mark.parametrize("id", [None, "id"])
def test_an_effect_that_differs_by_period_is_given_for_each_period(id):
    veteran = hazreg.datasets.load("veteran").rename_axis("id").reset_index()
    data = pd.concat(
        veteran[veteran.time > start].assign(
            start=start,
            stop=veteran.time.clip(upper=stop),
            event=veteran.status * (veteran.time <= stop),
            period=period,
        )
        for period, (start, stop) in enumerate([(0, 90), (90, 180), (180, 9999)], 1)
    )
    fit = coxph("Surv(start, stop, event) ~ karno:factor(period)", data, id=id)
    compared, right = ({"karno": 80}, {"karno": 40}), [0.141, 1.381, 0.697]
    with pytest.raises(HazregError, match=r"at=\{'period'"):
        hazard_ratio(fit, *compared)
    with pytest.raises(HazregError, match="'period' changes"):
        confidence_bands(fit, {"karno": 80, "period": 1}, [300])
    stated = [hazard_ratio(fit, *compared, 1, at={"period": k}).estimate.item() for k in (1, 2, 3)]
    assert_allclose(stated, right, atol=5e-4)
    table = hazreg.hazard_ratio_table(fit, per={"karno": 40}).estimates
    assert_allclose(table.estimate[:3], right, atol=5e-4)
    assert list(table.note[3:]) == ["reference", "not estimable", "not estimable"]


def test_a_column_from_pd_cut_works_as_its_labels_do():
    cut = DATA.assign(band=pd.cut(DATA.x, [-9, -0.5, 0.5, 9]))
    named = cut.assign(band=cut.band.cat.rename_categories(str))
    results = []
    for data in (cut, named):
        fit, levels = coxph("Surv(time, event) ~ band * share", data), data.band.cat.categories
        results.append([
            hazard_ratio(fit, {"band": levels[2]}, {"band": levels[0]}, 1, **QUICK),
            hazreg.effect_curve(fit, "band"),
            hazreg.effect_curve(fit, "share"),
            confidence_bands(fit, data[:2], TIMES),
            standardize(fit, by="band", times=TIMES, **QUICK).table,
            hazreg.hazard_ratio_table(fit, unadjusted=True).estimates,
        ])  # fmt: skip
    for found, expected in zip(*results, strict=True):
        assert_allclose(found[LIMITS], expected[LIMITS])


TWINS = pd.concat([DATA, DATA.assign(event=DATA.event & False)]).reset_index(names="subject")
ON_A_TABLE = {
    "standardize": lambda fit, **k: standardize(fit, TWINS, "arm", TIMES, **k).table,
    "evaluate": lambda fit, **k: hazreg.evaluate(fit, TWINS, times=TIMES, **k),
    "compare": lambda fit, **k: hazreg.compare([fit, fit], TWINS, times=TIMES, **k).scores,
    "calibrate": lambda fit, **k: hazreg.calibrate(fit, TWINS, 0.6, resamples=0, **k).groups,
}


@pytest.mark.parametrize("name", ON_A_TABLE)
@pytest.mark.parametrize(
    ("keyword", "column"), [("weights", "share"), ("id", "subject"), ("cluster", "family")]
)
def test_what_a_fit_took_as_an_array_must_be_given_for_a_table(name, keyword, column):
    named, from_array = (
        hazreg.survreg("Surv(time, event) ~ arm * x", TWINS, **{keyword: value})
        for value in (column, TWINS[column].to_numpy())
    )

    def analysis(fit, value=None):
        return ON_A_TABLE[name](fit, **{keyword: value}).filter(LIMITS).astype(float)

    with pytest.raises(HazregError, match=f"{keyword} came as an array.*{keyword}=False"):
        analysis(from_array)
    expected = analysis(named)
    for value in (column, TWINS[column].to_numpy()):
        assert_allclose(analysis(from_array, value), expected, rtol=1e-6)
    assert not np.allclose(analysis(from_array, False), expected, equal_nan=True)


@pytest.mark.parametrize("keyword", ["id", "cluster"])
def test_the_sampling_variance_of_a_table_is_that_of_the_training_subjects(keyword):
    formula, units = "Surv(time, event) ~ arm * x", {keyword: TWINS.subject.to_numpy()}
    expected = standardize(hazreg.survreg(formula, TWINS, **units), None, "arm", TIMES).table
    found = standardize(hazreg.survreg(formula, TWINS), TWINS, "arm", TIMES, **units).table
    assert_allclose(found[LIMITS], expected[LIMITS], rtol=1e-6)


@pytest.mark.parametrize("name", ON_A_TABLE)
@pytest.mark.parametrize("keyword", ["id", "cluster"])
def test_an_array_that_joined_nothing_need_not_be_given_again(name, keyword):
    fit = hazreg.survreg("Surv(time, event) ~ arm * x", DATA, **{keyword: np.arange(len(DATA))})
    found, declined = (ON_A_TABLE[name](fit, **k).filter(LIMITS) for k in ({}, {keyword: False}))
    assert_allclose(found.astype(float), declined.astype(float), rtol=1e-6)


def test_estimates_alone_need_no_clusters():
    fit = hazreg.coxph("Surv(time, event) ~ arm + x", TWINS, cluster=TWINS.family.to_numpy())
    found, own = (standardize(fit, data, "arm", TIMES, resamples=0) for data in (TWINS, None))
    assert_allclose(found.table.estimate, own.table.estimate)


@pytest.mark.parametrize("keyword", ["weights", "id"])
def test_a_background_must_restate_what_the_fit_took_as_an_array(keyword):
    early = DATA.head(100).assign(start=0.0, time=DATA.time / 2, event=False)
    late = DATA.assign(start=early.time).fillna({"start": 0.0})
    rows = pd.concat([early, late]).reset_index(names="subject")
    columns = {"weights": "share", "id": "subject"}
    given = columns | {keyword: rows[columns[keyword]].to_numpy()}
    fit = hazreg.coxph("Surv(start, time, event) ~ x", rows, **given)
    with pytest.raises(HazregError, match=f"{keyword} came as an array"):
        hazreg.explain(fit, {"x": [0]}, background=rows)
    with pytest.raises(HazregError, match=f"{keyword} came as an array"):
        hazreg.partial_dependence(fit, "x", [0], data=rows)
    found = hazreg.explain(fit, {"x": [0]}, background=rows, **{keyword: given[keyword]})
    mean = np.average(DATA.x, weights=DATA.share)
    assert_allclose(found.contributions.x, -mean * fit.params["x"])


def test_a_forest_does_not_average_a_study_without_its_weights():
    fit = hazreg.rsf("Surv(time, event) ~ arm + x", DATA, weights=DATA.share, ntree=5, seed=0)
    with pytest.raises(HazregError, match="weights came as an array"):
        fit.partial_dependence("x", [0], data=DATA)
    found = fit.partial_dependence("x", [0], times=0.5, data=DATA, weights="share")
    each = fit.predict(DATA.assign(x=0)).survival(0.5).to_numpy().ravel()
    assert_allclose(found.to_numpy().ravel(), np.average(each, weights=DATA.share))


def test_folds_of_a_table_name_a_cure_that_they_take():
    formula, how = "Surv(time, event) ~ x", {"folds": 2, "seed": 1, "n_jobs": 1}
    fit = hazreg.coxph(formula, DATA, weights=DATA.share)
    with pytest.raises(HazregError, match="or weights=False"):
        hazreg.cross_validate(fit, DATA, **how)
    plain = hazreg.cross_validate(hazreg.coxph(formula, DATA), **how)
    assert_allclose(hazreg.cross_validate(fit, DATA, weights=False, **how).estimate, plain.estimate)


def test_the_index_as_id_says_that_every_row_is_a_subject_in_any_table():
    late = DATA.assign(start=DATA.time / 2)
    formula, some = "Surv(start, time, event) ~ arm + x", late.head(120)
    by_index, stated, unstated = (
        hazreg.coxph(formula, late, id=id) for id in (late.index, False, None)
    )
    scores = [hazreg.evaluate(fit, some, times=TIMES)[LIMITS] for fit in (by_index, stated)]
    assert_allclose(*scores)
    expected = standardize(stated, some, "arm", TIMES, resamples=0).table.estimate
    for fit, id in ((by_index, None), (unstated, late.index)):
        found = standardize(fit, some, "arm", TIMES, id=id, resamples=0)
        assert_allclose(found.table.estimate, expected)
    twice = late.set_index(late.index // 2)
    with pytest.raises(HazregError, match="id came as an array"):
        hazreg.evaluate(hazreg.coxph(formula, twice, id=twice.index), some)

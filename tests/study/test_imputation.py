"""Multiple imputation, against simulations whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import expit

import hazreg
from hazreg import HazregError, coxph, impute

FORMULA = "Surv(time, event) ~ x + z"


def cohort(n, seed=0, risk=lambda d: 0.7 * d.x + 0.5 * d.z):
    """The whole data, and those in which x is missing at random for about four in ten."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"z": rng.integers(2, size=n), "x": rng.normal(size=n)})
    time, censored = rng.exponential(np.exp(-risk(data))), rng.exponential(1.5, n)
    data = data.assign(time=np.minimum(time, censored), event=time < censored)
    return data, data.assign(x=data.x.mask(rng.random(n) < expit(data.event + data.z - 1.3)))


def test_tables_keep_their_types_levels_index_and_observed_values():
    rng = np.random.default_rng(1)
    data = cohort(200)[0].assign(
        count=pd.array(rng.poisson(4, 200), dtype="Int64"),
        flag=pd.array(rng.random(200) < 0.5, dtype="boolean"),
        text=rng.choice(["a", "b", "c"], 200),
        grade=pd.Categorical(
            rng.choice(["low", "high"], 200), ["low", "none", "high"], ordered=True
        ),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=200), "D"),
        small=rng.normal(size=200).astype("float32"),
        unused=1.0,
    )
    data.index = [f"p{k // 2}" for k in range(200)]
    for name in data.columns[4:]:
        data[name] = data[name].mask(rng.random(200) < 0.2)
    original = data.copy()
    formula = "Surv(time, event) ~ count + flag + text + grade + as.numeric(day)"
    imputed = impute(formula, data, m=2, seed=1, auxiliary="small", iterations=2)
    assert_frame_equal(data, original)
    for table in imputed:
        assert table.dtypes.equals(data.dtypes)
        assert_frame_equal(table.mask(data.isna().to_numpy()), data)
        assert table.columns[table.isna().any()].tolist() == ["unused"]
        assert all(table[name].isin(data[name]).all() for name in data)
    assert not imputed[0].equals(imputed[1])
    assert imputed.methods.loc["text", "method"] == "multinomial logistic regression"
    assert len(imputed.plot()) == len(imputed.plot(kind="trace")) == 6


def test_polars_tables_stay_polars():
    polars, data = pytest.importorskip("polars"), cohort(100)[1]
    (table,) = impute(FORMULA, polars.from_pandas(data), m=1, seed=1)
    assert table["x"].to_list() == impute(FORMULA, data, m=1, seed=1)[0].x.tolist()


def test_the_seed_alone_decides():
    data = cohort(6000)[1]
    first = impute(FORMULA, data, m=2, n_jobs=1)
    assert_frame_equal(first[1], impute(FORMULA, data, m=3, seed=first.seed, n_jobs=2)[1])


def test_the_outcome_keeps_the_effect_from_shrinking():
    whole, data = cohort(8000)
    found = impute(FORMULA, data, m=5, seed=1).fit(coxph)
    assert_allclose(found.params, coxph(FORMULA, whole).params, atol=0.06)


@pytest.mark.parametrize("levels", [2, 5])
def test_factors(levels):
    whole, data = cohort(8000, 2, lambda d: 0.8 * (np.floor(d.x * 9) % levels == 1))
    whole, data = (d.assign(x=np.floor(d.x * 9) % levels) for d in (whole, data))
    formula = "Surv(time, event) ~ factor(x) + z"
    found = impute(formula, data, m=5, seed=1).fit(coxph)
    assert (abs(found.params - coxph(formula, whole).params) < 2.5 * found.bse).all()


def test_an_interaction_is_kept():
    whole, data = cohort(8000, 3, lambda d: 0.6 * d.x * (2 * d.z - 1))
    formula = "Surv(time, event) ~ x * z"
    found = impute(formula, data, m=5, seed=1).fit(coxph)
    assert_allclose(found.params, coxph(formula, whole).params, atol=0.12)


def test_each_cause_has_its_own_hazard():
    rng = np.random.default_rng(4)
    x = rng.normal(size=6000)
    times = rng.exponential(np.exp([0 * x, -0.7 * x, 0.7 * x]))
    data = pd.DataFrame({"time": times.min(0), "cause": times.argmin(0), "x": x})
    data["x"] = data.x.mask(rng.random(6000) < 0.5)
    imputed = impute("Surv(time, factor(cause)) ~ x", data, m=5, seed=1)
    found = [imputed.fit(coxph, f"Surv(time, cause == {k}) ~ x").params["x"] for k in (1, 2)]
    assert_allclose(found, [0.7, -0.7], atol=0.08)


def test_late_entry_and_strata():
    whole, data = cohort(20000, 5, lambda d: 0.7 * d.x + 1.5 * d.z)
    entry = np.random.default_rng(6).uniform(0, 0.6, len(data))
    whole, data = (d.assign(entry=entry).query("entry < time") for d in (whole, data))
    formula = "Surv(entry, time, event) ~ x + strata(z)"
    found = impute(formula, data, m=5, seed=1, id=False).fit(coxph)
    assert_allclose(found.params, coxph(formula, whole).params, atol=0.06)


def test_an_auxiliary_column_recovers_information():
    whole, data = cohort(500)
    data["proxy"] = whole.x + np.random.default_rng(7).normal(0, 0.1, 500)
    (table,) = impute(FORMULA, data, m=1, seed=1, auxiliary=["proxy"])
    assert np.corrcoef(table.x, whole.x)[0, 1] > 0.98


def test_draws_carry_the_uncertainty_of_tied_donors():
    """With no information but 30 values, the imputed mean varies as their mean does."""
    x = np.append(np.random.default_rng(8).normal(size=30), np.full(3000, np.nan))
    data = pd.DataFrame({"time": 1.0, "event": 1, "x": x})
    means = impute("Surv(time, event) ~ x", data, m=300, seed=1).trace["x"]
    assert_allclose(means.std(), 30**-0.5, rtol=0.15)


def split(data):
    early = data.assign(start=0.0, time=data.time / 3, event=False)
    return pd.concat([early, data.assign(start=data.time / 3)]).rename_axis("who").reset_index()


def test_splitting_follow_up_changes_nothing():
    data = cohort(300)[1]
    formula = "Surv(start, time, event) ~ x + z"
    (rows,) = impute(formula, split(data), m=1, seed=1, id="who")
    assert (rows.groupby("who").x.nunique() == 1).all()
    assert_allclose(rows.x[:300], impute(FORMULA, data, m=1, seed=1)[0].x)
    with pytest.raises(HazregError, match="Pass id"):
        impute(formula, split(data))


def test_a_subjects_other_rows_inform_a_missing_one():
    whole = split(cohort(300)[0])
    absent, formula = whole.index % 7 == 0, "Surv(start, time, event) ~ x"
    (fixed,) = impute(formula, whole.assign(x=whole.x.mask(absent)), m=1, id="who", seed=1)
    assert fixed.x.equals(whole.x)
    whole["x"] += np.random.default_rng(9).normal(0, 0.1, 600)
    (changing,) = impute(formula, whole.assign(x=whole.x.mask(absent)), m=1, id="who", seed=1)
    assert 0.9 < np.corrcoef(changing.x[absent], whole.x[absent])[0, 1] < 1


def test_weights():
    data = cohort(300)[1]
    counts = np.where(data.x.isna(), 1, 1 + data.index % 3)
    (counted,) = impute(FORMULA, data, m=1, seed=1, weights=counts, weight_type="frequency")
    repeated = pd.concat([data, data.loc[data.index.repeat(counts - 1)]], ignore_index=True)
    assert counted.x.equals(impute(FORMULA, repeated, m=1, seed=1)[0].x[:300])
    one, other = (impute(FORMULA, data, m=2, seed=1, weights=counts * s) for s in (0.7, 13.3))
    assert one[0].equals(other[0])
    assert one.fit(coxph).weight_type == "sampling"
    with pytest.raises(HazregError, match="Repeat the rows"):
        impute(FORMULA, data, weights=counts + 1, weight_type="frequency")


def test_fit_shares_the_knots_and_takes_weights_from_each_table():
    imputed = impute("Surv(time, event) ~ ns(x, 2) + z", cohort(300)[1], m=3, seed=1)
    fit = imputed.fit(coxph, weights=lambda table: hazreg.propensity_weights("z ~ x", table))
    knots, ends = imputed[0].x.median(), (imputed[0].x.min(), imputed[0].x.max())
    spline = f"ns(x, knots = {knots}, Boundary.knots = c{tuple(map(float, ends))})"
    stated = f"Surv(time, event) ~ {spline} + z"
    each = [coxph(stated, t, weights=hazreg.propensity_weights("z ~ x", t)) for t in imputed]
    assert_allclose(fit.conf_int(), hazreg.pool(each).conf_int())


def test_rows_without_an_outcome_and_complete_data():
    whole, data = cohort(100)
    data.loc[:9, "time"] = np.nan
    assert impute(FORMULA, data, m=1, seed=1)[0].x.notna().all()
    assert impute(FORMULA, whole, m=2)[1].equals(whole)


@pytest.mark.parametrize(
    ("change", "keywords", "message"),
    [
        ({"x": np.nan}, {}, "no value from which to impute"),
        ({"x": [1, 2, 3] + [np.nan] * 297}, {}, "too few"),
        ({"z": [f"s{k}" for k in range(300)]}, {}, "300 levels"),
        ({}, {"auxiliary": ["tim"]}, "Did you mean 'time'"),
        ({}, {"m": 0}, "m must be"),
    ],
)
def test_refusals(change, keywords, message):
    with pytest.raises(HazregError, match=message):
        impute(FORMULA, cohort(300)[1].assign(**change), **keywords)


def test_a_strong_complete_covariate_does_not_shrink_the_effects():
    rng, n = np.random.default_rng(0), 20_000
    x, z = rng.normal(size=(2, n))
    time, censored = rng.exponential(np.exp(-0.5 * x - 1.5 * z)), rng.uniform(0, 3, n)
    data = pd.DataFrame({"t": np.minimum(time, censored), "e": time < censored, "x": x, "z": z})
    data["x"] = data["x"].mask(rng.random(n) < 0.4)
    fit = impute("Surv(t, e) ~ x + z", data, m=3, iterations=3, seed=1).fit(coxph)
    assert_allclose(fit.params, [0.5, 1.5], atol=0.04)


@pytest.mark.parametrize(
    ("terms", "effects", "shape"),
    [
        ("x + w", [1, 1], lambda x: x),
        ("x + w", [1, 1], lambda x: np.exp(x / 2)),
        ("x + w", [2, 1.5], lambda x: 1.0 * (x > 0)),
        ("x + w + x:w", [0.5, 0.5, 0.5], lambda x: x),
        ("x + w + I(x * x)", [0.5, 0.7, 0.3], lambda x: x),
    ],
)
def test_two_strong_covariates_that_are_often_missing_do_not_shrink(terms, effects, shape):
    """A regression on the Nelson-Aalen hazard alone shrinks these effects."""
    rng, n = np.random.default_rng(10), 30_000
    x, w = shape(rng.multivariate_normal([0, 0], [[1, 0.3], [0.3, 1]], n).T)
    risk = np.dot(effects, [x, w, x * (w if ":" in terms else x)][: len(effects)])
    time, censored = rng.exponential(np.exp(risk.mean() - risk)), rng.uniform(0, 3, n)
    data = pd.DataFrame({"t": np.minimum(time, censored), "e": time < censored, "x": x, "w": w})
    data[["x", "w"]] = data[["x", "w"]].mask(rng.random((n, 2)) < 0.3 + 0.2 * data[["e"]].values)
    fit = impute(f"Surv(t, e) ~ {terms}", data, m=2, seed=1).fit(coxph)
    assert_allclose(fit.params, effects, rtol=0.08)


@pytest.mark.parametrize(
    ("risk", "stated", "analysed"),
    [
        (lambda d: 0.5 * d.x * d.x, "x + z", "x + z + I(x * x)"),
        (lambda d: 1.2 * d.x * (2 * d.z - 1), "x + z", "z + x + x:z"),
        (lambda d: 1.2 * d.x * (2 * d.z - 1), "z + x + I(x * z)", "z + x + I(x * z)"),
    ],
)
def test_effects_that_the_formula_does_not_state_are_kept(risk, stated, analysed):
    whole, data = cohort(6000, risk=risk)
    analysed = f"Surv(time, event) ~ {analysed}"
    fit = impute(f"Surv(time, event) ~ {stated}", data, m=2, seed=1).fit(coxph, analysed)
    assert_allclose(fit.params.iloc[-1], coxph(analysed, whole).params.iloc[-1], rtol=0.1)


@pytest.mark.parametrize("split", [False, True])
def test_an_effect_that_reverses_with_time_is_kept(split):
    rng, n = np.random.default_rng(0), 16_000
    x = rng.normal(size=n)
    early, late = rng.exponential(np.exp(-1.2 * x)), 0.4 + rng.exponential(np.exp(0.5 * x))
    data = pd.DataFrame({"time": np.where(early < 0.4, early, late), "event": 1, "id": range(n)})
    data["x"] = np.where(rng.random(n) < 0.4, np.nan, x)
    formula = "Surv(time, event) ~ x"
    if split:
        data, formula = hazreg.surv_split(formula, data, cut=[0.2]), "Surv(tstart, time, event) ~ x"
    table = impute(formula, data, m=1, seed=1, id="id")[0].groupby("id").last()
    first = coxph("Surv(time, time < 0.4) ~ x", table)
    then = coxph("Surv(time, event) ~ x", table[table.time > 0.4])
    assert_allclose([first.params["x"], then.params["x"]], [1.2, -0.5], atol=0.09)


def test_a_competing_cause_that_is_coded_as_censoring():
    rng, n = np.random.default_rng(0), 15_000
    x, z = rng.normal(size=(2, n))
    times = rng.exponential(np.exp([-x, 1.5 * (x - z)]))
    data = pd.DataFrame({"time": times.min(0), "event": times.argmin(0) == 0, "x": x, "z": z})
    data["x"] = data.x.mask(rng.random(n) < 0.6)
    assert_allclose(impute(FORMULA, data, m=2, seed=1).fit(coxph).params, [1, 0], atol=0.09)


def test_the_long_tail_of_a_skewed_covariate_goes_to_the_earliest_events():
    rng, n, found = np.random.default_rng(0), 20_000, []
    for _ in range(4):
        z = rng.normal(size=n)
        x = np.exp(0.5 * z + rng.normal(size=n))
        data = pd.DataFrame({"time": rng.exponential(np.exp(-0.3 * x - 0.5 * z)), "event": 1})
        data = data.assign(x=np.where(rng.random(n) < expit(z / 2), np.nan, x), z=z)
        found.append(impute(FORMULA, data, m=2, seed=1).fit(coxph).params["x"])
    assert_allclose(np.mean(found), 0.3, rtol=0.1)


@pytest.mark.parametrize("binary", [False, True])
def test_a_covariate_that_depends_on_an_interaction_of_others(binary):
    rng, n = np.random.default_rng(0), 10_000
    z, b = rng.normal(size=n), rng.integers(2, size=n)
    x = z * (2 * b - 1) + 0.7 * rng.normal(size=n)
    x = 2.0 * (x > 0) if binary else x
    time = rng.exponential(np.exp(-0.7 * x - 0.5 * z - 0.5 * b))
    data = pd.DataFrame({"time": time, "event": 1, "x": x, "z": z, "b": b})
    data["x"] = data.x.mask(rng.random(n) < expit(z))
    fit = impute(f"{FORMULA} + b", data, m=2, seed=1).fit(coxph)
    assert_allclose(fit.params, [0.7, 0.5, 0.5], atol=0.07)


@pytest.mark.parametrize(("size", "matched"), [(3, True), (4, False), (40, False)])
def test_many_small_strata(size, matched):
    """Their hazards differ widely, and are lower where x is high. A matched set has one case."""
    rng, n = np.random.default_rng(0), 12_000
    group, z = np.arange(n) // size, rng.normal(size=n)
    shared = rng.normal(size=n)[group]
    x = shared + 0.4 * z + rng.normal(size=n)
    time = pd.Series(rng.exponential(np.exp(2 * shared - 0.7 * x - 0.5 * z)))
    data = pd.DataFrame({"time": time, "event": 1, "x": x, "z": z, "group": group})
    if matched:
        data = data.assign(time=1, event=time == time.groupby(group).transform("min"))
    data["x"] = data.x.mask(rng.random(n) < expit(data.event + z / 2 - 1.2))
    fit = impute(f"{FORMULA} + strata(group)", data, m=2, seed=1).fit(coxph)
    assert_allclose(fit.params, [0.7, 0.5], atol=0.08)


def test_a_covariate_that_also_makes_the_strata():
    whole, data = cohort(4000)
    data["age"] = np.random.default_rng(1).normal(100 * whole.x, 3).round()
    (table,) = impute(f"{FORMULA} + age + strata(age)", data, m=1, seed=1)
    assert np.corrcoef(table.x, whole.x)[0, 1] > 0.97


def test_related_covariates_that_are_missing_together():
    whole, data = cohort(6000, risk=lambda d: d.x + 0.5 * d.z)
    whole["w"] = whole.x + np.random.default_rng(1).normal(0, 0.2, 6000)
    data["w"] = whole.w.mask(data.x.isna())
    analysed = "Surv(time, event) ~ I(x + w) + z"
    fit = impute(f"{FORMULA} + w", data, m=2, seed=1).fit(coxph, analysed)
    assert_allclose(fit.params.iloc[0], coxph(analysed, whole).params.iloc[0], rtol=0.08)


def test_families_that_share_a_frailty():
    rng, n = np.random.default_rng(0), 6000
    family, x = np.arange(n) // 4, rng.normal(size=n)
    time = rng.exponential(np.exp(-x) / rng.gamma(1, size=n)[family])
    data = pd.DataFrame({"time": time.clip(max=3), "event": time < 3, "x": x, "family": family})
    data["x"] = data.x.mask(rng.random(n) < 0.4)
    fit = impute("Surv(time, event) ~ x + frailty(family)", data, m=2, seed=1).fit(coxph)
    assert_allclose(fit.params["x"], 1, atol=0.08)


def test_a_ratio_of_two_columns():
    rng, n = np.random.default_rng(0), 10_000
    x, w = rng.uniform(0.1, 2, n), rng.uniform(0.3, 3, n)
    data = pd.DataFrame({"time": rng.exponential(np.exp(-0.3 * x / w**2)), "event": 1})
    data = data.assign(x=x, w=w).mask((rng.random((n, 4)) < 0.4) & [False, False, True, True])
    fit = impute("Surv(time, event) ~ I(x / w^2)", data, m=2, seed=1).fit(coxph)
    assert_allclose(fit.params, 0.3, rtol=0.06)


def test_a_ratio_whose_numerator_is_mostly_zero():
    rng, n = np.random.default_rng(0), 20_000
    x, w = (rng.random(n) < 0.4) * rng.uniform(0.5, 2, n), rng.uniform(0.3, 3, n)
    data = pd.DataFrame({"time": rng.exponential(np.exp(-0.3 * x / w**2)), "event": 1, "x": x})
    data["w"] = np.where(rng.random(n) < 0.4, np.nan, w)
    fit = impute("Surv(time, event) ~ I(x / w^2)", data, m=2, seed=1, iterations=4).fit(coxph)
    assert_allclose(fit.params, 0.3, rtol=0.04)


def test_a_stratum_that_is_itself_missing():
    rng, n = np.random.default_rng(0), 6000
    x, group = rng.normal(size=n), rng.integers(2, size=n)
    time = rng.exponential(np.exp(-x)) ** np.where(group, 1 / 3, 1.7)
    data = pd.DataFrame({"time": time, "event": 1, "x": x, "group": group})
    data[["x", "group"]] = data[["x", "group"]].mask(rng.random((n, 2)) < 0.3)
    fit = impute("Surv(time, event) ~ x + strata(group)", data, m=2, seed=1).fit(coxph)
    assert_allclose(fit.params["x"], 1, atol=0.08)


def test_imputing_without_an_event_or_a_covariate():
    data = cohort(100)[1]
    assert impute("Surv(time, event) ~ 1", data, m=1)[0].equals(data)
    many = cohort(900)[1].assign(one=lambda d: d.x * 0 + 1)
    assert (impute(f"{FORMULA} + one", many, m=1, seed=1)[0].one == 1).all()
    data["cause"] = pd.Categorical(np.where(data.event, "a", "none"), ["none", "a", "b"])
    assert impute("Surv(time, cause) ~ x + z", data, m=1, seed=1)[0].x.notna().all()


@pytest.mark.parametrize("term", ["cluster(centre)", "strata(centre)", "centre"])
def test_a_cluster_that_is_also_a_covariate(term):
    """With its centre known, the mean of a row's neighbours gives away the row's own value."""
    whole, data = cohort(16_000)
    data["centre"] = np.array(list("abcdefgh"))[np.arange(16_000) % 8]
    keywords = {} if "cluster" in term else {"cluster": "centre"}
    tables = impute(f"{FORMULA} + {term}", data, m=2, seed=1, **keywords)
    fit = hazreg.pool([coxph(FORMULA, table) for table in tables])
    assert_allclose(fit.params, coxph(FORMULA, whole).params, atol=0.05)


def test_rounding_error_changes_no_draw():
    """With a weak effect, the likelihood ratios that predict a value are nearly collinear."""
    data = hazreg.datasets.load("flchain").query("futime > 0")
    formula = "Surv(futime, death) ~ ns(age, 3) + ns(kappa, 4) + sex + log(creatinine)"
    first, second = (
        hazreg.impute(formula, table, m=6, seed=1, progress=False)
        for table in (data, data.assign(age=3 * data.age + 0.1))
    )
    for one, other in zip(first, second, strict=True):
        assert one.creatinine.equals(other.creatinine)

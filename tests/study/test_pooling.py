"""Rubin's rules for coefficients, tests, curves and effects."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import hazreg
from hazreg import HazregError, coxph, pool

LUNG = hazreg.datasets.load("lung").rename(columns=lambda name: name.replace(".", "_"))
LUNG = LUNG.dropna(subset="ph_ecog").assign(ph_ecog=lambda d: d.ph_ecog.clip(upper=2))
FULL = "Surv(time, status) ~ sex + factor(ph_ecog) + meal_cal + wt_loss"
SMALL = "Surv(time, status) ~ sex + meal_cal"
NEW = pd.DataFrame({"sex": [1, 2], "ph_ecog": 1, "meal_cal": [600, 1200], "wt_loss": 5, "age": 60})


def completed(k):
    """As in R/reference/pooling.R."""
    table = LUNG.copy()
    for name in ("meal_cal", "wt_loss"):
        absent, seen = table[name].isna(), table[name].dropna().to_numpy()
        table.loc[absent, name] = seen[(k * np.arange(1, absent.sum() + 1) + k**2) % len(seen)]
    return table


TABLES = [completed(k) for k in range(1, 7)]


def pooled(model, formula, count=6, **keywords):
    return pool([model(formula, table, **keywords) for table in TABLES[:count]])


def rubin(estimates, variances, df):
    """The estimate and the margin of a 95% interval, written out from Barnard and Rubin."""
    m = len(estimates)
    between = (1 + 1 / m) * np.var(estimates, axis=0, ddof=1)
    total = np.mean(variances, axis=0) + between
    old, observed = (
        (m - 1) * (total / between) ** 2,
        (df + 1) / (df + 3) * df * (1 - between / total),
    )
    return np.mean(estimates, axis=0), stats.t.ppf(
        0.975, old * observed / (old + observed)
    ) * total**0.5


@pytest.mark.parametrize(
    ("case", "model", "df"),
    [("coxph", "coxph", None), ("survreg", "survreg", None), ("few_df", "coxph", 12)],
)
def test_coefficients_equal_those_of_mice(r_answers, case, model, df):
    expected = r_answers("pooling")[case]
    fit = pool([getattr(hazreg, model)(FULL, table) for table in TABLES], df=df)
    assert fit.complete_df == expected["dfcom"]
    found = {"estimate": fit.params, "t": fit.bse**2, "p": fit.pvalues}
    found |= {"lower": fit.conf_int()[0], "upper": fit.conf_int()[1]}
    found |= fit.missing_information.drop(columns="mc_error").to_dict("series")
    for name, values in found.items():
        assert_allclose(values, expected[name], rtol=1e-6, err_msg=name)


def test_joint_tests_equal_d1_of_mice(r_answers):
    expected, fit = r_answers("pooling"), pooled(coxph, FULL)
    assert_allclose(fit.wald_test_terms().loc["factor(ph_ecog)"], expected["ecog"], rtol=1e-6)
    for case, df in (("diet", None), ("diet_large_sample", np.inf)):
        test = pool(fit.imputed_fits, df=df).wald_test("meal_cal = 0, wt_loss = 0")
        assert_allclose(
            [test.fvalue, test.df_num, test.df_denom, test.pvalue], expected[case], rtol=1e-6
        )


def test_every_route_to_one_coefficient_agrees():
    fit = pooled(coxph, FULL)
    expected, p = fit.hazard_ratios().loc["meal_cal"].to_numpy() ** 500, fit.pvalues["meal_cal"]
    assert_allclose(expected[1:], np.exp(500 * fit.conf_int().loc["meal_cal"]))
    assert_allclose(
        hazreg.hazard_ratio(fit, {"meal_cal": 1000}, {"meal_cal": 500}, [9]), [expected]
    )
    line = hazreg.hazard_ratio_table(fit, per={"meal_cal": 500}).estimates.iloc[-2]
    assert_allclose(line[["estimate", "lower", "upper", "p"]].astype(float), [*expected, p])
    assert_allclose([fit.t_test("meal_cal = 0").pvalue, fit.wald_test("meal_cal = 0").pvalue], p)


def test_few_imputations_and_no_missing_values_still_give_tests():
    same = pool([coxph(FULL, TABLES[0])] * 2, df=np.inf)
    one = same.imputed_fits[0]
    assert_allclose(same.conf_int(), one.conf_int())
    assert_allclose(same.wald_test_terms()["P>F"], one.wald_test_terms()["P>chi2"])
    assert pooled(coxph, FULL, 2).wald_test_terms()["P>F"].between(0, 1).all()


@pytest.mark.parametrize(
    ("model", "formula"),
    [
        ("coxph", SMALL),
        ("coxph", "Surv(time, status) ~ sex + ns(meal_cal, 3)"),
        ("survreg", SMALL),
        ("survfit", "Surv(time, status) ~ I(meal_cal > 900)"),
    ],
)
def test_curves_and_their_bands(model, formula):
    fit, times = pooled(getattr(hazreg, model), formula), [100, 400]
    each = [one.predict(NEW).conf_int(times) for one in fit.imputed_fits]
    mean, margin = rubin(
        [e["estimate"] for e in each], [e["se"] ** 2 for e in each], fit.complete_df
    )
    curves = fit.predict(NEW)
    assert_allclose(curves.survival(times), mean)
    cumhaz = np.array([one.predict(NEW).cumhaz(times) for one in fit.imputed_fits])
    assert_allclose(curves.cumhaz(times), -np.log(np.exp(-cumhaz).mean(axis=0)))
    assert_allclose(curves.conf_int(times, conf_type="plain")["lower"], mean - margin)
    assert_allclose(
        curves.rmst(400), np.mean([f.predict(NEW).rmst(400) for f in fit.imputed_fits], 0)
    )
    assert (curves.at(curves.median() * 1.001) <= 0.5).all()
    assert (curves.at(curves.median() * 0.9) >= 0.5).all()
    bands = hazreg.confidence_bands(fit, NEW, times)
    log_log = mean ** np.exp(-margin / (mean * np.log(mean)))
    lower = log_log if model == "survreg" else mean * np.exp(-margin / mean)
    assert_allclose(bands["lower"], lower.ravel(), rtol=1e-6)
    later = [one.predict(NEW).given(100).survival([400]) for one in fit.imputed_fits]
    assert_allclose(curves.given(100).survival([400]), np.mean(later, axis=0))


def test_training_rows_are_predicted_from_each_table():
    fit = pooled(coxph, SMALL)
    assert_allclose(
        fit.predict().survival([300]),
        np.mean([f.predict().survival([300]) for f in fit.imputed_fits], 0),
    )
    assert_allclose(fit.risk(), np.mean([f.risk() for f in fit.imputed_fits], 0))


def test_standardize_averages_over_each_tables_own_population():
    fit = pooled(hazreg.survreg, SMALL)
    each = pd.concat(
        hazreg.standardize(f, by="sex", times=[300]).difference for f in fit.imputed_fits
    )
    variances = ((each.upper - each.estimate) / stats.norm.ppf(0.975)) ** 2
    mean, margin = rubin(each.estimate, variances, fit.complete_df)
    found = hazreg.standardize(fit, by="sex", times=[300])
    assert_allclose(found.difference.iloc[0, 2:], [mean, mean - margin, mean + margin])
    assert found.plot().lines


def test_resampled_effects_share_the_resamples_and_match_walds():
    fit, compared = pooled(coxph, SMALL, 4), ({"sex": 2}, {"sex": 1}, [300])
    found, wald = (
        hazreg.hazard_ratio(fit, *compared, resamples=160, seed=1),
        hazreg.hazard_ratio(fit, *compared),
    )
    assert found.attrs["resamples"] == 40
    assert_allclose(np.log(found.upper / found.lower), np.log(wald.upper / wald.lower), rtol=0.2)


@pytest.mark.parametrize(
    ("fits", "reason"),
    [
        (lambda: [coxph("Surv(time, status) ~ sex + ns(meal_cal, 3)", t) for t in TABLES], "knots"),
        (
            lambda: [coxph("Surv(time, status) ~ sex + scale(meal_cal)", t) for t in TABLES],
            "centres",
        ),
        (
            lambda: [coxph(SMALL, TABLES[0]), coxph("Surv(time, status) ~ sex + age", TABLES[1])],
            "terms",
        ),
        (lambda: [hazreg.hare(SMALL, t, method="stepwise") for t in TABLES[:2]], "selected"),
        (
            lambda: [hazreg.survreg(SMALL, TABLES[0], dist=d) for d in ("weibull", "lognormal")],
            "distributions",
        ),
        (
            lambda: [hazreg.flexsurvspline(SMALL, t, k=1) for t in (TABLES[0], TABLES[1][9:])],
            "basis",
        ),
    ],
)
def test_unlike_coefficients_are_not_averaged_but_effects_are(fits, reason):
    fit = pool(fits())
    with pytest.raises(HazregError, match=reason):
        fit.conf_int()
    assert reason in " ".join(fit.summary().notes)
    assert not hasattr(fit, "params")

    def log_ratio(one):
        at = NEW.drop(columns="sex")
        found = hazreg.hazard_ratio(one, {"sex": 2}, {"sex": 1}, [300], at=at, resamples=0)
        return np.log(found.estimate.item())

    assert_allclose(log_ratio(fit), np.mean([log_ratio(one) for one in fit.imputed_fits]))


def test_forests_pool_their_curves():
    fit = pooled(hazreg.rsf, SMALL, 2, ntree=5, seed=1)
    each = [
        hazreg.standardize(f, by="sex", times=[300], resamples=0) for f in (fit, *fit.imputed_fits)
    ]
    assert_allclose(
        2 * each[0].survival.estimate, each[1].survival.estimate + each[2].survival.estimate
    )


def test_competing_risks():
    formula = "Surv(time, factor((status - 1) * (1 + (age > 62)))) ~ sex + meal_cal"
    fit = pooled(hazreg.survreg, formula, 3)
    each = [one.predict(NEW).incidence(1, [300]) for one in fit.imputed_fits]
    assert_allclose(fit.predict(NEW).incidence(1, [300]), np.mean(each, axis=0))
    assert_allclose(fit[2].params, np.mean([one[2].params for one in fit.imputed_fits], axis=0))


@pytest.mark.parametrize(("model", "keywords"), [("coxph", {}), ("finegray", {"cause": 1})])
def test_coefficients_and_bands_of_competing_risks(model, keywords):
    formula = "Surv(time, factor((status - 1) * (1 + (age > 62)))) ~ sex + meal_cal"
    fit = pooled(getattr(hazreg, model), formula, 3, **keywords)
    fits = fit.imputed_fits
    mean, margin = rubin([f.params for f in fits], [f.bse**2 for f in fits], fit.complete_df)
    assert_allclose(fit.hazard_ratios()["lower"], np.exp(mean - margin))
    assert fit.wald_test_terms()["df"].tolist() == fits[0].wald_test_terms()["df"].tolist()
    assert ("subdistribution" in str(fit.summary())) == (model == "finegray")
    each = [one.predict(NEW).conf_int(1, [300]) for one in fits]
    mean, margin = rubin(
        [e["estimate"] for e in each], [e["se"] ** 2 for e in each], fit.complete_df
    )
    assert_allclose(fit.predict(NEW).conf_int(1, [300], conf_type="plain")["upper"], mean + margin)
    assert_allclose(fit.predict(NEW).of_cause(1).survival([300]), 1 - mean)


def test_a_pooled_fine_gray_model_knows_its_cause():
    formula = "Surv(time, factor((status - 1) * (1 + (age > 62)))) ~ sex + meal_cal"
    one = hazreg.finegray(formula, TABLES[0], cause=2)
    # Copies of one fit pool to that fit.
    scores = [hazreg.evaluate(fit, TABLES[1], times=[300]) for fit in (pool([one, one]), one)]
    assert_allclose(scores[0]["estimate"], scores[1]["estimate"])
    with pytest.raises(HazregError, match="predicts nothing for the cause '1'"):
        hazreg.evaluate(pool([one, one]), TABLES[1], times=[300], cause=1)


def test_the_table_averages_its_counts_and_tests_interactions_by_d1():
    fit = pooled(coxph, "Surv(time, status) ~ I(meal_cal > 900) * factor(ph_ecog)")
    table = hazreg.hazard_ratio_table(fit).estimates
    assert_allclose(table.p_interaction, fit.wald_test_terms()["P>F"].iloc[-1])
    counts = [((t.meal_cal <= 900) & (t.ph_ecog == 0)).sum() for t in TABLES]
    assert len(set(counts)) > 1
    assert table.subjects[0] == round(np.mean(counts))


@pytest.mark.parametrize("terms", ["meal_cal", "ns(meal_cal, 2)"])
def test_a_pooled_fit_is_saved_and_loaded(tmp_path, terms):
    fit = pool([coxph(f"Surv(time, status) ~ sex + {terms}", t) for t in TABLES], df=30)
    fit.save(tmp_path / "fit.hazreg")
    again = hazreg.load(tmp_path / "fit.hazreg")
    assert str(again.summary()) == str(fit.summary())
    assert again.predict(NEW).survival([300]).equals(fit.predict(NEW).survival([300]))


def test_refusals():
    one, fit = coxph(SMALL, TABLES[0]), pooled(coxph, SMALL, 2)
    for fits, message in [
        (one, "list of fits"),
        ([one], "at least 2"),
        (TABLES, "fitted hazreg model"),
        ([fit, one], "pooled already"),
        ([one, hazreg.survreg(SMALL, TABLES[1])], "share their model"),
        ([one, coxph("Surv(time) ~ sex + meal_cal", TABLES[1])], "share their outcome"),
    ]:
        with pytest.raises(HazregError, match=message):
            pool(fits)
    with pytest.raises(HazregError, match="imputed from all the rows"):
        hazreg.cross_validate(fit)


def test_explanations_average_over_all_the_completed_tables():
    fit, everyone = pooled(coxph, SMALL), pd.concat(TABLES)
    centred = NEW["meal_cal"] - everyone["meal_cal"].mean()
    found = hazreg.explain(fit, NEW).contributions["meal_cal"]
    assert_allclose(found, fit.params["meal_cal"] * centred)
    expected = fit.predict(everyone.assign(sex=2)).survival([365]).mean()
    assert_allclose(hazreg.partial_dependence(fit, "sex", [2], times=365).iloc[0], expected)

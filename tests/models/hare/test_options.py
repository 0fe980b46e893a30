"""The keywords of `hare`, and what its results say."""

import numpy as np
import pandas as pd
import pytest
from hare_cases import GBSG, VETERAN, mixed_data, table_1_data
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal

from hazreg import HazregError, HazregWarning, datasets, hare, load


@pytest.fixture(scope="module")
def veteran():
    return datasets.load("veteran")


@pytest.fixture(scope="module")
def fit(veteran):
    return hare(VETERAN, veteran, preset="paper")


def test_the_summary_speaks_of_the_users_variables(fit):
    text = " ".join(str(fit.summary()).split())
    assert "h(156-t):karno" in text
    assert "Knots: time at 156; karno at 20." in text
    assert "karno the effect is not linear the effect changes with time" in text
    assert "age not selected" in text
    assert "take the selected terms as given" in text
    assert fit.knots == {"time": [156], "karno": [20]}


def test_the_summary_never_claims_proportional_hazards_and_counts_dropped_rows():
    gbsg = datasets.load("gbsg")
    text = " ".join(
        str(hare(GBSG, gbsg.assign(age=gbsg.age.where(gbsg.index > 2))).summary()).split()
    )
    assert "No change of an effect with time was selected" in text
    assert "proportional" not in text
    assert "Dropped (missing): 3" in text


def test_params_are_in_the_users_units(fit, veteran):
    b, row, t = fit.params, veteran.iloc[20], 40.0
    assert row.celltype == "smallcell"
    by_hand = b["Intercept"] + b["celltypesmallcell"] + b["h(karno-20)"] * (row.karno - 20)
    by_hand += (b["karno"] + b["celltypesmallcell:karno"]) * row.karno
    by_hand += (b["h(156-t)"] + b["h(156-t):karno"] * row.karno) * (156 - t)
    assert fit.predict(veteran.iloc[[20]]).hazard(t).iloc[0, 0] == pytest.approx(np.exp(by_hand))
    moved = fit.with_coefficients(fit.coefficients + 0.01 * (b.index == "karno"))
    hazard = moved.predict(veteran.iloc[[20]]).hazard(t).iloc[0, 0]
    assert hazard == pytest.approx(np.exp(by_hand + 0.01 * row.karno))


def test_statsmodels_idioms_work(fit):
    from statsmodels.iolib.summary2 import summary_col

    assert fit.t_test("h(156-t):karno = 0").tvalue.item() == pytest.approx(
        fit.tvalues["h(156-t):karno"]
    )
    assert fit.wald_test("h(karno-20) = 0").pvalue == pytest.approx(fit.pvalues["h(karno-20)"])
    table = summary_col([fit], stars=False).tables[0]
    assert float(table.loc["karno"].iloc[0]) == pytest.approx(fit.params["karno"], abs=1e-4)


@pytest.mark.parametrize("given", [lambda fit: fit.basis, lambda fit: fit.params.index])
def test_a_basis_can_be_fitted_again(fit, veteran, given):
    again = hare(VETERAN, veteran, basis=given(fit))
    pd.testing.assert_series_equal(again.params, fit.params, rtol=1e-8)
    pd.testing.assert_series_equal(again.refit().params, fit.params, rtol=1e-8)
    assert fit.selects_terms
    assert not again.selects_terms


def test_a_basis_without_parents_is_fitted_as_given(veteran):
    product = hare(VETERAN, veteran, basis=["karno:age"])
    column = hare("Surv(time, status) ~ I(karno * age)", veteran, basis=["I(karno * age)"])
    assert_allclose(product.params, column.params, rtol=1e-8)


@pytest.mark.parametrize("option", ["basis", "keep"])
def test_a_collinear_term_is_named_and_the_rest_fitted(veteran, option):
    keywords = {option: ["karno", "double", "one"], "linear": option == "keep"}
    data = veteran.assign(double=2 * veteran.karno, one=1.0)
    fit = hare("Surv(time, status) ~ karno + double + one", data, **keywords)
    assert (
        fit.params.isna().to_dict().items() >= {"karno": False, "double": True, "one": True}.items()
    )
    assert "not estimated: double, one" in str(fit.summary())
    alone = hare(
        "Surv(time, status) ~ karno",
        data,
        basis=[n for n in fit.names if "double" not in n and "one" not in n],
    )
    assert fit.llf == pytest.approx(alone.llf)


def test_keep_holds_terms_with_their_parents(fit, veteran):
    assert "trt" not in fit.names
    kept = hare(VETERAN, veteran, keep=["celltype", "h(90-t):trt"])
    assert {"trt", "h(90-t)", "h(90-t):trt", "celltypelarge"} <= set(kept.names)


def test_a_covariate_may_be_called_time():
    data = mixed_data(2000, 0).rename(columns={"time": "days", "x1": "time", "x2": "t"})
    fit = hare("Surv(days, event) ~ .", data, include=[("(time)", "time")])
    assert fit.time_varying == ["time"]
    assert fit.refit(include=None, basis=fit.basis).llf == pytest.approx(fit.llf)


def test_a_covariate_may_be_called_intercept(veteran):
    fit = hare("Surv(time, status) ~ Intercept", veteran.assign(Intercept=veteran.karno), maxdim=2)
    assert fit.names == ("(Intercept)", "Intercept")


def test_knots_far_from_zero_keep_their_digits():
    gbsg = datasets.load("gbsg")
    assert "h(nodes-1000012)" in hare(GBSG, gbsg.assign(nodes=gbsg.nodes + 1e6)).names
    assert "h(nodes+88)" in hare(GBSG, gbsg.assign(nodes=gbsg.nodes - 100)).names


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"linear": "karnofsky"}, "Did you mean 'karno'"),
        ({"include": "karno"}, "pairs of names"),
        ({"include": "age:karno", "exclude": "age:trt"}, "not both"),
        ({"include": "time:karno", "prophaz": True}, "forbids"),
        ({"keep": "h(age-50)", "linear": True}, "linear forbids"),
        ({"keep": "celltype", "maxdim": 3}, "Raise maxdim"),
        ({"keep": "time"}, "h\\(365-t\\)"),
        ({"basis": ["age"], "penalty": 2}, "no search for 'penalty'"),
        ({"basis": ["age:h(age-50)"]}, "two variables"),
        ({"keep": "trt:time", "prophaz": True}, "forbids"),
        ({"basis": ["trt:time"]}, "without a usable knot"),
        ({"preset": "polspline"}, "preset must be one of 'paper'"),
        ({"penalty": -1}, "penalty must be"),
        ({"degree": 2}, "degree must be 1"),
        ({"prophaz": "yes"}, "True or False"),
    ],
)
def test_bad_options_name_the_cause(veteran, keywords, message):
    with pytest.raises(HazregError, match=message):
        hare(VETERAN, veteran, **keywords)


def test_model_classes_are_compared_in_one_table():
    data = table_1_data(4000, 0)
    table = hare("Surv(time, event) ~ .", data).compare_classes()
    assert table.bic.idxmin() in ("time-varying", "unrestricted")
    assert (table.time_varying != "").tolist() == [False, False, False, True, True]
    assert table.llf["additive"] == hare("Surv(time, event) ~ .", data, additive=True).llf


def test_under_proportional_hazards_risk_is_the_linear_predictor(veteran):
    fit = hare(VETERAN, veteran, basis=["karno", "age", "h(100-t)"])
    linear = veteran.karno * fit.params["karno"] + veteran.age * fit.params["age"]
    assert np.ptp(fit.risk() - linear) < 1e-12


def test_martingale_residuals_satisfy_the_score_equations():
    heart = datasets.load("heart")
    fit = hare("Surv(start, stop, event) ~ age + year", heart, id="id", keep="age")
    assert fit.residuals().sum() == pytest.approx(0, abs=1e-8)
    assert fit.residuals() @ heart.age == pytest.approx(0, abs=1e-7)


def test_the_plot_draws_each_profiles_curves(veteran):
    fit = hare("Surv(time, status) ~ karno", veteran)
    hazard, survival = fit.plot({"frail": {"karno": 30}, "fit": {"karno": 90}}, times=[0, 50, 100])
    expected = fit.predict({"karno": 90})
    assert_allclose(hazard.lines[1].get_ydata(), expected.hazard([0, 50, 100]).iloc[0])
    assert_allclose(survival.lines[1].get_ydata(), expected.survival([0, 50, 100]).iloc[0])
    assert [text.get_text() for text in survival.get_legend().texts] == ["frail", "fit"]
    pyplot.close(hazard.figure)


def test_progress_goes_to_standard_error(veteran, capsys):
    hare(VETERAN, veteran, progress=True)
    printed = capsys.readouterr()
    assert "HARE" in printed.err
    assert printed.out == ""


def test_a_bag_averages_its_members_and_reports_what_they_chose():
    data = mixed_data(2500, 0, columns=6)
    bag = hare("Surv(time, event) ~ .", data, bag=5, seed=1)
    x = data.filter(like="x").to_numpy()[:3]
    members = [member.distributions(x).survival(np.array([[0.5, 1.0]])) for member in bag.members]
    assert np.ptp(members, axis=0).min() > 0
    assert_allclose(bag.predict(data.head(3)).survival([0.5, 1]), np.mean(members, axis=0))
    share = bag.selection.set_index(["kind", "effect"]).share
    assert share["variable", "x0"] == share["interaction", "x3:x4"] == 1
    assert share["non-linear", "x2"] > 0.5 > share["variable", "x5"]
    assert share["non-proportional", "x1"] > 0.5
    assert "x3:x4" in str(bag.summary())
    assert_array_equal(bag.refit(n_jobs=1).risk(), bag.risk())


def test_a_cubic_basis_is_not_fitted_with_corners():
    data, formula = datasets.load("gbsg"), "Surv(time, event) ~ er + size"
    fit = hare(formula, data, degree=3)
    for keywords in ({"basis": fit.basis}, {"basis": list(fit.names)}, {"keep": "c(er-14):size"}):
        with pytest.raises(HazregError, match="Pass degree=3"):
            hare(formula, data, **keywords)
    assert hare(formula, data, basis=fit.basis, degree=3).llf == pytest.approx(fit.llf)


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [
        ({"linear": "time"}, "was restricted to"),
        ({"include": ["er:size"]}, "was restricted to"),
        ({"exclude": ["er:time"]}, "among those allowed"),
    ],
)
def test_the_summary_says_why_no_effect_changes_with_time(keywords, reason):
    fit = hare("Surv(time, event) ~ er + size", datasets.load("gbsg"), **keywords)
    assert any(reason in note for note in fit.summary().notes)


def test_a_bag_warns_of_members_that_run_away():
    data = datasets.load("gbsg").assign(spared=lambda d: (d.event == 0) & (d.age > 60))
    with pytest.warns(HazregWarning, match="In 2 of the members"):
        hare("Surv(time, event) ~ spared", data, keep="spared", bag=2, seed=0)


def test_keep_asks_for_an_effect_that_changes_with_time():
    """R's cox.zph has p = 0.016 for obstruction, whose harm is early."""
    deaths = datasets.load("colon").query("etype == 2")
    kept = hare("Surv(time, status) ~ obstruct", deaths, keep="obstruct")
    assert "proportional" not in str(kept.summary())
    fit = kept.refit(keep="obstruct:time")
    assert fit.time_varying == ["obstruct"]
    knot = np.quantile(deaths.time[deaths.status == 1], 0.75, method="higher")
    assert fit.tvalues[f"h({knot:.0f}-t):obstruct"] > 1.96
    assert fit.refit().names == fit.names


def test_the_summarys_hazard_ratios_are_those_of_the_predictions(veteran, tmp_path):
    fit = hare("Surv(time, status) ~ log(karno) + celltype", veteran, keep="karno:time")
    (table,) = (t for t in fit.summary().tables if t.title == "Hazard ratios")
    shown = {row[0]: row[1:] for row in table.data[1:]}
    rows = pd.DataFrame({"karno": [75, 40], "celltype": "smallcell"})
    high, low = fit.predict(rows).hazard([22]).iloc[:, 0]
    assert float(shown["karno 75 vs 40, at time 22"][0]) == pytest.approx(high / low, rel=1e-3)
    wald = np.exp([fit.params["celltypeadeno"], *fit.conf_int().loc["celltypeadeno"]])
    assert_allclose(np.array(shown["celltype adeno vs squamous"], float), wald, rtol=1e-3)
    fit.save(tmp_path / "model")
    assert str(load(tmp_path / "model").summary()) == str(fit.summary())


def test_a_bag_of_interval_censored_rows_does_not_depend_on_their_order():
    rng = np.random.default_rng(0)
    right = np.ceil(rng.exponential(4, 200))
    left = np.maximum(right - rng.integers(1, 4, 200), 0)
    data = pd.DataFrame({"left": left, "right": right, "x": rng.integers(2, size=200)})

    def survival(rows):
        fit = hare("Surv(left, right, type='interval2') ~ x", rows, bag=2, seed=1)
        return fit.predict({"x": [0, 1]}).survival([3]).to_numpy()

    assert survival(data.iloc[::-1]) == pytest.approx(survival(data), rel=1e-9)

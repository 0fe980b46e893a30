import csv
import io
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from simulated_follow_up import follow_up, split_in_two

import hazreg
from hazreg import HazregError, coxph, hare, hazard_ratio_table

GBSG = hazreg.datasets.load("gbsg")
NUMBERS = ["estimate", "lower", "upper", "p"]
HOSTILE = r"=<b>a|b</b> & 5% $x_1^2$ \input{f} *[y](z)*"


def cox(terms, data=GBSG, **keywords):
    return coxph(f"Surv(time, event) ~ {terms}", data, **keywords)


def compared(table, variable=None, column=None):
    rows = table.estimates.query("note != 'reference'")
    rows = rows if variable is None else rows[rows.variable.str.startswith(variable)]
    return rows if column is None else rows[rows.column == column]


def assert_like(rows, answer):
    assert_allclose(rows[NUMBERS], pd.DataFrame(answer)[NUMBERS], rtol=1e-6)


def test_ratios_and_counts_equal_r(r_answers):
    r = r_answers("validation")
    fit = cox("age + factor(grade) + hormon + strata(meno)")
    table = hazard_ratio_table(fit, per={"age": 10}, unadjusted=True)
    assert_like(compared(table, column="Adjusted HR"), r["adjusted"])
    assert_like(compared(table, "grade", "Unadjusted HR"), r["unadjusted"])
    grade = table.estimates.query("variable == 'grade' and column == 'Adjusted HR'")
    assert grade[["subjects", "events"]].to_dict("list") == r["counts"]
    assert list(grade.note) == ["reference", "", ""]
    assert "strata(meno)" in str(table)


def test_splines_and_interactions_equal_r(r_answers):
    r = r_answers("validation")
    table = hazard_ratio_table(cox("ns(age, 3) + hormon"), values={"age": [50, 70, 40]})
    assert_like(compared(table, "age"), r["spline"])
    table = hazard_ratio_table(cox("hormon * age"), at={"age": 60})
    assert_like(compared(table, "hormon"), r["interaction"])
    assert "hormon (at age = 60)" in str(table)


@pytest.mark.parametrize("term", ["ordered(grade)", "C(grade, contr.sum)", "grade + I(grade^2)"])
def test_the_coding_of_a_factor_changes_no_ratio(term):
    plain = compared(hazard_ratio_table(cox("factor(grade) + age")))
    coded = hazard_ratio_table(cox(f"{term} + age"), values={"grade": [1, 2, 3]})
    assert_allclose(compared(coded)[NUMBERS], plain[NUMBERS], rtol=1e-6)
    if "I(" not in term:
        coded = hazard_ratio_table(cox(f"{term} + age"))
        assert_allclose(compared(coded)[NUMBERS], plain[NUMBERS], rtol=1e-6)


def test_derived_variables_have_the_coefficients_own_ratios():
    fit = cox(
        "cut(size, c(0, 20, 50, 999)) + log2(nodes) + I(er > pgr) + relevel(factor(grade), '3')"
    )
    table = hazard_ratio_table(fit)
    assert_allclose(compared(table)[NUMBERS[:3]], fit.hazard_ratios())
    sizes = np.bincount(np.searchsorted([20, 50], GBSG["size"]))
    assert list(table.estimates.subjects[:3]) == list(sizes)
    assert list(compared(table, "log2").level) == ["per doubling"]


def test_counts_are_of_the_subjects_used():
    data = follow_up(seed=3).assign(entry=0.0)
    columns = ["subjects", "events", "estimate"]
    whole = hazard_ratio_table(cox("arm + x", data)).estimates
    split = split_in_two(data, 0.25)
    fit = coxph("Surv(entry, time, event) ~ arm + x", split)
    assert "Rows" in hazard_ratio_table(fit).to_frame()
    assert_allclose(hazard_ratio_table(fit, id=split.subject).estimates[columns], whole[columns])

    weighted = hazard_ratio_table(
        cox("arm + x", data, weights="count", weight_type="frequency", ties="breslow")
    )
    repeated = cox("arm + x", data.loc[data.index.repeat(data["count"])], ties="breslow")
    assert_allclose(weighted.estimates[columns], hazard_ratio_table(repeated).estimates[columns])
    sampled = hazard_ratio_table(cox("arm + x", data, weights="share"))
    assert list(sampled.estimates.subjects) == list(whole.subjects)

    gaps = hazard_ratio_table(cox("arm + x", data.assign(x=data.x.mask(data.index < 7))))
    assert gaps.estimates.subjects[:3].sum() == 143
    assert "7 incomplete rows" in gaps.notes[0]


def test_what_has_no_estimate_shows_no_number():
    data = GBSG.assign(twin=GBSG.age, spared=(GBSG.event == 0) & (GBSG.index % 9 == 0))
    with pytest.warns(hazreg.HazregWarning):
        fit = cox("nodes + age + twin + spared", data)
    cells = hazard_ratio_table(fit).to_frame()["HR (95% CI)"]
    assert list(cells[1:]) == ["not estimable", "not estimable", "1 (reference)", "not estimable"]


def test_a_ratio_near_one_gets_the_digits_that_it_needs():
    fit = cox("pgr")
    estimate, lower, upper = fit.hazard_ratios().iloc[0]
    cell = hazard_ratio_table(fit).to_frame().iloc[0, 2]
    assert cell == f"{estimate:.3f} ({lower:.3f} to {upper:.3f})"


def test_extreme_units_change_only_the_step():
    plain = hazard_ratio_table(cox("age + nodes")).estimates
    scaled = hazard_ratio_table(cox("I(age * 1e12) + I(nodes / 1e12)")).estimates
    assert list(scaled.level) == ["per 1e+12", "per 1e-12"]
    assert_allclose(scaled[NUMBERS], plain[NUMBERS], rtol=1e-6)


def test_a_term_that_a_basis_lacks_is_not_shown_as_no_effect():
    fit = hare("Surv(time, event) ~ hormon + meno", GBSG, basis=["hormon"])
    table = hazard_ratio_table(fit)
    assert table.to_frame().loc[("meno", "1"), "HR (95% CI)"] == "not in the model"
    expected = np.exp([fit.params["hormon"], *fit.conf_int().loc["hormon"]])
    assert_allclose(compared(table, "hormon")[NUMBERS[:3]].iloc[0], expected, rtol=1e-6)


def test_hare_shows_an_effect_that_reverses_at_each_time():
    rng = np.random.default_rng(0)
    arm = np.arange(4000) % 2
    true = rng.exponential(size=4000) ** np.where(arm, 1 / 2, 1)  # The ratio is 2 t.
    data = pd.DataFrame({"time": true, "event": 1, "arm": arm, "noise": rng.normal(size=4000)})
    fit = hare("Surv(time, event) ~ arm + noise", data)
    table = hazard_ratio_table(fit, times=[0.25, 1], interval="wald")
    assert_allclose(compared(table, "arm").estimate, [0.5, 2], rtol=0.2)
    assert set(compared(table, "noise").note) == {"not selected"}
    assert "too narrow" in str(table).replace("\n", " ")
    assert len(hazard_ratio_table(fit, resamples=0).estimates.column.unique()) == 3


def test_hare_resamples_as_effect_curve_does():
    fit = hare("Surv(time, event) ~ nodes + hormon", GBSG, prophaz=True, keep=["hormon"])
    table = hazard_ratio_table(fit, values={"nodes": [1, 10]}, resamples=40, seed=1, n_jobs=1)
    curve = hazreg.effect_curve(fit, "nodes", [10], 1, resamples=40, seed=1, n_jobs=1)
    assert_allclose(compared(table, "nodes", "HR")[NUMBERS[:3]], curve[NUMBERS[:3]])


@pytest.fixture
def hostile():
    data = GBSG.assign(arm=np.where(GBSG.hormon, HOSTILE, "1st"))
    return hazard_ratio_table(cox("arm + age", data), labels={"age": HOSTILE + "\n"})


def test_users_text_stays_text(hostile):
    page = ElementTree.fromstring(hostile.to_html().replace("&emsp;", ""))
    assert HOSTILE in [cell.text for cell in page.iter("td")]
    assert not list(page.iter("b"))
    latex = hostile.to_latex()
    assert r"\input" not in latex
    assert r"a\textbar{}b" in latex
    assert r"\& 5\% \$x\_1" in latex
    rows = [row for row in hostile.to_markdown().splitlines() if row.startswith("|")]
    assert len(rows) == 6
    assert {row.replace(r"\|", "").count("|") for row in rows} == {6}
    assert not any(sign in "".join(rows) for sign in ("<", "$", " *", "[y]"))
    assert "'" + HOSTILE in [row[1] for row in list(csv.reader(io.StringIO(hostile.to_csv())))[:-1]]


def test_the_forest_plot_draws_each_estimate_and_interval(hostile):
    ax = hostile.plot()
    ax.figure.canvas.draw()
    drawn = [list(line.get_xdata()) for line in ax.lines]
    for row in compared(hostile).itertuples():
        assert [row.estimate] in drawn
        assert [row.lower, row.upper] in drawn
    assert ax.get_xscale() == "log"
    assert all(text.get_window_extent().x0 >= 0 for text in ax.texts)
    pyplot.close(ax.figure)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"labels": {"aeg": "Age"}}, "Did you mean 'age'"),
        ({"levels": {"hormon": {2: "Two"}}}, "names '2'"),
        ({"per": {"size": 10}}, "not a straight-line"),
        ({"per": {"age": 0}}, "must not be 0"),
        ({"values": {"size": [20]}}, "two or more"),
        ({"values": {"sise": [20, 30]}}, "Did you mean 'size'"),
        ({"labels": ["Age"]}, "must be a dict"),
        ({"times": [365]}, "does not apply"),
        ({"resamples": 100}, "does not apply"),
    ],
)
def test_bad_keywords_are_refused(keywords, message):
    with pytest.raises(HazregError, match=message):
        hazard_ratio_table(cox("age + ns(size, 2) + hormon"), **keywords)


def test_models_without_hazard_ratios_are_refused():
    with pytest.raises(HazregError, match="no covariates"):
        hazard_ratio_table(cox("strata(meno)"))
    with pytest.raises(HazregError, match="hazard"):
        hazard_ratio_table(hazreg.rsf("Surv(time, event) ~ age", GBSG, ntree=5, seed=1))
    with pytest.raises(HazregError, match="unadjusted is for coxph"):
        hazard_ratio_table(hare("Surv(time, event) ~ age", GBSG), unadjusted=True)


def test_an_offset_in_the_compared_variable_is_part_of_its_ratio():
    """The offset only moves the coefficient, so the model is the plain one."""
    tables = [
        hazard_ratio_table(cox(terms), unadjusted=True).estimates.query("variable == 'hormon'")
        for terms in ("nodes + hormon + offset(0.5 * hormon)", "nodes + hormon")
    ]
    assert_allclose(tables[0][NUMBERS], tables[1][NUMBERS], rtol=1e-6)


def test_an_unadjusted_ratio_within_a_stratum():
    table = hazard_ratio_table(cox("nodes + hormon:strata(meno)"), unadjusted=True, at={"meno": 1})
    alone = cox("hormon", subset="meno == 1").hazard_ratios().iloc[0]
    found = table.estimates.query("level == '1' and column == 'Unadjusted HR'")
    assert_allclose(found[NUMBERS[:3]].iloc[0], alone, rtol=1e-6)


def test_whole_weights_of_a_robust_fit_are_not_counted_as_subjects():
    table = hazard_ratio_table(cox("hormon", weights="100 * grade", robust=True))
    assert "686 subjects with 299 events, counted without their weights" in table.notes[0]


def test_an_interaction_is_listed_within_each_level_with_its_own_counts():
    """The expected values are those of R's coxph, with each sex as the reference in turn."""
    deaths = hazreg.datasets.load("colon").query("etype == 2")
    fit = coxph("Surv(time, status) ~ rx * sex", deaths)
    table = hazard_ratio_table(fit, levels={"sex": {0: "women", 1: "men"}}, unadjusted=True)
    for column in ("Unadjusted HR", "Adjusted HR"):
        both = compared(table, "rx", column).query("level == 'Lev+5FU'")
        assert list(both.variable) == ["rx (at sex = women)", "rx (at sex = men)"]
        assert both[["subjects", "events"]].to_numpy().tolist() == [[163, 75], [141, 48]]
        assert_allclose(both.estimate, [0.86117, 0.5280728], rtol=1e-5)
        assert_allclose(both[["lower", "upper"]].iloc[1], [0.3721826, 0.7492584], rtol=1e-6)
    assert_allclose(table.estimates.p_interaction, 0.023178629, rtol=1e-6)
    men = hazard_ratio_table(fit, at={"sex": 1}).estimates
    assert list(men.subjects[:3]) == [166, 177, 141]
    two_arms = deaths.query("rx != 'Lev'").astype({"rx": str})
    for terms in ("rx * sex", "factor(sex) / rx"):
        cells = hazard_ratio_table(coxph(f"Surv(time, status) ~ {terms}", two_arms)).to_frame()
        assert set(cells["p for interaction"]) == {"", "0.044"}


def test_the_interaction_with_a_spline_is_tested_on_all_its_columns():
    fit = cox("hormon * ns(age, 3) + nodes")
    table = hazard_ratio_table(fit)
    expected = fit.wald_test_terms().iloc[-1, -1]
    assert_allclose(compared(table, "hormon").p_interaction, expected, rtol=1e-6)
    assert compared(table, "nodes").p_interaction.isna().all()


def test_a_level_that_resamples_often_lack_is_not_estimable_and_spares_the_others():
    lung = hazreg.datasets.load("lung")
    fit = hare("Surv(time, status) ~ factor(ph.ecog)", lung, prophaz=True, keep="factor(ph.ecog)")
    found = hazard_ratio_table(fit, resamples=40, seed=1, n_jobs=1).estimates
    assert list(found.note) == ["reference", "", "", "not estimable"]
    assert ((found.lower < found.estimate) & (found.estimate < found.upper))[1:3].all()


def test_a_tiny_p_value_is_not_printed_as_zero():
    fit = cox("log(nodes)", weights=np.full(len(GBSG), 100), weight_type="frequency")
    assert hazard_ratio_table(fit).to_frame()["p"].tolist() == ["<0.001"]

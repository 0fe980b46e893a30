"""R builds the design from the raw columns, and sees a formula that was misread."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import hazreg
from hazreg.formula import ModelFrame, parser, prepare
from hazreg.rbridge.design import check_design

pytestmark = pytest.mark.live_r

LUNG = hazreg.datasets.load("lung").assign(
    word=lambda d: np.array(["b", "A", "a2", "Zed"])[d.index % 4],
    grade=lambda d: pd.Categorical(d.index % 3, ordered=True),
    count=lambda d: d.index % 4,
    cause=lambda d: np.where(d.status == 2, 1 + d.index % 2, 0),
    later=lambda d: (d.time + 30).where(d.status == 2),
    old=lambda d: d.age > 60,
    day=lambda d: pd.Timestamp("2020-01-01") + pd.to_timedelta(d.index, "D"),
)
ANY = {"specials": ("strata", "offset", "frailty", "pspline", "ridge", "tt")}


@pytest.mark.parametrize(
    ("right", "keywords"),
    [
        ("1", {}),
        ("age * word + old + grade", {}),
        ("ns(wt.loss, 3) + poly(age, 2) + scale(ph.karno)", {"subset": "inst < 12"}),
        ("(age + sex + factor(ph.ecog))^2 - age:sex", {"subset": "ph.ecog < 2"}),
        (
            "cut(age, c(0, 55, 65, Inf)) + I(-age^2 / 10) + log(meal.cal)",
            {},
        ),
        ("relevel(factor(word), 'b')", {}),
        ("age:strata(sex) + strata(sex) + strata(old) + offset(age / 50) + cluster(inst)", {}),
        ("word/age + C(factor(sex), sum) + I(day > '2020-03-01')", {}),
        ("pspline(wt.loss, df=3) + ridge(age, sex, theta=1) + tt(ph.karno) + (1 | inst)", {}),
        ("frailty.gaussian(word, theta=0.2) + C(factor(sex), contr.SAS)", {"id": "inst"}),
        ("ns(age, 3)", {"weights": "count", "weight_type": "frequency", "subset": "inst < 12"}),
        ("stats::poly(Q('age'), 2L) +  # Two lines.\n I(old == True && sex**2 > 1)", {}),
        ("ifelse(old, NA, word)", {"subset": LUNG.sex == 1}),
        ("C(factor(ph.ecog), sum) + I(age > median(age))", {"subset": "ph.ecog < 3"}),
        ("I(wt.loss > quantile(wt.loss, 0.5, na.rm = TRUE))", {}),
        ("word + age - 1", {"intercept": True}),
        ("word + age + old", {"factors": "codes"}),
        ("word + sex + old + strata(grade)", {"factors": "groups"}),
    ],
)
def test_r_builds_the_same_design(right, keywords):
    lines, notes = check_design(*prepare(f"Surv(time, status) ~ {right}", LUNG, **ANY, **keywords))
    assert len(notes) == ("+ grade" in right)
    assert [line.ok for line in lines] == [True] * len(lines), lines
    assert len(lines) >= 2


def test_r_leaves_missing_values_out_of_a_summary_as_hazreg_does():
    formula, subset = "Surv(time, status) ~ I(wt.loss > median(wt.loss))", "inst < mean(inst)"
    lines, (note,) = check_design(*prepare(formula, LUNG, subset=subset))
    assert [line.ok for line in lines] == [True] * 3
    assert "na.rm = TRUE" in note


def test_a_misread_formula_fails_the_crosscheck():
    fit = hazreg.coxph("Surv(time, status) ~ I(age / 10)", LUNG)
    assert hazreg.crosscheck(fit).ok
    # The model of these wrong columns agrees with R's model of them.
    wrong = fit.specification.fit(ModelFrame(fit.design, replace(fit.rows(), x=fit.rows().x * 2)))
    table = hazreg.crosscheck(wrong).table
    assert table.loc[table["ok"].eq(False), "quantity"].tolist() == ["columns / largest"]


def differing(design, rows):
    lines, notes = check_design(design, rows)
    assert not notes
    return [line.quantity for line in lines if not line.ok]


def test_a_misparsed_formula_is_seen(monkeypatch):
    monkeypatch.setitem(parser._RANKS, "%%", 5)
    assert differing(*prepare("Surv(time, status) ~ I(3 * age %% 11)", LUNG)) == ["syntax tree"]
    assert not hazreg.crosscheck(hazreg.survdiff("Surv(time, status) ~ I(2*age %% 3)", LUNG)).ok


def test_a_misread_subset_is_seen():
    design, rows = prepare("Surv(time, status) ~ sex", LUNG, subset="age > 60")
    assert differing(replace(design, arguments={"subset": "age >= 60"}), rows) == ["rows used"]


@pytest.mark.parametrize(
    ("left", "change", "seen"),
    [
        ("time, factor(cause)", lambda y: {"destination": y.destination % 2}, "state entered"),
        ("time, later, type='interval2'", lambda y: {"upper": y.upper + 1}, "outcome / largest"),
        ("time, status, type='left'", lambda y: {"lower": y.upper}, "outcome / largest"),
        ("time / 2, time, status", lambda y: {"entry": None}, "outcome / largest"),
    ],
)
def test_a_misread_outcome_is_seen(left, change, seen):
    design, rows = prepare(f"Surv({left}) ~ sex", LUNG, outcomes=("right", "states", "interval"))
    assert differing(design, rows) == []
    wrong = replace(rows.outcome, **change(rows.outcome))
    assert differing(design, replace(rows, outcome=wrong)) == [seen]


def test_contrasts_cannot_name_another_function():
    design, rows = prepare("Surv(time, status) ~ C(word, sum)", LUNG)
    other = replace(design, formula="Surv(time, status) ~ C(word, 'toupper')")
    vars(other)["terms"] = design.terms
    assert "does not pass the contrasts" in check_design(other, rows)[1][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"tolerence": 0.1}, "Did you mean 'tolerance'"), ({"tolerance": 2}, "between 0 and 1")],
)
def test_the_options_of_a_crosscheck_are_checked(options, message):
    with pytest.raises(hazreg.HazregError, match=message):
        hazreg.crosscheck(hazreg.survreg("Surv(time, factor(cause)) ~ age", LUNG), **options)


def test_what_is_not_r_gets_a_note():
    check = hazreg.crosscheck(hazreg.coxph("Surv(time, status) ~ np.log(age)", LUNG))
    assert check.ok
    assert "does not pass np.log" in check.notes[0]


def test_names_and_levels_stay_text(tmp_path):
    hostile = f'x"); file.create("{tmp_path}/ran"); ("'
    data = LUNG.assign(**{hostile: LUNG.age, "log": np.where(LUNG.old, hostile, "no")})
    quoted = hostile.replace('"', '\\"')
    formula = f'Surv(time, status) ~ log(`{hostile}`) + I(log == "{quoted}")'
    lines, notes = check_design(*prepare(formula, data))
    assert (notes, lines[0].ok) == ([], True)
    assert not list(tmp_path.iterdir())

"""R builds the design from the raw columns, and sees a formula that was misread."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import hazreg
from hazreg.formula import ModelFrame, prepare
from hazreg.rbridge.design import check_design

pytestmark = pytest.mark.live_r

LUNG = hazreg.datasets.load("lung").assign(
    word=lambda d: np.array(["b", "A", "a2", "Zed"])[d.index % 4],
    grade=lambda d: pd.Categorical(d.index % 3, ordered=True),
    old=lambda d: d.age > 60,
    day=lambda d: pd.Timestamp("2020-01-01") + pd.to_timedelta(d.index, "D"),
)
ANY = {"specials": ("strata", "offset")}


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


def test_a_misread_formula_fails_the_crosscheck():
    fit = hazreg.coxph("Surv(time, status) ~ I(age / 10)", LUNG)
    assert hazreg.crosscheck(fit).ok
    # The model of these wrong columns agrees with R's model of them.
    wrong = fit.specification.fit(ModelFrame(fit.design, replace(fit.rows(), x=fit.rows().x * 2)))
    table = hazreg.crosscheck(wrong).table
    assert table.loc[table["ok"].eq(False), "quantity"].tolist() == ["columns / largest"]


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

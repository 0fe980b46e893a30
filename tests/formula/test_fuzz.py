"""Every formula gives a finite design or a HazregError, and oversized ones are refused."""

import contextlib
import os
import random
import warnings

import numpy as np
import pandas as pd
import patsy
import pytest

from hazreg import HazregError, HazregWarning
from hazreg.formula import prepare
from hazreg.formula.functions import FUNCTIONS
from hazreg.formula.parser import parse_expression

ROUNDS = int(os.environ.get("HAZREG_FUZZ_ROUNDS", "4000"))
DATA = pd.DataFrame(
    {
        "t": np.arange(1.0, 13),
        "x": [0, -1, 2.5, np.nan, 7, 3, 1e12, 4, 1e-12, 6, 8, 9],
        "k": [1, 2, 3] * 4,
        "g": ["a", "b", None] * 4,
        "f": pd.Categorical(["u", "v"] * 6, ["v", "w", "u"], ordered=True),
        "b": [True, False] * 6,
        "d": pd.date_range("2020-01-01", periods=12),
        "none": np.nan,
    }
)
COLUMNS = [*DATA, "t", "x", "k"]
CONSTANTS = [
    *["0", "1", "2", "3", "-1", "0.5", "1e308", "1e-320", "Inf", "NA", "NULL", "TRUE", "FALSE"],
    *["'a'", "''", "'center'", "c(2, 5)", "c('a', 'b')", "1:3", "c(NA, Inf)", "Sum", "."],
]
OPERATORS = ["+", "-", "*", "/", ":", "^", "%in%", "%%", "%/%", "==", "<", "&", "|"]
KEYWORDS = ["df", "knots", "levels", "labels", "degree", "na.rm", "ref", "right", "Boundary.knots"]
CALLS = [
    *FUNCTIONS,
    *["ns", "bs", "cr", "cut", "factor", "C", "I", "poly", "offset", "cluster"] * 4,
]


def expression(draw, depth):
    roll = draw.random()
    if depth == 0 or roll < 0.2:
        return draw.choice(COLUMNS if draw.random() < 0.75 else CONSTANTS)
    if roll < 0.4:
        left, right = expression(draw, depth - 1), expression(draw, depth - 1)
        return f"({draw.choice(['', '', '-', '!'])}{left} {draw.choice(OPERATORS)} {right})"
    arguments = [expression(draw, depth - 1)]
    for _ in range(draw.choice([0, 0, 1, 1, 2, 3])):
        keyword = f"{draw.choice(KEYWORDS)} = " if draw.random() < 0.2 else ""
        value = draw.choice(CONSTANTS) if draw.random() < 0.7 else expression(draw, depth - 1)
        arguments.append(keyword + value)
    return f"{draw.choice(CALLS)}({', '.join(arguments)})"


def attempt(formula, factors="dummies"):
    """Whether the formula was accepted."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", HazregWarning)
        try:
            specials = ["strata", "offset", "cluster"]
            design, rows = prepare(formula, DATA, specials=specials, factors=factors)
        except HazregError:
            return False
        assert rows.x.shape == (len(rows.y), len(design.columns))
        assert np.isfinite(rows.x).all()
        np.testing.assert_allclose(patsy.dmatrix(design.info, rows.source), rows.x, 1e-9, 1e-12)
        last = design.rows(rows.source.tail(1), outcome=True)
        np.testing.assert_allclose(last.x, rows.x[-1:], 1e-9, 1e-12)
        with contextlib.suppress(HazregError):
            design.rows(DATA.set_axis(np.roll(DATA.columns, 1), axis=1))
        with contextlib.suppress(HazregError):
            design.rows(DATA[:0])
    return True


def run(formulas):
    accepted, crashes = 0, []
    for formula, factors in formulas:
        try:
            accepted += attempt(formula, factors)
        except Exception as error:
            crashes.append(f"{formula!r}: {error!r:.150}")
    assert not crashes, "\n".join(sorted(crashes, key=len)[:25])
    return accepted


def test_random_expressions():
    draw = random.Random(1)
    codings = ["dummies", "dummies", "codes", "groups"]
    formulas = [
        (f"Surv(t) ~ {expression(draw, draw.randint(1, 3))}", draw.choice(codings))
        for _ in range(ROUNDS)
    ]
    outcomes = [
        (f"Surv({expression(draw, 1)}, {expression(draw, 1)}) ~ k", "dummies")
        for _ in range(ROUNDS // 10)
    ]
    assert run(formulas + outcomes) > ROUNDS / 10


def test_damaged_text():
    draw = random.Random(2)
    signs = [*"()[]`'\"\\~,.=%$#:^!-+ \n\0é²٣1eL_", "\ud800", "\\u00", "::", "Q(", ""]

    def damaged():
        text = list(f"Surv(t, b) ~ {expression(draw, 2)} + `k`")
        for _ in range(draw.randint(1, 2)):
            text[draw.randrange(len(text))] = draw.choice(signs)
        return "".join(text), "dummies"

    assert run(damaged() for _ in range(ROUNDS)) > 0


def test_printed_expressions_read_back_the_same():
    draw = random.Random(3)
    for _ in range(500):
        text = parse_expression(expression(draw, 3)).text
        assert parse_expression(text).text == text


MANY = " + ".join(f"I(k + {number})" for number in range(300))


@pytest.mark.parametrize(
    ("right", "what"),
    [
        ("k + " * 100_000 + "k", "characters"),
        ("(" * 5000 + "k" + ")" * 5000, "nesting"),
        ("I(" + "-" * 5000 + "k)", "nesting"),
        ("I(" + "k^" * 5000 + "k)", "nesting"),
        ("I(" + "(" * 90 + "k" + "^1 * 1 + 1 > 1 & 1 | 1)" * 90 + ")", "nesting"),
        (f"({MANY})^1000000", "terms"),
        (MANY.replace(") +", ") *"), "terms"),
        (MANY.replace(") +", "):"), "variables in an interaction"),
        (MANY.replace("I(", "strata("), "strata"),
        (":".join(f"factor(k + {number})" for number in range(18)), "columns"),
        ("I(k %in% 1:1e12)", "values"),
        (". + " * 5000 + ".", "uses of"),
    ],
    ids=range(12),
)
def test_limits(right, what):
    with pytest.raises(HazregError, match=f"Too many .*{what}.*limit is"):
        prepare(f"Surv(t) ~ {right}", DATA)


def test_a_design_too_large_for_memory_is_refused_before_it_is_made():
    data = {"t": np.ones(200_000), "id": np.arange(200_000) // 10}
    with pytest.raises(HazregError, match=r"cells.*factor\(id\) gives 19,999"):
        prepare("Surv(t) ~ factor(id)", data)


def test_long_and_deep_formulas_within_the_limits_work():
    wide = pd.DataFrame(np.ones((2, 3000))).add_prefix("gene_")
    assert len(prepare("Surv(gene_0) ~ .", wide)[0].columns) == 2999
    nested = "ifelse(k == 0, 0, " * 90 + "k" + ")" * 90
    assert prepare(f"Surv(t) ~ {nested}", DATA)[1].x[:, 0].tolist() == DATA.k.tolist()

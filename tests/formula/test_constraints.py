import numpy as np
import pytest

from hazreg import HazregError
from hazreg.inference.hypotheses import linear_constraints

NAMES = [
    *["(Intercept)", "age", "age2", "h(age-43)", "h(7.9-t)", "h(7.9-t):er", "factor(grade)2"],
    *["ns(x, df = 3)1", "size20-50", "cut(x, 2)(1,2]", "`a b`", "e1"],
]


@pytest.mark.parametrize("name", NAMES)
def test_every_kind_of_name(name):
    matrix, values = linear_constraints(f"2 * {name} = 1e1", NAMES)
    assert matrix.tolist() == [[2 * (other == name) for other in NAMES]]
    assert values.tolist() == [10]


@pytest.mark.parametrize(
    "hypotheses",
    [
        "a = 1, b = c/2",
        ["a - 1", "(2*b - c)/2 = 0"],
        {"a": 1, "b - 0.5 * c": 0},
        ([[1, 0, 0], [0, 1, -0.5]], [1, 0]),
    ],
)
def test_every_form(hypotheses):
    matrix, values = linear_constraints(hypotheses, ["a", "b", "c"])
    assert (matrix.tolist(), values.tolist()) == ([[1, 0, 0], [0, 1, -0.5]], [1, 0])


def test_a_matrix_or_row_is_tested_against_zero():
    assert linear_constraints(np.eye(2), ["a", "b"])[1].tolist() == [0, 0]
    assert linear_constraints([1, -1], ["a", "b"])[0].tolist() == [[1, -1]]


def test_spaces_in_a_name_may_be_left_out():
    assert linear_constraints("ns(x,df=3)1", NAMES)[0][0, 7] == 1


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(HazregError, match=r"no coefficient 'age3'. Did you mean 'age'"):
        linear_constraints("age3 = 0", NAMES)


@pytest.mark.parametrize(
    "hypotheses",
    [
        "",
        "a * b",
        "a = a",
        "a / 0",
        "1 = 1",
        "(" * 3000 + "a",
        [],
        None,
        [1, 2, 3],
        [np.nan, 1],
        [0, 0],
    ],
    ids=lambda hypotheses: repr(hypotheses)[:12],
)
def test_bad_hypotheses(hypotheses):
    with pytest.raises(HazregError):
        linear_constraints(hypotheses, ["a", "b"])

"""Ordinary inputs that go wrong when a formula is handed straight to patsy."""

import datetime
import decimal

import numpy as np
import pandas as pd
import patsy
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hazreg import HazregError, HazregWarning, datasets
from hazreg.formula import prepare

LUNG, VETERAN = datasets.load("lung"), datasets.load("veteran")


def read(right, data=VETERAN, **keywords):
    return prepare(f"Surv(time, status) ~ {right}", data, **keywords)


def with_column(values):
    return pd.DataFrame({"time": np.arange(len(values)) + 1.0, "status": 1, "x": values})


def test_a_power_of_integers_is_not_xor():
    assert read("I(age^2)")[1].x[0, 0] == 69**2
    assert read("I(x * x)", with_column(np.array([100, 2], dtype=np.int8)))[1].x[0, 0] == 10_000


def test_dot_is_written_out():
    design, _ = read(". - prior")
    assert design.formula.endswith("~ trt + celltype + karno + diagtime + age + prior - prior")
    assert design.inputs == ("trt", "celltype", "karno", "diagtime", "age")
    assert len(design.rows(VETERAN.drop(columns="prior"))) == 137


def test_rows_lost_to_a_subtracted_column_are_announced():
    with pytest.warns(HazregWarning, match="lack 'inst'"):
        _, rows = read(". - inst", LUNG[["time", "status", "inst", "age"]])
    assert len(rows) == 227


@pytest.mark.parametrize(
    "term",
    ["bs(wt.loss, 4)", "center(wt.loss)", "poly(wt.loss, 2)", "cr(wt.loss, 3)", "I(wt.loss > 2)"],
)
def test_a_missing_value_costs_only_its_row(term):
    _, rows = read(term, LUNG)
    assert_array_equal(rows.complete, LUNG["wt.loss"].notna())
    assert_allclose(rows.x, read(term, LUNG.dropna(subset="wt.loss"))[1].x)


@pytest.mark.parametrize(
    ("values", "column"),
    [
        (pd.array([0, None, 1], "Int64"), "x"),
        (pd.array([0, None, 1], "Float32"), "x"),
        (pd.array([False, None, True], "boolean"), "xTRUE"),
        (pd.array(["a", None, "b"], "string"), "xb"),
        (pd.Categorical(["a", None, "b"]), "xb"),
        (np.array([0, None, 1.0], object), "x"),
        (np.array([0, pd.NA, 1], object), "x"),
        (np.array([0, np.nan, "1"], object), "x"),
        (np.array([False, None, True], object), "xTRUE"),
        (np.array([decimal.Decimal(0), None, decimal.Decimal(1)]), "x"),
        (pd.to_timedelta([0, None, 24], unit="h"), "x"),
    ],
)
def test_every_kind_of_column_can_have_missing_values(values, column):
    design, rows = read("x", with_column(values))
    assert design.columns == (column,)
    assert rows.complete.tolist() == [True, False, True]
    assert rows.x.tolist() == [[0], [1]]


def test_polars_and_dicts_are_read_as_pandas_is():
    columns = {
        "time": [1.0, 2, 3, 4, 5],
        "status": [True, False, True, None, True],
        "n": [1, None, 3, 4, 7],
        "s": ["B", "a", "a", "B", "B"],
        "e": ["z", "y", "y", "z", None],
        "c": ["B", "a", "a", "B", "B"],
        "d": [datetime.date(2020, 1, day) for day in (1, 2, 5, 7, 9)],
    }
    polars = pl.DataFrame(
        columns, schema_overrides={"e": pl.Enum(["z", "y"]), "c": pl.Categorical}, strict=False
    )
    for data in (polars, columns | {"e": pd.Categorical(columns["e"], ["z", "y"])}):
        design, rows = read("n + s + e + c + I(d - as.Date('2020-01-01'))", data)
        assert design.columns[:4] == ("n", "sB", "ey", "cB")
        assert rows.x.tolist() == [[1, 1, 0, 1, 0], [3, 0, 1, 0, 4]]
        assert_array_equal(prepare(design.formula, rows.source)[1].x, rows.x)


@pytest.mark.parametrize("stray", ["n/a", "<5"])
@pytest.mark.parametrize("numbers", [[1.5, 2, 7], ["1.5", "2", "7"]])
@pytest.mark.parametrize("term", ["x", "log(x)", "I(x > 2)"])
def test_a_stray_word_among_numbers_is_named(stray, numbers, term):
    with pytest.raises(HazregError, match=f"x .*'{stray}'"):
        read(term, with_column([*numbers, stray]))


def test_numbers_spelt_as_text_are_categories_only_if_they_look_like_codes():
    assert read("x", with_column(["1", "2", "3"]))[0].columns == ("x2", "x3")
    with pytest.raises(HazregError, match=r"as.numeric\(x\)"):
        read("x", with_column(["1.5", "2", "3"]))
    assert read("as.numeric(x)", with_column(["1.5", "2"]))[1].x.tolist() == [[1.5], [2]]
    assert len(read("factor(x)", with_column(["1", "2", "3+"]))[0].columns) == 2


@pytest.mark.parametrize("convert", [pd.to_datetime, lambda s: pd.to_datetime(s).date])
def test_dates_are_not_covariates(convert):
    with pytest.raises(HazregError, match="x holds dates, such as 2020-01-31"):
        read("x", with_column(convert(["2020-01-31", "2021-01-01"])))


@pytest.mark.parametrize(
    ("term", "fault"),
    [
        ("log(x)", "infinite"),
        ("I(1/x)", "infinite"),
        ("sqrt(x - 1)", "undefined"),
        ("I(log(x - 0.5) > 0)", "undefined"),
        ("ns(log(x), 2)", "undefined"),
        ("factor(x/x)", "undefined"),
    ],
)
def test_faulty_arithmetic_names_the_term_and_rows(term, fault):
    data = with_column([3, 0, 1, 2, 5]).set_axis(list("abcde"))
    with pytest.raises(HazregError) as caught:
        read(term, data)
    assert f"{term} is {fault} in row 'b'" in str(caught.value)
    assert len(read(term, data, subset="x > 0")[1]) == 4


def test_infinite_values_and_products_are_refused():
    with pytest.raises(HazregError, match="x is infinite in row 1"):
        read("x", with_column([1, np.inf]))
    with pytest.raises(HazregError, match=r"x:I\(x\) is infinite in row 1"):
        read("x:I(x)", with_column([1, 1e200]))


def test_unused_levels_are_dropped():
    data = with_column(pd.Categorical(["b", "c", "d"], list("abcd"))).assign(time=[1, 2, np.nan])
    assert read("x", data)[0].columns == ("xc",)


def test_a_factor_with_one_level_is_a_constant_column():
    design, rows = read("x", with_column(["a", "a"]))
    assert (design.columns, rows.x.tolist()) == (("xa",), [[1], [1]])


def test_levels_come_in_the_order_of_r():
    levels = ("<=20", ">50", "20-50", "a", "A", "échec", "f", "negative", "Positive")
    assert read("x", with_column(sorted(levels)))[0].variables["x"].levels == levels
    ordered = pd.Categorical(["lo", "hi", "mid"], ["lo", "mid", "hi"], ordered=True)
    design, rows = read("x + I(x > 'lo')", with_column(ordered))
    assert design.columns[:2] == ("xmid", "xhi")
    assert rows.x.tolist() == [[0, 0, 0], [0, 1, 1], [1, 0, 1]]
    assert design.rows({"x": "hi"}).x.tolist() == [[0, 1, 1]]


def test_columns_keep_the_order_of_the_formula():
    assert read("age + celltype")[0].columns[:2] == ("age", "celltypesmallcell")


def test_scale_divides_by_n_minus_one():
    assert read("scale(x)", with_column([1, 2, 3]))[1].x.tolist() == [[-1], [0], [1]]


def test_columns_may_share_names_with_functions_and_constants():
    data = VETERAN.assign(C=VETERAN.trt, I=VETERAN.age, T=VETERAN.karno)
    _, rows = read("C(C) + I(I^2) + I + T", data)
    assert_array_equal(rows.x, np.c_[data.trt == 2, data.age**2, data.age, data.karno])
    design, rows = read("I(age * pi)")
    assert_array_equal(design.rows(VETERAN.assign(pi=0)).x, rows.x)


def test_a_misspelt_name_is_not_taken_from_the_caller():
    karnoo = VETERAN.karno  # noqa: F841
    with pytest.raises(HazregError, match=r"no column 'karnoo'. Did you mean 'karno'"):
        read("karnoo")


def test_prediction_marks_missing_rows_and_needs_few_levels():
    design, rows = read("celltype + ns(age, 3)")
    new = pd.DataFrame({"celltype": ["large", None, "large"], "age": [VETERAN.age[60], 50, np.nan]})
    found = design.rows(new)
    assert found.complete.tolist() == [True, False, False]
    assert_allclose(found.x, rows.x[[60]])
    assert design.rows({"celltype": None, "age": None}).x.shape == (0, 6)


@pytest.mark.parametrize("term", ["celltype", "relevel(celltype, 'adeno')", "as.numeric(celltype)"])
def test_an_unseen_level_is_named_with_the_known_ones(term):
    with pytest.raises(HazregError, match=r"'giant'.*known levels.*'smallcell'"):
        read(term)[0].rows({"celltype": "giant"})


@pytest.mark.parametrize(
    "term",
    [
        "np.log(age)",
        "Q('age')",
        "I(age**2)",
        "center(age)",
        "standardize(age)",
        "standardize(age, ddof=1, center=False)",
        "np.where(age > 60, karno, 0)",
        "np.clip(age, 40, 70)",
        "I(age - np.mean(age))",
        "C(karno)",
        "C(celltype, Treatment('adeno'))",
        "C(celltype, Treatment(reference=2))",
        "C(trt, levels=[2, 1])",
        "C(celltype, Sum)",
        "C(celltype, Helmert())",
        "C(celltype, Poly)",
        "C(celltype, Diff)",
        "bs(age, df=5, degree=2, include_intercept=True)",
        "bs(age, knots=[50, 60], lower_bound=0, upper_bound=100)",
        "cr(age, df=3)",
        "cr(age, df=5)",
        "cr(age, df=4, constraints='center')",
        "cr(age, knots=[50, 60], lower_bound=40, upper_bound=70)",
    ],
)
def test_spellings_of_patsy_give_its_columns(term):
    expected = patsy.dmatrix(term, VETERAN)
    design, rows = read(term)
    assert_allclose(rows.x, expected[:, 1:], atol=1e-12)
    assert_allclose(design.rows(VETERAN.tail(2)).x, expected[-2:, 1:], atol=1e-12)


@pytest.mark.parametrize(
    ("values", "condition"),
    [
        ([1, 2], 'x != "male"'),
        ([1, 10], 'x %in% c("01", "10")'),
        ([1.0, 2.0], '"1.0" != x'),
        ([True, False], 'x != "True"'),
        (["True", "False"], "x != TRUE"),
        (["01", "02"], "x != 1"),
    ],
)
def test_a_comparison_that_can_never_be_equal_is_refused(values, condition):
    with pytest.raises(HazregError, match=r"compares x with .* Compare it with"):
        read("1", with_column(values), subset=condition)


@pytest.mark.parametrize(
    ("values", "condition"),
    [
        ([0.5, 2], 'x == "0.5"'),
        ([2**60 + 1, 2**60], f'x == "{2**60 + 1}"'),
        ([True, False], 'x == "TRUE"'),
        (["1", "unknown"], "x == 1"),
        ([None, "a"], "x %in% NA"),
    ],
)
def test_text_equals_the_value_that_it_spells(values, condition):
    assert read("1", with_column(values), subset=condition).rows.index.tolist() == [0]


LONG = [10**17 + 1, 10**17 + 2, 10**17 + 1, None]


@pytest.mark.parametrize(
    "column",
    [
        pd.array(LONG, "Int64"),
        pd.array(LONG, "int64[pyarrow]"),
        np.array(LONG, object),
        np.array([number and decimal.Decimal(number) for number in LONG]),
        pl.Series(LONG),
    ],
)
def test_long_identifiers_stay_apart_beside_a_missing_one(column):
    rows = read(
        "strata(x)",
        with_column(LONG).to_dict("list") | {"x": column},
        cluster="x",
        specials=["strata"],
    ).rows
    assert rows.units.cluster.tolist() == rows.strata.tolist() == [0, 1, 0]

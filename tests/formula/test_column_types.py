"""Columns of pandas, Arrow and polars give the design that their plain counterparts give."""

import dataclasses

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import hazreg
from hazreg.formula import Design, prepare

LEVELS, GRADES = ["low", "mid", "high"], ["high", "low", None, "mid"]


def arrow(array):
    return pd.Series(pd.arrays.ArrowExtensionArray(array))


def dictionary(levels):
    return pa.DictionaryArray.from_arrays(pa.array([2, 0, None, 1], pa.int8()), levels)


@pytest.mark.parametrize(
    ("column", "names"),
    [
        (arrow(dictionary(pa.array([3, 1, 2]))), ("g1", "g2")),
        (arrow(dictionary(pa.array(LEVELS))), ("gmid", "ghigh")),
        (arrow(pl.Series(GRADES, dtype=pl.Enum(LEVELS)).to_arrow()), ("gmid", "ghigh")),
        (dictionary(pa.array(LEVELS)), ("gmid", "ghigh")),
        (pl.Series(GRADES, dtype=pl.Enum(LEVELS)), ("gmid", "ghigh")),
        (arrow(pa.array(["c", "a", None, "b"], pa.string_view())), ("gb", "gc")),
        (pd.cut([101, 1, np.nan, 30], [0, 20, 100, 200]), ("g(20, 100]", "g(100, 200]")),
    ],
)
def test_factors_keep_their_levels_in_order(column, names):
    data = {"time": [1, 2, 3, 4], "g": column}
    design, rows = prepare("Surv(time) ~ g", data)
    assert (design.columns, rows.x.tolist()) == (names, [[0, 1], [0, 0], [1, 0]])
    assert design.rows(data).x.tolist() == design.rows(rows.source).x.tolist() == rows.x.tolist()


def test_integers_of_128_bits():
    wide = {"x": [5, None, 7], "id": [2**100, 1, 2**100 + 1]}
    data = pl.DataFrame(wide, dict.fromkeys(wide, pl.Int128)).with_columns(time=1)
    _, rows = prepare("Surv(time) ~ x", data, id="id")
    assert (rows.x.tolist(), len(set(rows.units.subject))) == ([[5], [7]], 2)


def test_intervals_are_levels_in_profiles_effects_and_tables():
    lung = hazreg.datasets.load("lung")
    data = lung.assign(g=pd.cut(lung.age, [30, 55, 65, 90]))
    young, _, old = data.g.cat.categories
    fit, named = (
        hazreg.coxph("Surv(time, status) ~ g + sex", table)
        for table in (data, data.assign(g=data.g.cat.rename_categories(str)))
    )
    risk = fit.risk([{"g": g, "sex": 1} for g in (young, old, None)])
    np.testing.assert_allclose(np.diff(risk), [fit.params["g(65, 90]"], np.nan])
    assert str(hazreg.hazard_ratio_table(fit)) == str(hazreg.hazard_ratio_table(named))
    ratio = hazreg.hazard_ratio(fit, {"g": old}, {"g": young})
    assert f"{np.exp(fit.params['g(65, 90]']):.8f}"[:-1] in ratio.to_csv()


MIDNIGHTS = pd.Series(pd.to_datetime(["2020-07-01", "2020-07-02", None, "2020-07-03"]))


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", None])
@pytest.mark.parametrize(
    "stored",
    [lambda b: b, lambda b: b.astype(object), lambda b: arrow(pa.array(b)), pl.from_pandas],
)
def test_a_date_without_a_zone_is_in_the_zone_of_the_column(zone, stored):
    b = MIDNIGHTS.dt.tz_localize(zone)
    data = {"time": [1] * 4, "b": stored(b), "late": stored(b + pd.Timedelta(hours=23))}
    right = (
        "I(b == '2020-07-02') + I(b - as.Date('2020-06-30')) + I(as.Date(late) - as.Date(b))"
        "+ I(late > '2020-07-02 23:30') + I(b - naive)"
    )
    _, rows = prepare(
        f"Surv(time) ~ {right}", data | {"naive": MIDNIGHTS}, subset="b >= '2020-07-02'"
    )
    assert rows.x.tolist() == [[1, 2, 0, 0, 0], [0, 3, 0, 1, 0]]


def test_a_design_of_format_2_reads_dates_as_it_was_fitted():
    data = {"time": 1, "b": MIDNIGHTS.dropna().dt.tz_localize("Europe/Berlin")}
    design, _ = prepare("Surv(time) ~ I(as.Date(b) - as.Date('2020-07-01'))", data)
    fields = dataclasses.asdict(design) | {"variables": design.variables, "argument_columns": {}}
    fields |= dict.fromkeys(["columns", "terms", "term_variables", "column_levels"])
    Design.upgrade(fields, 2)
    np.testing.assert_allclose(Design(**fields).rows(data).x.ravel(), np.arange(3) - 2 / 24)

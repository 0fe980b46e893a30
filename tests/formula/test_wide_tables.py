"""Wide tables are read in bulk, and give what reading a column at a time gives."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from hazreg import HazregError
from hazreg.formula import prepare

FORMULA = "Surv(time, event) ~ ."


@pytest.fixture
def data():
    numbers = np.random.default_rng(0).normal(size=(6, 200))
    table = pd.DataFrame(numbers, index=list("aabbcc")).add_prefix("x")
    return table.assign(x150=np.arange(6), time=np.arange(1.0, 7), event=1)


def test_numbers_of_several_types_keep_their_columns(data):
    design, rows = prepare(FORMULA, data)
    expected = data.iloc[:, :200].to_numpy(copy=True)
    new = design.rows(data.iloc[:, ::-1])
    data.iloc[:, 199] = 0.0
    for x in (rows.x, new.x, prepare(design.formula, rows.source)[1].x):
        assert_array_equal(x, expected)
    assert new.index.equals(data.index)


def test_a_factor_and_a_missing_value_among_many_numbers(data):
    data["x100"] = list("uvuvuv")
    data.iloc[2, 120] = np.nan
    design, rows = prepare(FORMULA, data)
    assert design.columns[100] == "x100v"
    assert_array_equal(design.rows(data).x, rows.x)
    assert rows.complete.tolist() == [True, True, False, True, True, True]
    assert len(rows.source) == 5


def test_faults_in_new_wide_tables_are_named(data):
    design, _ = prepare(FORMULA, data)
    assert design.rows(data.assign(x170=[np.nan, 1, 1, 1, 1, 1])).complete.sum() == 5
    twice = pd.concat([data, data["x170"]], axis=1)
    for bad in (data.drop(columns="x170"), data.assign(x170=np.inf), data.assign(x170="a"), twice):
        with pytest.raises(HazregError, match="x170"):
            design.rows(bad)

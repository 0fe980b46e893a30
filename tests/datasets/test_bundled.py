import numpy as np
import pytest

from hazreg import HazregError, datasets
from hazreg.formula import prepare


@pytest.mark.parametrize("name", datasets.names())
def test_tables_equal_those_of_r(r_answers, name):
    expected, table = r_answers("tables")[name], datasets.load(name)
    renamed = {"rfstime": "time", "status": "event"} if name == "gbsg" else {}
    assert list(table) == [renamed.get(column, column) for column in expected["columns"]]
    factors = table.select_dtypes("category")
    assert [list(table[column].cat.categories) for column in factors] == expected["levels"]
    assert table.isna().sum().tolist() == expected["missing"]
    numbers = table.assign(**{column: table[column].cat.codes + 1.0 for column in factors})
    for column in numbers.select_dtypes(exclude="number"):  # As R's data.matrix codes them.
        values = numbers[column]
        is_date = values.dtype.kind == "M"
        numbers[column] = (
            values.to_numpy("M8[D]").astype(int) if is_date else values.rank(method="dense")
        )
    sums = numbers.mul(np.sqrt(np.arange(len(table)) + 1), axis=0).sum()
    np.testing.assert_allclose(sums, expected["sums"], rtol=1e-13)


@pytest.mark.parametrize("name", datasets.names())
def test_descriptions_fit_their_tables(name):
    description = datasets.describe(name)
    _, rows = prepare(f"{description.outcome} ~ 1", datasets.load(name))
    assert f"{len(rows):,} " in str(description)


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(HazregError, match="Did you mean 'veteran'"):
        datasets.load("veterans")

"""Every design that the suite fills is filled by patsy too, and the two must agree."""

import numpy as np
import patsy
import pytest

from hazreg.formula import matrix

ROWS, MOST_COLUMNS = 50, 300
checked = set()


def filled_by_patsy(info, data_of):
    def read(variable, _):
        return data_of(variable)[:ROWS]

    infos = {
        factor: patsy.FactorInfo(factor, each.type, read, each.num_columns, each.categories)
        for factor, each in info.factor_infos.items()
    }
    return patsy.dmatrix(patsy.DesignInfo(info.column_names, infos, info.term_codings), {})


@pytest.fixture(autouse=True, scope="session")
def patsy_fills_every_design_too():
    fill = matrix.fill

    def fill_and_compare(info, data_of, index):
        x, names = fill(info, data_of, index), tuple(info.column_names)
        if len(x) and 0 < len(names) <= MOST_COLUMNS and names not in checked:
            checked.add(names)
            np.testing.assert_array_equal(x[:ROWS], filled_by_patsy(info, data_of))
        return x

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matrix, "fill", fill_and_compare)
        yield

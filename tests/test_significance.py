import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from hazreg.numerics.significance import chi2_pvalues


@pytest.mark.parametrize("df", [1, 2, 3, 4, 9, 50, 201, 5000])
def test_chi_squared_tails_equal_scipys(df):
    statistics = np.r_[0, 1e-300, stats.chi2.isf([0.999, 0.5, 0.05, 1e-8, 1e-250], df), np.inf]
    found = chi2_pvalues(statistics, np.full(len(statistics), df))
    assert_allclose(found, stats.chi2.sf(statistics, df), rtol=1e-10)


def test_a_test_of_nothing_has_no_p_value():
    assert np.isnan(chi2_pvalues([1.0, np.nan, 1.0], [0, 1, np.nan])).all()

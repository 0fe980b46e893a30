import numpy as np

from hazreg.numerics.significance import chi2_pvalues


def test_chi_squared_tails_equal_their_closed_forms():
    statistic = np.array([0.0, 0.3, 5.0, 900.0])
    np.testing.assert_allclose(chi2_pvalues(statistic, 2), np.exp(-statistic / 2), rtol=1e-12)


def test_degrees_of_freedom_may_be_fractional_or_absent():
    expected = 0.305849629445818  # R: pchisq(3, 2.5, lower.tail = FALSE)
    tails = chi2_pvalues([3.0, 3.0, np.nan, -1e-15], [2.5, 0, 1, 1])
    np.testing.assert_allclose(tails, [expected, np.nan, np.nan, 1.0], rtol=1e-12)

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hazreg.numerics.sorting import sort_times

DRAWS = np.random.default_rng(0).exponential(size=5000)
CLOSE = [1e9 + DRAWS, 1e12 + DRAWS]
DAYS = np.floor(50 * DRAWS)
WHOLE = [DAYS, DAYS - 1, DAYS * 1000, np.append(DAYS, 0.5), np.append(DAYS, np.inf), -0.0 * DAYS]


@pytest.mark.parametrize("times", [DRAWS, DRAWS.round(1), *CLOSE, *WHOLE, DRAWS - 1, DRAWS[:0]])
def test_times_come_out_in_order(times):
    rows, ascending = sort_times(times)
    assert_array_equal(ascending, np.sort(times))
    assert_array_equal(times[rows], ascending)
    assert_array_equal(np.sort(rows), np.arange(len(times)))

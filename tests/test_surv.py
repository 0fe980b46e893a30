import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from hazreg import HazregError
from hazreg.core.surv import make_surv
from hazreg.core.timefix import tie_close_times, tie_sorted_times


@pytest.mark.parametrize(
    "status",
    [[0, 1], [1, 2], [False, True], pd.array([False, True]), pd.Series([1, 2], dtype="Int8")],
)
def test_codings_of_status(status):
    assert make_surv([0, 2], status).event.tolist() == [False, True]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2, 3], [0, 1, 2]), "values 0, 1, 2.*event == 2"),
        (([1, 2], [0, 2]), "ambiguous"),
        (([1, -2], [0, 1]), "negative.*row 1"),
        (([1, np.inf],), "infinite in row 1"),
        (([1, 2], pd.array([True, None])), "missing in row 1"),
        (([1, 2], [1]), "2 values"),
        (([[1, 2]],), "one value per row"),
        ((["soon"],), "must hold numbers"),
        ((pd.Series(pd.to_datetime(["2020-01-01"])),), "must hold numbers"),
        (([1, 2], [1, 1], [0, 2]), "entry must be less than time.*row 1"),
    ],
)
def test_bad_outcomes(arguments, message):
    with pytest.raises(HazregError, match=message):
        make_surv(*arguments)


@pytest.mark.parametrize("unit", [1, 2.0**-40, 2.0**40])
def test_close_times_are_tied_as_in_r_whatever_the_unit(r_answers, unit):
    times = np.array([1, 1 + 1e-8, 1 + 2e-8, 1 + 3e-8, 1 + 1e-6, 0.1 + 0.2, 0.3, 3, 2.5, 3 - 1e-12])
    expected = times[np.array(r_answers("designs")["tied_to"]) - 1]
    assert len(set(expected)) == 5
    assert_array_equal(tie_close_times(make_surv(times * unit)).time, expected * unit)
    assert_array_equal(tie_sorted_times(np.sort(times) * unit), np.sort(expected) * unit)


@pytest.mark.parametrize("times", [[], [0.0], [0.0, 0.0], [1.0, 2.0, 2.0, 3.0, 1e12]])
def test_distinct_times_stay_distinct_beside_a_huge_one(times):
    times = np.array(times)
    assert tie_sorted_times(times) is times


def test_entries_are_tied_with_exits():
    tied = tie_close_times(make_surv([0.1 + 0.2, 1], entry=[0, 0.3]))
    assert tied.time[0] == tied.entry[1] == 0.3
    with pytest.raises(HazregError, match="no length"):
        tie_close_times(make_surv([0.1 + 0.2, 1], entry=[0.3, 0]))

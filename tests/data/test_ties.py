"""The rule for heavily tied times, and the probability of an interval."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hazreg.core.surv import Surv
from hazreg.data.ties import event_intervals, interval_loglik
from hazreg.data.units import SamplingUnits


def intervals(time, event=True, entry=None, **units):
    time = np.asarray(time, dtype=float)
    y = Surv(time, np.broadcast_to(event, time.shape), entry)
    return event_intervals(y, SamplingUnits.declare(len(y), y, **units))


@pytest.mark.parametrize("unit", [1.0, 365.25, 1e-9])
def test_on_a_coarse_scale_every_event_lies_since_the_previous_one(unit):
    time = np.array([1] * 9 + [2] * 3 + [2, 3, 5]) * unit
    found = intervals(time, np.arange(15) != 12)
    assert_allclose(found.lower / unit, [0] * 9 + [1] * 3 + [2, 2, 3])


def test_a_few_ties_are_exact():
    assert not intervals([1, 1, 1, 2, 2, 3, 4]).inexact.any()


def test_only_a_mass_on_day_one_gets_an_interval():
    time = np.r_[np.ones(20), np.arange(2, 200)]
    assert_array_equal(intervals(time).lower, np.where(time == 1, 0, time))


def test_rows_that_end_at_zero_move_to_half_the_first_time():
    found = intervals([0, 0, 4, 6], [True, False, True, True])
    assert_array_equal([found.lower, found.y.time], [[0, 2, 4, 6], [2, 2, 4, 6]])


def test_an_interval_starts_no_earlier_than_its_row():
    entry = np.r_[np.zeros(9), 0.5]
    assert_array_equal(intervals(np.ones(10), entry=entry).lower, entry)


def test_frequency_weights_count_and_sampling_weights_do_not():
    time, weights = [1, 2, 3], np.array([9.0, 3, 1])
    assert_array_equal(intervals(time, weights=weights, weight_type="frequency").lower, [0, 1, 2])
    assert not intervals(time, weights=weights, weight_type="sampling").inexact.any()


def test_the_log_probability_and_its_derivatives():
    cumhaz = np.array([1e-12, 0.3, 5.0])
    value, slope, curvature = interval_loglik(cumhaz)
    assert_allclose(value, [np.log(1e-12), np.log(1 - np.exp(-0.3)), np.log(1 - np.exp(-5))])
    assert_allclose(slope, 1 / np.expm1(cumhaz))
    assert_allclose(curvature, -0.25 / np.sinh(cumhaz / 2) ** 2)
    assert np.isfinite(interval_loglik(np.array([0.0, 1e300]))).all()

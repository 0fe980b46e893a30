"""Step curves, their proportional hazards form, and their intervals."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from hazreg import HazregError, SurvivalCurves
from hazreg.core.surv import Surv
from hazreg.curves.bands import survival_interval
from hazreg.curves.proportional import ProportionalDistributions
from hazreg.curves.step import StepDistributions
from hazreg.numerics.risksets import baseline_hazard


@dataclass
class Table(StepDistributions):
    heights: np.ndarray
    jump_times = np.array([1.0, 2.0, 4.0])
    follow_up_end = 10.0

    def __len__(self):
        return len(self.heights)

    def take(self, subjects):
        return Table(self.heights[subjects])

    def cumhaz_steps(self):
        return -np.log(self.heights)


CURVES = SurvivalCurves(
    Table(np.array([[0.8, 0.5, 0.2], [0.9, 0.9, 0.5], [0.9, 0.8, 0.7]])),
    pd.RangeIndex(3),
    np.ones(3, dtype=bool),
)


def test_steps_are_right_continuous_and_carried_forward():
    assert_allclose(CURVES.survival([99, 0, 1, 1.99, 2]).iloc[0], [0.2, 1, 0.8, 0.8, 0.5])
    assert_allclose(CURVES.at([0.5, 4, 3]), [1, 0.5, 0.8])


def test_quantiles_take_the_middle_of_a_flat_stretch():
    assert_allclose(CURVES.median(), [3, 7, np.nan])
    assert_allclose(CURVES.quantile([0, 0.1, 0.3, 1]).iloc[1], [0, 2.5, 4, np.nan])


def test_areas():
    assert_allclose(CURVES.rmst([0, 0.5, 3, 20]).iloc[0], [0, 0.5, 2.3, 6])
    assert_allclose(CURVES.mean(), [4, 6.7, 7.7])


def test_what_a_plain_step_curve_refuses():
    with pytest.raises(HazregError, match="no hazard or density"):
        CURVES.density(1)
    with pytest.raises(HazregError, match="resamples"):
        CURVES.conf_int(1)


@pytest.mark.parametrize(
    ("conf_type", "lower", "upper"),
    [
        ("plain", [1, 0, 0], [1, 1, 0]),
        ("log", [1, np.exp(-3), np.nan], [1, 1, np.nan]),
        ("log-log", [1, np.exp(-np.exp(2)), np.nan], [1, np.exp(-np.exp(-2)), np.nan]),
    ],
)
def test_intervals_of_two_standard_errors(conf_type, lower, upper):
    survival, log_se = np.array([1, np.exp(-1), 0]), np.array([0.0, 1, 1])
    limits = survival_interval(survival, log_se, 0.04550026389635842, conf_type)
    assert_allclose(limits, [lower, upper], rtol=1e-12)


@pytest.mark.parametrize("stratified", [False, True])
@pytest.mark.parametrize("own", [False, True])
def test_the_fast_proportional_methods_equal_the_general_ones(stratified, own):
    rng, n = np.random.default_rng(1), 300
    strata = rng.integers(0, 4, n) if stratified else None
    surv = Surv(np.floor(rng.exponential(20, n)), rng.random(n) < 0.7)
    baseline = baseline_hazard(surv, rng.normal(size=n), None, strata)
    curves = ProportionalDistributions(baseline, rng.normal(0, 4, n), strata)
    times = rng.exponential(30, (n, 3)) if own else np.array([[0, 7, 1.5, 1000]])
    levels = rng.random((n, 3)) if own else np.array([[0, 0.5, 0.1, 0.99, 1]])
    general = StepDistributions
    assert_allclose(curves.cumhaz(times), general.cumhaz(curves, times), rtol=1e-14)
    assert_allclose(curves.rmst(times), general.rmst(curves, times), rtol=1e-12, atol=1e-13)
    assert_allclose(curves.quantile(levels), general.quantile(curves, levels), rtol=1e-14)

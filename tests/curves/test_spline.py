import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import solve_ivp

from hazreg import SurvivalCurves
from hazreg.curves.spline import SplineHazards

BREAKS = np.array([0, 1.0, 3.0])


def spline(degree, loadings):
    def shapes(t):
        hinges = [(np.maximum(knot - t, 0) / knot) ** degree for knot in BREAKS[1:]]
        return np.stack([np.ones_like(t), *hinges], axis=-1)

    batch = SplineHazards.interpolating(BREAKS, shapes, degree, np.array(loadings, dtype=float))
    curves = SurvivalCurves(batch, pd.RangeIndex(len(batch)), np.ones(len(batch), bool))
    return curves, lambda t: np.exp(shapes(np.array(t)) @ loadings[0])


@pytest.mark.parametrize("degree", [1, 3])
@pytest.mark.parametrize(
    "loadings",
    [[-1, 0, 0], [-1, 1e-11, -1e-11], [-0.5, 2, -3], [0, -25, 1], [-3, 9, -4], [4, 0, -9]],
)
def test_everything_agrees_with_an_ode_solver(degree, loadings):
    curves, hazard = spline(degree, [loadings])
    times = np.array([0.01, 0.5, 1, 2.2, 3, 7, 900])
    state, expected, start = [0.0, 0.0], [], 0
    for time in times:
        slopes = lambda t, y: [hazard(t), np.exp(-max(y[0], 0))]  # noqa: E731
        state = solve_ivp(slopes, (start, time), state, "DOP853", rtol=1e-12, atol=1e-24).y[:, -1]
        expected.append(state)
        start = time
    cumhaz, area = np.array(expected).T
    assert_allclose(curves.hazard(times).iloc[0], hazard(times), rtol=1e-12)
    assert_allclose(curves.cumhaz(times).iloc[0], cumhaz, rtol=1e-9)
    assert_allclose(curves.rmst(times).iloc[0], area, rtol=1e-9)
    assert curves.mean().item() == pytest.approx(area[-1], rel=1e-9)
    resolved = cumhaz < 10
    quantiles = curves.quantile(-np.expm1(-cumhaz[resolved])).iloc[0]
    assert_allclose(quantiles, times[resolved], rtol=1e-7)


def test_the_ends_of_the_quantile_function():
    curves, _ = spline(1, [[0, 1, -1]])
    assert curves.quantile(0).item() == 0
    assert np.isnan(curves.quantile(1).item())


@pytest.mark.parametrize("degree", [1, 3])
def test_samples_follow_the_distribution(degree):
    curves, _ = spline(degree, [[-0.5, 2, -3]])
    draws = curves.sample(seed=0, size=4000).iloc[0]
    assert stats.kstest(draws, lambda t: 1 - curves.survival(t).to_numpy()[0]).pvalue > 0.01


@pytest.mark.parametrize("degree", [1, 3])
def test_extreme_hazards_give_limits_and_no_nan(degree):
    curves, _ = spline(degree, [[2000, 0, 0], [0, 3000, 0], [0, -3000, 0], [-2000, 0, 0]])
    assert_allclose(curves.survival(0.5).iloc[:, 0], [0, 0, 1, 1])
    assert_allclose(curves.rmst(0.5), [0, 0, 0.5, 0.5], atol=1e-12)

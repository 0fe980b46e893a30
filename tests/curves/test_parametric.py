"""The parametric families against scipy.stats and numerical integration."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from hazreg.curves.parametric import FAMILIES

LAWS = {
    "weibull": lambda shape, scale: stats.weibull_min(shape, scale=scale),
    "lognormal": lambda shape, scale: stats.lognorm(1 / shape, scale=scale),
    "loglogistic": lambda shape, scale: stats.fisk(shape, scale=scale),
}
SCALES = np.array([0.3, 2.0, 45.0])
TIMES = np.array([[1e-3, 0.3, 1.0, 7.0]])


@pytest.mark.parametrize("shape", [0.2, 0.5, 1.0, 1.0000001, 2.5])
@pytest.mark.parametrize("family", LAWS)
class TestAgainstScipy:
    def test_functions_of_time(self, family, shape):
        ours, law = FAMILIES[family](shape, np.log(SCALES)), LAWS[family](shape, SCALES[:, None])
        assert_allclose(ours.survival(TIMES), law.sf(TIMES), rtol=1e-10)
        assert_allclose(ours.density(TIMES), law.pdf(TIMES), rtol=1e-10)
        log_hazard = law.logpdf(TIMES) - law.logsf(TIMES)
        assert_allclose(ours.hazard(TIMES), np.exp(log_hazard), rtol=1e-10)
        levels = np.array([[0.0, 0.01, 0.5, 0.99]])
        assert_allclose(ours.quantile(levels), law.ppf(levels), rtol=1e-10)

    def test_restricted_mean(self, family, shape):
        ours = FAMILIES[family](shape, np.log(SCALES)).rmst(TIMES)
        for (i, j), value in np.ndenumerate(ours):
            law, end = LAWS[family](shape, SCALES[i]), np.log(TIMES[0, j])
            edges = np.linspace(end - 40, end, 81)
            nodes, weights = np.polynomial.legendre.leggauss(20)
            t = np.exp(edges[:-1, None] + (nodes + 1) / 4)
            assert value == pytest.approx(np.sum(t * law.sf(t) * weights) / 4, rel=1e-11)


@pytest.mark.parametrize("family", LAWS)
def test_mean(family):
    expected = integrate.quad(LAWS[family](3.0, 2.0).sf, 0, np.inf)[0]
    assert FAMILIES[family](3.0, np.log([2.0])).mean()[0] == pytest.approx(expected)


def test_a_heavy_log_logistic_tail_has_no_mean():
    assert FAMILIES["loglogistic"](0.9, np.zeros(1)).mean()[0] == np.inf


def test_hazard_at_zero_is_the_limit():
    zero = np.zeros((1, 1))
    for family in ("weibull", "loglogistic"):
        hazards = [FAMILIES[family](k, np.log([4.0])).hazard(zero).item() for k in (0.5, 1.0, 2.0)]
        assert hazards == [np.inf, 0.25, 0.0]
    assert FAMILIES["lognormal"](0.5, np.zeros(1)).hazard(zero).item() == 0


@pytest.mark.parametrize("shape", [0.02, 1.0, 200.0])
@pytest.mark.parametrize("family", LAWS)
def test_extreme_arguments_give_no_nan(family, shape):
    ours = FAMILIES[family](shape, np.array([-300.0, 0.0, 800.0]))
    times = np.array([[0.0, 1e-200, 1.0, 1e200]])
    for method in (ours.survival, ours.cumhaz, ours.hazard, ours.density):
        assert (method(times) >= 0).all()
    area = ours.rmst(times)
    assert (area <= times * (1 + 1e-12)).all()
    assert (area >= times * ours.survival(times) * (1 - 1e-12)).all()

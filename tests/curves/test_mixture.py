"""Mixtures against sums of scipy.stats distributions."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from hazreg.curves.mixture import Mixture
from hazreg.curves.parametric import LogLogistic, LogNormal, Weibull

RNG = np.random.default_rng(0)
SCALES = np.exp(RNG.normal(size=(3, 6)))
WEIGHTS = RNG.dirichlet(np.ones(3), 6)
TIMES = np.array([[0.01, 0.5, 2.0, 30.0]])
COMPONENTS = tuple(
    family(shape, np.log(scale))
    for family, shape, scale in zip(
        (Weibull, LogNormal, LogLogistic), (0.7, 2.0, 3.0), SCALES, strict=True
    )
)


def summed(method, times, weights=WEIGHTS):
    laws = (
        stats.weibull_min(0.7, scale=SCALES[0, :, None]),
        stats.lognorm(0.5, scale=SCALES[1, :, None]),
        stats.fisk(3.0, scale=SCALES[2, :, None]),
    )
    return sum(weights[:, [k]] * getattr(law, method)(times) for k, law in enumerate(laws))


@pytest.mark.parametrize("equal", [False, True])
def test_functions_of_time(equal):
    mixture = Mixture(COMPONENTS, None if equal else WEIGHTS)
    weights = np.full((6, 3), 1 / 3) if equal else WEIGHTS
    survival, density = summed("sf", TIMES, weights), summed("pdf", TIMES, weights)
    assert_allclose(mixture.survival(TIMES), survival, rtol=1e-9)
    assert_allclose(mixture.density(TIMES), density, rtol=1e-9)
    assert_allclose(mixture.cumhaz(TIMES), -np.log(survival), rtol=1e-9)
    assert_allclose(mixture.hazard(TIMES), density / survival, rtol=1e-9)
    assert_allclose(mixture.take(np.array([4, 1])).survival(TIMES), survival[[4, 1]], rtol=1e-9)


def test_means():
    mixture = Mixture(COMPONENTS, WEIGHTS)
    for end, ours in ((2.0, mixture.rmst(np.array([[2.0]]))[:, 0]), (np.inf, mixture.mean())):
        area = integrate.quad_vec(lambda t: summed("sf", t)[:, 0], 0, end, epsrel=1e-7)[0]
        assert_allclose(ours, area, rtol=1e-6)


def test_quantiles_invert_the_distribution():
    mixture = Mixture(COMPONENTS, WEIGHTS)
    for levels in (np.array([[1e-12, 0.01, 0.5, 0.999]]), np.random.default_rng(1).random((6, 9))):
        reached = summed("cdf", mixture.quantile(levels))
        assert_allclose(reached, np.broadcast_to(levels, reached.shape), rtol=1e-10)
    assert_allclose(mixture.quantile(np.array([[0.0, 1.0]])), [[0.0, np.nan]] * 6)


def test_quantiles_across_plateaus():
    rng = np.random.default_rng(2)
    parts = tuple(Weibull(shape, rng.normal(0, 8, 500)) for shape in (0.1, 1.0, 40.0, 150.0))
    mixture, levels = Mixture(parts, rng.dirichlet(np.full(4, 0.3), 500)), rng.random((500, 3))
    assert_allclose(1 - mixture.survival(mixture.quantile(levels)), levels, rtol=1e-8)


def test_both_tails_keep_their_precision():
    exponentials = tuple(Weibull(1.0, np.log([scale])) for scale in (1.0, 4.0))
    mixture = Mixture(exponentials, np.array([[0.9, 0.1]]))
    times = np.array([[1e-20, 1e5]])
    assert_allclose(mixture.cumhaz(times), [[0.925e-20, 25000 - np.log(0.1)]], rtol=1e-13)
    assert_allclose(mixture.hazard(times), [[0.925, 0.25]], rtol=1e-13)


def test_overflow_gives_infinity_and_not_nan():
    mixture = Mixture((Weibull(50.0, np.zeros(1)), Weibull(60.0, np.zeros(1))))
    far = np.array([[1e30]])
    assert mixture.cumhaz(far).item() == mixture.hazard(far).item() == np.inf
    assert mixture.density(far).item() == 0


def test_a_component_without_weight_has_no_say():
    parts = (LogLogistic(0.5, np.zeros(1)), Weibull(1.0, np.zeros(1)))
    mixture = Mixture(parts, np.array([[0.0, 1.0]]))
    assert mixture.mean().item() == 1
    assert_allclose(mixture.hazard(np.array([[0.0, 1e4]])), 1.0)
    assert_allclose(mixture.quantile(np.array([[0.5]])), np.log(2))


@dataclass(frozen=True, eq=False)
class Immortal(Weibull):
    def cumhaz(self, times):
        return np.zeros((len(self), times.shape[1]))

    hazard = cumhaz

    def quantile(self, probabilities):
        return self.cumhaz(probabilities) + np.nan


def test_a_cured_share_leaves_high_quantiles_unreached():
    mixture = Mixture((Weibull(1.0, np.zeros(1)), Immortal(1.0, np.zeros(1))))
    assert_allclose(mixture.quantile(np.array([[0.4, 0.6]])), [[np.log(5), np.nan]])

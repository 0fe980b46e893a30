import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, linalg

from hazreg.curves import StateCurves
from hazreg.curves.parametric import Weibull
from hazreg.curves.step import StepDistributions
from hazreg.curves.transitions import TransitionHazards
from hazreg.data.outcomes import StateSpace

ILLNESS = StateSpace(("well", "ill", "dead"), (1, 0, 0, 1), (0, 1, 2, 2), "censored")
CAUSES = StateSpace(("(s0)", "a", "b"), (0, 0), (1, 2), "censored")
TIMES = np.array([0.0, 1e-4, 0.3, 1.7, 5.0, 7.0])


def curves_of(space, hazards, **keywords):
    initial = np.eye(len(space))[np.zeros(len(hazards[0]), int)]
    return StateCurves.of(TransitionHazards(space, tuple(hazards), initial, 0.0, 5.0, **keywords))


def generator(space, rates):
    matrix = np.zeros((len(space), len(space)))
    matrix[space.origins, space.destinations] = rates
    return matrix - np.diag(matrix.sum(axis=1))


def solved(space, shapes, scales, times):
    """Kolmogorov's forward equations in log time, with the time in each state."""

    def slope(log_time, values):
        t, p = np.exp(log_time), values[: len(space)]
        return np.r_[p @ generator(space, shapes * (t / scales) ** shapes), p * t]

    start, at = np.eye(2 * len(space))[0], np.log(np.maximum(times, 1e-40))
    return integrate.solve_ivp(slope, at[[0, -1]], start, "DOP853", at, rtol=1e-11, atol=1e-13).y


@pytest.mark.parametrize("space", [ILLNESS, CAUSES])
@pytest.mark.parametrize("seed", range(3))
def test_smooth_hazards_solve_the_forward_equations(space, seed):
    rng = np.random.default_rng(seed)
    shapes, scales = rng.uniform(0.6, 3, len(space.origins)), rng.uniform(1, 6, len(space.origins))
    curves = curves_of(
        space, [Weibull(a, np.log([b])) for a, b in zip(shapes, scales, strict=True)]
    )
    expected = solved(space, shapes, scales, TIMES)
    for k, state in enumerate(space.states):
        assert_allclose(curves.probability(state, TIMES).iloc[0], expected[k], atol=2e-6)
        assert_allclose(curves.time_in_state(state, TIMES).iloc[0], expected[3 + k], atol=2e-6)
    assert curves.probability(space.states[1], [1.7]).iloc[0, 0] == pytest.approx(
        curves.probability(space.states[1], TIMES).iloc[0, 3], abs=1e-15
    )


def test_constant_hazards_have_closed_forms():
    rates = np.array([[0.3, 0.1], [2.0, 0.5]])
    curves = curves_of(CAUSES, [Weibull(1.0, -np.log(rate)) for rate in rates.T])
    total = rates.sum(axis=1, keepdims=True)
    share = rates[:, :1] / total
    assert_allclose(curves.incidence("a", TIMES), share * -np.expm1(-total * TIMES), atol=1e-13)
    assert_allclose(curves.event_free().median(), np.log(2) / total[:, 0], rtol=1e-9)
    assert_allclose(curves.event_free().hazard(TIMES), total + 0 * TIMES)
    assert_allclose(curves.event_free().mean(), 1 / total[:, 0], rtol=1e-6)
    assert_allclose(curves.of_cause("a").density(TIMES), rates[:, :1] * np.exp(-total * TIMES))
    assert curves.of_cause("b").median().isna().all()
    assert_allclose(curves.given(1).incidence("a", [3]), curves.incidence("a", [2]))


def test_the_incidence_of_a_passing_state_counts_all_who_ever_entered():
    curves = curves_of(ILLNESS, [Weibull(1.0, -np.log([rate])) for rate in (1.0, 0.4, 0.1, 0.7)])
    assert_allclose(
        curves.incidence("ill", TIMES).iloc[0], 0.8 * -np.expm1(-0.5 * TIMES), atol=1e-13
    )
    assert_allclose(curves.cumhaz(("ill", "dead"), [2]), curves.cumhaz("2:3", [2]))


class Steps(StepDistributions):
    follow_up_end = 5.0
    jump_times = np.array([0.0, 1, 2, 3])

    def __init__(self, increments):
        self.increments = increments

    def __len__(self):
        return len(self.increments)

    def take(self, subjects):
        return Steps(self.increments[subjects])

    def cumhaz_steps(self):
        return self.increments.cumsum(axis=1)


@pytest.mark.parametrize("size", [0.01, 0.3, 20])
@pytest.mark.parametrize("product_limit", [False, True])
def test_steps_multiply_their_matrices(size, product_limit):
    increments = np.random.default_rng(0).uniform(0, size, (4, 1, 4))
    curves = curves_of(ILLNESS, [*map(Steps, increments)], product_limit=product_limit)
    found = np.vstack([curves.probability(s, [0, 1.5, 2, 4]) for s in ILLNESS.states]).T
    assert found.min() >= 0
    assert_allclose(found.sum(axis=1), 1)
    if not (product_limit and size > 1):
        step = (lambda a: np.eye(3) + a) if product_limit else linalg.expm
        matrices = [step(generator(ILLNESS, each)) for each in increments[:, 0].T]
        expected = [np.linalg.multi_dot([np.eye(3), *matrices[: k + 1]])[0] for k in range(4)]
        assert_allclose(found, expected, atol=1e-13)
        assert_allclose(curves.time_in_state("ill", 3.5), found[:, 1] @ [1, 1, 1, 0.5])


def test_huge_hazards_keep_their_proportions():
    curves = curves_of(CAUSES, [Weibull(2.0, np.array([-s])) for s in (300.0, 300 - np.log(3) / 2)])
    assert_allclose(curves.incidence("a", [1, 7]), 0.75)

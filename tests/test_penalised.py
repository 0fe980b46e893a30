"""The penalised fit, on normal and Poisson models whose answers have closed forms."""

import numpy as np
import pytest
from scipy.optimize import minimize

from hazreg.numerics.penalised import Penalty, Pool, maximise_penalised


def normal(x, y):
    return lambda b: (-np.sum((y - x @ b) ** 2) / 2, x.T @ (y - x @ b), x.T @ x)


def poisson(x, y):
    def derivatives(b):
        mean = np.exp(x @ b)
        return y @ (x @ b) - mean.sum(), x.T @ (y - mean), (x.T * mean) @ x

    return derivatives


def second_differences(size):
    differences = np.diff(np.eye(size), 2, axis=0)
    return differences.T @ differences


@pytest.fixture
def table():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(80, 12))
    return x, x @ np.r_[np.sin(np.arange(8)), 0.3 * rng.normal(size=4)] + rng.normal(size=80)


def test_fixed_penalties_give_ridge_regression(table):
    x, y = table
    penalties = [
        Penalty(range(8), 0.5, second_differences(8)),
        Penalty([9, 11], 2.0, np.r_[1.0, 4]),
    ]
    fit = maximise_penalised(normal(x, y), np.zeros(12), penalties)
    penalty = np.diag([0] * 9 + [0.5, 0, 2])
    penalty[:8, :8] = 2 * second_differences(8)
    inverse = np.linalg.inv(x.T @ x + penalty)
    assert fit.converged
    assert fit.coefficients == pytest.approx(inverse @ x.T @ y)
    assert fit.covariance == pytest.approx(inverse)
    assert fit.edf.sum() == pytest.approx(np.trace(x @ inverse @ x.T))
    assert fit.loglik == pytest.approx(normal(x, y)(fit.coefficients)[0])
    assert fit.sandwich(x.T @ x) == pytest.approx(inverse @ x.T @ x @ inverse)


@pytest.mark.parametrize("df", [2.2, 4.0, 7.5])
def test_a_target_of_degrees_of_freedom_is_met(table, df):
    x = table[0] / 3
    counts = np.random.default_rng(2).poisson(np.exp(1 + x[:, 0]))
    penalties = [Penalty(range(8), 1.0, second_differences(8), df=df), Penalty([8, 9], 1.0, df=1)]
    fit = maximise_penalised(poisson(x, counts), np.zeros(12), penalties, df_tolerance=1e-8)
    assert fit.converged
    assert [fit.edf[:8].sum(), fit.edf[8:10].sum()] == pytest.approx([df, 1], abs=1e-6)
    score = poisson(x, counts)(fit.coefficients)[1]
    assert score == pytest.approx(fit.penalty @ fit.coefficients, abs=1e-7)


def test_a_target_that_cannot_be_met_is_refused(table):
    with pytest.raises(ValueError, match="df must"):
        maximise_penalised(
            normal(*table), np.zeros(12), [Penalty(range(8), 1.0, second_differences(8), df=2)]
        )


@pytest.mark.parametrize("pooled", [False, True])
def test_searched_variances_maximise_the_marginal_likelihood(table, pooled):
    x, y = table
    groups = [range(4), range(4, 8), range(8, 12)]

    def loss(logs):
        variances, common = np.exp(logs[:3]), np.exp(logs[3])
        covariance = np.eye(80) + (x * variances.repeat(4)) @ x.T
        value = np.linalg.slogdet(covariance)[1] + y @ np.linalg.solve(covariance, y)
        if pooled:
            value += 3 * np.sum(np.log(variances / common) + common / variances)
            value += 2 * (np.log(common) + 0.1 / common)
        return value

    pool = Pool(guess=0.1, weight=2, cohesion=3)
    penalties = [Penalty(group, 1.0, pool=pool if pooled else Pool()) for group in groups]
    fit = maximise_penalised(normal(x, y), np.zeros(12), penalties, df_tolerance=1e-9)
    assert fit.converged
    assert fit.variances == pytest.approx(np.exp(minimize(loss, np.zeros(4)).x[:3]), rel=1e-3)


def test_a_variance_can_vanish():
    means = np.array([0.5, -0.3, 0.2])  # They vary less than their errors would make them.
    fit = maximise_penalised(
        normal(np.eye(3), means), np.zeros(3), [Penalty(range(3), 1, pool=Pool())]
    )
    assert fit.converged
    assert fit.edf.sum() < 1e-3


def test_dispersion_undoes_copies_of_the_rows(table):
    x, y = table
    once = maximise_penalised(normal(x, y), np.zeros(12), [Penalty(range(12), 1, pool=Pool())])
    copied = normal(x.repeat(5, axis=0), y.repeat(5))
    fit = maximise_penalised(
        copied, np.zeros(12), [Penalty(range(12), 1, pool=Pool(), dispersion=5)]
    )
    assert fit.variances == pytest.approx(once.variances, rel=1e-3)
    assert fit.coefficients == pytest.approx(once.coefficients, rel=1e-4)


def test_a_collinear_column_without_a_penalty_is_set_aside(table):
    x, y = table
    fit = maximise_penalised(normal(x[:, [0, 1, 0, 1]], y), np.zeros(4), [Penalty([3], 1.0)])
    assert fit.aliased.tolist() == [False, False, True, False]
    assert fit.coefficients == pytest.approx([*np.linalg.lstsq(x[:, :2], y)[0], 0, 0])


def test_a_start_where_the_likelihood_is_convex():
    def cauchy(b):
        gap = b[0] - 5
        spread = 1 + gap**2
        curvature = 2 * (1 - gap**2) / spread**2
        return -np.log(spread), np.array([-2 * gap / spread]), np.array([[curvature]])

    fit = maximise_penalised(cauchy, np.zeros(1), [Penalty([0], 1e12)])
    assert fit.converged
    assert fit.coefficients == pytest.approx([5])

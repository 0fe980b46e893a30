"""The kernels against the likelihood written out directly, with scipy's quadrature."""

import numpy as np
import pytest
from hare_cases import mixed_data
from numpy.testing import assert_allclose
from scipy.integrate import quad_vec

from hazreg import hare
from hazreg.core.surv import Surv
from hazreg.data.ties import EventIntervals
from hazreg.data.units import SamplingUnits
from hazreg.models.hare.grouping import Grouping
from hazreg.models.hare.likelihood import Likelihood
from hazreg.models.hare.observed import Observations
from hazreg.models.hare.sample import Sample
from hazreg.models.hare.terms import LINEAR, TIME
from hazreg.numerics.threads import Threads

A, B, BEND = (0, LINEAR), (1, LINEAR), (0, 0.3)
EARLY, LATE = (TIME, 0.4), (TIME, 1.1)
TERMS = [(), (A,), (B,), (BEND,), (A, B), (EARLY,), (LATE,), (EARLY, B), (LATE, A), (LATE, BEND)]
NAMES = ["x0", "x1", "h(x0-0.3)", "x0:x1", "h(0.4-t)", "h(1.1-t)", "h(0.4-t):x1", "h(1.1-t):x0"]
NAMES += ["h(1.1-t):h(x0-0.3)"]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    table = mixed_data(300, seed=1)
    late = rng.random(300) < 0.5
    table["lower"] = table.time
    return table.assign(entry=table.time * rng.random(300) * late, w=rng.integers(1, 4, 300) * 1.0)


@pytest.fixture(scope="module")
def intervals(data):
    """Most of the early events lie in an interval of their own. The last block has none."""
    shares = np.random.default_rng(4).uniform(-0.3, 1.3, len(data)).clip(0, 1)
    shares *= data.event & (data.time.rank() < 250)
    return data.assign(lower=np.maximum(data.time - shares * data.time, data.entry))


def hinge(distance, width):
    if width == 0:
        return np.maximum(distance, 0)
    cubes = [np.maximum(distance + shift, 0) ** 3 for shift in (width, 0, -width)]
    return (cubes[0] - 2 * cubes[1] + cubes[2]) / (6 * width**2)


def row_logliks(data, degree, coefficients):
    """A column for each column of coefficients."""
    x = data[["x0", "x1"]].to_numpy()

    def width(knot, values):
        return min(knot - values.min(), values.max() - knot) / 2 * (degree == 3)

    span = np.array([0, data.time.max()])
    early, late, bend = width(0.4, span), width(1.1, span), width(0.3, x[:, 0])

    def log_hazard(t):
        factors = {A: x[:, 0], B: x[:, 1], BEND: hinge(x[:, 0] - 0.3, bend)}
        factors |= {EARLY: hinge(0.4 - t, early), LATE: hinge(1.1 - t, late)}
        columns = [
            np.prod([np.ones(len(x)), *(factors[f] for f in term)], axis=0) for term in TERMS
        ]
        return np.column_stack(columns) @ coefficients

    entry, time = data.entry.to_numpy(), data.time.to_numpy()
    corners = np.unique([0, 0.4 - early, 0.4, 0.4 + early, 1.1 - late, 1.1, 1.1 + late, 99])

    def cumhaz(first, last):
        total = 0
        for left, right in zip(corners, corners[1:], strict=False):  # noqa: RUF007
            start, stop = np.clip(left, first, last), np.clip(right, first, last)
            area = quad_vec(
                lambda u, a=start, b=stop: np.exp(log_hazard(a + u * (b - a))), 0, 1, epsrel=1e-13
            )
            total = total + area[0] * (stop - start)[:, None]
        return total

    lower, at_event = data.lower.to_numpy(), log_hazard(time)
    if (inexact := lower < time).any():
        at_event[inexact] = np.log(-np.expm1(-cumhaz(lower, time)[inexact]))
    return data.event.to_numpy()[:, None] * at_event - cumhaz(entry, lower)


def numerical_derivatives(data, degree, at, weights, step=1e-4):
    p = len(at)
    moves = step * np.eye(p)
    signs = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    corners = [at + s * a + t * b for a in moves for b in moves for s, t in signs]
    values = row_logliks(data, degree, np.array([at, *(at + moves), *(at - moves), *corners]).T)
    scores = (values[:, 1 : 1 + p] - values[:, 1 + p : 1 + 2 * p]) / (2 * step)
    mixed = values[:, 1 + 2 * p :].reshape(-1, p, p, 4) @ np.array([1, -1, -1, 1]) / (4 * step**2)
    return weights @ values[:, 0], weights[:, None] * scores, np.tensordot(weights, mixed, 1)


def likelihood_of(data, degree):
    y = Surv(data.time.to_numpy(), data.event.to_numpy(), data.entry.to_numpy())
    units = SamplingUnits.declare(len(y), weights=data.w.to_numpy(), weight_type="frequency")
    x, outcome = data[["x0", "x1"]].to_numpy(), EventIntervals(y, data.lower.to_numpy())
    sample = Sample(Observations(x, outcome, units), Grouping(), uncentred=(0, 1))
    return Likelihood(sample, degree, Threads(1))


@pytest.mark.parametrize("degree", [1, 3])
@pytest.mark.parametrize("size", [1e-9, 0.1, 1.0])  # Flat, and either side of the series' range.
def test_score_and_hessian_agree_with_numerical_derivatives(data, degree, size):
    at = np.random.default_rng(2).normal(size=len(TERMS)) * size
    likelihood = likelihood_of(data, degree)
    if degree == 3:
        likelihood.refine_quadrature()
        likelihood.refine_quadrature()
    loglik, score, information = likelihood.derivatives(likelihood.table(TERMS), at)
    expected, scores, hessian = numerical_derivatives(data, degree, at, data.w.to_numpy())
    assert loglik == pytest.approx(expected, rel=1e-11)
    assert_allclose(score, scores.sum(axis=0), rtol=1e-6, atol=1e-6)
    assert_allclose(-information, hessian, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("degree", [1, 3])
def test_the_same_holds_for_events_in_intervals(intervals, degree):
    at = np.random.default_rng(2).normal(size=len(TERMS)) * 0.3
    likelihood = likelihood_of(intervals, degree)
    if degree == 3:
        likelihood.refine_quadrature()
        likelihood.refine_quadrature()
    table = likelihood.table(TERMS)
    loglik, score, information = likelihood.derivatives(table, at)
    expected, scores, hessian = numerical_derivatives(intervals, degree, at, intervals.w.to_numpy())
    assert loglik == pytest.approx(expected, rel=1e-11)
    assert_allclose(score, scores.sum(axis=0), rtol=1e-6, atol=1e-6)
    assert_allclose(-information, hessian, rtol=1e-5, atol=1e-4)
    meat = likelihood.sandwich(table, at, np.eye(len(at)))
    assert_allclose(meat, (scores.T / intervals.w.to_numpy()) @ scores, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("degree", [1, 3])
def test_the_fit_is_the_maximum_and_its_errors_come_from_the_hessian(data, degree):
    fit = hare(
        "Surv(entry, time, event) ~ x0 + x1",
        data,
        weights="w",
        weight_type="frequency",
        id=False,
        basis=NAMES,
        degree=degree,
    )
    loglik, scores, hessian = numerical_derivatives(
        data, degree, fit.coefficients, data.w.to_numpy()
    )
    assert fit.llf == pytest.approx(loglik, rel=1e-10)
    assert_allclose(scores.sum(axis=0), 0, atol=1e-4)
    assert_allclose(fit.cov_params(), np.linalg.inv(-hessian), rtol=1e-3, atol=1e-6)
    assert_allclose(fit.bse, np.sqrt(np.diag(np.linalg.inv(-hessian))), rtol=1e-5)


def test_sampling_weights_give_sandwich_errors_at_any_scale(data):
    weights = np.random.default_rng(3).uniform(0.2, 3, len(data))
    fit = hare("Surv(entry, time, event) ~ x0 + x1", data, weights=weights, id=False, basis=NAMES)
    loglik, scores, hessian = numerical_derivatives(data, 1, fit.coefficients, weights)
    influence = scores @ np.linalg.inv(-hessian)
    assert fit.llf == pytest.approx(loglik, rel=1e-10)
    assert_allclose(fit.bse, np.linalg.norm(influence, axis=0), rtol=1e-5)
    large, small = (
        hare("Surv(time, event) ~ x0 + x1", data, weights=weights * k) for k in (1e3, 1e-3)
    )
    assert len(large.names) > 2
    assert_allclose(small.params, large.params, rtol=1e-8)


def test_sums_from_bins_equal_those_from_a_pass_over_the_rows(data, intervals):
    likelihood = likelihood_of(intervals, 1)
    table, at = likelihood.table(TERMS), np.full(len(TERMS), 0.1)
    hinges = [((0, knot),) for knot in data.x0]
    shares = likelihood.row_shares(len(TERMS))
    direct = likelihood.candidate_sums(table, at, hinges, shares)
    binned = likelihood.hinge_sums(shares, likelihood.bin_totals(shares, [0]), hinges)
    assert_allclose(binned, direct, rtol=1e-9, atol=1e-10)


def test_a_constant_hazard_has_its_closed_form():
    data = {"time": [2.0, 3.0, 5.0, 10.0], "event": [1, 0, 1, 1]}
    fit = hare("Surv(time, event) ~ 1", data)
    assert fit.params.to_dict() == {"Intercept": pytest.approx(np.log(3 / 20))}
    assert fit.bse.item() == pytest.approx(3**-0.5)
    assert fit.llf == pytest.approx(3 * np.log(3 / 20) - 3) == fit.llnull
    assert fit.bic == pytest.approx(-2 * fit.llf + np.log(4))
    assert_allclose(fit.predict().mean(), 20 / 3)
    assert_allclose(fit.residuals("cox-snell"), np.array(data["time"]) * 3 / 20)
    assert_allclose(fit.residuals(), data["event"] - np.array(data["time"]) * 3 / 20)

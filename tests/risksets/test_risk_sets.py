"""The sweeps against the definitions, written out event by event."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hazreg import HazregError
from hazreg.core.surv import Surv
from hazreg.numerics.gram import gram
from hazreg.numerics.risksets import RiskSets, baseline_hazard, sort_by_time
from hazreg.numerics.risksets.efron import efron_terms


def test_sorting_and_ties_with_an_empty_stratum():
    order = sort_by_time(np.array([3.0, 1, 3, 2, 3]), np.array([2, 0, 0, 0, 2]))
    assert_array_equal(order.rows[:3], [1, 3, 2])
    assert_array_equal(order.time, [1, 2, 3, 3, 3])
    assert_array_equal(order.tie_starts, [0, 1, 2, 3, 5])
    assert_array_equal(order.stratum_starts, [0, 3, 3, 5])


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("delayed", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_sums_over_risk_sets(ties, delayed, seed):
    rng, n = np.random.default_rng(seed), 60
    entry = rng.integers(0, 9, n) * float(delayed)
    surv = Surv(entry + rng.integers(1, 5, n), rng.random(n) < 0.7, entry if delayed else None)
    strata = rng.choice([0, 1, 3], n)
    sets = RiskSets(surv, None, strata, ties)
    y, strata = surv.take(sets.order.rows), strata[sets.order.rows]
    shares = np.zeros((n, len(sets.gone)))
    for e, row in enumerate(sets.for_terms(sets.event_rows[sets.event_starts[:-1]])):
        time, same = y.time[row], strata == strata[row]
        shares[:, e] = same & (y.time >= time) & (entry[sets.order.rows] < time)
        shares[same & y.event & (y.time == time), e] = 1 - sets.gone[e]

    risk, x = np.exp(rng.normal(0, 8, n)), rng.normal(size=(n, 3))
    totals, means = sets.totals_and_means(risk, x)
    assert_allclose(totals, risk @ shares, rtol=1e-12)
    assert_allclose(means, shares.T @ (risk[:, None] * x) / totals[:, None], atol=1e-12)
    assert_allclose(sets.while_at_risk(1 / totals), shares @ (1 / totals), rtol=1e-12)


@pytest.mark.parametrize("tied_share", [1e-3, 0.7, 1.0])
def test_efrons_terms_give_the_sums_over_every_tied_event(tied_share):
    counts = np.array([*range(1, 70), 1000, 4097, 300_000], dtype=float)
    starts, gone, shares = efron_terms(counts)
    assert np.diff(starts).max() < 150
    for function in (np.log, np.reciprocal, lambda total: total**-2):
        expected = [function(1 - tied_share * np.arange(d) / d).mean() for d in counts]
        found = np.add.reduceat(shares * function(1 - tied_share * gone), starts[:-1])
        assert_allclose(found, expected, rtol=1e-10)


def test_baseline_of_each_stratum_whatever_its_level_of_risk():
    surv = Surv(np.array([1.0, 2, 3, 5, 5, 6]), np.array([1, 1, 0, 1, 1, 0], dtype=bool))
    linear, strata = np.repeat([-5000.0, 5000.0], 3), np.repeat([0, 1], 3)
    baseline = baseline_hazard(surv, linear, None, strata, "efron")
    assert_array_equal(baseline.times, [0, 1, 2, 0, 5])
    assert_allclose(baseline.cumhaz, [0, 1 / 3, 5 / 6, 0, 5 / 6])
    assert_array_equal(baseline.reference, [-5000, 5000])
    assert_array_equal(baseline.follow_up_end, [3, 6])
    with pytest.raises(HazregError, match="relative risks"):
        baseline_hazard(Surv(surv.time, surv.event), -linear)


@pytest.mark.parametrize("n", [0, 1, 256, 1500])
@pytest.mark.parametrize("p", [0, 1, 3, 10, 48, 49])
def test_weighted_cross_product(n, p):
    rng = np.random.default_rng(0)
    x, weights = rng.standard_normal((n, p)), rng.random(n)
    found = gram(x, weights)
    np.testing.assert_allclose(found, (x.T * weights) @ x, atol=1e-11)
    assert np.array_equal(found, found.T)

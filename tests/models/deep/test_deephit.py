"""DeepHit: its loss and curves against direct computations, and its fits against known truths."""

import itertools

import numpy as np
import pandas as pd
import pytest
from deep_cases import FORMULA, simulate
from known_causes import CAUSES, calibration, simulate_causes
from numpy.testing import assert_allclose
from scipy import integrate, special

import hazreg
from hazreg import HazregError
from hazreg.core.surv import Surv
from hazreg.curves.binned import binned_hazards
from hazreg.models.deep.backend import tf
from hazreg.models.deep.bins import bin_edges
from hazreg.models.deep.losses import DeepHitLoss, Targets

EDGES = np.array([0.5, 1.0, 3.0, 3.5, 6.0])


@pytest.mark.parametrize("alpha", [0.0, 0.7])
def test_the_loss_is_the_papers(alpha):
    rng, size = np.random.default_rng(0), 25
    cause, weight = rng.integers(0, 3, size), rng.uniform(0.5, 2, size)
    time, late = rng.integers(1, 9, size) / 2, rng.random(size) < 0.5
    entry, logits = time * rng.random(size) * late, rng.normal(size=(size, 8))
    mass = special.softmax(np.c_[logits, np.zeros(size)], axis=1)[:, :-1].reshape(size, 2, 4)

    def incidence(row, k, position):
        return np.interp(position, range(5), np.cumsum([0, *mass[row, k - 1]]))

    def survival(row, position):
        return 1 - incidence(row, 1, position) - incidence(row, 2, position)

    expected = 0.0
    for i, (k, t) in enumerate(zip(cause, time, strict=True)):
        chance = mass[i, k - 1, int(np.ceil(t)) - 1] if k else survival(i, t)
        expected -= weight[i] * np.log(chance / survival(i, entry[i]))
        for j in range(size * (k > 0)):
            if entry[j] < t and (time[j] > t or (time[j] == t and not cause[j])):
                lead = incidence(i, k, t) - incidence(j, k, t)
                expected += alpha * weight[i] * weight[j] / weight.sum() * np.exp(-lead / 0.1)
    columns = (weight, cause, time, entry, late, 0 * time)
    targets = Targets(*(tf.constant(np.asarray(column, float)) for column in columns))
    outputs, settings = tf.constant(np.c_[0 * logits, logits]), tf.constant([alpha], tf.float64)
    ours = DeepHitLoss(2, 4, alpha > 0)(outputs, targets, settings)
    assert float(ours) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("causes", [1, 2])
def test_the_curves_agree_with_numerical_integration(causes):
    mass = np.random.default_rng(0).dirichlet(np.ones(4 * causes + 1), 1)
    hazards, times = binned_hazards(EDGES, mass), np.array([[0.7, 1.0, 3.2, 6.0, 9.0]])
    fallen = np.cumsum([0, *mass[0, :-1].reshape(causes, 4).sum(axis=0)])
    free = np.prod([hazard.survival(times) for hazard in hazards], axis=0)
    assert_allclose(free[0, :4], 1 - np.interp(times[0, :4], EDGES, fallen))

    def area(curve, end):
        corners = [0, *EDGES[end > EDGES], end]
        parts = itertools.pairwise(corners)
        return sum(integrate.quad(lambda t: curve(np.array([[t]])).item(), *p)[0] for p in parts)

    one = hazards[0]
    assert_allclose(one.cumhaz(times)[0], [area(one.hazard, time) for time in times[0]])
    assert_allclose(one.rmst(times)[0], [area(one.survival, time) for time in times[0]])
    assert_allclose(one.mean(), area(one.survival, np.inf))
    assert_allclose(one.quantile(1 - one.survival(times)), times)


@pytest.fixture(scope="module")
def by_cause():
    return hazreg.deephit(CAUSES, simulate_causes(2000, 1), seed=0, members=2)


def test_incidences_are_the_sums_of_the_networks_probabilities(by_cause):
    new = simulate_causes(5, 2)
    table, curves = by_cause.bin_probabilities(new), by_cause.predict(new)
    for cause in "ab":
        found = curves.incidence(cause, by_cause.edges[1:])
        assert_allclose(found, table[cause].cumsum(axis=1), atol=1e-10)
    in_keras = by_cause.keras_model()(by_cause.network_inputs(new).to_numpy())
    assert_allclose(in_keras[:, :-1], table, atol=1e-5)


def test_the_ranking_loss_spoils_calibration_and_the_summary_says_so(by_cause):
    ranked = by_cause.refit(ranking_weight=3)
    new = simulate_causes(500, 2)
    assert calibration(ranked, new)[0] > 1.2 * calibration(by_cause, new)[0]
    assert "worsens calibration" in str(ranked.summary())
    assert "calibration" not in str(by_cause.summary())


@pytest.mark.live_r
def test_crosscheck_with_entry():
    formula = "Surv(1 + time / 3, 1 + time, event) ~ a + b"
    report = hazreg.crosscheck(hazreg.deephit(formula, simulate(300), id=False, epochs=5, seed=0))
    assert report.ok, report


def test_the_bins_follow_the_events():
    data = simulate(300)
    edges = bin_edges(Surv(data.time.to_numpy(), data.event.to_numpy() == 1), np.ones(300), 1)
    assert edges.tolist() == [0, data.time[data.event == 1].max(), data.time.max()]


def test_several_states_are_refused():
    rows = {"who": [1, 1, 2], "start": [0, 1, 0], "stop": [1, 2, 3], "x": [0, 0, 1]}
    data = pd.DataFrame(rows).assign(
        to=pd.Categorical(["ill", "dead", "no"], ["no", "ill", "dead"])
    )
    with pytest.raises(HazregError, match=r"ill -> dead.*dse\(\)"):
        hazreg.deephit("Surv(start, stop, to) ~ x", data, id="who")


@pytest.mark.parametrize("keywords", [{"bins": 0}, {"bins": 501}, {"ranking_weight": -1}])
def test_bad_keywords(keywords):
    with pytest.raises(HazregError, match=f"{next(iter(keywords))} must"):
        hazreg.deephit(FORMULA, simulate(50), **keywords)

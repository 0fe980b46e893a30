"""Scaling the inputs, and choosing the rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from hazreg.core.surv import Surv
from hazreg.data.ties import EventIntervals
from hazreg.data.units import SamplingUnits
from hazreg.models.deep.scaling import learn_scaling
from hazreg.models.deep.training import _walks
from hazreg.models.deep.training_set import hold_out, training_set


def exact(outcome):
    return EventIntervals(outcome, outcome.time)


def test_ranks_become_standardised_normal_scores():
    rng = np.random.default_rng(0)
    x = np.column_stack(
        [rng.integers(0, 5, 2000) ** 3, rng.random(2000) < 0.002, rng.lognormal(size=2000)]
    )
    ours = learn_scaling(x, np.ones(2000), "rank").apply(x)
    expected = stats.zscore(stats.norm.ppf((stats.rankdata(x, axis=0) - 0.5) / 2000))
    assert_allclose(ours[:, :2], expected[:, :2], atol=1e-10)
    inner = abs(expected[:, 2]) < 3
    assert_allclose(ours[inner, 2], expected[inner, 2], atol=6 / 62)  # The spacing of the knots.


def test_standardising_uses_the_weights():
    x, counts = np.array([[1.0], [2.0], [10.0]]), np.array([3, 1, 2])
    ours = learn_scaling(x, counts.astype(float), "standard").apply(np.repeat(x, counts, 0))
    assert_allclose(ours, stats.zscore(np.repeat(x, counts, 0)))


def test_copies_of_a_patient_become_one_row():
    rows = [2, 0, 1, 2, 2]
    outcome = Surv(np.array([1.0, 2.0, 3.0]), np.ones(3, bool)).take(rows)
    inputs = np.array([[0.1], [0.5], [0.9]])[rows]
    assert training_set(inputs, exact(outcome), SamplingUnits(5)).weights.tolist() == [1, 1, 3]


def test_a_heavy_sampling_weight_is_still_one_patient():
    outcome = Surv(np.array([1.0, 2.0, 3.0]), np.array([True, False, False]))
    units = SamplingUnits.declare(3, weights=np.array([1.0, 50, 50]), weight_type="sampling")
    assert_allclose(training_set(np.zeros((3, 1)), exact(outcome), units).weights, [1, 50, 50])


@pytest.mark.parametrize("keyword", ["id", "cluster"])
def test_a_group_and_its_bootstrap_copies_are_held_out_together(keyword):
    rng, group = np.random.default_rng(0), np.arange(300) // 5
    outcome = Surv(rng.exponential(size=300), rng.random(300) < 0.5)
    drawn, units = SamplingUnits.declare(300, **{keyword: group}).bootstrap(rng)
    outcome = outcome.take(drawn)
    rows = training_set(group[drawn, None] * 1.0, exact(outcome), units)
    assert rows.weights.sum() == 300
    for turn in range(5):
        folds = hold_out(rows.units, rows.observed.y.event, 0.1, np.random.default_rng(0), turn)
        kept, held = (
            set(rows.inputs[part(0).rows, 0]) for part in (folds.training, folds.held_out)
        )
        assert len(held) in (3, 4, 5)
        assert not kept & held


def test_each_turn_holds_out_another_stratified_tenth():
    event, units = np.arange(200) < 60, SamplingUnits(200)
    turns = [hold_out(units, event, 0.1, np.random.default_rng(0), turn) for turn in range(10)]
    held = [folds.held_out(0).rows for folds in turns]
    assert {(len(rows), event[rows].sum()) for rows in held} == {(20, 6)}
    assert_array_equal(np.sort(np.concatenate(held)), np.arange(200))


@pytest.mark.parametrize("rows", [1, 2, 210, 1024, 1391])
def test_every_epoch_visits_every_row_once(rows):
    starts, strides = _walks(rows, np.random.default_rng(0)).T
    visits = (starts[:, None] + strides[:, None] * np.arange(rows)) % rows
    assert (np.sort(visits) == np.arange(rows)).all()

"""Scaling the inputs, and choosing the rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from hazreg.core.surv import Surv
from hazreg.models.deep.sample import canonical_sample, stratified_split
from hazreg.models.deep.scaling import learn_scaling
from hazreg.models.deep.training import _walks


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
    sample = canonical_sample(np.array([[0.1], [0.5], [0.9]])[rows], outcome, np.ones(5))
    assert (sample.weights.tolist(), sample.size) == ([1, 1, 3], 5)


def test_each_turn_holds_out_another_stratified_tenth():
    event = np.arange(200) < 60
    splits = [stratified_split(event, 0.1, np.random.default_rng(0), turn) for turn in range(10)]
    for kept, held in splits:
        assert (len(held), event[held].sum()) == (20, 6)
        assert_array_equal(np.sort(np.r_[kept, held]), np.arange(200))
    assert_array_equal(np.sort(np.concatenate([held for _, held in splits])), np.arange(200))


@pytest.mark.parametrize("rows", [1, 2, 210, 1024, 1391])
def test_every_epoch_visits_every_row_once(rows):
    starts, strides = _walks(rows, np.random.default_rng(0)).T
    visits = (starts[:, None] + strides[:, None] * np.arange(rows)) % rows
    assert (np.sort(visits) == np.arange(rows)).all()

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hazreg import HazregError
from hazreg.core.surv import Surv
from hazreg.data import units as module
from hazreg.data.units import SamplingUnits

COUNTS = np.array([3.0, 1, 2, 5, 1, 4])
COPIES = np.repeat(np.arange(6), COUNTS.astype(int))


def declare(size=6, follow_up=None, **keywords):
    return SamplingUnits.declare(size, follow_up, **keywords)


def test_whole_weights_need_their_type():
    with pytest.raises(HazregError, match=r'"frequency".*"sampling"'):
        declare(weights=COUNTS)
    with pytest.raises(HazregError, match=r"whole numbers, but one is 1\.5"):
        declare(weights=COUNTS / 2, weight_type="frequency")
    with pytest.raises(HazregError, match="without weights"):
        declare(weight_type="sampling")
    assert declare(weights=COUNTS / 2).is_sampling
    assert declare(weights=np.array([0.0, 1, 1, 1, 0, 1])).n_subjects == 4


@pytest.mark.parametrize("cluster", [None, np.array([0, 0, 1, 1, 2, 2])])
def test_frequency_weights_are_drawn_and_summed_as_repeated_rows(cluster):
    counted = declare(weights=COUNTS, weight_type="frequency", cluster=cluster)
    repeated = declare(16, cluster=None if cluster is None else cluster[COPIES])
    influence, event = np.random.default_rng(0).normal(size=(6, 2)), COUNTS > 2
    assert_allclose(counted.variance(influence), repeated.variance(influence[COPIES]))
    assert counted.n_subjects == 16
    for draw in (
        lambda units, _, rng: units.bootstrap(rng),
        lambda units, _, rng: units.subsample(rng, 0.5),
        lambda units, event, rng: units.folds(event, 3, rng).held_out(1),
    ):
        ours = draw(counted, event, np.random.default_rng(1))
        theirs = draw(repeated, event[COPIES], np.random.default_rng(1))
        assert_array_equal(ours.weight_of_rows(6), np.bincount(COPIES[theirs.rows], minlength=6))


def test_huge_counts_are_drawn_without_expanding_them():
    units = declare(weights=COUNTS * module.MAX_EXPANDED, weight_type="frequency")
    rng = np.random.default_rng(0)
    assert_allclose(units.bootstrap(rng).units.weights, units.weights, rtol=0.01)
    assert_allclose(units.subsample(rng, 0.5).units.weights, units.weights / 2, rtol=0.01)


def test_a_subject_lies_in_one_cluster_and_has_one_count():
    id = np.array(["a", "a", "b", "b", "c", "c"])
    with pytest.raises(HazregError, match="id 'b' is in several clusters"):
        declare(id=id, cluster=np.array([0, 0, 0, 1, 1, 1]))
    with pytest.raises(HazregError, match="id 'a' has rows with different frequency weights"):
        declare(id=id, weights=COUNTS, weight_type="frequency")


def test_subjects_are_asked_for_only_if_a_row_could_continue_another():
    y = Surv(np.array([2.0, 5, 9]), np.ones(3, bool), np.array([0.0, 1, 3]))
    with pytest.raises(HazregError, match="id=False"):
        declare(3, y).require_subjects("This")
    assert declare(3, y, id=False).identified
    assert declare(2, y.take([0, 1])).identified
    assert declare(3, y, cluster=np.array([0, 1, 1])).identified
    assert not declare(3, y, cluster=np.array([0, 1, 0])).identified


def test_folds_keep_subjects_whole_and_balance_events():
    rng = np.random.default_rng(0)
    id, event = rng.integers(100, size=400), rng.random(400) < 0.1
    folds = declare(400, id=id).folds(event, 5, rng)
    held = [folds.held_out(k).rows for k in range(5)]
    assert_array_equal(np.sort(np.concatenate(held)), np.arange(400))
    assert not set(id[held[0]]) & set(id[folds.training(0).rows])
    assert np.ptp([len(set(id[rows][event[rows]])) for rows in held]) <= 1

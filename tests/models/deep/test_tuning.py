"""The paper's tuning rule."""

import numpy as np
import pytest
from deep_cases import FORMULA, SPLIT_FORMULA, simulate, split
from numpy.testing import assert_allclose, assert_array_equal

from hazreg import HazregError, dse, metrics, tune_dse
from hazreg.data.units import SamplingUnits
from hazreg.models.deep.training_set import hold_out

DATA = simulate(400)


def test_the_lowest_rmse_of_the_five_best_concordances_is_chosen():
    grid = {"bias_weight": [0, 0.01, 0.5], "learning_rate": [1e-5, 1e-3, 1e-2]}
    tuned = tune_dse(FORMULA, DATA, grid, epochs=60, seed=3)
    rows = list(tuned.table.itertuples())
    winner = min(sorted(rows, key=lambda row: -row.concordance)[:5], key=lambda row: row.rmse)
    assert tuned.best == {"bias_weight": winner.bias_weight, "learning_rate": winner.learning_rate}
    assert (len(rows), tuned.table.finalist.sum(), winner.chosen) == (9, 5, True)

    shared = {"preset": "paper", "epochs": 60, "seed": 3, **tuned.best}
    assert_array_equal(tuned.fit.risk(), dse(FORMULA, DATA, **shared).risk())
    folds = hold_out(SamplingUnits(400), DATA.event.to_numpy() > 0, 0.1, np.random.default_rng(3))
    kept, held = DATA.iloc[folds.training(0).rows], DATA.iloc[folds.held_out(0).rows]
    fit = dse(FORMULA, kept, **shared)
    errors = (fit.expert_median(held) - held.time)[held.event == 1]
    assert winner.rmse == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert winner.concordance == metrics.concordance(held.time, held.event, fit.risk(held)).estimate


def test_weights_subset_and_missing_rows_are_honoured():
    data = DATA.assign(a=DATA.a.mask(DATA.index < 10))
    keywords = {"weights": np.where(DATA.index % 4, 1.5, 0), "subset": DATA.index < 300, "seed": 0}
    tuned = tune_dse(FORMULA, data, [{"elbo": False}], epochs=5, **keywords)
    direct = dse(FORMULA, data, preset="paper", elbo=False, epochs=5, **keywords)
    assert_array_equal(tuned.fit.risk(DATA), direct.risk(DATA))
    assert np.isfinite(tuned.table[["concordance", "rmse"]]).all(axis=None)


def test_frequency_weights_and_split_follow_up_give_the_scores_of_plain_rows():
    def scores(formula, data, **keywords):
        tuned = tune_dse(formula, data, [{"elbo": False}], epochs=5, seed=0, **keywords)
        return tuned.table[["concordance", "rmse"]]

    counts = 1 + DATA.index % 3
    repeated = scores(FORMULA, DATA.loc[DATA.index.repeat(counts)])
    assert_allclose(scores(FORMULA, DATA, weights=counts, weight_type="frequency"), repeated, 1e-5)
    assert_allclose(scores(SPLIT_FORMULA, split(DATA), id="who"), scores(FORMULA, DATA), 1e-5)


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"experts": 3}, "dict of lists"),
        ([], "at least one"),
        ({"seed": [1, 2]}, "cannot vary 'seed'"),
    ],
)
def test_bad_grids(grid, message):
    with pytest.raises(HazregError, match=message):
        tune_dse(FORMULA, DATA, grid)

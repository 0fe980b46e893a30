"""A forest of rows with counts is distributed as that of the repeated rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hazreg import rsf
from hazreg.models.forest.counted import count_subjects, draw_subjects

FORMULA = "Surv(time, event) ~ a + b"


def subjects(n=3000):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"a": rng.random(n) < 0.15, "b": rng.integers(0, 3, n)})
    death = rng.exponential(5, n) / np.exp(data["a"] + 0.3 * data["b"])
    end = rng.uniform(0, 10, n)
    return data.assign(time=np.ceil(np.minimum(death, end)), event=death < end)


def collapse(data):
    return data.value_counts().reset_index()


@pytest.mark.parametrize("bootstrap", ["swor", "swr"])
def test_out_of_bag_figures_are_those_of_the_repeated_rows(bootstrap):
    data = subjects()
    repeated = rsf(FORMULA, data, bootstrap=bootstrap, seed=0)
    counted = rsf(FORMULA, collapse(data), weights="count", bootstrap=bootstrap, seed=0)
    se = repeated.oob_concordance_se
    assert counted.oob_concordance == pytest.approx(repeated.oob_concordance, abs=se)
    assert counted.oob_concordance_se == pytest.approx(se, rel=0.05)
    assert counted.error_by_trees()[500] == pytest.approx(1 - counted.oob_concordance)
    ours, theirs = counted.importance().sort_index(), repeated.importance().sort_index()
    assert (abs(ours["importance"] - theirs["importance"]) < 2 * theirs["se"]).all()
    assert_allclose(ours["se"], theirs["se"], rtol=0.2)


@pytest.mark.parametrize("bootstrap", ["swor", "swr"])
def test_trees_vary_as_those_of_the_repeated_rows(bootstrap):
    data = subjects(150)
    rules = {"ntree": 4000, "nodedepth": 0, "bootstrap": bootstrap, "seed": 0}
    repeated = rsf(FORMULA, data, **rules)
    counted = rsf(FORMULA, collapse(data), weights="count", **rules)
    assert counted.trees.value.mean() == pytest.approx(repeated.trees.value.mean(), rel=0.01)
    assert counted.trees.value.std() == pytest.approx(repeated.trees.value.std(), rel=0.06)


@pytest.mark.parametrize(("replace", "left_out"), [(False, 0.37), (True, 0.99**100)])
def test_a_subject_who_is_left_out_is_missing_from_the_count(replace, left_out):
    counts = np.array([1.0, 2, 7, 90])
    draws = [draw_subjects(count_subjects(counts), replace, seed) for seed in range(5000)]
    drawn, in_bag = map(np.array, zip(*draws, strict=True))
    assert set(drawn.sum(axis=1)) == {100 if replace else 63}
    out = ~in_bag[:, :4]
    assert_allclose(out.mean(axis=0), left_out, atol=0.025)
    expected = (counts - 1) * drawn[0].sum() / 99
    assert_allclose((drawn * out).sum(axis=0) / out.sum(axis=0), expected, rtol=0.08)


@pytest.mark.parametrize("bootstrap", ["swor", "swr"])
@pytest.mark.parametrize("scale", [1e5, 1e12, 1e20])
def test_huge_counts_leave_nothing_to_chance(scale, bootstrap):
    data = collapse(subjects()).assign(count=lambda d: d["count"] * scale)
    fit = rsf(FORMULA, data, weights="count", mtry=2, ntree=50, bootstrap=bootstrap, seed=0)
    assert_allclose(fit.risk(), fit.refit(bootstrap="none", ntree=1).risk(), rtol=0.01)
    assert fit.oob_concordance > 0.55


def test_order_threads_and_rows_of_no_weight_change_nothing():
    data = collapse(subjects(600))
    data.loc[::7, "count"] = 0
    others = data.query("count > 0").sample(frac=1, random_state=0)
    a = rsf(FORMULA, data, weights="count", ntree=50, seed=0, n_jobs=1)
    b = rsf(FORMULA, others, weights="count", ntree=50, seed=0, n_jobs=3)
    assert_array_equal(a.risk()[others.index], b.risk())
    assert a.oob_concordance == pytest.approx(b.oob_concordance)

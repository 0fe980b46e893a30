"""With frequency weights, a formula learns what it would from the repeated rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hazreg import datasets
from hazreg.formula import prepare

LUNG = datasets.load("lung")
# Counts rise with age, and the youngest and the only ph.ecog of 0 have none.
COUNTS = np.random.default_rng(0).poisson(((LUNG.age - 39) / 20) ** 2) * (LUNG["ph.ecog"] != 0)
REPEATS = np.repeat(np.arange(len(LUNG)), COUNTS)
TERMS = [
    "ns(age, 3) + bs(wt.loss, 5) + cr(age, 4, constraints = 'center') + poly(age, 3)",
    "scale(wt.loss) + scale(age, center = FALSE) + center(age) + standardize(age)",
    "cut(age, 3) + cut(meal.cal, quantile(meal.cal), include.lowest = TRUE)",
    "I(age > median(age)) + I(age - mean(age)) + I(age/sd(age)) + I(age/sum(age))",
    "I(age/IQR(age)) + I(age/mad(age)) + I(age/np.var(age)) + I(age - min(age))",
    " + ".join(f"I(age - quantile(meal.cal, 0.31, type = {kind}))" for kind in range(1, 10)),
    "as.numeric(factor(ph.ecog)) + relevel(factor(ph.ecog), 2)",
    "I(age - middle(age))",
]


def read(right, data=LUNG, **keywords):
    return prepare(f"Surv(time, status) ~ {right}", data, functions={"middle": np.mean}, **keywords)


@pytest.mark.parametrize("subset", [None, "age >= median(age) - 15"])
@pytest.mark.parametrize("right", TERMS)
def test_counts_equal_repeated_rows(right, subset):
    design, rows = read(right, weights=COUNTS, weight_type="frequency", subset=subset)
    repeated, expected = read(right, LUNG.iloc[REPEATS], subset=subset)
    assert design.columns == repeated.columns
    assert_allclose(np.repeat(rows.x, rows.weights.astype(int), axis=0), expected.x, 1e-9, 1e-12)


def test_huge_counts_are_not_written_out():
    data = {"time": 1, "status": 1, "x": [1, 2, 3]}
    _, rows = read("I(x - median(x))", data, weights=[1, 1, 1e12], weight_type="frequency")
    assert rows.x.ravel().tolist() == [-2, -1, 0]


def test_weights_of_zero_and_one_are_counts():
    data = {"time": 1, "status": 1, "x": [1, 2, 9]}
    assert read("center(x)", data, weights=[1, 1, 0])[1].x.ravel().tolist() == [-0.5, 0.5]


@pytest.mark.parametrize("weights", [{"weight_type": "sampling"}, {"weights": COUNTS + 0.5}])
def test_sampling_weights_play_no_part_as_in_r(weights):
    _, rows = read("ns(age, 3)", **{"weights": COUNTS + 1} | weights)
    assert_allclose(rows.x, read("ns(age, 3)")[1].x)

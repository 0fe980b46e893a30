"""The cross-check of a forest passes right ones and fails wrong ones."""

import dataclasses

import numpy as np
import pytest

from hazreg import HazregError, crosscheck, datasets, rsf

FORMULA = "Surv(time, status) ~ trt + celltype + karno + diagtime + age"


@pytest.fixture(scope="module")
def fit():
    return rsf(FORMULA, datasets.load("veteran"), ntree=200, seed=1)


def failures(report):
    return {line.quantity for line in report.comparisons if line.ok is False}


@pytest.mark.live_r
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"bootstrap": "swr", "nodesize": 5, "nodedepth": 4, "ntime": 20},
        {"ntree": 1, "bootstrap": "none", "mtry": 5, "nsplit": 0, "ntime": 0},
        {"weight_type": "frequency", "weights": np.arange(137) % 3},
        {"nodesize": 3, "formula": "Surv(time, status) ~ factor(karno) + age"},
    ],
)
def test_right_forests_agree(fit, changes):
    report = crosscheck(fit.refit(**changes))
    assert report.ok, report
    assert "agrees with R" in str(report)


@pytest.mark.live_r
@pytest.mark.parametrize("fault", [{"mtry": 1}, {"nodesize": 10}, {"nsplit": 2}, {"ntree": 20}])
def test_a_forest_grown_by_other_rules_fails(fit, fault):
    report = crosscheck(dataclasses.replace(fit, trees=fit.refit(**fault).trees))
    assert "distance in survival" in failures(report)


@pytest.mark.live_r
def test_hazards_that_are_five_percent_low_fail(fit):
    trees = dataclasses.replace(fit.trees, jump_hazard=fit.trees.jump_hazard * 0.95)
    assert failures(crosscheck(dataclasses.replace(fit, trees=trees))) == {"distance in survival"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weights": np.linspace(1, 2, 137)}, "sampling weights"),
        ({"weight_type": "frequency", "weights": np.full(137, 1000)}, "limit"),
        ({"formula": "Surv(time / 2, time, status) ~ karno"}, "delayed entry"),
    ],
)
def test_what_r_cannot_check_is_refused(fit, changes, message):
    with pytest.raises(HazregError, match=message):
        crosscheck(fit.refit(**changes, ntree=5))

"""A covariate may not read the stop time or the status."""

import numpy as np
import pytest

from hazreg import HazregError
from hazreg.formula import prepare

DATA = {
    "age": [50.0, 60, 70],
    "time": [3.0, 1, 2],
    "exit": [53.0, 61, 72],
    "status": [1, 0, 1],
    "trt": [0, 1, 1],
}


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("Surv(time, status) ~ trt + trt:time", r"reads time.*tt\(\).*hare\(\)"),
        ("Surv(time/365, status) ~ I(trt * log(time))", "reads time"),
        ("Surv(event = status, time = time) ~ strata(time > 1)", "reads time"),
        ("Surv(time) ~ offset(time)", "reads time"),
        ("Surv(time, status == 1) ~ status", "gives the status"),
        ("Surv(time, ifelse(status == 1, 1, 0)) ~ status", "gives the status"),
        ("Surv(age, exit, status) ~ trt:exit", "reads exit"),
        ("Surv(age, age + time, status) ~ age + time", "reads time"),
        ("Surv(exit - time, exit, status) ~ exit", "reads exit"),
        ("Surv(exit - age, status) ~ exit", "reads exit"),
        ("Surv(age + time, status) ~ age", "If age is known at entry"),
    ],
)
def test_the_outcome_is_refused_as_a_covariate(formula, message):
    with pytest.raises(HazregError, match=message):
        prepare(formula, DATA, specials=["strata", "offset"])


@pytest.mark.parametrize(
    ("formula", "columns"),
    [
        ("Surv(age, age + time, status) ~ age", ["age"]),
        ("Surv(age, exit, status) ~ age + trt", ["age", "trt"]),
        ("Surv(exit - age, status) ~ age", ["age"]),
        ("Surv(ifelse(trt == 1, time, exit), status) ~ trt", ["trt"]),
        ("Surv(age, exit, status) ~ . - time", ["trt"]),
        ("Surv(time, status) ~ trt + time - time", ["trt"]),
    ],
)
def test_what_is_known_at_entry_is_a_covariate(formula, columns):
    np.testing.assert_array_equal(prepare(formula, DATA)[1].x.T, [DATA[name] for name in columns])

"""Designs against R's model.matrix, on training rows and on new ones."""

import warnings

import numpy as np
import pandas as pd
import patsy
import pytest

from hazreg import HazregWarning
from hazreg.formula import prepare
from hazreg.formula.functions.observations import Observations


def table(answers, name):
    columns = answers[name]
    return pd.DataFrame({**columns, "f": pd.Categorical(columns["f"], answers["f_levels"])})


def assert_digest(x, expected):
    rows = np.arange(1, len(x) + 1)
    weights = np.array([np.sin(rows), np.sqrt(rows)])
    error = np.abs((weights @ x).ravel() - expected)
    assert (error <= 1e-10 * (np.abs(weights) @ np.abs(x)).ravel() + 1e-12).all()


def check(case, train, new):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "As in R, rows that lack", HazregWarning)
        design, rows = prepare(f"Surv(time, status) ~ {case['right']}", train)
    assert list(design.terms) == case["terms"]
    assert list(design.columns) == case["columns"]
    assign = [number for number, columns in enumerate(design.terms.values(), 1) for _ in columns]
    assert assign == case["assign"]
    assert list(np.flatnonzero(~rows.complete) + 1) == case["dropped"]
    assert_digest(rows.x, case["train"])
    np.testing.assert_allclose(design.rows(train[rows.complete]).x, rows.x, 1e-13, 1e-15)
    assert design.info.column_names == case["columns"]
    assert_digest(patsy.dmatrix(design.info, train[rows.complete]), case["train"])
    if "new" in case:
        # R's predictions, unlike ours, also lose the rows that lack a subtracted variable.
        subtracted = [
            n for n in ("gappy", "ph.ecog") if n in case["right"] and n not in design.inputs
        ]
        assert_digest(design.rows(new.dropna(subset=subtracted)).x, case["new"])


@pytest.mark.parametrize("group", ["chosen", "random"])
def test_designs_equal_model_matrix(r_answers, group):
    answers = r_answers("designs")
    train, new = table(answers, "train"), table(answers, "new")
    assert len(answers[group]) >= 100
    failures = []
    for case in answers[group]:
        try:
            check(case, train, new)
        except (AssertionError, ValueError) as error:
            failures.append(f"{case['right']}: {str(error)[:300]}")
    assert not failures, "\n".join(failures)


def test_strata_equal_those_of_coxph(r_answers):
    answers = r_answers("designs")
    train = table(answers, "train")
    for case in answers["stratified"]:
        formula = f"Surv(time, status) ~ {case['right']}"
        design, rows = prepare(formula, train, specials=["strata", "offset"])
        assert list(design.columns) == case["columns"]
        assert_digest(rows.x, case["train"])
        assert list(design.strata_levels) == case["levels"]
        assert [design.strata_levels[code] for code in rows.strata] == case["strata"]
        for row in (0, 5, 11):
            one = design.rows(train.iloc[[row]])
            assert one.strata == rows.strata[row]
            np.testing.assert_array_equal(one.x[0], rows.x[row])


def test_quantiles_of_every_type_are_those_of_r(r_answers):
    for kind, expected in enumerate(r_answers("designs")["quantiles"], 1):
        samples = (Observations(np.arange(1.0, n + 1)) for n in (10, 25, 50, 90, 100))
        found = [sample.quantiles(np.arange(101) / 100, kind) for sample in samples]
        np.testing.assert_allclose(np.concatenate(found), expected, 0, 1e-6, err_msg=f"type {kind}")

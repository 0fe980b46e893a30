"""Cox models equal R's survival, which reads the same formulas."""

import functools
import itertools

import numpy as np
import pytest
from cox_data import WEIGHTS, simulated

import hazreg
from hazreg import coxph
from hazreg.datasets import load

CASES = [
    "plain",
    "breslow",
    "factor",
    "spline",
    "strata",
    "offset",
    "heavy_ties",
    "whole_weights",
    "real_weights",
    "cluster",
    "counting",
    "counting_cluster",
    "age_scale",
]


def assert_close(ours, theirs):
    """To 1e-7, relative; for values that pass through 0, to 1e-9 of the largest."""
    theirs = np.asarray(theirs, dtype=float)
    ours = np.asarray(ours, dtype=float).reshape(theirs.shape)
    size = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
    np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-9 * size)


@functools.cache
def fitted(data, formula, **keywords):
    return coxph(formula, load(data), **keywords)


def repeated(fit, values):
    """R was given frequency weights as repeated rows."""
    values, counts = values.dropna(), fit.rows().units.repeats.astype(int)
    if len(values) < len(counts):
        y = fit.rows().y
        counts = counts[y.event][np.argsort(y.time[y.event], kind="stable")]
    return values.to_numpy().repeat(counts, axis=0)


@pytest.fixture(params=CASES)
def case(request, r_answers):
    r = r_answers("coxph")[request.param]
    keywords = {key: r[key] for key in ("ties", "robust", "weights", "weight_type") if key in r}
    return fitted(r["data"], r["formula"], **keywords), r


def test_estimates_and_tests(case):
    fit, r = case
    assert (fit.rows().units.repeats.sum(), fit.n_events) == (r["n"], r["events"])
    np.testing.assert_allclose(fit.params, r["coef"], rtol=1e-7)
    np.testing.assert_allclose(fit.cov_params(), r["var"], rtol=1e-7)
    assert_close([fit.llnull, fit.llf, fit.aic, fit.bic], [*r["loglik"], r["aic"], r["bic"]])
    valid = slice(1, None, 2) if fit.weight_type == "sampling" else slice(None)
    assert_close(fit.global_tests()["chi2"], r["tests"][valid])
    assert_close(fit.concordance, r["concordance"])
    assert_close(fit.hazard_ratios(), r["hazard_ratios"])
    assert_close(repeated(fit, fit.risk())[::10], r["linear"])
    if not fit.robust:
        assert_close(fit.anova(), r["anova"])


def test_residuals(case):
    fit, r = case
    for kind, values in r["residuals"].items():
        ours = fit.residuals(kind, weighted=False if "weight_type" in r else None)
        assert_close(repeated(fit, ours)[::10], values)


def test_proportional_hazards(case):
    fit, r = case
    for transform, table in r["zph"].items():
        assert_close(fit.zph(transform, robust=False).table, table)
    assert_close(fit.zph(terms=False, robust=False).table, r["zph_columns"])
    if "weights" not in r and "strata" not in r["formula"]:
        assert_close(
            fit.zph().scaled_residuals.groupby("time").sum().iloc[::10], r["zph_residuals"]
        )


@pytest.mark.filterwarnings("ignore:The time .* is far beyond")
def test_curves_and_bands(case):
    fit, r = case
    for subject in r["curves"]:
        curves = fit.predict(load(r["data"]).iloc[[subject["row"] - 1]], robust=False)
        for conf_type, parts in subject["bands"].items():
            bands = curves.conf_int(r["times"], alpha=0.1, conf_type=conf_type)
            for part, values in parts.items():
                assert_close(bands[part], values)
        assert_close(curves.quantile([0.25, 0.5, 0.9]), subject["quantiles"])
        assert_close(curves.mean(), subject["mean"])
        assert_close(curves.rmst(r["times"][4]), subject["rmst"])


def test_baseline(case):
    fit, r = case
    table = fit.basehaz(centered=False)
    strata = table["strata"] if "strata" in table else np.zeros(len(table))
    assert_close(table.groupby(strata, observed=True)["cumhaz"].last(), r["last_cumhaz"])


def test_nested_models(r_answers):
    small = fitted("veteran", "Surv(time, status) ~ karno")
    large = fitted("veteran", "Surv(time, status) ~ ns(karno, 3) + celltype")
    assert_close(small.anova(large), r_answers("coxph")["nested"])
    assert large.anova(small).equals(small.anova(large))


MATRIX = list(
    itertools.product(
        ["efron", "breslow"],
        [None, 0.25],
        [None, "count", "share"],
        ["", " + strata(site)", " + strata(site) + offset(shift) + cluster(family)"],
        ["Surv(time, event)", "Surv(entry, time, event)"],
    )
)


@pytest.mark.live_r
@pytest.mark.parametrize(("ties", "grid", "weights", "extras", "outcome"), MATRIX)
def test_live_matrix(ties, grid, weights, extras, outcome):
    data = simulated(150, MATRIX.index((ties, grid, weights, extras, outcome)), grid)
    fit = coxph(f"{outcome} ~ a + b + group{extras}", data, ties=ties, id=False, **WEIGHTS[weights])
    report = hazreg.crosscheck(fit)
    assert report.ok, report
    assert all(line.ok for line in report.comparisons), report

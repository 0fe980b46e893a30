"""Forests for competing risks, against R, closed forms and the ordinary forest."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hazreg
from hazreg import HazregError, crosscheck, rsf

LEFT = "Surv(time, factor(status, 0:2))"
TIMES = np.array([0.3, 0.8, 1.5])


def hazards(data):
    return 0.5 * np.exp(data.a.to_numpy() > 0), 0.2 * np.exp(1.5 * (data.b.to_numpy() > 0))


def simulate(n, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "noise"])
    times = np.array([rng.uniform(0, 4, n), *(rng.exponential(1 / h) for h in hazards(data))])
    group, entry = rng.choice(list("pqrs"), n), rng.uniform(-0.3, 0.6, n).clip(0)
    return data.assign(time=times.min(0), status=times.argmin(0), group=group, entry=entry)


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("n", "digits", "rule"),
    [
        (150, 9, {"splitrule": "logrankCR"}),
        (150, 1, {"splitrule": "logrankCR", "cause": {1: 1, 2: 3}}),
        (150, 9, {"cause": 2}),
        (150, 1, {"splitrule": "logrank"}),
        (150, 9, {"splitrule": "logrank", "cause": 1}),
    ],
)
def test_a_deterministic_tree_is_that_of_r(n, digits, rule):
    data = simulate(n).assign(time=lambda d: d.time.round(digits) + 0.1)
    fit = rsf(f"{LEFT} ~ a + b + group", data, ntree=1, bootstrap="none", mtry=3, nsplit=0, **rule)
    report = crosscheck(fit)
    assert report.ok, report


@pytest.mark.live_r
def test_a_forest_agrees_with_r_unless_it_has_the_other_rule():
    fit = rsf(f"{LEFT} ~ a + b + noise", simulate(120), ntree=100, seed=1)
    report = crosscheck(fit)
    assert report.ok, report
    assert "grown again" in report.notes[0]
    fit = fit.refit(splitrule="logrankCR")
    other = dataclasses.replace(fit, trees=fit.refit(splitrule="logrank").trees)
    assert not crosscheck(other, forests=3).ok


@pytest.mark.parametrize("weights", [{1: 1, 2: 1}, {1: 1, 2: 4}])
@pytest.mark.parametrize("seed", range(3))
def test_the_default_split_has_the_largest_sum_of_log_rank_statistics(weights, seed):
    data = simulate(120, seed).assign(time=lambda d: d.time.round(1) + 0.1)
    data["x"] = (data.a - data.b).round()
    cuts = np.unique(data.x)[:-1]

    def statistic(cut):
        tests = {k: f"Surv(time, status == {k}) ~ I(x > {cut})" for k in weights}
        return sum(w * hazreg.survdiff(tests[k], data).statistic for k, w in weights.items())

    fit = rsf(f"{LEFT} ~ x", data, ntree=1, bootstrap="none", nsplit=0, nodedepth=1, cause=weights)
    assert fit.trees.value[0] == max(cuts, key=statistic)


@pytest.mark.parametrize("rule", ["chisq", "logrankCR", "logrank"])
def test_the_sweep_of_a_large_node_finds_the_cuts_of_the_plain_search(rule):
    fit = rsf(f"{LEFT} ~ a + b", simulate(1500), ntree=1, bootstrap="none", mtry=2, nodedepth=2)
    swept, plain = (fit.refit(nsplit=n, splitrule=rule, cause={1: 1, 2: 3}) for n in (0, 10**6))
    assert_array_equal(swept.trees.value, plain.trees.value)


@pytest.mark.parametrize("late", [False, True])
def test_a_tree_of_one_leaf_is_the_aalen_johansen_estimate(late):
    data = simulate(300).assign(time=lambda d: d.time.round(1) + 0.05, w=1 + np.arange(300) % 3)
    data, left = (
        data[data.time > data.entry],
        LEFT.replace("(time", "(entry, time") if late else LEFT,
    )
    units = {"weights": "w", "weight_type": "frequency", "id": False}
    fit = rsf(f"{left} ~ a", data, ntree=1, nodedepth=0, bootstrap="none", **units)
    ours, theirs = (
        f.predict(data[:1]) for f in (fit, hazreg.survfit(f"{left} ~ 1", data, **units))
    )
    for cause in (1, 2):
        for method in ("incidence", "cumhaz", "time_in_state"):
            assert_allclose(*(getattr(c, method)(cause, TIMES) for c in (ours, theirs)), atol=1e-12)
        assert_allclose(*(c.given(0.5).incidence(cause, TIMES) for c in (ours, theirs)), atol=1e-12)
        lost = theirs.time_in_state(cause, [fit.trees.times[-1]]).iloc[:, 0]
        assert_allclose(fit.risk(data[:1], cause=cause), lost)
    coarse = fit.refit(ntime=4)
    for method in ("cumhaz",) if late else ("cumhaz", "incidence"):
        both = coarse.predict(data[:1]), theirs
        assert_allclose(*(getattr(c, method)(2, coarse.trees.times) for c in both))


@pytest.mark.parametrize(("rule", "targeted"), [(None, False), (None, True), ("logrank", False)])
@pytest.mark.parametrize("late", [False, True])
def test_incidences_are_calibrated(rule, targeted, late):
    data, new, left = simulate(8000), simulate(1000, seed=1), LEFT
    if late:
        data, left = data[data.time > data.entry], LEFT.replace("(time", "(entry, time")
    fit = rsf(f"{left} ~ a + b + noise", data, id=False, ntree=40, splitrule=rule, seed=1)
    total = sum(hazards(new))[:, None]
    for cause, hazard in enumerate(hazards(new), 1):
        truth = hazard[:, None] / total * (1 - np.exp(-total * TIMES))
        fit = fit.refit(cause=cause) if targeted else fit
        error = fit.predict(new).incidence(cause, TIMES) - truth
        # The mean error of each of four groups has a standard error of about 0.012.
        assert error.groupby([new.a > 0, new.b > 0]).mean().abs().max(axis=None) < 0.045


def test_out_of_bag_results_are_by_cause():
    data = simulate(1500)
    fit = rsf(f"{LEFT} ~ a + b + noise", data, ntree=60, seed=1)
    for cause, variable in (("1", "a"), ("2", "b")):
        assert hazreg.importance(fit, cause=cause).index[0] == variable
        assert fit.importance(simulate(800, 1), cause=cause).index[0] == variable
        risk = fit.risk(cause=cause)
        lost = fit.predict().time_in_state(cause, [fit.trees.times[-1]]).iloc[:, 0]
        assert_allclose(risk, lost, atol=1e-10)
        wolbers = hazreg.metrics.concordance(data.time, data.status, risk, cause=cause)
        assert_allclose(fit.oob_concordance[cause], wolbers.estimate)
        assert_allclose(fit.error_by_trees(cause).iloc[-1], 1 - wolbers.estimate, atol=1e-5)
    with pytest.raises(HazregError, match="which cause"):
        fit.importance()


def test_copies_in_one_cluster_do_not_predict_each_other():
    data = simulate(300).rename_axis("family").reset_index()
    plain = rsf(f"{LEFT} ~ a + b + noise", data, ntree=100, nodesize=5, seed=1)
    copies = plain.refit(pd.concat([data] * 4), cluster="family", nodesize=20)
    assert_allclose(copies.oob_concordance, plain.oob_concordance, atol=0.03)
    assert_allclose(copies.oob_concordance_se, plain.oob_concordance_se, rtol=0.15)


def test_a_single_cause_gives_the_ordinary_forest():
    data = simulate(200).assign(status=lambda d: d.status.clip(0, 1))
    plain, states = (
        rsf(f"{y} ~ a + b", data, ntree=40, seed=1) for y in ("Surv(time, status)", LEFT)
    )
    assert_array_equal(states.risk(), plain.risk())
    pd.testing.assert_frame_equal(states.importance(), plain.importance())


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"cause": 3}, "no cause"),
        ({"cause": 0}, "censored"),
        ({"cause": [1, 0]}, "dict of weights"),
        ({"cause": {1: 0}}, "positive weight"),
        ({"cause": {1: -1}}, "weight of 1"),
        ({"splitrule": "gray"}, "logrankCR"),
    ],
)
def test_bad_options_are_refused(keywords, message):
    with pytest.raises(HazregError, match=message):
        rsf(f"{LEFT} ~ a", simulate(50), **keywords)


def test_outcomes_that_do_not_suit_are_refused():
    with pytest.raises(HazregError, match="one kind of event"):
        rsf("Surv(time, status > 0) ~ a", simulate(50), cause=1)
    for last in (0, 2):
        data = {"entry": [0, 1, 0], "time": [1, 2, 3], "status": [1, last, 2], "a": [1, 1, 2]}
        with pytest.raises(HazregError, match="first event"):
            rsf("Surv(entry, time, factor(status, 0:2)) ~ a", data, id=[1, 1, 2])

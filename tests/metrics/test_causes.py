"""Scores under competing risks: beside R, beside their definitions, and under invariances."""

import numpy as np
import pandas as pd
import pytest
from simulated_follow_up import competing_follow_up, split_in_two

import hazreg
from hazreg import HazregError, metrics

SCORES = {
    "harrell": lambda d, **k: metrics.concordance(d.time, d.status, d.x, **k),
    "wolbers": lambda d, **k: metrics.uno_concordance(d.time, d.status, d.x, tau=1.3, **k),
    "auc": lambda d, **k: metrics.auc(d.time, d.status, d.x, 1.3, **k),
    "brier": lambda d, **k: metrics.brier_score(d.time, d.status, free(d), 1.3, **k),
    "integrated": lambda d, **k: metrics.integrated_brier_score(
        d.time, d.status, np.column_stack([free(d) ** t for t in (0, 1, 2)]), [0, 0.5, 1], **k
    ),
}


def free(d):
    return 1 / (1 + np.exp(d.x.to_numpy()))


def assert_same(one, other):
    np.testing.assert_allclose([one.estimate, one.se], [other.estimate, other.se], rtol=1e-9)


@pytest.mark.live_r
@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("cause", [1, 2])
@pytest.mark.parametrize("counted", [False, True])
@pytest.mark.parametrize("name", ["harrell", "wolbers", "auc", "brier"])
def test_scores_equal_r(name, counted, cause, ties):
    d = competing_follow_up(ties=ties)
    weights = {"weights": d["count"], "weight_type": "frequency"} if counted else {}
    report = hazreg.crosscheck(SCORES[name](d, cause=cause, **weights))
    assert report.ok, report


@pytest.mark.live_r
def test_concordance_with_entry_strata_and_clusters_equals_r():
    d = competing_follow_up()
    about = {"entry": d.entry, "strata": d.site, "cluster": d.family, "weights": d.share}
    assert hazreg.crosscheck(SCORES["harrell"](d, cause=1, **about)).ok


@pytest.mark.parametrize("name", SCORES)
def test_one_cause_is_an_ordinary_event(name):
    d = competing_follow_up()
    d["status"] = d.event.astype(int)
    assert_same(SCORES[name](d, cause=1), SCORES[name](d))


@pytest.mark.parametrize("name", SCORES)
def test_repeating_and_splitting_rows_changes_nothing(name):
    d, score = competing_follow_up().assign(entry=0.0), SCORES[name]
    counted = score(d, cause=1, weights=d["count"], weight_type="frequency")
    assert_same(counted, score(d.loc[d.index.repeat(d["count"])], cause=1))
    split = split_in_two(d, 0.5)
    split["status"] *= split.event
    assert_same(score(d, cause=1), score(split, cause=1, entry=split.entry, id=split.subject))


@pytest.mark.parametrize("name", ["harrell", "auc", "brier", "integrated"])
def test_influences_are_derivatives_by_the_weights(name):
    d = competing_follow_up(60)

    def score(weights):
        return SCORES[name](d, cause=2, entry=d.entry, id=False, weights=weights)

    moved = [score(d.share * (1 + 1e-6 * (d.index == i))).estimate for i in d.index]
    whole = score(d.share)
    np.testing.assert_allclose(
        (np.array(moved) - whole.estimate) / 1e-6, whole.influence, atol=1e-6
    )


def test_wolbers_counts_add_up_over_strata():
    d = competing_follow_up()
    parts = [SCORES["wolbers"](part, cause=1).concordant for _, part in d.groupby("site")]
    assert SCORES["wolbers"](d, cause=1, strata=d.site).concordant == pytest.approx(sum(parts))


def test_state_curves_and_factors_are_read_by_their_levels():
    d = competing_follow_up()
    d["kind"] = pd.Categorical.from_codes(d.status, ["none", "relapse", "death"])
    curves = hazreg.survreg("Surv(time, kind) ~ x", d).predict()
    expected = metrics.brier_score(d.time, d.status, 1 - curves.incidence("death", 1), 1, cause=2)
    for status in (d.kind, d.kind.astype(str)):
        assert_same(metrics.brier_score(d.time, status, curves, 1, cause="death"), expected)
    found = metrics.bootstrap(
        metrics.brier_score,
        d.time,
        d.kind,
        curves,
        1,
        cause="death",
        resamples=60,
        seed=1,
        n_jobs=1,
    )
    assert found.se == pytest.approx(expected.se, rel=0.3)


def test_a_status_that_could_be_misread_is_refused():
    d = competing_follow_up()
    with pytest.raises(HazregError, match="which cause is meant, with cause=: one of '1', '2'"):
        metrics.auc(d.time, d.status, d.x, 1)
    with pytest.raises(HazregError, match="means censored"):
        metrics.auc(d.time, d.status, d.x, 1, cause=0)
    with pytest.raises(HazregError, match="either nobody is censored"):
        metrics.auc(d.time, d.event + 1, d.x, 1, cause=2)
    with pytest.raises(HazregError, match="no RMSE"):
        metrics.rmse(d.time, d.status, d.time)


def test_the_alphabet_does_not_choose_the_censoring_level():
    status = pd.Categorical(["Dead", "Relapse", "Well", "Relapse"])
    with pytest.raises(HazregError, match="alphabetical order"):
        metrics.concordance([1, 2, 3, 4], status, [4, 3, 2, 1], cause="Relapse")

"""HARE with sampling weights, clusters and several rows for a subject."""

import numpy as np
import pandas as pd
import pytest
from hare_cases import simulated
from numpy.testing import assert_allclose

from hazreg import HazregError, datasets, hare

FORMULA = "Surv(time, event) ~ x + a + z"


def test_survey_weights_find_as_few_terms_as_no_weights():
    gbsg, formula = datasets.load("gbsg"), "Surv(time, event) ~ hormon + nodes + age + size"
    weights = np.random.default_rng(0).integers(20, 200, len(gbsg))
    with pytest.raises(HazregError, match="weight_type"):
        hare(formula, gbsg, weights=weights)
    fit = hare(formula, gbsg, weights=weights, weight_type="sampling")
    assert "nodes" in fit.names
    assert 4 <= len(fit.names) <= 7


def case_cohort(rng):
    data = simulated(8000, rng, rate=0.005)
    data = data[data.event | (rng.random(8000) < 0.047)]
    return data.assign(w=np.where(data.event, 1, 1 / 0.047))


def test_a_case_cohort_sample_shows_the_cohorts_effects():
    rng = np.random.default_rng(0)
    fits = [hare(FORMULA, case_cohort(rng), weights="w") for _ in range(20)]
    assert all("x" in fit.names for fit in fits)
    assert np.mean([len(set(fit.names) - {"Intercept", "x", "a"}) for fit in fits]) < 0.6
    risks = [1 - fit.predict({"x": 0, "a": 0, "z": 0}).survival([9]).iloc[0, 0] for fit in fits]
    assert np.mean(risks) == pytest.approx(1 - np.exp(-0.045), rel=0.1)


@pytest.mark.parametrize("keywords", [{}, {"bag": 2, "seed": 0}])
def test_splitting_and_the_scale_of_sampling_weights_change_nothing(keywords):
    data = case_cohort(np.random.default_rng(1))
    cut = data.time / 2
    split = pd.concat([data.assign(start=0.0, time=cut, event=False), data.assign(start=cut)])
    formula = FORMULA.replace("(time", "(start, time")
    with pytest.raises(HazregError, match="Pass id"):
        hare(formula, split, weights="w", **keywords)
    whole = hare(FORMULA, data, weights="w", id=data.index.to_numpy(), **keywords)
    parts = hare(formula, split, weights="w * 1e3", id=split.index.to_numpy(), **keywords)
    assert_allclose(parts.predict(data).survival([5]), whole.predict(data).survival([5]), rtol=1e-8)
    if not keywords:
        assert_allclose([*parts.bse, parts.bic], [*whole.bse, whole.bic], rtol=1e-8)


def test_subjects_who_enter_when_others_leave_are_all_counted():
    rng = np.random.default_rng(0)
    entry = rng.integers(0, 10, 1000)
    data = {
        "entry": entry,
        "time": entry + rng.integers(1, 4, 1000),
        "event": rng.random(1000) < 0.3,
    }
    assert hare("Surv(entry, time, event) ~ 1", data, id=np.arange(1000)).subjects == 1000


def test_a_centres_frailty_is_not_taken_for_an_effect_of_its_covariate():
    rng, centre = np.random.default_rng(0), np.arange(1000) // 25
    chosen = np.zeros((2, 2))
    for _ in range(20):
        data = simulated(1000, rng, frailty=rng.gamma(2, 0.5, 40)[centre])
        data["z"] = rng.normal(size=40)[centre]
        for row, cluster in zip(chosen, (None, centre), strict=True):
            row += np.isin(["x", "z"], hare(FORMULA, data, cluster=cluster).names) / 20
    assert chosen[0, 1] > 0.5 > 0.25 >= chosen[1, 1]
    assert chosen[1, 0] == pytest.approx(1)


def recurrences(rng, subjects=200):
    """Each subject has a rate of their own, and no covariate matters."""
    counts = rng.poisson(4 * rng.gamma(1.0, size=subjects))
    stop = np.concatenate([[*np.sort(rng.uniform(0, 4, count)), 4.0] for count in counts])
    who = np.repeat(np.arange(subjects), counts + 1)
    data = pd.DataFrame(rng.normal(size=(subjects, 2))[who], columns=["a", "b"])
    return data.assign(who=who, start=np.r_[0, stop[:-1] % 4], stop=stop, event=stop < 4)


def test_recurrent_events_get_the_sandwich_and_a_stricter_search():
    rng, formula = np.random.default_rng(0), "Surv(start, stop, event) ~ a + b"
    data = recurrences(rng)
    with pytest.raises(HazregError, match="Pass id"):
        hare(formula, data)
    fit = hare(formula, data, id="who", basis=["a"])
    # With equal follow-up, this is Poisson regression on each subject's count.
    people = data.groupby("who").agg({"a": "first", "event": "sum"})
    x = np.column_stack([np.ones(len(people)), people.a])
    expected = 4 * np.exp(x @ fit.params.to_numpy())
    influence = (x.T * (people.event.to_numpy() - expected)).T @ np.linalg.inv((x.T * expected) @ x)
    assert_allclose(fit.cov_params(), influence.T @ influence, rtol=1e-6)
    assert np.mean([hare(formula, recurrences(rng), id="who").df_model for _ in range(20)]) < 1


def test_clusters_that_hold_whole_subjects_need_no_id():
    data, formula = recurrences(np.random.default_rng(0)), "Surv(start, stop, event) ~ a"
    by_cluster, by_id = (hare(formula, data, basis=["a"], **{k: "who"}) for k in ("cluster", "id"))
    assert_allclose(by_cluster.cov_params(), by_id.cov_params(), rtol=1e-9)

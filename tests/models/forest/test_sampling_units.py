"""Forests of weighted rows, of subjects with several rows, and of clusters."""

import numpy as np
import pandas as pd
import pytest
from deep_cases import FORMULA, SPLIT_FORMULA, case_cohort, simulate, split
from numpy.testing import assert_allclose, assert_array_equal

import hazreg
from hazreg import HazregError, rsf

DATA = simulate(300).assign(count=1 + np.arange(300) % 4, centre=np.arange(300) % 30)
COUNTS = {"weights": "count", "weight_type": "frequency"}
FEW_TREES = {"ntree": 40, "seed": 0}
GBSG = "Surv(time, event) ~ hormon + nodes + age + size"


def assert_same_forests(a, b):
    def figures(fit):
        yield from (fit.oob_concordance, fit.oob_concordance_se, fit.error_by_trees())
        yield fit.predict(DATA).survival([2, 6, 12])
        yield fit.importance()
        yield fit.partial_dependence("a", [0, 1], times=None if fit.changing else 6)

    for ours, theirs in zip(figures(a), figures(b), strict=True):
        assert_allclose(ours, theirs, rtol=1e-9, atol=1e-12)


def repeat(data):
    return data.loc[data.index.repeat(data["count"])]


@pytest.mark.parametrize("cluster", [None, "centre"])
@pytest.mark.parametrize("bootstrap", ["swor", "swr"])
def test_frequency_weights_are_repeated_rows(bootstrap, cluster):
    rules = {"bootstrap": bootstrap, "cluster": cluster, **FEW_TREES}
    assert_same_forests(rsf(FORMULA, DATA, **COUNTS, **rules), rsf(FORMULA, repeat(DATA), **rules))


def test_frequency_weights_of_changing_histories_are_repeated_subjects():
    data = split(DATA).eval("b = b + start")
    copies = repeat(data).assign(who=lambda d: 10 * d.who + d.groupby(level=0).cumcount())
    weighted = rsf(SPLIT_FORMULA, data, id="who", **COUNTS, **FEW_TREES)
    assert_same_forests(weighted, rsf(SPLIT_FORMULA, copies, id="who", **FEW_TREES))


@pytest.mark.parametrize("kind", [None, "frequency", "sampling"])
def test_splitting_follow_up_changes_nothing(kind):
    rules = {"weights": kind and "count", "weight_type": kind, **FEW_TREES}
    halves, whole = rsf(SPLIT_FORMULA, split(DATA), id="who", **rules), rsf(FORMULA, DATA, **rules)
    assert_same_forests(halves, whole)
    assert_array_equal(halves.risk(), np.tile(whole.risk(), 2))
    assert_allclose(halves.importance(split(DATA)), whole.importance(DATA))


def test_the_scale_of_sampling_weights_changes_nothing():
    def forest(weights):
        return rsf(FORMULA, DATA, weights=weights, weight_type="sampling", **FEW_TREES)

    assert_same_forests(forest(DATA["count"] * 1e-6), forest(DATA["count"] * 1e6))
    assert_same_forests(forest(np.full(300, 10)), rsf(FORMULA, DATA, **FEW_TREES))


def test_whole_survey_weights_need_their_type_and_then_give_an_honest_concordance():
    data = hazreg.datasets.load("gbsg").assign(w=np.random.default_rng(0).integers(20, 200, 686))
    with pytest.raises(HazregError, match=r"frequency.*sampling"):
        rsf(GBSG, data, weights="w")
    fit = rsf(GBSG, data, weights="w", weight_type="sampling", seed=0)
    assert fit.oob_concordance == pytest.approx(0.655, abs=0.015)


def test_weights_of_ten_have_one_meaning_in_and_out_of_bag():
    data = hazreg.datasets.load("gbsg").assign(w=10)
    fit = rsf(GBSG, data, weights="w", weight_type="sampling", ntree=100, seed=0)
    plain = hazreg.metrics.concordance(data.time, data.event, fit.risk())
    assert fit.oob_concordance_se == pytest.approx(plain.se)


@pytest.mark.parametrize("late", [False, True])
def test_a_case_cohort_sample_gives_the_cohorts_risk(late):
    def risk(seed):
        cohort, sample = case_cohort(seed)
        sample["start"] = late * np.random.default_rng(seed).uniform(-6, 3, len(sample)).clip(0)
        fit = rsf(SPLIT_FORMULA, sample.query("start < time"), weights="w", id=False, **FEW_TREES)
        return 1 - fit.predict(cohort.head(2000)).survival(9)[9].mean()

    assert np.mean([risk(seed) for seed in range(10)]) == pytest.approx(0.039, abs=0.004)


def test_clusters_leave_the_bag_whole():
    """Covariates name the centre, so its other patients would give away its frailty."""
    rng = np.random.default_rng(0)
    centres = pd.DataFrame(rng.normal(size=(60, 4)), columns=[*"abc", "frailty"])
    data = centres.loc[centres.index.repeat(20)].rename_axis("centre").reset_index()
    data = data.assign(time=rng.exponential(np.exp(data.frailty)), event=1)
    ignored, fit = (rsf(FORMULA, data, cluster=each, **FEW_TREES) for each in (None, "centre"))
    assert ignored.oob_concordance > 0.65
    assert abs(fit.oob_concordance - 0.5) < 2.5 * fit.oob_concordance_se < 0.12


def table_of_counts(n):
    data = simulate(n).assign(a=lambda d: abs(d.a) > 1, b=lambda d: d.b > 0, c=0)
    return data.assign(time=np.ceil(data.time / 3)).value_counts().reset_index()


@pytest.mark.parametrize("bootstrap", ["swor", "swr"])
@pytest.mark.parametrize("scale", [1e5, 1e20])
def test_huge_counts_leave_nothing_to_chance(scale, bootstrap):
    data = table_of_counts(3000).assign(count=lambda d: d["count"] * scale)
    fit = rsf(FORMULA, data, mtry=3, ntree=200, bootstrap=bootstrap, seed=0, **COUNTS)
    assert_allclose(fit.risk(), fit.refit(bootstrap="none", ntree=1).risk(), rtol=0.01)
    assert fit.oob_concordance > 0.55


def test_order_threads_and_rows_of_no_weight_change_nothing():
    data = table_of_counts(600)
    data.loc[::7, "count"] = 0
    others = data.query("count > 0").sample(frac=1, random_state=0)
    a = rsf(FORMULA, data, n_jobs=1, **COUNTS, **FEW_TREES)
    b = rsf(FORMULA, others, n_jobs=3, **COUNTS, **FEW_TREES)
    assert_array_equal(a.risk()[others.index], b.risk())
    assert a.oob_concordance == pytest.approx(b.oob_concordance)

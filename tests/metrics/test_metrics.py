import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from simulated_follow_up import follow_up, split_in_two

import hazreg
from hazreg import HazregError, HazregWarning, metrics
from hazreg.curves import Distributions

GRID = np.array([0.25, 0.5, 1.0, 1.5])


class Exponential(Distributions):
    quantile = rmst = None

    def __init__(self, rate):
        self.rate = np.asarray(rate)[:, None]

    def __len__(self):
        return len(self.rate)

    def take(self, subjects):
        return Exponential(self.rate[subjects, 0])

    def cumhaz(self, times):
        return self.rate * times

    def hazard(self, times):
        return self.rate + 0 * times

    def mean(self):
        return 1 / self.rate[:, 0]


def truth(d):
    return hazreg.SurvivalCurves(Exponential(np.exp(d.x)), d.index, np.ones(len(d), dtype=bool))


SCORES = {
    "concordance": lambda d, **k: metrics.concordance(d.time, d.event, d.x, **k),
    "uno": lambda d, **k: metrics.uno_concordance(d.time, d.event, d.x, tau=1, **k),
    "brier": lambda d, **k: metrics.brier_score(d.time, d.event, truth(d), 1.0, **k),
    "auc": lambda d, **k: metrics.auc(d.time, d.event, truth(d), 0.8, **k),
    "integral": lambda d, **k: metrics.integrated_brier_score(d.time, d.event, truth(d), GRID, **k),
    "likelihood": lambda d, **k: metrics.log_likelihood(d.time, d.event, truth(d), **k),
    "rmse": lambda d, entry, **k: metrics.rmse(d.time, d.event, truth(d), **k),
}


def test_scores_equal_r(r_answers):
    r = r_answers("kaplan_meier")
    lung, heart, vet = map(hazreg.datasets.load, ["lung", "heart", "veteran"])
    age, delay = (metrics.concordance(vet.time, vet.status, x) for x in (vet.age, vet.diagtime))
    found = {
        "harrell": metrics.concordance(lung.time, lung.status, lung.age, strata=lung.sex),
        "uno": metrics.uno_concordance(lung.time, lung.status, lung.age, tau=500),
        "clustered": metrics.concordance(
            heart.stop, heart.event, heart.age, entry=heart.start, cluster=heart.id
        ),
        "paired": age - delay,
    }
    for name, score in found.items():
        assert_allclose([score.estimate, score.se], r[name], rtol=1e-7)
    curves = hazreg.coxph("Surv(time, status) ~ karno + age", vet, ties="breslow").predict()
    brier = metrics.brier_score(vet.time, vet.status, curves, [30, 100, 231])
    assert_allclose(brier.estimate, r["brier"], rtol=1e-7)


@pytest.mark.parametrize("n", [3, 16, 17, 256, 257, 1500])
def test_concordance_counts_every_pair(n):
    d = follow_up(n, seed=n, ties=n % 2 == 0)
    (t, e, x, s, w, entry) = (
        d[c].to_numpy() for c in ["time", "event", "x", "site", "share", "entry"]
    )
    later = (t > t[:, None]) | ((t == t[:, None]) & ~e)
    pairs = np.outer(w * e, w) * later * (entry < t[:, None]) * (s == s[:, None])
    found = metrics.concordance(t, e, x, entry=entry, id=False, weights=w, strata=s)
    expected = [pairs[order(x[:, None], x)].sum() for order in (np.greater, np.less, np.equal)]
    assert_allclose([found.concordant, found.discordant, found.tied], expected, atol=1e-8)


def test_closed_forms():
    time, event, survival = [1, 2, 3, 4], [1, 0, 1, 0], np.array([0.2, 0.5, 0.7, 0.6])
    # The second row hands its quarter to the two that outlive it.
    brier = 0.2**2 / 4 + 3 / 8 * (0.7**2 + 0.4**2)
    assert_allclose(metrics.brier_score(time, event, survival, 3).estimate, brier)
    assert_allclose(metrics.brier_score(time, event, survival, 4).estimate, brier)
    assert_allclose(metrics.auc(time, event, -survival, 3).estimate, 2 / 5)
    assert_allclose(metrics.concordance(time, event, -survival).estimate, 3 / 4)
    assert_allclose(metrics.uno_concordance(time, event, -survival).estimate, 3 / (3 + 9 / 4))
    assert_allclose(metrics.rmse(time, event, [2, 9, 6, 9]).estimate, 5**0.5)
    both = np.column_stack([np.ones(4), survival])
    assert_allclose(metrics.integrated_brier_score(time, event, both, [0, 3]).estimate, brier / 2)
    assert np.isnan(metrics.concordance([1, 2], [0, 1], [1, 2]).estimate)
    d = follow_up(ties=False)
    terms = d.event * d.x - np.exp(d.x) * (d.time - d.entry)
    assert_allclose(SCORES["likelihood"](d, entry=d.entry, id=False).estimate, terms.mean())


@pytest.mark.parametrize("name", [name for name in SCORES if name != "uno"])
@pytest.mark.parametrize("delayed", [False, True])
def test_influence_is_the_derivative_by_the_weights(name, delayed):
    d = follow_up(60)
    entry, direction = d.entry if delayed else None, np.random.default_rng(0).normal(size=60)
    up, centre, down = (
        SCORES[name](d, entry=entry, id=False, weights=d.share * np.exp(step * direction))
        for step in (1e-5, 0, -1e-5)
    )
    assert_allclose(centre.influence @ direction, (up.estimate - down.estimate) / 2e-5, rtol=1e-6)


def assert_same(one, other):
    assert_allclose([one.estimate, one.se], [other.estimate, other.se])


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize("cluster", [None, "family"])
def test_repeating_scaling_and_splitting_rows_change_nothing(name, cluster):
    def score(rows, id=False, **keywords):
        return SCORES[name](rows, entry=rows.entry, id=id, cluster=rows.get(cluster), **keywords)

    d = follow_up()
    split = split_in_two(d, 0.5)
    repeated = score(d.loc[d.index.repeat(d["count"])].sample(frac=1, random_state=0))
    assert_same(score(d, weights=d["count"], weight_type="frequency"), repeated)
    counted = score(split, split.subject, weights=split["count"], weight_type="frequency")
    assert_same(counted, repeated)
    sampled = score(split, split.subject, weights=10 * split["count"], weight_type="sampling")
    assert_same(sampled, score(d, weights=d["count"] / 7))


@pytest.mark.parametrize("name", ["brier", "auc", "integral"])
@pytest.mark.parametrize("gap", [0, 0.01])
@pytest.mark.parametrize("keyword", ["id", "cluster"])
def test_a_risk_by_a_time_needs_fixed_covariates_and_one_event(name, gap, keyword):
    d = split_in_two(follow_up(), 0.5)
    d["entry"] += gap * (d.entry == 0.5)
    keywords = {"entry": d.entry, keyword: d.subject}
    assert np.isfinite(SCORES[name](d, **keywords).estimate)
    with pytest.raises(HazregError, match="covariates change"):
        SCORES[name](d.assign(x=d.x + d.entry), **keywords)
    with pytest.raises(HazregError, match="after an event"):
        SCORES[name](d.assign(event=True), **keywords)


@pytest.mark.parametrize("dtype", ["timedelta64[s]", object])
def test_durations_count_in_days(dtype):
    d = follow_up()
    time, entry = (pd.to_timedelta(d[name], unit="D").astype(dtype) for name in ("time", "entry"))
    day, keywords = pd.Timedelta(days=1), {"entry": entry, "id": False}
    expected = SCORES["uno"](d, entry=d.entry, id=False)
    assert_same(metrics.uno_concordance(time, d.event, d.x, tau=day, **keywords), expected)
    for horizon in (1, day):
        assert_same(metrics.brier_score(time, d.event, truth(d), horizon), SCORES["brier"](d))
    assert_same(metrics.rmse(time, d.event, entry), metrics.rmse(d.time, d.event, d.entry))


@pytest.mark.parametrize("name", ["uno", "brier", "auc", "integral"])
@pytest.mark.parametrize("error", [-1e-14, 1e-14])
def test_a_time_that_misses_the_horizon_by_rounding_is_tied_with_it(name, error):
    d = follow_up().assign(time=lambda d: d.time.replace(0.75, 0.8))
    assert_same(SCORES[name](d.assign(time=d.time + error)), SCORES[name](d))


def test_the_bootstrap_draws_the_subjects_that_a_frequency_weight_counts():
    d, settings = follow_up(), {"resamples": 5, "seed": 0, "n_jobs": 1}
    repeated = d.loc[d.index.repeat(d["count"])]
    counted = {"weights": d["count"], "weight_type": "frequency"}
    one, other = (
        metrics.bootstrap(metrics.concordance, rows.time, rows.event, rows.x, **given, **settings)
        for rows, given in ((d, counted), (repeated, {}))
    )
    assert_allclose(one.replicates, other.replicates)


@pytest.mark.parametrize("name", ["uno", "brier", "auc"])
def test_censoring_and_delayed_entry_do_not_move_the_target(name):
    rng = np.random.default_rng(1)
    full = follow_up(60_000, ties=False)
    full = full.assign(time=rng.exponential(np.exp(-full.x)), event=True)
    entry = rng.random(len(full)) * (rng.random(len(full)) < 0.7)
    lost = entry + rng.exponential(1.0, len(full)) + 1e-3
    seen = full.assign(entry=entry, time=np.minimum(full.time, lost), event=full.time <= lost)
    seen = seen[seen.time > seen.entry + 1e-6]
    found = SCORES[name](seen, entry=seen.entry, id=False)
    assert abs(found.estimate - SCORES[name](full).estimate) < 3 * found.se < 0.015


def test_censoring_from_other_rows():
    d = follow_up()
    for name in ["uno", "brier", "auc", "integral"]:
        own = SCORES[name](d).estimate
        assert_allclose(SCORES[name](d, censoring=(d.time, d.event)).estimate, own)
        # Training follow-up that ends long before the scored rows' is harmless up to its end.
        short = (np.minimum(d.time, 1.5), d.event & (d.time <= 1.5))
        assert_allclose(SCORES[name](d, censoring=short).estimate, own)
    assert 0.5 < metrics.uno_concordance(d.time, d.event, d.x, censoring=short).estimate < 1
    with pytest.warns(HazregWarning, match="time 2.0 is NaN"):
        table = metrics.brier_score(d.time, d.event, truth(d), [1, 2], censoring=short)
    assert table.estimate.isna().tolist() == [False, True]


def test_a_time_beyond_follow_up_is_not_scored():
    with pytest.warns(HazregWarning, match="nobody is being followed"):
        assert np.isnan(metrics.brier_score([1, 2], [1, 0], [0.5, 0.5], 3).estimate)


def test_no_weights_exist_once_the_curve_has_died_before_all_entered():
    y, entry = ([1, 3, 4], [1, 1, 1]), [0, 2, 2]
    with pytest.warns(HazregWarning, match="falls to 0"):
        assert np.isnan(metrics.uno_concordance(*y, [3, 2, 1], entry=entry, id=False).estimate)
    with pytest.warns(HazregWarning, match="NaN"):
        assert np.isnan(metrics.brier_score(*y, [0.5] * 3, 3, entry=entry, id=False).estimate)


@pytest.mark.parametrize("unit", [10, 20])
def test_a_resample_does_not_decide_anew_whether_times_are_heavily_tied(unit):
    """In these units, some resamples would count as heavily tied and others not."""
    time = np.ceil(np.random.default_rng(3).exponential(1000, 200) / unit) * unit
    arguments = time, np.ones(200), hazreg.SurvivalCurves.of(Exponential(np.full(200, 0.001)))
    drawn = metrics.bootstrap(metrics.log_likelihood, *arguments, resamples=200, seed=0, n_jobs=1)
    score = metrics.log_likelihood(*arguments)
    assert_allclose(drawn.se, score.se, rtol=0.15)
    assert_allclose([drawn.lower, drawn.upper], score.conf_int(), atol=0.6 * score.se)


def test_bootstrap_agrees_with_the_jackknife():
    d = follow_up(300)
    other = d.x + np.random.default_rng(9).normal(size=300)
    arguments = metrics.concordance, d.time, d.event, d.x
    drawn = metrics.bootstrap(*arguments, against=other, resamples=400, seed=0, n_jobs=1)
    paired = SCORES["concordance"](d) - metrics.concordance(d.time, d.event, other)
    assert drawn.estimate == paired.estimate
    assert paired.pvalue < 0.01
    assert_allclose([drawn.lower, drawn.upper], paired.conf_int(), atol=0.5 * paired.se)
    split = split_in_two(d, 0.5)
    arguments = metrics.brier_score, split.time, split.event, truth(split), [0.5, 1]
    keywords = {"entry": split.entry, "cluster": split.subject}
    drawn = metrics.bootstrap(*arguments, **keywords, resamples=300, seed=0, n_jobs=1)
    assert_allclose(drawn.se, metrics.brier_score(*arguments[1:], **keywords).se, rtol=0.15)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: metrics.concordance(d.time, d.event, d.x.where(d.index != 3)), "position 3"),
        (lambda d: metrics.concordance(d.time, d.event, d.x[:-1]), "150 rows"),
        (lambda d: metrics.concordance(d.time, d.event, d.x.sort_values()), "different orders"),
        (lambda d: metrics.concordance(d.time, d.event, d.arm), "must be numbers"),
        (lambda d: metrics.concordance(d.time, d.site, d.x), "which cause"),
        (lambda d: metrics.concordance(d.time, d.event, truth(d)), "not curves"),
        (lambda d: metrics.concordance(d.time, d.event, d.x, weights=d.x), "not negative"),
        (lambda d: metrics.concordance([], [], []), "no rows"),
        (lambda d: metrics.brier_score(d.time, d.event, d.x, 1), "probabilities"),
        (lambda d: metrics.integrated_brier_score(d.time, d.event, truth(d), [2, 1]), "ascending"),
        (lambda d: SCORES["auc"](d, entry=d.time * 0, censoring=(d.time, d.event)), "entry times"),
        (lambda d: SCORES["auc"](d, entry=d.entry), "id=False"),
        (lambda d: SCORES["auc"](d, weights=d["count"]), "frequency.*sampling"),
        (lambda d: metrics.auc(d.time, d.event, d.x, pd.Timedelta(days=1)), "unit is not known"),
        (lambda d: SCORES["auc"](d) - SCORES["auc"](d[::-1]), "same rows"),
        (lambda d: hazreg.crosscheck(SCORES["integral"](d)), "no counterpart"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(HazregError, match=message):
        call(follow_up())


def test_inputs_that_do_not_belong_together_are_refused():
    data = hazreg.datasets.load("gbsg")
    fit, y = hazreg.coxph("Surv(time, event) ~ nodes", data), (data.time, data.event)
    table = fit.predict(data).survival([365, 1825])
    for score, values in ((metrics.brier_score, table), (metrics.auc, 1 - table)):
        with pytest.raises(HazregError, match="same times in the same order"):
            score(*y, values, [1825, 365])
    with pytest.raises(HazregError, match="Cannot subtract a Brier score"):
        metrics.concordance(*y, fit.risk()) - metrics.brier_score(*y, table[[365]], 365)


@pytest.mark.parametrize("terms", ["age + nodes", "I(nodes / 7) + I(age - 50)"])
def test_two_spellings_of_one_model_do_not_differ(terms):
    data = hazreg.datasets.load("gbsg")
    first, second = (
        metrics.integrated_brier_score(
            data.time, data.event, hazreg.coxph(formula, data).predict(), [100, 500, 1000]
        )
        for formula in ("Surv(time, event) ~ nodes + age", f"Surv(time, event) ~ {terms}")
    )
    assert (first - second).pvalue == 1

from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from simulated_follow_up import follow_up, split_in_two

import hazreg
from hazreg import HazregError, compare, correct_optimism, coxph, cross_validate, evaluate, hare

GBSG = hazreg.datasets.load("gbsg")
SMALL, LARGE = "Surv(time, event) ~ nodes", "Surv(time, event) ~ ns(age, 3) + nodes + pgr"
QUICK = {"seed": 1, "n_jobs": 1, "times": 1000}


def of_model(table, name):
    return table[table["model"] == name]


def noise(size, columns, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(size, columns))).add_prefix("x")
    return data.assign(time=rng.exponential(size=size), event=rng.random(size) < 0.8)


def test_folds_give_what_fitting_and_scoring_them_by_hand_gives():
    fits = {"cox": coxph(LARGE, GBSG), "hare": hare("Surv(time, event) ~ nodes + pgr", GBSG)}
    found = compare(fits, folds=4, repeats=2, **QUICK)
    by_hand = {}
    for name, fit in fits.items():
        tables = [
            evaluate(fit.refit(GBSG[fold != k]), GBSG[fold == k], times=1000).drop("rmse")
            for _, fold in found.folds.items()
            for k in range(4)
        ]
        by_hand[name] = np.array([table["estimate"] for table in tables])
        assert_allclose(of_model(found.scores, name)["estimate"], by_hand[name].mean(axis=0))
    assert_allclose(found.differences["estimate"], (by_hand["hare"] - by_hand["cox"]).mean(axis=0))
    within = np.mean([table["se"] ** 2 for table in tables], axis=0)
    variance = np.maximum(within, by_hand["hare"].var(axis=0, ddof=1)) * (1 / 4 + 1 / 3)
    assert_allclose(of_model(found.scores, "hare")["se"], np.sqrt(variance))
    assert not found.folds[0].equals(found.folds[1])


def test_folds_are_balanced_and_hold_whole_subjects():
    split = split_in_two(follow_up(203, seed=1).assign(entry=0.0), 0.25)
    formula = "Surv(entry, time, event) ~ x"
    fits = [coxph(formula, split), coxph(formula + " + arm", split, cluster="subject")]
    fold = compare(fits, folds=5, seed=0).folds[0]
    subjects = split.assign(fold=fold).groupby("subject")
    assert subjects["fold"].nunique().max() == 1
    counts = subjects[["fold", "event"]].max().groupby("fold")["event"].agg(["size", "sum"])
    assert (counts.max() - counts.min()).max() == 1
    with pytest.raises(HazregError, match="no subject identifier"):
        cross_validate(fits[0])
    named = cross_validate(fits[0], split, id="subject", folds=5, seed=0)
    assert_frame_equal(named, cross_validate(fits[0], id=split.subject, folds=5, seed=0))


def test_a_model_scores_the_same_alone_in_company_and_on_more_cores():
    forest = hazreg.rsf(SMALL + " + pgr", GBSG, ntree=10, seed=5)
    alone = cross_validate(forest, folds=3, **QUICK | {"n_jobs": 2})
    both = compare([coxph(SMALL, GBSG), forest], folds=3, **QUICK)
    assert_allclose(of_model(both.scores, "rsf")["estimate"], alone["estimate"])
    other = cross_validate(forest, folds=3, **QUICK | {"seed": 2})
    assert other["estimate"].iloc[0] != alone["estimate"].iloc[0]


def test_worker_processes_give_the_same_numbers():
    fit = coxph(LARGE, GBSG)

    def tables(n_jobs):
        keywords = {"seed": 1, "n_jobs": n_jobs}
        return [
            cross_validate(fit, folds=3, **keywords),
            correct_optimism(fit, resamples=4, **keywords),
            hazreg.calibrate(fit, None, 1000, resamples=4, **keywords).curve,
        ]

    with joblib.parallel_config(backend="loky"):
        remote = tables(2)
    for one, other in zip(tables(1), remote, strict=True):
        assert_frame_equal(one, other)


def test_selection_among_noise_earns_nothing():
    fit = hare("Surv(time, event) ~ .", noise(300, 25, 0), penalty=1, linear=True, additive=True)
    assert evaluate(fit)["estimate"]["concordance"] > 0.56
    row = cross_validate(fit, seed=0, n_jobs=1).loc["concordance"]
    assert row["lower"] < 0.5 < row["upper"]


def test_only_rows_complete_for_every_model_are_used():
    data = GBSG.assign(pgr=GBSG.pgr.mask(GBSG.index % 5 == 0))
    for keywords in (QUICK | {"folds": 3}, {"times": 1000}):
        fits = [coxph(formula, data[1::2]) for formula in (SMALL, SMALL + " + pgr")]
        found, expected = (compare(fits, rows, **keywords) for rows in (data, data.dropna()))
        assert_frame_equal(found.differences, expected.differences)
        assert found.scores.attrs["n_dropped"] == 138


def test_on_new_data_the_difference_is_the_paired_one():
    fits = {"small": coxph(SMALL, GBSG[::2]), "large": coxph(LARGE, GBSG[::2])}
    new = GBSG[1::2]
    found = compare(fits, new, reference="large", times=1000)
    small, large = (
        hazreg.metrics.concordance(new.time, new.event, fit.risk(new)) for fit in fits.values()
    )
    row, paired = found.differences.loc["concordance"], small - large
    assert_allclose(
        list(row[["estimate", "se", "pvalue"]]), [paired.estimate, paired.se, paired.pvalue]
    )
    numbers = ["estimate", "se", "lower", "upper"]
    alone = evaluate(fits["small"], new, times=1000).drop("rmse")
    assert_allclose(of_model(found.scores, "small")[numbers], alone[numbers])


def test_concordance_within_different_strata_is_not_compared():
    fits = [coxph(SMALL, GBSG), coxph(SMALL + " + strata(grade)", GBSG)]
    gaps = compare(fits, folds=3, **QUICK).differences["estimate"]
    assert np.isnan(gaps["concordance"])
    assert np.isfinite(gaps["brier"])


@pytest.mark.parametrize("term", ["factor(ph.ecog)", "ifelse(ph.ecog == 3, 'worst', 'other')"])
def test_a_level_that_one_patient_has_is_fitted_but_not_scored(term):
    lung = hazreg.datasets.load("lung")
    fit = coxph(f"Surv(time, status) ~ age + {term}", lung)
    alone, settings = lung.index[lung["ph.ecog"] == 3][0], QUICK | {"times": 365}
    for table in (cross_validate(fit, **settings), correct_optimism(fit, resamples=8, **settings)):
        assert table.attrs["n_failed"] == 0
        assert table["estimate"][["concordance", "brier"]].notna().all()
        assert f"row {alone} took part in the fitting" in " ".join(table.attrs["notes"])


def test_matched_sets_are_validated_by_their_concordance():
    data = follow_up(400, ties=False).assign(pair=np.arange(400) // 2)
    fit = coxph("Surv(time, event) ~ x + strata(pair)", data, cluster="pair")
    settings = QUICK | {"times": 1}
    for table in (cross_validate(fit, **settings), correct_optimism(fit, resamples=8, **settings)):
        assert table["estimate"]["concordance"] == pytest.approx(fit.concordance.estimate, abs=0.02)
        assert "no baseline" in table["note"]["brier"]


def test_what_cannot_be_compared_is_refused():
    fit = coxph(SMALL, GBSG)
    cases = {
        "two or more": lambda: compare([fit]),
        "fitted hazreg model": lambda: compare([fit, SMALL]),
        "different rows": lambda: compare([fit, coxph(SMALL, GBSG[:300])]),
        "different outcomes": lambda: compare([fit, coxph("Surv(time / 2, event) ~ age", GBSG)]),
        "different weights": lambda: compare([fit, coxph(SMALL, GBSG, weights="grade / 2")]),
        "No model is named": lambda: compare({"a": fit, "b": fit}, reference="c"),
        "involves no chance": lambda: compare([fit, fit], GBSG, seed=1),
        "fewer folds": lambda: cross_validate(fit, folds=686),
        "folds must": lambda: cross_validate(fit, folds=1),
        "by heart": lambda: correct_optimism(hazreg.rsf(SMALL, GBSG, ntree=2, seed=1)),
    }
    for message, call in cases.items():
        with pytest.raises(HazregError, match=message):
            call()


def test_optimism_is_what_the_bootstrap_by_hand_gives():
    fit = coxph(LARGE, GBSG)
    table = correct_optimism(fit, method="harrell", resamples=5, **QUICK)
    metrics, gaps = ["concordance", "auc", "brier"], []
    for sequence in np.random.SeedSequence(1).spawn(5):
        drawn = GBSG.take(np.random.default_rng(sequence).integers(686, size=686))
        refit = coxph(LARGE, drawn)
        seen, original = (evaluate(refit, rows, times=1000)["estimate"] for rows in (drawn, GBSG))
        gaps.append((seen - original)[metrics])
    apparent = evaluate(fit, times=1000)["estimate"][metrics]
    assert_allclose(table["estimate"][metrics], apparent - np.mean(gaps, axis=0))
    assert table[["se", "lower", "upper"]].isna().all(axis=None)


@pytest.mark.filterwarnings("ignore:.*in the training data")
def test_the_632_plus_rule_and_the_slope_by_hand():
    data = GBSG.assign(time=GBSG.time.clip(upper=1001), event=GBSG.event & (GBSG.time <= 1000))
    data = data[data.event | (data.time > 1000)]
    data = data[::4]
    fit = coxph(LARGE, data)
    table = correct_optimism(fit, resamples=5, **QUICK)
    metrics, out_of_bag, slopes = ["concordance", "brier"], [], []
    for sequence in np.random.SeedSequence(1).spawn(5):
        drawn = data.take(np.random.default_rng(sequence).integers(len(data), size=len(data)))
        refit = coxph(LARGE, drawn)
        out_of_bag.append(evaluate(refit, data.drop(drawn.index), times=1000)["estimate"][metrics])
        slopes.append(coxph("Surv(time, event) ~ z", data.assign(z=refit.risk(data))).params["z"])
    risk = 1 - fit.predict().survival([1000]).to_numpy()
    chance = np.array([0.5, np.mean((data.event.to_numpy() - risk) ** 2)])
    apparent, held = table["apparent"][metrics], np.mean(out_of_bag, axis=0)
    share = 0.632 / (1 - 0.368 * (apparent - held) / (apparent - chance))
    assert_allclose(table["estimate"][metrics], apparent + share * (held - apparent), rtol=1e-4)
    assert_allclose(table["estimate"]["slope"], np.mean(slopes), rtol=1e-6)


def test_the_slope_uses_all_follow_up():
    formula = "Surv(dtime, death) ~ age + meno + size + grade + nodes + pgr + er + hormon + chemo"
    fit = coxph(formula, hazreg.datasets.load("rotterdam"))
    slope = correct_optimism(fit, resamples=25, **QUICK).loc["slope"]
    assert slope["apparent"] == pytest.approx(1)
    assert slope["estimate"] == pytest.approx(0.98, abs=0.025)


def test_a_search_that_found_nothing_is_charged_little():
    fits = [hare("Surv(time, event) ~ .", noise(250, 6, seed)) for seed in range(3)]
    tables = [correct_optimism(fit, resamples=20, times=1, seed=0, n_jobs=1) for fit in fits]
    corrected = np.mean([table["estimate"]["concordance"] for table in tables])
    assert corrected == pytest.approx(0.5, abs=0.015)


def test_optimism_takes_back_what_noise_earned():
    fits = [coxph("Surv(time, event) ~ .", noise(200, 10, seed)) for seed in range(8)]
    tables = [correct_optimism(fit, resamples=15, times=1, seed=0, n_jobs=1) for fit in fits]
    means = sum(table[["apparent", "estimate"]] for table in tables) / len(tables)
    assert means["apparent"]["concordance"] > 0.55
    assert means["estimate"]["concordance"] == pytest.approx(0.5, abs=0.025)
    # In a resample the data's noise is signal, with as much noise again: a slope of one half.
    assert means["estimate"]["slope"] == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize(
    "validate", [partial(cross_validate, folds=3), partial(correct_optimism, resamples=3)]
)
@pytest.mark.parametrize("cluster", [None, "family"])
def test_repeating_scaling_and_splitting_rows_change_nothing(validate, cluster):
    def scores(rows, **units):
        fit = coxph("Surv(entry, time, event) ~ x + arm", rows, ties="breslow")
        units = {"id": False, "cluster": rows.get(cluster)} | units
        return validate(fit, **units, **QUICK | {"times": 1})

    data = follow_up(200).assign(entry=0.0).query("count > 0")
    split = split_in_two(data, 0.5)
    counted = scores(split, id=split.subject, weights=split["count"], weight_type="frequency")
    assert_frame_equal(counted, scores(data.loc[data.index.repeat(data["count"])]))
    scaled = scores(split, id=split.subject, weights=split.share * 100)
    assert_frame_equal(scaled, scores(data, weights=data.share))


def test_the_folds_list_each_subject_that_a_frequency_weight_counts():
    data, formula = follow_up(), "Surv(time, event) ~ x"
    counted, repeated = (
        compare([coxph(f, rows, **units) for f in (formula, formula + " + arm")], seed=1, repeats=2)
        for rows, units in (
            (data, {"weights": "count", "weight_type": "frequency"}),
            (data.loc[data.index.repeat(data["count"])], {}),
        )
    )
    for repeat in (0, 1):
        one, other = (sorted(found.folds[repeat].items()) for found in (counted, repeated))
        assert one == other


def test_estimated_weights_are_estimated_again_in_the_folds_of_a_comparison():
    data = hazreg.datasets.load("gbsg")
    weights = hazreg.propensity_weights("hormon ~ age + meno", data)
    fits = {
        terms: hazreg.coxph(f"Surv(time, event) ~ {terms}", data, weights=own)
        for terms, own in (("hormon", weights.to_numpy()), ("hormon + nodes", weights))
    }
    how = {"folds": 3, "times": 1000, "seed": 1, "n_jobs": 1}
    together = hazreg.compare(fits, **how).scores.query("model == 'hormon + nodes'")
    alone = hazreg.cross_validate(fits["hormon + nodes"], **how)
    for column in ("estimate", "se"):
        assert together.loc["brier", column] == pytest.approx(alone.loc["brier", column], rel=1e-9)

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
    with pytest.raises(HazregError, match="whose they are"):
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
        fits = [coxph(formula, data[:400]) for formula in (SMALL, SMALL + " + pgr")]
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
    with pytest.warns(hazreg.HazregWarning, match="training rows"):
        compare(fits, GBSG[::2])


def test_concordance_within_different_strata_is_not_compared():
    fits = [coxph(SMALL, GBSG), coxph(SMALL + " + strata(grade)", GBSG)]
    gaps = compare(fits, folds=3, **QUICK).differences["estimate"]
    assert np.isnan(gaps["concordance"])
    assert np.isfinite(gaps["brier"])


def test_a_fold_that_fails_is_counted():
    data = GBSG.assign(site=np.where(GBSG.index == 1, "alone", np.where(GBSG.meno, "a", "b")))
    fit = coxph(SMALL + " + site", data)
    with pytest.warns(hazreg.HazregWarning, match="1 of 10 resamples failed"):
        table = cross_validate(fit, **QUICK)
    assert table.attrs["n_failed"] == 1
    assert "1 of the folds failed" in repr(table).replace("\n", " ")


def test_what_cannot_be_compared_is_refused():
    fit = coxph(SMALL, GBSG)
    cases = {
        "two or more": lambda: compare([fit]),
        "fitted hazreg model": lambda: compare([fit, SMALL]),
        "different rows": lambda: compare([fit, coxph(SMALL, GBSG[:300])]),
        "different outcomes": lambda: compare([fit, coxph("Surv(time / 2, event) ~ age", GBSG)]),
        "different weights": lambda: compare([fit, coxph(SMALL, GBSG, weights="grade")]),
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
    table = correct_optimism(fit, resamples=5, **QUICK)
    metrics, gaps = ["concordance", "auc", "brier"], []
    for sequence in np.random.SeedSequence(1).spawn(5):
        drawn = GBSG.take(np.random.default_rng(sequence).integers(686, size=686))
        refit = coxph(LARGE, drawn)
        seen, original = (evaluate(refit, rows, times=1000)["estimate"] for rows in (drawn, GBSG))
        gaps.append((seen - original)[metrics])
    apparent = evaluate(fit, times=1000)["estimate"][metrics]
    assert_allclose(table["estimate"][metrics], apparent - np.mean(gaps, axis=0))
    assert_allclose(table["se"][metrics], np.std(gaps, axis=0, ddof=1))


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
    assert means["estimate"]["concordance"] == pytest.approx(0.5, abs=0.035)
    # In a resample the data's noise is signal, with as much noise again: a slope of one half.
    assert means["estimate"]["slope"] == pytest.approx(0.5, abs=0.15)


def test_counted_subjects_are_dealt_one_by_one():
    data = follow_up(1500).assign(time=lambda d: np.ceil(d.time.clip(upper=2)), x=lambda d: d.x > 0)
    cells = data.groupby(["time", "event", "x"], as_index=False).size()
    expanded = cells.loc[cells.index.repeat(cells["size"])]
    formula, settings = "Surv(time, event) ~ x", {"folds": 4, "seed": 1, "times": [1]}
    counted = cross_validate(coxph(formula, cells, weights="size"), **settings)
    assert_frame_equal(counted, cross_validate(coxph(formula, expanded), **settings))
    assert (counted.attrs["nobs"], counted.attrs["n_dropped"]) == (1500, 0)


def test_training_rows_that_are_passed_as_new_are_pointed_out():
    data = follow_up()
    fit = coxph("Surv(time, event) ~ x", data[:100])
    assert "flatter" in str(evaluate(fit, data[:100]))
    assert "flatter" not in str(evaluate(fit, data[100:]))


def test_weights_are_not_counts_if_any_model_says_so():
    data, formula = follow_up(), "Surv(time, event) ~ x"
    fits = [coxph(formula, data, weights="count", robust=robust) for robust in (False, True)]
    assert compare(fits, folds=3, seed=1).scores.attrs["nobs"] == (data["count"] > 0).sum()

"""Model x weight type x id or cluster x entry x subset x analysis.

Each case writes one study down in two ways, which must give the same estimates and intervals.
Resamples draw the same subjects from both, so with one seed even those agree to rounding error.
"""

import functools
import itertools

import numpy as np
import pandas as pd
import pytest
from every_model import EXTENSIONS, INDEPENDENT_ROWS, KINDS, fit_model, keywords_of
from numpy.testing import assert_allclose
from simulated_follow_up import follow_up, repeated, split

import hazreg
from hazreg import HazregError

TIMES = [0.3, 0.9]
NEW = pd.DataFrame({"arm": ["a", "b"], "x": [-0.5, 0.5]})
NETWORKS = ("dse", "deepsurv", "deephit", "deepsurv-experts")
IN_FULL = ("survfit", "coxph", "hare", "rsf", "survreg")
"""The other kinds share their code with one of these, or are slow to train."""
SAMPLED = ("scale", "split-sampling")
SEEDED = {"seed": 1, "n_jobs": 1}
RESAMPLED = {"resamples": 4, **SEEDED}

pytestmark = pytest.mark.filterwarnings("ignore::hazreg.HazregWarning")


@functools.cache
def study():
    data = follow_up(240, seed=5)
    data["count"] += 1
    return data.assign(subject=np.arange(len(data)), use=data.index % 7 > 0)


def two_ways(relation, data):
    """Two tables, each with the keywords that it needs."""
    counted = {"weights": "count", "weight_type": "frequency"}
    sampled = {"weights": "share", "weight_type": "sampling"}
    subjects = {"id": "subject"}
    return {
        "frequency": [(data, counted), (repeated(data), {})],
        "scale": [(data, sampled), (data.assign(share=data.share * 1000), sampled)],
        "split": [(data, subjects), (split(data), subjects)],
        "split-frequency": [(data, counted | subjects), (split(data), counted | subjects)],
        "split-sampling": [(data, sampled | subjects), (split(data), sampled | subjects)],
    }[relation]


def intervals(table):
    return table[["estimate", "lower", "upper"]]


def own_results(fit, _):
    curves = fit.predict(NEW)
    found = [curves.survival(TIMES), curves.rmst(1), fit.n_events, fit.unit_counts.n_subjects]
    found += [getattr(fit, name, 0) for name in ("params", "bse", "oob_concordance_se")]
    return [*found, curves.conf_int(TIMES) if curves.distributions.has_errors else 0]


ANALYSES = {
    "fit": own_results,
    "evaluate": lambda fit, data: [intervals(hazreg.evaluate(fit, data, times=TIMES))],
    "cross_validate": lambda fit, _: [
        intervals(hazreg.cross_validate(fit, folds=2, times=TIMES, **SEEDED))
    ],
    "calibrate": lambda fit, data: [intervals(hazreg.calibrate(fit, data, 0.9, **RESAMPLED).table)],
    "optimism": lambda fit, _: [hazreg.correct_optimism(fit, times=TIMES, **RESAMPLED)["estimate"]],
    "bands": lambda fit, _: [intervals(hazreg.confidence_bands(fit, NEW, TIMES, **RESAMPLED))],
    "standardize": lambda fit, _: [
        intervals(hazreg.standardize(fit, by="arm", times=TIMES, **RESAMPLED).survival)
    ],
    "hazard_ratio": lambda fit, _: [
        intervals(hazreg.hazard_ratio(fit, {"arm": "b"}, {"arm": "a"}, TIMES, **RESAMPLED))
    ],
}


def analyses_of(kind):
    """Those that the kind of model has, and that are quick enough for it."""
    if kind not in IN_FULL:
        return ["fit", "evaluate"]
    without = {"survfit": ("hazard_ratio", "optimism"), "rsf": ("hazard_ratio", "optimism")}
    return [name for name in ANALYSES if name not in without.get(kind, ())]


def cases():
    relations = ("frequency", "scale", "split", "split-frequency", "split-sampling")
    settings = list(itertools.product(("rows", "id", "cluster"), (False, True), (False, True)))
    for number, (kind, relation) in enumerate(itertools.product(KINDS, relations)):
        possible = [s for s in settings if s[0] != "rows" or not relation.startswith("split")]
        in_turn = [possible[5 * (number + k) % len(possible)] for k in range(3)]
        for setting in possible if kind in IN_FULL else in_turn[: 1 if kind in NETWORKS else 3]:
            yield pytest.param(
                kind, relation, *setting, id="-".join(map(str, (kind, relation, *setting)))
            )
    for number, (kind, relation) in enumerate(itertools.product(EXTENSIONS, relations)):
        possible = [s for s in settings if s[0] != "rows" or not relation.startswith("split")]
        if kind in INDEPENDENT_ROWS:
            possible = [s for s in possible if s[0] != "cluster" and relation not in SAMPLED]
        # As in R, a ridge scales its covariates by their variance over the rows.
        if possible and not (kind == "coxph-ridge" and relation.startswith("split")):
            case = kind, relation, *possible[5 * number % len(possible)]
            yield pytest.param(*case, id="-".join(map(str, case)))


@pytest.mark.parametrize(("kind", "relation", "grouping", "delayed", "subset"), [*cases()])
def test_one_study_written_in_two_ways(kind, relation, grouping, delayed, subset):
    data = study() if delayed else study().assign(entry=0.0)
    counting = delayed or relation.startswith("split")
    shared = {"subset": "use"} if subset else {}
    shared |= {"id": "subject" if grouping == "id" else False}
    shared |= {"cluster": "family"} if grouping == "cluster" else {}
    shared |= {"left": "Surv(entry, time, event)"} if counting else {}
    fits = [
        (fit_model(kind, table, **shared | keywords), table)
        for table, keywords in two_ways(relation, data)
    ]
    tolerance = 1e-4 if kind in NETWORKS else 1e-6  # Networks train in 32 bits.
    for name in analyses_of(kind):
        for first, second in zip(*(ANALYSES[name](*each) for each in fits), strict=True):
            assert_allclose(first, second, rtol=tolerance, atol=tolerance, err_msg=name)


@pytest.mark.parametrize("keywords", [{"weights": "share"}, {"cluster": "family"}], ids=str)
@pytest.mark.parametrize("kind", INDEPENDENT_ROWS)
def test_a_likelihood_without_a_sandwich_refuses_rows_that_need_one(kind, keywords):
    with pytest.raises(HazregError, match=r"sampling weights|robust standard errors"):
        fit_model(kind, study(), **keywords)


@pytest.mark.parametrize("kind", KINDS)
def test_whole_weights_of_unstated_type_are_refused(kind):
    with pytest.raises(HazregError, match=r'"frequency".*"sampling"'):
        fit_model(kind, study(), weights="count")


@pytest.mark.parametrize("kind", KINDS)
def test_the_type_of_the_weights_is_printed_and_saved(kind, tmp_path):
    fit_model(kind, study(), weights="count", weight_type="sampling").save(tmp_path / "fit")
    loaded = hazreg.load(tmp_path / "fit")
    assert "sampling" in str(loaded.summary())
    assert loaded.weight_type == loaded.refit(study()).weight_type == "sampling"


@pytest.mark.parametrize("kind", KINDS)
def test_what_depends_on_the_subjects_asks_for_them(kind):
    def fit():
        return fit_model(kind, split(study()), left="Surv(entry, time, event)")

    if "robust" in keywords_of(kind):  # Its model-based errors are the same whoever the rows are.
        fitted = fit()
        assert "independent" in str(fitted.summary())
        fit = functools.partial(hazreg.cross_validate, fitted)
    with pytest.raises(HazregError, match="id=False"):
        fit()

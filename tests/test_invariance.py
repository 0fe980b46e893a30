"""Ways of writing down the same study give every model the same answer.

With one seed that holds for the models that involve chance too, with these exceptions. A forest
draws other samples, so weights and split rows are exact only where it draws nothing. A network's
batches are made of rows, so splitting them acts like another seed. And, as in R, Efron's
correction counts rows, so weights are repeated rows only with Breslow's.
"""

import functools

import numpy as np
import pandas as pd
import pytest
from every_model import KINDS, RIGHT_SIDES, fit_model, keywords_of
from numpy.testing import assert_allclose
from simulated_follow_up import follow_up, split_in_two

import hazreg
from hazreg.results import RegressionResults

TIMES = np.array([0.1, 0.3, 0.7, 1.3, 2.9])
NEW = follow_up(40, seed=9, ties=False)
DELAYED = "Surv(entry, time, event)"
NETWORKS = ("dse", "deepsurv")
EXACT = {"coxph": {"ties": "breslow"}, "rsf": {"bootstrap": "none", "nsplit": 0, "mtry": 2}}

pytestmark = pytest.mark.filterwarnings("ignore:The curve of .* falls to 0")


@functools.cache
def study(ties):
    """With an effect that bends and fades, so that HARE has knots to find."""
    data = follow_up(400, seed=3, ties=ties)
    return data.assign(x=np.where(data.time < 0.4, data.x, np.abs(data.x) - 1).round(9))


@pytest.fixture(params=[True, False], ids=["tied", "untied"])
def data(request):
    return study(request.param)


def answers(fit, new=NEW, unit=1.0):
    curves = fit.predict(new)
    found = [curves.survival(TIMES * unit), curves.rmst(unit) / unit, curves.quantile(0.31) / unit]
    if isinstance(fit, RegressionResults):
        found.append(fit.risk(new) - fit.risk(new).mean())
    if hasattr(fit, "tvalues") and unit == 1:
        found.append(np.tile(np.sort(fit.tvalues[-2:]), (len(new), 1)))
    return np.column_stack(found)


def assert_same(kind, found, expected):
    tolerance = 1e-4 if kind in NETWORKS else 1e-6  # Networks train in 32 bits.
    assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("left", ["Surv(time, event)", DELAYED])
@pytest.mark.parametrize("kind", KINDS)
def test_row_order(kind, left, data):
    shuffled = data.sample(frac=1, random_state=0)
    assert_same(kind, *(answers(fit_model(kind, d, left=left)) for d in (shuffled, data)))


@pytest.mark.parametrize("names", [("t", "time"), ("a b", "Intercept"), ("C", "weights")])
@pytest.mark.parametrize("kind", KINDS)
def test_column_names(kind, names):
    data, renaming = study(True), {"time": "días", "arm": names[0], "x": names[1]}
    right = RIGHT_SIDES.get(kind, "arm + x").replace("arm", "`{}`").replace("x", "`{}`")
    renamed = data.rename(columns=renaming).iloc[:, ::-1]
    fit = fit_model(kind, renamed, right.format(*names), "Surv(`días`, event)")
    expected = answers(fit_model(kind, data))
    assert_same(kind, answers(fit, NEW.rename(columns=renaming)), expected)


@pytest.mark.parametrize("unit", [365.25, 1e-12, 1e12])
@pytest.mark.parametrize("kind", KINDS)
def test_units(kind, unit, data):
    def rescaled(table):
        return table.assign(time=table.time * unit, x=table.x / unit)

    expected = answers(fit_model(kind, data))[:, : len(TIMES) + 3]
    found = answers(fit_model(kind, rescaled(data)), rescaled(NEW), unit)
    assert_same(kind, found, expected)


@pytest.mark.parametrize("kind", KINDS)
def test_whole_weights_are_repeated_rows(kind, data):
    repeated = data.loc[data.index.repeat(data["count"])]
    exact = EXACT.get(kind, {})
    expected = answers(fit_model(kind, repeated, **exact))
    assert_same(kind, answers(fit_model(kind, data, weights="count", **exact)), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_the_unit_of_sampling_weights(kind):
    data = study(False)
    assert_same(
        kind, *(answers(fit_model(kind, data, weights=data.share * u)) for u in (1e3, 1e-3))
    )


@pytest.mark.parametrize("left", ["Surv(time, event)", DELAYED])
@pytest.mark.parametrize("kind", KINDS)
def test_times_that_differ_by_rounding_are_tied(kind, left):
    data = study(True)
    factor = np.random.default_rng(0).uniform(1, 2, len(data))
    rounded = data.assign(time=data.time * factor / factor, entry=data.entry / factor * factor)
    assert rounded.time.nunique() > data.time.nunique()
    assert_same(kind, *(answers(fit_model(kind, d, left=left)) for d in (rounded, data)))


@pytest.mark.parametrize("kind", KINDS)
def test_splitting_follow_up(kind, data):
    keywords = {"id": "subject"} if "id" in keywords_of(kind) else {}
    keywords |= EXACT[kind] if kind == "rsf" else {}

    def found(at, **seed):
        return answers(fit_model(kind, split_in_two(data, at), left=DELAYED, **keywords, **seed))

    if kind in NETWORKS:
        by_split, by_seed = (
            abs(f - found(0))[:, :5].mean() for f in (found(0.5), found(0, seed=2))
        )
        assert by_split < 2 * by_seed
    else:
        assert_same(kind, found(0.5), found(0))


def test_a_forest_does_not_score_a_subject_by_its_own_earlier_rows():
    data = split_in_two(study(False), 0.5)
    fit = fit_model("rsf", data, left=DELAYED)
    assert np.isnan(fit.oob_concordance)
    for ask in (fit.predict, fit.risk, fit.importance):
        with pytest.raises(hazreg.HazregError, match="id="):
            ask()
    assert fit.refit(data, id="subject").oob_concordance > 0.5
    assert fit_model("rsf", study(False), left=DELAYED).oob_concordance > 0.5


@pytest.mark.parametrize("right", ["ns(x, 3)", "scale(x) + I(x > median(x))", "poly(x, 2)"])
def test_refit_keeps_what_the_formula_learnt_from_dropped_rows(right):
    data = study(False).assign(site=lambda d: d.site.where(d.x < 0.5))
    fit = fit_model("coxph", data, f"{right} + site", subset="x>-1")
    pd.testing.assert_series_equal(fit.refit().refit().params, fit.params)
    assert not np.allclose(fit.refit(data[data.x > -1].dropna()).params, fit.params)


def rewritings(data):
    """The same study, and the keywords that it needs, in each form."""
    weighted = {"weights": "count"}
    return {
        "shuffled": (data.sample(frac=1, random_state=0), weighted),
        "repeated": (data.loc[data.index.repeat(data["count"])], {}),
        "split": (split_in_two(data, 0.5), weighted),
        "rescaled": (data.assign(time=data.time * 1e-12, entry=data.entry * 1e-12), weighted),
    }


@pytest.mark.parametrize("form", ["shuffled", "repeated", "split", "rescaled"])
@pytest.mark.parametrize("rho", [0, 1])
def test_log_rank(form, rho, data):
    formula = f"{DELAYED} ~ arm + strata(site)"
    table, keywords = rewritings(data)[form]
    expected = hazreg.survdiff(formula, data, weights="count", rho=rho).statistic
    assert_allclose(hazreg.survdiff(formula, table, rho=rho, **keywords).statistic, expected)


@pytest.mark.parametrize("form", ["shuffled", "repeated", "split"])
@pytest.mark.parametrize("kind", ["survfit", "coxph", "hare"])
def test_scores(kind, form, data):
    fit = fit_model(kind, follow_up(), left=DELAYED)
    table, keywords = rewritings(data)[form]
    expected = hazreg.evaluate(fit, data, weights="count")
    found = hazreg.evaluate(fit, table, **keywords)
    per_row = ["log_likelihood"] * (form == "split")
    pd.testing.assert_frame_equal(
        *(t.drop(per_row)[["time", "estimate"]] for t in (found, expected))
    )

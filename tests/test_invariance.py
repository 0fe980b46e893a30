"""Ways of writing down the same study give every model the same answer.

With one seed that holds for the models that involve chance too. test_weights_matrix.py does the
same for weights, and for follow-up that is split.
"""

import functools

import numpy as np
import pandas as pd
import pytest
from every_model import EXTENSIONS, KINDS, fit_model, right_side
from numpy.testing import assert_allclose
from simulated_follow_up import follow_up, split_in_two

import hazreg
from hazreg.results import RegressionResults

TIMES = np.array([0.1, 0.3, 0.7, 1.3, 2.9])
NEW = follow_up(40, seed=9, ties=False)
DELAYED = "Surv(entry, time, event)"
NETWORKS = ("dse", "deepsurv", "deephit", "deepsurv-experts")
COUNTED = {"weights": "count", "weight_type": "frequency"}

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
@pytest.mark.parametrize("kind", [*KINDS, *EXTENSIONS])
def test_row_order(kind, left, data):
    shuffled = data.sample(frac=1, random_state=0)
    assert_same(kind, *(answers(fit_model(kind, d, left=left, id=False)) for d in (shuffled, data)))


@pytest.mark.parametrize("names", [("t", "time"), ("a b", "Intercept"), ("C", "weights")])
@pytest.mark.parametrize("kind", [*KINDS, *EXTENSIONS])
def test_column_names(kind, names):
    data, renaming = study(True), {"time": "días", "arm": names[0], "x": names[1]}
    right = right_side(kind).replace("arm", "`{0}`").replace("x", "`{1}`")
    renamed = data.rename(columns=renaming).iloc[:, ::-1]
    fit = fit_model(kind, renamed, right.format(*names), "Surv(`días`, event)")
    expected = answers(fit_model(kind, data))
    assert_same(kind, answers(fit, NEW.rename(columns=renaming)), expected)


@pytest.mark.parametrize("unit", [365.25, 1e-12, 1e12])
@pytest.mark.parametrize("kind", [*KINDS, *EXTENSIONS])
def test_units(kind, unit, data):
    def rescaled(table):
        return table.assign(time=table.time * unit, x=table.x / unit)

    expected = answers(fit_model(kind, data))[:, : len(TIMES) + 3]
    found = answers(fit_model(kind, rescaled(data)), rescaled(NEW), unit)
    assert_same(kind, found, expected)


@pytest.mark.parametrize("left", ["Surv(time, event)", DELAYED])
@pytest.mark.parametrize("kind", [*KINDS, *EXTENSIONS])
def test_times_that_differ_by_rounding_are_tied(kind, left):
    data = study(True)
    factor = np.random.default_rng(0).uniform(1, 2, len(data))
    rounded = data.assign(time=data.time * factor / factor, entry=data.entry / factor * factor)
    assert rounded.time.nunique() > data.time.nunique()
    assert_same(kind, *(answers(fit_model(kind, d, left=left, id=False)) for d in (rounded, data)))


@pytest.mark.parametrize("right", ["ns(x, 3)", "scale(x) + I(x > median(x))", "poly(x, 2)"])
def test_refit_keeps_what_the_formula_learnt_from_dropped_rows(right):
    data = study(False).assign(site=lambda d: d.site.where(d.x < 0.5))
    fit = fit_model("coxph", data, f"{right} + site", subset="x>-1")
    pd.testing.assert_series_equal(fit.refit().refit().params, fit.params)
    assert not np.allclose(fit.refit(data[data.x > -1].dropna()).params, fit.params)


def rewritings(data):
    """The same study, and the keywords that it needs, in each form."""
    weighted = COUNTED | {"id": False}
    return {
        "shuffled": (data.sample(frac=1, random_state=0), weighted),
        "repeated": (data.loc[data.index.repeat(data["count"])], {"id": False}),
        "split": (split_in_two(data, 0.5), COUNTED | {"id": "subject"}),
        "rescaled": (data.assign(time=data.time * 1e-12, entry=data.entry * 1e-12), weighted),
    }


@pytest.mark.parametrize("form", ["shuffled", "repeated", "split", "rescaled"])
@pytest.mark.parametrize("rho", [0, 1])
def test_log_rank(form, rho, data):
    formula = f"{DELAYED} ~ arm + strata(site)"
    table, keywords = rewritings(data)[form]
    expected = hazreg.survdiff(formula, data, **COUNTED, rho=rho).statistic
    assert_allclose(hazreg.survdiff(formula, table, rho=rho, **keywords).statistic, expected)


@pytest.mark.parametrize("form", ["shuffled", "repeated", "split"])
@pytest.mark.parametrize("kind", ["survfit", "coxph", "hare"])
def test_scores(kind, form, data):
    fit = fit_model(kind, follow_up(), left=DELAYED, id=False)
    table, keywords = rewritings(data)[form]
    expected = hazreg.evaluate(fit, data, **COUNTED)
    found = hazreg.evaluate(fit, table, **keywords)
    pd.testing.assert_frame_equal(found, expected)

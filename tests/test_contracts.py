"""What every model promises. A new model is found, and held to it, once `hazreg` exports it."""

import csv
import functools
import inspect
import io
import pickle

import numpy as np
import pandas as pd
import pytest
from every_model import EXTENSIONS, MODELS, STATE_MODELS, fit_model
from numpy.testing import assert_allclose, assert_array_equal
from simulated_follow_up import follow_up

import hazreg
from hazreg.results import RegressionResults, Results

TIMES = [1.0, 0.0, 0.25, 2.5, 1e6, 0.25]
DATA = follow_up(240, ties=False)[["time", "event", "x", "arm"]]
NEW = DATA[["x", "arm"]][:6]

pytestmark = pytest.mark.filterwarnings("ignore:The time .* is far beyond")


@functools.cache
def fitted(name):
    data = DATA.set_axis(pd.Index(np.arange(len(DATA)) // 2, name="patient"))
    data.iloc[3, data.columns.get_loc("x")] = np.nan
    given = data.copy()
    return fit_model(name, given), given, data


@pytest.fixture(params=[*MODELS, *EXTENSIONS])
def kind(request):
    return request.param


@pytest.fixture
def fit(kind):
    return fitted(kind)[0]


def predictions(fit, data):
    curves = fit.predict(data)
    found = [curves.survival(TIMES), curves.cumhaz(TIMES), curves.rmst([0.5, 2]), curves.mean()]
    found += [curves.quantile(0.05), curves.at(np.full(len(curves), 0.5))]
    return [*found, fit.risk(data)] if isinstance(fit, RegressionResults) else found


def table(fit, data):
    return np.column_stack(predictions(fit, data))


def test_every_model_is_found():
    assert {"survfit", "coxph", "hare", "rsf", "dse", "deepsurv"} <= set(MODELS)
    kinds, named = [Results], set()
    while kinds:
        kinds += (kind := kinds.pop()).__subclasses__()
        named.add(getattr(kind, "model_name", None))
    assert named & set(hazreg.__all__) == {*MODELS, *STATE_MODELS}


@pytest.mark.parametrize("name", MODELS)
def test_shared_keywords(name):
    formula, data, *rest = inspect.signature(getattr(hazreg, name)).parameters.values()
    assert (formula.name, data.name) == ("formula", "data")
    assert {each.kind for each in rest} == {inspect.Parameter.KEYWORD_ONLY}
    assert {"weights", "subset", "missing", "functions"} <= {each.name for each in rest}
    with pytest.raises(hazreg.HazregError, match="missing"):
        fit_model(name, fitted(name)[2], missing="raise")
    with pytest.raises(hazreg.HazregError):
        fit_model(name, DATA.assign(x=np.nan))


def test_counts_and_training_rows(kind, fit):
    data = fitted(kind)[2]
    assert (fit.nobs, fit.n_dropped, fit.n_events) == (239, 1, data.dropna().event.sum())
    # Not the values, since a forest predicts its training rows out of bag.
    pd.testing.assert_frame_equal(*(fit.predict(d).survival(1).isna() for d in (None, data)))


def test_the_callers_data_is_unchanged(kind, fit):
    _, given, original = fitted(kind)
    predictions(fit, given)
    pd.testing.assert_frame_equal(given, original)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(list("fedcba"), name="patient"),
        pd.Index([7, 7, 1, 1, 7, 0]),
        pd.MultiIndex.from_product([["b", "a"], [3, 1, 2]], names=["site", "visit"]),
    ],
    ids=["named", "duplicated", "multi-level"],
)
def test_the_index_is_kept(fit, index):
    for found, plain in zip(
        predictions(fit, NEW.set_axis(index)), predictions(fit, NEW), strict=True
    ):
        pd.testing.assert_index_equal(found.index, index)
        assert_array_equal(found, plain)


@pytest.mark.parametrize("column", ["x", "arm"])
def test_an_incomplete_row_is_nan(fit, column):
    found = table(fit, NEW.assign(**{column: NEW[column].where(NEW.index != 2)}))
    assert np.isnan(found[2]).all()
    assert_allclose(np.delete(found, 2, 0), np.delete(table(fit, NEW), 2, 0), rtol=1e-9)


def test_a_row_does_not_depend_on_the_others(fit):
    together = table(fit, NEW)
    assert_allclose(table(fit, NEW[4:5]), together[4:5], rtol=1e-9)
    assert_allclose(table(fit, NEW[::-1]), together[::-1], rtol=1e-9)
    assert_allclose(fit.predict(NEW)[[4, 1]].survival(TIMES), together[[4, 1], : len(TIMES)])


@pytest.mark.parametrize("rows", [0, 2])
def test_no_complete_rows(fit, rows):
    found = table(fit, NEW[:rows].assign(x=np.nan))
    assert len(found) == rows
    assert np.isnan(found).all()


def test_curves_are_monotone(fit):
    curves, grid = fit.predict(NEW), np.append(np.linspace(0, 8, 300), [1e3, 1e9])
    survival, cumhaz = curves.survival(grid).to_numpy(), curves.cumhaz(grid).to_numpy()
    assert_allclose(survival[:, 0], 1)
    assert (np.diff(survival) <= 1e-14).all()
    assert (survival >= 0).all()
    assert (cumhaz[:, 1:] >= cumhaz[:, :-1] * (1 - 1e-14)).all()
    own = grid[[5, 90, 0, 17, 200, 33]]
    assert_allclose(curves.at(own), np.diag(curves.survival(own)))


@pytest.mark.parametrize("p", [0.0731, 0.4137, 0.8713])
def test_quantile_inverts_survival(fit, p):
    curves = fit.predict(NEW)
    time = curves.quantile(p).to_numpy()
    reached = ~np.isnan(time)
    assert (curves.at(time * (1 + 1e-9))[reached] <= 1 - p + 1e-7).all()
    assert (curves.at(time * (1 - 1e-9))[reached] >= 1 - p - 1e-7).all()
    assert (curves.survival(1e9)[~reached] > 1 - p).all(axis=None)


def test_rmst_is_the_integral_of_survival(fit):
    curves, tau = fit.predict(NEW), 1.7
    jumps = curves.distributions.jump_times
    cuts = np.linspace(0, tau**0.5, 20_000) ** 2 if jumps is None else jumps[jumps < tau]
    edges = np.unique([0, *cuts, tau])
    area = curves.survival((edges[1:] + edges[:-1]) / 2).to_numpy() @ np.diff(edges)
    assert_allclose(curves.rmst(tau), area, rtol=1e-6)


def test_hazard_is_the_slope_of_cumhaz_or_is_refused(fit):
    curves, at = fit.predict(NEW), np.array([0.3137, 1.2171])
    if curves.distributions.jump_times is not None:
        with pytest.raises(hazreg.HazregError, match="steps"):
            curves.hazard(at)
        return
    slope = (curves.cumhaz(at + 1e-6).to_numpy() - curves.cumhaz(at - 1e-6).to_numpy()) / 2e-6
    assert_allclose(curves.hazard(at), slope, rtol=1e-5)
    assert_allclose(curves.density(at), slope * curves.survival(at), rtol=1e-5)


def test_pickling(fit):
    assert_array_equal(table(pickle.loads(pickle.dumps(fit)), NEW), table(fit, NEW))
    curves = fit.predict(NEW)
    assert_array_equal(pickle.loads(pickle.dumps(curves)).survival(TIMES), curves.survival(TIMES))


def test_refit_repeats_the_fit(fit):
    assert_allclose(table(fit.refit(), NEW), table(fit, NEW), rtol=1e-9)


def test_summary_formats(fit):
    summary = fit.summary()
    assert fit.formula in summary.as_text()
    assert "<table" in summary.as_html()
    assert r"\begin{tabular}" in summary.as_latex()
    assert ["Formula:", fit.formula] in list(csv.reader(io.StringIO(summary.as_csv())))
    assert fit.model_name in repr(fit)


def test_evaluate(fit):
    scores = hazreg.evaluate(fit, follow_up(seed=1, ties=False))
    smooth = fit.predict(NEW).distributions.jump_times is None
    known = scores if smooth else scores.drop("log_likelihood")
    assert ((known.lower <= known.estimate) & (known.estimate <= known.upper)).all()


@pytest.mark.parametrize("name", MODELS)
def test_a_keyword_of_rs_gets_our_spelling(name):
    for call in (functools.partial(fit_model, name, DATA), fitted(name)[0].refit):
        with pytest.raises(hazreg.HazregError, match="spelt missing"):
            call(**{"na.action": "na.omit"})
        with pytest.raises(hazreg.HazregError, match="converges tightly"):
            call(control={})
        with pytest.raises(hazreg.HazregError, match="Did you mean 'subset'"):
            call(subsett="x > 0")
    assert pickle.loads(pickle.dumps(getattr(hazreg, name))) is getattr(hazreg, name)

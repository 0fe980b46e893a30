"""Degenerate data give every model a finite, sensible fit or a clear error."""

import contextlib
import itertools
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from every_model import EXTENSIONS, KINDS, RIGHT_SIDES, fit_model, keywords_of
from simulated_follow_up import follow_up

import hazreg
from hazreg.core.errors import HazregWarning
from hazreg.results import RegressionResults

DATA = follow_up(150, ties=False)[["time", "event", "x", "arm"]]
ROW = np.arange(len(DATA))
FIRST, LAST = DATA.time == DATA.time.min(), DATA.time == DATA.time.max()
WIDE = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 40))).add_prefix("v")

CASES = {
    "one event": DATA.assign(event=ROW == 5),
    "one event, first": DATA.assign(event=FIRST),
    "one event, last": DATA.assign(event=LAST),
    "one row": DATA[:1].assign(event=1),
    "two rows": DATA.groupby("arm", observed=True).head(1)[:2].assign(event=1),
    "no censoring": DATA.assign(event=1),
    "all times equal": DATA.assign(time=2.0),
    "all times equal, no censoring": DATA.assign(time=2.0, event=1),
    "two distinct times": DATA.assign(time=1.0 + (DATA.time > DATA.time.median())),
    "some times zero": DATA.assign(time=DATA.time.where(ROW % 7 > 0, 0.0)),
    "every event at zero": DATA.assign(time=DATA.time.where(DATA.event == 0, 0.0)),
    "all times zero": DATA.assign(time=0.0),
    "more columns than rows": DATA[:20].join(WIDE),
    "x orders the times": DATA.assign(x=-DATA.time.rank() + 75),
    "x is the status": DATA.assign(x=DATA.event * 1.0),
    "an arm without events": DATA.assign(event=(DATA.event == 1) & (DATA.arm != DATA.arm[0])),
    "constant column": DATA.assign(x=3.0),
    "column of zeros": DATA.assign(x=0.0),
    "duplicate column": DATA.assign(x=1.0 * (DATA.arm == DATA.arm[0])),
    "x near 1e-12": DATA.assign(x=DATA.x * 1e-12),
    "x near 1e12": DATA.assign(x=DATA.x * 1e12),
    "x varies around 1e12": DATA.assign(x=DATA.x + 1e12),
    "times near 1e-12": DATA.assign(time=DATA.time * 1e-12),
    "times near 1e12": DATA.assign(time=DATA.time * 1e12),
    "outlier in x": DATA.assign(x=DATA.x.where(ROW != 5, 1e12)),
    "outlier in x, first to fail": DATA.assign(x=DATA.x.where(~FIRST, 1e12), event=1),
    "outlier in time, censored": DATA.assign(time=DATA.time.where(~LAST, 1e12), event=~LAST),
    "outlier in time, an event": DATA.assign(time=DATA.time.where(~LAST, 1e12), event=1),
}
REFUSALS = {
    "outlier in x": "'x' .* extreme value 1e\\+12",
    "outlier in x, first to fail": "'x' .* extreme value 1e\\+12",
    "one event": "event",
    "one event, first": "event",
    "one event, last": "event|at risk",
    "one row": "level|group|row|varies|two different times",
    "two distinct times": "use a smaller k",
    "more columns than rows": "likelihood has no maximum",
    "two rows": "event",
    "all times equal": "time",
    "all times equal, no censoring": "time|at risk",
    "some times zero": "This distribution has no events at time 0",
    "every event at zero": "Every event is at time 0|no events at time 0",
    "all times zero": "Every time is 0|no events at time 0",
}
"""The cases that a model may refuse, with what it must then say. It must fit the others."""
_NO_CURVE = "one event|row|status|column|outlier in x"
REFUSED_WITH = {
    "coxph-pspline": (_NO_CURVE, "too few different values|x must vary"),
    "survreg-pspline": (_NO_CURVE, "too few different values|x must vary"),
    "coxph-tt": ("zero|x orders", r"write log\(t \+ 1\)|span more than floating point"),
}
"""The further cases that an extension may refuse, and what it must then say."""


def check_predictions(fit, data):
    curves = fit.predict(data)
    times = np.unique(np.append(np.quantile(data.time, [0, 0.1, 0.5, 0.9, 1]), 0))
    survival = curves.survival(times).to_numpy()
    assert ((survival >= 0) & (survival <= 1)).all()
    assert (np.diff(survival) <= 1e-12).all()
    assert (curves.cumhaz(times) >= 0).all(axis=None)
    area = curves.rmst(times).to_numpy()
    assert ((area >= times * survival * (1 - 1e-6)) & (area <= times * (1 + 1e-6))).all()
    assert (curves.mean() >= curves.rmst(fit.max_time) * (1 - 1e-6)).all()
    assert (curves.sample(1) >= 0).all()
    assert (curves.at(data.time) >= 0).all()
    median = curves.median().to_numpy()
    assert (median[survival[:, -1] < 0.5] <= times[-1]).all()
    if curves.distributions.jump_times is None:
        assert (curves.hazard(times) >= 0).all(axis=None)
        assert (curves.density(times) >= 0).all(axis=None)
    if isinstance(fit, RegressionResults):
        assert np.isfinite(fit.risk(data)).all()


def check_scores(fit, data):
    scores = hazreg.evaluate(fit, data)
    assert (np.isfinite(scores.estimate) | (scores.note != "")).all()
    shares = scores.estimate[scores.index.str.contains("concordance|auc|brier")].dropna()
    assert shares.between(0, 1 + 1e-12).all()


@pytest.mark.parametrize(
    ("kind", "case"),
    [
        *itertools.product(KINDS, CASES),
        *itertools.product(EXTENSIONS, (case for case in CASES if "more columns" not in case)),
    ],
)
def test_a_sensible_fit_or_a_clear_error(kind, case):
    data = CASES[case]
    right = "." if data.shape[1] > DATA.shape[1] and kind not in RIGHT_SIDES else None
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("ignore", HazregWarning)
        try:
            fit = fit_model(kind, data, right)
        except hazreg.HazregError as error:
            if case in REFUSALS and re.search(REFUSALS[case], str(error)):
                return
            cases, message = REFUSED_WITH.get(kind, ("^$", ""))
            if re.search(cases, case) and re.search(message, str(error)):
                return
            raise
        assert fit.formula[:30] in fit.summary().as_text()
        check_predictions(fit, data)
        check_scores(fit, data)


NEW = follow_up(40, seed=1, ties=False)
NEW_CASES = {
    "one row": NEW[:1].assign(event=True),
    "longer follow-up": NEW.assign(time=NEW.time * 100),
    "times of zero": NEW.assign(time=NEW.time * (NEW.index % 2)),
    "x far outside": NEW.assign(x=NEW.x * 1e3),
    "x near 1e12": NEW.assign(x=NEW.x * 1e12),
}


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:.*training data")
@pytest.mark.parametrize("kind", [*KINDS, *EXTENSIONS])
def test_degenerate_new_data(kind):
    fit = fit_model(kind, DATA)
    for data in NEW_CASES.values():
        check_predictions(fit, data)
        check_scores(fit, data)
    early = hazreg.evaluate(fit, NEW_CASES["longer follow-up"], times=fit.max_time)
    assert np.isfinite(early.estimate[["auc", "brier"]]).all()


@pytest.mark.filterwarnings("ignore::hazreg.HazregWarning", "error::RuntimeWarning")
@pytest.mark.parametrize("shift", [2000, 100 * (ROW % 2)], ids=["late entry", "nobody at risk"])
@pytest.mark.parametrize("kind", [*KINDS, *EXTENSIONS])
def test_stretches_without_follow_up(kind, shift):
    data = DATA.assign(entry=shift, time=DATA.time + shift)
    fit = fit_model(kind, data, left="Surv(entry, time, event)", id=False)
    if kind == "survreg-frailty" and np.min(shift) > 0:
        # Times vary by a thousandth, so a variance of 0.5 fits best with an infinite scale.
        assert "Log(scale)" in fit.infinite
    check_predictions(fit, data)
    check_scores(fit, data)


@pytest.mark.parametrize("kind", KINDS)
def test_a_median_that_is_not_reached_is_neither_zero_nor_infinite(kind):
    data = DATA.assign(event=ROW % 15 == 0, time=DATA.time.where(ROW % 15 == 0, 9.0))
    curves = fit_model(kind, data).predict(data)
    median, unreached = curves.median(), curves.survival(9.0)[9.0] > 0.5
    assert unreached.any()
    assert (median.isna() | median.between(9, np.inf, "neither"))[unreached].all()


@pytest.mark.parametrize("kind", KINDS)
def test_options_are_honoured_or_refused(kind):
    for keyword in {"seed", "n_jobs", "progress", "weights", "subset"} & set(keywords_of(kind)):
        with pytest.raises(hazreg.HazregError, match=keyword):
            fit_model(kind, DATA, **{keyword: "nonsense"})
    plain = fit_model(kind, DATA, "arm").predict(DATA).survival(1)
    with contextlib.suppress(hazreg.HazregError):
        assert not plain.equals(fit_model(kind, DATA, "arm + offset(x)").predict(DATA).survival(1))


@pytest.mark.parametrize("rho", [0, 1])
@pytest.mark.parametrize("case", CASES)
def test_log_rank(case, rho):
    try:
        test = hazreg.survdiff("Surv(time, event) ~ arm", CASES[case], rho=rho)
    except hazreg.HazregError as error:
        if case in REFUSALS and re.search(REFUSALS[case], str(error)):
            return
        raise
    assert 0 <= test.pvalue <= 1
    assert "nan" not in test.summary().as_text()

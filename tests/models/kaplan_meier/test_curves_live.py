"""Curves and tests beside R's, over data sets, ties, weights, groups and entry times."""

from dataclasses import replace

import pytest
from cox_data import WEIGHTS
from numpy.testing import assert_allclose
from simulated_follow_up import follow_up

import hazreg
from hazreg.rbridge.session import run_r

pytestmark = pytest.mark.live_r
OUTCOMES = ["Surv(time, event)", "Surv(entry, time, event)"]


def assert_agrees(fit):
    report = hazreg.crosscheck(fit)
    assert report.ok, report


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("outcome", OUTCOMES)
@pytest.mark.parametrize("weights", [None, "count", "share"])
@pytest.mark.parametrize(
    ("groups", "keywords"),
    [
        ("1", {}),
        ("arm", {"conf_type": "log-log"}),
        ("arm + strata(site)", {"conf_type": "plain"}),
        ("arm", {"cluster": "family"}),
        ("1", {"robust": True, "conf_type": "log-log"}),
    ],
)
def test_survfit(ties, outcome, weights, groups, keywords):
    data = follow_up(300, ties=ties)
    assert_agrees(
        hazreg.survfit(f"{outcome} ~ {groups}", data, id=False, **WEIGHTS[weights], **keywords)
    )


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("weights", [None, "count"])
@pytest.mark.parametrize("groups", ["I(x > 0)", "arm + strata(site)", "arm + site"])
@pytest.mark.parametrize(("outcome", "rho"), [(0, 0), (0, 1), (0, -0.5), (1, 0)])
def test_survdiff(ties, weights, groups, outcome, rho):
    formula = f"{OUTCOMES[outcome]} ~ {groups}"
    assert_agrees(hazreg.survdiff(formula, follow_up(ties=ties), **WEIGHTS[weights], rho=rho))


@pytest.mark.parametrize("outcome", OUTCOMES)
@pytest.mark.parametrize("weights", [None, "count", "share"])
@pytest.mark.parametrize("keywords", [{"cluster": "family"}, {"id": False, "robust": True}])
def test_robust_survdiff(outcome, weights, keywords):
    formula = f"{outcome} ~ arm + strata(site)"
    assert_agrees(hazreg.survdiff(formula, follow_up(), **WEIGHTS[weights], **keywords))


@pytest.mark.filterwarnings("ignore:The curve of .sex=m. falls to 0")
@pytest.mark.parametrize("function", ["survfit", "survdiff"])
@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("lung", "Surv(time, status) ~ sex + ph.ecog"),
        ("veteran", "Surv(time, status) ~ celltype + strata(trt)"),
        ("pbc", "Surv(age, age + time/365.25, status == 2) ~ sex"),
        ("heart", "Surv(start, stop, event) ~ transplant"),
        ("gbsg", "Surv(time, event) ~ grade"),
    ],
)
def test_bundled_data(function, name, formula):
    assert_agrees(getattr(hazreg, function)(formula, hazreg.datasets.load(name)))


def test_a_wrong_number_is_caught():
    test = hazreg.survdiff("Surv(time, event) ~ arm", follow_up())
    assert not hazreg.crosscheck(replace(test, statistic=test.statistic * (1 + 1e-6))).ok
    fit = hazreg.survfit("Surv(time, event) ~ arm", follow_up())
    steps = fit.estimates.steps
    wrong = replace(fit.estimates, steps=replace(steps, survival=steps.survival * (1 - 1e-6)))
    assert not hazreg.crosscheck(replace(fit, estimates=wrong)).ok


@pytest.mark.parametrize("weights", ["count", "share"])
def test_errors_with_entry_times_are_by_default_those_of_r(weights):
    data = follow_up().query("count > 0")
    source = "function(a, b, d, w) summary(survfit(Surv(a, b, d) ~ 1, weights = w), 1)$std.err"
    columns = (data[name].to_numpy(float) for name in ("entry", "time", "event", weights))
    expected = run_r(source, ["survival"], **dict(zip("abdw", columns, strict=True)))
    fit = hazreg.survfit(f"{OUTCOMES[1]} ~ 1", data, id=False, **WEIGHTS[weights])
    assert_allclose(fit.table([1]).se, expected)

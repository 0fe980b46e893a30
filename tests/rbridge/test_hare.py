from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hare_cases import GBSG, VETERAN, mixed_data, plus
from numpy.testing import assert_allclose

from hazreg import HazregError, crosscheck, datasets, from_polspline, hare, to_polspline
from hazreg.models.hare.model import LogHazard
from hazreg.rbridge.session import run_r

pytestmark = pytest.mark.live_r


@pytest.fixture(scope="module")
def gbsg():
    return datasets.load("gbsg")


@pytest.mark.parametrize(
    "options", [{}, {"prophaz": True, "linear": "pgr", "penalty": 4}, {"include": ("time", "pgr")}]
)
def test_the_searches_agree_under_the_same_options(gbsg, options):
    report = crosscheck(hare(GBSG, gbsg, preset="paper", **options))
    assert report.ok
    assert "Both searches chose the same terms." in report.notes
    assert report.table.section.nunique() == 4


def test_a_wrong_fit_fails(gbsg):
    fit = hare(GBSG, gbsg, degree=3)
    assert crosscheck(fit).ok
    report = crosscheck(fit.with_coefficients(fit.coefficients * 1.001))
    assert not report.ok
    assert "DIFFERS" in str(report)


def test_wrong_predictions_fail(gbsg, monkeypatch):
    fit = hare(GBSG, gbsg)
    honest = LogHazard.distributions

    def slightly_off(self, rows):
        found = honest(self, rows)
        return replace(found, loadings=found.loadings * (1 + 1e-7))

    monkeypatch.setattr(LogHazard, "distributions", slightly_off)
    assert not crosscheck(fit, search=False).ok


def test_a_default_fit_is_checked_beside_the_papers_search(gbsg):
    report = crosscheck(hare("Surv(time, event) ~ er + size + age", gbsg))
    assert report.ok
    assert "none of hazreg's safeguards" in report.notes[-1]
    assert "R's Poisson regression on our terms" in set(report.table.section)


def test_polsplines_dependence_on_origin_is_given_as_the_reason(gbsg):
    report = crosscheck(hare(GBSG, gbsg.assign(nodes=gbsg.nodes + 1e6), preset="paper"))
    assert report.ok
    assert "units, origin" in report.notes[-1]


def test_polsplines_wrong_knot_is_given_as_the_reason():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.integers(0, 33, 800) / 8, "b": rng.integers(-16, 17, 800) / 8})
    data["time"] = rng.exponential(np.exp(-0.3 * data.a - plus(data.a - 2) * (data.b + 1)))
    report = crosscheck(hare("Surv(time) ~ a + b", data))
    assert report.ok
    assert "wrong knot" in " ".join(report.notes)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("Surv(time, event) ~ 1", {}),
        ("Surv(time / 2, time, event) ~ x0 + x1", {"id": False}),
        ("Surv(ceiling(3 * time), event) ~ x0 + x1", {}),
        ("Surv(ceiling(3 * time), event) ~ x0 + x1", {"degree": 3}),
        ("Surv(time, event) ~ x0 + x1", {"weights": "1 + x1", "weight_type": "frequency"}),
        ("Surv(time, event) ~ x0 + x1", {"weights": "exp(x2 / 3)"}),
        ("Surv(time, event) ~ x0 + x1", {"bag": 3, "seed": 0}),
        ("Surv(time, event) ~ x0 + x5", {"keep": "x5"}),
        ("Surv(time, event) ~ x0 + x1", {"basis": ["x0", "h(1-t)"]}),
    ],
)
def test_every_kind_of_fit_is_checked(formula, options):
    report = crosscheck(hare(formula, mixed_data(300, 0, columns=6), **options))
    assert report.ok
    assert report.table.ok.notna().sum() >= 2


def test_a_fit_goes_to_r_and_back():
    veteran = datasets.load("veteran")
    fit = hare(VETERAN, veteran)
    converted = to_polspline(fit)
    assert list(converted.rclass) == ["hare"]
    back = from_polspline(converted, data=veteran)
    pd.testing.assert_series_equal(back.params, fit.params)
    assert_allclose(back.bse, fit.bse)
    assert back.llf == fit.llf
    assert_allclose(back.predict(veteran).median(), fit.predict().median(), rtol=1e-10)
    dummies = pd.DataFrame(fit.rows().x, columns=fit.design.columns)
    assert_allclose(from_polspline(converted).predict(dummies).median(), fit.predict().median())


def test_polspline_reads_and_summarises_our_file(gbsg, tmp_path):
    fit = hare(GBSG, gbsg)
    to_polspline(fit, tmp_path / "fit.rds")
    use = "function(path, x) { f <- readRDS(path); summary(f); qhare(0.5, x, f) }"
    medians = run_r(use, ["polspline"], path=str(tmp_path / "fit.rds"), x=fit.rows().x[:5])
    assert_allclose(medians, fit.predict().median()[:5], rtol=1e-8)


def test_what_polspline_cannot_hold_is_refused(gbsg):
    with pytest.raises(HazregError, match="degree=1"):
        to_polspline(hare(GBSG, gbsg, degree=3))
    with pytest.raises(HazregError, match="not a fit from polspline"):
        from_polspline({"ncov": 1})

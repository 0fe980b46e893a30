"""A factor is one variable: it enters, leaves and forms products as a whole."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from hazreg import HazregWarning, coxph, datasets, hare


def codings(column):
    """Each level as the reference in turn, and then polynomial contrasts."""
    levels = sorted(column.unique())
    for k in range(len(levels)):
        yield pd.Categorical(column, levels[k:] + levels[:k])
    yield pd.Categorical(column, levels, ordered=True)


def assert_coding_changes_nothing(formula, data, name, times, **keywords):
    tables = [data.assign(**{name: coded}) for coded in codings(data[name])]
    fits = [hare(formula, table, **keywords) for table in tables]
    for fit in fits[1:]:
        assert_allclose(fit.predict().survival(times), fits[0].predict().survival(times), atol=1e-7)
    return fits[0]


@pytest.mark.parametrize(
    ("terms", "keywords"),
    [
        ("karno + celltype", {}),
        ("karno + celltype + trt + age", {"penalty": 2, "min_events": 5}),
        ("karno * celltype", {"penalty": 2}),
        ("karno + celltype", {"degree": 3}),
        ("karno + celltype", {"bag": 3, "seed": 0}),
        ("karno + celltype", {"weights": "1 + age / 50"}),
        ("karno + celltype", {"keep": "celltype:time"}),
    ],
)
def test_the_reference_level_changes_nothing(terms, keywords):
    formula, veteran = f"Surv(time, status) ~ {terms}", datasets.load("veteran")
    assert_coding_changes_nothing(formula, veteran, "celltype", [30, 90, 200], **keywords)


def groups(n=3000):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": rng.choice(list("abc"), n), "h": rng.choice(list("uvw"), n)})
    linear = 0.5 * (data.g == "b") + 0.4 * (data.h == "v") + (data.g == "c") * (data.h == "w")
    return data.assign(time=rng.exponential(np.exp(-linear)), event=True)


@pytest.mark.parametrize("step", [1e-9, 0.5])
def test_two_factors_form_a_whole_product(step):
    data = groups().assign(time=lambda d: np.ceil(d.time / step) * step)
    fit = assert_coding_changes_nothing("Surv(time, event) ~ g + h", data, "g", [1])
    assert set(fit.names) >= {"gb:hv", "gb:hw", "gc:hv", "gc:hw"}
    assert fit.path.set_index("term")["size"]["g:h"].max() == 9


def test_a_factors_score_test_is_that_of_poisson_regression():
    data = groups(300)
    observed = data.groupby("g").size()
    expected = data.groupby("g").time.sum() * len(data) / data.time.sum()
    for coded in codings(data.g):
        fit = hare("Surv(time, event) ~ g", data.assign(g=coded), linear="time")
        assert fit.path.statistic[1] == pytest.approx(((observed - expected) ** 2 / expected).sum())


def test_colon_tumours_get_the_prognosis_of_their_extent():
    deaths = datasets.load("colon").query("etype == 2").dropna()
    formula = "Surv(time, status) ~ rx + sex + age + obstruct + perfor + adhere + nodes + differ"
    fits = [model(f"{formula} + factor(extent) + surg", deaths) for model in (hare, coxph)]
    ours, cox = (
        [fit.predict(deaths.assign(extent=k)).survival([1826]).mean().item() for k in (1, 2, 3, 4)]
        for fit in fits
    )
    assert_allclose(ours, cox, atol=0.05)


def test_keeping_one_dummy_keeps_its_factor():
    data = groups(300).assign(noise=np.resize(list("pqrs"), 300))
    fit = hare("Surv(time, event) ~ g + noise", data)
    assert "noiseq" not in fit.names
    again = fit.reselection(keep=["noiser"]).fit(fit.model_frame())
    assert {"noiseq", "noiser", "noises"} <= set(again.names)


def test_a_level_without_events_does_not_bar_the_others():
    data = groups()
    data.loc[:1, ["g", "event"]] = ["rare", False]
    with pytest.warns(HazregWarning, match="No finite estimate exists for grare:"):
        fit = hare("Surv(time, event) ~ g", data)
    assert fit.params["gb"] == pytest.approx(0.5, abs=0.15)
    lines = [s for s in str(fit.summary()).splitlines() if s.startswith(("g rare vs a", "grare "))]
    assert ["not estimable" in line for line in lines] == [True, True]


def test_a_factor_enters_beside_a_variable_that_it_contains():
    data = groups().assign(first=lambda d: d.g == "a")
    fit = hare("Surv(time, event) ~ first + g", data, keep="first", linear="time")
    rates = data.groupby("g").time.transform(lambda time: 1 / time.mean())
    assert_allclose(fit.predict().hazard([1]).iloc[:, 0], rates, rtol=1e-7)


@pytest.mark.parametrize("keywords", [{}, {"degree": 3}, {"weights": "1 + time / (1 + time)"}])
def test_nothing_is_estimable_against_a_reference_level_without_events(keywords):
    data = groups()
    data.loc[:9, ["g", "event"]] = ["0", False]
    with pytest.warns(HazregWarning, match="for Intercept, ga, gb, gc:"):
        fit = hare("Surv(time, event) ~ g", data, **keywords)
    lines = [line for line in str(fit.summary()).splitlines() if " vs 0" in line]
    assert len(lines) >= 3
    assert all("not estimable" in line for line in lines)


def test_the_summary_compares_the_bands_of_a_number_that_is_cut():
    data = groups().assign(x=lambda d: d.time.rank() % 100 + 100 * (d.g == "b"))
    fit = hare("Surv(time, event) ~ cut(x, c(-1, 10, 190, 200))", data, keep="x", prophaz=True)
    (table,) = (t for t in fit.summary().tables if t.title == "Hazard ratios")
    assert_allclose([float(row[1]) for row in table.data[1:]], np.exp(fit.params[1:3]), rtol=1e-3)

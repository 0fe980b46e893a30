"""What models rely on: outcomes, keywords, codings, new data and the design as plain data."""

import dataclasses
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hazreg import HazregError, datasets
from hazreg.formula import prepare

LUNG, VETERAN, PBC, HEART = map(datasets.load, ["lung", "veteran", "pbc", "heart"])
SPECIALS = ["strata", "offset", "cluster"]


def read(right, data=LUNG, **keywords):
    return prepare(f"Surv(time, status) ~ {right}", data, **keywords)


@pytest.mark.parametrize(
    ("left", "data", "events"),
    [
        ("Surv(time, status)", LUNG, 165),
        ("Surv(time/365.25, status == 2)", PBC, 161),
        ("Surv(time)", LUNG, 228),
        ("Surv(event = status, time = time)", LUNG, 165),
        ("survival::Surv(time, status, type = 'right')", VETERAN, 128),
        ("Surv(start, stop, event)", HEART, 75),
        ("Surv(time2 = stop, event = event, start)", HEART, 75),
    ],
)
def test_outcomes(left, data, events):
    _, rows = prepare(f"{left} ~ 1", data)
    assert rows.x.shape == (len(data), 0)
    assert rows.y.event.sum() == events
    if data is HEART:
        assert_array_equal(np.c_[rows.y.entry, rows.y.time], HEART[["start", "stop"]])


@pytest.mark.parametrize(
    ("formula", "data", "message"),
    [
        ("Surv(time, status) ~ age", PBC, "status == 2"),
        ("Surv(status, time) ~ age", LUNG, "right order"),
        ("Surv(time, sex) ~ age", PBC, "'m', 'f'"),
        ("Surv(time - 6, status) ~ age", LUNG, "negative.* -1 in row 56"),
        ("Surv(stop, start, event) ~ age", HEART, "stop must be less than start.*rows 0, 1"),
        ("Surv(time, status == 5) ~ age", LUNG, "no events"),
        ("Surv(time, status, type = 'left') ~ age", LUNG, "interval-censored"),
        ("time ~ age", LUNG, "must be Surv"),
        ("~ age", LUNG, "has an outcome"),
        ("Surv(time, status) ~ age", LUNG[:0], "empty"),
        ("Surv(time, status) ~ age", LUNG.assign(age=np.nan), "age is missing"),
        ("Surv(time, status) ~ age", LUNG.to_numpy(), "must be a pandas"),
        ("Surv(time, status) ~ age", LUNG[["time", "status", "age", "age"]], "several columns"),
        ("Surv(time, status) ~ age", {"time": [1, 2], "status": [1]}, "do not make a table"),
        (LUNG, "Surv(time, status) ~ age", "comes first"),
    ],
)
def test_bad_outcomes_and_data(formula, data, message):
    with pytest.raises(HazregError, match=message):
        prepare(formula, data)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("age + strata(sex)", r"does not support strata\(\)"),
        ("age + offset(sex)", r"does not support offset\(\)"),
        ("age:offset(sex)", "only be added"),
        ("log(offset(age))", "term of its own"),
        ("tt(age)", "does not support tt"),
        ("frailty.gamma(inst)", "does not support frailty"),
        ("pspline(age)", r"Use ns\(\)"),
        ("age + (age | inst)", "only random effect is an intercept"),
        ("age/10", r"inside I\(\)"),
        ("1/age", r"inside I\(\)"),
        ("logg(age)", "Did you mean 'log'"),
        ("ns(age, dof = 3)", "no argument 'dof'"),
        ("ns(age, df = 5, knots = 60)", "df = 2"),
        ("pmax(age, narm = TRUE)", "no argument 'narm'"),
        ("factor(ph.ecog, exclude = NULL)", "addNA"),
        ("relevel(factor(sex), 'male')", "no level 'male'"),
        ("I(sex == c(1, 2))", "%in%"),
        ("mean(age)", "value for each row"),
        ("scale(age * 0 + 0.1)", "does not vary"),
        ("poly(sex, 2)", "distinct values"),
        ("lung$age", "by itself"),
        ("age +", "found the end"),
        ("meal cal", "backticks"),
    ],
)
def test_refusals_give_the_cause(right, message):
    with pytest.raises(HazregError, match=message):
        read(right)


def test_the_coding_of_status_is_kept():
    design, rows = read("age")
    censored = LUNG[LUNG.status == 1]
    assert not design.rows(censored, outcome=True).y.event.any()
    assert design.rows(LUNG.assign(status=LUNG.status == 2), outcome=True).y.event.sum() == 165
    with pytest.raises(HazregError, match=r"coded 1 .censored. and 2"):
        design.rows(LUNG.assign(status=LUNG.status - 1), outcome=True)
    with pytest.raises(HazregError, match=r"coded 0 .censored. and 1"):
        read("age", VETERAN)[0].rows(LUNG, outcome=True)
    assert not read("age", subset="status == 1", require_events=False)[1].y.event.any()
    assert rows.y.event.sum() == 165


def test_weights_subset_and_missing_values():
    data = pd.DataFrame(
        {"time": [1, 2, 3, 4, 5, 6], "status": 1, "w": [2, 0, np.nan, 1, -1, 3]}, list("abcdef")
    ).assign(use=[1, 1, 1, 1, 0, np.nan])
    for weights in ("w", "w * 1", data.w, data.w.to_numpy(), data.w.tolist()):
        for subset in ("use == 1", data.use == 1, (data.use == 1).tolist()):
            _, rows = read("1", data, weights=weights, weight_type="frequency", subset=subset)
            assert rows.index.tolist() == ["a", "c", "d"]
            assert rows.complete.tolist() == [True, False, True]
            assert rows.weights.tolist() == [2, 1]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"weights": "age - 40"}, "negative"),
        ({"weights": "age/0"}, "infinite"),
        ({"weights": "age * 0"}, "No rows are left"),
        ({"weights": "agee"}, "Did you mean 'age'"),
        ({"weights": LUNG.age[::-1]}, "index of weights"),
        ({"weights": [1, 2]}, "228 values"),
        ({"weights": 2}, "228 values"),
        ({"subset": np.arange(228)}, "true or false"),
        ({"missing": "raise"}, "ph.ecog in row 13"),
        ({"missing": "omit"}, "must be one of"),
        ({"functions": {"f": 1}}, "map names to functions"),
    ],
)
def test_bad_keywords(keywords, message):
    with pytest.raises(HazregError, match=message):
        read("ph.ecog", **keywords)


def test_specials_and_labels():
    right = "age + strata(sex) + offset(log(age)) + offset(sex) + cluster(factor(inst))"
    design, rows = read(right, specials=SPECIALS, id=np.arange(228))
    kept = LUNG.dropna(subset="inst")
    assert (design.columns, design.strata_levels) == (("age",), ("sex=1", "sex=2"))
    assert_array_equal(rows.strata, kept.sex - 1)
    assert_allclose(rows.offset, np.log(kept.age) + kept.sex)
    assert_array_equal(rows.units.cluster, kept.inst.rank(method="dense") - 1)
    assert_array_equal(rows.units.subject, np.arange(227))
    new = design.rows({"age": 1, "sex": 2})
    assert (new.strata.tolist(), new.offset.tolist()) == ([1], [2])
    with pytest.raises(HazregError, match="clusters once"):
        read(right, specials=SPECIALS, cluster="inst")


def test_each_new_stratum_has_its_own_negative_code():
    design, _ = read("age + strata(sex) + strata(ph.ecog)", specials=SPECIALS)
    new = design.rows({"age": 1, "sex": [1, 3, 2, 3, None], "ph.ecog": [1, 0, 3, 0, 0]})
    assert new.strata.tolist() == [1, -2, -1, -2]
    crossed, _ = read("age:strata(sex)", specials=SPECIALS)
    with pytest.raises(HazregError, match="'sex=3'"):
        crossed.rows({"age": 1, "sex": 3})


def test_rows_with_unseen_levels_can_be_skipped():
    design, _ = read("factor(ph.ecog) + strata(sex)", subset="ph.ecog < 3", specials=SPECIALS)
    rows = design.rows({"ph.ecog": [1, 3, 2], "sex": [1, 1, 5]}, skip_unseen=True)
    assert rows.complete.tolist() == [True, False, True]
    assert (rows.x.tolist(), rows.new_strata) == ([[1, 0], [0, 1]], ("sex=5",))


def test_codes_and_groups():
    design, rows = read("celltype + age + poly(karno, 2)", VETERAN, factors="codes")
    assert design.columns == ("celltype", "age", "poly(karno, 2)1", "poly(karno, 2)2")
    assert design.column_levels == (tuple(VETERAN.celltype.cat.categories), None, None, None)
    assert_array_equal(rows.x[:, 0], VETERAN.celltype.cat.codes)
    design, rows = read("ph.karno + I(age > 60)", factors="groups")
    assert design.column_levels == (("50", "60", "70", "80", "90", "100"), ("FALSE", "TRUE"))
    assert design.rows({"ph.karno": 100, "age": 3}).x.tolist() == [[5, 0]]
    for factors in ("codes", "groups"):
        with pytest.raises(HazregError, match=r"Write age \+ sex"):
            read("age * sex", factors=factors)


@pytest.mark.parametrize(
    "index", [range(228), [7] * 228, pd.MultiIndex.from_product([range(114), ["a", "b"]])]
)
def test_the_source_repeats_the_fit_whatever_the_caller_does_later(index):
    data, weights = LUNG.set_axis(index).copy(), np.arange(228.0) / 2
    before = data.copy()
    frame = read(".", data[["time", "status", "sex", "wt.loss"]], weights=weights, subset="sex > 0")
    rows = frame.rows
    plain = read("age", data)[1]
    pd.testing.assert_frame_equal(data, before)
    data.iloc[:, :] = 0
    weights[:] = 0
    assert_array_equal(plain.source.age, LUNG.age)
    assert list(rows.source) == ["time", "status", "sex", "wt.loss"]
    draw = rows.units.bootstrap(np.random.default_rng(0))
    resample, again = draw.rows, frame.take(draw).rows
    assert_array_equal(again.x, rows.x[resample])
    assert_array_equal(again.weights, rows.weights[resample])
    assert_array_equal(again.y.event, rows.y.event[resample])


@pytest.mark.parametrize("subset", [None, "age > 0"])
def test_arrays_are_plain_and_owned(subset):
    data = HEART.astype({"id": float, "stop": float})
    design, trained = prepare(
        "Surv(start, stop, event) ~ age + year + strata(transplant) + offset(year)",
        data,
        weights="id",
        subset=subset,
        weight_type="sampling",
        id="transplant",
        specials=SPECIALS,
    )
    for rows in (trained, design.rows(data, outcome=True)):
        floats = [rows.x.T, rows.y.time, rows.y.entry, rows.offset, rows.weights_or_ones]
        kinds = {"float64": floats, "int64": [rows.strata, trained.units.subject]}
        for dtype, arrays in (kinds | {"bool": [rows.complete, rows.y.event]}).items():
            for array in arrays:
                assert (array.dtype, array.flags.c_contiguous, array.flags.writeable) == (
                    dtype,
                    1,
                    1,
                )
                assert not any(np.shares_memory(array, data[c].to_numpy()) for c in data)


@pytest.mark.parametrize(
    "term",
    [
        "age > median(age)",
        "cut(age, quantile(age), include.lowest = TRUE)",
        "cut(age, 4)",
        "I((age - mean(age))/sd(age))",
        "I(scale(age)^2)",
        "ns(age, knots = quantile(age, c(0.3, 0.6)))",
        "ns(scale(age), 3)",
        "as.numeric(factor(karno))",
        "factor(trt, labels = c('old', 'new'))",
        "relevel(factor(karno), 3)",
        "I(ordered(celltype) < 'adeno')",
    ],
)
def test_a_row_is_predicted_alone_as_it_was_in_training(term):
    design, rows = read(term, VETERAN)
    for row in range(0, 137, 15):
        assert_allclose(design.rows(VETERAN.iloc[row].to_dict()).x[0], rows.x[row], atol=1e-15)


def test_profiles_in_any_form_and_type():
    data = HEART.assign(surgery=HEART.surgery == 1)
    design, _ = prepare("Surv(start, stop, event) ~ age + transplant + surgery", data)
    profile = {"age": "5", "transplant": 1.0, "surgery": 0}
    for new in (profile, pd.Series(profile, name="p"), [profile], profile | {"age": [5]}):
        assert design.rows(new).x.tolist() == [[5, 1, 0]]
    assert design.rows(pd.Series(profile, name="p")).index.tolist() == ["p"]
    for change, message in [({"age": "old"}, "'age'.*'old'"), ({"surgery": 2}, "'surgery'.*'2'")]:
        with pytest.raises(HazregError, match=message):
            design.rows(profile | change)
    with pytest.raises(HazregError, match="no column 'age'"):
        design.rows({"transplant": 1, "surgery": 0})


def test_functions_of_the_user():
    functions = {"log": lambda x, by: x / by, "top": np.max, "odd": lambda x: np.c_[x % 2, x]}
    design, rows = read("log(wt.loss, by = top(age)) + odd(age)", functions=functions)
    kept = LUNG.dropna(subset="wt.loss")
    assert_allclose(rows.x, np.c_[kept["wt.loss"] / 82, kept.age % 2, kept.age])
    assert design.rows({"wt.loss": 41, "age": 3}).x.tolist() == [[0.5, 1, 3]]
    with pytest.raises(HazregError, match=r"function 'log'.*functions="):
        dataclasses.replace(design, functions={}).rows(LUNG)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x - x.mean(), "depends on the other rows"),
        (lambda x: x > np.median(x), "depends on the other rows"),
        (lambda x: x[:3], "value for each row"),
        (lambda x: x.nothing, "raised AttributeError"),
    ],
)
def test_functions_that_would_mislead_are_refused(function, message):
    with pytest.raises(HazregError, match=message):
        read("f(age)", functions={"f": function})


def test_a_design_is_small_plain_data():
    def plain(item):
        if isinstance(item, dict):
            return all(type(key) is str and plain(part) for key, part in item.items())
        if isinstance(item, tuple):
            return all(map(plain, item))
        return type(item) in (str, int, float, bool, type(None))

    right = "ns(age, 3) + poly(age, 2):factor(sex) + cut(age, 3) + I(age > mean(age)) + scale(age)"
    design, rows = read(f"{right} + strata(sex) + cluster(factor(time))", specials=SPECIALS)
    assert plain(dataclasses.asdict(design))
    assert "1010" not in repr(design)
    assert_array_equal(pickle.loads(pickle.dumps(design)).rows(LUNG).x, rows.x)


def test_names_that_clash_are_made_unique():
    data = VETERAN.assign(g=["a", "b"] * 68 + ["a"], gb=1.0, **{"gb.1": 2.0})
    design, _ = read("g + gb + gb.1", data)
    assert design.columns == ("gb", "gb.2", "gb.1")
    assert design.terms == {"g": (0,), "gb": (1,), "gb.1": (2,)}


@pytest.mark.parametrize("name", ["a b", "a`b\\", "TRUE", ".", "größe", "1", "x ~ y", "a\nb", "_a"])
def test_any_name_survives_the_dot(name):
    data = {"time": [1, 2], "status": [1, 1], name: [3, 4]}
    design, _ = read(".", data)
    assert design.inputs == (name,)
    assert design.rows(data).x.tolist() == [[3], [4]]


def test_plain_formulas_import_nothing_heavy():
    code = (
        "import sys; from hazreg.formula import prepare;"
        "prepare('Surv(t) ~ log(x) + poly(x, 2)', {'t': [1, 2, 3], 'x': [1, 2, 3]});"
        "assert not {'scipy', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)


@pytest.mark.parametrize("condition", ["died != 0", "1 == died", "died %in% c(1, 2)"])
def test_labels_are_not_compared_with_their_codes(condition):
    data = {"time": [1, 2, 3], "died": pd.Categorical(["alive", "dead", "dead"])}
    with pytest.raises(HazregError, match="holds 'alive', 'dead'"):
        prepare(f"Surv(time, {condition}) ~ 1", data)
    data["died"] = pd.Categorical(["0", "1", "1"])
    assert prepare(f"Surv(time, {condition}) ~ 1", data)[1].y.event.tolist() == [False, True, True]

"""surv_split, tmerge and landmark: beside R, and beside their definitions."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hazreg
from hazreg import HazregError, HazregWarning
from hazreg.rbridge.session import run_r

load = hazreg.datasets.load


def in_r(body, **tables):
    source = f"""function({", ".join(tables)}) {{ r <- {{ {body} }}
      list(rows = lapply(r, function(x) if (is.factor(x)) as.character(x) else x),
           tcount = attr(r, "tcount")) }}"""
    return run_r(source, ["survival"], **tables)


def assert_same(ours, theirs, names=None):
    for name in names or theirs:
        if isinstance(theirs[name], list):
            assert list(ours[name]) == theirs[name], name
        else:
            found = ours[name].to_numpy(float, na_value=np.nan)
            assert_allclose(found, theirs[name], rtol=1e-12, atol=1e-12, err_msg=name)


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("name", "formula", "cut", "new_id"),
    [
        ("lung", "Surv(time, status) ~ .", [5, 180.5, 310, 2000], True),
        ("lung", "Surv(time, status == 2) ~ age + ph.ecog", [365], True),
        ("cgd", "Surv(tstart, tstop, status) ~ id + treat", [0, 100, 219, 300], False),
    ],
)
def test_surv_split_equals_r(name, formula, cut, new_id):
    data, named = load(name), ', id = "id"' * new_id
    call = f'survSplit({formula}, d, cut = as.vector(k), episode = "episode"{named})'
    theirs = in_r(call, d=data, k=np.array(cut))["rows"]
    ours = hazreg.surv_split(formula, data, cut)
    if "==" in formula:  # R names the stop by its default when the status is an expression.
        theirs["time"] = theirs.pop("tstop", theirs.get("time"))
    assert set(ours) == set(theirs)
    assert_same(ours, theirs)


def test_splitting_changes_no_fit_and_keeps_types():
    data = load("lung").assign(sex=lambda d: pd.Categorical(d.sex, [2, 1, 9]))
    data["status"] = data.status.mask(data.index == 2)
    rows = hazreg.surv_split("Surv(time, status) ~ .", data, [100, 306, 500])
    assert rows.dtypes[data.columns].equals(data.dtypes)
    nearly = hazreg.surv_split("Surv(time, status) ~ .", data, [100, 306 * (1 - 1e-15), 500])
    assert len(nearly) == len(rows)
    whole = hazreg.coxph("Surv(time, status) ~ age + sex", data)
    split = hazreg.coxph("Surv(tstart, time, status) ~ age + sex", rows, id="id")
    assert_allclose(split.params, whole.params, rtol=1e-9)


def test_a_factor_status_keeps_its_levels_in_polars():
    status = pl.Enum(["none", "relapse", "death"])
    data = pl.DataFrame({"t": [3, 8], "s": pl.Series(["relapse", "death"], dtype=status)})
    data = data.with_columns(x=pl.Series([None, 4], dtype=pl.Int8))
    rows = hazreg.surv_split("Surv(t, s) ~ x", data, 5)
    assert rows["s"].to_list() == ["relapse", "none", "death"]
    assert all(rows.schema[name] == kind for name, kind in data.schema.items())


def random_tables(seed, n=40):
    rng = np.random.default_rng(seed)
    base = pd.DataFrame({"id": rng.permutation(n) + 1, "z": rng.random(n)})
    ends = np.cumsum(rng.integers([0, 1, 0, 1], 6, (n, 4)), axis=1).reshape(-1, 2)
    spans = pd.DataFrame({"id": base.id.repeat(2).to_numpy(), "a": ends[:, 0], "b": ends[:, 1]})
    visits = pd.DataFrame({"id": rng.integers(1, n + 1, 8 * n), "t": rng.integers(-2, 18, 8 * n)})
    visits["x"] = pd.Series(rng.integers(0, 5, 8 * n)).mask(rng.random(8 * n) < 0.15)
    visits["t"] = visits.t.mask(rng.random(8 * n) < 0.05)
    return base, spans, visits


@pytest.mark.live_r
@pytest.mark.filterwarnings("ignore:Some rows were not used")
@pytest.mark.parametrize(("seed", "delay"), [(0, 0), (1, 0), (2, 1), (3, 2.5)])
@pytest.mark.parametrize(
    "columns",
    [
        {"u": "tdc(t, x)", "v": "tdc(t)", "w": "tdc(t + 1, x, -1)"},
        {"u": "cumtdc(t, x)", "v": "cumtdc(t)", "w": "cumtdc(t, x, 100)"},
        {"u": "event(t, x)", "v": "event(t + 0.5)", "w": "tdc(t - 0.25, x)"},
        {"u": "cumevent(t, x)", "v": "cumevent(t)"},
    ],
    ids=["tdc", "cumtdc", "event", "cumevent"],
)
def test_tmerge_equals_r_with_ties_gaps_and_missing_values(seed, delay, columns):
    base, spans, visits = random_tables(seed)
    written = ", ".join(f"{name} = {text}" for name, text in columns.items())
    theirs = in_r(
        f"""first <- tmerge(base, spans, id = id, tstart = a, tstop = b)
        tmerge(first, visits, id = id, {written}, options = list(delay = {delay}))""",
        base=base,
        spans=spans,
        visits=visits,
    )
    first = hazreg.tmerge(base, spans, id="id", tstart="a", tstop="b")
    ours = hazreg.tmerge(first, visits, id="id", delay=delay, **columns)
    assert_same(ours, theirs["rows"])
    assert_array_equal(hazreg.tcount(ours), theirs["tcount"])


@pytest.mark.live_r
@pytest.mark.parametrize("na_rm", [True, False])
def test_tmerge_equals_r_on_pbcseq(na_rm):
    visits = load("pbcseq")
    patients = visits.drop_duplicates("id")[["id", "sex", "futime", "status"]]
    theirs = in_r(
        f"""first <- tmerge(p, p, id = id, death = event(futime, status))
        tmerge(first, v, id = id, chol = tdc(day, chol), logbili = tdc(day, log(bili)),
               options = list(na.rm = {str(na_rm).upper()}))""",
        p=patients,
        v=visits,
    )
    first = hazreg.tmerge(patients, id="id", death="event(futime, status)")
    labs = {"chol": "tdc(day, chol)", "logbili": "tdc(day, log(bili))"}
    ours = hazreg.tmerge(first, visits, id="id", na_rm=na_rm, **labs)
    assert_same(ours, theirs["rows"])
    assert_array_equal(hazreg.tcount(ours), theirs["tcount"])


def test_tmerge_rebuilds_cgd_from_its_infections():
    cgd = load("cgd")
    patients = cgd.drop_duplicates("id", keep="last")[["id", "treat", "tstop"]]
    rows = hazreg.tmerge(patients, id="id", tstop="tstop")
    rows = hazreg.tmerge(
        rows, cgd[cgd.status == 1], id="id", status="event(tstop)", before="cumtdc(tstop)"
    )
    names = ["id", "tstart", "tstop", "status"]
    assert_array_equal(rows[names], cgd[names])
    assert_array_equal(rows.before + 1, cgd.enum)


@pytest.mark.live_r
def test_pooled_labels_equal_r_on_myeloid():
    data = load("myeloid")
    data["crtime"] -= data.crtime == data.txtime
    theirs = in_r(
        """r <- tmerge(d[1:2], d, id = id, death = event(futime, death), sct = event(txtime),
                       cr = event(crtime), relapse = event(rltime), prior = tdc(crtime))
        r$state <- c("censor", "CR", "SCT", "relapse", "death")[
          1 + with(r, cr + 2 * sct + 3 * relapse + 4 * death)]
        r""",
        d=data,
    )
    states = ["event(futime, ifelse(death == 1, 'death', 'censor'))", "event(crtime, 'CR')"]
    states += ["event(txtime, 'SCT')", "event(rltime, 'relapse')"]
    ours = hazreg.tmerge(
        data[["id", "trt"]], data, id="id", tstop="futime", state=states, prior="tdc(crtime)"
    )
    assert_same(ours, theirs["rows"], ["id", "tstart", "tstop", "state", "prior"])
    assert list(ours.state.cat.categories) == ["censor", "death", "CR", "SCT", "relapse"]


@pytest.mark.parametrize("library", [pd, pl])
def test_dates_labels_and_baseline_values(library):
    def dates(*texts):
        return [pd.Timestamp(text).date() for text in texts]

    patients = library.DataFrame(
        {
            "who": ["b", "a"],
            "entry": dates("2020-01-01", "2020-02-01"),
            "exit": dates("2020-01-31", "2020-03-01"),
            "dead": [True, False],
            "stage": ["I", "II"],
        }
    )
    visits = library.DataFrame({"who": ["b"], "on": dates("2020-01-11"), "stage": ["III"]})
    rows = hazreg.tmerge(patients, id="who", origin="entry", dead="event(exit, dead)")
    rows = hazreg.tmerge(rows, visits, id="who", stage="tdc(on, stage, init=stage)")
    assert type(rows) is type(patients)
    assert list(rows["tstop"]) == [10, 30, 29]
    seen = hazreg.tmerge(rows, visits, id="who", seen="tdc(on, on)")["seen"]
    assert list(pd.isna(list(seen))) == [True, False, True]
    assert list(rows["stage"]) == ["I", "III", "II"]
    assert list(rows["dead"]) == [False, True, False]
    with pytest.raises(HazregError, match="Pass origin"):
        hazreg.tmerge(patients, id="who", tstop="exit")


@pytest.fixture
def two():
    patients = pd.DataFrame({"id": [1, 2], "t": [10, 20], "s": [1, 0]})
    return hazreg.tmerge(patients, id="id", dead="event(t, s)")


@pytest.mark.parametrize(
    ("ids", "times", "message"),
    [
        ([1, 3], [5, 5], "1 whose subject is not in the first"),
        ([1, 2], [0, 21], r"2 with an event outside follow-up \(id 1, 2\)"),
        ([2, 2], [5, 5], "1 with an event replaced by a later row"),
        ([1, 2], [5, np.nan], "1 with a value but no time"),
    ],
)
def test_no_event_is_lost_silently(two, ids, times, message):
    with pytest.warns(HazregWarning, match=message):
        hazreg.tmerge(two, {"id": ids, "at": times, "k": [1, 2]}, id="id", e="event(at, k)")


def test_an_unknown_status_is_not_censored_silently():
    patients = pd.DataFrame({"id": [1, 2], "t": [10, 20], "s": [1, np.nan]})
    with pytest.warns(HazregWarning, match="1 with a time but no value, which count as no event"):
        hazreg.tmerge(patients, id="id", dead="event(t, s)")


@pytest.mark.parametrize("delay", [0, 7])
def test_tmerge_gives_the_same_rows_whatever_the_unit_of_time(delay):
    rng = np.random.default_rng(0)
    patients = pd.DataFrame({"id": range(200), "a": rng.integers(1, 4, 200)})
    patients["b"] = patients.a + rng.integers(1, 12, 200)
    visits = pd.DataFrame({"id": rng.integers(200, size=900), "x": rng.normal(size=900)})
    visits["u"], visits["v"] = rng.integers(8, size=(2, 900))

    def rows(unit):
        first = hazreg.tmerge(patients, id="id", tstart=f"a * {unit}", tstop=f"b * {unit}")
        at = f"u * {unit} + v * {unit}"
        columns = {"seen": f"cumtdc({at})", "count": f"cumevent({at})"}
        with pytest.warns(HazregWarning, match="outside follow-up"):
            return hazreg.tmerge(first, visits, id="id", delay=delay * unit, **columns)

    whole, tenths = rows(1), rows(0.1)
    assert_allclose(tenths[["tstart", "tstop"]] * 10, whole[["tstart", "tstop"]])
    assert_array_equal(tenths[["id", "seen", "count"]], whole[["id", "seen", "count"]])
    assert_array_equal(hazreg.tcount(tenths), hazreg.tcount(whole))


@pytest.mark.parametrize("times", [[0.1 + 0.2, 0.3], [0.3, 0.1 + 0.2]])
def test_the_later_row_is_used_if_times_differ_by_rounding_error(two, times):
    visits = {"id": [1, 1], "at": times, "k": [1, 2]}
    rows = hazreg.tmerge(two, visits, id="id", x="tdc(at, k, 0)")
    assert rows.x[rows.id == 1].tolist() == [0, 2]


def test_seconds_on_a_calendar_stay_apart():
    patients = pd.DataFrame({"id": [1], "a": 1.8e9, "b": 1.8e9 + 3600})
    seconds = np.array([1, 2, 3, 3599])
    rows = hazreg.tmerge(patients, id="id", tstart="a", tstop="b")
    rows = hazreg.tmerge(rows, {"id": [1] * 4, "at": 1.8e9 + seconds}, id="id", n="cumtdc(at)")
    assert_array_equal(rows.tstop - 1.8e9, [*seconds, 3600])


@pytest.mark.parametrize(("stop", "start"), [(0.1 + 0.2, 0.3), (0.3, 0.1 + 0.2)])
def test_rounding_error_makes_no_gap_or_overlap(stop, start):
    rows = pd.DataFrame({"id": 1, "tstart": [0, start], "tstop": [stop, 1], "dead": [0, 1]})
    marked = hazreg.landmark("Surv(tstart, tstop, dead) ~ 1", rows, 0.2, id="id")
    assert marked[["tstop", "dead"]].to_numpy().tolist() == [[1, 1]]
    merged = hazreg.tmerge(rows, {"id": [1], "at": [0.3]}, id="id", events="dead", x="tdc(at)")
    assert merged.x.tolist() == [0, 1]
    assert hazreg.tcount(merged).loc["x", "boundary"] == 1
    ends = {"id": [1, 1, 1], "at": [stop, start, 1]}
    assert_allclose(hazreg.tmerge({"id": [1]}, ends, id="id", tstop="at").tstop, [0.3, 1])


def test_a_first_level_that_is_an_event_is_pointed_out(two):
    events = pd.DataFrame({"id": [1, 2], "at": 5, "k": pd.Categorical(["bleed", "stroke"])})
    with pytest.warns(HazregWarning, match="'bleed', means no event"):
        hazreg.tmerge(two, events, id="id", e="event(at, k)")
    rows = hazreg.tmerge(two, events[:1], id="id", e="event(at, k, init='none')")
    rows = hazreg.tmerge(rows, {"id": [2], "at": [7]}, id="id", e="event(at, 'fall')")
    assert list(rows.e) == ["bleed", "none", "fall", "none"]
    assert rows.e.cat.categories[0] == "none"


def test_changed_rows_must_name_their_events(two):
    renamed, visit = two.rename(columns={"dead": "died"}), {"id": [1], "at": [4]}
    with pytest.raises(HazregError, match="did not make the columns 'died'"):
        hazreg.tmerge(renamed, visit, id="id", x="tdc(at)")
    rows = hazreg.tmerge(renamed, visit, id="id", x="tdc(at)", events=["died"])
    assert list(rows.died) == [0, 1, 0]


def test_a_table_without_updates_changes_no_row(two):
    nothing = pd.DataFrame({"id": [1], "at": [np.nan], "x": [np.nan]})
    kinds = {kind: f"{kind}(at, x)" for kind in ("tdc", "cumtdc", "event", "cumevent")}
    rows = hazreg.tmerge(two, nothing, id="id", **kinds)
    assert_array_equal(rows[list(kinds)], [[np.nan, np.nan, 0, 0]] * 2)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"x": "tdc(t)"}, "must say when follow-up ends"),
        ({"x": "event(t)"}, "must say when follow-up ends"),
        ({"tstop": "t", "x": "t"}, "x must be text such as"),
        ({"tstop": "t - 10"}, r"id 1 has the interval \(0, 0\]"),
        ({"tstop": "t", "s": "tdc(t, s)"}, "add init=s"),
        ({"tstop": "t", "x": ["tdc(t)", "event(t)"]}, "of one kind"),
        ({"tstop": "t", "x": "tdc(t, s, 'a')"}, "mix numbers and labels"),
        ({"tstop": "tt"}, "no column 'tt'"),
    ],
)
def test_tmerge_refuses(keywords, message):
    with pytest.raises(HazregError, match=message):
        hazreg.tmerge({"id": [1, 2], "t": [10, 20], "s": [1, 0]}, id="id", **keywords)


@pytest.mark.parametrize("window", [None, 3])
def test_landmark_follows_its_definition(window):
    base, spans, visits = random_tables(5)
    with warnings.catch_warnings(action="ignore"):
        rows = hazreg.tmerge(base, spans, id="id", tstart="a", tstop="b")
        rows = hazreg.tmerge(rows, visits, id="id", x="tdc(t, x, -1)", e="event(t, x == 4)")
    expected = []
    for at in (2, 5, 7.5):
        for _, own in rows.groupby("id", sort=False):
            later = list(own[own.tstop > at].itertuples())
            if later and later[0].tstart <= at:
                now = last = later.pop(0)
                while later and not last.e and later[0].tstart == last.tstop:
                    last = later.pop(0)
                stop = min(last.tstop, at + (window or np.inf))
                expected.append([now.id, now.x, at, stop, last.e and stop == last.tstop, at])
    found = hazreg.landmark("Surv(tstart, tstop, e) ~ x", rows[::-1], [2, 5, 7.5], window=window)
    assert sorted(found.to_numpy(float).tolist()) == sorted(expected)


def test_landmark_gives_the_current_state():
    state = pd.Categorical(["ill", "dead", "dead"], ["none", "ill", "dead"])
    rows = pd.DataFrame({"id": [1, 1, 2], "a": [0, 2, 0], "b": [2, 9, 5], "s": state})
    found = hazreg.landmark("Surv(a, b, s) ~ 1", rows, 3, window=4)
    assert list(found.istate) == ["ill", "(s0)"]
    assert list(found.s) == ["none", "dead"]


@pytest.mark.parametrize(
    ("function", "formula", "times", "keywords", "message"),
    [
        ("surv_split", "Surv(a, s) ~ 1", 1, {}, "a is 0 in row 0"),
        ("surv_split", "Surv(b, s) ~ 1", ["x"], {}, "cut must be a number"),
        ("surv_split", "Surv(b, s) ~ age", 1, {}, "no column 'age'"),
        ("surv_split", "Surv(b, s) ~ b", 1, {}, "two columns named 'b'"),
        ("surv_split", "Surv(a, b, s) ~ 1", 1, {}, "no subject identifier"),
        ("landmark", "Surv(b, s) ~ 1", 9, {}, "Nobody is at risk at the landmark"),
        ("landmark", "Surv(b, s) ~ 1", 1, {"id": "who"}, "overlaps"),
    ],
)
def test_splitting_and_landmarks_refuse(function, formula, times, keywords, message):
    rows = {"who": [1, 1], "a": [0, 2], "b": [2, 9], "s": [0, 1]}
    with pytest.raises(HazregError, match=message):
        getattr(hazreg, function)(formula, rows, times, **keywords)


def test_a_landmark_and_its_window_allow_for_rounding_error():
    data = pd.DataFrame({"t": [0.3, 0.8, 0.9], "e": 1})
    assert hazreg.landmark("Surv(t, e) ~ 1", data, 0.1, window=0.7)["e"].tolist() == [1, 1, 0]
    assert hazreg.landmark("Surv(t, e) ~ 1", data, 0.7 - 0.4)["t"].tolist() == [0.8, 0.9]

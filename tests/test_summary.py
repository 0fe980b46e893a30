"""Summaries are statsmodels' own, can be edited, and keep users' text as text."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from statsmodels.iolib import summary as statsmodels_summary
from statsmodels.iolib.table import SimpleTable

from hazreg.report.summary import Summary

FORMATS = ("as_text", "as_html", "as_latex", "as_csv")


def made(columns, index=None):
    table = pd.DataFrame(columns, index=index)
    return Summary("Title", {"Formula": "Surv(t, e) ~ x", "n": 5}, {"": table}, ["A note."])


@pytest.mark.parametrize("format", FORMATS)
def test_edits_to_the_tables_are_printed(format):
    summary = made({"coef": [1.5, 2.5]}, ["first", "second"])
    assert isinstance(summary, statsmodels_summary.Summary)
    assert all(word in getattr(summary, format)() for word in ("first", "second", "Formula"))
    summary.tables[-1][1][0].data = "renamed"
    summary.tables[-1].pop()
    summary.tables[-1].title = "Headed"
    summary.tables.pop(0)
    summary.tables.append(SimpleTable([[12345]], ["added"], ["row"]))
    summary.add_extra_txt(["Another remark."])
    text = getattr(summary, format)()
    assert all(word in text for word in ("renamed", "Headed", "added", "12345", "Another remark"))
    assert not any(word in text for word in ("first", "second", "Formula", "A note"))


def test_taking_the_tables_does_not_change_the_text():
    summary = made({"coef": [1.5, -20.25], "two\nlines": ["{a}", "%s"]}, ["a", "b"])
    before = str(summary)
    table = summary.tables[-1]
    assert str(summary) == before
    widths = [78 - 6 - 5 - 4, 6, 5]
    assert table.as_text() == SimpleTable.as_text(table, colwidths=widths)


def test_columns_line_up_after_an_edit():
    table = made({"coef": [1.5, 2.5]}, ["a", "b"]).tables[-1]
    assert {len(line) for line in str(table).splitlines()} == {78}
    table[1][1].data = "a much longer cell"
    assert {len(line) for line in str(table).splitlines()} == {78}


def test_users_text_stays_text():
    summary = made({"<i>": [1.0, 2.0], "b": ["50% & $x_1$", "=1+1"]}, ["<b>", "a,b"])
    summary.tables[-1].title = "<u>"
    for markup in (summary.as_html(), summary.tables[-1]._repr_html_()):
        assert not any(tag in markup for tag in ("<i>", "<b>", "<u>"))
        assert "&lt;b&gt;" in markup
    assert r"50\% \& \$x\_1\$" in summary.as_latex()
    assert ["a,b", "2.000", "'=1+1"] in list(csv.reader(io.StringIO(summary.as_csv())))
    assert "<b>" in summary.as_text()


@pytest.mark.parametrize("name", ["P>|z|", "P>chi2", "p", "p-value", "p_interaction"])
def test_a_pvalue_is_never_printed_as_zero(name):
    rows = made({name: [0.0, 0.04, np.nan], "penalty": 0.0}).tables[-1].data[1:]
    assert [row[1:] for row in rows] == [["<1e-16", "0"], ["0.04000", "0"], ["NaN", "0"]]
    assert "<1e-16" in str(Summary("Title", {name: 0.0}, {}))


def test_infinite_and_absurd_limits_are_not_estimable():
    limits = {"[0.025": [0.5, 1e-9, 0.0, np.nan], "0.975]": [2.0, 7.8e10, np.inf, np.nan]}
    rows = made({"HR": 1.0, **limits}).tables[-1].data[1:]
    unknown = ["not estimable"] * 2
    assert [row[2:] for row in rows] == [["0.5000", "2.000"], unknown, unknown, ["NaN", "NaN"]]
    # A coefficient or a time may be of any size, since it depends on the units.
    rows = made({"coef": 1.0, **limits}).tables[-1].data[1:]
    assert [row[3] for row in rows] == ["2.000", "7.800e+10", "not estimable", "NaN"]

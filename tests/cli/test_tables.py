"""Files as people save them give the clean file's table, or a message that names the cause."""

import warnings

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal
from saved_models import FOLDER

from hazreg import HazregError, HazregWarning
from hazreg.cli.tables import Request, delimited, read_table

CLEAN = "time,event,dose,arm\n1200,1,0.5,None\n30,0,,drug\n7,1,12.25,\n"
TABLE = pd.DataFrame(
    {
        "time": [1200, 30, 7],
        "event": [1, 0, 1],
        "dose": [0.5, np.nan, 12.25],
        "arm": ["None", "drug", None],
    }
)
EVERYTHING = ("Surv(time, event) ~ .",)


def read(path, expressions=EVERYTHING, **options):
    return read_table(str(path), Request(expressions, **options))


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(content, *arguments, written_in="utf-8", **options):
        (tmp_path / "data.csv").write_bytes(content.encode(written_in))
        return read(tmp_path / "data.csv", *arguments, **options)

    return write_and_read


def assert_is_the_table(found):
    def plain(table):
        return table.astype(object).where(table.notna(), None).reset_index(drop=True)

    assert_frame_equal(plain(found), plain(TABLE), check_column_type=False)
    assert all(pd.api.types.is_numeric_dtype(found[name]) for name in ("time", "event", "dose"))


def with_row_names(corner):
    header, *rows = CLEAN.splitlines()
    return "\n".join([corner + header, *(f'"{2 * n + 1}",{row}' for n, row in enumerate(rows))])


SAME = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,,\n \n"),
    "stray spaces": CLEAN.replace(",", " ,\u00a0"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "header again": CLEAN.replace("7,", "time,event,dose,arm\n7,"),
    "write.csv": with_row_names('"",'),
    "write.table": with_row_names("").replace(",\n", ",NA\n") + "NA",
    **{na: CLEAN.replace(",,", f",{na},").replace(",\n", f",{na}\n") for na in ("NA", "n/a", ".")},
}


@pytest.mark.parametrize("name", SAME)
def test_text_files_that_mean_the_same(name, read_text):
    assert_is_the_table(read_text(SAME[name]))


@pytest.mark.parametrize(
    "title", ["Trial 7\n\n", "Trial 7,,,\nSaved, by me; today\n", "time\n", "Time,Event,Dose,Arm\n"]
)
def test_a_title_is_skipped_aloud(title, read_text):
    with pytest.warns(HazregWarning, match="above the header"):
        assert_is_the_table(read_text(title + CLEAN))


@pytest.mark.parametrize(
    ("text", "cause", "cure"),
    [
        (CLEAN.replace("1200", '"1,200"'), "row 2.*'time' holds '1,200'", {"decimal": "."}),
        (SAME["semicolons and decimal commas"].replace("1200", "1.200"), "1.200", {"decimal": ","}),
        (CLEAN.replace(",,", ",-,"), "row 3.*--na='-'", {"na": ("-",)}),
        (CLEAN.replace(",\n", ",?\n"), "row 4.*may mean missing", {"na": ("?",)}),
        (CLEAN.replace(",,", ",lost,"), "'lost', among numbers", {"na": ("lost",)}),
        (CLEAN.replace("0.5", "5%").replace("12.25", "7%"), "'5%'", None),
        (CLEAN.replace("None", "Drug."), "'drug', but elsewhere 'Drug.'", None),
        (CLEAN.replace("None", "1/2/2024").replace("drug", "3/4/2024"), "among dates", None),
        (CLEAN.replace("0.5", "0,5"), "Row 2 has 5 cells", None),
        (CLEAN.replace("12.25", "12,25"), "Row 4 has 5 cells", None),
        (CLEAN.replace(",,", ","), "Row 3 has 3 cells", None),
        (CLEAN.replace("None", '"None'), "Row 2.*quotation mark", None),
        (CLEAN + "Total,2,12.75,\n", "Row 5, 'Total'", None),
        ("5,1,2,drug\n" + CLEAN, "Row 1 looks like data", None),
        (CLEAN.replace("dose", ""), "Column 3 has values, but no name", None),
        ("time,event\n", "no rows", None),
        ("\n", "empty", None),
    ],
)
def test_text_files_that_are_in_doubt(text, cause, cure, read_text):
    with pytest.raises(HazregError, match=cause):
        read_text(text)
    if cure:
        assert_is_the_table(read_text(text, **cure))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_must_be_named(encoding, read_text):
    text = CLEAN.replace("drug", "Genève")
    with pytest.raises(HazregError, match="--encoding"):
        read_text(text, written_in=encoding)
    assert read_text(text, written_in=encoding, encoding=encoding)["arm"].iloc[1] == "Genève"


def test_doubt_about_an_unused_column_stops_nothing(read_text):
    table = read_text(CLEAN.replace(",,", ",-,"), ("Surv(time, event) ~ arm",))
    assert table["time"].tolist() == [1200, 30, 7]


def test_a_header_in_another_letter_case(read_text):
    formula = ("Surv(time, event) ~ `dose` + I(arm == 'Site') + cut(dose, 2, right = F)",)
    assert_is_the_table(read_text(CLEAN.replace("time,event,dose", "TIME,Event,DOSE"), formula))
    table = read_text("Time,TIME,EVENT,f,SITE,Cut,Right\n1,2,1,0,0,0,0\n", formula)
    assert list(table) == ["Time", "TIME", "event", "f", "SITE", "Cut", "Right"]


def test_kinds_of_column(read_text):
    table = read_text(
        "time,event,sex,er,size,code,day,big\n"
        "1,TRUE,F,+,<=20,01,2024-02-28,9007199254740993\n"
        "2,false,F,-,20-50,1,2024-03-01,9007199254740992\n",
        text=("code",),
    )
    assert table.iloc[:, 1:6].to_numpy().tolist() == [
        [True, "F", "+", "<=20", "01"],
        [False, "F", "-", "20-50", "1"],
    ]
    assert table["day"].diff().iloc[1] == pd.Timedelta(days=2)
    assert table["big"].nunique() == 2


@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        (".xlsx", lambda table, path: table.to_excel(path, startrow=2)),
        (".parquet", lambda table, path: table.set_index("time").to_parquet(path)),
        (".dta", lambda table, path: table.to_stata(path, write_index=False)),
        (".xpt", lambda table, path: pyreadstat.write_xport(table, str(path))),
    ],
)
def test_other_formats(suffix, write, tmp_path):
    path = tmp_path / f"data{suffix}"
    write(TABLE, path)
    assert_is_the_table(read(path))
    with pytest.raises(HazregError, match="--sep does not apply"):
        read(path, sep=";")
    path.write_bytes(b"time,event\n1,1\n")
    with pytest.raises(HazregError, match="Cannot read"):
        read(path)


def test_a_workbook_of_several_sheets_needs_one_named(tmp_path):
    with pd.ExcelWriter(tmp_path / "data.xlsx") as book:
        TABLE.head(1).to_excel(book, sheet_name="pilot", index=False)
        TABLE.to_excel(book, sheet_name="trial", index=False)
    with pytest.raises(HazregError, match="'pilot', 'trial'"):
        read(tmp_path / "data.xlsx")
    assert_is_the_table(read(tmp_path / "data.xlsx", sheet="trial"))


def test_a_workbook_with_notes_merged_cells_and_numbers_typed_as_text(tmp_path):
    table = pd.DataFrame({"time": [1.234, "2,5"], "event": [1, 0], "arm": ["drug", None]})
    with pd.ExcelWriter(tmp_path / "data.xlsx") as book:
        pd.DataFrame({"column": list(table)}).to_excel(book, sheet_name="notes")
        table.to_excel(book, sheet_name="trial", index=False)
        book.sheets["trial"].merge_cells("C2:C3")
    found = read(tmp_path / "data.xlsx", decimal=",")
    assert found.to_numpy().tolist() == [[1.234, 1, "drug"], [2.5, 0, "drug"]]


def test_stata_labels_make_a_factor_only_if_every_value_has_one(tmp_path):
    labels = {"arm": {1: "placebo", 2: "drug"}, "age": {99: "unknown"}}
    table = pd.DataFrame({"arm": [2, 1, 2], "age": [50, 99, 60]})
    table.to_stata(tmp_path / "data.dta", write_index=False, value_labels=labels)
    found = read(tmp_path / "data.dta", na=("99",))
    assert found["arm"].dtype == pd.CategoricalDtype(["placebo", "drug"], ordered=False)
    assert found["arm"].cat.codes.tolist() == [1, 0, 1]
    np.testing.assert_array_equal(found["age"], [50, np.nan, 60])


def test_a_tibble_from_r():
    table = read(FOLDER / "from-r" / "table.rds")
    assert table.iloc[1].isna().all()
    assert table.iloc[0].tolist() == [1, True, "placebo", "Genève", pd.Timestamp("2020-01-01")]
    assert table["arm"].cat.categories.tolist() == ["placebo", "drug"]


def outcome_of(read_text, text, **options):
    try:
        with warnings.catch_warnings(record=True) as shown:
            warnings.simplefilter("always")
            table = read_text(text, **options)
    except HazregError as error:
        return str(error)
    return table.to_csv(), table.dtypes.astype(str).tolist(), [str(w.message) for w in shown]


ODD_LINES = [
    *("", " ", "|||", "time|event|dose|arm", "Total|2|3|", "5|1|2", "5|1|2|a|", "5|1|2|a\r6|0|1|a"),
    *('5|1|2|"a|b"', '5|1|2|"a""b"', '5|1|2|"a', '5|1|2|"a" ', '5|1|2| "a|b"', '5|1|2|"a\nb"'),
    *('5|1|2|a"b', "5| 1|2| a", "5|1|NA|", '5|1|""|"a"', "5|1|Nan|a", "5|1|0x1|a", "5|1|-inf|é"),
]


@pytest.mark.parametrize("separator", ",;\t ")
def test_long_files_are_split_as_short_ones_are(separator, read_text, monkeypatch):
    """Arrow splits long, tidy files, and must agree with the csv module or stand aside."""
    rng, tidy_table, taken = np.random.default_rng(0), delimited._tidy_table, []

    def noting(*arguments):
        taken.append(tidy_table(*arguments))
        return taken[-1]

    for odd in ["7|0|1|b", *ODD_LINES]:
        for position in (3, 450, 500):
            lines = [f"{n + 1}|{n % 2}|{n / 8}|{'ab'[n % 2]}" for n in range(500)]
            lines.insert(position, odd)
            title, end = rng.choice(["", "Trial 7\n\n"]), rng.choice(["\n", "\r\n"])
            text = (
                title + end.join(["time|event|dose|arm", *lines]) + str(end) * int(rng.integers(3))
            )
            options = {"copied": ("arm",), "keep_empty_rows": True} if rng.random() < 0.5 else {}
            found = []
            for splitter in (noting, lambda *_: None):
                monkeypatch.setattr(delimited, "_tidy_table", splitter)
                found.append(outcome_of(read_text, text.replace("|", separator), **options))
            assert found[0] == found[1], (odd, position)
    assert sum(table is not None for table in taken) >= 12


def test_numbers_are_read_exactly(read_text):
    rng = np.random.default_rng(0)
    numbers = (rng.standard_normal(2000) * 10.0 ** rng.integers(-30, 30, 2000)).tolist()
    text = "time;event\n" + "".join(f"{number!r};1\n" for number in numbers)
    for spelt in (text.replace(";", ","), text.replace(".", ",")):
        assert read_text(spelt)["time"].tolist() == numbers


@pytest.mark.filterwarnings("error")
def test_a_frame_from_r_keeps_its_row_names_and_its_word_na():
    table = read(FOLDER / "from-r" / "awkward.rds")
    assert (table.index.tolist(), list(table)) == ([4, 2, 3], ["region", "lost", "day"])
    assert table["region"].fillna("missing").tolist() == ["NA", "NA", "missing"]
    assert table["lost"].tolist() == ["no", "NA", "NA"]
    assert table["day"].isna().tolist() == [False, False, True]

"""Files as people save them give the clean file's table, or a message that names the cause."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal
from pyarrow import parquet
from saved_models import FOLDER

from hazreg import HazregError, HazregWarning
from hazreg.cli import main
from hazreg.cli.tables import Request, read_table
from hazreg.formula import prepare

CLEAN = "time,event,dose,arm\n1200,1,0.5,None\n30,0,,drug\n7,1,12.25,\n"
TABLE = pd.DataFrame(
    {
        "time": [1200, 30, 7],
        "event": [1, 0, 1],
        "dose": [0.5, np.nan, 12.25],
        "arm": ["None", "drug", None],
    }
)
SAMPLES = Path(__file__).parent / "samples"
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
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "a space before quotes": CLEAN.replace(",drug", ', "drug"'),
    "aligned with spaces": "time event  dose arm\n1200  1 0.5 None\n  30  0  NA drug\n7 1 12.25 NA",
    "write.csv": with_row_names('"",'),
    "write.table, sorted": with_row_names("").replace('"1"', '"9"'),
    "files joined": "\ufeff" + CLEAN.replace("7,", "\ufefftime,event,dose,arm\n7,"),
    "write.table, unquoted": "time event dose arm\n1 1200 1 .5 None\n2 30 0 NA drug\n4 7 1 12.25 .",
    "empty first name": '"" time event dose arm\n4 1200 1 .5 None\n2 30 0 NA drug\n1 7 1 12.25 .',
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
        (f"time,id\n1,{10**19}\n2,{10**19 + 1}\n", "too many digits.*--text 'id'", None),
        ('id,time,event\n"P1",30,1,\n"P2",7,0,moved\n', "name each column", None),
        ("time,event\n", "no rows", None),
        ("time\tevent\tdose\n1.200\t1\t0,5\n30\t0\t2\n", "'1.200'", None),
        ("id,time,event,dose\n1,30,1,0,5\n2,7,0,1,5\n", "one cell more than the header", None),
        ('"time","event","note"\n"4",30,1,\n"2",7,0,\n', "such as '4', are row names", None),
        ("time\tevent\tnote\n1\t30\t1\t\n2\t7\t0\t\n", "such as '1', are row names", None),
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
        (".sav", lambda table, path: pyreadstat.write_sav(table, str(path))),
        (".zsav", lambda table, path: pyreadstat.write_sav(table, str(path), compress=True)),
        (".xlsm", lambda table, path: table.to_excel(path)),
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


@pytest.mark.parametrize("name", ["table.xls", "table.ods", "table.sas7bdat", "table.RData"])
def test_formats_that_other_programs_wrote(name):
    assert_is_the_table(read(SAMPLES / name))


@pytest.mark.parametrize("ending", ["gz", "zip", "bz2", "xz"])
def test_compressed_text(ending, tmp_path):
    TABLE.to_csv(tmp_path / f"data.csv.{ending}", sep=";", decimal=",", index=False)
    assert_is_the_table(read(tmp_path / f"data.csv.{ending}"))


def test_a_zip_file_must_hold_one_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("trial/a.csv", CLEAN)
        archive.writestr("__MACOSX/trial/._a.csv", "\0")
    assert_is_the_table(read(tmp_path / "data.zip"))
    with zipfile.ZipFile(tmp_path / "data.zip", "a") as archive:
        archive.writestr("b.csv", CLEAN)
    with pytest.raises(HazregError, match=r"'trial/a.csv', 'b.csv'"):
        read(tmp_path / "data.zip")


def test_a_hidden_sheet_is_read_only_by_name(tmp_path):
    with pd.ExcelWriter(tmp_path / "data.xlsx") as book:
        TABLE.to_excel(book, sheet_name="trial", index=False)
        TABLE.head(1).to_excel(book, sheet_name="old", index=False)
        book.sheets["old"].sheet_state = "hidden"
    assert_is_the_table(read(tmp_path / "data.xlsx"))
    assert len(read(tmp_path / "data.xlsx", sheet="old")) == 1


def test_a_workspace_of_several_frames():
    with pytest.raises(HazregError, match="data frames 'trial', 'sites'"):
        read(SAMPLES / "table.RData", ("Surv(time) ~ 1",))
    assert read(SAMPLES / "table.RData", sheet="sites")["time"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("suffix", "shown", "per_day", "days_to_2020"),
    [
        *((".dta", shown, 1, 21915) for shown in ("%tdDD/NN/CCYY", "%-td", "%dD_m_Y")),
        (".dta", "%tcDDmonCCYY_HH:MM", 86_400_000, 21915),
        *((".xpt", shown, 1, 21915) for shown in ("WORDDATE18.", "DDMMYYP10.", "MONYY7.")),
        (".xpt", "DTDATE9.", 86_400, 21915),
        *((".sav", shown, 86_400, 159_690) for shown in ("ADATE10", "MOYR8", "DATETIME23.2")),
    ],
)
def test_a_date_in_any_display_format(suffix, shown, per_day, days_to_2020, tmp_path):
    start = pd.Timestamp("2020-01-01").date()
    table = pd.DataFrame({"a": start, "b": (days_to_2020 + np.array([310.0, 5, np.nan])) * per_day})
    write = getattr(
        pyreadstat, {".dta": "write_dta", ".xpt": "write_xport"}.get(suffix, "write_sav")
    )
    write(table, str(tmp_path / f"data{suffix}"), variable_format={"b": shown})
    found = read(tmp_path / f"data{suffix}", ("b - a",))
    assert prepare("Surv(b - a) ~ 1", found)[1].y.time.tolist() == [310, 5]


def test_spss_labels_and_missing_codes(tmp_path):
    pyreadstat.write_sav(
        pd.DataFrame({"arm": [2, 1, 9]}),
        str(tmp_path / "data.sav"),
        variable_value_labels={"arm": {1: "placebo", 2: "drug", 9: "unknown"}},
        missing_ranges={"arm": [9]},
    )
    arm = read(tmp_path / "data.sav")["arm"].cat
    assert (arm.categories.tolist(), arm.codes.tolist()) == (["placebo", "drug"], [1, 0, -1])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("zstd", [False, True])
def test_columns_that_r_stores_in_its_own_ways(zstd, tmp_path):
    path = SAMPLES / "columns.rds"
    if zstd:
        packed = pa.compress(path.read_bytes(), "zstd", asbytes=True)
        (path := tmp_path / "columns.rds").write_bytes(packed)
    table = read(path)
    assert {name: table[name].dropna().tolist() for name in table.columns[:6]} == {
        "like_a_raw_mark": [24, 3, 24],
        "from_doubles": ["1", "2.5"],
        "from_integers": ["1", "2"],
        "coded": [50],
        "coded_text": ["a", "b"],
        "never": [pd.Timestamp("2020-01-01"), pd.Timestamp("9999-12-31")],
    }
    assert prepare("Surv(coded) ~ I(berlin >= '2020-01-02')", table)[1].x.tolist() == [[1]]


def test_a_date_in_a_formula_is_in_the_zone_of_the_file(read_text):
    table = read_text("time,b\n1,2020-01-01T00:00+01:00\n2,2020-01-02T00:00+01:00\n", ("time, b",))
    assert prepare("Surv(time) ~ I(b >= '2020-01-02')", table)[1].x.tolist() == [[0], [1]]


def test_faults_far_down_a_long_file_are_found(read_text):
    lines = ["time,event", *(f"{n + 1},{n % 2}" for n in range(9000))]
    table = read_text("\n".join([*lines[:5000], "", lines[0], *lines[5000:]]))
    assert table["time"].tolist() == list(range(1, 9001))
    for odd, cause in [("5", "has 1 cells"), ('5,"1', "of .* quotation"), ("5,1,", "has 3 cells")]:
        with pytest.raises(HazregError, match=f"Row 8001 {cause}"):
            read_text("\n".join([*lines[:8000], odd, *lines[8000:]]))


def test_a_file_of_several_blocks(read_text):
    lines = ["time,note", *(f"{n},{'x' * 1000}" for n in range(18_000))]
    assert read_text("\n".join(lines), ("time",))["time"].tolist() == list(range(18_000))
    with pytest.raises(HazregError, match="Row 18002 has 1 cells"):
        read_text("\n".join([*lines, "5"]), ("time",))


def test_a_cell_may_span_lines_but_stray_quotes_swallow_no_rows(read_text):
    top = "time,event,note\n" + "1,1,a\n" * 200
    table = read_text(top + '2,0,"moved,\nthen lost"\n3,1,a\n')
    assert table["note"].tolist()[-2:] == ["moved,\nthen lost", "a"]
    for ending in ('2,0,"a\n3,1,"b\n', '2,0,"cut sho', '2,0,"say \\"no\\""\n'):
        with pytest.raises(HazregError, match=r"Row 202 .* quotation mark"):
            read_text(top + ending)
    with pytest.raises(HazregError, match="Row 204 has 2 cells"):
        read_text(top + '2,0,"a\nb"\n\n3,1\n')


@pytest.mark.parametrize(
    "text", ['"age"\n"1" 50.5\n"2" 60.5\n', "age\n1\t50.5\n2\t60.5\n", "age\n50,5;\n60,5;\n"]
)
def test_one_column_whose_header_shows_no_separator(text, read_text):
    assert read_text(text, ("age",))["age"].tolist() == [50.5, 60.5]


def test_decimal_commas_in_one_column_are_not_row_names(read_text):
    text = '"age"\n50,5\n60,5\n'
    with pytest.raises(HazregError, match="--sep ';'"):
        read_text(text, ("age",))
    assert read_text(text, ("age",), sep=";")["age"].tolist() == [50.5, 60.5]


@pytest.mark.parametrize("ending", [",,\nage,sex,\n", ",\n,\n"])
def test_empty_rows_at_the_end_are_no_subjects(ending, read_text):
    header = "age,sex,\n" if "age" in ending else "age,sex\n"
    found = read_text(header + "50,1,\n,,\n60,2,\n" + ending, ("age",), keep_empty_rows=True)
    np.testing.assert_array_equal(found["age"], [50, np.nan, 60])


def test_empty_rows_between_others_can_be_kept(read_text):
    found = read_text("age\n50\n\n60\n\n", ("age",), keep_empty_rows=True)
    np.testing.assert_array_equal(found["age"], [50, np.nan, 60])


@pytest.mark.parametrize(
    ("content", "code", "missing"),
    [
        ("x\n-99.0\n1.5\n-99.00\n", "-99", [True, False, True]),
        ("x;y\n-99,0;1\n1,5;1\n", "-99", [True, False]),
        ("x;y\n-9,90;1\n1,5;1\n", "-9,9", [True, False]),
        ("x\n9.999\n1\n", "9,999", [False, False]),
        ("x\n999\n1\n", "999.0", [True, False]),
        ("x\n00\n0\n", "00", [True, False]),
    ],
)
def test_a_missing_code_is_matched_as_a_number(read_text, content, code, missing):
    assert read_text(content, ("x",), na=(code,))["x"].isna().tolist() == missing


def test_a_missing_code_may_be_a_date_or_a_value_label(tmp_path):
    days = pd.to_datetime(["1900-01-01", "2020-01-01"])
    table = pd.DataFrame({"age": [99.0, 55.0], "moment": days, "day": days.date})
    pyreadstat.write_sav(table, tmp_path / "data.sav", variable_value_labels={"age": {99: "Lost"}})
    table.drop(columns="age").to_parquet(tmp_path / "data.parquet")
    for name in ("data.sav", "data.parquet"):
        found = read(tmp_path / name, na=("Lost", "1900-01-01"))
        assert found.isna().sum(axis=1).tolist() == [found.shape[1], 0]


def test_a_missing_code_is_matched_in_single_precision(tmp_path):
    table = pd.DataFrame({"x": np.float32([99.9, 1.5])})
    table.to_stata(tmp_path / "data.dta")
    table.to_parquet(tmp_path / "data.parquet")
    for name in ("data.dta", "data.parquet"):
        assert read(tmp_path / name, na=("99.9",))["x"].isna().tolist() == [True, False]


@pytest.mark.parametrize("words", [["1", "--id", "g"], ["strata(g)"], [". - g + cluster(g)"]])
def test_groups_that_read_as_one_number_are_refused(tmp_path, capsys, words):
    (tmp_path / "data.csv").write_text("t,e,g\n1,1,1.1\n2,1,\n3,1,1.2\n4,1,1.10\n5,0,1.1\n")
    command = ["fit", "coxph", f"Surv(t, e) ~ {words[0]}", str(tmp_path / "data.csv"), *words[1:]]
    assert main(command) == 2
    assert "row 5, the column 'g' holds '1.10', the same number as '1.1'" in capsys.readouterr().err
    assert main([*command, "--text", "g"]) == 0


def test_long_identifiers_in_parquet_and_r_files_stay_apart(tmp_path):
    numbers = [10**17 + 1, 10**17 + 2, None]
    parquet.write_table(pa.table({"x": numbers}), tmp_path / "data.parquet")
    for path in (tmp_path / "data.parquet", SAMPLES / "integer64.rds"):
        assert read(path)["x"].tolist() == [*numbers[:2], pd.NA]

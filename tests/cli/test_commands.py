import argparse
import csv
import io
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from saved_models import FOLDER

import hazreg
from hazreg.cli import commands, main, report
from hazreg.cli.keywords import add_keywords, given_keywords
from hazreg.core.catalogue import model_names
from hazreg.core.errors import MissingDependencyError
from hazreg.rbridge.report import Comparison, CrossCheck
from hazreg.report.dialects import for_command_line

FORMULA = "Surv(time, status) ~ celltype + karno"
GROUPS = "Surv(time, status) ~ celltype"
NETWORK = {"hidden": (3, 2), "epochs": 2, "members": 1, "seed": 1}
MODELS = {
    "coxph": (FORMULA, "--ties breslow --robust", {"ties": "breslow", "robust": True}),
    "hare": (
        FORMULA,
        '--keep karno --keep celltype --linear true --include [["karno","time"]] --penalty 2',
        {"keep": ["karno", "celltype"], "linear": True, "include": [("karno", "time")]}
        | {"penalty": 2},
    ),
    "rsf": (FORMULA, "--ntree 40 --seed 1 --n-jobs 1", {"ntree": 40, "seed": 1}),
    "dse": (FORMULA, "--hidden 3,2 --epochs 2 --members 1 --seed 1", NETWORK),
    "deepsurv": (FORMULA, "--hidden 3,2 --epochs 2 --members 1 --seed 1", NETWORK),
    "survfit": (
        GROUPS,
        "--conf-type plain --subset age>50",
        {"conf_type": "plain", "subset": "age>50"},
    ),
    "survdiff": (
        GROUPS,
        "--rho 1 --weights trt --weight-type frequency",
        {"rho": 1, "weights": "trt", "weight_type": "frequency"},
    ),
}
VETERAN = hazreg.datasets.load("veteran")


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_command(*words, code=0):
        assert main([str(word) for word in words]) == code
        return capsys.readouterr()

    return run_command


@pytest.fixture
def without_r(monkeypatch):
    def missing(_):
        raise MissingDependencyError("R is not installed.")

    monkeypatch.setattr(report, "crosscheck", missing)
    monkeypatch.setattr("hazreg.rbridge.crosscheck", missing)


@pytest.mark.parametrize("model", MODELS)
def test_fit_prints_the_summary_and_writes_a_report(model, run, without_r, tmp_path):
    formula, options, keywords = MODELS[model]
    printed = run("fit", model, formula, "veteran", *options.split(), "--report", "page.html")
    assert printed.out == f"{getattr(hazreg, model)(formula, VETERAN, **keywords).summary()}\n"
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    sources = re.findall(r'(?:src|href)="(\w+)', page)
    assert set(sources) == (set() if model == "survdiff" else {"data"})
    assert "No. events" in page
    assert "Not run" in page
    assert "Not drawn" not in page


@pytest.mark.parametrize("model", model_names())
def test_help_describes_every_option(model, run):
    assert model in run("fit", "--help").out
    lines = run("fit", model, "--help").out.splitlines()
    assert any(line.startswith("  --weight-type") for line in lines)
    assert "See help(" not in " ".join(" ".join(lines).split()), "Describe it under Args."


@pytest.mark.parametrize("model", model_names())
def test_whole_weights_ask_for_their_type_as_an_option(model, run):
    formula = GROUPS.replace("status", "factor(status)") if model == "finegray" else GROUPS
    said = run("fit", model, formula, "veteran", "--weights", "trt", code=2).err
    assert "--weight-type frequency" in said
    assert "--weight-type sampling" in said


@pytest.mark.parametrize(
    ("options", "keywords"),
    [("--id id", {"id": "id"}), ("--id false", {"id": False}), ("--cluster id", {"cluster": "id"})],
)
def test_subjects_and_clusters(options, keywords, run):
    formula, heart = "Surv(start, stop, event) ~ age + transplant", hazreg.datasets.load("heart")
    words = ("fit", "coxph", formula, "heart", "--robust")
    expected = hazreg.coxph(formula, heart, robust=True, **keywords).summary()
    assert run(*words, *options.split()).out == f"{expected}\n"


def test_a_missing_id_is_asked_for_as_an_option(run):
    words = ("fit", "rsf", "Surv(start, stop, event) ~ age", "heart", "--ntree", 5)
    assert "--id false if every row" in run(*words, code=2).err


def test_a_new_keyword_needs_no_code():
    def model(formula, data, *, lambdas: Sequence[float] | float | str = "auto", cause: Any):
        """A model.

        Args:
            lambdas: The penalties, unless ``cause="death"``.
        """

    parser = argparse.ArgumentParser()
    add_keywords(parser, model)
    assert "unless --cause death" in parser.format_help()
    for text, expected in [("0.5", 0.5), ("1,2.5", [1, 2.5]), ("auto", "auto")]:
        given = parser.parse_args(["--lambdas", text, "--cause", "relapse"])
        assert given_keywords(given) == {"lambdas": expected, "cause": "relapse"}


def test_messages_keep_quoted_text_and_formulas():
    text = "A subject's 'id=False' and ns(x, k=3) stay. Pass k=4, robust=False or id=."
    assert for_command_line(text, ["id", "k", "robust"], ["robust"]) == (
        "A subject's 'id=False' and ns(x, k=3) stay. Pass --k 4, --no-robust or --id."
    )


@pytest.mark.live_r
@pytest.mark.parametrize("model", ["coxph", "hare", "survfit", "survdiff"])
def test_crosscheck(model, run, tmp_path):
    assert "agrees with R" in run("crosscheck", model, GROUPS, "veteran", "--report", "r.html").out
    assert 'class="agrees"' in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_crosscheck_exit_codes(run, without_r, monkeypatch):
    assert "R is not installed" in run("crosscheck", "coxph", FORMULA, "veteran", code=3).err
    differs = CrossCheck(FORMULA, "R", (Comparison("Fit", "llf", 1.0, 2.0, 0.5, False),))
    monkeypatch.setattr("hazreg.rbridge.crosscheck", lambda _: differs)
    assert "DIFFERS" in run("crosscheck", "coxph", FORMULA, "veteran", code=1).out


def test_predict_gives_the_librarys_numbers_in_full(run, tmp_path):
    run("fit", "coxph", FORMULA, "veteran", "--save", "fit")
    (tmp_path / "new.csv").write_text("id;karno;celltype\n007;60,5;large\n=1+1;;adeno\n")
    options = "--times 30,365.25 --quantiles 0.25 --risk --id id"
    printed = run("predict", "fit", "new.csv", *options.split())
    header, first, second = csv.reader(io.StringIO(printed.out))
    fit, row = hazreg.coxph(FORMULA, VETERAN), {"karno": 60.5, "celltype": "large"}
    curves = fit.predict(row)
    expected = [*curves.survival([30, 365.25]).iloc[0], *curves.quantile(0.25), *fit.risk(row)]
    assert header == ["id", "survival_30", "survival_365.25", "quantile_0.25", "risk"]
    assert [first[0], *map(float, first[1:])] == ["007", *expected]
    assert second == ["'=1+1", "NA", "NA", "NA", "NA"]
    assert "1 of 2 rows" in printed.err

    table = pd.read_csv(io.StringIO(run("predict", "fit", "veteran").out))
    assert_array_equal(table["row"], range(1, 138))
    assert_array_equal(table["median"], fit.predict().median())


def test_levels_that_look_like_numbers_stay_levels_in_new_data(run, tmp_path):
    data = VETERAN.assign(stage=VETERAN["celltype"].cat.rename_categories(["01", "a", "b", "c"]))
    fit = hazreg.survfit("Surv(time, status) ~ stage", data)
    fit.save("fit")
    (tmp_path / "new.csv").write_text("stage\n01\n")
    median = fit.predict({"stage": "01"}).median().iloc[0]
    assert run("predict", "fit", "new.csv").out == f"row,median\n1,{median:g}\n"


def test_an_empty_line_of_a_single_column_is_a_subject(run, tmp_path):
    run("fit", "coxph", "Surv(time, status) ~ karno", "veteran", "--save", "fit")
    (tmp_path / "new.csv").write_text('karno\n60\n""\n70\n\n')
    assert run("predict", "fit", "new.csv").out.splitlines()[2] == "2,NA"


def test_predict_from_a_polspline_fit(run):
    path = FOLDER / "from-r" / "polspline.rds"
    printed = run("predict", path, "gbsg", "--names", "er,size,age", "--times", "9")
    assert len(printed.out.splitlines()) == 687


def test_names_and_levels_stay_text(run, without_r, tmp_path):
    levels = ["=cmd()", "<script>alert(1)</script>", r"$\input{x}", "b<script>"]
    data = VETERAN.assign(**{"<img x>": VETERAN["celltype"].cat.rename_categories(levels)})
    data.to_csv(tmp_path / "<b>.csv" if os.name == "posix" else "b.csv", index=False)
    source = next(tmp_path.glob("*.csv"))
    for model in ("coxph", "survfit"):
        command = ["fit", model, "Surv(time, status) ~ `<img x>`", source]
        page = run(*command, "--format", "html", "--report", "r.html").out
        page += (tmp_path / "r.html").read_text(encoding="utf-8")
        assert "&lt;script&gt;" in page
        assert not re.search("<script|<img x|<b>", page)
        assert r"\input" not in run(*command, "--format", "latex").out
        cells = [
            c for row in csv.reader(io.StringIO(run(*command, "--format=csv").out)) for c in row
        ]
        assert not any(cell.startswith("=") for cell in cells)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["fit", "cox", FORMULA, "veteran"], "Did you mean 'coxph'"),
        (["fit", "crosscheck", FORMULA, "veteran"], "no model"),
        (["fit", "coxph", FORMULA], "required: DATA"),
        (["fit", "coxph", FORMULA, "absent.csv"], "no file 'absent.csv'"),
        (["fit", "coxph", FORMULA, "."], "Cannot read"),
        (["fit", "coxph", "Surv(time, status) ~ (", "veteran"], "formula"),
        (["fit", "coxph", FORMULA, "lung"], "no column 'celltype'"),
        (["fit", "coxph", FORMULA, "veteran", "--ntree", "5"], "unrecognized"),
        (["fit", "rsf", FORMULA, "veteran", "--ntree", "many"], "invalid int"),
        (["fit", "hare", FORMULA, "veteran", "--include", "[["], "invalid"),
        (["fit", "coxph", FORMULA, "veteran", "--save", "a/b"], "no folder"),
        (["fit", "coxph", FORMULA, "data.csv", "--report", "./data.csv"], "different files"),
        (["fit", "coxph", FORMULA, "data.csv", "--encoding", "klingon"], "unknown encoding"),
        (["fit", "survdiff", GROUPS, "veteran", "--save", "fit"], "no --save"),
        (["predict", "data.csv", "veteran"], "not a saved hazreg model"),
        (["predict", "fit", "veteran", "--quantity", "hazard"], "needs --times"),
        (["predict", "fit", "veteran", "--quantiles", "50"], "--quantiles: give probabilities"),
        (["predict", "fit", "veteran", "--times", "1y"], "--times: give numbers"),
        (["fit", "coxph", "data.csv", FORMULA], "The formula comes before the data"),
    ],
)
def test_bad_input_gets_a_message_and_no_output(words, cause, run):
    VETERAN.to_csv("data.csv")
    printed = run(*words, code=2)
    assert printed.out == ""
    assert cause in printed.err


@pytest.mark.parametrize(("failure", "code"), [(KeyboardInterrupt, 130), (ZeroDivisionError, 4)])
def test_failures_show_no_traceback(failure, code, run, monkeypatch):
    def fail(*_):
        raise failure

    monkeypatch.setattr(commands, "read_table", fail)
    assert run("fit", "coxph", FORMULA, "veteran", code=code).err.startswith("hazreg: ")


@pytest.mark.skipif(os.name != "posix", reason="pipes")
def test_a_closed_pipe_is_silent():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [sys.executable, "-m", "hazreg", "fit", "survdiff", GROUPS, "-"],
        input=VETERAN.to_csv().encode(),
        stdout=writer,
        stderr=subprocess.PIPE,
    )
    os.close(writer)
    assert done.returncode == 141
    assert b"Error" not in done.stderr


def test_the_first_command_imports_only_what_it_needs():
    script = (
        "import sys; from hazreg.cli import main;"
        "main(['fit', 'hare', 'Surv(time, event) ~ er + size + age', 'gbsg']); print(*sys.modules)"
    )
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    others = {f"hazreg.models.{name}" for name in ("cox", "deep", "forest", "kaplan_meier")}
    assert "hazreg.models.hare" in modules
    assert not modules & {*others, "matplotlib", "scipy.stats", "rpy2", "rdata"}


def test_identifiers_from_typed_files_are_spelt_out(run, tmp_path):
    run("fit", "coxph", FORMULA, "veteran", "--save", "fit")
    new = VETERAN[:2].assign(mrn=[198503121230.0, None], day=pd.to_datetime(["2020-01-01", None]))
    new.to_parquet(tmp_path / "new.parquet")
    lines = run("predict", "fit", "new.parquet", "--id", "mrn", "--id", "day").out.splitlines()
    assert [line.split(",")[:2] for line in lines[1:]] == [
        ["198503121230", "2020-01-01"],
        ["NA"] * 2,
    ]


def test_predictions_under_competing_risks_ask_for_the_cause(run):
    run("fit", "coxph", "Surv(time, factor(status)) ~ age", "pbc", "--save", "causes.hazreg")
    assert "with --cause and one of '1', '2'" in run("predict", "causes.hazreg", "pbc", code=2).err
    header = run("predict", "causes.hazreg", "pbc", "--times", "1000").out.partition("\n")[0]
    assert header == "row,incidence_1_1000,incidence_2_1000"

"""The R package passes R CMD check, which runs its testthat tests, and its examples run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from manual_pages import outputs

from hazreg.core.catalogue import model_names
from hazreg.rbridge.embedded import r_home

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "R" / "hazreg"
PAGES = ["docs/r-package.md", "vignettes/coming-from-r.md"]


def run(folder, program, *arguments, **variables):
    environment = os.environ | {
        "RETICULATE_PYTHON": sys.executable,
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "LC_ALL": "C.UTF-8",
    }
    command = [r_home() / "bin" / program, *arguments]
    # This waits for the output to close, so it also fails if a worker process outlives R.
    captured = {"capture_output": True, "encoding": "utf-8", "timeout": 300}
    done = subprocess.run(command, cwd=folder, env=environment | variables, **captured)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "leaked" not in done.stderr, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    run(folder, "R", "CMD", "INSTALL", "--no-docs", "--no-test-load", "--library=.", PACKAGE)
    return folder


@pytest.mark.live_r
def test_the_package_passes_its_check(tmp_path):
    # The check reads the repositories' indexes. An empty local one keeps it off the network.
    (tmp_path / "src" / "contrib").mkdir(parents=True)
    (tmp_path / "src" / "contrib" / "PACKAGES").touch()
    profile = tmp_path / "profile.R"
    profile.write_text('options(repos = c(CRAN = Sys.getenv("EMPTY_REPOSITORY")))\n')
    offline = {"R_PROFILE_USER": str(profile), "EMPTY_REPOSITORY": tmp_path.as_uri()}
    run(tmp_path, "R", "CMD", "build", PACKAGE)
    (archive,) = tmp_path.glob("*.tar.gz")
    whole = {"_R_CHECK_TESTS_NLINES_": "0"}
    report = run(tmp_path, "R", "CMD", "check", "--no-manual", archive, **offline, **whole)
    assert "Status: OK" in report, report
    tests = (tmp_path / "hazreg.Rcheck" / "tests" / "testthat.Rout").read_text(encoding="utf-8")
    assert re.search(r"FAIL 0 \| WARN 0 \| SKIP 0 \| PASS [1-9]", tests), tests


@pytest.mark.live_r
@pytest.mark.parametrize("page", PAGES)
def test_the_r_examples_print_what_the_page_shows(page, library, tmp_path):
    text = (ROOT / page).read_text(encoding="utf-8")
    blocks = re.findall(r"^```r\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert blocks
    (tmp_path / "examples.R").write_text('cat("\\f")\n'.join(blocks), encoding="utf-8")
    printed = iter(run(tmp_path, "Rscript", "examples.R", R_LIBS=str(library)).split("\f"))
    shown = outputs(ROOT / page, "r", lambda block: next(printed))
    reports = [output.report(page) for output in shown if output.is_stale]
    assert not reports, "\n".join(reports)


@pytest.mark.live_r
def test_a_missing_python_is_explained(library):
    code = "tryCatch(hazreg::hz_load('model'), hazreg_error = function(e) cat(e$message))"
    absent = str(library / "absent")
    said = run(library, "Rscript", "-e", code, R_LIBS=str(library), RETICULATE_PYTHON=absent)
    assert "needs a Python in which hazreg is installed" in said


@pytest.mark.live_r
def test_worker_processes_end_quietly_with_r(library, tmp_path):
    code = """
    library(hazreg)
    cat(hz_crosscheck(hz_coxph(Surv(time, status) ~ age, survival::lung))$ok)
    reticulate::py_run_string("from hazreg.resampling import resample")
    reticulate::py_run_string("resample(lambda rng: 1, 200, rows=3000, n_jobs=2, progress=False)")
    """
    (tmp_path / "workers.R").write_text(code)
    assert run(tmp_path, "Rscript", "workers.R", R_LIBS=str(library)) == "TRUE"


def test_each_short_form_names_a_model():
    """A model without one is fitted by hz_fit."""
    source = (PACKAGE / "R" / "fit.R").read_text(encoding="utf-8")
    assert set() < set(re.findall(r'front_end\("(\w+)"\)', source)) <= set(model_names())

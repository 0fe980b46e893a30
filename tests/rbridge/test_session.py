import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from hazreg.core.errors import MissingDependencyError
from hazreg.rbridge.report import compare_values
from hazreg.rbridge.session import RError, run_r


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def test_without_r_the_error_says_how_to_get_it(tmp_path):
    code = "import hazreg as h; h.crosscheck(h.hare('Surv(t) ~ 1', {'t': [1, 2]}))"
    error = python(code, R_HOME=str(tmp_path)).stderr.strip()
    assert "MissingDependencyError: This needs R and rpy2" in error
    assert "conda create" in error


@pytest.mark.live_r
def test_data_make_the_round_trip_as_data():
    name = '"); stop("ran"); c("'
    frame = pd.DataFrame({name: pd.Categorical([name, None], ["b", name]), "x": [1, np.nan]})
    matrix = np.arange(6.0).reshape(2, 3)
    back = run_r("function(d, m) list(d = d, t = t(m), call = quote(stop()))", d=frame, m=matrix)
    assert back["d"][name] == [name, None]
    assert_array_equal(back["d"]["x"], [1, np.nan])
    assert_array_equal(back["t"], matrix.T)
    assert back["call"] is None


@pytest.mark.live_r
def test_errors_and_crashes_in_r_leave_python_working():
    with pytest.raises(RError, match="R stopped with: no good"):
        run_r("function() stop('no good')")
    with pytest.raises(MissingDependencyError, match="R package absentpackage"):
        run_r("function() 1", ["absentpackage"])
    with pytest.raises(RError, match="crashed"):
        run_r("function() tools::pskill(Sys.getpid(), tools::SIGKILL)")
    assert run_r("function(x) x + 1", x=1) == 2


@pytest.mark.live_r
@pytest.mark.parametrize("order", ["TRK", "RKT"])
def test_r_tensorflow_and_kernels_work_in_any_order(order):
    steps = {
        "T": "import tensorflow; assert int(tensorflow.add(1, 1)) == 2",
        "R": "from hazreg.rbridge.session import versions; versions('survival')",
        "K": "import hazreg as h; assert h.crosscheck(h.hare('Surv(t) ~ 1', {'t': range(30)})).ok",
    }
    done = python("\n".join(steps[step] for step in order))
    assert done.returncode == 0, done.stderr


def fake_rpy2(folder):
    """It finds R in `folder`, as the real one may in Windows' registry, and fails to load it."""
    (folder / "rpy2").mkdir()
    (folder / "rpy2" / "__init__.py").touch()
    (folder / "rpy2" / "situation.py").write_text(f"def get_r_home(): return {str(folder)!r}")
    (folder / "rpy2" / "rinterface.py").write_text("raise OSError('version CXXABI not found')")


def test_rpy2_finds_an_r_that_is_on_no_path(tmp_path):
    (tmp_path / "library").mkdir()
    fake_rpy2(tmp_path)
    code = (
        "import sys; from hazreg.rbridge.embedded import r_home; sys.prefix = 'x'; print(r_home())"
    )
    found = python(code, R_HOME="", PATH="", PYTHONPATH=before_the_path(tmp_path))
    assert found.stdout.strip() == str(tmp_path)


def before_the_path(folder):
    return os.pathsep.join([str(folder), *sys.path])


@pytest.mark.live_r
def test_r_ignores_the_working_folder_and_finds_the_users_libraries(tmp_path, monkeypatch):
    home, work = tmp_path / "home", tmp_path / "work"
    (home / "mine").mkdir(parents=True)
    work.mkdir()
    (home / ".Rprofile").write_text('.libPaths("~/mine"); cat("Welcome"); message("Hello")\n')
    (work / ".Rprofile").write_text('file.create("ran")\n')
    save = "function(file) { .First <- function() file.create('ran'); save(.First, file = file) }"
    run_r(save, file=str(work / ".RData"))
    monkeypatch.chdir(work)
    monkeypatch.delenv("R_PROFILE_USER", raising=False)
    code = "from hazreg.rbridge.session import run_r; print(run_r('function() .libPaths()')[0])"
    done = python(code, HOME=str(home))
    assert (done.stdout.strip(), done.stderr) == (str((home / "mine").resolve()), "")
    assert not (work / "ran").exists()


def test_an_r_that_will_not_load_is_explained(tmp_path):
    (tmp_path / "library").mkdir()
    fake_rpy2(tmp_path)
    code = "from hazreg.rbridge.embedded import interface; interface()"
    error = python(code, R_HOME=str(tmp_path), PYTHONPATH=before_the_path(tmp_path)).stderr
    assert "MissingDependencyError: R cannot be loaded into this process" in error


def test_values_agree_only_within_tolerance_and_nan_only_with_nan():
    assert compare_values("", "", [1, np.nan, np.inf], [1 + 1e-9, np.nan, np.inf], 1e-8).ok
    assert not compare_values("", "", [1, 2], [1, 2 + 1e-7], 1e-8).ok
    assert not compare_values("", "", [1, np.nan], [1, 2], 1e-8).ok
    assert not compare_values("", "", [1], [1, 1], 1e-8).ok

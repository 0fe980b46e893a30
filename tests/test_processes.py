"""Threads, forks and Ctrl-C leave every model working, and nothing changes the caller's data."""

import contextlib
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from every_model import KINDS, fit_model, keywords_of
from numpy.testing import assert_allclose, assert_array_equal
from simulated_follow_up import follow_up

import hazreg
from hazreg.rbridge.session import RError, run_r
from hazreg.resampling import resample

DATA = follow_up(200, ties=False)
ENDLESS = {
    "rsf": {"ntree": 1_000_000},
    "dse": {"epochs": 100_000, "validation": 0, "members": 4},
    "deepsurv": {"epochs": 100_000, "validation": 0, "members": 4},
    "hare-bagged": {"bag": 10_000},
}
# On a busy machine a process may end before joblib's tracker hears that a lock was freed.
# Python prints each of the two warnings with a line of source under it.
LOCK_FREED_UNHEARD = re.compile(
    r".*UserWarning: resource_tracker: .*(leaked sem\w+ objects|FileNotFoundError).*\n  .*\n"
)
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and process groups")


def fit_silently(kind, data, **keywords):
    silent = {"progress": False} if "progress" in keywords_of(kind) else {}
    return fit_model(kind, data, **silent, **keywords)


def answer(kind):
    return fit_silently(kind, DATA).predict(DATA[:5]).survival([0.5, 1]).to_numpy()


def in_new_process(function):
    """Run a function of this file in a process group of its own. Return its standard error."""
    done = subprocess.run(
        [sys.executable, "-c", f"import {Path(__file__).stem} as t; t.{function.__name__}()"],
        cwd=Path(__file__).parent,
        capture_output=True,
        text=True,
        timeout=300,
        start_new_session=True,
    )
    assert done.returncode == 0, done.stderr
    return LOCK_FREED_UNHEARD.sub("", done.stderr)


def press_ctrl_c_during(work):
    """As a terminal does it: to the whole group, helpers included.

    Python drops an interrupt that lands in a finaliser, so it is pressed again if need be.
    """
    assert os.getpgrp() == os.getpid()
    stopped = threading.Event()

    def press():
        for delay in (0.4, 30, 30):
            if not stopped.wait(delay):
                os.killpg(os.getpid(), signal.SIGINT)

    presser = threading.Thread(target=press)
    with contextlib.suppress(KeyboardInterrupt):
        presser.start()
        while True:
            work()
    stopped.set()
    presser.join()


def test_fits_from_several_threads_at_once():
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(answer, KINDS * 3))
    assert_array_equal(together, [answer(kind) for kind in KINDS] * 3)


def interrupt_then_fork():
    before = {kind: answer(kind) for kind in KINDS}
    large = follow_up(2_000, ties=False)
    for kind, expected in before.items():
        press_ctrl_c_during(partial(fit_silently, kind, large, **ENDLESS.get(kind, {})))
        assert_array_equal(answer(kind), expected)
    del before["deepsurv"]  # It starts a new Python just as dse does, which takes seconds.
    warnings.simplefilter("ignore", DeprecationWarning)  # Python's own, on forking with threads.
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert_allclose(pool.map(answer, before, chunksize=1), [*before.values()], rtol=1e-6)


@posix
def test_fits_after_ctrl_c_and_after_a_fork():
    in_new_process(interrupt_then_fork)  # A worker that was still starting may print a traceback.


def resample_at_length():
    return resample(lambda rng: os.getpid(), 200, rows=3000, n_jobs=2, progress=False).values


def resample_then_fork():
    assert os.getpid() not in resample_at_length()
    warnings.simplefilter("ignore", DeprecationWarning)
    run_in_a_fork(resample_at_length)


def run_in_a_fork(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@posix
def test_resampling_in_the_fork_of_a_process_that_has_workers():
    assert not in_new_process(resample_then_fork)


def add_in_r():
    assert run_r("function(x) x + 1", x=1) == 2


def interrupt_and_fork_r():
    add_in_r()
    press_ctrl_c_during(lambda: None)
    add_in_r()
    press_ctrl_c_during(lambda: run_r("function() Sys.sleep(1000)"))
    with pytest.raises(RError):
        run_r("function() invokeRestart('abort')")
    assert "rpy2.rinterface" not in sys.modules

    busy = threading.Thread(target=run_r, args=("function() Sys.sleep(1)",))
    busy.start()
    busy.join(0.3)
    warnings.simplefilter("ignore", DeprecationWarning)
    run_in_a_fork(add_in_r)


@posix
@pytest.mark.live_r
def test_r_after_ctrl_c_and_after_a_fork():
    assert not in_new_process(interrupt_and_fork_r)


# With psutil, joblib replaces a worker that has grown by 300 MB. It looks once a second.
def grow(rng):
    time.sleep(0.4)
    vars(sys).setdefault("ballast", []).append(np.ones(20_000_000))
    return os.getpid()


def outgrow_workers():
    warnings.simplefilter("error", UserWarning)
    with joblib.parallel_config(backend="loky"):
        assert len(set(resample(grow, 16, n_jobs=2, progress=False).values)) > 2


def outgrow_r():
    warnings.simplefilter("error", UserWarning)
    first = run_r("function() Sys.getpid()")
    run_r("function() { Sys.sleep(1.1); ballast <<- runif(5e7); 0 }")
    assert run_r("function() Sys.getpid()") != first


@pytest.mark.parametrize(
    "outgrow", [outgrow_workers, pytest.param(outgrow_r, marks=pytest.mark.live_r)]
)
def test_a_worker_is_replaced_silently_even_where_warnings_are_errors(outgrow):
    pytest.importorskip("psutil")
    assert not in_new_process(outgrow)


@pytest.mark.parametrize("kind", KINDS)
def test_the_callers_data_is_neither_changed_nor_held(kind):
    columns = {name: DATA[name].to_numpy(copy=True) for name in ("time", "event", "x", "arm")}
    weights, subset = DATA.share.to_numpy(copy=True), DATA.site.to_numpy() >= 0
    fit = fit_model(kind, columns, weights=weights, subset=subset)
    scores = hazreg.evaluate(fit, columns, weights=weights)
    pd.testing.assert_frame_equal(pd.DataFrame(columns), DATA[list(columns)], check_dtype=False)
    assert_array_equal(weights, DATA.share)
    assert subset.all()

    expected = fit.predict().survival(1)
    for array in (columns["time"], columns["x"], weights):
        np.random.default_rng(0).shuffle(array)
    pd.testing.assert_frame_equal(fit.predict().survival(1), expected)
    pd.testing.assert_frame_equal(hazreg.evaluate(fit.refit(), DATA, weights="share"), scores)

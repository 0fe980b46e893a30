import os
import sys
import threading
import time
import types
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest

from hazreg import HazregError, HazregWarning
from hazreg.numerics.threads import thread_count
from hazreg.resampling import percentile_interval, resample, resample_number


def make_task(pause=0.0):
    """A closure, so that workers need not import this module."""

    def task(rng):
        time.sleep(pause)
        warnings.warn("noted", HazregWarning, stacklevel=1)
        if resample_number(rng) == 7:
            raise HazregError("unlucky")
        return rng.random(), os.getpid(), thread_count(2), threading.get_ident()

    return task


def run(pause=0.0, **keywords):
    with pytest.warns(HazregWarning, match="1 of 200 resamples failed.*unlucky") as shown:
        found = resample(make_task(pause), 200, seed=5, progress=False, **keywords)
    spawned = np.random.default_rng(5).spawn(200)
    assert [value[0] for value in found.values] == [spawned[b].random() for b in found.numbers]
    assert found.numbers == [b for b in range(200) if b != 7]
    assert (found.failures, found.warnings) == ({7: "unlucky"}, {"noted": 200})
    assert [w.category for w in shown].count(HazregWarning) == 1
    return found.values


def places(values):
    """Where the resamples ran, and how many of two threads each could use."""
    here = {(True, True): "here", (True, False): "thread"}
    return {
        (here.get((process == os.getpid(), thread == threading.get_ident()), "process"), cores)
        for _, process, cores, thread in values
    }


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({"rows": 500, "pause": 0.002}, ("here", 2)),
        ({"rows": 3000}, ("process", 1)),
        ({"rows": 3000, "prefer": "threads"}, ("here", 2)),
        ({"rows": 10_000}, ("thread", 1)),
    ],
)
def test_the_size_of_a_job_alone_decides_where_it_runs(keywords, expected):
    assert places(run(n_jobs=2, **keywords)) == {expected}


@pytest.mark.parametrize("rows", [3000, 10_000])
def test_joblibs_limits_are_honoured(rows, monkeypatch):
    with joblib.parallel_config(n_jobs=1):
        assert thread_count(None) == 1
        assert places(run(rows=rows)) == {("here", 1)}
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert thread_count(None) == thread_count(-1) == 1
    assert places(run(rows=rows)) == {("here", 1)}


def test_a_configured_backend_is_used():
    with joblib.parallel_config(backend="threading", n_jobs=2):
        assert places(run()) == {("thread", 1)}
        assert places(run(n_jobs=1)) == {("here", 1)}


def test_functions_that_no_worker_can_receive_still_run(monkeypatch):
    module = types.ModuleType("only_in_this_process")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec("def draw(rng): return rng.random()", vars(module))
    lock = threading.Lock()
    expected = [rng.random() for rng in np.random.default_rng(5).spawn(200)]
    for task in (module.draw, lambda rng: lock and rng.random()):
        assert resample(task, 200, seed=5, rows=3000, n_jobs=2, progress=False).values == expected


def test_a_dask_cluster_gives_the_same_numbers():
    from dask.distributed import Client, LocalCluster

    place = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **place) as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        assert {value[1] for value in run()} <= set(client.run(os.getpid).values())


def test_the_forking_backend_is_refused():
    with (
        joblib.parallel_config(backend="multiprocessing"),
        pytest.raises(HazregError, match="loky"),
    ):
        resample(make_task(), 2)


def test_runs_on_several_threads_restore_the_warning_filters():
    before = list(warnings.filters), warnings.showwarning
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda n: resample(make_task(0.002), n, n_jobs=1), [2, 7, 4]))
    assert [each.warnings["noted"] for each in found] == [2, 7, 4]
    assert (warnings.filters, warnings.showwarning) == before


def test_too_many_failures_and_faults_stop_the_run():
    with pytest.raises(HazregError, match=r"11 of the first 11 .* division by zero"):
        resample(lambda rng: 1 / 0, 100)
    with warnings.catch_warnings(action="error"), pytest.raises(HazregError, match="only 10 of"):
        resample(lambda rng: 1 / 0, 100, rows=10_000, n_jobs=2)
    with pytest.raises(AttributeError):
        resample(lambda rng: rng.nonsense, 100)


def test_percentiles_are_order_statistics():
    np.testing.assert_allclose(percentile_interval(np.arange(1, 200)), [5, 195])


def test_n_jobs_also_limits_the_tasks_own_threads():
    assert {value[2] for value in run(n_jobs=1)} == {1}

import os
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest

from hazreg import HazregError, HazregWarning, resampling
from hazreg.data.sampler import Sampler
from hazreg.numerics.threads import thread_count
from hazreg.resampling import percentile_interval, resample, resample_number


def make_task(pause=0.0):
    """A closure, so that workers need not import this module."""

    def task(rng):
        time.sleep(pause)
        warnings.warn("noted", HazregWarning, stacklevel=1)
        if resample_number(rng) == 7:
            raise HazregError("unlucky")
        return rng.random(), os.getpid(), thread_count(2)

    return task


def run(pause=0.0, **keywords):
    with pytest.warns(HazregWarning, match="1 of 40 resamples failed.*unlucky") as shown:
        found = resample(make_task(pause), 40, seed=5, progress=False, **keywords)
    spawned = np.random.default_rng(5).spawn(40)
    assert [value[0] for value in found.values] == [spawned[b].random() for b in found.numbers]
    assert found.numbers == [b for b in range(40) if b != 7]
    assert (found.failures, found.warnings) == ({7: "unlucky"}, {"noted": 40})
    assert [w.category for w in shown].count(HazregWarning) == 1
    return found.values


def test_a_small_job_starts_no_process():
    assert {value[1] for value in run()} == {os.getpid()}


def test_a_long_job_moves_to_workers_that_use_one_thread_each(monkeypatch):
    monkeypatch.setattr(resampling, "_COLD_START", 0.1)
    monkeypatch.setattr(resampling.runner._Workers, "last_used", -np.inf)
    _, process, threads = run(0.02, n_jobs=2)[-1]
    assert process != os.getpid()
    assert threads == 1


def test_threads():
    assert run(0.002, n_jobs=2, prefer="threads")[-1][1:] == (os.getpid(), 1)
    with joblib.parallel_config(backend="threading", n_jobs=2):
        assert run()[0][1:] == (os.getpid(), 1)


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
        assert {value[1] for value in run(0.01)} <= set(client.run(os.getpid).values())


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
    with pytest.raises(AttributeError):
        resample(lambda rng: rng.nonsense, 100)


def test_subjects_are_drawn_whole():
    groups, rng = np.array([5, 0, 5, 9, 0, 5, 2]), np.random.default_rng(0)
    sampler = Sampler(7, groups)
    for _ in range(20):
        for draw, count in [(sampler.bootstrap(rng), 4), (sampler.subsample(rng, 0.5), 2)]:
            assert set(draw.groups) == set(range(count))
            for subject in range(count):
                rows = draw.rows[draw.groups == subject]
                assert rows.tolist() == np.flatnonzero(groups == groups[rows[0]]).tolist()
    assert len(set(Sampler(100).subsample(rng, 0.632).rows)) == 63


def test_percentiles_are_order_statistics():
    np.testing.assert_allclose(percentile_interval(np.arange(1, 200)), [5, 195])


def test_n_jobs_also_limits_the_tasks_own_threads():
    assert {value[2] for value in run(n_jobs=1)} == {1}

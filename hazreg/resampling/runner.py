"""The one seeded routine behind every bootstrap, bag and cross-validation.

Resample b gets the b-th seed spawned from the user's, so it is the same wherever it runs.
Where it runs follows from the size of the job alone, and never from a clock: see `_plan`.
joblib's worker processes are fresh interpreters, never forks, so TensorFlow may be loaded.
"""

import math
import multiprocessing
import os
from collections import Counter
from collections.abc import Callable, Generator
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pickle import PicklingError
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

from ..core import options
from ..core.arrays import FloatArray
from ..core.errors import HazregError, warn
from ..core.progress import progress_bar
from ..core.quiet import collected_warnings, ignore_worker_restarts
from ..numerics import threads

Value = TypeVar("Value")
Task = Callable[[np.random.Generator], Any]

MAX_RESAMPLES = 1_000_000
_FAILURES = (HazregError, ArithmeticError, np.linalg.LinAlgError)
"""What a degenerate resample can raise. Anything else is a fault, and stops the run."""
_ROWS_FOR_THREADS = 5000
"""From here on a task is mostly in kernels, which release the GIL."""
_ROWS_FOR_PROCESSES = 500_000
"""The rows of all resamples together that repay the two seconds which workers take to start."""
_LARGEST_BATCH = 25
_IMPORTING_PROCESS = os.getpid()


@dataclass(frozen=True, eq=False)
class Resamples(Generic[Value]):
    values: list[Value]
    """What the task returned, in the order of the resamples, without those that failed."""
    numbers: list[int]
    """The number of each value's resample, from 0."""
    failures: dict[int, str]
    """The message of each resample that failed."""
    warnings: dict[str, int]
    """The `HazregWarning`s that the task raised, which are not shown, and how often."""
    seed: int

    @property
    def n_failed(self) -> int:
        return len(self.failures)

    def notes_on_warnings(self) -> list[str]:
        """A sentence on the refits' warnings, if there were any."""
        counts = Counter(self.warnings)
        return [
            f"The refits gave {counts.total()} warnings. One: {commonest}"
            for commonest, _ in counts.most_common(1)
        ]


def resample(
    task: Callable[[np.random.Generator], Value],
    resamples: int,
    *,
    seed: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    description: str = "Resampling",
    rows: int = 0,
    prefer: Literal["processes", "threads"] = "processes",
) -> Resamples[Value]:
    """Call ``task(rng)`` once for each resample, with a generator of its own.

    A tenth of the resamples may fail, with a warning. More is an error.

    Args:
        task: A function that takes all its randomness from `rng`, including the seed of any
            model that it fits. `resample_number(rng)` tells which resample or fold it is.
        resamples: How many.
        seed: None draws a fresh one, which the result records.
        n_jobs: The most cores to use. By default all, or what ``joblib.parallel_config`` says.
        progress: Whether to show a bar. By default it appears once the work has proved long.
        description: The bar's label.
        rows: About how many rows a resample has, which decides where the work runs. Without it
            the job counts as small, and the resamples run one after another.
        prefer: "threads" suits a task too light to repay starting processes, such as a metric.

    Returns:
        The values, with any failures and warnings.

    Examples:
        >>> x = np.arange(100.0)
        >>> means = resample(lambda rng: rng.choice(x, 100).mean(), 200, seed=1).values
        >>> round(float(np.std(means)))
        3

    References:
        Efron and Tibshirani (1993).
    """
    count = options.whole_number("resamples", resamples, 1, MAX_RESAMPLES)
    allowed = count // 10
    options.choice("prefer", prefer, ("processes", "threads"))
    seed = options.seed(seed)
    values, failures = {}, {}
    batches = _batches(_Job(task, seed), range(count), _plan(count, rows, n_jobs, prefer))
    with (
        collected_warnings() as raised,
        progress_bar(progress, description, count, "resample") as advance,
    ):
        for batch in batches:
            values.update(batch.values)
            failures.update(batch.failures)
            raised.update(batch.warnings)
            if len(failures) > allowed:
                error = HazregError(
                    f"{len(failures)} of the first {len(values) + len(failures)} resamples failed, "
                    f"and only {allowed} of {count} may. {_commonest(failures)}"
                )
                batches.throw(error)  # joblib cancels the rest, and raises it here.
            advance(len(batch.values) + len(batch.failures))
    if failures:
        message = f"{len(failures)} of {count} resamples failed and are left out. "
        warn(message + _commonest(failures))
    return Resamples(list(values.values()), list(values), failures, dict(raised), seed)


def resample_number(rng: np.random.Generator) -> int:
    """Which resample, from 0, a task's generator belongs to."""
    sequence: Any = rng.bit_generator.seed_seq
    return int(sequence.spawn_key[0])


def percentile_interval(replicates: Any, alpha: float = 0.05) -> tuple[FloatArray, FloatArray]:
    """The limits of level 1 - `alpha` along the first axis; NaN where any replicate is NaN.

    With B replicates, the quantile p is the (B + 1) p-th smallest. NumPy's default would lie
    further in, and cover too little when B is a few hundred.
    """
    tail = options.alpha(alpha) / 2
    values = np.asarray(replicates, dtype=float)
    lower, upper = np.quantile(values, [tail, 1 - tail], axis=0, method="weibull")
    return lower, upper


class _Batch(NamedTuple):
    values: dict[int, Any]
    failures: dict[int, str]
    warnings: Counter[str]


@dataclass(frozen=True)
class _Job:
    task: Task
    seed: int

    def run(self, numbers: range, cores: int) -> _Batch:
        values, failures = {}, {}
        with threads.at_most(cores), collected_warnings() as raised:
            for number in numbers:
                rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(number,)))
                try:
                    values[number] = self.task(rng)
                except _FAILURES as error:
                    failures[number] = str(error)
        return _Batch(values, failures, raised)


class _Plan(NamedTuple):
    backend: str | None
    """joblib's name for it, or None for the one that the user has configured."""
    workers: int
    cores: int
    """What the workers share, for the threads of their own tasks."""


def _plan(count: int, rows: int, n_jobs: int | None, prefer: str) -> _Plan:
    """Large tables run on threads, many small ones in processes, and a few one after another."""
    cores = threads.thread_count(n_jobs)
    if n_jobs != 1 and not threads.limited_to_one() and _has_configured_backend():
        return _Plan(None, effective_n_jobs(n_jobs or get_active_backend()[1] or -1), cores)
    if rows >= _ROWS_FOR_THREADS:
        return _Plan("threading", min(cores, count), cores)
    # A fork inherits joblib's pool without the threads that run it, and would wait forever.
    is_main = os.getpid() == _IMPORTING_PROCESS and multiprocessing.parent_process() is None
    if count * rows >= _ROWS_FOR_PROCESSES and prefer == "processes" and is_main:
        return _Plan("loky", cores, cores)
    return _Plan("sequential", 1, cores)


def _has_configured_backend() -> bool:
    """A backend that ``joblib.parallel_config`` names is used whatever the preference."""
    backend, other = (get_active_backend(prefer=kind)[0] for kind in ("processes", "threads"))
    if not backend.supports_return_generator:
        raise HazregError(
            f"Resampling cannot run on joblib's {type(backend).__name__}. Use the backend 'loky', "
            "'threading' or 'dask'."
        )
    return type(backend) is type(other)


def _batches(job: _Job, numbers: range, plan: _Plan) -> Generator[_Batch, None, None]:
    backend, workers, cores = plan
    size = 1 if workers == 1 else min(math.ceil(len(numbers) / (8 * workers)), _LARGEST_BATCH)
    parts = (numbers[start : start + size] for start in range(0, len(numbers), size))
    ignore_worker_restarts()
    # Memory-mapped arrays would be read-only, for which every kernel would be compiled again.
    parallel = Parallel(workers, backend, return_as="generator", batch_size=1, max_nbytes=None)
    try:
        yield from parallel(delayed(job.run)(part, max(cores // workers, 1)) for part in parts)
    except (PicklingError, BrokenProcessPool):
        if backend != "loky":
            raise
        # The user's function cannot be sent to a worker, or imported there. Threads need neither.
        yield from _batches(job, numbers, plan._replace(backend="threading"))


def _commonest(failures: dict[int, str]) -> str:
    return f"The commonest reason: {Counter(failures.values()).most_common(1)[0][0]}"

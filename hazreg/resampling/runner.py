"""The one seeded routine behind every bootstrap, bag and cross-validation.

Resample b gets the b-th seed spawned from the user's, so it is the same wherever it runs.
Work starts in this process, and moves to joblib's worker processes only once that will repay
starting them. They are fresh interpreters, never forks, so TensorFlow may be loaded. Inside
``joblib.parallel_config(backend=...)``, everything goes to that backend instead.
"""

import math
import os
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import numpy as np

from ..core import options
from ..core.arrays import FloatArray
from ..core.errors import HazregError, HazregWarning
from ..core.progress import progress_bar
from ..core.quiet import collected_warnings
from ..numerics import threads

Value = TypeVar("Value")
Task = Callable[[np.random.Generator], Any]

MAX_RESAMPLES = 1_000_000
_FAILURES = (HazregError, ArithmeticError, np.linalg.LinAlgError)
"""What an unlucky resample can raise. Anything else is a fault, and stops the run."""
_COLD_START, _WARM_START = 2.0, 0.05  # Seconds until new and idle workers are at work.
_IDLE_SECONDS = 300  # joblib keeps its workers this long.
_BATCH_SECONDS = 0.25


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
    prefer: Literal["processes", "threads"] = "processes",
) -> Resamples[Value]:
    """Call ``task(rng)`` once for each resample, with a generator of its own.

    A tenth of the resamples may fail, with a warning. More is an error.

    Args:
        task: A picklable function. It takes all its randomness from `rng`, including the seed of
            any model that it fits. `resample_number(rng)` tells which resample or fold it is.
        resamples: How many.
        seed: None draws a fresh one, which the result records.
        n_jobs: The most cores to use. By default all, or what ``joblib.parallel_config`` says.
        progress: Whether to show a bar. By default it appears once the work has proved long.
        description: The bar's label.
        prefer: "threads" suits a task that spends its time in kernels, which release the GIL.
    """
    count = options.whole_number("resamples", resamples, 1, MAX_RESAMPLES)
    allowed = count // 10
    options.choice("prefer", prefer, ("processes", "threads"))
    seed = options.seed(seed)
    values, failures = {}, {}
    with (
        collected_warnings() as raised,
        progress_bar(progress, description, count, "resample") as advance,
        closing(_batches(_Job(task, seed), count, n_jobs, prefer)) as batches,
    ):
        for batch in batches:
            values.update(batch.values)
            failures.update(batch.failures)
            raised.update(batch.warnings)
            if len(failures) > allowed:
                raise HazregError(
                    f"{len(failures)} of the first {len(values) + len(failures)} resamples failed, "
                    f"and only {allowed} of {count} may. {_commonest(failures)}"
                )
            advance(len(batch.values) + len(batch.failures))
    if failures:
        message = f"{len(failures)} of {count} resamples failed and are left out. "
        warnings.warn(message + _commonest(failures), HazregWarning, stacklevel=3)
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
    tail = options.fraction("alpha", alpha) / 2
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

    def run(self, numbers: range) -> _Batch:
        batch = _Batch({}, {}, Counter())
        for number in numbers:
            rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(number,)))
            try:
                batch.values[number] = self.task(rng)
            except _FAILURES as error:
                batch.failures[number] = str(error)
        return batch

    def run_beside_others(self, numbers: range) -> _Batch:
        with threads.at_most(1), collected_warnings() as raised:
            return self.run(numbers)._replace(warnings=raised)


class _Workers:
    """Whether joblib's processes are worth using, which depends on whether they are running."""

    last_used = -math.inf
    forgone = 0.0
    """The seconds that they would have saved earlier jobs, each too short to start them for."""
    process = os.getpid()

    @classmethod
    def may_start(cls) -> bool:
        """A fork inherits joblib's pool without the threads that run it, and would wait forever."""
        import multiprocessing

        return os.getpid() == cls.process and multiprocessing.parent_process() is None

    @classmethod
    def repay(cls, saving: float) -> bool:
        if time.monotonic() - cls.last_used < _IDLE_SECONDS:
            return saving > _WARM_START
        return saving > _WARM_START and saving + cls.forgone > _COLD_START


def _batches(
    job: _Job, count: int, n_jobs: int | None, prefer: str
) -> Generator[_Batch, None, None]:
    cores = threads.thread_count(n_jobs)
    if n_jobs != 1 and not threads.limited_to_one() and (chosen := _chosen_backend()):
        backend, configured = chosen
        jobs = n_jobs or configured or -1
        size = math.ceil(count / (8 * backend.effective_n_jobs(jobs)))
        yield from _on_joblib(job, range(count), size, n_jobs=jobs)
        return
    spent = 0.0  # Without the first resample, which may load or compile kernels.
    for number in range(count):
        each, left = spent / max(number - 1, 1), count - number
        saving = each * (left - math.ceil(left / cores))
        threaded = prefer == "threads" or not _Workers.may_start()
        if spent > 0.005 and (saving > 0.005 if threaded else _Workers.repay(saving)):
            size = math.ceil(min(_BATCH_SECONDS / each, left / (4 * cores)))
            if threaded:
                with threads.Threads(cores) as pool:
                    yield from pool.map(job.run_beside_others, _split(range(number, count), size))
            else:
                yield from _on_joblib(job, range(number, count), size, n_jobs=cores, backend="loky")
                _Workers.last_used, _Workers.forgone = time.monotonic(), 0.0
            return
        started = time.perf_counter()
        with threads.at_most(cores):
            batch = job.run(range(number, number + 1))
        spent += (time.perf_counter() - started) * (number > 0)
        yield batch
    _Workers.forgone += spent * (1 - 1 / cores)


def _chosen_backend() -> tuple[Any, int | None] | None:
    """The backend and n_jobs of an enclosing ``parallel_config``, if it names a backend."""
    if "joblib" not in sys.modules:
        return None
    from joblib.parallel import get_active_backend

    backend, n_jobs = get_active_backend(prefer="processes")
    if type(backend) is not type(get_active_backend(prefer="threads")[0]):
        return None  # The preference decided, so the user has not.
    if not backend.supports_return_generator:
        raise HazregError(
            f"Resampling cannot run on joblib's {type(backend).__name__}. Use the backend 'loky', "
            "'threading' or 'dask'."
        )
    return backend, n_jobs


def _on_joblib(job: _Job, numbers: range, size: int, **where: Any) -> Generator[_Batch, None, None]:
    from joblib import Parallel, delayed

    # Memory-mapped arrays would be read-only, for which every kernel would be compiled again.
    parallel = Parallel(return_as="generator", batch_size=1, max_nbytes=None, **where)
    yield from parallel(delayed(job.run_beside_others)(part) for part in _split(numbers, size))


def _split(numbers: range, size: int) -> list[range]:
    return [numbers[start : start + size] for start in range(0, len(numbers), size)]


def _commonest(failures: dict[int, str]) -> str:
    return f"The commonest reason: {Counter(failures.values()).most_common(1)[0][0]}"

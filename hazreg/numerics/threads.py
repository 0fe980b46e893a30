"""Run GIL-free kernels on several threads, with results in a fixed order."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from types import TracebackType
from typing import Self, TypeVar

from ..core import options
from ..core.errors import HazregError

Item = TypeVar("Item")
Value = TypeVar("Value")

_limit: ContextVar[int | None] = ContextVar("limit", default=None)


@contextmanager
def at_most(count: int) -> Iterator[None]:
    """Inside, no `n_jobs` means more than `count`, which is the caller's own share of the cores."""
    token = _limit.set(count)
    try:
        yield
    finally:
        _limit.reset(token)


def limited_to_one() -> bool:
    return _limit.get() == 1


def thread_count(n_jobs: int | None) -> int:
    """None and -1 mean every core that this process may use, -2 all but one, as in joblib."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    wanted = -1 if n_jobs is None else options.whole_number("n_jobs", n_jobs, -1024, 1024)
    if wanted == 0:
        raise HazregError("n_jobs must not be 0. Use 1 for one thread, or -1 for all cores.")
    count = wanted if wanted > 0 else max(1, (cores or 1) + 1 + wanted)
    return min(count, _limit.get() or count)


class Threads:
    """A pool that lives for one ``with`` block, so that no thread is left for a fork to lose.

    Callers cut their work into pieces that do not depend on `count`, and combine the results in
    order. The answer is then the same for any number of threads.
    """

    def __init__(self, n_jobs: int | None) -> None:
        self.count = thread_count(n_jobs)
        self._pool: ThreadPoolExecutor | None = None

    def map(self, function: Callable[[Item], Value], items: Sequence[Item]) -> Iterator[Value]:
        if self.count == 1 or len(items) <= 1:
            return map(function, items)
        return self._started().map(function, items)

    def run(self, function: Callable[[Item], object], items: Sequence[Item]) -> None:
        """For brief work, an item per thread. The caller takes the first, which saves a wake-up."""
        others = [self._started().submit(function, item) for item in items[1:]]
        function(items[0])
        for other in others:
            other.result()

    def _started(self) -> ThreadPoolExecutor:
        if self._pool is None:
            self._pool = ThreadPoolExecutor(self.count)
        return self._pool

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
            self._pool = None

"""Run GIL-free kernels on several threads, with results in a fixed order."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from types import TracebackType
from typing import Self, TypeVar

import joblib
from joblib.parallel import get_active_backend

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
    """As in joblib, -1 means every core that this process may use, and -2 all but one.

    None means every core too, unless an enclosing ``joblib.parallel_config`` sets `n_jobs`.
    """
    given = (get_active_backend()[1] or -1) if n_jobs is None else n_jobs
    wanted = options.whole_number("n_jobs", given, -1024, 1024)
    if wanted == 0:
        raise HazregError("n_jobs must not be 0. Use 1 for one thread, or -1 for all cores.")
    count = wanted if wanted > 0 else max(1, joblib.cpu_count() + 1 + wanted)
    return min(count, _limit.get() or count)


def result_of(future: Future[Value]) -> Value:
    """Once polars is imported, Ctrl-C does not end an open-ended wait, so this waits in steps."""
    while not future.done():
        wait([future], timeout=0.2)
    return future.result()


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
        waiting = deque(self._started().submit(function, item) for item in items)
        return (result_of(waiting.popleft()) for _ in items)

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

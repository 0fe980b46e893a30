"""Keep back the warnings of repeated fits, and of the worker processes that run them."""

import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from .errors import HazregWarning

_raised: ContextVar[Counter[str] | None] = ContextVar("raised", default=None)


class _SharedFilter:
    """Sends the warnings of threads that are resampling to their own counters.

    Warning filters belong to the whole process, and ``catch_warnings`` blocks that overlap on
    several threads would restore them wrongly. So all share one, held while any is inside.
    """

    lock = threading.Lock()
    users = 0
    held: Any = None


@contextmanager
def collected_warnings() -> Iterator[Counter[str]]:
    """Yield a counter of the messages of this thread's `HazregWarning`s, which are not shown."""
    raised: Counter[str] = Counter()
    token = _raised.set(raised)
    with _SharedFilter.lock:
        if _SharedFilter.users == 0:
            _SharedFilter.held = warnings.catch_warnings(action="always", category=HazregWarning)
            _SharedFilter.held.__enter__()
            warnings.showwarning = partial(_count_or_show, warnings.showwarning)
        _SharedFilter.users += 1
    try:
        yield raised
    finally:
        _raised.reset(token)
        with _SharedFilter.lock:
            _SharedFilter.users -= 1
            if _SharedFilter.users == 0:
                _SharedFilter.held.__exit__(None, None, None)


def ignore_worker_restarts() -> None:
    """Call this before giving work to joblib's processes.

    joblib replaces a worker that has been idle or has grown, loses no work, and warns. Where
    warnings are errors, that ends the thread which hands out the work, and the call never returns.
    """
    warnings.filterwarnings("ignore", "A worker stopped while", UserWarning, r"joblib\.")


def _count_or_show(show: Callable[..., None], message: Any, category: Any, *where: Any) -> None:
    raised = _raised.get()
    if raised is None or not issubclass(category, HazregWarning):
        show(message, category, *where)
    else:
        raised[str(message)] += 1

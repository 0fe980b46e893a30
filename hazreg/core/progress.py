"""Progress bars on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from . import options

PATIENCE_SECONDS = 2.0
_restarted = 0.0


def restart_patience() -> None:
    """The time so far went on compiling, so it does not show that the work is long."""
    global _restarted
    _restarted = time.monotonic()


@contextmanager
def progress_bar(
    progress: bool | None, description: str, total: int | None, unit: str
) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar.

    True shows the bar at once and False never. None shows it once the work has proved long, so a
    quick fit prints nothing and does not pay for importing tqdm.
    """
    shown = None if progress is None else options.flag("progress", progress)
    started = time.monotonic()
    bar: Any = None
    done = 0

    def advance(steps: int) -> None:
        nonlocal bar, done
        done += steps
        if bar is not None:
            bar.update(steps)
        elif shown or (
            shown is None and time.monotonic() - max(started, _restarted) > PATIENCE_SECONDS
        ):
            from tqdm import tqdm

            bar = tqdm(
                desc=description,
                total=total,
                initial=done,
                unit=unit,
                leave=False,
                file=sys.stderr,
                mininterval=0.1 if sys.stderr.isatty() else PATIENCE_SECONDS,
            )

    advance(0)
    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()

"""Run a command, and turn whatever goes wrong into a message and an exit code."""

import atexit
import gc
import io
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from functools import partial

from ..core.errors import HazregError, HazregWarning, MissingDependencyError
from .keywords import as_typed
from .parser import parse

DONE, DIFFERS, BAD_INPUT, NOT_INSTALLED, FAILED = range(5)
INTERRUPTED, OUTPUT_CLOSED = 130, 141  # What shells report for SIGINT and SIGPIPE.


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments`, by default the process's own, and return its exit code."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if arguments is None:
        # The process is ours. Searching the objects of pandas and numba for garbage, again and
        # again as they are imported and once more at exit, would take much of a short run.
        gc.set_threshold(1_000_000)
        atexit.register(gc.freeze)
    try:
        return _run(words)
    except KeyboardInterrupt:
        return _fail("interrupted", INTERRUPTED)
    except BrokenPipeError:
        _discard_output()
        return OUTPUT_CLOSED
    except Exception as error:
        if "--debug" in words:
            raise
        return _explain(error)


def _run(words: list[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Names need not fit the locale's encoding.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        given = parse(words)
    except SystemExit as stop:
        sys.stdout.flush()
        return BAD_INPUT if stop.code else DONE
    from . import commands

    with warnings.catch_warnings():
        warnings.simplefilter("default", HazregWarning)
        warnings.showwarning = partial(_show_warning, given)
        try:
            agrees = commands.predict(given) if given.command == "predict" else commands.fit(given)
        except HazregError as error:
            error.args = (as_typed(error, given),)
            raise
    sys.stdout.flush()
    return DONE if agrees else DIFFERS


def _show_warning(given: Namespace, message: Warning | str, *_: object, **__: object) -> None:
    print(f"hazreg: warning: {as_typed(message, given)}", file=sys.stderr)


def _explain(error: Exception) -> int:
    if isinstance(error, HazregError):
        return _fail(
            error, NOT_INSTALLED if isinstance(error, MissingDependencyError) else BAD_INPUT
        )
    if isinstance(error, MemoryError):
        return _fail("There is not enough memory for this.", FAILED)
    if isinstance(error, OSError):
        _discard_output()
        return _fail(error, FAILED)
    return _fail(
        f"{type(error).__name__}: {error}\nThis is a fault in hazreg. "
        "Please report it, with what the same command prints with --debug.",
        FAILED,
    )


def _fail(message: object, code: int) -> int:
    print(f"hazreg: {message}", file=sys.stderr)
    return code


def _discard_output() -> None:
    """Python flushes standard output as it exits, which would fail a second time."""
    if sys.stdout is sys.__stdout__:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)

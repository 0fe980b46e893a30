"""How every numba kernel is compiled.

Kernels are serial and release the GIL; `threads` runs them side by side. numba's own parallel
layers either kill a forked child or abort under concurrent callers. A kernel may use helpers and
constants from any file of the package, since `kernel_cache` follows them.
"""

import sys
from collections.abc import Callable, Sized
from functools import partial
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

from ..core import progress
from .kernel_cache import compile_through_cache

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, which is what lets them vectorise. NaN and infinity keep their meaning.
VECTOR_MATH = {"reassoc", "contract", "nsz", "arcp"}


def kernel_with(**options: Any) -> Callable[[Function], Function]:
    """The `kernel` decorator with further options of ``numba.njit``."""

    def decorate(function: Function) -> Function:
        settings = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
        compiled = numba.njit(**settings)(function)
        compiled.compile = partial(compile_through_cache, compiled)
        return compiled

    return decorate


def kernel(function: Function) -> Function:
    """Compile `function` on first use, and keep the machine code on disk."""
    return kernel_with()(function)


def helper_with(**options: Any) -> Callable[[Function], Function]:
    """For a function that only kernels call, which can do without a Python entry point."""
    return kernel_with(no_cpython_wrapper=True, **options)


def count_for_kernel(count: int, usual: int) -> Sized:
    """Something of length `count`. For the `usual` count, the kernel's short loops are unrolled.

    A tuple's length is known when compiling. Other counts share one compilation.
    """
    return (0,) * count if count == usual else np.empty(count)


def interruptible(compiled: Function) -> Function:
    """For a kernel that returns a tuple of arrays, where numba turns Ctrl-C into a SystemError."""

    def call(*arguments: Any) -> Any:
        try:
            return compiled(*arguments)
        except SystemError as error:
            cause = error.__cause__
            while isinstance(cause, SystemError):
                cause = cause.__cause__
            raise cause or error from None

    return cast(Function, call)


class _CompileNotice(event.Listener):
    """Explains the pause when the first kernel is not found in the cache."""

    shown = False

    def on_start(self, started: event.Event) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if not self.shown and module.startswith("hazreg."):
            self.shown = True
            print(
                "hazreg: compiling numerical kernels for this machine. "
                "This takes some seconds, and only the first time.",
                file=sys.stderr,
            )

    def on_end(self, ended: event.Event) -> None:
        progress.restart_patience()


event.register("numba:compile", _CompileNotice())

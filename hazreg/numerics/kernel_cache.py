"""Keep each kernel's machine code on disk, under a digest of all that it was compiled from.

By itself numba watches only a function's own file, so it would run old code after a change to a
helper or a constant elsewhere. Here the digest covers the kernel's bytecode and options, its
argument types, and every helper and constant that it reaches. Nothing else is in it, so other
edits recompile nothing, and copies of the package share their code.
"""

import contextlib
import hashlib
import inspect
import pickle
import shutil
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.caching import UserWideCacheLocator
from numba.extending import is_jitted

_CONSTANTS = (int, float, str, tuple, np.generic, np.ndarray)
_UNUSABLE = (OSError, EOFError, pickle.UnpicklingError)
"""What a full disk or a damaged file raises."""
_compiling = threading.RLock()


class DigestLocator(UserWideCacheLocator):
    """A folder for each digest, under NUMBA_CACHE_DIR or else in numba's folder for this user."""

    wanted = ""

    def __init__(self, *source: Any) -> None:
        super().__init__(*source)
        root = numba.config.CACHE_DIR or Path(super().get_cache_path()).parent
        self.folder = Path(root, "hazreg", self.wanted)

    def get_cache_path(self) -> str:
        return str(self.folder)

    def get_source_stamp(self) -> str:
        return self.folder.name

    def get_disambiguator(self) -> str:
        return "0"  # In place of the line number, which other edits move.


def compile_through_cache(kernel: Any, signature: tuple[Any, ...]) -> Any:
    """Stands in for `kernel.compile`, which numba calls on meeting new argument types."""
    compile = type(kernel).compile
    with _compiling:
        if signature not in kernel.signatures:
            _cache_under(kernel, digest(kernel, signature))
            # A damaged file fails the first attempt. A full disk fails only after compiling, and
            # the code then stays in memory for the next.
            for _ in range(2):
                try:
                    return compile(kernel, signature)
                except _UNUSABLE:
                    shutil.rmtree(kernel.stats.cache_path, ignore_errors=True)
        return compile(kernel, signature)


def _cache_under(kernel: Any, folder: str) -> None:
    """The choice of locator is global, so it is put back for other packages' functions."""
    DigestLocator.wanted = folder
    chosen = numba.config.CACHE_LOCATOR_CLASSES
    numba.config.CACHE_LOCATOR_CLASSES = f"{__name__}.{DigestLocator.__name__}"
    try:
        with contextlib.suppress(RuntimeError):  # The folder is not writable.
            kernel.enable_caching()
    finally:
        numba.config.CACHE_LOCATOR_CLASSES = chosen


def digest(kernel: Any, signature: tuple[Any, ...]) -> str:
    compiler = (sys.version, numba.__version__, np.__version__, numba.config.BOUNDSCHECK)
    parts = _Ingredients(kernel.__module__.partition(".")[0]).of((compiler, kernel, signature))
    return hashlib.sha256(repr(list(parts)).encode()).hexdigest()[:32]


class _Ingredients:
    """Spells out what numba would compile in, the same way in every process."""

    def __init__(self, package: str) -> None:
        self.package = package
        self.seen: set[Any] = set()

    def of(self, value: Any) -> Iterator[object]:
        # Kernels address the fields of a named tuple by position.
        yield getattr(value, "_fields", None)
        if isinstance(value, numba.types.BaseTuple):
            yield str(value), getattr(value, "fields", None)
            yield from self.of(tuple(value))
        elif isinstance(value, tuple | list | set | frozenset):
            items = value if isinstance(value, tuple | list) else sorted(value, key=repr)
            yield [list(self.of(item)) for item in items]
        elif isinstance(value, np.ndarray):
            yield value.dtype, value.shape, value.tobytes()
        elif isinstance(value, CodeType):
            yield value.co_code, value.co_names, value.co_varnames, value.co_exceptiontable
            yield from self.of(value.co_consts)
        elif is_jitted(value):
            yield from self.of(sorted(value.targetoptions.items()))
            yield from self._of_function(value.py_func)
        else:
            yield getattr(value, "__name__", None) or repr(value)
            if self._is_ours(getattr(value, "__module__", None)) and not hasattr(value, "_fields"):
                yield from self._of_extension(value)

    def _of_function(self, function: FunctionType) -> Iterator[object]:
        yield function.__module__, function.__qualname__
        if function not in self.seen:
            self.seen.add(function)
            enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
            yield from self.of((function.__code__, function.__defaults__, enclosed))
            yield from self._of_names(_names(function.__code__), function.__globals__)

    def _of_names(self, names: list[str], namespace: dict[str, Any]) -> Iterator[object]:
        for value in (namespace[name] for name in names if name in namespace):
            if isinstance(value, ModuleType) and self._is_ours(value.__name__):
                yield from self._of_names(names, vars(value))
            else:
                yield from self.of(value)

    def _of_extension(self, value: Any) -> Iterator[object]:
        """An intrinsic, overload or type is defined by registrations anywhere in its file."""
        if isinstance(function := inspect.unwrap(value), FunctionType):
            yield from self._of_function(function)
        module = sys.modules[value.__module__]
        if module not in self.seen:
            self.seen.add(module)
            yield Path(inspect.getfile(module)).read_bytes()
            named = (item for name, item in vars(module).items() if not name.startswith("__"))
            yield from self.of([item for item in named if isinstance(item, _CONSTANTS)])

    def _is_ours(self, module: str | None) -> bool:
        return (module or "").partition(".")[0] == self.package


def _names(code: CodeType) -> list[str]:
    """The globals and attributes that `code` and the functions inside it mention."""
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return sorted(set(code.co_names).union(*inner))

"""Run R functions in a helper process.

A process of its own keeps a crash in R's compiled code from taking the user's session with it.
It also starts with R's libraries first on the search path: conda's R cannot load into a process
in which TensorFlow or NumPy has already loaded the system's older C++ library.
"""

import logging
import os
import signal
import threading
from collections.abc import Sequence
from multiprocessing import current_process, util
from typing import Any

from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from ..core.errors import HazregError, MissingDependencyError
from ..core.quiet import ignore_worker_restarts
from ..numerics.threads import result_of
from .embedded import HOW_TO_GET_R, from_r, interface, r_home, to_r

_IDLE_SECONDS = 600
_helpers: dict[int, Any] = {}  # By process id, since a fork cannot use its parent's helper.
_locks: dict[int, Any] = {}  # Nor a lock that another of the parent's threads held.


class RError(HazregError):
    """R stopped with an error, or crashed."""


def run_r(function: str, packages: Sequence[str] = (), **arguments: Any) -> Any:
    """Attach `packages`, and call the R function whose source is `function`.

    The source must be a constant: users' values go in `arguments`, as `to_r` converts them. The
    result comes back through `from_r`. R's warnings and printed output are discarded.
    """
    with _locks.setdefault(os.getpid(), threading.Lock()):
        if os.getpid() not in _helpers:
            _helpers[os.getpid()] = _start_helper()
        helper = _helpers[os.getpid()]
        ignore_worker_restarts()
        try:
            return result_of(helper.submit(_call, function, tuple(packages), arguments))
        except (BrokenProcessPool, KeyboardInterrupt) as error:
            stop_helper()
            if isinstance(error, KeyboardInterrupt):
                raise
            raise RError("R crashed on this input. Your Python session is unharmed.") from None
        except HazregError as error:
            raise error from None  # The helper's traceback says nothing that the message does not.


def versions(package: str) -> str:
    """Such as ``survival 3.8.3 in R 4.5.1``."""
    source = 'function(name) paste(name, packageVersion(name), "in R", getRversion())'
    return run_r(source, [package], name=package)[0]


def _start_helper() -> Any:
    if current_process().daemon:
        raise HazregError(
            "R runs in a process of its own, which a worker of multiprocessing.Pool may not start. "
            "Use joblib or concurrent.futures.ProcessPoolExecutor."
        )
    # Unlike atexit, this also runs in a forked worker, which would otherwise wait for its helper.
    # The priority puts it before the closing of the helper's queues.
    util.Finalize(None, stop_helper, exitpriority=100)
    home = r_home()
    folders = [str(home / "lib"), os.environ.get("LD_LIBRARY_PATH", "")]
    if (home.parent / "libstdc++.so.6").exists():
        folders.insert(0, str(home.parent))
    variables = {"R_HOME": str(home), "LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders))}
    return ProcessPoolExecutor(max_workers=1, timeout=_IDLE_SECONDS, env=variables)


def stop_helper() -> None:
    if (helper := _helpers.pop(os.getpid(), None)) is not None:
        helper.shutdown(kill_workers=True)


_GUARDED_CALL = """
function(source, packages, arguments) {
  for (package in packages)
    if (!suppressWarnings(suppressMessages(require(package, character.only = TRUE))))
      return(list(absent = package))
  sink(nullfile())
  on.exit(sink())
  call <- function(...) eval(str2lang(source), globalenv())(...)
  tryCatch(
    list(value = suppressWarnings(suppressMessages(do.call(call, arguments)))),
    error = function(e) list(error = conditionMessage(e))
  )
}
"""


def _call(function: str, packages: tuple[str, ...], arguments: dict[str, Any]) -> Any:
    logging.getLogger("rpy2").setLevel(logging.ERROR)  # It logs what R writes to standard error.
    guarded = interface().evalr(_GUARDED_CALL)
    # Ctrl-C reaches every process of a terminal. The caller's decides whether this one ends.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        answer = from_r(guarded(to_r(function), to_r(list(packages)), to_r(arguments)))
    except interface().embedded.RRuntimeError as error:  # Sent as it is, it would load R there.
        raise RError(f"R stopped with: {error}") from None
    if "absent" in answer:
        raise MissingDependencyError(
            f"This needs the R package {answer['absent'][0]}, which is missing. {HOW_TO_GET_R}"
        )
    if "error" in answer:
        raise RError(f"R stopped with: {answer['error'][0]}")
    return answer["value"]

"""Times one contender on one section of wide.py, and stops a peer that passes its cap."""

import ctypes
import json
import os
import resource
import signal
import sys
import time
import warnings
from functools import partial
from importlib import import_module
from pathlib import Path

import wide_calls
from harness import best_time, peak_megabytes
from simulation import simulate

# Name: rows, numeric columns, and what is unusual.
CASES = {
    "2,000 rows": (2_000, 10, ""),
    "100,000": (100_000, 10, ""),
    "1,000,000": (1_000_000, 10, ""),
    "200 columns": (10_000, 200, ""),
    "100-level factor": (20_000, 3, "factor"),
    "95% censored": (20_000, 10, "censored"),
    "Ten distinct times": (20_000, 10, "ties"),
    "5,000 strata": (100_000, 10, "strata"),
}
BUDGET = 0.03
SETUP_CAP = 6
PEER_BYTES = 4 << 30


def calls_for(package, section, case, folder):
    formula, data = simulate(*CASES[case])
    if section in wide_calls.SETTINGS:
        formula = wide_calls.for_model(section, formula, data)
    if package == "R":
        build = partial(wide_calls.r_section, section)
    elif package == "hazreg" and section in wide_calls.SETTINGS:
        build = partial(wide_calls.hazreg_model, section)
    else:
        build = getattr(wide_calls, f"{package}_{section}")
    return build(formula, data, folder)


def timed(call, cap=0):
    """The least seconds, and the most that the first call added to the resident size."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, start = peak_megabytes(), time.process_time()
    signal.setitimer(signal.ITIMER_PROF, cap)  # Its signal ends the process, even in native code.
    call()
    first = time.process_time() - start
    signal.setitimer(signal.ITIMER_PROF, 0)
    memory = max(peak_megabytes() - before, 0)
    return first if first > 10 * BUDGET else min(
        first, best_time(call, BUDGET, False, cpu=True)
    ), memory


def time_hazreg(section, caps, folder):
    found = {}
    for case, operations in caps.items():
        calls = calls_for("hazreg", section, case, folder)
        if not found:  # Loads the modules and kernels.
            for name in operations:
                calls[name]()
        wanted = [name for name in operations if name in calls]
        found[case] = {name: timed(calls[name]) for name in wanted}
    return found


def in_fork(build, caps):
    """Time calls in a child until one is stopped: their names, the figures, and if it was late."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            resource.setrlimit(resource.RLIMIT_AS, (PEER_BYTES, PEER_BYTES))
            signal.setitimer(signal.ITIMER_PROF, SETUP_CAP)
            calls = build()
            caps = {name: cap for name, cap in caps.items() if name in calls}
            with open(writer, "w", buffering=1) as pipe:
                print(json.dumps(list(caps)), file=pipe)
                for name, cap in caps.items():
                    print(json.dumps(timed(calls[name], cap)), file=pipe)
        except Exception as error:
            print(f"A peer failed on {build.args[:3]}: {error}", file=sys.stderr, flush=True)
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader) as pipe:
        lines = [json.loads(line) for line in pipe]
    late = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGPROF
    return (lines[0], lines[1:], late) if lines else ([], [], late)


def time_peer(package, section, caps, folder):
    import_module("hazreg.rbridge.embedded" if package == "R" else package)
    if package == "R":
        sys.modules["hazreg.rbridge.embedded"].interface().evalr(
            "library(survival); library(polspline); options(warn = -1)"
        )
    elif package == "sksurv":
        import_module("sksurv.metrics")
    found = {}
    for case, wanted in caps.items():
        found[case] = {}
        left = {n: cap for n, cap in wanted.items() if not hopeless(found, case, n, cap)}
        while left:
            names, times, late = in_fork(partial(calls_for, package, section, case, folder), left)
            found[case] |= dict(zip(names, times, strict=False))
            if late and names:
                found[case][names[len(times)]] = left[names[len(times)]], None
            left = {name: left[name] for name in names[len(times) + 1 :]}
    return found


def hopeless(found, case, name, cap):
    """Whether the peer lacks this call, or a smaller case shows that it would pass its cap.

    `found` begins with the plain cases, by size. Time is taken to grow no faster than the rows.
    """
    rows = CASES[case][0]
    plain = [c for c in list(found)[:3] if CASES[c][0] < rows]
    if not plain:
        return False
    if name not in found[plain[0]]:
        return True
    took, memory = found[plain[-1]].get(name, (0, None))
    return memory is None or (len(plain) > 1 and took * rows / CASES[plain[-1]][0] > 2 * cap)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    os.environ["RUST_BACKTRACE"] = "0"  # A peer may run out of the memory that it is allowed.
    package, section, caps, folder = json.loads(sys.argv[1])
    timer = time_hazreg if package == "hazreg" else partial(time_peer, package)
    print(json.dumps(timer(section, caps, Path(folder))))

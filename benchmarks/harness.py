"""What the benchmarks share: timing, peers in their own environment, and publishing a table."""

import json
import os
import platform
import re
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PEERS = ROOT / ".peers"
THREAD_VARIABLES = ("OMP", "OPENBLAS", "MKL", "RAYON", "NUMBA")


def best_time(
    call: Callable[[], object], budget: float = 2.0, warm: bool = True, cpu: bool = False
) -> float:
    """The least wall-clock or `cpu` seconds of as many calls as start within `budget` seconds."""
    clock = time.process_time if cpu else time.perf_counter
    if warm:
        call()
    times: list[float] = []
    while sum(times) < budget and len(times) < 200:
        start = clock()
        call()
        times.append(clock() - start)
    return min(times)


def cpu_time(call: Callable[[], object], repeats: int = 3) -> float:
    """The least CPU seconds of a fixed number of calls."""
    return min(timeit.repeat(call, "gc.enable()", time.process_time, repeats, 1))


def best_time_in_r(call: str, budget: float, cpu: bool = False, **arguments: Any) -> list[float]:
    """`best_time` of an expression in R with survival attached, and the number that it gives."""
    from hazreg.rbridge.session import run_r

    clock = "sum(proc.time()[1:2])" if cpu else "as.numeric(Sys.time())"
    source = f"""function(budget, {", ".join(arguments)}) {{
      times <- c()
      spent <- 0
      while (spent < budget) {{
        start <- {clock}
        calls <- took <- 0
        while (took < 0.02) {{  # R's processor clock counts whole milliseconds.
          value <- {call}
          calls <- calls + 1
          took <- {clock} - start
        }}
        times <- c(times, took / calls)
        spent <- spent + took
      }}
      unname(c(min(times), value))
    }}"""
    return [float(value) for value in run_r(source, ["survival"], budget=budget, **arguments)]


def peak_megabytes() -> float:
    """This process's largest resident size so far. Unlike ru_maxrss, it is not inherited."""
    found = re.search(r"VmHWM:\s+(\d+) kB", Path("/proc/self/status").read_text())
    assert found is not None
    return int(found[1]) / 1024


def in_process(
    script: str | Path,
    *arguments: object,
    peers: bool = False,
    threads: int = 1,
    program: str | Path = sys.executable,
) -> Any:
    """Run a script in a new process, and return the JSON on the last line that it prints.

    Peers have an environment of their own, made on first use, since lifelines holds pandas back.
    """
    python = peer_python() if peers else program
    limits = {f"{name}_NUM_THREADS": str(threads) for name in THREAD_VARIABLES}
    command = [str(part) for part in (python, script, *arguments)]
    done = subprocess.run(
        command, env=os.environ | limits, stdout=subprocess.PIPE, text=True, check=True
    )
    return json.loads(done.stdout.splitlines()[-1])


def peer_python() -> Path:
    python, installed = PEERS / "bin" / "python", PEERS / "requirements.txt"
    wanted = ROOT / "benchmarks" / "peers.txt"
    if not installed.exists() or installed.read_text() != wanted.read_text():
        subprocess.run([sys.executable, "-m", "venv", PEERS], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", wanted], check=True)
        installed.write_text(wanted.read_text())
    return python


def seconds(value: float | None) -> str:
    if value is None:
        return "not run"
    return f"{value * 1000:.3g} ms" if value < 0.9995 else f"{value:.3g} s"


def chosen(sections: Sequence[str]) -> Sequence[str]:
    """The sections that the command line names, or else all."""
    named = [word for word in sys.argv[1:] if word != "--publish"]
    if unknown := set(named) - set(sections):
        sys.exit(f"No section {', '.join(sorted(unknown))}. There are: {', '.join(sections)}.")
    return named or sections


def publish(page: str, name: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print a table. With --publish, also put it in docs/benchmarks/PAGE.md.

    It replaces what stands between ``<!-- NAME -->`` and ``<!-- /NAME -->``.
    """
    lines = [header, ["---"] * len(header), *rows]
    table = "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
    print(f"\n{table}\n", flush=True)
    if "--publish" in sys.argv:
        path = ROOT / "docs" / "benchmarks" / f"{page}.md"
        before, rest = path.read_text().split(f"<!-- {name} -->")
        after = rest.split(f"<!-- /{name} -->")[1]
        block = f"<!-- {name} -->\n\n{table}\n\nMeasured on {_machine()}.\n\n<!-- /{name} -->"
        path.write_text(before + block + after)


def _machine() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = found[1] if found else platform.machine()
    return f"{os.cpu_count()} cores of an {processor}, with Python {platform.python_version()}"

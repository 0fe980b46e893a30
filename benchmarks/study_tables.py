"""The functions that describe a study and build its rows: their time, beside R's.

python benchmarks/study_tables.py [small] [large] [--cpu] [--publish]
"""

import sys
import time

import numpy as np
import pandas as pd
from harness import chosen, publish, seconds

import hazreg
from hazreg.rbridge.session import run_r

SIZES = {"small": (2_000,), "large": (100_000, 1_000_000)}
RATES = (
    "Surv(time, event) ~ arm + tcut(age, c(30, 50, 60, 70, 80, 120)) + tcut(zero, c(0, 2, 5, 20))"
)
SPLIT = "Surv(time, event) ~ arm + age"
IN_R = {
    "rates": f"sum(pyears({RATES}, d, scale = 1)$pyears)",
    "surv_split": f'nrow(survSplit({SPLIT}, d, cut = c(2, 5), id = "row", episode = "episode"))',
    "tmerge": "nrow(tmerge(tmerge(p, p, id = id, e = event(time, event)), v, id = id, "
    "x = tdc(day, x), k = cumtdc(day)))",
}
TIMED = """function(d, p, v, runs) {{
  times <- sapply(seq_len(runs), function(k) {{
    start <- Sys.time()
    cpu <- sum(system.time(value <<- {}, gcFirst = FALSE)[1:2])
    c(as.numeric(Sys.time() - start, units = "secs"), cpu)
  }})
  c(apply(times, 1, min), value)
}}"""


def tables(n):
    """n subjects, and n visits in no order by a fifth of them."""
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"id": np.arange(n), "time": rng.uniform(0.1, 10, n), "zero": 0.0})
    data = data.assign(event=rng.integers(2, size=n), age=rng.uniform(40, 80, n))
    data["arm"] = pd.Categorical.from_codes(rng.integers(2, size=n), ["a", "b"])
    visits = pd.DataFrame({"id": rng.integers(n // 5, size=n), "x": rng.normal(size=n)})
    visits["day"] = rng.random(n) * data.time.to_numpy()[visits.id]
    return data, data[: n // 5], visits


def jobs(data, patients, visits):
    def merged():
        first = hazreg.tmerge(patients, id="id", e="event(time, event)")
        return hazreg.tmerge(first, visits, id="id", x="tdc(day, x)", k="cumtdc(day)")

    rows = merged()
    return {
        "table_one": lambda: repr(hazreg.table_one(data, "arm", ["age", "time", "event == 1"])),
        "rates": lambda: hazreg.rates(RATES, data)["time"].sum(),
        "surv_split": lambda: len(hazreg.surv_split(SPLIT, data, [2, 5])),
        "tmerge": lambda: len(merged()),
        "landmark": lambda: hazreg.landmark("Surv(tstart, tstop, e) ~ x", rows, [1, 2, 3]),
    }


def main():
    if cpu := "--cpu" in sys.argv:
        sys.argv.remove("--cpu")
    clock = time.process_time if cpu else time.perf_counter
    for section in chosen(list(SIZES)):
        lines = []
        for n in SIZES[section]:
            runs, (data, patients, visits) = (20 if n < 10_000 else 2), tables(n)
            for name, call in jobs(data, patients, visits).items():
                times = []
                for _ in range(runs):
                    start, value = clock(), call()
                    times.append(clock() - start)
                beside = ["", ""]
                if name in IN_R:
                    source, given = TIMED.format(IN_R[name]), {"p": patients, "v": visits}
                    *theirs, answer = run_r(source, ["survival"], d=data, runs=runs, **given)
                    np.testing.assert_allclose(value, answer, rtol=1e-6)
                    beside = [seconds(theirs[cpu]), f"{theirs[cpu] / min(times):.1f}"]
                lines.append([f"`{name}`", f"{n:,}", seconds(min(times)), *beside])
        publish("study_tables", section, ["Function", "Rows", "hazreg", "R", "Ratio"], lines)


if __name__ == "__main__":
    main()

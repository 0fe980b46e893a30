"""The sections of wide.py that go through a new process, the command line and the R package."""

import compileall
import json
import subprocess
import sys
from pathlib import Path

import pyarrow
from harness import ROOT, in_process, peer_python, publish, seconds
from pyarrow import csv
from simulation import simulate
from wide_tables import SIZES, publish_contest
from wide_worker import CASES

QUICK_COMMAND = 1.5  # Seconds. A command that takes fewer is fast enough.
MOST_R_ROWS = 100_000  # read.csv takes half a minute over a million.
RSCRIPT = Path(sys.executable).with_name("Rscript")
RSCRIPT = RSCRIPT if RSCRIPT.exists() else "Rscript"

# A child's peak memory starts from that of its parent, which therefore has to be small.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
print([time.perf_counter() - start, peak])
"""
PEER_FIT = """
import pickle, sys, pandas, survival.r as r
fit = r.coxph(sys.argv[1], pandas.read_csv(sys.argv[2]))
print(r.print_summary_coxph(fit.summary()))
pickle.dump(fit, open(sys.argv[3], "wb"))
"""
PEER_PREDICT = """
import pickle, sys, pandas
fit, data = pickle.load(open(sys.argv[1], "rb")), pandas.read_csv(sys.argv[2])
values = fit.fit.predict_survival_at([0.5, 1.0], data.iloc[:, 2:].to_numpy())
pandas.DataFrame(values.T).to_csv(sys.stdout)
"""
R_FIT = """
library(survival); a <- commandArgs(TRUE); summary(coxph(as.formula(a[1]), read.csv(a[2])))
"""


def cold(*command, runs=3):
    # pip has compiled the peers to bytecode, as it does hazreg when that is installed.
    compileall.compile_dir(ROOT / "hazreg", quiet=1)
    return min(in_process("-c", LAUNCHER, *command) for _ in range(runs))


def start_up(folder):
    data = "dict(time=[1, 2, 3, 4], event=[1, 1, 0, 1], x=[2, 0, 3, 1])"
    call = f"coxph('Surv(time, event) ~ x', pandas.DataFrame({data}))"
    r_call = "library(survival); fit <- coxph(Surv(time, status) ~ age, lung[1:4, ])"
    scripts = {
        "Import": ("import {0}", "library(survival)"),
        "Import, and a first Cox fit": ("import {0}, pandas; {0}." + call, r_call),
    }
    rows = []
    for name, (script, in_r) in scripts.items():
        ours = cold(sys.executable, "-c", script.format("hazreg"))
        peers = {
            "survival": cold(peer_python(), "-c", script.format("survival")),
            "R": cold(RSCRIPT, "-e", in_r),
        }
        rows.append([name, *(seconds(each[0]) for each in (ours, *peers.values()))])
    publish("wide", "start_up", ["", "hazreg", "survival", "R"], rows)


def command_line(folder):
    rows = {"fit coxph, with --save": {}, "predict, at 2 times": {}}
    table, saved, pickled = (folder / name for name in ("data.csv", "fit.hazreg", "fit.pickle"))
    hazreg, python = (sys.executable, "-m", "hazreg"), (peer_python(), "-c")
    for case in SIZES:
        formula, data = simulate(*CASES[case])
        csv.write_csv(pyarrow.table(data.round(4)), table)
        runs = 2 if case == SIZES[-1] else 3
        ours = cold(*hazreg, "fit", "coxph", formula, table, "--save", saved, runs=runs)
        peers = {"survival": cold(*python, PEER_FIT, formula, table, pickled, runs=runs)}
        if len(data) <= MOST_R_ROWS:
            peers["R"] = cold(RSCRIPT, "-e", R_FIT.strip(), formula, table, runs=1)
        rows["fit coxph, with --save"][case] = ours, peers
        ours = cold(*hazreg, "predict", saved, table, "--times", "0.5,1", runs=runs)
        peers = {"survival": cold(*python, PEER_PREDICT, pickled, table, runs=runs)}
        rows["predict, at 2 times"][case] = ours, peers
    publish_contest("command_line", rows, QUICK_COMMAND)


def r_package(folder):
    install = "install.packages(commandArgs(TRUE)[1], commandArgs(TRUE)[2], NULL, quiet = TRUE)"
    subprocess.run([RSCRIPT, "-e", install, ROOT / "R" / "hazreg", folder], check=True)
    cases = []
    for number, case in enumerate(CASES):
        formula, data = simulate(*CASES[case])
        data.to_numpy(float).T.tofile(path := folder / f"{number}.bin")
        cases.append({"formula": formula, "file": str(path), "columns": list(data.columns)})
    script = ROOT / "benchmarks" / "wide.R"
    found = in_process(script, folder, sys.executable, json.dumps(cases), program=RSCRIPT)
    by_case = dict(zip(CASES, found, strict=True))
    pairs = {
        name: {
            case: (own[name]["hazreg"], own[name]["peers"] or {}) for case, own in by_case.items()
        }
        for name in found[0]
    }
    publish_contest("r_package", pairs)

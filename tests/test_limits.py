"""Input past a stated limit is refused before it takes memory or time."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from every_model import MODELS, fit_model
from simulated_follow_up import follow_up

import hazreg

SPARE_BYTES, SPARE_SECONDS = 2**30, 30
MANY = "+".join(f"I(x + {number})" for number in range(40))
FORMULAS = {
    "x+" * 1_000_000 + "x": "characters.*300,000",
    "log(" * 50_000 + "x" + ")" * 50_000: "nesting.*100",
    "I(" + "-" * 50_000 + "x)": "nesting.*100",
    f"({MANY})^20": "terms.*25,000",
    "I(x %in% 1:1e10)": "sequence.*10,000",
    "bs(x, df = 1e9)": "to 200",
}
DESIGNS = [
    ("coxph", "factor(row)", "columns.*25,000"),
    ("coxph", "factor(row %% 9000)", "at most 5,000"),
    ("hare", "factor(row %% 20000)", "cells.*1,000,000,000"),
    ("dse", "factor(row %% 20000)", "cells.*1,000,000,000"),
    ("deepsurv", "factor(row)", "columns.*25,000"),
    ("rsf", "factor(row)", "levels.*2,000"),
]


def refuse_under_a_cap():
    import resource

    data = follow_up(100_000, ties=False).assign(row=np.arange(100_000))
    fits = [fit_model(name, data[:300]) for name in ("survfit", "coxph", "hare", "rsf")]
    curves = [fit.predict(data) for fit in fits]
    for name in MODELS:
        getattr(hazreg, name)
    pages, spent = int(Path("/proc/self/statm").read_text().split()[0]), resource.getrusage(0)
    resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + SPARE_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (int(sum(spent[:2])) + SPARE_SECONDS,) * 2)

    formulas = [(name, *case) for name in MODELS for case in FORMULAS.items()]
    for name, right, message in formulas + DESIGNS:
        with pytest.raises(hazreg.HazregError, match=message):
            fit_model(name, data, right)
    with pytest.raises(hazreg.HazregError, match="2000 groups"):
        hazreg.survdiff("Surv(time, event) ~ row", data)
    for fit, own in zip(fits, curves, strict=True):
        for ask in (own.survival, own.rmst, own.conf_int, own.quantile):
            with pytest.raises(hazreg.HazregError, match="500,000,000"):
                ask(np.linspace(0, 1, 100_000))
        with pytest.raises(hazreg.HazregError, match="500,000,000"):
            own.sample(1, 10**9)
        with pytest.raises(hazreg.HazregError, match="limit is 10,000"):
            hazreg.evaluate(fit, data, times=data.time)


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_refusals_need_little_memory_and_time():
    command = [sys.executable, "-c", "import test_limits as t; t.refuse_under_a_cap()"]
    done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]

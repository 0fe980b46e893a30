"""Filling a design matrix: hazreg beside patsy, and beside the whole of a Cox fit."""

import time
import timeit
from collections.abc import Callable

import numpy as np
import pandas as pd
import patsy
from harness import publish, seconds

import hazreg
from hazreg.formula import prepare

FORMULA = "Surv(time, status) ~ ."


def processor_time(call: Callable[[], object]) -> str:
    return seconds(min(timeit.repeat(call, timer=time.process_time, repeat=3, number=1)))


def measure(rows: int, numbers: int, levels: int) -> list[str]:
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(rows, numbers))).add_prefix("x")
    data = data.assign(time=rng.exponential(size=rows), status=rng.random(rows) < 0.7)
    if levels:
        data["g"] = pd.Categorical(rng.integers(levels, size=rows))
    design = prepare(FORMULA, data).design
    return [
        f"{rows:,} by {len(design.columns):,}",
        processor_time(lambda: design.rows(data)),
        processor_time(lambda: patsy.dmatrix(design.info, data)),
        processor_time(lambda: prepare(FORMULA, data)),
        processor_time(lambda: hazreg.coxph(FORMULA, data)) if rows > numbers else "not run",
    ]


if __name__ == "__main__":
    header = ["Design", "hazreg fills", "patsy fills", "Fitting the formula", "Whole Cox fit"]
    sizes = [(300, 10, 20), (20_000, 10, 20), (200_000, 10, 20), (200_000, 10, 0), (200, 5000, 0)]
    publish("formulas", "fill", header, [measure(*size) for size in sizes])

"""The time of decision curves, cross-validated calibration and explanations, as the rows grow.

python benchmarks/explaining.py [--publish]
"""

import time

from harness import publish, seconds
from simulation import simulate

import hazreg

SIZES = (2000, 100_000, 1_000_000)
QUIET = {"progress": False}
SEEDED = {"seed": 1, **QUIET}


def calls(size):
    formula, data = simulate(size, 5)
    fit = hazreg.coxph(formula, data)
    folded = {"folds": 5, "resamples": 0, "n_jobs": 1, **SEEDED}
    return {
        "`decision_curve`, 99 thresholds": lambda: hazreg.decision_curve(fit, data, 1),
        "`calibrate`, 5 folds, no intervals": lambda: hazreg.calibrate(fit, None, 1, **folded),
        "`importance`, one shuffle each": lambda: hazreg.importance(fit, data, repeats=1, **SEEDED),
        "`partial_dependence`, 25 values": lambda: hazreg.partial_dependence(
            fit, "x0", times=1, **QUIET
        ),
        "`explain`, every row, exact": lambda: hazreg.explain(fit, data, **SEEDED),
        "`explain`, 100 rows, sampled": lambda: hazreg.explain(
            fit, data[:100], horizon=1, **SEEDED
        ),
    }


def processor_time(call):
    start = time.process_time()
    call()
    return time.process_time() - start


if __name__ == "__main__":
    warm = calls(500)
    for call in warm.values():
        call()
    columns = [[seconds(processor_time(call)) for call in calls(n).values()] for n in SIZES]
    header = ["Call", *(f"{size:,} rows" for size in SIZES)]
    publish("validation", "speed", header, list(zip(warm, *columns, strict=True)))

"""The cost of intervals by resampling: python benchmarks/effects.py [--publish]"""

from functools import partial

from harness import best_time, publish, seconds

import hazreg
from hazreg.rbridge.session import run_r

COVARIATES = ["age", "meno", "size", "grade", "nodes", "pgr", "er", "hormon"]
TIMES = [365, 730, 1095, 1460, 1825]
R_TIMER = """
function(data, covariates) {
  x <- as.matrix(data[unlist(covariates)])
  min(replicate(5, system.time(polspline::hare(data$time, data$event, x))[["elapsed"]]))
}
"""


def main() -> None:
    data = hazreg.datasets.load("gbsg")
    formula = f"Surv(time, event) ~ {' + '.join(COVARIATES)}"
    hare, cox = hazreg.hare(formula, data), hazreg.coxph(formula, data)
    one_fit = run_r(R_TIMER, data=data, covariates=COVARIATES).item()
    compared = {"hormon": 1}, {"hormon": 0}
    jobs = {
        "HARE, hazard ratio at 100 times": partial(hazreg.hazard_ratio, hare, *compared),
        "The same by bootstrap": partial(
            hazreg.hazard_ratio, hare, *compared, interval="bootstrap"
        ),
        "HARE, standardised at 5 times": partial(hazreg.standardize, hare, None, "hormon", TIMES),
        "Cox, standardised at 5 times": partial(hazreg.standardize, cox, None, "hormon", TIMES),
    }
    rows = [["One polspline fit", seconds(one_fit), "1"]]
    for name, job in jobs.items():
        took = best_time(partial(job, resamples=200, seed=1, n_jobs=1, progress=False), 1.0)
        rows.append([name, seconds(took), f"{took / one_fit:.1f}"])
    header = ["gbsg, 200 resamples", "One core", "In polspline fits"]
    publish("effects", "speed", header, rows)


if __name__ == "__main__":
    main()

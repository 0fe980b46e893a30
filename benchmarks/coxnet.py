"""The lasso path beside its peers.

python benchmarks/coxnet.py [--publish]

adelie needs NumPy below 2, so it is timed only if ADELIE_PYTHON names a Python that has it.
"""

import json
import os
import sys
import warnings

import numpy as np
from harness import best_time, best_time_in_r, in_process, publish, seconds
from simulation import simulate

SHAPES = ((2_000, 200), (20_000, 200), (500, 10_000))
R_CALL = """{
  suppressMessages(library(glmnet))
  length(glmnet(as.matrix(data[-(1:2)]), Surv(data$time, data$event), family = "cox",
                cox.ties = "breslow")$lambda)
}"""


def fitter(package, formula, data):
    """A call that gives the default path, and returns its length."""
    if package == "hazreg":
        from hazreg import coxnet

        return lambda: len(coxnet(formula, data, folds=0, ties="breslow").lambdas)
    x, time, event = data.filter(like="x"), data.time.to_numpy(), data.event.to_numpy()
    if package == "scikit-survival":
        from sksurv.linear_model import CoxnetSurvivalAnalysis
        from sksurv.util import Surv

        y = Surv.from_arrays(event == 1, time)
        return lambda: len(CoxnetSurvivalAnalysis(l1_ratio=1.0).fit(x, y).alphas_)
    import adelie

    wide = x.shape[1] > len(x)
    settings = {"min_ratio": 1e-2 if wide else 1e-4, "early_exit": not wide, "progress_bar": False}

    def fit():
        outcome = adelie.glm.cox(start=np.zeros(len(x)), stop=time, status=event.astype(float))
        return len(adelie.grpnet(np.asfortranarray(x), outcome, intercept=False, **settings).lmdas)

    return fit


def time_package(package):
    found = []
    for n, p in SHAPES:
        formula, data = simulate(n, p)
        if package == "glmnet":
            found.append(best_time_in_r(R_CALL, 1.0, cpu=True, data=data) if p < n else None)
            continue
        fit, lengths = fitter(package, formula, data), []
        took = best_time(lambda f=fit, a=lengths: a.append(f()), 1.0, p < n, cpu=True)
        found.append([took, lengths[-1]])
    return found


def speed():
    ours = in_process(__file__, "--time", "hazreg")
    others = {
        "scikit-survival": in_process(__file__, "--time", "scikit-survival", peers=True),
        "glmnet": in_process(__file__, "--time", "glmnet"),
    }
    if python := os.environ.get("ADELIE_PYTHON"):
        others["adelie"] = in_process(__file__, "--time", "adelie", program=python)
    rows = []
    for k, (n, p) in enumerate(SHAPES):
        found = [ours[k], *(each[k] for each in others.values())]
        cells = [f"{seconds(each[0])} ({each[1]:.0f})" if each else "not run" for each in found]
        fastest = min(each[0] for each in found[1:] if each)
        rows.append([f"{n:,} x {p:,}", *cells, f"{fastest / ours[k][0]:.1f}x"])
    publish("coxnet", "speed", ["Rows x columns", "hazreg", *others, "Against fastest"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if "--time" in sys.argv:
        print(json.dumps(time_package(sys.argv[2])))
    else:
        speed()

"""Fifteen public data sets from R packages, chosen before any model was fitted to them."""

import numpy as np
import pandas as pd

from hazreg.rbridge.session import run_r

# Package, table, time, event and covariates, the last three as R expressions.
SOURCES = [
    ("survival", "veteran", "time", "status",
     "trt + celltype + karno + diagtime + age + prior"),
    ("survival", "gbsg", "rfstime", "status",
     "age + meno + size + grade + nodes + pgr + er + hormon"),
    ("survival", "rotterdam", "dtime", "death",
     "age + meno + size + grade + nodes + pgr + er + hormon + chemo"),
    ("survival", "lung", "time", "status == 2",
     "age + sex + ph.ecog + ph.karno + pat.karno + wt.loss"),
    ("survival", "pbc", "time", "status == 2",
     "age + sex + edema + bili + albumin + protime + stage"),
    ("survival", "colon", "ifelse(etype == 2, time, NA)", "status",
     "rx + sex + age + obstruct + adhere + nodes + differ + extent + surg"),
    ("survival", "flchain", "futime", "death", "age + sex + kappa + lambda + mgus"),
    ("survival", "mgus2", "futime", "death", "age + sex + hgb + creat + mspike"),
    ("survival", "nwtco", "edrel", "rel", "instit + histol + stage + age"),
    ("survival", "retinopathy", "futime", "status",
     "laser + eye + age + type + trt + risk"),
    ("survival", "myeloid", "futime", "death", "trt + sex + flt3"),
    ("survival", "stanford2", "time", "status", "age + t5"),
    ("MASS", "Melanoma", "time", "status == 1", "sex + age + year + thickness + ulcer"),
    ("MASS", "Aids2", "death - diag", "status == 'D'", "state + sex + diag + age"),
    ("randomForestSRC", "follic", "time", "status > 0", "age + hgb + clinstg + ch"),
]  # fmt: skip
FORMULA = "Surv(time, event) ~ ."
FOLDS = 5

_READ = """
function(package, table, time, event, covariates) {
  suppressWarnings(data(list = table, package = package))
  right <- sprintf("~ I(%s) + I(as.numeric(%s)) + %s", time, event, covariates)
  x <- model.matrix(as.formula(right), get(table))[, -1]
  list(x = x, names = make.names(colnames(x)[-(1:2)]))
}
"""


def tables() -> dict[str, pd.DataFrame]:
    """Each data set's complete rows, with factors as dummies and the outcome as time and event."""
    found = {}
    for source in SOURCES:
        arguments = dict(
            zip(("package", "table", "time", "event", "covariates"), source, strict=True)
        )
        read = run_r(_READ, [source[0]], **arguments)
        found[source[1]] = pd.DataFrame(read["x"], columns=["time", "event", *read["names"]])
    return found


def folds(data: pd.DataFrame) -> list[tuple[pd.DataFrame, pd.DataFrame]]:
    """The training and test rows of each fold of a cross-validation."""
    fold = np.random.default_rng(0).permutation(len(data)) % FOLDS
    return [(data[fold != k], data[fold == k]) for k in range(FOLDS)]

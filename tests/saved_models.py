"""A small fit of each model, for the tests of saved models.

`python tests/saved_models.py` writes them to tests/storage/format-N for the current format N, with
what they predict. Once a format has been released, its folder must never change.
"""

import functools
import io
import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import hazreg
from hazreg.storage.model_file import VERSION

FOLDER = Path(__file__).parent / "storage"
TIMES = [0, 100, 365, 730, 1500, 4000]
FORMULA = "Surv(time, event) ~ log1p(er) + ns(size, 2) + scale(age) + factor(grade)"
PLAIN = "Surv(time, event) ~ er + size + age + nodes + factor(grade)"
CAUSES = "Surv(time, factor(event * (1 + meno))) ~ size + nodes"
VISITS = "Surv(time / 2, ifelse(event == 1, time, NA), type = 'interval2') ~ "
NETWORK = {"hidden": (3,), "epochs": 3, "members": 2, "seed": 1}
CASES = {
    "hare": ("hare", PLAIN, {"include": [("er", "time")], "keep": "age"}),
    "hare-cubic": ("hare", PLAIN, {"degree": 3}),
    "hare-bagged": ("hare", PLAIN, {"bag": 3, "seed": 1}),
    "hare-smooth": ("hare", PLAIN, {"method": "smooth"}),
    "coxph": ("coxph", FORMULA + " + strata(meno) + offset(nodes / 50)", {"robust": True}),
    "survfit": ("survfit", "Surv(time / 10, time, event) ~ grade", {}),
    "rsf": ("rsf", PLAIN, {"ntree": 4, "ntime": 20, "seed": 1}),
    "dse": ("dse", FORMULA, NETWORK),
    "deepsurv": ("deepsurv", FORMULA, NETWORK),
    "dse-states": ("dse", CAUSES, NETWORK),
    "deepsurv-experts": ("deepsurv", FORMULA, NETWORK | {"experts": 2}),
    "deephit": ("deephit", FORMULA, NETWORK),
    "deephit-states": ("deephit", CAUSES, NETWORK),
    "coxnet": ("coxnet", FORMULA, {"nlambda": 5, "folds": 3, "seed": 1}),
    "finegray": ("finegray", CAUSES, {"cause": 1}),
    "coxph-states": ("coxph", CAUSES, {}),
    "hare-states": ("hare", CAUSES, {}),
    "survreg": ("survreg", FORMULA + " + strata(meno)", {"dist": "loglogistic"}),
    "flexsurvreg": ("flexsurvreg", FORMULA, {"dist": "gengamma"}),
    "flexsurvspline": ("flexsurvspline", FORMULA, {"k": 1, "tvc": "scale(age)", "tvc_df": 1}),
    "coxph-penalised": ("coxph", "Surv(time, event) ~ pspline(age) + ridge(size, theta = 1)", {}),
    "coxph-frailty": ("coxph", "Surv(time, event) ~ size + frailty(grade)", {}),
    "coxph-tt": ("coxph", "Surv(time, event) ~ size + tt(nodes)", {"tt": "x * log(t)"}),
    "coxph-firth": ("coxph", FORMULA, {"firth": True}),
    "coxph-exact": ("coxph", FORMULA, {"ties": "exact"}),
    "coxnet-states": ("coxnet", CAUSES, {"nlambda": 5, "folds": 0}),
    "survfit-states": ("survfit", CAUSES.replace("size + nodes", "hormon"), {}),
    "survfit-intervals": ("survfit", VISITS + "hormon", {}),
    "hare-smooth-states": ("hare", CAUSES, {"method": "smooth"}),
    "hare-intervals": ("hare", VISITS + "size + nodes", {}),
    "survreg-frailty": ("survreg", "Surv(time, event) ~ pspline(age) + frailty(grade)", {}),
    "survreg-states": ("survreg", CAUSES, {}),
    "flexsurvreg-states": ("flexsurvreg", CAUSES, {"dist": "gompertz"}),
    "flexsurvspline-states": ("flexsurvspline", CAUSES, {"k": 0}),
    "rsf-states": ("rsf", CAUSES, {"ntree": 4, "ntime": 20, "seed": 1}),
    "coxph-aliased": ("coxph", FORMULA + " + nodes + I(2 * nodes + meno) + strata(meno)", {}),
    "rsf-entry": (
        "rsf",
        PLAIN.replace("(time", "(time / 3, time"),
        {"ntree": 4, "ntime": 20, "seed": 1, "id": False},
    ),
}
FORMAT_1 = ("hare", "hare-cubic", "hare-bagged", "coxph", "survfit", "rsf", "dse", "deepsurv")
SINCE = dict.fromkeys(CASES, 3) | dict.fromkeys(FORMAT_1, 1) | {"coxph-aliased": 2, "rsf-entry": 2}
"""The first format with a sample of each case."""


def training_data():
    return hazreg.datasets.load("gbsg").iloc[::3]


def new_data():
    data = hazreg.datasets.load("gbsg").iloc[1::100].astype({"age": float})
    data.loc[data.index[2], "age"] = np.nan
    return data


@functools.cache
def fitted(case):
    model, formula, keywords = CASES[case]
    return getattr(hazreg, model)(formula, training_data(), **keywords)


def predictions(fit):
    curves = replace(fit.predict(new_data()), follow_up=None)  # The last time is far beyond it.
    if isinstance(curves, hazreg.StateCurves):
        found = {"incidence": curves.incidence(1, TIMES), "risk": fit.risk(new_data(), cause=1)}
        return {name: values.to_numpy().tolist() for name, values in found.items()}
    found = {"survival": curves.survival(TIMES), "cumhaz": curves.cumhaz(TIMES)}
    found |= {"median": curves.median(), "rmst": curves.rmst(1000)}
    if hasattr(fit, "risk"):
        found["risk"] = fit.risk(new_data())
    return {name: values.to_numpy().tolist() for name, values in found.items()}


def unpack(path):
    """A saved file's document, and its other members by name."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    return json.loads(members.pop("model.json")), members


def pack(path, document, members, compression=zipfile.ZIP_STORED):
    """Write a file with sound checksums, whatever it holds."""
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.writestr("model.json", json.dumps(document))
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def npy_bytes(array):
    content = io.BytesIO()
    np.save(content, array)
    return content.getvalue()


if __name__ == "__main__":
    folder = FOLDER / f"format-{VERSION}"
    folder.mkdir(exist_ok=True)
    for case in CASES:
        fitted(case).save(folder / f"{case}.hazreg")
        (folder / f"{case}.json").write_text(json.dumps(predictions(fitted(case))) + "\n")

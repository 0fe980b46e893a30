"""Held-out accuracy on 22 public tables from the package SurvSet.

    python benchmarks/league.py cox smooth    # runs these models, and shows all that have been run
    python benchmarks/league.py               # runs those that have no result yet

Tables and results are kept in the user's cache. SurvSet's other tables are never loaded, so that
they remain a test of settings that were chosen on these.
"""

import json
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pooch
from harness import in_process, publish

import hazreg
from hazreg.rbridge.session import run_r

TABLES = (
    "e1684", "prostate", "LeukSurv", "Melanoma", "actg", "TRACE", "whas500", "grace", "dataDIVAT2",
    "uis", "cost", "ova", "scania", "rdata", "retinopathy", "Pbc3", "zinc", "divorce", "veteran",
    "GBSG2", "rott2", "colon",
)  # fmt: skip
FORMULA = "Surv(time, event) ~ ."
FOLDS = 5
CACHE = Path(pooch.os_cache("hazreg")) / "league"
PEER = Path(__file__).with_name("league_peer.py")

# From the training and the test rows to the test rows' curves.
Model = Callable[[pd.DataFrame, pd.DataFrame], hazreg.SurvivalCurves]


def table(name: str) -> pd.DataFrame:
    """The complete rows, without mostly missing columns and factors of over six levels.

    A level with under ten rows joins the first common one, as if its dummy were dropped.
    """
    path = CACHE / f"{name}.csv"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        in_process(PEER, "export", CACHE, *TABLES, peers=True)
    data = pd.read_csv(path).drop(columns="pid")
    data = data.loc[:, data.isna().mean() <= 0.2].dropna().reset_index(drop=True)
    for column in data.filter(regex="^fac_"):
        levels = data[column].astype(str)
        counts = levels.value_counts().sort_index()
        common = counts.index[counts >= 10]
        if len(counts) > 6 or len(common) < 2:
            del data[column]
        else:
            data[column] = pd.Categorical(levels.where(levels.isin(common), common[0]))
    return data


def folds(data: pd.DataFrame, seed: int = 0) -> np.ndarray:
    """Each row's fold, stratified by event."""
    order = np.lexsort([np.random.default_rng(seed).random(len(data)), data["event"]])
    return np.argsort(order) % FOLDS


def score(model: Model, data: pd.DataFrame, seed: int = 0) -> dict[str, float]:
    """The scaled Brier score, the held-out log-likelihood per row, and the seconds of CPU time.

    The score is 100 (1 - B / B0). B is the mean Brier score of the pooled held-out predictions at
    12 quantiles of the event times, and B0 that of the training folds' Kaplan-Meier curves. Step
    curves have no density, and so no likelihood.
    """
    times = np.quantile(data["time"][data["event"] > 0], np.linspace(0.1, 0.8, 12))
    fold = folds(data, seed)
    predicted, null = np.empty((2, len(data), len(times)))
    loglik, seconds = np.full(len(data), np.nan), 0.0
    for k in range(FOLDS):
        held = fold == k
        train, test = data[~held], data[held]
        with warnings.catch_warnings(action="ignore"):
            start = time.process_time()
            curves = model(train, test)
            seconds += time.process_time() - start
            predicted[held] = curves.survival(times)
            null[held] = (
                hazreg.survfit("Surv(time, event) ~ 1", train).predict(test).survival(times)
            )
            if curves.distributions.jump_times is None:
                hazard = np.where(test["event"] > 0, curves.at(test["time"], "hazard"), 1.0)
                loglik[held] = np.log(hazard) - curves.at(test["time"], "cumhaz")
    brier, brier_null = (
        hazreg.metrics.brier_score(data["time"], data["event"], survival, times)["estimate"].mean()
        for survival in (predicted, null)
    )
    return {"score": 100 * (1 - brier / brier_null), "loglik": loglik.mean(), "seconds": seconds}


def ours(function: str, **options: Any) -> Model:
    return lambda train, test: getattr(hazreg, function)(FORMULA, train, **options).predict(test)


def proportional(linear_predictor: Callable[..., Any]) -> Model:
    """A peer that gives the linear predictors of both sets of rows, with Breslow's baseline."""

    def model(train: pd.DataFrame, test: pd.DataFrame) -> hazreg.SurvivalCurves:
        both = pd.concat([train, test])
        x = pd.get_dummies(both.drop(columns=["time", "event"]), drop_first=True).to_numpy(float)
        n = len(train)
        outcome = {name: train[name].to_numpy(float) for name in ("time", "event")}
        both["lp"] = np.ravel(linear_predictor(x=x[:n], new=x[n:], **outcome))
        fit = hazreg.coxph("Surv(time, event) ~ offset(lp)", both[:n], ties="breslow")
        return fit.predict(both[n:])

    return model


_GLMNET = """function(x, new, time, event) {
  set.seed(0)
  fit <- cv.glmnet(x, Surv(time + 1e-9, event), family = "cox", alpha = 0.5)
  as.numeric(predict(fit, rbind(x, new), s = "lambda.min"))
}"""
_MGCV = """function(x, new, time, event) {
  found <- qr(scale(x, scale = FALSE))  # gam stops on columns that are collinear.
  used <- sort(found$pivot[seq_len(found$rank)])
  both <- as.data.frame(rbind(x, new)[, used])
  curved <- apply(x[, used], 2, function(column) length(unique(column)) >= 10)
  terms <- ifelse(curved, sprintf("s(%s, k = 5, bs = 'cr')", names(both)), names(both))
  train <- cbind(both[seq_along(time), ], time, event)
  fit <- gam(reformulate(terms, "time"), cox.ph, train, weights = event, select = TRUE)
  as.numeric(predict(fit, both))
}"""


def _xgboost(**arrays: np.ndarray) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "fold.npz", **arrays)
        return in_process(PEER, "xgboost", path, peers=True)


MODELS: dict[str, tuple[str, Model]] = {
    "cox": ("Cox, linear", ours("coxph")),
    "stepwise": ("Stepwise HARE", ours("hare", n_jobs=1)),
    "bagged": ("HARE, `bag=20`", ours("hare", bag=20, seed=0, n_jobs=1)),
    "forest": ("Forest", ours("rsf", seed=0, n_jobs=1)),
    "dse": ("DSE", ours("dse", seed=0)),
    "glmnet": (
        "`cv.glmnet`",
        proportional(lambda **a: run_r(_GLMNET, ["survival", "glmnet"], **a)),
    ),
    "mgcv": ("mgcv", proportional(lambda **a: run_r(_MGCV, ["mgcv"], **a))),
    "xgboost": ("XGBoost", proportional(_xgboost)),
    "smooth": ("Smooth HARE", ours("hare", method="smooth", n_jobs=1)),
}


def results(name: str, again: bool = False) -> pd.DataFrame:
    """A row per table for the model of this name, from the cache unless `again`."""
    path = CACHE / f"{name}.json"
    if again or not path.exists():
        found = {each: score(MODELS[name][1], table(each)) for each in TABLES}
        path.write_text(json.dumps(found))
    return pd.DataFrame(json.loads(path.read_text())).T


def main() -> None:
    named = [word for word in sys.argv[1:] if word != "--publish"]
    if unknown := set(named) - set(MODELS):
        sys.exit(f"No model {', '.join(sorted(unknown))}. There are: {', '.join(MODELS)}.")
    shown = [
        m for m in MODELS if not named or m in [*named, "cox"] or (CACHE / f"{m}.json").exists()
    ]
    found = {name: results(name, again=name in named) for name in shown}
    scores = pd.DataFrame({name: each["score"] for name, each in found.items()})
    print(scores.round(2).to_string())
    rows = []
    for name in scores.mean().sort_values(ascending=False).index:
        wins = "" if name == "cox" else (scores[name] > scores["cox"]).sum()
        loglik = found[name]["loglik"].mean(skipna=False)
        likelihood = f"{loglik:.4f}" if np.isfinite(loglik) else ""
        rows.append([MODELS[name][0], f"{scores[name].mean():.2f}", wins, likelihood])
    header = ["Model", "Mean score", "Tables on which it beats Cox", "Log-likelihood per row"]
    publish("smooth", "league", header, rows)


if __name__ == "__main__":
    main()

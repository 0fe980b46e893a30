"""The part of the league that needs the peers' environment: SurvSet's tables, and XGBoost."""

import json
import sys
from pathlib import Path

import numpy as np


def export(folder: str, *names: str) -> None:
    from SurvSet.data import SurvLoader

    for name in names:
        SurvLoader().load_dataset(ds_name=name)["df"].to_csv(
            Path(folder) / f"{name}.csv", index=False
        )


def xgboost(path: str) -> list[float]:
    """Linear predictors of the training and test rows, with the rounds chosen by 5 inner folds."""
    import xgboost as xgb

    given = np.load(path)
    signed = np.where(given["event"] > 0, 1, -1) * (given["time"] + 1e-9)
    train = xgb.DMatrix(given["x"], label=signed)
    settings = {"objective": "survival:cox", "eta": 0.05, "max_depth": 3, "subsample": 0.8}
    settings |= {"min_child_weight": 5, "nthread": 1}
    rounds = len(xgb.cv(settings, train, 1000, nfold=5, early_stopping_rounds=30))
    both = xgb.DMatrix(np.vstack([given["x"], given["new"]]))
    return xgb.train(settings, train, rounds).predict(both, output_margin=True).tolist()


if __name__ == "__main__":
    print(json.dumps({"export": export, "xgboost": xgboost}[sys.argv[1]](*sys.argv[2:])))

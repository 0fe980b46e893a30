"""The classes of model that Kooperberg, Stone and Truong compare, fitted side by side."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from .names import Vocabulary

if TYPE_CHECKING:
    from .results import HareResults


def compare_classes(fit: "HareResults") -> pd.DataFrame:
    *columns, time = Vocabulary(fit.design).variables
    free = {"prophaz": False, "additive": False, "linear": None, "include": None, "exclude": None}
    classes: dict[str, dict[str, Any]] = {
        "linear": {"additive": True, "linear": True},
        "additive": {"additive": True},
        "proportional": {"prophaz": True},
        "time-varying": {"include": [(time, column) for column in columns]},
        "unrestricted": {},
    }
    fits = {name: fit.refit(**{**free, "basis": None, **own}) for name, own in classes.items()}
    table = pd.DataFrame(
        [(len(f.names), f.llf, f.aic, f.bic) for f in fits.values()],
        index=pd.Index(fits, name="class"),
        columns=["terms", "llf", "aic", "bic"],
    )
    table["bic_above_best"] = table["bic"] - table["bic"].min()
    table["time_varying"] = [", ".join(f.time_varying) for f in fits.values()]
    return table

"""`load`: a saved model, or a polspline fit from R."""

import contextlib
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .core.errors import HazregError
from .core.shapes import require
from .formula import Rows
from .results import RegressionResults, Results, StateResults
from .storage import read_model
from .storage.atomic import as_path
from .storage.model_file import reading
from .storage.rds import read_rds


def load(
    path: str | os.PathLike[str],
    functions: Mapping[str, Callable[..., Any]] | None = None,
    *,
    names: Sequence[str] | None = None,
    formula: str | None = None,
    data: Any = None,
) -> Any:
    """Open a model that `save` wrote, or an .rds file that holds a fit of polspline's `hare`.

    No code from the file is run, and neither R nor the training data is needed.

    Args:
        path: The file. It is read as R's if its name ends in .rds.
        functions: Your own functions of the formula, and classes of a Keras network, by name.
            They are never saved. Without them the summary works, but predictions do not.
        names: For an .rds file, the names of the covariates, which polspline does not keep.
        formula: For an .rds file, with `data`: one whose design columns are those covariates.
        data: The training data for `formula`.

    Returns:
        The fitted model. It predicts as before, but holds no training rows.

    Examples:
        >>> import hazreg
        >>> fit = hazreg.coxph("Surv(time, status) ~ sex", hazreg.datasets.load("lung"))
        >>> fit.save("lung.hazreg")
        >>> hazreg.load("lung.hazreg").params.round(3).to_dict()
        {'sex': -0.531}
    """
    file = as_path(path)
    from_r = file.suffix.lower() == ".rds"
    if functions is not None and not (
        isinstance(functions, Mapping) and all(map(callable, functions.values()))
    ):
        raise HazregError("functions must be a dict from names to functions.")
    if from_r and functions:
        raise HazregError("functions is for a model that hazreg saved, not for an .rds file.")
    if not from_r and not (names is None and formula is None and data is None):
        raise HazregError("names, formula and data are only for a polspline fit in an .rds file.")
    if not os.path.isfile(file):
        raise HazregError(f"There is no file {path}.")
    try:
        if from_r:
            fits, df = [_from_r(file, formula, data, names)], None
        else:
            fits, df = read_model(file, functions or {})
    except OSError as error:
        raise HazregError(f"Cannot read {path}: {error.strerror or error}.") from error
    with reading(file):
        for fit in fits:
            _try_out(fit)
        if len(fits) == 1:
            return fits[0]
        from .study.pooling.pool import pool

        return pool(fits, df=df)


def _from_r(file: Path, formula: str | None, data: Any, names: Sequence[str] | None) -> Results:
    from .rbridge.polspline import from_polspline

    fields = read_rds(file)
    if not isinstance(fields, dict):
        raise HazregError(
            f"{file} holds a {type(fields).__name__}, not a fit from polspline's hare()."
        )
    try:
        return from_polspline(fields, formula, data, names=names)
    except HazregError:
        raise
    except Exception:
        with reading(file):
            raise


def _try_out(fit: Results) -> None:
    """Use the model once, so that parts which do not fit together are found now, and blamed."""
    design = fit.design
    require(design.is_consistent(), fit, "design")
    everyone, index = np.ones(1, dtype=bool), pd.RangeIndex(1)
    strata = np.zeros(1, np.int64) if design.strata_levels else None
    rows = Rows(np.zeros((1, len(design.columns)), order="F"), index, everyone, strata=strata)
    with warnings.catch_warnings(action="ignore"):
        # A HazregError may be about this made-up row, and otherwise is as clear when it recurs.
        with contextlib.suppress(HazregError):
            fit.summary()
        with contextlib.suppress(HazregError):
            design.rows(pd.DataFrame(np.nan, index, list(design.inputs)))
        with contextlib.suppress(HazregError):
            if isinstance(fit, StateResults):
                curves = fit.state_distributions(rows)
                curves.state_probability(curves.modelled_states[0], np.ones((1, 1)))
            else:
                fit.complete_curves(rows).survival([1.0])
        with contextlib.suppress(HazregError):
            if isinstance(fit, RegressionResults):
                fit.risk_scores(rows)

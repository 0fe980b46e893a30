"""Check a fit against R, through rpy2.

The check of the model that ``hazreg.NAME`` fits is the function `check` in ``checks/NAME.py``.
"""

import importlib
import importlib.util
from typing import Any

from ..core.errors import HazregError
from ..results import Results
from .report import CrossCheck

__all__ = ["CrossCheck", "crosscheck"]


def crosscheck(fit: Any, **options: Any) -> CrossCheck:
    """Fit the same model in R and compare the two. Print the result, or look at its `ok`."""
    name = getattr(fit, "model_name", None)
    if name is None:
        raise HazregError(f"crosscheck needs a fitted hazreg model, not {type(fit).__name__}.")
    if len(getattr(fit, "imputed_fits", ())) > 1:
        raise HazregError("crosscheck takes one fit. Check each of a pooled fit's imputed_fits.")
    module = f"{__name__}.checks.{name}"
    if importlib.util.find_spec(module) is None:
        raise HazregError(f"R has no counterpart of {name} to check it against.")
    if isinstance(fit, Results) and fit.unit_counts.weights_estimated:  # R takes them as known.
        fit = fit.refit(weights=fit.rows().weights, weight_type="sampling")
    return importlib.import_module(module).check(fit, **options)

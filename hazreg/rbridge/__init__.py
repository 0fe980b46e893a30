"""Check a fit against R, through rpy2.

The check of the model that ``hazreg.NAME`` fits is the function `check` in ``checks/NAME.py``.
"""

import importlib
import importlib.util
import inspect
from dataclasses import replace
from typing import Any, Protocol, runtime_checkable

from ..core.errors import HazregError
from ..core.keywords import refuse_unknown
from ..core.options import fraction
from ..formula import Design, Rows
from ..results import Results
from .design import check_design
from .report import Comparison, CrossCheck

__all__ = ["CrossCheck", "crosscheck"]


@runtime_checkable
class _HasFormula(Protocol):
    """A fitted model or a test, and not a score."""

    design: Design
    training: Rows | None


def crosscheck(fit: Any, **options: Any) -> CrossCheck:
    """Fit the same model in R, and compare the two.

    Where the formula is valid R, R also builds the design from the raw columns, which checks that
    the formula means here what it means there.

    Args:
        fit: A fitted model, a log-rank test or a score.
        **options: Those of the model's own check, such as `tolerance`.

    Returns:
        The comparison. Print it, or look at its `ok`.

    Examples:
        >>> from hazreg import coxph, crosscheck, datasets
        >>> crosscheck(coxph("Surv(time, status) ~ ns(age, 3) + sex", datasets.load("lung"))).ok
        True
    """
    name = getattr(fit, "model_name", None)
    if name is None:
        raise HazregError(f"crosscheck needs a fitted hazreg model, not {type(fit).__name__}.")
    if isinstance(fit, Results) and len(fit.imputed_fits) > 1:
        raise HazregError("crosscheck takes one fit. Check each of a pooled fit's imputed_fits.")
    module = f"{__name__}.checks.{name}"
    if importlib.util.find_spec(module) is None:
        raise HazregError(f"R has no counterpart of {name} to check it against.")
    check = importlib.import_module(module).check
    refuse_unknown("crosscheck", options, list(inspect.signature(check).parameters)[1:])
    if "tolerance" in options:
        options["tolerance"] = fraction("tolerance", options["tolerance"])
    lines: list[Comparison] = []
    notes: list[str] = []
    if isinstance(fit, _HasFormula) and fit.training is not None:
        lines, notes = check_design(fit.design, fit.training)
    if isinstance(fit, Results) and fit.unit_counts.weights_estimated:  # R takes them as known.
        fit = fit.refit(weights=fit.rows().weights, weight_type="sampling")
    found: CrossCheck = check(fit, **options)
    return replace(found, comparisons=(*lines, *found.comparisons), notes=(*notes, *found.notes))

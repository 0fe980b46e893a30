"""What the R package asks of Python. None of it knows a particular model."""

import functools
import gc
import importlib
import inspect
import io
import threading
import warnings
from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from joblib.externals.loky import get_reusable_executor

from ..core.catalogue import model_function
from ..core.errors import HazregError, suggestion
from ..core.keywords import refuse_unknown
from ..formula.arguments import Arguments
from ..formula.table import Table
from ..formula.transforms import on_grid
from ..rbridge.session import stop_helper
from ..report.dialects import for_r
from ..results import TransitionResults
from . import coefficients, linear, predictions
from .convert import Matrix, Packed, figure_of, labels_of, pack, unpack

_DOTS_PER_INCH = 200
_MAIN_TABLES = ("table", "estimates", "contributions", "differences", "to_frame")


@runtime_checkable
class _Imputations(Protocol):
    """Completed tables, which fit a model to each and pool the fits."""

    def fit(self, model: Any, formula: Any, **keywords: Any) -> Any: ...


def call(action: str, arguments: Packed, keywords: Packed) -> Packed:
    """Run one of `_ACTIONS`. The answer has `warnings`, and a `value` or an `error`."""
    answer: Packed = {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            answer["value"] = pack(_ACTIONS[action](*unpack(arguments), **(unpack(keywords) or {})))
        except HazregError as error:
            answer["error"] = for_r(str(error))
    kinds = UserWarning | RuntimeWarning
    shown = (for_r(str(w.message)) for w in caught if issubclass(w.category, kinds))
    return answer | {"warnings": list(dict.fromkeys(shown))}


def _members(target: Any) -> list[str]:
    return [name for name in dir(target) if not name.startswith("_")]


def _member(target: Any, name: str) -> Any:
    if name.startswith("_") or name not in dir(target):
        owner = getattr(target, "model_name", getattr(target, "__name__", type(target).__name__))
        raise HazregError(f"{owner} has no {name!r}. {suggestion(name, _members(target))}")
    return getattr(target, name)


def _invoke(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Call `function`, with a wrong argument as a plain error. conf.type means conf_type."""
    signature = inspect.signature(function)
    known = signature.parameters
    for name in list(keywords):
        if (ours := name.replace(".", "_")) in known and ours not in keywords:
            keywords[ours] = keywords.pop(name)
    if not any(each.kind is each.VAR_KEYWORD for each in known.values()):
        refuse_unknown(function.__name__, keywords, known)
    try:
        signature.bind(*arguments, **keywords)
    except TypeError as error:
        raise HazregError(f"{function.__name__}: {error}.") from None
    return function(*arguments, **keywords)


def _fit(model: str, formula: Any, data: Any, /, **keywords: Any) -> Any:
    """Imputed tables get a fit each, and those are pooled."""
    function = model_function(model)
    if isinstance(data, list) and isinstance(data, _Imputations):
        checked = functools.wraps(function)(functools.partial(_invoke, function))
        return data.fit(checked, formula, **keywords)
    return _invoke(function, formula, data, **keywords)


def _export(name: str, /, *arguments: Any, **keywords: Any) -> Any:
    function = functools.reduce(_member, name.split("."), importlib.import_module("hazreg"))
    return _invoke(function, *arguments, **keywords)


def _transition(fit: Any, which: Any) -> Any:
    """By its name, or by its position from 1."""
    if not isinstance(fit, TransitionResults):
        raise HazregError(f"This {fit.model_name} fit has no model for each transition.")
    labels = fit.space.labels
    if isinstance(which, int) and not 1 <= which <= len(labels):
        raise HazregError(f"There are {len(labels)} transitions, so there is no number {which}.")
    return fit[labels[which - 1] if isinstance(which, int) else which]


def _summary(fit: Any, level: float | None, /, *arguments: Any, **keywords: Any) -> Any:
    """The model's own summary, and beside it the tables that survival's has."""
    if level is not None:
        keywords["alpha"] = coefficients.alpha_of(level)
    found = {"summary": _invoke(fit.summary, *arguments, **keywords)}
    if not coefficients.has_coefficients(fit):
        return found
    alpha = keywords.get("alpha", arguments[0] if arguments else 0.05)
    return found | coefficients.summary_tables(fit, round(1 - alpha, 14))


def _residuals(fit: Any, /, *arguments: Any, **keywords: Any) -> dict[str, Any]:
    """Schoenfeld residuals have a row for each event, which R names by its time."""
    found = _invoke(fit.residuals, *arguments, **keywords)
    index = found.index
    if "time" not in index.names:
        return {"values": found, "by_event": False}
    values = Matrix(found.to_numpy(), labels_of(index.get_level_values("time")), list(found))
    strata = pd.Series(index.get_level_values(0)) if index.nlevels > 1 else None
    return {"values": values, "by_event": True, "strata": strata}


def _main_table(result: Any, /, **keywords: Any) -> pd.DataFrame:
    """The numbers of any result, for as.data.frame."""
    for name in _MAIN_TABLES:
        found = getattr(result, name, None)
        found = _invoke(found, **keywords) if callable(found) else found
        if isinstance(found, pd.DataFrame):
            return pd.DataFrame(found)
    raise HazregError(f"This {type(result).__name__} has no table.")


def _picture(result: Any, inches: list[float], /, *arguments: Any, **keywords: Any) -> Any:
    """The pixels of a result's own plot, or of axes already drawn, for R's device."""
    from matplotlib import pyplot

    figure = figure_of(result)
    if figure is None:
        figure = figure_of(_invoke(_member(result, "plot"), *arguments, **keywords))
    dpi = _DOTS_PER_INCH * min(inches / figure.get_size_inches())
    figure.savefig(image := io.BytesIO(), format="png", dpi=dpi, facecolor="white")
    pyplot.close(figure)
    image.seek(0)
    channels = np.rint(255 * pyplot.imread(image)).astype(np.uint8)
    return channels.view("<i4")[..., 0].T  # R's nativeRaster: an integer a pixel, row by row.


def _chooses(expression: str, data: Any, mask: Any) -> bool:
    """Whether a `subset` means here what it meant in R, so that refits can take it again."""
    arguments = Arguments(Table(data), {})
    try:
        return bool(np.all(arguments.subset(expression) == arguments.subset(mask)))
    except HazregError:
        return False


def _transforms(expression: str, x: Any, times: Any, expected: Any) -> bool:
    """Whether the body of a `tt` function means here what it meant in R."""
    try:
        found = on_grid(expression, np.array(x, float), np.array(times, float))
    except HazregError:
        return False
    return np.allclose(found.ravel(), expected, 1e-12, 0, equal_nan=True)


def _close() -> None:
    """R ends without ending Python. Worker processes would outlive it, holding its output open."""
    stop_helper()
    workers = get_reusable_executor(reuse=True)
    # Once joblib has used them, `terminate` also removes their temporary folder.
    getattr(workers, "terminate", workers.shutdown)(kill_workers=True)
    # A queue's semaphores are freed only once its thread has ended, and that can lag.
    for thread in threading.enumerate():
        if thread.name == "QueueFeederThread":
            thread.join(5)
    gc.collect()


_ACTIONS: dict[str, Callable[..., Any]] = {
    "fit": _fit,
    "export": _export,
    "member": _member,
    "members": _members,
    "invoke": _invoke,
    "text": repr,
    "transition": _transition,
    "table": _main_table,
    "has_coefficients": coefficients.has_coefficients,
    "coef": coefficients.estimates,
    "tidy": coefficients.table,
    "summary": _summary,
    "residuals": _residuals,
    "vcov": coefficients.covariance,
    "logLik": coefficients.likelihood,
    "predict": predictions.predict,
    "linear": linear.predict,
    "design": linear.design_matrix,
    "complete": lambda fit: pd.Series(fit.rows().complete, fit.rows().index),
    "curves": predictions.curves,
    "transforms": _transforms,
    "picture": _picture,
    "chooses": _chooses,
    "close": _close,
}

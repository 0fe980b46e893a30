"""What the R package asks of Python. None of it knows a particular model."""

import functools
import gc
import importlib
import inspect
import io
import threading
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from joblib.externals.loky import get_reusable_executor

from ..core.catalogue import model_function
from ..core.errors import HazregError, suggestion
from ..formula.arguments import Arguments
from ..formula.table import Table
from ..rbridge.session import stop_helper
from ..report.dialects import for_r
from ..results import RegressionResults, Results, StateResults
from ..results.quantities import at_times, risk_of_cause, time_to_event
from ..results.states import is_linear_score
from .convert import Packed, labels_of, pack, unpack

_PLOT_POINTS = 1000
_DOTS_PER_INCH = 200
_MOST_GROUPS = 8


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
    if name.startswith("_") or not (hasattr(type(target), name) or name in _members(target)):
        owner = getattr(target, "model_name", getattr(target, "__name__", type(target).__name__))
        raise HazregError(f"{owner} has no {name!r}. {suggestion(name, _members(target))}")
    return getattr(target, name)


def _invoke(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Call `function`, with a wrong keyword as a plain error."""
    signature = inspect.signature(function)
    try:
        signature.bind(*arguments, **keywords)
    except TypeError as error:
        unknown = [name for name in keywords if name not in signature.parameters]
        cure = suggestion(unknown[0], signature.parameters) if unknown else ""
        raise HazregError(f"{function.__name__}: {error}. {cure}".strip()) from None
    return function(*arguments, **keywords)


def _fit(model: str, /, *arguments: Any, **keywords: Any) -> Any:
    return _invoke(model_function(model), *arguments, **keywords)


def _export(name: str, /, *arguments: Any, **keywords: Any) -> Any:
    function = functools.reduce(_member, name.split("."), importlib.import_module("hazreg"))
    return _invoke(function, *arguments, **keywords)


def _predict(fit: Any, newdata: Any, quantity: str, cause: Any, *at: Any) -> Any:
    if quantity in ("lp", "risk", "score"):
        _member(fit, "risk")
        if quantity != "score" and not is_linear_score(fit):
            raise HazregError(
                f'This {fit.model_name} model has no linear predictor. type = "score" ranks '
                "subjects by their risk."
            )
        score = risk_of_cause(fit, newdata, cause)
        return np.exp(score) if quantity == "risk" else score
    curves = _member(fit, "predict")(newdata)
    if quantity in ("quantile", "median", "mean"):
        return getattr(time_to_event(fit, curves, cause), quantity)(*at)
    first, *others = (tables := at_times(fit, curves, quantity, cause, *at)).values()
    return tables if others else first


def _curves(fit: Any, newdata: Any, quantity: str, cause: Any) -> dict[str, Any]:
    """The curves to plot, a column each. Without `newdata`, those of three training rows."""
    if not isinstance(fit, Results):
        raise HazregError("A test has no curves to plot. Plot a fitted model.")
    times = np.linspace(fit.first_entry, fit.max_time, _PLOT_POINTS + 1)
    times = times[int(quantity == "hazard") :]
    curves: Any
    if newdata is None and isinstance(fit, StateResults):
        curves = fit.predict(_distinct_rows(fit))
    elif newdata is None and isinstance(fit, RegressionResults):
        from ..effects.profiles import curves_by_risk

        curves = curves_by_risk(fit)
    else:
        curves = fit.predict(newdata)
    tables, rows = at_times(fit, curves, quantity, cause, times), labels_of(curves.index)
    return {
        "time": times,
        "values": np.hstack([table.to_numpy().T for table in tables.values()]),
        "labels": [
            ", ".join(filter(None, [row * (len(rows) > 1 or not name), name]))
            for name in tables
            for row in rows
        ],
    }


def _distinct_rows(fit: StateResults) -> Any:
    """The groups of the training rows, labelled by their values, if there are only a few."""
    table = fit.model_frame().table[list(fit.design.inputs)]
    groups = table.drop_duplicates().sort_values(list(table)) if fit.design.inputs else table[:1]
    if len(groups) > _MOST_GROUPS:
        raise HazregError("Say whose curves to plot, with newdata.")
    values = groups.astype(str).to_numpy()
    return groups.set_axis([", ".join(map("{}={}".format, groups, row)) for row in values])


def _picture(result: Any, inches: list[float], /, **keywords: Any) -> Any:
    """The pixels of a result's own plot, or of axes already drawn, for R's device."""
    from matplotlib import pyplot
    from matplotlib.axes import Axes

    is_drawn = isinstance(result, Axes | np.ndarray)
    figure = np.ravel(result if is_drawn else _invoke(_member(result, "plot"), **keywords))[
        0
    ].figure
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
    "predict": _predict,
    "curves": _curves,
    "picture": _picture,
    "chooses": _chooses,
    "close": _close,
}

"""What a report shows about a fit, in the order in which a reader wants it. It knows no model."""

import inspect
import math
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from ..core.errors import HazregError, listing
from ..data.outcomes import IntervalOutcome
from ..effects import effect_curve
from ..effects.causes import HazardModel
from ..effects.profiles import curves_by_risk, label
from ..effects.typical import is_categorical
from ..inference import CoefficientResults
from ..manuscript import hazard_ratio_table
from ..manuscript.blocks import rounded
from ..plots.canvas import new_grid
from ..plots.curves import plot_curves
from ..results import RegressionResults, Results, StateResults
from ..validation import calibrate

_MOST_VARIABLES = 40
_MOST_PANELS = 9
_MOST_RESAMPLED_CELLS = 50_000
"""Of rows times variables. Beyond it, intervals by resampling would take minutes."""
_FOLDS = 5
_SEED = 1
_NOT_ASSUMED = (
    "This model lets effects change with time. The summary's tests of those terms are the tests "
    "of proportional hazards."
)


class Exhibit(NamedTuple):
    """Any of a figure, a table and some sentences."""

    axes: Any = None
    table: str = ""
    """As HTML."""
    notes: tuple[str, ...] = ()


Exhibits = Iterator[tuple[str, Callable[[], Exhibit]]]
"""Each one's caption, and a function that makes it."""


@runtime_checkable
class TestsProportionality(Protocol):
    def zph(self) -> Any:
        """The test of proportional hazards from Schoenfeld's residuals."""


@runtime_checkable
class FindsTimeVaryingEffects(Protocol):
    @property
    def time_varying(self) -> list[str]:
        """The variables whose effects were found to change with time."""


def sections(fit: Any) -> dict[str, Exhibits]:
    # A fit that can draw itself with no profiles given, as `survfit` does, is no regression.
    if not isinstance(fit, Results) or "plot" in _plot_methods(fit) or not fit.design.inputs:
        return {"Plots": _own_plots(fit)}
    hazards = [model for model in _hazard_models(fit) if _has_hazard_ratios(model)]
    return {
        "Hazard ratios": _hazard_ratios(hazards),
        "Effects": _effects(hazards),
        "Proportional hazards": _proportionality(hazards),
        "Calibration": _calibration(fit),
        "Other plots": _other_plots(fit),
    }


def _hazard_models(fit: Results) -> list[HazardModel]:
    if not isinstance(fit, StateResults) or fit.only_cause is not None:
        return [HazardModel.of(fit, None)]
    return [HazardModel.of(fit, transition) for transition in fit.space.labels]


def _has_hazard_ratios(model: HazardModel) -> bool:
    """Step curves have none, unless they are proportional."""
    fit = model.fit
    if isinstance(fit, StateResults):
        return fit.is_proportional or fit.predict().distributions.jump_times is None
    rows = fit.rows()
    steps = fit.distributions(rows).jump_times is not None
    return not steps or fit.is_proportional or isinstance(fit, CoefficientResults)


def _effect_keywords(model: HazardModel) -> dict[str, Any]:
    """The keywords of its effects. Intervals are resampled only where that is quick."""
    fit = model.fit
    if isinstance(fit, CoefficientResults) and not fit.selects_terms:
        return {"cause": model.cause}
    refits_itself = fit.options.get("folds") or fit.options.get("bag")
    quick = fit.selects_terms and not refits_itself
    quick &= fit.nobs * len(fit.design.inputs) <= _MOST_RESAMPLED_CELLS
    return {"cause": model.cause, "seed": _SEED, "resamples": None if quick else 0}


def _hazard_ratios(hazards: list[HazardModel]) -> Exhibits:
    def forest_plot(model: HazardModel) -> Exhibit:
        if len(model.fit.design.inputs) > _MOST_VARIABLES:
            return Exhibit(notes=(f"Over {_MOST_VARIABLES} variables are too many to draw.",))
        table = hazard_ratio_table(model.fit, **_effect_keywords(model))
        return Exhibit(table.plot(), notes=tuple(table.notes))

    for model in hazards:
        yield model.title.replace("ratio", "ratios", 1), partial(forest_plot, model)


def _effects(hazards: list[HazardModel]) -> Exhibits:
    def curves(model: HazardModel, variables: list[str]) -> Exhibit:
        columns = min(len(variables), 3)
        rows = math.ceil(len(variables) / columns)
        axes = new_grid(len(variables), columns, figsize=(4.4 * columns, 3.4 * rows))
        for variable, ax in zip(variables, axes, strict=False):
            effect_curve(model.fit, variable, **_effect_keywords(model)).plot(ax)
        return Exhibit(axes, notes=("Other variables are held at typical values.",))

    for model in hazards:
        if own := _plot_methods(model.fit).get("plot_effects"):
            yield f"{model.title}, by variable", partial(_drawn, own)
        elif curved := _curved_variables(model):
            yield f"{model.title}, where it is curved", partial(curves, model, curved)


def _curved_variables(model: HazardModel) -> list[str]:
    """The numbers whose log hazard ratio is furthest from a straight line."""
    fit, curvatures = model.fit, {}
    table = fit.model_frame().table
    for name in fit.design.inputs[:_MOST_VARIABLES]:
        if not is_categorical(fit.design, table[name]):
            try:
                curve = effect_curve(fit, name, cause=model.cause, resamples=0)
            except HazregError:  # As for a stratum. The forest plot says why.
                continue
            curvatures[name] = np.abs(np.diff(np.log(curve["estimate"]), 2)).sum()
    chosen = sorted(curvatures, key=lambda name: -curvatures[name])[:_MOST_PANELS]
    return [name for name in curvatures if name in chosen and curvatures[name] > 1e-9]


def _proportionality(hazards: list[HazardModel]) -> Exhibits:
    def residuals(fit: TestsProportionality) -> Exhibit:
        test = fit.zph()
        worst = test.table["P>chi2"].iloc[:-1].nsmallest(_MOST_PANELS).index
        terms = [term for term in test.estimates.index if term in worst]
        note = "A flat curve means proportional hazards, and a small p-value is evidence against."
        return Exhibit(test.plot(terms), test.summary().tables[-1].as_html(), (note,))

    def changes(fit: FindsTimeVaryingEffects) -> Exhibit:
        found = f"The effect of {listing(fit.time_varying, 20)} changes with time."
        none = "No effect was found to change with time, which does not show that none does."
        return Exhibit(notes=(found if fit.time_varying else none,))

    for model in hazards:
        fit, caption = model.fit, f"{model.title} over time"
        if isinstance(fit, TestsProportionality):
            assumed = model.fit.is_proportional
            yield (
                caption,
                partial(residuals, fit) if assumed else partial(Exhibit, notes=(_NOT_ASSUMED,)),
            )
        elif isinstance(fit, FindsTimeVaryingEffects) and not model.fit.is_proportional:
            yield caption, partial(changes, fit)


def _calibration(fit: Results) -> Exhibits:
    def cross_validated(cause: str | None, horizon: float) -> Exhibit:
        resamples = 100 if fit.nobs <= _MOST_RESAMPLED_CELLS / 10 else 0
        found = calibrate(
            fit, None, horizon, cause=cause, folds=_FOLDS, resamples=resamples, seed=_SEED
        )
        note = f"Each row was predicted by a fit to the others, in {_FOLDS}-fold cross-validation."
        return Exhibit(found.plot(), notes=(note,))

    rows = fit.rows()
    if isinstance(rows.outcome, IntervalOutcome) or fit.changing:
        return
    middle = np.median(rows.follow_up.time, keepdims=True)
    (horizon,) = rounded(middle, middle[0] - fit.first_entry)
    causes: Any = [None]
    if isinstance(fit, StateResults):
        causes = fit.causes if fit.only_cause is None else [fit.only_cause]
    for cause in causes:
        of_cause = "" if cause is None else f" of {cause}"
        caption = f"Predicted and observed risk{of_cause} by time {label(horizon)}"
        yield caption, partial(cross_validated, cause, horizon)


def _other_plots(fit: Results) -> Exhibits:
    def typical_curves(fit: RegressionResults) -> Exhibit:
        chosen = curves_by_risk(fit)
        smooth = chosen.distributions.jump_times is None
        # A hazard may be infinite at the start.
        times = np.linspace(fit.first_entry, fit.max_time, 601)[int(smooth) :]
        return Exhibit(plot_curves(chosen, times, ("hazard", "survival")[not smooth :]))

    if isinstance(fit, RegressionResults) and not (isinstance(fit, StateResults) or fit.changing):
        caption = "Predicted curves of the rows at the 10th, 50th and 90th percentile of risk"
        yield caption, partial(typical_curves, fit)
    yield from _own_plots(fit, "plot_effects")


def _own_plots(fit: Any, *shown: str) -> Exhibits:
    for name, method in _plot_methods(fit).items():
        if name not in shown:
            doing = re.match(r"(?:Draw|Plot) (.+?)(?:[.,:]| on )", inspect.getdoc(method) or "")
            caption = doing[1].replace("`", "").replace("_", " ") if doing else ""
            yield caption[:1].upper() + caption[1:], partial(_drawn, method)


def _plot_methods(fit: Any) -> dict[str, Callable[[], Any]]:
    """Those of its methods `plot` and `plot_...` that need no arguments."""
    methods = {n: getattr(fit, n) for n in dir(type(fit)) if n.partition("_")[0] == "plot"}
    return {name: method for name, method in methods.items() if _needs_nothing(method)}


def _needs_nothing(method: Callable[..., Any]) -> bool:
    parameters = inspect.signature(method).parameters.values()
    return all(p.default is not p.empty or p.kind is p.VAR_KEYWORD for p in parameters)


def _drawn(plot: Callable[[], Any]) -> Exhibit:
    return Exhibit(plot())

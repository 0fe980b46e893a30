"""Predictions asked for by name, as on the command line and in R, of any fit and for any cause."""

from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from ..core.errors import HazregError
from ..curves import StateCurves, SurvivalCurves
from .fitted import Results
from .states import StateResults, cause_of


def default_quantity(fit: Results) -> str:
    return "incidence" if isinstance(fit, StateResults) else "survival"


def at_times(
    fit: Results, curves: Any, quantity: str, cause: Any, times: ArrayLike
) -> dict[str, pd.DataFrame]:
    """The `quantity` of the fit's `curves` by cause, state or transition, or else under "".

    Without a `cause` there is a table for each. Survival is then that free of any event.
    """
    if not isinstance(curves, StateCurves):
        cause_of([fit], cause)
        if quantity in ("incidence", "probability"):
            raise HazregError(
                f"The {quantity} is for competing risks or several states. With one kind of event, "
                "ask for the survival."
            )
        return {"": getattr(curves, quantity)(times)}
    space = curves.distributions.space
    cause = fit.only_cause if cause is None else cause
    if quantity in ("incidence", "probability"):
        names = space.causes if quantity == "incidence" else space.states
        names = names if cause is None else (space.states[space.state(cause, "cause")],)
    elif quantity in ("cumhaz", "hazard"):
        names = space.labels if cause is None else (space.labels[space.transition(cause)],)
    elif cause is None:
        return {"": getattr(curves.event_free(), quantity)(times)}
    else:
        raise HazregError(
            f"One cause of several has no {quantity}. Ask for its incidence, or leave out the "
            f"cause for the {quantity} of the time to any event."
        )
    return {name: getattr(curves, quantity)(name, times) for name in names}


def time_to_event(fit: Results, curves: Any, cause: Any) -> SurvivalCurves:
    """The distribution of the time to the event or to `cause`, for its quantiles."""
    label = cause_of([fit], cause)
    return curves.of_cause(label) if isinstance(curves, StateCurves) else curves


def risk_of_cause(fit: Any, newdata: Any, cause: Any) -> pd.Series:
    label = cause_of([fit], cause)
    return fit.risk(newdata) if label is None else fit.risk(newdata, cause=label)

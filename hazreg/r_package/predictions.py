"""What R's predict and plot methods ask of a fit."""

from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import HazregError
from ..results import RegressionResults, Results, StateResults
from ..results.quantities import at_times, risk_of_cause, time_to_event
from .convert import labels_of

_PLOT_POINTS = 1000
_MOST_GROUPS = 8


def predict(fit: Any, newdata: Any, quantity: str, cause: Any, *at: Any) -> Any:
    if not isinstance(fit, Results):
        raise HazregError("A test makes no predictions. Use a fitted model.")
    if quantity == "score":
        if not isinstance(fit, RegressionResults | StateResults):
            raise HazregError(f'type = "score" needs a regression model, not {fit.model_name}.')
        return risk_of_cause(fit, newdata, cause)
    found = fit.predict(newdata)
    if quantity in ("quantile", "median", "mean"):
        return getattr(time_to_event(fit, found, cause), quantity)(*at)
    first, *others = (tables := at_times(fit, found, quantity, cause, *at)).values()
    return tables if others else first


def curves(fit: Any, newdata: Any, quantity: str, cause: Any) -> dict[str, Any]:
    """The curves to plot, a column each. Without `newdata`, those of a few training rows."""
    if not isinstance(fit, Results):
        raise HazregError("A test has no curves to plot. Plot a fitted model.")
    times = np.linspace(fit.first_entry, fit.max_time, _PLOT_POINTS + 1)
    times = times[int(quantity == "hazard") :]
    found: Any
    if newdata is None and isinstance(fit, StateResults):
        found = fit.predict(_typical_rows(fit, fit.only_cause or cause))
    elif newdata is None and isinstance(fit, RegressionResults):
        from ..effects.profiles import curves_by_risk

        found = curves_by_risk(fit)
    else:
        found = fit.predict(newdata)
    tables, rows = at_times(fit, found, quantity, cause, times), labels_of(found.index)
    return {
        "time": times,
        "values": np.hstack([table.to_numpy().T for table in tables.values()]),
        "rows": rows,
        "states": list(tables),
    }


def _typical_rows(fit: StateResults, cause: Any) -> pd.DataFrame:
    """The groups of the training rows if there are few, or else three rows by risk of `cause`."""
    table = fit.model_frame().table[list(fit.design.inputs)]
    groups = table.drop_duplicates().sort_values(list(table)) if fit.design.inputs else table[:1]
    if len(groups) <= _MOST_GROUPS:
        values = groups.astype(str).to_numpy()
        return groups.set_axis([", ".join(map("{}={}".format, groups, row)) for row in values])
    if cause is None:
        raise HazregError(
            "Say whose curves to plot, with newdata. Or give a cause, for three subjects at low, "
            "middle and high risk of it."
        )
    from ..effects.profiles import risk_percentiles

    chosen, labels = risk_percentiles(fit.risk(table, cause=cause).to_numpy())
    return table.iloc[chosen].set_axis(labels)

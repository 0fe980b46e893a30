"""`decision_curve`: does acting on a model's predictions do more good than harm?"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core import options
from ..core.arrays import BoolArray, FloatArray
from ..core.errors import HazregError, listing
from ..curves.batch import as_numbers
from ..data.units import SamplingUnits
from ..metrics import Scored
from ..metrics.censoring import CensoringWeights
from ..numerics.significance import critical_value
from ..results import Results
from .formatting import Formattable
from .held_out import predict_risks
from .pairing import named_fits
from .tables import Scores, counts_of

EVERYONE, NOBODY = "Treat all", "Treat none"
MAX_THRESHOLDS = 1000
_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False)
class DecisionCurve(Formattable):
    """What `decision_curve` returns. Print it, or call `plot`.

    Examples:
        >>> import hazreg
        >>> gbsg = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.coxph("Surv(time, event) ~ nodes + hormon", gbsg[::2])
        >>> curve = hazreg.decision_curve({"Cox": fit}, gbsg[1::2], 1500)
        >>> curve.net_benefit.loc[[0.4, 0.5]].round(2)
        model       Cox  Treat all  Treat none
        threshold
        0.4        0.15       0.14         0.0
        0.5        0.09      -0.03         0.0
        >>> ax = curve.plot(bands=True)
    """

    horizon: float
    """The time by which risks are predicted."""
    table: pd.DataFrame
    """A row per `model` and `threshold`: the `net_benefit` with its `se`, `lower` and `upper`, and
    the shares of all subjects who are `treated`, `true_positives` and `false_positives`."""
    cause: str | None = None
    """The event, under competing risks."""

    @property
    def net_benefit(self) -> pd.DataFrame:
        """A row per threshold, and a column per model and for treating all and none."""
        wide = self.table.pivot(index="threshold", columns="model", values="net_benefit")
        return wide[self.table["model"].unique()]

    def plot(self, ax: Any = None, *, bands: bool = False) -> Any:
        """Draw net benefit against the threshold, with pointwise `bands`.

        Args:
            ax: The matplotlib axes to draw on. By default those of a new figure.
            bands: Whether to shade the pointwise confidence intervals.

        Returns:
            The matplotlib axes.
        """
        from ..plots.decisions import plot_decision_curve

        return plot_decision_curve(self.table, (EVERYONE, NOBODY), self.horizon, bands, ax)

    def _for_paper(self) -> pd.DataFrame:
        wide = self.net_benefit
        wide.attrs = {"notes": ["Net benefit per subject.", *self.table.attrs["notes"]]}
        return wide

    def _shown(self) -> Scores:
        wide = self.net_benefit
        step = math.ceil(len(wide) / _SHOWN)
        shown = Scores(wide.iloc[step - 1 :: step].rename_axis(columns="Net benefit"))
        shown.attrs = self.table.attrs
        return shown

    def __repr__(self) -> str:
        return repr(self._shown())

    def _repr_html_(self) -> str:
        return self._shown()._repr_html_()


def decision_curve(
    fits: Results | Mapping[str, Results] | Sequence[Results],
    newdata: Any,
    horizon: float,
    *,
    cause: Any = None,
    thresholds: ArrayLike | None = None,
    folds: int | None = None,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
    alpha: float = 0.05,
    seed: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> DecisionCurve:
    """The net benefit of treating those whose predicted risk by `horizon` reaches a threshold.

    At the threshold p, it is the share of true positives less p / (1 - p) times the share of false
    positives. The risk of those treated is their Kaplan-Meier or Aalen-Johansen estimate, so it is
    NaN if none of them is followed to the horizon.

    Args:
        fits: A fitted model, or several of one outcome: a list, or a dict that names them.
        newdata: Rows with the formula's variables and outcome. Those that are incomplete for any
            model are left out. None stands for the training rows, which need `folds` to be fair.
        horizon: The time by which the event is predicted, in the unit of the data.
        cause: The kind of event, for fits to competing risks or several states.
        thresholds: Risks from 0 to less than 1. By default 0.01, 0.02, ..., 0.99.
        folds: Cross-validate: predict each row from a fit to the other folds of `newdata`.
        weights, weight_type, id, cluster: As for `calibrate`.
        alpha: The pointwise intervals have level 1 - `alpha`. They take the predictions as given.
        seed, n_jobs, progress: As for `cross_validate`, if there are `folds`.

    Returns:
        A `DecisionCurve`, with the `table`, the wide `net_benefit` and `plot`.

    Examples:
        >>> import hazreg
        >>> data = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.coxph("Surv(time, event) ~ log(nodes) + log1p(pgr)", data[::2])
        >>> curve = hazreg.decision_curve(fit, data[1::2], 1825)
        >>> curve.net_benefit.loc[0.5].round(2).to_dict()
        {'coxph': 0.19, 'Treat all': 0.11, 'Treat none': 0.0}

    References:
        Vickers and Elkin (2006); Vickers, Cronin, Elkin and Gonen (2008).
    """
    named = named_fits([fits] if isinstance(fits, Results) else fits, "decision_curve", 1)
    if taken := named.keys() & {EVERYONE, NOBODY}:
        raise HazregError(f"{listing(taken)} names a line of every decision curve. Use another.")
    horizon, grid = options.number("horizon", horizon, 0), _read_thresholds(thresholds)
    options.alpha(alpha)
    about_units = {"weights": weights, "weight_type": weight_type, "id": id, "cluster": cluster}
    running = {"seed": seed, "n_jobs": n_jobs, "progress": progress}
    found = predict_risks([*named.values()], newdata, horizon, about_units, cause, folds, running)
    first, scored = found[0], replace(found[0].scored, strata=None)
    scored.units.require_subjects("A decision curve")
    margin = float(critical_value(alpha, scored.clusters))
    risks = {
        name: 1 - each.survival(scored.origin, horizon)
        for name, each in zip(named, found, strict=True)
    }
    risks |= {EVERYONE: np.ones(len(scored)), NOBODY: np.full(len(scored), -1.0)}
    treatment = _Treatment(scored, horizon)
    if math.isnan(treatment.effect(np.ones(len(scored), dtype=bool))[1]):
        raise HazregError(
            f"Nobody is still followed at {horizon:g}. Follow-up ends at "
            f"{scored.surv.time.max():g}: choose an earlier horizon, in the same unit."
        )
    curves = {name: treatment.curve(risk, grid) for name, risk in risks.items()}
    table = pd.concat(curves, names=["model", None]).reset_index("model").reset_index(drop=True)
    table.insert(4, "lower", table["net_benefit"] - margin * table["se"])
    table.insert(5, "upper", table["net_benefit"] + margin * table["se"])
    kind = "" if scored.cause is None else f" of {scored.cause!r}"
    notes = [f"Risk{kind} by time {horizon:g} in {first.described}.", *first.notes]
    if table["net_benefit"].isna().any():
        notes.append("There is no estimate where none of those treated is followed that long.")
    table.attrs = counts_of(scored, first.n_dropped) | {"notes": notes}
    return DecisionCurve(horizon, table, scored.cause)


def _read_thresholds(thresholds: ArrayLike | None) -> FloatArray:
    if thresholds is None:
        return np.arange(1, 100) / 100
    grid = np.unique(as_numbers("thresholds", thresholds, 1.0))
    if not 0 < len(grid) <= MAX_THRESHOLDS or grid[-1] == 1:
        raise HazregError(f"thresholds must be from 1 to {MAX_THRESHOLDS:,} risks, each below 1.")
    return grid


class _Treatment:
    """What comes of treating some of the scored subjects."""

    def __init__(self, scored: Scored, horizon: float) -> None:
        self._horizon, self._order = horizon, np.argsort(scored.surv.time)
        self._scored = scored.take(self._order)  # Each group is then cheap to sort.
        self._shares = self._scored.subject_shares

    def effect(self, treated: BoolArray) -> tuple[float, float, FloatArray]:
        """The shares who are treated and who are true positives, and the influences on both."""
        scored, share = self._scored, float(self._shares @ treated)
        influence = np.stack([self._shares * (treated - share), np.zeros(len(treated))])
        if share == 0:
            return 0.0, 0.0, influence
        members, competing = np.flatnonzero(treated), scored.competing
        units = SamplingUnits(len(members), scored.weights_or_ones[members])
        competing = None if competing is None else competing[members]
        censoring = CensoringWeights(Scored(scored.surv.take(members), units, None, competing))
        if (known := censoring.at(self._horizon)) is None:
            return share, math.nan, influence * math.nan
        risk, on_risk = censoring.mean(known, known.cases)
        influence[1] = risk * influence[0]
        influence[1, members] += share * on_risk
        return share, share * risk, influence

    def curve(self, risk: FloatArray, thresholds: FloatArray) -> pd.DataFrame:
        risk, lines, count = risk[self._order], [], -1
        for threshold in thresholds:
            treated, odds = risk >= threshold, threshold / (1 - threshold)
            if (now := int(treated.sum())) != count:
                count, (share, true, influence) = now, self.effect(treated)
            se = self._scored.standard_error(np.array([-odds, 1 + odds]) @ influence)
            lines.append((threshold, true - odds * (share - true), se, share, true, share - true))
        columns = ["threshold", "net_benefit", "se", "treated", "true_positives", "false_positives"]
        return pd.DataFrame(lines, columns=columns)

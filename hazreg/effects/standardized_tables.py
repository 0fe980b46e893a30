"""What `standardize` returns: its estimates as tables, which print and draw themselves."""

from dataclasses import dataclass
from html import escape
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ..core.arrays import FloatArray
from ..numerics.significance import number_needed
from ..report.notes import html_with_notes, with_notes
from ..results import Results
from .averages import Averages
from .intervals import Estimates
from .profiles import label
from .table import EffectTable, effect_table

_TITLES = {
    "survival": "Standardised survival",
    "difference": "Difference in survival",
    "rmst": "Restricted mean survival time",
    "rmst_difference": "Difference in restricted mean",
    "incidence": "Standardised cumulative incidence of {}",
    "time_lost": "Mean time lost to {}",
    "time_lost_difference": "Difference in time lost to {}",
    "risk_difference": "Risk difference",
    "risk_ratio": "Risk ratio",
    "nnt": "Number needed to treat",
}
_BY_GROUP = ("survival", "rmst", "incidence", "time_lost")
_NNT_NOTE = (
    "A negative number is the number needed to harm. Limits of opposite signs mean that the "
    "interval runs from one of them through infinity to the other."
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Tables:
    main: ClassVar[tuple[str, ...]]

    difference: EffectTable
    """Each group's survival, or its incidence of a cause, less that of `reference`."""
    risk_difference: EffectTable
    """Each group's risk of the event by each time, less that of `reference`."""
    risk_ratio: EffectTable
    """Each group's risk over that of `reference`."""
    nnt: EffectTable
    """How many must be in the group, and not in `reference`, for one event fewer by each time."""
    reference: Any
    _averages: dict[Results, Averages]
    """Those of the fit, or of the fit to each imputation."""

    @property
    def table(self) -> pd.DataFrame:
        """The four main tables in one, told apart by the column `quantity`."""
        parts = {name: pd.DataFrame(getattr(self, name)) for name in self.main}
        return pd.concat(parts, names=["quantity", None]).reset_index(0).reset_index(drop=True)

    def plot(self, ax: Any = None) -> Any:
        """Draw each group's whole curve, with the intervals, on `ax` or a new figure.

        Each of the tables has a `plot` of its own.

        Args:
            ax: The matplotlib axes to draw on. By default those of a new figure.

        Returns:
            The matplotlib axes.
        """
        from ..plots.effects import plot_estimates

        (fit, averages), table = next(iter(self._averages.items())), getattr(self, self.main[0])
        everyone = averages.profiles.curves(fit).distributions
        start, end = averages.start, table["time"].max()
        grid, jumps = np.linspace(start, end, 301), everyone.jump_times
        if jumps is not None and len(jumps := jumps[(start < jumps) & (jumps <= end)]) < 1000:
            grid = np.unique([start, *jumps, end])
        lines = np.mean([own.curves(one, grid) for one, own in self._averages.items()], axis=0)
        lines = lines if averages.profiles.cause is None else 1 - lines
        return plot_estimates(table, ax=ax, lines=(grid, lines), **table.attrs["plot"])

    def __repr__(self) -> str:
        parts = [
            f"{title}\n{table.to_string(index=False, max_rows=30)}"
            for title, table in self._parts()
        ]
        return with_notes("\n\n".join(parts), self.difference.attrs["notes"])

    def _repr_html_(self) -> str:
        parts = [
            f"<h4>{escape(title)}</h4>{table.to_html(index=False, max_rows=30)}"
            for title, table in self._parts()
        ]
        return html_with_notes("".join(parts), self.difference.attrs["notes"])

    def _parts(self) -> list[tuple[str, pd.DataFrame]]:
        tables = [getattr(self, name) for name in self.main]
        return [(table.attrs["plot"]["ylabel"], table) for table in tables]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Standardized(_Tables):
    """What `standardize` returns: tables of group, time, estimate, lower and upper.

    Examples:
        >>> import hazreg
        >>> lung = hazreg.datasets.load("lung")
        >>> fit = hazreg.survreg("Surv(time, status) ~ age + sex", lung)
        >>> adjusted = hazreg.standardize(fit, by="sex", times=[365])
        >>> adjusted.survival.round(2)
           sex   time  estimate  lower  upper
        0    1  365.0      0.36   0.30   0.43
        1    2  365.0      0.54   0.45   0.63
        >>> ax = adjusted.plot()
    """

    main = ("survival", "difference", "rmst", "rmst_difference")

    survival: EffectTable
    """The average survival, were everyone in the group."""
    rmst: EffectTable
    """The area under the group's curve from its start up to each time."""
    rmst_difference: EffectTable
    """Each group's restricted mean less that of `reference`."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StandardizedIncidence(_Tables):
    """What `standardize` returns for a `cause`. Its `difference` is the risk difference.

    Examples:
        >>> import hazreg
        >>> pbc = hazreg.datasets.load("pbc")
        >>> fit = hazreg.survreg("Surv(time, factor(status)) ~ age + sex", pbc)
        >>> adjusted = hazreg.standardize(fit, by="sex", times=[1825], cause=2)
        >>> adjusted.incidence.round(2)
          sex    time  estimate  lower  upper
        0   m  1825.0      0.37   0.25   0.48
        1   f  1825.0      0.29   0.25   0.33
        >>> ax = adjusted.plot()
    """

    main = ("incidence", "difference", "time_lost", "time_lost_difference")

    incidence: EffectTable
    """The average cumulative incidence of the cause, were everyone in the group."""
    time_lost: EffectTable
    """The area under that curve up to each time: the mean time lost to the cause."""
    time_lost_difference: EffectTable
    """Each group's time lost less that of `reference`."""


def standardized_tables(
    found: Estimates, by: str, groups: list[Any], each: dict[Results, Averages]
) -> Standardized | StandardizedIncidence:
    """From the statistic of `Averages`, with its limits."""
    fit, averages = next(iter(each.items()))
    grid, cause, reference = averages.times, averages.profiles.cause, groups[averages.base]
    steps = averages.profiles.curves(fit).distributions.jump_times is not None
    survival, gain, rmst, rmst_gain, log_ratio = np.stack(
        [found.estimate, found.lower, found.upper], axis=1
    )
    values = {"risk_difference": _from(0.0, gain), "risk_ratio": np.exp(log_ratio)}
    values["nnt"] = number_needed(values["risk_difference"])
    if cause is None:
        values |= {"survival": survival, "difference": gain}
        values |= {"rmst": rmst, "rmst_difference": rmst_gain}
    else:
        values |= {"incidence": _from(1.0, survival), "difference": values["risk_difference"]}
        values["time_lost"] = _from(np.maximum(grid - averages.start, 0), rmst)
        values["time_lost_difference"] = _from(0.0, rmst_gain)

    name = f"{by} value" if by in ("time", "quantity", *found.columns()) else by
    tables = {}
    for quantity, numbers in values.items():
        contrast = quantity not in _BY_GROUP
        shown = [g for g in range(len(groups)) if g != averages.base or not contrast]
        columns = {name: pd.Index(groups)[shown].repeat(len(grid))}
        columns["time"] = np.tile(grid, len(shown))
        columns |= zip(found.columns(), numbers[:, shown].reshape(3, -1), strict=True)
        same = "risk_difference" if quantity == "difference" and cause is not None else quantity
        tables[quantity] = effect_table(
            columns,
            pd.RangeIndex(len(shown) * len(grid)),
            found.about | {"notes": found.about["notes"] + [_NNT_NOTE] * (quantity == "nnt")},
            x="time",
            by=name,
            ylabel=_TITLES[same].format(cause),
            title=f"Against {by} = {label(reference)}" if contrast else None,
            null=float(quantity == "risk_ratio") if contrast else None,
            log=quantity == "risk_ratio",
            steps=steps and "rmst" not in quantity and "time_lost" not in quantity,
            probability=quantity == "survival",
        )
    kind = Standardized if cause is None else StandardizedIncidence
    return kind(**tables, reference=reference, _averages=each)


def _from(whole: Any, part: FloatArray) -> FloatArray:
    """`whole` less an estimate and its two limits, which thereby change places."""
    return whole - part[[0, 2, 1]]

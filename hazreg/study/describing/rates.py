"""Events per person-time, by groups and by bands of one or more time scales."""

import math
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import gammaincinv

from ...core import options
from ...core.arrays import BoolArray, FloatArray, IntArray
from ...core.errors import HazregError, suggestion, warn
from ...core.surv import Surv, name_rows
from ...data.outcomes import StateOutcome
from ...data.units import SamplingUnits
from ...formula import prepare
from ...formula.syntax import Call, Name
from ...formula.table import Table
from ...numerics.significance import normal_quantile
from ..follow_up.columns import require_distinct
from ..follow_up.intervals import cut_intervals
from ..follow_up.reading import read_terms
from .time_scales import TimeScale, read_time_scale

_COLUMNS = ("n", "events", "time", "rate", "se", "lower", "upper")


class Rates(pd.DataFrame):
    """What `rates` returns: a DataFrame whose `plot` draws the rates with their intervals.

    Examples:
        >>> import hazreg
        >>> lung = hazreg.datasets.load("lung")
        >>> found = hazreg.rates("Surv(time, status) ~ sex", lung, per=100, scale=365.25)
        >>> found["rate"].round(1).tolist()
        [104.7, 63.5]
        >>> ax = found.plot()
    """

    _metadata: ClassVar[list[str]] = ["_axis", "_label"]

    def plot(self, x: str | None = None, ax: Any = None, log: bool = True) -> Any:
        """Draw the rates against the column `x`, on `ax` or a new figure.

        `x` is by default the first time scale, or else the first variable. Each combination of the
        other variables is a series. On the `log` scale, a rate of 0 shows its upper limit alone.

        Args:
            x: The column on the horizontal axis.
            ax: The matplotlib axes to draw on. By default those of a new figure.
            log: Whether rates are on a logarithmic axis.

        Returns:
            The matplotlib axes.
        """
        from ...plots.rates import plot_rates

        groups = [name for name in self.columns if name not in _COLUMNS]
        if x is not None and x not in groups:
            raise HazregError(f"The rates are not grouped by {x!r}. {suggestion(x, groups)}")
        return plot_rates(pd.DataFrame(self), x or self._axis, groups, self._label, log, ax)


class Exposure(NamedTuple):
    """Pieces of follow-up, each within one cell of the table."""

    row: IntArray
    cell: IntArray
    time: FloatArray
    is_last: BoolArray

    def take(self, chosen: BoolArray) -> "Exposure":
        return self if chosen.all() else Exposure._make(part[chosen] for part in self)


def rates(
    formula: str,
    data: Any,
    per: float = 1,
    *,
    scale: float = 1,
    alpha: float = 0.05,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
    istate: Any = None,
    subset: Any = None,
    missing: str = "drop",
) -> Rates:
    """Count events and person-time by group, as R's ``pyears`` does, with rates and intervals.

    Args:
        formula: Such as ``"Surv(years, death) ~ sex + tcut(age, c(50, 60, 70, Inf))"``. In
            ``tcut(x, breaks, labels, scale)``, x is an age or a date at time 0, which advances
            with follow-up, so that a subject moves through the bands. ``tcut(0, breaks)`` gives
            bands of follow-up time. Its `scale` is the length of a unit of x in units of follow-up:
            365.25 for ages in years and follow-up in days. The unit of dates is a day. A factor
            status gives a rate for each cause or transition.
        data: A pandas or polars DataFrame.
        per: Rates are per this much person-time, such as 1000.
        scale: Person-time is divided by this, such as 365.25 to turn days into years.
        alpha: Intervals have the level 1 - alpha.
        weights: A column, an expression or an array. Events and time are then weighted sums.
        weight_type: "frequency" or "sampling", for weights that are whole numbers.
        id: The subject of each (start, stop] row, or False if each is a different subject.
        cluster: Groups of subjects who are not independent.
        istate: For a factor status, the state that each row starts in.
        subset: The rows to use, as a condition or a mask.
        missing: "drop" leaves out incomplete rows with a warning, and "raise" refuses them.

    Returns:
        A DataFrame with a row for each combination that was observed: the variables, `n` subjects,
        `events`, `time`, `rate`, `se`, `lower` and `upper`. Intervals are exact for Poisson counts.
        With sampling weights, clusters or recurrent events they are robust, on the log scale.
        Its `plot` draws them.

    Examples:
        >>> import hazreg
        >>> lung = hazreg.datasets.load("lung")
        >>> table = hazreg.rates("Surv(time, status) ~ sex", lung, per=100, scale=365.25)
        >>> table[["sex", "events", "time", "rate", "lower", "upper"]].round(1)
           sex  events   time   rate  lower  upper
        0    1   112.0  107.0  104.7   86.2  125.9
        1    2    53.0   83.5   63.5   47.5   83.0

    References:
        Garwood (1936), Fiducial limits for the Poisson distribution.
        Breslow and Day (1987), The Design and Analysis of Cohort Studies.
    """
    alpha = options.alpha(alpha)
    if not options.number("per", per, 0) * options.number("scale", scale, 0):
        raise HazregError("per and scale must be greater than 0.")
    table = Table(data)
    terms = read_terms(formula, table)
    if terms.specials["offset"]:
        raise HazregError("rates takes no offset(): person-time comes from the outcome.")
    scales = {
        text: read_time_scale(node, table)
        for text, node in terms.variables.items()
        if isinstance(node, Call) and node.function == "tcut"
    }
    fixed = [text for text in terms.variables if text not in scales]
    # As offsets, the time scales help to decide which rows are complete, and make no groups.
    offsets = [f"offset(as.numeric({each.node.text}))" for each in scales.values() if each.node]
    right = " + ".join([*fixed, *offsets, *(call.text for call in terms.specials["cluster"])])
    design, rows = prepare(
        f"{terms.response.text} ~ {right or 1}",
        data,
        weights=weights,
        weight_type=weight_type,
        id=id,
        cluster=cluster,
        istate=istate,
        subset=subset,
        missing=missing,
        specials=("offset",),
        factors="groups",
        outcomes=("right", "states"),
        require_events=False,
    )
    y, units, outcome = rows.follow_up, rows.units, rows.outcome
    units.require_groups("The confidence interval of a rate")
    if rows.n_dropped:
        warn(f"The rates leave out {name_rows(~rows.complete, rows.index)}, for missing values.")
    assert rows.origin is not None
    kept = np.arange(len(table)) if rows.origin.kept is None else np.flatnonzero(rows.origin.kept)

    levels = dict(zip(fixed, design.column_levels, strict=True))
    levels |= {text: tuple(each.labels) for text, each in scales.items()}
    sizes = {text: len(levels[text] or ()) for text in terms.variables}
    if math.prod(sizes.values()) >= 2**63:
        raise HazregError("The variables have too many combinations. Group numbers with cut().")
    strides = {text: math.prod([*sizes.values()][k + 1 :]) for k, text in enumerate(sizes)}
    group = rows.x.astype(np.int64) @ np.array([strides[text] for text in fixed], dtype=np.int64)
    timed = [(each._replace(at_zero=each.at_zero[kept]), strides[t]) for t, each in scales.items()]
    exposure = _exposure(y, group, timed)
    cell, cells = pd.factorize(exposure.cell, sort=True)
    exposure, example = exposure._replace(cell=cell), np.empty(len(cells), dtype=np.int64)
    example[cell] = exposure.row

    names, columns = [], []
    for text, node in terms.variables.items():
        codes = cells // strides[text] % sizes[text]
        if isinstance(node, Name):
            names.append(node.name)
            columns.append(table.column(node.name).array.take(kept[example]))
        else:
            short = text if text not in scales else getattr(scales[text].node, "name", text)
            short = "follow-up" if text in scales and scales[text].node is None else short
            names.append(text if short in (*fixed, *names, *_COLUMNS) else short)
            columns.append(pd.Categorical.from_codes(codes, levels[text], text in scales))
    groups = pd.DataFrame(dict(zip(names, columns, strict=True)), pd.RangeIndex(len(cells)))

    kinds = [(exposure, y.event)]
    if isinstance(outcome, StateOutcome):
        if not outcome.space.transitions:
            raise HazregError(f"There are no events of any kind under {terms.response.text}.")
        kinds = [
            (
                exposure.take(outcome.origin[exposure.row] == origin),
                (outcome.origin == origin) & (outcome.destination == destination),
            )
            for origin, destination in outcome.space.transitions
        ]
    robust = any(units.needs_sandwich(Surv(y.time, event, y.entry)) for _, event in kinds)
    parts = [_estimates(*kind, units, len(cells), robust, alpha) for kind in kinds]
    estimates = pd.concat(parts) if len(parts) > 1 else parts[0]
    result = groups.take(estimates.index).reset_index(drop=True)
    if isinstance(outcome, StateOutcome):
        names.append("cause" if outcome.space.is_competing_risks else "transition")
        kind = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        result[names[-1]] = pd.Categorical.from_codes(kind, list(outcome.space.labels))
    require_distinct([*names, *_COLUMNS], "Rename that variable, or write it as factor(...).")
    factors = {"n": 1, "events": 1, "time": 1 / scale}
    found = {
        name: each.to_numpy() * factors.get(name, per * scale) for name, each in estimates.items()
    }
    result = Rates({**dict(result.items()), **found})
    axes = [name for name, text in zip(names, terms.variables, strict=False) if text in scales]
    result._axis = next(iter(axes or names), None)
    result._label = "Rate" if per == 1 else f"Rate per {per:,.10g} units of person-time"
    return result


def _exposure(y: Surv, group: IntArray, scales: list[tuple[TimeScale, int]]) -> Exposure:
    """Cut follow-up on each time scale in turn. A scale's band counts its stride in the cell."""
    start = np.zeros(len(y)) if y.entry is None else y.entry
    row, cell, stop = np.arange(len(y)), group, y.time
    is_last, inside = np.ones(len(y), dtype=bool), np.ones(len(y), dtype=bool)
    for scale, stride in scales:
        shift = scale.at_zero[row]
        pieces = cut_intervals(start + shift, stop + shift, scale.breaks)
        row, shift = row[pieces.row], shift[pieces.row]
        start, stop = pieces.start - shift, pieces.stop - shift
        cell = cell[pieces.row] + (pieces.band - 1) * stride
        is_last = is_last[pieces.row] & pieces.is_last
        inside = inside[pieces.row] & (pieces.band > 0) & (pieces.band < len(scale.breaks))
    exposure = Exposure(row, cell, stop - start, is_last)
    if not inside.any():
        raise HazregError(
            "All follow-up is outside the breaks of tcut(). Check that they are in the units of "
            "its first argument."
        )
    if not inside.all():
        lost = exposure.take(~inside)
        warn(
            f"{100 * lost.time.sum() / exposure.time.sum():.3g}% of the follow-up time, with "
            f"{np.count_nonzero(y.event[lost.row] & lost.is_last):,} events, is outside the breaks "
            "of tcut() and is left out. To keep it, extend the breaks, for example to Inf."
        )
    return exposure.take(inside)


def _estimates(
    exposure: Exposure,
    event: BoolArray,
    units: SamplingUnits,
    size: int,
    robust: bool,
    alpha: float,
) -> pd.DataFrame:
    """The rates of those of the `size` cells that have some `exposure`."""
    row, cell, length, is_last = exposure
    ended = is_last & event[row]
    weights = 1.0 if units.weights is None else units.weights[row]
    events, time = (np.bincount(cell, weights * each, size) for each in (ended, length))
    found: dict[str, Any] = {}
    if units.identified:
        pair, cell_of_pair = _pairs(exposure, units.subject, size)
        repeats = None
        if units.is_frequency:
            repeats = np.empty(len(cell_of_pair))
            repeats[pair] = weights
        found["n"] = np.bincount(cell_of_pair, repeats, size).astype(np.int64)
    with np.errstate(invalid="ignore", divide="ignore"):
        at_risk = np.where(time > 0, time, np.nan)
        rate, se = events / at_risk, np.sqrt(events) / at_risk
        lower = np.where(events > 0, gammaincinv(events, alpha / 2), 0) / at_risk
        upper = gammaincinv(events + 1, 1 - alpha / 2) / at_risk
        if robust:
            pair, cell_of_pair = _pairs(exposure, units.groups, size)
            totals = np.bincount(pair, units.influence_weights[row] * (ended - rate[cell] * length))
            se = np.sqrt(np.bincount(cell_of_pair, totals**2, size)) / at_risk
            # One independent unit says nothing of the variance.
            se[np.bincount(cell_of_pair, minlength=size) < 2] = np.nan
            spread = np.exp(normal_quantile(alpha) * se / rate)
            if units.is_sampling:  # The weight that an event would have had in a cell with none.
                upper *= np.bincount(cell, weights**2 * length, size) / at_risk
            lower = np.where(events > 0, rate / spread, lower)
            upper = np.where(events > 0, rate * spread, upper)
    found |= dict(zip(_COLUMNS[1:], (events, time, rate, se, lower, upper), strict=True))
    return pd.DataFrame(found)[np.bincount(cell, minlength=size) > 0]


def _pairs(exposure: Exposure, unit: IntArray | None, size: int) -> tuple[IntArray, IntArray]:
    """A code for each piece's unit and cell, and each code's cell. No row enters a cell twice."""
    if unit is None:
        return np.arange(len(exposure.cell)), exposure.cell
    pair, keys = pd.factorize(unit[exposure.row] * size + exposure.cell)
    return pair, keys % size

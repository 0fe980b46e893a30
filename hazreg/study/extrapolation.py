"""Which parametric distribution suits the data, and how much the choice matters beyond them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..core import options
from ..core.arrays import FloatArray
from ..core.errors import HazregError
from ..core.quiet import collected_warnings
from ..curves import SurvivalCurves
from ..data.outcomes import IntervalOutcome
from ..formula import ModelFrame, Rows
from ..formula.model_frame import DATA_KEYWORDS
from ..models.parametric.flexsurv import DISTRIBUTIONS
from ..report.notes import html_with_notes, with_notes
from ..results import Results
from ..results.specification import specification_of

_POINTS = 200
_SPLINES = (1, 2, 3)


@dataclass(frozen=True, eq=False, repr=False)
class DistributionComparison:
    """What `compare_distributions` returns.

    Attributes:
        table: A row per distribution, best AIC first, with its log-likelihood, number of
            parameters, AIC, BIC, and the mean survival and restricted mean at the horizon.
        fits: The fitted models, by the table's labels.
        horizon: The time up to which curves are extrapolated.

    Examples:
        >>> import hazreg
        >>> lung = hazreg.datasets.load("lung")
        >>> found = hazreg.compare_distributions("Surv(time, status) ~ 1", lung)
        >>> found.table.index[0]
        'weibull'
        >>> axes = found.plot()
    """

    table: pd.DataFrame
    fits: dict[str, Any]
    horizon: float
    notes: tuple[str, ...]

    @property
    def best(self) -> Any:
        """The fit with the least AIC."""
        return self.fits[self.table.index[0]]

    def plot(self, by: str | None = None, most: int = 7, ax: Any = None) -> Any:
        """Draw the extrapolations over the Kaplan-Meier curve, and their hazards over a smooth one.

        Each model's curve is the average over the training subjects, as the observed curve is.
        For interval-censored times that curve is Turnbull's, or with entry times smooth HARE's.

        Args:
            by: A column of the formula, such as the treatment. Each of its levels gets a row.
            most: How many distributions to draw, from the best.
            ax: A pair of axes for each row. By default new ones.

        Returns:
            The axes.
        """
        from ..plots.extrapolation import Panel, plot_extrapolations

        frame = self.best.model_frame()
        if by is not None:
            options.choice("by", by, frame.design.inputs)
        groups = pd.Categorical(np.zeros(len(frame.rows)) if by is None else frame.table[by])
        groups = groups.remove_unused_categories()
        if len(groups.categories) > 6:
            raise HazregError(f"{by} has {len(groups.categories)} values, and at most 6 are drawn.")
        shown = self.table.index[: options.whole_number("most", most, 1)]
        start = self.best.first_entry
        times = start + (self.horizon - start) * np.linspace(0, 1, _POINTS + 1)[1:] ** 1.5
        outcome = frame.rows.outcome
        has_steps = not isinstance(outcome, IntervalOutcome) or outcome.entry is None
        panels = []
        for code, level in enumerate(groups.categories):
            rows = frame.rows.among(groups.codes == code)
            alone = ModelFrame(frame.design, rows).revised(f"{frame.design.response} ~ 1")
            end = float(rows.follow_up.time.max())
            seen = times[times <= end]
            with collected_warnings():
                smooth = specification_of("hare", {"method": "smooth"}).fit(alone)
                steps = specification_of("survfit", {}).fit(alone) if has_steps else smooth
            observed = steps.predict({"any": [0]})
            corners = observed.distributions.jump_times if has_steps else seen
            panels.append(
                Panel(
                    title="" if by is None else f"{by} = {level}",
                    times=times,
                    models={name: _average(self.fits[name], rows, times) for name in shown},
                    observed=observed.survival(np.union1d([start, end], corners)).iloc[0],
                    smooth_hazard=smooth.predict({"any": [0]}).hazard(seen).iloc[0],
                )
            )
        return plot_extrapolations(panels, ax)

    def __repr__(self) -> str:
        return with_notes(self.table.to_string(float_format="{:.6g}".format), self.notes)

    def _repr_html_(self) -> str:
        return html_with_notes(self.table.to_html(float_format="{:.6g}".format), self.notes)


def compare_distributions(
    formula: str,
    data: Any,
    *,
    dists: Sequence[str] | None = None,
    k: Sequence[int] | int = _SPLINES,
    horizon: float | None = None,
    **about_data: Any,
) -> DistributionComparison:
    """Fit each parametric family, rank them by AIC, and show how their extrapolations differ.

    Args:
        formula: Such as ``"Surv(time, event) ~ arm"``, as for `flexsurvreg`.
        data: The table that holds the formula's variables.
        dists: The distributions of `flexsurvreg` to fit. By default all seven.
        k: The numbers of knots of Royston-Parmar models to add, on the hazard scale. () adds none.
        horizon: The time to extrapolate to. By default three times the follow-up.
        **about_data: `weights`, `weight_type`, `id`, `cluster`, `subset`, `missing` and
            `functions`, as for any model.

    Returns:
        The table, the fits and their plot.

    Examples:
        >>> from hazreg import compare_distributions, datasets
        >>> found = compare_distributions("Surv(time, event) ~ hormon", datasets.load("gbsg"), k=())
        >>> found.table["aic"].round(1).head(2).to_dict()
        {'gengamma': 5227.7, 'lnorm': 5234.2}

    References:
        Latimer (2013), Survival analysis for economic evaluations alongside clinical trials.
    """
    for keyword in about_data:
        options.choice("A keyword", keyword, [name for name in DATA_KEYWORDS if name != "istate"])
    names = DISTRIBUTIONS if dists is None else np.ravel(dists).tolist()
    models = {name: specification_of("flexsurvreg", {"dist": name}) for name in names}
    models |= {f"spline k={n:g}": specification_of("flexsurvspline", {"k": n}) for n in np.ravel(k)}
    if not models:
        raise HazregError("There is nothing to compare: dists and k are both empty.")
    frame = next(iter(models.values())).prepare(formula, data, **about_data)
    if "states" in frame.design.learnt.get(frame.design.response, {}):
        raise HazregError(
            "Each cause has a distribution of its own. Compare them one cause at a time, with an "
            'outcome such as Surv(time, status == "relapse").'
        )
    fits, notes = _fit_all(models, frame)
    first, last = next(iter(fits.values())).follow_up
    end = (
        first + 3 * (last - first) if horizon is None else options.number("horizon", horizon, first)
    )
    table = pd.DataFrame.from_dict({name: _line(fit, end) for name, fit in fits.items()}, "index")
    table.insert(3, "delta_aic", table["aic"] - table["aic"].min())
    notes.append(
        f"survival and rmst are at time {end:g}, averaged over the subjects; follow-up ended at "
        f"{last:g}. AIC measures the fit within the follow-up, and cannot tell which "
        "extrapolation is right."
    )
    if first > 0:
        notes.append(
            f"Nobody was observed before time {first:g}, so survival and rmst count from then, "
            "for those who were still free of the event."
        )
    if frame.rows.units.needs_sandwich(frame.rows.follow_up):
        notes.append(
            "AIC takes the rows as an independent, unweighted sample, so it is a rough guide."
        )
    return DistributionComparison(table.sort_values("aic"), fits, end, tuple(notes))


def _fit_all(models: Mapping[str, Any], frame: ModelFrame) -> tuple[dict[str, Any], list[str]]:
    """Those that can be fitted, and a note on each of the others."""
    fits, notes = dict[str, Any](), []
    for name, specification in models.items():
        try:
            with collected_warnings() as raised:
                fit = specification.fit(frame)
        except HazregError as error:
            notes.append(f"{name} is left out. {error}")
            continue
        fits |= {} if raised else {name: fit}
        notes += [f"{name} is left out. {message}" for message in raised]
    if not fits:
        raise HazregError(f"No distribution could be fitted. {notes[0]}")
    return fits, notes


def _line(fit: Any, horizon: float) -> dict[str, Any]:
    line = {"loglik": fit.llf, "parameters": fit.df_model, "aic": fit.aic, "bic": fit.bic}
    if fit.changing:
        return line
    curves, shares = _subjects(fit, fit.rows())
    survival, area = (curves.evaluate(q, np.array([[horizon]]))[:, 0] for q in ("survival", "rmst"))
    return line | {"survival": shares @ survival, "rmst": shares @ area - fit.first_entry}


def _subjects(fit: Results, rows: Rows) -> tuple[SurvivalCurves, FloatArray]:
    """The curves of the distinct subjects, and their shares."""
    if fit.changing:
        raise HazregError(
            f"{fit.changing[0]} changes during follow-up, so it has no future values."
        )
    rows.units.require_subjects("The average curve")
    first = rows.units.first_rows(rows.follow_up)
    keys = rows.x[first] if rows.offset is None else np.column_stack([rows.x, rows.offset])[first]
    _, distinct, kind = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    shares = np.bincount(kind.ravel(), rows.weights_or_ones[first])
    return fit.complete_curves(rows)[first[distinct]], shares / shares.sum()


def _average(fit: Results, rows: Rows, times: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The survival and the hazard of a population like `rows`."""
    curves, shares = _subjects(fit, rows)
    survival, density = np.zeros((2, len(times)))
    for start in range(0, len(shares), 5000):
        block, own = curves[start : start + 5000], shares[start : start + 5000]
        survival += own @ block.evaluate("survival", times[None, :])
        density += own @ block.evaluate("density", times[None, :])
    return survival, density / np.where(survival > 1e-12, survival, np.nan)

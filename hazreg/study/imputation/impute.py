"""`impute`: multiple imputation of covariates, for a survival outcome."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...core import options
from ...core.arrays import IntArray
from ...core.errors import HazregError, listing
from ...core.surv import name_rows
from ...formula.model_frame import DATA_KEYWORDS
from ...formula.table import Table
from ...formula.terms import expand, write_out_dot
from ...report.notes import html_with_notes, with_notes
from ...resampling import resample
from ...results import check_model
from ..logistic import check_size
from ..names import variable_names
from ..pooling.pool import pool
from ..pooling.results import PooledResults
from .chained import Sampler
from .derived import refuse_derived
from .equations import Equation
from .terms import Columns
from .variables import ImputationModel

MAX_IMPUTATIONS = 1000


class Imputations(list[Any]):
    """What `impute` returns: a list of completed tables, which also knows how they were made.

    Attributes:
        formula: The formula that was given.
        seed: The seed, which gives the same tables again.
        methods: For each incomplete column, how many values were missing and how they were drawn.
        trace: The mean of each column's imputed values, by imputation and iteration. Numbers are
            in standard deviations from the observed mean, and levels count from 0.

    Examples:
        >>> import hazreg
        >>> lung = hazreg.datasets.load("lung")
        >>> imputed = hazreg.impute("Surv(time, status) ~ sex + wt.loss", lung, m=2, seed=1)
        >>> imputed.methods["missing"].to_dict()
        {'wt.loss': 14}
        >>> axes = imputed.plot()
    """

    formula: str
    seed: int
    methods: pd.DataFrame
    trace: pd.DataFrame
    _absent: dict[str, Any]
    _about_data: dict[str, Any]

    def fit(
        self, model: Callable[..., Any], formula: str | None = None, **keywords: Any
    ) -> PooledResults:
        """Fit a model to each table, and `pool` the fits.

        All the fits take the knots, centres and cut points of the first, so that their coefficients
        mean the same.

        Args:
            model: A model's function, such as `hazreg.coxph`.
            formula: By default that of the imputation.
            **keywords: The model's. `weights`, `weight_type`, `id`, `cluster`, `istate` and
                `functions` are by default those of the imputation. `weights` may be a function of
                a completed table, such as ``lambda table: propensity_weights(..., table)``.

        Returns:
            The pooled fit.

        Examples:
            >>> import hazreg
            >>> lung = hazreg.datasets.load("lung")
            >>> imputed = hazreg.impute("Surv(time, status) ~ sex + `wt.loss`", lung, seed=1)
            >>> float(imputed.fit(hazreg.coxph).params["sex"].round(1))
            -0.5
        """
        if not callable(model):
            raise HazregError(f"model must be a function such as hazreg.coxph, not {model!r:.60}.")
        inherited = {
            k: v for k, v in self._about_data.items() if k in inspect.signature(model).parameters
        }
        if "weights" in keywords:
            inherited.pop("weight_type", None)
        keywords, formula = inherited | keywords, formula or self.formula

        def for_table(table: Any) -> dict[str, Any]:
            weights = keywords.get("weights")
            return keywords | {"weights": weights(table)} if callable(weights) else keywords

        first = model(formula, self[0], **for_table(self[0]))
        check_model(first, "fit")
        fits, specification = [first], first.specification
        for table in self[1:]:
            about_data = {k: v for k, v in for_table(table).items() if k in DATA_KEYWORDS}
            frame = specification.prepare(
                first.formula, table, **about_data, learnt=first.design.learnt
            )
            fits.append(specification.fit(frame))
        return pool(fits)

    def plot(self, variables: Any = None, kind: str = "distribution") -> Any:
        """Draw a panel for each imputed column, or for those in `variables`.

        "distribution" compares each table's imputed values with the observed ones. They differ
        if values are not missing completely at random, but should be plausible. "trace" follows
        the mean of each chain over the iterations, which should mix and show no trend.

        Args:
            variables: The columns to draw. By default all that were imputed.
            kind: "distribution" or "trace".

        Returns:
            The matplotlib axes of each panel.
        """
        from ...plots.imputations import plot_distributions, plot_traces

        options.choice("kind", kind, ("distribution", "trace"))
        drawn = list(self.trace.columns)
        names = drawn if variables is None else variable_names("variables", variables, drawn)
        if not names:
            raise HazregError("No value was imputed, so there is nothing to plot.")
        if kind == "trace":
            return plot_traces(self.trace[names])
        tables, panels = [Table(table) for table in self], {}
        for name in names:
            absent, columns = self._absent[name], [table.column(name) for table in tables]
            separate = self.methods.loc[name, "method"] != _MATCHING
            panels[name] = columns[0][~absent], [column[absent] for column in columns], separate
        return plot_distributions(panels)

    def __repr__(self) -> str:
        return with_notes(self.methods.to_string(float_format="{:.1f}".format), self._notes)

    def _repr_html_(self) -> str:
        return html_with_notes(self.methods.to_html(float_format="{:.1f}".format), self._notes)

    @property
    def _notes(self) -> list[str]:
        return [f"{len(self)} completed tables for {self.formula} (seed {self.seed})."]


_MATCHING = "predictive mean matching"


def impute(
    formula: str,
    data: Any,
    *,
    m: int = 20,
    seed: int | None = None,
    auxiliary: Any = (),
    changing: Any = (),
    iterations: int = 10,
    donors: int = 50,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
    istate: Any = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Imputations:
    """Fill in missing covariates `m` times, by chained equations that use the survival outcome.

    Each covariate is regressed on the others, as the formula transforms them, and on the outcome.
    The draws are compatible with a Cox model of the formula, or one for each cause, so strong
    effects, interactions and splines do not shrink. That model gains any non-linear effect,
    interaction or change with time that the data show, and censoring if that depends on an
    incomplete covariate. Numbers are imputed by predictive mean matching, and factors by logistic
    regression. Values must be missing at random.

    Args:
        formula: That of the analysis, with every covariate and interaction that it will have.
            Write derived terms in it, as in ``age + I(age^2)``. An incomplete column that is
            found to be a function of one or two other covariates is refused.
        data: A table. Only the covariates and the `auxiliary` columns are completed.
        m: The number of completed tables.
        seed: Fixes the draws. By default a fresh one is drawn, and recorded in the result.
        auxiliary: Further columns that predict the missing values, or their being missing.
        changing: With `id`, columns to impute row by row although no subject has two different
            observed values. Any other such column gets one value for each subject.
        iterations: How many times each chain goes through the incomplete columns.
        donors: How many rows with the nearest predicted means offer their value for a missing
            number. A Metropolis step chooses among the offers, and needs more than the 5 of mice.
        weights, weight_type, id, cluster, istate, functions: As for the model.
        n_jobs: The most cores to use; all by default. It does not change the result.
        progress: Whether to show a bar. By default it appears once the work has proved long.

    Returns:
        A list of `m` tables, with the columns, types, levels and index of `data`. The list prints
        what was imputed, and has the methods `fit` and `plot`.

    Examples:
        >>> import hazreg
        >>> pbc = hazreg.datasets.load("pbc")
        >>> imputed = hazreg.impute("Surv(time, status == 2) ~ age + log(chol)", pbc, m=5, seed=1)
        >>> len(imputed), int(pbc["chol"].isna().sum()), int(imputed[0]["chol"].isna().sum())
        (5, 134, 0)

    References:
        White and Royston (2009), Imputing missing covariate values for the Cox model. Statistics
        in Medicine 28. Bartlett, Seaman, White and Carpenter (2015), Multiple imputation of
        covariates by fully conditional specification: accommodating the substantive model.
        Van Buuren (2018), Flexible Imputation of Missing Data.
    """
    m = options.whole_number("m", m, 1, MAX_IMPUTATIONS)
    iterations = options.whole_number("iterations", iterations, 1, 1000)
    donors = options.whole_number("donors", donors, 1)
    if not isinstance(formula, str):
        raise HazregError("The formula comes first, as in 'Surv(time, event) ~ age + stage'.")
    table = Table(data)
    formula = write_out_dot(formula, table.names)
    about_data = {"weights": weights, "weight_type": weight_type, "id": id, "cluster": cluster}
    about_data |= {"istate": istate, "functions": functions}
    auxiliary, changing = (
        variable_names("auxiliary", auxiliary, table.names),
        variable_names("changing", changing, table.names),
    )
    model = ImputationModel(expand(formula), table, auxiliary, changing, about_data)
    incomplete = [v for v in model.variables if np.isnan(v.values).any()]
    equations = tuple(Equation(v, model.layout, model.outcome.terms) for v in incomplete)
    columns = {key: x for variable in model.variables for key, x in variable.forms.items()}
    _check(model, equations, columns)
    drawn = [equation for equation in equations if len(equation.missing)]
    covariates = [table.value(name) for name in model.covariates]
    refuse_derived(covariates, {equation.variable.name for equation in drawn}, model.independent)
    for equation in drawn:
        equation.widen(columns)
    sampler = Sampler(columns, equations, model.outcome, iterations, donors)
    chains = resample(
        sampler,
        m,
        seed=seed,
        n_jobs=n_jobs,
        progress=progress,
        description="Imputing",
        rows=len(table),
        prefer="threads",
    )
    for message in chains.failures.values():
        raise HazregError(f"An imputation failed: {message}")

    absent = {variable.name: np.isnan(variable.values[: len(table)]) for variable in incomplete}
    imputed = Imputations(_completed(model, chain.donors, absent) for chain in chains.values)
    imputed.formula, imputed.seed, imputed._absent = formula, chains.seed, absent
    imputed._about_data = {name: value for name, value in about_data.items() if value is not None}
    imputed.methods = _methods(equations, absent)
    steps = pd.MultiIndex.from_product(
        [range(m), range(1, iterations + 1)], names=["imputation", "iteration"]
    )
    means = np.concatenate([chain.means for chain in chains.values])
    imputed.trace = pd.DataFrame(means, steps, [equation.variable.name for equation in drawn])
    return imputed


def _check(model: ImputationModel, equations: Sequence[Equation], columns: Columns) -> None:
    table = model.table
    repeated = np.bincount(model.source) > 1
    for equation in equations:
        variable = equation.variable
        if (shared := repeated & np.isnan(variable.values[: len(table)])).any():
            raise HazregError(
                f"{variable.name} is missing in {name_rows(shared, table.index)}, where a "
                "frequency weight counts several subjects, who each need their own value. Repeat "
                "the rows first, with data.loc[data.index.repeat(weights)]."
            )
        width = len(equation.predictors(columns))
        check_size(variable.name, variable.n_levels or 1, width)
        if len(equation.missing) and variable.n_levels is None and len(equation.observed) <= width:
            others = [v.name for v in model.variables if v is not variable]
            raise HazregError(
                f"{variable.name} has {len(equation.observed)} observed values, too few for a "
                f"regression on {width} predictors, from the outcome and {listing(others)}. Leave "
                "it out, or use fewer covariates."
            )


def _completed(
    model: ImputationModel, donors: Mapping[str, IntArray], absent: Mapping[str, Any]
) -> Any:
    table, frame = model.table, model.table.frame
    own = np.arange(len(table))
    rows = {n: np.where(absent[n], model.source[donors[n][: len(own)]], own) for n in donors}
    if not isinstance(frame, pd.DataFrame):
        return frame.with_columns(frame[name].gather(chosen) for name, chosen in rows.items())
    frame = frame.assign()
    for name, chosen in rows.items():
        (label,) = table.names[name]
        frame[label] = frame[label].take(chosen).set_axis(frame.index)
    return frame


def _methods(equations: Sequence[Equation], absent: Mapping[str, Any]) -> pd.DataFrame:
    lines = []
    for equation in equations:
        levels, lacking = equation.variable.n_levels, absent[equation.variable.name]
        method = (
            _MATCHING if levels is None else "multinomial " * (levels > 2) + "logistic regression"
        )
        method = method if len(equation.missing) else "the subject's other rows"
        unit = "subject" if equation.variable.fixed else "row"
        lines.append((int(lacking.sum()), 100 * lacking.mean(), method, unit))
    return pd.DataFrame(lines, list(absent), ["missing", "percent", "method", "one value per"])

"""`propensity_weights`: weights that make the treatment groups alike in their covariates."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...core import options
from ...core.arrays import BoolArray, FloatArray, IntArray
from ...core.errors import HazregError, listing, warn
from ...core.surv import name_rows
from ...data.estimated import EstimatedWeights, Estimation
from ...effects.profiles import columns_of
from ...effects.typical import is_categorical
from ...formula import ModelFrame, prepare
from ...formula.arguments import Arguments
from ...formula.frame import take
from ...formula.parser import parse_formula
from ...formula.table import Table
from ...formula.terms import write_out_dot
from ...formula.values import Value, as_factor, drop_unused, label_of
from ..logistic import Logistic, check_size
from ..predictors import standardised
from .balance import BalanceTable
from .model import PropensityModel

ESTIMANDS = ("ATE", "ATT", "ATC", "ATO")
MAX_TREATMENTS = 20
_NEGLIGIBLE = 0.01
"""The share of the target population that may lack a comparison, with a warning."""
_DOMINANT = 0.1


@dataclass(frozen=True, eq=False)
class _Study:
    """What the weights keep in order to describe themselves."""

    model: PropensityModel
    frame: ModelFrame
    first: IntArray
    """A row of the frame for each subject."""
    treatment: str
    levels: tuple[str, ...]
    description: str


class PropensityWeights(EstimatedWeights):
    """What `propensity_weights` returns: a Series with a weight for each row of the data.

    Pass it to a model as it is. A copy, a part or a column of a table made of it is a plain Series,
    whose weights are taken as known.

    Examples:
        >>> import hazreg
        >>> gbsg = hazreg.datasets.load("gbsg")
        >>> weights = hazreg.propensity_weights("hormon ~ age + nodes", gbsg)
        >>> weights.head(3).round(2).tolist()
        [1.42, 1.61, 1.63]
        >>> ax = weights.plot_overlap()
    """

    _metadata = [*EstimatedWeights._metadata, "_study"]  # noqa: RUF012
    _study: _Study

    @property
    def scores(self) -> pd.DataFrame:
        """The propensity scores: each row's probability of each level of the treatment."""
        estimation = self._as_estimated.estimation
        assert estimation is not None
        scores = np.where(
            estimation.subject < 0, np.nan, self._study.model.scores[:, estimation.subject]
        )
        return pd.DataFrame(scores.T, self.index, list(self._study.levels))

    @property
    def balance(self) -> BalanceTable:
        """The table of the groups' covariates and their standardised differences, with a `plot`."""
        study = self._study
        design, table = study.frame.design, Table(study.frame.table.take(study.first))
        if not design.inputs:
            raise HazregError("The propensity model has no covariates to balance.")
        variables = {name: table.value(name) for name in design.inputs}
        for name, value in variables.items():
            if value.kind != "date" and is_categorical(design, table.column(name)):
                variables[name] = drop_unused(as_factor(value))
        return BalanceTable.of(variables, *self._arms, [study.description])

    def plot_overlap(self, ax: Any = None) -> Any:
        """Draw each group's propensity scores, before and after weighting.

        With more than two treatments there is a panel for the probability of each.

        Args:
            ax: The matplotlib axes to draw on. By default those of a new figure.

        Returns:
            The matplotlib axes.
        """
        from ...plots.propensity import plot_overlap

        return plot_overlap(self._study.model.scores, *self._arms, ax)

    @property
    def _arms(self) -> tuple[IntArray, list[str], FloatArray, FloatArray]:
        """Each subject's arm, the arms' names, and the subjects' weights before and after."""
        study, model = self._study, self._study.model
        labels = [f"{study.treatment} = {level}" for level in study.levels]
        after = self.to_numpy()[_kept(study.frame, len(self))][study.first]
        return model.likelihood.level, labels, model.sampling, after


def propensity_weights(
    formula: str,
    data: Any,
    *,
    estimand: str = "ATE",
    treated: Any = None,
    stabilize: bool = False,
    trim: float = 0.0,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    subset: Any = None,
    missing: str = "drop",
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> PropensityWeights:
    """Weights under which the treatment groups have the same covariates, from a logistic model.

    Pass them to any model as `weights`. The standard errors of its coefficients then allow for
    their having been estimated, and every resample and fold estimates them afresh.

    Args:
        formula: The treatment on the left, with two or more levels, and the confounders on the
            right, such as ``"hormon ~ ns(age, 3) + log(nodes + 1)"``.
        data: A table.
        estimand: In whom the effect is wanted: "ATE" in everyone, "ATT" in the treated, "ATC" in
            the controls, or "ATO" in those who could well have had any of the treatments.
        treated: For "ATT" and "ATC", the level that is the treatment; by default the second of
            two, unless they are plain text. The controls are the first of the other levels.
        stabilize: For "ATE", multiply each weight by its group's share, so that they average 1.
        trim: The share of the weights, such as 0.01, to lower to the largest of the rest.
        weights, weight_type: Sampling weights. They weight the model, and multiply the result.
        id: The subject of each row, if one may have several. Each then counts once.
        subset, missing, functions: As for any model. Rows that are left out get NaN.

    Returns:
        A Series with the index of `data`, which also has `balance`, `scores` and `plot_overlap`.

    Examples:
        >>> import hazreg
        >>> data = hazreg.datasets.load("rotterdam")
        >>> weights = hazreg.propensity_weights("hormon ~ age + nodes", data, estimand="ATO")
        >>> weights.balance.differences.loc["age"].round(2).tolist()
        [0.73, 0.0]

    References:
        Li, Morgan and Zaslavsky (2018), Balancing covariates via propensity score weighting.
        Journal of the American Statistical Association 113. Lunceford and Davidian (2004),
        Stratification and weighting via the propensity score. Statistics in Medicine 23.
    """
    options.choice("estimand", estimand, ESTIMANDS)
    trim = options.number("trim", trim, 0, 0.5)
    if options.flag("stabilize", stabilize) and estimand != "ATE":
        raise HazregError(f'stabilize is for estimand="ATE". Weights for the {estimand} need none.')
    about_data = {"weights": weights, "weight_type": weight_type, "id": id, "subset": subset}
    frame, treatment = _read(formula, data, functions, missing=missing, **about_data)
    rows, size = frame.rows, len(treatment.data)
    units, kept = rows.units, _kept(frame, size)
    if (units.repeats > 1).any():
        raise HazregError(
            "One weight cannot both count subjects and balance them. Repeat the rows first, with "
            "data.loc[data.index.repeat(weights)]."
        )
    is_text = treatment.kind == "text"
    name, treatment = treatment.name, drop_unused(as_factor(take(treatment, kept)))
    if not 2 <= len(treatment.labels) <= MAX_TREATMENTS:
        raise HazregError(
            f"The treatment must have from 2 to {MAX_TREATMENTS} levels, but {name} has "
            f"{listing(treatment.labels, 4)}."
        )
    first = units.first_rows(rows.y)
    subject = units.subject_codes
    if units.subject is not None:
        own = {name: treatment.data, "the weight": units.weights_or_ones}
        for column, values in (
            own | dict(zip(frame.design.columns, rows.x.T, strict=True))
        ).items():
            if (differs := values != values[first][subject]).any():
                raise HazregError(
                    f"{units.name_subject(differs.argmax())} has several values of {column}. These "
                    "weights are for a treatment given at entry, so use the values at entry."
                )
    check_size(name, len(treatment.labels), rows.x.shape[1] + 1)
    x = np.ones((rows.x.shape[1] + 1, len(first)))
    for own_row, column in zip(x[1:], rows.x.T, strict=True):
        own_row[:] = standardised(column[None, first])[0]
    sampling = units.scaled_weights[first] if units.is_sampling else None
    likelihood = Logistic(
        x, treatment.data[first].astype(np.int64), len(treatment.labels), sampling
    )
    focal = _focal(estimand, treated, name, treatment.labels, is_text)
    model = PropensityModel(likelihood, estimand == "ATO", focal, bool(stabilize), trim)
    _check_overlap(model, name, rows.kept_index[first])

    values, position = np.full(size, np.nan), np.full(size, -1)
    values[kept], position[kept] = model.weights[subject] * units.weights_or_ones, subject
    found = PropensityWeights.of(values, Table(data).index, Estimation(model, position))
    target = "" if focal is None else f", those with {name} = {treatment.labels[focal]}"
    description = f"{'Stabilised weights' if stabilize else 'Weights'} for the {estimand}{target}"
    description += f"; the largest {model.trimmed.sum():,} are trimmed" * bool(trim)
    description += f"; {rows.n_dropped:,} incomplete rows are left out" * bool(rows.n_dropped)
    found._study = _Study(model, frame, first, name, treatment.labels, f"{description}.")
    return found


def _read(formula: str, data: Any, functions: Any, **about_data: Any) -> tuple[ModelFrame, Value]:
    """The confounders as any model would read them, in the rows whose treatment is known."""
    if not isinstance(formula, str):
        raise HazregError("The formula comes first, as in 'treatment ~ age + stage'.")
    table = Table(data)
    left, right = parse_formula(write_out_dot(formula, table.names))
    if getattr(left, "function", None) == "Surv":
        raise HazregError("The left-hand side is the treatment, as in 'treatment ~ age + stage'.")
    treatment = replace(
        Arguments(table, functions or {}).read("treatment", left.text), name=left.text
    )
    columns = columns_of(data, [name for name, labels in table.names.items() if len(labels) == 1])
    columns["(treatment)"] = np.where(treatment.missing(), np.nan, 1.0)
    frame = prepare(
        f"Surv(`(treatment)`) ~ {right.text}", columns, functions=functions, **about_data
    )
    if both := [name for name in left.names() if name in frame.design.inputs]:
        raise HazregError(f"{both[0]} is the treatment, so remove it from the right-hand side.")
    return frame, treatment


def _kept(frame: ModelFrame, size: int) -> BoolArray:
    origin = frame.rows.origin
    return np.ones(size, dtype=bool) if origin is None or origin.kept is None else origin.kept


def _focal(
    estimand: str, treated: Any, name: str, levels: tuple[str, ...], is_text: bool
) -> int | None:
    """The level whose subjects are the target population, if there is one."""
    if treated is not None and label_of(treated) not in levels:
        raise HazregError(
            f"treated must be one of the levels of {name}, {listing(levels, 20)}, not {treated!r}."
        )
    if estimand not in ("ATT", "ATC"):
        return None
    # The alphabet would make "placebo" the treatment, and "drug" the control.
    if treated is None and (is_text or (estimand == "ATT" and len(levels) > 2)):
        raise HazregError(f"{name} has the levels {listing(levels, 20)}. Say which is treated=.")
    position = 1 if treated is None else levels.index(label_of(treated))
    return position if estimand == "ATT" else int(position == 0)


def _check_overlap(model: PropensityModel, name: str, index: pd.Index) -> None:
    """Refuse a target population in which more than a few have no chance of some treatment."""
    separated, mass = model.separated, model.tilt * model.sampling
    share = mass[separated].sum() / mass.sum()
    if separated.all() or share > _NEGLIGIBLE:
        raise HazregError(
            f"The covariates rule out some level of {name} in {name_rows(separated, index)}, so no "
            "weights can make the groups alike. Merge sparse levels, leave those subjects out, or "
            'ask for the effect where the groups overlap, with estimand="ATO".'
        )
    if share > 1e-5:
        warn(
            f"The covariates rule out some level of {name} in {name_rows(separated, index)}, who "
            "have nobody to be compared with. Merge sparse levels, or leave those subjects out."
        )
    level, weights = model.likelihood.level, model.weights * model.sampling
    shares = weights / np.bincount(level, weights)[level]
    dominant = (shares > _DOMINANT) & (shares * np.bincount(level)[level] > 1 / _DOMINANT)
    if dominant.any() and not model.overlap:
        warn(
            f"One subject holds {shares[dominant].max():.0%} of their group's weight "
            f"({name_rows(dominant, index)}), so estimates are unstable and intervals too narrow. "
            'Consider trim=0.01, or estimand="ATO".'
        )

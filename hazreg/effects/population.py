"""The people over whom curves are standardised, and how they vary from sample to sample."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import BoolArray, FloatArray, IntArray
from ..core.errors import HazregError
from ..formula.arguments import Arguments
from ..formula.parser import parse_expression
from ..formula.table import Table
from ..metrics.scored_rows import as_fitted
from ..results import Results
from ..results.refitting import Bootstrap, subject_codes
from .profiles import columns_of
from .typical import first_rows, training_table


@dataclass(frozen=True, eq=False)
class Population:
    table: pd.DataFrame
    """Complete covariates, a row per person."""
    weights: FloatArray
    note: str
    positions: IntArray | None = None
    """Where the people stand among the training rows, or None if they are others."""
    training_weights: FloatArray | None = None
    """The fit's weights of all the training rows."""
    clusters: IntArray | None = None
    in_own_clusters: bool = False
    """Whether `clusters` are the fit's own, each of which holds whole subjects."""
    repeats: FloatArray | float = 1.0
    """How many subjects each person's row counts for."""

    def weights_in(self, sample: Bootstrap | None) -> FloatArray:
        """The training rows count as often as they were drawn, and others stay as they are."""
        if sample is None or self.positions is None:
            return self.weights
        assert self.training_weights is not None
        drawn = np.bincount(sample.draw.rows, sample.weights, len(self.training_weights))
        weights = self.weights * (drawn / self.training_weights)[self.positions]
        if not weights.any():
            raise HazregError("A resample holds nobody with a weight above zero.")
        return weights

    def variance_of_mean(self, values: FloatArray) -> FloatArray:
        """Of the weighted mean along the last axis, by linearisation."""
        share = self.weights / self.weights.sum()
        parts = (values - (values @ share)[..., None]) * share
        if self.clusters is not None:
            totals = np.zeros((self.clusters.max() + 1, *parts.shape[:-1]))
            np.add.at(totals, self.clusters, np.moveaxis(parts, -1, 0))
            return np.sum(totals**2, axis=0)
        return np.sum(parts**2 / self.repeats, axis=-1)


def read_population(
    fit: Results, data: Any, by: str, any_group: Any, weights: Any, id: Any
) -> Population:
    """The rows of `data` that are complete but for `by`, which they need not have."""
    others = [name for name in fit.design.inputs if name != by]
    source = training_table(fit) if data is None else data
    table = columns_of(source, others)
    asked = np.ones(len(table), dtype=bool) if data is None else _subset_of(fit, data, table)
    complete = asked.copy()
    candidates = table if asked.all() else table[asked]
    complete[asked] = fit.design.rows(candidates.assign(**{by: any_group})).complete
    if not complete.any():
        raise HazregError("data has no row whose covariates are all present.")
    training = fit.training
    chosen = np.arange(len(table)) if data is None else _training_rows(fit, table, complete, asked)
    own = _read_weights(fit, source, weights, chosen is not None)

    if chosen is None:
        mass = np.ones(len(table)) if own is None else own
        left_out = np.count_nonzero(asked & ~complete)
        note = f"Averaged over {np.count_nonzero(complete):,} rows, which are taken as fixed"
        note += f"; {left_out:,} with missing covariates are left out" * bool(left_out)
        note += ", with weights." if own is not None else "."
        return Population(table[complete], _checked(mass[complete]), note)

    assert training is not None
    codes = subject_codes(training, id)
    first = first_rows(training, codes)
    if first is None:
        raise HazregError(
            "Within a cluster, some rows start where others stop, and may or may not be the same "
            "subject. Pass id=data['id'] with the column that tells subjects apart, or "
            "id=data.index if every row is a different subject."
        )
    clusters = training.labels.get("cluster")
    nested = clusters is not None and _is_nested(codes, clusters)
    codes = clusters if nested else codes
    mass = training.weights_or_ones if own is None else own[chosen]
    note = f"Averaged over the {len(first):,} training "
    note += "rows" if len(first) == len(training) else "subjects, each as at their first row"
    note += "." if own is None and training.weights is None else ", with weights."
    return Population(
        table.take(chosen[first]),
        _checked(mass[first]),
        note,
        first,
        training.weights_or_ones,
        None if codes is None else codes[first],
        nested,
        1.0 if fit.has_sampling_weights else training.weights_or_ones[first],
    )


def _is_nested(inner: Any, outer: IntArray) -> bool:
    holder = np.empty(inner.max() + 1, dtype=np.int64)
    holder[inner] = outer
    return np.array_equal(holder[inner], outer)


def _subset_of(fit: Results, data: Any, table: pd.DataFrame) -> BoolArray:
    """The fit's subset if `data` is the table that it was taken from, and otherwise every row.

    Without its outcome, that table is a population like any other.
    """
    whole, everyone = Table(data), np.ones(len(table), dtype=bool)
    outcome = set(parse_expression(fit.design.response).names()) & set(fit.design.input_kinds)
    if not outcome <= set(whole.names):
        return everyone
    origin = None if fit.training is None else fit.training.origin
    if origin is not None and origin.kept is not None and _are_own(fit, table, origin.kept):
        return origin.kept
    subset, weights = (as_fitted(fit, keyword, whole) for keyword in ("subset", "weights"))
    if subset is None:
        return everyone
    arguments = Arguments(whole, fit.design.functions or {})
    asked = arguments.subset(subset)
    asked = (
        asked if weights is None else arguments.positive(arguments.read("weights", weights), asked)
    )
    return asked if asked is not None and asked.sum() == fit.nobs + fit.n_dropped else everyone


def _training_rows(
    fit: Results, table: pd.DataFrame, complete: BoolArray, asked: BoolArray
) -> IntArray | None:
    """The positions of the training rows, if `table` is the very table that they came from."""
    if fit.training is None:
        return None
    masks = (asked, complete, fit.training.complete)
    return next((np.flatnonzero(mask) for mask in masks if _are_own(fit, table, mask)), None)


def _are_own(fit: Results, table: pd.DataFrame, mask: BoolArray) -> bool:
    own = training_table(fit)
    if len(mask) != len(table) or np.count_nonzero(mask) != len(own):
        return False
    part = table if mask.all() else table[mask]
    return all(np.array_equal(part[name].to_numpy(), own[name].to_numpy()) for name in table)


def _read_weights(fit: Results, data: Any, weights: Any, is_training: bool) -> FloatArray | None:
    table = Table(data)
    if weights is None and not is_training:
        weights = as_fitted(fit, "weights", table)
    if weights is None:
        return None
    return Arguments(table, fit.design.functions or {}).read("weights", weights).numbers()


def _checked(weights: FloatArray) -> FloatArray:
    if not weights.sum() > 0:
        raise HazregError("The weights of data must all be present, and not all zero.")
    return weights

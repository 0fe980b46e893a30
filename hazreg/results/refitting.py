"""TRANSITION. Repeat a whole fit on some of its own subjects."""

import inspect
from dataclasses import replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from ..core.arrays import FloatArray, IntArray
from ..core.catalogue import model_function
from ..core.errors import HazregError, suggestion
from ..data.continuation import may_continue
from ..data.sampler import Draw, Sampler
from ..data.units import Draw as NewDraw
from ..data.units import SamplingUnits
from ..formula import Rows
from .fitted import Results

Fit = TypeVar("Fit", bound=Results)


class Bootstrap(NamedTuple):
    draw: Draw
    weights: FloatArray | None
    """Of the rows drawn."""


class Refitter(Generic[Fit]):
    """Draws subjects from the training rows of `fit`, and fits the model to them. It pickles.

    The subjects are those of `id`, or else the fit's own ``cluster`` or ``id``, or else the rows.
    """

    def __init__(self, fit: Fit, id: Any = None) -> None:
        self.fit, self.rows = fit, fit.rows()
        source = self.rows.source
        assert source is not None
        self.table: pd.DataFrame = source
        """The raw columns of the training rows."""
        self.groups = subject_codes(self.rows, id)
        self.sampler = Sampler(len(self.rows), self.groups)
        self._keywords = set(inspect.signature(model_function(fit.model_name)).parameters)

    @property
    def unit(self) -> str:
        """What is drawn, for a note."""
        return "rows" if self.groups is None else "subjects"

    def bootstrap(self, rng: np.random.Generator) -> Bootstrap:
        """A sample with replacement. A row whose weight counts repeats is that many subjects."""
        if (repeats := self.counts) is None:
            return self._with_weights(self.sampler.bootstrap(rng))
        return self._counted(rng.multinomial(repeats.sum(), repeats / repeats.sum()))

    def half(self, rng: np.random.Generator) -> Bootstrap:
        """Half of the subjects, without replacement. Estimates vary as in the bootstrap."""
        if (repeats := self.counts) is None:
            return self._with_weights(self.sampler.subsample(rng, 0.5))
        return self._counted(rng.binomial(repeats, 0.5))

    def refit(
        self,
        draw: Draw,
        rng: np.random.Generator,
        weights: FloatArray | None = None,
        **changes: Any,
    ) -> Fit:
        """The whole fit on the rows of `draw`, with any new `weights` and other keywords.

        A subject who was drawn twice counts as two, and any seed of the model comes from `rng`.
        """
        frame = self.fit.model_frame()
        own = frame.rows.units
        units = SamplingUnits(
            len(draw.rows),
            own.weights[draw.rows] if weights is None and own.weights is not None else weights,
            own.weight_type,
            None if self.groups is None else self._renumbered("id", draw),
            None if own.cluster is None else self._renumbered("cluster", draw),
        )
        specification = replace(self.fit.specification.for_resample(rng), **changes)
        return specification.fit(frame.take(NewDraw(draw.rows, units)))

    @property
    def counts(self) -> IntArray | None:
        """How many subjects each row stands for, if its weight says so."""
        weights = self.rows.weights
        if self.groups is not None or weights is None or self.fit.has_sampling_weights:
            return None
        return weights.astype(np.int64)

    def _with_weights(self, draw: Draw) -> Bootstrap:
        weights = self.rows.weights
        return Bootstrap(draw, None if weights is None else weights[draw.rows])

    def _counted(self, counts: IntArray) -> Bootstrap:
        drawn = np.flatnonzero(counts)
        return Bootstrap(self.sampler.take(drawn), counts[drawn].astype(float))

    def _renumbered(self, label: str, draw: Draw) -> IntArray:
        """The fit's own grouping, kept apart between the copies of whatever was drawn."""
        own = self.rows.labels.get(label)
        return draw.groups if own is None else draw.groups * (own.max() + 1) + own[draw.rows]


def subject_codes(rows: Rows, id: Any = None) -> IntArray | None:
    """A code from 0 for the subject of each training row, or None if each row is a subject."""
    if id is None:
        codes = rows.subjects
        if codes is None and may_continue(rows.y):
            raise HazregError(
                "These (start, stop] rows do not say whose they are, and resampling must keep a "
                "subject's rows together. Pass id=data['id'] with the column that tells subjects "
                "apart, or id=data.index if every row is a different subject."
            )
        return codes
    codes = pd.factorize(_labels_of_rows(rows, id), sort=True)[0].astype(np.int64)
    if codes.min() < 0:
        raise HazregError(f"id is missing in row {rows.kept_index[codes.argmin()]!r}.")
    return codes


def _labels_of_rows(rows: Rows, id: Any) -> Any:
    if isinstance(id, str):
        source = rows.source
        assert source is not None
        if id not in source.columns:
            raise HazregError(
                f"A fit keeps only the columns that it uses, and {id!r} is not one of them. "
                f"Pass the values, as in id=data[{id!r}]. {suggestion(id, source.columns)}"
            )
        return source[id].to_numpy()
    if isinstance(id, pd.Series) and not id.index.equals(rows.index):
        if not id.index.is_unique or not rows.kept_index.isin(id.index).all():
            raise HazregError("id is a Series whose index does not match the training rows.")
        return id.reindex(rows.kept_index).to_numpy()
    values = np.asarray(id)
    if values.shape == (len(rows.index),):
        return values[rows.complete]
    if values.shape != (len(rows),):
        raise HazregError(
            f"id needs one value for each of the {len(rows.index):,} training rows, but has shape "
            f"{values.shape}. If the fit took a subset, pass a Series: it is matched by its index."
        )
    return values

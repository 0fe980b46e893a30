"""Weights that were estimated from the data, as propensity weights are, and that know how.

So a resample can estimate them afresh, and a robust variance can allow for their estimation.
"""

import zlib
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..core.arrays import FloatArray, IntArray


class WeightModel(ABC):
    """What gave a weight to each of its subjects, through parameters estimated from them all."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def reweighted(self, counts: FloatArray) -> FloatArray:
        """The factor by which each weight changes, if each subject is taken `counts` times."""

    @abstractmethod
    def influence_through_weights(self, slopes: FloatArray) -> FloatArray:
        """What each subject adds to some estimates by moving the parameters of the weights.

        `slopes` are the estimates' derivatives by the log weights. Both have a row per subject.
        """


@dataclass(frozen=True, eq=False)
class Estimation:
    """The model behind some rows' weights. It may also have subjects who have no row here."""

    model: WeightModel
    subject: IntArray
    """The model's subject for each row."""

    def take(self, rows: Any) -> Self:
        return replace(self, subject=self.subject[rows])

    def factors(self, drawn: IntArray) -> FloatArray:
        """By how much the weights of the `drawn` rows change when estimated from that resample."""
        size = len(self.model)
        own = np.bincount(self.subject, minlength=size)
        counts = np.bincount(self.subject[drawn], minlength=size) / np.maximum(own, 1)
        if not own.all():  # The other subjects are resampled in the same way, by the same seed.
            rng = np.random.default_rng(zlib.crc32(drawn.tobytes()))
            counts[own == 0] = rng.choice(counts[own > 0], np.count_nonzero(own == 0))
        return self.model.reweighted(counts)[self.subject[drawn]]

    def influences(self, slopes: FloatArray) -> tuple[FloatArray, FloatArray]:
        """`WeightModel.influence_through_weights` of the rows, and of the subjects without any."""
        size = len(self.model)
        totals = np.transpose([np.bincount(self.subject, column, size) for column in slopes.T])
        added = self.model.influence_through_weights(totals.reshape(size, -1))
        own = np.bincount(self.subject, minlength=size)
        return added[self.subject] / own[self.subject, None], added[own == 0]


class WithEstimation(NamedTuple):
    values: Any
    estimation: Estimation | None


class EstimatedWeights(pd.Series):
    """A Series of weights with their `Estimation`. Any Series derived from it is a plain one."""

    _metadata = ["_name", "_as_estimated"]  # noqa: RUF012
    _as_estimated: WithEstimation

    @classmethod
    def of(cls, values: FloatArray, index: pd.Index, estimation: Estimation) -> Self:
        weights = cls(values, index, name="weight", copy=True)
        weights._as_estimated = WithEstimation(values, estimation)
        return weights


def with_estimation(given: Any) -> WithEstimation:
    """A keyword's values, and their estimation if they have one and are still as it gave them."""
    if isinstance(given, EstimatedWeights):
        values, estimation = given._as_estimated
        unchanged = np.array_equal(values, given.to_numpy(), equal_nan=True)
        return WithEstimation(pd.Series(given), estimation if unchanged else None)
    return given if isinstance(given, WithEstimation) else WithEstimation(given, None)

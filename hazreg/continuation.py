"""Which (start, stop] rows continue others, from their subjects or else from their times."""

import numpy as np
import pandas as pd

from .arrays import FloatArray, IntArray
from .surv import Surv


def may_continue(y: Surv) -> bool:
    """Whether some row starts no earlier than another stops, so that they may share a subject."""
    return y.entry is not None and bool(y.entry.max() >= y.time.min())


def continuations(y: Surv, subject: IntArray) -> tuple[IntArray, IntArray]:
    """The censored rows at whose end the same subject's next row starts, and those next rows."""
    assert y.entry is not None
    order = np.lexsort((y.time, subject))
    row, following = order[:-1], order[1:]
    joined = (subject[row] == subject[following]) & (y.time[row] == y.entry[following])
    joined &= ~y.event[row]
    return row[joined], following[joined]


def seem_continued(y: Surv) -> bool:
    """Whether rows start where others are censored, so that they may be the same subjects.

    An event is never continued, so the events that fall on an entry show what chance gives.
    Meetings count unless they are both rare and within two standard deviations of that.
    """
    if y.entry is None:
        return False
    met, censored = np.isin(y.time, y.entry), float(np.mean(~y.event))
    expected = np.count_nonzero(met) * censored
    by_chance = expected + 2 * np.sqrt(expected * (1 - censored))
    return bool(np.count_nonzero(met & ~y.event) > min(by_chance, 0.1 * censored * len(y)))


def head_counts(x: FloatArray, y: Surv, weights: FloatArray | None) -> FloatArray | None:
    """The weights, less what only continues a row with the same covariates that was censored.

    `x` has a row per covariate. Splitting follow-up leaves these counts as they were.
    """
    if y.entry is None:
        return weights
    n = len(y)
    weights = np.ones(n) if weights is None else weights
    key = pd.factorize(np.concatenate([y.entry, y.time]))[0]
    for column in x:
        codes, distinct = pd.factorize(column)
        key = pd.factorize(key * len(distinct) + np.tile(codes, 2))[0]
    entering = np.bincount(key[:n], weights, 2 * n)[key[:n]]
    leaving = np.bincount(key[n:], weights * ~y.event, 2 * n)[key[:n]]
    return weights * np.maximum(entering - leaving, 0.0) / entering

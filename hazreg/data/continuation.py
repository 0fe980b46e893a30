"""Which (start, stop] rows continue others, from their subjects or else from their times."""

import numpy as np
import pandas as pd

from ..core.arrays import FloatArray, IntArray
from ..core.surv import Surv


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


def seem_recurrent(x: FloatArray, y: Surv) -> bool:
    """Whether rows start where others stop, in events too, far more neatly than strangers do.

    `x` has a row per covariate. Either of two signs is enough, at three standard deviations.
    """
    if y.entry is None or not may_continue(y):
        return False
    times, codes = np.unique(np.concatenate([y.entry, y.time]), return_inverse=True)
    entry, time = codes.reshape(2, -1)

    # As many start as stop, time after time. A Poisson count hits a positive number at most 1 time
    # in e, and there are two tries: the events, and all who leave.
    entering = np.bincount(entry, minlength=len(times))
    tried = entering > 0
    tried[0] = False
    hits = max(
        np.count_nonzero(tried & (entering == np.bincount(leaving, minlength=len(times))))
        for leaving in (time, time[y.event])
    )
    chance = np.count_nonzero(tried) / np.e
    if hits > chance + 3 * np.sqrt(chance * (1 - 1 / np.e)) + 1:
        return True

    # Rows start where one with the very same covariates stops. Strangers would do so about as
    # often at the time before, of those at which rows both start and stop.
    shared = tried & (np.bincount(time, minlength=len(times)) > 0)
    pattern, place = _patterns(x, np.zeros(len(y), np.int64)) * (len(times) + 1), np.cumsum(shared)
    starts, stops = (pd.Index((pattern + place[at])[shared[at]]).unique() for at in (entry, time))
    met, before = (np.count_nonzero((starts - back).isin(stops)) for back in (0, 1))
    return bool(
        np.count_nonzero(shared) > 2
        and met > max(1.5 * before + 3 * np.sqrt(before + 1), 0.01 * len(y))
    )


def _patterns(x: FloatArray, key: IntArray) -> IntArray:
    """Codes that are equal where `key` and all covariates are. `key` may span the rows twice."""
    for column in x:
        codes, distinct = pd.factorize(column)
        key = pd.factorize(key * len(distinct) + np.tile(codes, len(key) // len(codes)))[0]
    return key


def head_counts(x: FloatArray, y: Surv, weights: FloatArray | None) -> FloatArray | None:
    """The weights, less what only continues a row with the same covariates that was censored.

    `x` has a row per covariate. Splitting follow-up leaves these counts as they were.
    """
    if y.entry is None:
        return weights
    n = len(y)
    weights = np.ones(n) if weights is None else weights
    key = _patterns(x, pd.factorize(np.concatenate([y.entry, y.time]))[0])
    entering = np.bincount(key[:n], weights, 2 * n)[key[:n]]
    leaving = np.bincount(key[n:], weights * ~y.event, 2 * n)[key[:n]]
    return weights * np.maximum(entering - leaving, 0.0) / entering

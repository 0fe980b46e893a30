"""A tree's sample, where each row counts several subjects."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import BoolArray, FloatArray, IntArray

BAG_SHARE = 0.632
_MOST_EXACT = 1e9  # NumPy's limit for the hypergeometric distribution.
_MOST_WHOLE = 2.0**53
_MOST_OTHERS = 4_000


class Counted(NamedTuple):
    counts: FloatArray
    """The number of subjects in each unit."""
    others: IntArray
    """In order, the units of the subjects who are followed out of bag besides each unit's first.

    The chance in one subject's prediction would not average out of a score, if many shared it.
    """


def count_subjects(counts: FloatArray) -> Counted:
    others = np.minimum(counts - 1, np.floor(counts / counts.sum() * _MOST_OTHERS))
    return Counted(counts, np.repeat(np.arange(len(counts)), others.astype(np.int64)))


def draw_subjects(counted: Counted, replace: bool, seed: int) -> tuple[FloatArray, BoolArray]:
    """How many of each unit's subjects are drawn, and whether each who is followed is among them.

    Those are each unit's first, then nobody (for the rows of no weight), then the others.
    """
    counts = counted.counts
    random, total = np.random.default_rng(seed), counts.sum()
    drawn: FloatArray
    if total >= _MOST_EXACT:  # Among so many, the rows' draws are as good as independent.
        some = np.minimum(counts, _MOST_WHOLE).astype(np.int64)
        taken = random.poisson(some) if replace else random.binomial(some, BAG_SHARE)
        drawn = taken * (counts / some)
    elif replace:
        drawn = random.multinomial(int(total), counts / total).astype(float)
    else:
        size = round(BAG_SHARE * total)
        drawn = random.multivariate_hypergeometric(counts.astype(np.int64), size).astype(float)
    if replace:  # 1 - (1 - 1 / counts)^drawn, without its rounding error.
        chance = -np.expm1(drawn * np.log1p(-np.minimum(1 / counts, 1 - 1e-16)))
    else:
        chance = drawn / counts
    chance = np.concatenate([chance, [0.0], chance[counted.others]])
    return drawn, random.random(len(chance)) < chance

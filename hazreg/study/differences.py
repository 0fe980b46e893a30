"""Standardised differences between groups, for baseline and balance tables."""

import numpy as np

from ..core.arrays import FloatArray, IntArray


def group_moments(
    values: FloatArray, group: IntArray, n_groups: int, weights: FloatArray, repeats: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Each group's weighted mean and variance, or NaN. No value is missing.

    A row stands for `repeats` subjects. With n in a group, its variance has the factor n / (n - 1).
    """
    total, count = (np.bincount(group, each, n_groups) for each in (weights, repeats))
    shift = values[0] if len(values) else 0.0  # A constant then has a variance of exactly 0.
    centred = values - shift
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.bincount(group, weights * centred, n_groups) / total
        squares = np.bincount(group, weights * (centred - mean[group]) ** 2, n_groups)
        return mean + shift, np.where(count > 1, squares / total * count / (count - 1), np.nan)


def difference_of_means(means: FloatArray, variances: FloatArray) -> float:
    """|m1 - m2| / sqrt((v1 + v2) / 2), averaged over all pairs of groups."""
    first, second = np.triu_indices(len(means), 1)
    apart = np.abs(means[first] - means[second])
    with np.errstate(invalid="ignore", divide="ignore"):
        ratios = apart / np.sqrt((variances[first] + variances[second]) / 2)
    return float(np.where(apart == 0, 0.0, ratios).mean())


def difference_of_shares(totals: FloatArray) -> float:
    """Yang and Dalton's (2012) difference for a factor, averaged over all pairs of groups.

    `totals` has a row per group and a column per level. The difference is sqrt(d' S^-1 d), where d
    = p - q and S is the mean of the two multinomial covariances. With m = (p + q) / 2, S is the
    covariance of m less d d' / 4, so by Sherman and Morrison it is sqrt(c / (1 - c / 4)), where
    c = sum(d^2 / m). It is infinite if two groups have no level in common.
    """
    if not totals.sum(axis=1).all():
        return np.nan
    shares = totals / totals.sum(axis=1, keepdims=True)
    p, q = (shares[each] for each in np.triu_indices(len(shares), 1))
    both = np.where(p + q > 0, p + q, 1.0)
    # 1 - c / 4 is this overlap, which has no cancellation.
    distance, overlap = (2 * (p - q) ** 2 / both).sum(axis=1), (2 * p * q / both).sum(axis=1)
    with np.errstate(divide="ignore"):
        return float(np.sqrt(distance / overlap).mean())

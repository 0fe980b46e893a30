"""Restricted means: the areas under the curves, their covariances, and contrasts of groups."""

import numpy as np
import pandas as pd

from ...core.arrays import FloatArray, IntArray
from ...numerics.product_limit import ProductLimit
from ...numerics.significance import ROUNDING, cluster_pvalues, critical_value, number_needed
from .variance import greenwood_terms


def areas(steps: ProductLimit, tau: float) -> tuple[FloatArray, FloatArray]:
    """Each group's area from 0 to `tau`, and at each step the part of it that is still to come."""
    pieces = steps.widths_until(tau)
    pieces *= steps.survival
    remaining = steps.remaining_sum(pieces, out=pieces)
    first = steps.starts[:-1]
    return np.minimum(steps.time[first], tau) + remaining[first], remaining


def greenwood_variances(steps: ProductLimit, remaining: FloatArray) -> FloatArray:
    terms = greenwood_terms(steps)
    terms *= remaining
    terms *= remaining
    return np.add.reduceat(terms, steps.starts[:-1])


def covariances_with(
    reference: int, influence: FloatArray, group: IntArray, cluster: IntArray | None
) -> tuple[FloatArray, FloatArray]:
    """Each group's variance, and its covariance with `reference` through shared clusters."""
    if cluster is None:
        variances = np.bincount(group, influence**2)
        return variances, np.zeros(len(variances))
    cell = np.unique(group * (cluster.max() + 1) + cluster, return_inverse=True)[1]
    own, theirs = (
        np.bincount(cell, influence),
        np.bincount(cluster, influence * (group == reference)),
    )
    return np.bincount(group, influence * own[cell]), np.bincount(
        group, influence * theirs[cluster]
    )


def contrasts(
    means: FloatArray,
    variances: FloatArray,
    covariances: FloatArray,
    labels: tuple[str, ...],
    reference: int,
    alpha: float,
    clusters: FloatArray | None,
) -> pd.DataFrame:
    """Each other group's difference from `reference`, and its ratio to it on the log scale.

    `clusters` is each group's effective number. A contrast rests on the lesser of its two.
    """
    if clusters is not None:
        variances = np.where(clusters > 1, variances, np.nan)
        clusters = np.minimum(clusters, clusters[reference])[:, None]
    z, base, base_variance = critical_value(alpha, clusters), means[reference], variances[reference]
    with np.errstate(divide="ignore", invalid="ignore"):  # A group may have no events by tau.
        estimate = np.column_stack([means - base, np.log(means / base)])
        variance = np.column_stack(
            [
                variances + base_variance - 2 * covariances,
                variances / means**2 + base_variance / base**2 - 2 * covariances / (means * base),
            ]
        )
        se = np.sqrt(np.maximum(variance, 0.0))
        equal = np.abs(estimate) <= ROUNDING * np.array([base, 1.0])
        statistic = np.where(equal, 0.0, np.abs(estimate) / se)
    columns = {
        "estimate": estimate,
        "se": se,
        "lower": estimate - z * se,
        "upper": estimate + z * se,
    }
    for name in ("estimate", "lower", "upper"):
        columns[name][:, 1] = np.exp(columns[name][:, 1])
    se[:, 1] *= estimate[:, 1]
    columns["pvalue"] = cluster_pvalues(statistic, clusters)
    index = pd.MultiIndex.from_product(
        [labels, ["difference", "ratio"]], names=["group", "contrast"]
    )
    table = pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)
    return table[np.repeat(np.arange(len(labels)) != reference, 2)]


def with_number_needed(table: pd.DataFrame) -> pd.DataFrame:
    """`contrasts` of risks, with the number needed to treat after each group's (Altman, 1998)."""
    difference = table.iloc[::2]
    needed = difference.assign(se=np.nan).rename(index={"difference": "nnt"}, level="contrast")
    for name in ("estimate", "lower", "upper"):
        needed[name] = number_needed(difference[name].to_numpy())
    order = np.argsort(np.r_[np.arange(len(table)) // 2, np.arange(len(needed))], kind="stable")
    return pd.concat([table, needed]).iloc[order]

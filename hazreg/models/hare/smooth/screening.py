"""Which products are worth a place in the model, from one pass over the rows."""

from typing import NamedTuple

import numpy as np

from ....core.arrays import FloatArray
from .draft import Draft
from .likelihood import Block, Local
from .model import ONE


class ProductSums(NamedTuple):
    """[covariate, covariate]: sums over the product's columns, were it added to the model."""

    squared_scores: FloatArray
    information: FloatArray
    sizes: FloatArray


def product_sums(draft: Draft) -> ProductSums:
    features = [feature for each in draft.covariates for feature in each.scores]
    score, information = pair_sums(draft, features)
    member = np.equal.outer(np.arange(len(draft.covariates)), np.take(draft.owners, features)) * 1.0
    counts = member.sum(axis=1)
    return ProductSums(
        member @ score**2 @ member.T, member @ information @ member.T, np.outer(counts, counts)
    )


def pair_sums(draft: Draft, features: list[int]) -> tuple[FloatArray, FloatArray]:
    """The score and the information of the product of each two `features`, apart from its mean."""

    def sums(block: Block, local: Local) -> FloatArray:
        values = block.features[features]
        weights = draft.likelihood.shape_information(block, local)[ONE, ONE]
        weighted = values * weights
        scored = values * local.score.sum(axis=0)
        return np.stack([scored @ values.T, weighted @ values.T, (weighted * values) @ values.T**2])

    score, first, second = draft.likelihood.total(draft.fit.coefficients, sums)
    return score, np.maximum(second - first**2 / draft.fit.information[0, 0], 0.0)

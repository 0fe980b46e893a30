"""Logistic regression for two or more levels, behind imputations and propensity scores.

statsmodels' MNLogit takes neither weights nor a prior, and both are needed here.
"""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import FloatArray, IntArray
from ..core.errors import HazregError
from ..numerics.newton import Derivatives, Maximum, maximise

MAX_COEFFICIENTS = 2000
_BLOCK_CELLS = 1 << 17


@dataclass(frozen=True, eq=False)
class Logistic:
    """The likelihood. Its coefficients are those of each level but the first, end to end."""

    x: FloatArray
    """A row for each predictor, the intercept among them, and a column for each observation."""
    level: IntArray
    n_levels: int
    weights: FloatArray | None = None
    precision: float = 0.0
    """That of a normal prior with mean 0 on each coefficient."""
    offset: FloatArray | None = None
    """A row for each level, and a column for each observation."""

    def fit(self, tolerance: float, start: FloatArray | None = None) -> Maximum:
        zeros = np.zeros((self.n_levels - 1) * len(self.x))
        return maximise(self._derivatives, zeros if start is None else start, tolerance)

    def _derivatives(self, coefficients: FloatArray) -> Derivatives:
        loglik = -self.precision * float(coefficients @ coefficients) / 2
        score = -self.precision * coefficients
        information = self.precision * np.eye(len(coefficients))
        size, levels = len(self.x), np.arange(self.n_levels)[:, None]
        step = max(_BLOCK_CELLS // len(coefficients), 256)
        for start in range(0, len(self.level), step):
            part = slice(start, start + step)
            x, level = self.x[:, part], self.level[part]
            weights = np.ones(len(level)) if self.weights is None else self.weights[part]
            offset = None if self.offset is None else self.offset[:, part]
            log = log_probabilities(x, coefficients, offset)
            loglik += float(np.sum(np.where(level == levels, log, 0.0) @ weights))
            chances = np.exp(log[1:])
            score += ((((level == levels[1:]) - chances) * weights) @ x.T).ravel()
            # Block (j, k) of the information is the sum of p_j (1[j = k] - p_k) x x'.
            root = np.sqrt(weights)
            if self.n_levels == 2:
                scaled = x * (root * np.sqrt(chances[0] * (1 - chances[0])))
                information += scaled @ scaled.T
                continue
            scaled = (chances * root)[:, None, :] * x
            flat = scaled.reshape(len(coefficients), -1)
            information -= flat @ flat.T
            for k, block in enumerate(scaled @ (x * root).T):
                information[k * size : (k + 1) * size, k * size : (k + 1) * size] += block
        return loglik, score, information


def log_probabilities(
    x: FloatArray, coefficients: FloatArray, offset: FloatArray | None = None
) -> FloatArray:
    """A row for each level, and a column for each observation."""
    linear = np.zeros((len(coefficients) // len(x) + 1, x.shape[1]))
    np.matmul(coefficients.reshape(-1, len(x)), x, out=linear[1:])
    if offset is not None:
        linear += offset
    linear -= linear.max(axis=0)
    return linear - np.log(np.exp(linear).sum(axis=0))


def check_size(name: str, n_levels: int, n_predictors: int) -> None:
    if (size := (n_levels - 1) * n_predictors) > MAX_COEFFICIENTS:
        raise HazregError(
            f"{name} has {n_levels:,} levels, so its model would have {size:,} coefficients, and "
            f"the limit is {MAX_COEFFICIENTS:,}. Merge levels, or use fewer predictors."
        )

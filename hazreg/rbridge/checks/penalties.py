"""Any penalised term as R's ridge(), on combinations of its columns."""

from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import FloatArray
from ...formula.penalties import penalised_terms

NOTE = (
    "R is given each penalty at the weight that hazreg used, as a ridge on combinations of the "
    "term's columns. Model-based errors are compared."
)
SOURCE = """
  for (k in seq_along(ridges)) {
    data[[sprintf("shrunk%d", k)]] <- ridges[[k]]
    right <- c(right, sprintf("ridge(shrunk%d, theta = 1, scale = FALSE)", k))
  }
"""


class Ridges(NamedTuple):
    free: FloatArray
    """Multiplies the design into the columns that have no penalty."""
    shrunk: list[FloatArray]
    """The same for each term, into columns whose penalty is half their sum of squares."""

    @classmethod
    def of(cls, fit: Any) -> "Ridges":
        design = fit.design
        unit, known = np.eye(len(design.columns)), ~np.isin(design.columns, fit.aliased)
        plain, free, shrunk = known.copy(), [], []
        for term in penalised_terms(design):
            theta, own = fit.shrinkage.thetas[term.label], known[term.columns]
            values, axes = np.linalg.eigh(term.square[np.ix_(own, own)])
            bent = values > 1e-10 * values[-1] if term.spacing else values > 0
            axes = unit[:, term.columns[own]] @ axes
            plain[term.columns] = False
            free.append(axes[:, ~bent])
            shrunk.append(axes[:, bent] / np.sqrt(term.weight_of(theta) * values[bent]))
        return cls(np.hstack([unit[:, plain], *free]), shrunk)

    @property
    def to_ours(self) -> FloatArray:
        """From R's coefficients to those of the design."""
        return np.hstack([self.free, *self.shrunk])

    def arguments(self, x: FloatArray) -> dict[str, Any]:
        return {"x": x @ self.free, "ridges": [x @ each for each in self.shrunk]}

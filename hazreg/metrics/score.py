"""What a metric returns: an estimate, its standard error, and paired differences."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import pandas as pd

from ..core.arrays import FloatArray
from ..core.errors import HazregError
from ..numerics.significance import critical_value, difference_pvalue
from .inputs import Scored

PROBABILITY = (0.0, 1.0)
UNBOUNDED = (-math.inf, math.inf)


@dataclass(frozen=True, eq=False, repr=False)
class Score:
    """A metric's value. Subtract two that come from the same rows for their paired difference.

    Examples:
        >>> import hazreg
        >>> gbsg = hazreg.datasets.load("gbsg")
        >>> nodes = hazreg.metrics.concordance(gbsg.time, gbsg.event, gbsg.nodes)
        >>> size = hazreg.metrics.concordance(gbsg.time, gbsg.event, gbsg["size"])
        >>> [round(limit, 2) for limit in (nodes - size).conf_int()]
        [0.03, 0.12]
    """

    model_name: ClassVar[str] = "score"

    name: str
    """The metric's name."""
    estimate: float
    """Its value."""
    influence: FloatArray
    """For each row, the derivative of the estimate by its weight, times that weight."""
    scored: Scored
    limits: tuple[float, float] = UNBOUNDED
    """The values that the metric can take."""
    inputs: tuple[FloatArray, float | None] | None = None
    """The prediction and its time, for the scores that `crosscheck` can repeat in R."""

    @cached_property
    def se(self) -> float:
        """The standard error from the sampling of the scored subjects, for fixed predictions."""
        if math.isnan(self.estimate) or self.scored.clusters == 1:
            return math.nan
        return self.scored.standard_error(self.influence)

    def conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        """The interval of level 1 - `alpha`, cut to the values that the metric can take.

        It is normal, or with clusters from Student's t on their effective number.

        Args:
            alpha: The confidence level is 1 - `alpha`.

        Returns:
            The lower and the upper limit.
        """
        margin = float(critical_value(alpha, self.scored.clusters)) * self.se
        low, high = self.limits
        return max(self.estimate - margin, low), min(self.estimate + margin, high)

    def row(self, alpha: float = 0.05) -> dict[str, float]:
        """The estimate, se, and lower and upper limits of level 1 - `alpha`, for a table."""
        lower, upper = self.conf_int(alpha)
        return {"estimate": self.estimate, "se": self.se, "lower": lower, "upper": upper}

    def __sub__(self, other: "Score") -> "Difference":
        if not isinstance(other, Score):
            return NotImplemented
        if self.name.split()[-1] != other.name.split()[-1]:
            raise HazregError(f"Cannot subtract a {other.name} from a {self.name}.")
        if not self.scored.same_rows_as(other.scored):
            raise HazregError(
                "A paired difference needs both scores from the same rows, in the same order and "
                "with the same clusters. Drop the rows that either model cannot predict for."
            )
        name = f"difference in {self.name}"
        influence = self.influence - other.influence
        return Difference(name, self.estimate - other.estimate, influence, self.scored)

    def __float__(self) -> float:
        return self.estimate

    def __repr__(self) -> str:
        lower, upper = self.conf_int()
        return (
            f"<{self.name}: {self.estimate:.4g}, se {self.se:.3g}, "
            f"95% interval {lower:.4g} to {upper:.4g}>"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Difference(Score):
    """One score minus another, on the same subjects."""

    @property
    def pvalue(self) -> float:
        """Two-sided, for a true difference of 0."""
        return difference_pvalue(self.estimate, self.se, self.scored.clusters)


def loss_table(
    losses: Any, variables: Iterable[str], alpha: float, clusters: float | None = None
) -> pd.DataFrame:
    """Importance, largest first, from each variable's loss in a score and its standard error."""
    table = pd.DataFrame(losses, pd.Index(variables, name="variable"), ["importance", "se"])
    margin = critical_value(alpha, clusters) * table["se"]
    table["lower"], table["upper"] = table["importance"] - margin, table["importance"] + margin
    return table.sort_values("importance", ascending=False, kind="stable")

"""The `robust` keyword, of models that have both model-based and robust standard errors."""

from dataclasses import dataclass, replace

from ..core import options
from ..core.arrays import FloatArray
from ..core.errors import HazregError
from ..data.units import SamplingUnits, UnitCounts, WeightType
from ..formula import Rows
from .specification import Fit, Specification


@dataclass(frozen=True, eq=False, kw_only=True)
class RobustSpecification(Specification[Fit]):
    robust: bool | None

    def __post_init__(self) -> None:
        if self.robust is not None:
            object.__setattr__(self, "robust", options.flag("robust", self.robust))

    @property
    def implied_weight_type(self) -> WeightType | None:
        return None if self.robust is None else "sampling" if self.robust else "frequency"

    def is_robust(self, rows: Rows) -> bool:
        """Whether the variance of a fit to `rows` comes from their independent units."""
        units = rows.units
        if units.cluster is not None and self.robust is False:
            raise HazregError(
                "Clusters act only through robust standard errors, so they cannot go with "
                "robust=False. Leave out one of the two."
            )
        robust = units.needs_sandwich(rows.follow_up) if self.robust is None else self.robust
        if robust:
            units.require_several_groups("A robust standard error")
        return robust


def rescaled(units: SamplingUnits) -> SamplingUnits:
    """With sampling weights at a mean of 1, so that nothing depends on their scale."""
    return replace(units, weights=units.scaled_weights) if units.is_sampling else units


def person_time(rows: Rows) -> FloatArray:
    """Each row's weighted time at risk: a size that adds up however follow-up is split."""
    y = rows.y
    time = y.time if y.entry is None else y.time - y.entry
    return time if rows.weights is None else time * rows.weights


def independence_notes(counts: UnitCounts, robust: bool) -> list[str]:
    """For the summary of a fit to (start, stop] rows whose subjects are not known."""
    if robust or counts.n_subjects is not None:
        return []
    return ["Rows are taken as independent. If a subject can have several rows, pass id."]

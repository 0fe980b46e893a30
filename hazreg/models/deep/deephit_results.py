"""A fitted DeepHit model, of one kind of event or of competing risks."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ...core.arrays import FloatArray
from ...core.errors import HazregError
from ...curves.binned import Binned, binned_hazards
from ...curves.transitions import TransitionHazards
from ...formula import Rows
from ...report.summary import Summary
from ...results import StateResults, per_row
from .bins import mean_probabilities, smoothing_matrix
from .results import DeepResults, NetworkResults


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BinnedResults(NetworkResults):
    """What every `deephit` fit offers, whether of one kind of event or of several."""

    model_name: ClassVar[str] = "deephit"

    edges: FloatArray
    """The limits of the bins, from the first entry to the end of follow-up."""
    ranking_weight: float

    def __post_init__(self) -> None:
        rising = self.edges.ndim == 1 and self._bins > 0 and (np.diff(self.edges) > 0).all()
        if not rising or self.architecture.outputs != self._bins * len(self._cause_names):
            raise HazregError("The bins do not fit the network.")

    def bin_probabilities(self, newdata: Any = None) -> pd.DataFrame:
        """For each row of `newdata`, the probability of each cause of event in each bin.

        Columns are labelled by the cause and the bin's end. What a row lacks of 1 is the
        probability of no event within the follow-up.

        Args:
            newdata: A table of covariates. By default the training rows.

        Returns:
            A row for each subject and a column for each cause and bin.
        """
        rows, labels = self.rows(newdata), [self._cause_names, self.edges[1:]]
        columns = pd.MultiIndex.from_product(labels, names=["cause", "time"])
        table = per_row(rows, self.cell_probabilities(rows)[:, :-1], list(columns))
        return table.set_axis(columns, axis=1)

    def cell_probabilities(self, rows: Rows) -> FloatArray:
        """`bin_probabilities` of complete rows, with a last column for no event."""
        inputs = self.scaling.apply(rows.x)
        return mean_probabilities(self.architecture, self.members, inputs, self._bins)

    def summary(self) -> Summary:
        facts = {"Bins": self._bins, "Ranking weight": f"{self.ranking_weight:g}"}
        notes = self._network_notes()
        if self.ranking_weight:
            notes.append(
                "The ranking loss worsens calibration: check these probabilities before using them."
            )
        tables = {"Training": self._training_table()}
        return self._summary("DeepHit", facts | self._network_facts(), tables, notes)

    @property
    def _bins(self) -> int:
        return len(self.edges) - 1

    @property
    def _cause_names(self) -> tuple[str, ...]:
        return ("event",)

    def _hazards(self, rows: Rows) -> tuple[Binned, ...]:
        return binned_hazards(self.edges, self.cell_probabilities(rows))

    def _combine_in_keras(self, ops: Any, outputs: list[Any], numbers: list[int]) -> Any:
        smoothing = np.kron(np.eye(len(self._cause_names)), smoothing_matrix(self._bins))
        to_logits = np.pad(np.vstack([smoothing, np.eye(len(smoothing))]), [(0, 0), (0, 1)])
        each = [ops.softmax(ops.matmul(output, to_logits.astype("float32"))) for output in outputs]
        return ops.mean(ops.stack(each, axis=1), axis=1)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DeepHitResults(BinnedResults, DeepResults):
    """What `deephit` returns. Its risk is the mean chance of an event by each bin's end.

    Examples:
        >>> import hazreg
        >>> data = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.deephit("Surv(time, event) ~ age + nodes + pgr", data, seed=0)
        >>> fit.bin_probabilities(data.head(3)).shape
        (3, 21)
    """

    def distributions(self, rows: Rows) -> Binned:
        return self._hazards(rows)[0]

    def risk_scores(self, rows: Rows) -> FloatArray:
        # An average over time would be dominated by a long tail of follow-up with few events.
        return np.cumsum(self.cell_probabilities(rows)[:, :-1], axis=1).mean(axis=1)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DeepHitStateResults(BinnedResults, StateResults):
    """What `deephit` returns for competing risks: one ensemble of networks for all causes.

    Examples:
        >>> import hazreg
        >>> data = hazreg.datasets.load("pbc")
        >>> fit = hazreg.deephit("Surv(time, factor(status)) ~ age + bili", data, seed=0)
        >>> round(float(fit.predict().incidence(2, 1825)[1825].mean()), 1)
        0.3
        >>> by_cause_and_bin = fit.bin_probabilities(data.head(2))
    """

    def __post_init__(self) -> None:
        StateResults.__post_init__(self)
        super().__post_init__()

    def state_distributions(self, rows: Rows) -> TransitionHazards:
        initial = np.broadcast_to(self.initial, (len(rows), len(self.space)))
        hazards, breaks = self._hazards(rows), tuple(self.edges.tolist())
        return TransitionHazards(self.space, hazards, initial, *self.follow_up, breaks=breaks)

    @property
    def _cause_names(self) -> tuple[str, ...]:
        return self.causes

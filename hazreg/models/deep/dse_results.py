"""A fitted Deep Survival Experts model."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ...core.arrays import FloatArray, IntArray
from ...curves import Distributions
from ...curves.conditional import conditional
from ...curves.mixture import Mixture
from ...curves.parametric import FAMILIES
from ...data.ties import EventIntervals, interval_note
from ...formula import Rows
from ...plots import deep as plots
from ...report.summary import Summary
from ...results import TransitionResults, per_row
from ...results.fitted import PATIENT_ROWS
from .experts import (
    MAX_LOG_SHAPE,
    ExpertProfiles,
    ExpertSettings,
    GatedExperts,
    gate_at,
    member_experts,
    mixture_of,
)
from .prior import Prior
from .results import DeepResults

_NAMES = {"weibull": "Weibull", "lognormal": "log-normal", "loglogistic": "log-logistic"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DSEResults(DeepResults):
    """What `dse` returns. Within each member, experts are numbered from the shortest-lived.

    Examples:
        >>> import hazreg
        >>> data = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.dse("Surv(time, event) ~ age + nodes + pgr", data, seed=0)
        >>> fit.experts().columns.tolist()
        ['shape', 'scale', 'median', 'share']
        >>> fit.gate(data.head(2)).sum(axis=1).round(6).tolist()
        [1.0, 1.0]
        >>> times = fit.expert_median(data.head(2))
        >>> ax = fit.plot_experts()
    """

    model_name: ClassVar[str] = "dse"

    expert_settings: ExpertSettings
    prior: Prior
    """The `shape` and `scale` of one expert fitted without covariates."""
    profiles: ExpertProfiles
    risk_window: tuple[float, float]
    """The 5th and 95th percentiles of the training event times."""
    loglik: float
    """The log-likelihood of the training rows under the predicted distributions."""
    n_intervals: int
    """How many events, at heavily tied times or at 0, were taken to lie in an interval."""
    episodes: tuple[IntArray, EventIntervals] | None = field(default=None, metadata=PATIENT_ROWS)
    """The last training row of each stretch of follow-up, and its outcome in the likelihood."""

    @staticmethod
    def upgrade(fields: dict[str, Any], version: int) -> None:
        if version < 3:
            del fields["n_zero_times"]
            fields["n_intervals"] = 0

    def distributions(self, rows: Rows) -> Mixture:
        return mixture_of(self._experts_of(rows), self.first_entry)

    def risk_scores(self, rows: Rows) -> FloatArray:
        if not self.expert_settings.scale_head:
            return -self.expert_medians(rows)
        mixture, (start, end) = self.from_first_entry(rows), self.risk_window
        if start == end:
            return -mixture.survival(np.array([[end]]))[:, 0]
        areas = mixture.rmst(np.array([[start, end]]))
        return (areas[:, 0] - areas[:, 1]) / (end - start)

    def expert_median(self, newdata: Any = None) -> pd.Series:
        """The paper's predicted time for each row of `newdata`: the experts' weighted medians.

        It is not the median of the predicted distribution, which is ``predict(newdata).median()``.

        Args:
            newdata: A table of covariates. By default the training rows.

        Returns:
            A Series with the index of the data.
        """
        rows = self.rows(newdata)
        return per_row(rows, self.expert_medians(rows), "expert_median")

    def expert_medians(self, rows: Rows) -> FloatArray:
        """`expert_median` of complete rows."""
        mixture, half = self.from_first_entry(rows), np.array([[0.5]])
        assert isinstance(mixture, Mixture)
        medians = np.hstack([expert.quantile(half) for expert in mixture.components])
        return np.average(medians, axis=1, weights=mixture.weights)

    def gate(self, newdata: Any = None, member: int | None = None) -> pd.DataFrame:
        """Each expert's weight for each row of `newdata`: one `member`'s, or the mean of all.

        Args:
            newdata: A table of covariates. By default the training rows.
            member: One network of the ensemble, counted from 0. By default all.

        Returns:
            A row for each subject and a column for each expert.
        """
        rows = self.rows(newdata)
        gates = [gate_at(each, self.first_entry) for each in self._experts_of(rows, member)]
        return per_row(rows, np.mean(gates, axis=0), self._expert_names)

    def experts(self, member: int | None = None) -> pd.DataFrame:
        """Each expert's shape, scale, median and share of the training subjects.

        Where the scale depends on the covariates, it is the geometric mean over the subjects,
        weighted by the gate. Without a `member`, shapes and scales are such means over members.
        With delayed entry, medians and shares are those of subjects alive at the first entry.

        Args:
            member: One network of the ensemble, counted from 0. By default all.

        Returns:
            A row for each expert.
        """
        numbers, profiles = self._member_numbers(member), self.profiles
        shares = profiles.share[numbers]
        shapes, log_scales = (
            np.average(values[numbers], axis=0, weights=shares)
            for values in (np.log(profiles.shape), profiles.log_scale)
        )
        shapes = np.exp(shapes)
        experts, half = self._expert_distributions(shapes, log_scales), np.array([[0.5]])
        columns = {
            "shape": shapes,
            "scale": np.exp(log_scales),
            "median": [expert.quantile(half).item() for expert in experts],
            "share": shares.mean(axis=0),
        }
        return pd.DataFrame(columns, self._expert_names)

    def plot_experts(self, member: int | None = None, ax: Any = None) -> Any:
        """Plot the experts' survival curves on the axes `ax`, or on new ones.

        Without a `member`, faint lines show each member's own experts beside their means.

        Args:
            member: One network of the ensemble, counted from 0. By default all.
            ax: The matplotlib axes to draw on. By default those of a new figure.

        Returns:
            The matplotlib axes.
        """
        times = np.linspace(self.first_entry, self.max_time, 301)

        def curves(table: pd.DataFrame) -> FloatArray:
            experts = self._expert_distributions(
                table["shape"].to_numpy(), np.log(table["scale"].to_numpy())
            )
            return np.vstack([expert.survival(times[None, :]) for expert in experts])

        table, numbers = self.experts(member), self._member_numbers(member)
        labels = [f"{name} ({share:.0%} of subjects)" for name, share in table["share"].items()]
        faint = [curves(self.experts(number)) for number in numbers if len(numbers) > 1]
        return plots.plot_experts(times, curves(table), labels, faint, ax)

    def summary(self) -> Summary:
        model = self.expert_settings
        facts = {
            "Experts": f"{model.experts} {_NAMES[model.distribution]}",
            "Covariates move": "gate and scales" if model.scale_head else "gate",
            "Objective": "ELBO" if model.elbo else "likelihood",
            "Bias weight": f"{model.bias_weight:g}",
            "Prior weight": f"{model.prior_weight:g}",
            "Log-Likelihood": self.loglik,
            "Prior shape": self.prior.shape,
            "Prior scale": self.prior.scale,
            **self._network_facts(),
        }
        notes = self._network_notes()
        if model.scale_head and self._trained:
            notes.append("Scales and medians vary by subject, and their geometric means are shown.")
        if len(self.members) > 1:
            notes.append("Experts are averaged over members. See experts(member) for each one's.")
        if model.bias_weight or model.elbo:
            notes.append(
                "The bias loss and the ELBO both worsen calibration: "
                "check these survival probabilities before using them."
            )
        notes += interval_note(self.n_intervals)
        tables = {"Experts": self.experts(), "Training": self._training_table()}
        return self._summary("Deep Survival Experts", facts, tables, notes)

    @property
    def _expert_names(self) -> list[str]:
        return [f"expert {k + 1}" for k in range(self.expert_settings.experts)]

    def _experts_of(self, rows: Rows, member: int | None = None) -> list[GatedExperts]:
        inputs, found = self.scaling.apply(rows.x), []
        model = (self.expert_settings.distribution, self.prior, self.architecture)
        for number in self._member_numbers(member):
            gate, experts = member_experts(*model, self.members[number], inputs)
            order = self.profiles.order[number]
            found.append((gate[:, order], [experts[k] for k in order]))
        return found

    def _expert_distributions(
        self, shapes: FloatArray, log_scales: FloatArray
    ) -> list[Distributions]:
        experts = map(FAMILIES[self.expert_settings.distribution], shapes, log_scales[:, None])
        return [conditional(expert, np.array([[self.first_entry]])) for expert in experts]

    def _combine_in_keras(self, ops: Any, outputs: list[Any], numbers: list[int]) -> Any:
        count, gates, scales, shapes = self.expert_settings.experts, [], [], []
        for output, order in zip(outputs, self.profiles.order[numbers], strict=True):
            logits, location, log_shape = (
                ops.take(output, (order + part * count).tolist(), axis=1) for part in range(3)
            )
            # Keras's softmax warns of a single column, and exp(0) is the right weight for one.
            gates.append((ops.softmax(logits) if count > 1 else ops.exp(0 * logits)) / len(outputs))
            scales.append(ops.exp(location / self.prior.shape + self.prior.log_scale))
            log_shape = ops.clip(log_shape, -MAX_LOG_SHAPE, MAX_LOG_SHAPE)
            shapes.append(ops.exp(log_shape) * self.prior.shape)
        parts = {"gate": gates, "shape": shapes, "scale": scales}
        return {name: ops.concatenate(columns, axis=1) for name, columns in parts.items()}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DSEStateResults(TransitionResults):
    """What `dse` returns for competing risks or several states: experts for each transition.

    ``fit[cause]`` is the `DSEResults` of one cause-specific hazard.

    Examples:
        >>> import hazreg
        >>> data = hazreg.datasets.load("pbc")
        >>> fit = hazreg.dse("Surv(time, factor(status)) ~ age + bili", data, seed=0)
        >>> round(float(fit.predict().incidence(2, 1825)[1825].mean()), 1)
        0.3
        >>> fit[2].n_events
        161
    """

    model_name: ClassVar[str] = "dse"

    fits: tuple[DSEResults, ...]

"""What a fit to competing risks or several states offers, and such a fit made of ordinary ones."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ..core.arrays import FloatArray
from ..core.errors import HazregError, listing, warn
from ..core.quiet import collected_warnings
from ..core.shapes import check_shapes
from ..curves import Distributions, StateCurves, SurvivalCurves
from ..curves.passage import time_to_entry
from ..curves.proportional import ProportionalDistributions
from ..curves.proportional_states import ProportionalTransitions
from ..curves.states import StateDistributions
from ..curves.transitions import TransitionHazards
from ..data.outcomes import StateOutcome, StateSpace, state_label
from ..formula import ModelFrame, Rows
from ..report.summary import Summary
from .fitted import RegressionResults, Results, per_row, shared_fields
from .specification import Specification
from .start import initial_probabilities


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StateResults(Results):
    """A fitted model of competing risks, or of moves between several states.

    Examples:
        >>> import hazreg
        >>> pbc = hazreg.datasets.load("pbc")
        >>> fit = hazreg.coxph("Surv(time, factor(status)) ~ age", pbc)
        >>> fit.predict({"age": 50}).incidence(2, [1825]).round(2)
        time  1825.0
        0       0.27
        >>> fit.risk({"age": [40, 60]}, cause=2).is_monotonic_increasing
        True
    """

    space: StateSpace
    initial: FloatArray
    """The share of each state among the training subjects who were followed from the start."""
    transition_counts: FloatArray
    """The number of events of each transition."""

    def __post_init__(self) -> None:
        sizes = {"k": len(self.space), "t": len(self.space.origins)}
        check_shapes(self, {"initial": "k", "transition_counts": "t"}, **sizes)

    @abstractmethod
    def state_distributions(self, rows: Rows) -> StateDistributions:
        """The state probabilities of complete rows, who start as the training subjects did."""

    @property
    def states(self) -> tuple[str, ...]:
        """The names of the states. Under competing risks, the first is the event-free state."""
        return self.space.states

    @property
    def causes(self) -> tuple[str, ...]:
        """The states that can be entered, which `cause=` may name."""
        return self.space.causes

    @property
    def transitions(self) -> pd.DataFrame:
        """How often each state (a row) was left for each other state (a column)."""
        counts = np.zeros((len(self.space), len(self.space)), dtype=np.int64)
        counts[self.space.origins, self.space.destinations] = self.transition_counts
        names = [pd.Index(self.states, name=name) for name in ("from", "to")]
        return pd.DataFrame(counts, *names).loc[counts.any(axis=1), counts.any(axis=0)]

    def predict(self, newdata: Any = None) -> StateCurves:  # type: ignore[override]
        """The probability of each state over time, for each row of `newdata` or training row.

        Args:
            newdata: A table of covariates. By default the training rows.

        Returns:
            A curve for each row, in the order of the data.
        """
        rows = self._rows_to_predict(newdata)
        self._require_baselines(rows)
        return StateCurves(
            self.state_distributions(rows), rows.index, rows.complete, self.follow_up
        )

    def refit(self, data: Any = None, **changes: Any) -> Self:
        """Repeat the whole fit on `data` (or the training rows), with any keyword changed.

        Unless the outcome is changed, the same level of the status must mean censored.

        Args:
            data: Another table. By default the training rows.
            **changes: The model's keywords that should differ from this fit's.

        Returns:
            A new fit. This one is not changed.
        """
        again = super().refit(data, **changes)
        if isinstance(again, StateResults) and again.design.response == self.design.response:
            before, now = self.space.censoring_level, again.space.censoring_level
            if now != before:
                raise HazregError(
                    f"In this model {before!r} means censored, but the status in these data has "
                    f"the first level {now!r}. Give the levels in the formula, as in "
                    "factor(status, levels=c(0, 1, 2)), with the censoring level first."
                )
        return again

    def distributions(self, rows: Rows) -> Distributions:
        raise HazregError(
            f"This model has several kinds of event: {listing(self.causes, 20)}. Say which is "
            "meant, with cause=."
        )

    def cause_distributions(self, rows: Rows, cause: Any) -> Distributions:
        """The distributions whose survival is one minus the cumulative incidence of `cause`."""
        self._require_baselines(rows)
        return time_to_entry(self.state_distributions(rows), [self.space.cause(cause)])

    def cause_risk_scores(self, rows: Rows, cause: Any) -> FloatArray:
        """By default the cumulative incidence, averaged over the follow-up."""
        start, end = self.follow_up
        curves = SurvivalCurves.of(self.cause_distributions(rows, cause))
        return (end - curves.evaluate("rmst", np.array([[end]]))[:, 0]) / (end - start or 1.0)

    def risk(self, newdata: Any = None, *, cause: Any = None) -> pd.Series:
        """A score for each row of `newdata`, higher meaning a higher incidence of `cause`.

        Args:
            newdata: A table of covariates. By default the training rows.
            cause: The level of the status that names the event. It is needed if there are several.

        Returns:
            A Series with the index of the data.
        """
        rows = self.rows(newdata)
        return per_row(rows, self.cause_risk_scores(rows, cause), "risk")

    def _summary(
        self,
        title: str,
        facts: Mapping[str, object],
        tables: Mapping[str, pd.DataFrame],
        notes: Sequence[str] = (),
    ) -> Summary:
        facts = {"Censoring level": self.space.censoring_level, **facts}
        return super()._summary(title, facts, {"Transitions": self.transitions, **tables}, notes)


def cause_of(fits: Sequence[Results], cause: Any) -> str | None:
    """The name of the cause that an analysis of `fits` is about, or None if they have no causes.

    If a fit has an `only_cause`, that need not be given.
    """
    own = {fit.only_cause for fit in fits} - {None}
    if cause is None and own:
        cause = min(own, key=str)
    spaces = [fit.space for fit in fits if isinstance(fit, StateResults)]
    if cause is not None and not (own or spaces):
        raise HazregError(
            f"cause={cause!r} was given, but the outcome has one kind of event. For competing "
            "risks, fit the model to Surv(time, factor(status))."
        )
    named = [space.states[space.cause(cause)] for space in spaces]
    label = None if cause is None and not named else named[0] if named else state_label(cause)
    if own - {label}:
        raise HazregError(
            f"A model of the cause {min(own - {label}, key=str)!r} predicts nothing for the cause "
            f"{label!r}. Fit it to that cause."
        )
    return label


def is_linear_score(fit: Results) -> bool:
    """Whether the risk score is a linear predictor. That of a model of several hazards is not."""
    return fit.is_linear and (fit.only_cause is not None or not isinstance(fit, StateResults))


def cause_curves(fit: Results, rows: Rows, cause: Any, since: float = 0.0) -> SurvivalCurves:
    """For any fit, the survival of complete `rows`, or one minus their incidence of `cause`.

    A model of all causes gives the incidence of those who are free of any event at `since`.
    """
    if not isinstance(fit, StateResults):
        return fit.complete_curves(rows)
    if since <= fit.first_entry or fit.only_cause is not None:
        return SurvivalCurves.of(fit.cause_distributions(rows, cause))
    return StateCurves.of(fit.state_distributions(rows)).given(since).of_cause(cause)


def state_fields(frame: ModelFrame, options: dict[str, Any]) -> dict[str, Any]:
    """The fields of `StateResults`, from what `prepare` returned."""
    outcome, units = frame.rows.outcome, frame.rows.units
    assert isinstance(outcome, StateOutcome)
    counts = [
        units.repeats @ ((outcome.origin == origin) & (outcome.destination == destination))
        for origin, destination in outcome.space.transitions
    ]
    return shared_fields(*frame, options) | {
        "space": outcome.space,
        "initial": initial_probabilities(frame.rows),
        "transition_counts": np.array(counts, dtype=float),
    }


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TransitionResults(StateResults):
    """An ordinary fit to the hazard of each transition. ``fit[transition]`` gives one of them.

    A subclass states its `model_name`, and the type of its `fits`.

    Examples:
        >>> import hazreg
        >>> pbc = hazreg.datasets.load("pbc")
        >>> fit = hazreg.coxph("Surv(time, factor(status)) ~ age", pbc)
        >>> fit[2].params.round(3).to_dict()
        {'age': 0.039}
    """

    fits: tuple[Results, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        check_shapes(self, {"fits": "t"}, t=len(self.space.origins))

    @classmethod
    def of(cls, specification: Specification[Any], frame: ModelFrame) -> Self:
        """Fit `specification` to each transition, among the rows that are at risk of it."""
        outcome, fits = frame.rows.outcome, []
        assert isinstance(outcome, StateOutcome)
        for label, transition in zip(outcome.space.labels, outcome.space.transitions, strict=True):
            try:
                with collected_warnings() as raised:
                    fits.append(specification.fit(frame.of_transition(transition)))
            except HazregError as error:
                raise HazregError(f"In the model of {label!r}: {error}") from error
            for message in raised:
                warn(f"In the model of {label!r}: {message}")
        return cls(**state_fields(frame, fits[0].options), fits=tuple(fits))

    def __getitem__(self, transition: Any) -> Any:
        """The fit to one transition's hazard. One minus its survival is not an incidence."""
        return self.fits[self.space.transition(transition)]

    @property
    def selects_terms(self) -> bool:
        return self.fits[0].selects_terms

    def reselection(self, keep: Sequence[str] = (), strictness: float = 1.0) -> Specification[Any]:
        return self.fits[0].reselection(keep, strictness)

    def cause_risk_scores(self, rows: Rows, cause: Any) -> FloatArray:
        """With a single transition, the risk scores are those of its model."""
        only, *others = self.fits
        if others or rows.strata is not None or not isinstance(only, RegressionResults):
            return super().cause_risk_scores(rows, cause)
        self.space.cause(cause)
        return only.risk_scores(rows)

    def for_saving(self) -> Self:
        return replace(self, fits=tuple(fit.for_saving() for fit in self.fits))

    def summary(self) -> Summary:
        """The transitions, and then the summary of each one's model.

        Returns:
            A statsmodels `Summary`.
        """
        summary = self._summary(f"A {self.model_name} model for each transition", {}, {})
        notes = list(summary.notes)
        for label, fit in zip(self.space.labels, self.fits, strict=True):
            own = fit.summary()
            own.tables[0].title = f"{label}: {own.tables[0].title}"
            summary.tables += own.tables
            notes += [f"{label}: {note}" for note in own.notes]
        summary.add_extra_txt(notes)
        return summary

    def state_distributions(self, rows: Rows) -> TransitionHazards:
        hazards = tuple(fit.from_first_entry(rows) for fit in self.fits)
        initial = np.broadcast_to(self.initial, (len(rows), len(self.space)))
        shared = tuple(each for each in hazards if isinstance(each, ProportionalDistributions))
        if len(shared) == len(hazards):  # The same probabilities, many times faster.
            return ProportionalTransitions(self.space, shared, initial, *self.follow_up)
        return TransitionHazards(self.space, hazards, initial, *self.follow_up)

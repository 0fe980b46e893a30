"""What each row stands for: its weight, its subject and its cluster. Nothing here is guessed.

A frequency weight w makes a row, or all the rows of its subject, w different subjects, who stay in
the same cluster. Sampling weights say how much of a population each row represents, so their scale
means nothing. Without an `id` a row is a subject. Clusters, or failing those subjects, are the
independent units: variances add up over them, and resamples draw them whole.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from ..core import options
from ..core.arrays import BoolArray, FloatArray, IntArray
from ..core.errors import HazregError
from ..core.surv import Surv
from ..core.timefix import is_not_before
from .estimated import Estimation

WeightType = Literal["frequency", "sampling"]
WEIGHT_TYPES = ("frequency", "sampling")
MAX_EXPANDED = 20_000_000
"""Up to this many subjects, frequency weights are drawn exactly as repeated rows would be."""


@dataclass(frozen=True)
class UnitCounts:
    """What a fit keeps of its `SamplingUnits`. None of it describes a patient."""

    weight_type: WeightType | None = None
    n_subjects: int | None = None
    """None where no subject identifier was given, and one row could continue another."""
    n_clusters: int | None = None
    weights_estimated: bool = False


@dataclass(frozen=True, eq=False)
class SamplingUnits:
    """The weights, subjects and clusters of `size` rows. Build it with `declare`."""

    size: int
    weights: FloatArray | None = None
    weight_type: WeightType | None = None
    subject: IntArray | None = None
    """A code from 0 for each row, with none unused. None if each row is a subject."""
    cluster: IntArray | None = None
    """Codes likewise. A cluster holds whole subjects."""
    identified: bool = True
    """False for (start, stop] rows that have no `id`, although one could continue another."""
    subject_labels: pd.Index | None = None
    """The user's name for each code of `subject`, for messages."""
    estimation: Estimation | None = None
    """How the weights were estimated, if they were. Resamples then estimate them afresh."""

    @classmethod
    def declare(
        cls,
        size: int,
        follow_up: Surv | None = None,
        *,
        weights: FloatArray | None = None,
        weight_type: str | None = None,
        id: Any = None,
        cluster: Any = None,
        estimation: Estimation | None = None,
    ) -> Self:
        """Check what the user stated. `id` and `cluster` hold a label per row, none missing.

        ``id=False`` states that every row is a subject of its own.
        """
        subject, labels = (None, None) if id is None or id is False else _codes(id)
        clusters = None if cluster is None else _codes(cluster)[0]
        units = cls(
            size,
            weights,
            _weight_type(weights, weight_type if estimation is None else weight_type or "sampling"),
            subject,
            clusters,
            identified=id is not None or not _could_continue(follow_up, clusters),
            subject_labels=labels,
            estimation=estimation,
        )
        if estimation is not None and subject is not None:
            units._require_weighted_by_subject(estimation.subject)
        if clusters is not None:
            units._require_constant(
                clusters,
                "is in several clusters, which therefore are not independent. Give all of a "
                "subject's rows one cluster, or leave cluster out",
            )
        if units.is_frequency:
            units._require_constant(
                weights,
                "has rows with different frequency weights, but such a weight counts how many "
                "subjects have that whole history. If id labels groups of different subjects, pass "
                'it as cluster. Weights that change over time are weight_type="sampling"',
            )
        return units

    # Weights

    @property
    def is_frequency(self) -> bool:
        return self.weight_type == "frequency"

    @property
    def is_sampling(self) -> bool:
        return self.weight_type == "sampling"

    @property
    def weights_or_ones(self) -> FloatArray:
        return np.ones(self.size) if self.weights is None else self.weights

    @property
    def repeats(self) -> FloatArray:
        """How many observed rows each row stands for: its frequency weight, or else 1."""
        return self.weights_or_ones if self.is_frequency else np.ones(self.size)

    @cached_property
    def scaled_weights(self) -> FloatArray:
        """Frequency weights as they are, and sampling weights with a mean of 1 over subjects."""
        weights = self.weights_or_ones
        if not self.is_sampling:
            return weights
        per_subject = self.largest_per_subject(weights)
        return weights / per_subject[per_subject > 0].mean()

    # Subjects

    def require_subjects(self, purpose: str) -> None:
        """Refuse to go on unless each row's subject is known. `purpose` starts the sentence."""
        if not self.identified:
            raise HazregError(
                f"{purpose} depends on which (start, stop] rows belong to one subject, and no "
                "subject identifier was given. Pass id with the column that tells subjects apart, "
                "or id=False if every row is a different subject."
            )

    def require_groups(self, purpose: str) -> None:
        """`require_subjects`, where clusters are enough because they hold whole subjects."""
        if self.cluster is None:
            self.require_subjects(purpose)

    def require_several_groups(self, purpose: str) -> None:
        """`require_groups`, and more than one: a variance over a single cluster is always 0."""
        self.require_groups(purpose)
        if self.groups is not None and self.n_groups < 2:
            cure = "" if self.cluster is None else " Leave cluster out to describe that one alone."
            raise HazregError(f"{purpose} needs several {self.group_name}, and there is one.{cure}")

    @property
    def n_subjects(self) -> int:
        """How many subjects were observed. Unless they are `identified`, that is the rows."""
        if self.weights is None and self.subject is None:
            return self.size
        return int(self.largest_per_subject(self.repeats * (self.weights_or_ones > 0)).sum())

    @property
    def subject_codes(self) -> IntArray:
        """`subject`, or if each row is one, the rows' positions."""
        return np.arange(self.size) if self.subject is None else self.subject

    def name_subject(self, row: Any) -> str:
        """The subject of a row, to start a message."""
        if self.subject is None or self.subject_labels is None:
            return "A subject"
        return f"The subject with id {self.subject_labels[self.subject[[row]]].tolist()[0]!r}"

    def largest_per_subject(self, values: FloatArray) -> FloatArray:
        """One of the rows' `values` for each subject, which splitting follow-up does not change."""
        return _largest(values, self.subject)

    def first_rows(self, y: Surv) -> IntArray:
        """The position of each subject's earliest row, in the order of the subjects' codes."""
        if self.subject is None:
            return np.arange(self.size)
        order = np.lexsort((y.time, self.subject))
        return order[np.diff(self.subject[order], prepend=-1) > 0]

    def successions(self, y: Surv) -> tuple[IntArray, IntArray]:
        """The rows after which the same subject has a later row, with or without a gap, and it."""
        if self.subject is None or y.entry is None:
            return np.empty(0, np.int64), np.empty(0, np.int64)
        order = np.lexsort((y.time, self.subject))
        row, following = order[:-1], order[1:]
        later = self.subject[row] == self.subject[following]
        later &= is_not_before(y.entry[following], y.time[row])
        return row[later], following[later]

    def continuations(self, y: Surv) -> tuple[IntArray, IntArray]:
        """The censored rows at whose end the same subject's next row starts, and those rows."""
        row, following = self.successions(y)
        if y.entry is None:
            return row, following
        joined = is_not_before(y.time[row], y.entry[following]) & ~y.event[row]
        return row[joined], following[joined]

    def _require_weighted_by_subject(self, counted_as: IntArray) -> None:
        """A longer follow-up has more rows, so a model of rows would depend on the outcome."""
        codes = counted_as.astype(np.float64)
        if (differs := codes != self.largest_per_subject(codes)[self.subject]).any():
            raise HazregError(
                f"{self.name_subject(differs.argmax())} counted as several subjects when the "
                "weights were estimated. Pass the same id to propensity_weights."
            )

    def require_single_events(self, y: Surv, what: str) -> None:
        """With recurrences, a survival curve is not the chance of having had no event."""
        if self.has_recurrences(y):
            raise HazregError(
                f"{what} needs the risk of a first event, but some subjects have several. End each "
                "one's follow-up at the first, or compare the groups by survfit's mean_cumulative."
            )

    def has_recurrences(self, y: Surv) -> bool:
        """Whether some subject has several events, which a likelihood takes for independent."""
        return self.subject is not None and bool(np.bincount(self.subject, y.event).max() > 1)

    # Variances

    @property
    def groups(self) -> IntArray | None:
        """Each row's independent unit: its cluster, or its subject. None if it is the row."""
        return self.subject if self.cluster is None else self.cluster

    @property
    def n_groups(self) -> int:
        """The number of independent units."""
        return self.n_subjects if self.cluster is None else int(self.cluster.max()) + 1

    @property
    def group_name(self) -> str:
        """What the independent units are, for a note."""
        if self.cluster is not None:
            return "clusters"
        return "subjects" if self.subject is not None or self.is_frequency else "rows"

    def needs_sandwich(self, y: Surv) -> bool:
        """Whether the inverse information is not the variance of a likelihood's estimates."""
        return self.is_sampling or self.cluster is not None or self.has_recurrences(y)

    @property
    def influence_weights(self) -> FloatArray:
        """The c for which a variance is the sum over `groups` of (sum of c times influence)^2.

        A row's influence is the derivative of the estimate by the row's weight. The w subjects
        of a frequency weight are independent, unless they share a cluster.
        """
        self.require_groups("A robust standard error")
        independent = self.is_frequency and self.cluster is None
        return np.sqrt(self.weights_or_ones) if independent else self.weights_or_ones

    def group_influences(self, influence: FloatArray) -> FloatArray:
        """From a row of `influence` per row to one per group, T, whose variance is T'T."""
        weighted, groups = (influence.T * self.influence_weights).T, self.groups
        if groups is None:
            return weighted
        totals = [np.bincount(groups, column) for column in weighted.reshape(self.size, -1).T]
        return np.reshape(np.transpose(totals), (groups.max() + 1, *influence.shape[1:]))

    def variance(self, influence: FloatArray) -> Any:
        """The variance of one estimate, or with a column of `influence` each, their covariance.

        It allows for any `estimation` of the weights, as stacked estimating equations do.
        """
        if self.estimation is None:
            totals = self.group_influences(influence)
            return totals.T @ totals
        columns, weights = influence.reshape(self.size, -1), self.influence_weights[:, None]
        added, of_others = self.estimation.influences(columns * weights)
        totals = np.concatenate([self.group_influences(columns + added / weights), of_others])
        totals = totals.reshape(len(totals), *influence.shape[1:])
        return totals.T @ totals

    # Resampling

    def take(self, rows: Any) -> Self:
        """The units of some of the rows, given by a mask or by positions without repeats."""
        size = len(np.empty(self.size, np.bool_)[rows])
        subject = labels = None
        if self.subject is not None:
            subject, used = _codes(self.subject[rows])
            labels = None if self.subject_labels is None else self.subject_labels[used]
        return replace(
            self,
            size=size,
            weights=None if self.weights is None else self.weights[rows],
            subject=subject,
            cluster=None if self.cluster is None else _codes(self.cluster[rows])[0],
            subject_labels=labels,
            estimation=None if self.estimation is None else self.estimation.take(rows),
        )

    def bootstrap(self, rng: np.random.Generator) -> "Draw":
        """As many independent units as there are, with replacement. One drawn twice is two."""
        copies, total = self._copies, self._n_drawable
        if copies is not None and total > MAX_EXPANDED:
            return self._counted(rng.multinomial(total, copies / total))
        return self._to_fit(rng.integers(total, size=total))

    def bootstrap_and_rest(self, rng: np.random.Generator) -> tuple["Draw", "Draw"]:
        """`bootstrap`, and the independent units that it did not draw."""
        total = self._n_expanded("followed out of bag")
        drawn = rng.integers(total, size=total)
        rest = np.flatnonzero(np.bincount(drawn, minlength=total) == 0)
        return self._to_fit(drawn), self._drawn(rest)

    def subsample(self, rng: np.random.Generator, fraction: float) -> "Draw":
        """That `fraction` of the independent units, without replacement and in their order."""
        copies, total = self._copies, self._n_drawable
        fraction = options.number("fraction", fraction, 0, 1)
        if copies is not None and total > MAX_EXPANDED:
            return self._counted(rng.binomial(copies, fraction))
        return self._to_fit(np.sort(rng.permutation(total)[: max(1, round(fraction * total))]))

    def folds(self, event: BoolArray, count: int, rng: np.random.Generator) -> "Folds":
        """`count` folds that differ by at most one in their units, and in those with an `event`."""
        has_event, total = _largest(event, self.groups), self._n_expanded("assigned to folds")
        if self._copies is not None:
            has_event = np.repeat(has_event, self._copies)
        shuffled = rng.permutation(total)
        fold = np.empty(total, dtype=np.int64)
        fold[shuffled[np.argsort(~has_event[shuffled], kind="stable")]] = np.arange(total) % count
        return Folds(self, fold, int(np.count_nonzero(has_event)))

    def counts(self) -> UnitCounts:
        return UnitCounts(
            self.weight_type,
            self.n_subjects if self.identified else None,
            None if self.cluster is None else self.n_groups,
            self.estimation is not None,
        )

    @cached_property
    def _copies(self) -> IntArray | None:
        """How many independent units each group stands for, if not one."""
        if not self.is_frequency or self.cluster is not None:
            return None
        return self.largest_per_subject(self.weights_or_ones).astype(np.int64)

    @cached_property
    def _n_drawable(self) -> int:
        self.require_several_groups("Resampling")
        if self._copies is not None:
            return int(self._copies.sum())
        return self.size if self.groups is None else int(self.groups.max()) + 1

    def _n_expanded(self, purpose: str) -> int:
        if self._n_drawable > MAX_EXPANDED and self._copies is not None:
            raise HazregError(
                f"The frequency weights count {self._n_drawable:,} subjects, and at most "
                f"{MAX_EXPANDED:,} can be {purpose}."
            )
        return self._n_drawable

    @cached_property
    def _members(self) -> tuple[IntArray, IntArray, IntArray]:
        """The rows in the order of their groups, and where each group starts, and its size."""
        assert self.groups is not None
        sizes = np.bincount(self.groups)
        return np.argsort(self.groups, kind="stable"), np.cumsum(sizes) - sizes, sizes

    def _to_fit(self, units: IntArray) -> "Draw":
        """`_drawn`, with any estimated weights estimated from those `units` alone."""
        rows, drawn = self._drawn(units)
        if self.estimation is not None:
            drawn = replace(drawn, weights=drawn.weights_or_ones * self.estimation.factors(rows))
        return Draw(rows, drawn)

    def _drawn(self, units: IntArray) -> "Draw":
        """The rows of independent `units`, which are numbered as if rows were repeated."""
        if self._copies is not None:
            groups = np.searchsorted(np.cumsum(self._copies), units, "right")
            return self._counted(np.bincount(groups, minlength=len(self._copies)))
        rows, group = units, np.arange(len(units))
        if self.groups is not None:
            order, starts, sizes = self._members
            group = np.repeat(group, sizes[units])
            shifts = starts[units] - (np.cumsum(sizes[units]) - sizes[units])
            rows = order[np.arange(len(group)) + shifts[group]]
        subject = None
        if self.subject is not None:
            subject = _codes(group * (self.subject.max() + 1) + self.subject[rows])[0]
        drawn = replace(
            self,
            size=len(rows),
            weights=None if self.weights is None else self.weights[rows],
            subject=subject,
            cluster=None if self.cluster is None else group,
            subject_labels=None,
            estimation=None,
        )
        return Draw(rows, drawn)

    def _counted(self, copies: IntArray) -> "Draw":
        weights = copies if self.subject is None else copies[self.subject]
        rows = np.flatnonzero(weights)
        return Draw(rows, replace(self.take(rows), weights=weights[rows].astype(float)))

    def _require_constant(self, values: Any, otherwise: str) -> None:
        if self.subject is None:
            return
        differs = self.largest_per_subject(values)[self.subject] != values
        if differs.any():
            raise HazregError(f"{self.name_subject(differs.argmax())} {otherwise}.")


class Draw(NamedTuple):
    """A resample: positions of rows, which may repeat, and what each row now stands for."""

    rows: IntArray
    units: SamplingUnits

    def weight_of_rows(self, size: int) -> FloatArray:
        """The total weight with which each of the `size` original rows was drawn."""
        return np.bincount(self.rows, self.units.weights_or_ones, size)


@dataclass(frozen=True, eq=False)
class Folds:
    """A partition of the independent units. A row with a frequency weight may be in several."""

    units: SamplingUnits
    fold: IntArray
    n_with_event: int

    def training(self, fold: int) -> Draw:
        return self.units._to_fit(np.flatnonzero(self.fold != fold))

    def held_out(self, fold: int) -> Draw:
        return self.units._drawn(np.flatnonzero(self.fold == fold))


def are_whole(weights: FloatArray) -> bool:
    return bool((weights == np.floor(weights)).all())


def _weight_type(weights: FloatArray | None, stated: str | None) -> Any:
    if stated is not None:
        options.choice("weight_type", stated, WEIGHT_TYPES)
    if weights is None:
        if stated is not None:
            raise HazregError(f'weight_type="{stated}" was given without weights. Pass them too.')
        return None
    if not are_whole(weights):
        if stated == "frequency":
            raise HazregError(
                "Frequency weights count repeated rows, so must be whole numbers, but one is "
                f"{weights[weights != np.floor(weights)][0]:.17g}. Round them, or pass "
                'weight_type="sampling".'
            )
        return "sampling"
    if stated is None and weights.max(initial=0) > 1:
        raise HazregError(
            f"The weights are whole numbers, up to {weights.max():.0f}, which can be read in two "
            'ways that give different standard errors. Pass weight_type="frequency" if each row '
            'stands for that many observed subjects, or weight_type="sampling" for survey, '
            "case-cohort or inverse-probability weights."
        )
    return stated or "frequency"


def _codes(labels: Any) -> tuple[IntArray, pd.Index]:
    codes, distinct = pd.factorize(labels, sort=True)
    return codes.astype(np.int64, copy=False), pd.Index(distinct)


def _largest(values: Any, codes: IntArray | None) -> Any:
    if codes is None:
        return values
    largest = np.empty(codes.max(initial=-1) + 1, values.dtype)
    largest[codes] = values
    np.maximum.at(largest, codes, values)
    return largest


def _could_continue(y: Surv | None, cluster: IntArray | None) -> bool:
    """Whether some row starts no earlier than another of its cluster stops."""
    if y is None or y.entry is None or not len(y):
        return False
    if cluster is None:
        return bool(is_not_before(y.entry.max(keepdims=True), y.time.min(keepdims=True))[0])
    return bool(is_not_before(_largest(y.entry, cluster)[cluster], y.time).any())

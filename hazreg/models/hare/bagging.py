"""Bagged HARE: the average distribution of fits to subsamples."""

import warnings
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError, HazregWarning
from ...core.surv import Surv
from ...curves.mixture import Mixture
from ...data.sampler import Sampler
from ...data.units import SamplingUnits
from ...formula import Design, Rows
from ...numerics.threads import Threads
from ...numerics.weighting import are_counts, merge_copies
from ...resampling import resample
from ...results import shared_fields
from .base import HazardResults, risk_times
from .estimate import estimate
from .model import LogHazard
from .names import Vocabulary
from .settings import Settings
from .terms import LINEAR, TIME

if TYPE_CHECKING:
    from ...report.summary import Summary

SUBSAMPLE = 0.7
_MOST_COUNTED = 1e9  # NumPy draws without replacement from fewer than this.
_RUNAWAY = (
    "a coefficient has no finite estimate, usually because some group or period has no events."
)
_KINDS = ("variable", "non-linear", "interaction", "non-proportional")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BaggedHareResults(HazardResults):
    """The result of `hare` with `bag`. Its members have different terms, so it has no `params`."""

    members: tuple[LogHazard, ...]

    @property
    def selects_terms(self) -> bool:
        return True

    @property
    def selection(self) -> pd.DataFrame:
        """The share of members with each variable, curve, interaction and change with time."""
        label = {column: term for term, own in self.design.terms.items() for column in own}
        counts = Counter({("variable", term): 0 for term in self.design.terms})
        for member in self.members:
            effects = set()
            for term in member.terms:
                names = [label[variable] for variable, _ in term if variable != TIME]
                effects |= {("variable", name) for name in names}
                effects |= {("non-linear", label[v]) for v, k in term if v != TIME and k != LINEAR}
                if len(term) == 2:
                    kind = "non-proportional" if len(names) == 1 else "interaction"
                    effects.add((kind, ":".join(names)))
            counts.update(effects)
        order = sorted(counts, key=lambda key: (_KINDS.index(key[0]), -counts[key], key[1]))
        table = pd.DataFrame(order, columns=["kind", "effect"])
        return table.assign(share=[counts[key] / len(self.members) for key in order])

    def distributions(self, rows: Rows) -> Mixture:
        return Mixture(tuple(member.distributions(rows.x) for member in self.members))

    def summary(self) -> "Summary":
        """How often each effect was selected."""
        facts = {
            "Members": len(self.members),
            "Failed members": self.options["bag"] - len(self.members),
            "Mean no. terms": float(np.mean([len(m.coefficients) for m in self.members])),
            "Seed": self.options["seed"],
        }
        table = self.selection.set_index("effect")
        note = (
            f"Each member is a HARE model of {SUBSAMPLE:.0%} of the subjects, and predictions "
            "average their distributions. A share is that of the members with such a term."
        )
        notes = [note, *self._notes_on_times()]
        return self._summary("Bagged hazard regression (HARE)", facts, {"Selected": table}, notes)


def fit_bag(
    design: Design,
    rows: Rows,
    keywords: dict[str, Any],
    settings: Settings,
    n_jobs: int | None,
    progress: bool | None,
) -> BaggedHareResults:
    names = Vocabulary(design).variables
    task = partial(_fit_member, _Pool.of(rows), names, settings, n_jobs)
    fitted = resample(
        task,
        keywords["bag"],
        seed=keywords["seed"],
        n_jobs=n_jobs,
        progress=progress,
        description="Bagging",
        prefer="threads" if len(rows) > 5000 else "processes",
    )
    if count := fitted.warnings.get(_RUNAWAY):
        warnings.warn(f"In {count} of the members, {_RUNAWAY}", HazregWarning, stacklevel=3)
    return BaggedHareResults(
        **shared_fields(design, rows, keywords),
        risk_times=risk_times(rows),
        members=tuple(fitted.values),
    )


@dataclass(frozen=True, eq=False)
class _Pool:
    """The subjects to draw from, in a form that depends neither on row order nor on weighting."""

    x: FloatArray
    y: Surv
    weights: FloatArray | None
    sampler: Sampler | None
    """None where the weights count subjects, who are then drawn one by one."""
    subjects: IntArray | None = None

    @classmethod
    def of(cls, rows: Rows) -> Self:
        x, y, weights = rows.x, rows.y, rows.weights_or_ones
        if "id" in rows.labels:
            return cls(x, y, rows.weights, Sampler(len(x), rows.labels["id"]), rows.labels["id"])
        keys = np.array([*x.T, *(() if y.entry is None else (y.entry,)), y.event, y.time])
        order = np.lexsort((weights, *keys))
        if are_counts(weights) and weights.sum() < _MOST_COUNTED:
            distinct, counts = merge_copies(keys, order, weights)
            return cls(x[distinct], y.take(distinct), counts, None)
        return cls(x[order], y.take(order), weights[order], Sampler(len(x)))

    def subsample(self, rng: np.random.Generator) -> Rows:
        if self.sampler is None:
            assert self.weights is not None
            size = max(1, round(SUBSAMPLE * self.weights.sum()))
            counts = rng.multivariate_hypergeometric(self.weights.astype(np.int64), size)
            drawn = np.flatnonzero(counts)
            weights = None if len(drawn) == size else counts[drawn].astype(float)
        else:
            drawn = self.sampler.subsample(rng, SUBSAMPLE).rows
            weights = None if self.weights is None else self.weights[drawn]
        index, complete = pd.RangeIndex(len(drawn)), np.ones(len(drawn), bool)
        units = SamplingUnits.declare(
            len(drawn),
            weights=weights,
            weight_type=None
            if weights is None
            else "frequency"
            if are_counts(weights)
            else "sampling",
            id=False if self.subjects is None else self.subjects[drawn],
        )
        return Rows(self.x[drawn], index, complete, self.y.take(drawn), declared=units)


def _fit_member(
    pool: _Pool,
    names: list[str],
    settings: Settings,
    n_jobs: int | None,
    rng: np.random.Generator,
) -> LogHazard:
    part = pool.subsample(rng)
    if not part.y.event.any():
        raise HazregError("A subsample has no events.")
    with Threads(n_jobs) as threads:
        found = estimate(part, names, settings, threads, lambda steps: None)
    if found.runaway.any():
        warnings.warn(_RUNAWAY, HazregWarning, stacklevel=1)
    return found.model

"""Bagged HARE: the average distribution of fits to subsamples."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ...core.arrays import IntArray
from ...core.errors import HazregError, warn
from ...curves.mixture import Mixture
from ...data.units import Draw
from ...formula import Rows
from ...numerics.threads import Threads
from ...resampling import resample
from .base import HazardResults
from .estimate import estimate
from .grouping import Grouping
from .model import LogHazard
from .observed import Observations
from .settings import Settings
from .terms import LINEAR, TIME

if TYPE_CHECKING:
    from ...report.summary import Summary

SUBSAMPLE = 0.7
_DIVERGED = (
    "a coefficient has no finite estimate, usually because some group or period has no events."
)
_KINDS = ("variable", "non-linear", "interaction", "non-proportional")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BaggedHareResults(HazardResults):
    """The result of `hare` with `bag`. Its members have different terms, so it has no `params`.

    Examples:
        >>> import hazreg
        >>> gbsg = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.hare("Surv(time, event) ~ nodes", gbsg, bag=5, seed=1)
        >>> fit.selection.head(1)
               kind effect  share
        0  variable  nodes    1.0
    """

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
        curves = [member.distributions(rows.x) for member in self.members]
        if self.first_entry:  # Or members would be weighted by hazards that they only extrapolate.
            curves = [own.given(np.full((len(rows), 1), self.first_entry)) for own in curves]
        return Mixture(tuple(curves))

    def summary(self) -> "Summary":
        """How often each effect was selected.

        Returns:
            A statsmodels `Summary`.
        """
        facts = {
            "Members": len(self.members),
            "Failed members": self.options["bag"] - len(self.members),
            "Mean no. terms": float(np.mean([len(m.coefficients) for m in self.members])),
            "Seed": self.options["seed"],
        }
        table = self.selection.set_index("effect")
        note = (
            f"Each member is a HARE model of {SUBSAMPLE:.0%} of the subjects, and predictions "
            "average their distributions. A share is the proportion of members that selected the "
            "effect."
        )
        notes = [note, *self._notes_on_times()]
        return self._summary("Bagged hazard regression (HARE)", facts, {"Selected": table}, notes)


def fit_members(
    observed: Observations, names: list[str], settings: Settings, size: int, **how: Any
) -> tuple[LogHazard, ...]:
    """`how` holds the `seed`, `n_jobs` and `progress` of `resample`."""
    order = _canonical_order(observed, settings.grouping)
    pool = observed.take(Draw(order, observed.units.take(order)))
    task = partial(_fit_member, pool, names, settings, how["n_jobs"])
    fitted = resample(task, size, description="Bagging", rows=len(order), **how)
    if count := fitted.warnings.get(_DIVERGED):
        warn(f"In {count} of the members, {_DIVERGED}")
    return tuple(fitted.values)


def _canonical_order(observed: Observations, grouping: Grouping) -> IntArray:
    """So that subsamples depend neither on the order of the rows nor on the coding of factors."""
    x, y, weights = observed.x.T, observed.outcome.y, observed.units.weights_or_ones
    keys = [observed.outcome.lower, weights]
    for variable in sorted(set(map(grouping.variable, range(len(x)))) - set(grouping.margins)):
        codes = grouping.codes(variable, x)
        if variable in grouping.factors or codes.max() == 1:  # Levels go by their mean time.
            keys.append((np.bincount(codes, weights * y.time) / np.bincount(codes, weights))[codes])
        else:
            keys.append(x[variable])
    return np.lexsort((*keys, *(() if y.entry is None else (y.entry,)), y.event, y.time))


def _fit_member(
    pool: Observations,
    names: list[str],
    settings: Settings,
    n_jobs: int | None,
    rng: np.random.Generator,
) -> LogHazard:
    part = pool.take(pool.units.subsample(rng, SUBSAMPLE))
    if not part.outcome.y.event.any():
        raise HazregError("A subsample has no events.")
    with Threads(n_jobs) as threads:
        found = estimate(part, names, settings, threads, lambda steps: None)
    if found.infinite.any():
        warn(_DIVERGED)
    return found.model

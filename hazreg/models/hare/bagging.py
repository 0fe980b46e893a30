"""Bagged HARE: the average distribution of fits to subsamples."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ...curves.mixture import Mixture
from ...errors import HazregError
from ...formula import Design, Rows
from ...resampling import Sampler, resample
from ...results import shared_fields
from ...threads import Threads
from .base import HazardResults, risk_times
from .estimate import estimate
from .model import LogHazard
from .names import Vocabulary
from .settings import Settings
from .terms import LINEAR, TIME

if TYPE_CHECKING:
    from ...summary import Summary

SUBSAMPLE = 0.7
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
        return self._summary("Bagged hazard regression (HARE)", facts, {"Selected": table}, [note])


def fit_bag(
    design: Design,
    rows: Rows,
    keywords: dict[str, Any],
    settings: Settings,
    n_jobs: int | None,
    progress: bool | None,
) -> BaggedHareResults:
    arrays = Rows(rows.x, pd.RangeIndex(len(rows)), rows.complete, rows.y, rows.weights)
    sampler = Sampler(len(rows), rows.labels.get("id"))
    task = partial(_fit_member, arrays, sampler, Vocabulary(design).variables, settings, n_jobs)
    fitted = resample(
        task,
        keywords["bag"],
        seed=keywords["seed"],
        n_jobs=n_jobs,
        progress=progress,
        description="Bagging",
        prefer="threads" if len(rows) > 5000 else "processes",
    )
    return BaggedHareResults(
        **shared_fields(design, rows, keywords),
        risk_times=risk_times(rows),
        members=tuple(fitted.values),
    )


def _fit_member(
    rows: Rows,
    sampler: Sampler,
    names: list[str],
    settings: Settings,
    n_jobs: int | None,
    rng: np.random.Generator,
) -> LogHazard:
    drawn = sampler.subsample(rng, SUBSAMPLE).rows
    weights = None if rows.weights is None else rows.weights[drawn]
    part = Rows(
        rows.x[drawn], rows.index[drawn], np.ones(len(drawn), bool), rows.y.take(drawn), weights
    )
    if not part.y.event.any():
        raise HazregError("A subsample has no events.")
    with Threads(n_jobs) as threads:
        return estimate(part, names, settings, threads, lambda steps: None).model

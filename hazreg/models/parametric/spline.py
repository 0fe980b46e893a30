"""`flexsurvspline`: Royston and Parmar's models, in which a spline replaces the straight line."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ...core import options
from ...core.arrays import FloatArray
from ...core.errors import HazregError, suggestion, warn
from ...data.outcomes import StateOutcome
from ...formula import Accepts, Design, ModelFrame, Rows
from ...results import TransitionResults
from ...results.robust import RobustSpecification
from .curves import DeltaMethod
from .estimate import estimate, intervals_of, typical_times
from .families import RoystonParmar
from .results import ParametricResults, check_width, require_intercept

MAX_KNOTS = 20
_FLAT = 1e-6
"""A slope in log time that counts as 0."""
_SCALES = {
    "hazard": ("extreme", "the log cumulative hazard"),
    "odds": ("logistic", "the log odds of the event"),
    "normal": ("normal", "the normal score of the event's probability"),
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SplineResults(ParametricResults):
    """What `flexsurvspline` returns. The spline's coefficients are gamma0, gamma1 and so on.

    Examples:
        >>> import hazreg
        >>> lung = hazreg.datasets.load("lung")
        >>> fit = hazreg.flexsurvspline("Surv(time, status) ~ sex", lung, k=1)
        >>> fit.ratios("hazard").round(2)
             hazard ratio  lower  upper  P>|z|
        sex          0.59   0.43   0.82    0.0
        >>> intercepts = fit.location()
    """

    model_name: ClassVar[str] = "flexsurvspline"

    family: RoystonParmar

    @property
    def title(self) -> str:
        return f"Royston-Parmar model on the {self.options['scale']} scale"

    @property
    def knots(self) -> FloatArray:
        """The knots in log time, with the two boundary knots."""
        return np.array(self.family.knots)

    def distributions(self, rows: Rows) -> DeltaMethod:
        if count := int(np.sum(self.family.least_slopes(rows.x, self._parameters) < -_FLAT)):
            warn(
                f"The covariates of {count} of the rows lie beyond those fitted, where the spline "
                "would give a survival curve that rises. Those splines were tilted until they do "
                "not. A smaller tvc_df extrapolates more safely."
            )
        return super().distributions(rows)

    def location(self, newdata: Any = None) -> pd.DataFrame:
        """Each row's gamma0 plus its covariate effects, as in flexsurv's ``predict(type = "lp")``.

        Args:
            newdata: A table of covariates. By default the training rows.

        Returns:
            A row for each subject, with the estimate and its standard error.
        """
        if self.family.varying:
            raise HazregError(
                "With tvc the covariates act on several parameters, so there is no single linear "
                "predictor. Predict survival or the hazard at chosen times."
            )
        return self._parameter_by_row("gamma0", newdata)

    def is_constrained(self) -> bool:
        """Whether the estimates differ from R's, which would give a survival curve that rises."""
        rows = self.rows()
        return estimate(self.family, rows, rows.x).constrained

    def _notes(self) -> list[str]:
        times = ", ".join(f"{time:.4g}" for time in np.exp(self.knots))
        return [
            f"The model is for {_SCALES[self.options['scale']][1]}: a natural cubic spline in log "
            f"time, with knots at the times {times}, plus the covariates.",
            *["gamma1(x) is the change in gamma1 for each unit of x."] * bool(self.family.varying),
        ]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SplineStateResults(TransitionResults):
    """What `flexsurvspline` returns for competing risks or several states: a fit per transition.

    Examples:
        >>> import hazreg
        >>> pbc = hazreg.datasets.load("pbc")
        >>> fit = hazreg.flexsurvspline("Surv(time, factor(status)) ~ age", pbc, k=1)
        >>> fit.predict({"age": 50}).incidence(2, [1825]).round(2)
        time  1825.0
        0       0.28
    """

    model_name: ClassVar[str] = "flexsurvspline"

    fits: tuple[SplineResults, ...]


def flexsurvspline(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
    istate: Any = None,
    subset: Any = None,
    missing: str = "drop",
    functions: Mapping[str, Callable[..., Any]] | None = None,
    k: int | None = None,
    scale: str = "hazard",
    knots: Sequence[float] | None = None,
    bknots: Sequence[float] | None = None,
    tvc: str | Sequence[str] | None = None,
    tvc_df: int | None = None,
    robust: bool | None = None,
) -> SplineResults | SplineStateResults:
    """Fit Royston and Parmar's flexible parametric model, with the parameters of R's flexsurv.

    If the maximum likelihood estimate has a survival curve that rises, the likelihood is maximised
    among the splines whose curves do not, with a warning.

    Args:
        formula: Such as ``"Surv(time, event) ~ age + sex"``. The outcome may be left- or
            interval-censored, have entry times, or have a factor as its status.
        data: The table that holds the formula's variables.
        weights: Case weights: the name of a column, or a value for each row.
        weight_type: "frequency" or "sampling". It is needed for whole numbers above 1.
        id: The subject of each row, or False if every row is a different subject.
        cluster: The independent group of each row, such as its centre or family.
        istate: With a factor status, the state that each row starts in.
        subset: The rows to use.
        missing: "drop" leaves out incomplete rows, and "raise" refuses them.
        functions: Your own functions for the formula, by name.
        k: The number of inner knots, at equally spaced quantiles of the log event times. The
            default of 0 gives a Weibull, log-logistic or log-normal model.
        scale: "hazard" for proportional hazards, "odds" for proportional odds, or "normal".
        knots: The inner knots in log time, in place of `k`.
        bknots: The two boundary knots in log time. By default the first and last event times.
        tvc: Terms of the formula whose effects may change with time.
        tvc_df: How many of the spline's coefficients, from gamma1, depend on those terms. With 1
            their effects are linear in log time. By default all do.
        robust: Whether standard errors come from the sandwich. By default they do with clusters,
            sampling weights or recurrent events.

    Returns:
        The fit, or for a factor status a fit to each transition.

    Examples:
        >>> from hazreg import datasets, flexsurvspline
        >>> fit = flexsurvspline("Surv(time, event) ~ hormon", datasets.load("gbsg"), k=2)
        >>> fit.ratios("hazard").iloc[:, :3].round(2)
                hazard ratio  lower  upper
        hormon           0.7   0.55   0.89

    References:
        Royston and Parmar (2002), Flexible parametric proportional-hazards and proportional-odds
        models for censored survival data.
    """
    return SplineSpecification.call(**locals())


@dataclass(frozen=True, eq=False, kw_only=True)
class SplineSpecification(RobustSpecification[SplineResults | SplineStateResults]):
    model_name = "flexsurvspline"
    accepts = Accepts(
        specials=("offset",),
        outcomes=("right", "interval", "states"),
        intercept=True,
        check_width=check_width,
    )

    k: int | None
    scale: str
    knots: Any
    bknots: Any
    tvc: Any
    tvc_df: int | None

    def __post_init__(self) -> None:
        super().__post_init__()
        options.choice("scale", self.scale, _SCALES)
        if self.k is not None and self.knots is not None:
            raise HazregError("Give the number of knots k, or the knots themselves, not both.")
        if self.tvc_df is not None and self.tvc is None:
            raise HazregError("tvc_df is for the terms in tvc, and there are none.")
        checked: dict[str, Any] = {}
        if self.k is not None:
            checked["k"] = options.whole_number("k", self.k, 0, MAX_KNOTS)
        for name in ("knots", "bknots"):
            if (given := getattr(self, name)) is not None:
                checked[name] = sorted(options.number(name, v, -700, 700) for v in np.ravel(given))
        if self.tvc is not None:
            checked["tvc"] = [str(term) for term in np.ravel(self.tvc)]
        if len(checked.get("bknots", "ab")) != 2 or len(checked.get("knots", ())) > MAX_KNOTS:
            raise HazregError(f"There must be two bknots, and at most {MAX_KNOTS} knots.")
        vars(self).update(checked)

    def fit(self, frame: ModelFrame) -> SplineResults | SplineStateResults:
        design, rows = frame
        if isinstance(rows.outcome, StateOutcome):
            return SplineStateResults.of(self, frame)
        require_intercept(design, self.model_name)
        knots, varying = self._place_knots(rows), _columns_of(design, self.tvc or [])
        most = len(knots) - 1
        count = (
            most if self.tvc_df is None else options.whole_number("tvc_df", self.tvc_df, 1, most)
        )
        family = RoystonParmar(
            law_name=_SCALES[self.scale][0],
            knots=knots,
            varying=varying,
            n_varying=count * bool(varying),
        )
        names = [f"gamma{j}" for j in range(len(knots))] + list(design.columns)
        names += [f"gamma{j + 1}({design.columns[c]})" for j in range(count) for c in varying]
        robust = self.is_robust(rows)
        found = estimate(family, rows, rows.x, robust)
        if found.constrained:
            warn(_constraint_note(family, rows, np.nan_to_num(found.parameters)))
        return SplineResults.fitted(frame, self.keywords, family, names, robust, found=found)

    def _place_knots(self, rows: Rows) -> tuple[float, ...]:
        """R's quantiles, of the times as they would be if rows were repeated."""
        y = intervals_of(rows, log_time=True)
        happened = np.isfinite(y.upper)
        times = np.log(typical_times(y, log_time=True)[happened])
        order = np.argsort(times)
        counted = np.cumsum(rows.units.repeats[happened][order])
        ranks = np.linspace(0, counted[-1] - 1, (self.k or 0) + 2)
        below, above = (
            times[order[np.searchsorted(counted, r, "right")]]
            for r in (np.floor(ranks), np.ceil(ranks))
        )
        first, *inner, last = (below + (ranks % 1) * (above - below)).tolist()
        first, last = self.bknots or (first, last)
        knots = (first, *(inner if self.knots is None else self.knots), last)
        if knots[-1] - knots[0] <= 1e-8 and not self.bknots:
            raise HazregError("A spline needs events at two different times, and there is one.")
        if (np.diff(knots) <= 1e-8).any():
            raise HazregError(
                f"The knots must increase, but in log time they are "
                f"{', '.join(f'{knot:.4g}' for knot in knots)}. If many event times are tied, use "
                "a smaller k. Knots of your own are logarithms of times."
            )
        return knots


@np.errstate(over="ignore")
def _constraint_note(family: RoystonParmar, rows: Rows, parameters: FloatArray) -> str:
    """A spline that is flat at a boundary knot stays so, which leaves mass at 0 or at infinity."""
    spline = family.spline(rows.x, parameters, 0.0 if rows.offset is None else rows.offset)
    ends = np.array([[family.knots[0], family.knots[-1]]])
    log_survival = family.split(parameters)[2].log_survival(spline(ends, False))
    shares = np.column_stack([-np.expm1(log_survival[:, 0]), np.exp(log_survival[:, 1])])
    early, late = np.where(spline(ends, True) < _FLAT, shares, 0.0).max(axis=0)
    first, last = np.exp(ends[0])
    note = (
        "The spline was constrained so that no survival curve rises. R's flexsurv has no "
        "such constraint, so its estimates differ. The hazard is 0 at some time, which "
        f"suggests too flexible a model: try a smaller {'tvc_df or ' * bool(family.varying)}k."
    )
    if early >= 0.01 and (rows.follow_up.entry is None or rows.follow_up.entry.min() <= 0):
        note += f" A curve drops by {early:.0%} at time 0, and is then flat until {first:.4g}."
    if late >= 0.01:
        note += f" A curve stays at {late:.0%} after time {last:.4g}, so its mean is infinite."
    return note


def _columns_of(design: Design, terms: Sequence[str]) -> tuple[int, ...]:
    known = {name: (j,) for j, name in enumerate(design.columns)} | design.terms
    for term in terms:
        if term not in known:
            raise HazregError(f"tvc names {term!r}, which is no term. {suggestion(term, known)}")
    return tuple(sorted({column for term in terms for column in known[term]}))

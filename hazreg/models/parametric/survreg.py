"""`survreg`: accelerated failure time and other location-scale models, as in R's survival."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ...core import options
from ...core.errors import HazregError
from ...data.outcomes import StateOutcome
from ...formula import Accepts, ModelFrame
from ...inference.frailty import group_rows
from ...results.robust import RobustSpecification
from .families import LocationScale
from .penalised import estimate_penalised
from .results import check_width
from .survreg_results import DISTRIBUTIONS, SurvregResults, SurvregStateResults


def survreg(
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
    dist: str = "weibull",
    scale: float = 0,
    parms: float | None = None,
    robust: bool | None = None,
) -> SurvregResults | SurvregStateResults:
    """Fit a parametric model in which covariates stretch time, as R's ``survival::survreg`` does.

    Args:
        formula: Such as ``"Surv(time, event) ~ age + sex"``. The outcome may be left- or
            interval-censored, have entry times, or have a factor as its status. ``strata()`` gives
            each level a scale of its own, ``offset()`` a fixed term, and ``- 1`` no intercept.
            ``pspline()`` and ``ridge()`` are penalised, and ``frailty()`` or ``(1 | centre)`` adds
            a random effect to the location.
        data: The table that holds the formula's variables.
        weights: Case weights: the name of a column, or a value for each row.
        weight_type: "frequency" or "sampling". It is needed for whole numbers above 1.
        id: The subject of each row, or False if every row is a different subject.
        cluster: The independent group of each row, such as its centre or family.
        istate: With a factor status, the state that each row starts in.
        subset: The rows to use.
        missing: "drop" leaves out incomplete rows, and "raise" refuses them.
        functions: Your own functions for the formula, by name.
        dist: "weibull", "exponential", "rayleigh", "lognormal" or "loglogistic" for log time. Or
            "gaussian", "logistic", "extreme" or "t" for the outcome itself, which may be negative.
        scale: A fixed scale. 0 estimates it.
        parms: The degrees of freedom of ``dist="t"``, 4 by default.
        robust: Whether standard errors come from the sandwich. By default they do with clusters,
            sampling weights or recurrent events.

    Returns:
        The fit, or for a factor status a fit to each transition.

    Examples:
        >>> from hazreg import datasets, survreg
        >>> fit = survreg("Surv(time, status) ~ age + sex", datasets.load("lung"))
        >>> fit.ratios("time").iloc[:, :3].round(2)
             time ratio  lower  upper
        age        0.99   0.97   1.00
        sex        1.47   1.14   1.88

    References:
        Kalbfleisch and Prentice (2002), The Statistical Analysis of Failure Time Data, chapter 3.
    """
    return SurvregSpecification.call(**locals())


@dataclass(frozen=True, eq=False, kw_only=True)
class SurvregSpecification(RobustSpecification[SurvregResults | SurvregStateResults]):
    model_name = "survreg"
    accepts = Accepts(
        specials=("strata", "offset", "frailty", "pspline", "ridge"),
        outcomes=("right", "interval", "states"),
        intercept=True,
        check_width=check_width,
    )

    dist: str
    scale: float
    parms: float | None

    def __post_init__(self) -> None:
        super().__post_init__()
        distribution = DISTRIBUTIONS[options.choice("dist", self.dist, DISTRIBUTIONS)]
        if options.number("scale", self.scale, 0) and distribution.scale:
            raise HazregError(
                f"dist={self.dist!r} has the fixed scale {distribution.scale:g}. For another, use "
                "dist='weibull'."
            )
        if self.parms is not None and self.dist != "t":
            raise HazregError(f"parms is the degrees of freedom of dist='t', not {self.dist!r}.")
        if self.parms is not None:
            options.number("parms", self.parms, 1, 1e6)

    @property
    def accepted(self) -> Accepts:
        if DISTRIBUTIONS[self.dist].log_time:
            return self.accepts
        return replace(self.accepts, real_line=True, outcomes=("interval",))

    def fit(self, frame: ModelFrame) -> SurvregResults | SurvregStateResults:
        design, rows = frame
        if isinstance(rows.outcome, StateOutcome):
            if design.frailty_term:
                raise HazregError(
                    f"survreg cannot combine a factor status with {design.frailty_term}. Leave it "
                    "out, or fit each cause's hazard by itself."
                )
            return SurvregStateResults.of(self, frame)
        distribution, strata = DISTRIBUTIONS[self.dist], design.strata_levels
        fixed = self.scale or distribution.scale
        if fixed and len(strata) > 1:
            raise HazregError(
                "strata() gives each level a scale of its own, but the scale is fixed. Make that "
                "variable an ordinary term, or estimate the scale."
            )
        scales = [f"Log(scale) {level}" for level in strata] if len(strata) > 1 else ["Log(scale)"]
        family = LocationScale(
            law_name=distribution.law,
            law_shape=float(self.parms or 4) if distribution.law == "t" else 0.0,
            intercept=not design.omits_intercept,
            n_bends=0 if fixed else len(scales),
            fixed_bend=math.log(fixed or 1),
            log_time=distribution.log_time,
        )
        names = [*["(Intercept)"] * family.intercept, *design.columns, *scales[: family.n_bends]]
        if not design.special_terms:
            return SurvregResults.fitted(frame, self.keywords, family, names, self.is_robust(rows))
        grouped = group_rows(design, rows, self.robust) if design.frailty_term else None
        robust = grouped is None and self.is_robust(rows)
        found, own = estimate_penalised(family, design, rows, grouped, robust)
        frame = frame if grouped is None else ModelFrame(design, grouped.rows)
        return SurvregResults.fitted(
            frame, self.keywords, family, names, robust, (), (), found, **own
        )

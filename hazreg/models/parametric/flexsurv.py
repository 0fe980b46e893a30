"""`flexsurvreg`: the standard families of health economics, with flexsurv's parameters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from ...core import options
from ...data.outcomes import StateOutcome
from ...formula import Accepts, ModelFrame
from ...results import TransitionResults
from ...results.robust import RobustSpecification
from .families import Gompertz, LocationScale
from .results import ParametricResults, check_width, require_intercept


class _Distribution(NamedTuple):
    title: str
    family: LocationScale | Gompertz
    location: str
    """The parameter that the covariates act on."""
    others: tuple[str, ...]
    order: tuple[str, ...]
    """flexsurv's."""
    unlogged: tuple[str, ...] = ()
    negated: tuple[str, ...] = ()
    """A shape that is one over the family's scale."""


def _located(law: str, bends: int = 1, sign: float = 1.0) -> LocationScale:
    return LocationScale(law_name=law, n_bends=bends, sign=sign)


_SHAPE = ("shape",)
DISTRIBUTIONS = {
    "exp": _Distribution("Exponential", _located("extreme", 0, -1.0), "rate", (), ("rate",)),
    "weibull": _Distribution(
        "Weibull", _located("extreme"), "scale", _SHAPE, ("shape", "scale"), negated=_SHAPE
    ),
    "gompertz": _Distribution(
        "Gompertz",
        Gompertz(law_name="extreme", n_bends=1),
        "rate",
        _SHAPE,
        ("shape", "rate"),
        _SHAPE,
    ),
    "gamma": _Distribution(
        "Gamma", _located("loggamma", 0, -1.0), "rate", _SHAPE, ("shape", "rate")
    ),
    "lnorm": _Distribution(
        "Log-normal", _located("normal"), "meanlog", ("sdlog",), ("meanlog", "sdlog"), ("meanlog",)
    ),
    "llogis": _Distribution(
        "Log-logistic", _located("logistic"), "scale", _SHAPE, ("shape", "scale"), negated=_SHAPE
    ),
    "gengamma": _Distribution(
        "Generalised gamma",
        _located("prentice"),
        "mu",
        ("sigma", "Q"),
        ("mu", "sigma", "Q"),
        ("mu", "Q"),
    ),
}
_SYNONYMS = {"exponential": "exp", "lognormal": "lnorm", "loglogistic": "llogis"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FlexsurvResults(ParametricResults):
    """What `flexsurvreg` returns. As in R's `coef`, positive parameters are logged in `params`.

    Examples:
        >>> import hazreg
        >>> lung = hazreg.datasets.load("lung")
        >>> fit = hazreg.flexsurvreg("Surv(time, status) ~ 1", lung, dist="weibull")
        >>> fit.distribution_parameters().round(1)
               estimate  lower  upper
        shape       1.3    1.2    1.5
        scale     417.8  372.0  469.1
        >>> scales = fit.location()
    """

    model_name: ClassVar[str] = "flexsurvreg"

    @property
    def title(self) -> str:
        return f"{self._distribution.title} model"

    def distribution_parameters(self, alpha: float = 0.05) -> pd.DataFrame:
        """The distribution's own parameters, not logged, where every design column is 0.

        Args:
            alpha: The confidence level is 1 - `alpha`.

        Returns:
            A row for each parameter, with its estimate and confidence limits.
        """
        names = list(self._distribution.order)
        limits = self.conf_int(alpha).set_axis(["lower", "upper"], axis=1)
        table = pd.concat([self.params.rename("estimate"), limits], axis=1).loc[names]
        logged = ~table.index.isin(self._distribution.unlogged)
        with np.errstate(over="ignore"):
            table.loc[logged] = np.exp(table.loc[logged])
        return table

    def location(self, newdata: Any = None) -> pd.DataFrame:
        """Each row's value of the parameter that the covariates act on, not logged.

        This is flexsurv's ``predict(type = "lp")``: a Weibull model's scale, for example.

        Args:
            newdata: A table of covariates. By default the training rows.

        Returns:
            A row for each subject, with the estimate and its standard error by the delta method.
        """
        name = self._distribution.location
        table = self._parameter_by_row(name, newdata)
        if name in self._distribution.unlogged:
            return table
        value = np.exp(table["estimate"])
        return table.assign(estimate=value, se=value * table["se"])

    def _notes(self) -> list[str]:
        distribution = self._distribution
        logged = [name for name in distribution.order if name not in distribution.unlogged]
        values = ", ".join(
            f"{name} {value:.4g}"
            for name, value in self.distribution_parameters()["estimate"].items()
        )
        scale = "log " * (distribution.location in logged)
        return [
            f"The table has the logarithm of {' and of '.join(logged)}.",
            f"The parameters themselves are: {values}.",
            *[f"Covariates add to {scale}{distribution.location}."] * bool(self.design.columns),
        ]

    @property
    def _distribution(self) -> _Distribution:
        return DISTRIBUTIONS[self.options["dist"]]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FlexsurvStateResults(TransitionResults):
    """What `flexsurvreg` returns for competing risks or several states: a fit per transition.

    Examples:
        >>> import hazreg
        >>> pbc = hazreg.datasets.load("pbc")
        >>> fit = hazreg.flexsurvreg("Surv(time, factor(status)) ~ age", pbc, dist="exp")
        >>> fit.predict({"age": 50}).incidence(2, [1825]).round(2)
        time  1825.0
        0       0.28
    """

    model_name: ClassVar[str] = "flexsurvreg"

    fits: tuple[FlexsurvResults, ...]


def flexsurvreg(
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
    robust: bool | None = None,
) -> FlexsurvResults | FlexsurvStateResults:
    """Fit one of the standard parametric families, with the parameters of R's flexsurv.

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
        dist: "exp", "weibull", "gompertz", "gamma", "lnorm", "llogis" or "gengamma". The names
            "exponential", "lognormal" and "loglogistic" work too.
        robust: Whether standard errors come from the sandwich. By default they do with clusters,
            sampling weights or recurrent events.

    Returns:
        The fit, or for a factor status a fit to each transition.

    Examples:
        >>> from hazreg import datasets, flexsurvreg
        >>> fit = flexsurvreg("Surv(time, event) ~ hormon", datasets.load("gbsg"), dist="gengamma")
        >>> fit.params.round(2).to_dict()
        {'mu': 6.99, 'sigma': 0.21, 'Q': -0.79, 'hormon': 0.3}

    References:
        Jackson (2016), flexsurv: a platform for parametric survival modeling in R.
        Prentice (1974), A log gamma model and its maximum likelihood estimation.
    """
    return FlexsurvSpecification.call(**locals())


@dataclass(frozen=True, eq=False, kw_only=True)
class FlexsurvSpecification(RobustSpecification[FlexsurvResults | FlexsurvStateResults]):
    model_name = "flexsurvreg"
    accepts = Accepts(
        specials=("offset",),
        outcomes=("right", "interval", "states"),
        intercept=True,
        check_width=check_width,
    )

    dist: str

    def __post_init__(self) -> None:
        super().__post_init__()
        name = options.choice("dist", self.dist, [*DISTRIBUTIONS, *_SYNONYMS])
        object.__setattr__(self, "dist", _SYNONYMS.get(name, name))

    def fit(self, frame: ModelFrame) -> FlexsurvResults | FlexsurvStateResults:
        design, rows = frame
        if isinstance(rows.outcome, StateOutcome):
            return FlexsurvStateResults.of(self, frame)
        require_intercept(design, self.model_name)
        own = DISTRIBUTIONS[self.dist]
        names, robust = [own.location, *design.columns, *own.others], self.is_robust(rows)
        return FlexsurvResults.fitted(
            frame, self.keywords, own.family, names, robust, own.order, own.negated
        )

"""`hare`: from a formula and a table to a fitted model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from ...core import options
from ...data.outcomes import StateOutcome
from ...formula import Accepts, ModelFrame
from ...results import Specification
from ...results.states import TransitionResults
from .bagging import BaggedHareResults
from .results import HareResults
from .smooth import SmoothHareResults, fit_smooth
from .stepwise import fit_stepwise


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HareStateResults(TransitionResults):
    """What `hare` returns for competing risks or several states: a fit to each transition.

    Examples:
        >>> import hazreg
        >>> pbc = hazreg.datasets.load("pbc")
        >>> fit = hazreg.hare("Surv(time, factor(status)) ~ age", pbc)
        >>> fit.predict({"age": 50}).incidence(2, [1825]).round(2)
        time  1825.0
        0       0.28
    """

    model_name: ClassVar[str] = "hare"

    fits: tuple[HareResults | BaggedHareResults | SmoothHareResults, ...]


def hare(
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
    method: str = "stepwise",
    preset: str | None = None,
    penalty: float | None = None,
    maxdim: int | None = None,
    prophaz: bool = False,
    additive: bool = False,
    linear: Any = None,
    include: Any = None,
    exclude: Any = None,
    keep: Any = None,
    basis: Any = None,
    min_events: int | None = None,
    degree: int = 1,
    bag: int = 0,
    seed: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> HareResults | BaggedHareResults | SmoothHareResults | HareStateResults:
    """Hazard regression that finds non-linear, interacting and non-proportional effects itself.

    The log-hazard is a sum of splines in time, splines in the covariates, and products of two of
    them (Kooperberg, Stone and Truong, 1995). The stepwise method adds and deletes terms, and
    chooses among them by BIC. The smooth method keeps every effect, and shrinks each by an amount
    that maximises the marginal likelihood. It predicts better, and its intervals need no
    resampling. In the options, a name may be a data column, a term of the formula, a column of the
    design such as one dummy, or "time".

    Args:
        formula: Such as ``"Surv(time, event) ~ er + size + age"``: the covariates to choose from.
            The outcome may have entry times, be left- or interval-censored, or have a factor as its
            status.
        data: A pandas or polars frame, or a dict of columns.
        weights: A column or an array of case weights.
        weight_type: "frequency" if a weight counts repeated rows, or "sampling" for survey,
            case-cohort or inverse-probability weights. Whole-number weights need it.
        id: A column or an array that identifies subjects, or False if every row is a different
            subject. (start, stop] rows need it whenever one row could continue another.
        cluster: A column or an array of independent groups, such as centres. With clusters,
            sampling weights or recurrent events, standard errors are robust, and the search allows
            for each term's design effect.
        istate: With a factor status, the state that each row starts in.
        subset: An expression or a mask that picks the rows to use.
        missing: "drop" leaves out and counts incomplete rows, and "raise" refuses them.
        functions: Your own functions for the formula, by name.
        method: "stepwise", as in the paper, or "smooth". Only the stepwise method takes `preset`,
            `penalty`, `maxdim`, `basis`, `min_events`, `degree` and `bag`.
        preset: "paper" gives the search of R's polspline, without the default safeguards: dummy
            variables enter one at a time, times are taken as exact, `min_events` is 0, and effects
            are extrapolated linearly beyond the range of the data.
        penalty: The increase in twice the log-likelihood that a term must bring. The default, log
            n, gives BIC.
        maxdim: The largest number of terms during the search. By default 6 n^0.2, or fewer if new
            terms stop improving the fit.
        prophaz: Allow no interactions with time, so that hazards are proportional.
        additive: Allow no interactions at all.
        linear: Variables that get no knots, or True for every covariate.
        include: The only pairs of variables that may interact, such as ``[("er", "time")]``.
        exclude: Pairs of variables that may not interact.
        keep: Variables or terms that stay in the model, such as the treatment. "rx:time" keeps an
            effect of rx that changes with time, with no knot named. The smooth method
            does not shrink a kept effect, or a kept trend in time.
        basis: Fit these terms and do not search: another fit's `basis`, or a list of term names.
        min_events: The fewest events needed to support a knot or an interaction. The default is 20.
            0 turns the safeguards against sparse data off, and is the default with
            ``preset="paper"``.
        degree: 1 for linear splines, or 3 for smooth cubic ones.
        bag: Average the distributions of this many fits, each on 70% of the subjects.
        seed: Fixes the subsamples of `bag`. A single fit is not random.
        n_jobs: How many cores to use; all by default. It does not change the result.
        progress: Whether to show a progress bar. By default only a long fit does.

    Returns:
        `HareResults`, or `BaggedHareResults` with `bag`, or `SmoothHareResults`. For a factor
        status, `HareStateResults`, which holds one of those for each transition.

    Examples:
        >>> import hazreg
        >>> fit = hazreg.hare("Surv(time, status) ~ karno + age", hazreg.datasets.load("veteran"))
        >>> fit.time_varying
        ['karno']

    References:
        Kooperberg, Stone and Truong (1995). Hazard regression. JASA 90, 78-94.

        Wood and Fasiolo (2017). A generalized Fellner-Schall method for smoothing parameter
        optimization. Biometrics 73, 1071-1081.
    """
    return HareSpecification.call(**locals())


@dataclass(frozen=True, eq=False, kw_only=True)
class HareSpecification(
    Specification[HareResults | BaggedHareResults | SmoothHareResults | HareStateResults]
):
    model_name = "hare"
    accepts = Accepts(outcomes=("right", "interval", "states"))

    method: str
    preset: str | None
    penalty: float | None
    maxdim: int | None
    prophaz: bool
    additive: bool
    linear: Any
    include: Any
    exclude: Any
    keep: Any
    basis: Any
    min_events: int | None
    degree: int
    bag: int
    seed: int | None
    n_jobs: int | None
    progress: bool | None

    def fit(
        self, frame: ModelFrame
    ) -> HareResults | BaggedHareResults | SmoothHareResults | HareStateResults:
        methods = {"stepwise": fit_stepwise, "smooth": fit_smooth}
        method = methods[options.choice("method", self.method, methods)]
        if isinstance(frame.rows.outcome, StateOutcome):
            return HareStateResults.of(self, frame)
        return method(frame, self.keywords)

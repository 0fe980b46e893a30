"""`coxnet`: from a formula and a table to a path, and the choice of lambda along it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ....core import options
from ....core.arrays import FloatArray, IntArray
from ....core.errors import HazregError, suggestion
from ....core.progress import progress_bar
from ....core.timefix import tie_close_times
from ....data.outcomes import StateOutcome
from ....data.units import Draw
from ....formula import Accepts, Design, ModelFrame, Rows
from ....numerics.risksets.baseline import baseline_from_increments
from ....numerics.threads import Threads
from ....results import Specification, shared_fields
from .path import TIGHT, default_lambdas, follow, saturated_loglik, state_at
from .problem import Problem
from .quadratic import Penalty
from .results import CoxnetResults, CoxnetStateResults

MAX_LAMBDAS = 1000


def coxnet(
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
    alpha: float = 1.0,
    lambdas: Sequence[float] | float | None = None,
    penalty_factor: Mapping[str, float] | Sequence[float] | None = None,
    folds: int = 10,
    select: str = "min",
    nlambda: int = 100,
    lambda_min_ratio: float | None = None,
    standardize: bool = True,
    ties: str = "efron",
    seed: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> CoxnetResults | CoxnetStateResults:
    """Fit a Cox model under the lasso or the elastic net, and choose lambda by cross-validation.

    A factor, or any other term of several columns, is in the model or out of it as a whole.

    Args:
        formula: Such as ``"Surv(time, event) ~ ."``. It may have entry times, ``strata()`` and
            ``offset()``, and more columns than the table has rows.
        data: The table that holds the formula's variables.
        weights: Case weights: the name of a column, or a value for each row.
        weight_type: "frequency" or "sampling". It is needed for whole numbers above 1.
        id: The subject of each row, or False if every row is a different subject.
        cluster: The independent group of each row. The folds keep each group whole.
        istate: With a factor status, the state that each row starts in.
        subset: The rows to use.
        missing: "drop" leaves out incomplete rows, and "raise" refuses them.
        functions: Your own functions for the formula, by name.
        alpha: The lasso's share of the penalty, from 0 for a ridge to 1 for the lasso.
        lambdas: The strengths of the penalty, on glmnet's scale. By default a decreasing path, from
            the smallest lambda at which every penalised coefficient is 0.
        penalty_factor: How much each term is penalised: a dict by term, or a number for each. 0
            leaves a term unpenalised. As in glmnet they are rescaled to a mean of 1.
        folds: The number of folds that choose lambda. 0 skips that, and uses the smallest lambda.
        select: "min" chooses the lowest cross-validated deviance, and "1se" the largest lambda
            within one standard error of it.
        nlambda: The length of the default path. It ends early once the fit stops improving.
        lambda_min_ratio: The ratio of the path's last lambda to its first: 0.0001, or 0.01 with
            more columns than subjects.
        standardize: Whether the penalty applies to columns of unit variance.
        ties: "efron" or "breslow".
        seed: Fixes the folds. By default a fresh one is drawn, which the summary shows.
        n_jobs: How many folds are fitted at once. It does not change the result.
        progress: Whether to show a progress bar. By default only a long fit does.

    Returns:
        The fit, or for a factor status a fit to each transition.

    Examples:
        >>> from hazreg import coxnet, datasets
        >>> formula = "Surv(time, status) ~ karno + celltype + age + prior + diagtime"
        >>> coxnet(formula, datasets.load("veteran"), lambdas=0.1).selected
        ['karno', 'celltype']

    References:
        Simon, Friedman, Hastie and Tibshirani (2011), Regularization paths for Cox's proportional
        hazards model via coordinate descent.
        Yuan and Lin (2006), Model selection and estimation in regression with grouped variables.
    """
    return CoxnetSpecification.call(**locals())


@dataclass(frozen=True, eq=False, kw_only=True)
class CoxnetSpecification(Specification[CoxnetResults | CoxnetStateResults]):
    model_name = "coxnet"
    accepts = Accepts(specials=("strata", "offset"), outcomes=("right", "states"))

    alpha: float
    lambdas: Any
    penalty_factor: Any
    folds: int
    select: str
    nlambda: int
    lambda_min_ratio: float | None
    standardize: bool
    ties: str
    seed: int | None
    n_jobs: int | None
    progress: bool | None

    def __post_init__(self) -> None:
        checked: dict[str, Any] = {
            "alpha": options.number("alpha", self.alpha, 0, 1),
            "folds": options.whole_number("folds", self.folds, 0, 10_000),
            "select": options.choice("select", self.select, ("min", "1se")),
            "nlambda": options.whole_number("nlambda", self.nlambda, 1, MAX_LAMBDAS),
            "standardize": options.flag("standardize", self.standardize),
            "ties": options.choice("ties", self.ties, ("efron", "breslow")),
            "seed": options.seed(self.seed),
        }
        if checked["folds"] == 1:
            raise HazregError("folds must be at least 2, or 0 for no cross-validation.")
        if self.lambda_min_ratio is not None:
            options.fraction("lambda_min_ratio", self.lambda_min_ratio)
        if self.lambdas is not None:
            given = {options.number("lambdas", each, 0) for each in np.ravel(self.lambdas)}
            if not 0 < len(given) <= MAX_LAMBDAS:
                raise HazregError(f"There must be from 1 to {MAX_LAMBDAS:,} lambdas.")
            checked["lambdas"] = sorted(given, reverse=True)
        vars(self).update(checked)

    def fit(self, frame: ModelFrame) -> CoxnetResults | CoxnetStateResults:
        if isinstance(frame.rows.outcome, StateOutcome):
            return CoxnetStateResults.of(self, frame)
        design, rows = frame.design, replace(frame.rows, outcome=tie_close_times(frame.rows.y))
        rows.units.require_subjects("The scale of the penalty")
        factors = _factors_by_term(design, self.penalty_factor)
        penalty = _penalty(design, factors, self.alpha)
        problem = Problem.of(rows, self.ties, penalty.starts, self.standardize)
        solver, saturated = problem.solver(penalty), saturated_loglik(problem.likelihood)
        if self.lambdas is None:
            ratio = self.lambda_min_ratio or (1e-2 if len(design.columns) > problem.size else 1e-4)
            lambdas = default_lambdas(solver, self.nlambda, ratio, self.alpha)
            solutions = list(follow(solver, lambdas, saturated))
            lambdas = lambdas[: len(solutions)]
        else:
            lambdas = np.array(self.lambdas)
            solutions = [solver.solve(strength, TIGHT) for strength in self.lambdas]

        chosen, deviance, error = len(lambdas) - 1, None, None
        with (
            Threads(self.n_jobs) as threads,
            progress_bar(self.progress, "Cross-validating", self.folds, "fold") as advance,
        ):
            if self.folds and len(lambdas) > 1:
                deviance, error = self._validate(rows, problem, penalty, lambdas, threads, advance)
                best = int(deviance.argmin())
                limit = deviance[best] + error[best] * (self.select == "1se")
                chosen = int(np.argmax(deviance <= limit))
        # A lasso's first solution is exact, and solving again could let a term in by rounding.
        if deviance is not None and self.lambdas is None and (chosen or not self.alpha):
            solver.restart(solutions[chosen].coefficients)
            solutions[chosen] = solver.solve(float(lambdas[chosen]), TIGHT)

        path = problem.in_users_units(np.array([each.coefficients for each in solutions]))
        likelihood = problem.likelihood
        state = state_at(likelihood, likelihood.x @ solutions[chosen].coefficients)
        reference = state.shifts + likelihood.centres @ path[chosen]
        gains = np.array([each.loglik for each in solutions]) - solver.null_loglik
        return CoxnetResults(
            **shared_fields(design, rows, self.keywords | {"penalty_factor": factors}),
            lambdas=lambdas,
            path_coefficients=path,
            chosen=chosen,
            explained=np.maximum(gains, 0.0) / max(saturated - solver.null_loglik, 1e-300),
            cv_deviance=deviance,
            cv_error=error,
            baseline=baseline_from_increments(likelihood.sets, state.increments, reference),
        )

    def _validate(
        self,
        rows: Rows,
        whole: Problem,
        penalty: Penalty,
        lambdas: FloatArray,
        threads: Threads,
        advance: Callable[[int], None],
    ) -> tuple[FloatArray, FloatArray]:
        """The held-out deviance per event, and its error (Verweij and van Houwelingen, 1993).

        A fold's share of the log-likelihood is what it adds to that of the other folds.
        """
        canonical = _canonical_order(rows)
        units = rows.units.take(canonical)
        folds = units.folds(rows.y.event[canonical], self.folds, np.random.default_rng(self.seed))
        if folds.n_with_event < self.folds:
            raise HazregError(
                f"Each of the {self.folds} folds needs an event, and {folds.n_with_event} "
                f"{rows.units.group_name} have one. Use fewer folds, or give lambdas and folds=0."
            )
        order, weights = whole.likelihood.sets.order.rows, rows.units.scaled_weights
        scale = weights.sum() / rows.weights_or_ones.sum()

        def held_out(fold: int) -> tuple[FloatArray, float]:
            draw = folds.training(fold)
            draw = draw._replace(rows=canonical[draw.rows])
            problem = Problem.of(_drawn(rows, draw), self.ties, penalty.starts, self.standardize)
            found = list(
                follow(problem.solver(penalty), lambdas, saturated_loglik(problem.likelihood))
            )
            path = problem.in_users_units(np.array([each.coefficients for each in found]))
            used = path.any(axis=0)
            linear = path[:, used] @ rows.x[:, used].T
            # Sampling weights have been rescaled in the fold, which would shift its likelihood.
            own = draw.units.weights_or_ones * scale
            ratio, events = (
                own.sum() / draw.units.scaled_weights.sum(),
                own @ rows.y.event[draw.rows],
            )
            inside = ratio * np.array([each.loglik for each in found]) - events * np.log(ratio)
            total = np.array([state_at(whole.likelihood, each[order]).loglik for each in linear])
            added = np.pad(total - inside, (0, len(lambdas) - len(found)), "edge")
            return added, float(weights @ rows.y.event - events)

        logliks, events = [], []
        for added, count in threads.map(held_out, range(self.folds)):
            logliks.append(added)
            events.append(count)
            advance(1)
        deviances = -2 * np.array(logliks) / np.array(events)[:, None]
        mean = np.average(deviances, axis=0, weights=events)
        with np.errstate(invalid="ignore"):
            spread = np.average((deviances - mean) ** 2, axis=0, weights=events)
        return mean, np.sqrt(spread / (self.folds - 1))


def _canonical_order(rows: Rows) -> IntArray:
    """An order that depends on the rows' values alone, so that the folds do too."""
    y = rows.y
    keys = [rows.weights_or_ones, *rows.x.T[:10], y.time if y.entry is None else y.entry]
    return np.lexsort([*keys, y.event, y.time])


def _drawn(rows: Rows, draw: Draw) -> Rows:
    """A training fold, whose rows are in their original order."""
    position = np.argsort(draw.rows)
    chosen = np.zeros(len(rows), dtype=bool)
    chosen[draw.rows] = True
    return replace(rows.among(chosen), declared=draw.units.take(position))


def _factors_by_term(design: Design, given: Any) -> dict[str, float]:
    """Those that are not 1."""
    terms = design.terms
    if not design.columns:
        raise HazregError("coxnet needs covariates to choose from. For ~ 1, use survfit().")
    if given is not None and not isinstance(given, Mapping):
        values = np.ravel(given).tolist()
        if len(values) == len(design.columns) != len(terms):
            if any(len({values[j] for j in own}) > 1 for own in terms.values()):
                raise HazregError("The columns of a term share one penalty_factor.")
            values = [values[own[0]] if own else 1 for own in terms.values()]
        if len(values) != len(terms):
            raise HazregError(
                f"penalty_factor has {len(values)} numbers, and the formula {len(terms)} terms. "
                "Give one for each, or a dict such as {'age': 0}."
            )
        given = dict(zip(terms, values, strict=True))
    factors = {}
    for term, value in (given or {}).items():
        if term not in terms:
            raise HazregError(f"penalty_factor names {term!r}, no term. {suggestion(term, terms)}")
        factors[term] = options.number(f"The penalty_factor of {term}", value, 0)
    return {term: value for term, value in factors.items() if value != 1}


def _penalty(design: Design, factors: Mapping[str, float], alpha: float) -> Penalty:
    """A group's penalty grows as the root of its size, as does the score of a useless one."""
    sizes = np.array([len(own) for own in design.terms.values() if own])
    weights = np.array([factors.get(term, 1.0) for term, own in design.terms.items() if own])
    if weights.any():
        weights /= np.average(weights, weights=sizes)
    starts = np.r_[0, np.cumsum(sizes)]
    return Penalty(starts, alpha * weights * np.sqrt(sizes), (1 - alpha) * weights)

"""The linear predictor, and what survival's predict methods derive from it."""

from typing import Any, Protocol, cast, runtime_checkable

import numpy as np
import pandas as pd

from ..core import options
from ..core.arrays import FloatArray
from ..core.errors import HazregError
from ..formula import Rows
from ..results import RegressionResults, Results, TransitionResults, per_row
from ..results.quantities import risk_of_cause
from ..results.states import cause_of, is_linear_score


@runtime_checkable
class HasBaseline(Protocol):
    """A model that leaves its baseline hazard unspecified."""

    baseline: Any


@runtime_checkable
class HasCentredScore(Protocol):
    """A model whose risk score is 0 at the covariates `means`."""

    means: FloatArray
    covariance: FloatArray


@runtime_checkable
class HasLocation(Protocol):
    """A regression of time or log time, whose linear predictor is the location."""

    def linear_predictor(self, newdata: Any) -> pd.DataFrame: ...


@runtime_checkable
class HasLocationParameter(Protocol):
    """A model whose "lp" is flexsurv's: the parameter that covariates act on, not logged."""

    def location(self, newdata: Any) -> pd.DataFrame: ...


def predict(
    fit: Any, newdata: Any, quantity: str, cause: Any, reference: str | None, errors: bool
) -> dict[str, Any]:
    """`fit`, and `se.fit` if `errors`, for "lp", "risk", "terms", "response" or "expected"."""
    if quantity == "expected":
        return {"fit": _expected(fit, newdata, cause, errors or reference is not None)}
    if isinstance(fit, TransitionResults):
        if cause is None:
            return _of_each_transition(fit, newdata, quantity, reference, errors)
        fit, cause = fit[cause], None
    if quantity in ("lp", "response") and isinstance(fit, HasLocation) and reference is None:
        cause_of([cast(Any, fit)], cause)
        estimate, se = (column for _, column in fit.linear_predictor(newdata).items())
        if quantity == "response" and cast(Any, fit).family.log_time:
            estimate, se = np.exp(estimate), np.exp(estimate) * se
    elif quantity == "lp" and isinstance(fit, HasLocationParameter) and reference is None:
        cause_of([cast(Any, fit)], cause)
        estimate, se = (column for _, column in fit.location(newdata).items())
    elif quantity != "response" and _has_log_hazard_ratio(fit):
        estimate, se = _log_hazard_ratio(fit, newdata, quantity, cause, reference, errors)
    else:
        asked = f'"{quantity}"' + " with a reference" * (reference is not None)
        raise HazregError(
            f"This {fit.model_name} model gives no linear predictor for type = {asked}. "
            'type = "score" ranks subjects by their risk.'
        )
    return {"fit": estimate, "se.fit": se} if errors else {"fit": estimate}


def design_matrix(fit: Any, newdata: Any) -> pd.DataFrame:
    rows = fit.training if newdata is None and not isinstance(fit, Results) else fit.rows(newdata)
    return pd.DataFrame(rows.x, rows.kept_index, list(fit.design.columns))


def _expected(fit: Any, newdata: Any, cause: Any, has_options: bool) -> pd.Series:
    """The cumulative hazard over each row's own follow-up."""
    if fit.model_name != "coxph" or isinstance(fit, TransitionResults) or fit.imputed_fits[1:]:
        raise HazregError(
            'type = "expected" is for a single Cox model, such as one transition, fit[1]. For '
            'others, use type = "cumhaz" at chosen times.'
        )
    if has_options:
        raise HazregError('type = "expected" takes neither se.fit nor reference.')
    cause_of([fit], cause)
    if newdata is None:  # As in survival, tied events get their shares of Efron's hazard.
        rows = fit.rows()
        return per_row(rows, 1.0 * rows.y.event, "fit") - fit.residuals("martingale")
    if fit.design.frailty_term:
        raise HazregError('With a frailty, type = "expected" is only for the training rows.')
    rows = fit.rows(newdata, outcome=True)
    curves, y = fit.distributions(rows), rows.y
    before = 0.0 if y.entry is None else curves.cumhaz(y.entry[:, None])
    return per_row(rows, (curves.cumhaz(y.time[:, None]) - before)[:, 0], "fit")


def _of_each_transition(
    fit: TransitionResults, newdata: Any, quantity: str, reference: str | None, errors: bool
) -> dict[str, Any]:
    """A column for each transition."""
    if quantity == "terms":
        raise HazregError('type = "terms" is for one transition. Say which, with cause.')
    if newdata is None:  # A transition's own training rows are only those at risk of it.
        newdata = fit.model_frame().table
    found = [predict(each, newdata, quantity, None, reference, errors) for each in fit.fits]
    return {
        part: pd.concat([each[part] for each in found], axis=1, keys=fit.space.labels)
        for part in found[0]
    }


def _has_log_hazard_ratio(fit: Any) -> bool:
    if not isinstance(fit, RegressionResults) or not fit.has_additive_score:
        return False
    return is_linear_score(fit) or (fit.is_proportional and isinstance(fit, HasBaseline))


def _log_hazard_ratio(
    fit: Any, newdata: Any, quantity: str, cause: Any, reference: str | None, errors: bool
) -> tuple[Any, Any]:
    is_plain = quantity != "terms" and reference is None and not errors
    if is_plain and not (fit.design.strata_levels and isinstance(fit, HasCentredScore)):
        score = risk_of_cause(fit, newdata, cause)
        return np.exp(score) if quantity == "risk" else score, None
    if not isinstance(fit, HasCentredScore):
        raise HazregError('Only a single Cox model has reference, se.fit and type = "terms".')
    if cast(Any, fit).design.frailty_term and (errors or quantity == "terms"):
        raise HazregError('A model with a frailty has neither se.fit nor type = "terms".')
    return _centred(fit, newdata, quantity, cause, reference)


def _centred(
    fit: Any, newdata: Any, quantity: str, cause: Any, reference: str | None
) -> tuple[Any, Any]:
    """The estimate and its standard error, relative to the covariates that `reference` names."""
    cause_of([fit], cause)
    rows = fit.rows(newdata)
    centre = _centre(fit, rows, reference or ("sample" if quantity == "terms" else "strata"))
    x, slopes = rows.x - centre, np.nan_to_num(fit.coefficients)
    covariance = np.nan_to_num(fit.covariance)

    def se_of(own: Any) -> FloatArray:
        return np.sqrt(np.sum(x[:, own] @ covariance[own][:, own] * x[:, own], axis=1))

    if quantity == "terms":
        terms = {term: list(own) for term, own in fit.design.terms.items()}
        parts = [[x[:, own] @ slopes[own], se_of(own)] for own in terms.values()]
        estimates, errors = np.reshape(parts, (len(terms), 2, len(x))).transpose(1, 2, 0)
        return per_row(rows, estimates, list(terms)), per_row(rows, errors, list(terms))
    score, se = fit.risk_scores(rows) + (fit.means - centre) @ slopes, se_of(slice(None))
    if quantity == "risk":  # By the delta method.
        score, se = np.exp(score), np.exp(score) * se
    return per_row(rows, score, "fit"), per_row(rows, se, "se.fit")


def _centre(fit: Any, rows: Rows, reference: str) -> FloatArray:
    if options.choice("reference", reference, ("strata", "sample", "zero")) == "zero":
        return np.zeros_like(fit.means)
    if reference == "sample" or rows.strata is None:
        return fit.means
    if fit.training is None or rows.new_strata:
        raise HazregError(
            "As in survival, the linear predictor is centred within strata, but the means of a "
            'new stratum are unknown, and a saved model holds none. Pass reference = "sample".'
        )
    training = fit.training
    strata, weights = training.strata, training.weights_or_ones
    sums = np.zeros((len(fit.design.strata_levels), len(fit.means)))
    np.add.at(sums, strata, training.x * weights[:, None])
    with np.errstate(invalid="ignore"):  # A transition may have nobody at risk in some stratum.
        return (sums / np.bincount(strata, weights, len(sums))[:, None])[rows.strata]

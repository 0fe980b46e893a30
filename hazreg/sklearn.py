"""Any model as a scikit-learn estimator. This is the only module that imports scikit-learn.

It is left out of hazreg's own exports, since listing those would then need scikit-learn.
"""

import inspect
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .core.arrays import FloatArray
from .core.catalogue import model_function, result_classes
from .core.errors import HazregError, import_extra, listing, suggestion
from .curves import StateCurves, SurvivalCurves
from .formula.arguments import ROW_KEYWORDS
from .formula.observed import needs_restating
from .formula.parser import parse_expression
from .formula.syntax import quote_name
from .formula.table import Table
from .formula.terms import write_out_dot
from .metrics import Pairs
from .results import Results, per_row
from .results.states import cause_of
from .validation import evaluate
from .validation.predictions import observed_rows, risk_for, within_strata

if not TYPE_CHECKING:
    import_extra("sklearn", "sklearn", "hazreg.sklearn")

from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.validation import check_is_fitted

__all__ = ["BrierScorer", "Estimator"]


class Estimator(BaseEstimator):
    """A hazreg model for `clone`, `cross_val_score`, `GridSearchCV` and `Pipeline`.

    Args:
        model: The model's name, such as ``"coxph"``.
        formula: With its outcome, whose columns are in `X` or in `y`. Or without one, as in
            ``"~ age + sex"``, if `y` has one boolean field for the event and one for the time.
        **keywords: The model's own. Each is a parameter that a search may set, given here or not.
            Under competing risks every model also takes `cause`, the event to predict and score.

    Attributes:
        results_: The fitted hazreg model.
        n_features_in_: The number of columns of `X` in `fit`.
        feature_names_in_: Their names, unless `X` was an array.

    Examples:
        >>> from hazreg import datasets
        >>> gbsg = datasets.load("gbsg")
        >>> cox = Estimator("coxph", "Surv(time, event) ~ nodes + pgr").fit(gbsg)
        >>> round(cox.score(gbsg), 2)
        0.68
        >>> cox.predict(gbsg.head(2)).round(2).tolist()
        [0.12, 0.91]
        >>> curves, scores = cox.predict_curves(gbsg), cox.evaluate(gbsg, times=1825)
    """

    results_: Results
    n_features_in_: int

    def __init__(self, model: str, formula: str = "~ .", **keywords: Any) -> None:
        self.model, self.formula, self._keywords = model, formula, keywords

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The model, the formula and the keywords that were given. `deep` changes nothing."""
        return {"model": self.model, "formula": self.formula, **self._keywords}

    def set_params(self, **params: Any) -> Self:
        """Change the model, the formula or any keyword of the model. `fit` checks them."""
        model, formula = params.pop("model", self.model), params.pop("formula", self.formula)
        self.model, self.formula, self._keywords = model, formula, self._keywords | params
        return self

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model.

        Args:
            X: A data frame, or an array, whose columns are then called x0, x1 and so on.
            y: The outcome, unless it is in `X`: a data frame or a structured array. It may also
                hold the columns that `weights`, `id` and `cluster` name.
            sample_weight: In place of the keyword `weights`. Whole numbers need `weight_type`.

        Returns:
            This estimator, now fitted.
        """
        _check_model(self.model, self._keywords)
        keywords = dict(self._keywords)
        if "cause" not in inspect.signature(model_function(self.model)).parameters:
            keywords.pop("cause", None)
        if sample_weight is not None:
            if keywords.get("weights") is not None:
                raise HazregError("Give sample_weight or the keyword weights, not both.")
            keywords["weights"] = np.asarray(sample_weight)
        formula, outcome, aside = self.formula, _outcome_columns(y), self._unit_columns
        if isinstance(formula, str) and formula.lstrip().startswith("~"):
            formula = f"{_response({n: c for n, c in outcome.items() if n not in aside})} {formula}"
        features = _as_table(X)
        data = _joined(features, outcome)
        if isinstance(formula, str):
            formula = write_out_dot(formula, (n for n in Table(data).names if n not in aside))
        results = model_function(self.model)(formula, data, **keywords)
        _check_outcome_is_read(results, outcome.keys() - aside)
        cause_of([results], self._cause)
        names = list(Table(features).names)
        self.results_, self.n_features_in_ = results, len(names)
        self.__dict__.pop("feature_names_in_", None)
        if not _is_array(X):
            self.feature_names_in_ = np.array(names, dtype=object)
        return self

    def predict(self, X: Any) -> FloatArray:
        """A risk score for each row of `X`, higher meaning an earlier event.

        For Kaplan-Meier curves it is minus the restricted mean. An incomplete row gives NaN.

        Args:
            X: A table of covariates, as for `fit`.

        Returns:
            An array with a score for each row.
        """
        data, fit = self._data(X), self.results_
        rows = fit.rows(data)
        return per_row(rows, risk_for(fit, rows, self._cause)[0], "risk").to_numpy(copy=True)

    def predict_curves(self, X: Any) -> SurvivalCurves | StateCurves:
        """The survival distribution of each row of `X`, or its probability of each state.

        Args:
            X: A table of covariates, as for `fit`.

        Returns:
            `SurvivalCurves`, or `StateCurves` if the status is a factor.
        """
        data = self._data(X)
        return self.results_.predict(data)

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Harrell's concordance on the complete rows of `X` and `y`, within any strata.

        `sample_weight` weights the rows. By default they have the fit's own weights, if `X` or `y`
        has that column. For interval-censored times the score is the mean log-likelihood.

        Args:
            X: A table of covariates, as for `fit`.
            y: The outcome, unless it is in `X`.
            sample_weight: A weight for each row.

        Returns:
            A number, which is higher for a better model.
        """
        data, fit = self._data(X, y), self.results_
        about_units = self._scoring(sample_weight)
        rows, scored = observed_rows(fit, data, about_units, self._cause)
        if scored.limitation:
            line = self.evaluate(X, y, **about_units).loc["log_likelihood"]
            if np.isnan(line["estimate"]):
                raise HazregError(f"There is no log-likelihood to score by: {line['note']}.")
            return float(line["estimate"])
        return Pairs(within_strata(fit, rows, scored)).estimate(risk_for(fit, rows, self._cause)[0])

    def evaluate(self, X: Any, y: Any = None, **keywords: Any) -> pd.DataFrame:
        """Every score on `X` and `y`. The `keywords` are those of `hazreg.evaluate`.

        Args:
            X: A table of covariates, as for `fit`.
            y: The outcome, unless it is in `X`.
            **keywords: Such as `times`.

        Returns:
            A row for each score, with its confidence interval.
        """
        data = self._data(X, y)
        return evaluate(
            self.results_, data, **{"cause": self._cause, **self._unweighted, **keywords}
        )

    @property
    def _unweighted(self) -> dict[str, Any]:
        """In scikit-learn, the `sample_weight` of `fit` says nothing about the rows scored."""
        return {"weights": False} if needs_restating(self.results_, "weights") else {}

    def _scoring(self, sample_weight: ArrayLike | None) -> dict[str, Any]:
        """A score has no standard error, so clusters and the type of weights do not matter."""
        if needs_restating(self.results_, "id"):
            raise HazregError(
                "The estimator's id is an array, which says nothing about the rows that are "
                "scored. Give id as the name of a column of X or y."
            )
        about_units = self._unweighted
        if needs_restating(self.results_, "cluster"):
            about_units["cluster"] = False
        if sample_weight is not None:
            about_units |= {"weights": np.asarray(sample_weight), "weight_type": "sampling"}
        return about_units

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    @property
    def _cause(self) -> Any:
        return self._keywords.get("cause")

    @property
    def _unit_columns(self) -> set[str]:
        """They have to be in `X` or `y` to be split into folds, but are no covariates."""
        named = (self._keywords.get(keyword) for keyword in ROW_KEYWORDS)
        return {name for name in named if isinstance(name, str)}

    def _data(self, X: Any, y: Any = None) -> Any:
        """Named columns are found by name, so only an array must have as many as in `fit`."""
        check_is_fitted(self)
        features, outcome = _as_table(X), _outcome_columns(y)
        if _is_array(X):
            if features.shape[1] != self.n_features_in_:
                raise HazregError(
                    f"X has {features.shape[1]} features, but Estimator is expecting "
                    f"{self.n_features_in_} features as input."
                )
            features.columns = getattr(self, "feature_names_in_", features.columns)
        _check_outcome_is_read(self.results_, outcome.keys() - self._unit_columns)
        return _joined(features, outcome)


@dataclass(frozen=True)
class BrierScorer:
    """For ``scoring=``: minus the Brier score, since scikit-learn takes higher to be better.

    Args:
        time: When to score. It must be within the follow-up of every fold.
        integrated: Average the score from the start to `time`, instead of taking it at `time`.

    Examples:
        >>> from hazreg import datasets
        >>> gbsg = datasets.load("gbsg")
        >>> cox = Estimator("coxph", "Surv(time, event) ~ nodes + pgr").fit(gbsg)
        >>> round(BrierScorer(1825)(cox, gbsg), 2)
        -0.22
    """

    time: float
    integrated: bool = False

    def __call__(self, estimator: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        while not isinstance(estimator, Estimator):
            if hasattr(estimator, "best_estimator_"):
                estimator = estimator.best_estimator_
            elif hasattr(estimator, "steps"):
                X = estimator[:-1].transform(X) if len(estimator) > 1 else X
                estimator = estimator[-1]
            else:
                raise HazregError(f"BrierScorer cannot score a {type(estimator).__name__}.")
        check_is_fitted(estimator)
        scores = estimator.evaluate(X, y, times=[self.time], **estimator._scoring(sample_weight))
        line = scores.loc["integrated_brier" if self.integrated else "brier"]
        if np.isnan(line["estimate"]):
            raise HazregError(f"There is no Brier score at time {self.time:g}: {line['note']}.")
        return -float(line["estimate"])

    def get_metadata_routing(self) -> Any:
        """Weights that are passed to a search weight this score too."""
        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        """What scikit-learn asks of the scorers in a dict, without metadata routing."""
        return True


def _check_model(model: Any, keywords: dict[str, Any]) -> None:
    if not isinstance(model, str):
        raise HazregError(f"model must be a model's name, such as 'coxph', not {model!r}.")
    known = list(inspect.signature(model_function(model)).parameters)[2:]
    if not all(issubclass(each, Results) for each in result_classes(model)):
        raise HazregError(f"{model} makes no predictions, so it cannot be an estimator.")
    for name in keywords:
        if name not in (*known, "cause"):
            raise HazregError(f"{model} has no keyword {name!r}. {suggestion(name, known)}")


def _is_array(X: Any) -> bool:
    return isinstance(X, np.ndarray) or hasattr(X, "toarray")


def _as_table(X: Any) -> Any:
    if not _is_array(X):
        return X
    array = X.toarray() if hasattr(X, "toarray") else X
    if np.ndim(array) != 2:
        raise HazregError(
            f"X must have rows and columns, but its shape is {np.shape(array)}. Reshape your data."
        )
    return pd.DataFrame(array).add_prefix("x")


def _outcome_columns(y: Any) -> dict[str, Any]:
    if y is None:
        return {}
    if isinstance(y, np.ndarray) and y.dtype.names:
        return {name: y[name] for name in y.dtype.names}
    if not hasattr(y, "columns"):
        raise HazregError(
            "y must say which column is the time and which the event: pass a data frame or a "
            f"structured array, not a plain {type(y).__name__}."
        )
    return _columns(Table(y))


def _columns(table: Table) -> dict[str, Any]:
    return {name: table.column(name).array for name in table.names}


def _response(outcome: dict[str, Any]) -> str:
    events = [name for name, column in outcome.items() if column.dtype.kind == "b"]
    if len(outcome) != 2 or len(events) != 1:
        raise HazregError(
            "A formula without an outcome needs a y with two fields: the event as booleans, and "
            "the time. Otherwise name the outcome, as in 'Surv(time, event) ~ age'."
        )
    (time,) = outcome.keys() - events
    return f"Surv({quote_name(time)}, {quote_name(events[0])})"


def _check_outcome_is_read(fit: Results, outcome: set[str]) -> None:
    """Otherwise `y` would be ignored, or part of it would be a covariate."""
    if not outcome:
        return
    read = set(parse_expression(fit.design.response).names())
    if leaked := sorted(outcome.intersection(fit.design.inputs)):
        raise HazregError(f"y has {listing(leaked)}, which the formula uses as a covariate.")
    if not outcome & read:
        raise HazregError(
            f"y has {listing(sorted(outcome))}, but the formula's outcome is "
            f"{fit.design.response}. Name the fields of y in the formula, or leave y out."
        )


def _joined(X: Any, outcome: dict[str, Any]) -> Any:
    """`X` with the columns of the outcome, matched by position as scikit-learn does."""
    if not outcome:
        return X
    table = Table(X)
    if (rows := len(next(iter(outcome.values())))) != len(table):
        raise HazregError(f"X has {len(table)} rows, but y has {rows}.")
    return pd.DataFrame(_columns(table) | outcome, index=table.index)

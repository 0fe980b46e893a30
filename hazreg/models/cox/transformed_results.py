"""A fitted Cox model with tt() terms, whose hazard ratios and curves follow them through time."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError
from ...core.shapes import check_shapes
from ...curves.step import StepDistributions
from ...formula import Rows
from ...formula.transforms import Transform, on_grid
from ...numerics.risksets import RiskSets
from ...numerics.weighting import weighted_quantiles
from ...results import PATIENT_ROWS
from .bands import CoxDistributions
from .likelihood import PartialLikelihood, State
from .results import Concordance, CoxResults
from .transformed import TransformedLikelihood, Transforms, transforms_of


@dataclass(frozen=True, eq=False)
class Steps:
    """The baseline's steps one by one, since differences of their sums could lose every digit."""

    log_rises: FloatArray
    relative_variances: FloatArray
    means: FloatArray | None = field(default=None, metadata=PATIENT_ROWS)
    """The covariates' means in the risk set, less the fit's own `means`."""

    @classmethod
    @np.errstate(divide="ignore", invalid="ignore")  # A diverging fit's steps can underflow.
    def of(cls, sets: RiskSets, state: State, moved: FloatArray) -> Self:
        """`moved` turns each stratum's centred covariates into those less the fit's `means`."""
        rises, zeros = sets.sum_terms(state.increments), sets.stratum_times[:-1]
        shares = np.nan_to_num(state.increments / sets.for_terms(rises))
        means = sets.sum_terms(state.means * shares[:, None])
        means += moved.repeat(np.diff(sets.stratum_times), axis=0)
        # Some of Efron's terms have no weight, and so no share.
        variances = shares**2 / np.where(sets.term_weights > 0, sets.term_weights, 1.0)
        return cls(
            np.insert(np.log(rises), zeros, -np.inf),
            np.insert(sets.sum_terms(variances), zeros, 0.0),
            np.insert(means, zeros, 0.0, axis=0),
        )


def transformed_fields(sets: RiskSets, state: State, moved: FloatArray) -> dict[str, Any]:
    """Those of the result that a plain fit does not have."""
    middle = weighted_quantiles(sets.event_times, sets.sum_terms(sets.term_weights), [0.5])
    return {"steps": Steps.of(sets, state, moved), "median_event_time": float(middle[0])}


@dataclass(frozen=True, eq=False)
class TransformedDistributions(StepDistributions):
    fixed: CoxDistributions
    """The curves without the tt() terms."""
    steps: Steps
    transforms: dict[int, Transform]
    coefficients: FloatArray

    def __len__(self) -> int:
        return len(self.fixed)

    def take(self, subjects: slice | IntArray) -> Self:
        return replace(self, fixed=self.fixed.take(subjects))

    @cached_property
    def jump_times(self) -> FloatArray:
        return self.fixed.jump_times

    @property
    def follow_up_end(self) -> FloatArray:
        return self.fixed.follow_up_end

    def cumhaz_steps(self) -> FloatArray:
        return np.cumsum(self._rises(self._own_steps()), axis=1)

    def log_hazard_ratio(self, reference: Self, times: FloatArray) -> FloatArray:
        ratio = self.fixed.log_hazard_ratio(reference.fixed, times)
        with np.errstate(invalid="ignore"):
            for j in self.transforms:
                change = self._column(j, times[0]) - reference._column(j, times[0])
                differs = self.fixed.x[:, [j]] != reference.fixed.x[:, [j]]
                ratio += self.coefficients[j] * np.where(differs, change, 0.0)
        return np.where(np.isfinite(ratio), ratio, np.nan)

    @property
    def has_errors(self) -> bool:
        return self.steps.means is not None and self.fixed.influence is None

    def log_survival_se(self, times: FloatArray) -> FloatArray:
        fixed, steps = self.fixed, self._own_steps()
        if self.steps.means is None or fixed.influence is not None:
            raise HazregError(
                "With tt(), the formula for bands needs the training rows, and takes them to be "
                "independent. Use hazreg.confidence_bands(fit, newdata, times), which resamples."
            )
        rises = self._rises(steps)

        def total(values: FloatArray) -> FloatArray:
            return self.look_up(np.cumsum(np.where(rises > 0, rises * values, 0.0), 1), times, 0.0)

        slopes = np.empty((len(fixed.means), len(self), times.shape[1]))
        for j, mean in enumerate(fixed.means):
            own = self._column(j, self.jump_times) if j in self.transforms else fixed.x[:, [j]]
            slopes[j] = total(own - mean - self.steps.means[steps, j])
        variance = np.sum(slopes * np.tensordot(fixed.covariance, slopes, 1), axis=0)
        return np.sqrt(variance + total(rises * self.steps.relative_variances[steps]))

    def _own_steps(self) -> IntArray:
        """Each subject's step at each jump time, or 0 if that time is of another stratum."""
        steps = self.fixed.step_at(self.jump_times[None, :])
        return np.where(self.fixed.baseline.times[steps] == self.jump_times, steps, 0)

    def _column(self, j: int, times: FloatArray) -> FloatArray:
        return on_grid(self.transforms[j], self.fixed.x[:, j], times).T

    def _rises(self, steps: IntArray) -> FloatArray:
        log = self.steps.log_rises[steps] + self.fixed.log_risk[:, None]
        with np.errstate(over="ignore", invalid="ignore"):
            for j in self.transforms:
                log += self.coefficients[j] * self._column(j, self.jump_times)
            return np.where(steps > 0, np.exp(log), 0.0)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TransformedCoxResults(CoxResults):
    """What `coxph` returns for a formula with tt(). The baseline is for transforms of 0.

    Examples:
        >>> import hazreg
        >>> veteran = hazreg.datasets.load("veteran")
        >>> formula = "Surv(time, status) ~ karno + tt(karno)"
        >>> hazreg.coxph(formula, veteran, tt="x * log(t)").params.round(3).to_dict()
        {'karno': -0.084, 'tt(karno)': 0.013}
    """

    steps: Steps
    median_event_time: float

    def __post_init__(self) -> None:
        super().__post_init__()
        shapes = {"log_rises": "k", "relative_variances": "k"}
        check_shapes(self.steps, shapes, k=len(self.baseline.times))

    @property
    def is_proportional(self) -> bool:
        return False

    @property
    def is_linear(self) -> bool:
        return False

    @cached_property
    def concordance(self) -> Concordance:
        """Refused: R's compares each pair at its own time, which one risk score cannot do."""
        raise HazregError(
            "With tt(), the order of subjects' risks changes with time. hazreg.evaluate(fit) gives "
            "the concordance of the risk at the median event time, and the AUC at several times."
        )

    def for_saving(self) -> Self:
        return self

    def risk_scores(self, rows: Rows) -> FloatArray:
        """The linear predictor at the median event time."""
        x = rows.x.copy(order="F")
        for j, transform in self._stated_transforms.items():
            x[:, j] = on_grid(transform, x[:, j], np.array([self.median_event_time]))[0]
        return super().risk_scores(replace(rows, x=x))

    def distributions(self, rows: Rows) -> TransformedDistributions:
        transforms, x = self._stated_transforms, rows.x.copy(order="F")
        x[:, list(transforms)] = 0.0
        fixed = self._proportional(rows, super().risk_scores(replace(rows, x=x)))
        return TransformedDistributions(fixed, self.steps, transforms, self._known)

    def zph(self, *_: Any, **__: Any) -> Any:
        """Refused, as in R: the test of each tt() term is one of proportional hazards."""
        raise HazregError(
            "A model with tt() does not assume proportional hazards. The test of the tt() term "
            "says whether it could. Call zph() on the model without that term."
        )

    @property
    def time_transforms(self) -> dict[str, Transform | None]:
        return {self.names[j]: transform for j, transform in self._transforms.items()}

    @property
    def _transforms(self) -> Transforms:
        return transforms_of(self.design, self.options["tt"])

    @property
    def _stated_transforms(self) -> dict[int, Transform]:
        stated = {j: each for j, each in self._transforms.items() if each is not None}
        if len(stated) < len(self._transforms):
            raise HazregError(
                "The default transform of tt() is a rank among those at risk, which a new subject "
                "does not have. For curves and hazard ratios, give one such as tt='x * log(t)'."
            )
        return stated

    def _likelihood(self) -> PartialLikelihood:
        return TransformedLikelihood.extending(super()._likelihood(), self.rows(), self._transforms)

    def _facts(self) -> dict[str, object]:
        return {}

    def _notes(self) -> list[str]:
        described = {
            self.names[j]: "the odds of the rank of x among those at risk"
            if each is None
            else each
            if isinstance(each, str)
            else "your function of x and t"
            for j, each in self._transforms.items()
        }
        notes = [f"{name} is {text}." for name, text in described.items()]
        return [*notes, "hazreg.hazard_ratio() gives the hazard ratio at any time."]

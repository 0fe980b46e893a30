"""A model's own keywords, frozen, with the one way to fit them to a model frame."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from ..core.catalogue import model_function
from ..core.keywords import refuse_unknown
from ..data.units import WeightType
from ..formula import Accepts, ModelFrame, prepare
from ..formula.model_frame import DATA_KEYWORDS

Fit = TypeVar("Fit", covariant=True)
_BY_MODEL: dict[str, type["Specification[Any]"]] = {}


@dataclass(frozen=True, eq=False, kw_only=True)
class Specification(ABC, Generic[Fit]):
    """A subclass has a field for each keyword of its model's function that is not about the data.

    The defaults stand in that function's signature alone.
    """

    model_name: ClassVar[str]
    accepts: ClassVar[Accepts] = Accepts()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "model_name" in vars(cls):
            _BY_MODEL[cls.model_name] = cls

    @abstractmethod
    def fit(self, frame: ModelFrame) -> Fit:
        """Fit the model. Refits, resamples, folds and imputations all enter here."""

    @classmethod
    def call(cls, formula: str, data: Any, **keywords: Any) -> Fit:
        """The body of a model's function, which passes all its arguments."""
        about_data = {name: keywords.pop(name) for name in DATA_KEYWORDS if name in keywords}
        specification = cls(**keywords)
        return specification.fit(specification.prepare(formula, data, **about_data))

    def prepare(self, formula: str, data: Any, **about_data: Any) -> ModelFrame:
        implied = self.implied_weight_type
        return prepare(
            formula, data, **about_data, implied_weight_type=implied, **vars(self.accepted)
        )

    @property
    def accepted(self) -> Accepts:
        """What the model takes from a formula, if its own keywords bear on that."""
        return self.accepts

    @property
    def implied_weight_type(self) -> WeightType | None:
        """How to read whole-number weights, if one of the model's own keywords settles that."""
        return None

    @property
    def keywords(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.init}

    def for_resample(self, rng: np.random.Generator) -> Self:
        """With any seed drawn from `rng`, and with no progress bar of its own."""
        keywords, changes = self.keywords, dict[str, Any]()
        if keywords.get("seed") is not None:
            changes["seed"] = int(rng.integers(2**31 - 1))
        if "progress" in keywords:
            changes["progress"] = False
        return replace(self, **changes) if changes else self


def specification_of(model: str, keywords: Mapping[str, Any]) -> Specification[Any]:
    """The specification of `model`, with its function's defaults for what `keywords` lack."""
    signature = inspect.signature(model_function(model))
    refuse_unknown(model, keywords, signature.parameters)
    bound = signature.bind(None, None, **keywords)
    bound.apply_defaults()
    kind = _BY_MODEL[model]
    return kind(**{field.name: bound.arguments[field.name] for field in fields(kind) if field.init})

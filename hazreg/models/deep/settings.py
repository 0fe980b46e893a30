"""The keywords that all deep models take, checked."""

import math
import numbers
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...core import options
from ...core.errors import HazregError
from ...formula import Rows
from ...results.specification import Fit, Specification
from .network import ACTIVATIONS, Architecture, UserNetwork
from .scaling import SCALINGS
from .training_set import likelihood_weights

MAX_LAYERS, MAX_UNITS = 32, 4096
_AMPLE_EVENTS = 800
SHARED_DEFAULTS = {
    "activation": "relu",
    "dropout": 0.0,
    "scaling": "rank",
    "learning_rate": 0.003,
    "batch_size": 128,
    "epochs": 500,
    "patience": 25,
    "validation": 0.1,
    "averaging": 100,
    "members": 5,
}


@dataclass(frozen=True)
class Settings:
    hidden: tuple[int, ...]
    activation: str
    dropout: float
    network: UserNetwork | None
    scaling: str
    l2: float
    learning_rate: float
    batch_size: int
    epochs: int
    patience: int
    validation: float
    averaging: int
    members: int
    seed: int

    def architecture(self, inputs: int, outputs: int, constants: int) -> Architecture:
        layers = (self.hidden, self.activation, self.dropout, self.network)
        return Architecture(inputs, outputs, constants, *layers)


@dataclass(frozen=True, eq=False, kw_only=True)
class NetworkSpecification(Specification[Fit]):
    """The keywords as they were given. None stands for the model's default."""

    hidden: Sequence[int] | int | None
    activation: str | None
    dropout: float | None
    network: Any
    scaling: str | None
    l2: float | None
    learning_rate: float | None
    batch_size: int | None
    epochs: int | None
    patience: int | None
    validation: float | None
    averaging: int | None
    members: int | None
    seed: int | None
    n_jobs: int | None
    progress: bool | None

    def settings_for(self, rows: Rows, defaults: Mapping[str, Any], max_batch: int) -> Settings:
        settings = _check_settings(with_defaults(self.keywords, defaults), max_batch)
        if settings.validation:
            rows.units.require_groups("Holding rows out to stop training")
        if self.l2 is not None:
            return settings
        # The default would flatten real effects in a small study. It competes with the noise in
        # the gradient, which grows as the root of the number of events.
        event = rows.follow_up.event
        events = likelihood_weights(rows.units, event)[event].sum()
        return replace(settings, l2=settings.l2 * min(math.sqrt(events / _AMPLE_EVENTS), 1.0))

    def refit_options(self, checked: Mapping[str, Any]) -> dict[str, Any]:
        """Defaults are left out, so that a change of preset brings its own."""
        return {
            name: checked.get(name, value)
            for name, value in self.keywords.items()
            if value is not None or name == "seed"
        }


def with_defaults(given: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """None stands for the default. Keywords that the others would leave unused are refused."""
    chosen = {name: value for name, value in given.items() if value is not None}
    values = {**SHARED_DEFAULTS, **defaults, **chosen}
    if "network" in chosen:
        for name in {"hidden", "activation", "dropout"} & chosen.keys():
            raise HazregError(f"network replaces the hidden layers, so leave out {name}.")
        values["hidden"] = ()
    elif not _hidden(values["hidden"]) and (chosen.get("dropout") or "activation" in chosen):
        raise HazregError("dropout and activation act on hidden layers, and hidden=() has none.")
    if "patience" in chosen and values["validation"] == 0:
        raise HazregError("patience needs rows to be held out, and validation=0 holds out none.")
    return values


def _check_settings(values: Mapping[str, Any], max_batch: int) -> Settings:
    network = values.get("network")
    if network is not None and not isinstance(network, UserNetwork):
        from .user_network import describe

        network = describe(network)
    learning_rate = options.number("learning_rate", values["learning_rate"], 0)
    if learning_rate == 0:
        raise HazregError("learning_rate must be above 0.")
    return Settings(
        hidden=_hidden(values["hidden"]),
        activation=options.choice("activation", values["activation"], ACTIVATIONS),
        dropout=options.number("dropout", values["dropout"], 0, 0.95),
        network=network,
        scaling=options.choice("scaling", values["scaling"], SCALINGS),
        l2=options.number("l2", values["l2"], 0),
        learning_rate=learning_rate,
        batch_size=options.whole_number("batch_size", values["batch_size"], 2, max_batch),
        epochs=options.whole_number("epochs", values["epochs"], 1, 1e6),
        patience=options.whole_number("patience", values["patience"], 1, 1e6),
        validation=options.number("validation", values["validation"], 0, 0.5),
        averaging=options.whole_number("averaging", values["averaging"], 1, 1e6),
        members=options.whole_number("members", values["members"], 1, 1000),
        seed=options.seed(values.get("seed")),
    )


def _hidden(value: Any) -> tuple[int, ...]:
    widths = [value] if isinstance(value, numbers.Real) else value
    if isinstance(widths, str) or not isinstance(widths, Collection) or len(widths) > MAX_LAYERS:
        raise HazregError(
            f"hidden must list the widths of at most {MAX_LAYERS} layers, such as (32, 32), "
            f"or be () for none, not {value!r:.80}."
        )
    return tuple(options.whole_number("Each width in hidden", w, 1, MAX_UNITS) for w in widths)

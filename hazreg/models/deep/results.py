"""What the results of all deep models offer."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...core import options
from ...core.errors import HazregError
from ...plots import deep as plots
from ...results import RegressionResults, Results, per_row
from .network import Architecture, Member
from .scaling import Scaling
from .settings import Settings


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NetworkResults(Results):
    """An ensemble of trained networks.

    Examples:
        >>> import hazreg
        >>> gbsg = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.dse("Surv(time, event) ~ age + nodes + pgr", gbsg, members=1, seed=0)
        >>> inputs = fit.network_inputs(gbsg.head(2))
        >>> sorted(fit.keras_model()(inputs.to_numpy()))
        ['gate', 'scale', 'shape']
        >>> ax = fit.plot_training()
    """

    settings: Settings
    """The network's and the training's keywords, with the defaults filled in."""
    scaling: Scaling
    architecture: Architecture
    members: tuple[Member, ...]

    @abstractmethod
    def _combine_in_keras(self, ops: Any, outputs: list[Any], numbers: list[int]) -> Any:
        """The outputs of `keras_model`, from those of the members with these numbers."""

    @property
    def history(self) -> pd.DataFrame:
        """The mean loss of a row, by member and epoch: in `training`, and in `validation`."""
        frames = [
            pd.DataFrame(
                {
                    "training": member.training_loss,
                    "validation": member.validation_loss if len(member.validation_loss) else np.nan,
                },
                pd.RangeIndex(1, len(member.training_loss) + 1),
            )
            for member in self.members
        ]
        return pd.concat(frames, keys=range(len(frames)), names=["member", "epoch"])

    def network_inputs(self, newdata: Any = None) -> pd.DataFrame:
        """The scaled columns that `keras_model` takes, for `newdata` or the training rows.

        Args:
            newdata: A table of covariates. By default the training rows.

        Returns:
            A row for each subject and a column for each input.
        """
        rows = self.rows(newdata)
        return per_row(rows, self.scaling.apply(rows.x), self.design.columns)

    def keras_model(self, member: int | None = None) -> Any:
        """A new Keras model of the whole ensemble, or of one `member`, counted from 0.

        It takes `network_inputs`. For `dse` it gives a dict of ``gate``, ``shape`` and ``scale``,
        with a column for each expert of each member. For `deepsurv` it gives the risk. For
        `deephit` it gives the probability of each cause in each bin, and last that of no event.

        Args:
            member: One network of the ensemble, counted from 0. By default all.

        Returns:
            A ``keras.Model``. Changing it does not change the fit.
        """
        from .layers import ensemble_model

        numbers = self._member_numbers(member)
        return ensemble_model(
            self.architecture,
            [self.members[number] for number in numbers],
            lambda ops, outputs: self._combine_in_keras(ops, outputs, numbers),
        )

    def plot_training(self, ax: Any = None) -> Any:
        """Plot each member's loss by epoch on the axes `ax`, or on new ones.

        Args:
            ax: The matplotlib axes to draw on. By default those of a new figure.

        Returns:
            The matplotlib axes.
        """
        if not self._trained:
            raise HazregError("This fit is exact and needed no training, so it has no history.")
        return plots.plot_training(self.history, [m.best_epoch for m in self.members], ax)

    @property
    def _trained(self) -> bool:
        return self.members[0].best_epoch > 0

    def _member_numbers(self, member: int | None) -> list[int]:
        if member is None:
            return list(range(len(self.members)))
        return [options.whole_number("member", member, 0, len(self.members) - 1)]

    def _network_facts(self) -> dict[str, object]:
        if not self._trained:
            return {}
        settings = self.settings
        layers = f"{', '.join(map(str, settings.hidden))} ({settings.activation})"
        hidden = "user's network" if settings.network else layers if settings.hidden else "none"
        return {
            "Hidden layers": hidden,
            "Input scaling": settings.scaling,
            **({"Dropout": f"{settings.dropout:g}"} if settings.dropout else {}),
            "L2 penalty": f"{settings.l2:.4g}",
            "Members": len(self.members),
            "Seed": settings.seed,
        }

    def _training_table(self) -> pd.DataFrame:
        rows = {
            f"member {number}": {
                "epochs": len(member.training_loss),
                "kept epoch": member.best_epoch,
                "training loss": member.training_loss[member.best_epoch - 1],
                **(
                    {"validation loss": member.validation_loss[member.best_epoch - 1]}
                    if len(member.validation_loss)
                    else {}
                ),
            }
            for number, member in enumerate(self.members if self._trained else ())
        }
        return pd.DataFrame.from_dict(rows, orient="index")

    def _network_notes(self) -> list[str]:
        notes = []
        constant = np.array(self.design.columns)[self.scaling.spread == 0]
        if len(constant):
            notes.append(f"Constant, and so without effect: {', '.join(constant)}.")
        if self._trained and not len(self.members[0].validation_loss):
            why = (
                "Too few subjects or clusters have events to hold any out"
                if self.settings.validation
                else ""
            )
            notes.append(f"{why or 'No rows were held out'}, so training did not stop early.")
        elif any(member.best_epoch == self.settings.epochs for member in self.members):
            notes.append("The validation loss was still falling at the end. Try more epochs.")
        return notes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DeepResults(NetworkResults, RegressionResults):
    """An ensemble of trained networks, for one kind of event."""

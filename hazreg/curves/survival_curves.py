"""The user's view of a batch of distributions: labelled rows, checked arguments, NaN rows."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core import options
from ..core.arrays import FloatArray
from ..core.errors import HazregError
from ..core.surv import Surv
from .bands import CONF_TYPES, survival_interval
from .batch import Batch, as_numbers, as_times, warn_if_late
from .conditional import conditional
from .distributions import Distributions

Quantity = Literal["survival", "cumhaz", "hazard", "density", "rmst"]
QUANTITIES = ("survival", "cumhaz", "hazard", "density", "rmst")


@dataclass(frozen=True, eq=False, repr=False)
class SurvivalCurves(Batch[Distributions]):
    """A survival distribution for each row of the data that was given to `predict`.

    Rows keep their labels and order. A row with a missing covariate gives NaN. Values are
    computed only when a method asks for them.

    Examples:
        >>> import hazreg
        >>> lung = hazreg.datasets.load("lung")
        >>> fit = hazreg.survreg("Surv(time, status) ~ sex", lung)
        >>> curves = fit.predict({"sex": [1, 2]})
        >>> curves.survival([180, 365]).round(2)
        time  180.0  365.0
        0      0.67   0.36
        1      0.79   0.55
        >>> curves.conf_int([365]).round(2)
             estimate    se lower upper
        time    365.0 365.0 365.0 365.0
        0        0.36  0.03  0.29  0.43
        1        0.55  0.05  0.45  0.63
        >>> curves.median().round().tolist()
        [272.0, 405.0]
        >>> curves.given(365).median().round().tolist()
        [540.0, 650.0]
        >>> curves.rmst(365).round().tolist()
        [246.0, 286.0]
        >>> curves.at([180, 365]).round(2).tolist()
        [0.67, 0.55]
        >>> quartiles, means = curves.quantile([0.25, 0.75]), curves.mean()
        >>> rates = curves.hazard([365]), curves.cumhaz([365]), curves.density([365])
        >>> simulated = curves.sample(seed=1)
    """

    def survival(self, times: ArrayLike) -> pd.DataFrame:
        """P(T > t): a row per subject and a column per time, in the order given.

        Args:
            times: One time or several.

        Returns:
            A row for each subject and a column for each time.
        """
        return self._at_times(lambda block, grid: block.survival(grid), times)

    def cumhaz(self, times: ArrayLike) -> pd.DataFrame:
        """The cumulative hazard: a row per subject and a column per time.

        Args:
            times: One time or several.

        Returns:
            A row for each subject and a column for each time.
        """
        return self._at_times(lambda block, grid: block.cumhaz(grid), times)

    def hazard(self, times: ArrayLike) -> pd.DataFrame:
        """The hazard: a row per subject and a column per time. Step curves have none.

        Args:
            times: One time or several.

        Returns:
            A row for each subject and a column for each time.
        """
        return self._at_times(lambda block, grid: block.hazard(grid), times)

    def density(self, times: ArrayLike) -> pd.DataFrame:
        """The density: a row per subject and a column per time. Step curves have none.

        Args:
            times: One time or several.

        Returns:
            A row for each subject and a column for each time.
        """
        return self._at_times(lambda block, grid: block.density(grid), times)

    def conf_int(
        self, times: ArrayLike, alpha: float = 0.05, conf_type: str | None = None
    ) -> pd.DataFrame:
        """Survival at `times` with pointwise intervals of level 1 - `alpha`.

        `conf_type` is the scale on which they are symmetric: "log", "log-log" or "plain". The
        result has a row per subject. Its parts ``["estimate"]``, ``["se"]``, ``["lower"]`` and
        ``["upper"]`` each have a column per time, and ``.stack()`` makes it a long table.

        Args:
            times: One time or several.
            alpha: The confidence level is 1 - `alpha`.
            conf_type: The scale on which the limits are symmetric: "log", "log-log" or "plain".
                The default is "log-log" for parametric models, and otherwise "log".

        Returns:
            Survival, with its standard errors and confidence limits.
        """
        options.alpha(alpha)
        conf_type = self.distributions.conf_type if conf_type is None else conf_type
        options.choice("conf_type", conf_type, CONF_TYPES)

        def with_limits(block: Distributions, grid: FloatArray) -> FloatArray:
            log_se, survival = block.log_survival_se(grid), block.survival(grid)
            limits = survival_interval(survival, log_se, alpha, conf_type, block.clusters)
            with np.errstate(invalid="ignore"):  # Greenwood's error is infinite at a survival of 0.
                return np.hstack([survival, survival * log_se, *limits])

        return self._with_limits(with_limits, times)

    def at(self, times: ArrayLike, quantity: Quantity = "survival") -> pd.Series:
        """Each subject's `quantity` at its own time. `times` go by position, and NaN gives NaN.

        Args:
            times: A time for each subject.
            quantity: "survival", "cumhaz", "hazard" or "density".

        Returns:
            A value for each subject.
        """
        options.choice("quantity", quantity, QUANTITIES)
        own = as_numbers("times", times, math.inf, allow_nan=True)
        if len(own) != len(self):
            raise HazregError(
                f"at() needs one time for each of the {len(self)} subjects, not {len(own)}. "
                f"For times that all subjects share, use {quantity}(times)."
            )
        unknown = np.isnan(own)
        warn_if_late(own[~unknown], self.follow_up)
        values = self.evaluate(quantity, np.where(unknown, 0.0, own)[:, None])[:, 0]
        values[unknown] = np.nan
        return pd.Series(values, index=self.index, name=quantity, copy=False)

    def given(self, time: ArrayLike) -> "SurvivalCurves":
        """The curves conditional on survival to `time`: S(t) / S(time) from then on.

        `time` is a single time, or one for each subject in order. Times still count from the
        origin, so subtract it from a median to get the remaining lifetime. A subject whose `time`
        is NaN, or whose survival to it is 0, gives NaN.

        Args:
            time: The time to which the subjects are known to have survived.

        Returns:
            New `SurvivalCurves`.
        """
        starts = as_numbers("time", time, math.inf, allow_nan=np.ndim(time) > 0)
        if np.ndim(time) == 0:
            starts = starts.repeat(len(self))
        elif len(starts) != len(self):
            raise HazregError(
                f"given() needs one time, or one for each of the {len(self)} subjects, "
                f"not {len(starts)}."
            )
        if self.distributions.jump_times is None:  # Smooth curves reach 0 by underflow alone.
            alive = self.complete & ~np.isnan(starts)
        else:
            alive = replace(self, follow_up=None).at(starts).to_numpy() > 0
        base = self.distributions.take(np.flatnonzero(alive[self.complete]))
        return SurvivalCurves(
            conditional(base, starts[alive, None]), self.index, alive, self.follow_up
        )

    def survival_since(self, origin: float, times: FloatArray) -> FloatArray:
        """Of complete rows, given survival to `origin`; 0 for those who have no chance of that."""
        if origin == 0:
            return self.evaluate("survival", times[None, :])
        return np.nan_to_num(self.given(origin).evaluate("survival", times[None, :]), copy=False)

    def cumhaz_at_risk(self, y: Surv) -> FloatArray:
        """Each row's cumulative hazard from its entry to the end of its follow-up."""
        curves = self if y.entry is None else self.given(y.entry)
        return curves.evaluate("cumhaz", y.time[:, None])[:, 0]

    def quantile(self, p: ArrayLike) -> pd.Series | pd.DataFrame:
        """The time by which the event has probability `p`, or NaN where that is not reached.

        One `p` gives a Series, and several a DataFrame.

        Args:
            p: One probability of the event, or several.

        Returns:
            A time for each subject and probability.
        """
        return self._per_subject("quantile", "p", p, 1.0)

    def median(self) -> pd.Series:
        """The median time to the event, or NaN where it is not reached.

        Returns:
            A time for each subject.
        """
        return self.quantile(0.5).rename("median")

    def rmst(self, tau: ArrayLike) -> pd.Series | pd.DataFrame:
        """The restricted mean: the area under the survival curve from 0 to `tau`.

        One `tau` gives a Series, and several a DataFrame.

        Args:
            tau: One time or several.

        Returns:
            A mean for each subject and `tau`.
        """
        warn_if_late(as_times(tau, "tau"), self.follow_up)
        return self._per_subject("rmst", "tau", tau, math.inf)

    def mean(self) -> pd.Series:
        """The mean time to the event. A step curve's is restricted to the follow-up, as in R.

        Returns:
            A time for each subject.
        """
        values = self._in_blocks(lambda block, _: block.mean()[:, None], 1)
        return pd.Series(values[:, 0], index=self.index, name="mean", copy=False)

    def sample(self, seed: int | None = None, size: int | None = None) -> pd.Series | pd.DataFrame:
        """Draw an event time for each subject, or a DataFrame of `size` for each.

        A time beyond the end of a step curve is infinity, so any censoring time comes before it.

        Args:
            seed: Fixes the draws.
            size: The number of draws for each subject.

        Returns:
            A Series, or with `size` a DataFrame with a column for each draw.
        """
        count = 1 if size is None else options.whole_number("size", size, 1)
        self._check_size(count)
        uniform = np.random.default_rng(options.seed(seed)).random((len(self), count))
        draws = self.evaluate("quantile", uniform)
        draws[np.isnan(draws) & self.complete[:, None]] = np.inf
        if size is None:
            return pd.Series(draws[:, 0], index=self.index, name="time", copy=False)
        return pd.DataFrame(draws, index=self.index, copy=False)

    def evaluate(self, method: str, arguments: FloatArray, outputs: int = 1) -> FloatArray:
        """A method of `Distributions` for every row, with no checks and no labels.

        `arguments` has one row that all subjects share, or a row for each. The method gives
        `outputs` columns for each of theirs.
        """
        columns = outputs * arguments.shape[1]
        if len(arguments) == 1:
            return self._in_blocks(lambda d, _: getattr(d, method)(arguments), columns)
        own = arguments if len(self.distributions) == len(self) else arguments[self.complete]
        return self._in_blocks(lambda d, rows: getattr(d, method)(own[rows]), columns)

    def _per_subject(
        self, method: str, name: str, argument: ArrayLike, high: float
    ) -> pd.Series | pd.DataFrame:
        grid = as_numbers(name, argument, high)
        values = self.evaluate(method, grid[None, :])
        if np.ndim(argument) == 0:
            return pd.Series(values[:, 0], index=self.index, name=method, copy=False)
        return pd.DataFrame(values, self.index, pd.Index(grid, name=name), copy=False)

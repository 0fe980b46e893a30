"""The formula front end of random survival forests."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core import options
from ...core.arrays import IntArray
from ...core.errors import HazregError
from ...core.progress import progress_bar
from ...core.timefix import tie_close_times
from ...data.outcomes import StateOutcome
from ...formula import Accepts, Design, ModelFrame
from ...numerics.threads import Threads
from ...results import Specification, shared_fields
from ...results.states import cause_of, state_fields
from .causes import SPLIT_RULES, read_causes
from .grow import grow_forest
from .results import ForestResults
from .scoring import score_out_of_bag
from .state_results import ForestStateResults

MOST_TREES = 1_000_000
MOST_LEVELS = 2_000


def rsf(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
    subset: Any = None,
    missing: str = "drop",
    functions: Mapping[str, Callable[..., Any]] | None = None,
    ntree: int = 500,
    mtry: int | None = None,
    nodesize: int = 15,
    nodedepth: int | None = None,
    nsplit: int = 10,
    ntime: int = 150,
    bootstrap: str = "swor",
    splitrule: str | None = None,
    cause: Any = None,
    seed: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> ForestResults | ForestStateResults:
    """Grow a random survival forest, with the rules and defaults of R's randomForestSRC.

    Args:
        formula: Such as ``"Surv(time, event) ~ age + grade"``, or ``Surv(entry, time, event)``
            for delayed entry, or ``Surv(time, factor(status))`` for competing risks. A factor on
            the right is one variable, split by sets of levels.
        data: A table with the columns that the formula names.
        weights: Case weights, or their column's name.
        weight_type: "frequency" if a row stands for that many observed subjects, or "sampling" for
            survey, case-cohort and inverse-probability weights. Whole-number weights need it.
        id: The subject of each row, or its column's name. A subject's rows enter a tree's sample
            together, and count as one for `nodesize`. (start, stop] rows need it: pass False if
            every row is a different subject.
        cluster: Independent groups of subjects, such as centres. Each enters a sample whole.
        subset: The rows to use.
        missing: "drop" leaves out rows with a missing value, and "raise" refuses them.
        functions: Your own functions for the formula, by name.
        ntree: The number of trees.
        mtry: How many variables are drawn at each node. By default the square root of their
            number, rounded up.
        nodesize: A node is split if it has an event and at least twice this many subjects.
        nodedepth: The greatest depth, where 0 is the root. By default there is no limit.
        nsplit: How many random splits of each variable are tried. 0 tries all.
        ntime: How many event times the curves jump at. 0 uses all. Splits always use all.
        bootstrap: Each tree's sample: "swor" draws 63.2% of the subjects or clusters without
            replacement, "swr" draws 100% with replacement, and "none" takes every row.
        splitrule: For competing risks. "chisq", the default, adds up the causes' log-rank
            chi-squares, or if `cause` leaves some out, those of a modified Gray's test.
            randomForestSRC's "logrankCR" (Gray) and "logrank" add up the causes' signed scores, so
            opposite effects cancel. With one kind of event all three are the same.
        cause: For competing risks, the cause that splits should serve, or a dict from causes to
            weights. By default all weigh the same. Every cause is predicted in any case.
        seed: One seed gives one forest, whatever `n_jobs` is. By default a fresh one is drawn,
            and kept in ``fit.options``.
        n_jobs: The number of threads, here and in predictions. By default all cores.
        progress: Whether to show a bar. By default it appears once the work has proved long.

    Returns:
        A `ForestResults`, which predicts curves and has the out-of-bag concordance. For
        competing risks, a `ForestStateResults`, which predicts cumulative incidences.

    Examples:
        >>> import hazreg
        >>> data = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.rsf("Surv(time, event) ~ age + size + nodes + pgr", data, seed=1)
        >>> round(fit.oob_concordance, 1)
        0.7

    References:
        Ishwaran, Kogalur, Blackstone and Lauer (2008), Random survival forests.
        Ishwaran, Gerds, Kogalur, Moore, Gange and Lau (2014), Random survival forests for
        competing risks.
    """
    return ForestSpecification.call(**locals())


def _count_levels(design: Design) -> IntArray:
    if not design.columns:
        raise HazregError("A forest needs a variable to split on. For ~ 1, use survfit().")
    counts = np.array([len(levels or ()) for levels in design.column_levels], dtype=np.int64)
    if counts.max() > MOST_LEVELS:
        raise HazregError(
            f"{design.columns[counts.argmax()]!r} has {counts.max():,} levels, and the limit is "
            f"{MOST_LEVELS:,}. Pool its rare levels, or leave it out if it identifies the rows."
        )
    return counts


@dataclass(frozen=True, eq=False, kw_only=True)
class ForestSpecification(Specification[ForestResults | ForestStateResults]):
    model_name = "rsf"
    accepts = Accepts(factors="codes", outcomes=("right", "states"))

    ntree: int
    mtry: int | None
    nodesize: int
    nodedepth: int | None
    nsplit: int
    ntime: int
    bootstrap: str
    splitrule: str | None
    cause: Any
    seed: int | None
    n_jobs: int | None
    progress: bool | None

    def fit(self, frame: ModelFrame) -> ForestResults | ForestStateResults:
        design, rows = frame
        rules: dict[str, Any] = {
            "ntree": options.whole_number("ntree", self.ntree, 1, MOST_TREES),
            "mtry": None if self.mtry is None else options.whole_number("mtry", self.mtry, 1),
            "nodesize": options.whole_number("nodesize", self.nodesize, 1, 1e9),
            "nodedepth": (
                None
                if self.nodedepth is None
                else options.whole_number("nodedepth", self.nodedepth, 0, 1e9)
            ),
            "nsplit": options.whole_number("nsplit", self.nsplit, 0, 1e9),
            "ntime": options.whole_number("ntime", self.ntime),
            "bootstrap": options.choice("bootstrap", self.bootstrap, ("swor", "swr", "none")),
            "seed": options.seed(self.seed),
        }
        if rules["ntime"] == 1:
            raise HazregError("ntime must be at least 2, or 0 for every event time, not 1.")
        threads = Threads(self.n_jobs)
        levels = _count_levels(design)
        tried = rules["mtry"] or math.ceil(math.sqrt(len(levels)))
        if tried > len(levels):
            raise HazregError(f"mtry is {tried}, but the formula has only {len(levels)} variables.")
        growth = {**rules, "mtry": tried}

        rows.units.require_subjects("A forest")
        if self.splitrule is not None:
            rules["splitrule"] = options.choice("splitrule", self.splitrule, SPLIT_RULES)
        y, outcome, causes = tie_close_times(rows.follow_up), rows.outcome, None
        if isinstance(outcome, StateOutcome):
            rules["cause"], causes = read_causes(outcome, self.cause, self.splitrule)
            rows = replace(rows, outcome=replace(outcome, follow_up=y))
        else:
            cause_of([], self.cause)  # Refuses any cause.
            rows = replace(rows, outcome=y)
        with (
            threads,
            progress_bar(self.progress, "Growing trees", rules["ntree"], "tree") as advance,
        ):
            trees, bags = grow_forest(
                rows.x,
                levels,
                y,
                rows.units,
                **growth,
                causes=causes,
                threads=threads,
                advance=advance,
            )
        if self.n_jobs is not None:
            rules["n_jobs"] = int(self.n_jobs)
        out_of_bag = None if self.bootstrap == "none" else bags
        grown: dict[str, Any] = {"trees": trees, "mtry": tried, "bags": out_of_bag}
        mortality, concordance, se = score_out_of_bag(trees, rows, out_of_bag, self.n_jobs)
        if causes is not None:
            return ForestStateResults(
                **state_fields(ModelFrame(design, rows), rules),
                **grown,
                concordances=concordance,
                concordance_errors=se,
                oob_mortality=mortality,
            )
        return ForestResults(
            **shared_fields(design, rows, rules),
            **grown,
            oob_concordance=float(concordance[0]),
            oob_concordance_se=float(se[0]),
            oob_mortality=None if mortality is None else mortality[:, 0],
        )

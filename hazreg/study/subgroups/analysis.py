"""`subgroups`: a treatment's hazard ratio within the levels of other variables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...core import options
from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError, listing, suggestion
from ...effects.causes import HazardModel
from ...effects.typical import held_values
from ...formula.values import known_positions
from ...inference.rubin import combine, joint_test
from ...manuscript import counts
from ...manuscript.blocks import Block, check_length, find_blocks
from ...manuscript.names import as_mapping, check_names, level_names
from ...manuscript.notes import model_note
from ...report.numbers import NOT_ESTIMABLE, uninformative_ratio
from ...results import Results, check_model
from .fits import Analysis, Effects, without_interactions
from .table import OVERALL, Subgroups

_COLUMNS = (
    *("block", "variable", "level", "arm", "n", "events", "estimate", "lower", "upper", "p"),
    *("p_interaction", "n_arm", "events_arm", "n_reference", "events_reference", "note"),
)


def subgroups(
    fit: Results,
    treatment: str,
    by: str | Sequence[str],
    *,
    method: str = "separate",
    values: Sequence[Any] | None = None,
    per: float | None = None,
    cause: Any = None,
    labels: Mapping[str, str] | None = None,
    levels: Mapping[str, Mapping[Any, str]] | None = None,
    data: Any = None,
    alpha: float = 0.05,
    digits: int = 2,
) -> Subgroups:
    """The treatment's hazard ratio in each subgroup, with tests of interaction and a forest plot.

    Every model has the fit's rows, covariates, strata, weights and clusters. The p-value for
    interaction is Wald's, from the fit with a variable and its product with the treatment added.

    Args:
        fit: From `coxph` or `finegray`, or pooled from such fits, with its training rows.
        treatment: A covariate of the model.
        by: Columns of the fit's table, or expressions such as ``"age >= 65"``. They need not be in
            the model. A row that lacks one is left out for that variable only.
        method: "separate" fits the model to each level by itself. "interaction" reads the hazard
            ratios from the model of the test, in which the levels share the baseline hazard and
            the other covariates' effects.
        values: The arms to compare, the reference first. By default all of them.
        per: For a treatment that is a straight-line term, the step.
        cause: With competing risks or several states, the cause or transition.
        labels: What to call variables, such as ``{"age >= 65": "Age"}``.
        levels: What to call their levels and the arms, such as ``{"sex": {0: "Women", 1: "Men"}}``.
        data: A table with the fit's rows, for columns that the fit does not hold.
        alpha: The intervals have level 1 - `alpha`.
        digits: The decimals shown.

    Returns:
        A table with `plot`, `to_markdown`, `to_html`, `to_latex`, `to_csv` and `to_frame`. Its
        `estimates` have a row for each level, and `overall` those of the fit itself.

    Examples:
        >>> import hazreg
        >>> fit = hazreg.coxph("Surv(time, event) ~ hormon", hazreg.datasets.load("gbsg"))
        >>> found = hazreg.subgroups(fit, "hormon", by=["meno", "nodes > 3"])
        >>> found.estimates[["variable", "level", "n", "estimate", "p_interaction"]].round(2)
            variable  level    n  estimate  p_interaction
        0       meno      0  290      0.69           0.89
        1       meno      1  396      0.67           0.89
        2  nodes > 3  FALSE  376      0.57           0.49
        3  nodes > 3   TRUE  310      0.70           0.49

    References:
        Wang, Lagakos, Ware, Hunter and Drazen (2007), Reporting of subgroup analyses in clinical
        trials. New England Journal of Medicine 357.
    """
    check_model(fit, "subgroups")
    options.choice("method", method, ("separate", "interaction"))
    options.alpha(alpha)
    digits = options.whole_number("digits", digits, 1, 10)
    names: list[Any] = list(by) if pd.api.types.is_list_like(by) else [by]
    if not names or not all(isinstance(name, str) for name in names):
        raise HazregError("by must list columns or expressions, as in by=['sex', 'age >= 65'].")
    names = list(dict.fromkeys(names))
    labels, levels = as_mapping("labels", labels), as_mapping("levels", levels)
    check_names("labels", labels, [treatment, *names])
    check_names("levels", levels, [treatment, *names])
    model = HazardModel.of(fit, cause)
    fit, analyses, crossed = _analyses(model, treatment, values, per)
    first, block = analyses[0], analyses[0].treatment
    arms = level_names(levels, treatment, block.levels)
    title = str(labels.get(treatment, block.name))
    if block.slope is not None:
        arms = [f"{title} {arm}" for arm in arms]
    elif treatment not in levels and fit.design.input_kinds.get(treatment) in ("number", "logical"):
        arms = [f"{title} = {arm}" for arm in arms]
    if len(set(arms)) < len(arms):
        raise HazregError(f"levels gives two arms the same name: {listing(arms)}.")

    def lines(found: Sequence[Sequence[Effects]], counted: Any, shown: Sequence[str]) -> Any:
        """`found` is by level and then imputation."""
        ratios = np.hstack([_ratios(each, _df(fit, each), alpha) for each in found])
        compared, (n, events) = first.compared, np.mean(counted, axis=0).round()
        about: dict[str, Any] = dict(zip(("estimate", "lower", "upper", "p"), ratios, strict=True))
        about["note"] = np.where(np.isnan(ratios[0]), NOT_ESTIMABLE, "")
        about["level"] = np.repeat(shown, len(compared))
        about["arm"] = np.tile(np.take(arms, compared), len(shown))
        for suffix, own in (("", 0), ("_arm", compared + 1), ("_reference", block.reference + 1)):
            for name, table in (("n", n), ("events", events)):
                column = table[:, np.broadcast_to(own, len(compared))].ravel()
                about[name + suffix] = column if np.isnan(column).any() else column.astype(np.int64)
        return about

    everyone = [one.counts(np.zeros(one.fit.nobs, dtype=np.int64), 1) for one in analyses]
    parts = [lines([[one.overall() for one in analyses]], everyone, [""])]
    parts[0] |= {"block": 0, "variable": OVERALL, "p_interaction": np.nan}
    lacking = []
    for name in names:
        factors = [one.subgroups(name, data) for one in analyses]
        seen = list(dict.fromkeys(label for factor in factors for label in factor.labels))
        check_length(sum(len(part["arm"]) for part in parts) + len(seen) * len(first.compared))
        each = list(zip(analyses, (known_positions(f, seen) for f in factors), strict=True))
        jointly = [one.interacting(codes, len(seen)) for one, codes in each]
        if method == "separate" or len(seen) == 1:
            found = [[one.within(codes == k) for one, codes in each] for k in range(len(seen))]
        else:
            width = len(first.compared)
            spans = (slice(k * width, (k + 1) * width) for k in range(len(seen)))
            found = [[Effects(e.log[s], e.covariance[s, s], e.df) for e in jointly] for s in spans]
        counted = [one.counts(codes, len(seen)) for one, codes in each]
        part = lines(found, counted, level_names(levels, name, seen))
        p = _interaction_p(jointly, len(seen), _df(fit, jointly))
        title = str(labels.get(name, name))
        parts.append(part | {"block": len(parts), "variable": title, "p_interaction": p})
        if absent := _n_missing(each):
            lacking.append(f"{title} ({absent:,})")

    table = {
        column: np.concatenate([np.broadcast_to(part[column], len(part["arm"])) for part in parts])
        for column in _COLUMNS
    }
    reference = None if block.slope is not None else arms[block.reference]
    notes = _notes(model._replace(fit=fit), block, reference, arms, method)
    notes += [f"The fit's own {listing(crossed)} is left out."] * bool(crossed)
    if lacking:
        unit = counts.counted(fit.rows())
        notes.append(f"{unit} with a missing value are left out for: {', '.join(lacking)}.")
    return Subgroups(
        pd.DataFrame(table),
        tuple(notes),
        counts.counted(fit.rows()),
        alpha,
        digits,
        model.title,
        reference,
    )


def _analyses(
    model: HazardModel, treatment: str, values: Any, per: Any
) -> tuple[Results, list[Analysis], Sequence[str]]:
    """The fit without the treatment's own interactions, its tables' analyses, and those terms."""
    fit = model.fit
    if not fit.is_linear:
        raise HazregError(
            "subgroups needs Wald intervals for a hazard ratio that is constant in time, which "
            f"this {fit.model_name} fit does not give. Use coxph without tt(), or finegray."
        )
    if fit.training is None:
        raise HazregError(
            "Subgroups are fitted to the training rows, and a saved model holds none. "
            "Use subgroups(fit.refit(data), ...)."
        )
    if not isinstance(treatment, str) or treatment not in fit.design.inputs:
        raise HazregError(
            f"The treatment must be a covariate of the model, and {treatment!r:.60} is not. "
            + suggestion(treatment, fit.design.inputs)
        )

    def block_of(one: Results) -> Block:
        listed, step = ({} if given is None else {treatment: given} for given in (values, per))
        found = find_blocks(one, listed, step, True, only=treatment)
        blocks = [block for block in found if treatment in block.settings]
        if not blocks:
            raise HazregError(f"{treatment} is a stratum or an offset, so has no hazard ratio.")
        if per is not None and blocks[0].slope is None:
            raise HazregError(f"per is for a straight-line term, which {treatment} is not here.")
        return blocks[0]

    block = block_of(fit)
    fit, crossed = without_interactions(fit, block)
    held, analyses = held_values(fit, list(block.settings), None), []
    for one, original in zip(fit.imputed_fits, model.fit.imputed_fits, strict=True):
        own = block if one is model.fit else block_of(one)
        codes = own.codes
        if codes is not None:  # Every table compares the same arms.
            codes = np.append(pd.Index(block.levels).get_indexer(own.levels), -1)[codes]
        own = own if block.slope is not None else replace(block, codes=codes)
        analyses.append(Analysis(one, original.model_frame(), own, held, model.cause))
    return fit, analyses, crossed


def _df(fit: Results, each: Sequence[Effects]) -> float:
    return np.inf if len(each) == 1 else min(fit.complete_df, *(one.df for one in each))


def _ratios(each: Sequence[Effects], df: float, alpha: float) -> FloatArray:
    """Rows of estimates, lower and upper limits, and p-values."""
    found = combine([e.log for e in each], [e.covariance.diagonal() for e in each], df)
    log, margin = found.estimate, found.margin(alpha)
    with np.errstate(all="ignore"):
        numbers = np.array([*np.exp([log, log - margin, log + margin]), found.pvalues])
        unknown = np.isnan(log) | uninformative_ratio(numbers[1], numbers[2])
    numbers[:, unknown] = np.nan
    return numbers


def _interaction_p(each: Sequence[Effects], size: int, df: float) -> float:
    """That each arm's hazard ratio is the same in all the levels in which it is estimable."""
    known = ~np.isnan([one.log for one in each]).any(axis=0)
    arm = np.tile(np.arange(len(known) // size), size)[known]
    identity = np.eye(len(arm))
    differences: list[FloatArray] = [np.diff(identity[arm == k], axis=0) for k in np.unique(arm)]
    if not sum(map(len, differences)):
        return np.nan
    matrix = np.concatenate(differences)
    effects = [matrix @ one.log[known] for one in each]
    covariances = [matrix @ one.covariance[np.ix_(known, known)] @ matrix.T for one in each]
    return joint_test(effects, covariances, df).pvalue


def _n_missing(each: Sequence[tuple[Analysis, IntArray]]) -> int:
    found = [counts.count(one.fit.rows(), (codes < 0) - 1, 1, one.cause)[0] for one, codes in each]
    return round(np.mean(found))


def _notes(
    model: HazardModel, block: Block, reference: str | None, arms: Sequence[str], method: str
) -> list[str]:
    fit = model.fit
    against = f", {arms[1]}" if reference is None else f" against {reference}"
    notes = [f"HR: {model.title[0].lower()}{model.title[1:]}{against}."]
    notes += [counts.totals_note(fit.rows(), fit.n_dropped, model.cause), model_note(fit)]
    terms = fit.design.term_variables
    if others := [term for term in terms if set(terms[term]).isdisjoint(block.variables)]:
        notes.append(f"Adjusted for {', '.join(others)}.")
    notes.append(
        "Each subgroup is fitted separately. Each test is from one model with the interaction."
        if method == "separate"
        else "Each variable's hazard ratios and test are from one model with its interaction."
    )
    notes += ["A test covers all the arms."] * (len(arms) > 2)
    notes.append("Nothing is adjusted for multiple comparisons.")
    if (m := len(fit.imputed_fits)) > 1:
        notes.append(f"Pooled over {m} imputations by Rubin's rules. Counts are their averages.")
    return notes

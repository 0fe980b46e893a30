"""The sentences under a table that say how its hazard ratios were estimated."""

from collections.abc import Hashable, Mapping
from typing import Any

from ..effects.intervals import RESAMPLE_NAMES
from ..effects.profiles import described
from ..formula.terms import expand
from ..inference import HasProfileLikelihood
from ..results import Results

_MODELS = {"coxph": "Cox", "hare": "HARE", "finegray": "Fine-Gray"}


def model_note(fit: Results) -> str:
    specials, rows = expand(fit.formula).specials, fit.rows()
    shared = [call.text for kind in ("strata", "offset") for call in specials[kind]]
    shared += [f"a frailty, {call.text}" for call in specials["frailty"]]
    robust = False if specials["frailty"] else fit.options.get("robust")
    robust = rows.units.needs_sandwich(rows.follow_up) if robust is None else robust
    note = _model(fit) + f" with {' and '.join(shared)}" * bool(shared)
    if isinstance(fit, HasProfileLikelihood):
        return note + "; Firth's penalty, with profile-likelihood intervals and p-values."
    return note + "; Wald intervals and p-values" + " from robust standard errors" * robust + "."


def linear_notes(fit: Results, both: bool) -> list[str]:
    note = model_note(fit)
    if both:
        return [note, "Unadjusted: each variable alone. Adjusted: all of them in one model."]
    return [note, "Each hazard ratio is adjusted for any other variables in the table."]


def notes_over_time(
    fit: Results,
    headings: Mapping[str, float],
    held: dict[str, Any],
    about: Mapping[Hashable, Any],
    failed: int,
) -> list[str]:
    """`headings` have the time of each column, and `about` is how `effect_curve` found limits."""
    notes = [f"{_model(fit)}."]
    if "HR" not in headings:
        notes.append("Each hazard ratio compares the hazards at that time, not up to it.")
    if len(held) > 1:
        notes.append(f"As one variable changes, the others are held at {described(held)}.")
    if about["interval"] in RESAMPLE_NAMES:
        kind = "Percentile intervals" if len(fit.imputed_fits) == 1 else "Each fit's variances"
        selection = " and the selection of terms, with that variable kept" * fit.selects_terms
        if fit.is_shrunk:
            selection = (
                " at the chosen lambda, with that variable unpenalised. The estimates are shrunk "
                "towards 1 and the intervals are not, so an estimate can lie outside its interval"
            )
        notes.append(
            f"{kind} from {about['resamples']} "
            f"{RESAMPLE_NAMES[about['interval']]} (seed "
            f"{about['seed']}{f'; up to {failed} failed' * bool(failed)}), each repeating "
            f"the fit{selection}."
        )
    elif about["interval"] == "wald":
        narrow = ", which ignore that the terms were selected, so are too narrow"
        notes.append(f"Wald intervals{narrow * fit.selects_terms}.")
    if max(headings.values()) > fit.max_time:
        notes.append(f"Times after {fit.max_time:g} are beyond the follow-up.")
    return notes


def _model(fit: Results) -> str:
    return f"{_MODELS.get(fit.model_name, fit.model_name)} model"

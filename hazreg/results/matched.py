"""Matched sets: strata so small that a resample or a fold must take each of them whole."""

from ..core.errors import HazregError
from ..formula import Design, Rows

_SMALL_STRATUM = 5


def has_matched_sets(design: Design, rows: Rows | None) -> bool:
    """Whether the training rows lie in strata of only a few subjects each."""
    if rows is None or rows.strata is None:
        return False
    return bool(rows.units.n_subjects <= _SMALL_STRATUM * len(design.strata_levels))


def require_resampling_units(design: Design, rows: Rows, purpose: str) -> None:
    """Refuse to draw rows of unknown subjects, or to break matched sets apart."""
    rows.units.require_several_groups(purpose)
    if has_matched_sets(design, rows) and rows.units.n_groups > len(design.strata_levels):
        raise HazregError(
            "The strata hold only a few subjects each, as matched sets do, so they must be "
            "resampled whole. Pass cluster with the column that defines them."
        )

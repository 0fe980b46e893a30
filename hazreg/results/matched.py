"""Matched sets: strata so small that a resample or a fold must take each of them whole."""

from ..core.errors import HazregError
from ..formula import Design, Rows

_SMALL_STRATUM = 5


def require_resampling_units(design: Design, rows: Rows, purpose: str) -> None:
    """Refuse to draw rows of unknown subjects, or to break matched sets apart."""
    rows.units.require_several_groups(purpose)
    count = 0 if rows.strata is None else len(design.strata_levels)
    if rows.units.n_subjects <= _SMALL_STRATUM * count and rows.units.n_groups > count:
        raise HazregError(
            "The strata hold only a few subjects each, as matched sets do, so they must be "
            "resampled whole. Pass cluster with the column that defines them."
        )

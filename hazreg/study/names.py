"""Keywords that list variables."""

from collections.abc import Collection
from typing import Any

import pandas as pd

from ..core.errors import HazregError, suggestion


def variable_names(keyword: str, given: Any, known: Collection[str] | None) -> list[str]:
    names = list(given) if pd.api.types.is_list_like(given) else [given]
    for name in names:
        if not isinstance(name, str):
            raise HazregError(f"{keyword} must name variables, but holds {name!r:.80}.")
        if known is not None and name not in known:
            raise HazregError(
                f"{keyword} names {name!r}, which is not among the variables. "
                f"{suggestion(name, known)}"
            )
    return list(dict.fromkeys(names))

"""A small labelled table. A DataFrame takes longer to make than a whole summary takes to print."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd
from numpy.typing import NDArray


class Columns(NamedTuple):
    labels: Sequence[Any]
    """Of the rows."""
    values: Mapping[str, NDArray[Any]]

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.values, index=list(self.labels))

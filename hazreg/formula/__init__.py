"""R's formulas: from a string and a table to an outcome and a design matrix.

The steps follow R's. `parser` reads the text and `terms` expands it. `evaluate` computes each
variable on the `table` with a fixed set of `functions`, `frame` finds the complete rows, and
`matrix` codes them, as a ``patsy.DesignInfo`` describes. `training` does this for a fit, and leaves
a `Design` that repeats it.
"""

from .design import Design
from .matrix import Variable
from .model_frame import ModelFrame, prepare
from .rows import Accepts, Rows

__all__ = ["Accepts", "Design", "ModelFrame", "Rows", "Variable", "prepare"]

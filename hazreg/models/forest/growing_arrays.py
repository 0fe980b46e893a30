"""What the kernels that grow trees are given: the data, the rules, and room to work in."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import FloatArray, IntArray
from .walk_kernels import Indices


class Records(NamedTuple):
    """The training data. The first seven have an entry for each record."""

    ranks: Indices
    """Flat, for each column too: a level, or a number's place among its column's values."""
    moment: Indices
    """Twice the number of event times up to the record's time, plus 1 for an event."""
    weight: FloatArray
    unit: Indices
    """The independent unit that the record enters a bag with: its row, subject or cluster."""
    share: FloatArray
    """What a unit of weight adds to a node's size. Empty for all 1."""
    row: Indices
    cause: NDArray[np.uint8]
    """The position of an event's cause. Empty if there is only one."""
    rank_steps: tuple[int, int]
    """How far apart in `ranks` records are, and columns."""
    x: FloatArray
    """Columns by rows."""
    levels: IntArray
    """The number of levels of each column, or 0 for numbers."""
    untied: NDArray[np.bool_]
    """Whether all records differ in each column."""
    cell: Indices
    """For each number of event times, the first time of the grid at or after the last of them."""
    unit_of_draw: Indices
    """What a bag is drawn from. A unit with a frequency weight is listed for each of its copies."""


class Rules(NamedTuple):
    mtry: int
    nodesize: int
    nodedepth: int
    nsplit: int
    bag_size: int
    replace: bool
    least_at_risk: float
    """With fewer at risk, a node inherits its parent's hazard. 0 if nothing is inherited."""
    least_child: float
    """The least weight that a split may leave on either side, or minus infinity."""
    excess: float
    """As in `RiskSetWeights`."""
    cause_weights: FloatArray
    """One for each cause."""
    gray: bool
    pooled: bool


class InBag(NamedTuple):
    """The records in a bag. Each node is a slice."""

    record: Indices
    moment: Indices
    weight: FloatArray


class Risk(NamedTuple):
    """For each record of a node. Event times' values stand at the last of their records."""

    at_risk: FloatArray
    hazard: FloatArray
    variance: FloatArray
    """The c of `split_kernels`."""
    score: FloatArray


class ByCause(NamedTuple):
    """Room for competing risks. The first three hold a table for each cause that has weight."""

    risk: Risk
    weight: FloatArray
    kept: FloatArray
    shares: FloatArray
    """Each cause's share of the events at one time."""
    falls: FloatArray
    totals: FloatArray


class Tables(NamedTuple):
    """What a node's splits are scored on: `number` tables of `size` records, end to end."""

    size: int
    number: int
    weight: FloatArray
    kept: FloatArray
    """In place of `weight`, for a record that is at risk throughout. Empty if none is."""
    risk: Risk
    hazard: float
    """What each unit of weight on the left still takes off U."""
    pooled: bool
    """Whether U and V are summed over the tables, or else their statistics are."""


class Search(NamedTuple):
    """Room to search one column of one node."""

    values: Indices
    distinct: Indices
    seen: Indices
    """For each value, the last visit that met it."""
    candidates: FloatArray
    """`LANES` cuts; or for each level, whether it goes left in each of `LANES` splits."""
    statistics: FloatArray
    sweep: FloatArray
    links: Indices
    best_left: NDArray[np.bool_]
    """Whether each level goes left in the best split so far."""
    left_weight: FloatArray
    """The least and the most that a split may send left."""
    random: NDArray[np.uint64]


class Nodes(NamedTuple):
    """Room for what is grown, laid out as in `Trees`."""

    column: NDArray[np.int32]
    link: Indices
    value: FloatArray
    jump_cell: Indices
    jump_hazard: FloatArray
    level_bits: NDArray[np.uint8]
    inherited: Indices

"""The terms into which Efron's method splits d tied events.

For j from d down to 1, the risk set still holds the share j / d of each tied row. Frequency weights
can make d huge, so beyond the last few, the j of each octave are replaced by the nodes of the
Gauss rule for their sum. What is summed has its pole at j <= 0, so the error is below 1e-12.
"""

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ..compiled import kernel

_EXACT = 16
_NODES = 8


def efron_terms(counts: FloatArray) -> tuple[IntArray, FloatArray, FloatArray]:
    """For `counts` of tied events: where their terms start, and two numbers for each term.

    These are the share of the tied rows that has gone, and the term's share of their weight.
    """
    tied = np.flatnonzero(counts > _EXACT)
    d = counts[tied]
    octaves = np.ceil(np.log2(d / _EXACT)).astype(np.int64)
    starts = np.zeros(len(counts) + 1, dtype=np.int64)
    starts[1:] = np.clip(counts, 1, _EXACT)
    starts[tied + 1] += _NODES * octaves
    np.cumsum(starts, out=starts)
    gone, shares = np.zeros(starts[-1]), np.ones(starts[-1])
    _fill_last_terms(counts, starts, gone, shares)
    if octaves.any():
        tie, k = _enumerate(octaves)
        below = _EXACT * 2.0**k
        nodes, weights = _gauss_rules(np.minimum(d[tie] - below, below))
        terms = (starts[tied[tie]] + _EXACT + _NODES * k)[:, None] + np.arange(_NODES)
        gone[terms] = 1 - (below[:, None] + nodes) / d[tie, None]
        shares[terms] = weights / d[tie, None]
    return starts, gone, shares


@kernel
def _fill_last_terms(
    counts: FloatArray, starts: IntArray, gone: FloatArray, shares: FloatArray
) -> None:
    for time in range(len(counts)):
        d = counts[time]
        for k in range(int(min(d, _EXACT)) if d > 1 else 0):
            gone[starts[time] + k], shares[starts[time] + k] = 1 - (k + 1) / d, 1 / d


def _enumerate(sizes: IntArray) -> tuple[IntArray, IntArray]:
    """Each pair (i, k) with k below ``sizes[i]``."""
    owner = np.repeat(np.arange(len(sizes)), sizes)
    return owner, np.arange(len(owner)) - (np.cumsum(sizes) - sizes)[owner]


def _gauss_rules(sizes: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Nodes and weights for sums over 1, ..., size, from the discrete Chebyshev recurrence."""
    distinct, which = np.unique(sizes, return_inverse=True)
    n, k = distinct[:, None], np.arange(1, _NODES)
    jacobi = np.zeros((len(n), _NODES, _NODES))
    jacobi[:, k, k - 1] = k / 2 * np.sqrt(np.maximum(n**2 - k**2, 0) / (4 * k**2 - 1))
    nodes, vectors = np.linalg.eigh(jacobi, "L")
    return (nodes + (n + 1) / 2)[which], (n * vectors[:, 0] ** 2)[which]

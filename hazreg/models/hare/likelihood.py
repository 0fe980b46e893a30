"""The log-likelihood of a set of terms on a sample: its maximum, and the sums for candidates."""

import math
import struct
from collections.abc import Sequence

import numpy as np

from ...core.arrays import FloatArray
from ...numerics.newton import Derivatives, Maximum, maximise
from ...numerics.threads import Threads
from . import kernels, knot_kernels
from .integral_kernels import FIRST_COVARIATE, ONES
from .model import rounding_at
from .sample import Sample
from .terms import TIME, Term

NO_SHARES = np.empty((0, 0))
_BLOCKS_PER_CHUNK, _MAX_CHUNKS = 8, 16
_ROWS_PER_BIN, _MAX_BINS = 16, 64
_NODES = 6


class _EncodedTerms(dict[Term, bytes]):
    """Each term's row of the kernels' table, packed once, so that a table is a quick join."""

    def __init__(self, sample: Sample, degree: int) -> None:
        self._degree = degree
        self._centres = sample.centres.tolist()
        self._ranges = list(zip(sample.lowest.tolist(), sample.highest.tolist(), strict=True))

    def __missing__(self, term: Term) -> bytes:
        row = [math.inf, 0.0, ONES, -math.inf, 0.0, ONES, -math.inf, 0.0]
        place = 2
        for variable, knot in term:
            rounding = rounding_at(knot, *self._ranges[variable]) if self._degree == 3 else 0.0
            if variable == TIME:
                row[:2] = knot, rounding
            else:
                centred = knot - self._centres[variable]
                row[place : place + 3] = FIRST_COVARIATE + variable, centred, rounding
                place += 3
        self[term] = packed = struct.pack("8d", *row)
        return packed


class Likelihood:
    """Coefficients here are those of centred covariates."""

    def __init__(self, sample: Sample, degree: int, threads: Threads) -> None:
        self.sample, self.degree, self._threads = sample, degree, threads
        self._encoded = _EncodedTerms(sample, degree)
        self.panels = 1
        self._rule = _gauss_legendre(self.panels) if degree == 3 else None

        blocks = sample.blocks
        # Chunks depend on the rows alone, so that any number of threads gives the same sums.
        wanted = min(max(len(blocks) // _BLOCKS_PER_CHUNK, 1), _MAX_CHUNKS)
        n_chunks = 1 << (wanted.bit_length() - 1)
        self._chunks = np.arange(n_chunks + 1) * len(blocks) // n_chunks
        workers = min(threads.count, n_chunks)
        self._shifts = [
            (w * n_chunks // workers, (w + 1) * n_chunks // workers) for w in range(workers)
        ]

        n = len(sample.y)
        self._memory = np.empty(0)
        self._n_bins = min(-(-n // _ROWS_PER_BIN), _MAX_BINS)
        self._bins = np.empty((sample.n_covariates, n), np.uint8)
        self._binned: set[int] = set()

        self.has_intervals = len(sample.intervals) > 0
        y = sample.y
        events = float(y.event.sum() if sample.weights is None else sample.weights @ y.event)
        self._log_rate = math.log(events / sample.exposure.sum())
        self.null_loglik = events * (self._log_rate - 1)
        if self.has_intervals:
            null = self.fit([()], 1e-13)
            self._log_rate, self.null_loglik = null.coefficients.item(), null.loglik

    def table(self, terms: Sequence[Term]) -> FloatArray:
        return np.ndarray(
            (len(terms), 8), buffer=bytearray().join(map(self._encoded.__getitem__, terms))
        )

    def derivatives(
        self, table: FloatArray, coefficients: FloatArray, concave: bool = False
    ) -> Derivatives:
        """With intervals the observed information may be indefinite, and `concave` never is."""
        sums = self._accumulate(table, coefficients, table, True, concave, NO_SHARES)
        loglik, score, information = sums.item(0, -1), sums[:, -2].copy(), sums[:, :-2].copy()
        if self.has_intervals:
            if not np.isfinite(sums).all():
                return -math.inf, score, information
            if not concave and _is_indefinite(information):
                return self.derivatives(table, coefficients, concave=True)
        return loglik, score, information

    def for_scoring(self, table: FloatArray, fit: Maximum) -> Maximum:
        """`fit` with the same kind of information as `candidate_sums` gives."""
        if not self.has_intervals:
            return fit
        return maximise(lambda b: self.derivatives(table, b, True), fit.coefficients, math.inf)

    def sandwich(
        self, table: FloatArray, coefficients: FloatArray, bread: FloatArray
    ) -> FloatArray:
        """The robust covariance of those coefficients whose model-based columns are `bread`."""
        sample, n = self.sample, len(self.sample.y)
        scores = self.row_shares(len(table))
        self._accumulate(table, coefficients, table, True, False, scores)
        influence = np.empty((n, bread.shape[1]))
        influence[sample.by_time] = scores[:n, : len(table)] @ bread
        return sample.units.variance(influence / sample.units.weights_or_ones[:, None])

    def fit(
        self,
        terms: Sequence[Term],
        tolerance: float,
        start: FloatArray | None = None,
        at_start: Derivatives | None = None,
    ) -> Maximum:
        """Maximise from `start`, or from a constant hazard if that is the better start."""
        table = self.table(terms)
        if start is not None and at_start is None:
            at_start = self.derivatives(table, start)
        if start is None or at_start is None or not at_start[0] >= self.null_loglik - 1:
            start, at_start = np.zeros(len(terms)), None
            start[0] = self._log_rate
        return maximise(lambda b: self.derivatives(table, b), start, tolerance, at_start=at_start)

    def refine_quadrature(self) -> None:
        self.panels *= 2
        self._rule = _gauss_legendre(self.panels)

    def candidate_sums(
        self,
        table: FloatArray,
        coefficients: FloatArray,
        candidates: Sequence[Term],
        shares: FloatArray = NO_SHARES,
    ) -> FloatArray:
        """A row per candidate: its information with each term, its score, and its own information.

        `shares`, from `row_shares`, is filled with each row's share of those sums for the constant.
        """
        return self._accumulate(table, coefficients, self.table(candidates), False, True, shares)

    def row_shares(self, p: int) -> FloatArray:
        """Room for the shares under p terms. It is the largest array of a fit, so it is reused."""
        size = self.sample.n_padded * (p + 2)
        if len(self._memory) < size:
            self._memory = np.empty(0)
            self._memory = np.empty(size + 16 * self.sample.n_padded)
        return self._memory[:size].reshape(-1, p + 2)

    def bin_totals(self, shares: FloatArray, covariates: Sequence[int]) -> FloatArray:
        """What `hinge_sums` needs for knots in these covariates."""
        sample = self.sample
        for c in covariates:
            if c not in self._binned:
                sample.order_statistics(c)
                order = sample.sort_orders[c]
                knot_kernels.assign_bins(sample.x[c], order, self._n_bins, self._bins[c])
                self._binned.add(c)
        totals = np.empty((sample.n_covariates, self._n_bins + 1, 2 * shares.shape[1] + 1))
        workers = min(len(self._shifts), len(covariates))
        self._threads.run(
            lambda own: knot_kernels.bin_totals(sample.blocks, shares, own, self._bins, totals),
            [np.array(covariates[w::workers]) for w in range(workers)],
        )
        return totals

    def hinge_sums(
        self, shares: FloatArray, totals: FloatArray, hinges: Sequence[Term]
    ) -> FloatArray:
        """`candidate_sums` for terms that are each one plain hinge in a covariate."""
        blocks, orders = self.sample.blocks, self.sample.sort_orders
        return knot_kernels.hinge_sums(
            blocks, shares, orders, self._bins, totals, self.table(hinges)
        )

    def _accumulate(
        self,
        table: FloatArray,
        coefficients: FloatArray,
        candidates: FloatArray,
        triangular: bool,
        concave: bool,
        shares: FloatArray,
    ) -> FloatArray:
        sums = np.empty((len(self._chunks) - 1, len(candidates), len(table) + 2))
        blocks, intervals, n_padded = (
            self.sample.blocks,
            self.sample.intervals,
            self.sample.n_padded,
        )
        model = (table, coefficients, candidates, triangular, concave, self._rule, shares)
        if len(sums) == 1:
            kernels.accumulate(blocks, intervals, n_padded, self._chunks, *model, sums)
            return sums[0]

        def work(shift: tuple[int, int]) -> None:
            chunks = self._chunks[shift[0] : shift[1] + 1]
            kernels.accumulate(blocks, intervals, n_padded, chunks, *model, sums[slice(*shift)])

        self._threads.run(work, self._shifts)
        with np.errstate(all="ignore"):  # A step that overshoots is halved by the caller.
            return sums.sum(axis=0)


def _is_indefinite(information: FloatArray) -> bool:
    """By more than the rounding error of a matrix with collinear terms."""
    ridge = 1e-9 * np.abs(information.diagonal()) + 1e-300
    try:
        np.linalg.cholesky(information + np.diag(ridge))
    except np.linalg.LinAlgError:
        return True
    return False


def _gauss_legendre(panels: int) -> FloatArray:
    """Nodes and weights, in two columns, of a composite rule on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    positions = (np.arange(panels)[:, None] + (nodes + 1) / 2).ravel()
    return np.column_stack([positions, np.tile(weights / 2, panels)]) / panels

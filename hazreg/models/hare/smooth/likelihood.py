"""The log-likelihood of a `Basis`, with its derivatives.

A row's log-hazard is fixed by its values at the breaks, and in those its information is
tridiagonal. From there the information between two terms is a weighted product of their values, so
a pass costs a few matrix products for each block of rows.

An event in (lower, upper] adds log(1 - exp(-H)), where H is the hazard over that interval.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from ....core.arrays import FloatArray, IntArray
from ....data.ties import interval_loglik
from ....numerics.newton import Derivatives
from ....numerics.threads import Threads
from .follow_up import FollowUp
from .kernels import hat_products, row_products
from .model import ONE, Basis, locate

Value = TypeVar("Value")
_BLOCKS_PER_THREAD = 4


class Block(NamedTuple):
    """Some rows, and the values that no coefficient changes."""

    follow_up: FollowUp
    basis: Basis
    """It ends with these rows' follow-up, and so do the arrays that go by break."""
    features: FloatArray
    products: FloatArray
    events: FloatArray
    """[break, row]: the hats at the time of an exact event, times its weight."""
    vague: IntArray
    """The rows whose events are known only to lie in an interval."""


class Local(NamedTuple):
    """The weighted derivatives of each row's log-likelihood by its log-hazard at the breaks."""

    loglik: float
    score: FloatArray
    """[break, row]."""
    bands: FloatArray
    """The information's diagonal and then the diagonal beside it, as from `hat_products`."""
    outer: FloatArray
    """[break, vague row]: u, where u u' is the rest of that row's information."""


class Likelihood:
    def __init__(
        self,
        basis: Basis,
        follow_up: FollowUp,
        features: Sequence[FloatArray] | None,
        threads: Threads,
    ) -> None:
        """Without the `features` of each source, each pass computes them, to save memory."""
        self.basis, self.follow_up, self._threads = basis, follow_up, threads
        self._features, self._spans = features, basis.blocks(len(follow_up))
        self._kept: dict[int, Block] = {}

    def over_blocks(
        self, coefficients: FloatArray, function: Callable[[Block, Local], Value]
    ) -> Iterator[Value]:
        """The `function` of each block of rows, in their order for any number of threads."""

        def work(rows: slice) -> Value:
            block = self._kept.get(rows.start) or self._block(rows)
            with np.errstate(all="ignore"):  # A step that overshoots is halved by the caller.
                return function(block, self._local(block, coefficients))

        batch = _BLOCKS_PER_THREAD * self._threads.count
        for first in range(0, len(self._spans), batch):
            yield from self._threads.map(work, self._spans[first : first + batch])

    def total(
        self, coefficients: FloatArray, function: Callable[[Block, Local], FloatArray]
    ) -> FloatArray:
        return functools.reduce(np.add, self.over_blocks(coefficients, function))

    def derivatives(self, coefficients: FloatArray) -> Derivatives:
        size = len(self.basis)
        loglik, score, information = 0.0, np.zeros(size), np.zeros((size, size))
        with np.errstate(all="ignore"):
            for part in self.over_blocks(coefficients, self._sums):
                loglik += part[0]
                score += part[1]
                information += part[2]
        return loglik, score, information

    def score_variance(self, coefficients: FloatArray) -> FloatArray:
        """The variance of the score, from how it varies between the independent units."""
        basis = self.basis

        def sums(block: Block, local: Local) -> tuple[FloatArray, IntArray, FloatArray]:
            scores, own = block.basis.at(block.products, local.score), block.follow_up
            starts = np.flatnonzero(np.diff(own.groups, prepend=-1))
            totals = np.add.reduceat(scores / np.sqrt(own.copies), starts, axis=1)
            # The first and last groups may go on in other blocks.
            ends, inner = np.unique([0, len(starts) - 1]), totals[:, 1:-1]
            return inner @ inner.T, own.groups[starts[ends]], totals[:, ends].T

        variance, cut = np.zeros((len(basis), len(basis))), dict[int, FloatArray]()
        for squares, groups, totals in self.over_blocks(coefficients, sums):
            variance += squares
            for group, total in zip(groups.tolist(), totals, strict=True):
                cut[group] = cut.get(group, 0.0) + total
        joined = np.array(list(cut.values()))
        return variance + joined.T @ joined

    def _block(self, rows: slice) -> Block:
        own = self.follow_up.take(rows)
        basis = self.basis.up_to(own.upper.max())
        if self._features is None:
            features = basis.features(own.x)
        else:
            features = np.vstack([np.ones(len(own)), *(each[:, rows] for each in self._features)])
        exact = np.flatnonzero(own.event & (own.lower == own.upper))
        interval, share = locate(basis.breaks, own.upper[exact])
        events = np.zeros((len(basis.breaks), len(own)))
        events[interval, exact] = own.weights[exact] * (1 - share)
        events[interval + 1, exact] = own.weights[exact] * share
        vague = np.flatnonzero(own.event & (own.lower < own.upper))
        block = Block(own, basis, features, basis.products(features), events, vague)
        if self._features is not None:
            self._kept[rows.start] = block
        return block

    def _local(self, block: Block, coefficients: FloatArray) -> Local:
        basis, own, vague = block.basis, block.follow_up, block.vague
        log_hazard = basis.shapes.T @ basis.loadings(coefficients, block.products)
        log_hazard += basis.level(coefficients)[:, None]
        bands = integrated(basis.breaks, log_hazard, own.entry, own.lower, own.weights)
        expected = hat_integrals(bands)
        loglik = float(np.vdot(block.events, log_hazard) - expected.sum())
        score, outer = block.events - expected, expected[:, :0]
        if len(vague):
            there = log_hazard.take(vague, axis=1)
            ends = own.lower[vague], own.upper[vague]
            within = integrated(basis.breaks, there, *ends, np.ones(len(vague)))
            gradient, weights = hat_integrals(within), own.weights[vague]
            value, slope, curvature = interval_loglik(gradient.sum(axis=0))
            loglik += float(weights @ value)
            score[:, vague] += gradient * (weights * slope)
            bands[:, vague] -= within * (weights * slope)
            outer = gradient * np.sqrt(-weights * curvature)
        return Local(loglik, score, bands, outer)

    def _sums(self, block: Block, local: Local) -> Derivatives:
        basis, z = block.basis, block.products
        baseline, first = basis.baseline, len(basis.baseline)
        shape_of = basis.terms[:, 0].copy()
        g = basis.shapes[shape_of]
        by_shape = basis.shapes @ local.score
        score = np.empty(len(basis))
        score[:first] = baseline @ local.score.sum(axis=1)

        information = np.empty((len(basis), len(basis)))
        with_baseline = times_bands(baseline, local.bands.sum(axis=1))
        with_terms = times_bands(g, z @ local.bands.T)
        if len(block.vague):
            with_baseline += baseline @ local.outer @ local.outer.T
            outer = (basis.shapes @ local.outer)[shape_of] * z.take(block.vague, axis=1)
            with_terms += outer @ local.outer.T
        information[:first, :first] = with_baseline @ baseline.T
        information[first:, :first] = with_terms @ baseline.T
        information[:first, first:] = information[first:, :first].T

        between, among = shape_information(basis.shapes, block, local), information[first:, first:]
        for shape, terms in basis.runs:
            score[first:][terms] = z[terms] @ by_shape[shape]
            start = terms.start
            if shape == ONE:  # Most terms are here, and a product with itself costs half.
                rooted = z[terms] * np.sqrt(np.maximum(between[ONE, ONE], 0.0))
                among[terms, terms], start = rooted @ rooted.T, terms.stop
            later = row_products(z, np.arange(start, len(z)), between[shape], shape_of[start:])
            among[start:, terms] = later @ z[terms].T
            among[terms, start:] = among[start:, terms].T
        return local.loglik, score, information


def shape_information(shapes: FloatArray, block: Block, local: Local) -> FloatArray:
    """[shape, shape, row]: each row's information about its loadings on the `shapes`."""
    count, beside = len(shapes), shapes[:, None, :-1] * shapes[:, 1:]
    pairs = np.concatenate([shapes[:, None] * shapes, beside + beside.transpose(1, 0, 2)], axis=2)
    between = (pairs.reshape(count**2, -1) @ local.bands).reshape(count, count, -1)
    if len(block.vague):
        outer = shapes @ local.outer
        between[:, :, block.vague] += outer[:, None] * outer
    return between


def integrated(
    breaks: FloatArray,
    log_hazard: FloatArray,
    starts: FloatArray,
    stops: FloatArray,
    weights: FloatArray,
) -> FloatArray:
    bands = np.empty((2 * len(breaks) - 1, log_hazard.shape[1]))
    hat_products(breaks, log_hazard, starts, stops, weights, bands)
    return bands


def hat_integrals(bands: FloatArray) -> FloatArray:
    """The integrals against the hats themselves, which sum to 1."""
    count = (len(bands) + 1) // 2
    sums = bands[:count].copy()
    sums[:-1] += bands[count:]
    sums[1:] += bands[count:]
    return sums


def times_bands(functions: FloatArray, bands: FloatArray) -> FloatArray:
    """Each row of `functions` times a tridiagonal matrix, its own if `bands` has a row for each."""
    count = functions.shape[1]
    product = functions * bands[..., :count]
    product[:, :-1] += functions[:, 1:] * bands[..., count:]
    product[:, 1:] += functions[:, :-1] * bands[..., count:]
    return product

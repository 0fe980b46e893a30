"""Predicted curves that know their own standard errors, by the delta method."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ....core.arrays import FloatArray, IntArray
from ....curves.spline import SplineHazards
from .kernels import combine
from .likelihood import hat_integrals, integrated
from .model import Basis, interpolate

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(3)


@dataclass(frozen=True, eq=False, kw_only=True)
class SmoothHazards(SplineHazards):
    """The first loading is 1, for the baseline, and the others are for the basis's shapes."""

    basis: Basis
    coefficients: FloatArray
    covariance: FloatArray
    x: FloatArray

    @classmethod
    def of(
        cls, basis: Basis, coefficients: FloatArray, covariance: FloatArray, x: FloatArray
    ) -> Self:
        own = np.zeros((len(basis.shapes), len(basis.terms)))
        own[basis.terms[:, 0], np.arange(len(basis.terms))] = coefficients[len(basis.baseline) :]
        loadings = np.ones((len(x), len(basis.shapes) + 1))
        for rows in basis.blocks(len(x)):
            loadings[rows, 1:] = combine(own, basis.products(basis.features(x[rows]))).T
        table = np.vstack([basis.level(coefficients), basis.shapes])

        def shapes(times: FloatArray) -> FloatArray:
            return np.moveaxis(interpolate(basis.breaks, table, times), 0, -1)

        plain = SplineHazards.interpolating(np.union1d(0.0, basis.breaks), shapes, 1, loadings)
        model = {"coefficients": coefficients, "covariance": covariance, "x": x}
        return cls(plain.breaks, plain.polynomials, loadings, basis=basis, **model)

    def take(self, subjects: slice | IntArray) -> Self:
        return replace(super().take(subjects), x=self.x[subjects])

    def log_survival_se(self, times: FloatArray) -> FloatArray:
        errors = np.empty((len(self), times.shape[1]))
        for rows in self.basis.blocks(len(self)):
            part = self.take(rows)
            products = part._products()
            for j, column in enumerate(np.broadcast_to(times, errors.shape)[rows].T):
                errors[rows, j] = self._se(self.basis.at(products, part._hat_hazards(column)))
        return errors

    def log_hazard_ratio_se(self, reference: Self, times: FloatArray) -> FloatArray:
        differences = (self._products() - reference._products()).T
        errors = np.empty((len(self), times.shape[1]))
        for row, difference in zip(errors, differences, strict=True):
            gradients = self.basis.values(difference[:, None], times[0])
            gradients[: len(self.basis.baseline)] = 0.0
            row[:] = self._se(gradients)
        return errors

    def mean_gradients(self, weights: FloatArray, times: FloatArray) -> FloatArray:
        corners = np.append(self.breaks, [] if self.starts is None else self.starts.min())
        edges = np.union1d(corners[corners < times.max()], times)
        halves = np.diff(edges)[:, None] / 2
        nodes = np.append(times, edges[:-1, None] + halves * (1 + _NODES))
        basis, gradients = self.basis, np.zeros((len(nodes), len(self.basis)))
        first, shares = len(basis.baseline), weights / weights.sum()
        for rows in basis.blocks(len(self)):
            part = self.take(rows)
            products = part._products()
            for gradient, node in zip(gradients, nodes, strict=True):
                hats = part._hat_hazards(np.full(len(part), node))
                hats *= -shares[rows] * np.exp(-hats.sum(axis=0))
                gradient[:first] += basis.baseline @ hats.sum(axis=1)
                by_shape = basis.shapes @ hats
                for shape, terms in basis.runs:
                    gradient[first:][terms] += products[terms] @ by_shape[shape]
        pieces = gradients[len(times) :].reshape(len(halves), len(_NODES), len(basis))
        areas = np.vstack([np.zeros(len(basis)), np.cumsum(_WEIGHTS @ pieces * halves, axis=0)])
        return np.stack([gradients[: len(times)], areas[np.searchsorted(edges, times)]])

    def _products(self) -> FloatArray:
        return self.basis.products(self.basis.features(self.x))

    def _se(self, gradients: FloatArray) -> FloatArray:
        return np.sqrt(np.maximum(np.sum(self.covariance @ gradients * gradients, axis=0), 0.0))

    def _hat_hazards(self, times: FloatArray) -> FloatArray:
        """[break, subject]: the gradient of the cumulative hazard up to each subject's time."""
        basis, breaks = self.basis, self.basis.breaks
        log_hazard = np.vstack([basis.level(self.coefficients), basis.shapes]).T @ self.loadings.T
        starts = np.zeros(len(self)) + (0.0 if self.starts is None else self.starts[:, 0])
        times = np.maximum(times, starts)
        hats = hat_integrals(integrated(breaks, log_hazard, starts, times, np.ones(len(self))))
        for end, limit in ((0, np.minimum), (-1, np.maximum)):  # The hazard is level outside.
            outside = limit(times, breaks[end]) - limit(starts, breaks[end])
            hats[end] += outside * np.exp(log_hazard[end])
        return hats

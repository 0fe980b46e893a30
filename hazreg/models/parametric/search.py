"""Newton's method for likelihoods that need not be concave, with or without linear constraints."""

from collections.abc import Callable

import numpy as np

from ...core.arrays import FloatArray
from ...numerics.newton import COLLINEAR, Derivatives, Maximum, maximise, newton_step

SETTLED = 2e-3
"""A parameter whose next step is larger than this, in units of its column's spread, diverges."""
_MAX_ITERATIONS = 150
_MARGIN = 1e-9
"""Constraints are met by this much, so that rounding cannot break them."""
_BINDING = 1e-7
_OVERFLOWING = 1e150
"""A step that ends at so large an information was too long, and its products would overflow."""


def find_maximum(
    derivatives: Callable[[FloatArray], Derivatives],
    start: FloatArray,
    rough: bool,
    precise: bool,
    constraints: FloatArray | None = None,
) -> tuple[Maximum, bool]:
    """Where the search ends, and whether that is a maximum. `rough` derivatives are differences.

    Unless it is `precise`, it stops once the log-likelihood plus the next gain is accurate.
    The product of `constraints` and the parameters is kept positive, as it must be at the `start`.
    """
    concave = True

    def uphill(parameters: FloatArray) -> Derivatives:
        nonlocal concave
        loglik, score, information = derivatives(parameters)
        if not np.abs(information).max(initial=0.0) < _OVERFLOWING:
            return -np.inf, score, information
        if np.isfinite(loglik):
            if constraints is not None:
                binding = constraints[constraints @ parameters < _BINDING]
                information = _stiffened(information, binding)
            # Where the likelihood is not concave, Newton's step would climb towards a saddle.
            curvatures, axes = np.linalg.eigh(information)
            concave = bool(curvatures.min(initial=1.0) > 0)
            if not concave:
                floor = 1e-6 * np.abs(curvatures).max()
                information = (axes * np.maximum(np.abs(curvatures), floor)) @ axes.T
            if constraints is not None:
                # This is the Lagrangian's score, whose Newton step meets the constraints.
                score = information @ _feasible_step(parameters, score, information, constraints)
        return loglik, score, information

    def is_peak(found: Maximum) -> bool:
        return concave and bool(found.whitener.any(axis=1).all())

    best = maximise(
        uphill, start, 1e-6 if not precise else 1e-7 if rough else 1e-9, _MAX_ITERATIONS
    )
    regular = best.converged and is_peak(best)
    if precise and regular and best.gain > 1e-17 and np.abs(best.step).max() < SETTLED:
        at_best = (best.loglik, best.score, best.information)
        polished = maximise(uphill, best.coefficients, 1e-17, 1 if rough else 2, at_best)
        best = polished._replace(iterations=best.iterations + polished.iterations)
        regular = is_peak(best)  # A ridge of equal maxima shows only from its very top.
    return best, regular


def _stiffened(information: FloatArray, binding: FloatArray) -> FloatArray:
    """At a maximum, the likelihood need be concave only along the constraints that are `binding`.

    If it is not so across them, curvature is added there. That changes no step along them.
    """
    curvatures = np.linalg.eigvalsh(information)
    if curvatures[0] > 0 or not len(binding):
        return information
    _, sizes, axes = np.linalg.svd(binding, full_matrices=False)
    across = axes[sizes > 1e-8 * sizes[0]]
    for factor in (2, 10, 100, 1e3, 1e4, 1e5, 1e6):
        added = -factor * curvatures[0] * across.T @ across
        if np.linalg.eigvalsh(information + added)[0] > 0:
            return information + 2 * added
    return information


def _feasible_step(
    parameters: FloatArray, score: FloatArray, information: FloatArray, constraints: FloatArray
) -> FloatArray:
    """The step that meets the constraints and is nearest to Newton's, in the information's norm.

    This least-distance problem is dual to non-negative least squares (Lawson and Hanson, 1974).
    """
    whitener, step, _ = newton_step(information, score, COLLINEAR)
    shortfall = _MARGIN - constraints @ (parameters + step)
    if not shortfall.max() > 0:
        return step
    normals = whitener @ constraints.T
    lengths = np.maximum(np.linalg.norm(normals, axis=0), 1e-100)
    distance = (shortfall / lengths).max()
    system = np.vstack([normals, shortfall / distance]) / lengths
    system /= np.linalg.norm(system, axis=0)
    residual = _nonnegative_residual(system, np.append(np.zeros(len(step)), 1.0))
    return step - distance * (residual[:-1] / residual[-1]) @ whitener


def _nonnegative_residual(system: FloatArray, target: FloatArray) -> FloatArray:
    """What is left of `target` by its best fit with coefficients >= 0, by active sets.

    SciPy's nnls stops short of the minimum on columns as nearly parallel as these.
    """
    active, fit, residual = np.empty(0, dtype=np.int64), np.empty(0), target
    while True:
        gains = residual @ system
        gains[active] = 0.0
        if not gains.max() > 1e-14:
            return residual
        active, fit = np.append(active, gains.argmax()), np.append(fit, 0.0)
        while (falling := (free := np.linalg.lstsq(system[:, active], target, None)[0]) < 0).any():
            shares = np.where(falling, fit / np.where(falling, fit - free, 1.0), np.inf)
            kept = np.arange(len(fit)) != shares.argmin()
            active, fit = active[kept], (fit + shares.min() * (free - fit))[kept]
        fit, before, residual = free, residual, target - system[:, active] @ free
        if not residual @ residual < before @ before:
            return residual

"""The three conditions: gradient smoothness, strong concavity and smoothness."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.optimize import brentq

from ..optimize.surrogate import DomainError
from ..support.arguments import Seed, read_amount, read_seed
from ..support.arrays import Floats
from .calculus import derivative, jacobian, length_and_slope, search_ball, second_derivative, sphere_points
from .iteration import Population, score

# Derivatives are taken by differences, so on a ridge gamma can fall this far short of lambda.
_ROUNDING = 1e-7
_FIRST_RADIUS = 0.05
_RADIUS_FACTOR = 4.0
_LARGEST_RADIUS = 1e6
_RADIUS_TOLERANCE = 0.01


class ConditionsError(ValueError):
    """A theorem's conditions fail, so it gives no bound."""


@dataclass(frozen=True)
class Conditions:
    """The constants in a ball around the optimum. For a radius above 0 they are estimates, found by search.

    Parameters
    ----------
    gamma
        Gradient smoothness: how fast the log-likelihood's gradient departs from that of q, the surrogate at the
        optimum, per unit of distance from the optimum.
    lambda_
        Strong concavity: the least curvature of -q.
    mu
        Smoothness: the greatest curvature of -q.
    radius
        That of the ball.

    Attributes
    ----------
    hold
        Whether gamma is below lambda, as the theorems require.
    step
        The step size for which they are stated, 2 / (mu + lambda).
    """

    gamma: float
    lambda_: float
    mu: float
    radius: float

    @property
    def hold(self) -> bool:
        return self.gamma < self.lambda_ * (1 - _ROUNDING)

    @property
    def step(self) -> float:
        return 2 / (self.mu + self.lambda_)

    @property
    def margin(self) -> float:
        """lambda - gamma, on which every bound rests."""
        if not self.hold:
            raise ConditionsError(str(self))
        return self.lambda_ - self.gamma

    @property
    def contraction(self) -> float:
        """The factor by which first-order EM at `step` shrinks the error on the population, at worst."""
        return 1 - self.step * self.margin

    def __str__(self) -> str:
        place = f"Estimated within radius {self.radius:.3g}" if self.radius else "At the optimum"
        values = f"{place}: gamma = {self.gamma:.4g}, lambda = {self.lambda_:.4g}, mu = {self.mu:.4g}."
        if self.hold:
            return f"{values} The contraction factor is {self.contraction:.4g}."
        advice = " Try a radius below basin_radius." if self.radius else ""
        return f"{values} The conditions fail, since gamma is not below lambda, so there is no bound.{advice}"


def estimate_conditions(population: Population, radius: float = 0.0, seed: Seed = 0) -> Conditions:
    """gamma, lambda and mu at the optimum, or the worst values that a search finds within `radius` of it.

    Parameters
    ----------
    population
        The model and its true parameters.
    radius
        That of the ball around the optimum. At 0 no search is needed.
    seed
        An integer or a NumPy generator, which fixes the result.

    Returns
    -------
    Conditions
        The three constants, and the contraction factor that follows from them.

    Examples
    --------
    >>> from pgm_hlc.convergence import MixturePopulation
    >>> estimate_conditions(MixturePopulation([2, 0]), radius=0.5).hold
    True
    """
    return _Surroundings(population, seed).conditions(read_amount("radius", radius))


def basin_radius(population: Population, seed: Seed = 0) -> float:
    """An estimate, to 1%, of the largest radius within which gamma < lambda. It is 0 if that fails at the optimum.

    Parameters
    ----------
    population
        The model and its true parameters.
    seed
        An integer or a NumPy generator, which fixes the result.

    Returns
    -------
    float
        The radius, which is infinite if no limit is found.
    """
    surroundings = _Surroundings(population, seed)
    if not surroundings.conditions(0).hold:
        return 0.0

    @cache
    def margin(radius: float) -> float:
        try:
            return surroundings.concavity(radius) - surroundings.gamma(radius)
        except DomainError:
            return -surroundings.concavity(0)

    inside = 0.0
    outside = _FIRST_RADIUS * margin(0) / surroundings.concavity(0)  # slow EM has a small basin
    while margin(outside) > 0:
        if outside > _LARGEST_RADIUS:
            return math.inf
        inside = outside
        outside = _RADIUS_FACTOR * outside
    return float(brentq(margin, inside, outside, rtol=_RADIUS_TOLERANCE))


class _Surroundings:
    """The oracle surrogate q and the gradient gap, as functions of the offset from the optimum."""

    def __init__(self, population: Population, seed: Seed) -> None:
        self._population = population
        self._oracle = population.surrogate(population.optimum)
        centre = np.zeros_like(population.optimum)
        self._curvatures = np.linalg.eigvalsh(jacobian(self._descent, centre))
        rates, directions = np.linalg.eigh(jacobian(self._gap, centre))
        self._gamma = float(abs(rates).max())
        slowest = directions[:, abs(rates).argmax()]
        self._sphere = np.vstack([sphere_points(1.0, len(centre), read_seed(seed)), slowest, -slowest])

    def conditions(self, radius: float) -> Conditions:
        return Conditions(self.gamma(radius), self.concavity(radius), self._largest_curvature(radius, 1), radius)

    def gamma(self, radius: float) -> float:
        def ratio(offset: Floats) -> tuple[float, Floats]:
            length, slope = length_and_slope(self._gap, offset)
            distance = float(np.linalg.norm(offset))
            return length / distance, slope / distance - length * offset / distance**3

        def screen(offset: Floats) -> float:
            return float(np.linalg.norm(self._gap(offset)))

        return max(self._gamma, search_ball(ratio, screen, radius * self._sphere)) if radius else self._gamma

    def concavity(self, radius: float) -> float:
        return -self._largest_curvature(radius, -1)

    def _largest_curvature(self, radius: float, sign: int) -> float:
        """The largest eigenvalue in the ball of `sign` times the Hessian of -q."""

        def eigenvalue(offset: Floats) -> tuple[float, Floats]:
            values, vectors = np.linalg.eigh(sign * jacobian(self._descent, offset))
            return float(values[-1]), sign * second_derivative(self._descent, offset, vectors[:, -1])

        def screen(offset: Floats) -> float:
            return float(sign * offset @ derivative(self._descent, offset, offset / radius))

        at_centre = float((sign * self._curvatures).max())
        return max(at_centre, search_ball(eigenvalue, screen, radius * self._sphere)) if radius else at_centre

    def _descent(self, offset: Floats) -> Floats:
        return -self._oracle.gradient(self._population.optimum + offset)

    def _gap(self, offset: Floats) -> Floats:
        return score(self._population, self._population.optimum + offset) + self._descent(offset)

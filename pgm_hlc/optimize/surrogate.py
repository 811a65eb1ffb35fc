"""EM for any model: what a problem provides, and the updates that need nothing more."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from ..support.arrays import Floats

_MOST_HALVINGS = 60
_ROUNDING = 1e-14  # of the surrogate, relative


class DomainError(ValueError):
    """The parameters describe no distribution."""


class Surrogate(Protocol):
    """Q(theta | given): the expected complete-data log-likelihood, up to a constant, after an E-step at `given`.

    Attributes
    ----------
    value
        `value(theta)` is Q(theta | given), as a mean per row.
    gradient
        `gradient(theta)` is its gradient in theta.
    maximizer
        `maximizer()` is the theta at which it is highest: the result of the M-step.
    """

    def value(self, theta: Floats) -> float: ...

    def gradient(self, theta: Floats) -> Floats: ...

    def maximizer(self) -> Floats: ...


class Problem(Protocol):
    """A model with a sample or a population. Parameters are a vector, and all values are means per row.

    Attributes
    ----------
    log_likelihood
        `log_likelihood(theta)` is the mean log-likelihood of a row.
    surrogate
        `surrogate(given)` takes an E-step at the parameters `given`, and returns the `Surrogate`.
    """

    def log_likelihood(self, theta: Floats) -> float: ...

    def surrogate(self, given: Floats) -> Surrogate: ...


Update = Callable[[Surrogate, Floats], Floats]


@dataclass(frozen=True)
class Standard:
    """The usual EM update: go to the surrogate's maximum.

    Examples
    --------
    >>> from pgm_hlc.convergence import Linkage, iterate
    >>> iterate(Linkage(), [0.5], n_steps=1, update=Standard()).round(4).tolist()
    [[0.5], [0.6082]]
    """

    def __call__(self, surrogate: Surrogate, theta: Floats) -> Floats:
        return surrogate.maximizer()


@dataclass(frozen=True)
class FirstOrder:
    """The first-order EM update: add `step` times the surrogate's gradient.

    Parameters
    ----------
    step
        The step size. The theorems take `Conditions.step`.
    """

    step: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.step < math.inf:
            raise ValueError(f"step must be a finite number above 0, not {self.step!r}.")

    def __call__(self, surrogate: Surrogate, theta: Floats) -> Floats:
        return theta + self.step * surrogate.gradient(theta)


@dataclass(frozen=True)
class Generalized:
    """Go a `share` of the way to where `proposal` leads, and halve that until the surrogate does not fall.

    Parameters
    ----------
    proposal
        The update that gives the direction.
    share
        The part of its step to try first.
    """

    proposal: Update = Standard()
    share: float = 0.5

    def __post_init__(self) -> None:
        if not 0 < self.share < math.inf:
            raise ValueError(f"share must be a finite number above 0, not {self.share!r}.")

    def __call__(self, surrogate: Surrogate, theta: Floats) -> Floats:
        move = self.share * (self.proposal(surrogate, theta) - theta)
        now = surrogate.value(theta)
        for _ in range(_MOST_HALVINGS):
            with suppress(DomainError):
                if surrogate.value(theta + move) >= now - _ROUNDING * abs(now):
                    return theta + move
            move /= 2
        return theta

"""What kind of point EM has reached."""

from __future__ import annotations

from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigvalsh

from ..optimize.surrogate import Problem
from .calculus import jacobian
from .iteration import read_vector, score

Kind = Literal["maximum", "saddle", "ridge", "not_stationary"]

# A rate this near 1 is as slow as the default stopping rule allows for.
_FLAT = 1e-5
_NEGLIGIBLE_GAIN = 1e-10  # of the surrogate, per row


class PointVerdict(NamedTuple):
    kind: Kind
    rate: float  # plain EM's: the largest share of the information that is missing in any direction


def classify_point(problem: Problem, theta: ArrayLike) -> PointVerdict:
    """Classify a point inside any problem's parameter space. For a fitted tree, use `convergence_report`.

    Parameters
    ----------
    problem
        A sample or a population.
    theta
        The vector of parameters.

    Returns
    -------
    kind : str
        "maximum", "saddle", "ridge" or "not_stationary".
    rate : float
        The factor by which a plain EM step multiplies the error in the slowest direction.

    Examples
    --------
    >>> from pgm_hlc.convergence import Murray
    >>> classify_point(Murray(), [2.5, 2.5, 0]).kind
    'saddle'
    """
    theta = read_vector("theta", theta)
    surrogate = problem.surrogate(theta)
    complete = -jacobian(surrogate.gradient, theta)
    observed = -jacobian(partial(score, problem), theta)
    is_stationary = surrogate.value(surrogate.maximizer()) - surrogate.value(theta) < _NEGLIGIBLE_GAIN
    if np.linalg.eigvalsh(complete)[0] <= 0:  # far from its maximum, the surrogate need not be concave
        return PointVerdict("ridge" if is_stationary else "not_stationary", np.nan)
    rate = 1 - float(eigvalsh(observed, complete)[0])
    return PointVerdict(kind_of_stationary(rate) if is_stationary else "not_stationary", rate)


def kind_of_stationary(rate: float) -> Kind:
    """EM returns to a maximum, rests anywhere on a ridge, and leaves a saddle."""
    return "maximum" if rate < 1 - _FLAT else "ridge" if rate <= 1 + _FLAT else "saddle"

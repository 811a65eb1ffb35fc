"""The upper level of a multilevel model, whose latent has one state for all rows of a cluster.

The rows are first passed with equal potentials on that latent, which gives each row's likelihood under each state.
Summing their logarithms gives the clusters' posteriors. Potentials that turn each row's posterior into its cluster's
then make an ordinary pass right for everything else.
"""

from typing import NamedTuple

import numpy as np

from ..support.arrays import Floats, Ints

_TINY = 1e-300


class UpperLevel(NamedTuple):
    log_posteriors: Floats  # (..., state, cluster)
    log_ratios: Floats  # (..., cluster): its log-likelihood, less that of its rows under the equal potentials
    corrections: Floats  # (..., state, row): the logarithms of the potentials

    @property
    def posteriors(self) -> Floats:
        return np.exp(self.log_posteriors)


def solve_upper_level(row_posteriors: Floats, log_priors: Floats, weights: Floats, starts: Ints) -> UpperLevel:
    """Return the upper level of rows that are sorted by cluster.

    A row's weight counts it so many times in its cluster. `row_posteriors` is (..., state, row), and `log_priors`
    (..., state, cluster). `starts` are the first rows.
    """
    row_logs = np.log(np.maximum(row_posteriors, _TINY))
    logs = np.add.reduceat(row_logs * weights, starts, axis=-1) + log_priors
    peaks = logs.max(axis=-2, keepdims=True)
    log_ratios = peaks + np.log(np.exp(logs - peaks).sum(axis=-2, keepdims=True))
    logs -= log_ratios
    corrections = logs.repeat(np.diff(starts, append=len(weights)), axis=-1) - row_logs
    return UpperLevel(logs, log_ratios[..., 0, :], corrections)


def first_rows(clusters: Ints) -> Ints:
    """The first row of each cluster, for rows that are sorted by cluster."""
    return np.flatnonzero(np.diff(clusters, prepend=-1))

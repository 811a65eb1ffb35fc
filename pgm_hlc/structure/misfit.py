"""How much of the dependence between two columns a model leaves unexplained, in units of log-likelihood."""

from functools import cached_property

import numpy as np

from ..support.arrays import Floats
from ..support.workers import Workers
from .fit import FittedTree
from .leaves import Leaves, Singles

_ROWS_AT_ONCE = 2048
# A product's variance is 1 under independence, which overstates the evidence of rare answers. With this share of the
# observed variance the statistic is close to a likelihood ratio.
_OBSERVED_SHARE = 0.25


class ScoreProducts:
    """The sums of products of the columns' standardised scores."""

    def __init__(self, leaves: Leaves, workers: Workers) -> None:
        self._leaves = leaves
        n_features = len(leaves.features)
        self._products, squares = np.zeros((2, n_features, n_features), dtype=np.float32)
        gaps, self._gaps_of = np.unique(leaves.gap_feature, return_inverse=True)
        self._n_answered = np.zeros((len(gaps), len(gaps)), dtype=np.float32)

        def add(job: tuple[Singles, Singles]) -> None:
            total, values = job
            total += values @ values.T

        for row in range(0, leaves.features.shape[1], _ROWS_AT_ONCE):
            workers.report()
            features = leaves.features[:, row : row + _ROWS_AT_ONCE]
            roots = np.sqrt(leaves.weights[:, row : row + _ROWS_AT_ONCE])
            scores = leaves.standardizer @ features
            answered = 1 - features[gaps] * (gaps > 0)[:, None]
            jobs = (self._products, scores * roots), (squares, scores**2 * roots), (self._n_answered, answered * roots)
            workers.map(add, jobs)
        squares *= _OBSERVED_SHARE
        squares += (1 - _OBSERVED_SHARE) * self._n_pairs(list(range(n_features))) + 1e-9
        self._precisions = np.divide(0.5, squares, out=squares)

    def misfit(self, columns: list[int], expected: Floats | float) -> Floats:
        """(one of `columns`, column), beyond chance. `expected` is the mean product of their scores with all scores."""
        leaves = self._leaves
        features = leaves.own_features_of(columns)[1:]
        squares = (self._products[features] - self._n_pairs(features) * expected) ** 2 * self._precisions[features]
        sizes = np.diff(leaves.feature_at)[columns]
        by_pair = np.add.reduceat(np.add.reduceat(squares, np.cumsum(sizes) - sizes), leaves.feature_at[:-1], axis=1)
        misfit: Floats = by_pair - np.outer(self._n_free[columns], self._n_free / 2)
        misfit[range(len(columns)), columns] = 0
        return misfit

    @cached_property
    def dependence(self) -> Singles:
        """(column, column): the misfit of independence."""
        blocks = np.array_split(np.arange(len(self._leaves)), len(self._leaves) // 256 + 1)
        return np.concatenate([self.misfit(block.tolist(), 0.0) for block in blocks], dtype=np.float32)

    @cached_property
    def _n_free(self) -> Floats:
        leaves = self._leaves
        n_scores = np.array(leaves.n_parameters, dtype=np.float64)
        n_scores[list(leaves.scored)] = [each.n_scores for each in leaves.scored.values()]
        return n_scores

    def _n_pairs(self, features: list[int]) -> Singles:
        if len(self._n_answered) == 1:
            return self._n_answered
        return self._n_answered[self._gaps_of[features]][:, self._gaps_of]


def implied_scores(fit: FittedTree) -> dict[int, Floats]:
    """For each latent, (state, feature): the mean score of every column, near or far."""
    leaves = fit.leaves
    places = fit.layout.places
    own_scores = (leaves.standardizer @ leaves.if_answered(fit.means).T).T
    below = {latent: np.zeros((place.card, own_scores.shape[1])) for latent, place in places.items()}
    sent = {}
    for latent, place in reversed(places.items()):
        below[latent][:, place.features] += own_scores[: place.card, place.features]
        if place.parent is not None:
            sent[latent] = fit.conditional(place.parent, latent) @ below[latent]
            below[place.parent] += sent[latent]
    for latent, place in places.items():
        if place.parent is not None:
            below[latent] += fit.conditional(latent, place.parent) @ (below[place.parent] - sent.pop(latent))
    return below

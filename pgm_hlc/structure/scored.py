"""Ordinal, Poisson and Gaussian columns, whose features are a standard *score* and, if Gaussian, its square.

A *clique* is a few Gaussian columns among which pouches may form. Its features are the products of (1, scores) with
each other, in the rows that answer all of it, and 0 elsewhere. In those other rows its columns count as independent.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln, xlogy

from ..engine.observations import Observations
from ..families.gaussian import Gaussian
from ..families.loglinear import Ordinal
from ..families.poisson import Poisson
from ..support.arrays import MISSING, Floats, Ints
from .columns import SearchColumns
from .scored_step import EQUAL_VARIANCES, GAUSSIAN, ORDINAL, POISSON

_LARGEST_CLIQUE = 10
MOST_FEATURES = 10  # of a numeric column, with its share of its clique's
_LEAST_COMPLETE = 0.5  # the share of a column's answers that must lie in its clique's complete rows
_LEAST_SHARE = 1e-9


@dataclass(frozen=True, eq=False)
class Scored:
    """One column in some rows."""

    kind: int
    values: Floats  # with NaN for a gap
    weights: Floats
    card: int = 1  # if it is ordinal
    resolution: float = 1.0
    like: "Scored | None" = None  # the column in more rows, whose features it keeps

    @cached_property
    def _answers(self) -> tuple[Floats, Floats]:
        is_answered = ~np.isnan(self.values)
        return self.values[is_answered], self.weights[is_answered]

    @cached_property
    def total_weight(self) -> float:
        return float(self._answers[1].sum())

    @cached_property
    def centre(self) -> float:
        return self.like.centre if self.like else float(np.dot(*self._answers)) / (self.total_weight or 1)

    @cached_property
    def deviation(self) -> float:
        """A sample of the rows may have a single value."""
        if self.like:
            return self.like.deviation
        values, weights = self._answers
        return math.sqrt((values - self.centre) ** 2 @ weights / (self.total_weight or 1)) or self.resolution

    @property
    def scores(self) -> Floats:
        return np.nan_to_num((self.values - self.centre) / self.deviation)

    @property
    def n_own(self) -> int:
        """Its features, but for that of its gaps."""
        return 2 if self.kind in (GAUSSIAN, EQUAL_VARIANCES) else 1

    @property
    def has_gaps(self) -> bool:
        return self.like.has_gaps if self.like else len(self._answers[0]) < len(self.values)

    @property
    def features(self) -> list[Floats]:
        powers = [self.scores**power for power in range(1, self.n_own + 1)]
        return [*powers, np.isnan(self.values).astype(np.float64)] if self.has_gaps else powers

    @property
    def n_parameters(self) -> int:
        """For each state of its parent."""
        return 2 if self.kind == GAUSSIAN else 1

    @cached_property
    def answer_scores(self) -> Floats:
        return (np.arange(self.card) - self.centre) / self.deviation

    @cached_property
    def answer_shares(self) -> Floats:
        counts = np.bincount(self._answers[0].astype(np.int64), self._answers[1], self.card)
        return np.maximum(counts / (self.total_weight or 1), _LEAST_SHARE)

    @property
    def facts(self) -> list[float]:
        """What its M-step needs beside the statistics."""
        if self.kind == ORDINAL:
            return [self.card, *self.answer_scores, *self.answer_shares]
        if self.kind == POISSON:
            return [max(self.centre, _LEAST_SHARE), self.deviation]
        values, weights = self._answers
        most_tied = np.bincount(np.unique(values, return_inverse=True)[1], weights, 1).max()
        return [self.resolution / self.deviation, most_tied]

    def fixed_score(self, penalty: float) -> float:
        """The part of the penalised log-likelihood that no tree changes, and that the M-step leaves out."""
        values, weights = self._answers
        if self.kind == ORDINAL:
            return -penalty * (self.card - 2)
        if self.kind == POISSON:
            return float((xlogy(values, self.centre) - self.centre - gammaln(values + 1)) @ weights)
        return -self.total_weight * math.log(self.deviation * math.tau**0.5) - penalty * (2 - self.n_parameters)

    def gains(self, counts: Floats, sums: Floats, starts: Ints) -> Floats:
        """Roughly what it gains from each latent, given (state,) counts of answers and (state, feature) sums."""
        counts = np.maximum(counts, 0.01)
        means = sums[:, 0] / counts
        if self.kind == POISSON:
            ratios = np.maximum(1 + means * self.deviation / (self.centre or 1), 0)
            by_state = counts * self.centre * (xlogy(ratios, ratios) - ratios + 1)
        elif self.kind == GAUSSIAN:
            by_state = -0.5 * counts * np.log(np.maximum(sums[:, 1] / counts - means**2, 1e-3))
        else:
            explained = np.add.reduceat(counts * means**2, starts) / (self.total_weight or 1)
            return -0.5 * self.total_weight * np.log(np.maximum(1 - explained, 1e-3))
        return np.add.reduceat(by_state, starts)


def read_scored(
    columns: SearchColumns, rows: Observations, weights: Floats, like: Mapping[int, Scored]
) -> dict[int, Scored]:
    """An ordinal column with two answers is as good as categorical."""
    scored = {}
    numbers = iter(() if rows.numbers is None else rows.numbers)
    for name, family in columns.families.items():
        column = columns.number[name]
        if not isinstance(family, Gaussian | Ordinal | Poisson):
            raise ValueError(f"The tree search has no features for the {family.name} column {name!r}.")
        if not isinstance(family, Ordinal):
            kind = (
                (EQUAL_VARIANCES if family.equal_variances else GAUSSIAN) if isinstance(family, Gaussian) else POISSON
            )
            scored[column] = Scored(
                kind, next(numbers), weights, resolution=columns.scales[name].resolution, like=like.get(column)
            )
        elif (card := int(columns.cards[column])) > 2:
            codes = rows.codes[column]
            scored[column] = Scored(
                ORDINAL, np.where(codes == MISSING, np.nan, codes), weights, card, like=like.get(column)
            )
    return scored


def find_cliques(scored: Mapping[int, Scored], weights: Floats, clique_limits: Mapping[int, int]) -> list[list[int]]:
    """Join the most correlated Gaussian columns first, while a clique stays small and most of its rows complete.

    Columns whose `clique_limits` differs stay apart.
    """
    columns = [column for column, each in scored.items() if each.kind == GAUSSIAN]
    if len(columns) < 2:
        return []
    scores = np.array([scored[column].scores for column in columns]) * np.sqrt(weights / weights.sum())
    labels = np.array([clique_limits.get(column, 0) for column in columns])
    ones, others = np.nonzero(np.triu(labels[:, None] == labels, 1))
    order = np.argsort(-abs(scores @ scores.T)[ones, others].round(9), kind="stable")[: 50 * len(columns)]
    clique_of = {column: [column] for column in columns}
    for one, other in zip(ones[order], others[order], strict=True):
        first = clique_of[columns[one]]
        second = clique_of[columns[other]]
        if first is not second and len(both := sorted(first + second)) <= _LARGEST_CLIQUE:
            most_answered = max(scored[column].total_weight for column in both)
            if clique_features([scored[column] for column in both])[0] @ weights >= _LEAST_COMPLETE * most_answered:
                clique_of |= dict.fromkeys(both, both)
    return [clique for column, clique in clique_of.items() if column == clique[0] and len(clique) > 1]


def clique_features(members: list[Scored]) -> Floats:
    """(1 + member, row): the factors of the clique's features."""
    is_complete = ~np.isnan(sum(member.values for member in members))
    factors: Floats = np.array([is_complete, *(member.scores * is_complete for member in members)])
    return factors

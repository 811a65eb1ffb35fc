"""All that the search knows about the columns' distributions.

A column is a few *features* of its answer, φ(y), and feature 0 is the constant 1 that all share. The logarithm of a
column's message to its parent is *coefficients* · φ(y). Its *statistics* are the sums of posterior × φ(y), and its
*means* are those divided by the statistic of feature 0. Everything else in the search works on these alone.

A categorical column has an indicator for each state but its commonest, and then one for a gap if it has any.
Any other column is *scored*: its family gives its `SearchFeatures`, and the same indicator of gaps follows them.
The features of the cliques come after those of all columns.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..engine.kernel.jit import compiled, inner
from ..engine.kernel.tiles import TILE, full, load, multiply_add, store
from ..engine.observations import Observations
from ..families.search_features import FEWEST_ANSWERS, SearchFeatures
from ..families.search_steps import PythonStep, pack_records
from ..support.arrays import MISSING, Bools, Codes, Floats, Ints, offsets
from .cliques import clique_factors, find_cliques
from .columns import Pouch, SearchColumns
from .pouches import find_pouches, read_moments
from .scored_step import (
    CLIQUE,
    COMPILED,
    INDICATOR,
    MEMBER,
    N_GAPS,
    N_OWN,
    PRODUCT,
    ROLE,
    UNCOMPILED,
    ScoredInputs,
    maximize_scored,
)

Singles = NDArray[np.float32]

LEAST_PROBABILITY = 1e-8
TINY_PRIOR = 1e-4  # a pseudo-count that keeps every logarithm finite
_CACHE_LINE = 64
_NUMERIC_CARD = 3  # what a measurement or a count passes for, where the states of a new latent are guessed


class Leaves:
    """Some rows as features. Rows of weight 0 fill the last tile."""

    def __init__(
        self,
        columns: SearchColumns,
        rows: Observations,
        weights: Floats,
        penalty: float,
        like: "Leaves | None" = None,
        part_of: Mapping[int, int] = {},
    ) -> None:
        """With `like`, the features are the same as there. Its rows must include these. `part_of` bounds cliques."""
        self.columns = columns
        self.rows = rows
        self.total_weight = float(weights.sum())
        self.penalty = penalty
        self.scored: dict[int, SearchFeatures] = columns.read_scored(rows, weights, like.scored if like else {})
        self.uncompiled = {column for column, each in self.scored.items() if each.record_type is None}
        self.numeric = set(columns.numeric)
        self.cliques: list[list[int]] = like.cliques if like else find_cliques(self.scored, weights, part_of)
        self.clique_of = {column: number for number, clique in enumerate(self.cliques) for column in clique}
        self._orders: list[Ints] = (
            like._orders if like else [_order(*each, weights) for each in zip(rows.codes, columns.cards, strict=True)]
        )

        self.cards = columns.cards.copy()
        self.cards[columns.numeric] = _NUMERIC_CARD
        self.n_parameters: list[int] = (columns.cards - 1).tolist()  # of each column, for each state of its parent
        self.fixed_score = 0.0  # the part of the penalised log-likelihood that no tree changes
        for column, each in self.scored.items():
            self.n_parameters[column] = each.n_parameters
            self.fixed_score += each.base_log_likelihood() - penalty * each.n_shared_parameters

        shapes = np.array([self._shape_of(column) for column in range(len(self))])
        self.feature_at = 1 + offsets(shapes[:, N_OWN] + shapes[:, N_GAPS])
        self._features_of = [list(range(*self.feature_at[column : column + 2])) for column in range(len(self))]
        clique_sizes = np.array([math.comb(len(clique) + 2, 2) for clique in self.cliques], dtype=np.int64)
        self._clique_at = self.feature_at[-1] + offsets(clique_sizes)
        self.shapes = np.zeros((self._clique_at[-1], shapes.shape[1]), dtype=np.int64)  # (feature, field)
        self.shapes[self.feature_at[:-1]] = shapes
        self.shapes[self.feature_at[-1] :] = (1, 0, PRODUCT, 0)

        n_rows = len(weights)
        self.n_tiles = -(-n_rows // TILE)
        width = (self.n_tiles | 1) * TILE  # An odd number of tiles spreads the features over the cache's sets.
        self.weights = aligned(1, width)
        self.weights[0, :n_rows] = weights
        self.weights[0, n_rows:] = 0
        self.features = aligned(len(self.shapes), width)
        self.features[0] = 1
        self.features[1:, n_rows:] = 0
        self._write_columns(self.features[:, :n_rows])
        resolutions = self._write_cliques(self.features[:, :n_rows])
        self.means: Floats = (self.features @ self.weights[0]).astype(np.float64) / self.total_weight

        self.scored_inputs = None
        if self.scored:
            by_feature = {int(self.feature_at[column]): each for column, each in self.scored.items()}
            records = pack_records(by_feature, len(self.shapes))
            self.scored_inputs = ScoredInputs(self.total_weight, float(penalty), self.means, resolutions, records)

    def _shape_of(self, column: int) -> tuple[int, int, int, int]:
        """Return the fields of a column's first feature."""
        if column in self.scored:
            role = UNCOMPILED if column in self.uncompiled else COMPILED
            return self.scored[column].n_features, self.scored[column].has_gaps, role, 0
        card = self.cards[column]
        return card - 1, len(self._orders[column]) - card, INDICATOR, 0

    def _write_columns(self, features: Singles) -> None:
        for column, (answers, order) in enumerate(zip(self.rows.codes, self._orders, strict=True)):
            own = slice(*self.feature_at[column : column + 2])
            if column in self.scored:
                scored = self.scored[column]
                features[own] = [*scored.features(), ~scored.is_answered] if scored.has_gaps else scored.features()
            else:
                features[own] = answers == order[1:, None]

    def _write_cliques(self, features: Singles) -> Floats:
        """Write their features and their roles, and return `ScoredInputs.resolutions`."""
        resolutions = np.zeros(len(features))
        for clique, first in zip(self.cliques, self._clique_at, strict=False):
            factors = clique_factors([self.scored[column] for column in clique])
            self.shapes[first, ROLE] = CLIQUE
            for feature, (one, other) in enumerate(zip(*np.tril_indices(len(factors)), strict=True), start=first):
                features[feature] = factors[one] * factors[other]
                if one and not other:
                    column = clique[one - 1]
                    self.shapes[feature, ROLE:] = MEMBER, self.feature_at[column]
                    _, deviation, resolution = self.scored[column].standard
                    resolutions[feature] = resolution / deviation
        return resolutions

    def __len__(self) -> int:
        return len(self.columns.names)

    def own_features_of(self, columns: Iterable[int]) -> list[int]:
        """Return the constant, and then the features of each column."""
        features = [0]
        for column in columns:
            features += self._features_of[column]
        return features

    def features_of(self, columns: Collection[int]) -> list[int]:
        """Return the columns' own features, and then those that they have together in each clique."""
        features = self.own_features_of(columns)
        for _, triangle in self.cliques_among(columns) if self.cliques else ():
            features += triangle
        return features

    def cliques_among(self, columns: Collection[int]) -> list[tuple[list[int], list[int]]]:
        """Return the parts of cliques that some columns make up, each with its features."""
        parts: dict[int, list[int]] = {}
        for column in sorted(self.clique_of.keys() & columns):
            parts.setdefault(self.clique_of[column], []).append(column)
        found = []
        for number, part in parts.items():
            if len(part) > 1:
                first = int(self._clique_at[number])
                lines = [0, *(self.cliques[number].index(n) + 1 for n in part)]
                found.append((part, [first + i * (i + 1) // 2 + j for i in lines for j in lines if j <= i]))
        return found

    def _answered(self, column: int, statistics: Floats) -> tuple[Floats, Floats]:
        """Return each state's count of a scored column's answers, and its (state, feature) sums."""
        first = self.feature_at[column]
        end = first + self.scored[column].n_features
        gaps = statistics[:, end] if self.scored[column].has_gaps else 0
        return np.maximum(statistics[:, 0] - gaps, TINY_PRIOR), statistics[:, first:end]

    def python_step(self, latents: Iterable[tuple[Collection[int], list[int], Ints]]) -> PythonStep | None:
        """Return the M-step of the columns that have no compiled one, if there are any.

        Each latent comes as its columns, their features, and the (state, feature) places of its statistics.
        """
        found = []
        for columns, features, places in latents:
            for column in sorted(self.uncompiled.intersection(columns)):
                own = [features.index(feature) for feature in self.own_features_of([column])]
                found.append((self.scored[column], places[:, own]))
        return PythonStep(found) if found else None

    def log_messages(self, columns: Collection[int], sizes: Floats, means: Floats) -> Singles:
        """Return the (state, row) sum of some columns' messages to a latent, given its (state, feature) means."""
        features = self.features_of(columns)
        own = np.array(features)
        statistics = self.total_weight * sizes[:, None] * means.take(own, 1)
        logs = _log_messages(self.features, own, self.shapes, self.scored_inputs, statistics, TINY_PRIOR)
        if self.uncompiled:
            step = self.python_step([(columns, features, np.arange(statistics.size).reshape(statistics.shape))])
            if step is not None:
                weights = step.weights(statistics.reshape(1, -1), TINY_PRIOR).reshape(statistics.shape)
                logs += weights.astype(np.float32) @ self.features[own]
        return logs

    def joint_pouches(self, columns: list[int], statistics: Floats) -> list[Pouch]:
        """Return those of a latent's columns that the M-step joins, given (state, feature) statistics."""
        pouches = []
        for part, triangle in self.cliques_among(columns):
            counts, means, covariances = read_moments(statistics[:, triangle], len(part))
            centres, deviations, resolutions = np.transpose([self.scored[column].standard for column in part])
            sets = find_pouches(counts, covariances, resolutions / deviations, self.penalty)
            means = centres + deviations * means
            covariances = covariances * np.outer(deviations, deviations)
            for members in sets.tolist():
                own = [place for place in range(len(part)) if members >> place & 1]
                if len(own) > 1:
                    pouches.append(Pouch([part[place] for place in own], means[:, own], covariances[:, own][:, :, own]))
        return pouches

    def pouches(self, columns: list[int], statistics: Floats) -> list[Pouch]:
        """Return the `joint_pouches`, and then a pouch for each other numeric column."""
        pouches = self.joint_pouches(columns, statistics)
        for column in sorted(self.numeric.intersection(columns).difference(*(each.columns for each in pouches))):
            pouches.append(Pouch([column], *self.scored[column].moments(*self._answered(column, statistics))))
        return pouches

    def table(self, column: int, means: Floats, sizes: Floats, prior: float = TINY_PRIOR) -> Floats:
        """Return the column's (parent state, state) table, from its parent's distribution and (state, feature) means.

        A scored column's is smoothed by `prior` average rows.
        """
        if column in self.scored:
            statistics = self.total_weight * sizes[:, None] * means + prior * self.means
            return self.scored[column].table(*self._answered(column, statistics))
        card = self.cards[column]
        first = self.feature_at[column]
        table = np.empty((len(means), card))
        own = means[:, self._features_of[column]]
        table[:, self._orders[column][0]] = 1 - own.sum(axis=1)
        table[:, self._orders[column][1:card]] = means[:, first : first + card - 1]
        np.maximum(table, LEAST_PROBABILITY, out=table)
        table /= table.sum(axis=1, keepdims=True)
        return table

    def set_means(self, column: int, table: Floats, means: Floats) -> None:
        """Write into (state, feature) `means` those that a column's table implies."""
        card = self.cards[column]
        first = self.feature_at[column]
        if column not in self.scored:
            means[: len(table), first : first + card - 1] = table[:, self._orders[column][1:card]]
        else:
            scored = self.scored[column]
            means[: len(table), first : first + scored.n_features] = scored.means_in(table)

    def gains(self, statistics: Floats, state_at: Ints) -> Floats:
        """(latent, column): the log-likelihood that each column gains from knowing each latent.

        `statistics` is (state, feature), and each latent's states start at `state_at`.
        """
        by_state = _log_likelihoods(statistics, self.shapes, self.feature_at)
        gains: Floats = np.add.reduceat(by_state, state_at[:-1]) - self._independent
        for column, scored in self.scored.items():
            counts, sums = self._answered(column, statistics)
            gains[:, column] = scored.gains(np.maximum(counts, FEWEST_ANSWERS), sums, state_at[:-1])
        return gains

    def profiles(self, columns: list[int], means: Floats) -> Floats:
        """Return what tells states apart, as numbers whose roots are distances, like those of probabilities."""
        features = self.own_features_of(columns)
        own = means[:, features]
        return np.where(
            self._is_score[features], (own - own.min(axis=0)) ** 2 / 4, abs(own) * self.can_jitter[features]
        )

    @cached_property
    def _is_score(self) -> Bools:
        is_score = np.zeros(len(self.means), dtype=bool)
        for column, each in self.scored.items():
            is_score[self._features_of[column][: each.n_scores]] = True
        return is_score

    @cached_property
    def can_jitter(self) -> Bools:
        """Per feature: whether it is an indicator or a score, and no product."""
        can_jitter = np.arange(len(self.means)) < self.feature_at[-1]
        for column, each in self.scored.items():
            can_jitter[self._features_of[column][each.n_scores : each.n_features]] = False
        return np.asarray(can_jitter)

    @cached_property
    def variances(self) -> Floats:
        """The variance of each feature for which `can_jitter` holds."""
        return np.where(self._is_score, 1, self.means * (1 - self.means))

    @cached_property
    def _independent(self) -> Floats:
        return _log_likelihoods(self.means[None] * self.total_weight, self.shapes, self.feature_at)

    @cached_property
    def standardizer(self) -> sparse.csr_array:
        """A map from features to as many *scores*, which within a column are uncorrelated, with mean 0 and variance 1.

        A gap scores 0. Each score sets one state against the later ones and the commonest. A scored column has
        only those that it comes with.
        """
        blocks: list[Floats | sparse.csr_array] = [sparse.csr_array((1, 1))]  # makes the result a sparse array
        constants = np.zeros((len(self.shapes), 1))
        for column, features in enumerate(self._features_of):
            n_states = self.cards[column] - 1
            size = len(features)
            if column in self.scored:
                blocks.append(np.diag(self._is_score[features].astype(np.float64)))
                continue
            shares = self.table(column, self.means[None], np.ones(1))[0, self._orders[column][1 : n_states + 1]]
            left = 1 - np.cumsum(shares) + shares
            scales = 1 / np.sqrt(shares * np.maximum(1 - shares / left, LEAST_PROBABILITY))
            is_ruled_out = np.tri(n_states, size, -1) + (np.arange(size) >= n_states)
            block = np.zeros((size, size))
            block[:n_states] = scales[:, None] * (np.eye(n_states, size) + (shares / left)[:, None] * is_ruled_out)
            constants[features[:n_states], 0] = -scales * shares / left
            blocks.append(block)
        if self.cliques:
            blocks.append(sparse.csr_array((len(constants) - self.feature_at[-1],) * 2))
        first_column = sparse.csr_array(constants) @ sparse.csr_array(np.eye(1, len(constants)))
        return sparse.csr_array(first_column + sparse.block_diag(blocks, "csr")).astype(np.float32)

    @cached_property
    def gap_feature(self) -> Ints:
        """Per feature: the indicator of its column's gaps, or 0 if that has none."""
        last = np.where(self.shapes[self.feature_at[:-1], N_GAPS], self.feature_at[1:] - 1, 0)
        return np.pad(last.repeat(np.diff(self.feature_at)), (1, len(self.means) - self.feature_at[-1]))

    def if_answered(self, means: Floats) -> Floats:
        """Return (state, feature) means as they would be without gaps."""
        has_gaps = self.gap_feature > 0
        answered = np.maximum(1 - has_gaps * means[:, self.gap_feature], LEAST_PROBABILITY)
        return np.where(has_gaps & (self.gap_feature == np.arange(len(has_gaps))), 0, means / answered)


def _order(answers: Codes, card: int, weights: Floats) -> Ints:
    """Return a column's commonest code, and then the codes that get an indicator. Every column needs at least one."""
    counts = np.bincount(answers - MISSING, weights, card + 1)
    order = np.argsort(-counts[1:], kind="stable")
    return np.append(order, MISSING) if counts[0] or card == 1 else order


@compiled
def aligned(n_lines: int, width: int) -> Singles:
    """Return an empty matrix that starts on a cache line."""
    buffer = np.empty(n_lines * width + _CACHE_LINE // 4, dtype=np.float32)
    skip = -np.int64(buffer.ctypes.data) % _CACHE_LINE // 4
    return buffer[skip : skip + n_lines * width].reshape(n_lines, width)


@inner
def extrapolate(count: float, before: float, momentum: float) -> float:
    """Go on in the direction from `before` to `count`, but never to 0."""
    change = momentum * (count - before)
    return count + change if change >= 0 else count * count / (count - change)


@inner
def maximize(
    features: Ints, shapes: Ints, now: Floats, before: Floats, momentum: float, prior: float, coefficients: Singles
) -> None:
    """The M-step for the categorical columns of one latent, in one of its states. The vectors go with `features`."""
    constant = 0.0
    first = 1
    while first < len(features):
        n_states = shapes[features[first], N_OWN]
        n_gaps = shapes[features[first], N_GAPS]
        end = first + n_states
        if shapes[features[first], ROLE] != INDICATOR:
            first = end + n_gaps
            continue
        rest = now[0]
        rest_before = before[0]
        total = 0.0
        for place in range(first, end + n_gaps):
            rest -= now[place]
            rest_before -= before[place]
        rest = extrapolate(max(rest, 0.0) + prior, max(rest_before, 0.0) + prior, momentum)
        least = LEAST_PROBABILITY * now[0]
        rest = max(rest, least)
        for place in range(first, end):
            count = max(extrapolate(now[place] + prior, before[place] + prior, momentum), least)
            coefficients[place] = math.log(np.float32(count / rest))
            total += count
        commonest = math.log(rest / (rest + total))
        if n_gaps:
            coefficients[end] = -commonest
        constant += commonest
        first = end + n_gaps
    coefficients[0] = constant


@compiled
def _log_likelihoods(statistics: Floats, shapes: Ints, feature_at: Ints) -> Floats:
    """(state, column): the highest log-likelihood of each categorical column in each state's share of the rows."""
    values = np.empty((len(statistics), len(feature_at) - 1))
    for state in range(len(statistics)):
        for column in range(len(feature_at) - 1):
            first = feature_at[column]
            counts = statistics[state]
            value = 0.0
            end = first + shapes[first, N_OWN]
            rest = answered = counts[0] - (counts[end] if shapes[first, N_GAPS] else 0.0)
            for feature in range(first, end):
                value += _x_log_x(counts[feature])
                rest -= counts[feature]
            values[state, column] = value + _x_log_x(rest) - _x_log_x(answered)
    return values


@inner
def _x_log_x(x: float) -> float:
    return x * math.log(x) if x > 0 else 0.0


@compiled
def _log_messages(
    values: Singles, features: Ints, shapes: Ints, scored: ScoredInputs | None, statistics: Floats, prior: float
) -> Singles:
    """(state, row): the sum over some columns, given (state, feature) statistics for their `features`."""
    logs = aligned(len(statistics), values.shape[1])
    coefficients = np.empty(statistics.shape, dtype=np.float32)
    for state in range(len(statistics)):
        maximize(features, shapes, statistics[state], statistics[state], 0.0, prior, coefficients[state])
    flat = statistics.reshape(-1)
    maximize_scored(scored, features, shapes, flat, flat, 0.0, prior, coefficients.reshape(-1))
    for row in range(0, values.shape[1], TILE):
        for state in range(len(statistics)):
            total = full(coefficients[state, 0])
            for place in range(1, len(features)):
                total = multiply_add(load(values, features[place], row), coefficients[state, place], total)
            store(logs, state, row, total)
    return logs

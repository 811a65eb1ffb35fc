"""Families whose log-density is linear in a few features of the value: log p(y | state) = weights[state] · φ(y) + base.

The E-step is then two matrix products over all columns and models at once, and the statistics are mass × φ.
"""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np

from ..engine.observations import Observations
from ..engine.tree import Tree
from ..support.arrays import Floats, Ints
from .family import Block, Collect, Logs, Parameter, Scale, Shape, Term, Units, add_logs, add_sums
from .numeric import Described, NumericFamily
from .search_features import ColumnInRows, SearchFeatures

_LEAST_VARIANCE = 1e-12  # of a combination of features, relative to their size, below which it is constant
# Each state gets this share of average rows, so that rounding cannot take its statistics out of their range.
_AVERAGE_SHARE = 1e-5
_MOST_STEPS = 50
_SETTLED = 1e-4  # a change of a coefficient

_CHECKED: set["FeatureFamily"] = set()  # the families whose gradient was found right
_CHECKED_ROWS = 1000
_DIFFERENCE = 1e-5
_GRADIENT_ERROR = 1e-3


class FeatureFamily(NumericFamily):
    """The family of one numeric column, with the E-step supplied. `step` gets each state's sums of the features."""

    n_coefficients: ClassVar[int]  # per state
    n_features: ClassVar[int]
    _required_attributes = ("name", "n_coefficients", "n_features")

    @abstractmethod
    def features(self, values: Floats, scale: Scale) -> tuple[Floats, Floats]:
        """φ as (feature, row), and the logarithm of the base measure."""

    @abstractmethod
    def weights(self, coefficients: Floats) -> Floats:
        """(..., state, feature)."""

    @abstractmethod
    def describe(self, coefficients: Floats, scales: Sequence[Scale]) -> Described:
        """The natural parameters: those of "mean" and "variance" that `from_moments` needs."""

    @property
    def is_shared(self) -> Sequence[bool]:
        return [False] * self.n_coefficients

    def sums_shape(self, shape: Shape) -> tuple[int, ...]:
        return shape[0], self.n_features

    def bind(self, blocks: Sequence[Block], group: int, tree: Tree, rows: Observations) -> list[Term]:
        by_parent = defaultdict(list)
        for block in blocks:
            for (node,), (row,) in zip(block.members, block.inputs, strict=True):
                by_parent[int(tree.parent[node])].append((block, row))
        return [_FeatureTerm(self, parent, siblings, rows) for parent, siblings in by_parent.items()]

    def search_features(self, column: ColumnInRows) -> SearchFeatures:
        """Return features that need nothing more of the family. Its M-step then runs in Python."""
        return WhitenedFeatures(self, column)

    def parameters(self, shape: Shape, units: Units) -> list[Parameter]:
        described = self.describe(np.broadcast_to(self.start()[0], self.layout(shape).shape), units.scales)
        return [
            Parameter(kind, columns, state, link=self.link(kind))
            for kind, columns in described
            for state in range(shape[0])
        ]

    def natural(self, coefficients: Floats, shape: Shape, units: Units) -> Floats:
        return np.concatenate(list(self.describe(coefficients, units.scales).values()), axis=-1)

    def from_natural(self, values: Floats, shape: Shape, units: Units) -> Floats:
        n_columns = len(units.scales)
        means = np.zeros((shape[0], n_columns))
        covariances = np.zeros((shape[0], n_columns, n_columns))
        for name, value in zip(self.parameters(shape, units), values, strict=True):
            first = name.columns[0]
            last = name.columns[-1]
            if name.kind == "mean":
                means[name.parent_state, first] = value
            else:
                covariances[name.parent_state, [first, last], [last, first]] = value
        return self.from_moments(means, covariances, units.scales)


def _read_features(family: FeatureFamily, values: Floats, scale: Scale) -> tuple[Floats, Floats]:
    features, base = family.features(values, scale)
    if len(features) != family.n_features:
        raise ValueError(f"The {family.name} family has n_features = {family.n_features}, but gives {len(features)}.")
    return np.asarray(features, dtype=np.float64), np.broadcast_to(base, values.shape)


def _check_gradient(family: FeatureFamily, averages: Floats) -> None:
    """Raise unless `step` has the gradient of `weights`, given some rows' average features. Errors rest on it."""
    centres, spreads = family.start()
    coefficients = np.reshape(centres + spreads / 2, (1, family.n_coefficients))
    statistics = _CHECKED_ROWS * averages
    shifts = _DIFFERENCE * np.eye(family.n_coefficients)[:, None]
    changes = family.weights(coefficients + shifts) - family.weights(coefficients - shifts)
    expected = changes[:, 0] @ statistics / (2 * _DIFFERENCE)
    [given] = family.step(coefficients, statistics[None]).gradient
    if (abs(given - expected) > _GRADIENT_ERROR * abs(expected).max() + _GRADIENT_ERROR).any():
        raise ValueError(
            f"The step of the {family.name} family gives the gradient {given}, but its weights imply {expected}. It "
            "must be the derivative of weights(coefficients) · statistics by the coefficients."
        )
    if averages.any():
        _CHECKED.add(family)


class _FeatureTerm:
    """The columns of one family under one node. Each comes as its block and its row of the numbers."""

    def __init__(
        self, family: FeatureFamily, parent: int, columns: Sequence[tuple[Block, int]], rows: Observations
    ) -> None:
        assert rows.numbers is not None
        self.nodes = [parent]
        self._family = family
        self._coefficients = np.stack([block.coefficients for block, _ in columns])  # (column, state, coefficient)
        self._sums = np.hstack([block.sums for block, _ in columns])  # (state, column and feature)

        features = np.empty((len(columns), family.n_features, len(rows)))
        base = np.zeros(len(rows))
        for own, (block, row) in zip(features, columns, strict=True):
            values = rows.numbers[row]
            [scale] = block.units.scales
            is_answered = ~np.isnan(values)
            own[:], own_base = _read_features(family, np.where(is_answered, values, scale.mean), scale)
            own *= is_answered
            base += own_base * is_answered

        if family not in _CHECKED:
            _check_gradient(family, features[0].mean(axis=1))

        self._features = FeatureMatrix(features.reshape(-1, len(rows)), base)

    def add_logs(self, theta: Floats, logs: Logs) -> Collect:
        by_state = self._family.weights(theta[:, self._coefficients]).swapaxes(1, 2)
        add_logs(logs, self.nodes[0], self._features.logs(by_state.reshape(*by_state.shape[:2], -1)))
        return self._collect

    def _collect(self, mass: Mapping[int, Floats], statistics: Floats) -> None:
        add_sums(statistics, self._sums, self._features.sums(mass[self.nodes[0]]))


class FeatureMatrix:
    """Some (feature, row) features and the rows' base measure. Those that are the same in every row share one."""

    def __init__(self, features: Floats, base: Floats) -> None:
        varies = np.ptp(features, axis=1) > 0
        self._varying = np.flatnonzero(varies)
        self._constants = features[:, 0] * ~varies
        self._matrix = np.vstack([features[varies], np.ones(len(base)), base])

    def logs(self, weights: Floats) -> Floats:
        """Return the (model, state, row) log-densities, given the (model, state, feature) weights."""
        flat = weights.reshape(-1, weights.shape[2])
        reduced = np.ones((len(flat), len(self._matrix)))
        reduced[:, :-2] = flat.take(self._varying, axis=1)
        reduced[:, -2] = flat @ self._constants
        return (reduced @ self._matrix).reshape(*weights.shape[:2], -1)

    def sums(self, mass: Floats) -> Floats:
        """Return the (model and state, feature) sums, given the (model, state, row) mass."""
        reduced = mass.reshape(-1, mass.shape[2]) @ self._matrix[:-1].T
        sums: Floats = reduced[:, -1:] * self._constants
        sums[:, self._varying] = reduced[:, :-1]
        return sums


class WhitenedFeatures(SearchFeatures):
    """A family's own features for the tree search, turned into scores: φ = `averages` + scores @ `_to_features`.

    The densities are relative to that of one class.
    """

    def __init__(self, family: FeatureFamily, column: ColumnInRows) -> None:
        super().__init__(column)
        assert column.scale is not None
        self.family = family
        self.scale = column.scale
        self.n_shared_parameters = sum(family.is_shared)
        self.n_parameters = len(family.is_shared) - self.n_shared_parameters
        self.averages: Floats
        self._to_scores: Floats
        self._to_features: Floats
        if column.like:
            self.averages = self.reference.averages
            self._to_scores = self.reference._to_scores
            self._to_features = self.reference._to_features
        else:
            self._whiten()
        self.n_features = self.n_scores = len(self._to_features)

    @cached_property
    def to_family(self) -> Floats:
        """(slot, feature of the family): its φ in terms of the constant, the scores and any indicator of gaps."""
        return np.vstack([self.averages, self._to_features, *([-self.averages] if self.has_gaps else [])])

    @cached_property
    def pooled_coefficients(self) -> Floats:
        """(1, coefficient): those of a single class."""
        start = self.family.project(self.family.start()[0] + np.zeros((1, len(self.family.is_shared))))
        return maximize(self.family, start, self.averages[None] * max(self.reference.total_weight, 1))

    def features(self) -> Sequence[Floats]:
        features, _ = _read_features(self.family, self.answers, self.scale)
        scores = np.zeros((self.n_features, len(self.is_answered)))
        scores[:, self.is_answered] = self._to_scores.T @ (features - self.averages[:, None])
        return list(scores)

    def base_log_likelihood(self) -> float:
        features, base = _read_features(self.family, self.answers, self.scale)
        [weights] = self.family.weights(self.pooled_coefficients)
        return float((weights @ features + base) @ self.answer_weights)

    def gains(self, counts: Floats, sums: Floats, state_at: Ints) -> Floats:
        if self.n_shared_parameters:  # One step cannot serve the states of several latents.
            return super().gains(counts, sums, state_at)
        coefficients, statistics = self._fit(counts, sums)
        weights = self.family.weights(coefficients) - self.family.weights(self.pooled_coefficients)
        return np.add.reduceat((weights * statistics).sum(axis=1), state_at)

    def moments(self, counts: Floats, sums: Floats) -> tuple[Floats, Floats]:
        return self.family.moments(self._fit(counts, sums)[0], [self.scale])

    def _fit(self, counts: Floats, sums: Floats) -> tuple[Floats, Floats]:
        n_rows = counts + count_average_rows(counts, 0.0)
        statistics = n_rows[:, None] * self.averages + sums @ self._to_features
        return maximize(self.family, self.pooled_coefficients, statistics), statistics

    def _whiten(self) -> None:
        """Find the scores. Features that are constant, or that follow from others, give none."""
        values = self.answers if self.total_weight else np.array([self.scale.mean])
        shares = self.answer_weights / self.total_weight if self.total_weight else np.ones(1)
        features, _ = _read_features(self.family, values, self.scale)
        if not np.isfinite(features).all():
            raise ValueError(
                f"The {self.family.name} family has no finite features for some values of {self.column.name!r}. "
                "Its find_faults should refuse those."
            )
        self.averages = features @ shares
        sizes = np.sqrt(features**2 @ shares)
        sizes[sizes == 0] = 1
        centred = (features - self.averages[:, None]) / sizes[:, None]
        variances, directions = np.linalg.eigh((centred * shares) @ centred.T)
        varies = variances > _LEAST_VARIANCE
        deviations = np.sqrt(variances[varies])
        self._to_scores = directions[:, varies] / deviations / sizes[:, None]
        self._to_features = (directions[:, varies] * deviations * sizes[:, None]).T
        if not varies.any():  # Every column needs a feature, if only one that is 0.
            self._to_scores = np.zeros((len(sizes), 1))
            self._to_features = self._to_scores.T


def count_average_rows(counts: Floats, prior: float) -> Floats:
    """Return how many average rows the tree search adds to states that have these counts."""
    return prior + _AVERAGE_SHARE * np.maximum(counts, 1)


def maximize(family: FeatureFamily, start: Floats, statistics: Floats) -> Floats:
    """Repeat the family's `step`, which need not reach the maximum at once. A state that it fails on stays put."""
    coefficients = start + np.zeros((*statistics.shape[:-1], 1))
    with np.errstate(all="ignore"):
        for _ in range(_MOST_STEPS):
            target = family.step(coefficients, statistics).target
            before = coefficients
            coefficients = family.project(np.where(np.isfinite(target), target, before))
            if abs(coefficients - before).max() < _SETTLED:
                break
    return coefficients

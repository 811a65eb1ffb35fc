"""Families whose log-density is linear in a few features of the value: log p(y | state) = weights[state] · φ(y) + base.

The E-step is then two matrix products over all columns and models at once, and the statistics are mass × φ.
"""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from ..engine.observations import Observations
from ..engine.tree import Tree
from ..support.arrays import Floats
from .family import Block, Collect, Logs, Scale, Shape, Term, add_logs, add_sums
from .numeric import NumericFamily


class FeatureFamily(NumericFamily):
    """The family of one numeric column, with the E-step supplied. `step` gets each state's sums of the features."""

    n_coefficients: ClassVar[int]  # per state
    n_features: ClassVar[int]

    @abstractmethod
    def features(self, values: Floats, scale: Scale) -> tuple[Floats, Floats]:
        """φ as (feature, row), and the logarithm of the base measure."""

    @abstractmethod
    def weights(self, coefficients: Floats) -> Floats:
        """(..., state, feature)."""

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
            own[:], own_base = family.features(np.where(is_answered, values, scale.mean), scale)
            own *= is_answered
            base += own_base * is_answered

        # Features that are the same in every row, as without gaps, share a row of ones.
        flat = features.reshape(-1, len(rows))
        self._varies = np.ptp(flat, axis=1) > 0
        self._constants = flat[~self._varies, 0]
        self._matrix = np.vstack([flat[self._varies], np.ones(len(rows)), base])

    def add_logs(self, theta: Floats, logs: Logs) -> Collect:
        by_column = self._family.weights(theta[:, self._coefficients])
        weights = by_column.swapaxes(1, 2).reshape(-1, len(self._varies))  # (model and state, column and feature)
        reduced = np.ones((len(weights), len(self._matrix)))
        reduced[:, :-2] = weights[:, self._varies]
        reduced[:, -2] = weights[:, ~self._varies] @ self._constants
        add_logs(logs, self.nodes[0], (reduced @ self._matrix).reshape(len(theta), len(self._sums), -1))
        return self._collect

    def _collect(self, mass: Mapping[int, Floats], statistics: Floats) -> None:
        own = mass[self.nodes[0]]
        reduced = own.reshape(-1, own.shape[-1]) @ self._matrix[:-1].T
        sums = np.empty((len(reduced), len(self._varies)))
        sums[:, self._varies] = reduced[:, :-1]
        sums[:, ~self._varies] = reduced[:, -1:] * self._constants
        add_sums(statistics, self._sums, sums)

"""What a fitted model says of its population as a whole, with no rows at hand."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..core.encoder import number_inputs
from ..core.fit import Fit
from ..engine.observations import Observations
from ..engine.rows import posteriors
from ..families.specification import NumericColumn
from ..inference.distribution import Distribution
from ..support.arrays import Codes, Floats
from ..support.options import option
from ..support.wording import listing, suggestion

# In standard deviations from each state's mean. Cells this fine lose about 1e-5 bits.
_FINE_GRID = np.linspace(-6, 6, 601)


class Population:
    """A mixture of the groups' trees, or the tree of the `group` with this label. Nodes have the schema's numbers.

    Under covariates the tables are averages over the fitted rows. That is exact for the two ends of an edge, but nodes
    further apart lose whatever they share only through the covariates.
    """

    def __init__(self, fitted: Fit, group: Any = None) -> None:
        self.fitted, self.schema, self.tree = fitted, fitted.schema, fitted.schema.tree
        shares = dict(enumerate(self.schema.context.group_shares))
        self.group_shares = shares if group is None else {self._find_group(group): 1.0}
        self.tables = {number: fitted.average_tables_of(number) for number in self.group_shares}

    @cached_property
    def measures(self) -> dict[int, dict[int, NumericColumn]]:
        """By group and node."""
        return {
            group: {
                column.node: column for column in self.schema.specification.numeric_columns(self.fitted.theta, group)
            }
            for group in self.group_shares
        }

    @cached_property
    def distribution(self) -> Distribution:
        """For rows like those of `draw`, whose covariates are 0 and so leave the average tables as they are."""
        specification = self.schema.specification
        return Distribution(
            specification,
            specification.with_tables(self.fitted.theta, self.fitted.average_tables),
            self.schema.observing(()).tree,
        )

    def is_numeric(self, node: int) -> bool:
        return self.schema.nodes[node] in self.schema.context.scales

    def shares(self, node: int) -> Floats:
        """Of each state."""
        return np.asarray(sum(self._joint_shares(node).values()))

    def given_class(self, latent: int, nodes: Sequence[int]) -> list[Floats]:
        """A (class, state) matrix of probabilities for each of `nodes`. A class of probability 0 has NaN."""
        found = {group: self._given_class(latent, nodes, group) for group in self.group_shares}
        joined = self._pooled(latent, {group: np.hstack(matrices) for group, matrices in found.items()})
        return np.split(joined, np.cumsum(self.tree.card[list(nodes)])[:-1], axis=1)

    def moments(self, latent: int, node: int) -> Floats:
        """(class, 2): the mean and the standard deviation of a measurement or a count."""
        centre, powers = self.schema.context.scales[self.schema.nodes[node]].mean, {}
        for group, measures in self.measures.items():
            [above] = self._given_class(latent, [int(self.tree.parent[node])], group)
            means, variances = measures[node].moments()
            powers[group] = above @ np.column_stack([means - centre, variances + (means - centre) ** 2])
        first, second = self._pooled(latent, powers).T
        return np.column_stack([centre + first, np.sqrt(np.maximum(second - first**2, 0))])

    def fine_joint(self, latent: int, node: int) -> Floats:
        """(class, cell): the joint distribution with a numeric column, which is cut finely enough for integrals."""
        moments = [measures[node].moments() for measures in self.measures.values()]
        limits = np.unique([means + np.sqrt(variances) * _FINE_GRID[:, None] for means, variances in moments])
        joint = np.zeros((self.tree.card[latent], len(limits) + 1))
        for group, shares in self._joint_shares(latent).items():
            [above] = self._given_class(latent, [int(self.tree.parent[node])], group)
            joint += shares[:, None] * np.nan_to_num(above) @ self.measures[group][node].table(limits)
        return joint

    def draw(self, n_rows: int, rng: np.random.Generator) -> tuple[Codes, Floats | None]:
        """The (node, row) states and the numbers of rows that share no cluster."""
        schema, groups = self.schema, None
        if schema.context.groups:
            groups = rng.choice(list(self.group_shares), n_rows, p=list(self.group_shares.values()))
        n_inputs = len({row for rows in number_inputs(schema.declarations, schema.context).values() for row in rows})
        numbers = np.zeros((n_inputs, n_rows))
        numbers[: len(schema.declarations.numeric)] = np.nan
        blank = Observations(np.empty((0, n_rows), dtype=np.int16), numbers if n_inputs else None, groups)
        return self.distribution.complete(blank, rng)

    def _given_class(self, latent: int, nodes: Sequence[int], group: int) -> list[Floats]:
        tree = self.schema.observing([self.schema.nodes[latent]]).tree
        return posteriors(tree, self.tables[group], np.arange(tree.card[latent], dtype=np.int16)[None], nodes)

    def _joint_shares(self, node: int) -> dict[int, Floats]:
        """By group, the share of the population that is in the group and in each state."""
        return {group: share * self._marginals[group][node] for group, share in self.group_shares.items()}

    @cached_property
    def _marginals(self) -> dict[int, list[Floats]]:
        return {group: self.tree.marginals(tables) for group, tables in self.tables.items()}

    def _pooled(self, latent: int, by_group: dict[int, Floats]) -> Floats:
        """The mean of (class, value) matrices over each class's groups."""
        total = self.shares(latent)
        total[total == 0] = np.nan
        parts = self._joint_shares(latent).items()
        return np.asarray(sum((shares / total)[:, None] * np.nan_to_num(by_group[group]) for group, shares in parts))

    def _find_group(self, label: Any) -> int:
        if not (groups := list(self.schema.context.groups)):
            raise ValueError(f"The model has no groups, so leave out {option('group')}.")
        if label not in groups:
            raise ValueError(
                f"{option('group')} must be one of {listing(groups)}, not {label!r}.{suggestion(label, groups)}"
            )
        return groups.index(label)

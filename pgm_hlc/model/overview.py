"""A fitted model as one plain tree over its whole population, for summaries and figures."""

import math
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from pgmpy.base import DAG

from ..core.entries import ORDERED, wording_of
from ..core.pgmpy_io import read_fit
from ..support.arrays import Floats
from .edge_strength import population_bits
from .population import Population


class Overview:
    """Of all groups together, or of one. Nodes have the numbers of `schema`, which has only the model's own."""

    def __init__(self, model: DAG, group: Any = None) -> None:
        self.model, self.fitted = model, read_fit(model)
        self.population = Population(self.fitted, group)
        self.schema, self.tables = self.fitted.pooled(self.population.group_shares)
        self.tree, self.names = self.schema.tree, self.schema.nodes

    @cached_property
    def sizes(self) -> list[Floats]:
        """Each node's distribution."""
        return self.tree.marginals(self.tables)

    @cached_property
    def bits(self) -> Floats:
        """The information that each node shares with its parent, over all groups."""
        return population_bits(Population(self.fitted))

    def states(self, node: int) -> list[Any]:
        return list(self.schema.states[self.names[node]])

    def wording(self, node: int) -> str:
        return wording_of(self.model, self.names[node])

    def table(self, node: int) -> Floats:
        """(parent state, state)."""
        return self.tree.table(self.tables, node)

    def indicators(self, latent: int) -> list[int]:
        """The columns under a latent or, if it has none, the latents."""
        children = self.tree.children[latent]
        return [child for child in children if self.tree.observed[child]] or children

    def leading(self, latent: int, most: int) -> list[int]:
        """Its most informative indicators, the best first."""
        return sorted(self.indicators(latent), key=lambda child: -self.bits[child])[:most]

    def is_numeric(self, node: int) -> bool:
        return self.names[node] in self.schema.context.scales

    def has_numbers_as_answers(self, node: int) -> bool:
        are_numbers = (isinstance(each, Real) and math.isfinite(each) for each in self.states(node))
        return bool(self.tree.observed[node]) and all(are_numbers)

    def scores(self, node: int) -> Floats | None:
        """If a node's states have an order, their values, or else their places from 1."""
        name = self.names[node]
        if self.has_numbers_as_answers(node):
            return np.array(self.states(node), dtype=np.float64)
        is_ordinal = self.fitted.schema.declarations.family_of(name).is_ordered
        return np.arange(1.0, self.tree.card[node] + 1) if is_ordinal or self.model.nodes[name].get(ORDERED) else None

    def moments(self, node: int) -> tuple[Floats, Floats] | None:
        """The mean and the standard deviation given each state of the parent, if the node has an order."""
        if self.is_numeric(node):
            number = self.fitted.schema.number
            means, deviations = self.population.moments(
                number[self.names[self.tree.parent[node]]], number[self.names[node]]
            ).T
            return means, deviations
        if (scores := self.scores(node)) is None:
            return None
        means = self.table(node) @ scores
        return means, np.sqrt((self.table(node) * (scores - means[:, None]) ** 2).sum(axis=1))


def pool_moments(sizes: Floats, means: Floats, deviations: Floats) -> tuple[float, float]:
    """The mean and the standard deviation of all classes together."""
    mean = float(sizes @ means)
    return mean, math.sqrt(sizes @ (deviations**2 + (means - mean) ** 2))

"""The columns of a search, and a model of them as the engine fits it."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import networkx as nx
import numpy as np

from ..core.blocks import Parents
from ..core.declarations import Declarations, declare
from ..core.schema import Schema
from ..data.columns import Labels, Numbers
from ..data.frames import States
from ..engine.observations import Observations
from ..engine.tree import Tree
from ..families.family import Family, Scale
from ..families.gaussian import Gaussian, is_spike
from ..families.specification import NumericColumn
from ..support.arrays import Floats, Ints
from .pouches import LEAST_DEVIATION


class Pouch(NamedTuple):
    """A count, a measurement, or some measurements with a covariance matrix, in each state of their parent."""

    columns: list[int]
    means: Floats  # (state, column), in the columns' own units
    covariances: Floats  # (state, column, column)


@dataclass(frozen=True, eq=False)
class SearchColumns:
    """The search's view of a schema that has no latents yet. A column's number is its place in `names`."""

    alone: Schema  # in which every column is a root

    @classmethod
    def of(cls, model: Schema) -> Self:
        """Return the columns of a model, in the order in which it reads them."""
        column_of = {name: model.column_of[name] for name in model.columns}
        return cls(
            Schema.of_columns(dict.fromkeys(column_of), column_of, (), Declarations(model.declarations.families))
        )

    @property
    def names(self) -> list[Hashable]:
        return self.alone.nodes

    @property
    def number(self) -> dict[Hashable, int]:
        return self.alone.number

    @property
    def families(self) -> Mapping[Hashable, Family]:
        """Those of the columns that are not categorical."""
        return self.alone.declarations.families

    @cached_property
    def numeric(self) -> list[int]:
        """The measurements and counts, in the order of the rows' numbers."""
        return [self.number[name] for name in self.alone.declarations.numeric]

    @cached_property
    def scales(self) -> dict[Hashable, Scale]:
        return {name: column.scale for name, column in self.alone.column_of.items() if isinstance(column, Numbers)}

    @property
    def forest(self) -> Tree:
        return self.alone.tree

    @property
    def cards(self) -> Ints:
        """A measurement or a count has one state."""
        return self.forest.card

    def in_order(self, columns: list[int], rows: Observations) -> Observations:
        """The rows as a model with its columns in this order reads them."""
        row_of = {column: row for row, column in enumerate(self.numeric)}
        numbers = None if rows.numbers is None else rows.numbers[[row_of[n] for n in columns if n in row_of]]
        return Observations(rows.codes[columns], numbers)

    def schema(self, tree: Tree, numbers: Sequence[int], pouches: Sequence[Pouch]) -> Schema:
        """Latents are H1, H2, ..., with more letters in front if a column has such a name."""
        prefix = "H"
        while any(f"{prefix}{number + 1}" in self.number for number in range(len(tree.latents))):
            prefix += "H"
        classes: States = {f"{prefix}{n + 1}": range(tree.card[latent]) for n, latent in enumerate(tree.latents)}
        latent_names = iter(classes)
        nodes = [next(latent_names) if number < 0 else self.names[number] for number in numbers]
        parents = dict(zip(nodes, [None, *(nodes[parent] for parent in tree.parent[1:])], strict=True))
        joint = [[self.names[column] for column in pouch.columns] for pouch in pouches if len(pouch.columns) > 1]
        return self.under(parents, classes, joint)

    def under(self, parents: Parents, classes: States, joint: Sequence[Sequence[Hashable]] = ()) -> Schema:
        """Return the schema of a tree over the columns. `classes` has the states of its latents."""
        graph = nx.DiGraph([(parent, node) for node, parent in parents.items() if parent is not None])
        declared = declare(graph, classes, families=self.families or None, joint=joint or None)
        column_of = {**self.alone.column_of, **{latent: Labels(states) for latent, states in classes.items()}}
        return Schema.of_columns(parents, column_of, set(classes), declared)

    def theta(self, schema: Schema, tables: Floats, pouches: Sequence[Pouch]) -> Floats:
        """The vector that the schema's specification lays out."""
        specification = schema.specification
        theta = specification.with_tables(specification.uniform, tables)
        pouch_of = {column: pouch for pouch in pouches for column in pouch.columns}
        for first, columns in self._sets(schema, theta):
            pouch = pouch_of[columns[0]]
            order = [pouch.columns.index(column) for column in columns]
            means = pouch.means[:, order]
            covariances = pouch.covariances[:, order][:, :, order]
            coefficients = first.family.from_moments(means, covariances, first.block.units.scales)
            theta[first.block.coefficients] = first.family.project(coefficients)
        return theta

    def pouches(self, schema: Schema, theta: Floats) -> tuple[Pouch, ...]:
        """The reverse of `theta`."""
        return tuple(
            Pouch(columns, *first.family.moments(first.coefficients, first.block.units.scales))
            for first, columns in self._sets(schema, theta)
        )

    def has_spike(self, pouches: Sequence[Pouch]) -> bool:
        """Whether a class is narrower than the rounding of a measurement, or than the search can tell."""
        for pouch in pouches:
            names = [self.names[column] for column in pouch.columns]
            if isinstance(self.families[names[0]], Gaussian):
                _, deviation, resolution = np.transpose([self.scales[name] for name in names])
                own = np.linalg.inv(pouch.covariances).diagonal(0, 1, 2) ** -0.5 / deviation
                if is_spike(own, np.array(np.inf), resolution / deviation).any() or own.min() < 2 * LEAST_DEVIATION:
                    return True
        return False

    def _sets(self, schema: Schema, theta: Floats) -> list[tuple[NumericColumn, list[int]]]:
        """The first column of each set of numeric columns, and the numbers of all of them."""
        numeric = [self.number[name] for name in schema.declarations.numeric]
        firsts = (column for column in schema.specification.numeric_columns(theta, group=0) if column.place == 0)
        return [(first, [numeric[row] for row in first.inputs]) for first in firsts]

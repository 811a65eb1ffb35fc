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
from ..families.family import Family
from ..families.numeric_column import NumericColumn
from ..families.search_features import ColumnInRows, SearchFeatures
from ..support.arrays import MISSING, Floats, Ints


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
    def numbers_of(self) -> dict[int, Numbers]:
        """The codecs of the measurements and counts."""
        codecs = enumerate(self.alone.column_of[name] for name in self.names)
        return {column: codec for column, codec in codecs if isinstance(codec, Numbers)}

    @property
    def forest(self) -> Tree:
        return self.alone.tree

    @property
    def cards(self) -> Ints:
        """A measurement or a count has one state."""
        return self.forest.card

    def read_scored(
        self, rows: Observations, weights: Floats, like: Mapping[int, SearchFeatures]
    ) -> dict[int, SearchFeatures]:
        """Return the features of the columns that have no free table. `like` has them in more rows, or is empty."""
        numbers = dict(zip(self.numeric, () if rows.numbers is None else rows.numbers, strict=True))
        scored = {}
        for name, family in self.families.items():
            column = self.number[name]
            codec = self.alone.column_of[name]
            if codec.is_numeric:
                values = numbers[column]
                scale = self.numbers_of[column].scale
            else:
                values = np.where(rows.codes[column] == MISSING, np.nan, rows.codes[column])
                scale = None
            in_rows = ColumnInRows(name, values, weights, len(codec.states), scale, like.get(column))
            features = family.with_scores(codec.scores).search_features(in_rows)
            if features is not None:
                scored[column] = features
        return scored

    def in_order(self, columns: list[int], rows: Observations) -> Observations:
        """Return the rows as a model with its columns in this order reads them."""
        row_of = {column: row for row, column in enumerate(self.numeric)}
        numbers = None if rows.numbers is None else rows.numbers[[row_of[n] for n in columns if n in row_of]]
        return Observations(rows.codes[columns], numbers)

    def schema(self, tree: Tree, numbers: Sequence[int], pouches: Sequence[Pouch]) -> Schema:
        """Return a tree's schema. Its latents are H1, H2, ..., or HH1, HH2, ... if a column has such a name."""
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
        """Return the vector that the schema's specification lays out."""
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
        """Return the pouches that `theta` holds."""
        return tuple(
            Pouch(columns, *first.family.moments(first.coefficients, first.block.units.scales))
            for first, columns in self._sets(schema, theta)
        )

    def has_spike(self, pouches: Sequence[Pouch]) -> bool:
        """Return whether a class is narrower than the rounding of a measurement, or than the search can tell."""
        for pouch in pouches:
            codecs = [self.numbers_of[column] for column in pouch.columns]
            if codecs[0].family.is_too_narrow(pouch.covariances, [codec.scale for codec in codecs]):
                return True
        return False

    def _sets(self, schema: Schema, theta: Floats) -> list[tuple[NumericColumn, list[int]]]:
        """Return the first column of each set of numeric columns, and the numbers of all of them."""
        numeric = [self.number[name] for name in schema.declarations.numeric]
        firsts = (column for column in schema.specification.numeric_columns(theta, group=0) if column.place == 0)
        return [(first, [numeric[row] for row in first.inputs]) for first in firsts]

"""The columns of a search, and a model of them as the engine fits it."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..core.context import NO_CONTEXT, Context
from ..core.declarations import NOTHING_DECLARED, Declarations
from ..core.encoder import Encoder
from ..core.schema import Schema
from ..data.codes import Labels
from ..data.frames import States
from ..engine.observations import Observations
from ..engine.tree import NO_PARENT, Tree
from ..families.family import Family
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
class Columns:
    """A column's number is its place in `names`. The rows' numbers are in the order of `families`."""

    names: list[Hashable]
    states: States  # of those that are not numeric
    families: Mapping[Hashable, Family] = field(default_factory=dict)
    context: Context = NO_CONTEXT

    @cached_property
    def number(self) -> dict[Hashable, int]:
        return {name: place for place, name in enumerate(self.names)}

    @cached_property
    def numeric(self) -> list[int]:
        return [self.number[name] for name in Declarations(self.families).numeric]

    @cached_property
    def cards(self) -> Ints:
        """A measurement or a count has one state."""
        return np.array([len(self.states.get(name, [None])) for name in self.names])

    @cached_property
    def labels(self) -> Labels:
        if self.numeric:
            states = {name: self.states.get(name, [None]) for name in self.names}
            return Encoder(self.names, states, Declarations(self.families), self.context, None)
        return Labels(self.names, self.states)

    @cached_property
    def forest(self) -> Tree:
        """The columns alone."""
        return Tree(np.full(len(self.names), NO_PARENT), self.cards, np.ones(len(self.names), dtype=bool))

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
        declared = NOTHING_DECLARED
        if self.families:
            joint = tuple(tuple(self.names[n] for n in each.columns) for each in pouches if len(each.columns) > 1)
            declared = Declarations({node: self.families[node] for node in nodes if node in self.families}, joint=joint)
        return Schema.of(parents, {**self.states, **classes}, set(classes), declared, self.context)

    def theta(self, schema: Schema, tables: Floats, pouches: Sequence[Pouch]) -> Floats:
        """The vector that the schema's specification lays out."""
        specification = schema.specification
        theta = specification.with_tables(specification.uniform, tables)
        pouch_of = {column: pouch for pouch in pouches for column in pouch.columns}
        for first, columns in self._sets(schema, theta):
            pouch = pouch_of[columns[0]]
            order = [pouch.columns.index(column) for column in columns]
            means, covariances = pouch.means[:, order], pouch.covariances[:, order][:, :, order]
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
                _, deviation, resolution = np.transpose([self.context.scales[name] for name in names])
                own = np.linalg.inv(pouch.covariances).diagonal(0, 1, 2) ** -0.5 / deviation
                if is_spike(own, np.array(np.inf), resolution / deviation).any() or own.min() < 2 * LEAST_DEVIATION:
                    return True
        return False

    def _sets(self, schema: Schema, theta: Floats) -> list[tuple[NumericColumn, list[int]]]:
        """The first column of each set of numeric columns, and the numbers of all of them."""
        numeric = [self.number[name] for name in schema.declarations.numeric]
        firsts = (column for column in schema.specification.numeric_columns(theta, group=0) if column.place == 0)
        return [(first, [numeric[row] for row in first.inputs]) for first in firsts]

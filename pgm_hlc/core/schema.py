"""The names that go with a model's arrays: its nodes, their states, and what it declares."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np

from ..data.columns import Column, Labels
from ..data.formulas import Covariates
from ..data.frames import States
from ..data.reader import NO_GROUPS, GivenColumns, Groups, Inputs, RowReader
from ..data.times import Timing
from ..engine.tree import NO_PARENT, Tree
from ..families.numeric import NumericFamily
from ..families.specification import Specification
from ..support.limits import check_n_entries, check_n_states
from .blocks import Joint, Parents, lay_out_declared, with_joints
from .declarations import NOTHING_DECLARED, Declarations
from .growth import Growth


def numeric_families(declared: Declarations) -> dict[Hashable, NumericFamily]:
    """Return the family of each measurement and count."""
    return {name: family for name, family in declared.families.items() if isinstance(family, NumericFamily)}


def ordinal_columns(declared: Declarations) -> set[Hashable]:
    return {name for name, family in declared.families.items() if family.is_ordered}


def given_columns(declared: Declarations) -> GivenColumns:
    """Return the columns that a model with these keywords is conditional on."""
    formulas = tuple(dict.fromkeys(declared.formulas.values()))
    return GivenColumns(declared.group, declared.nested_in, formulas, declared.time_columns)


@dataclass(frozen=True, eq=False)
class Schema:
    """All that a model knows besides its parameters, so that it reads later rows as it read those of its fit."""

    parents: Parents  # The nodes are in the tree's order, and a root has None. Dependent items hang from a `Joint`.
    column_of: Mapping[Hashable, Column]  # the codec of every node, latents included
    latents: Collection[Hashable]
    declarations: Declarations = NOTHING_DECLARED
    groups: Groups = NO_GROUPS
    designs: Mapping[Hashable, Covariates] = field(default_factory=dict)  # of each node that covariates act on
    timings: Sequence[Timing] = ()  # of the growth curves whose times differ by row

    @classmethod
    def of_columns(
        cls,
        parents: Parents,
        column_of: Mapping[Hashable, Column],
        latents: Collection[Hashable],
        declared: Declarations = NOTHING_DECLARED,
        groups: Groups = NO_GROUPS,
        designs: Mapping[Hashable, Covariates] | None = None,
        timings: Sequence[Timing] = (),
    ) -> "Schema":
        """Return the schema of a model's own nodes, to which it adds the joint nodes."""
        parents, states = with_joints(parents, {node: column.states for node, column in column_of.items()}, declared)
        joints = {node: Labels(states[node]) for node in states.keys() - column_of.keys()}
        return cls(parents, {**column_of, **joints}, latents, declared, groups, designs or {}, timings)

    @classmethod
    def of_states(
        cls, parents: Parents, states: States, latents: Collection[Hashable], declared: Declarations = NOTHING_DECLARED
    ) -> "Schema":
        """Return the schema of a tree in which every node has a list of states, and none is joint."""
        ordinal = ordinal_columns(declared)
        return cls(parents, {node: Labels(own, node in ordinal) for node, own in states.items()}, latents, declared)

    @cached_property
    def states(self) -> States:
        """Those of every node. A measurement or a count has the one state None."""
        return {node: column.states for node, column in self.column_of.items()}

    def with_states(self, states: States) -> "Schema":
        """Return the same schema with other states for some latents."""
        return replace(self, column_of={**self.column_of, **{node: Labels(own) for node, own in states.items()}})

    @cached_property
    def nodes(self) -> list[Hashable]:
        return list(self.parents)

    @cached_property
    def number(self) -> dict[Hashable, int]:
        return {node: number for number, node in enumerate(self.nodes)}

    @cached_property
    def columns(self) -> list[Hashable]:
        """The observed nodes, in the order of the codes."""
        return [node for node in self.nodes if node not in self.latents and not isinstance(node, Joint)]

    @cached_property
    def tree(self) -> Tree:
        """Raises if it is past the limits, so that no table is allocated and no state overflows its code."""
        tree = Tree(
            parent=np.array([self.number.get(parent, NO_PARENT) for parent in self.parents.values()]),
            card=np.array([len(self.states[node]) for node in self.nodes]),
            observed=np.array([node not in self.latents and not isinstance(node, Joint) for node in self.nodes]),
        )
        check_n_states(self.nodes[tree.card.argmax()], tree.card.max())
        check_n_entries(tree.n_entries)
        return tree

    @cached_property
    def reader(self) -> RowReader:
        """The way from a frame to the observations of the observed nodes."""
        declared = self.declarations
        given = given_columns(declared)
        return RowReader(
            self.columns,
            self.column_of,
            declared.numeric,
            given,
            self.groups,
            self.designs,
            self.nodes[0],
            self.timings,
        )

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs.of(self.declarations.numeric, self.designs, self.timings)

    def timing_of(self, growth: Growth) -> Timing:
        if not growth.time_columns:
            return Timing.fixed(growth.waves, growth.times)
        return next(timing for timing in self.timings if timing.waves == growth.waves)

    @cached_property
    def specification(self) -> Specification:
        """The one in which all is estimated, with no prior."""
        tree = self.tree
        if not self.declarations.keywords:
            return Specification.of(tree, self.nodes)
        specification = lay_out_declared(self)
        check_n_entries(specification.tree.n_entries)
        return specification

    def copies_of(self, node: Hashable) -> range:
        """Return a node's number in the specification's tree, for each group."""
        return range(self.number[node], len(self.nodes) * len(self.groups.shares), len(self.nodes))

    @cached_property
    def counterparts(self) -> list[tuple[int, int]]:
        """Each latent in a later wave or group, and the one that it should number its classes like."""
        waves = [self.number[wave] for wave in self.declarations.waves]
        has_groups = len(self.groups.shares) > 1
        groups = (self.copies_of(node) for node in reversed(self.nodes) if has_groups and node in self.latents)
        return [
            *((wave, before) for before, wave in pairwise(waves)),
            *((copy, first) for first, *copies in groups for copy in copies),
        ]

    def has_named_states(self, node: Hashable) -> bool:
        """Return whether they are other than 0, 1, 2, ..."""
        return list(self.states[node]) != list(range(len(self.states[node])))

    def has_parameters(self, node: Hashable) -> bool:
        """Return whether there is anything to a node's distribution. A single label leaves nothing to estimate."""
        column = self.column_of[node]
        return column.is_numeric or len(column.states) > 1

    def table_owner(self, node: Hashable) -> Hashable:
        """Return the node whose table holds its parameters: a dependent item's joint node, and else itself."""
        parent = self.parents[node]
        return parent if isinstance(parent, Joint) else node

    def has_own_table(self, node: Hashable) -> bool:
        """Return whether one table, given the node's parent in the model, is all that there is to its distribution."""
        number = self.number[node]
        is_alone = node not in self.designs and node not in self.declarations.growth_of
        is_constant = is_alone and number not in self.specification.varying
        return is_constant and bool(self.specification.has_table[number]) and not isinstance(node, Joint)

    def observing(self, nodes: Collection[Hashable]) -> "Schema":
        """Return the same tree, with evidence on exactly these nodes."""
        hidden = frozenset([*self.latents, *self.columns]).difference(nodes)
        return self if hidden == self.latents else _hiding(self, hidden)


@lru_cache(maxsize=8)
def _hiding(schema: Schema, hidden: frozenset[Hashable]) -> Schema:
    """Remembered, so that a second prediction finds the tree's arrays ready."""
    return replace(schema, latents=hidden)

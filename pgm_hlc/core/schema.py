"""The names that go with a model's arrays: its nodes, their states, and what it declares."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np

from ..data.codes import Labels
from ..data.frames import States
from ..engine.tree import NO_PARENT, Tree
from ..families.specification import Specification
from ..support.limits import check_n_entries, check_n_states
from .blocks import Joint, Parents, lay_out_declared, with_joints
from .context import NO_CONTEXT, Context
from .declarations import NOTHING_DECLARED, Declarations
from .encoder import Encoder


@dataclass(frozen=True, eq=False)
class Schema:
    """The names that go with a `Tree`. `parents` lists the nodes in the tree's order, and maps a root to None.

    A measurement or a count has the one state None, and dependent items hang from a `Joint`.
    """

    parents: Parents
    states: States
    latents: Collection[Hashable]
    declarations: Declarations = NOTHING_DECLARED
    context: Context = NO_CONTEXT

    @classmethod
    def of(
        cls, parents: Parents, states: States, latents: Collection[Hashable], declared: Declarations, context: Context
    ) -> "Schema":
        """From the model's own nodes, of which the numeric ones need no states."""
        states = {**states, **{name: [None] for name in declared.numeric}}
        return cls(*with_joints(parents, states, declared), latents, declared, context)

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
    def labels(self) -> Labels:
        if self.declarations.beyond_tables:
            return Encoder(self.columns, self.states, self.declarations, self.context, self.nodes[0])
        return Labels(self.columns, self.states)

    @cached_property
    def specification(self) -> Specification:
        """The one in which all is estimated, with no prior."""
        tree = self.tree
        if self.declarations is NOTHING_DECLARED:
            return Specification(tree, self.nodes, np.ones(tree.n_entries, dtype=bool), np.zeros(tree.n_entries))
        specification = lay_out_declared(tree, self.parents, self.latents, self.declarations, self.context)
        check_n_entries(specification.tree.n_entries)
        return specification

    def copies_of(self, node: Hashable) -> range:
        """A node's number in the specification's tree, for each group."""
        return range(self.number[node], len(self.nodes) * len(self.context.group_shares), len(self.nodes))

    @cached_property
    def counterparts(self) -> list[tuple[int, int]]:
        """Each latent in a later wave or group, and the one that it should number its classes like."""
        waves, later = [self.number[wave] for wave in self.declarations.waves], len(self.context.group_shares) > 1
        groups = (self.copies_of(node) for node in reversed(self.nodes) if later and node in self.latents)
        return [
            *((wave, before) for before, wave in pairwise(waves)),
            *((copy, first) for first, *copies in groups for copy in copies),
        ]

    def has_named_states(self, node: Hashable) -> bool:
        """Whether they are other than 0, 1, 2, ..."""
        return list(self.states[node]) != list(range(len(self.states[node])))

    def table_owner(self, node: Hashable) -> Hashable:
        """The node whose table holds its parameters: a dependent item's joint node, and else itself."""
        parent = self.parents[node]
        return parent if isinstance(parent, Joint) else node

    def has_own_table(self, node: Hashable) -> bool:
        """Whether one table, given the node's parent in the model, is all that there is to its distribution."""
        number = self.number[node]
        is_constant = node not in self.context.designs and not self.specification.varies_by_group(number)
        return is_constant and number not in self.specification.placeholders and not isinstance(node, Joint)

    def observing(self, nodes: Collection[Hashable]) -> "Schema":
        """The same tree, with evidence on exactly these nodes."""
        hidden = frozenset([*self.latents, *self.columns]).difference(nodes)
        return self if hidden == self.latents else _hiding(self, hidden)


@lru_cache(maxsize=8)
def _hiding(schema: Schema, hidden: frozenset[Hashable]) -> Schema:
    """Remembered, so that a second prediction finds the tree's arrays ready."""
    return replace(schema, latents=hidden)

"""A model's parameters as a reader wants them: probabilities, means, effects and slopes, in the data's own units."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..families.family import Block, Link, Parameter
from ..support.arrays import Bools, Floats, Ints
from .blocks import Joint
from .schema import Schema

DERIVED = -1
_CERTAIN = 1 - 1e-6
_NO_CHANGE = 1e-6  # of a parameter, when undetermined coefficients change by about 1


class QuantityName(NamedTuple):
    """What a quantity is. None stands for all groups or states, or for none."""

    node: Hashable  # or, for an association, a joint table or a growth curve, the columns
    group: Any
    parent_state: Any
    state: Any  # A covariance has the other column in its place, and a curve its growth factor or a pair of them.
    kind: str
    term: str | None  # the covariate of a slope


class _Section(NamedTuple):
    """Some neighbouring quantities: a table's entries, a dependent item's margins, or a block's parameters."""

    owner: int  # the node of the specification's tree whose distribution they describe
    node: Hashable
    group: Any
    block: Block | None = None
    sharer: int = 0  # which of the block's nodes they are listed under


class Quantities:
    """Smooth functions of theta, so that the delta method and replicates apply to all of them alike.

    Each discrete node has its probabilities, which under covariates are those at their centre. The natural parameters
    of its family follow.
    """

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._specification = schema.specification

    @cached_property
    def labels(self) -> pd.DataFrame:
        """A row for each quantity. The columns that no quantity of this model needs are left out."""
        declared = self._schema.declarations
        names = [name for section in self._sections for name in self._names(section)]
        labels = pd.DataFrame(names, columns=list(QuantityName._fields), dtype=object)
        is_needed = {
            "group": declared.group is not None,
            "kind": self._specification.parametric,
            "term": declared.formulas,
        }
        return labels.drop(columns=[name for name, needed in is_needed.items() if not needed])

    @cached_property
    def links(self) -> NDArray[np.str_]:
        """The scale on which each quantity's interval is symmetric."""
        links: list[Link] = []
        for section, size in zip(self._sections, self._sizes, strict=True):
            links += ["logit"] * size if section.block is None else [each.link for each in _parameters(section.block)]
        return np.array(links)

    @cached_property
    def entries(self) -> Ints:
        """Each quantity's place among the tree's entries, or `DERIVED` for one that theta gives in another way."""
        tree = self._specification.tree
        return np.concatenate(
            [
                np.full(size, DERIVED) if self._is_derived(section) else tree.table(tree.entries, section.owner).ravel()
                for section, size in zip(self._sections, self._sizes, strict=True)
            ]
        )

    @property
    def are_derived(self) -> Bools:
        return np.asarray(self.entries == DERIVED)

    def values(self, theta: Floats) -> Floats:
        """(..., quantity), for one model or a batch."""
        return self._values(theta, self._specification.tables(theta))

    def derived_values(self, theta: Floats) -> Floats:
        """The values of the quantities that are no entries."""
        return self._derived(theta, self._specification.tables(theta))

    def are_fixed(self, fixed_nodes: Bools) -> Bools:
        return fixed_nodes[[section.owner for section in self._sections]].repeat(self._sizes)

    def are_on_boundary(self, theta: Floats, boundary: Bools, along_boundary: Floats) -> Bools:
        """Which quantities have no standard error, given a `Chart`'s `boundary` and its model `along_boundary`."""
        tables = self._specification.tables(theta)
        marked = self._values(theta, np.where(boundary, 0, tables + np.finfo(float).tiny))
        # A dependent item's answer is a sum of entries, which is 1 if all others are on the boundary.
        is_at_an_end = (marked == 0) | (self.are_derived & (marked > _CERTAIN))
        values = self._values(theta, tables)
        change = abs(self._values(along_boundary, tables) - values)
        is_undetermined = change > _NO_CHANGE * np.where(self.links == "log", values, 1)
        return np.where(self.links == "logit", is_at_an_end, is_undetermined)

    def _values(self, theta: Floats, tables: Floats) -> Floats:
        values = tables.take(self.entries, axis=-1)
        values[..., self.are_derived] = self._derived(theta, tables)
        return values

    def _derived(self, theta: Floats, tables: Floats) -> Floats:
        specification = self._specification
        batch = theta.shape[:-1]
        parts = [np.empty((*batch, 0))]
        for section in self._derived_sections:
            if section.block is not None:
                parts.append(section.block.natural(theta))
            else:
                copying_table = specification.constants[self._schema.number[section.node]]
                parts.append((specification.tree.table(tables, section.owner) @ copying_table).reshape(*batch, -1))
        return np.concatenate(parts, axis=-1)

    @cached_property
    def _sections(self) -> list[_Section]:
        schema = self._schema
        specification = self._specification
        of_blocks = defaultdict(list)
        for block in specification.parametric:
            group = None if block.group is None else schema.groups.labels[block.group]
            for sharer, (number, *_) in enumerate(block.members):
                owner = specification.copies_of(number)[block.group or 0]
                of_blocks[number].append(_Section(owner, schema.nodes[number], group, block, sharer))
        return [
            section
            for number, node in enumerate(schema.nodes)
            for section in (*self._probability_sections(node), *of_blocks.get(number, ()))
        ]

    def _probability_sections(self, node: Hashable) -> Iterator[_Section]:
        schema = self._schema
        owner = schema.number[schema.table_owner(node)]
        if self._specification.has_table[owner]:
            groups = schema.groups.labels if owner in self._specification.varying else [None]
            for group, copy in zip(groups, self._specification.copies_of(owner), strict=False):
                yield _Section(copy, node, group)

    @cached_property
    def _derived_sections(self) -> list[_Section]:
        return list(filter(self._is_derived, self._sections))

    def _is_derived(self, section: _Section) -> bool:
        return section.block is not None or self._schema.table_owner(section.node) != section.node

    @cached_property
    def _sizes(self) -> list[int]:
        parent_card = self._specification.tree.parent_card.tolist()
        states = self._schema.states
        return [
            parent_card[each.owner] * len(states[each.node]) if each.block is None else len(_parameters(each.block))
            for each in self._sections
        ]

    def _names(self, section: _Section) -> list[QuantityName]:
        schema = self._schema
        node = section.node
        if section.block is not None:
            return name_parameters(schema, section.block, section.sharer)
        shown = node.members if isinstance(node, Joint) else node
        cells = product(_parent_states(schema, schema.table_owner(node)), schema.states[node])
        return [QuantityName(shown, section.group, above, state, "probability", None) for above, state in cells]


def name_parameters(schema: Schema, block: Block, sharer: int) -> list[QuantityName]:
    """The natural parameters of a block by name, as one of the nodes that share it has them."""
    nodes = [schema.nodes[number] for number in block.members[sharer]]
    columns = nodes[0].members if isinstance(nodes[0], Joint) else nodes
    parent_states = _parent_states(schema, nodes[0])
    names = []
    for parameter in _parameters(block):
        own = [columns[place] for place in parameter.columns]
        pairs = zip(own, parameter.states, strict=False)
        states = [None if state is None else schema.states[column][state] for column, state in pairs]
        # Groups that share a slope do so even if there is just one.
        is_for_all = parameter.term is not None and not block.family.has_slopes_by_group
        group = block.group if parameter.group is None and not is_for_all else parameter.group
        if len(own) > 1 and (len(states) > 1 or block.units.clock is not None):
            node: Hashable = tuple(own)
            states = list(parameter.factors) or states
            state = tuple(states) if len(states) > 1 else states[0]
        else:
            node = own[0]
            state = own[1] if len(own) > 1 else states[0]
        names.append(
            QuantityName(
                node=node,
                group=None if group is None else schema.groups.labels[group],
                parent_state=None if parameter.parent_state is None else parent_states[parameter.parent_state],
                state=state,
                kind=parameter.kind,
                term=parameter.term,
            )
        )
    return names


def _parameters(block: Block) -> list[Parameter]:
    return block.family.parameters(block.shape, block.units)


def _parent_states(schema: Schema, node: Hashable) -> list[Any]:
    parent = schema.parents[node]
    return [None] if parent is None else list(schema.states[parent])

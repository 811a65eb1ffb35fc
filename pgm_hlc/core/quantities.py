"""A model's parameters as a reader wants them: probabilities, means, variances and slopes, in the data's own units."""

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..engine.tree import FLOOR
from ..families.family import LeafFamily, Site
from ..families.slopes import Slopes
from ..support.arrays import Floats
from .blocks import Joint
from .schema import Schema


class _Run(NamedTuple):
    """Some quantities of one node and kind."""

    node: Hashable
    group: Any  # None unless they differ by group
    parent_states: list[Any]  # [None] if they are the same for all
    states: list[Any]  # a covariance has the other column in place of a state
    kind: str
    term: str | None  # the covariate of a slope
    values: Floats  # (..., parent state, state)


class Quantities:
    """Smooth functions of the parameters, so that the delta method and replicates apply to all of them alike.

    Under covariates, a probability is that at their means, and a slope is on the log odds against the first state.
    An ordinal item has one slope, on the log odds of each answer against the one before.
    """

    def __init__(self, schema: Schema) -> None:
        self._schema, self._specification = schema, schema.specification

    @cached_property
    def labels(self) -> pd.DataFrame:
        """A row for each quantity. The columns that no quantity of this model needs are left out."""
        tree, declared = self._specification.tree, self._schema.declarations
        rows = [
            (run.node, run.group, parent_state, state, run.kind, run.term)
            for run in self._runs(tree.normalize(np.ones(tree.n_entries)))
            for parent_state in run.parent_states
            for state in run.states
        ]
        labels = pd.DataFrame(rows, columns=["node", "group", "parent_state", "state", "kind", "term"], dtype=object)
        is_needed = {"group": declared.group is not None, "kind": self._specification.terms, "term": declared.formulas}
        return labels.drop(columns=[name for name, needed in is_needed.items() if not needed])

    @property
    def are_entries(self) -> bool:
        """Whether they are just the entries of a free table for each node, in the same order."""
        has_joints = any(isinstance(node, Joint) for node in self._schema.nodes)
        return self._specification.has_only_free_tables and self._specification.tree.shares is None and not has_joints

    def values(self, parameters: Floats) -> Floats:
        """(..., quantity), for one model or a batch."""
        return np.concatenate([run.values.reshape(*parameters.shape[:-1], -1) for run in self._runs(parameters)], -1)

    def tabulate(self, parameters: Floats) -> pd.DataFrame:
        return self.labels.assign(estimate=self.values(parameters))

    def _runs(self, parameters: Floats) -> Iterator[_Run]:
        schema, specification = self._schema, self._specification
        terms: dict[int, list[_Run]] = {}
        for block in specification.terms:
            group = None if block.group is None else schema.context.groups[block.group]
            for site in block.sites[block.group or 0]:
                if isinstance(block.family, LeafFamily):
                    runs = self._moments(block.family, site, parameters, group)
                else:
                    assert isinstance(block.family, Slopes)
                    runs = self._slopes(block.family, site, parameters)
                terms.setdefault(site.node, []).extend(runs)
        for number, node in enumerate(schema.nodes):
            if node not in schema.context.scales:
                yield from self._probabilities(node, parameters)
            yield from terms.get(number, ())

    def _probabilities(self, node: Hashable, parameters: Floats) -> Iterator[_Run]:
        schema, tree = self._schema, self._specification.tree
        owner = schema.table_owner(node)
        groups = schema.context.groups if self._specification.varies_by_group(schema.number[owner]) else [None]
        for group, number in zip(groups, schema.copies_of(owner), strict=False):
            table = tree.table(parameters, number)
            if owner is not node:
                table = table @ tree.table(parameters, schema.number[node])
            name = node.members if isinstance(node, Joint) else node
            yield _Run(name, group, self._parent_states(owner), list(schema.states[node]), "probability", None, table)

    def _moments(self, family: LeafFamily, site: Site, parameters: Floats, group: Any) -> Iterator[_Run]:
        columns = [self._schema.declarations.numeric[row] for row in site.inputs]
        for (kind, (first, *other)), values in family.describe(parameters[..., site.coefficients], site.scales).items():
            states = [columns[other[0]] if other else None]
            yield _Run(
                columns[first], group, self._parent_states(columns[first]), states, kind, None, values[..., None]
            )

    def _slopes(self, family: Slopes, site: Site, parameters: Floats) -> Iterator[_Run]:
        schema, node = self._schema, self._schema.nodes[site.node]
        design, states, above = schema.context.designs[node], list(schema.states[node]), self._parent_states(node)
        logits = family.contrasts(len(states)) @ parameters[..., site.coefficients] @ design.whitening.T
        slopes = logits[..., 1:, :] - logits[..., :1, :]
        if not self._specification.varies_by_group(site.node):
            logs = np.log(np.maximum(parameters[..., site.table], FLOOR))
            yield _Run(
                node, None, above, states[1:], "intercept", None, logs[..., 1:] - logs[..., :1] - slopes @ design.centre
            )
        compared = [None] if family.is_ordinal else states[1:]
        for place, name in enumerate(design.names):
            own = slopes[..., : len(compared), place]
            yield _Run(node, None, above if family.by_class else [None], compared, "slope", name, own)

    def _parent_states(self, node: Hashable) -> list[Any]:
        return [None] if (parent := self._schema.parents[node]) is None else list(self._schema.states[parent])

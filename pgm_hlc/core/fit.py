"""A fitted model of any kind as arrays, and the CPDs by which a network holds one."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
import pandas as pd
from pgmpy.base import DAG
from pgmpy.factors.discrete import TabularCPD

from ..families.specification import Specification
from ..inference.distribution import Distribution
from ..support.arrays import Floats
from ..support.wording import listing
from .blocks import Joint
from .declarations import NOTHING_DECLARED, Declarations, read_declarations
from .pgmpy_io import read_network, specify, write_cpds
from .provenance import Provenance, Provenances, read_provenances
from .quantities import Quantities
from .schema import Schema


@dataclass(frozen=True, eq=False)
class Fitted:
    schema: Schema
    parameters: Floats  # laid out by the specification's tree
    provenances: Provenances = field(default_factory=dict)
    # Under covariates a table is that at their means. Here such tables are averages over the fitted rows instead.
    averages: Floats | None = None

    @cached_property
    def specification(self) -> Specification:
        return specify(self.schema, self.provenances)

    @cached_property
    def distribution(self) -> Distribution:
        return Distribution(self.schema.specification, self.parameters)

    @cached_property
    def quantities(self) -> Quantities:
        return Quantities(self.schema)

    @cached_property
    def parents(self) -> dict[Hashable, Hashable | None]:
        """Those of the model's own nodes."""
        parents = self.schema.parents
        return {
            node: parents[up] if isinstance(up, Joint) else up
            for node, up in parents.items()
            if not isinstance(node, Joint)
        }

    @property
    def average_parameters(self) -> Floats:
        """`parameters`, with the averages in place of the tables that covariates act on."""
        return self.parameters if self.averages is None else self.averages

    def average_tables(self, group: int) -> Floats:
        """One group's tables in the fitted rows."""
        return Distribution(self.schema.specification, self.average_parameters).tables(group)

    @cached_property
    def overview(self) -> tuple[Schema, Floats]:
        """A plain tree that has the same margins, over all groups and covariates, on each of the model's edges."""
        return self.pooled(dict(enumerate(self.schema.context.group_shares)))

    def pooled(self, group_shares: Mapping[int, float]) -> tuple[Schema, Floats]:
        """The `overview` of some groups."""
        schema, tree = self.schema, self.schema.tree
        if not schema.declarations.beyond_tables:
            return schema, self.average_tables(0)
        plain = Schema(
            self.parents, schema.states, schema.latents, context=replace(schema.context, group_shares=(1.0,))
        )
        joints = np.zeros(plain.tree.n_entries)
        for group, share in group_shares.items():
            tables = self.average_tables(group)
            of_edges = tree.edge_joints(tables)
            for node, place in plain.number.items():
                joint, number = of_edges[schema.number[node]], schema.number[node]
                if isinstance(schema.parents[node], Joint):
                    joint = of_edges[tree.parent[number]] @ tree.table(tables, number)
                plain.tree.table(joints, place)[:] += share * joint
        return plain, plain.tree.normalize(joints + np.finfo(float).tiny)

    @cached_property
    def own_tables(self) -> dict[Hashable, TabularCPD]:
        """Of the nodes that one table describes."""
        nodes = list(filter(self.schema.has_own_table, self.parents))
        return dict(zip(nodes, self.tables_of(nodes), strict=True))

    def cpds(self, nodes: Sequence[Hashable]) -> list[TabularCPD | NodeDistribution]:
        if self.schema.declarations.beyond_tables:
            return [NodeDistribution(node, self) for node in nodes]
        return self.tables_of(nodes)

    def tables_of(self, nodes: Sequence[Hashable]) -> list[TabularCPD]:
        """For nodes that have a table of their own."""
        return write_cpds(self.schema, self.distribution.tables(), nodes, self.provenances)


@dataclass(frozen=True, eq=False, repr=False)
class NodeDistribution:
    """A node's fitted distribution, in a model that is more than one table for each node. It cannot be edited."""

    variable: Hashable
    fitted: Fitted

    @property
    def cardinality(self) -> list[int]:
        """The node's number of states and its parent's, as in pgmpy."""
        nodes = self.variable, self.fitted.parents[self.variable]
        return [len(self.fitted.schema.states[node]) for node in nodes if node is not None]

    @property
    def provenance(self) -> Provenance:
        return self.fitted.provenances.get(self.variable, Provenance())

    def copy(self) -> Self:
        return self

    def to_dataframe(self) -> pd.DataFrame:
        """Its rows of `LatentTreeModel.parameters`."""
        table = self.fitted.quantities.tabulate(self.fitted.parameters)
        return table[[node == self.variable for node in table["node"]]].reset_index(drop=True)

    def __repr__(self) -> str:
        return f"<NodeDistribution of {self.variable!r}>"

    def __str__(self) -> str:
        return self.to_dataframe().to_string(index=False)


def read_fitted(network: DAG) -> Fitted:
    """Raises unless the network is fitted. Rounded tables, which pgmpy accepts, are made to sum to 1."""
    declared = read_declarations(network)
    if declared.beyond_tables:
        fitted = find_fitted(network)
        if fitted is None or fitted.parents != {node: next(iter(above), None) for node, above in network.pred.items()}:
            raise ValueError("The model is not fitted, or its tree has changed since. Fit it first.")
        return fitted
    schema, tables = read_network(network)
    tables = schema.tree.normalize(tables)
    if declared is NOTHING_DECLARED:
        return Fitted(schema, tables, read_provenances(network))
    schema = _declaring(schema, declared)
    tree = schema.specification.tree
    parameters, [entries] = np.empty(tree.n_entries), tree.entries_by_group
    parameters[entries] = tables
    if (differs := ~np.isclose(parameters[entries], tables)).any():
        tie = declared.tie_of(schema.nodes[schema.tree.node_of_entry[differs.argmax()]])
        raise ValueError(f"The tied nodes {listing(tie)} have different tables. Give them the same one, or refit.")
    return Fitted(schema, parameters, read_provenances(network))


def find_fitted(network: DAG) -> Fitted | None:
    """The last fit of a model that is more than tables."""
    cpds = getattr(network, "cpds", ())
    return cpds[0].fitted if cpds and isinstance(cpds[0], NodeDistribution) else None


@lru_cache(maxsize=8)
def _declaring(schema: Schema, declarations: Declarations) -> Schema:
    return replace(schema, declarations=declarations)

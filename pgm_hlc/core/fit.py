"""A fitted model of any kind, as arrays."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ..families.categorical import OrderedTable
from ..families.specification import Specification
from ..families.states import reorder_states
from ..inference.distribution import Distribution
from ..inference.margins import Margins, Unit, average_tables, reorder_margins
from ..support.arrays import Floats, Ints
from .blocks import Joint
from .provenance import Provenances
from .quantities import Quantities
from .schema import Schema

_SAME_PROBABILITY = 1e-8


@dataclass(frozen=True, eq=False)
class Fit:
    schema: Schema
    theta: Floats  # laid out by the schema's specification
    provenances: Provenances = field(default_factory=dict)
    # Averages over the fitted rows, of the nodes that covariates or clusters act on. In a multilevel model, the second
    # count every cluster alike.
    margins: Margins = field(default_factory=dict)
    cluster_margins: Margins = field(default_factory=dict)

    @classmethod
    def of_tables(cls, schema: Schema, tables: Floats, theta: Floats | None = None) -> Fit:
        """The model that has just these tables. `theta` gives the coefficients that no table determines.

        An ordinal column may be given any table. If that is not of its family, it is kept as the table that it is.
        """
        specification = schema.specification
        if not specification.parametric:
            return cls(schema, tables)
        nearest = specification.with_tables(specification.uniform if theta is None else theta, tables)
        differs = abs(specification.tables(nearest) - tables) > _SAME_PROBABILITY
        nodes = {schema.nodes[node % len(schema.nodes)] for node in specification.tree.node_of_entry[differs].tolist()}
        if not nodes:
            return cls(schema, nearest)
        if not all(schema.has_own_table(node) and schema.declarations.family_of(node).is_ordered for node in nodes):
            raise ValueError("the estimates break the constraints of their families")
        return cls(schema, nearest).with_free_tables(nodes, tables)

    def with_free_tables(self, nodes: set[Hashable], tables: Floats) -> Fit:
        """The same fit, in which some ordinal columns keep their `tables` although those are not of their family."""
        declared = self.schema.declarations
        as_tables = {tied: OrderedTable() for node in nodes for tied in declared.tie_of(node)}
        schema = replace(self.schema, declarations=replace(declared, families={**declared.families, **as_tables}))
        theta = np.empty(schema.specification.size)
        before = {(block.nodes, block.group): block for block in self.schema.specification.parametric}
        for block in schema.specification.parametric:
            theta[block.entries] = self.theta[before[block.nodes, block.group].entries]
        theta[: schema.specification.n_probabilities] = tables[schema.specification.table_entries]
        return replace(self, schema=schema, theta=theta)

    @cached_property
    def specification(self) -> Specification:
        return specify(self.schema, self.provenances)

    @cached_property
    def tables(self) -> Floats:
        """Those of all groups. Under covariates a table is that at their centre."""
        return self.schema.specification.tables(self.theta)

    @cached_property
    def distribution(self) -> Distribution:
        return Distribution(self.schema.specification, self.theta)

    @cached_property
    def quantities(self) -> Quantities:
        return Quantities(self.schema)

    def parameters(self) -> pd.DataFrame:
        """The result of `LatentTreeModel.parameters`."""
        return self.quantities.labels.assign(estimate=self.quantities.values(self.theta))

    @cached_property
    def parents(self) -> dict[Hashable, Hashable | None]:
        """Those of the model's own nodes."""
        parents = self.schema.parents
        return {
            node: parents[up] if isinstance(up, Joint) else up
            for node, up in parents.items()
            if not isinstance(node, Joint)
        }

    def reordered(self, orders: Mapping[int, Ints]) -> Fit:
        """The same numbers with the classes of some latents in another order. Names and priors stay where they are."""
        specification = self.schema.specification
        return replace(
            self,
            theta=reorder_states(specification, self.theta, orders),
            margins=reorder_margins(specification, self.margins, orders),
            cluster_margins=reorder_margins(specification, self.cluster_margins, orders),
        )

    def known_unit(self, unit: Unit) -> Unit:
        """Return the unit in which the fit can give shares. A multilevel model of a version 2 file has only one."""
        if self.schema.specification.upper is None:
            return "rows"
        return unit if self.margins else "clusters"

    def margins_in(self, unit: Unit) -> Margins:
        return self.margins if self.known_unit(unit) == "rows" else self.cluster_margins

    @cached_property
    def sizes_by_group(self) -> list[Floats]:
        """The distribution of each node of the specification's tree. An upper latent's is that of clusters."""
        specification = self.schema.specification
        tree = self.schema.tree
        by_group = average_tables(specification, self.theta, self.margins_in("rows"))
        sizes = [each for tables in by_group for each in tree.marginals(tables)]
        upper = specification.upper
        if upper is not None:
            [of_clusters] = average_tables(specification, self.theta, self.cluster_margins)
            [sizes[upper]] = tree.table(of_clusters, upper)
        return sizes


def specify(schema: Schema, provenances: Provenances) -> Specification:
    """The specification in which the nodes have these fixed distributions and priors."""
    specification = schema.specification
    if not any(each.is_fixed or each.prior is not None for each in provenances.values()):
        return specification
    tree = specification.tree
    is_fixed = np.zeros(len(tree), dtype=bool)
    prior = np.zeros(tree.n_entries)
    for node, provenance in provenances.items():
        for copy in schema.copies_of(schema.table_owner(node)):
            is_fixed[copy] |= provenance.is_fixed
            if provenance.prior is not None:
                table = tree.table(prior, copy)
                table[:] = provenance.prior.pseudo_counts(table.shape)
    return specification.constrained(is_fixed, prior)

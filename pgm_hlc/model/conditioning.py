"""The plain network that a model comes down to for one group and one set of covariates."""

from collections.abc import Hashable, Mapping
from typing import Any

import pandas as pd

from ..core.blocks import Joint
from ..core.fit import Fit
from ..core.schema import Schema
from ..data.columns import header
from ..support.arrays import Floats
from ..support.wording import listing


def tables_given(fit: Fit, given: Mapping[Hashable, Any]) -> tuple[Schema, Floats]:
    """Return the names and the tables. A set of dependent items keeps its joint node, as a latent named after them."""
    schema = fit.schema
    declared = schema.declarations
    if declared.numeric:
        raise ValueError(f"A pgmpy network is discrete, and {listing(declared.numeric)} is not.")
    columns = declared.given_among(given)
    needed = [name for name in columns if name != declared.nested_in]
    if set(given) != set(needed) or any(pd.isna(value) for value in given.values()):
        raise ValueError(f"given must hold a value for each of {listing(needed) or 'no column'}, not {given!r}.")
    row = pd.DataFrame([[given.get(name, 0) for name in columns]], columns=header(columns))
    hidden = schema.observing(())
    rows = hidden.reader.observe(row)
    group = 0 if rows.groups is None else int(rows.groups[0])
    tables = fit.distribution.tables(group).copy()
    for node, of_row in schema.specification.row_tables(fit.theta, group, rows.numbers).items():
        schema.tree.table(tables, node)[:] = of_row[..., 0]
    name = {None: None} | {node: repr(node) if isinstance(node, Joint) else node for node in schema.nodes}
    parents = {name[node]: name[parent] for node, parent in schema.parents.items()}
    latents = {name[node] for node in schema.nodes if node not in schema.columns}
    return Schema.of_states(parents, {name[node]: schema.states[node] for node in schema.nodes}, latents), tables

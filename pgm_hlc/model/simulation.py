"""Rows drawn from a fitted model."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pgmpy.base import DAG

from ..core.context import find_given
from ..core.fit import Fitted, read_fitted
from ..core.schema import Schema
from ..data.codes import plain_index
from ..data.sample import Table, as_frame
from ..engine import rows
from ..support.arguments import Seed, read_count, read_seed
from ..support.arrays import Floats
from ..support.wording import listing
from .evidence import Assignment, Evidence, condition, no_evidence, read_evidence
from .prediction import complete_columns, frame_of


def simulate(
    model: DAG,
    n_samples: int,
    evidence: Assignment | None,
    include_latents: bool,
    seed: Seed,
    given: Table | None = None,
) -> pd.DataFrame:
    """Independent draws given `evidence`, in the model's order. Discrete columns are categorical."""
    fitted = read_fitted(model)
    schema, tables = fitted.schema, fitted.distribution.tables()
    n_samples, evidence = read_count("n_samples", n_samples, least=0), read_evidence(schema, evidence)
    nodes = [node for node in model if include_latents or node not in schema.latents]
    if schema.declarations.beyond_tables or given is not None:
        rng = read_seed(seed)
        # A frame must have rows, so none are asked for by drawing one and dropping it.
        drawn = _draw_given(fitted, _given_rows(schema, max(n_samples, 1), given, rng), evidence, nodes, rng)
        return drawn.iloc[:n_samples] if given is None else drawn
    tables = condition(schema, tables, evidence) if evidence else tables
    unobserved, codes = no_evidence(schema, n_samples)
    states = rows.sample(unobserved.tree, tables, codes, read_seed(seed))
    columns = (schema.labels.categorical(node, states[schema.number[node]]) for node in nodes)
    return frame_of(nodes, columns, pd.RangeIndex(n_samples))


def _given_rows(schema: Schema, n_samples: int, given: Table | None, rng: np.random.Generator) -> pd.DataFrame:
    """What the model is conditional on, for each row to draw. Groups alone can be drawn, in their fitted shares."""
    declared, context = schema.declarations, schema.context
    if given is not None:
        return as_frame(given)[find_given(declared, as_frame(given))]
    if needed := [name for name in declared.given_columns if name != declared.group]:
        raise ValueError(f"The model is conditional on {listing(needed)}. Pass a frame with those columns as given=.")
    frame = pd.DataFrame(index=pd.RangeIndex(n_samples))
    if declared.group is not None:
        drawn = rng.choice(len(context.groups), n_samples, p=context.group_shares)
        frame[declared.group] = pd.Categorical.from_codes(drawn, plain_index(*context.groups))
    return frame


def _draw_given(
    fitted: Fitted, given: pd.DataFrame, evidence: Assignment, nodes: Sequence[Hashable], rng: np.random.Generator
) -> pd.DataFrame:
    """A draw of the nodes for each row of `given`, followed by that row."""
    known, counts = given.copy(), set(fitted.schema.declarations.counts)
    for node, state in evidence.items():
        known[node] = [state] * len(known)
    columns = complete_columns(
        Evidence(fitted, known, list(evidence.keys())), nodes, rng, fitted.schema.labels.categorical
    )
    drawn = [_as_integers(column) if node in counts else column for node, column in zip(nodes, columns, strict=True)]
    return frame_of([*nodes, *given.columns], [*drawn, *(column.array for _, column in given.items())], given.index)


def _as_integers(counts: Floats) -> Any:
    return pd.Series(counts, dtype="Int64").array if np.isnan(counts).any() else counts.astype(np.int64)

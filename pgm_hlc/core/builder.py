"""The one way from data to a schema. It sees only the rows that the fit will use."""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..data.columns import Column, Labels, Numbers, find_scale, read_numbers
from ..data.formulas import Covariates
from ..data.frames import StateChoice, States, factorize, recode
from ..data.parts import Dataset, check_clusters
from ..data.reader import NO_GROUPS, Groups, RowReader
from ..data.sample import Sample
from ..data.suspects import refuse_identifiers, refuse_sparse_columns, warn_of_constant_columns
from ..data.used_rows import Examples, UsedRows
from ..support.alerts import SpecificationWarning, warn
from ..support.arrays import MISSING, Bools, Floats
from ..support.limits import MAX_GROUPS, check_limit
from ..support.wording import counted, listing
from .blocks import Parents
from .declarations import Declarations
from .schema import Schema, given_columns, numeric_families, ordinal_columns


class BuiltSchema(NamedTuple):
    schema: Schema
    # The used rows or their representatives, if the model has numeric columns, groups, clusters or covariates.
    frame: pd.DataFrame | None
    largest_cluster: int = 1  # its number of rows


def build_schema(
    data: Dataset,
    parents: Parents,
    classes: States,
    declared: Declarations,
    choice: StateChoice,
    trusted: Collection[Hashable] = (),
) -> BuiltSchema:
    """Learn each column's codec, the groups and the covariates, and raise if the rows cannot support the model.

    Parameters
    ----------
    data
        The rows of the fit.
    parents
        The model's own nodes, each after its parent. Before a tree is known, the columns may all be roots.
    classes
        The states of each latent. All other nodes are columns.
    declared
        The model's keywords.
    choice
        What the user and any earlier tables say about the columns' states.
    trusted
        The columns that may look like identifiers, besides those whose states `choice` lists.
    """
    names = [node for node in parents if node not in classes]
    used = UsedRows(data, names, given_columns(declared))
    check_clusters(data, declared.nested_in)
    examples = used.find_examples(declared.numeric) if declared.numeric or used.given.names else None

    discrete = [name for name in names if name not in declared.numeric]
    labels = used.find_labels(discrete, choice.for_ordinal(ordinal_columns(declared)), declared.tied)
    _refuse_suspects(used, labels, choice, trusted)
    warn_of_constant_columns({name: column.states for name, column in labels.items()})
    column_of: dict[Hashable, Column] = {**labels, **{node: Labels(states) for node, states in classes.items()}}

    groups = NO_GROUPS
    designs = {}
    if examples is not None:
        column_of |= find_numbers(declared, examples)
        n_of_family = Counter(declared.families.values())
        for name in (name for name in declared.numeric if name not in trusted):
            is_singled_out = n_of_family[declared.families[name]] == 1
            refuse_identifiers(name, column_of[name].encode(examples.frame[name]), used.count_labels, is_singled_out)
        groups = find_groups(declared.group, examples)
        designs = find_designs(declared, examples, used)
    schema = Schema.of_columns(parents, column_of, set(classes), declared, groups, designs)
    largest_cluster = _check_support(schema, data)
    return BuiltSchema(schema, None if examples is None else examples.frame, largest_cluster)


def find_states(
    data: Dataset, columns: Sequence[Hashable], discrete: Sequence[Hashable], declared: Declarations
) -> dict[Hashable, list[Any]]:
    """Return the states that a fit to `columns` would give the `discrete` ones, without judging them."""
    used = UsedRows(data, columns, given_columns(declared))
    found = used.find_labels(discrete, StateChoice(ordinal=ordinal_columns(declared)), declared.tied)
    return {name: list(column.states) for name, column in found.items()}


def find_numbers(declared: Declarations, examples: Examples) -> dict[Hashable, Numbers]:
    """Return the codecs of the measurements and counts. Tied columns share a scale, on which no estimate depends."""
    columns: dict[Hashable, Numbers] = {}
    for name, family in numeric_families(declared).items():
        if name not in columns:
            tie = declared.tie_of(name)
            values = np.concatenate([read_numbers(examples.frame[each], family) for each in tie])
            scale = find_scale(name, values, np.tile(examples.weights, len(tie)))
            columns |= dict.fromkeys(tie, Numbers(scale, family))
    return columns


def find_groups(name: Hashable | None, examples: Examples) -> Groups:
    if name is None:
        return NO_GROUPS
    found = factorize(examples.frame[name])
    remedy = "For many small groups, use a multilevel model."
    check_limit(f"Column {name!r}", len(found.labels), "groups", MAX_GROUPS, remedy)
    labels = StateChoice()(name, found.labels)
    totals = np.bincount(recode(found, labels), examples.weights)
    return Groups(labels, (totals / examples.weights.sum()).tolist())


def find_designs(declared: Declarations, examples: Examples, used: UsedRows) -> dict[Hashable, Covariates]:
    """Return the covariates of each node. Nodes with the same formula share them."""
    by_formula = {}
    for formula in dict.fromkeys(declared.formulas.values()):
        design = Covariates.fit(formula, examples.frame, examples.weights)
        if not examples.are_all_rows:
            design = design.refined(examples.frame, examples.weights, used.average)
        by_formula[formula] = design
    return {node: by_formula[formula] for node, formula in declared.formulas.items()}


def _refuse_suspects(
    used: UsedRows, labels: Mapping[Hashable, Labels], choice: StateChoice, trusted: Collection[Hashable]
) -> None:
    doubtful = {
        name: column.states
        for name, column in labels.items()
        if name not in trusted and not choice.is_stated(name, column.states)
    }
    refuse_sparse_columns(doubtful, used.count_labels, {name for name in doubtful if labels[name].is_ordered})


class _Support(NamedTuple):
    """What one part's rows offer to estimate from."""

    n_cases: float  # Its rows, each as often as its frequency says.
    cluster_sizes: Floats
    is_answered: Bools  # (group, column)


def _measure_support(reader: RowReader, n_groups: int, part: Sample) -> _Support:
    rows = part.rows(reader)
    sizes = np.maximum(rows.weights, 1) if rows.weight_type in ("frequency", None) else np.ones(len(rows))
    clusters = rows.observations.clusters
    is_answered = np.zeros((n_groups, len(reader.names)), dtype=bool)
    if rows.observations.groups is not None:
        for group, own in rows.observations.by_group():
            is_answered[group] = (rows.codes[:, own] != MISSING).any(axis=1)
    cluster_sizes = np.empty(0) if clusters is None else np.bincount(clusters, sizes).astype(np.float64)
    return _Support(float(sizes.sum()), cluster_sizes, is_answered)


def _check_support(schema: Schema, data: Dataset) -> int:
    """Raise or warn if the rows cannot support the model, and return the size of the largest cluster."""
    cards = schema.tree.card  # The tree raises if it is past the limits, before any row is encoded.
    parts = data.collect(partial(_measure_support, schema.reader, len(schema.groups.labels)))
    n_cases = round(sum(part.n_cases for part in parts))
    if not n_cases:  # Planning the rows says why.
        return 1
    if schema.groups.labels:
        _refuse_unanswered(schema, np.any([part.is_answered for part in parts], axis=0))
    if schema.declarations.nested_in is not None:
        sizes = np.concatenate([part.cluster_sizes for part in parts])
        if sizes.max() <= 1:
            raise ValueError(
                f"Each cluster of {schema.declarations.nested_in!r} has one row, so the classes of clusters cannot be "
                "told from those of rows. Name a column that rows share, or leave out nested_in."
            )
        _warn_of_excess_classes(schema.nodes[:1] if cards[0] > len(sizes) else [], counted(len(sizes), "cluster"))
    excess = [schema.nodes[number] for number in np.flatnonzero(cards > n_cases)]
    _warn_of_excess_classes([node for node in excess if node in schema.latents], counted(n_cases, "row"))
    return math.ceil(max(float(part.cluster_sizes.max(initial=1)) for part in parts))


def _warn_of_excess_classes(latents: list[Hashable], units: str) -> None:
    if latents:
        warn(
            f"The classes of {listing(latents)} are not identified: there are more of them than the {units}. "
            "Use fewer classes.",
            SpecificationWarning,
        )


def _refuse_unanswered(schema: Schema, is_answered: Bools) -> None:
    """Raise if a group has parameters of its own that none of its answers bears on, since they would stay random."""
    declared = schema.declarations
    varying = {*declared.varying}
    for together in declared.varying_together:
        if not varying.isdisjoint(together):
            varying.update(together)
    for group, answered in zip(schema.groups.labels, is_answered, strict=True):
        informed = {name for name, has_answers in zip(schema.columns, answered, strict=True) if has_answers}
        silent_columns = [
            name for name in schema.columns if name in varying and informed.isdisjoint(declared.tie_of(name))
        ]
        if silent_columns:
            raise ValueError(
                f"{listing(silent_columns)} varies by group, but has no answer in the group {group!r} of "
                f"{declared.group!r}. Leave it out of varying, or leave out or merge that group."
            )
        for node in reversed(schema.nodes):
            if node in informed:
                informed.add(schema.parents[node])
        latents = (node for node in schema.nodes if node in schema.latents)
        if silent_latents := [node for node in latents if informed.isdisjoint(declared.tie_of(node))]:
            raise ValueError(
                f"The classes of {listing(silent_latents)} have sizes of their own in each group, but no column below "
                f"has an answer in the group {group!r} of {declared.group!r}. Leave out or merge that group."
            )

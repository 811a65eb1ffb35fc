"""The one way from data to a schema. It sees only the rows that the fit will use."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..data.columns import Column, Labels, Numbers, find_scale, read_numbers
from ..data.formulas import NO_LEVELS, Covariates, FactorLevels
from ..data.frames import StateChoice, States, factorize, recode
from ..data.parts import Dataset, check_clusters
from ..data.reader import NO_GROUPS, Groups
from ..data.suspects import refuse_identifiers, refuse_sparse_columns, warn_of_constant_columns
from ..data.times import Timing
from ..data.used_rows import Examples, UsedRows
from ..support.limits import MAX_GROUPS, check_limit
from .blocks import Parents
from .declarations import Declarations
from .entries import gap_codes_of
from .estimability import PriorsOf, check_support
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
    fixed: Collection[Hashable] = (),
    priors_of: PriorsOf | None = None,
    earlier_levels: FactorLevels = NO_LEVELS,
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
    fixed
        The nodes whose distributions are given, so that they need no answers.
    priors_of
        Gives the nodes of a schema that have a prior, which stands in for the answers of a blank column.
    earlier_levels
        How an earlier fit coded the covariates.
    """
    names = [node for node in parents if node not in classes]
    if choice.earlier:
        choice = choice.without_gaps(gap_codes_of(data))
    used = UsedRows(data, names, given_columns(declared))
    check_clusters(data, declared.nested_in)
    timed_waves = [wave for each in declared.growth if each.time_columns for wave in each.waves]
    examples = used.find_examples([*declared.numeric, *timed_waves]) if declared.numeric or used.given.names else None

    discrete = [name for name in names if name not in declared.numeric]
    labels = used.find_labels(discrete, choice.for_ordinal(ordinal_columns(declared)), declared.with_one_scale)
    _refuse_suspects(used, labels, choice, trusted)
    warn_of_constant_columns({name: column.states for name, column in labels.items()})
    column_of: dict[Hashable, Column] = {**labels, **{node: Labels(states) for node, states in classes.items()}}

    groups = NO_GROUPS
    designs = {}
    timings = []
    if examples is not None:
        column_of |= find_numbers(declared, examples)
        n_of_family = Counter(declared.families.values())
        for name in (name for name in declared.numeric if name not in trusted):
            is_singled_out = n_of_family[declared.families[name]] == 1
            refuse_identifiers(name, column_of[name].encode(examples.frame[name]), used.count_labels, is_singled_out)
        groups = find_groups(declared.group, examples)
        designs = find_designs(declared, examples, used, earlier_levels)
        timed = (each for each in declared.growth if each.time_columns)
        timings = [Timing.fit(each.waves, each.time_columns, examples.frame, examples.weights) for each in timed]
    schema = Schema.of_columns(parents, column_of, set(classes), declared, groups, designs, timings)
    largest_cluster = check_support(schema, data, fixed, priors_of)
    return BuiltSchema(schema, None if examples is None else examples.frame, largest_cluster)


def find_states(
    data: Dataset, columns: Sequence[Hashable], discrete: Sequence[Hashable], declared: Declarations
) -> dict[Hashable, list[Any]]:
    """Return the states that a fit to `columns` would give the `discrete` ones, without judging them."""
    used = UsedRows(data, columns, given_columns(declared))
    found = used.find_labels(discrete, StateChoice(ordinal=ordinal_columns(declared)), declared.with_one_scale)
    return {name: list(column.states) for name, column in found.items()}


def find_numbers(declared: Declarations, examples: Examples) -> dict[Hashable, Numbers]:
    """Return the codecs of the measurements and counts. Tied columns and a curve's waves share a scale."""
    alike = {name: members for members in declared.with_one_scale for name in members}
    columns: dict[Hashable, Numbers] = {}
    for name, family in numeric_families(declared).items():
        if name not in columns:
            tie = alike.get(name, (name,))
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


def find_designs(
    declared: Declarations, examples: Examples, used: UsedRows, earlier_levels: FactorLevels
) -> dict[Hashable, Covariates]:
    """Return the covariates of each node. Nodes with the same formula share them."""
    by_formula = {}
    for formula in dict.fromkeys(declared.formulas.values()):
        design = Covariates.fit(formula, examples.frame, examples.weights, earlier_levels)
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

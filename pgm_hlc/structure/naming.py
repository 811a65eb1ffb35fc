"""Between the search's numbers and the user's names."""

from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress

import networkx as nx
import numpy as np
from pgmpy.base import DAG
from pgmpy.factors.discrete import TabularCPD

from ..conditions import check_hlc
from ..core.declarations import Declarations, read_declarations
from ..core.fit import Fit
from ..core.pgmpy_io import (
    DEFAULT_LATENT_CARD,
    check_nodes,
    read_cardinalities,
    read_cpd_table,
    read_cpds,
    read_distributions,
    read_fit,
    read_parents,
    read_states,
    write_cpds,
    write_tables,
)
from ..core.record import FitRecord
from ..core.schema import Schema
from ..engine.tree import FLOOR, Tree
from ..families.drafts import drafts_of
from ..families.states import sort_states
from ..inference.criteria import penalties
from ..model.hlc import HLCModel
from ..model.latent_tree import LatentTreeModel
from ..model.transform import reroot_tree
from ..support.arguments import read_count
from ..support.arrays import Floats
from ..support.limits import MAX_ORDINAL_ANSWERS, MAX_STATES, check_limit, check_n_column_states
from ..support.options import option
from ..support.wording import listing
from ..support.workers import Workers
from .columns import Pouch, SearchColumns
from .fit import Tabled
from .task import Goal
from .tuning import StructureTuning


def read_goal(
    columns: SearchColumns,
    n: float,
    criterion: str,
    max_states: int | None,
    groups: Sequence[Collection[Hashable]] | None,
    workers: Workers,
    tuning: StructureTuning,
) -> Goal:
    """`n` is the sample size. Under "holdout", BIC chooses the small tree."""
    check_n_column_states(columns.cards.sum())
    for name in (name for name in columns.families if name not in columns.scales):
        n_answers = len(columns.alone.states[name])
        check_limit(f"The ordinal column {name!r}", n_answers, "answers", MAX_ORDINAL_ANSWERS, "Treat it as Gaussian.")
    for name, (mean, deviation, _) in columns.scales.items():
        if columns.has_spike([Pouch([columns.number[name]], np.array([[mean]]), np.array([[[deviation**2]]]))]):
            raise ValueError(
                f"Nearly all values of {name!r} are the same, so it cannot be Gaussian. Treat it as ordinal."
            )
    if criterion == "bic" and n < 1:
        raise ValueError(
            f"The weights sum to less than 1, so they are no frequencies. Use {option('weight_type', 'sampling')}."
        )
    penalty = penalties(max(n, 1))["aic" if criterion == "aic" else "bic"] / 2
    most_states = MAX_STATES if max_states is None else read_count("max_states", max_states)
    return Goal(columns, penalty, most_states, _read_groups(groups, columns.names), workers, tuning)


def _read_groups(groups: Sequence[Collection[Hashable]] | None, columns: list[Hashable]) -> list[tuple[int, ...]]:
    """Each column's group. A column in none is a group of its own."""
    number = {column: place for place, column in enumerate(columns)}
    group_of: dict[int, tuple[int, ...]] = {}
    for group in groups or ():
        if isinstance(group, str) or not isinstance(group, Collection):
            raise ValueError(f"groups must be a list of lists of columns, but it holds {group!r}.")
        check_nodes(number, group, "groups")
        if twice := [column for column in group if number[column] in group_of]:
            raise ValueError(f"groups names {listing(twice)} more than once. Join the groups that overlap.")
        members = tuple(sorted({number[column] for column in group}))
        group_of |= dict.fromkeys(members, members)
    return [group_of.get(place, (place,)) for place in range(len(columns))]


def read_start(start: DAG, goal: Goal) -> Tabled:
    """The user's tree, with its tables where it has them and random ones elsewhere."""
    columns = goal.columns.names
    _check_start(start, goal.columns)
    parents = read_parents(start)
    latents = start.latents
    cpds = read_cpds(start)
    cards = read_cardinalities(start)
    fitted = read_fit(start) if len(read_distributions(start)) > len(cpds) else None
    if fitted is not None:
        nodes = list(filter(fitted.schema.has_own_table, fitted.parents))
        cpds = dict(zip(nodes, write_tables(fitted.schema, fitted.distribution.tables(), nodes), strict=True))
    if unmatched := (parents.keys() - latents) ^ set(columns):
        raise ValueError(f"The leaves of start must be the columns, but {listing(unmatched)} is only in one of them.")
    if split := [
        column
        for column, group in zip(columns, goal.group_of, strict=True)
        if parents[column] != parents[columns[group[0]]]
    ]:
        raise ValueError(f"start separates {listing(split)} from the rest of a group. Give a group one parent.")
    classes = {
        node: read_states(cpds[node])[node] if node in cpds else range(cards.get(node, DEFAULT_LATENT_CARD))
        for node in latents
    }
    if large := [node for node in latents if len(classes[node]) > goal.max_states]:
        raise ValueError(f"In start, {listing(large)} has more than max_states={goal.max_states} states.")

    schema = goal.columns.under(parents, classes)
    tables = schema.tree.random_tables(np.random.default_rng(0), 1)[0]
    for node, cpd in cpds.items():
        with suppress(ValueError):  # the table no longer matches the edges
            _copy_table(cpd, schema, schema.tree.table(tables, schema.number[node]))
    names = [-1 - place if node in latents else goal.columns.number[node] for place, node in enumerate(schema.nodes)]
    model = Tabled(schema.tree, tables, names, has_free_tables=not goal.columns.families)
    if not goal.columns.families:
        return model.regular()
    pouches = goal.columns.pouches(fitted.schema, fitted.theta) if fitted else _random_pouches(model, goal.columns)
    schema = goal.columns.schema(model.tree, names, pouches)
    return model._replace(
        tables=schema.specification.tables(goal.columns.theta(schema, tables, pouches)), pouches=pouches
    )


def _check_start(start: DAG, columns: SearchColumns) -> None:
    """A start may leave the families to the search. Its pouches count only if it is fitted."""
    declared = read_declarations(start)
    if others := [name for name in declared.beyond_tables if name not in ("families", "joint")]:
        raise ValueError(f"The search learns no model with {listing(others)}, so start cannot have that.")
    if discrete := [name for each in declared.joint for name in each if name not in declared.numeric]:
        raise ValueError(f"The search joins only Gaussian columns, but start joins {listing(discrete)}.")
    wanted = Declarations(columns.families)
    is_fitted = bool(getattr(start, "cpds", ()))
    numeric = dict.fromkeys([*declared.numeric, *(wanted.numeric if is_fitted else ())])
    if unlike := [name for name in numeric if declared.family_of(name) != wanted.family_of(name)]:
        raise ValueError(f"start gives {listing(unlike)} another family than {option('families')} does.")
    check_hlc(DAG(list(start.edges), latents=start.latents) if declared.beyond_tables else start, "start")


def _random_pouches(model: Tabled, columns: SearchColumns) -> tuple[Pouch, ...]:
    schema = columns.schema(model.tree, model.names, ())
    return columns.pouches(schema, drafts_of(schema.specification).random_thetas(np.random.default_rng(0), 1)[0])


def _copy_table(cpd: TabularCPD, schema: Schema, table: Floats) -> None:
    """Overwrite the probabilities of the labels that both `cpd` and the data have, and normalise.

    Dropping a label that the data lacks can only raise the likelihood.
    """
    node = cpd.variable
    own_labels = read_states(cpd)[node]
    given = read_cpd_table(cpd, schema.with_states({node: own_labels}), "start")
    place_of = {label: place for place, label in enumerate(own_labels)}
    for state, label in enumerate(schema.states[node]):
        if label in place_of:
            table[:, state] = given[:, place_of[label]] + FLOOR
    table /= table.sum(axis=1, keepdims=True)


def as_model(fit: Tabled, columns: SearchColumns, record: FitRecord) -> LatentTreeModel:
    """An `HLCModel`, unless a column is numeric."""
    tree, tables, origin = reroot_tree(fit.tree, fit.tables, _central_latent(fit.tree))
    schema = columns.schema(tree, [fit.names[node] for node in origin], fit.pouches)
    provenances = fit._replace(tree=tree).provenances(schema, record)
    marginals = tree.marginals(tables)
    sizes = {latent: marginals[latent] for latent in tree.latents.tolist()}
    theta = sort_states(schema.specification, columns.theta(schema, tables, fit.pouches), sizes)
    model = (LatentTreeModel if columns.numeric else HLCModel)(
        [(parent, node) for node, parent in schema.parents.items() if parent is not None],
        schema.latents,
        **schema.declarations.keywords,
    )
    model.add_cpds(*write_cpds(Fit(schema, theta, provenances), schema.nodes))
    return model


def _central_latent(tree: Tree) -> int:
    """The data does not decide the root, and this one gives the shallowest outline and picture."""
    latents = nx.Graph([(int(tree.parent[latent]), latent) for latent in tree.latents[1:].tolist()])
    return int(min(nx.center(latents, usebounds=True))) if latents else 0

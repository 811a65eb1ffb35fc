"""Between the search's numbers and the user's names."""

from collections.abc import Collection, Hashable, Sequence

import networkx as nx
import numpy as np
from pgmpy.base import DAG

from ..conditions import check_hlc
from ..core.blocks import Parents
from ..core.declarations import read_declarations
from ..core.entries import LEARNED, ORDERED
from ..core.fit import Fit
from ..core.learned import mark_learned
from ..core.pgmpy_io import (
    DEFAULT_LATENT_CARD,
    check_nodes,
    read_cardinalities,
    read_distributions,
    read_inherited,
    read_parents,
    read_states,
    write_cpds,
)
from ..core.record import FitRecord
from ..core.transfer import transfer
from ..engine.tree import FLOOR, Tree
from ..families.drafts import drafts_of
from ..families.states import sort_states
from ..inference.criteria import penalties
from ..model.latent_tree import LatentTreeModel
from ..model.transform import reroot_tree
from ..support.alerts import SpecificationWarning, warn
from ..support.arguments import read_count
from ..support.limits import MAX_STATES, check_n_column_states
from ..support.options import option
from ..support.wording import listing
from ..support.workers import Workers
from .columns import Pouch, SearchColumns
from .fit import Tabled
from .task import Goal
from .tuning import StructureTuning

_START_KEYWORDS = ("families", "joint", "tied", "waves")  # The search keeps no ties and no waves.


def read_goal(
    columns: SearchColumns,
    n: float,
    criterion: str,
    max_states: int | None,
    groups: Sequence[Collection[Hashable]] | None,
    workers: Workers,
    tuning: StructureTuning,
) -> Goal:
    """Check the settings of a search. `n` is the sample size. Under "holdout", BIC chooses the small tree."""
    check_n_column_states(columns.cards.sum())
    for column, codec in columns.numbers_of.items():
        if codec.family.is_too_narrow(np.array([[[codec.scale.deviation**2]]]), [codec.scale]):
            raise ValueError(
                f"Nearly all values of {columns.names[column]!r} are the same, so the {codec.family.name} family "
                "cannot describe it. Treat it as ordinal."
            )
    if criterion == "bic" and n < 1:
        raise ValueError(
            f"The weights sum to less than 1, so they are no frequencies. Use {option('weight_type', 'sampling')}."
        )
    penalty = penalties(max(n, 1))["aic" if criterion == "aic" else "bic"] / 2
    most_states = MAX_STATES if max_states is None else read_count("max_states", max_states)
    return Goal(columns, penalty, most_states, _read_groups(groups, columns.names), workers, tuning)


def _read_groups(groups: Sequence[Collection[Hashable]] | None, columns: list[Hashable]) -> list[tuple[int, ...]]:
    """Return each column's group. A column in none is a group of its own."""
    number = {column: place for place, column in enumerate(columns)}
    group_of: dict[int, tuple[int, ...]] = {}
    for group in groups or ():
        if isinstance(group, str) or not isinstance(group, Collection):
            raise ValueError(f"groups must be a list of lists of columns, but it holds {group!r}.")
        check_nodes(number, group, option("groups"))
        if twice := [column for column in group if number[column] in group_of]:
            raise ValueError(f"{option('groups')} names {listing(twice)} more than once. Join the sets that overlap.")
        members = tuple(sorted({number[column] for column in group}))
        group_of |= dict.fromkeys(members, members)
    return [group_of.get(place, (place,)) for place in range(len(columns))]


def read_start(start: DAG, goal: Goal) -> Tabled:
    """Return the user's tree, with its distributions where it has them and random ones elsewhere."""
    columns = goal.columns
    _check_declarations(start, columns)
    check_hlc(start, "start")
    parents = read_parents(start)
    _check_siblings(parents, goal)
    cpds = read_distributions(start)
    cards = read_cardinalities(start)
    classes = {
        node: read_states(cpds[node])[node] if node in cpds else range(cards.get(node, DEFAULT_LATENT_CARD))
        for node in start.latents
    }
    if large := [node for node, states in classes.items() if len(states) > goal.max_states]:
        raise ValueError(f"In start, {listing(large)} has more than max_states={goal.max_states} states.")

    schema = columns.under(parents, classes, read_declarations(start).joint if cpds else ())
    tree = schema.tree
    given, found, _ = transfer(cpds, schema, None)
    tables = tree.random_tables(np.random.default_rng(0), 1)[0]
    for node in found:
        table = tree.table(given.tables, schema.number[node]) + FLOOR
        tree.table(tables, schema.number[node])[:] = table / table.sum(axis=1, keepdims=True)
    pouches = _start_pouches(columns, given, found)
    tables = schema.specification.tables(columns.theta(schema, tables, pouches))  # as near as their families allow
    names = [-1 - place if node in classes else columns.number[node] for place, node in enumerate(schema.nodes)]
    return Tabled(tree, tables, names, pouches=pouches, has_free_tables=not columns.families).regular()


def warn_of_lost_names(start: DAG) -> None:
    """The search makes its own latents, so it cannot keep what the user said of the start's classes."""
    cpds = read_inherited(start) | read_distributions(start)
    classes = {latent: read_states(cpds[latent])[latent] for latent in start.latents if latent in cpds}
    named = {latent for latent, states in classes.items() if list(states) != list(range(len(states)))}
    if LEARNED not in start.graph:  # A search orders its classes by itself.
        named |= {latent for latent in classes if start.nodes[latent].get(ORDERED)}
    lost = [node for node in start if node in named]
    if lost:
        warn(
            f"The classes of {listing(lost)} lose their names and their order, since a search makes its own latents. "
            "Name the new classes by their profiles.",
            SpecificationWarning,
        )


def _check_declarations(start: DAG, columns: SearchColumns) -> None:
    """Raise if a start declares what the search cannot learn. One that is not fitted may leave out the families."""
    declared = read_declarations(start)
    if others := [name for name in declared.keywords if name not in _START_KEYWORDS]:
        raise ValueError(f"The search learns no model with {listing(others)}, so start cannot have that.")
    if discrete := [name for each in declared.joint for name in each if name not in declared.numeric]:
        raise ValueError(f"The search joins only Gaussian columns, but start joins {listing(discrete)}.")
    wanted = columns.alone.declarations
    is_fitted = bool(getattr(start, "cpds", ()))
    numeric = dict.fromkeys([*declared.numeric, *(wanted.numeric if is_fitted else ())])
    if unlike := [name for name in numeric if declared.family_of(name) != wanted.family_of(name)]:
        raise ValueError(f"start gives {listing(unlike)} another family than {option('families')} does.")


def check_leaves(start: DAG, columns: Collection[Hashable]) -> None:
    if unmatched := (start.nodes - start.latents) ^ set(columns):
        raise ValueError(
            f"The leaves of start must be the columns, but only one of the two has {listing(unmatched)}. "
            f"Name its leaves in {option('columns')}."
        )


def _check_siblings(parents: Parents, goal: Goal) -> None:
    names = goal.columns.names
    leaders = (names[group[0]] for group in goal.group_of)
    if split := [name for name, leader in zip(names, leaders, strict=True) if parents[name] != parents[leader]]:
        raise ValueError(f"start separates {listing(split)} from the rest of a group. Give a group one parent.")


def _start_pouches(columns: SearchColumns, given: Fit, found: Collection[Hashable]) -> tuple[Pouch, ...]:
    """Return the given pouches of the columns in `found`, and random ones for the others."""
    if not columns.numeric:
        return ()
    [random] = drafts_of(given.specification).random_thetas(np.random.default_rng(0), 1)
    pairs = zip(columns.pouches(given.schema, given.theta), columns.pouches(given.schema, random), strict=True)
    return tuple(own if columns.names[own.columns[0]] in found else drawn for own, drawn in pairs)


def as_model(fit: Tabled, columns: SearchColumns, record: FitRecord) -> LatentTreeModel:
    """Return the fitted model, with a central root and its classes sorted."""
    tree, tables, origin = reroot_tree(fit.tree, fit.tables, _central_latent(fit.tree))
    schema = columns.schema(tree, [fit.names[node] for node in origin], fit.pouches)
    provenances = fit._replace(tree=tree).provenances(schema, record)
    marginals = tree.marginals(tables)
    sizes = {latent: marginals[latent] for latent in tree.latents.tolist()}
    theta = sort_states(schema.specification, columns.theta(schema, tables, fit.pouches), sizes)
    model = LatentTreeModel(
        [(parent, node) for node, parent in schema.parents.items() if parent is not None],
        schema.latents,
        **schema.declarations.keywords,
    )
    model.add_cpds(*write_cpds(Fit(schema, theta, provenances), schema.nodes))
    mark_learned(model, record)
    return model


def _central_latent(tree: Tree) -> int:
    """Return the root that gives the shallowest outline and picture."""
    latents = nx.Graph([(int(tree.parent[latent]), latent) for latent in tree.latents[1:].tolist()])
    return int(min(nx.center(latents, usebounds=True))) if latents else 0

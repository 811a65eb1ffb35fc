"""Whether the rows can support a model. A parameter that no answer bears on would keep its random start."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import partial
from itertools import combinations, compress
from typing import NamedTuple

import numpy as np

from ..data.parts import Dataset
from ..data.reader import RowReader
from ..data.sample import Sample
from ..support.alerts import SpecificationWarning, warn
from ..support.arrays import MISSING, Bools, Floats
from ..support.wording import counted, listing
from .curve_support import check_curves
from .schema import Schema

_COLLINEAR = 1e-10  # the least eigenvalue of a matrix of correlations

Nodes = tuple[Hashable, ...]
PriorsOf = Callable[[Schema], Collection[Hashable]]  # gives the nodes that have a prior


class _Regression(NamedTuple):
    """Where a node that covariates act on finds its numbers."""

    columns: list[int]  # at or below it
    inputs: list[int]


class _Support(NamedTuple):
    """What one part's rows offer to estimate from."""

    n_cases: float  # Its rows, each as often as its frequency says.
    cluster_sizes: Floats
    is_answered: Bools  # (group, column)
    is_answered_together: Bools  # (group, set of columns)
    products: list[Floats]  # for each regression, (group, term, term): those of 1 and its covariates, where it is seen


def check_support(schema: Schema, data: Dataset, fixed: Collection[Hashable], priors_of: PriorsOf | None) -> int:
    """Raise or warn if the rows cannot support the model, and return the size of the largest cluster.

    The `fixed` nodes, and those that are tied to them, need no support. Nor does a blank column with a prior.
    """
    cards = schema.tree.card  # The tree raises if it is past the limits, before any row is encoded.
    given = {tied for node in fixed for tied in schema.declarations.tie_of(node)}
    sets = [members for members in _list_associated(schema) if given.isdisjoint(members)]
    places = [[schema.columns.index(name) for name in members] for members in sets]
    regressions = {
        node: _find_regression(schema, node)
        for node in schema.designs
        if node not in {*given, *schema.declarations.growth_of}
    }
    n_groups = len(schema.groups.shares)
    parts = data.collect(partial(_measure_support, schema.reader, n_groups, places, list(regressions.values())))
    n_cases = round(sum(part.n_cases for part in parts))
    if not n_cases:  # Planning the rows says why.
        return 1
    is_answered = np.logical_or.reduce([part.is_answered for part in parts])
    if not is_answered.all():
        _refuse_unanswered_columns(schema, is_answered, given, priors_of(schema) if priors_of else ())
        _refuse_unanswered_latents(schema, is_answered, given)
    if sets:
        _refuse_split_ballots(schema, sets, np.any([part.is_answered_together for part in parts], axis=0))
    products = map(np.add.reduce, zip(*(part.products for part in parts), strict=True))
    _refuse_idle_covariates(schema, dict(zip(regressions, products, strict=True)))
    if schema.declarations.growth:
        check_curves(schema, data, given)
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


def _list_associated(schema: Schema) -> list[Nodes]:
    """Return the sets of columns that have a parameter which only their answers together can show."""
    declared = schema.declarations
    sets: list[Nodes] = [pair for members in declared.dependent for pair in combinations(members, 2)]
    for members in declared.joint:
        sets += combinations(members, 2) if members[0] in declared.numeric else [members]
    return sets


def _find_regression(schema: Schema, node: Hashable) -> _Regression:
    below = {node}
    for other, parent in schema.parents.items():
        if parent in below:
            below.add(other)
    return _Regression(
        [place for place, name in enumerate(schema.columns) if name in below], [*schema.inputs.covariates[node]]
    )


def _measure_support(
    reader: RowReader, n_groups: int, sets: list[list[int]], regressions: list[_Regression], part: Sample
) -> _Support:
    rows = part.rows(reader)
    observations = rows.observations
    sizes = np.maximum(rows.weights, 1) if rows.weight_type in ("frequency", None) else np.ones(len(rows))
    clusters = observations.clusters
    cluster_sizes = np.empty(0) if clusters is None else np.bincount(clusters, sizes).astype(np.float64)

    is_answered = np.zeros((n_groups, len(reader.names)), dtype=bool)
    is_answered_together = np.zeros((n_groups, len(sets)), dtype=bool)
    products = [np.zeros((n_groups, 1 + len(each.inputs), 1 + len(each.inputs))) for each in regressions]
    for group, own in observations.by_group() if len(rows) else ():
        codes = rows.codes[:, own]
        is_answered[group] = codes.max(axis=1) != MISSING
        if not (sets or regressions):
            continue
        has_answer = codes != MISSING
        has_full_row = has_answer.all(axis=0).any()
        is_answered_together[group] = [has_full_row or has_answer[places].all(axis=0).any() for places in sets]
        for (columns, inputs), own_products in zip(regressions, products, strict=True):
            assert observations.numbers is not None
            is_seen = has_answer[columns].any(axis=0)
            terms = np.vstack([is_seen, observations.numbers[inputs][:, own] * is_seen])
            own_products[group] = terms @ terms.T
    return _Support(float(sizes.sum()), cluster_sizes, is_answered, is_answered_together, products)


def _warn_of_excess_classes(latents: list[Hashable], units: str) -> None:
    if latents:
        warn(
            f"The classes of {listing(latents)} are not identified: there are more of them than the {units}. "
            "Use fewer classes.",
            SpecificationWarning,
        )


def _find_varying(schema: Schema) -> set[Hashable]:
    """Return the columns that differ by group, with those that ties or dependence join to them."""
    declared = schema.declarations
    varying = {*declared.varying}
    for together in declared.varying_together:
        if not varying.isdisjoint(together):
            varying.update(together)
    return varying


def _refuse_unanswered_columns(
    schema: Schema, is_answered: Bools, given: Collection[Hashable], with_prior: Collection[Hashable]
) -> None:
    """Raise if a column has parameters that no answer bears on, in all rows or in a group that has its own."""
    declared = schema.declarations
    varying = _find_varying(schema)
    estimated = [name for name in schema.columns if name not in given and schema.has_parameters(name)]

    def find_silent(answered: Bools) -> list[Hashable]:
        informed = set(compress(schema.columns, answered))
        return [name for name in estimated if informed.isdisjoint(declared.tie_of(name))]

    blank = find_silent(np.logical_or.reduce(is_answered))
    if silent := [name for name in blank if name not in with_prior or name in declared.numeric]:
        raise ValueError(f"{listing(silent)} has no answer in the rows used. Leave it out, or fix its table.")
    for group, answered in zip(schema.groups.labels, is_answered, strict=False):
        if silent := [name for name in find_silent(answered) if name in varying]:
            varied = "all waves of its curve" if silent[0] in declared.growth_of else "it"
            raise ValueError(
                f"{listing(silent)} varies by group, but has no answer in the group {group!r} of "
                f"{declared.group!r}. Leave {varied} out of varying, or leave out or merge that group."
            )


def _refuse_unanswered_latents(schema: Schema, is_answered: Bools, given: Collection[Hashable]) -> None:
    """Raise if a group's answers cannot show a latent's distribution, as when a wave was not put to that group."""
    for group, answered in zip(schema.groups.labels or [None], is_answered, strict=True):
        unseen = _find_unseen_latents(schema, set(compress(schema.columns, answered)), given)
        if unseen and schema.groups.labels:
            raise ValueError(
                f"The classes of {listing(unseen)} have sizes of their own in each group, but no column below "
                f"has an answer in the group {group!r} of {schema.declarations.group!r}. Leave out or merge that group."
            )
        if unseen:
            raise ValueError(f"No column of {listing(unseen)} has an answer in the rows used. Leave that latent out.")


def _find_unseen_latents(schema: Schema, answered: set[Hashable], given: Collection[Hashable]) -> list[Hashable]:
    """Return the latents with no answer below them, and those that only hand one on from a single latent below.

    The second kind's table and that latent's show only as their product, unless a tie or a fixed table gives either.
    """
    informed_children: dict[Hashable, list[Hashable]] = defaultdict(list)
    for node in reversed(schema.nodes):
        if node in answered or informed_children[node]:
            informed_children[schema.parents[node]].append(node)
    with_columns = {schema.parents[schema.table_owner(name)] for name in schema.columns}
    latents = [node for node in schema.nodes if node in schema.latents and schema.has_parameters(node)]
    only_child = {
        node: informed_children[node][0]
        for node in latents
        if node in with_columns and len(informed_children[node]) == 1 and informed_children[node][0] in schema.latents
    }
    shown = {node for node in latents if informed_children[node]} - {*only_child, *only_child.values()}

    def is_known(node: Hashable) -> bool:
        return node in given or not shown.isdisjoint(schema.declarations.tie_of(node))

    def is_unseen(node: Hashable) -> bool:
        if node not in only_child:
            return not informed_children[node] and not is_known(node)
        return not is_known(node) and not is_known(only_child[node])

    return list(filter(is_unseen, latents))


def _refuse_split_ballots(schema: Schema, sets: Sequence[Nodes], is_answered_together: Bools) -> None:
    """Raise if columns depend on each other, but no row answers all of them or of the columns tied to them."""
    declared = schema.declarations
    varying = _find_varying(schema)
    ties = [frozenset(declared.tie_of(name)[0] for name in members) for members in sets]
    is_shown = {tie: np.zeros(len(is_answered_together), dtype=bool) for tie in ties}
    for tie, by_group in zip(ties, is_answered_together.T, strict=True):
        is_shown[tie] |= by_group
    for members, tie in zip(sets, ties, strict=True):
        by_group = is_shown[tie]
        if by_group.all() or (by_group.any() and varying.isdisjoint(members)):
            continue
        where = f" in the group {schema.groups.labels[int(by_group.argmin())]!r}" if by_group.any() else ""
        raise ValueError(
            f"No row{where} answers all of {listing(members)}, so nothing shows how they depend on each other. "
            "Leave them out of dependent and joint."
        )


def _refuse_idle_covariates(schema: Schema, products: Mapping[Hashable, Floats]) -> None:
    """Raise unless a node's covariates vary apart from each other, and from its groups, in the rows that show it."""
    declared = schema.declarations
    varying = _find_varying(schema)
    for node in products:
        by_group = np.add.reduce([products[tied] for tied in declared.tie_of(node)])
        has_group_intercepts = bool(schema.groups.labels) and (node in schema.latents or node in varying)
        if not has_group_intercepts:
            by_group = by_group.sum(axis=0, keepdims=True)
        has_group_slopes = has_group_intercepts and node in declared.numeric
        if any(map(_are_collinear, by_group[:, None] if has_group_slopes else [by_group])):
            within = f", within {'some group' if has_group_slopes else 'the groups'} of {declared.group!r}"
            raise ValueError(
                f"The covariates of {node!r} ({declared.formulas[node]}) are constant or collinear in the rows that "
                f"have an answer for it{within * has_group_intercepts}, so some slope has no estimate. Leave that "
                "covariate out."
            )


def _are_collinear(by_group: Floats) -> bool:
    """Judge the (group, term, term) products of groups that share their slopes."""
    sums = by_group[:, 0, 1:]
    squares = by_group[:, 1:, 1:].sum(axis=0)
    scatter = squares - (sums.T / np.maximum(by_group[:, 0, 0], 1)) @ sums
    sizes = np.sqrt(np.maximum(squares.diagonal(), _COLLINEAR))
    return bool(len(scatter) and np.linalg.eigvalsh(scatter / np.outer(sizes, sizes))[0] < _COLLINEAR)

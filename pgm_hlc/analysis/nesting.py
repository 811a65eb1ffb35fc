"""Whether two fitted models can be compared, and whether one only constrains the other."""

from collections.abc import Hashable, Iterator
from itertools import combinations
from typing import Any

import numpy as np

from ..core.declarations import join_sets
from ..families.gaussian import Gaussian
from ..support.arrays import Floats
from ..support.wording import listing
from .results import Results

_IN_SPAN = 1e-6  # of a covariate whose standard deviation is 1
_USE_BOOTSTRAP = "The ratio then has no chi-square distribution. Use bootstrap_lr_test."


def check_comparable(null: Results, alternative: Results) -> None:
    """Both likelihoods must be those of the same answers."""
    smaller, larger = null.schema, alternative.schema
    n_fewer, n_more = null.specification.n_parameters, alternative.specification.n_parameters
    if unshared := set(smaller.columns) ^ set(larger.columns):
        raise ValueError(f"smaller and larger must model the same columns, but only one has {listing(unshared)}.")
    if unlike := [name for name in smaller.columns if _measure(null, name) != _measure(alternative, name)]:
        raise ValueError(
            f"smaller and larger give {listing(unlike)} different states or kinds of values. Fit both to the same "
            "data, with the same state_names."
        )
    if not null.rows.are_same_as(alternative.rows):
        given = dict.fromkeys([*smaller.reader.given.names, *larger.reader.given.names])
        raise ValueError(
            f"smaller and larger use different rows, because of gaps in {listing(given)}. Leave those rows out, with "
            "Sample.subset under a design, and fit both to the rest."
        )
    if n_fewer >= n_more:
        raise ValueError(
            f"smaller must have fewer parameters than larger, but has {n_fewer:,} against "
            f"{n_more:,}. Pass the simpler model first."
        )


def check_nested(null: Results, alternative: Results) -> None:
    """For comparable models: the smaller must lie inside the larger, and not on its edge."""
    counterparts = _match_nodes(null, alternative)
    if null.specification.prior.any() or alternative.specification.prior.any():
        raise ValueError(f"A fit with a prior is no maximum of the likelihood. {_USE_BOOTSTRAP}")
    for finder in (_family_faults, _dependence_faults, _tie_faults, _group_faults, _covariate_faults, _fixed_faults):
        for fault in finder(null, alternative, counterparts):
            raise ValueError(f"smaller is not nested in larger: {fault}. Compare them by the BIC of fit_statistics.")


Counterparts = dict[Hashable, Hashable]  # from each node of the smaller model to that of the larger


def _measure(results: Results, name: Hashable) -> object:
    declared = results.schema.declarations
    return declared.family_of(name).name if name in declared.numeric else set(results.schema.states[name])


def _match_nodes(null: Results, alternative: Results) -> Counterparts:
    own, others = _places(null), _places(alternative)
    if own.keys() != others.keys() or null.schema.declarations.nested_in != alternative.schema.declarations.nested_in:
        raise ValueError(f"smaller and larger differ in their latents or their tree. {_USE_BOOTSTRAP}")
    counterparts = {node: others[place] for place, node in own.items()}
    for node, other in counterparts.items():
        if len(null.schema.states[node]) != len(alternative.schema.states[other]):
            raise ValueError(f"smaller and larger differ in the number of classes of {node!r}. {_USE_BOOTSTRAP}")
    return counterparts


def _places(results: Results) -> dict[Hashable, Hashable]:
    """The nodes, by their place in the tree, which does not depend on the names of the latents."""
    parents, columns = results.fit.parents, set(results.schema.columns)
    below: dict[Hashable, set[Hashable]] = {node: set() for node in (None, *parents)}
    places: dict[Hashable, Hashable] = {}
    for node, parent in reversed(parents.items()):
        place = frozenset(below[node]), (node,) if node in columns else ()
        below[parent].add(place)
        places[place] = node
    return places


def _family_faults(null: Results, alternative: Results, _: Counterparts) -> Iterator[str]:
    for name in null.schema.columns:
        if _has_equal_variances(alternative, name) and not _has_equal_variances(null, name):
            yield f"only larger gives {name!r} the same variance in all classes"
        if len(order := _order(alternative, name)) > 2 and _order(null, name) not in (order, order[::-1]):
            yield f"only larger holds {name!r} to its order"


def _has_equal_variances(results: Results, name: Hashable) -> bool:
    declared, pooled = results.schema.declarations, set(results.schema.equal_variances)
    for members in declared.joint:
        if name in members:
            return not pooled.isdisjoint(members)
    family, is_dependent = declared.family_of(name), any(name in members for members in declared.dependent)
    return isinstance(family, Gaussian) and (family.equal_variances or is_dependent or name in pooled)


def _order(results: Results, name: Hashable) -> list[Any]:
    """The states of an ordinal column. A free joint table ignores the order."""
    declared = results.schema.declarations
    is_ordinal = declared.family_of(name).name == "ordinal" and not any(name in each for each in declared.joint)
    return list(results.schema.states[name]) if is_ordinal else []


def _dependence_faults(null: Results, alternative: Results, _: Counterparts) -> Iterator[str]:
    for pair in _dependent_pairs(null) - _dependent_pairs(alternative):
        yield f"only smaller lets {listing(pair)} depend on each other"
    for members in null.schema.declarations.joint:
        if not any(set(members) <= set(each) for each in alternative.schema.declarations.joint):
            yield f"only smaller gives {listing(members)} a joint distribution in each class"


def _dependent_pairs(results: Results) -> set[frozenset[Hashable]]:
    declared = results.schema.declarations
    correlated = [members for members in join_sets(declared.dependent) if members[0] in declared.numeric]
    sets = (*declared.dependent, *declared.joint, *correlated)
    return {frozenset(pair) for members in sets for pair in combinations(members, 2)}


def _tie_faults(null: Results, alternative: Results, counterparts: Counterparts) -> Iterator[str]:
    ties = [{counterparts[node] for node in tie} for tie in null.schema.declarations.tied]
    for tie in alternative.schema.declarations.tied:
        if not any(set(tie) <= each for each in ties):
            yield f"only larger ties {listing(tie)}"


def _group_faults(null: Results, alternative: Results, counterparts: Counterparts) -> Iterator[str]:
    if (group := null.schema.declarations.group) is None:
        return
    if group != alternative.schema.declarations.group:
        yield f"only smaller has the group {group!r}"
    for name in _varying_columns(null) - _varying_columns(alternative):
        yield f"only smaller lets {name!r} vary by group"


def _varying_columns(results: Results) -> set[Hashable]:
    """Columns that are tied or dependent vary together."""
    declared = results.schema.declarations
    varying = set(declared.varying)
    return varying.union(*(each for each in declared.varying_together if not varying.isdisjoint(each)))


def _covariate_faults(null: Results, alternative: Results, counterparts: Counterparts) -> Iterator[str]:
    smaller, larger = null.schema.declarations, alternative.schema.declarations
    for node in smaller.formulas:
        if (other := counterparts[node]) not in larger.formulas:
            yield f"only smaller has covariates on {node!r}"
        if node in smaller.direct_effects_by_class and other not in larger.direct_effects_by_class:
            yield f"only smaller has direct effects by class on {node!r}"
        own, others = _covariates(null, node), _covariates(alternative, other)
        if abs(own - others @ np.linalg.lstsq(others, own)[0]).max() > _IN_SPAN:
            yield f"the covariates of larger on {other!r} do not include those of smaller"


def _covariates(results: Results, node: Hashable) -> Floats:
    """(row, covariate), with a constant."""
    numbers, schema = results.rows.observations.numbers, results.schema
    assert numbers is not None
    return np.vstack([numbers[list(schema.inputs[node])], np.ones(len(results.rows))]).T


def _fixed_faults(null: Results, alternative: Results, counterparts: Counterparts) -> Iterator[str]:
    for node, other in counterparts.items():
        own, given = _fixed_table(null, node), _fixed_table(alternative, other)
        if given is not None:
            if own is None or not np.allclose(own, given):
                yield f"larger fixes the table of {other!r}, and smaller does not fix it to the same values"
        elif own is not None:
            if len(_order(alternative, other)) > 2:
                yield f"the fixed table of {node!r} need not be ordinal"
            if not own.all():
                raise ValueError(f"The fixed table of {node!r} has zeros, on the edge of larger. {_USE_BOOTSTRAP}")


def _fixed_table(results: Results, node: Hashable) -> Floats | None:
    number, specification = results.schema.number[node], results.specification
    if not specification.fixed_nodes[number]:
        return None
    order = np.argsort([repr(state) for state in results.schema.states[node]])
    return specification.tree.table(results.fit.tables, number)[:, order]
